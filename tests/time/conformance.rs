//! The results that Apache Flink gave for windows, timers, joins and broadcast state.

use std::collections::HashMap;
use std::ops::Bound::{Excluded, Included};

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::common::{at, sorted, tightest, within_deadline};
use crate::model::{self, Shape, by_key};

/// A key, a time and a value.
type Event = (String, i64, i64);
/// A key, a start, an end, and a sum or a watermark.
type Row = (String, i64, i64, i64);

struct Case(Value);

impl Case {
    fn named(name: &str) -> Self {
        let path = format!("{}/tests/conformance/cases/{name}.json", env!("CARGO_MANIFEST_DIR"));
        Self(serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap())
    }

    fn get<T: DeserializeOwned>(&self, pointer: &str) -> Vec<T> {
        serde_json::from_value(self.0.pointer(pointer).unwrap().clone()).unwrap()
    }
}

fn row(window: Windowed<String, i64>) -> Row {
    (window.key, window.start, window.end, window.value)
}

fn keyed(rows: Vec<Row>) -> Vec<Row> {
    by_key(rows, |row| row.0.clone())
}

fn every_way() -> [Options; 3] {
    [at(1), tightest(1), at(3)]
}

#[derive(Clone, Copy)]
enum Window {
    Tumbling { size: i64, offset: i64 },
    Sliding { size: i64, slide: i64, offset: i64 },
    Session { gap: i64 },
}

/// The job that all the cases of one window share.
fn sums(
    events: Scripted<Event>,
    (window, delay, lateness): (Window, i64, i64),
    out: Collected<Row>,
    late: Collected<Event>,
) -> Job<'static> {
    macro_rules! job {
        ($($window:tt)*) => {
            dataflow! {
                let sums = events -> event_time(|e| e.1, millis(delay)) -> key_by(|e| e.0)
                    -> #[side(too_late)] #[allowed_lateness(millis(lateness))] window($($window)*) -> sum(|e| e.2);
                sums -> map(row) -> out;
                sums.too_late -> late;
            }
        };
    }
    match window {
        Window::Tumbling { size, offset } => job!(tumbling(millis(size)).offset(millis(offset))),
        Window::Sliding { size, slide, offset } => job!(sliding(millis(size), millis(slide)).offset(millis(offset))),
        Window::Session { gap } => job!(session(millis(gap))),
    }
}

fn check_window(name: &'static str, window: Window, delay: i64, lateness: i64) {
    within_deadline(move || {
        let case = Case::named(name);
        let (events, expected): (Vec<Event>, Vec<Row>) = (case.get("/input"), case.get("/expected/out"));
        let (out, late) = (Collected::new(), Collected::new());
        let job = |source| sums(source, (window, delay, lateness), out.clone(), late.clone());
        for options in every_way() {
            job(Script::new().records(events.clone()).source()).run_with(options).unwrap();
            assert_eq!(keyed(out.take()), keyed(expected.clone()));
            assert_eq!(sorted(late.take()), sorted(case.get("/expected/late")));
        }

        // One event at a time, to see at which watermark each window fires.
        let script = Script::new();
        let running = job(script.left_open()).spawn_with(at(2));
        let (mut watermark, mut fired_at) = (i64::MIN, Vec::new());
        let mut note = |watermark| fired_at.extend(out.take().into_iter().map(|row| (row.0, row.1, row.2, watermark)));
        for event in &events {
            watermark = watermark.max(event.1 - delay - 1);
            script.record(event.clone()).settle();
            note(watermark);
        }
        script.end();
        running.join().unwrap();
        note(i64::MAX);
        assert_eq!(keyed(fired_at), keyed(case.get("/expected/fired_at")));
        assert_eq!(keyed(modelled(&events, window, delay, lateness)), keyed(expected), "the model is not Flink's");
    });
}

