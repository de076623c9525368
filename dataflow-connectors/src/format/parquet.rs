//! Parquet, through serde.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::{FieldRef, Schema};
use crossbeam_channel::Receiver;
use dataflow_runtime::{Cause, Meter};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, Length};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_arrow::{ArrayBuilder, Deserializer};

use super::shape::Shape;
use super::{Decode, Encode};
use crate::offload::Offload;
use crate::read::Input;
use crate::text::{Cut, unreadable};
use crate::{FileSink, FileSource};

/// How many rows go between Arrow's arrays and the file at a time.
const BATCH_ROWS: usize = 4096;
const BATCHES_AHEAD: usize = 8;

/// A row group is held in memory until it is whole, so it is closed at this size at the latest.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// A `T` for each row of a Parquet file, or a folder or glob of them, through serde. Only the columns that `T` names
/// are read.
pub fn read_parquet<T: DeserializeOwned>(path: impl AsRef<Path>) -> FileSource<ReadParquet<T>> {
    FileSource::new(path.as_ref(), ReadParquet(PhantomData))
}

/// Writes the records as a Parquet file, compressed with Snappy. The schema comes from their type's `Deserialize`.
pub fn write_parquet(path: impl AsRef<Path>) -> FileSink<WriteParquet> {
    FileSink::new(path.as_ref(), WriteParquet(Mutex::default()))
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

impl<T: DeserializeOwned> Decode for ReadParquet<T> {
    type Batch = Vec<T>;
    type Cutter = ParquetFile;
    type Block = Rows;

    fn open(&self, input: Input) -> Result<ParquetFile, Cause> {
        let (path, name, meter) = input.into_path()?;
        let (batches, unread) = batches(path, Shape::of::<T>(), meter).map_err(|error| unreadable(&name, error))?;
        Ok(ParquetFile { batches, rest: None, name, rows_cut: 0, unread })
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

fn batches(path: PathBuf, shape: Shape, meter: Meter) -> Result<(ParquetRecordBatchReader, Unread), ParquetError> {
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

/// The format of [`write_parquet`].
// The mutex is never locked: it only makes the sink `Sync`.
pub struct WriteParquet(Mutex<Option<Columns>>);

/// A clone starts a file of its own.
impl Clone for WriteParquet {
    fn clone(&self) -> Self {
        Self(Mutex::default())
    }
}

struct Columns {
    builder: ArrayBuilder,
    rows: usize,
    /// Encodes the columns while the worker fills the next.
    writer: Offload<RecordBatch, ()>,
    encoded: Receiver<Vec<u8>>,
}

impl WriteParquet {
    fn columns<T: Serialize + DeserializeOwned>(&mut self, sample: Option<&T>) -> Result<&mut Columns, Cause> {
        Ok(match self.0.get_mut().unwrap_or_else(PoisonError::into_inner) {
            Some(columns) => columns,
            none => none.insert(Columns::new(sample)?),
        })
    }
}

impl Columns {
    #[cold]
    fn new<T: Serialize + DeserializeOwned>(sample: Option<&T>) -> Result<Self, Cause> {
        let options = TracingOptions::default().enums_without_data_as_strings(true).map_as_struct(false);
        // A type that parses its text, such as a date, shows its shape only through a value.
        let fields = match (Vec::<FieldRef>::from_type::<T>(options.clone()), sample) {
            (Err(_), Some(sample)) => Vec::<FieldRef>::from_samples([sample], options),
            (traced, _) => traced,
        };
        let fields = fields.map_err(|error| format!("the records have no Parquet schema: {error}"))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut file = ArrowWriter::try_new(Vec::new(), Arc::new(Schema::new(fields.clone())), Some(properties))?;
        let (bytes, encoded) = crossbeam_channel::unbounded();
        let writer = Offload::new(BATCHES_AHEAD, move |batches| {
            for batch in batches {
                file.write(&batch)?;
                if file.memory_size() >= ROW_GROUP_BYTES {
                    file.flush()?;
                }
                bytes.send(mem::take(file.inner_mut())).ok();
            }
            file.finish()?;
            bytes.send(mem::take(file.inner_mut())).ok();
            Ok(())
        })?;
        Ok(Self { builder: ArrayBuilder::from_arrow(&fields)?, rows: 0, writer, encoded })
    }

    fn send_batch(&mut self) -> Result<(), Cause> {
        if mem::take(&mut self.rows) > 0 {
            self.writer.send(self.builder.to_record_batch()?)?;
        }
        Ok(())
    }

    fn take_encoded(&self, out: &mut Vec<u8>) {
        self.encoded.try_iter().for_each(|bytes| out.extend(bytes));
    }
}

impl<T: Serialize + DeserializeOwned> Encode<T> for WriteParquet {
    const EXTENSION: &'static str = "parquet";

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let columns = self.columns(Some(record))?;
        columns.builder.push(record)?;
        columns.rows += 1;
        if columns.rows == BATCH_ROWS {
            columns.send_batch()?;
            columns.take_encoded(out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let columns = self.columns::<T>(None)?;
        columns.send_batch()?;
        columns.writer.finish()?;
        columns.take_encoded(out);
        Ok(())
    }
}
