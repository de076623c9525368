//! The checkpoint folder: what stays in it, who may use it, and what a crash or damage does.

use std::fs;
use std::path::{Path, PathBuf};

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use tempfile::{TempDir, tempdir};

use crate::common::{eventually, sorted};
use crate::ordeal::{saving_to, stop_after};

fn summing(numbers: Scripted<u64>, out: Collected<(u8, u64)>) -> Job<'static> {
    dataflow! {
        #![checkpointed]
        let total = numbers -> key_by(|_| 0_u8) -> sum(|n| *n);
        total -> out;
    }
}

/// Adds a number to the saved sum, and gives the new one.
fn add(folder: &TempDir, number: u64) -> Result<u64, String> {
    let out = Collected::new();
    let run = stop_after([number], saving_to(folder.path(), 2), |numbers| summing(numbers, out.clone()));
    let sums = out.take();
    assert_eq!(sums.len(), usize::from(run.is_ok()), "a refused job has no output");
    run.map(|_| sums[0].1).map_err(|error| error.to_string())
}

pub fn latest(folder: &Path) -> PathBuf {
    folder.join(format!("checkpoint-{}", fs::read_to_string(folder.join("latest")).unwrap().trim()))
}

fn names(folder: &TempDir) -> Vec<String> {
    sorted(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
}

#[test]
fn the_last_three_are_kept_and_other_files_left_alone() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("checkpoint-notes"), "mine").unwrap();
    (1..=5).for_each(|sum| assert_eq!(add(&folder, 1), Ok(sum)));
    let names = names(&folder);
    assert_eq!(names[3..], ["checkpoint-notes", "latest", "lock"]);
    assert!(latest(folder.path()).ends_with(&names[2]), "{names:?}");
}

#[test]
fn a_torn_checkpoint_is_ignored_and_removed() {
    let folder = tempdir().unwrap();
    add(&folder, 1).unwrap();
    let torn = folder.path().join("checkpoint-99.partial");
    fs::create_dir(&torn).unwrap();
    fs::write(torn.join("manifest"), "dataflow checkp").unwrap();
    assert_eq!(add(&folder, 2), Ok(3));
    assert!(!torn.exists());
}

#[test]
fn any_changed_or_missing_byte_of_a_published_checkpoint_is_reported() {
    let folder = tempdir().unwrap();
    add(&folder, 1).unwrap();
    for file in ["manifest", "state-0"].map(|name| latest(folder.path()).join(name)) {
        let whole = fs::read(&file).unwrap();
        for at in (0..whole.len()).filter(|at| *at < 40 || at % 37 == 0) {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&file, damaged).unwrap();
                let error = add(&folder, 1).unwrap_err();
                assert!(error.contains(&format!("cannot resume from `{}`", file.display())), "{error}");
            }
        }
        fs::remove_file(&file).unwrap();
        assert!(add(&folder, 1).unwrap_err().contains("may repeat output"));
        fs::write(&file, whole).unwrap();
    }
    assert_eq!(add(&folder, 1), Ok(2));
}

#[test]
fn an_older_checkpoint_is_used_only_when_asked_for() {
    let folder = tempdir().unwrap();
    assert_eq!([1, 10].map(|number| add(&folder, number).unwrap()), [1, 11]);
    fs::remove_dir_all(latest(folder.path())).unwrap();
    assert!(add(&folder, 100).unwrap_err().contains("and `latest` to resume from checkpoint"));
    fs::remove_file(folder.path().join("latest")).unwrap();
    assert_eq!(add(&folder, 100), Ok(101));
}

#[test]
fn a_later_format_is_refused_as_that() {
    let folder = tempdir().unwrap();
    add(&folder, 1).unwrap();
    let manifest = latest(folder.path()).join("manifest");
    fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replacen("checkpoint 2 ", "checkpoint 7 ", 1)).unwrap();
    assert!(add(&folder, 1).unwrap_err().contains("its format is version 7"));
}

#[test]
fn a_second_job_on_the_folder_is_refused_while_an_idle_first_takes_checkpoints() {
    let (folder, script) = (tempdir().unwrap(), Script::new());
    let options = saving_to(folder.path(), 2).checkpoint_interval(millis(1));
    let first = summing(script.record(5).left_open(), Collected::new()).spawn_with(options);
    script.settle();
    let seen = latest(folder.path());
    eventually("another checkpoint", || latest(folder.path()) != seen);
    assert!(add(&folder, 1).unwrap_err().contains("another job is using the checkpoint folder"));
    first.stop();
    first.join().unwrap();
    assert_eq!(add(&folder, 1), Ok(6));
}

#[cfg(unix)]
#[test]
fn a_job_lets_go_of_its_folder_and_its_file_while_other_threads_start_programs() {
    let (folder, began) = (tempdir().unwrap(), std::time::Instant::now());
    let goes_on = || began.elapsed().as_secs() < 1;
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| while goes_on() && std::process::Command::new("true").status().is_ok() {});
        }
        while goes_on() {
            let path = folder.path().join("out.txt");
            let job = |numbers: Scripted<u8>| dataflow! { #![checkpointed] numbers -> write_lines(path); };
            let error = stop_after([1], saving_to(&folder.path().join("saved"), 1), job).unwrap_err();
            assert!(error.is_stopped(), "{error}");
        }
    });
}

#[test]
fn a_finished_job_does_nothing_and_gives_what_it_collected() {
    let (folder, seen) = (tempdir().unwrap(), Collected::new());
    let run = || {
        let seen = seen.clone();
        let job = dataflow! {
            #![checkpointed]
            let numbers = range(0..4);
            numbers -> seen;
            let total = numbers -> window_all(until_end()) -> sum(|n| *n) -> collect();
        };
        let out = job.run_with(saving_to(folder.path(), 2)).unwrap();
        (out.report().had_finished(), out.total, names(&folder))
    };
    let (had_finished, total, names) = run();
    assert_eq!((had_finished, total, seen.take()), (false, vec![6], vec![0, 1, 2, 3]));
    assert_eq!((run(), seen.take()), ((true, vec![6], names), vec![]));
}

#[test]
fn a_single_checkpoint_or_a_url_is_not_taken_for_a_new_folder() {
    let folder = tempdir().unwrap();
    assert_eq!(add(&folder, 1), Ok(1));
    let cases = [
        (latest(folder.path()), "is a single checkpoint"),
        ("nosuchscheme://bucket/job".into(), "only URLs that start with"),
    ];
    for (path, words) in cases {
        let refusal = stop_after([1], saving_to(&path, 1), |numbers| summing(numbers, Collected::new())).unwrap_err();
        assert!(refusal.to_string().contains(words), "{refusal}");
    }
    assert_eq!(add(&folder, 1), Ok(2));
}
