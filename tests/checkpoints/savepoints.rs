//! Savepoints, starting a new job from one, and the options that say what a job may start from.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use dataflow::{Cause, Checkpoint, Draft, Saved, Subtask, Writer};
use tempfile::tempdir;

use crate::common::{at, eventually, sorted, within_deadline};
use crate::ordeal::{Fuse, saving_to, stop_after};

type Counts = Vec<(char, u64)>;

fn counting(letters: Scripted<char>, out: Collected<(char, u64)>) -> Job<'static> {
    dataflow! {
        #![checkpointed]
        let counts = letters -> key_by(|letter| *letter) -> count();
        counts -> out;
    }
}

/// One run over `letters`, which is then stopped.
fn count(letters: &str, options: Options) -> dataflow::Result<Counts> {
    let out = Collected::new();
    stop_after(letters.chars(), options, |letters| counting(letters, out.clone())).map(|_| sorted(out.take()))
}

fn names_in(folder: &Path) -> Vec<String> {
    sorted(fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect())
}

/// Runs a job in `root/first` that counts `aab`, writes a savepoint, and goes on with `ab`.
fn savepoint_in(root: &Path) -> PathBuf {
    let (script, out, path) = (Script::new(), Collected::new(), root.join("saves/one"));
    let running = counting(script.left_open(), out.clone()).spawn_with(saving_to(&root.join("first"), 2));
    within_deadline(move || {
        script.records("aab".chars()).settle();
        running.savepoint(&path).unwrap();
        script.records("ab".chars()).settle();
        running.stop();
        running.join().unwrap();
        assert_eq!(sorted(out.take()), [('a', 1), ('a', 2), ('a', 3), ('b', 1), ('b', 2)]);
        path
    })
}

#[test]
fn a_savepoint_outlasts_its_job_and_starts_any_number_of_new_ones() {
    let root = tempdir().unwrap();
    let (savepoint, moved) = (savepoint_in(root.path()), root.path().join("moved"));
    fs::remove_dir_all(root.path().join("first")).unwrap();
    fs::rename(savepoint, &moved).unwrap();
    let before = names_in(&moved);
    for parallelism in [1, 3] {
        let options = saving_to(&root.path().join(parallelism.to_string()), parallelism).start_from(&moved);
        assert_eq!(count("abc", options).unwrap(), [('a', 3), ('b', 2), ('c', 1)]);
    }
    assert_eq!(names_in(&moved), before);
}

