//! Finds a file's header and separator, which are those that name the record's fields.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use dataflow_core::Cause;

use super::DELIMITERS;
use super::fault::Fault;
use super::formula::unguard;
use super::layout::{Layout, Options};
use super::quotes;
use super::rows::{Flaw, Splitter};
use crate::format::excerpt::{excerpt, list_names};
use crate::format::names::FieldNames;
use crate::format::record_type::RecordType;
use crate::format::shape::{Key, Shape};
use crate::text::{Framing, Line, Locator, More, Utf8, invalid_utf8};

/// How far down a file its header may be.
const SEARCH_LINES: usize = 100;
const SEARCH_BYTES: usize = 1 << 20;

/// The start of a file.
pub(super) struct Start<'a> {
    /// Whole lines.
    pub bytes: &'a [u8],
    pub first_line: &'a Line,
    pub more: More,
    pub options: Options,
}

/// A row, split by one of the separators.
struct Candidate {
    delimiter: u8,
    raw: Range<usize>,
    cells: Vec<String>,
    /// Why the row cannot be trusted as a header.
    fault: Option<Fault>,
}

/// A splitter for each separator that the file may have.
type Splitters<'a> = Vec<(u8, Splitter<'a>)>;

impl<'a> Start<'a> {
    /// The file's layout and the offset of its first record, or None if it takes more of the file to tell.
    pub fn layout<T: RecordType>(&self) -> Result<Option<(Layout, usize)>, Cause> {
        match (FieldNames::of::<T>(), Shape::of::<T>()) {
            (Some(fields), _) if !self.options.no_header => self.header_naming::<T>(&fields),
            (_, Shape::AnyNames) if !self.options.no_header => self.first_row_as_header::<T>(),
            _ => Ok(self.headless::<T>()?.map(|layout| (layout, 0))),
        }
    }

    /// The first row that names every field is the header. Fields may be optional, so if there is no such row, the header
    /// is the first row that names the most fields.
    fn header_naming<T: RecordType>(&self, fields: &FieldNames) -> Result<Option<(Layout, usize)>, Cause> {
        let mut line_starts = Vec::new();
        Framing::Lines.for_each_line(self.bytes, |line| line_starts.push(line.start));
        line_starts.truncate(SEARCH_LINES);
        let names_all = |keys: &[Key]| keys.len() >= fields.names().len();
        // Each of these names more fields than the one before it. The last is the header.
        let mut contenders: Vec<(Candidate, Vec<Key>)> = Vec::new();
        let mut splitters = self.splitters();
        // Each line is tried as the start of a row, since a title may have a quote that is never closed.
        for &start in &line_starts {
            for candidate in self.candidates(&mut splitters, start) {
                let keys = fields.keys(&candidate.cells);
                let is_better = contenders.last().map_or(!keys.is_empty(), |(best, best_keys)| {
                    let is_wider = candidate.raw.start == best.raw.start && candidate.rank() > best.rank();
                    keys.len() > best_keys.len() || (keys.len() == best_keys.len() && is_wider)
                });
                if is_better {
                    contenders.push((candidate, keys));
                }
            }
            if contenders.last().is_some_and(|(_, keys)| names_all(keys)) {
                break;
            }
        }
        let searched_all = self.is_all_there_is() || line_starts.len() == SEARCH_LINES;
        let Some((header, keys)) = contenders.pop() else {
            let is_empty = self.candidates(&mut splitters, 0).is_empty() && !self.bytes.contains(&b'"');
            return if searched_all && !(is_empty && self.more == More::Never) {
                Err(self.no_header(fields.names()))
            } else {
                Ok(None)
            };
        };
        // A live input cannot be made to wait for a hundred lines, so its first record ends the search.
        let is_awaited = self.more == More::Later && !self.bytes[header.raw.end..].trim_ascii().is_empty();
        if !(names_all(&keys) || searched_all || is_awaited) {
            return Ok(None);
        }
        let raw = header.raw.clone();
        let layout = self.layout_under::<T>(header, keys)?;
        line_starts.retain(|&start| start < raw.start);
        match self.record_above::<T>(raw.start, &layout, contenders, &line_starts) {
            Some(record) => Err(self.discards_records(raw.start, record)),
            None => Ok(Some((layout, raw.end))),
        }
    }

