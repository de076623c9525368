//! One Parquet file out of several in a row.
//!
//! A Parquet writer cannot be resumed. So at a checkpoint the writer finishes its *segment* with a footer, and a new writer
//! starts right behind that. Readers go by the last footer in a file, which lists the row groups of all the segments.

use std::fs::File;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use dataflow_core::Cause;
use parquet::arrow::parquet_to_arrow_schema;
use parquet::errors::ParquetError;
use parquet::file::FOOTER_SIZE;
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, FooterTail, ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter,
    RowGroupMetaData,
};

use crate::positioned::read_range;

#[derive(Default)]
pub(super) struct Segments {
    /// Where each segment ends in the file.
    pub ends: Vec<u64>,
    /// The row groups of all segments, with offsets from the start of the file.
    row_groups: Vec<RowGroupMetaData>,
    last: Option<FileMetaData>,
}

impl Segments {
    /// Reads the footers of the segments that end at `ends`.
    pub fn of(file: &File, ends: &[u64]) -> Result<Self, Cause> {
        let (mut segments, mut bytes) = (Self::default(), Vec::new());
        let read_before = |end: u64, len: usize, bytes: &mut Vec<u8>| match end.checked_sub(len as u64) {
            Some(start) if read_range(file, start..end, bytes)? => Ok(start),
            _ => Err(Cause::from("a footer in it is damaged")),
        };
        for &end in ends {
            let tail = read_before(end, FOOTER_SIZE, &mut bytes)?;
            read_before(tail, FooterTail::try_from(bytes.as_slice())?.metadata_length(), &mut bytes)?;
            segments.add(&ParquetMetaDataReader::decode_metadata(&bytes)?, end - segments.len())?;
        }
        Ok(segments)
    }

    /// The segments that end at `ends`, from what [`write_footer`](Self::write_footer) wrote of them.
    pub fn listed_in(footer: &[u8], ends: &[u64]) -> Result<Self, Cause> {
        let footer = ParquetMetaDataReader::decode_metadata(&footer[..footer.len().saturating_sub(FOOTER_SIZE)])?;
        let last = Some(footer.file_metadata().clone());
        Ok(Self { ends: ends.to_vec(), row_groups: footer.row_groups().to_vec(), last })
    }

    /// The schema that the segments were written in, which every later one must keep. None if there is no segment.
    pub fn schema(&self) -> Result<Option<SchemaRef>, ParquetError> {
        let Some(last) = &self.last else { return Ok(None) };
        let schema = parquet_to_arrow_schema(last.schema_descr(), last.key_value_metadata())?;
        Ok(Some(Arc::new(Schema::new(schema.fields))))
    }

    fn len(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Notes the next segment, which is `len` bytes long.
    pub fn add(&mut self, footer: &ParquetMetaData, len: u64) -> Result<(), ParquetError> {
        let start = self.len() as i64;
        for group in footer.row_groups() {
            let columns = group.columns().iter().map(|column| moved(column, start)).collect::<Result<_, _>>()?;
            let builder = group.clone().into_builder().set_column_metadata(columns);
            let builder = builder.set_file_offset(start + group.file_offset().unwrap_or(0));
            self.row_groups.push(builder.set_ordinal(self.row_groups.len() as i32).build()?);
        }
        self.ends.push(self.len() + len);
        self.last = Some(footer.file_metadata().clone());
        Ok(())
    }

    /// Adds the footer of the whole file. If there is only one segment, its own footer serves.
    pub fn join(&self, out: &mut Vec<u8>) -> Result<(), ParquetError> {
        if self.ends.len() > 1 { self.write_footer(out) } else { Ok(()) }
    }

    /// Adds a footer that lists the row groups of all segments, if there are any.
    pub fn write_footer(&self, out: &mut Vec<u8>) -> Result<(), ParquetError> {
        let Some(last) = self.last.clone() else { return Ok(()) };
        // The writer counts the rows itself.
        ParquetMetaDataWriter::new(out, &ParquetMetaData::new(last, self.row_groups.clone())).finish()
    }
}

/// Page indexes are optional and hold offsets of their own, so they are left out. The column's statistics stay.
fn moved(column: &ColumnChunkMetaData, by: i64) -> Result<ColumnChunkMetaData, ParquetError> {
    let builder = column.clone().into_builder().set_data_page_offset(column.data_page_offset() + by);
    let builder = builder.set_dictionary_page_offset(column.dictionary_page_offset().map(|offset| offset + by));
    let builder = builder.set_column_index_offset(None).set_column_index_length(None);
    builder.set_offset_index_offset(None).set_offset_index_length(None).build()
}
