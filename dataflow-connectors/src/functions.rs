//! Sources made of a user's iterator or function.

use std::any::type_name;
use std::marker::PhantomData;
use std::sync::Mutex;
use std::{array, iter, ops, slice, vec};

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
        if never_waits::<I::IntoIter>() {
            return Ok(polled(iterable.into_iter()));
        }
        Ok(Reader::blocking(subtask, move |feed| emit_all(iterable, feed)))
    }
}

/// Whether `I` is one of the standard iterators over memory. These need no thread of their own, which would cost a lock
/// for each item. No trait says so, and the names are only compared with one another.
fn never_waits<I>() -> bool {
    let known = [
        type_name::<vec::IntoIter<u8>>(),
        type_name::<array::IntoIter<u8, 0>>(),
        type_name::<slice::Iter<'_, u8>>(),
        type_name::<iter::Copied<slice::Iter<'_, u8>>>(),
        type_name::<iter::Cloned<slice::Iter<'_, u8>>>(),
        type_name::<ops::Range<u8>>(),
        type_name::<ops::RangeInclusive<u8>>(),
    ];
    known
        .iter()
        .filter_map(|name| name.rfind('<').map(|last| &name[..=last]))
        .any(|kind| type_name::<I>().starts_with(kind))
}

/// Reads an iterator on the worker's own thread.
fn polled<'a, I: Iterator + 'a>(items: I) -> Reader<'a, Vec<I::Item>> {
    let mut kept = Some(items);
    Reader::polled(move |intake: &mut Intake<'_, Vec<I::Item>>| {
        let wanted = intake.wanted();
        let batch = intake.batch();
        // On the stack, the iterator's state can stay in registers.
        if let Some(mut items) = kept.take() {
            batch.extend(items.by_ref().take(wanted));
            kept = Some(items);
        }
        Ok(if batch.len() < wanted { Polled::End } else { Polled::Records })
    })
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
        Ok(polled((self.make)(subtask.index(), subtask.parallelism()).into_iter()))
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

#[cfg(test)]
mod tests {
    use super::*;

    fn is_polled<I: IntoIterator>(_: I) -> bool {
        never_waits::<I::IntoIter>()
    }

    #[test]
    fn only_iterators_over_memory_run_on_the_worker() {
        assert!(
            is_polled(vec![String::new()]) && is_polled(["a"]) && is_polled([1].iter().copied()) && is_polled(0..3)
        );
        assert!(!is_polled((0..3).map(|n| n + 1)) && !is_polled(std::sync::mpsc::channel::<u8>().1));
        assert!(!is_polled([1].iter().chain(&[2]).copied()));
    }
}
