//! Each kind of file sink has every record once, however its job was broken off.

use std::fmt;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use dataflow::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::{eventually, sorted};
use crate::support::*;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Row {
    pub number: u32,
    pub note: Option<String>,
}

pub fn row(number: u32) -> Row {
    Row { number, note: number.is_multiple_of(2).then(|| format!("n{}", number % 7)) }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{}", self.number, self.note.as_deref().unwrap_or(""))
    }
}

pub fn shown(rows: u32) -> Vec<String> {
    (0..rows).map(|number| row(number).to_string()).collect()
}

/// One run of a job that writes `rows` rows. Says whether the brake broke it off.
pub fn write(rows: u32, brake: Brake<Row>, out: impl Sink<Row> + 'static, options: Options) -> dataflow::Result<bool> {
    let (brake, braking) = twice(brake);
    let job = dataflow! {
        #![checkpointed]
        let rows = range(0..rows) -> map(row);
        rows -> #[name("out")] out;
        rows -> #[name("brake")] braking;
    };
    brake.clone().judge(run(job, options)).map(|_| brake.is_tripped())
}

pub fn write_in_steps<S: Sink<Row> + 'static>(
    rows: u32,
    step: usize,
    brake: fn(usize) -> Brake<Row>,
    mut out: impl FnMut() -> S,
) {
    let scratch = Scratch::new();
    let parallelisms = [3, 1, 4, 2].into_iter().cycle();
    let broken = parallelisms.take_while(|&it| write(rows, brake(step), out(), scratch.options(it)).unwrap()).count();
    assert!(broken >= 2, "the job was hardly resumed");
}

#[test]
fn a_single_file_is_exact_in_every_format() {
    let json: Vec<_> = (0..2000).map(|number| serde_json::to_string(&row(number)).unwrap()).collect();
    let csv = [vec!["number,note".to_owned()], shown(2000)].concat();
    for (suffix, brake) in
        [("", Brake::crash as fn(_) -> _), (".gz", Brake::stop), (".gz", Brake::crash), (".zst", Brake::crash)]
    {
        let scratch = Scratch::new();
        let [lines, table, objects] = ["txt", "csv", "jsonl"].map(|it| scratch.join(format!("out.{it}{suffix}")));
        write_in_steps(2000, 400, brake, || write_lines(&lines));
        write_in_steps(2000, 400, brake, || write_csv(&table));
        write_in_steps(2000, 400, brake, || write_jsonl(&objects));
        assert_same("lines", &lines_in(&lines), &shown(2000));
        assert_same("CSV", &lines_in(&table), &csv);
        assert_same("JSON Lines", &lines_in(&objects), &json);
        assert_eq!(files_in(&scratch).len(), 3);
    }
}

#[test]
fn a_file_with_no_records_is_valid() {
    for name in ["out.txt", "out.txt.gz", "out.txt.zst"] {
        let scratch = Scratch::new();
        write(0, Brake::never(), write_lines(scratch.join(name)), scratch.options(2)).unwrap();
        assert_eq!(lines_in(&scratch.join(name)), [""; 0]);
    }
}

