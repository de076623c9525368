//! The Parquet source.
//!
//! 1. `footer` reads a file's footer, and the names of its folders give more columns.
//! 2. `batches` reads the columns that the record takes, into Arrow arrays. `lanes` shares that work among the subtasks.
//! 3. `column` chooses once for each batch how the values of each array are to be read.
//! 4. A block is a range of a batch's rows. `deserializer` hands each row to serde, straight from the arrays. Where a
//!    field's type is not its column's own, `value` and `time` convert the value, or refuse if that would change it.
//!
//! Where processes divide a file, each batch is a block. The footer alone says where those lie, so a process decodes only
//! its own.

mod batches;
mod column;
mod deserializer;
mod error;
mod file;
mod footer;
mod lanes;
mod object;
mod time;
mod value;

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use dataflow_core::{Cause, Meter};
use serde::Deserialize;

use self::batches::{Layout, RowBatch, Run};
use self::deserializer::{Cell, Untyped};
use self::lanes::Batches;
use crate::FileSource;
use crate::failure::unreadable;
use crate::format::lazy::{RowFormat, split_and_decode};
use crate::format::on_bad::FailOnBad;
use crate::format::record_type::RecordType;
use crate::format::undecoded::{self, RowError};
use crate::read::{BlockFormat, Input, PathArgument, Paths, ReadPosition, Readable, Turns};
use crate::text::Cut;

/// A `T` for each row of a Parquet file, or a folder or glob of them, through serde. Only the columns that `T` names
/// are read. A folder named like `year=2023` is a column too.
///
/// A date or a timestamp can be read as a type of `jiff` or `chrono`, as text, or as an `i64` of milliseconds.
pub fn read_parquet<T>(paths: impl PathArgument<Value: Paths<impl Sized>>) -> FileSource<ReadParquet<T>> {
    FileSource::new(paths.value().to_paths(), ReadParquet(PhantomData))
}

/// The format of [`read_parquet`].
pub struct ReadParquet<T, B = FailOnBad>(PhantomData<fn() -> (T, B)>);

impl<T, B> FileSource<ReadParquet<T, B>> {
    #[doc(hidden)]
    pub fn retyped<U, C>(self) -> FileSource<ReadParquet<U, C>> {
        self.map_format(|_| ReadParquet(PhantomData))
    }
}

pub struct ParquetFile {
    batches: Batches,
    /// The rows of the last batch that are in no block yet.
    rest: Option<Rows>,
    name: Arc<str>,
    rows_cut: usize,
    unread: Unread,
    divided: Option<Divided>,
}

/// Where the next block lies, in a file that processes divide.
struct Divided {
    turns: Turns,
    run: Option<Run>,
    /// The block's place among the batches of `run`.
    index: usize,
}

impl Divided {
    /// Moves past the next block. Says how many rows it has, and whether this process reads them.
    fn next(&mut self, layout: &Layout) -> Option<(usize, bool)> {
        loop {
            let run = self.run.as_ref()?;
            if let Some((number, rows)) = run.batch(self.index) {
                self.index += 1;
                return Some((rows.len(), self.turns.owns(number)));
            }
            (self.run, self.index) = (layout.run_after(run), 0);
        }
    }
}

impl ParquetFile {
    /// All the rows of this process's next batch.
    fn next_batch(&mut self) -> Result<Option<Rows>, Cause> {
        let batch = self.batches.next().map_err(|error| unreadable(&self.name, error))?;
        let (name, before) = (Arc::clone(&self.name), self.rows_cut);
        Ok(batch.map(|batch| Rows { range: 0..batch.rows, batch: Arc::new(batch), name, before }))
    }

    fn pass(&mut self, rows: usize) {
        self.rows_cut += rows;
        self.unread.take(rows as u64);
    }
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

impl<T, B> Readable for ReadParquet<T, B> {
    type Cutter = ParquetFile;

