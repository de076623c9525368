//! Where `supervise` must not restart a job, and where it cannot return yet.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::{env, fs};

use dataflow::metrics::Status;
use dataflow::prelude::*;
use dataflow::{spawn_supervised, supervise};

use crate::common::{at, eventually, within_deadline};
use crate::processes::Running;
use crate::program::program;

const DRAINED: &str = "planted; the job is not restarted, since it has been drained";

#[test]
fn a_failure_during_a_drain_is_the_result_and_leaves_the_output_alone() {
    for is_checkpointed in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let out = folder.path().join("out.txt");
        fs::write(&out, "earlier\n").unwrap();
        let options = if is_checkpointed { at(1).checkpoint_dir(folder.path().join("checkpoints")) } else { at(1) };
        let ((meet, met), path) = (crossbeam_channel::bounded(0), out.clone());
        let handle = spawn_supervised(options, move || {
            let (met, lines) = (met.clone(), write_lines(&path));
            dataflow! {
                #![checkpointed]
                range(0_u64..) -> try_map(|_| {
                    met.iter().take(2).for_each(drop);
                    Err::<u64, _>("planted")
                }) -> lines;
            }
        });
        let error = within_deadline(move || {
            meet.send(()).unwrap();
            handle.drain();
            meet.send(()).unwrap();
            handle.join().unwrap_err().to_string()
        });
        assert!(error.contains("planted") && error.ends_with("since it has been drained"), "{error}");
        assert_eq!(fs::read_to_string(out).unwrap(), "earlier\n");
    }
}

#[test]
fn a_drain_before_the_pause_has_ended_gives_the_failure() {
    let (meet, met) = crossbeam_channel::bounded(0);
    let options = at(1).observe(move |job| {
        let met = met.clone();
        Ok(move || {
            if matches!(job.status(), Status::Restarting(_)) {
                met.iter().take(2).for_each(drop);
            }
        })
    });
    let handle = spawn_supervised(options, || dataflow! { range(0..9) -> try_for_each(|_| Err("planted")); });
    let error = within_deadline(move || {
        meet.send(()).unwrap();
        handle.drain();
        meet.send(()).unwrap();
        handle.join().unwrap_err().to_string()
    });
    assert!(error.ends_with(DRAINED), "{error}");
}

#[test]
fn a_drain_while_the_next_attempt_is_made_gives_the_failure() {
    let ((meet, met), mut attempts) = (mpsc::sync_channel(0), 0);
    let handle = spawn_supervised(at(1), move || {
        attempts += 1;
        if attempts == 2 {
            met.iter().take(2).for_each(drop);
        }
        dataflow! { range(0..9) -> try_for_each(|_| Err("planted")); }
    });
    let error = within_deadline(move || {
        meet.send(()).unwrap();
        handle.drain();
        meet.send(()).unwrap();
        handle.join().unwrap_err().to_string()
    });
    assert!(error.ends_with(DRAINED), "{error}");
}

fn start(command: &mut Command) -> Running {
    Running(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap())
}

/// Waits for a program to end well, and gives its standard error.
fn finish(Running(child): &mut Running) -> String {
    eventually("the program ends", || child.try_wait().unwrap().is_some());
    let mut told = String::new();
    if let Some(mut stderr) = child.stderr.take() {
        stderr.read_to_string(&mut told).unwrap();
    }
    assert!(child.wait().unwrap().success(), "{told}");
    told
}

#[test]
fn a_job_that_has_read_the_standard_input_or_a_pipe_is_not_restarted() {
    let mut command = program("", |options| {
        let mut attempts = 0;
        let make = || {
            attempts += 1;
            let lines = env::var("PIPE").map_or_else(|_| stdin_lines().boxed(), |path| read_lines(path).boxed());
            dataflow! { lines -> try_for_each(|line| Err(format!("planted at {line}"))); }
        };
        let error = supervise(options, make).unwrap_err();
        assert!(attempts == 1 && error.is_permanent(), "{attempts} times: {error}");
        eprintln!("{error}");
        Ok(())
    });
    let refuses = |command: &mut Command, input: &str| {
        let mut child = start(command);
        child.0.stdin.as_mut().unwrap().write_all(b"one\nhal").unwrap();
        let told = finish(&mut child);
        let expected = format!("planted at one; the job is not restarted, since it cannot read {input} again");
        assert!(told.contains(&expected), "{told}");
    };
    refuses(&mut command, "the standard input");
    if cfg!(unix) {
        refuses(command.env("PIPE", "/dev/stdin"), "the pipe /dev/stdin");
    }
}

#[test]
fn a_job_that_has_not_read_the_standard_input_yet_is_restarted_and_another_may_follow_it() {
    let mut command = program("", |options| {
        let (folder, mut attempts) = (tempfile::tempdir()?, 0);
        let late = &folder.path().join("late.txt");
        let make = || {
            attempts += 1;
            if attempts == 2 {
                fs::write(late, "here\n").unwrap();
            }
            dataflow! { read_lines(late) -> discard(); let lines = stdin_lines() -> collect(); }
        };
        assert_eq!(supervise(options.clone(), make)?.lines, ["one", "two"]);
        assert_eq!(attempts, 2);
        assert!(supervise(options, || dataflow! { let lines = stdin_lines() -> collect(); })?.lines.is_empty());
        Ok(())
    });
    let mut child = start(&mut command);
    child.0.stdin.take().unwrap().write_all(b"one\ntwo\n").unwrap();
    finish(&mut child);
}

#[test]
fn a_blocked_source_of_an_earlier_attempt_is_told_of_and_the_result_is_kept() {
    let mut command = program("", |options| {
        let mut attempts = 0;
        let make = || {
            attempts += 1;
            let is_first = attempts == 1;
            dataflow! {
                let all = source(move |out| {
                    out.emit(7)?;
                    if is_first {
                        io::stdin().read_line(&mut String::new())?;
                    }
                    Ok(())
                }) -> try_map(|n: u32| if is_first { Err("planted") } else { Ok(n) }) -> collect();
            }
        };
        assert_eq!(supervise(options, make)?.all, [7]);
        eprintln!("the result is here");
        Ok(())
    });
    let mut child = start(&mut command);
    let (input, stderr) = (child.0.stdin.take(), child.0.stderr.take().unwrap());
    within_deadline(move || {
        let mut lines = BufReader::new(stderr).lines().map(Result::unwrap);
        let notice = lines.find(|line| line.contains("`supervise` waits")).unwrap();
        assert!(notice.contains("attempt 1 left blocked") && notice.ends_with("planted"), "{notice}");
        drop(input);
        assert_eq!(lines.collect::<Vec<_>>(), ["the result is here"]);
    });
    finish(&mut child);
}

#[test]
fn a_wrong_setting_of_a_source_is_permanent() {
    let refuses = |source: dataflow::BoxSource<String>, told: &str| {
        let error = within_deadline(|| dataflow! { source -> discard(); }.run_with(at(1))).unwrap_err();
        assert!(error.is_permanent() && error.to_string().contains(told), "{error}");
    };
    refuses(read_lines("in.txt").encoding("klingon").boxed(), "is not the label of an encoding");
    refuses(read_lines("in.txt").encoding("iso-2022-jp").boxed(), "cannot be read a line at a time");
    refuses(socket_lines("localhost").reconnect().boxed(), "expected `HOST:PORT`");
    refuses(socket_lines("localhost").reconnect_after_silence(millis(0)).boxed(), "`reconnect_after_silence`");
}
