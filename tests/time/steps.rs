//! `debounce` and `with_latest` against plain loops.

use std::collections::HashMap;

use dataflow::prelude::*;
use dataflow::testing::Script;
use fastrand::Rng;

use crate::common::{at, sorted, within_deadline};
use crate::model::{self, Event};

#[test]
fn debounce_gives_the_records_that_none_of_their_key_follows_within_the_span() {
    within_deadline(|| {
        for seed in 0..40 {
            let mut random = Rng::with_seed(seed);
            let (events, span) = (model::events(&mut random, 150, 4, 40), random.i64(1..25));
            // No record is late, and the watermark trails by a little or by the whole input.
            let (delay, input) = ([40, 10_000][seed as usize % 2], events.clone());
            let job = dataflow! {
                let given = elements(input) -> event_time(|e| e.time, millis(delay)) -> key_by(|e| e.key)
                    -> debounce(millis(span)) -> map(|e, ctx| (e, ctx.timestamp())) -> collect();
            };
            let given = job.run_with(model::options(&mut random, 1 + seed as usize % 3)).unwrap().given;

            let follows = |next: &Event, e: &Event| {
                next.key == e.key && (next.time, next.id) > (e.time, e.id) && next.time <= e.time + span
            };
            let last = events.iter().filter(|e| !events.iter().any(|next| follows(next, e)));
            assert_eq!(sorted(given), last.map(|&e| (e, e.time + span)).collect::<Vec<_>>(), "seed {seed}");
        }
    });
}

#[test]
fn debounce_waits_for_the_watermark_and_owns_lent_records() {
    within_deadline(|| {
        let (script, given) = (Script::<String>::new(), Collected::<String>::new());
        let (lines, out) = (script.left_open(), given.clone());
        let job = dataflow! {
            lines -> event_time(|line| line[1..].parse().unwrap(), hours(1)) -> map(|line| line.as_str())
                -> key_by(|line| &line[..1]) -> debounce(millis(10)) -> out;
        };
        let running = job.spawn_with(at(2));
        script.records(["a0", "a10"].map(String::from)).watermark(19).settle();
        assert!(given.take().is_empty());
        script.watermark(20).settle();
        assert_eq!(given.take(), ["a10"]);
        let far = format!("a{}", i64::MAX - 5);
        script.record(far.clone()).end();
        running.join().unwrap();
        assert_eq!(given.take(), [far]);
    });
}

#[test]
fn debounce_takes_times_and_spans_at_the_ends_of_i64() {
    let given = |span| {
        let job = dataflow! {
            let given = elements([i64::MIN, i64::MIN + 3, 0, i64::MAX - 1, i64::MAX]) -> event_time(|time| *time, secs(0))
                -> key_by(|_| ()) -> debounce(millis(span)) -> collect();
        };
        within_deadline(|| job.run_with(at(1)).unwrap().given)
    };
    assert_eq!(given(5), [i64::MIN + 3, 0, i64::MAX]);
    assert_eq!(given(i64::MAX), [i64::MAX]);
}

#[test]
fn debounce_refuses_an_empty_span() {
    let job = dataflow! { range(0..9_i64) -> event_time(|n| *n, secs(0)) -> key_by(|n| *n) -> debounce(secs(0)) -> discard(); };
    let error = job.run().unwrap_err();
    assert!(error.operator() == Some("debounce") && error.to_string().contains("at least 1 ms"), "{error}");
}

#[test]
fn with_latest_pairs_each_left_record_with_the_last_right_one_to_have_come() {
    within_deadline(|| {
        for seed in 0..12 {
            let mut random = Rng::with_seed(seed);
            let (events, scripts) = (model::events(&mut random, 70, 8, 25), [Script::new(), Script::new()]);
            let side = |event: &Event| usize::from(event.value < 0);
            let [left, right] = scripts.each_ref().map(Script::<Event>::left_open);
            let job = dataflow! {
                let pairs = connect(left -> key_by(|e| e.key), right -> key_by(|e| e.key)) -> with_latest() -> collect();
            };
            let running = job.spawn_with(model::options(&mut random, 1 + seed as usize % 3));
            for run in events.chunk_by(|a, b| side(a) == side(b)) {
                scripts[side(&run[0])].records(run.iter().copied()).settle();
            }
            scripts.iter().for_each(|script| _ = script.end());

            let (mut latest, mut pairs) = (HashMap::new(), Vec::new());
            for event in events {
                match side(&event) {
                    0 => pairs.push((event, latest.get(&event.key).copied())),
                    _ => _ = latest.insert(event.key, event),
                }
            }
            assert_eq!(sorted(running.join().unwrap().pairs), pairs, "seed {seed}");
        }
    });
}

#[test]
fn with_latest_owns_lent_records_keeps_their_times_and_forgets_a_key_after_its_ttl() {
    let job = dataflow! {
        let orders = elements([("tea", 5), ("jam", 6), ("tea", 15)]) -> event_time(|order| order.1, secs(0));
        let prices = elements(["tea 3"]) -> event_time(|_| 0, secs(0));
        let pairs = connect(orders -> key_by(|order| order.0), #[first] prices -> key_by(|price| &price[..3]))
            -> #[ttl(millis(10))] with_latest() -> map(|((item, _), price), ctx| (ctx.timestamp(), item, price))
            -> collect();
    };
    let pairs: Vec<(i64, String, Option<String>)> = within_deadline(|| job.run_with(at(2)).unwrap().pairs);
    let expected = [(5, "tea".into(), Some("tea 3".into())), (6, "jam".into(), None), (15, "tea".into(), None)];
    assert_eq!(sorted(pairs), expected);
}

/// The table stays open and silent, as a topic would.
#[test]
fn a_table_holds_no_window_back() {
    macro_rules! check {
        ($orders:ident, $names:ident => $($joined:tt)*) => {
            for parallelism in 1..=3 {
                let (orders, names, counts) = (Script::<(u8, i64)>::new(), Script::<(u8, char)>::new(), Collected::new());
                let ($orders, $names, out) = (orders.left_open(), names.left_open(), counts.clone());
                let job = dataflow! {
                    $($joined)* -> key_by(|(_, name)| name.map(|name| name.1))
                        -> #[drop_late] window(tumbling(millis(10))) -> count() -> map(|w| (w.key, w.start, w.value)) -> out;
                };
                let running = job.spawn_with(at(parallelism));
                names.record((1, 'a')).settle();
                // A subtask with no key at all would have no watermark of its own.
                orders.records([(1, 1), (1, 2), (2, 3)]).records((0..50).map(|key| (key, 15))).settle();
                assert_eq!(sorted(counts.take()), [(None, 0, 1), (Some('a'), 0, 2)]);
                running.stop();
                running.join().unwrap();
            }
        };
    }
    within_deadline(|| {
        check!(orders, names => connect(orders -> event_time(|o| o.1, secs(0)) -> key_by(|o| o.0), names -> key_by(|n| n.0))
            -> with_latest());
        check!(orders, names => connect(orders -> key_by(|o| o.0), names -> key_by(|n| n.0))
            -> with_latest() -> event_time(|(order, _)| order.1, secs(0)));
    });
}
