//! What the file sinks of a new job make of the output in the savepoint that it starts from.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use dataflow::Saved;
use dataflow::prelude::*;
use dataflow::testing::Script;

use crate::common::{sorted, within_deadline};
use crate::sinks::{shown, write};
use crate::support::*;

fn start<S: Sink<String> + 'static>(out: S, options: Options) -> (Script<String>, dataflow::Handle) {
    let script = Script::new();
    let lines = script.left_open();
    (script, dataflow! { #![checkpointed] lines -> #[name("out")] out; }.spawn_with(options))
}

/// A job that writes `numbers` and finishes.
fn finish(out: impl Sink<String> + 'static, numbers: Range<usize>, options: Options) -> dataflow::Result<()> {
    let (script, running) = start(out, options);
    script.records(numbered(numbers)).end();
    running.join().map(drop)
}

fn new_job(scratch: &Scratch, name: &str, savepoint: &Path) -> Options {
    scratch.options(2).checkpoint_dir(scratch.join(name)).start_from(savepoint)
}

fn newest(scratch: &Scratch) -> PathBuf {
    scratch.join(format!("checkpoints/checkpoint-{}", Saved::open(scratch.join("checkpoints")).unwrap().number()))
}

#[test]
fn a_single_file_goes_on_from_the_savepoint_at_its_old_path_and_begins_anew_at_another() {
    within_deadline(|| {
        let scratch = Scratch::new();
        let (path, other, savepoint) = (scratch.join("out.txt.gz"), scratch.join("other.txt"), scratch.join("saved"));
        let (script, first) = start(write_lines(&path), scratch.options(2));
        script.records(numbered(0..100)).settle();
        first.savepoint(&savepoint).unwrap();
        script.records(numbered(500..600)).settle();

        let beside = finish(write_lines(&path), 100..110, new_job(&scratch, "beside", &savepoint));
        assert_fails(beside, &["the earlier job is still writing it"]);
        finish(write_lines(&other), 100..110, new_job(&scratch, "elsewhere", &savepoint)).unwrap();
        assert_same("lines", &lines_in(&other), &numbered(100..110));
        first.stop();
        assert!(first.join().unwrap_err().is_stopped());

        // The first of these finds a partial file, and the second a published one.
        for (name, end) in [("second", 120), ("third", 105)] {
            finish(write_lines(&path), 100..end, new_job(&scratch, name, &savepoint)).unwrap();
            assert_same("lines", &lines_in(&path), &numbered(0..end));
        }
    });
}

#[test]
fn a_savepoint_publishes_the_open_parts_and_two_jobs_can_then_share_the_folder() {
    within_deadline(|| {
        let scratch = Scratch::new();
        let (parts, savepoint) = (scratch.join("parts"), scratch.join("saved"));
        let (script, first) = start(write_lines(&parts).rolling(hours(1)), scratch.options(2));
        script.records(numbered(0..100)).settle();
        first.savepoint(&savepoint).unwrap();
        assert_same("lines", &sorted(published(&parts)), &sorted(numbered(0..100)));
        script.records(numbered(100..200)).settle();
        finish(write_lines(&parts).rolling(hours(1)), 200..300, new_job(&scratch, "second", &savepoint)).unwrap();
        script.end();
        first.join().unwrap();
        assert_same("lines", &sorted(published(&parts)), &sorted(numbered(0..300)));
        assert!(!files_in(&parts).iter().any(|path| is_partial(path)));
    });
}

#[test]
fn the_parts_that_a_crashed_job_left_open_are_copied_and_left_as_they_were() {
    let scratch = Scratch::new();
    let parts = scratch.join("parts.gz");
    assert!(write(2000, Brake::crash(300), write_lines(&parts).rolling(hours(1)), scratch.options(2)).unwrap());
    let contents = |paths: &[PathBuf]| paths.iter().map(|path| fs::read(path).unwrap()).collect::<Vec<_>>();
    let (left, options) = (files_in(&parts), new_job(&scratch, "second", &newest(&scratch)).parallelism(3));
    let before = contents(&left);
    assert!(!left.is_empty() && published(&parts).is_empty());
    write(2000, Brake::never(), write_lines(&parts).rolling(hours(1)), options).unwrap();
    assert_same("rows", &sorted(published(&parts)), &sorted(shown(2000)));
    assert_eq!(contents(&left), before);
}

#[test]
fn a_complete_part_that_a_crash_kept_from_being_published_is_copied_too() {
    within_deadline(|| {
        let scratch = Scratch::new();
        let (parts, savepoint) = (scratch.join("parts"), scratch.join("saved"));
        let (script, first) = start(write_lines(&parts).rolling(hours(1)), scratch.options(1));
        script.records(numbered(0..100)).settle();
        first.savepoint(&savepoint).unwrap();
        first.stop();
        first.join().unwrap();
        files_in(&parts).iter().for_each(|part| fs::rename(part, part.with_added_extension("partial")).unwrap());
        finish(write_lines(&parts).rolling(hours(1)), 100..200, new_job(&scratch, "second", &savepoint)).unwrap();
        assert_same("lines", &sorted(published(&parts)), &sorted(numbered(0..200)));
    });
}
