//! Times jobs beside plain sequential loops that do the same work: `loops [RECORDS] [NAME...]`.
//!
//! It uses the system's allocator. Each ratio is the job's time over the loop's, the median of interleaved rounds.

use std::env;
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use dataflow::prelude::*;
use foldhash::HashMap;

const PARALLELISMS: [usize; 3] = [1, 2, 16];

/// A job and a loop, each of which takes a count of records and comes to the same checksum.
struct Case {
    name: &'static str,
    job: for<'t> fn(u64, &'t Total) -> Job<'t>,
    plain: fn(u64) -> u64,
}

#[derive(Default)]
struct Total(AtomicU64);

/// One subtask's part of a [`Total`].
struct Part<'t>(u64, &'t Total);

impl Part<'_> {
    #[inline]
    fn add(&mut self, value: u64) {
        self.0 = self.0.wrapping_add(value);
    }
}

impl Drop for Part<'_> {
    fn drop(&mut self) {
        self.1.0.fetch_add(self.0, Relaxed);
    }
}

#[inline]
fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 31)).wrapping_mul(0x7FB5_D329_728E_A185);
    (x ^ (x >> 27)).wrapping_mul(0x81DA_DEF4_BC2D_D44D) >> 8
}

fn checksum(values: impl Iterator<Item = u64>) -> u64 {
    values.fold(0, u64::wrapping_add)
}

/// The checksum of a running count for each key.
fn counts<K: std::hash::Hash + Eq>(keys: impl Iterator<Item = K>) -> u64 {
    let mut counts = HashMap::<K, u64>::default();
    checksum(keys.map(|key| *counts.entry(key).and_modify(|count| *count += 1).or_insert(1)))
}

#[derive(Clone)]
struct Visit {
    user: String,
    pages: Vec<u32>,
}

fn visit(i: u64) -> Visit {
    Visit { user: format!("user-{}", mix(i) % 50_000), pages: vec![i as u32; 3] }
}

fn page(i: u64) -> [u64; 128] {
    black_box([i; 128])
}

fn skewed(i: u64) -> u64 {
    if mix(i).is_multiple_of(10) { mix(i) % 100_003 } else { 0 }
}

