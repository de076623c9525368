//! Reads the columns that a record takes: divides them into lanes and the file into runs, and decodes a slice at a time.

use std::collections::HashSet;
use std::iter;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::ArrowError;
use dataflow_core::Cause;
use dataflow_core::bucket::Object;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::reader::Length;

use super::column::Column;
use super::file::Reopened;
use super::footer::{Annotation, read_footer};
use crate::format::names::{keys_of, normalize};
use crate::format::parquet::partition::partition_columns;
use crate::format::parquet::{BATCH_ROWS, batch_bytes};
use crate::format::record_type::RecordType;
use crate::format::shape::{Key, columns_in_order};
use crate::read::Turns;

/// The footer tells only the average width of a row. In a row group of more bytes than this, the widest rows could add
/// up to gigabytes in one batch, so its batches are kept to [`CAUTIOUS_BATCH_ROWS`].
const LARGE_GROUP_BYTES: u64 = 256 << 20;
const CAUTIOUS_BATCH_ROWS: usize = 128;

/// The most lanes, which is how many threads can share one row group.
const LANES: usize = 8;

/// Small row groups share a run, and so their batches, until it has this many rows.
const RUN_ROWS: usize = 64 << 10;

/// The most blocks in a run of a file that processes divide. A damaged footer may claim any number of rows.
const RUN_BLOCKS: usize = 4096;

/// Consecutive rows of a file.
pub(super) struct RowBatch {
    /// A struct of the columns that the record takes.
    pub table: Column,
    /// At least 1.
    pub rows: usize,
    /// About how much memory a record made of one row takes. At least 1.
    pub row_bytes: usize,
    /// All the columns that the file has, for messages.
    pub names: Arc<[String]>,
}

/// One lane's part of a batch.
pub(super) struct Slice {
    columns: Vec<Column>,
    pub rows: usize,
    /// About how much memory the values take once they are in records.
    pub bytes: usize,
}

/// Consecutive row groups, which are read in batches of one size.
#[derive(Clone)]
pub(super) struct Run {
    groups: Range<usize>,
    /// How many of their rows come before it, as when the job has resumed.
    offset: usize,
    /// How many it has. At least 1.
    rows: usize,
    batch_rows: usize,
    /// How many batches of the file come before it. If processes divide the file, each batch is a block.
    first_batch: u64,
}

impl Run {
    /// The number of its batch at `index` among the file's, and where that batch lies among the rows of its groups.
    pub fn batch(&self, index: usize) -> Option<(u64, Range<usize>)> {
        let start = index.checked_mul(self.batch_rows).filter(|&start| start < self.rows)?;
        let rows = self.offset + start..self.offset + self.rows.min(start + self.batch_rows);
        Some((self.first_batch + index as u64, rows))
    }

    fn own_batches(&self, turns: Turns) -> impl Iterator<Item = Range<usize>> {
        let all = (0..).map_while(|index| self.batch(index));
        all.filter_map(move |(number, rows)| turns.owns(number).then_some(rows))
    }
}

/// A file, and what is read of it.
pub(super) struct Layout {
    file: Reopened,
    metadata: ArrowReaderMetadata,
    projection: Projection,
    /// Set if processes divide the file.
    turns: Option<Turns>,
    most_batch_rows: usize,
}

/// The columns that a record takes.
struct Projection {
    mask: ProjectionMask,
    leaves: usize,
    /// The columns of `mask` in order, divided among at least one lane.
    lanes: Vec<LaneColumns>,
    /// The values of the columns that folders hold. These come after the file's own columns.
    constants: Vec<Option<Arc<str>>>,
    /// For each of the columns and constants, the position of its key.
    places: Vec<usize>,
    keys: Arc<[Key]>,
    /// Whether the record is a struct that takes the columns as a sequence, in the order of `keys`.
    is_in_order: bool,
    names: Arc<[String]>,
}

struct LaneColumns {
    mask: ProjectionMask,
    /// One for each leaf column in `mask`.
    annotations: Vec<Annotation>,
}

