//! Each side makes the same records and writes them. Both wait until a file is on the disk.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::thread;

use crossbeam_channel::Sender;
use dataflow::prelude::*;
use dataflow::{Cause, Sink};

use crate::data::{CSV_BYTES, Data, JSON_BYTES, Reading};
use crate::{Case, Outcome, options};

const BUFFER: usize = 128 * 1024;

pub fn cases() -> Vec<Case> {
    let case = |name, plain, job| Case { name, input: None, plain, job };
    vec![
        case("write_lines", plain_lines, |data| job_lines(data, write_lines(data.output.join("out")))),
        case("write_lines_rolling", plain_lines, |data| job_lines(data, write_lines(&data.output).rolling(secs(1)))),
        case("write_csv", plain_csv, |data| job_readings(data.bytes / CSV_BYTES, write_csv(data.output.join("out")))),
        case("write_jsonl", plain_jsonl, |data| {
            job_readings(data.bytes / JSON_BYTES, write_jsonl(data.output.join("out")))
        }),
        case("print", plain_print, job_print),
        case(
            "to_channel",
            |data| consume(|sender| Ok((0..data.bytes / CSV_BYTES).try_for_each(|n| sender.send(Reading::nth(n)))?)),
            |data| consume(|sender| job_readings(data.bytes / CSV_BYTES, to_channel(sender)).map(drop)),
        ),
    ]
}

fn job_lines(data: &Data, out: impl Sink<String>) -> Outcome {
    dataflow! { range(0..data.bytes / CSV_BYTES) -> map(Reading::line) -> out; }.run_with(options())?;
    Ok(0)
}

pub fn job_readings(records: u64, out: impl Sink<Reading>) -> Outcome {
    dataflow! { range(0..records) -> map(Reading::nth) -> out; }.run_with(options())?;
    Ok(0)
}

fn job_print(data: &Data) -> Outcome {
    dataflow! { range(0..data.bytes / CSV_BYTES) -> map(Reading::line) -> print(); }.run_with(options())?;
    Ok(0)
}

pub fn to_file(data: &Data, write: impl FnOnce(&mut BufWriter<File>) -> Result<(), Cause>) -> Outcome {
    let mut file = BufWriter::with_capacity(BUFFER, File::create(data.output.join("out"))?);
    write(&mut file)?;
    file.into_inner()?.sync_all()?;
    Ok(0)
}

fn plain_lines(data: &Data) -> Outcome {
    to_file(data, |file| Ok((0..data.bytes / CSV_BYTES).try_for_each(|n| writeln!(file, "{}", Reading::line(n)))?))
}

fn plain_csv(data: &Data) -> Outcome {
    to_file(data, |file| {
        let mut writer = csv::WriterBuilder::new().buffer_capacity(BUFFER).from_writer(file);
        (0..data.bytes / CSV_BYTES).try_for_each(|n| writer.serialize(Reading::nth(n)))?;
        Ok(writer.flush()?)
    })
}

fn plain_jsonl(data: &Data) -> Outcome {
    to_file(data, |file| {
        (0..data.bytes / JSON_BYTES).try_for_each(|n| {
            serde_json::to_writer(&mut *file, &Reading::nth(n))?;
            Ok(file.write_all(b"\n")?)
        })
    })
}

/// With a prefix as long as the job's, and buffered, which `println!` is not.
fn plain_print(data: &Data) -> Outcome {
    let mut out = BufWriter::with_capacity(BUFFER, io::stdout().lock());
    (0..data.bytes / CSV_BYTES).try_for_each(|n| writeln!(out, "1> {}", Reading::line(n)))?;
    out.flush()?;
    Ok(0)
}

fn consume(produce: impl FnOnce(Sender<Reading>) -> Result<(), Cause>) -> Outcome {
    let (sender, receiver) = crossbeam_channel::bounded::<Reading>(4096);
    let consumer = thread::spawn(move || receiver.iter().map(|reading| reading.digest()).sum());
    produce(sender)?;
    Ok(consumer.join().map_err(|_| "the consumer panicked")?)
}
