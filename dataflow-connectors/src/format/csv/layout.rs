//! How to read the rows of one file.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde::Deserialize;

use super::fault::{Fault, Problem};
use super::number::{DecimalMark, Numbers};
use super::quotes::{self, Quotes};
use super::record;
use super::repeat::{HeaderMatcher, Repeat};
use super::rows::{Dialect, Extent, Row};
use crate::format::excerpt::{excerpt, list_names};
use crate::format::record_type::RecordType;
use crate::format::shape::{Key, Shape, columns_in_order};
use crate::text::{Line, Utf8, invalid_utf8};

/// What the user has said about the files.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Options {
    pub no_header: bool,
    pub delimiter: Option<u8>,
    pub quotes: Quotes,
    pub skip_lines: usize,
    pub decimal_mark: Option<DecimalMark>,
    pub trim: bool,
    pub verbatim: bool,
}

impl Options {
    pub fn dialect(self, delimiter: u8, padded: bool) -> Dialect {
        Dialect { delimiter, padded, has_quotes: self.quotes != Quotes::None }
    }
}

#[derive(Clone)]
pub struct Layout {
    pub(super) dialect: Dialect,
    pub(super) header: Option<Header>,
    pub(super) numbers: Numbers,
    pub(super) options: Options,
    /// The names of `Option` types that have refused a field of spaces, each with that field's text.
    pub(super) refused_blanks: Arc<Mutex<HashSet<(&'static str, String)>>>,
}

#[derive(Clone)]
pub(super) struct Header {
    pub line: Line,
    /// Every column's name, as the file has it.
    pub names: Arc<[String]>,
    /// The columns that the record takes.
    pub keys: Vec<Key>,
    /// The column of each of a struct's fields, if it has all of them and takes them as a sequence.
    pub in_order: Option<Vec<usize>>,
    /// Whether it is the header only because it comes first, since the record has no names to look for.
    is_first_row: bool,
    matcher: Arc<HeaderMatcher>,
    /// Whether the header itself would make a record, as when all fields are text. Every row must then be compared with
    /// the header. Otherwise a second header fails to decode, and only rows that fail are compared.
    makes_record: bool,
    /// The columns without a name, if a map would take several. They must be empty, because they share one key.
    unnamed: Vec<usize>,
}

impl Layout {
    /// For a file without a header.
    pub(super) fn new(dialect: Dialect, options: Options) -> Self {
        let numbers = Numbers::new(options.decimal_mark, dialect.delimiter);
        Self { dialect, header: None, numbers, options, refused_blanks: Arc::default() }
    }

    pub(super) fn with_header<T: RecordType>(
        dialect: Dialect,
        line: Line,
        names: Vec<String>,
        keys: Vec<Key>,
        options: Options,
    ) -> Self {
        let fields = if let Shape::Named(fields) = Shape::of::<T>() { fields } else { &[] };
        let matcher = Arc::new(HeaderMatcher::new(&names, fields));
        let mut unnamed: Vec<usize> = keys.iter().filter(|key| key.name.is_empty()).map(|key| key.column).collect();
        if unnamed.len() == 1 {
            unnamed.clear();
        }
        let header = Header {
            line,
            names: names.into(),
            in_order: columns_in_order::<T>(&keys),
            keys,
            is_first_row: fields.is_empty(),
            matcher,
            makes_record: false,
            unnamed,
        };
        let mut layout = Self { header: Some(header.clone()), ..Self::new(dialect, options) };
        let makes_record = layout.makes_record::<T>(header.names.iter().map(String::as_str));
        layout.header = Some(Header { makes_record, ..header });
        layout
    }

    /// Whether these cells, one for each column, would make a record. The attempt says nothing about the file's numbers.
    pub(super) fn makes_record<'c, T: RecordType>(&self, cells: impl Iterator<Item = &'c str>) -> bool {
        let (mut text, mut fields) = (String::new(), Vec::new());
        for cell in cells {
            fields.push(Extent::new(text.len()..text.len() + cell.len()));
            text.push_str(cell);
        }
        let scratch = Self { header: self.header.clone(), ..Self::new(self.dialect, self.options) };
        record::decode::<T::Value<'_>>(&text, &fields, &scratch).is_ok()
    }

    /// A row that fails must be given to [`Self::recover`].
    // Returning a record through memory, only to copy it into the batch, stalls the processor.
    #[inline(always)]
    pub(super) fn decode<'de, T: Deserialize<'de>>(
        &'de self,
        block: &Utf8<'de>,
        row: &Row<'de, '_>,
    ) -> Result<T, Fault> {
        let raw = block.get(row.raw.clone()).map_err(|invalid| Fault::row(invalid_utf8(invalid)))?;
        if row.flaw.is_some() || row.spans_lines {
            let columns = self.header.as_ref().map(|header| header.names.len());
            quotes::check(row, raw.as_bytes(), self.dialect.delimiter, self.options.quotes, columns)?;
        }
        let text = row.unescaped.map_or(Ok(raw), str::from_utf8).map_err(Fault::row)?;
        if let Some(header) = &self.header {
            if header.names.len() != row.fields.len() {
                return Err(header.miscount(row.fields.len(), self.dialect.delimiter));
            }
            if header.makes_record || !header.unnamed.is_empty() {
                header.check(text, row.fields)?;
            }
        }
        record::decode(text, row.fields, self)
    }

