//! Several aggregates at once, and the sketches, through stops and failures.

use dataflow::prelude::*;

use crate::common::{at, sorted, within_deadline};
use crate::events::{event, plain};
use crate::ordeal::{Fuse, ordeal, saving_to, stop_after};

const RECORDS: i64 = 3000;

#[test]
fn several_aggregates_come_to_the_result_of_an_unbroken_run() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let keyed = range(0..RECORDS) -> map(event) -> event_time(|e| e.time, millis(60)) -> try_map(|e| fuse.pass(e))
                -> key_by(|e| e.key % 3);
            let windows = keyed -> #[drop_late] window(sliding(millis(2000), millis(1000)))
                -> (last(), quantiles([0.0, 0.3, 1.0], |e| 1.0 / (e.id % 90 - 20) as f64), count_distinct(|e| e.time / 9));
            let running = keyed
                -> (approx_distinct(|e| e.time / 9), quantiles([0.0, 0.9, 1.0], |e| e.time), count().where(|e| e.time % 2 == 0));
            let lines = union(windows -> map(|it| format!("{:?}", plain(it))), running -> map(|it| format!("{it:?}")))
                -> collect();
        }
    };
    let whole = sorted(within_deadline(move || job(Fuse::endless()).run_with(at(1)).unwrap().lines));
    assert!(whole.len() > RECORDS as usize && sorted(ordeal(1, RECORDS, job).lines) == whole);
}

/// A sketch changes its form at 8 values, and again at some thousands.
#[test]
fn an_estimate_goes_on_from_each_form_of_its_sketch() {
    let estimate_after = |runs: &[std::ops::Range<u32>]| {
        let (folder, estimates) = (tempfile::tempdir().unwrap(), Collected::<((), u64)>::new());
        for (parallelism, values) in (1..).zip(runs) {
            let out = estimates.clone();
            stop_after(values.clone(), saving_to(folder.path(), parallelism), |values| {
                dataflow! { #![checkpointed] values -> key_by(|_| ()) -> approx_distinct(|n| *n) -> out; }
            })
            .unwrap();
        }
        estimates.take().pop().unwrap().1
    };
    let whole = estimate_after(&[0..12_000, 0..0]);
    assert!(whole.abs_diff(12_000) < 120);
    assert_eq!(estimate_after(&[0..5, 3..1000, 900..9000, 8000..12_000]), whole);
}
