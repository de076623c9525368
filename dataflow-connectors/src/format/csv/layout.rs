//! How to read the rows of one file.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::fault::{Fault, Problem, excerpt};
use super::number::{DecimalMark, Numbers};
use super::record;
use super::rows::{Dialect, Row};
use crate::text::{Line, Utf8, invalid_utf8};

/// What the user has said about the files.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub no_header: bool,
    pub delimiter: Option<u8>,
    pub skip_lines: usize,
    pub decimal_mark: Option<DecimalMark>,
    pub trim: bool,
    pub verbatim: bool,
}

#[derive(Clone)]
pub struct Layout {
    pub(super) dialect: Dialect,
    pub(super) header: Option<Header>,
    pub(super) numbers: Numbers,
    pub(super) options: Options,
}

#[derive(Clone)]
pub(super) struct Header {
    pub line: Line,
    /// Every column's name, as the file has it.
    pub names: Arc<[String]>,
    /// The columns that the record takes, with the record's names for them.
    pub keys: Vec<(usize, String)>,
}

impl Layout {
    pub(super) fn new(dialect: Dialect, header: Option<Header>, options: Options) -> Self {
        Self { dialect, header, numbers: Numbers::new(options.decimal_mark, dialect.delimiter), options }
    }

    // Returning a record through memory, only to copy it into the batch, stalls the processor.
    #[inline(always)]
    pub(super) fn decode<T: DeserializeOwned>(&self, block: &Utf8<'_>, row: &Row<'_>) -> Result<T, Fault> {
        let raw = block.get(row.raw.clone()).map_err(|invalid| Fault::row(invalid_utf8(invalid)))?;
        if !row.is_closed {
            return Err(Fault::row("a quote opens in this row and is never closed"));
        }
        if let Some(Header { names, .. }) = &self.header
            && names.len() != row.fields.len()
        {
            return Err(miscount(row.fields.len(), names.len(), self.dialect.delimiter));
        }
        let text = row.unquoted.map_or(Ok(raw), str::from_utf8).map_err(Fault::row)?;
        record::decode(text, row.fields, self)
    }

    /// Tries a row again with its blank fields empty. Spaces are text to an `Option<String>` and nothing to an
    /// `Option<u32>`, and serde shows which a field is only by failing.
    #[cold]
    pub(super) fn decode_without_blanks<T: DeserializeOwned>(
        &self,
        block: &[u8],
        row: &Row<'_>,
        mut fault: Fault,
    ) -> Result<T, Fault> {
        let raw = &block[row.raw.clone()];
        let (text, mut fields) = (row.unquoted.unwrap_or(raw), row.fields.to_vec());
        let is_blank = |field: &&mut Range<usize>| {
            str::from_utf8(&text[field.start..field.end]).is_ok_and(|text| !text.is_empty() && text.trim().is_empty())
        };
        while let Some(field) = fault.column().and_then(|column| fields.get_mut(column)).filter(is_blank) {
            field.end = field.start;
            match self.decode(&Utf8::new(raw), &Row { raw: 0..raw.len(), fields: &fields, ..*row }) {
                Ok(record) => return Ok(record),
                Err(next) => fault = next,
            }
        }
        Err(fault)
    }

    /// The cause of a bad record, or an error if the whole file is at fault.
    #[cold]
    pub(super) fn explain(&self, fault: &Fault, line: &Line) -> Result<String, String> {
        let name = |column: usize| self.header.as_ref().map(|header| excerpt(&header.names[column]));
        let told = match fault.column() {
            Some(column) => format!("column {}: {fault}", name(column).unwrap_or_else(|| (column + 1).to_string())),
            None => fault.to_string(),
        };
        match (fault.problem(), &self.header) {
            (Problem::MissingColumn(_), Some(Header { line, names, .. })) if fault.column().is_none() => {
                let found: Vec<String> = names.iter().map(|name| excerpt(name)).collect();
                Err(format!("{line}: {told} in the header, which has {}", found.join(", ")))
            }
            (Problem::File(_), _) => Err(format!("{line}: {told}")),
            (_, None) if line.is_first() => Ok(format!("{told}; if this line is a header, add `.skip_lines(1)`")),
            _ => Ok(told),
        }
    }
}

#[cold]
fn miscount(fields: usize, columns: usize, delimiter: u8) -> Fault {
    let plural = if fields == 1 { "" } else { "s" };
    let mut told = format!("the row has {fields} field{plural}, but the header has {columns}");
    if fields > columns {
        told += &format!("; a value that holds `{}` needs quotes around it", delimiter.escape_ascii());
    }
    Fault::row(told)
}
