//! The Parquet sink.

use std::fs::File;
use std::mem;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use crossbeam_channel::Receiver;
use dataflow_core::Cause;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_arrow::ArrayBuilder;

use super::BATCH_ROWS;
use super::schema::schema_of;
use super::segments::Segments;
use crate::FileSink;
use crate::format::{Carried, Encode, other_format};
use crate::offload::Offload;

const BATCHES_AHEAD: usize = 8;

/// A row group is held in memory until it is whole, so it is closed at this size at the latest.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Writes the records as a Parquet file, compressed with Snappy. The schema comes from their type's `Deserialize`.
pub fn write_parquet(path: impl AsRef<Path>) -> FileSink<WriteParquet> {
    FileSink::new(path.as_ref(), WriteParquet(Mutex::default()))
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

/// It is part of the checkpoint format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedColumns {
    segment_ends: Vec<u64>,
    /// A Parquet file with the schema, and the rows that are in no segment yet.
    #[serde(with = "serde_bytes")]
    held: Vec<u8>,
}

struct Columns {
    schema: SchemaRef,
    builder: ArrayBuilder,
    /// Rows that a checkpoint found too few for a row group. Each checkpoint has a copy, until there are enough.
    held: Vec<RecordBatch>,
    /// In `builder` and `held`.
    rows: usize,
    segment: Option<Segment>,
    earlier: Segments,
}

struct Segment {
    /// Encodes the columns while the worker fills the next. Gives the footer and the length.
    writer: Offload<RecordBatch, (ParquetMetaData, usize)>,
    encoded: Receiver<Vec<u8>>,
}

impl WriteParquet {
    fn begun(&mut self) -> &mut Option<Columns> {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn columns<T: Serialize + DeserializeOwned>(&mut self, sample: Option<&T>) -> Result<&mut Columns, Cause> {
        Ok(match self.begun() {
            Some(columns) => columns,
            none => none.insert(Columns::new(schema_of(sample)?)?),
        })
    }
}

fn file_in_memory(schema: &SchemaRef) -> Result<ArrowWriter<Vec<u8>>, ParquetError> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    ArrowWriter::try_new(Vec::new(), Arc::clone(schema), Some(properties))
}

impl Segment {
    fn new(schema: &SchemaRef) -> Result<Self, Cause> {
        let mut file = file_in_memory(schema)?;
        let (bytes, encoded) = crossbeam_channel::unbounded();
        let writer = Offload::new(BATCHES_AHEAD, move |batches| {
            for batch in batches {
                file.write(&batch)?;
                if file.memory_size() >= ROW_GROUP_BYTES {
                    file.flush()?;
                }
                bytes.send(mem::take(file.inner_mut())).ok();
            }
            let footer = file.finish()?;
            bytes.send(mem::take(file.inner_mut())).ok();
            Ok((footer, file.bytes_written()))
        })?;
        Ok(Self { writer, encoded })
    }

    fn take_encoded(&self, out: &mut Vec<u8>) {
        self.encoded.try_iter().for_each(|bytes| out.extend(bytes));
    }
}

impl Columns {
    #[cold]
    fn new(schema: SchemaRef) -> Result<Self, Cause> {
        let builder = ArrayBuilder::from_arrow(schema.fields())?;
        Ok(Self { schema, builder, held: Vec::new(), rows: 0, segment: None, earlier: Segments::default() })
    }

    fn hold_batch(&mut self) -> Result<(), Cause> {
        if self.rows > self.held.iter().map(RecordBatch::num_rows).sum() {
            self.held.push(self.builder.to_record_batch()?);
        }
        Ok(())
    }

    fn send_rows(&mut self) -> Result<&mut Segment, Cause> {
        self.hold_batch()?;
        self.rows = 0;
        let segment = match &mut self.segment {
            Some(segment) => segment,
            none => none.insert(Segment::new(&self.schema)?),
        };
        self.held.drain(..).try_for_each(|batch| segment.writer.send(batch))?;
        Ok(segment)
    }

    fn end_segment(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let segment = self.send_rows()?;
        let (footer, len) = segment.writer.finish()?;
        segment.take_encoded(out);
        self.segment = None;
        Ok(self.earlier.add(&footer, len as u64)?)
    }
}

impl<T: Serialize + DeserializeOwned> Encode<T> for WriteParquet {
    const EXTENSION: &'static str = "parquet";

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let columns = self.columns(Some(record))?;
        columns.builder.push(record)?;
        columns.rows += 1;
        if columns.rows >= BATCH_ROWS {
            columns.send_rows()?.take_encoded(out);
        }
        Ok(())
    }

    fn carry(&mut self, out: &mut Vec<u8>) -> Result<Carried, Cause> {
        let Some(columns) = self.begun() else { return Ok(Carried::Nothing) };
        if columns.segment.is_some() {
            columns.end_segment(out)?;
        }
        columns.hold_batch()?;
        let mut held = file_in_memory(&columns.schema)?;
        columns.held.iter().try_for_each(|batch| held.write(batch))?;
        Ok(Carried::Parquet(SavedColumns { segment_ends: columns.earlier.ends.clone(), held: held.into_inner()? }))
    }

    fn restore(&mut self, carried: &Carried, file: &File) -> Result<(), Cause> {
        let Carried::Parquet(SavedColumns { segment_ends, held }) = carried else { return Err(other_format()) };
        let held = ParquetRecordBatchReaderBuilder::try_new(Bytes::copy_from_slice(held))?;
        let mut columns = Columns::new(Arc::new(Schema::new(held.schema().fields().clone())))?;
        if schema_of::<T>(None).is_ok_and(|schema| schema != columns.schema) {
            return Err("the records' type has changed, and a Parquet file has one schema".into());
        }
        columns.held = held.build()?.collect::<Result<_, _>>()?;
        columns.rows = columns.held.iter().map(RecordBatch::num_rows).sum();
        columns.earlier = Segments::of(file, segment_ends)?;
        *self.begun() = Some(columns);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        if self.begun().is_none() && schema_of::<T>(None).is_err() {
            // Only a record could have shown the columns.
            out.extend(file_in_memory(&Arc::new(Schema::empty()))?.into_inner()?);
            return Ok(());
        }
        let columns = self.columns::<T>(None)?;
        columns.end_segment(out)?;
        Ok(mem::take(&mut columns.earlier).join(out)?)
    }
}
