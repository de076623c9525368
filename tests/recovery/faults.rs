//! A failure at each step of a checkpoint and a commit, injected by the library in `preload/`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use dataflow::prelude::*;

use crate::common::{at, sorted};
use crate::kills::{self, Process};
use crate::support::*;

const LINES: usize = 300;

/// Each run is stopped after `step` lines, so it makes about the same calls however fast it goes.
fn job(folder: &Path, step: usize, parallelism: usize) -> dataflow::Result<()> {
    let (brake, braking) = twice(Brake::stop(step));
    // With so little memory, the counts lie on disk.
    let options = at(parallelism).batch_size(8).queue_size(1).state_memory(1);
    let options = options.checkpoint_dir(folder.join("checkpoints")).checkpoint_interval(hours(1));
    let folder = folder.to_owned();
    let job = dataflow! {
        #![checkpointed]
        let lines = read_lines(folder.join("../in.txt")) -> map(|line| line.to_owned());
        let counts = lines -> key_by(|line| line.len()) -> count();
        lines -> #[name("single")] write_lines(folder.join("copy.txt.gz"));
        counts -> map(|(len, count)| format!("{len} {count}"))
            -> #[name("parts")] write_lines(folder.join("parts")).rolling(hours(1));
        lines -> #[name("brake")] braking;
    };
    brake.judge(job.run_with(options).map(drop)).map(drop)
}

fn build_library(scratch: &Scratch) -> PathBuf {
    let library = scratch.join("libfaults.so");
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recovery/preload/faults.rs");
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    let built = rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]).args([&library, &source]).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    library
}

/// Takes from each file what was written to it and never synced, as a power cut may.
fn cut_the_power(folder: &Path, journal: &str) {
    let mut durable: HashMap<u64, u64> = HashMap::new();
    for line in journal.lines() {
        let [what @ ("write" | "sync"), inode, len] = line.split(' ').collect::<Vec<_>>()[..] else { continue };
        let len = len.parse().unwrap();
        let known = durable.entry(inode.parse().unwrap()).or_insert(len);
        *known = if what == "sync" { len } else { len.min(*known) };
    }
    for file in files_in(folder) {
        let metadata = file.metadata().unwrap();
        durable.get(&metadata.ino()).into_iter().for_each(|&len| cut(&file, len.min(metadata.len())));
    }
}

/// The job has three runs: a fresh one, one that resumes, and one that also ends. One call of them all goes wrong, and
/// each in turn. Then a last run must give the exact output.
fn spoil_each_call(kind: &str, cuts_power: bool) {
    kills::if_child(|folder| {
        [(80, 2), (80, 1), (usize::MAX, 2)].into_iter().try_for_each(|(step, it)| job(Path::new(folder), step, it))
    });
    let scratch = Scratch::new();
    let built = Scratch::on_disk();
    let (library, lines) = (build_library(&built), numbered(0..LINES));
    scratch.file("in.txt", text_of(&lines));
    let lens = lines.chunk_by(|a, b| a.len() == b.len());
    let counts = sorted(lens.flat_map(|same| (1..=same.len()).map(|n| format!("{} {n}", same[0].len()))).collect());

    // A run with no fault shows which calls there are. The threads' timing may add a few, or leave a few out.
    let (mut calls, mut spoiled) = (vec!["none".to_owned()], Vec::new());
    while let Some(call) = calls.pop() {
        let (folder, journal) = (scratch.canonicalize().unwrap().join("job"), scratch.file("journal", ""));
        fs::create_dir(&folder).unwrap();
        let mut child = kills::child(folder.to_str().unwrap());
        child.env("LD_PRELOAD", &library).env("FAULT_FOLDER", &folder).env("FAULT_JOURNAL", &journal);
        child.env("FAULT_KIND", kind).env("FAULT_AT", &call);
        let (status, error) = Process::start(child).finish();
        let journal = fs::read_to_string(journal).unwrap();
        if call == "none" {
            calls.extend(journal.lines().filter_map(|line| line.strip_prefix("call ")).map(str::to_owned));
        }
        let fault = journal.lines().find_map(|line| line.strip_prefix("fault "));
        let what = format!("call {call}, {fault:?}, which gave {status} and {error:?}");
        if fault.is_none() {
            assert!(status.success(), "{what}");
        } else if kind != "kill" && !status.success() {
            let cause = if kind == "full" { "No space left on device" } else { "Input/output error" };
            assert!(error.contains(cause) && error.contains(folder.to_str().unwrap()), "unclear: {what}");
            assert!(status.code() == Some(1) && !error.contains("panic"), "{what}");
        }
        if cuts_power {
            cut_the_power(&folder, &journal);
        }

        let (copy, taken) = (folder.join("copy.txt.gz"), folder.join("taken"));
        assert!(!copy.exists() || lines_in(&copy) == lines, "a part passes for the whole after {what}");
        take_parts(&folder.join("parts"), &taken);
        job(&folder, usize::MAX, 3).unwrap_or_else(|error| panic!("{error}, after {what}"));
        take_parts(&folder.join("parts"), &taken);
        assert_same(&what, &lines_in(&copy), &lines);
        assert_same(&what, &sorted(published(&taken)), &counts);
        assert!(!files_in(&folder).iter().any(|file| is_partial(file)), "{:?} after {what}", files_in(&folder));

        spoiled.extend(fault.map(|_| call));
        fs::remove_dir_all(folder).unwrap();
    }
    println!("{} calls were spoiled", spoiled.len());
    for place in ["checkpoints", "parts", "copy"] {
        for name in ["open64", "write", "sync", "rename"] {
            let first = format!("1 {name} {place}");
            assert!(spoiled.iter().any(|call| call.starts_with(&first)), "no {first} among {spoiled:?}");
        }
    }
}

#[test]
fn any_call_may_fail() {
    spoil_each_call("error", false);
}

#[test]
fn the_disk_may_fill_up_at_any_call() {
    spoil_each_call("full", false);
}

#[test]
fn the_power_may_fail_at_any_call() {
    spoil_each_call("kill", true);
}
