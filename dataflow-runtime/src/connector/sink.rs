//! The traits of a sink.

use std::time::Instant;

use super::Subtask;
use crate::Cause;

/// Where records of type `T` go. An expression of such a type can end a pipeline.
///
/// The job calls [`open`](Self::open) once, after it has opened its sources, then [`writer`](Self::writer) on the
/// thread of each subtask.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink for records of type `{T}`",
    label = "a pipeline must end in a sink",
    note = "end it with `print()`, `for_each(..)`, `discard()` or another sink that takes `{T}`"
)]
pub trait Sink<T>: Send + Sync {
    /// What one subtask writes with.
    type Writer: Writer<T>;

    /// Whether it can run as more than one subtask. One that cannot gets its records in the input's order.
    const PARALLEL: bool = true;

    /// Checks the destination, so that a mistake fails the job before any record flows.
    fn open(&mut self) -> Result<(), Cause> {
        Ok(())
    }

    /// Makes the writer of one subtask.
    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause>;

    /// Called when the whole job has ended without a failure, and with all its input if the sink
    /// [needs that](Self::needs_whole_input). A writer finishes when its own input ends, and the job may still fail later.
    fn publish(&self) -> Result<(), Cause> {
        Ok(())
    }

    /// Whether its output would pass for complete when it is not. Stopping the job is then an error.
    fn needs_whole_input(&self) -> bool {
        false
    }

    /// What a job that failed or was stopped leaves behind here, as a sentence for its error.
    fn leftovers(&self) -> Option<String> {
        None
    }
}

/// One subtask of a [`Sink`]. If the job fails, it is dropped without a call of [`finish`](Self::finish).
pub trait Writer<T> {
    /// Takes a record. Returning [`Stopping`](crate::Stopping) as the cause ends the job at once, as a stopped one.
    fn write(&mut self, record: T) -> Result<(), Cause>;

    /// Whether to call [`look`](Self::look) in place of [`write`](Self::write). Records that own memory are then dropped
    /// by the thread that made them, which is much quicker.
    const ONLY_LOOKS: bool = false;

    /// Takes a record that it need not own.
    fn look(&mut self, _record: &T) -> Result<(), Cause> {
        Err("a writer that sets `ONLY_LOOKS` must implement `look`".into())
    }

    /// Passes on what it has buffered. Called whenever the worker has nothing else to do, and every few milliseconds
    /// under load.
    fn flush(&mut self) -> Result<(), Cause> {
        Ok(())
    }

    /// When to call [`flush`](Self::flush) even if no record has come.
    fn next_flush(&self) -> Option<Instant> {
        None
    }

    /// How many of the latest records a crash would still lose. Sources commit their positions only up to these.
    fn unpublished(&self) -> u64 {
        0
    }

    /// Called once, after the last record and a last [`flush`](Self::flush).
    fn finish(&mut self, _ending: Ending) -> Result<(), Cause> {
        Ok(())
    }
}

/// Why a stream has no more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its input is complete, or the job was drained.
    Finished,
    /// The job was stopped part of the way through.
    Stopped,
}
