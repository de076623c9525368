//! A sink that writes to any transactional store exactly once, through one function.
//!
//! 1. The writer holds its records back. At a checkpoint it saves them as one batch, under a new random id.
//! 2. When the checkpoint is durable, the function gets the batch.
//! 3. A run that resumes gives the function the saved batch again, with the same id.
//!
//! The id is not made of the checkpoint's number. Two sinks of one job share that number, and a restored copy of the
//! folder uses it again for other records, so a store that skips a number which it has seen could lose a batch.

use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::{fmt, mem};

use dataflow_core::random::unique_id;
use dataflow_core::{Cause, Checkpoint, Draft, Sink, Subtask, Writer};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::kept::KeptAs;
use crate::lock;

const BATCH_SIZE: usize = 100_000;

/// Writes to any store that has transactions, exactly once if the job takes checkpoints.
///
/// `write` gets an id and a batch of records. In one transaction it must store both, unless the store has that id
/// already. After a crash it may get the latest batch again, under the same id. An id is 32 hexadecimal digits.
///
/// Batches come one at a time, in the input's order, and none is empty. An error fails the job.
pub fn transactional<T, F>(write: F) -> Transactional<T, F>
where
    F: FnMut(&str, &[T]) -> Result<(), Cause> + Send,
    T: Serialize + DeserializeOwned,
{
    Transactional { write: Arc::new(Mutex::new(write)), batch_size: BATCH_SIZE, record: PhantomData }
}

/// The sink that [`transactional`] makes.
#[must_use = "a sink does nothing until it ends a pipeline"]
pub struct Transactional<T, F> {
    write: Arc<Mutex<F>>,
    batch_size: usize,
    record: PhantomData<fn(T)>,
}

/// It is part of the checkpoint format.
#[derive(Serialize, Deserialize)]
struct SavedBatch<T> {
    id: String,
    records: Vec<T>,
}

impl<T, F> Transactional<T, F> {
    /// Ends a batch before the checkpoint interval is over, once it has so many records. The default is 100,000. With
    /// checkpoints, the records that are under way at that moment still join the batch.
    pub fn batch_size(mut self, records: usize) -> Self {
        self.batch_size = records;
        self
    }
}

impl<T, F> fmt::Debug for Transactional<T, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transactional").field("batch_size", &self.batch_size).finish_non_exhaustive()
    }
}

// An error that lists the sinks should name the everyday ones.
#[diagnostic::do_not_recommend]
impl<R: KeptAs<T>, T, F> Sink<R> for Transactional<T, F>
where
    F: FnMut(&str, &[T]) -> Result<(), Cause> + Send,
    T: Serialize + DeserializeOwned,
{
    type Writer = BatchWriter<T, F>;

    const PARALLEL: bool = false;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        // This refuses a record type that has changed too much, before the job has any output.
        checkpoint.restore::<SavedBatch<T>>().map(drop)
    }

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        let write = Arc::clone(&self.write);
        Ok(BatchWriter { write, batch_size: self.batch_size, records: Vec::new(), subtask: subtask.clone() })
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        checkpoint.values().try_for_each(|batch| {
            let SavedBatch { id, records } = batch?;
            lock(&self.write)(&id, &records)
        })
    }
}

/// The one subtask of a [`Transactional`].
pub struct BatchWriter<T, F> {
    write: Arc<Mutex<F>>,
    batch_size: usize,
    records: Vec<T>,
    subtask: Subtask,
}

impl<R: KeptAs<T>, T, F> Writer<R> for BatchWriter<T, F>
where
    F: FnMut(&str, &[T]) -> Result<(), Cause>,
    T: Serialize + DeserializeOwned,
{
    fn write(&mut self, record: R) -> Result<(), Cause> {
        self.records.push(record.keep());
        if self.records.len() < self.batch_size {
            Ok(())
        } else if self.subtask.takes_checkpoints() {
            Ok(self.subtask.await_checkpoint()?)
        } else {
            lock(&self.write)(&unique_id(), &mem::take(&mut self.records))
        }
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        if self.records.is_empty() {
            return Ok(());
        }
        draft.put(&SavedBatch { id: unique_id(), records: mem::take(&mut self.records) })?;
        draft.verify::<SavedBatch<T>>()
    }
}