/// What the model of the property tests gives.
fn modelled(events: &[Event], window: Window, delay: i64, lateness: i64) -> Vec<Row> {
    let shape = match window {
        Window::Tumbling { size, offset } => Shape::Sliding { size, slide: size, offset },
        Window::Sliding { size, slide, offset } => Shape::Sliding { size, slide, offset },
        Window::Session { gap } => Shape::Session { gap },
    };
    let event =
        |(key, time, value): &Event| model::Event { id: 0, key: key.as_bytes()[0].into(), time: *time, value: *value };
    let fired = model::Windows::new(shape, lateness).over(&events.iter().map(event).collect::<Vec<_>>(), delay).fired;
    let key = |key| char::from_u32(key).unwrap().to_string();
    fired.iter().map(|w| (key(w.key), w.start, w.end, w.events.iter().map(|event| event.value).sum())).collect()
}

macro_rules! window_cases {
    ($($name:ident: $window:expr, delay $delay:literal, lateness $lateness:literal;)*) => {$(
        #[test]
        fn $name() {
            check_window(stringify!($name), $window, $delay, $lateness);
        }
    )*};
}

window_cases! {
    window_tumbling_boundaries: Window::Tumbling { size: 10, offset: 0 }, delay 0, lateness 0;
    window_tumbling_late_data: Window::Tumbling { size: 10, offset: 0 }, delay 5, lateness 0;
    window_tumbling_negative_offset: Window::Tumbling { size: 10, offset: -3 }, delay 0, lateness 0;
    window_tumbling_offset_negative_times: Window::Tumbling { size: 10, offset: 3 }, delay 0, lateness 0;
    window_lateness_tumbling: Window::Tumbling { size: 10, offset: 0 }, delay 0, lateness 5;
    window_sliding_uneven: Window::Sliding { size: 10, slide: 4, offset: 0 }, delay 0, lateness 0;
    window_sliding_with_gaps: Window::Sliding { size: 3, slide: 10, offset: 0 }, delay 0, lateness 0;
    window_session_behind_watermark: Window::Session { gap: 10 }, delay 0, lateness 0;
    window_session_bridge: Window::Session { gap: 10 }, delay 30, lateness 0;
    window_session_gap_equal: Window::Session { gap: 10 }, delay 0, lateness 0;
    window_lateness_session: Window::Session { gap: 10 }, delay 0, lateness 30;
}

/// Its last entry, a window with no timestamps, does not compile here.
#[test]
fn window_invalid_settings() {
    let case = Case::named("window_invalid_settings");
    for (entry, window, lateness, cause) in [
        ("tumbling, size 0", Window::Tumbling { size: 0, offset: 0 }, 0, "size is 0 ms"),
        ("tumbling, size 10, offset 10", Window::Tumbling { size: 10, offset: 10 }, 0, "offset is 10 ms"),
        ("sliding, size 10, slide 0", Window::Sliding { size: 10, slide: 0, offset: 0 }, 0, "slide is 0 ms"),
        ("sliding, size 10, slide 4, offset 4", Window::Sliding { size: 10, slide: 4, offset: 4 }, 0, "offset is 4 ms"),
        ("session, gap 0", Window::Session { gap: 0 }, 0, "gap is 0 ms"),
        ("allowed lateness -1", Window::Tumbling { size: 10, offset: 0 }, -1, "lateness is -1 ms"),
    ] {
        assert_eq!(case.0["expected"][entry][0][0], "fails when built");
        let events = Script::new().records(case.get("/input")).source();
        let error = sums(events, (window, 0, lateness), Collected::new(), Collected::new()).run().unwrap_err();
        assert!(error.to_string().contains(cause) && error.operator() == Some("window -> sum"), "{entry}: {error}");
    }
}

#[test]
fn window_after_union() {
    within_deadline(|| {
        let (case, ahead, behind) = (Case::named("window_after_union"), Script::<Event>::new(), Script::<Event>::new());
        let (first, second) = (ahead.left_open(), behind.left_open());
        let job = dataflow! {
            let sums = union(first -> event_time(|e| e.1, millis(0)), second -> event_time(|e| e.1, millis(0)))
                -> key_by(|e| e.0) -> #[side(late)] window(tumbling(millis(10))) -> sum(|e| e.2);
            let out = sums -> map(row) -> collect();
            let late = sums.late -> collect();
        };
        let running = job.spawn_with(at(1));
        ahead.records(case.get("/input/ahead")).end().settle();
        behind.records(case.get("/input/behind")).end();
        let result = running.join().unwrap();
        assert_eq!((result.out, result.late), (case.get("/expected/out"), case.get("/expected/late")));
    });
}