/// A case whose job is the statements given, the last of which lacks its sink and gives numbers to sum.
macro_rules! case {
    ($name:literal, |$n:ident| { $($job:tt)* }, $plain:expr) => {
        Case {
            name: $name,
            job: |$n, total| dataflow! { $($job)* -> #[local(part = Part(0, total))] for_each(|value| part.add(value)); },
            plain: |$n| $plain,
        }
    };
}

#[rustfmt::skip]
const CASES: &[Case] = &[
    case!("map, filter", |n| { range(0..n) -> map(mix) -> filter(|x| x % 3 != 0) },
        checksum((0..n).map(mix).filter(|x| x % 3 != 0))),
    case!("flat_map, process", |n| { range(0..n / 4) -> flat_map(|i| i * 4..i * 4 + 4) -> process(|i, ctx| if i % 8 != 0 { ctx.emit(mix(i)) }) },
        checksum((0..n / 4).flat_map(|i| i * 4..i * 4 + 4).filter(|i| i % 8 != 0).map(mix))),
    case!("elements of a Vec", |n| { elements(Vec::from_iter(0..n)) -> map(mix) },
        checksum(black_box(Vec::from_iter(0..n)).into_iter().map(mix))),
    case!("source function", |n| { source(|out| { for i in 0..n { out.emit(mix(i))?; } Ok(()) }) -> map(mix) },
        checksum((0..n).map(mix).map(mix))),
    case!("owned records, rebalance", |n| { range(0..n / 4) -> map(visit) -> #[rebalance] map(|v| (v.user.len() + v.pages.len()) as u64) },
        checksum((0..n / 4).map(visit).map(black_box).map(|v| (v.user.len() + v.pages.len()) as u64))),
    case!("1 KB records, rebalance", |n| { range(0..n / 4) -> map(page) -> #[rebalance] map(|page| page[77]) },
        checksum((0..n / 4).map(page).map(|page| page[77]))),
    case!("String keys", |n| { range(0..n / 4) -> map(visit) -> key_by(|v| v.user) -> count() -> map(|(_, count)| count) },
        counts((0..n / 4).map(visit).map(|v| black_box(v).user))),
    case!("tuple keys", |n| { range(0..n) -> map(mix) -> key_by(|x| (*x as u8, (x >> 8) % 300)) -> count() -> map(|(_, count)| count) },
        counts((0..n).map(mix).map(|x| (x as u8, (x >> 8) % 300)))),
    case!("ten keys", |n| { range(0..n) -> key_by(|i| mix(*i) % 10) -> count() -> map(|(_, count)| count) },
        counts((0..n).map(|i| mix(i) % 10))),
    case!("a key for each record", |n| { range(0..n) -> key_by(|i| mix(*i)) -> count() -> map(|(_, count)| count) },
        counts((0..n).map(mix))),
    case!("one key has 90%", |n| { range(0..n) -> key_by(|i| skewed(*i)) -> count() -> map(|(_, count)| count) },
        counts((0..n).map(skewed))),
    case!("totals by key", |n| { range(0..n) -> key_by(|i| mix(*i) % 5000) -> window(until_end()) -> sum(|i| *i) -> map(|(key, sum)| mix(key + sum)) }, {
        let mut sums = HashMap::<u64, u64>::default();
        (0..n).for_each(|i| *sums.entry(mix(i) % 5000).or_default() += i);
        checksum(sums.into_iter().map(|(key, sum)| mix(key + sum)))
    }),
    case!("to_vec", |n| { range(0..n) -> key_by(|i| mix(*i) % 5000) -> window(until_end()) -> to_vec() -> map(|(_, all)| all[all.len() / 2]) }, {
        let mut groups = HashMap::<u64, Vec<u64>>::default();
        (0..n).for_each(|i| groups.entry(mix(i) % 5000).or_default().push(i));
        checksum(groups.into_values().map(|all| all[all.len() / 2]))
    }),
    case!("top 10", |n| { range(0..n) -> map(mix) -> window_all(until_end()) -> top(10, |x| *x) -> flat_map(|best| best) }, {
        let mut best = Vec::new();
        for x in (0..n).map(mix) {
            if best.len() < 10 || x > best[9] {
                best.insert(best.partition_point(|&known| known >= x), x);
                best.truncate(10);
            }
        }
        checksum(best.into_iter())
    }),
    case!("ten exchanges", |n| {
        range(0..n) -> #[rebalance] map(mix) -> #[rebalance] map(mix) -> #[rebalance] map(mix) -> #[rebalance] map(mix) -> #[rebalance] map(mix)
            -> #[rebalance] map(mix) -> #[rebalance] map(mix) -> #[rebalance] map(mix) -> #[rebalance] map(mix) -> #[rebalance] map(mix)
    }, checksum((0..n).map(|i| (0..10).fold(i, |x, _| mix(x))))),
    case!("broadcast", |n| { range(0..n) -> map(mix) -> #[broadcast] filter(|x, ctx| *x as usize & (ctx.parallelism() - 1) == ctx.subtask()) },
        checksum((0..n).map(mix))),
];

fn timed(run: impl FnOnce() -> u64) -> (u64, f64) {
    let start = Instant::now();
    (run(), start.elapsed().as_secs_f64())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let mut arguments = env::args().skip(1);
    let records: u64 = arguments.next().map_or(10_000_000, |count| count.parse().expect("a count of records"));
    let names: Vec<String> = arguments.collect();
    println!(
        "| job | loop | {} |\n|---|---|---|---|---|",
        PARALLELISMS.map(|count| format!("parallelism {count}")).join(" | ")
    );
    for case in CASES.iter().filter(|case| names.is_empty() || names.iter().any(|name| case.name.contains(name))) {
        let rounds = [(); 3].map(|()| {
            let (expected, plain) = timed(|| (case.plain)(black_box(records)));
            let jobs = PARALLELISMS.map(|parallelism| {
                let total = Total::default();
                let (found, seconds) = timed(|| {
                    (case.job)(records, &total)
                        .run_with(Options::default().parallelism(parallelism))
                        .expect("the job failed");
                    total.0.load(Relaxed)
                });
                assert_eq!(found, expected, "{} at parallelism {parallelism}", case.name);
                seconds
            });
            (plain, jobs)
        });
        let cells = (0..PARALLELISMS.len()).map(|index| {
            let seconds = median(rounds.iter().map(|(_, jobs)| jobs[index]).collect());
            format!(
                "{:.2} ms, {:.2}x",
                seconds * 1e3,
                median(rounds.iter().map(|(plain, jobs)| jobs[index] / plain).collect())
            )
        });
        let plain = median(rounds.iter().map(|(plain, _)| *plain).collect());
        println!("| {} | {:.2} ms | {} |", case.name, plain * 1e3, cells.collect::<Vec<_>>().join(" | "));
    }
}
