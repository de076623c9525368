//! Every kind of window and aggregate against the model, on seeded random inputs.

use std::cmp::Reverse;
use std::ops::Range;

use dataflow::prelude::*;
use fastrand::Rng;

use crate::common::{sorted, within_deadline};
use crate::model::{self, Event, Shape, Windows, by_key};

const SEEDS: u64 = 24;

#[derive(Debug)]
struct Case {
    events: Vec<Event>,
    delay: i64,
    size: i64,
    slide: i64,
    offset: i64,
    lateness: i64,
    /// One reader has one watermark, and several read in blocks. Each has its own way of summing before the exchange.
    readers: usize,
    options: Options,
}

impl Case {
    fn new(seed: u64, is_sliding: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let size = random.i64(1..25);
        let slide = if is_sliding { random.i64(1..15) } else { size };
        let (len, keys, disorder) = (random.usize(..300), random.u32(1..6), random.i64(0..40));
        let parallelism = 1 + seed as usize % 3;
        Self {
            events: model::events(&mut random, len, keys, disorder),
            delay: random.i64(0..12),
            size,
            slide,
            offset: random.i64(1 - slide..slide),
            lateness: if random.bool() { random.i64(0..30) } else { 0 },
            readers: if random.bool() { parallelism } else { 1 },
            options: model::options(&mut random, parallelism),
        }
    }

    fn grid(&self) -> Shape {
        Shape::Sliding { size: self.size, slide: self.slide, offset: self.offset }
    }
}

/// A window's key, bounds, and its value as text, which gives all aggregates one type.
type Row = (u32, i64, i64, String);

fn row<V: std::fmt::Debug>(window: Windowed<u32, V>) -> Row {
    (window.key, window.start, window.end, format!("{:?}", window.value))
}

/// What an aggregate gives for the events of one window.
type Oracle = fn(&[Event]) -> String;

struct Outcome {
    rows: Vec<Row>,
    late: Option<Vec<Event>>,
    report: Report,
}

fn compare(case: &Case, model: Windows, oracle: Oracle, outcome: Outcome) {
    let model = model.over(&case.events, case.delay);
    let rows = model.fired.iter().map(|window| (window.key, window.start, window.end, oracle(&window.events)));
    assert_eq!(by_key(outcome.rows, |row| row.0), by_key(rows.collect(), |row| row.0), "{case:?}");
    let window = outcome.report.operator("window").unwrap();
    assert_eq!((window.records_in, window.late), (case.events.len() as u64, model.late.len() as u64), "{case:?}");
    outcome.late.into_iter().for_each(|late| assert_eq!(sorted(late), model.late, "{case:?}"));
}

fn values(events: &[Event]) -> impl Iterator<Item = i64> {
    events.iter().map(|event| event.value)
}

/// The earlier record wins a tie.
fn ranked(events: &[Event]) -> Vec<Event> {
    by_key(events.to_vec(), |event| (Reverse(event.value), event.id))
}

/// Associative, but shows which record was first and which last.
fn splice(first: Event, second: Event) -> Event {
    Event { value: first.value + second.value, time: second.time, ..first }
}

/// Shows any change of order.
fn digest(digest: usize, event: Event) -> usize {
    digest.wrapping_mul(31).wrapping_add(event.id)
}

