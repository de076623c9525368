//! Batches as bytes, for an edge between two processes. A batch is written as one column after another.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Batch, Mark, Stamps};
use crate::error::Cause;

/// Turns one column of an edge's batches into bytes. Each sender has one for each column.
pub trait Codec: Default + 'static {
    /// Adds the values to `out`.
    fn encode<T: Serialize + DeserializeOwned>(&mut self, values: &[T], out: &mut Vec<u8>) -> Result<(), Cause>;

    /// Reads what one call of [`encode`](Self::encode) wrote.
    fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, Cause>;
}

/// A batch that can go to another process.
pub trait WireFormat: Batch {
    /// Writes its columns.
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause>;

    /// Fills an empty batch from the front of `bytes`.
    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause>;
}

/// Where a batch writes its columns.
pub struct ColumnWriter<'p, C> {
    out: &'p mut Vec<u8>,
    /// One for each column of values, because a codec remembers what it has learnt about them.
    codecs: &'p mut Vec<C>,
    column: usize,
}

impl<'p, C: Codec> ColumnWriter<'p, C> {
    /// Starts a batch at the end of `out`. A sender passes the same `codecs` for each batch of an edge.
    pub fn new(out: &'p mut Vec<u8>, codecs: &'p mut Vec<C>) -> Self {
        Self { out, codecs, column: 0 }
    }

    /// Writes a column for [`take_values`].
    pub(crate) fn values<T: Serialize + DeserializeOwned>(&mut self, values: &[T]) -> Result<(), Cause> {
        if self.column == self.codecs.len() {
            self.codecs.push(C::default());
        }
        self.column += 1;
        let codec = &mut self.codecs[self.column - 1];
        with_length(self.out, |out| codec.encode(values, out))
    }

    /// Writes a column for [`take_bytes`].
    pub(crate) fn bytes(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        with_length(self.out, fill);
    }
}

/// Puts the number of bytes that `fill` adds in front of them.
fn with_length<R>(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    let start = out.len() + size_of::<u64>();
    out.resize(start, 0);
    let result = fill(out);
    let len = (out.len() - start) as u64;
    out[start - size_of::<u64>()..start].copy_from_slice(&len.to_le_bytes());
    result
}

/// Takes a column of values off the front of `bytes`.
pub(crate) fn take_values<C: Codec, T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<Vec<T>, Cause> {
    C::decode(take_bytes(bytes)?)
}

/// Takes a column of bytes off the front of `bytes`.
pub(crate) fn take_bytes<'b>(bytes: &mut &'b [u8]) -> Result<&'b [u8], Cause> {
    let column = bytes.split_first_chunk().and_then(|(len, rest)| rest.split_at_checked(u64::from_le_bytes(*len) as _));
    let (column, rest) = column.ok_or("a batch from another process is cut short")?;
    *bytes = rest;
    Ok(column)
}

impl<T: Serialize + DeserializeOwned> WireFormat for Vec<T> {
    fn pack<C: Codec>(&self, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        columns.values(self)
    }

    fn unpack<C: Codec>(&mut self, bytes: &mut &[u8]) -> Result<(), Cause> {
        take_values::<C, T>(bytes).map(|values| *self = values)
    }
}

/// Writes times and watermarks as the differences between them, which are small numbers.
pub fn pack_stamps<C: Codec>(stamps: &Stamps, columns: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
    let step = |last: &mut i64, next: i64| next.wrapping_sub(std::mem::replace(last, next));
    let (mut time, mut index, mut watermark) = (0, 0, 0);
    columns.values(&stamps.times.iter().map(|&next| step(&mut time, next)).collect::<Vec<_>>())?;
    let marks =
        stamps.marks.iter().map(|mark| (step(&mut index, mark.index as i64), step(&mut watermark, mark.watermark)));
    columns.values(&marks.collect::<Vec<_>>())
}

/// Reads what [`pack_stamps`] wrote.
pub fn unpack_stamps<C: Codec>(stamps: &mut Stamps, bytes: &mut &[u8]) -> Result<(), Cause> {
    let add = |sum: &mut i64, step: i64| {
        *sum = sum.wrapping_add(step);
        *sum
    };
    let (mut time, mut index, mut watermark) = (0, 0, 0);
    stamps.times = take_values::<C, i64>(bytes)?;
    let marks = take_values::<C, (i64, i64)>(bytes)?;
    stamps.times.iter_mut().for_each(|step| *step = add(&mut time, *step));
    let mark =
        |(records, span)| Mark { index: add(&mut index, records) as usize, watermark: add(&mut watermark, span) };
    stamps.marks.extend(marks.into_iter().map(mark));
    Ok(())
}