    /// The offset of a row above the header that could be a record, and so must not be skipped as a title.
    fn record_above<T: RecordType>(
        &self,
        header_start: usize,
        layout: &Layout,
        earlier_headers: Vec<(Candidate, Vec<Key>)>,
        line_starts: &[usize],
    ) -> Option<usize> {
        let rows_from = |from: usize, delimiter: u8| {
            let mut splitters = vec![self.splitter(delimiter)];
            let starts = line_starts.iter().filter(move |&&start| start >= from);
            let rows = starts.flat_map(move |&start| self.candidates(&mut splitters, start));
            rows.filter(|row| row.raw.start < header_start)
        };
        let under_earlier_header = |(earlier, keys): (Candidate, Vec<Key>)| {
            let (width, end, named) = (earlier.cells.len(), earlier.raw.end, keys.len());
            let layout = self.layout_under::<T>(earlier, keys).ok()?;
            // A header that names several fields starts a table, even if it lacks a column that the record needs.
            let is_record = |row: &Candidate| {
                row.cells.len() == width
                    && (named > 1 || layout.makes_record::<T>(row.cells.iter().map(String::as_str)))
            };
            rows_from(end, layout.dialect.delimiter).find(is_record)
        };
        let record = earlier_headers.into_iter().find_map(under_earlier_header);
        let record =
            record.or_else(|| rows_from(0, layout.dialect.delimiter).find(|row| could_be_record::<T>(row, layout)));
        record.map(|row| row.raw.start)
    }

    fn first_row_as_header<T: RecordType>(&self) -> Result<Option<(Layout, usize)>, Cause> {
        let widest = self.first_row().into_iter().flatten().min_by_key(|candidate| Reverse(candidate.rank()));
        let Some(header) = widest else { return Ok(None) };
        let (keys, end) = (Key::all(&header.cells), header.raw.end);
        Ok(Some((self.layout_under::<T>(header, keys)?, end)))
    }

    /// With no names to go by, the separator is the one that makes a record of the first row.
    fn headless<T: RecordType>(&self) -> Result<Option<Layout>, Cause> {
        let layout = |delimiter| Layout::new(self.options.dialect(delimiter, false), self.options);
        let Some(candidates) = self.first_row() else { return Ok(None) };
        let makes_record = |candidate: &&Candidate| {
            let layout = layout(candidate.delimiter);
            let mut splitter = Splitter::new(self.bytes, layout.dialect);
            let row = splitter.next_row(candidate.raw.start);
            row.is_some_and(|row| layout.decode::<T::Value<'_>>(&Utf8::new(self.bytes), &row).is_ok())
        };
        let has_quotes =
            |row: &Candidate| layout(row.delimiter).dialect.has_quotes && self.bytes[row.raw.clone()].contains(&b'"');
        let fitting: Vec<&Candidate> = candidates.iter().filter(makes_record).collect();
        let splitting: Vec<&Candidate> = fitting.iter().copied().filter(|row| row.cells.len() > 1).collect();
        let widest = candidates.iter().min_by_key(|row| Reverse(row.cells.len()));
        let chosen = match splitting[..] {
            // Whoever wrote the row quoted the other separator, as `write_csv` does.
            [first, _, ..] if has_quotes(first) => Some(first),
            [first, second, ..] => {
                let (one, other) = (first.delimiter.escape_ascii(), second.delimiter.escape_ascii());
                let line = self.line_at(first.raw.start);
                let remedy = format!("say which with `.delimiter(b'{other}')`");
                return Err(format!("{line}: the separator could be `{one}` or `{other}`; {remedy}").into());
            }
            [only] => Some(only),
            // A flaw in the first row must be reported, and not hidden by a separator that does not split the row.
            [] => widest.filter(|row| row.fault.is_some()).or(fitting.first().copied()).or(widest),
        };
        Ok(Some(layout(chosen.map_or(self.options.delimiter.unwrap_or(b','), |row| row.delimiter))))
    }

    /// The ways to split the first row, once it is whole.
    fn first_row(&self) -> Option<Vec<Candidate>> {
        let mut splitters = self.splitters();
        // A row of bare separators is empty only by its own separator. So the first row is the first that is not empty
        // by any of them.
        let start = self.candidates(&mut splitters, 0).iter().map(|candidate| candidate.raw.start).max().unwrap_or(0);
        let candidates = self.candidates(&mut splitters, start);
        // By the wrong separator a quote may never close, and a live input cannot be made to wait for that.
        let is_awaited = self.more == More::Later && candidates.iter().any(|row| row.cells.len() > 1);
        let is_whole = candidates.len() == splitters.len() || is_awaited;
        (is_whole || self.is_all_there_is()).then_some(candidates)
    }

    fn is_all_there_is(&self) -> bool {
        self.more == More::Never || self.bytes.len() >= SEARCH_BYTES
    }

    fn splitters(&self) -> Splitters<'a> {
        let delimiters = self.options.delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
        delimiters.into_iter().map(|delimiter| self.splitter(delimiter)).collect()
    }