/// Calls `$test!` with an aggregate's oracle and its stage.
macro_rules! with_aggregate {
    (count, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| all.len(), count()) };
    (sum, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| values(all).sum::<i64>(), sum(|e| e.value)) };
    (min, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| values(all).min().unwrap(), min(|e| e.value)) };
    (max, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| values(all).max().unwrap(), max(|e| e.value)) };
    (min_by_key, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| ranked(all)[0], min_by_key(|e| -e.value)) };
    (max_by_key, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| ranked(all)[0], max_by_key(|e| e.value)) };
    (top, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| &ranked(all)[..all.len().min(3)], top(3, |e| e.value)) };
    (to_vec, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| all, to_vec()) };
    (reduce, $($rest:tt)*) => {
        with_aggregate!(@ $($rest)*, |all| all.iter().copied().reduce(splice).unwrap(), reduce(splice))
    };
    (fold, $($rest:tt)*) => { with_aggregate!(@ $($rest)*, |all| all.iter().copied().fold(7, digest), fold(7, digest)) };
    (aggregate, $($rest:tt)*) => {
        with_aggregate!(@ $($rest)*, |all| (all.len(), values(all).sum::<i64>()),
            aggregate((0_usize, 0_i64), |a, e| (a.0 + 1, a.1 + e.value), |a, b| (a.0 + b.0, a.1 + b.1)))
    };
    (@ $test:ident $arguments:tt, |$all:ident| $value:expr, $($stage:tt)*) => {
        $test!($arguments, (|$all| format!("{:?}", $value)) as Oracle, $($stage)*)
    };
}

/// A job from a case to its outcome. `side` keeps late records and allows lateness; `drop` does neither.
macro_rules! timed_job {
    (side, $case:ident, [$($keyed:tt)*], [$($window:tt)*], $($aggregate:tt)*) => {{
        let out = dataflow! {
            let windows = #[parallelism($case.readers)] range(0..$case.events.len()) -> map(|i| $case.events[i])
                -> event_time(|e| e.time, millis($case.delay)) -> key_by(|e| e.key) $($keyed)*
                -> #[name("window")] #[side(late)] #[allowed_lateness(millis($case.lateness))] window($($window)*)
                -> $($aggregate)*;
            let rows = windows -> map(row) -> collect();
            let late = windows.late -> collect();
        }
        .run_with($case.options.clone())
        .unwrap();
        ($case.lateness, Outcome { report: out.report().clone(), rows: out.rows, late: Some(out.late) })
    }};
    (drop, $case:ident, [$($keyed:tt)*], [$($window:tt)*], $($aggregate:tt)*) => {{
        let out = dataflow! {
            let rows = #[parallelism($case.readers)] range(0..$case.events.len()) -> map(|i| $case.events[i])
                -> event_time(|e| e.time, millis($case.delay)) -> key_by(|e| e.key) $($keyed)*
                -> #[name("window")] #[drop_late] window($($window)*) -> $($aggregate)* -> map(row) -> collect();
        }
        .run_with($case.options.clone())
        .unwrap();
        (0, Outcome { report: out.report().clone(), rows: out.rows, late: None })
    }};
}

macro_rules! timed {
    ((tumbling $late:ident $keyed:tt), $oracle:expr, $($aggregate:tt)*) => {
        check(false, Case::grid, $oracle, |case| {
            timed_job!($late, case, $keyed, [tumbling(millis(case.size)).offset(millis(case.offset))], $($aggregate)*)
        })
    };
    ((sliding $late:ident $keyed:tt), $oracle:expr, $($aggregate:tt)*) => {
        check(true, Case::grid, $oracle, |case| {
            timed_job!($late, case, $keyed,
                [sliding(millis(case.size), millis(case.slide)).offset(millis(case.offset))], $($aggregate)*)
        })
    };
    ((session $late:ident $keyed:tt), $oracle:expr, $($aggregate:tt)*) => {
        check(false, |case| Shape::Session { gap: case.size }, $oracle, |case| {
            timed_job!($late, case, $keyed, [session(millis(case.size))], $($aggregate)*)
        })
    };
}

/// `run` gives the lateness that its job allows, and the outcome.
fn check(is_sliding: bool, shape: fn(&Case) -> Shape, oracle: Oracle, run: fn(&Case) -> (i64, Outcome)) {
    within_deadline(move || {
        for case in (0..SEEDS).map(|seed| Case::new(seed, is_sliding)) {
            let (lateness, outcome) = run(&case);
            compare(&case, Windows::new(shape(&case), lateness), oracle, outcome);
        }
    });
}

