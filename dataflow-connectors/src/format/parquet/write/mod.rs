//! The Parquet sink.
//!
//! 1. The first record fixes the `schema`, which comes from a `trace` of the record's type.
//! 2. The `serializer` adds each record to a `column` for each field. Dates and times are still text. The threads that
//!    make the records do this into [`Rows`] of their own, which the sink gathers until they make a batch of Arrow arrays.
//! 3. The first batch fixes how the file stores its `times`.
//! 4. On other threads, the `encoder` converts the times and adds the batches to the current one of the file's `segments`.

mod column;
mod encoder;
mod folders;
mod schema;
mod segments;
mod serializer;
mod times;
mod trace;

use std::fs::File;
use std::io::{self, Write};
use std::mem;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use arrow_select::concat::concat_batches;
use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use dataflow_core::Cause;
use dataflow_core::connector::{AddToChunk, Chunk};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::metadata::ParquetMetaData;
use serde::Deserialize;
use serde::Serialize;

use self::column::Column;
use self::encoder::{Encoder, parquet_writer};
use self::folders::{Folders, Stored};
use self::schema::{Schemas, columns_of};
use self::segments::Segments;
use self::times::{OnMisfit, convert};
use super::partition::partition_columns;
use super::{BATCH_ROWS, batch_bytes};
use crate::lock;
use crate::offload::Offload;
use crate::write::{FileSink, FormatState, SavedColumns, SavedState, WriteFormat, other_format, write_file};

/// How many batches may wait for the encoder.
const BATCHES_AHEAD: usize = 8;

/// Writes the records as a Parquet file, compressed with Snappy. The schema comes from their type's `Deserialize`.
///
/// The dates and times of `jiff` and `chrono` are written as Parquet's own types.
pub fn write_parquet(path: impl AsRef<Path>) -> FileSink<WriteParquet> {
    write_file(
        path,
        WriteParquet {
            unit: TimeUnit::Microsecond,
            threads: 1,
            saves_footer: false,
            folders: Arc::default(),
            table: Mutex::default(),
        },
    )
}

/// The format of [`write_parquet`].
pub struct WriteParquet {
    /// The unit of times, unless the first batch needs a finer one.
    unit: TimeUnit,
    threads: usize,
    /// Whether checkpoints hold the footer, because the file's segments cannot be read back.
    saves_footer: bool,
    folders: Arc<Folders>,
    /// None until the file has a schema. The mutex only makes the sink `Sync`.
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
        Self { folders: Arc::clone(&self.folders), table: Mutex::default(), ..*self }
    }
}

/// A file that is being written.
struct ParquetTable {
    schemas: Schemas,
    stored: Stored,
    /// How many leaf columns the schemas have.
    columns: usize,
    /// The schema of the segments, once the first batch has fixed it.
    file_schema: Option<SchemaRef>,
    threads: usize,
    builder: Column,
    /// Rows that were too few for a row group at a checkpoint. Each checkpoint has a copy, until there are enough.
    held: Option<RecordBatch>,
    /// How many rows `builder` and `held` have together, and about how many bytes.
    rows: usize,
    bytes: usize,
    /// About how many bytes all the rows of this run have.
    size: u64,
    segment: Option<Segment>,
    earlier: Segments,
}

struct Segment {
    /// Encodes batches, each given with its size, while the worker fills the next. Its result is the segment's footer
    /// and length.
    writer: Offload<(RecordBatch, usize), (ParquetMetaData, usize)>,
    encoded: Receiver<Vec<u8>>,
}

/// Records that the thread which made them has taken apart.
struct Rows {
    column: Column,
    /// For each row, the bytes of all rows up to its end.
    sizes: Vec<usize>,
}

impl Rows {
    fn of(row: &FieldRef) -> Box<dyn Chunk> {
        Box::new(Self { column: Column::new(row).expect("the sink has such a column"), sizes: Vec::new() })
    }

    #[inline]
    fn push(&mut self, record: &impl Serialize) -> Result<usize, Cause> {
        let size = self.sizes.last().unwrap_or(&0) + record.serialize(&mut self.column)?;
        self.sizes.push(size);
        Ok(size)
    }
}

