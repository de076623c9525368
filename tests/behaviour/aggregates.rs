//! Every aggregate, running and over `until_end()`, against a model that looks at all of a key's records so far.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use dataflow::prelude::*;

use crate::common::at;
use crate::{by_key, run, run_anywhere, settings, try_run};

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Row {
    key: u8,
    serial: usize,
    value: i64,
}

/// With few values, so that there are many ties.
fn rows() -> Vec<Row> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..400).map(|serial| Row { key: rng.u8(..7), serial, value: rng.i64(-3..=3) }).collect()
}

fn grouped() -> BTreeMap<u8, Vec<Row>> {
    let mut groups: BTreeMap<u8, Vec<Row>> = BTreeMap::new();
    rows().into_iter().for_each(|row| groups.entry(row.key).or_default().push(row));
    groups
}

fn highest(rows: &[Row]) -> Vec<Row> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|row| (Reverse(row.value), row.serial));
    rows
}

/// Depends on the order of the records.
fn digest(digest: usize, serial: usize) -> usize {
    digest.wrapping_mul(31).wrapping_add(serial)
}

/// Runs all the aggregates behind the given stages, and compares each with `$expected(model)`.
macro_rules! check_all {
    ($arrange:expr, $expected:expr, [$($keying:tt)*], [$($window:tt)*]) => {
        for options in settings() {
            let rows = rows();
            let job = dataflow! {
                #![distributed]
                let rows = range(0..rows.len()) -> map(|index| rows[index]) $($keying)*;
                let count = rows $($window)* -> count() -> collect();
                let sum = rows $($window)* -> sum(|r| r.value) -> collect();
                let min = rows $($window)* -> min(|r| r.value) -> collect();
                let max = rows $($window)* -> max(|r| r.value) -> collect();
                let least = rows $($window)* -> min_by_key(|r| r.value) -> collect();
                let most = rows $($window)* -> max_by_key(|r| r.value) -> collect();
                let top = rows $($window)* -> top(3, |r| r.value) -> collect();
                let reduce = rows $($window)* -> reduce(|a, b| Row { serial: digest(a.serial, b.serial), ..b }) -> collect();
                let fold = rows $($window)* -> fold(0, |all, r| digest(all, r.serial)) -> collect();
                let mean = rows $($window)*
                    -> aggregate((0, 0), |(sum, n), r| (sum + r.value, n + 1), |a, b| (a.0 + b.0, a.1 + b.1))
                    -> collect();
            };
            let out = run_anywhere(job, options);
            let sum = |rows: &[Row]| rows.iter().map(|r| r.value).sum::<i64>();
            let least = |rows: &[Row]| *rows.iter().min_by_key(|r| (r.value, r.serial)).unwrap();
            let serials = |rows: &[Row]| rows.iter().map(|r| r.serial).fold(0, digest);
            assert_eq!($arrange(out.count), $expected(|rows| rows.len() as u64));
            assert_eq!($arrange(out.sum), $expected(sum));
            assert_eq!($arrange(out.min), $expected(|rows| least(rows).value));
            assert_eq!($arrange(out.max), $expected(|rows| highest(rows)[0].value));
            assert_eq!($arrange(out.least), $expected(least));
            assert_eq!($arrange(out.most), $expected(|rows| highest(rows)[0]));
            assert_eq!($arrange(out.top), $expected(|rows| highest(rows)[..rows.len().min(3)].to_vec()));
            assert_eq!($arrange(out.reduce), $expected(|rows| Row { serial: serials(rows), ..rows[rows.len() - 1] }));
            assert_eq!($arrange(out.fold), $expected(serials));
            assert_eq!($arrange(out.mean), $expected(|rows| (sum(rows), rows.len())));
        }
    };
}

#[test]
fn a_running_aggregate_gives_its_keys_value_after_each_record() {
    fn after_each<V>(model: impl Fn(&[Row]) -> V) -> Vec<(u8, V)> {
        let groups = grouped();
        let prefixes = groups.values().flat_map(|rows| (1..=rows.len()).map(|len| &rows[..len]));
        prefixes.map(|rows| (rows[0].key, model(rows))).collect()
    }
    check_all!(by_key, after_each, [-> key_by(|r| r.key)], []);
}