#[test]
fn window_count() {
    let case = Case::named("window_count");
    let records: Vec<(String, i64)> = case.get("/input");
    let values = |(key, records): (String, Vec<(String, i64)>)| (key, records.iter().map(|r| r.1).collect::<Vec<_>>());
    let job = dataflow! {
        let keyed = elements(records) -> key_by(|r| r.0);
        let three = keyed -> window(tumbling_count(3)) -> to_vec() -> map(values) -> collect();
        let four_by_two = keyed -> window(sliding_count(4, 2)) -> to_vec() -> map(values) -> collect();
        let two_by_three = keyed -> window(sliding_count(2, 3)) -> to_vec() -> map(values) -> collect();
    };
    let out = within_deadline(|| job.run_with(at(1)).unwrap());
    // Flink drops what a window has had since it last fired. Here the end of the input fires it once more.
    for (sink, mut windows, last) in [
        ("size 3", out.three, vec![("a", vec![7]), ("b", vec![10, 20])]),
        ("size 4, slide 2", out.four_by_two, vec![("a", vec![4, 5, 6, 7])]),
        ("size 2, slide 3", out.two_by_three, vec![("a", vec![6, 7]), ("b", vec![10, 20])]),
    ] {
        let at_the_end = sorted(windows.split_off(windows.len() - last.len()));
        assert_eq!(windows, case.get(&format!("/expected/{sink}")));
        assert_eq!(at_the_end, last.into_iter().map(|(key, values)| (key.to_owned(), values)).collect::<Vec<_>>());
    }
}

#[test]
fn window_feeds_window() {
    for options in [at(1), tightest(1)] {
        let case = Case::named("window_feeds_window");
        let events: Vec<Event> = case.get("/input");
        let job = dataflow! {
            let first = elements(events) -> event_time(|e| e.1, millis(0)) -> key_by(|e| e.0)
                -> #[drop_late] #[allowed_lateness(millis(5))] window(tumbling(millis(10))) -> sum(|e| e.2) -> map(row);
            let stamped = first -> map(|r, ctx| (r.0, r.1, r.2, r.3, ctx.timestamp())) -> collect();
            let sums = first -> key_by(|r| r.0) -> #[side(late)] window(tumbling(millis(20))) -> sum(|r| r.3);
            let second = sums -> map(row) -> collect();
            let second_late = sums.late -> collect();
        };
        let out = within_deadline(|| job.run_with(options).unwrap());
        assert_eq!(out.stamped, case.get("/expected/stamped"));
        assert_eq!(out.second, case.get("/expected/second"));
        assert_eq!(out.second_late, case.get("/expected/second_late"));
    }
}

/// `until` is the latest time for which a timer sets another.
fn check_timers(name: &'static str, until: i64) {
    for options in [at(1), tightest(1)] {
        let case = Case::named(name);
        let events: Vec<Event> = case.get("/input");
        let job = dataflow! {
            let out = elements(events) -> event_time(|e| e.1, millis(0)) -> key_by(|e| e.0) -> process {
                record((key, time, value), ctx) => {
                    ctx.emit(("event".to_owned(), key, time, ctx.watermark()));
                    match value {
                        1.. => ctx.set_timer(value),
                        0 => {}
                        _ => ctx.delete_timer(-value),
                    }
                    ctx.set_wall_timer(hours(1));
                }
                timer(time, ctx) => {
                    ctx.emit(("timer".to_owned(), ctx.key().to_owned(), time, ctx.watermark()));
                    if time + 10 <= until {
                        ctx.set_timer(time + 10);
                    }
                }
                wall_timer(time, ctx) => ctx.emit(("wall".to_owned(), ctx.key().to_owned(), time, 0)),
            } -> map(|r, ctx| (r.0, r.1, r.2, r.3, ctx.timestamp())) -> collect();
        };
        assert_eq!(within_deadline(|| job.run_with(options).unwrap().out), case.get("/expected/out"));
    }
}

