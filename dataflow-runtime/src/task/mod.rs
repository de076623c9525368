//! A task is one subtask of one chain: a state machine that a worker gives turns to.
//!
//! There are four kinds. A `source` task polls a reader. A `stream` task reads messages, and hands their records to a
//! generated `chain`, a `sink` or the tail of a loop. An `asynchronous` task runs the futures of a `map_async`. The head
//! of an `iteration` sends records round a loop.

#[cfg(feature = "async")]
mod asynchronous;
mod chain;
mod input;
mod iteration;
mod pace;
mod reader;
mod silence;
mod sink;
mod source;
mod split_queue;
mod stream;

use std::sync::atomic::Ordering::SeqCst;

use dataflow_core::codec::Encoder;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::{Cause, Checkpoint, Ending};
use dataflow_state::snapshot::{StateError, StateVisitor, WorkerSnapshot};

#[cfg(feature = "async")]
pub(crate) use self::asynchronous::{AsyncFactory, AsyncSettings};
#[cfg(feature = "async")]
pub use self::asynchronous::{Enter, Request};
pub(crate) use self::chain::ChainFactory;
pub use self::chain::Step;
pub use self::iteration::Feedback;
pub(crate) use self::iteration::{HeadFactory, TailFactory};
pub(crate) use self::reader::{EndedSourceFactory, ReplayFactory, SourceFactory};
pub(crate) use self::silence::SilenceReports;
pub(crate) use self::sink::SinkFactory;
use crate::context::{TaskContext, TaskState};
use crate::exchange::{Exchanges, Inbox, Signal};
use crate::job::JobState;
use crate::restored::Restored;

pub(crate) trait Task {
    /// Does a bounded amount of work, and says whether there was any.
    fn work(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt>;

    /// Sends on whatever it has buffered.
    fn flush(&mut self, _: &TaskContext<'_>) -> Flow {
        Ok(())
    }

    /// Adds what it keeps to a checkpoint, while it is paused or after its end.
    fn save(&mut self, _: &mut WorkerSnapshot, _: &TaskContext<'_>) -> Flow {
        Ok(())
    }

    /// Leads a visitor to each of its stores.
    fn visit_stores(&mut self, _: &mut StateVisitor<'_>) -> Result<(), StateError> {
        Ok(())
    }

    /// Takes up what an earlier run saved, before its first turn.
    fn restore(&mut self, _: &Restored, _: &TaskContext<'_>) -> Flow {
        Ok(())
    }
}

/// Makes the tasks of one chain. The factory of a source or a sink also takes the calls that are for the whole
/// connector and not for one subtask, such as `commit`.
pub(crate) trait TaskFactory: Sync {
    /// Makes one task, on its worker's thread.
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt>;

    /// Loads what one subtask would resume from, and drops it again.
    fn try_loading(&self, _: &Restored, _: &TaskState) -> Flow {
        Ok(())
    }

    /// See [`Sink::needs_whole_input`](dataflow_core::Sink::needs_whole_input).
    fn needs_whole_input(&self) -> bool {
        false
    }

    /// See [`Sink::leftovers`](dataflow_core::Sink::leftovers).
    fn leftovers(&self) -> Option<String> {
        None
    }

    /// See [`Sink::publish`](dataflow_core::Sink::publish).
    fn publish(&self) -> Result<(), Cause> {
        Ok(())
    }

    /// See [`Sink::commit`](dataflow_core::Sink::commit).
    fn commit(&self, _: &Checkpoint<'_>) -> Result<(), Cause> {
        Ok(())
    }

    /// See [`Replay::position`](dataflow_core::Replay::position).
    fn save_position(&self, _: &mut Encoder) -> Result<(), Cause> {
        Ok(())
    }

    /// See [`Replay::acknowledge`](dataflow_core::Replay::acknowledge).
    fn acknowledge(&self, _: &Checkpoint<'_>) -> Result<(), Cause> {
        Ok(())
    }

    /// See [`Source::close`](dataflow_core::Source::close).
    fn close(&self) -> Result<(), Cause> {
        Ok(())
    }
}

/// The factories of a job, each with its chain.
pub(crate) type Factories<'a> = [(usize, Box<dyn TaskFactory + 'a>)];

/// Starts a thread that the job's end waits for.
pub(crate) type SpawnThread<'b> = dyn Fn(Box<dyn FnOnce() + Send + 'b>) -> std::io::Result<()> + Sync + 'b;

/// What a factory builds its tasks on.
pub(crate) struct Environment<'b> {
    pub job: &'b JobState,
    pub exchanges: &'b Exchanges,
    pub silences: &'b SilenceReports,
    pub spawn: Box<SpawnThread<'b>>,
}

impl<'b> Environment<'b> {
    fn inbox(&self, task: &TaskState) -> Inbox<'b> {
        Inbox::new(self.job.graph(), self.exchanges, task)
    }
}

/// Records that `task` has passed on `signal`, and whether all that it wrote before that is published.
fn note_passed(task: &TaskState, signal: Signal, is_published: bool) {
    let barrier = match signal {
        Signal::Barrier(barrier) => {
            task.checkpoint.set(task.checkpoint.get().max(barrier.checkpoint));
            barrier.number
        }
        Signal::CaughtUp | Signal::BlocksEnded | Signal::Probe(_) => return,
        Signal::End(ending) => {
            task.is_finished.set(true);
            if let Some(mut readings) = task.readings() {
                readings.has_ended = true;
            }
            if ending == Ending::Stopped {
                return;
            }
            u64::MAX
        }
    };
    task.counters.passed.store(barrier, SeqCst);
    if is_published {
        task.counters.published.store(barrier, SeqCst);
    }
    task.job.notifier.share_status();
}
