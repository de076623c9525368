//! Named pipes.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use dataflow::Collected;
use dataflow::prelude::*;
use serde::Deserialize;

use crate::support::*;

fn pipe(scratch: &Scratch, name: &str) -> PathBuf {
    assert!(Command::new("mkfifo").arg(scratch.path(name)).status().unwrap().success());
    scratch.path(name)
}

#[test]
fn a_pipe_is_read_in_order() {
    let scratch = Scratch::new();
    let path = pipe(&scratch, "pipe");
    let (job, got) = watch_lines(read_lines(&path), 4);
    thread::spawn(move || fs::write(path, text_of(&numbered(0..100_000))));
    finish(job).unwrap();
    assert_eq!(got.take(), numbered(0..100_000));
}

#[test]
fn a_silent_pipe_stalls_neither_its_worker_nor_a_stop() {
    let scratch = Scratch::new();
    let (path, got) = (pipe(&scratch, "pipe"), Collected::new());
    let out = got.clone();
    let job = start(dataflow! { read_lines(path) -> discard(); range(0..3) -> out; }, 1);
    expect(&got, &[0, 1, 2]);
    job.stop();
    finish(job).unwrap();
}

#[test]
fn a_row_in_a_pipe_is_passed_on_at_once_even_if_an_optional_column_is_missing() {
    #[derive(Debug, PartialEq, Deserialize)]
    struct Note {
        id: u32,
        text: Option<String>,
    }
    let scratch = Scratch::new();
    let path = pipe(&scratch, "pipe");
    let (job, got) = watch(read_csv::<Note>(&path), 2);
    let opening = thread::spawn(move || File::options().write(true).open(path).unwrap());
    wait_until(|| opening.is_finished());
    let mut writer = opening.join().unwrap();
    writer.write_all(b"ID,other\n1,x\n").unwrap();
    expect(&got, &[Note { id: 1, text: None }]);
    writer.write_all(b"2,y").unwrap();
    drop(writer);
    expect(&got, &[Note { id: 2, text: None }]);
    finish(job).unwrap();
}

#[test]
fn a_sink_writes_into_a_pipe_and_does_not_replace_it() {
    let scratch = Scratch::new();
    let path = pipe(&scratch, "pipe.gz");
    let (job, got) = watch_lines(read_lines(&path), 2);
    write_all(numbered(0..1_000), write_lines(&path)).unwrap();
    finish(job).unwrap();
    assert_eq!(got.take(), numbered(0..1_000));
    assert!(!path.is_file());
}
