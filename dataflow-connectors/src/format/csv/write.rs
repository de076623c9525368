//! The CSV sink.

use std::fs::File;
use std::path::Path;

use dataflow_core::Cause;
use dataflow_core::connector::{AddToChunk, Chunk};
use serde::Serialize;

use super::check_delimiter;
use super::serializer::RowWriter;
use super::table::Table;
use crate::write::{FileSink, FormatState, SavedState, WriteFormat, other_format, write_file};

/// Writes each record as a row, through serde. A struct or a map gives the file a header; a tuple does not.
///
/// Text that a spreadsheet would run as a formula gets an apostrophe before it, which
/// [`read_csv`](crate::read_csv) takes off again. Text that is a plain number, such as `-12.50`, gets none.
pub fn write_csv(path: impl AsRef<Path>) -> FileSink<WriteCsv> {
    write_file(path, WriteCsv { delimiter: b',', header: true, verbatim: false, table: None })
}

/// The format of [`write_csv`].
#[derive(Clone, Debug)]
pub struct WriteCsv {
    delimiter: u8,
    header: bool,
    verbatim: bool,
    /// None until the file has its first record.
    table: Option<Table>,
}

impl FileSink<WriteCsv> {
    /// The separator, `,` by default.
    pub fn delimiter(mut self, byte: u8) -> Self {
        self.format_mut().delimiter = byte;
        self
    }

    /// Leaves the header out.
    pub fn no_header(mut self) -> Self {
        self.format_mut().header = false;
        self
    }

    /// Writes text as it is, even if a spreadsheet would run it. Only for text that you trust.
    pub fn verbatim(mut self) -> Self {
        self.format_mut().verbatim = true;
        self
    }
}

/// Rows that the thread which made their records has encoded, under the header that the file already has.
struct Rows {
    table: Table,
    bytes: Vec<u8>,
}

impl Rows {
    fn under(table: &Table) -> Box<dyn Chunk> {
        Box::new(Self { table: table.clone(), bytes: Vec::new() })
    }
}

impl Chunk for Rows {
    fn another(&self) -> Box<dyn Chunk> {
        Self::under(&self.table)
    }

    fn clear(&mut self) {
        self.bytes.clear();
    }
}

/// A record that is refused leaves nothing of itself.
#[inline]
fn add_row(record: &impl Serialize, table: &mut Table, out: &mut Vec<u8>) -> Result<(), Cause> {
    let start = out.len();
    record.serialize(&mut RowWriter::new(table, out)).inspect_err(|_| table.drop_row(out, start))?;
    table.end_row(out, start);
    Ok(())
}

impl<T: Serialize> WriteFormat<T> for WriteCsv {
    const EXTENSION: &'static str = "csv";
    const READS_BACK: bool = false;
    const ADD_TO_CHUNK: Option<AddToChunk<T>> = Some(|record, chunk| {
        let Rows { table, bytes } = chunk.as_own();
        add_row(record, table, bytes).map(|()| bytes.len())
    });

    fn new_chunk(&self) -> Option<Box<dyn Chunk>> {
        self.table.as_ref().map(Rows::under)
    }

    fn write_chunk(&mut self, chunk: &mut dyn Chunk, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend_from_slice(&chunk.as_own::<Rows>().bytes);
        Ok(())
    }

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        let table = match &mut self.table {
            Some(table) => table,
            None => {
                check_delimiter(self.delimiter)?;
                self.table.insert(Table::new(self.delimiter, self.header, self.verbatim))
            }
        };
        add_row(record, table, out)
    }

    fn save(&mut self, _: &mut Vec<u8>) -> Result<FormatState, Cause> {
        Ok(FormatState(
            self.table.as_ref().map_or(SavedState::Nothing, |table| SavedState::Csv { titles: table.titles() }),
        ))
    }

    fn restore(&mut self, state: &FormatState, _: &File) -> Result<(), Cause> {
        let SavedState::Csv { titles } = &state.0 else { return Err(other_format()) };
        self.table = Some(Table::new(self.delimiter, self.header, self.verbatim).below(titles));
        Ok(())
    }
}
