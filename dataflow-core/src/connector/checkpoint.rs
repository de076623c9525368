//! How a source or a sink takes part in checkpoints.

use std::any::type_name;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Source;
use crate::batch::Lend;
use crate::codec::{Data, Encoder, restore, values};
use crate::error::Cause;
use crate::kind::Kind;

/// Slow work of a checkpoint, which runs after the job has gone on and before the checkpoint is published.
pub type AsyncPhase = Box<dyn FnOnce() -> Result<(), Cause> + Send>;

/// A source that can go back to an earlier position, as every source of a `#![checkpointed]` job must.
///
/// The job calls [`resume`](Self::resume) before [`open`](Source::open), and [`position`](Self::position) at each
/// checkpoint. It remembers a source that has ended, and neither resumes nor opens that again.
#[diagnostic::on_unimplemented(
    message = "this source cannot read its records again, so a `#![checkpointed]` job could not resume from it",
    label = "cannot go back to a saved position",
    note = "files, Kafka, `range`, `elements` and `generate` can; sockets, `source(..)` and channels, even in `elements`, cannot",
    note = "`.at_most_once()` lets a socket, `source(..)`, `from_channel` or the like in, if a crash may lose its latest records",
    note = "a source of your own implements `dataflow::Replay`, and a generic one needs that bound"
)]
pub trait Replay: Source {
    /// How far it has read. Runs at other parallelisms, and later versions of your program, will load this.
    type Position: Serialize + DeserializeOwned;

    /// Says where to go on from, in every run that takes checkpoints. There is no position on the first run, and
    /// otherwise one for each process that read from this source.
    fn resume(&mut self, positions: Vec<Self::Position>) -> Result<(), Cause>;

    /// Where the readers of this process are. Each has ended, or has been [paused](super::Poll::pause). The job waits
    /// for the answer.
    fn position(&self) -> Result<Self::Position, Cause>;

    /// Says that a checkpoint with this position is durable, and that the sinks have committed it.
    fn acknowledge(&self, _position: Self::Position) -> Result<(), Cause> {
        Ok(())
    }

    /// Whether `--check-resume` is to [open](Source::open) it after [`resume`](Self::resume), so that the refusals of
    /// both are found. Opening must then change nothing and take no record, as the job itself may be running.
    fn opens_to_check(&self) -> bool {
        false
    }

    /// Where generated code is to say how the records can be hashed, if this source wants to know.
    #[doc(hidden)]
    fn record_hasher(&self) -> RecordHasher<<Self::Batch as Lend>::Owned> {
        RecordHasher::default()
    }

    /// What generated code names to hold a source to this trait, as with those in `dataflow::bounds`.
    #[doc(hidden)]
    fn check(_: &impl AsRef<Kind<Self>>)
    where
        Self: Sized,
    {
    }
}

/// A function that hashes a source's records, if their type offers any way to. Only generated code sees which traits
/// the type has. It sets the function once the whole job's types are known, which is before any reader is made.
pub struct RecordHasher<T>(Arc<OnceLock<Option<HashFn<T>>>>);

type HashFn<T> = fn(&T) -> u64;

impl<T> RecordHasher<T> {
    /// Sets the function for all the clones of this value.
    pub fn set(&self, hash: Option<HashFn<T>>) {
        self.0.get_or_init(|| hash);
    }

    /// The function, if there is one.
    pub fn get(&self) -> Option<HashFn<T>> {
        *self.0.get()?
    }
}

impl<T> Default for RecordHasher<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for RecordHasher<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// What one [`Writer`](super::Writer) adds to a checkpoint that is being taken.
pub struct Draft {
    number: u64,
    values: Encoder,
    /// The names of the types that have been put.
    types: Vec<&'static str>,
    async_phases: Vec<AsyncPhase>,
    is_savepoint: bool,
}

impl Draft {
    #[doc(hidden)]
    pub fn new(number: u64, values: Encoder) -> Self {
        Self { number, values, types: Vec::new(), async_phases: Vec::new(), is_savepoint: false }
    }

    #[doc(hidden)]
    pub fn for_savepoint(self, is_savepoint: bool) -> Self {
        Self { is_savepoint, ..self }
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Encoder, Vec<AsyncPhase>) {
        (self.values, self.async_phases)
    }

    #[doc(hidden)]
    pub fn encoder(&mut self) -> &mut Encoder {
        &mut self.values
    }