impl Projection {
    fn of<T: RecordType>(path: &Path, metadata: &ArrowReaderMetadata, annotations: Vec<Annotation>) -> Self {
        let schema = metadata.parquet_schema();
        let mut names: Vec<String> = schema.root_schema().get_fields().iter().map(|it| it.name().to_owned()).collect();
        let stored = names.len();
        // A column in the file hides a folder of the same name, and an inner folder hides an outer one.
        let mut taken: HashSet<String> = names.iter().map(|name| normalize(name)).collect();
        let mut folders: Vec<_> =
            partition_columns(path).into_iter().rev().filter(|(name, _)| taken.insert(normalize(name))).collect();
        folders.reverse();
        names.extend(folders.iter().map(|(name, _)| name.clone()));

        let keys = keys_of::<T>(&names);
        let columns = keys.iter().map(|key| key.column);
        let roots: Vec<usize> = columns.clone().filter(|&column| column < stored).collect();
        let mask = ProjectionMask::roots(schema, roots.iter().copied());
        let constants = columns.filter_map(|column| Some(folders[column.checked_sub(stored)?].1.clone())).collect();
        let lane = |roots: &[usize]| {
            let mask = ProjectionMask::roots(schema, roots.iter().copied());
            let own = annotations.iter().enumerate().filter(|(leaf, _)| mask.leaf_included(*leaf));
            LaneColumns { annotations: own.map(|(_, annotation)| annotation.clone()).collect(), mask }
        };
        let lanes: Vec<_> = match roots.len().div_ceil(LANES) {
            0 => vec![lane(&[])],
            width => roots.chunks(width).map(lane).collect(),
        };
        let leaves = lanes.iter().map(|lane| lane.annotations.len()).sum();
        // A struct is made most quickly from values in the order of its fields.
        let is_in_order = columns_in_order::<T>(&keys).is_some();
        let mut keys: Vec<(usize, Key)> = keys.into_iter().enumerate().collect();
        keys.sort_by_key(|(_, key)| key.number);
        let mut places = vec![0; keys.len()];
        keys.iter().enumerate().for_each(|(place, (column, _))| places[*column] = place);
        let keys = keys.into_iter().enumerate().map(|(column, (_, key))| Key { column, ..key }).collect();
        Self { mask, leaves, lanes, constants, places, keys, is_in_order, names: names.into() }
    }

    /// How many rows of `group` to read at a time, so that wide rows do not make a large batch. It is a power of
    /// two, so that similar row groups get the same answer and can share a reader.
    fn batch_rows(&self, group: &RowGroupMetaData, most: usize) -> usize {
        let size = |number: i64| u64::try_from(number).unwrap_or(0);
        let decoded_bytes = |chunk: &ColumnChunkMetaData| {
            let width = match chunk.column_type() {
                PhysicalType::FIXED_LEN_BYTE_ARRAY => size(chunk.column_descr().type_length().into()),
                PhysicalType::BYTE_ARRAY => 16,
                _ => 8,
            };
            // A dictionary or a run can make the pages much smaller than their values.
            size(chunk.num_values()).saturating_mul(width).max(size(chunk.uncompressed_size()))
        };
        let chunks = group.columns().iter().enumerate().filter(|(leaf, _)| self.mask.leaf_included(*leaf));
        let chunks = chunks.map(|(_, chunk)| (decoded_bytes(chunk), chunk.column_type() == PhysicalType::BYTE_ARRAY));
        let (mut bytes, mut text_bytes) = (0_u64, 0_u64);
        for (chunk_bytes, is_text) in chunks {
            bytes = bytes.saturating_add(chunk_bytes);
            text_bytes = text_bytes.saturating_add(if is_text { chunk_bytes } else { 0 });
        }
        let most = if text_bytes > LARGE_GROUP_BYTES { most.min(CAUTIOUS_BATCH_ROWS) } else { most };
        let row_bytes = bytes / size(group.num_rows()).max(1);
        1 << ((batch_bytes(self.leaves) as u64 / row_bytes.max(1)) as usize).clamp(1, most).ilog2()
    }
}

