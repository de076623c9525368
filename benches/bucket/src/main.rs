//! `bucket-bench LINES ROUNDS [WORD]` times jobs beside plain loops, in the bucket `test` of the server that
//! `tests/recovery/buckets/server` starts. A row has the loop's best time, and the job's best at parallelism 1 and 2.
//! With a `WORD`, only the cases that have it in their names run.

mod plain;

use std::fmt;
use std::sync::mpsc;
use std::time::Instant;

use dataflow::prelude::*;
use dataflow::{Cause, write_avro, write_parquet};
use serde::{Deserialize, Serialize};

use self::plain::Plain;

const URL: &str = "s3://test/lines.txt";
const FOLDERS: u64 = 24;
const SCHEMA: &str = r#"{"type": "record", "name": "Reading", "fields": [{"name": "sensor", "type": "string"},
    {"name": "time", "type": "long"}, {"name": "value", "type": "double"}]}"#;

struct Line(u64);

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sensor_{},{},{}", self.0 % 1000, 1_547_718_199_000 + self.0, self.0 % 397)
    }
}

#[derive(Serialize, Deserialize)]
struct Reading {
    sensor: String,
    time: i64,
    value: f64,
}

/// The values are scattered, so that a compressed file is not tiny.
fn reading(number: u64) -> Reading {
    let value = (number.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 11) as f64;
    Reading { sensor: format!("sensor_{}", number % 1000), time: 1_547_718_199_000 + number as i64, value }
}

/// Stops the job about halfway, and runs it again.
fn write_in_two_runs(lines: u64, options: Options) -> Result<u64, Cause> {
    let (halfway, is_halfway) = mpsc::channel();
    let job = || {
        let halfway = halfway.clone();
        dataflow! {
            #![checkpointed]
            range(0..lines) -> inspect(|&number| if number == lines / 2 { halfway.send(()).ok(); })
                -> map(Line) -> write_lines(URL);
        }
    };
    let first = job().spawn_with(options.clone());
    is_halfway.recv()?;
    first.stop();
    if !first.join().is_err_and(|error| error.is_stopped()) {
        return Err("the first run was not stopped in time; give it more lines".into());
    }
    job().run_with(options.must_resume())?;
    Ok(lines)
}

/// Each side gives how many lines it had.
fn compare(
    name: &str,
    rounds: usize,
    plain: impl Fn() -> Result<u64, Cause>,
    job: impl Fn(Options) -> Result<u64, Cause>,
) -> Result<(), Cause> {
    if std::env::args().nth(3).is_some_and(|word| !name.contains(&word)) {
        return Ok(());
    }
    let mut best = [f64::INFINITY; 3];
    for _ in 0..rounds {
        let mut counts = Vec::new();
        for (parallelism, best) in best.iter_mut().enumerate() {
            let began = Instant::now();
            counts.push(if parallelism == 0 { plain()? } else { job(Options::default().parallelism(parallelism))? });
            *best = best.min(began.elapsed().as_secs_f64());
        }
        if counts.iter().any(|&count| count != counts[0]) {
            return Err(format!("{name}: the counts {counts:?} differ").into());
        }
    }
    println!("| {name} | {:.3} s | {:.3} s | {:.3} s |", best[0], best[1], best[2]);
    Ok(())
}

fn main() -> Result<(), Cause> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let is_local = std::env::var("AWS_ENDPOINT").is_ok_and(|endpoint| endpoint.starts_with("http://127.0.0.1:"));
    let ([lines, rounds, ..], true) = (&arguments[..], is_local && std::env::var_os("AWS_ACCESS_KEY_ID").is_some())
    else {
        return Err("usage: tests/recovery/buckets/server bucket-bench LINES ROUNDS [WORD]".into());
    };
    let (lines, rounds): (u64, usize) = (lines.parse()?, rounds.parse()?);
    let write = |options: Options| -> Result<u64, Cause> {
        dataflow! { #![checkpointed] range(0..lines) -> map(Line) -> write_lines(URL); }.run_with(options)?;
        Ok(lines)
    };
    // This also gives the HTTP client its TLS provider.
    write(Options::default().no_checkpoints())?;
    let plain = Plain::connect()?;
    let compare_checkpointed = |name, plain: &dyn Fn() -> _, job: &dyn Fn(Options) -> _| {
        compare(name, rounds, plain, |options| job(options.checkpoint_dir(tempfile::tempdir()?.path())))
    };

    let plain_lines = || plain.write_lines(lines);
    compare("write_lines", rounds, plain_lines, |options| write(options.no_checkpoints()))?;
    compare_checkpointed("write_lines, with checkpoints", &plain_lines, &write)?;
    compare_checkpointed("write_lines, with one every 250 ms", &plain_lines, &|options| {
        write(options.checkpoint_interval(millis(250)))
    })?;
    compare_checkpointed("write_lines, stopped and resumed", &plain_lines, &|options| {
        write_in_two_runs(lines, options)
    })?;
    compare_checkpointed("write_lines, rolling", &plain_lines, &|options| {
        let sink = write_lines("s3://test/parts").rolling(mins(5));
        dataflow! { #![checkpointed] range(0..lines) -> map(Line) -> sink; }.run_with(options)?;
        Ok(lines)
    })?;
    compare_checkpointed("write_parquet", &|| plain.write_parquet(lines), &|options| {
        let sink = write_parquet("s3://test/readings.parquet");
        dataflow! { #![checkpointed] range(0..lines) -> map(reading) -> sink; }.run_with(options)?;
        Ok(lines)
    })?;
    compare_checkpointed("write_avro", &|| plain.write_avro(lines), &|options| {
        let sink = write_avro("s3://test/readings.avro", SCHEMA);
        dataflow! { #![checkpointed] range(0..lines) -> map(reading) -> sink; }.run_with(options)?;
        Ok(lines)
    })?;
    let read = |options| -> Result<u64, Cause> {
        let job = dataflow! { let counts = read_lines(URL) -> window_all(until_end()) -> count() -> collect(); };
        Ok(job.run_with(options)?.counts[0])
    };
    compare("read_lines", rounds, || plain.read_lines(), read)?;
    let partition = |options| -> Result<u64, Cause> {
        let out = tempfile::tempdir()?;
        let sink = write_lines(out.path()).partition_by(|line: &Line| ("key", line.0 % FOLDERS));
        dataflow! { range(0..lines) -> map(Line) -> sink; }.run_with(options)?;
        Ok(lines)
    };
    compare("partition_by", rounds, || plain::partition(lines), partition)
}
