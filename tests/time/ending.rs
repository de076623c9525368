//! What `stop` and `drain` do to windows and timers that are still open.

use dataflow::Handle;
use dataflow::prelude::*;
use dataflow::testing::Script;

use crate::common::{at, sorted, within_deadline};

/// What fires after `end` is called on a job that has a window, a count window, a timer and an `end` arm open.
fn fired_by(end: fn(&Handle)) -> Vec<&'static str> {
    within_deadline(move || {
        let (script, fired) = (Script::<i64>::new(), Collected::new());
        let (times, out) = (script.records([1, 12]).left_open(), fired.clone());
        let job = dataflow! {
            let keyed = times -> event_time(|t| *t, millis(0)) -> key_by(|_| 0);
            union(
                keyed -> #[drop_late] window(tumbling(millis(10))) -> count() -> map(|_| 0),
                keyed -> window(tumbling_count(5)) -> count() -> map(|_| 1),
                keyed -> #[state(_seen: bool = true)] process {
                    record(time, ctx) => ctx.set_timer(time + 5),
                    timer(_, ctx) => ctx.emit(2),
                    end(ctx) => ctx.emit(3),
                },
            ) -> out;
        };
        let running = job.spawn_with(at(3));
        script.settle();
        assert_eq!(sorted(fired.take()), [0, 2]);
        end(&running);
        running.join().unwrap();
        sorted(fired.take()).into_iter().map(|which: usize| ["window", "count window", "timer", "end"][which]).collect()
    })
}

#[test]
fn stop_fires_nothing_early() {
    assert_eq!(fired_by(Handle::stop), [""; 0]);
}

#[test]
fn drain_fires_all_that_is_open() {
    assert_eq!(fired_by(Handle::drain), ["window", "count window", "timer", "end"]);
}