impl Layout {
    /// The file or the object at `path`, as far as a `T` takes its rows.
    pub fn of<T: RecordType>(path: PathBuf, object: Option<Object>, turns: Option<Turns>) -> Result<Self, Cause> {
        let mut file = Reopened::new(&path, object)?;
        let (metadata, annotations) = catch_damage(|| {
            let (metadata, annotations) = read_footer(&file.apart())?;
            file.learn_chunks(metadata.metadata());
            Ok((metadata, annotations))
        })?;
        let projection = Projection::of::<T>(&path, &metadata, annotations);
        let layout = Self { file, metadata, projection, turns, most_batch_rows: BATCH_ROWS };
        Ok(Self { most_batch_rows: turns.map_or(BATCH_ROWS, |turns| block_rows(turns, layout.file_rows())), ..layout })
    }

    pub fn file_rows(&self) -> u64 {
        u64::try_from(self.metadata.metadata().file_metadata().num_rows()).unwrap_or(0)
    }

    pub fn file_len(&self) -> u64 {
        self.file.len()
    }

    /// The run that follows the first `skipped` rows, unless the file ends before that.
    pub fn first_run(&self, skipped: usize) -> Option<Run> {
        self.run_from(0, skipped, 0)
    }

    pub fn run_after(&self, run: &Run) -> Option<Run> {
        let first_batch = run.first_batch.saturating_add(run.rows.div_ceil(run.batch_rows) as u64);
        self.run_from(run.groups.start, run.offset.saturating_add(run.rows), first_batch)
    }

    /// How many rows of `run` this process reads.
    pub fn own_rows(&self, run: &Run) -> usize {
        self.turns.map_or(run.rows, |turns| run.own_batches(turns).map(|rows| rows.len()).sum())
    }

    /// The first run from `run` on of which this process reads anything.
    pub fn own_run(&self, run: Option<Run>) -> Option<Run> {
        iter::successors(run, |run| self.run_after(run)).find(|run| self.own_rows(run) > 0)
    }

    /// The run that starts `offset` rows after the start of the row group `first`, unless the file ends before that.
    fn run_from(&self, mut first: usize, mut offset: usize, first_batch: u64) -> Option<Run> {
        let groups = self.metadata.metadata().row_groups();
        let rows_in = |group: &RowGroupMetaData| usize::try_from(group.num_rows()).unwrap_or(0);
        // Row groups that the job has read are passed over without a look at their pages.
        while let Some(left) = offset.checked_sub(rows_in(groups.get(first)?)) {
            (first, offset) = (first + 1, left);
        }
        let batch_rows_of = |group| self.projection.batch_rows(group, self.most_batch_rows);
        let (rows, batch_rows) = (rows_in(&groups[first]) - offset, batch_rows_of(&groups[first]));
        let mut run = Run { groups: first..first + 1, offset, rows, batch_rows, first_batch };
        while run.rows < RUN_ROWS
            && let Some(group) =
                groups.get(run.groups.end).filter(|group| rows_in(group) > 0 && batch_rows_of(group) == batch_rows)
        {
            (run.groups.end, run.rows) = (run.groups.end + 1, run.rows.saturating_add(rows_in(group)));
        }
        if self.turns.is_some() {
            run.rows = run.rows.min(RUN_BLOCKS * batch_rows);
        }
        Some(run)
    }

    /// A reader for each lane of `run`.
    pub fn readers(&self, run: &Run) -> impl Iterator<Item = LaneReader> {
        let unread = self.own_rows(run);
        (0..self.projection.lanes.len()).map(move |lane| LaneReader {
            lane,
            file: self.file.apart(),
            run: run.clone(),
            unread,
            arrays: None,
        })
    }

