//! Checkpoints of several processes. `tests/recovery` kills one of three.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::{Cause, Checkpoint, Draft, Subtask, Writer};

use crate::common::{at, eventually, sorted};
use crate::{assert_mentions, cluster, first, together};

const LEN: u64 = 3000;

type Collections = (Vec<u64>, Vec<(u64, u64)>);

/// What process 0 collects, unless the job is stopped once so many records have passed. Later ones wait for that.
fn run(all: Vec<Options>, stop_after: Option<u64>) -> Result<Collections, String> {
    let passed = Arc::new(AtomicU64::new(0));
    let outcomes = together(all, move |options| {
        let (counted, is_stopped) = (Arc::clone(&passed), Arc::new(AtomicBool::new(false)));
        let may_go_on = Arc::clone(&is_stopped);
        let count = move || {
            if stop_after.is_some_and(|enough| counted.fetch_add(1, SeqCst) >= enough) {
                eventually("the job is stopped", || may_go_on.load(SeqCst));
            }
        };
        let job = dataflow! {
            #![checkpointed]
            #![distributed]
            let ordered = range(0..LEN) -> inspect(|_| count()) -> collect();
            let sums = generate(|share, shares| (0..LEN).skip(share).step_by(shares)) -> inspect(|_| count())
                -> key_by(|n| n % 7) -> window(until_end()) -> sum(|n| *n) -> collect();
        };
        let handle = job.spawn_with(options);
        if let Some(enough) = stop_after {
            eventually("records flow", || passed.load(SeqCst) >= enough || handle.is_finished());
            handle.stop();
            is_stopped.store(true, SeqCst);
        }
        handle.join().map(|out| (out.ordered, sorted(out.sums))).map_err(|error| error.to_string())
    });
    assert!(outcomes.iter().all(|outcome| outcome.is_ok() == outcomes[0].is_ok()), "{outcomes:?}");
    outcomes.into_iter().next().unwrap()
}

fn saving_to(folder: &Path, parallelism: usize) -> Options {
    at(parallelism).batch_size(8).queue_size(1).checkpoint_dir(folder).checkpoint_interval(millis(2))
}

#[test]
fn a_job_resumes_on_any_number_of_processes() {
    let folder = tempfile::tempdir().unwrap();
    let on = |processes, parallelism| cluster(processes, &saving_to(folder.path(), parallelism));
    for (processes, parallelism) in [(3, 4), (1, 2), (2, 5), (3, 2)] {
        assert_mentions(&run(on(processes, parallelism), Some(300)).unwrap_err(), &["holds the job's progress"]);
    }
    let sums = (0..7).map(|key| (key, (key..LEN).step_by(7).sum())).collect();
    let expected = Ok(((0..LEN).collect(), sums));
    assert!(run(on(2, 2), None) == expected);
    assert!(run(on(3, 3), None) == expected, "a job that had finished gives the same again");
}

#[test]
fn any_process_writes_a_savepoint_that_any_number_of_processes_start_from() {
    let root = tempfile::tempdir().unwrap();
    let (savepoint, passed) = (root.path().join("saved"), Arc::new(AtomicU64::new(0)));
    let job = |len: u64, passed: Arc<AtomicU64>| {
        dataflow! {
            #![checkpointed]
            #![distributed]
            let sums = range(0..len) -> inspect(|_| _ = passed.fetch_add(1, SeqCst)) -> key_by(|n| n % 7)
                -> window(until_end()) -> sum(|n| *n) -> collect();
        }
    };
    let (path, counted) = (savepoint.clone(), Arc::clone(&passed));
    together(cluster(3, &saving_to(&root.path().join("first"), 4).keep_checkpoints(1)), move |options| {
        let is_asked = options.process_number() == Some(2);
        let running = job(u64::MAX, Arc::clone(&counted)).spawn_with(options);
        if is_asked {
            eventually("records flow", || counted.load(SeqCst) > 100);
            let written = running.savepoint(&path);
            running.stop();
            written.unwrap();
        }
        assert!(running.join().is_err_and(|error| error.is_stopped()));
    });
    let len = 2 * passed.load(SeqCst) + LEN;
    let expected: Vec<(u64, u64)> = (0..7).map(|key| (key, (key..len).step_by(7).sum())).collect();
    for processes in [1, 2] {
        let options = saving_to(&root.path().join(processes.to_string()), 3).start_from(&savepoint);
        let counted = Arc::clone(&passed);
        passed.store(0, SeqCst);
        let sums = first(cluster(processes, &options), move |options| job(len, Arc::clone(&counted)).run_with(options));
        assert_eq!(sorted(sums.sums), expected);
        assert!(passed.load(SeqCst) < len, "the job started from the beginning");
    }
}

#[test]
fn a_folder_that_is_not_shared_is_refused() {
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let apart = |first: usize| {
        let all = cluster(2, &at(2)).into_iter().zip([first, 1]);
        all.map(|(options, folder)| options.checkpoint_dir(folders[folder].path())).collect()
    };
    assert_mentions(&run(apart(0), None).unwrap_err(), &["state-1", "that all processes share"]);
    run(cluster(1, &saving_to(folders[2].path(), 2)), Some(10)).unwrap_err();
    assert_mentions(&run(apart(2), None).unwrap_err(), &["process 1", "manifest", "that all processes share"]);
}

/// A sink that is full after a few records, as Kafka's is after many, and slow to commit.
struct Cramped {
    fails_at: Option<u64>,
}

struct CrampedWriter(Subtask, usize);

impl Sink<u64> for Cramped {
    type Writer = CrampedWriter;

    fn writer(&self, subtask: &Subtask) -> Result<CrampedWriter, Cause> {
        Ok(CrampedWriter(subtask.clone(), 0))
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        thread::sleep(Duration::from_millis(5));
        if self.fails_at == Some(checkpoint.number()) { Err("the commit is refused".into()) } else { Ok(()) }
    }
}

impl Writer<u64> for CrampedWriter {
    fn write(&mut self, _: u64) -> Result<(), Cause> {
        self.1 += 1;
        Ok(if self.1 > 5 { self.0.await_checkpoint() } else { Ok(()) }?)
    }

    fn prepare(&mut self, _: &mut Draft) -> Result<(), Cause> {
        self.1 = 0;
        Ok(())
    }
}

#[test]
fn full_writers_go_on_after_each_checkpoint_and_give_up_when_another_process_fails_to_commit() {
    for culprit in [None, Some(0), Some(2)] {
        let folder = tempfile::tempdir().unwrap();
        let options = saving_to(folder.path(), 4).checkpoint_interval(hours(1));
        let outcomes = together(cluster(3, &options), move |options| {
            let sink = Cramped { fails_at: (options.process_number() == culprit).then_some(3) };
            let len = if culprit.is_some() { u64::MAX } else { LEN };
            let job = dataflow! { #![checkpointed] #![distributed] range(0..len) -> #[shuffle] #[name("out")] sink; };
            job.run_with(options).map(|report| report.operator("out").unwrap().records_in)
        });
        for outcome in outcomes {
            match culprit {
                None => assert_eq!(outcome.unwrap(), LEN),
                Some(_) => assert_mentions(&outcome.unwrap_err().to_string(), &["the commit is refused"]),
            }
        }
    }
}
