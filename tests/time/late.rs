//! Late records in the stages that need not say where those go.

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted, TestClock};

use crate::common::{at, within_deadline};

#[track_caller]
fn assert_names_both_remedies(outcome: dataflow::Result<Report>, operator: &str) {
    let error = outcome.unwrap_err();
    let text = error.to_string();
    assert!(
        error.operator() == Some(operator) && text.contains("`#[side(late") && text.contains("`#[drop_late]`"),
        "{text}"
    );
}

#[test]
fn debounce_sets_a_late_record_aside_or_drops_it_or_fails() {
    // The record at 5 follows the one at 0, which has been given by then.
    let times = [0, 100, 5, 99];
    let job = dataflow! {
        let keyed = elements(times) -> event_time(|time| *time, millis(1)) -> key_by(|_| 0);
        let bursts = keyed -> #[side(late)] debounce(millis(10));
        let given = bursts -> collect();
        let late = bursts.late -> collect();
        let kept = keyed -> #[name("dropping")] #[drop_late] debounce(millis(10)) -> collect();
    };
    let out = within_deadline(|| job.run_with(at(2)).unwrap());
    assert_eq!(out.report().operator("dropping").unwrap().late, 1);
    assert_eq!((out.given, out.late, out.kept), (vec![0, 100], vec![5], vec![0, 100]));

    let job = dataflow! {
        elements(times) -> event_time(|time| *time, millis(1)) -> key_by(|_| 0) -> debounce(millis(10)) -> discard();
    };
    assert_names_both_remedies(within_deadline(|| job.run_with(at(2))), "debounce");
}

/// Runs a job over two inputs, the first of which is idle while the second moves the watermark on. The first input's
/// window `0..10` then fires, too late for the stage after it.
fn with_an_idle_input(job: impl FnOnce(Scripted<i64>, Scripted<i64>) -> Job<'static>) -> dataflow::Result<Report> {
    let (slow, fast, clock) = (Script::new(), Script::new(), TestClock::new());
    let running = job(slow.left_open(), fast.left_open()).spawn_with(at(2).clock(&clock));
    within_deadline(move || {
        slow.record(1).settle();
        fast.record(1).advance(&clock, secs(2)).settle();
        fast.records([100, 200]).settle();
        slow.record(20).settle();
        slow.end();
        fast.end();
        running.join()
    })
}

stages! {
    fn keyed(self) { self -> #[idle_after(secs(1))] event_time(|time| *time, millis(0)) -> key_by(|_| 0) }

    fn dropping(self) { self -> use keyed() -> #[drop_late] window(tumbling(millis(10))) -> count() }
}

#[test]
fn a_window_over_results_inherits_drop_late_through_any_number_of_windows() {
    let report = with_an_idle_input(|slow, fast| {
        dataflow! {
            let again = slow -> use dropping() -> map(|w| w.value) -> window_all(tumbling(millis(10))) -> count();
            union(again -> map(|w| w.value), fast -> use dropping() -> map(|w| w.value))
                -> #[name("last")] window_all(tumbling(millis(10))) -> count() -> discard();
        }
    });
    assert_eq!(report.unwrap().operator("last").unwrap().late, 2);
}

#[test]
fn a_window_over_results_fails_for_a_late_one_unless_the_job_has_said_where_it_goes() {
    macro_rules! job {
        (|$first:ident, $second:ident| $($rest:tt)*) => {
            |slow: Scripted<i64>, fast: Scripted<i64>| dataflow! {
                let $first = slow -> use keyed() -> #[side(late)] window(tumbling(millis(10))) -> count();
                $first.late -> discard();
                let $second = fast -> use dropping();
                $($rest)*
            }
        };
    }
    let summed = job!(|a, b| union(a, b) -> #[name("last")] window_all(tumbling(millis(10))) -> count() -> discard(););
    assert_names_both_remedies(with_an_idle_input(summed), "last");
    let sessions = job!(|a, b| union(a, b) -> #[name("last")] window_all(session(millis(1))) -> to_vec() -> discard(););
    assert_names_both_remedies(with_an_idle_input(sessions), "last");
    let joined = job! { |a, b|
        connect(a -> key_by(|w| w.key), b -> key_by(|w| w.key)) -> interval_join(millis(0)..=millis(1)) -> discard();
    };
    assert_names_both_remedies(with_an_idle_input(joined), "interval_join");

    let late = Collected::new();
    let out = late.clone();
    let aside = job! { |a, b|
        let last = union(a, b) -> #[side(later)] window_all(tumbling(millis(10))) -> count();
        last -> discard();
        last.later -> map(|w| w.start) -> out;
    };
    with_an_idle_input(aside).unwrap();
    assert_eq!(late.take(), [0, 20]);
}
