//! Which thread runs what, and what the caller sees of a thread that panics late.

use std::collections::HashSet;
use std::thread;

use dataflow::prelude::*;

use crate::common::{at, within_deadline};
use crate::run;

#[test]
fn stages_of_one_subtask_are_spread_over_the_workers() {
    let job = dataflow! {
        let wide = range(0..1000) -> map(|n| n);
        let threads = union(
            wide -> #[parallelism(1)] map(|_| thread::current().id()),
            wide -> #[parallelism(1)] map(|_| thread::current().id()),
            wide -> #[parallelism(1)] map(|_| thread::current().id()),
        ) -> collect();
    };
    assert_eq!(HashSet::<_>::from_iter(run(job, at(4)).threads).len(), 3);
}

#[test]
fn very_many_subtasks_keep_the_order_and_the_watermarks_of_one() {
    let job = || {
        dataflow! {
            let folded = range(0..30_000_i64) -> event_time(|n| n - n % 7 * 20, millis(50)) -> key_by(|n| n % 1000)
                -> #[drop_late] window(tumbling(millis(3000))) -> fold(0_i64, |hash, n| hash.wrapping_mul(31) ^ n) -> collect();
        }
    };
    let results = |options| {
        let out = run(job(), options);
        (out.report().late(), crate::common::sorted(out.folded))
    };
    let expected = results(at(1));
    assert!(expected.0 > 0);
    assert_eq!(results(at(48).batch_size(100)), expected);
}

#[test]
fn a_panic_in_the_drop_of_a_queued_record_stays_inside_run() {
    struct Ticket(u64);

    impl Drop for Ticket {
        fn drop(&mut self) {
            assert!(self.0 < 50_000 || thread::panicking(), "ticket {} was never handled", self.0);
        }
    }

    for _ in 0..10 {
        let job = dataflow! { range(0..1_000_000_u64) -> map(Ticket) -> #[rebalance] for_each(drop); };
        let error = within_deadline(|| job.run_with(at(2)).unwrap_err());
        assert!(error.to_string().contains("was never handled"), "{error}");
    }
}
