//! Jobs that a released version broke off, which every later version must finish. See `fixtures/README.md`.

use std::fs;
use std::path::{Path, PathBuf};

use dataflow::prelude::*;

use crate::common::sorted;
use crate::sinks::{Row, row, shown};
use crate::support::*;

const ROWS: u32 = 700;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recovery/fixtures")
}

/// A copy of each version's fixture of this name.
pub fn copies(name: &str) -> Vec<Scratch> {
    let versions = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path().join(name));
    let copy = |fixture: PathBuf| {
        let scratch = Scratch::new();
        copy_folder(&fixture, &scratch);
        assert!(files_in(&scratch).iter().any(|file| is_partial(file)), "its job has not begun");
        scratch
    };
    let copies: Vec<_> = versions.filter(|fixture| fixture.is_dir()).map(copy).collect();
    assert!(!copies.is_empty());
    copies
}

fn text_job(scratch: &Scratch, brake: Brake<Row>, parallelism: usize) -> usize {
    let ((brake, braking), folder) = (twice(brake), scratch.to_path_buf());
    let job = dataflow! {
        #![checkpointed]
        let lines = read_lines(folder.join("in/lines.txt"));
        lines -> #[name("lines out")] write_lines(folder.join("lines.txt"));
        let table = read_csv::<Row>(folder.join("in/table"));
        table -> #[name("table out")] write_csv(folder.join("table.csv.gz"));
        table -> #[name("brake")] braking;
        let timed = read_jsonl::<Row>(folder.join("in/timed")) -> event_time(|row| i64::from(row.number), secs(0));
        timed -> #[name("timed out")] write_jsonl(folder.join("timed.jsonl.zst"));
        timed -> #[name("parts out")] write_lines(folder.join("parts")).rolling(hours(1));
    };
    brake.judge(run(job, scratch.options(parallelism))).unwrap().len()
}

fn json(numbers: impl Iterator<Item = u32>) -> Vec<String> {
    numbers.map(|number| serde_json::to_string(&row(number)).unwrap()).collect()
}

#[test]
fn text_files_go_on_from_the_checkpoints_of_every_version() {
    for scratch in copies("text") {
        let read = text_job(&scratch, Brake::never(), 3);
        assert!(0 < read && read < ROWS as usize);
        assert_same("lines", &lines_in(&scratch.join("lines.txt")), &numbered(0..ROWS as usize));
        assert_same("CSV", &lines_in(&scratch.join("table.csv.gz"))[1..], &shown(ROWS));
        assert_same("JSON Lines", &sorted(lines_in(&scratch.join("timed.jsonl.zst"))), &sorted(json(0..ROWS)));
        assert_same("parts", &sorted(published(&scratch.join("parts"))), &sorted(shown(ROWS)));
    }
}

#[test]
fn a_followed_file_goes_on_from_the_checkpoints_of_every_version() {
    for scratch in copies("follow") {
        append(&scratch.join("in/app.log"), "ree\n");
        follow_job(&scratch, Brake::stop(1));
        assert_eq!(published(&scratch.join("parts")), ["one", "two", "three"]);
    }
}

fn follow_job(scratch: &Scratch, brake: Brake<String>) {
    let ((brake, braking), folder) = (twice(brake), scratch.to_path_buf());
    let job = dataflow! {
        #![checkpointed]
        let lines = read_lines(folder.join("in/app.log")).follow() -> map(|line| line.to_owned());
        lines -> #[name("parts out")] write_lines(folder.join("parts")).rolling(hours(1));
        lines -> #[name("brake")] braking;
    };
    brake.judge(run(job, scratch.options(1))).unwrap();
}

const NUMBERED_FILES: usize = 12;

fn numbered_job(scratch: &Scratch, brake: Brake<String>) {
    let ((brake, braking), folder) = (twice(brake), scratch.to_path_buf());
    let job = dataflow! {
        #![checkpointed]
        let lines = read_lines(folder.join("in")) -> map(|line| line.to_owned());
        lines -> #[name("out")] write_lines(folder.join("out.txt"));
        lines -> #[name("brake")] braking;
    };
    brake.judge(run(job, scratch.options(1))).unwrap();
}

