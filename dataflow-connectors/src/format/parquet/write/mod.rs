//! The Parquet sink.
//!
//! 1. The first record fixes the `schema`, which comes from a `trace` of the record's type.
//! 2. `serde_arrow` adds records to Arrow arrays, until they make a batch. Dates and times are still text.
//! 3. The first batch fixes how the file stores its `times`.
//! 4. A second thread converts the times of each batch, and encodes it into the current one of the file's `segments`.

mod schema;
mod segments;
mod times;
mod trace;

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef, TimeUnit};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use dataflow_core::Cause;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::ArrayBuilder;

use self::schema::{Schemas, columns_of};
use self::segments::Segments;
use self::times::{OnMisfit, convert};
use super::{BATCH_ROWS, batch_bytes};
use crate::format::inspect::{Inspected, Inspector};
use crate::offload::Offload;
use crate::write::{FileSink, FormatState, SavedColumns, SavedState, WriteFormat, other_format, write_file};

/// How many batches may wait for the thread that encodes them.
const BATCHES_AHEAD: usize = 8;

/// A row group is held in memory until it is whole, so it is closed once its values take this much.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// What the encoder of a column takes before it has any values. If this counted towards [`ROW_GROUP_BYTES`], a file with
/// thousands of columns would get a row group for every batch.
const EMPTY_COLUMN_BYTES: usize = 48 << 10;

/// Writes the records as a Parquet file, compressed with Snappy. The schema comes from their type's `Deserialize`.
///
/// The dates and times of `jiff` and `chrono` are written as Parquet's own types.
pub fn write_parquet(path: impl AsRef<Path>) -> FileSink<WriteParquet> {
    write_file(path, WriteParquet { unit: TimeUnit::Microsecond, table: Mutex::default() })
}

/// The format of [`write_parquet`].
pub struct WriteParquet {
    /// The unit of times, unless the first batch needs a finer one.
    unit: TimeUnit,
    /// None until the file has a schema. The mutex is never locked: it only makes the sink `Sync`.
    table: Mutex<Option<ParquetTable>>,
}

impl FileSink<WriteParquet> {
    /// Stores times in nanoseconds, which span the years 1678 to 2261. Without this, a column has microseconds unless a
    /// time in the file's first rows needs more.
    pub fn nanoseconds(mut self) -> Self {
        self.format_mut().unit = TimeUnit::Nanosecond;
        self
    }
}

/// A clone starts a file of its own.
impl Clone for WriteParquet {
    fn clone(&self) -> Self {
        Self { unit: self.unit, table: Mutex::default() }
    }
}

/// A file that is being written.
struct ParquetTable {
    schemas: Schemas,
    /// How many leaf columns the schemas have.
    columns: usize,
    /// The schema of the segments, once the first batch has fixed it.
    file_schema: Option<SchemaRef>,
    builder: ArrayBuilder,
    /// Rows that were too few for a row group at a checkpoint. Each checkpoint has a copy, until there are enough.
    held: Option<RecordBatch>,
    /// How many rows `builder` and `held` have together, and about how many bytes.
    rows: usize,
    bytes: Cell<usize>,
    segment: Option<Segment>,
    earlier: Segments,
}

struct Segment {
    /// Encodes one batch while the worker fills the next. Its result is the segment's footer and length.
    writer: Offload<RecordBatch, (ParquetMetaData, usize)>,
    encoded: Receiver<Vec<u8>>,
}

/// Adds up the size of a record as it goes into the builder, which does not tell its own size.
impl Inspector for &Cell<usize> {
    const NEEDS_LENGTHS: bool = true;

    #[inline]
    fn value(self, bytes: usize) {
        self.set(self.get() + bytes);
    }
}

