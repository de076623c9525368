//! A source made of a user's function.

use std::marker::PhantomData;
use std::sync::Mutex;

use dataflow_core::{Cause, Feed, Reader, Source, Subtask};

use crate::{AtMostOnce, lock};

/// A function of your own, on one subtask, which sends records with `out.emit(record)?`. It may block. Once the job is
/// stopping, `out.is_stopping()` is true and `emit` fails. [`Feed::emit_with`] sends many records at once.
pub fn source<T, F>(read: F) -> FromFunction<F, T>
where
    F: FnOnce(&Feed<Vec<T>>) -> Result<(), Cause> + Send,
    T: Send,
{
    FromFunction { read: TakeOnce::new(read), record: PhantomData }
}

/// The source that [`source`] makes.
pub struct FromFunction<F, T> {
    read: TakeOnce<F>,
    record: PhantomData<fn() -> T>,
}

impl<F, T> FromFunction<F, T> {
    /// Lets it into a `#![checkpointed]` job. See [`AtMostOnce`].
    pub fn at_most_once(self) -> AtMostOnce<Self> {
        AtMostOnce::new(self)
    }
}

impl<T: Send, F: FnOnce(&Feed<Vec<T>>) -> Result<(), Cause> + Send> Source for FromFunction<F, T> {
    type Batch = Vec<T>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        Ok(Reader::blocking(subtask, self.read.take()?))
    }
}

/// Holds a value for a source's only reader. It is `Sync` even if the value is not.
pub(crate) struct TakeOnce<T>(Mutex<Option<T>>);

impl<T> TakeOnce<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(Some(value)))
    }

    pub fn take(&self) -> Result<T, Cause> {
        Ok(lock(&self.0).take().ok_or("this source can be read only once")?)
    }
}