    /// See [`Checkpoint::number`].
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the checkpoint will be copied as a savepoint. A writer should then have the commit let out all that it
    /// holds, since a job that starts from the savepoint may not be able to reach that.
    pub fn is_savepoint(&self) -> bool {
        self.is_savepoint
    }

    /// Saves one more value, for [`Checkpoint::values`] to give back.
    pub fn put(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Cause> {
        let name = std::any::type_name_of_val(value);
        if !self.types.contains(&name) {
            self.types.push(name);
        }
        self.values.put(value)
    }

    /// Has the job fail, before the checkpoint is published, unless every value so far reads back unchanged as `T`.
    /// This is for a writer that saves its user's records, whose serde attributes may work one way only. The values
    /// are read after the job has gone on.
    pub fn verify<T: Serialize + DeserializeOwned>(&self) -> Result<(), Cause> {
        if self.types.iter().all(|name| name.trim_start_matches('&') == type_name::<T>()) {
            self.values.expect::<T>();
        } else {
            self.values.expect_converted::<T>();
        }
        Ok(())
    }

    /// Puts off slow work, such as syncing a file, until the job goes on. The checkpoint counts only once that is done.
    pub fn before_publishing(&mut self, work: impl FnOnce() -> Result<(), Cause> + Send + 'static) {
        self.async_phases.push(Box::new(work));
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Draft").field("number", &self.number).finish_non_exhaustive()
    }
}

/// What the writers of one [`Sink`](super::Sink) saved in a checkpoint that is durable.
pub struct Checkpoint<'a> {
    number: u64,
    job_id: &'a str,
    parts: Vec<&'a [u8]>,
    is_superseded: bool,
    is_inherited: bool,
}

impl<'a> Checkpoint<'a> {
    #[doc(hidden)]
    pub fn new(number: u64, job_id: &'a str, parts: Vec<&'a [u8]>, is_superseded: bool) -> Self {
        Self { number, job_id, parts, is_superseded, is_inherited: false }
    }

    #[doc(hidden)]
    pub fn inherited(self, is_inherited: bool) -> Self {
        Self { is_inherited, ..self }
    }

    /// Checkpoints count up from 1 over all runs, and a job that has none yet resumes from number 0. The number of a
    /// durable checkpoint is never used again under one [`job_id`](Self::job_id), so a job that has gone back to an
    /// older checkpoint leaves a gap. The number of one that a crash kept from becoming durable is used again.
    ///
    /// In a run without checkpoints, each commit has a number of its own, which is above those of earlier runs.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the job has gone back to this checkpoint from a later one. A sink may then find that it has already let
    /// out records which this checkpoint still holds back.
    pub fn is_superseded(&self) -> bool {
        self.is_superseded
    }

    /// Whether this is another job's checkpoint, which a new job starts from by `--from`. The other job may still be
    /// running, so a sink should leave its files and transactions alone. Such a checkpoint is also
    /// [superseded](Self::is_superseded).
    ///
    /// Its [`job_id`](Self::job_id) is the new job's in [`resume`](super::Sink::resume). In the
    /// [`commit`](super::Sink::commit) that follows it is the other job's, so a sink that has seen that commit skips it.
    pub fn is_inherited(&self) -> bool {
        self.is_inherited
    }

    /// Sixteen hexadecimal digits that are the same in every run on one checkpoint folder, and in no other job.
    pub fn job_id(&self) -> &'a str {
        self.job_id
    }

    /// The values that were [put](Draft::put), in the order of their subtasks. Stop at the first error.
    pub fn values<T: DeserializeOwned>(&self) -> impl Iterator<Item = Result<T, Cause>> {
        self.parts.iter().flat_map(|part| values(part))
    }

    /// Whether no value was put.
    pub(super) fn is_empty(&self) -> bool {
        self.parts.iter().all(|part| part.is_empty())
    }

    /// All the values, unless `T` has changed in a way that would lose some of them.
    #[doc(hidden)]
    pub fn restore<T: Data>(&self) -> Result<Vec<T>, Cause> {
        let mut all = Vec::new();
        for &part in &self.parts {
            restore(part, [part], |value| {
                all.push(value);
                Ok(())
            })?;
        }
        Ok(all)
    }
}

impl fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint").field("number", &self.number).field("job_id", &self.job_id).finish_non_exhaustive()
    }
}
