//! The CPU time of keyed jobs at several parallelisms, which shows what exchanges would cost on many cores. Linux only.

use std::fs;

use dataflow::Cause;
use dataflow::prelude::*;
use peers::mix;

const RECORDS: u64 = 40_000_000;
const KEYS: u64 = 1_000_000;
const ROUNDS: usize = 3;

/// A key, and a time that rises by a millisecond for every hundred records.
fn event(number: u64) -> (u64, i64) {
    (mix(number) % KEYS, (number / 100) as i64)
}

/// A `fold` cannot be begun before the exchange, so every record crosses it.
fn job(name: &str) -> Job<'static> {
    match name {
        "in order" => dataflow! {
            range(0..RECORDS) -> map(event) -> event_time(|e| e.1, secs(1)) -> key_by(|e| e.0)
                -> #[drop_late] window(tumbling(secs(100))) -> fold(0, |all, e| mix(all) ^ e.1 as u64) -> discard();
        },
        _ => dataflow! {
            range(0..RECORDS).unordered() -> map(event) -> event_time(|e| e.1, secs(1)) -> key_by(|e| e.0)
                -> #[drop_late] window(tumbling(secs(100))) -> fold(0, |all, e| mix(all) ^ e.1 as u64) -> discard();
        },
    }
}

/// The user and system time of all this process's threads so far, which Linux counts in hundredths of a second.
fn cpu_seconds() -> Result<f64, Cause> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    let after_name = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    Ok(after_name.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()? / 100.0)
}

fn main() -> Result<(), Cause> {
    println!("| input | parallelism 2 | 16 | 64 | 256 |\n|---|--:|--:|--:|--:|");
    for name in ["in order", "unordered"] {
        let mut best = [(2, f64::MAX), (16, f64::MAX), (64, f64::MAX), (256, f64::MAX)];
        for _ in 0..ROUNDS {
            for (parallelism, seconds) in &mut best {
                let before = cpu_seconds()?;
                job(name).run_with(Options::default().parallelism(*parallelism))?;
                *seconds = seconds.min(cpu_seconds()? - before);
            }
        }
        let cells = best.map(|(_, seconds)| format!("{seconds:.2} s, {:.1}x", seconds / best[0].1));
        println!("| {name} | {} |", cells.join(" | "));
    }
    Ok(())
}