impl Chunk for Rows {
    fn another(&self) -> Box<dyn Chunk> {
        Self::of(&self.column.field)
    }

    fn clear(&mut self) {
        self.column.clear();
        self.sizes.clear();
    }
}

impl WriteParquet {
    fn table(&mut self) -> &mut Option<ParquetTable> {
        self.table.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Segment {
    fn new(schema: SchemaRef, threads: usize) -> Result<Self, Cause> {
        let (pieces, encoded) = crossbeam_channel::unbounded();
        let mut encoder = Encoder::new(Pieces(pieces), schema, threads)?;
        let writer = Offload::new(BATCHES_AHEAD, move |batches| {
            let written = batches.into_iter().try_for_each(|(batch, bytes)| encoder.write(batch, bytes));
            written.and_then(|()| encoder.finish()).map_err(io::Error::other)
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
    fn new(schemas: Schemas, folders: &Folders, threads: usize) -> Result<Self, Cause> {
        Ok(Self {
            builder: Column::new(&Field::new("", DataType::Struct(schemas.text.fields().clone()), false).into())?,
            columns: ArrowSchemaConverter::new().convert(&schemas.text)?.num_columns(),
            stored: Stored::new(&schemas.text, folders)?,
            schemas,
            file_schema: None,
            threads,
            held: None,
            rows: 0,
            bytes: 0,
            size: 0,
            segment: None,
            earlier: Segments::default(),
        })
    }

    /// Takes all the rows that are in no segment yet.
    fn take_batch(&mut self) -> Result<RecordBatch, Cause> {
        let built = self.builder.take_array()?.as_struct().into();
        Ok(match self.held.take() {
            Some(held) => concat_batches(&self.schemas.text, [&held, &built])?,
            None => built,
        })
    }

    fn send_batch(&mut self) -> Result<&mut Segment, Cause> {
        let batch = self.take_batch()?;
        let mut batch = self.stored.select(batch)?;
        self.rows = 0;
        let schema = match &self.file_schema {
            Some(schema) => schema,
            None => {
                let typed = Arc::new(self.schemas.typed.project(&self.stored.columns)?);
                batch = convert(batch, &typed, OnMisfit::ChangeType)?;
                self.file_schema.insert(batch.schema())
            }
        };
        let segment = match &mut self.segment {
            Some(segment) => segment,
            none => none.insert(Segment::new(Arc::clone(schema), self.threads)?),
        };
        segment.writer.send((batch, mem::take(&mut self.bytes)))?;
        Ok(segment)
    }

    /// Counts rows that `builder` has been given, and passes a batch on if they complete one.
    #[inline]
    fn note_added(&mut self, rows: usize, bytes: usize, out: &mut Vec<u8>) -> Result<(), Cause> {
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
        self.size += bytes as u64;
        if self.rows >= BATCH_ROWS || self.bytes >= batch_bytes(self.columns) {
            // A row group is passed on a little at a time, but faster than rows arrive. Otherwise each of the buffers
            // that wait for a slow disk would hold a whole row group.
            let enough = out.len() + 2 * self.bytes;
            self.send_batch()?.take_encoded(out, enough);
        }
        Ok(())
    }

    /// Batches end where they would if the rows came one by one, so the file is the same at any parallelism.
    fn append(&mut self, rows: &Rows, out: &mut Vec<u8>) -> Result<(), Cause> {
        let (mut start, mut bytes_before) = (0, 0);
        while start < rows.sizes.len() {
            let room = batch_bytes(self.columns).saturating_sub(self.bytes);
            let fitting = rows.sizes[start..].partition_point(|&size| size - bytes_before < room) + 1;
            let end = (start + fitting.min(BATCH_ROWS.saturating_sub(self.rows).max(1))).min(rows.sizes.len());
            self.builder.append(&rows.column, start..end);
            self.note_added(end - start, rows.sizes[end - 1] - bytes_before, out)?;
            (start, bytes_before) = (end, rows.sizes[end - 1]);
        }
        Ok(())
    }

    fn end_segment(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let segment = self.send_batch()?;
        let (footer, len) = segment.writer.finish()?;
        segment.take_encoded(out, usize::MAX);
        self.segment = None;
        Ok(self.earlier.add(&footer, len as u64)?)
    }
}

impl<T: Serialize + Deserialize<'static>> WriteFormat<T> for WriteParquet {
    const EXTENSION: &'static str = "parquet";
    const READS_BACK: bool = false;
    const ADD_TO_CHUNK: Option<AddToChunk<T>> = Some(|record, chunk| chunk.as_own::<Rows>().push(record));

    fn new_chunk(&self) -> Option<Box<dyn Chunk>> {
        lock(&self.table).as_ref().map(|table| Rows::of(&table.builder.field))
    }

    fn write_chunk(&mut self, chunk: &mut dyn Chunk, out: &mut Vec<u8>) -> Result<(), Cause> {
        self.table().as_mut().ok_or("the file has no schema")?.append(chunk.as_own(), out)
    }

    fn use_threads(&mut self, threads: usize) {
        self.threads = threads;
    }

    fn use_bucket(&mut self) {
        self.saves_footer = true;
    }

    fn use_partition(&mut self, part: &Path) {
        self.folders = partition_columns(part).into();
    }

    #[inline]
    fn size(&mut self) -> Option<u64> {
        self.table().as_ref().map(|table| table.size)
    }

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let table = match self.table.get_mut().unwrap_or_else(PoisonError::into_inner) {
            Some(table) => table,
            none => {
                let schemas = Schemas::of::<T>(columns_of(record).as_ref(), self.unit)?;
                none.insert(ParquetTable::new(schemas, &self.folders, self.threads)?)
            }
        };
        let bytes = record.serialize(&mut table.builder)?;
        table.note_added(1, bytes, out)
    }

    fn save(&mut self, out: &mut Vec<u8>) -> Result<FormatState, Cause> {
        let saves_footer = self.saves_footer;
        let Some(table) = self.table() else { return Ok(FormatState::default()) };
        if table.segment.is_some() {
            table.end_segment(out)?;
        }
        let batch = table.take_batch()?;
        // A row that the file cannot take must not get into a checkpoint, or every later run would fail on it.
        let stored = table.stored.select(batch.clone())?;
        if let Some(schema) = &table.file_schema {
            convert(stored, schema, OnMisfit::Refuse)?;
        }
        let mut held = parquet_writer(Vec::new(), &table.schemas.text)?;
        held.write(table.held.insert(batch))?;
        let mut footer = Vec::new();
        if saves_footer {
            table.earlier.write_footer(&mut footer)?;
        }
        let columns = SavedColumns { segment_ends: table.earlier.ends.clone(), footer, held: held.into_inner()? };
        Ok(FormatState(SavedState::Parquet(columns)))
    }

    fn restore(&mut self, state: &FormatState, file: &File) -> Result<(), Cause> {
        let SavedState::Parquet(SavedColumns { segment_ends, footer, held }) = &state.0 else {
            return Err(other_format());
        };
        let held = ParquetRecordBatchReaderBuilder::try_new(Bytes::copy_from_slice(held))?;
        let saved = held.schema().fields();
        let schemas = Schemas::of::<T>(Some(saved), self.unit).ok().filter(|schemas| schemas.text.fields() == saved);
        let schemas = schemas.ok_or("the records' type has changed, and a Parquet file has one schema")?;
        let mut table = ParquetTable::new(schemas, &self.folders, self.threads)?;
        let held = concat_batches(&table.schemas.text, &held.build()?.collect::<Result<Vec<_>, _>>()?)?;
        (table.rows, table.bytes) = (held.num_rows(), held.get_array_memory_size());
        table.held = Some(held);
        table.earlier = if footer.is_empty() {
            Segments::of(file, segment_ends)
        } else {
            Segments::listed_in(footer, segment_ends)
        }?;
        table.file_schema = table.earlier.schema()?;
        *self.table() = Some(table);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let mut table = match self.table().take().ok_or_else(|| Schemas::of::<T>(None, self.unit)) {
            Ok(table) => table,
            Err(Ok(schemas)) => ParquetTable::new(schemas, &self.folders, self.threads)?,
            // Only a record could have shown the columns.
            Err(Err(_)) => return Ok(parquet_writer(out, &Arc::new(Schema::empty()))?.close().map(drop)?),
        };
        table.end_segment(out)?;
        Ok(table.earlier.join(out)?)
    }
}