    /// Whether `row` is no record, but the header once more, as where one export has been appended to another.
    #[inline(always)]
    pub(super) fn repeats_header<T: RecordType>(&self, block: &[u8], row: &Row<'_, '_>) -> bool {
        let Some(header) = self.header.as_ref().filter(|header| !header.makes_record) else { return false };
        let raw = &block[row.raw.clone()];
        header.matcher.may_be_same(row.unescaped.unwrap_or(raw), row.fields) && {
            std::hint::cold_path();
            let row = Row { raw: 0..raw.len(), ..*row };
            let is_same = |text| header.matcher.compare(text, row.fields) == Some(Repeat::Same);
            row.flaw.is_none()
                && str::from_utf8(row.unescaped.unwrap_or(raw)).is_ok_and(is_same)
                && self.decode::<T::Value<'_>>(&Utf8::new(raw), &row).is_err()
        }
    }

    /// Takes a second look at a row that failed with `fault`.
    #[cold]
    pub(super) fn recover<'de, T: Deserialize<'de>>(
        &'de self,
        block: &'de [u8],
        row: &Row<'de, '_>,
        mut fault: Fault,
    ) -> Result<T, Fault> {
        let raw = &block[row.raw.clone()];
        let (Ok(text), None) = (str::from_utf8(row.unescaped.unwrap_or(raw)), row.flaw) else { return Err(fault) };
        if let Some(header) = &self.header {
            match header.matcher.compare(text, row.fields) {
                Some(Repeat::Same) => return Err(fault),
                Some(Repeat::Different) => return Err(header.other_header()),
                None => {}
            }
        }
        // A field of spaces that its type refused is tried again as an empty field.
        let mut fields = row.fields.to_vec();
        let is_blank = |field: &&mut Extent| !field.range().is_empty() && text[field.range()].trim().is_empty();
        while let Some(field) = fault.column().and_then(|column| fields.get_mut(column)).filter(is_blank) {
            *field = Extent::new(0..0);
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
        let name = |column: usize| Some(excerpt(self.header.as_ref()?.names.get(column).filter(|it| !it.is_empty())?));
        let told = match fault.column() {
            Some(column) => format!("column {}: {fault}", name(column).unwrap_or_else(|| (column + 1).to_string())),
            None => fault.to_string(),
        };
        match (fault.problem(), &self.header) {
            (Problem::MissingColumn(_), Some(Header { line, names, .. })) if fault.column().is_none() => {
                Err(format!("{line}: {told} in the header, which has {}", list_names(names)))
            }
            (Problem::File(_), _) => Err(format!("{line}: {told}")),
            (_, None) if line.is_first() => Ok(format!("{told}; if this line is a header, add `.skip_lines(1)`")),
            _ => Ok(told),
        }
    }
}

impl Header {
    /// Refuses a row that would decode without an error, but should not.
    #[inline(never)]
    fn check(&self, text: &str, fields: &[Extent]) -> Result<(), Fault> {
        let line = self.line.number();
        if self.makes_record && self.matcher.compare(text, fields).is_some() {
            let remedy = format!(
                "if it is a header, set it aside with `.keep_bad()`; if it is a record, add `.no_header().skip_lines({line})`"
            );
            return Err(Fault::row(format_args!("the row repeats the header, but could also be a record; {remedy}")));
        }
        match self.unnamed.iter().find(|&&column| !text[fields[column].range()].trim().is_empty()) {
            None => Ok(()),
            Some(&column) => {
                let remedy = self.title_remedy();
                Err(Fault::file(format_args!("it has a value, but no name in the header{remedy}")).in_column(column))
            }
        }
    }

    /// The rows below would be read by the wrong columns, so this fails the job even with `.keep_bad()`.
    fn other_header(&self) -> Fault {
        let (line, remedy) = (self.line.number(), "save the rows from here on as a file of their own");
        Fault::file(format_args!("this is a second header, with other columns than the one in line {line}; {remedy}"))
    }

    #[cold]
    fn miscount(&self, fields: usize, delimiter: u8) -> Fault {
        let (columns, plural) = (self.names.len(), if fields == 1 { "" } else { "s" });
        let mut told = format!("the row has {fields} field{plural}, but the header has {columns}");
        if fields > columns {
            told += &format!("; a value that holds `{}` needs quotes around it", delimiter.escape_ascii());
        }
        if fields > columns && self.is_first_row {
            told += &self.title_remedy();
        }
        Fault::row(told)
    }

    fn title_remedy(&self) -> String {
        format!("; if line {} is a title and not the header, add `.skip_lines(n)`", self.line.number())
    }
}
