//! `.follow()`.

use std::fs;

use dataflow::prelude::*;

use crate::support::*;

#[test]
fn a_growing_file_gives_each_line_once_it_is_whole() {
    let scratch = Scratch::new();
    let path = scratch.file("log", "one\ntw");
    let (job, got) = watch_lines(read_lines(&path).follow(), 2);
    expect(&got, &["one"]);
    append(&path, "o\r");
    expect(&got, &["two"]);
    append(&path, "\nthree\nfou");
    expect(&got, &["three"]);
    job.stop();
    finish(job).unwrap();
    assert_eq!(got.take(), [""; 0]);
}

#[test]
fn a_rotated_file_is_finished_before_its_successor_and_still_heard_afterwards() {
    let scratch = Scratch::new();
    let (path, rotated) = (scratch.file("log", "first\n"), scratch.path("log.1"));
    let (job, got) = watch_lines(read_lines(&path).follow(), 3);
    expect(&got, &["first"]);
    append(&path, text_of(&numbered(0..50_000)));
    fs::rename(&path, &rotated).unwrap();
    append(&path, text_of(&numbered(50_000..50_010)));
    expect(&got, &numbered(0..50_010));
    append(&rotated, "straggler\nunterminated");
    expect(&got, &["straggler"]);
    // This comes when the rotated file is let go.
    expect(&got, &["unterminated"]);
    job.drain();
    finish(job).unwrap();
}

#[test]
fn a_truncated_file_is_read_again_from_its_header() {
    let scratch = Scratch::new();
    let path = scratch.file("log.csv", "id,timestamp,temperature\na long name for a sensor,1,1.5\n");
    let (job, got) = watch(read_csv::<Reading>(&path).follow(), 2);
    expect(&got, &[reading("a long name for a sensor", 1, 1.5)]);
    fs::write(&path, "timestamp;id;temperature\n2;b;2,5\n").unwrap();
    expect(&got, &[reading("b", 2, 2.5)]);
    job.stop();
    finish(job).unwrap();
}

#[test]
fn files_that_appear_in_a_folder_are_read_and_renamed_ones_are_not_read_again() {
    let scratch = Scratch::new();
    let (job, got) = watch_lines(read_lines(scratch.root()).follow(), 2);
    scratch.file("a.log", "a1\n");
    expect(&got, &["a1"]);
    fs::rename(scratch.path("a.log"), scratch.path("a.log.1")).unwrap();
    scratch.file("b.log", "b1\n");
    expect(&got, &["b1"]);
    append(&scratch.path("a.log.1"), "a2\n");
    expect(&got, &["a2"]);
    job.stop();
    finish(job).unwrap();
    assert_eq!(got.take(), [""; 0]);
}

#[test]
fn more_files_than_stay_open_are_all_followed() {
    let scratch = Scratch::new();
    let paths: Vec<_> = (0..200).map(|n| scratch.file(&format!("{n}.log"), "old\n")).collect();
    let (job, got) = watch_lines(read_lines(scratch.path("*.log")).follow(), 2);
    expect(&got, &["old"; 200]);
    paths.iter().for_each(|path| append(path, "new\n"));
    expect(&got, &["new"; 200]);
    for path in &paths {
        append(path, "last\n");
        fs::rename(path, path.with_extension("1")).unwrap();
    }
    expect(&got, &["last"; 200]);
    job.stop();
    finish(job).unwrap();
}

#[test]
fn a_file_is_waited_for_but_its_folder_is_not() {
    let scratch = Scratch::new();
    assert_fails(lines_of(read_lines(scratch.path("typo/log")).follow(), 2), &["cannot read", "typo"]);
    let (job, got) = watch_lines(read_lines(scratch.path("log")).follow(), 2);
    scratch.file("log", "here\n");
    expect(&got, &["here"]);
    job.stop();
    finish(job).unwrap();
}

#[test]
fn a_folder_of_rolling_parts_can_be_followed() {
    let scratch = Scratch::new();
    let (sender, receiver) = crossbeam_channel::unbounded();
    let folder = scratch.root();
    let (reader, got) = watch(read_csv::<Reading>(&folder).follow(), 2);
    let writer = start(dataflow! { from_channel(receiver) -> write_csv(folder).rolling(millis(10)); }, 2);
    for time in 0..3 {
        sender.send(reading("a", time, 0.5)).unwrap();
        expect(&got, &[reading("a", time, 0.5)]);
    }
    for job in [reader, writer] {
        job.stop();
        finish(job).unwrap();
    }
}

#[test]
fn a_drain_gives_all_that_the_files_hold_and_a_stop_no_unfinished_line() {
    for (drain, parallelism) in [(true, 1), (true, 3), (false, 2)] {
        let scratch = Scratch::new();
        let log = scratch.file("a.log", "one\ntwo");
        scratch.file("b.log.gz", gzip("three"));
        let (job, got) = watch_lines(read_lines(scratch.root()).follow(), parallelism);
        expect(&got, &["one"]);
        if drain {
            append(&log, "\nfour");
            scratch.file("c.log", "five");
            job.drain();
        } else {
            job.stop();
        }
        finish(job).unwrap();
        let mut rest = got.take();
        rest.sort();
        assert_eq!(rest, if drain { &["five", "four", "three", "two"][..] } else { &[] });
    }
}

#[test]
fn a_bad_last_line_fails_a_drain() {
    let scratch = Scratch::new();
    let (job, got) = watch(read_jsonl::<Vec<u8>>(scratch.file("log.jsonl", "[1]\n[2,")).follow(), 2);
    expect(&got, &[vec![1]]);
    job.drain();
    assert_fails(finish(job), &["log.jsonl, line 2"]);
}

#[test]
fn files_that_arrive_together_hold_the_watermark_back_together() {
    for (watches, parallelism) in [(false, 1), (false, 4), (true, 1), (true, 4)] {
        let (scratch, seen) = (Scratch::new(), Collected::<i64>::new());
        scratch.file("inbox/first", "-1\n");
        for host in 0..8 {
            scratch.file(&format!("batch/{host}"), (0..60).map(|minute| format!("{minute}\n")).collect::<String>());
        }
        let (source, out) = (read_jsonl::<i64>(scratch.path("inbox")), seen.clone());
        let source = if watches { source.watch() } else { source.follow() };
        let job = dataflow! {
            let times = source -> #[idle_after(secs(30))] event_time(|time| *time, millis(1));
            times -> out;
            let counts = times -> #[drop_late] window_all(tumbling(millis(10))) -> count() -> map(|w| w.value) -> collect();
        };
        let job = start(job, parallelism);
        expect(&seen, &[-1]);
        fs::rename(scratch.path("batch"), scratch.path("inbox/batch")).unwrap();
        wait_until(|| !seen.take().is_empty());
        job.drain();
        assert_eq!(finish(job).unwrap().counts, [1, 80, 80, 80, 80, 80, 80]);
    }
}
