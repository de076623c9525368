//! A batch whose records are decoded one at a time, as the next stage takes them.
//!
//! A record is then often dropped before the next is made, so its strings go back and forth in the allocator's cache for
//! the thread. That is several times quicker than making thousands of strings and then freeing them all. It also lets a
//! record borrow from the block that it was read from.
//!
//! 1. A poll *splits* its block into [`Rows`], which tells how many records there will be.
//! 2. If the next stage is on the same thread, its loop decodes each row in [`Batch::records`]. A row that fails ends
//!    the records early, and [`Batch::complete`] then gives the error.
//! 3. Otherwise the source's own task calls [`Batch::complete`], which decodes them all into an ordinary batch.

use std::marker::PhantomData;
use std::mem;

use dataflow_core::batch::wire::{Codec, ColumnWriter, WireFormat};
use dataflow_core::batch::{Duplicate, Inlined, SourceFailure};
use dataflow_core::panics::Blame;
use dataflow_core::{Batch, Cause, Lend, Meter, Opening};
use serde::Deserialize;

use super::record_type::{RecordOf, RecordType};
use crate::BadRecord;

/// The rows of a block, which have been found but not decoded.
pub trait Rows: Default + Send {
    /// Decodes each row in turn. `borrows` is [`RecordType::BORROWS`].
    fn decode<'de, T: Deserialize<'de>>(&'de mut self, borrows: bool)
    -> impl Iterator<Item = Result<T, Box<RowError>>>;
}

/// Why a row is not a record.
pub enum RowError {
    Bad(BadRecord),
    /// This fails the job even with `.keep_bad()`.
    Fatal(Cause),
}

/// The source that a batch is from.
#[derive(Clone, Default)]
pub struct Origin {
    node: usize,
    meter: Meter,
}

impl Origin {
    pub(crate) fn of(opening: &Opening) -> Self {
        Self { node: opening.node(), meter: opening.meter() }
    }
}

/// The records of type `T` in the rows `R`.
pub struct Undecoded<R, T: RecordType> {
    rows: R,
    /// How many rows are yet to be decoded. While there are any, `decoded` is empty.
    pending: usize,
    decoded: T::Batch,
    failure: Option<Cause>,
    origin: Option<Origin>,
    record: PhantomData<fn() -> T>,
}

impl<R: Rows, T: RecordType> Default for Undecoded<R, T> {
    fn default() -> Self {
        let (rows, decoded) = Default::default();
        Self { rows, pending: 0, decoded, failure: None, origin: None, record: PhantomData }
    }
}

impl<R: Rows, T: RecordType> Undecoded<R, T> {
    /// Adds the rows that `split` finds. It must replace any that `R` has, and say how many there now are.
    pub(crate) fn add(
        &mut self,
        origin: &Origin,
        split: impl FnOnce(&mut R) -> Result<usize, Cause>,
    ) -> Result<(), Cause> {
        self.origin.get_or_insert_with(|| origin.clone());
        self.complete().map_err(|failure| failure.cause)?;
        self.pending = split(&mut self.rows)?;
        if self.decoded.is_empty() { Ok(()) } else { self.complete().map_err(|failure| failure.cause) }
    }

    /// Adds the one row that `push` appends. `push` is told whether it is the first, and must then drop any that `R` has.
    #[cfg(feature = "kafka")]
    #[inline]
    pub(crate) fn add_one(&mut self, origin: &Origin, push: impl FnOnce(&mut R, bool)) -> Result<(), Cause> {
        if self.pending == 0 {
            return self.add(origin, |rows| {
                push(rows, true);
                Ok(1)
            });
        }
        push(&mut self.rows, false);
        self.pending += 1;
        Ok(())
    }
}

/// Adds the records of `rows` to `batch`, and says how many of them are bad.
pub(crate) fn decode_all<R: Rows, T: RecordType>(rows: &mut R, batch: &mut T::Batch) -> Result<u64, Cause> {
    let mut bad_records = 0;
    for row in rows.decode::<T::Value<'_>>(T::BORROWS) {
        batch.push(match row {
            Ok(record) => T::good(record),
            Err(error) => bad_record::<T>(*error).inspect(|_| bad_records += 1)?,
        });
    }
    Ok(bad_records)
}

