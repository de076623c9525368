//! One subtask's view of its job.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, thread};

use crate::error::Halt;
use crate::exec::{Control, lock};
use crate::{Cause, Stopping};

/// Short beside a commit, which is what a writer waits for.
const LOOK_AGAIN: Duration = Duration::from_millis(1);

/// One of the parallel instances of a source, operator or sink, and its handle on the running job.
#[derive(Clone)]
pub struct Subtask {
    pub(crate) index: usize,
    pub(crate) parallelism: usize,
    /// The plan's node that answers for a failure.
    pub(crate) node: usize,
    pub(crate) job: Arc<Control>,
}

impl Subtask {
    /// Its number, counted from 0.
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// How many there are.
    #[inline]
    pub fn parallelism(&self) -> usize {
        self.parallelism
    }

    /// Has its reader polled again soon. Any thread may call this.
    pub fn wake(&self) {
        self.job.wake(self.index);
    }

    /// Whether sources are to read no more, because the job has been stopped or drained, or has failed.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.job.is_stopping()
    }

    /// Whether the job has been drained, and not stopped.
    pub fn is_draining(&self) -> bool {
        self.job.ending() == Some(crate::Ending::Finished)
    }

    /// Whether the job has failed, so that a writer should give up waiting.
    pub fn is_cancelled(&self) -> bool {
        self.job.check().is_err()
    }

    /// Stops the job, as [`Handle::stop`](crate::Handle::stop) does.
    pub fn stop_job(&self) {
        self.job.stop();
    }

    /// Has every source of the job put a barrier behind the records that it has read, and returns the barrier's
    /// number. Numbers count up from 1.
    pub fn request_barrier(&self) -> u64 {
        self.job.request_barrier()
    }

    /// The latest barrier such that every record before it has been through the whole job.
    pub fn passed_barrier(&self) -> u64 {
        self.job.passed_barrier()
    }

    /// The latest barrier such that the sinks have published all that came of the records before it. In a job that
    /// holds records back, as windows, joins and timers do, it stays 0.
    pub fn published_barrier(&self) -> u64 {
        self.job.published_barrier()
    }

    /// The [`output_path`](crate::Sink::output_path) of each sink of the job, and `FOLDER/*` for its checkpoints.
    pub fn output_paths(&self) -> Vec<PathBuf> {
        let checkpoints = self.job.options.checkpoint_dir.iter().map(|folder| folder.join("*"));
        lock(&self.job.output_paths).iter().cloned().chain(checkpoints).collect()
    }

    /// Whether this run has a checkpoint folder.
    pub fn takes_checkpoints(&self) -> bool {
        self.job.options.checkpoint_dir.is_some()
    }

    /// Has a checkpoint taken without waiting for the interval, if the job takes any.
    pub fn request_checkpoint(&self) {
        self.job.checkpoints.want();
    }

    /// Unless the sources are paused for a checkpoint, asks for one and waits until it has begun, which is after the sinks
    /// have committed the last. A [`Writer`](crate::Writer) that is full holds the job back by calling this for each
    /// record: until its next [`prepare`](crate::Writer::prepare), it then gets only what comes of records already read.
    pub fn await_checkpoint(&self) -> Result<(), Stopping> {
        // None can be released without this worker, so none is missed between two looks.
        while self.takes_checkpoints() && self.job.checkpoints.requested() == self.job.checkpoints.released() {
            self.job.check().map_err(|Halt| Stopping)?;
            self.request_checkpoint();
            thread::sleep(LOOK_AGAIN);
        }
        Ok(())
    }

    #[cold]
    pub(crate) fn fail(&self, cause: impl Into<Cause>) -> Halt {
        self.job.fail(self.node, Some(self.index), cause.into())
    }
}

impl fmt::Debug for Subtask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "subtask {} of {}", self.index, self.parallelism)
    }
}
