//! The time of a query of a running job's state, and the cost of the user's own metrics.

use std::hint::black_box;
use std::thread::sleep;
use std::time::{Duration, Instant};

use dataflow::Queryable;
use dataflow::metrics::{Counter, Histogram};
use dataflow::prelude::*;

const KEYS: u64 = 100_000;
const QUESTIONS: usize = 3000;
const RECORDS: u32 = 200_000_000;

fn main() -> dataflow::Result<()> {
    let counts = Queryable::new();
    let idle = dataflow! {
        source(|out| {
            (0..KEYS).try_for_each(|n| out.emit(n))?;
            while !out.is_stopping() {
                sleep(Duration::from_millis(50));
            }
            Ok(())
        }) -> key_by(|n| n % KEYS) -> #[queryable(counts)] count() -> discard();
    };
    time_queries("idle", idle, &counts)?;
    let busy = dataflow! { range(0_u64..) -> key_by(|n| n % KEYS) -> #[queryable(counts)] count() -> discard(); };
    time_queries("at full load", busy, &counts)?;

    for _ in 0..5 {
        time_records("nothing", dataflow! { range(0..RECORDS) -> for_each(|n| _ = black_box(n)); })?;
        let counted = dataflow! {
            range(0..RECORDS) -> #[local(seen = Counter::new("seen")?)] for_each(|n| {
                black_box(n);
                seen.increment();
            });
        };
        time_records("a counter", counted)?;
        let recorded = dataflow! {
            range(0..RECORDS) -> #[local(sizes = Histogram::new("size", (1..=12).map(|n| f64::from(80 * n)))?)]
                for_each(|n| sizes.record(f64::from(black_box(n).wrapping_mul(2_654_435_761) >> 22)));
        };
        time_records("a histogram", recorded)?;
    }
    Ok(())
}

fn time_queries(what: &str, job: Job<'static>, counts: &Queryable<u64, u64>) -> dataflow::Result<()> {
    let (job, mut times) = (job.spawn_with(Options::default().parallelism(2)), Vec::new());
    sleep(Duration::from_millis(200));
    for key in 0..QUESTIONS as u64 {
        sleep(Duration::from_micros(500));
        let asked = Instant::now();
        counts.get(&key).wait()?;
        times.push(asked.elapsed());
    }
    job.stop();
    let report = job.join()?;
    let rate = report.operators()[0].records_out as f64 / report.elapsed().as_secs_f64();
    times.sort();
    let (median, tail) = (times[QUESTIONS / 2], times[QUESTIONS * 99 / 100]);
    println!("a query {what}, at {:.0} million records a second: median {median:.0?}, 99% {tail:.0?}", rate / 1e6);
    Ok(())
}

fn time_records(what: &str, job: Job<'static>) -> dataflow::Result<()> {
    let elapsed = job.run_with(Options::default().parallelism(1))?.elapsed();
    println!("{what}: {:.2} ns a record", elapsed.as_secs_f64() * 1e9 / f64::from(RECORDS));
    Ok(())
}