    fn splitter(&self, delimiter: u8) -> (u8, Splitter<'a>) {
        (delimiter, Splitter::new(self.bytes, self.options.dialect(delimiter, delimiter != b' ')))
    }

    /// The first whole row at or after `start`, by each separator.
    fn candidates(&self, splitters: &mut Splitters<'_>, start: usize) -> Vec<Candidate> {
        let candidate = |(delimiter, splitter): &mut (u8, Splitter<'_>)| {
            let row = splitter.next_row(start).filter(|row| row.flaw != Some(Flaw::UnclosedQuote))?;
            let raw = &self.bytes[row.raw.clone()];
            let text = row.unescaped.unwrap_or(raw);
            let cell = |field| unguard(String::from_utf8_lossy(field).trim()).to_owned();
            let cells = row.fields.iter().map(|field| cell(&text[field.range()])).collect();
            let fault = quotes::check(&row, raw, *delimiter, self.options.quotes, None).err();
            Some(Candidate { delimiter: *delimiter, raw: row.raw, cells, fault })
        };
        splitters.iter_mut().filter_map(candidate).collect()
    }

    fn layout_under<T: RecordType>(&self, header: Candidate, keys: Vec<Key>) -> Result<Layout, Cause> {
        let Candidate { delimiter, raw, cells: names, fault } = header;
        let line = self.line_at(raw.start);
        if let Some(fault) = fault {
            return Err(format!("{line}: in the header, {fault}").into());
        }
        let mut columns = HashMap::new();
        // Spreadsheets leave columns with no name at the end of a row.
        for key in keys.iter().filter(|key| !key.name.is_empty()) {
            if let Some(earlier) = columns.insert(&key.name, key.column) {
                let (earlier, later, field) = (earlier + 1, key.column + 1, excerpt(&key.name));
                return Err(format!("{line}: columns {earlier} and {later} both name the field {field}").into());
            }
        }
        let mut after_delimiters = self.bytes[raw].split(|&byte| byte == delimiter).skip(1);
        let padded = names.len() > 1 && delimiter != b' ' && after_delimiters.all(|rest| rest.starts_with(b" "));
        Ok(Layout::with_header::<T>(self.options.dialect(delimiter, padded), line, names, keys, self.options))
    }

    fn line_at(&self, offset: usize) -> Line {
        Locator::new(self.bytes, self.first_line.clone()).line_at(offset).clone()
    }

    fn discards_records(&self, header: usize, record: usize) -> Cause {
        let (header, record) = (self.line_at(header), self.line_at(record).number());
        format!(
            "{header}: this is a header, but line {record} above it could be a record; if the lines above are titles, \
             add `.skip_lines({})`, and otherwise save each table as a file of its own",
            header.number() - 1
        )
        .into()
    }

    fn no_header(&self, fields: &[&str]) -> Cause {
        let first = self.bytes.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let told = match Utf8::new(first).get(0..first.len()) {
            Err(invalid) => invalid_utf8(invalid),
            Ok(first) => format!(
                "none of its first {SEARCH_LINES} lines is a header that names {}, and it starts with {}; add \
                 `.no_header()` if it has none, or `.delimiter(byte)` if its separator is not `,`, `;`, `|` or a tab",
                list_names(fields),
                excerpt(first),
            ),
        };
        format!("{}: {told}", self.first_line.input()).into()
    }
}

impl Candidate {
    /// Of two ways to split a row, the one with the higher rank is more likely right.
    fn rank(&self) -> (bool, usize) {
        (self.fault.is_none() && self.cells.len() > 1, self.cells.len())
    }
}

/// Whether a row above the header could be a record. Any title fits a record of text fields, so fitting is not enough.
/// The row must also look like a row of the table, or have a value such as a number where the record demands one.
fn could_be_record<T: RecordType>(row: &Candidate, layout: &Layout) -> bool {
    let Some(header) = &layout.header else { return false };
    let width = header.names.len();
    let cells = || (0..width).map(|column| row.cells.get(column).map_or("", String::as_str));
    let filled = row.cells.iter().filter(|cell| !cell.is_empty()).count();
    let looks_like_row = row.cells.len() == width && filled >= width.min(2);
    let with_words = cells().zip(&*header.names).map(|(cell, name)| if cell.is_empty() { cell } else { name });
    layout.makes_record::<T>(cells()) && (looks_like_row || !layout.makes_record::<T>(with_words))
}
