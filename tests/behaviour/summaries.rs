//! Several aggregates at once, `last`, `quantiles` and the counts of distinct values, without time.

use std::collections::BTreeSet;

use dataflow::prelude::*;
use fastrand::Rng;

use crate::common::{at, tightest, within_deadline};

const RANKS: [f64; 6] = [0.0, 0.01, 0.25, 0.5, 0.999, 1.0];

/// Of either sign, and from a billionth to a billion, with some that are zero or not finite.
fn number(n: u64) -> f64 {
    let mut random = Rng::with_seed(n);
    let odd = [0.0, f64::NAN, f64::INFINITY, f64::NEG_INFINITY].get(random.usize(..300)).copied();
    odd.unwrap_or_else(|| 10_f64.powf(random.f64() * 18.0 - 9.0) * if random.u8(..3) == 0 { -1.0 } else { 1.0 })
}

#[test]
fn quantiles_are_within_a_percent_and_the_same_at_any_parallelism() {
    let run = |len: u64, options| {
        let job = dataflow! {
            let found = range(0..len) -> window_all(until_end()) -> quantiles(RANKS, |n| number(*n)) -> collect();
        };
        within_deadline(|| job.run_with(options).unwrap().found)
    };
    assert!(run(0, at(2)).is_empty());
    for len in [1, 2, 128, 129, 20_000] {
        let mut numbers: Vec<f64> = (0..len).map(number).filter(|number| !number.is_nan()).collect();
        numbers.sort_by(f64::total_cmp);
        let found = run(len, at(1));
        for (rank, found) in RANKS.into_iter().zip(found[0]) {
            let exact = numbers[(rank * (numbers.len() - 1) as f64) as usize];
            let error = if len <= 128 { 0.0 } else { exact.abs() / 100.0 };
            assert!(found == exact || (exact.is_finite() && (found - exact).abs() <= error), "{found} for {exact}");
        }
        assert_eq!(run(len, at(4).batch_size(50)), found);
    }
}

#[test]
fn quantiles_of_only_nans_are_nans_and_a_rank_outside_0_to_1_fails_the_job() {
    let run = |len: u32, rank| {
        let job =
            dataflow! { let found = range(0..len) -> key_by(|_| ()) -> quantiles([rank], |_| f32::NAN) -> collect(); };
        within_deadline(|| job.run().map(|out| out.found))
    };
    assert_eq!(run(200, 0.5).unwrap().iter().filter(|(_, [median])| median.is_nan()).count(), 200);
    let error = run(1, 99.0).unwrap_err();
    assert!(error.operator() == Some("quantiles") && error.to_string().contains("from 0.0 to 1.0"), "{error}");
}

#[test]
fn distinct_values_are_counted_exactly_and_estimated_alike_at_any_parallelism() {
    let run = |values: u64, options| {
        let job = dataflow! {
            let counts = range(0..2 * values) -> map(|n| (n, format!("user {}", n % values))) -> window_all(until_end())
                -> (count_distinct(|r| r.1), approx_distinct(|r| r.1), approx_distinct(|r| r.0 / 2)) -> collect();
        };
        within_deadline(|| job.run_with(options).unwrap().counts[0])
    };
    for values in [0, 1, 300, 7_000, 100_000] {
        let counts @ (exact, of_text, of_numbers) = run(values, at(1));
        assert_eq!(exact, values);
        assert!([of_text, of_numbers].iter().all(|estimate| estimate.abs_diff(values) <= values / 100), "{counts:?}");
        assert_eq!(run(values, at(4).batch_size(500)), counts);
    }
}

#[test]
fn several_running_aggregates_give_what_each_would_alone() {
    let lines: Vec<String> = (0..300).map(|n| format!("{} {}", n % 3, Rng::with_seed(n).u8(..20))).collect();
    let value = |line: &str| line[2..].parse::<u32>().unwrap();
    for options in [at(1), tightest(3)] {
        let input = lines.clone();
        let job = dataflow! {
            let totals = elements(input) -> map(|line| line.as_str()) -> key_by(|line| &line[..1])
                -> (last(), count(), max_by_key(|line| value(line)), sum(|line| value(line)),
                    fold(0, |len, line| len + line.len()), count_distinct(|line| &line[2..]), count_distinct(|line| line))
                -> map(|(_, totals)| totals) -> collect();
        };
        let mut totals = within_deadline(|| job.run_with(options).unwrap().totals);
        totals.sort_by_key(|totals| (totals.1, totals.0.clone()));
        let expected = lines.iter().enumerate().map(|(index, line)| {
            let own = || lines[..=index].iter().filter(|other| other[..1] == line[..1]);
            let highest = own().rev().max_by_key(|line| value(line)).unwrap().clone();
            let (sum, len): (u32, usize) = (own().map(|line| value(line)).sum(), own().map(String::len).sum());
            let distinct = BTreeSet::from_iter(own()).len() as u64;
            (line.clone(), own().count() as u64, highest, sum, len, distinct, distinct)
        });
        assert_eq!(totals, expected.collect::<Vec<_>>());
    }
}

#[test]
fn one_of_several_aggregates_may_keep_records_that_cannot_be_copied() {
    #[derive(Debug, PartialEq)]
    struct Unique(u32);

    let job = dataflow! {
        let groups = range(1..=5) -> map(Unique) -> window_all(tumbling_count(3))
            -> (min(|it| it.0), to_vec(), mean(|it| it.0)) -> collect();
    };
    let groups = within_deadline(|| job.run().unwrap().groups);
    assert_eq!(groups, [(1, vec![Unique(1), Unique(2), Unique(3)], 2.0), (4, vec![Unique(4), Unique(5)], 4.5)]);
}

#[test]
fn a_member_with_a_condition_takes_only_the_records_that_meet_it() {
    let limit = 40;
    let sale = |n: u64| (n % 3, (!n.is_multiple_of(5)).then_some(n * n % 97));
    let model = |key, until: u64| {
        let amounts: Vec<_> = (0..until).map(sale).filter(|sale| sale.0 == key).map(|sale| sale.1).collect();
        let known = || amounts.iter().flatten();
        let small: BTreeSet<_> = known().filter(|amount| **amount < limit).collect();
        (key, (amounts.len() as u64, known().sum::<u64>(), small.len() as u64, 0))
    };
    for options in [at(1), at(3).batch_size(7)] {
        let job = dataflow! {
            let sales = range(0..500_u64) -> map(sale) -> key_by(|sale| sale.0);
            let totals = sales -> window(until_end()) -> (
                count(),
                sum(|sale| sale.1.unwrap()).where(|sale| sale.1.is_some()),
                count_distinct(|sale| sale.1).where(|sale| sale.1.is_some_and(|amount| amount < limit)),
                approx_distinct(|sale| sale.1).where(|_| false),
            ) -> collect();
            let running = sales -> (count(), sum(|sale| sale.1.unwrap()).where(|sale| sale.1.is_some())) -> collect();
        };
        let out = within_deadline(|| job.run_with(options).unwrap());
        assert_eq!(BTreeSet::from_iter(out.totals), (0..3).map(|key| model(key, 500)).collect());
        let so_far = (0..500).map(|n| model(n % 3, n + 1)).map(|(key, (count, sum, ..))| (key, (count, sum)));
        assert_eq!(BTreeSet::from_iter(out.running), so_far.collect());
    }
}
