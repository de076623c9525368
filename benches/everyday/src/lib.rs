//! Times jobs beside plain sequential loops that do the same work, and fails if their results differ.
//!
//! `everyday [RECORDS] [WORD]...` runs each case whose name or group has one of the words, or else all of them.
//! `PARALLELISMS=1,4` in the environment chooses the columns.

mod cases;
mod digest;

use std::env;
use std::hint::black_box;
use std::time::{Duration, Instant};

use dataflow::Options;

use crate::cases::Case;

const PARALLELISMS: &str = "1,2,16";
const LARGE: u64 = 10_000_000;
const SMALL: u64 = 1_000;

/// The loop and the jobs take turns for this many rounds, or until the case has taken [`PATIENCE`].
const ROUNDS: usize = 5;
const PATIENCE: Duration = Duration::from_millis(1200);

/// The best time of the loop, and then of the job at each parallelism.
fn best_times(case: &Case, records: u64, parallelisms: &[usize]) -> Vec<f64> {
    let (began, mut best) = (Instant::now(), vec![f64::MAX; 1 + parallelisms.len()]);
    for _ in (0..ROUNDS).take_while(|_| began.elapsed() < PATIENCE) {
        let expected = timed(&mut best[0], || (case.plain)(black_box(records)));
        assert!(expected.results > 0 || records <= SMALL, "{} has no results", case.name);
        for (best, &parallelism) in best[1..].iter_mut().zip(parallelisms) {
            let found = timed(best, || (case.job)(records, Options::default().parallelism(parallelism)));
            assert_eq!(found, expected, "{}, {records} records, parallelism {parallelism}", case.name);
        }
    }
    best
}

fn timed<R>(best: &mut f64, run: impl FnOnce() -> R) -> R {
    let began = Instant::now();
    let result = run();
    *best = best.min(began.elapsed().as_secs_f64());
    result
}

fn print_row(case: &Case, records: u64, parallelisms: &[usize]) {
    let small = best_times(case, SMALL, &[2]);
    let large = best_times(case, records, parallelisms);
    let ratios: String = large[1..].iter().map(|job| format!(" {:.2}x |", job / large[0])).collect();
    let each = large[0] * 1e9 / records as f64;
    println!("| {} | {each:.1} ns |{ratios} {:.0} µs, {:.0} µs |", case.name, small[0] * 1e6, small[1] * 1e6);
}

/// Prints a Markdown table for each group of cases.
pub fn main() {
    let mut words: Vec<String> = env::args().skip(1).collect();
    let records = words.first().and_then(|first| first.parse().ok()).inspect(|_| drop(words.remove(0)));
    let records = records.unwrap_or(LARGE).max(SMALL);
    let wants = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let parallelisms = env::var("PARALLELISMS").unwrap_or_else(|_| PARALLELISMS.to_owned());
    let parallelisms: Vec<usize> = parallelisms.split(',').map(|count| count.parse().expect("a parallelism")).collect();
    for group in cases::GROUPS {
        let cases: Vec<_> = group.cases.iter().filter(|case| wants(group.name) || wants(case.name)).collect();
        if !cases.is_empty() {
            let columns: String = parallelisms.iter().map(|count| format!(" parallelism {count} |")).collect();
            println!("| {}, {records} records | loop, a record |{columns} {SMALL} records: loop, job |", group.name);
            println!("|---|{}", "--:|".repeat(parallelisms.len() + 2));
            cases.into_iter().for_each(|case| print_row(case, records, &parallelisms));
            println!();
        }
    }
}
