//! The traits of a sink.

use std::path::PathBuf;
use std::time::Instant;

use super::{AddToChunk, BoxSink, Checkpoint, Chunk, Draft};
use crate::error::Cause;
use crate::subtask::Subtask;

/// Where records of type `T` go. An expression of such a type can end a pipeline.
///
/// The job calls [`open`](Self::open) once, after it has opened its sources, then [`writer`](Self::writer) on the
/// thread of each subtask.
///
/// In a job that takes checkpoints, a sink sees again the records that followed the last one before a crash. To write
/// each exactly once, hold them back in [`Writer::prepare`] and let them out in [`commit`](Self::commit). A run without
/// checkpoints calls both too, for one writer at a time: at the checkpoint interval, and when the writer has finished.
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

    /// Whether a parallel sink needs the input's order too. Where that order has been kept, subtask 0 then gets all the
    /// records, unless the sink has a `#[parallelism]` or a partitioner. After a `key_by`, all subtasks still write.
    const KEEPS_ORDER: bool = false;

    /// Called before [`open`](Self::open) in every run that takes checkpoints, with the one that it starts from. It must
    /// change nothing outside the sink: the job may still be refused, and one that had finished calls nothing else.
    fn resume(&mut self, _checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        Ok(())
    }

    /// Called after [`resume`](Self::resume) by `--check-resume`, which opens no sink, and before a job starts from an
    /// [inherited](Checkpoint::is_inherited) checkpoint. It must change nothing outside the sink, and should fail if
    /// [`open`](Self::open) would refuse the checkpoint.
    ///
    /// For an inherited one it may say what the sink will repeat, in words that follow the sink's name. Otherwise the
    /// job says that it repeats what the earlier job wrote after that checkpoint.
    fn check_resume(&mut self) -> Result<Option<String>, Cause> {
        Ok(None)
    }

    /// Lets out what the writers of this process [prepared](Writer::prepare), now that the checkpoint is durable. The
    /// writers go on meanwhile.
    ///
    /// A crash may come before, during or after this. So a run that resumes calls it again before any record flows,
    /// with the values of all the earlier run's writers, and doing it twice must do no harm.
    fn commit(&self, _checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        Ok(())
    }

    /// Checks the destination, so that a mistake fails the job before any record flows.
    fn open(&mut self) -> Result<(), Cause> {
        Ok(())
    }

    /// Makes the writer of one subtask.
    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause>;

    /// Called when the whole job has ended without a failure, and with all its input if the sink
    /// [needs that](Self::needs_whole_input). A writer finishes when its own input ends, and the job may still fail later.
    ///
    /// With checkpoints it follows the last [`commit`](Self::commit), and only if the input is complete. After a crash
    /// around it, the next run gives the writers no record, and commits and publishes again.
    fn publish(&self) -> Result<(), Cause> {
        Ok(())
    }

    /// Whether its output would pass for complete when it is not. Stopping the job is then an error.
    fn needs_whole_input(&self) -> bool {
        false
    }

    /// Whether its writers need [`on_watermark`](Writer::on_watermark). The job is refused if they would not get it.
    #[doc(hidden)]
    fn needs_watermarks(&self) -> bool {
        false
    }

    /// The file that it writes, so that the job's sources do not read it. For a sink that writes many files into one
    /// folder, the last part of the path is a glob with a `*`, as in `out/part-*.csv`.
    fn output_path(&self) -> Option<PathBuf> {
        None
    }

    /// What a job that failed or was stopped leaves behind here, as a sentence for its error.
    fn leftovers(&self) -> Option<String> {
        None
    }

    /// Whether it does nothing with its records, so that the job need not encode them.
    #[doc(hidden)]
    fn discards(&self) -> bool {
        false
    }

    /// Hides its type, so that a program can choose among sinks of several kinds at run time.
    fn boxed(self) -> BoxSink<T>
    where
        Self: Sized + 'static,
        T: 'static,
    {
        BoxSink::new(self)
    }
}

/// Adds a record's bytes to a buffer.
pub(super) type Encoder<T> = fn(&T, &mut Vec<u8>) -> Result<(), Cause>;

/// One subtask of a [`Sink`]. If the job fails, it is dropped without a call of [`finish`](Self::finish).
pub trait Writer<T> {
    /// Takes a record. Returning [`Stopping`](crate::Stopping) as the cause ends the job at once, as a stopped one.
    fn write(&mut self, record: T) -> Result<(), Cause>;

    /// Takes the records of a batch.
    #[doc(hidden)]
    #[inline]
    fn write_all(&mut self, mut records: impl Iterator<Item = T>) -> Result<(), Cause> {
        records.try_for_each(|record| self.write(record))
    }

    /// Whether to call [`look`](Self::look) in place of [`write`](Self::write). Records that own memory are then dropped
    /// by the thread that made them, which is much quicker.
    const ONLY_LOOKS: bool = false;

    /// Takes a record that it need not own.
    fn look(&mut self, _record: &T) -> Result<(), Cause> {
        Err("a writer that sets `ONLY_LOOKS` must implement `look`".into())
    }

    /// For a writer that [only looks](Self::ONLY_LOOKS), and whose bytes for a record depend on nothing else. The threads
    /// that make the records then encode them, and it gets [`write_encoded`](Self::write_encoded). It still gets `look`
    /// for a record on which that fails, that comes from another process, or whose batch is very large.
    const ENCODE: Option<Encoder<T>> = None;

    /// Takes what [`ENCODE`](Self::ENCODE) made of the next so many `records`.
    fn write_encoded(&mut self, _bytes: &[u8], _records: usize) -> Result<(), Cause> {
        Err("a writer that sets `ENCODE` must implement `write_encoded`".into())
    }

    /// As [`ENCODE`](Self::ENCODE), for the one writer of a sink that is not parallel, if its encoding depends on its
    /// first record or gives something other than bytes.
    #[doc(hidden)]
    const ADD_TO_CHUNK: Option<AddToChunk<T>> = None;

    /// An empty chunk, once the writer knows what its chunks are like. Until then it gets every record by `look`.
    #[doc(hidden)]
    fn new_chunk(&self) -> Option<Box<dyn Chunk>> {
        None
    }

    /// Takes the next so many `records`, which are in the chunk.
    #[doc(hidden)]
    fn write_chunk(&mut self, _chunk: &mut dyn Chunk, _records: usize) -> Result<(), Cause> {
        Err("a writer that makes chunks must implement `write_chunk`".into())
    }

    /// Takes the watermark that follows the records so far. Only a sink whose text has a `.success_at(..)` gets any, since
    /// times would slow down the edge to every other sink.
    #[doc(hidden)]
    fn on_watermark(&mut self, _watermark: i64) -> Result<(), Cause> {
        Ok(())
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

    /// The first phase of a checkpoint, after a [`flush`](Self::flush): saves what [`Sink::commit`] and a later run
    /// will need. The job waits for it. It is called at every checkpoint, those after [`finish`](Self::finish) too.
    fn prepare(&mut self, _draft: &mut Draft) -> Result<(), Cause> {
        Ok(())
    }

    /// Called once, after the last record and a last [`flush`](Self::flush).
    fn finish(&mut self, _ending: Ending) -> Result<(), Cause> {
        Ok(())
    }
}

/// Why a stream has no more records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Ending {
    /// Its input is complete, or the job was drained.
    Finished,
    /// The job was stopped part of the way through.
    Stopped,
}
