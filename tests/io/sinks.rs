//! When a file gets its final name.

use std::fs;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::unbounded;
use dataflow::prelude::*;
use serde::{Serialize, Serializer, ser};

use crate::support::*;

#[test]
fn a_single_file_has_the_inputs_order_and_may_replace_the_input() {
    let scratch = Scratch::new();
    let path = scratch.file("text", text_of(&numbered(0..50_000)));
    let (input, output) = (path.clone(), path.clone());
    run(dataflow! { read_lines(input) -> map(|line| line.to_uppercase()) -> write_lines(output); }, 4).unwrap();
    assert!(fs::read_to_string(path).unwrap() == text_of(&numbered(0..50_000)).to_uppercase());
    assert_eq!(names_in(&scratch.root()), ["text"]);
}

#[test]
fn a_failed_job_leaves_the_old_file_and_names_the_partial_one() {
    let scratch = Scratch::new();
    let path = scratch.file("out.txt", "old\n");
    let out = write_lines(&path);
    let job = dataflow! { range(0..100_000) -> try_map(|n| if n < 90_000 { Ok(n) } else { Err("too big") }) -> out; };
    assert_fails(run(job, 2), &["too big", &format!("{}.partial", path.display())]);
    assert_eq!(fs::read_to_string(&path).unwrap(), "old\n");

    write_all(vec!["new"], write_lines(&path)).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "new\n");
    assert_eq!(names_in(&scratch.root()), ["out.txt"]);
}

#[test]
fn a_whole_file_waits_for_the_rest_of_its_job() {
    for fail in [false, true] {
        let scratch = Scratch::new();
        let (path, partial) = (scratch.file("out.txt", "old\n"), scratch.path("out.txt.partial"));
        let ((sender, receiver), out) = (unbounded::<Result<(), &str>>(), write_lines(&path));
        let job = start(dataflow! { elements(["new"]) -> out; from_channel(receiver) -> try_for_each(|it| it); }, 1);
        wait_until(|| fs::read_to_string(&partial).is_ok_and(|text| text == "new\n"));
        if fail {
            sender.send(Err("too late")).unwrap();
        } else {
            job.stop();
        }
        assert_fails(finish(job), &["out.txt.partial"]);
        assert_eq!(fs::read_to_string(&path).unwrap(), "old\n");
    }
}

#[test]
fn a_stopped_job_publishes_nothing_and_a_drained_one_does() {
    for drain in [false, true] {
        let scratch = Scratch::new();
        let (path, partial) = (scratch.file("out.txt", "old\n"), scratch.path("out.txt.partial"));
        let ((sender, receiver), out) = (unbounded(), write_lines(&path));
        let job = start(dataflow! { from_channel(receiver) -> out; }, 2);
        sender.send("new").unwrap();
        wait_until(|| fs::read_to_string(&partial).is_ok_and(|text| text == "new\n"));
        if drain {
            job.drain();
            finish(job).unwrap();
        } else {
            job.stop();
            let error = finish(job).unwrap_err();
            assert!(error.is_stopped() && error.to_string().contains("out.txt.partial"), "{error}");
        }
        assert_eq!(fs::read_to_string(&path).unwrap(), if drain { "new\n" } else { "old\n" });
    }
}

/// A limit on the size of files makes a write fail part of the way through, as a full disk does.
#[test]
fn a_write_that_fails_leaves_the_old_file() {
    let job = || write_all(numbered(0..100_000), write_lines("out.txt"));
    let mut child = in_child("trap '' XFSZ; ulimit -f 64", job);
    let scratch = Scratch::new();
    let path = scratch.file("out.txt", "old\n");
    let (succeeded, _, error) = outcome_of(child.current_dir(scratch.root()));
    assert!(!succeeded && error.contains("cannot write") && error.contains("out.txt.partial"), "{error}");
    assert_eq!(fs::read_to_string(path).unwrap(), "old\n");
}

#[test]
fn a_destination_that_cannot_work_is_refused() {
    let scratch = Scratch::new();
    assert_fails(
        write_all(vec![1], write_lines(scratch.path("typo/out.txt"))),
        &["cannot write", "there is no folder", "typo`"],
    );
    assert_fails(write_all(vec![1], write_lines(scratch.root())), &["cannot write", "directory"]);
    assert_fails(write_all(vec![1], write_lines(scratch.root()).rolling(secs(0))), &["at least 1 ms"]);
    let path = scratch.path("out.txt");
    let job = dataflow! { range(0..9) -> write_lines(&path); range(0..9) -> write_lines(&path); };
    assert_fails(run(job, 2), &["another sink is writing it"]);
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_the_link_to_it() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let scratch = Scratch::new();
    let (path, link) = (scratch.file("private", "old\n"), scratch.path("link"));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    symlink(&path, &link).unwrap();
    write_all(vec!["new"], write_lines(&link)).unwrap();
    assert!(link.is_symlink());
    assert_eq!(
        (&*fs::read_to_string(&path).unwrap(), path.metadata().unwrap().permissions().mode() & 0o777),
        ("new\n", 0o600)
    );
}

