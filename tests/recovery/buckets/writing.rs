//! File sinks on URLs. `DATAFLOW_KILLS` says how often the job is killed.

use std::fs;
use std::sync::mpsc;
use std::time::Duration;

use dataflow::prelude::*;

use super::support::Remote;
use crate::common::{at, eventually, sorted};
use crate::kills::{self, Killer};
use crate::support::*;

#[test]
#[ignore = "needs a server"]
fn an_object_appears_whole_and_only_if_the_job_succeeds_and_nothing_else_has_written_it() {
    // The larger takes several parts.
    for (lines, is_checkpointed) in [(0, false), (3, false), (3, true), (170, false), (170, true)] {
        let (remote, scratch) = (&Remote::new(), Scratch::new());
        let line = |n: u32| format!("{n:5}").repeat(20_000);
        let write = |at_end: &(dyn Fn() -> Result<(), String> + Sync)| {
            let job = dataflow! {
                #![checkpointed]
                range(0..=lines) -> try_map(|n| if n < lines { Ok(Some(line(n))) } else { at_end().map(|()| None) })
                    -> filter_map(|line| line)
                    -> #[name("out")] write_lines(remote.url("out.txt"));
            };
            let _ = fs::remove_dir_all(scratch.join("checkpoints"));
            job.run_with(if is_checkpointed { scratch.options(1) } else { at(1).no_checkpoints() }).map(drop)
        };
        remote.put("out.txt", "old");
        assert_fails(write(&|| Err("broken".to_owned())), &["broken"]);
        assert_eq!(remote.get("out.txt"), b"old");

        let outcome = write(&|| {
            remote.put("out.txt", "another job's");
            Ok(())
        });
        assert_fails(outcome, &["out.txt", "something else has written it"]);
        assert_eq!(remote.get("out.txt"), b"another job's");

        let left = remote.list("");
        write(&|| Ok(())).unwrap();
        assert!(remote.get("out.txt") == text_of(&Vec::from_iter((0..lines).map(line))).as_bytes());
        assert_eq!(remote.list(""), left);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_missing_bucket_fails_the_job_before_any_record() {
    Remote::new();
    let url = "s3://no-such-bucket/out";
    let single = dataflow! { range(0..1) -> inspect(|_| panic!("a record")) -> write_lines(url); };
    let rolling = dataflow! { range(0..1) -> inspect(|_| panic!("a record")) -> write_lines(url).rolling(secs(1)); };
    [single, rolling].into_iter().for_each(|job| assert_fails(job.run(), &[url, "NoSuchBucket"]));
}

fn numbers(remote: &Remote, brake: &Brake<usize>) -> Job<'static> {
    let (single, parts, brake) = (remote.url("all.txt"), remote.url("parts"), brake.clone());
    dataflow! {
        #![checkpointed]
        let numbers = range(0..2000_usize);
        numbers -> map(|n| format!("line {n}")) -> #[name("single")] write_lines(single);
        numbers -> map(|n| format!("line {n}")) -> #[name("parts")] write_lines(parts).rolling(hours(1));
        numbers -> #[name("brake")] brake;
    }
}

#[test]
#[ignore = "needs a server"]
fn a_job_refuses_to_resume_without_a_piece() {
    for start in ["_all.txt.partial/", "parts/_partial/"] {
        let (remote, scratch, brake) = (Remote::new(), Scratch::new(), Brake::crash(500));
        brake.clone().judge(run(numbers(&remote, &brake), scratch.options(1))).unwrap();
        remote.delete(remote.pieces().iter().find(|piece| piece.starts_with(start)).unwrap());
        let outcome = run(numbers(&remote, &Brake::never()), scratch.options(1));
        assert_fails(outcome, &["cannot resume writing s3://", "a piece of it is gone"]);
    }
}

#[test]
#[ignore = "needs a server"]
fn a_run_that_has_been_replaced_publishes_nothing_more() {
    for is_single in [true, false] {
        let (remote, [old, new]) = (Remote::new(), [(); 2].map(|()| Scratch::new()));
        let job = |hold: Option<(mpsc::Sender<()>, std::sync::Mutex<mpsc::Receiver<()>>)>| {
            let file = write_lines(remote.url("out"));
            let sink = if is_single { Sink::<String>::boxed(file) } else { file.rolling(hours(1)).boxed() };
            let wait = move |n: usize| {
                if let Some((reached, go_on)) = hold.as_ref().filter(|_| n == 50) {
                    reached.send(()).unwrap();
                    go_on.lock().unwrap().recv().ok();
                }
                format!("line {n}")
            };
            dataflow! { #![checkpointed] range(0..100_usize) -> map(|n| wait(n)) -> #[name("out")] sink; }
        };
        // The new run gets a copy of the folder, as from a snapshot of a volume, so no lock keeps the two apart.
        let ((reached, has_reached), (go_on, may_go_on)) = (mpsc::channel(), mpsc::channel());
        let replaced = job(Some((reached, may_go_on.into()))).spawn_with(old.options(1));
        eventually("the old run is held", || has_reached.try_recv().is_ok());
        copy_folder(&old, &new);
        run(job(None), new.options(1)).unwrap();
        drop(go_on);
        assert_fails(replaced.join(), &["a later run of this job has taken over"]);
        assert_same("lines", &published(&remote.download("out")), &numbered(0..100));
    }
}

const RECORDS: u32 = 12_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
struct Row {
    number: u32,
    text: String,
}

fn row(number: u32) -> Row {
    Row { number, text: format!("row {number}") }
}

/// Reads from the bucket, and writes to it through every kind of sink.
pub fn copying(remote: &Remote) -> Job<'static> {
    let url = |name: &str| remote.url(name);
    let (input, table, lines, slots) = (url("in"), url("out/table.csv.gz"), url("out/lines"), url("out/slots"));
    #[cfg(feature = "parquet")]
    let columns = write_parquet(url("out/columns.parquet"));
    #[cfg(not(feature = "parquet"))]
    let columns = None::<dataflow::FileSink<dataflow::WriteJsonl>>;
    dataflow! {
        #![checkpointed]
        #![distributed]
        let rows = read_csv::<Row>(input).block_size(1000) -> inspect(|row| dawdle(row.number));
        rows -> #[name("table")] write_csv(table);
        rows -> #[name("columns")] columns;
        rows -> map(|row| row.number) -> #[name("lines")] write_lines(lines).rolling(millis(300));
        rows -> map(|row| i64::from(row.number)) -> event_time(|n| *n, secs(0)) -> #[name("slots")] write_lines(slots)
            .partition_by(|n: &i64| ("slot", n / 3000)).success_at(|n: &i64| (n / 3000 + 1) * 3000);
    }
}

fn dawdle(number: u32) {
    kills::flowing();
    if number.is_multiple_of(10) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn table() -> Vec<String> {
    let rows = (0..RECORDS).map(|number| format!("{number},row {number}"));
    ["number,text".to_owned()].into_iter().chain(rows).collect()
}

pub fn with_input() -> Remote {
    let remote = Remote::new();
    remote.put("in/rows.csv", text_of(&table()));
    remote
}

pub fn check_copied(remote: &Remote) {
    let copy = remote.download("out/");
    let numbers_in =
        |folder: &str| sorted(published(&copy.join(folder)).iter().map(|it| it.parse().unwrap()).collect());
    assert_same("the table", &lines_in(&copy.join("out/table.csv.gz")), &table());
    assert_same("the parts", &numbers_in("out/lines"), &Vec::from_iter(0..RECORDS));
    for slot in 0..RECORDS / 3000 {
        let folder = format!("out/slots/slot={slot}");
        assert_same("a slot", &numbers_in(&folder), &Vec::from_iter(slot * 3000..(slot + 1) * 3000));
        assert!(copy.join(folder).join("_SUCCESS").exists());
    }
    #[cfg(feature = "parquet")]
    {
        let read = dataflow! { let rows = read_parquet::<Row>(copy.join("out/columns.parquet")) -> collect(); };
        assert_same("the columns", &read.run().unwrap().rows, &Vec::from_iter((0..RECORDS).map(row)));
    }
    assert_eq!(remote.pieces(), [""; 0]);
}

#[test]
#[ignore = "needs a server"]
fn a_killed_job_copies_within_a_bucket_exactly() {
    kills::if_child(|task| {
        let (name, parallelism) = task.split_once(' ').unwrap();
        let options = at(parallelism.parse().unwrap()).batch_size(64).checkpoint_interval(millis(40));
        copying(&Remote::named(name)).run_with(options.checkpoint_dir("checkpoints")).map(drop)
    });
    let mut killer = Killer::new(7, Duration::from_millis(500));
    while killer.tally.flowing < kills::wanted(5) {
        assert!(killer.tally.jobs < 10 * kills::wanted(5), "too few kills hit running jobs: {}", killer.tally);
        let (remote, scratch) = (with_input(), Scratch::new());
        killer.until_done(|rng| {
            let mut command = kills::child(&format!("{} {}", remote.name(), rng.usize(1..=3)));
            command.current_dir(&*scratch);
            [command]
        });
        check_copied(&remote);
    }
    println!("{}", killer.tally);
}