macro_rules! counted {
    ((tumbling_count), $($rest:tt)*) => {
        counted!(@ case, tumbling_cut, [tumbling_count(case.size as usize)], $($rest)*)
    };
    ((sliding_count), $($rest:tt)*) => {
        counted!(@ case, sliding_cut, [sliding_count(case.size as usize, case.slide as usize)], $($rest)*)
    };
    ((until_end), $($rest:tt)*) => { counted!(@ case, no_cut, [until_end()], $($rest)*) };
    (@ $case:ident, $cut:ident, [$($window:tt)*], $oracle:expr, $($aggregate:tt)*) => {
        check_counted($cut, $oracle, |$case| {
            let job = dataflow! {
                let rows = #[parallelism($case.readers)] range(0..$case.events.len()) -> map(|i| $case.events[i])
                    -> key_by(|e| e.key) -> window($($window)*) -> $($aggregate)*
                    -> map(|(key, value)| (key, format!("{value:?}"))) -> collect();
            };
            job.run_with($case.options.clone()).unwrap().rows
        })
    };
}

/// One key's windows, as ranges of its records.
type Cut = fn(&Case, usize) -> Vec<Range<usize>>;

fn tumbling_cut(case: &Case, len: usize) -> Vec<Range<usize>> {
    (0..len).step_by(case.size as usize).map(|start| start..len.min(start + case.size as usize)).collect()
}

fn sliding_cut(case: &Case, len: usize) -> Vec<Range<usize>> {
    let ends = (1..=len).filter(|&end| end % case.slide as usize == 0 || end == len);
    ends.map(|end| end.saturating_sub(case.size as usize)..end).collect()
}

fn no_cut(_: &Case, len: usize) -> Vec<Range<usize>> {
    std::iter::once(0..len).collect()
}

fn check_counted(cut: Cut, oracle: Oracle, run: fn(&Case) -> Vec<(u32, String)>) {
    within_deadline(move || {
        for case in (0..SEEDS).map(|seed| Case::new(seed, true)) {
            let mut expected = Vec::new();
            for events in by_key(case.events.clone(), |event| event.key).chunk_by(|a, b| a.key == b.key) {
                expected.extend(cut(&case, events.len()).into_iter().map(|cut| (events[0].key, oracle(&events[cut]))));
            }
            assert_eq!(by_key(run(&case), |row| row.0), expected, "{case:?}");
        }
    });
}

/// A module for each line, with a test for each aggregate on it.
macro_rules! agree_with_the_model {
    ($($module:ident: $test:ident $arguments:tt => $($aggregate:ident),+;)*) => {$(
        mod $module {
            use super::*;
            $(
                #[test]
                fn $aggregate() {
                    with_aggregate!($aggregate, $test $arguments);
                }
            )+
        }
    )*};
}

agree_with_the_model! {
    tumbling_with_late_records: timed(tumbling side []) => sum, max, max_by_key, reduce, to_vec;
    tumbling_dropping_late_records: timed(tumbling drop []) => count, min, min_by_key, top, fold, aggregate;
    tumbling_not_summed_before_the_exchange: timed(tumbling drop [-> filter(|_| true)]) => sum;
    sliding_with_late_records: timed(sliding side []) => count, min, top, aggregate, fold, to_vec;
    sliding_dropping_late_records: timed(sliding drop []) => sum, max, min_by_key, max_by_key, reduce;
    sliding_not_summed_before_the_exchange: timed(sliding side [-> filter(|_| true)]) => sum;
    sessions_with_late_records: timed(session side []) => sum, min, max_by_key, reduce, to_vec;
    sessions_dropping_late_records: timed(session drop []) => count, max, min_by_key, top, aggregate;
    tumbling_counts: counted(tumbling_count) => sum, top, fold;
    sliding_counts: counted(sliding_count) => sum, max_by_key, top, to_vec;
    the_whole_input: counted(until_end) => count, top, reduce;
}

