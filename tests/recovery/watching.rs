//! Watched folders that change while their job is down.

use std::fs;

use dataflow::prelude::*;

use crate::common::{eventually, sorted};
use crate::support::*;

fn watch(scratch: &Scratch, folder: &str, count: usize, parallelism: usize) -> dataflow::Result<Vec<String>> {
    some_lines(read_lines(scratch.join(folder)).watch(), count, scratch.options(parallelism))
}

fn drain(scratch: &Scratch, folder: &str) -> dataflow::Result<Vec<String>> {
    drained_lines(read_lines(scratch.join(folder)).watch(), scratch.options(2))
}

#[test]
fn each_line_comes_once_over_several_runs_even_if_the_folder_is_moved() {
    let (scratch, mut got) = (Scratch::new(), Vec::new());
    for (run, parallelism) in [2, 1, 3].into_iter().enumerate() {
        for (index, suffix) in ["", ".gz", ".zst"].into_iter().enumerate() {
            let file = run * 3 + index;
            scratch.file(&format!("in/{file}.txt{suffix}"), numbered(file * 500..(file + 1) * 500).join("\n"));
        }
        got.extend(watch(&scratch, "in", 1000, parallelism).unwrap());
    }
    copy_folder(&scratch.join("in"), &scratch.join("copy"));
    got.extend(drain(&scratch, "copy").unwrap());
    assert_same("lines", &sorted(got), &sorted(numbered(0..4500)));
}

#[test]
fn a_new_file_is_read_even_if_it_is_just_like_an_old_one_and_a_renamed_one_is_not() {
    let scratch = Scratch::new();
    let (a, b) = (scratch.file("in/a", "tea"), scratch.file("in/b", "jam"));
    scratch.file("in/c", "last");
    assert_eq!(watch(&scratch, "in", 3, 1).unwrap(), ["tea", "jam", "last"]);
    fs::rename(scratch.file("staged", "tea"), a).unwrap();
    fs::rename(b, scratch.join("in/b.done")).unwrap();
    scratch.file("in/d", "jam");
    assert_eq!(sorted(drain(&scratch, "in").unwrap()), ["jam", "tea"]);
}

#[test]
fn a_half_read_file_that_is_gone_is_refused() {
    let scratch = Scratch::new();
    let path = scratch.file("in/a", text_of(&numbered(0..3000)));
    watch(&scratch, "in", 100, 1).unwrap();
    fs::remove_file(path).unwrap();
    assert_fails(drain(&scratch, "in"), &["cannot resume reading", "it is gone"]);
}

#[test]
fn files_that_are_gone_are_forgotten() {
    let scratch = Scratch::new();
    let files: Vec<_> = (0..200).map(|file| scratch.file(&format!("in/{file}"), "line")).collect();
    let (lines, (got, out)) = (read_lines(scratch.join("in")).watch(), twice(Collected::<String>::new()));
    let job = dataflow! { #![checkpointed] let lines = lines; lines -> out; };
    let job = job.spawn_with(scratch.options(2).checkpoint_interval(millis(20)));
    let mut count = 0;
    eventually("all files were read", || {
        count += got.take().len();
        count == 200
    });
    let saved_bytes = || {
        let latest = fs::read_to_string(scratch.join("checkpoints/latest")).ok()?;
        Some(scratch.join(format!("checkpoints/checkpoint-{}/state-0", latest.trim())).metadata().ok()?.len())
    };
    eventually("a checkpoint has them", || saved_bytes().is_some_and(|bytes| bytes > 10_000));
    files.iter().for_each(|file| fs::remove_file(file).unwrap());
    eventually("a checkpoint has none", || saved_bytes().is_some_and(|bytes| bytes < 200));
    job.stop();
    job.join().unwrap();
}
