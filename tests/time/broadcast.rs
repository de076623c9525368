//! Broadcast state, `#[first]`, and a broadcast input that has no time.

use std::collections::HashMap;

use dataflow::prelude::*;
use dataflow::testing::Script;
use fastrand::Rng;

use crate::common::{at, sorted, within_deadline};
use crate::model;

#[test]
fn every_record_sees_all_the_rules_that_come_first() {
    within_deadline(|| {
        for seed in 0..12 {
            let mut random = Rng::with_seed(seed);
            let (events, given) = (&model::events(&mut random, 300, 9, 0), &model::events(&mut random, 200, 7, 0));
            let job = dataflow! {
                let priced = connect(range(0..events.len()) -> map(|i| events[i]), #[first] #[broadcast] elements(given))
                    -> #[broadcast_state(rules: HashMap<u32, i64> = HashMap::new())] co_flat_map {
                        left(event) => Some((event.id, rules.get(&event.key).copied())),
                        right(rule) => { rules.insert(rule.key, rule.value); None },
                    } -> collect();
            };
            let priced = job.run_with(model::options(&mut random, 1 + seed as usize % 4)).unwrap().priced;
            let latest = |key| given.iter().rfind(|rule| rule.key == key).map(|rule| rule.value);
            assert_eq!(sorted(priced), events.iter().map(|e| (e.id, latest(e.key))).collect::<Vec<_>>(), "seed {seed}");
        }
    });
}

#[test]
fn rules_without_time_come_first_stay_open_and_never_hold_the_watermark() {
    within_deadline(|| {
        let (events, rules, sums) = (Script::<i64>::new(), Script::<i64>::new(), Collected::new());
        let (times, factors, out) =
            (events.records([1, 2, 11]).left_open(), rules.records([5, 10]).left_open(), sums.clone());
        let job = dataflow! {
            connect(times -> event_time(|t| *t, millis(0)), #[first] #[broadcast] factors)
                -> #[broadcast_state(factor: i64 = 0)] co_flat_map {
                    left(time) => Some(time * *factor),
                    right(new) => { *factor = new; None },
                }
                -> #[drop_late] window_all(tumbling(millis(10))) -> sum(|n| *n) -> map(|w| w.value) -> out;
        };
        let running = job.spawn_with(at(3));
        events.settle();
        assert_eq!(sums.take(), [30]);
        rules.record(100).settle();
        events.record(12).end().settle();
        assert_eq!(sums.take(), [1310]);
        rules.end();
        running.join().unwrap();
    });
}

#[test]
fn the_end_of_the_timed_input_is_the_end_of_time_though_the_rules_go_on() {
    within_deadline(|| {
        let (events, rules) = (Script::<i64>::new(), Script::<&str>::new());
        let (times, notes) = (events.left_open(), rules.left_open());
        let job = dataflow! {
            let seen = connect(times -> event_time(|t| *t, millis(0)) -> key_by(|_| 0), #[broadcast] notes -> map(|note| note.len()))
                -> #[state(count: u32 = 0)] #[ttl(hours(1))] co_process {
                    left(time, ctx) => { *count += 1; ctx.set_timer(time + 10); }
                    right(_, ctx) => ctx.emit(("rule", 0)),
                    timer(time, ctx) => {
                        ctx.emit(("timer", *count));
                        if ctx.watermark() < i64::MAX {
                            ctx.set_timer(time + 10);
                        }
                    }
                    end(ctx) => ctx.emit(("end", *count)),
                } -> map(|(what, count), ctx| (what.to_owned(), count, ctx.timestamp())) -> collect();
        };
        let running = job.spawn_with(at(1));
        rules.record("before any time").settle();
        events.record(500).end().settle();
        rules.record("after all time").end();
        let expected = [("rule", 0, 0), ("timer", 1, 510), ("rule", 0, 500), ("end", 1, 500)];
        assert_eq!(running.join().unwrap().seen, expected.map(|(what, count, time)| (what.to_owned(), count, time)));
    });
}
