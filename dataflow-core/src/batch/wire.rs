//! Batches as bytes, for an edge between two processes. A batch is written as one column after another.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Batch, Mark, Stamps};
use crate::error::Cause;

/// Turns one column of an edge's batches into bytes. Each sender has one for each column.
pub trait Codec: Default + 'static {
    /// Adds the values to `out`.
    fn encode<T: Serialize + DeserializeOwned>(&mut self, values: &[T], out: &mut Vec<u8>) -> Result<(), Cause>;

    /// Takes what one call of [`encode`](Self::encode) wrote off the front of `bytes`, and adds it to `values`.
    fn decode<T: DeserializeOwned>(bytes: &mut &[u8], values: &mut Vec<T>) -> Result<(), Cause>;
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
    /// One for each column of values, as a codec learns what its values need.
    codecs: &'p mut Vec<C>,
    column: usize,
}

impl<'p, C: Codec> ColumnWriter<'p, C> {
    /// Starts a batch at the end of `out`. A sender passes the same `codecs` for each batch of an edge.
    pub fn new(out: &'p mut Vec<u8>, codecs: &'p mut Vec<C>) -> Self {
        Self { out, codecs, column: 0 }
    }

    /// Writes a column for [`Codec::decode`].
    pub(crate) fn values<T: Serialize + DeserializeOwned>(&mut self, values: &[T]) -> Result<(), Cause> {
        if self.column == self.codecs.len() {
            self.codecs.push(C::default());
        }
        self.column += 1;
        self.codecs[self.column - 1].encode(values, self.out)
    }

    /// Writes a column for [`take_bytes`].
    pub(crate) fn bytes(&mut self, fill: impl FnOnce(&mut Vec<u8>)) {
        let start = self.out.len() + size_of::<u64>();
        self.out.resize(start, 0);
        fill(self.out);
        let len = (self.out.len() - start) as u64;
        self.out[start - size_of::<u64>()..start].copy_from_slice(&len.to_le_bytes());
    }
}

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
        C::decode(bytes, self)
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
    let (mut time, mut index, mut watermark, mut marks) = (0, 0, 0, Vec::<(i64, i64)>::new());
    C::decode(bytes, &mut stamps.times)?;
    C::decode(bytes, &mut marks)?;
    stamps.times.iter_mut().for_each(|step| *step = add(&mut time, *step));
    let mark =
        |(records, span)| Mark { index: add(&mut index, records) as usize, watermark: add(&mut watermark, span) };
    stamps.marks.extend(marks.into_iter().map(mark));
    Ok(())
}
