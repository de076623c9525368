//! A sink that keeps its records in memory.

use std::mem;
use std::sync::{Arc, Mutex};

use dataflow_core::codec::{Exact, ExactRef};
use dataflow_core::{Cause, Checkpoint, Draft, Sink, Subtask, Writer};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::kept::KeptAs;
use crate::lock;

/// A sink that keeps its records, in the input's order. Give a clone to the job, and [`take`](Self::take) from the
/// original. A `&str` is kept as a `String`.
#[derive(Debug)]
pub struct Collected<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collected<T> {
    /// One with no records.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Removes the records that have arrived so far. The job may still be running.
    pub fn take(&self) -> Vec<T> {
        mem::take(&mut lock(&self.0))
    }
}

impl<T> Default for Collected<T> {
    fn default() -> Self {
        Self::new()
    }
}

/// The clone shares the same records.
impl<T> Clone for Collected<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<R: KeptAs<T>, T: Send> Sink<R> for Collected<T> {
    type Writer = Collector<T>;
    const PARALLEL: bool = false;

    fn writer(&self, _: &Subtask) -> Result<Self::Writer, Cause> {
        Ok(Collector::new(self))
    }
}

pub struct Collector<T> {
    unflushed: Vec<T>,
    collected: Collected<T>,
}

/// Records are handed in while they are still in the cache, after about so many bytes.
const UNFLUSHED: usize = 16 * 1024;

impl<T> Collector<T> {
    fn new(collected: &Collected<T>) -> Self {
        Self { unflushed: Vec::new(), collected: collected.clone() }
    }

    #[inline(never)]
    fn hand_in(&mut self) {
        lock(&self.collected.0).append(&mut self.unflushed);
    }
}

impl<R: KeptAs<T>, T> Writer<R> for Collector<T> {
    #[inline]
    fn write(&mut self, record: R) -> Result<(), Cause> {
        self.unflushed.push(record.keep());
        if size_of_val(self.unflushed.as_slice()) >= UNFLUSHED {
            self.hand_in();
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Cause> {
        self.hand_in();
        Ok(())
    }
}

/// The sink of a `collect()` in a checkpointed job. Nothing takes its records before the end, so all are saved.
#[derive(Debug)]
#[doc(hidden)]
pub struct SavedCollected<T>(Collected<T>);

impl<T> SavedCollected<T> {
    /// Saves the records of `collected`.
    pub fn new(collected: Collected<T>) -> Self {
        Self(collected)
    }
}

impl<R: KeptAs<T>, T: Serialize + DeserializeOwned + Send> Sink<R> for SavedCollected<T> {
    type Writer = SavingCollector<T>;
    const PARALLEL: bool = false;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        *lock(&self.0.0) = checkpoint.restore()?;
        Ok(())
    }

    fn check_resume(&mut self) -> Result<Option<String>, Cause> {
        Ok(Some(format!("goes on from the {} records that it had, and repeats none", lock(&self.0.0).len())))
    }

    fn writer(&self, _: &Subtask) -> Result<Self::Writer, Cause> {
        Ok(SavingCollector(Collector::new(&self.0)))
    }
}

pub struct SavingCollector<T>(Collector<T>);

impl<R: KeptAs<T>, T: Serialize + DeserializeOwned> Writer<R> for SavingCollector<T> {
    #[inline]
    fn write(&mut self, record: R) -> Result<(), Cause> {
        self.0.write(record)
    }

    fn flush(&mut self) -> Result<(), Cause> {
        Writer::<R>::flush(&mut self.0)
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        let out = draft.encoder();
        lock(&self.0.collected.0).iter().try_for_each(|record| out.put(&ExactRef(record)))?;
        out.expect::<Exact<T>>();
        Ok(())
    }
}