#[test]
fn a_savepoint_of_state_on_disk_needs_no_other_file_and_no_job_changes_it() {
    const KEYS: u64 = 10_000;
    let (root, out) = (tempdir().unwrap(), Collected::new());
    let job = |keys: Scripted<u64>| {
        let out = out.clone();
        dataflow! { #![checkpointed] keys -> key_by(|key| *key) -> count() -> out; }
    };
    let options = |name: &str, parallelism| saving_to(&root.path().join(name), parallelism).state_memory(64 << 10);
    let (script, savepoint) = (Script::new(), root.path().join("saved"));
    let running = job(script.left_open()).spawn_with(options("first", 2));
    script.records(0..KEYS).settle();
    running.savepoint(&savepoint).unwrap();
    script.records(0..KEYS).end();
    within_deadline(|| running.join()).unwrap();
    fs::remove_dir_all(root.path().join("first")).unwrap();

    let contents = || Vec::from_iter(names_in(&savepoint).iter().map(|name| fs::read(savepoint.join(name)).unwrap()));
    let before = contents();
    assert!(names_in(&savepoint).iter().any(|name| name.ends_with(".run")));
    job(Script::new().source()).check_resume(&options("second", 3).start_from(&savepoint)).unwrap();
    assert_eq!(names_in(root.path()), ["saved"]);
    for count in [2, 3] {
        out.take();
        stop_after(0..KEYS, options("second", 3).start_from(&savepoint), job).unwrap();
        assert!(sorted(out.take()) == Vec::from_iter((0..KEYS).map(|key| (key, count))));
        if count == 2 {
            assert!(contents() == before);
            fs::remove_dir_all(&savepoint).unwrap();
        }
    }
}

#[test]
fn a_restart_with_the_same_savepoint_resumes_and_one_with_another_is_refused() {
    let root = tempdir().unwrap();
    let (savepoint, first) = (savepoint_in(root.path()), root.path().join("first"));
    let second = || saving_to(&root.path().join("second"), 2);
    assert_eq!(count("a", second().start_from(&savepoint)).unwrap(), [('a', 3)]);
    assert_eq!(count("a", second().start_from(&savepoint)).unwrap(), [('a', 4)]);
    for refused in [second().start_from(first.join("checkpoint-3")), saving_to(&first, 1).start_from(&savepoint)] {
        let error = count("a", refused).unwrap_err().to_string();
        assert!(error.contains("give `--checkpoint-dir` an empty folder"), "{error}");
    }
    fs::remove_dir_all(&savepoint).unwrap();
    assert_eq!(count("a", second().start_from(&savepoint)).unwrap(), [('a', 5)]);
    assert_eq!(count("a", second()).unwrap(), [('a', 6)]);
}

#[test]
fn so_many_checkpoints_are_kept_and_each_can_start_a_job() {
    let root = tempdir().unwrap();
    let folder = root.path().join("first");
    (0..7).for_each(|_| _ = count("a", saving_to(&folder, 1).keep_checkpoints(5)).unwrap());
    let kept = |folder: &Path| names_in(folder).into_iter().filter(|name| name.starts_with("checkpoint-"));
    assert_eq!(kept(&folder).collect::<Vec<_>>(), (4..=8).map(|n| format!("checkpoint-{n}")).collect::<Vec<_>>());
    // Checkpoint 1 is from before the first record, and each run has added one record and one checkpoint.
    for number in 4..=8 {
        let options = saving_to(&root.path().join(number.to_string()), 2);
        assert_eq!(
            count("a", options.start_from(folder.join(format!("checkpoint-{number}")))).unwrap(),
            [('a', number)]
        );
    }
    assert_eq!(count("a", saving_to(&folder, 1).keep_checkpoints(1)).unwrap(), [('a', 8)]);
    assert_eq!(kept(&folder).count(), 1);
    assert!(count("a", saving_to(&folder, 1).keep_checkpoints(0)).unwrap_err().to_string().contains("at least 1"));
}

#[test]
fn savepoints_of_a_busy_job_each_give_the_result_of_an_unbroken_run() {
    const LEN: u64 = 4000;
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let sums = range(0..LEN) -> try_map(|n| fuse.pass(n)) -> event_time(|n| *n as i64, millis(0))
                -> key_by(|n| n % 3) -> #[drop_late] window(tumbling(millis(100))) -> sum(|n| *n)
                -> map(|window| (window.start, window.key, window.value)) -> collect();
        }
    };
    let sum = |start: u64, key: u64| (start..start + 100).filter(|n| n % 3 == key).sum::<u64>();
    let expected: Vec<_> =
        (0..LEN).step_by(100).flat_map(|start| (0..3).map(move |key| (start as i64, key, sum(start, key)))).collect();
    within_deadline(move || {
        let root = tempdir().unwrap();
        let options = |name: &str, parallelism| {
            saving_to(&root.path().join(name), parallelism).checkpoint_interval(millis(1)).batch_size(7).queue_size(1)
        };
        // Each job starts from a savepoint of the one before, which goes on to its end.
        for generation in 0..5 {
            let (fuse, own) = (Fuse::after(300), options(&format!("job-{generation}"), 1 + generation % 3));
            let own =
                if generation == 0 { own } else { own.start_from(root.path().join((generation - 1).to_string())) };
            let running = job(fuse.clone()).spawn_with(own.keep_checkpoints(1));
            eventually("the fuse is spent", || fuse.is_spent() || running.is_finished());
            fuse.release();
            running.savepoint(root.path().join(generation.to_string())).unwrap();
            assert_eq!(sorted(running.join().unwrap().sums), expected);
        }
    });
}

#[test]
fn a_job_that_has_stopped_gives_its_last_checkpoint() {
    let root = tempdir().unwrap();
    let (script, savepoint) = (Script::new(), root.path().join("last"));
    let running = counting(script.left_open(), Collected::new()).spawn_with(saving_to(&root.path().join("first"), 2));
    script.records("aa".chars()).settle();
    running.stop();
    running.savepoint(root.path().join("while stopping")).unwrap();
    eventually("the job has ended", || running.is_finished());
    running.savepoint(&savepoint).unwrap();
    assert_eq!(count("a", saving_to(&root.path().join("second"), 1).start_from(savepoint)).unwrap(), [('a', 3)]);
}

#[test]
fn a_savepoint_that_cannot_be_written_leaves_nothing_and_the_job_goes_on() {
    within_deadline(|| {
        let root = tempdir().unwrap();
        let (script, out, folder) = (Script::new(), Collected::new(), root.path().join("first"));
        let running = counting(script.left_open(), out.clone()).spawn_with(saving_to(&folder, 1));
        fs::write(root.path().join("file"), "mine").unwrap();
        let cases = [
            (root.path().to_owned(), "it exists"),
            (root.path().join("file"), "it exists"),
            (root.path().join("file/inside"), "cannot write the savepoint"),
            (folder.join("checkpoint-99"), "one of its own checkpoints"),
        ];
        for (path, reason) in cases {
            let error = running.savepoint(&path).unwrap_err().to_string();
            assert!(error.contains(reason) && error.contains(path.to_str().unwrap()), "{error}");
        }
        script.record('a').end();
        running.join().unwrap();
        assert_eq!((out.take(), names_in(root.path())), (vec![('a', 1)], vec!["file".into(), "first".into()]));
    });
}

