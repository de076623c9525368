//! The scripted source itself.

use dataflow::prelude::*;
use dataflow::testing::Script;

use crate::common::{at, within_deadline};

#[test]
fn steps_arrive_in_the_order_written_whichever_subtasks_read_them() {
    for parallelism in 1..=4 {
        let script = Script::with_splits(3);
        (0..20_i64).for_each(|n| _ = script.on(n as usize % 3).record(n).watermark(n));
        let numbers = script.source();
        let job = dataflow! {
            let seen = numbers -> event_time(|n| *n, days(1)) -> #[global] map(|n, ctx| (n, ctx.watermark())) -> collect();
        };
        let seen = within_deadline(move || job.run_with(at(parallelism)).unwrap().seen);
        assert_eq!(seen, (0..20).map(|n| (n, if n < 3 { i64::MIN } else { n - 3 })).collect::<Vec<_>>());
    }
}

#[test]
fn a_watermark_that_nothing_would_hear_fails_the_job_and_settle_returns() {
    within_deadline(|| {
        let script = Script::new();
        let numbers = script.record(1).watermark(1).left_open();
        let running = dataflow! { numbers -> discard(); }.spawn_with(at(2));
        script.record(2).settle();
        assert!(running.join().unwrap_err().to_string().contains("needs an `event_time`"));
    });
}

#[test]
#[should_panic = "use `left_open`"]
fn writing_to_a_script_that_has_ended_panics() {
    let script = Script::new();
    let _source = script.source();
    script.record(1);
}