#[test]
fn until_end_gives_each_keys_last_value() {
    fn of_each_key<V>(model: impl Fn(&[Row]) -> V) -> Vec<(u8, V)> {
        grouped().into_iter().map(|(key, rows)| (key, model(&rows))).collect()
    }
    check_all!(by_key, of_each_key, [-> key_by(|r| r.key)], [-> window(until_end())]);
}

#[test]
fn window_all_gives_one_bare_value() {
    fn of_all<V>(model: impl Fn(&[Row]) -> V) -> Vec<V> {
        vec![model(&rows())]
    }
    check_all!(std::convert::identity, of_all, [], [-> window_all(until_end())]);
}

#[test]
fn over_no_records_only_an_aggregate_with_a_starting_value_gives_one() {
    let job = dataflow! {
        #![distributed]
        let none = range(0..0_i64);
        let count = none -> window_all(until_end()) -> count() -> collect();
        let sum = none -> window_all(until_end()) -> sum(|n| n) -> collect();
        let fold = none -> window_all(until_end()) -> fold(7, |all, n| all + n) -> collect();
        let all = none -> window_all(until_end()) -> to_vec() -> collect();
        let max = none -> window_all(until_end()) -> max(|n| n) -> collect();
        let reduce = none -> window_all(until_end()) -> reduce(|a, b| a + b) -> collect();
        let keyed = none -> key_by(|n| n) -> window(until_end()) -> count() -> collect();
    };
    let out = run_anywhere(job, at(3));
    assert_eq!((out.count, out.sum, out.fold, out.all), (vec![0], vec![0], vec![7], vec![vec![]]));
    assert_eq!((out.max, out.reduce, out.keyed), (vec![], vec![], vec![]));
}

#[test]
fn a_nan_loses_to_any_number() {
    const NAN: f64 = f64::NAN;
    for options in settings() {
        let job = dataflow! {
            #![distributed]
            let values = elements([NAN, NAN, 2.0, NAN, f64::NEG_INFINITY, 3.0, NAN]) -> key_by(|_| ());
            let min = values -> min(|x| x) -> map(|(_, x)| x) -> collect();
            let most = values -> max_by_key(|x| x) -> map(|(_, x)| x) -> collect();
            let max = values -> window(until_end()) -> max(|x| x) -> map(|(_, x)| x) -> collect();
            let top = values -> window(until_end()) -> top(4, |x| x) -> flat_map(|(_, top)| top) -> collect();
        };
        let out = run_anywhere(job, options);
        assert_eq!(format!("{:?}", out.min), "[NaN, NaN, 2.0, 2.0, -inf, -inf, -inf]");
        assert_eq!(format!("{:?}", out.most), "[NaN, NaN, 2.0, 2.0, 2.0, 3.0, 3.0]");
        assert_eq!(format!("{:?} {:?}", out.max, out.top), "[3.0] [3.0, 2.0, -inf, NaN]");
    }
}

#[test]
fn comparisons_need_only_partial_ord() {
    #[derive(PartialEq)]
    struct Closeness(f32);
    impl PartialOrd for Closeness {
        fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
            other.0.abs().partial_cmp(&self.0.abs())
        }
    }
    let job = dataflow! {
        let words = elements(["pear", "fig", "plum"].map(String::from));
        let closest = words -> window_all(until_end()) -> max_by_key(|word| Closeness(word.len() as f32)) -> collect();
        let last = words -> window_all(until_end()) -> max(|word| word.as_str()) -> collect();
        let none = words -> window_all(until_end()) -> top(0, |word| word.len()) -> collect();
    };
    let out = run(job, at(2));
    assert_eq!([out.closest, out.last], [["fig"], ["plum"]]);
    assert_eq!(out.none, [[""; 0]]);
}

#[test]
fn a_sum_that_overflows_fails_the_job() {
    for options in settings() {
        let running = dataflow! { range(0..=255_u8) -> key_by(|_| 0) -> sum(|n| n) -> discard(); };
        // No subtask's part overflows by itself.
        let merged = dataflow! {
            #[parallelism(3)] generate(|_, _| [i64::MIN / 2]) -> key_by(|_| 0) -> window(until_end()) -> sum(|n| n) -> discard();
        };
        for job in [running, merged] {
            let error = try_run(job, options.clone()).unwrap_err();
            assert!(error.to_string().contains("overflow") && error.place().is_some(), "{error}");
        }
    }
}