#[test]
fn a_job_without_checkpoints_and_one_that_has_failed_have_no_savepoint() {
    within_deadline(|| {
        let (root, script) = (tempdir().unwrap(), Script::new());
        let plain = counting(script.left_open(), Collected::new()).spawn_with(at(1));
        assert!(plain.savepoint(root.path().join("a")).unwrap_err().to_string().contains("takes no checkpoints"));
        script.end();
        plain.join().unwrap();
        let failing = dataflow! { #![checkpointed] range(0..3) -> try_for_each(|_| Err("no luck")); };
        let failing = failing.spawn_with(saving_to(&root.path().join("first"), 1));
        eventually("the job has failed", || failing.is_finished());
        assert!(
            failing.savepoint(root.path().join("a")).unwrap_err().to_string().contains("without a last checkpoint")
        );
    });
}

#[test]
fn a_path_that_is_no_whole_savepoint_is_refused_with_the_reason() {
    let root = tempdir().unwrap();
    let savepoint = savepoint_in(root.path());
    let state = savepoint.join("state-0");
    fs::write(&state, fs::read(&state).unwrap().iter().map(|byte| !byte).collect::<Vec<u8>>()).unwrap();
    let cases = [
        (savepoint, "is damaged"),
        (root.path().join("nowhere"), "it does not exist"),
        (root.path().join("saves"), "it has no `manifest`"),
        (root.path().join("first"), "checkpoint-3"),
    ];
    for (path, reason) in cases {
        let error = count("a", saving_to(&root.path().join("second"), 1).start_from(path)).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
    let error = count("a", at(1).start_from(root.path())).unwrap_err().to_string();
    assert!(error.contains("`--from` needs `--checkpoint-dir DIR`"), "{error}");
}

#[test]
fn a_job_that_must_resume_does_not_start_from_the_beginning() {
    let root = tempdir().unwrap();
    let options = || saving_to(&root.path().join("first"), 1);
    let error = count("a", options().must_resume()).unwrap_err().to_string();
    assert!(error.contains("there is no checkpoint in") && names_in(root.path()).is_empty(), "{error}");
    count("a", options()).unwrap();
    assert_eq!(count("a", options().must_resume()).unwrap(), [('a', 2)]);
}

#[test]
fn a_stopped_job_that_is_started_to_drain_fires_its_windows_and_finishes() {
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let job = |letters: Scripted<char>| {
        let out = out.clone();
        dataflow! { #![checkpointed] letters -> window_all(until_end()) -> count() -> out; }
    };
    stop_after("abc".chars(), saving_to(folder.path(), 1), job).unwrap();
    for had_finished in [false, true] {
        let (job, options) = (job(Script::new().left_open()), saving_to(folder.path(), 2).drain());
        assert_eq!(within_deadline(|| job.run_with(options)).unwrap().had_finished(), had_finished);
    }
    assert_eq!(out.take(), [3]);
}

/// A sink with two phases that knows nothing of savepoints. It keeps each commit under the job's id and number.
#[derive(Clone, Default)]
struct Ledger(Arc<Mutex<Vec<Commit>>>);

type Commit = ((String, u64), Vec<char>);

impl Sink<char> for Ledger {
    type Writer = Page;

    fn writer(&self, _: &Subtask) -> Result<Page, Cause> {
        Ok(Page(Vec::new()))
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        let (mut commits, id) = (self.0.lock().unwrap(), (checkpoint.job_id().to_owned(), checkpoint.number()));
        if commits.iter().all(|(known, _)| *known != id) {
            commits.push((id, checkpoint.values().collect::<Result<_, _>>()?));
        }
        Ok(())
    }
}

struct Page(Vec<char>);

impl Writer<char> for Page {
    fn write(&mut self, letter: char) -> Result<(), Cause> {
        self.0.push(letter);
        Ok(())
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        self.0.drain(..).try_for_each(|letter| draft.put(&letter))
    }
}

#[test]
fn a_sink_with_two_phases_neither_repeats_the_savepoint_nor_takes_the_new_job_for_the_old() {
    let (root, ledger) = (tempdir().unwrap(), Ledger::default());
    let run = |letters: &str, options| {
        let ledger = ledger.clone();
        stop_after(letters.chars(), options, |letters| dataflow! { #![checkpointed] letters -> ledger; }).unwrap();
    };
    let first = root.path().join("first");
    run("ab", saving_to(&first, 1));
    let kept = first.join(format!("checkpoint-{}", Saved::open(&first).unwrap().number()));
    run("c", saving_to(&first, 1));
    run("d", saving_to(&first, 1));
    run("xy", saving_to(&root.path().join("second"), 1).start_from(kept));
    assert_eq!(ledger.0.lock().unwrap().iter().flat_map(|(_, letters)| letters).collect::<String>(), "abcdxy");
}