#[cfg(feature = "parquet")]
pub fn parquet_rows(path: &Path) -> Vec<Row> {
    let rows = read_parquet::<Row>(path);
    dataflow! { let rows = rows -> collect(); }.run().unwrap().rows
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_is_exact_whether_checkpoints_are_few_rows_apart_or_many() {
    for (rows, step) in [(1500, 300), (11_000, 1500), (14_000, 4500)] {
        let scratch = Scratch::new();
        let (single, parts) = (scratch.join("out.parquet"), scratch.join("parts"));
        write_in_steps(rows, step, Brake::crash, || write_parquet(&single));
        assert_same("one file", &parquet_rows(&single), &Vec::from_iter((0..rows).map(row)));
        write_in_steps(rows, step, Brake::crash, || write_parquet(&parts).rolling(hours(1)));
        assert_same("parts", &sorted(parquet_rows(&parts)), &Vec::from_iter((0..rows).map(row)));
    }
}

#[test]
fn rolling_parts_are_exact_while_a_consumer_takes_them_away() {
    for (name, interval) in [("parts", hours(1)), ("parts.gz", hours(1)), ("parts.zst", millis(2))] {
        for brake in [Brake::stop as fn(_) -> _, Brake::crash] {
            let scratch = Scratch::new();
            let (parts, taken) = (scratch.join(name), scratch.join("taken"));
            write_in_steps(2000, 300, brake, || {
                take_parts(&parts, &taken);
                write_csv(&parts).rolling(interval)
            });
            take_parts(&parts, &taken);
            assert!(files_in(&parts).is_empty(), "{:?}", files_in(&parts));
            let mut rows = Vec::new();
            for part in files_in(&taken).iter().map(|part| lines_in(part)) {
                assert!(part.len() > 1 && part[0] == "number,note");
                rows.extend_from_slice(&part[1..]);
            }
            assert_same(name, &sorted(rows), &sorted(shown(2000)));
        }
    }
}

#[test]
fn a_rolling_sink_leaves_the_files_of_others_alone() {
    let (ours, theirs) = (Scratch::new(), Scratch::new());
    let out = || write_lines(ours.join("parts")).rolling(hours(1));
    for brake in [|| Brake::crash(200), Brake::never] {
        for scratch in [&ours, &theirs] {
            write(2000, brake(), out(), scratch.options(2)).unwrap();
        }
    }
    assert_same("rows", &sorted(published(&ours.join("parts"))), &sorted([shown(2000), shown(2000)].concat()));
}

#[test]
fn a_part_keeps_to_its_interval_however_often_checkpoints_come() {
    for checkpoints in [millis(5), hours(1)] {
        let scratch = Scratch::new();
        let (log, parts) = (scratch.file("log", "one\n"), scratch.join("parts"));
        let (lines, out) = (read_lines(&log).follow(), write_lines(&parts).rolling(millis(300)));
        let began = Instant::now();
        let job = dataflow! { #![checkpointed] let lines = lines; lines -> out; };
        let job = job.spawn_with(scratch.options(1).checkpoint_interval(checkpoints));
        eventually("a part was published", || published(&parts) == ["one"]);
        assert!(began.elapsed() >= Duration::from_millis(300));
        job.stop();
        job.join().unwrap();
    }
}

type Harm = fn(&Path);

#[test]
fn a_partial_file_that_was_deleted_cut_or_changed_is_reported() {
    let harms: [(Harm, &str); 3] = [
        (|path| fs::remove_file(path).unwrap(), "it is gone"),
        (|path| cut(path, 10), "it has been cut"),
        (|path| fs::write(path, fs::read_to_string(path).unwrap().replace('1', "7")).unwrap(), "it has been changed"),
    ];
    for (harm, phrase) in harms {
        for rolls in [false, true] {
            let scratch = Scratch::new();
            let (folder, options) = (scratch.join("out"), || scratch.options(1));
            fs::create_dir(&folder).unwrap();
            let write = |brake| match rolls {
                true => write(2000, brake, write_lines(&folder).rolling(hours(1)), options()),
                false => write(2000, brake, write_lines(folder.join("out.txt")), options()),
            };
            assert!(write(Brake::crash(200)).unwrap());
            let partial = files_in(&folder).pop().unwrap();
            let before = fs::read(&partial).unwrap();
            harm(&partial);
            assert_fails(write(Brake::never()), &["cannot resume writing", &partial.to_string_lossy(), phrase]);
            assert_eq!(published(&folder), [""; 0]);
            fs::write(&partial, before).unwrap();
            write(Brake::never()).unwrap();
            assert_same("rows", &published(&folder), &shown(2000));
        }
    }
}

#[test]
fn a_partial_file_that_is_deleted_or_cut_under_its_writer_fails_the_job() {
    for harm in [(|path| fs::remove_file(path).unwrap()) as Harm, |path| cut(path, 1)] {
        let scratch = Scratch::new();
        let (log, partial) = (scratch.file("log", "one\n"), scratch.join("out.txt.partial"));
        let (lines, out) = (read_lines(&log).follow(), write_lines(scratch.join("out.txt")));
        let job = dataflow! { #![checkpointed] let lines = lines; lines -> out; }.spawn_with(scratch.options(1));
        eventually("the line was written", || fs::read(&partial).is_ok_and(|bytes| bytes == b"one\n"));
        harm(&partial);
        append(&log, "two\n");
        eventually("the next was written", || !fs::read(&partial).is_ok_and(|bytes| !bytes.ends_with(b"two\n")));
        job.drain();
        assert_fails(job.join(), &["out.txt.partial", "deleted, cut or changed"]);
        assert!(!scratch.join("out.txt").exists());
    }
}

#[test]
fn a_read_only_file_can_be_replaced_over_several_runs_and_stays_so() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = Scratch::new();
    let (path, mode) = (scratch.file("out.txt", "old\n"), |path: &Path| path.metadata().unwrap().permissions().mode());
    fs::set_permissions(&path, fs::Permissions::from_mode(0o440)).unwrap();
    assert!(write(2000, Brake::stop(100), write_lines(&path), scratch.options(2)).unwrap());
    assert_eq!((lines_in(&path), mode(&scratch.join("out.txt.partial")) & 0o777), (vec!["old".to_owned()], 0o640));
    write(2000, Brake::never(), write_lines(&path), scratch.options(1)).unwrap();
    assert_eq!((lines_in(&path).len(), mode(&path) & 0o777), (2000, 0o440));
}

#[test]
fn a_device_is_written_directly() {
    write_in_steps(1000, 200, Brake::stop, || write_csv("/dev/null"));
}

#[test]
fn no_checkpoint_counts_the_records_that_a_closed_pipe_did_not_take() {
    use std::io::{BufRead, BufReader};
    let scratch = Scratch::new();
    let pipe = scratch.join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    for _ in 0..2 {
        let (out, path) = (write_lines(&pipe), pipe.clone());
        let head =
            std::thread::spawn(|| BufReader::new(fs::File::open(path).unwrap()).lines().next().unwrap().unwrap());
        run(dataflow! { #![checkpointed] let numbers = range(0..u64::MAX); numbers -> out; }, scratch.options(2))
            .unwrap();
        assert_eq!(head.join().unwrap(), "0");
    }
}
