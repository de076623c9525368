//! Files of which each process reads only its share.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use dataflow::prelude::*;

use crate::common::at;
use crate::{assert_mentions, cluster, first, together};

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Note {
    n: u64,
    text: String,
}

/// Long stretches without quotes, with fields that need them between, and one of many lines of prose.
fn note(n: u64) -> Note {
    let text = match n {
        20_000 => "prose, with commas, and lines\nand without\n".repeat(9000),
        _ if n / 9000 % 3 == 1 => ["a \"b\",\n7,c", "", "\"", "x\r\ny"][n as usize % 4].to_owned(),
        _ => format!("note {n}"),
    };
    Note { n, text }
}

fn write_notes(path: &Path, notes: impl Iterator<Item = Note>, terminator: csv::Terminator) {
    let mut csv = csv::WriterBuilder::new().terminator(terminator).from_path(path).unwrap();
    notes.for_each(|note| csv.serialize(note).unwrap());
}

/// The bytes that this thread has read from files so far.
fn bytes_read() -> u64 {
    let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
    counts.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

/// Reads a source on four processes, and gives what each one's worker has read by its last records.
macro_rules! bytes_of_workers {
    ($path:ident => $source:expr) => {
        first(cluster(4, &at(4)), move |options| {
            let $path = &$path;
            let job = dataflow! {
                #![distributed]
                let bytes = $source -> process { record(_) => {}, end(ctx) => ctx.emit(bytes_read()) } -> collect();
            };
            Ok(job.run_with(options)?.bytes)
        })
    };
}

#[test]
fn a_process_reads_little_more_than_its_share_of_a_csv_file() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("plain.csv", "a note of some length"), ("quoted.csv", "a note,\nof some length")] {
        let path = folder.path().join(name);
        write_notes(&path, (0..60_000).map(|n| Note { n, text: text.repeat(8) }), csv::Terminator::CRLF);
        let len = fs::metadata(&path).unwrap().len();
        let bytes = bytes_of_workers!(path => read_csv::<Note>(path));
        assert!(bytes.len() == 4 && bytes.iter().all(|&bytes| bytes < len * 2 / 5), "{name}: {bytes:?} of {len}");
    }
}

#[test]
fn divided_rows_are_those_that_were_written_across_stops() {
    const ROWS: u64 = 45_000;
    for (terminator, block_size) in [(csv::Terminator::CRLF, 4999), (csv::Terminator::Any(b'\n'), 40_000)] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("notes.csv");
        write_notes(&path, (0..ROWS).map(note), terminator);
        let notes = in_four_runs(folder.path(), ROWS, move || read_csv::<Note>(&path).block_size(block_size));
        assert!(notes.into_iter().eq((0..ROWS).map(note)));
    }
}

/// What a source gives to a job that fails after each quarter of its `rows`, and resumes on other processes.
fn in_four_runs<S>(folder: &Path, rows: u64, source: impl Fn() -> S + Clone + Send + Sync + 'static) -> Vec<Note>
where
    S: SourceOf<Note> + Replay,
{
    let options = at(3).checkpoint_dir(folder.join("checkpoints")).checkpoint_interval(millis(10));
    let runs = [3, 1, 2, 3].into_iter().zip(1..).map(|(processes, quarter)| {
        let source = source.clone();
        let mut results = together(cluster(processes, &options), move |options| {
            let notes = source();
            let job = dataflow! {
                #![distributed]
                #![checkpointed]
                let all = notes -> try_map(|note| if note.n == quarter * rows / 4 { Err("planted") } else { Ok(note) })
                    -> collect();
            };
            job.run_with(options).map(|out| out.all)
        });
        results.swap_remove(0).map_err(|error| assert_mentions(&error.to_string(), &["planted"]))
    });
    runs.collect::<Vec<_>>().pop().unwrap().unwrap()
}

fn file_of(folder: &Path, line: impl Fn(u64) -> String) -> PathBuf {
    let (path, mut text) = (folder.join("notes.csv"), "n,text\r\n".to_owned());
    (2..60_000).for_each(|number| write!(text, "{}\r\n", line(number)).unwrap());
    fs::write(&path, text).unwrap();
    path
}

#[test]
fn a_bad_record_in_a_divided_file_names_its_line() {
    let folder = tempfile::tempdir().unwrap();
    let path = file_of(folder.path(), |line| if line % 7001 == 0 { "bad,row".into() } else { format!("{line},text") });
    let expected: Vec<String> = (1..9).map(|n| format!("{}, line {}", path.display(), n * 7001)).collect();
    let places = first(cluster(2, &at(5)), move |options| {
        let path = &path;
        let job = dataflow! {
            #![distributed]
            let places = read_csv::<Note>(path).keep_bad() -> filter_map(|row| Some(row.err()?.place)) -> collect();
        };
        Ok(job.run_with(options)?.places)
    });
    assert_eq!(places, expected);
}

#[test]
fn a_long_field_of_lines_like_rows_is_refused_and_never_misread() {
    let folder = tempfile::tempdir().unwrap();
    let path = file_of(folder.path(), |line| match line {
        20_000 => "7,\"opens".into(),
        50_000 => "8,closes\"".into(),
        _ => format!("{line},text"),
    });
    let read = |is_told: bool| {
        let path = path.clone();
        together(cluster(2, &at(2)), move |options| {
            let notes = if is_told { read_csv::<Note>(&path).quotes() } else { read_csv::<Note>(&path) };
            dataflow! { #![distributed] let all = notes -> collect(); }.run_with(options).map(|out| out.all.len())
        })
    };
    assert_mentions(&read(false).swap_remove(0).unwrap_err().to_string(), &["line 20000:", "`.quotes()`"]);
    assert_eq!(read(true).swap_remove(0).unwrap(), 59_998 - 30_000);
}

#[cfg(feature = "parquet")]
fn write_notes_as_parquet(path: &Path, notes: impl Iterator<Item = Note> + Send) {
    dataflow! { elements(notes) -> write_parquet(path); }.run_with(at(1)).unwrap();
}

#[cfg(feature = "parquet")]
#[test]
fn a_process_reads_only_the_pages_of_its_share_of_a_parquet_file() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let path = folder.path().join("notes.parquet");
    write_notes_as_parquet(&path, (0..600_000).map(move |n| Note { n, text: format!("{:x}", random.u64(..)) }));
    let len = fs::metadata(&path).unwrap().len();
    let bytes = bytes_of_workers!(path => read_parquet::<Note>(path));
    assert!(bytes.len() == 4 && bytes.iter().all(|&bytes| bytes < len * 2 / 3), "{bytes:?} of {len}");
}

#[cfg(feature = "parquet")]
#[test]
fn divided_parquet_files_give_each_row_once_across_failures() {
    const ROWS: u64 = 40_000;
    for block_size in [2, 700, 1 << 17] {
        let folder = tempfile::tempdir().unwrap();
        let input = folder.path().join("in");
        fs::create_dir(&input).unwrap();
        let rows = if block_size == 2 { ROWS / 8 } else { ROWS };
        for (index, ends) in [0, 1, 3, rows * 9 / 10, rows].windows(2).enumerate() {
            write_notes_as_parquet(&input.join(format!("{index}.parquet")), (ends[0]..ends[1]).map(note));
        }
        let notes = in_four_runs(folder.path(), rows, move || read_parquet::<Note>(&input).block_size(block_size));
        assert!(notes.into_iter().eq((0..rows).map(note)));
    }
}