    /// Joins a slice of each lane.
    pub fn batch_of(&self, slices: Vec<Slice>) -> Result<RowBatch, Cause> {
        let Projection { constants, places, keys, is_in_order, names, .. } = &self.projection;
        let (rows, bytes) = (slices[0].rows, slices.iter().map(|slice| slice.bytes).sum::<usize>());
        let columns = slices.into_iter().flat_map(|slice| slice.columns).collect();
        let (table, row_bytes) =
            (Column::table(columns, rows, constants, places, keys, *is_in_order)?, bytes / rows + 8 * constants.len());
        Ok(RowBatch { table, rows, row_bytes: row_bytes.max(1), names: Arc::clone(names) })
    }
}

/// The most rows in a block of a file that processes divide.
///
/// A page often has 20,000 rows, and each process that has any of them must decompress it, so blocks should be larger
/// than that. But where the input's order is kept, a block that overfills the queues makes its reader wait for its turn.
/// So a block is about eight of the job's batches, which is half of `size` in rows.
fn block_rows(turns: Turns, file_rows: u64) -> usize {
    // A short input is still to spread over all subtasks.
    let enough_blocks = 4 * turns.parallelism as u64;
    let most = if turns.first_block < enough_blocks { file_rows / enough_blocks } else { u64::MAX };
    (turns.size as u64 / 2).min(most).max(1) as usize
}

/// Decodes the columns of one lane in one run.
pub(super) struct LaneReader {
    lane: usize,
    /// Closed between slices.
    file: Reopened,
    run: Run,
    /// How many of this process's rows of the run are in no slice yet.
    unread: usize,
    /// None until the first slice.
    arrays: Option<Box<ParquetRecordBatchReader>>,
}

impl LaneReader {
    pub fn has_rows(&self) -> bool {
        self.unread > 0
    }

    pub fn next(&mut self, layout: &Layout) -> Result<Slice, Cause> {
        let (LaneColumns { mask, annotations }, run) = (&layout.projection.lanes[self.lane], &self.run);
        catch_damage(|| {
            let arrays = match &mut self.arrays {
                Some(arrays) => arrays,
                None => {
                    let (file, metadata) = (self.file.clone(), layout.metadata.clone());
                    let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
                        .with_row_groups(run.groups.clone().collect())
                        .with_projection(mask.clone())
                        .with_batch_size(run.batch_rows);
                    let builder = match layout.turns {
                        // The reader passes over the pages that have only other processes' rows, without reading them.
                        Some(turns) => builder.with_row_selection(RowSelection::from_consecutive_ranges(
                            run.own_batches(turns),
                            run.offset + run.rows,
                        )),
                        None if run.offset > 0 => builder.with_offset(run.offset),
                        None => builder,
                    };
                    self.arrays.insert(Box::new(builder.build()?))
                }
            };
            let rows = run.batch_rows.min(self.unread);
            let arrays = arrays.next();
            self.file.close();
            let arrays = arrays.transpose().map_err(without_arrow_prefix)?.filter(|it| it.num_rows() == rows);
            let arrays = arrays.ok_or("it is damaged: a row group does not have as many rows as the footer says")?;
            self.unread -= rows;
            let columns = Column::each_of(arrays.columns(), &mut annotations.iter())?;
            Ok(Slice { bytes: columns.iter().map(|column| column.bytes(rows)).sum(), columns, rows })
        })
    }
}

/// Arrow calls every error of the reader an "argument error", which would mislead.
fn without_arrow_prefix(error: ArrowError) -> Cause {
    if let ArrowError::ParquetError(message) = error { message.into() } else { error.into() }
}

/// The `parquet` crate panics on some damaged files. This makes that an error, so that the message can name the file.
fn catch_damage<R>(read: impl FnOnce() -> Result<R, Cause>) -> Result<R, Cause> {
    panic::catch_unwind(AssertUnwindSafe(read)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(format!("it is damaged: {}", message.unwrap_or("the reader gave up")).into())
    })
}
