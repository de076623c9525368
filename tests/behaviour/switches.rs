//! Stages that a `#[when]` switches on and off, against the same job written with and without them.

use std::collections::HashSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use dataflow::prelude::*;

use crate::common::{at, sorted};
use crate::{by_key, run, run_anywhere, settings};

const BOTH: [bool; 2] = [false, true];

/// A plan without the places of its stages.
fn shape<Out>(job: Job<'_, Out>) -> Vec<String> {
    let plan = job.plan_with(&at(4)).to_string();
    let lines = plan.lines().filter(|line| !line.trim_start().starts_with("chain"));
    lines.map(|line| line.split(" at ").next().unwrap().to_owned()).collect()
}

#[test]
fn each_kind_of_function_acts_only_while_it_is_on() {
    for (options, flags) in
        settings().into_iter().cycle().zip([0, 0b11_1111, 0b10_1010, 0b01_0101, 0b00_1100, 0b11_0011])
    {
        let [a, b, c, d, e, f] = std::array::from_fn(|bit| flags >> bit & 1 == 1);
        let job = dataflow! {
            #![distributed]
            let out = range(0..300_u32)
                -> #[when(a)] map(|n| n * 3)
                -> #[when(b)] filter(|n| n % 2 == 0)
                -> #[when(c)] flat_map(|n| [n, n + 1])
                -> #[when(d)] filter_map(|n| n.checked_sub(10))
                -> #[when(e)] try_map(|n| n.to_string().repeat(2).parse::<u32>())
                -> #[when(f)] process(|n, ctx| if n % 5 > 0 { ctx.emit(n) })
                -> collect();
        };
        let expected = (0..300_u32)
            .map(|n| if a { n * 3 } else { n })
            .filter(|n| !b || n % 2 == 0)
            .flat_map(|n| n..=n + u32::from(c))
            .filter_map(|n| n.checked_sub(if d { 10 } else { 0 }))
            .map(|n| n.to_string().repeat(1 + usize::from(e)).parse::<u32>().unwrap())
            .filter(|n| !f || n % 5 > 0);
        assert_eq!(run_anywhere(job, options).out, expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_keyed_stage_that_is_off_takes_its_exchange_with_it() {
    let job = |dedups: bool| {
        dataflow! {
            #![distributed]
            let out = range(0..2000_u32) -> map(|n| format!("{} {n}", n % 7)) -> map(|line| line.as_str())
                -> key_by(|line| &line[..1]) -> #[when(dedups)] dedup()
                -> map(|line| line.to_owned()) -> collect();
        }
    };
    let lines = || (0..2000).map(|n| format!("{} {n}", n % 7));
    for options in settings() {
        assert_eq!(sorted(run_anywhere(job(true), options.clone()).out), lines().take(7).collect::<Vec<_>>());
        // Only a job with no `key_by` keeps the order of all its input.
        let out = run_anywhere(job(false), options);
        assert!(out.report().operator("dedup").is_none());
        assert_eq!(out.out, lines().collect::<Vec<_>>());
    }
    let without = dataflow! {
        let out = range(0..2000_u32) -> map(|n| n.to_string()) -> map(|line| line.as_str())
            -> map(|line| line.to_owned()) -> collect();
    };
    assert_eq!(shape(job(false)), shape(without));
    assert!(shape(job(true)).iter().any(|line| line.contains("HASH")));
}

#[test]
fn an_exchange_stays_only_while_some_stage_that_needs_it_is_on() {
    let job = |changes: bool, dedups: bool| {
        dataflow! {
            #![distributed]
            let out = range(0..3000_u32) -> key_by(|n| n % 7) -> filter(|n| n % 2 == 0)
                -> #[when(changes)] changes(|n| n / 100) -> #[when(dedups)] dedup()
                -> #[parallelism(2)] filter(|n| n % 4 == 0) -> collect();
        }
    };
    for (changes, dedups) in BOTH.into_iter().flat_map(|changes| BOTH.map(|dedups| (changes, dedups))) {
        let (mut hundreds, mut keys) = (HashSet::new(), HashSet::new());
        let expected: Vec<u32> = (0..3000)
            .step_by(2)
            .filter(|n| !changes || hundreds.insert((n % 7, n / 100)))
            .filter(|n| !dedups || keys.insert(n % 7))
            .filter(|n| n % 4 == 0)
            .collect();
        assert_eq!(shape(job(changes, dedups)).iter().any(|line| line.contains("HASH")), changes || dedups);
        let keyed = |numbers: &[u32]| by_key(numbers.iter().map(|&n| (n % 7, n)).collect());
        for options in [at(1), at(4).batch_size(64)] {
            let out = run_anywhere(job(changes, dedups), options).out;
            assert_eq!(keyed(&out), keyed(&expected));
            assert!(changes || dedups || out == expected);
        }
    }
}

#[test]
fn each_key_keeps_its_order_where_the_parallelism_changes_after_a_switched_stage() {
    for (options, on) in [(at(4).batch_size(16), true), (at(4).batch_size(16), false), (at(2), true)] {
        let job = dataflow! {
            #![distributed]
            let out = range(0..3000_u32) -> key_by(|n| n % 3) -> #[when(on)] #[parallelism(3)] changes(|n| *n)
                -> map(|n| (n % 3, n)) -> collect();
        };
        assert_eq!(by_key(run_anywhere(job, options).out), by_key((0..3000).map(|n| (n % 3, n)).collect()));
    }
}

#[test]
fn the_keys_of_a_stage_that_is_off_are_not_computed() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let key = |n: &u32| {
        CALLS.fetch_add(1, SeqCst);
        (n % 10).to_string()
    };
    for (options, on) in settings().into_iter().flat_map(|options| BOTH.map(|on| (options.clone(), on))) {
        let job = dataflow! {
            #![distributed]
            let out = union(range(0..300_u32), elements([300, 301])) -> key_by(|n| key(n)) -> #[when(on)] dedup()
                -> map(|n| n % 10) -> collect();
        };
        let expected = sorted((0..if on { 10 } else { 302 }).map(|n| n % 10).collect::<Vec<u32>>());
        assert_eq!(sorted(run_anywhere(job, options).out), expected);
        assert!(CALLS.swap(0, SeqCst) == 0 || on);
    }
}

#[test]
fn a_stage_between_a_source_and_a_sink_leaves_no_exchange() {
    let off = dataflow! { let out = elements([1, 2]) -> #[when(false)] filter(|n| *n > 1) -> collect(); };
    assert_eq!(shape(off), shape(dataflow! { let out = elements([1, 2]) -> collect(); }));
}

#[test]
fn later_stages_keep_the_keys() {
    for (options, on) in settings().into_iter().flat_map(|options| BOTH.map(|on| (options.clone(), on))) {
        let job = dataflow! {
            #![distributed]
            let keyed = range(0..600_u32) -> map(|n| ((n % 3).to_string(), n / 6)) -> key_by(|pair| pair.0);
            let changes = keyed -> #[when(on)] changes(|pair| pair.1) -> count() -> collect();
            let firsts = keyed -> #[when(on)] dedup_for(days(1)) -> count() -> collect();
        };
        let counts =
            |each: u64| (0..3).flat_map(|key| (1..=each).map(move |n| (key.to_string(), n))).collect::<Vec<_>>();
        let out = run_anywhere(job, options);
        assert_eq!(by_key(out.changes), counts(if on { 100 } else { 200 }));
        assert_eq!(by_key(out.firsts), counts(if on { 1 } else { 200 }));
    }
}

#[test]
fn times_and_late_records_pass_a_stage_that_is_off() {
    for (options, on) in settings().into_iter().flat_map(|options| BOTH.map(|on| (options.clone(), on))) {
        let job = dataflow! {
            let ordered = elements([3_i64, 1, 2, 40, 41, 4]) -> event_time(|time| *time, millis(5)) -> key_by(|_| 0_u8)
                -> #[when(on)] #[side(late)] in_time_order();
            let times = ordered -> map(|_, ctx| ctx.timestamp()) -> collect();
            let late = ordered.late -> collect();
        };
        let out = run(job, options);
        let expected = if on { (vec![1, 2, 3, 40, 41], vec![4]) } else { (vec![3, 1, 2, 40, 41, 4], vec![]) };
        assert_eq!((out.times, out.late), expected);
    }
}

#[test]
fn a_stage_that_is_off_builds_and_calls_nothing() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    let call = || CALLS.fetch_add(1, SeqCst);
    let job = |limit: Option<i64>| {
        dataflow! {
            let out = range(0..50_u32) -> key_by(|n| n % 5)
                -> #[when(limit.is_some())] #[ttl(hours(limit.unwrap()))] #[local(first = call())] #[state(sum: u32 = 0)]
                process {
                    record(n) => *sum += n,
                    end(ctx) => ctx.emit(*sum),
                }
                -> #[when(limit.is_some())] inspect(|_| _ = call());
            out -> #[when(limit.is_some())] for_each(|_| _ = call());
            let out = out -> collect();
        }
    };
    assert_eq!(run(job(None), at(3)).out, (0..50).collect::<Vec<_>>());
    assert_eq!(CALLS.load(SeqCst), 0);
    let sums: HashSet<u32> = run(job(Some(1)), at(3)).out.into_iter().collect();
    assert_eq!(sums, (0..5).map(|key| (key..50).step_by(5).sum()).collect());
    assert_eq!(CALLS.load(SeqCst), 3 + 5 + 5);
}