fn numbered_file(number: usize) -> Vec<String> {
    (0..100).map(|line| format!("{number}.{line}")).collect()
}

/// Version 1 read `10.txt` before `2.txt`, and its job was broken off in the middle of `10.txt`.
#[test]
fn a_job_keeps_the_order_of_files_that_it_began_with() {
    let scratch = Scratch::new();
    copy_folder(&fixtures().join("1/numbered"), &scratch);
    numbered_job(&scratch, Brake::stop(100));
    numbered_job(&scratch, Brake::never());
    let expected: Vec<String> = [1, 10, 11, 12, 2, 3, 4, 5, 6, 7, 8, 9].into_iter().flat_map(numbered_file).collect();
    assert_same("lines", &lines_in(&scratch.join("out.txt")), &expected);
}

/// Enough for a row group before the checkpoint.
#[cfg(feature = "parquet")]
const PARQUET_ROWS: u32 = 5000;

#[cfg(feature = "parquet")]
fn parquet_job(scratch: &Scratch, brake: Brake<Row>) -> usize {
    let ((brake, braking), folder) = (twice(brake), scratch.to_path_buf());
    let job = dataflow! {
        #![checkpointed]
        let rows = read_parquet::<Row>(folder.join("in.parquet"));
        rows -> #[name("out")] write_parquet(folder.join("out.parquet"));
        rows -> #[name("brake")] braking;
    };
    brake.judge(run(job, scratch.options(1))).unwrap().len()
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_goes_on_from_the_checkpoints_of_every_version() {
    for scratch in copies("parquet") {
        assert!(parquet_job(&scratch, Brake::never()) < 1000);
        let rows = crate::sinks::parquet_rows(&scratch.join("out.parquet"));
        assert_same("rows", &rows, &Vec::from_iter((0..PARQUET_ROWS).map(row)));
    }
}

#[test]
#[ignore = "adds fixtures for a new version of the format"]
fn record() {
    let version = fixtures().join(std::env::var("FIXTURE").expect("FIXTURE names the new folder"));
    assert!(!version.exists(), "released fixtures never change");

    let scratch = Scratch::new();
    scratch.file("in/lines.txt", text_of(&numbered(0..ROWS as usize)));
    let table = |rows: &[String]| format!("Title\nNumber;Note\n{}", text_of(rows).replace(',', ";"));
    scratch.file("in/table/a.csv", table(&shown(ROWS)[..20]));
    scratch.file("in/table/b.csv", table(&shown(ROWS)[20..]));
    scratch.file("in/timed/even.jsonl.gz", text_of(&json((0..ROWS).step_by(2))));
    scratch.file("in/timed/odd.jsonl.zst", text_of(&json((1..ROWS).step_by(2))));
    text_job(&scratch, Brake::crash(100), 2);
    copy_folder(&scratch, &version.join("text"));

    let scratch = Scratch::new();
    scratch.file("in/app.log", "one\ntwo\nth");
    follow_job(&scratch, Brake::crash(2));
    copy_folder(&scratch, &version.join("follow"));

    let scratch = Scratch::new();
    for number in 1..=NUMBERED_FILES {
        scratch.file(&format!("in/{number}.txt"), text_of(&numbered_file(number)));
    }
    numbered_job(&scratch, Brake::stop(120));
    copy_folder(&scratch, &version.join("numbered"));

    #[cfg(feature = "parquet")]
    {
        let scratch = Scratch::new();
        let input = write_parquet(scratch.join("in.parquet"));
        run(dataflow! { range(0..PARQUET_ROWS) -> map(row) -> input; }, crate::common::at(1)).unwrap();
        // The first run leaves a row group in the file, and the second some rows in the checkpoint.
        parquet_job(&scratch, Brake::crash(4200));
        parquet_job(&scratch, Brake::crash(100));
        copy_folder(&scratch, &version.join("parquet"));
        copy_folder(&crate::parquet_dates::broken_off(), &version.join("parquet_dates"));
    }
}
