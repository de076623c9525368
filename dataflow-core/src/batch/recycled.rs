//! A batch for records that own small strings, which keeps the allocator on its quick path.
//!
//! The usual allocators keep a few freed blocks for each thread, and are several times slower beyond those. A plain
//! `Vec` makes its sender allocate hundreds of strings in a row, and its receiver free as many, mostly of another thread.
//!
//! So the receiver of this batch gets a clone of each record, which it tends to drop before it takes the next. The
//! originals stay in the batch. Whoever fills it next drops one of them for each new record, and the memory of that
//! serves for the record after. In spite of the clone, a record crosses an edge in about half the time.

use super::wire::{Codec, ColumnWriter, WireFormat};
use super::{Batch, Duplicate, Inlined, Lend};
use crate::error::Cause;
use crate::prefetch::{prefetch_owned, prefetch_owned_to_write};

/// How many records before its turn the strings of one are fetched. They were last touched by another core.
const LOOKAHEAD: usize = 12;

/// A batch of owned records that are cheap to clone.
pub struct Recycled<T> {
    /// The batch's records, and then spent ones.
    slots: Vec<T>,
    len: usize,
}

impl<T> Default for Recycled<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), len: 0 }
    }
}

impl<T> Lend for Recycled<T> {
    type Record<'a> = T;
    type Owned = T;

    #[inline]
    fn keep(record: T) -> T {
        record
    }
}

impl<T: Clone> Batch for Recycled<T> {
    const WIDTH: usize = size_of::<T>();
    const IS_NUMERIC: bool = Vec::<T>::IS_NUMERIC;

    #[inline]
    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn push(&mut self, record: T) {
        self.slots.get(self.len + LOOKAHEAD).into_iter().for_each(prefetch_owned_to_write);
        match self.slots.get_mut(self.len) {
            Some(spent) => *spent = record,
            None => self.slots.push(record),
        }
        self.len += 1;
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        let mut records = self.slots[..self.len].iter();
        Inlined(
            #[inline(always)]
            move || {
                records.as_slice().get(LOOKAHEAD).into_iter().for_each(prefetch_owned);
                records.next().cloned()
            },
        )
    }

    #[inline]
    fn inspect(&mut self, look: impl FnMut(&Self::Record<'_>)) {
        self.slots[..self.len].iter().for_each(look);
    }

    /// Spent records are kept in proportion to the last use, so a batch that was once large does not hold them for ever.
    fn clear(&mut self) {
        if self.len > 0 {
            self.slots.truncate(2 * self.len);
        }
        self.len = 0;
    }
}

impl<T: Clone> Duplicate for Recycled<T> {
    #[inline]
    fn duplicate<'a>(record: &Self::Record<'a>) -> Self::Record<'a> {
        record.clone()
    }

    #[inline]
    fn lend(kept: &T) -> T {
        kept.clone()
    }
}

impl<T: Clone + serde::Serialize + serde::de::DeserializeOwned> WireFormat for Recycled<T> {
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        columns.values(&self.slots[..self.len])
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        self.slots.unpack::<C>(bytes)?;
        self.len = self.slots.len();
        Ok(())
    }
}