    fn preparation(file: &ParquetFile) -> Option<Box<dyn FnOnce()>> {
        if file.rest.is_some() { None } else { Some(Box::new(file.batches.preparation()?)) }
    }
}

impl<T, B> BlockFormat for ReadParquet<T, B>
where
    (T, B): RecordType,
{
    type Batch = <(T, B) as RecordType>::Batch;
    /// None if another process reads it.
    type Block = Option<Rows>;

    fn open(&self, input: Input) -> Result<ParquetFile, Cause> {
        let rows_cut = match *input.position() {
            ReadPosition::Start => 0,
            ReadPosition::Rows(rows) => usize::try_from(rows)?,
            _ => return Err(input.other_format()),
        };
        let (name, turns) = (input.name(), input.turns);
        let (path, object, meter) = input.into_path()?;
        let layout = Layout::of::<(T, B)>(path, object, turns).map_err(|error| unreadable(&name, error))?;
        let mut unread = Unread { rows: layout.file_rows(), bytes: layout.file_len(), meter };
        unread.take(rows_cut as u64);
        let divided = turns.map(|turns| Divided { turns, run: layout.first_run(rows_cut), index: 0 });
        Ok(ParquetFile { divided, batches: Batches::new(layout, rows_cut), rest: None, name, rows_cut, unread })
    }

    fn position(&self, file: &ParquetFile) -> ReadPosition {
        if file.rows_cut == 0 { ReadPosition::Start } else { ReadPosition::Rows(file.rows_cut as u64) }
    }

    fn cut(&self, file: &mut ParquetFile, size: usize, _: &mut Vec<u8>) -> Result<Cut<Option<Rows>>, Cause> {
        if let Some(divided) = &mut file.divided {
            let Some((rows, is_own)) = divided.next(file.batches.layout()) else { return Ok(Cut::End) };
            let block = if is_own { file.next_batch()? } else { None };
            file.pass(rows);
            // Every process must give the same size, and only one knows the rows' bytes.
            return Ok(Cut::Block { block, size: rows });
        }
        let rest = file.rest.take();
        let Some(mut block) = (if rest.is_some() { rest } else { file.next_batch()? }) else { return Ok(Cut::End) };
        let rows = (size / block.batch.row_bytes).clamp(1, block.range.len());
        let end = block.range.start + rows;
        file.rest = (end < block.range.end).then(|| Rows { range: end..block.range.end, ..block.clone() });
        block.range.end = end;
        file.pass(rows);
        Ok(Cut::Block { size: rows * block.batch.row_bytes, block: Some(block) })
    }

    fn decode(&self, block: Option<Rows>, buffer: &mut Vec<u8>, batch: &mut Self::Batch) -> Result<u64, Cause> {
        split_and_decode(self, block, buffer, batch)
    }
}

impl<T, B> RowFormat for ReadParquet<T, B>
where
    (T, B): RecordType,
{
    type Rows = Option<Rows>;
    type Record = (T, B);

    fn split(&self, block: Option<Rows>, _: &mut Vec<u8>, rows: &mut Option<Rows>) -> Result<usize, Cause> {
        Ok(rows.insert(block.expect("the job skips the blocks of other processes")).range.len())
    }
}

impl undecoded::Rows for Option<Rows> {
    #[inline(always)]
    fn decode<'de, T: Deserialize<'de>>(&'de mut self, _: bool) -> impl Iterator<Item = Result<T, Box<RowError>>> {
        let rows: &Rows = self.as_ref().expect("a block is split before it is decoded");
        Records { rows, unread: rows.range.clone(), untyped: Untyped::default(), record: PhantomData }
    }
}

/// Decodes rows one by one. Unlike that of a `map`, its `next` is sure to be inlined, which saves copying each record.
struct Records<'de, T> {
    rows: &'de Rows,
    unread: Range<usize>,
    untyped: Untyped,
    record: PhantomData<fn() -> T>,
}

impl<'de, T: Deserialize<'de>> Iterator for Records<'de, T> {
    type Item = Result<T, Box<RowError>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (rows, row) = (self.rows, self.unread.next()?);
        loop {
            match T::deserialize(Cell { column: &rows.batch.table, row, untyped: self.untyped }) {
                Ok(record) => return Some(Ok(record)),
                Err(error) => match rows.untyped_for::<T>(row) {
                    Some(untyped) if untyped != self.untyped => self.untyped = untyped,
                    _ => return Some(Err(rows.failure(row, &error))),
                },
            }
        }
    }
}

impl Rows {
    /// The first way of showing untyped values in which `row` is a `T`. The next rows begin with it.
    #[cold]
    #[inline(never)]
    fn untyped_for<'de, T: Deserialize<'de>>(&'de self, row: usize) -> Option<Untyped> {
        Untyped::all().find(|&untyped| T::deserialize(Cell { column: &self.batch.table, row, untyped }).is_ok())
    }

    #[cold]
    fn failure(&self, row: usize, error: &error::Error) -> Box<RowError> {
        let (row, cause) = (self.before + row + 1, error.explain(&self.batch.names));
        Box::new(RowError::Fatal(format!("{}, row {row}: {cause}", self.name).into()))
    }
}
