//! Each process of a job has a source and a sink of its own. Here one process has several, and calls them as those would.

use dataflow::prelude::*;
use dataflow::{Cause, Checkpoint, Opening, Reader, Replay, Subtask};

use crate::broker::Broker;
use crate::support::*;

/// One instance for each process, among which the subtasks are dealt out.
struct Spread<S> {
    instances: Vec<S>,
    resumed: u64,
    /// Whether the job fails once the first process has committed records.
    crashes: bool,
}

impl<S> Spread<S> {
    fn over(processes: usize, make: impl FnMut() -> S) -> Self {
        Self { instances: std::iter::repeat_with(make).take(processes).collect(), resumed: 0, crashes: false }
    }

    fn of(&self, subtask: &Subtask) -> &S {
        &self.instances[subtask.index() % self.instances.len()]
    }
}

impl<S: Source> Source for Spread<S> {
    type Batch = S::Batch;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.instances.iter_mut().try_for_each(|source| source.open(opening))
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, S::Batch>, Cause> {
        self.of(subtask).reader(subtask)
    }
}

impl<S: Replay<Position: Clone>> Replay for Spread<S> {
    type Position = Vec<S::Position>;

    fn resume(&mut self, positions: Vec<Self::Position>) -> Result<(), Cause> {
        self.instances.iter_mut().try_for_each(|source| source.resume(positions.concat()))
    }

    fn position(&self) -> Result<Self::Position, Cause> {
        self.instances.iter().map(S::position).collect()
    }
}

impl<S: Sink<i64>> Sink<i64> for Spread<S> {
    type Writer = S::Writer;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.resumed = checkpoint.number();
        self.instances.iter_mut().try_for_each(|sink| sink.resume(checkpoint))
    }

    fn open(&mut self) -> Result<(), Cause> {
        self.instances.iter_mut().try_for_each(S::open)
    }

    fn writer(&self, subtask: &Subtask) -> Result<S::Writer, Cause> {
        self.of(subtask).writer(subtask)
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        let committers = if checkpoint.number() == self.resumed { 1 } else { self.instances.len() };
        self.instances[..committers].iter().try_for_each(|sink| {
            sink.commit(checkpoint)?;
            if self.crashes && checkpoint.number() > self.resumed.max(1) {
                Err("the second process has crashed".into())
            } else {
                Ok(())
            }
        })
    }
}

#[test]
fn a_commit_that_only_some_processes_made_is_completed_by_another_number_of_them() {
    let broker = Broker::real();
    let (input, output, folder) = (broker.topic(4), broker.topic(2), Folder::new());
    let mut written = 0;
    let mut start = |processes: usize, parallelism: usize| {
        let source = Spread::over(processes, || input.source().json::<i64>());
        let (sink, seen) = (Spread::over(processes, || output.sink().json()), Seen::new());
        let sink = Spread { crashes: parallelism > 1, ..sink };
        let out = seen.clone();
        let job =
            dataflow! { #![checkpointed] #[name("in")] source -> inspect(|_| out.push(())) -> #[name("out")] sink; };
        let job = Running::with(job, folder.seldom(parallelism));
        for partition in 0..4 {
            input.write(partition, written..written + 10);
            written += 10;
        }
        seen.wait_for(40);
        // The earlier runs' records are complete, and this run has committed none.
        assert!(output.numbers().into_iter().eq(0..written - 40));
        (job, written - 40)
    };
    for (processes, parallelism) in [(3, 4), (2, 2), (4, 4), (2, 5)] {
        let (job, earlier) = start(processes, parallelism);
        job.ask_to_stop();
        assert_says(&job.failure(), &["the second process has crashed"]);
        let count = output.read().len() as i64;
        assert!((earlier + 10..earlier + 40).contains(&count), "{count} records, after {earlier}");
    }
    // One process has no subtask.
    start(2, 1).0.stop();
    assert!(output.numbers().into_iter().eq(0..200));
}