#[cold]
fn bad_record<'de, T: RecordType>(error: RowError) -> Result<RecordOf<'de, T>, Cause> {
    match error {
        RowError::Bad(record) => Ok(T::bad(record)?),
        RowError::Fatal(cause) => Err(cause),
    }
}

impl<R, T: RecordType> Lend for Undecoded<R, T> {
    type Record<'a> = <T::Batch as Lend>::Record<'a>;
    type Owned = <T::Batch as Lend>::Owned;

    #[inline]
    fn keep(record: Self::Record<'_>) -> Self::Owned {
        T::Batch::keep(record)
    }
}

impl<R: Rows, T: RecordType> Batch for Undecoded<R, T> {
    /// The records are seldom in memory together, so a block may have more of them than a batch would.
    const WIDTH: usize = T::Batch::WIDTH / 4;

    #[inline]
    fn len(&self) -> usize {
        self.decoded.len() + self.pending
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.decoded.text_len()
    }

    #[inline]
    fn push(&mut self, record: Self::Record<'_>) {
        debug_assert_eq!(self.pending, 0, "a record would overtake the rows");
        self.decoded.push(record);
    }

    #[inline(always)]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        let Self { rows, pending, decoded, failure, origin, .. } = self;
        let node = origin.as_ref().map_or(0, |origin| origin.node);
        let mut rows = (mem::take(pending) > 0).then(|| rows.decode::<T::Value<'_>>(T::BORROWS));
        let mut decoded = decoded.records();
        Inlined(
            #[inline(always)]
            move || {
                let Some(rows) = rows.as_mut().filter(|_| failure.is_none()) else { return decoded.next() };
                let blame = Blame(node);
                let row = rows.next();
                blame.lift();
                match row? {
                    Ok(record) => Some(T::good(record)),
                    Err(error) => {
                        let record = bad_record::<T>(*error).map_err(|cause| *failure = Some(cause)).ok()?;
                        origin.iter().for_each(|origin| origin.meter.add_bad_records(1));
                        Some(record)
                    }
                }
            },
        )
    }

    #[inline]
    fn inspect(&mut self, look: impl FnMut(&Self::Record<'_>)) {
        self.decode_pending();
        self.decoded.inspect(look);
    }

    fn complete(&mut self) -> Result<(), SourceFailure> {
        self.decode_pending();
        let node = self.origin.as_ref().map_or(0, |origin| origin.node);
        self.failure.take().map_or(Ok(()), |cause| Err(SourceFailure { node, cause }))
    }

    fn clear(&mut self) {
        self.decoded.clear();
        self.pending = 0;
    }
}

impl<R: Rows, T: RecordType> Undecoded<R, T> {
    #[inline(never)]
    fn decode_pending(&mut self) {
        let (pending @ 1.., Some(origin)) = (mem::take(&mut self.pending), &self.origin) else { return };
        self.decoded.reserve(pending);
        let blame = Blame(origin.node);
        match decode_all::<R, T>(&mut self.rows, &mut self.decoded) {
            Ok(bad_records) => origin.meter.add_bad_records(bad_records),
            Err(cause) => self.failure = Some(cause),
        }
        blame.lift();
    }
}

impl<R, T: RecordType<Batch: Duplicate>> Duplicate for Undecoded<R, T> {
    #[inline]
    fn duplicate<'a>(record: &Self::Record<'a>) -> Self::Record<'a> {
        T::Batch::duplicate(record)
    }

    #[inline]
    fn lend(kept: &Self::Owned) -> Self::Record<'_> {
        T::Batch::lend(kept)
    }
}

/// A batch that leaves its thread is complete.
impl<R: Rows, T: RecordType<Batch: WireFormat>> WireFormat for Undecoded<R, T> {
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        self.decoded.pack(columns)
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        self.decoded.unpack::<C>(bytes)
    }
}
