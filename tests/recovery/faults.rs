//! A failure at each step of a checkpoint and a commit, injected by the library in `preload/`.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use dataflow::prelude::*;

use crate::common::{DEADLINE, at, sorted};
use crate::kills::{self, Process};
use crate::processes::hosts;
use crate::support::*;

const LINES: usize = 300;

/// Each run is stopped after `step` lines, so it makes about the same calls however fast it goes.
fn job(folder: &Path, step: usize, options: Options) -> dataflow::Result<()> {
    let braking = Brake::stop(step);
    // With so little memory, the counts lie on disk.
    let options = options.batch_size(8).queue_size(1).state_memory(1);
    let options = options.checkpoint_dir(folder.join("checkpoints")).checkpoint_interval(hours(1));
    let folder = folder.to_owned();
    let job = dataflow! {
        #![checkpointed]
        #![distributed]
        let lines = read_lines(folder.join("../in.txt")) -> map(|line| line.to_owned());
        let counts = lines -> key_by(|line| line.chars().last().unwrap()) -> count();
        lines -> #[name("single")] write_lines(folder.join("copy.txt.gz"));
        counts -> map(|(digit, count)| format!("{digit} {count}"))
            -> #[name("parts")] write_lines(folder.join("parts")).rolling(hours(1));
        lines -> #[name("brake")] braking;
    };
    // In a cluster only one process has the brake, so the others learn of it only by being stopped.
    job.run_with(options).map(drop).or_else(|error| if error.is_stopped() { Ok(()) } else { Err(error) })
}

/// A child's three runs. Its `task` is the folder, its number among the processes, and their hosts if there are several.
fn three_runs(task: &str) -> dataflow::Result<()> {
    let [folder, process, hosts @ ..] = &task.lines().collect::<Vec<_>>()[..] else { panic!("{task}") };
    [(80, 2), (80, 1), (usize::MAX, 2)].into_iter().try_for_each(|(step, parallelism)| {
        let options = match hosts {
            [] => at(parallelism),
            _ => at(parallelism + 1).hosts(hosts).process(process.parse().unwrap()).join_timeout(DEADLINE),
        };
        job(Path::new(folder), step, options)
    })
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
/// each in turn. Then a last run must give the exact output. A cluster is slow to start, so there only some of the calls
/// are spoiled, unless `DATAFLOW_ALL_CALLS` is set.
fn spoil_each_call(kind: &str, processes: usize) {
    kills::if_child(three_runs);
    let stride = if processes == 1 || env::var_os("DATAFLOW_ALL_CALLS").is_some() { 1 } else { 30 };
    let scratch = Scratch::new();
    let built = Scratch::on_disk();
    let (library, lines) = (build_library(&built), numbered(0..LINES));
    scratch.file("in.txt", text_of(&lines));
    let counts = sorted((0..LINES).map(|n| format!("{} {}", n % 10, n / 10 + 1)).collect());

    // A run with no fault shows which calls there are. The threads' timing may add a few, or leave a few out.
    let (mut calls, mut spoiled) = (vec!["none".to_owned()], Vec::new());
    while let Some(call) = calls.pop() {
        let (folder, journal) = (scratch.canonicalize().unwrap().join("job"), scratch.file("journal", ""));
        fs::create_dir(&folder).unwrap();
        let hosts = if processes == 1 { String::new() } else { hosts(processes).join("\n") };
        let start = |process: usize| {
            let mut child = kills::child(&format!("{}\n{process}\n{hosts}", folder.display()));
            child.env("LD_PRELOAD", &library).env("FAULT_FOLDER", &folder).env("FAULT_JOURNAL", &journal);
            child.env("FAULT_KIND", kind).env("FAULT_AT", &call).env("FAULT_PROCESS", process.to_string());
            Process::start(child)
        };
        let mut others: Vec<Process> = (0..processes).map(start).collect();
        let victim = call.rsplit_once(" in ").map_or(0, |(_, process)| process.parse().unwrap());
        let (status, error) = others.remove(victim).finish();
        if !status.success() {
            kills::end_after_a_moment(&mut others);
        }
        for (status, error) in others.iter_mut().map(Process::finish) {
            assert!(status.success(), "another process failed after call {call}: {error}");
        }
        let journal = fs::read_to_string(journal).unwrap();
        if call == "none" {
            calls.extend(
                journal.lines().filter_map(|line| line.strip_prefix("call ")).step_by(stride).map(str::to_owned),
            );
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
        if kind == "kill" {
            cut_the_power(&folder, &journal);
        }

        let (copy, taken) = (folder.join("copy.txt.gz"), folder.join("taken"));
        assert!(!copy.exists() || lines_in(&copy) == lines, "a part passes for the whole after {what}");
        take_parts(&folder.join("parts"), &taken);
        job(&folder, usize::MAX, at(3)).unwrap_or_else(|error| panic!("{error}, after {what}"));
        take_parts(&folder.join("parts"), &taken);
        assert_same(&what, &lines_in(&copy), &lines);
        assert_same(&what, &sorted(published(&taken)), &counts);
        assert!(!files_in(&folder).iter().any(|file| is_partial(file)), "{:?} after {what}", files_in(&folder));

        spoiled.extend(fault.map(|path| (call, path.ends_with(".run"))));
        fs::remove_dir_all(folder).unwrap();
    }
    println!("{} calls were spoiled", spoiled.len());
    if stride > 1 {
        return assert!(!spoiled.is_empty());
    }
    for place in ["checkpoints", "parts", "copy"] {
        for name in ["open64", "write", "sync", "rename"] {
            let first = format!("1 {name} {place}");
            assert!(spoiled.iter().any(|(call, _)| call.starts_with(&first)), "no {first} among {spoiled:?}");
        }
    }
    for process in (0..processes).map(|process| format!(" in {process}")) {
        assert!(spoiled.iter().any(|(call, is_run)| *is_run && call.ends_with(&process)), "nothing spilled{process}");
    }
}

#[test]
fn any_call_may_fail() {
    spoil_each_call("error", 1);
}

#[test]
fn the_disk_may_fill_up_at_any_call() {
    spoil_each_call("full", 1);
}

#[test]
fn the_power_may_fail_at_any_call() {
    spoil_each_call("kill", 1);
}

#[cfg(feature = "cluster")]
#[test]
fn a_call_may_go_wrong_in_either_process_of_a_cluster() {
    ["error", "full", "kill"].into_iter().for_each(|kind| spoil_each_call(kind, 2));
}
