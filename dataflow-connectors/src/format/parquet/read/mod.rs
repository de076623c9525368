//! The Parquet source.
//!
//! 1. `footer` reads a file's footer, and `partition` finds more columns in the names of its folders.
//! 2. `batches` reads the columns that the record takes, into Arrow arrays.
//! 3. `column` chooses once for each batch how the values of each array are to be read.
//! 4. A block is a range of a batch's rows. `deserializer` hands each row to serde, straight from the arrays. Where a
//!    field's type is not its column's own, `value` and `time` convert the value, or refuse if that would change it.

mod batches;
mod column;
mod deserializer;
mod error;
mod footer;
mod partition;
mod time;
mod value;

use std::marker::PhantomData;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use dataflow_core::{Cause, Meter};
use serde::de::DeserializeOwned;

use self::batches::{Batches, RowBatch};
use self::deserializer::{Cell, Untyped};
use crate::FileSource;
use crate::failure::unreadable;
use crate::read::{BlockFormat, Input, ReadPosition, Readable};
use crate::text::Cut;

/// A `T` for each row of a Parquet file, or a folder or glob of them, through serde. Only the columns that `T` names
/// are read. A folder named like `year=2023` is a column too.
///
/// A date or a timestamp can be read as a type of `jiff` or `chrono`, as text, or as an `i64` of milliseconds.
pub fn read_parquet<T>(path: impl AsRef<Path>) -> FileSource<ReadParquet<T>> {
    FileSource::new(path.as_ref(), ReadParquet(PhantomData))
}

/// The format of [`read_parquet`].
pub struct ReadParquet<T>(PhantomData<fn() -> T>);

pub struct ParquetFile {
    batches: Batches,
    /// The rows of the last batch that are in no block yet.
    rest: Option<Rows>,
    name: Arc<str>,
    rows_cut: usize,
    unread: Unread,
}

/// What is left of a file, for the progress bar. Columns are skipped and read out of order, so each row counts for an
/// equal part of the file's bytes.
struct Unread {
    rows: u64,
    bytes: u64,
    meter: Meter,
}

impl Unread {
    fn take(&mut self, rows: u64) {
        let bytes =
            if rows < self.rows { (self.bytes as f64 * (rows as f64 / self.rows as f64)) as u64 } else { self.bytes };
        (self.rows, self.bytes) = (self.rows.saturating_sub(rows), self.bytes - bytes);
        self.meter.add_bytes(bytes);
    }
}

/// Some rows of a batch.
#[derive(Clone)]
pub struct Rows {
    batch: Arc<RowBatch>,
    range: Range<usize>,
    name: Arc<str>,
    /// How many rows of the file come before the batch.
    before: usize,
}

impl<T> Readable for ReadParquet<T> {
    type Cutter = ParquetFile;
}

impl<T: DeserializeOwned> BlockFormat for ReadParquet<T> {
    type Batch = Vec<T>;
    type Block = Rows;

    fn open(&self, input: Input) -> Result<ParquetFile, Cause> {
        let rows_cut = match *input.position() {
            ReadPosition::Start => 0,
            ReadPosition::Rows(rows) => usize::try_from(rows)?,
            _ => return Err(input.other_format()),
        };
        let name = input.name();
        let (path, meter) = input.into_path()?;
        let batches = Batches::open::<T>(path, rows_cut).map_err(|error| unreadable(&name, error))?;
        let mut unread = Unread { rows: batches.file_rows(), bytes: batches.file_len(), meter };
        unread.take(rows_cut as u64);
        Ok(ParquetFile { batches, rest: None, name, rows_cut, unread })
    }

    fn position(&self, file: &ParquetFile) -> ReadPosition {
        if file.rows_cut == 0 { ReadPosition::Start } else { ReadPosition::Rows(file.rows_cut as u64) }
    }

    fn cut(&self, file: &mut ParquetFile, size: usize, _: &mut Vec<u8>) -> Result<Cut<Rows>, Cause> {
        let mut block = match file.rest.take() {
            Some(rest) => rest,
            None => {
                let next = file.batches.next().map_err(|error| unreadable(&file.name, error))?;
                let Some(batch) = next else { return Ok(Cut::End) };
                Rows {
                    range: 0..batch.rows,
                    batch: Arc::new(batch),
                    name: Arc::clone(&file.name),
                    before: file.rows_cut,
                }
            }
        };
        let rows = (size / block.batch.row_bytes).clamp(1, block.range.len());
        let end = block.range.start + rows;
        file.rest = (end < block.range.end).then(|| Rows { range: end..block.range.end, ..block.clone() });
        block.range.end = end;
        file.rows_cut += rows;
        file.unread.take(rows as u64);
        Ok(Cut::Block { size: rows * block.batch.row_bytes, block })
    }

    fn decode(&self, mut rows: Rows, _: &mut Vec<u8>, records: &mut Vec<T>) -> Result<u64, Cause> {
        records.reserve(rows.range.len());
        while let Err(error) = rows.decode(Untyped::default(), records) {
            // A row that fails is tried with each other way of showing untyped values.
            let failed = rows.range.start;
            let gets_further = |untyped| rows.decode(untyped, records).is_ok() || rows.range.start > failed;
            if !Untyped::all().any(gets_further) {
                let (row, cause) = (rows.before + failed + 1, error.explain(&rows.batch.names));
                return Err(format!("{}, row {row}: {cause}", rows.name).into());
            }
        }
        Ok(0)
    }
}

impl Rows {
    /// Moves rows to `records` until one fails, which is then the first of those that are left.
    // With one copy of this loop, the record's `deserialize` has one caller and is inlined into it.
    #[inline(never)]
    fn decode<T: DeserializeOwned>(&mut self, untyped: Untyped, records: &mut Vec<T>) -> Result<(), error::Error> {
        let column = &self.batch.table;
        for row in self.range.clone() {
            records.push(T::deserialize(Cell { column, row, untyped }).inspect_err(|_| self.range.start = row)?);
        }
        self.range.start = self.range.end;
        Ok(())
    }
}
