//! Buffers of records. Everything between two chains moves as a batch.

mod flat;
mod mixed;
mod recycled;
mod stamps;
mod text;
pub mod wire;

use std::mem::MaybeUninit;

pub use flat::{Borrowed, Flat, Flatten, NotKept, TextSpan, Unchanged};
pub use mixed::{Either, Mixed};
pub use recycled::Recycled;
pub use stamps::{Mark, Runs, Stamp, Stamps};
pub use text::{Text, TextPairs};

use crate::error::Cause;

/// Names the records of a batch, which may borrow from it.
///
/// This is apart from [`Batch`] because there it would need `where Self: 'a`, and a function over its records would
/// then need `'static` ones.
pub trait Lend {
    /// A record as functions see it.
    type Record<'a>;
    /// A record as whatever keeps one stores it.
    type Owned;

    /// Makes a record outlive its batch.
    fn keep(record: Self::Record<'_>) -> Self::Owned;
}

/// A buffer of records: `Vec<T>` for owned ones, [`Text`] for `&str`.
pub trait Batch: Lend + Default {
    /// The bytes that every record takes.
    const WIDTH: usize;

    /// Whether its records are a few plain numbers, over which a loop may gain from wider vector instructions.
    const IS_NUMERIC: bool = false;

    /// How many records there are.
    fn len(&self) -> usize;

    /// Whether there are none.
    fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of text held, over and above [`WIDTH`](Self::WIDTH) for each record.
    #[inline]
    fn text_len(&self) -> usize {
        0
    }

    /// Adds a record at the end.
    fn push(&mut self, record: Self::Record<'_>);

    /// Makes room for `records` calls of [`push_reserved`](Self::push_reserved).
    fn reserve(&mut self, _records: usize) {}

    /// Adds a record for which room was reserved. A loop that cannot grow its buffer can use vector instructions.
    #[inline]
    fn push_reserved(&mut self, record: Self::Record<'_>) {
        self.push(record);
    }

    /// Writes over the room for so many `records` in an empty batch that another core has read. That brings it to this
    /// core at once, where adding records would wait for each cache line in turn.
    fn warm(&mut self, _records: usize) {}

    /// Hands out the records in order. Call [`clear`](Self::clear) before using the batch again.
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>>;

    /// The batch as a vector of its records, if it is nothing more than that.
    #[doc(hidden)]
    #[inline(always)]
    fn as_vector(&mut self) -> Option<&mut Vec<Self::Owned>> {
        None
    }

    /// A record as that vector has it. [`Lend::keep`] would do the same, but does not compile for every other batch.
    #[doc(hidden)]
    fn into_element(_record: Self::Record<'_>) -> Self::Owned {
        unreachable!("the batch is no vector")
    }

    /// Shows each record to `look`, and keeps them all.
    fn inspect(&mut self, mut look: impl FnMut(&Self::Record<'_>)) {
        std::mem::take(self).records().for_each(|record| {
            look(&record);
            self.push(record);
        });
    }

    /// For a source's batch that decodes its records only as they are taken: decodes those that are left, and gives the
    /// error of any record that could not be decoded, now or before. The records after that one are not given.
    #[doc(hidden)]
    #[inline]
    fn complete(&mut self) -> Result<(), SourceFailure> {
        Ok(())
    }

    /// Empties the batch and keeps its memory.
    fn clear(&mut self);
}

/// An error of a source that was met in a later stage's task.
pub struct SourceFailure {
    /// The source.
    pub node: usize,
    /// What went wrong.
    pub cause: Cause,
}

/// As `iter::from_fn`, but sure to be inlined. Each call that a record is returned through copies it, and stalls.
pub struct Inlined<F>(pub F);

impl<T, F: FnMut() -> Option<T>> Iterator for Inlined<F> {
    type Item = T;

    #[inline(always)]
    fn next(&mut self) -> Option<T> {
        (self.0)()
    }
}

/// A batch whose records can be copied.
pub trait Duplicate: Lend {
    /// A copy of `record`.
    fn duplicate<'a>(record: &Self::Record<'a>) -> Self::Record<'a>;

    /// A copy of a kept record, as functions see it.
    fn lend(kept: &Self::Owned) -> Self::Record<'_>;
}

impl<T> Lend for Vec<T> {
    type Record<'a> = T;
    type Owned = T;

    #[inline]
    fn keep(record: T) -> T {
        record
    }
}

impl<T> Batch for Vec<T> {
    const WIDTH: usize = size_of::<T>();
    const IS_NUMERIC: bool = 0 < Self::WIDTH && Self::WIDTH <= 32 && !std::mem::needs_drop::<T>();

    #[inline]
    fn len(&self) -> usize {
        Vec::len(self)
    }

    #[inline]
    fn push(&mut self, record: T) {
        Vec::push(self, record);
    }

    fn reserve(&mut self, records: usize) {
        Vec::reserve(self, records);
    }

    #[inline]
    fn push_reserved(&mut self, record: T) {
        assert!(Vec::len(self) != self.capacity(), "no room was reserved for this record");
        Vec::push(self, record);
    }

    fn warm(&mut self, records: usize) {
        self.spare_capacity_mut().iter_mut().take(records).for_each(|spare| *spare = MaybeUninit::zeroed());
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        self.drain(..)
    }

    #[inline(always)]
    fn as_vector(&mut self) -> Option<&mut Vec<T>> {
        Some(self)
    }

    #[inline(always)]
    fn into_element(record: T) -> T {
        record
    }

    #[inline]
    fn inspect(&mut self, look: impl FnMut(&Self::Record<'_>)) {
        self.iter().for_each(look);
    }

    #[inline]
    fn clear(&mut self) {
        Vec::clear(self);
    }
}

impl<T: Clone> Duplicate for Vec<T> {
    #[inline]
    fn duplicate<'a>(record: &Self::Record<'a>) -> Self::Record<'a> {
        record.clone()
    }

    #[inline]
    fn lend(kept: &T) -> T {
        kept.clone()
    }
}

/// A batch this large and the one that it turns into fit in a core's cache together.
const BATCH_BYTES: usize = 64 * 1024;

/// When a batch is full.
#[derive(Clone, Copy)]
pub struct BatchLimit {
    /// The most records.
    pub records: usize,
    /// The most bytes of text.
    text: usize,
}

impl BatchLimit {
    /// The limit for batches of `B`, of at most `batch_size` records.
    pub fn of<B: Batch>(batch_size: usize) -> Self {
        Self { records: (BATCH_BYTES / B::WIDTH.max(1)).max(64).min(batch_size), text: 2 * BATCH_BYTES }
    }

    /// The limit for what so many batches hold.
    pub fn times(self, batches: usize) -> Self {
        Self { records: self.records.saturating_mul(batches), text: self.text * batches }
    }

    /// The limit for each of `parts` batches that together may hold what one does.
    pub fn shared_by(self, parts: usize) -> Self {
        Self { records: self.records.div_ceil(parts), text: self.text / parts }
    }

    /// Whether a batch is large enough to leave at the end of a step.
    pub fn is_near(self, batch: &impl Batch) -> bool {
        batch.len() > self.records / 2 || self.is_reached(batch)
    }

    /// Whether a batch is full.
    #[inline]
    pub fn is_reached(self, batch: &impl Batch) -> bool {
        batch.len() >= self.records || batch.text_len() > self.text
    }
}