#[test]
fn timers_in_the_past() {
    check_timers("timers_in_the_past", 0);
}

#[test]
fn timers_order_duplicates_deletion() {
    check_timers("timers_order_duplicates_deletion", 0);
}

#[test]
fn timers_set_by_timers() {
    check_timers("timers_set_by_timers", 70);
}

#[test]
fn join_interval() {
    let (lower, upper) = (millis(-2), millis(3));
    let ranges = [("inclusive", (Included(lower), Included(upper))), ("exclusive", (Excluded(lower), Excluded(upper)))];
    for ((sink, bounds), options) in ranges.into_iter().flat_map(|range| every_way().map(|options| (range, options))) {
        let case = Case::named("join_interval");
        let (left, right): (Vec<Event>, Vec<Event>) = (case.get("/input/left"), case.get("/input/right"));
        let job = dataflow! {
            let left = elements(left) -> event_time(|e| e.1, millis(0)) -> key_by(|e| e.0);
            let right = elements(right) -> event_time(|e| e.1, millis(0)) -> key_by(|e| e.0);
            let pairs = connect(left, right) -> #[drop_late] interval_join(bounds)
                -> map(|(left, right), ctx| (left.0, left.2, right.2, ctx.timestamp())) -> collect();
        };
        let pairs = within_deadline(|| job.run_with(options).unwrap().pairs);
        assert_eq!(sorted(pairs), sorted(case.get(&format!("/expected/{sink}"))));
    }
}

#[test]
fn join_window() {
    for options in every_way() {
        let case = Case::named("join_window");
        let (left, right): (Vec<Event>, Vec<Event>) = (case.get("/input/left"), case.get("/input/right"));
        let job = dataflow! {
            let left = elements(left) -> event_time(|e| e.1, millis(0)) -> key_by(|e| e.0);
            let right = elements(right) -> event_time(|e| e.1, millis(0)) -> key_by(|e| e.0);
            let join = connect(left, right) -> #[drop_late] window_join(tumbling(millis(10)))
                -> map(|(left, right), ctx| (left.0, left.2, right.2, ctx.timestamp())) -> collect();
            let cogroup = connect(left, right) -> #[drop_late] window(tumbling(millis(10))) -> to_vec()
                -> map(|w, ctx| (w.key, w.value.0.len(), w.value.1.len(), ctx.timestamp())) -> collect();
        };
        let out = within_deadline(|| job.run_with(options).unwrap());
        assert_eq!(sorted(out.join), sorted(case.get("/expected/join")));
        assert_eq!(sorted(out.cogroup), sorted(case.get("/expected/cogroup")));
    }
}

#[test]
fn state_broadcast() {
    let case = Case::named("state_broadcast");
    let [payments, given]: [Vec<(String, i64)>; 2] = [case.get("/input/payments"), case.get("/input/rates")];
    let job = dataflow! {
        let converted = connect(#[rebalance] elements(payments), #[broadcast] elements(given))
            -> #[broadcast_state(rates: HashMap<String, i64> = HashMap::new())]
               #[local(waiting = Vec::<(String, i64)>::new())] #[side(seen)]
            co_process {
                left((currency, amount), ctx) => match rates.get(&currency) {
                    Some(rate) => ctx.emit((currency, amount * rate)),
                    None => waiting.push((currency, amount)),
                },
                right((currency, rate), ctx) => {
                    seen.emit((ctx.subtask(), currency.clone()));
                    for (currency, amount) in waiting.extract_if(.., |payment| payment.0 == currency) {
                        ctx.emit((currency, amount * rate));
                    }
                    rates.insert(currency, rate);
                }
            };
        let out = converted -> collect();
        let seen = converted.seen -> collect();
    };
    let result = within_deadline(|| job.run_with(at(3)).unwrap());
    assert_eq!(sorted(result.out), sorted(case.get("/expected/out")));
    assert_eq!(sorted(result.seen), sorted(case.get("/expected/rates seen")));
}