/// Enough keys that summing before the exchange finds that it does not pay, and gives way to single records.
#[test]
fn a_file_with_seldom_repeated_keys_gives_one_result_at_every_parallelism() {
    within_deadline(|| {
        let events = model::events(&mut Rng::with_seed(1), 12_000, 400, 60);
        let case = Case { events, delay: 10, size: 40, slide: 15, offset: 4, ..Case::new(0, true) };
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = case.events.iter().map(|e| format!("{},{},{},{}\n", e.id, e.key, e.time, e.value));
        std::fs::write(&file, lines.collect::<String>()).unwrap();
        let model = Windows::new(case.grid(), 0).over(&case.events, case.delay);
        let sum = |window: &model::Window| values(&window.events).sum::<i64>().to_string();
        let expected = sorted(model.fired.iter().map(|w| (w.key, w.start, w.end, sum(w))).collect());
        assert!(!model.late.is_empty());
        for parallelism in [1, 2, 5] {
            let path = file.path();
            let job = dataflow! {
                let rows = read_csv::<(usize, u32, i64, i64)>(path).no_header() -> event_time(|r| r.2, millis(10))
                    -> key_by(|r| r.1) -> #[drop_late] window(sliding(millis(40), millis(15)).offset(millis(4)))
                    -> sum(|r| r.3) -> map(row) -> collect();
            };
            let out = job.run_with(crate::common::at(parallelism)).unwrap();
            assert_eq!(out.report().late(), model.late.len() as u64);
            assert!(sorted(out.rows) == expected, "at parallelism {parallelism}");
        }
    });
}

#[test]
fn window_all_after_a_dealt_out_source_agrees_with_the_model() {
    within_deadline(|| {
        for mut case in (0..SEEDS).map(|seed| Case::new(seed, true)) {
            case.events.iter_mut().for_each(|event| event.key = 0);
            let case = &case;
            let job = dataflow! {
                let windows = elements(case.events.clone()) -> event_time(|e| e.time, millis(case.delay)) -> map(|e| e)
                    -> #[name("window")] #[side(late)]
                    window_all(sliding(millis(case.size), millis(case.slide)).offset(millis(case.offset))) -> count();
                let rows = windows -> map(|w| (0, w.start, w.end, w.value.to_string())) -> collect();
                let late = windows.late -> collect();
            };
            let out = job.run_with(case.options.clone()).unwrap();
            let outcome = Outcome { report: out.report().clone(), rows: out.rows, late: Some(out.late) };
            compare(case, Windows::new(case.grid(), 0), |all| all.len().to_string(), outcome);
        }
    });
}

/// More keys than are summed before the exchange at once. Their parts must cross it in batches of the usual size.
#[test]
fn a_pane_with_very_many_keys_gives_each_its_windows() {
    const KEYS: i64 = 140_000;
    within_deadline(|| {
        let job = dataflow! {
            let totals = range(0..KEYS + 1) -> event_time(|n| n / KEYS * 10, millis(0)) -> key_by(|n| *n)
                -> #[drop_late] window(sliding(millis(2), millis(1))) -> count()
                -> window_all(tumbling(millis(1))) -> sum(|w| w.value) -> map(|w| (w.start, w.value)) -> collect();
        };
        let out = job.run_with(crate::common::at(1)).unwrap();
        assert_eq!(out.totals, [(0, KEYS as u64), (1, KEYS as u64), (10, 1), (11, 1)]);
    });
}