#[test]
fn a_rolling_sink_publishes_on_time_even_if_no_more_records_come() {
    let scratch = Scratch::new();
    let folder = scratch.path("parts");
    let ((sender, receiver), out) = (unbounded(), write_csv(&folder).rolling(millis(20)));
    let job = start(dataflow! { from_channel(receiver) -> out; }, 1);
    for time in 1..=3 {
        sender.send(reading("a", time, 0.5)).unwrap();
        wait_until(|| {
            folder.exists() && names_in(&folder).iter().filter(|name| name.ends_with(".csv")).count() == time as usize
        });
    }
    drop(sender);
    finish(job).unwrap();
    let parts: Vec<String> =
        names_in(&folder).iter().map(|name| fs::read_to_string(folder.join(name)).unwrap()).collect();
    assert_eq!(parts, [1, 2, 3].map(|time| format!("id,timestamp,temperature\na,{time},0.5\n")));
}

#[test]
fn a_rolling_sink_publishes_its_open_part_on_a_stop_but_not_on_a_failure() {
    let scratch = Scratch::new();
    let folder = scratch.root();
    for (parts, fail) in [(1, false), (2, false), (3, true)] {
        let ((sender, receiver), out) = (unbounded(), write_lines(&folder).rolling(hours(1)));
        let job = start(dataflow! { from_channel(receiver) -> try_map(|text| str::parse::<u8>(text)) -> out; }, 1);
        sender.send("7").unwrap();
        wait_until(|| names_in(&folder).len() == parts);
        if fail {
            sender.send("x").unwrap();
            assert_fails(finish(job), &["the partial output is in", ".txt.partial"]);
        } else {
            job.stop();
            finish(job).unwrap();
        }
    }
    assert_eq!(lines_of(read_lines(folder), 2).unwrap(), ["7", "7"]);
}

#[test]
fn parallel_compressed_parts_hold_every_record_once() {
    let scratch = Scratch::new();
    let folder = scratch.path("parts.zst");
    let out = write_jsonl(&folder).rolling(millis(1));
    run(dataflow! { range(0..100_000) -> out; }, 3).unwrap();
    assert!(names_in(&folder).iter().all(|name| name.ends_with(".jsonl.zst")));
    let mut got = records_of(read_jsonl::<u32>(folder), 2).unwrap();
    got.sort_unstable();
    assert!(got.into_iter().eq(0..100_000));
}

/// A number that counts how often it is encoded, and cannot be if it is one of these.
struct Counted(u32, &'static AtomicU32);
const REFUSED: u32 = 100_001;
const PANICS: u32 = 200_001;

impl Serialize for Counted {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.1.fetch_add(1, Relaxed);
        assert_ne!(self.0, PANICS, "out of ink");
        if self.0 == REFUSED { Err(ser::Error::custom("out of paper")) } else { serializer.serialize_u32(self.0) }
    }
}

#[test]
fn each_record_is_encoded_once_and_in_its_place() {
    static TIMES: AtomicU32 = AtomicU32::new(0);
    let scratch = Scratch::new();
    let path = scratch.path("out.jsonl");
    let out = write_jsonl(&path);
    run(dataflow! { range(0..50_000) -> map(|n| Counted(n, &TIMES)) -> out; }, 3).unwrap();
    assert_eq!(TIMES.load(Relaxed), 50_000);
    assert!(fs::read_to_string(path).unwrap() == (0..50_000).map(|n| format!("{n}\n")).collect::<String>());
}

#[test]
fn a_record_that_cannot_be_encoded_is_the_sinks_failure_whichever_subtask_made_it() {
    static TIMES: AtomicU32 = AtomicU32::new(0);
    for (bad, told) in [(REFUSED, ["record 30001 of", "out of paper"]), (PANICS, ["`out` at", "out of ink"])] {
        let scratch = Scratch::new();
        let out = write_jsonl(scratch.path("out.jsonl"));
        let job = dataflow! { range(bad - 30_000..bad + 30_000) -> map(|n| Counted(n, &TIMES)) -> out; };
        assert_fails(run(job, 3), &told);
    }
}

#[test]
fn records_too_large_to_be_encoded_ahead_are_written_once_and_in_their_place() {
    let (scratch, line) = (Scratch::new(), |n: usize| format!("{n:0width$}", width = n % 3 * 2000));
    let path = scratch.path("out.txt");
    let out = write_lines(&path);
    run(dataflow! { range(0..30_000) -> map(line) -> out; }, 2).unwrap();
    assert!(fs::read_to_string(path).unwrap().lines().eq((0..30_000).map(line)));
}

#[test]
fn a_job_does_not_publish_a_partial_file_that_another_has_put_in_place_of_its_own() {
    let scratch = Scratch::new();
    let (path, partial) = (scratch.path("out.txt"), scratch.path("out.txt.partial"));
    let ((sender, receiver), out) = (unbounded(), write_lines(&path));
    let job = start(dataflow! { from_channel(receiver) -> out; }, 1);
    sender.send("ours").unwrap();
    wait_until(|| fs::read_to_string(&partial).is_ok_and(|text| text == "ours\n"));
    scratch.deliver("out.txt.partial", "half of theirs");
    drop(sender);
    assert_fails(finish(job), &["out.txt.partial", "deleted, cut or changed"]);
    assert!(!path.exists());
}

#[test]
fn wide_lines_are_written_and_read_whole() {
    let (scratch, line) = (Scratch::new(), |n: usize| n.to_string().repeat([1, 3 << 20, 200_000][n % 3]));
    for name in ["out.txt", "out.txt.zst"] {
        write_all((0..9).map(line).collect(), write_lines(scratch.path(name))).unwrap();
        assert!(lines_of(read_lines(scratch.path(name)), 2).unwrap().into_iter().eq((0..9).map(line)));
    }
}
