//! `print` and `stdin_lines`, each in a process of its own.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use crossbeam_channel::Receiver;
use dataflow::prelude::*;

use crate::support::*;

/// Starts a child, and closes its output after the first `lines` of its job.
fn head(command: &mut Command, lines: usize) -> (Child, Receiver<String>) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let printed = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (sender, receiver) = crossbeam_channel::unbounded();
    let wanted = printed.skip_while(|line| !starts_job(line)).skip(1).take(lines);
    thread::spawn(move || wanted.for_each(|line| sender.send(line).unwrap()));
    (child, receiver)
}

#[track_caller]
fn assert_ends_quietly(mut child: Child) {
    wait_until(|| child.try_wait().unwrap().is_some());
    let mut complaints = String::new();
    child.stderr.take().unwrap().read_to_string(&mut complaints).unwrap();
    assert_eq!((child.wait().unwrap().success(), complaints.as_str()), (true, ""));
}

#[test]
fn printed_lines_have_flinks_prefixes() {
    let mut child = in_child("", || {
        for parallelism in [1, 2] {
            run(
                dataflow! { let x = elements(["x"]); x -> #[broadcast] print(); x -> #[broadcast] print("tag"); },
                parallelism,
            )?;
        }
        Ok(())
    });
    let (_, mut lines, _) = outcome_of(&mut child);
    lines.sort();
    assert_eq!(lines, ["1> x", "2> x", "tag:1> x", "tag:2> x", "tag> x", "x"]);
}

#[test]
fn printed_lines_never_interleave() {
    let line = |n: usize| n.to_string().repeat(1 + n % 300);
    let mut child = in_child("", || run(dataflow! { range(0..5_000) -> map(|n| line(n)) -> print(); }, 4).map(drop));
    let (_, printed, _) = outcome_of(&mut child);
    let mut got: Vec<&str> = printed.iter().map(|line| line.split_once("> ").unwrap().1).collect();
    let mut expected: Vec<String> = (0..5_000).map(line).collect();
    got.sort_unstable();
    expected.sort_unstable();
    assert!(got == expected);
}

#[test]
fn an_endless_job_ends_quietly_when_its_output_is_closed() {
    let mut command = in_child("", || run(dataflow! { range(0..u64::MAX) -> print(); }, 2).map(drop));
    assert_ends_quietly(head(&mut command, 3).0);
}

#[test]
fn an_endless_record_ends_quietly_when_its_output_is_closed() {
    let job = || run(dataflow! { elements([0_u64]) -> flat_map(|first| first..) -> print(); }, 2).map(drop);
    assert_ends_quietly(head(&mut in_child("", job), 3).0);
}

#[test]
fn a_line_of_input_is_printed_at_once() {
    let mut command = in_child("", || run(dataflow! { stdin_lines() -> print(); }, 1).map(drop));
    let (mut child, printed) = head(&mut command, 2);
    let mut input = child.stdin.take().unwrap();
    for (sent, line) in [("one\r", "one"), ("\ntwo\n", "two")] {
        input.write_all(sent.as_bytes()).unwrap();
        assert_eq!(printed.recv_timeout(Duration::from_secs(60)).unwrap(), line);
    }
    drop(input);
    assert_ends_quietly(child);
}

#[test]
fn a_job_can_be_stopped_while_its_input_is_silent() {
    let mut command = in_child("", || {
        let (job, got) = watch_lines(stdin_lines(), 2);
        expect(&got, &["hello"]);
        job.stop();
        finish(job).map(drop)
    });
    let (mut child, _) = head(&mut command, 1);
    let mut still_open = child.stdin.take().unwrap();
    still_open.write_all(b"hello\n").unwrap();
    assert_ends_quietly(child);
}

#[test]
fn invalid_utf8_on_the_input_is_named_by_its_line() {
    let mut child = in_child("", || lines_of(stdin_lines(), 2).map(drop));
    let scratch = Scratch::new();
    let (succeeded, _, error) = outcome_of(child.stdin(File::open(scratch.file("in", b"a\nb\n\xC3(\n")).unwrap()));
    assert!(!succeeded && error.contains("the standard input, line 3: invalid UTF-8"), "{error}");
}

#[test]
fn a_file_sink_ends_quietly_when_its_pipe_is_closed() {
    let mut command = in_child("", || {
        let numbers = range(0..u64::MAX);
        match &*std::env::var("FORMAT").unwrap() {
            "lines" => run(dataflow! { numbers -> write_lines("/dev/stdout"); }, 2),
            "csv" => run(dataflow! { numbers -> map(|n| (n, n)) -> write_csv("/dev/stdout"); }, 2),
            _ => run(dataflow! { elements([0_u64]) -> flat_map(|first| first..) -> write_jsonl("/dev/stdout"); }, 2),
        }
        .map(drop)
    });
    for format in ["lines", "csv", "jsonl"] {
        assert_ends_quietly(head(command.env("FORMAT", format), 3).0);
    }
}

#[test]
fn the_input_can_have_another_encoding() {
    let mut child = in_child("", || run(dataflow! { stdin_lines().encoding("windows-1252") -> print(); }, 1).map(drop));
    let scratch = Scratch::new();
    let (_, printed, _) = outcome_of(child.stdin(File::open(scratch.file("in", b"caf\xE9\r\n\x80")).unwrap()));
    assert_eq!(printed, ["café", "€"]);
}
