//! Sources made of a user's iterator or function.

use std::marker::PhantomData;
use std::sync::Mutex;

use dataflow_runtime::{Cause, Feed, Intake, Polled, Reader, Source, Subtask};

use crate::lock;

/// The items of `iterable`, in order, from one subtask. The iterator may block.
pub fn elements<I: IntoIterator<Item: Send> + Send>(iterable: I) -> Elements<I> {
    Elements(TakenOnce::new(iterable))
}

/// The source that [`elements`] makes.
pub struct Elements<I>(TakenOnce<I>);

impl<I: IntoIterator<Item: Send> + Send> Source for Elements<I> {
    type Batch = Vec<I::Item>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let iterable = self.0.take()?;
        Ok(Reader::blocking(subtask, move |feed| emit_all(iterable, feed)))
    }
}

/// Each subtask reads the iterator that `make(subtask, parallelism)` gives it. If the iterator waits, add
/// [`blocking`](Generate::blocking).
pub fn generate<F, I>(make: F) -> Generate<F, I>
where
    F: Fn(usize, usize) -> I + Send + Sync,
    I: IntoIterator,
{
    Generate { make, iterable: PhantomData }
}

/// The source that [`generate`] makes.
pub struct Generate<F, I> {
    make: F,
    iterable: PhantomData<fn() -> I>,
}

impl<F, I> Generate<F, I> {
    /// Runs each iterator on a thread of its own, where it may wait without stalling the job.
    pub fn blocking(self) -> GenerateBlocking<F, I> {
        GenerateBlocking(self)
    }
}

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator> Source for Generate<F, I> {
    type Batch = Vec<I::Item>;
    const PARALLEL: bool = true;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let mut kept = Some((self.make)(subtask.index(), subtask.parallelism()).into_iter());
        Ok(Reader::polled(move |intake: &mut Intake<'_, Self::Batch>| {
            let wanted = intake.wanted();
            let batch = intake.batch();
            // On the stack, the iterator's state can stay in registers.
            if let Some(mut items) = kept.take() {
                batch.extend(items.by_ref().take(wanted));
                kept = Some(items);
            }
            Ok(if batch.len() < wanted { Polled::End } else { Polled::Records })
        }))
    }
}

/// The source that [`Generate::blocking`] makes.
pub struct GenerateBlocking<F, I>(Generate<F, I>);

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator<Item: Send>> Source for GenerateBlocking<F, I> {
    type Batch = Vec<I::Item>;
    const PARALLEL: bool = true;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let (make, index, parallelism) = (&self.0.make, subtask.index(), subtask.parallelism());
        Ok(Reader::blocking(subtask, move |feed| emit_all(make(index, parallelism), feed)))
    }
}

/// A function of your own, on one subtask, which sends records with `out.emit(record)?`. It may block. Once the job is
/// stopping, `out.is_stopping()` is true and `emit` fails.
pub fn source<T, F>(read: F) -> FromFunction<F, T>
where
    F: FnOnce(&Feed<Vec<T>>) -> Result<(), Cause> + Send,
    T: Send,
{
    FromFunction { read: TakenOnce::new(read), record: PhantomData }
}

/// The source that [`source`] makes.
pub struct FromFunction<F, T> {
    read: TakenOnce<F>,
    record: PhantomData<fn() -> T>,
}

impl<T: Send, F: FnOnce(&Feed<Vec<T>>) -> Result<(), Cause> + Send> Source for FromFunction<F, T> {
    type Batch = Vec<T>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        Ok(Reader::blocking(subtask, self.read.take()?))
    }
}

fn emit_all<T>(items: impl IntoIterator<Item = T>, feed: &Feed<Vec<T>>) -> Result<(), Cause> {
    Ok(items.into_iter().try_for_each(|item| feed.emit(item))?)
}

/// Holds a value for a source's only reader. It is `Sync` even if the value is not.
struct TakenOnce<T>(Mutex<Option<T>>);

impl<T> TakenOnce<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(Some(value)))
    }

    fn take(&self) -> Result<T, Cause> {
        Ok(lock(&self.0).take().ok_or("this source can be read only once")?)
    }
}