/// Each block of the input is summed before the exchange, and its keys are kept for the next. Here keys come and go,
/// and some records are late only because of a block that another subtask read.
#[test]
fn windows_that_span_many_blocks_give_what_one_subtask_would() {
    within_deadline(|| {
        let case = &mut Case::new(1, false);
        let mut random = Rng::with_seed(7);
        let event = |id: usize| {
            let key = (id / 700 * 5) as u32 + random.u32(..if id % 2000 < 1000 { 12 } else { 2 });
            Event { id, key, time: id as i64 - random.i64(0..150), value: random.i64(0..9) }
        };
        case.events = (0..12_000).map(event).collect();
        (case.size, case.slide, case.offset, case.delay) = (2500, 2500, 0, 20);
        (case.readers, case.options) = (3, crate::common::at(3).batch_size(100));
        let case = &*case;
        let (_, outcome) = timed_job!(drop, case, [], [tumbling(millis(case.size))], reduce(splice));
        assert!(outcome.report.late() > 0);
        let oracle: Oracle = |all| format!("{:?}", all.iter().copied().reduce(splice).unwrap());
        compare(case, Windows::new(case.grid(), 0), oracle, outcome);
        let (_, outcome) = timed_job!(drop, case, [], [tumbling(millis(case.size))], sum(|e| e.value));
        compare(case, Windows::new(case.grid(), 0), |all| values(all).sum::<i64>().to_string(), outcome);
    });
}

#[test]
fn one_key_may_have_many_sessions_open_in_any_order() {
    // Every fourth time is left out, so that each three in a row make one session, often by bridging two.
    let mut times: Vec<i64> = (0..40_000).filter(|n| n % 4 != 3).map(|n| n * 10).collect();
    Rng::with_seed(1).shuffle(&mut times);
    let job = dataflow! {
        let sessions = elements(times) -> event_time(|time| *time, days(1))
            -> #[drop_late] window_all(session(millis(15))) -> count() -> map(|w| (w.start, w.end, w.value)) -> collect();
    };
    let sessions = within_deadline(|| job.run().unwrap().sessions);
    assert!(sorted(sessions).into_iter().eq((0..10_000).map(|n| (n * 40, n * 40 + 35, 3))));
}

/// Windows of many panes, which stragglers change after they have closed. The value shows the order of its merges.
#[test]
fn long_sliding_windows_merge_their_panes_in_order_whatever_comes_late() {
    within_deadline(|| {
        for seed in 0..12 {
            let mut random = Rng::with_seed(seed);
            let (size, slide) = (random.i64(60..250), random.i64(1..4));
            let (events, lateness) = (model::events(&mut random, 400, 2, size + 40), [0, 9, 300][seed as usize / 4]);
            let case = &Case { events, size, slide, offset: 0, lateness, ..Case::new(seed, true) };
            let (_, outcome) = timed_job!(
                side,
                case,
                [],
                [sliding(millis(size), millis(slide))],
                aggregate(Vec::new(), |ids, e| [ids, vec![e.id]].concat(), |a, b| [a, b].concat())
            );
            let pane =
                |e: &Event| (e.time.div_euclid(slide), size % slide > 0 && e.time.rem_euclid(slide) >= size % slide);
            let fired = Windows::new(case.grid(), lateness).over(&case.events, case.delay).fired;
            let ids = |events| by_key(events, pane).iter().map(|e| e.id).collect::<Vec<_>>();
            let rows = fired.into_iter().map(|w| (w.key, w.start, w.end, format!("{:?}", ids(w.events))));
            assert!(by_key(outcome.rows, |row| row.0) == by_key(rows.collect(), |row| row.0), "seed {seed}");
        }
    });
}

#[test]
fn long_count_windows_merge_their_panes_in_order() {
    for (size, slide) in [(20, 1), (47, 5), (50, 5), (usize::MAX, 3)] {
        let job = dataflow! {
            let windows = range(0..303_usize) -> window_all(sliding_count(size, slide))
                -> aggregate(Vec::new(), |all, n| [all, vec![n]].concat(), |a, b| [a, b].concat()) -> collect();
        };
        let ends = (1..=303_usize).filter(|end| end % slide == 0 || *end == 303);
        let expected: Vec<Vec<usize>> = ends.map(|end| (end.saturating_sub(size)..end).collect()).collect();
        assert!(job.run().unwrap().windows == expected, "{size} every {slide}");
    }
}
