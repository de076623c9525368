//! The Parquet source.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use dataflow_core::{Cause, Meter};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use serde::de::DeserializeOwned;
use serde_arrow::Deserializer;

use super::BATCH_ROWS;
use crate::FileSource;
use crate::format::shape::Shape;
use crate::format::{Decode, Readable};
use crate::read::{Input, Place};
use crate::text::{Cut, unreadable};

/// A `T` for each row of a Parquet file, or a folder or glob of them, through serde. Only the columns that `T` names
/// are read.
pub fn read_parquet<T>(path: impl AsRef<Path>) -> FileSource<ReadParquet<T>> {
    FileSource::new(path.as_ref(), ReadParquet(PhantomData))
}

/// The format of [`read_parquet`]. It measures blocks in rows.
pub struct ReadParquet<T>(PhantomData<fn() -> T>);

pub struct ParquetFile {
    batches: ParquetRecordBatchReader,
    /// What is left of the last batch.
    rest: Option<RecordBatch>,
    name: Arc<str>,
    rows_cut: usize,
    unread: Unread,
}

/// What is left of a file. Columns are skipped and read out of order, so each row counts for an equal part of its bytes.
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

pub struct Rows {
    columns: RecordBatch,
    name: Arc<str>,
    /// How many rows of the file come before these.
    before: usize,
}

impl<T> Readable for ReadParquet<T> {
    type Cutter = ParquetFile;
}

impl<T: DeserializeOwned> Decode for ReadParquet<T> {
    type Batch = Vec<T>;
    type Block = Rows;

    fn open(&self, input: Input) -> Result<ParquetFile, Cause> {
        let rows_cut = match *input.place() {
            Place::Start => 0,
            Place::Rows(rows) => usize::try_from(rows)?,
            _ => return Err(input.other_format()),
        };
        let (path, name, meter) = input.into_path()?;
        let opened = batches(path, Shape::of::<T>(), rows_cut, meter);
        let (batches, mut unread) = opened.map_err(|error| unreadable(&name, error))?;
        unread.take(rows_cut as u64);
        Ok(ParquetFile { batches, rest: None, name, rows_cut, unread })
    }

    fn place(&self, file: &ParquetFile) -> Place {
        if file.rows_cut == 0 { Place::Start } else { Place::Rows(file.rows_cut as u64) }
    }

    fn cut(&self, file: &mut ParquetFile, rows: usize, _: &mut Vec<u8>) -> Result<Cut<Rows>, Cause> {
        let next = file.rest.take().map(Ok).or_else(|| file.batches.next());
        let Some(batch) = next.transpose().map_err(|error| unreadable(&file.name, error))? else { return Ok(Cut::End) };
        let size = rows.min(batch.num_rows());
        file.rest = (size < batch.num_rows()).then(|| batch.slice(size, batch.num_rows() - size));
        let block = Rows { columns: batch.slice(0, size), name: Arc::clone(&file.name), before: file.rows_cut };
        file.rows_cut += size;
        file.unread.take(size as u64);
        Ok(Cut::Block { block, size })
    }

    fn decode(&self, Rows { columns, name, before }: Rows, _: &mut Vec<u8>, batch: &mut Vec<T>) -> Result<u64, Cause> {
        let rows = Deserializer::from_record_batch(&columns).map_err(|error| unreadable(&name, error))?;
        for (index, row) in rows.iter().enumerate() {
            batch.push(T::deserialize(row).map_err(|error| format!("{name}, row {}: {error}", before + index + 1))?);
        }
        Ok(0)
    }
}

/// The rows after the first `skipped`.
fn batches(
    path: PathBuf,
    shape: Shape,
    mut skipped: usize,
    meter: Meter,
) -> Result<(ParquetRecordBatchReader, Unread), ParquetError> {
    let len = path.metadata()?.len();
    let mut builder = ParquetRecordBatchReaderBuilder::try_new(Reopened { path, len })?.with_batch_size(BATCH_ROWS);
    if let Shape::Named(fields) = shape {
        let names: Vec<&str> = builder.schema().fields().iter().map(|column| column.name().as_str()).collect();
        let wanted: Vec<usize> = (0..names.len()).filter(|&column| fields.contains(&names[column])).collect();
        // With no columns there would be no rows, and so no word of the missing field.
        if !wanted.is_empty() {
            let mask = ProjectionMask::roots(builder.parquet_schema(), wanted);
            builder = builder.with_projection(mask);
        }
    }
    let rows = u64::try_from(builder.metadata().file_metadata().num_rows()).unwrap_or(0);
    if skipped > 0 {
        // Whole row groups are left out without a look at their pages.
        let (groups, mut first) = (builder.metadata().row_groups(), 0);
        while let Some(left) = groups.get(first).and_then(|group| skipped.checked_sub(group.num_rows() as usize)) {
            (skipped, first) = (left, first + 1);
        }
        let later = (first..groups.len()).collect();
        builder = builder.with_row_groups(later).with_offset(skipped);
    }
    Ok((builder.build()?, Unread { rows, bytes: len, meter }))
}

/// A file that is opened for each page, so that a source can be in the middle of thousands.
struct Reopened {
    path: PathBuf,
    len: u64,
}

impl Length for Reopened {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for Reopened {
    type T = BufReader<File>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let mut file = File::open(&self.path)?;
        if file.metadata()?.len() != self.len {
            return Err(ParquetError::General("it changed while it was being read".into()));
        }
        file.seek(SeekFrom::Start(start))?;
        Ok(BufReader::new(file))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<bytes::Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.len {
            return Err(ParquetError::EOF("a page lies past the end of the file".into()));
        }
        let mut page = vec![0; length];
        self.get_read(start)?.read_exact(&mut page)?;
        Ok(page.into())
    }
}