impl WriteParquet {
    fn table(&mut self) -> &mut Option<ParquetTable> {
        self.table.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

fn parquet_writer<W: Write + Send>(out: W, schema: &SchemaRef) -> Result<ArrowWriter<W>, ParquetError> {
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    ArrowWriter::try_new(out, Arc::clone(schema), Some(properties))
}

impl Segment {
    fn new(schema: SchemaRef, columns: usize) -> Result<Self, Cause> {
        let (pieces, encoded) = crossbeam_channel::unbounded();
        let mut file = parquet_writer(Pieces(pieces), &schema)?;
        let writer = Offload::new(BATCHES_AHEAD, move |batches| {
            for batch in batches {
                file.write(&convert(batch, &schema, OnMisfit::Refuse).map_err(io::Error::other)?)?;
                if file.memory_size() >= ROW_GROUP_BYTES + columns * EMPTY_COLUMN_BYTES {
                    file.flush()?;
                }
            }
            Ok((file.finish()?, file.bytes_written()))
        })?;
        Ok(Self { writer, encoded })
    }

    /// Moves encoded bytes to `out`, until that holds `enough`.
    fn take_encoded(&self, out: &mut Vec<u8>, enough: usize) {
        while out.len() < enough
            && let Ok(piece) = self.encoded.try_recv()
        {
            out.extend(piece);
        }
    }
}

/// Sends what is written to it back to the worker.
struct Pieces(Sender<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.to_vec()).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl ParquetTable {
    #[cold]
    fn new(schemas: Schemas) -> Result<Self, Cause> {
        let builder = ArrayBuilder::from_arrow(schemas.text.fields())?;
        let (bytes, earlier) = (Cell::new(0), Segments::default());
        let columns = ArrowSchemaConverter::new().convert(&schemas.text)?.num_columns();
        Ok(Self { schemas, columns, file_schema: None, builder, held: None, rows: 0, bytes, segment: None, earlier })
    }

    /// Takes all the rows that are in no segment yet.
    fn take_batch(&mut self) -> Result<RecordBatch, Cause> {
        let built = self.builder.to_record_batch()?;
        Ok(match self.held.take() {
            Some(held) => concat_batches(&self.schemas.text, [&held, &built])?,
            None => built,
        })
    }

    fn send_batch(&mut self) -> Result<&mut Segment, Cause> {
        let mut batch = self.take_batch()?;
        (self.rows, self.bytes) = (0, Cell::new(0));
        let schema = match &self.file_schema {
            Some(schema) => schema,
            None => {
                batch = convert(batch, &self.schemas.typed, OnMisfit::ChangeType)?;
                self.file_schema.insert(batch.schema())
            }
        };
        let segment = match &mut self.segment {
            Some(segment) => segment,
            none => none.insert(Segment::new(Arc::clone(schema), self.columns)?),
        };
        segment.writer.send(batch)?;
        Ok(segment)
    }

    fn end_segment(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let segment = self.send_batch()?;
        let (footer, len) = segment.writer.finish()?;
        segment.take_encoded(out, usize::MAX);
        self.segment = None;
        Ok(self.earlier.add(&footer, len as u64)?)
    }
}

impl<T: Serialize + DeserializeOwned> WriteFormat<T> for WriteParquet {
    const EXTENSION: &'static str = "parquet";

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let unit = self.unit;
        let table = match self.table() {
            Some(table) => table,
            none => none.insert(ParquetTable::new(Schemas::of::<T>(columns_of(record).as_ref(), unit)?)?),
        };
        table.builder.push(Inspected(record, &table.bytes))?;
        table.rows += 1;
        if table.rows >= BATCH_ROWS || table.bytes.get() >= batch_bytes(table.columns) {
            // A row group is passed on a little at a time, but faster than rows arrive. Otherwise each of the buffers
            // that wait for a slow disk would hold a whole row group.
            let enough = out.len() + 2 * table.bytes.get();
            table.send_batch()?.take_encoded(out, enough);
        }
        Ok(())
    }

    fn save(&mut self, out: &mut Vec<u8>) -> Result<FormatState, Cause> {
        let Some(table) = self.table() else { return Ok(FormatState::default()) };
        if table.segment.is_some() {
            table.end_segment(out)?;
        }
        let batch = table.take_batch()?;
        if let Some(schema) = &table.file_schema {
            // A row that the file cannot take must not get into a checkpoint, or every later run would fail on it.
            convert(batch.clone(), schema, OnMisfit::Refuse)?;
        }
        let mut held = parquet_writer(Vec::new(), &table.schemas.text)?;
        held.write(table.held.insert(batch))?;
        let columns = SavedColumns { segment_ends: table.earlier.ends.clone(), held: held.into_inner()? };
        Ok(FormatState(SavedState::Parquet(columns)))
    }

    fn restore(&mut self, state: &FormatState, file: &File) -> Result<(), Cause> {
        let SavedState::Parquet(SavedColumns { segment_ends, held }) = &state.0 else { return Err(other_format()) };
        let held = ParquetRecordBatchReaderBuilder::try_new(Bytes::copy_from_slice(held))?;
        let saved = held.schema().fields();
        let schemas = Schemas::of::<T>(Some(saved), self.unit).ok().filter(|schemas| schemas.text.fields() == saved);
        let mut table =
            ParquetTable::new(schemas.ok_or("the records' type has changed, and a Parquet file has one schema")?)?;
        let held = concat_batches(&table.schemas.text, &held.build()?.collect::<Result<Vec<_>, _>>()?)?;
        (table.rows, table.bytes) = (held.num_rows(), Cell::new(held.get_array_memory_size()));
        table.held = Some(held);
        table.earlier = Segments::of(file, segment_ends)?;
        table.file_schema = table.earlier.schema()?;
        *self.table() = Some(table);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let mut table = match self.table().take().ok_or_else(|| Schemas::of::<T>(None, self.unit)) {
            Ok(table) => table,
            Err(Ok(schemas)) => ParquetTable::new(schemas)?,
            // Only a record could have shown the columns.
            Err(Err(_)) => return Ok(parquet_writer(out, &Arc::new(Schema::empty()))?.close().map(drop)?),
        };
        table.end_segment(out)?;
        Ok(table.earlier.join(out)?)
    }
}