#[test]
fn a_windows_sum_overflows_only_if_its_result_does() {
    macro_rules! check {
        ($($type:ty),*) => {$(
            // Any two neighbours in one half overflow, and all 600 sum to -300.
            let value = |n: i64| if n < 300 { <$type>::MAX } else { <$type>::MIN };
            let expected = <$type>::try_from(-300).ok();
            for options in settings() {
                let job = dataflow! {
                    #![distributed]
                    let keyed = range(0..600_i64) -> event_time(|n| n * 7 % 600, days(1)) -> key_by(|_| 0);
                    let sums = union(
                        keyed -> window(until_end()) -> sum(|n| value(*n)) -> map(|it| it.1),
                        keyed -> window(tumbling_count(600)) -> sum(|n| value(*n)) -> map(|it| it.1),
                        keyed -> window(sliding_count(600, 600)) -> sum(|n| value(*n)) -> map(|it| it.1),
                        keyed -> #[drop_late] window(tumbling(secs(1))) -> sum(|n| value(*n)) -> map(|w| w.value),
                        keyed -> #[drop_late] window(sliding(secs(2), secs(1))) -> sum(|n| value(*n)) -> map(|w| w.value),
                        keyed -> #[drop_late] window(session(millis(1))) -> sum(|n| value(*n)) -> map(|w| w.value),
                    ) -> collect();
                };
                match expected {
                    Some(sum) => assert_eq!(run_anywhere(job, options).sums, [sum; 7]),
                    None => assert!(try_run(job, options).unwrap_err().to_string().contains("overflows `i8`")),
                }
            }
        )*};
    }
    check!(i8, i32, i128);
}

#[test]
fn a_sliding_sum_of_unsigned_numbers_never_adds_more_than_a_window() {
    // Each window has 51 fives, which is all that a `u8` holds.
    let job = dataflow! {
        let keyed = range(0..1000_i64) -> event_time(|n| *n, secs(0)) -> key_by(|_| 0);
        let counted = keyed -> window(sliding_count(51, 5)) -> sum(|_| 5_u8) -> map(|it| it.1) -> collect();
        let timed = keyed -> #[drop_late] window(sliding(millis(51), millis(50))) -> sum(|_| 5_u8) -> map(|w| w.value) -> collect();
        let short = keyed -> #[drop_late] window(sliding(millis(51), millis(4))) -> sum(|_| 5_u8) -> map(|w| w.value) -> collect();
    };
    let out = run(job, at(2));
    assert_eq!([out.counted, out.timed, out.short].map(|sums| sums.into_iter().max()), [Some(255); 3]);
}

#[test]
fn an_f32_sum_loses_no_small_values() {
    for options in settings() {
        let job = dataflow! {
            let keyed = range(0..1001) -> map(|n| if n == 0 { 16_777_216.0_f32 } else { 1.0 }) -> key_by(|_| 0);
            let running = keyed -> sum(|x| *x) -> collect();
            let whole = keyed -> window(until_end()) -> sum(|x| *x) -> collect();
        };
        let out = run(job, options);
        assert_eq!([out.running[1000].1, out.whole[0].1], [16_778_216.0; 2]);
    }
}

#[test]
fn mean_is_the_same_running_and_in_parts() {
    let mean = |rows: &[Row]| rows.iter().map(|row| row.value).sum::<i64>() as f64 / rows.len() as f64;
    let groups = grouped();
    let each: Vec<_> =
        groups.iter().flat_map(|(&key, rows)| (1..=rows.len()).map(move |n| (key, mean(&rows[..n])))).collect();
    let last: Vec<_> = groups.iter().map(|(&key, rows)| (key, mean(rows))).collect();
    for options in settings() {
        let job = dataflow! {
            let keyed = elements(rows()) -> key_by(|row| row.key);
            let each = keyed -> mean(|row| row.value) -> collect();
            let last = keyed -> window(until_end()) -> mean(|row| row.value as f32) -> collect();
            let of_nothing = range(0..0) -> window_all(until_end()) -> mean(|n| n) -> collect();
        };
        let out = run(job, options);
        assert_eq!((by_key(out.each), by_key(out.last), out.of_nothing), (each.clone(), last.clone(), vec![]));
    }
}
