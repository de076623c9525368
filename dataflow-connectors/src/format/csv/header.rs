//! Finds a file's header and separator: those that name the record's fields.

use std::cmp::Reverse;
use std::collections::HashMap;

use dataflow_core::Cause;
use serde::de::DeserializeOwned;

use super::DELIMITERS;
use super::fault::excerpt;
use super::formula::unguard;
use super::layout::{Header, Layout, Options};
use super::rows::{Dialect, Row, Splitter};
use crate::format::shape::Shape;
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
    start: usize,
    end: usize,
    cells: Vec<String>,
    has_quotes: bool,
}

impl Start<'_> {
    /// The file's layout and where its records start, or None if it takes more of the file to tell.
    pub fn layout<T: DeserializeOwned>(&self) -> Result<Option<(Layout, usize)>, Cause> {
        match Shape::of::<T>() {
            Shape::Named(fields) if !self.options.no_header => self.header_naming(fields),
            Shape::AnyNames if !self.options.no_header => self.first_row_as_header(),
            _ => Ok(self.headless::<T>()?.map(|layout| (layout, 0))),
        }
    }

    /// A row that names every field is the header. Fields may be optional, so failing that it is the one that names most.
    fn header_naming(&self, fields: &[&str]) -> Result<Option<(Layout, usize)>, Cause> {
        let mut line_starts = Vec::new();
        Framing::Lines.for_each_line(self.bytes, |line| line_starts.push(line.start));
        let mut best: Option<(Candidate, Vec<(usize, &str)>)> = None;
        let mut splitters = self.splitters();
        // Each line is tried afresh, since a title may have an odd quote.
        for &start in line_starts.iter().take(SEARCH_LINES) {
            for candidate in self.candidates(&mut splitters, start) {
                let keys = match_names(&candidate.cells, fields);
                let is_better = best.as_ref().map_or(!keys.is_empty(), |(best, best_keys)| {
                    let is_wider = candidate.start == best.start && candidate.cells.len() > best.cells.len();
                    keys.len() > best_keys.len() || (keys.len() == best_keys.len() && is_wider)
                });
                if is_better {
                    best = Some((candidate, keys));
                }
            }
            if best.as_ref().is_some_and(|(_, keys)| keys.len() >= fields.len()) {
                break;
            }
        }
        let searched_all = self.is_all_there_is() || line_starts.len() >= SEARCH_LINES;
        let Some((header, keys)) = best else {
            let is_empty = self.candidates(&mut splitters, 0).is_empty() && !self.bytes.contains(&b'"');
            return if searched_all && !(is_empty && self.more == More::Never) {
                Err(self.no_header(fields))
            } else {
                Ok(None)
            };
        };
        // A live input cannot be made to wait for a hundred lines, so there the first record settles it.
        let is_awaited = self.more == More::Later && !self.bytes[header.end..].trim_ascii().is_empty();
        if !(keys.len() >= fields.len() || searched_all || is_awaited) {
            return Ok(None);
        }
        self.under(header, keys.into_iter().map(|(column, field)| (column, field.to_owned())).collect()).map(Some)
    }

    fn first_row_as_header(&self) -> Result<Option<(Layout, usize)>, Cause> {
        let widest = self.first_row().into_iter().flatten().min_by_key(|candidate| Reverse(candidate.cells.len()));
        let Some(header) = widest else { return Ok(None) };
        let keys = header.cells.iter().cloned().enumerate().collect();
        self.under(header, keys).map(Some)
    }

    /// With no names to go by, the separator is the one that makes a record of the first row.
    fn headless<T: DeserializeOwned>(&self) -> Result<Option<Layout>, Cause> {
        let layout = |delimiter| Layout::new(Dialect { delimiter, padded: false }, None, self.options);
        let Some(candidates) = self.first_row() else { return Ok(None) };
        let makes_record = |candidate: &&Candidate| {
            let layout = layout(candidate.delimiter);
            let mut splitter = Splitter::new(self.bytes, layout.dialect);
            let row = splitter.next_row(candidate.start);
            row.is_some_and(|row| layout.decode::<T>(&Utf8::new(self.bytes), &row).is_ok())
        };
        let fitting: Vec<&Candidate> = candidates.iter().filter(makes_record).collect();
        let splitting: Vec<&Candidate> = fitting.iter().copied().filter(|row| row.cells.len() > 1).collect();
        let chosen = match splitting[..] {
            // Whoever wrote it quoted the other separator, as `write_csv` does.
            [first, _, ..] if first.has_quotes => Some(first),
            [first, second, ..] => {
                let (one, other) = (first.delimiter.escape_ascii(), second.delimiter.escape_ascii());
                let line = self.line_at(first.start);
                let remedy = format!("say which with `.delimiter(b'{other}')`");
                return Err(format!("{line}: the separator could be `{one}` or `{other}`; {remedy}").into());
            }
            [only] => Some(only),
            [] => fitting.first().copied().or(candidates.iter().min_by_key(|row| Reverse(row.cells.len()))),
        };
        Ok(Some(layout(chosen.map_or(self.options.delimiter.unwrap_or(b','), |row| row.delimiter))))
    }

    /// The ways to split the first row, once it is whole.
    fn first_row(&self) -> Option<Vec<Candidate>> {
        let mut splitters = self.splitters();
        // A row of bare separators is empty only if they are the file's, so go by the last row that might be the first.
        let start = self.candidates(&mut splitters, 0).iter().map(|candidate| candidate.start).max().unwrap_or(0);
        let candidates = self.candidates(&mut splitters, start);
        // By the wrong separator a quote may never close, and a live input cannot be made to wait for that.
        let is_awaited = self.more == More::Later && candidates.iter().any(|row| row.cells.len() > 1);
        let is_whole = candidates.len() == splitters.len() || is_awaited;
        (is_whole || self.is_all_there_is()).then_some(candidates)
    }

    fn is_all_there_is(&self) -> bool {
        self.more == More::Never || self.bytes.len() >= SEARCH_BYTES
    }

    fn splitters(&self) -> Vec<(u8, Splitter<'_>)> {
        let delimiters = self.options.delimiter.map_or(DELIMITERS.to_vec(), |delimiter| vec![delimiter]);
        let splitter =
            |delimiter| (delimiter, Splitter::new(self.bytes, Dialect { delimiter, padded: delimiter != b' ' }));
        delimiters.into_iter().map(splitter).collect()
    }

    /// The first whole row at or after `start`, by each separator.
    fn candidates(&self, splitters: &mut [(u8, Splitter<'_>)], start: usize) -> Vec<Candidate> {
        let candidate = |(delimiter, splitter): &mut (u8, Splitter<'_>)| {
            let Row { raw, unquoted, fields, .. } = splitter.next_row(start).filter(|row| row.is_closed)?;
            let text = unquoted.unwrap_or(&self.bytes[raw.clone()]);
            let cell = |field| unguard(String::from_utf8_lossy(field).trim()).to_owned();
            let cells = fields.iter().map(|field| cell(&text[field.clone()])).collect();
            Some(Candidate {
                delimiter: *delimiter,
                start: raw.start,
                end: raw.end,
                cells,
                has_quotes: self.bytes[raw].contains(&b'"'),
            })
        };
        splitters.iter_mut().filter_map(candidate).collect()
    }

    fn under(&self, header: Candidate, keys: Vec<(usize, String)>) -> Result<(Layout, usize), Cause> {
        let Candidate { delimiter, start, end, cells: names, .. } = header;
        let mut columns = HashMap::new();
        // Spreadsheets leave columns with no name at the end of a row.
        for (later, field) in keys.iter().filter(|(_, field)| !field.is_empty()) {
            if let Some(earlier) = columns.insert(field, later) {
                let (line, field) = (self.line_at(start), excerpt(field));
                return Err(
                    format!("{line}: columns {} and {} both name the field {field}", earlier + 1, later + 1).into()
                );
            }
        }
        let mut after_delimiters = self.bytes[start..end].split(|&byte| byte == delimiter).skip(1);
        let padded = names.len() > 1 && delimiter != b' ' && after_delimiters.all(|rest| rest.starts_with(b" "));
        let header = Header { line: self.line_at(start), names: names.into(), keys };
        Ok((Layout::new(Dialect { delimiter, padded }, Some(header), self.options), end))
    }

    fn line_at(&self, offset: usize) -> Line {
        Locator::new(self.bytes, self.first_line.clone()).line_at(offset).clone()
    }

    fn no_header(&self, fields: &[&str]) -> Cause {
        let first = self.bytes.trim_ascii_start().split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
        let told = match Utf8::new(first).get(0..first.len()) {
            Err(invalid) => invalid_utf8(invalid),
            Ok(first) => format!(
                "none of its first {SEARCH_LINES} lines is a header that names `{}`, and it starts with {}; add \
                 `.no_header()` if it has none, or `.delimiter(byte)` if its separator is not `,`, `;`, `|` or a tab",
                fields.join("`, `"),
                excerpt(first),
            ),
        };
        format!("{}: {told}", self.first_line.input()).into()
    }
}

/// The columns of a header that a `T` takes, with its names for them.
pub(super) fn keys_of<T: DeserializeOwned>(names: &[String]) -> Vec<(usize, String)> {
    match Shape::of::<T>() {
        Shape::Named(fields) => match_names(names, fields).into_iter().map(|(at, it)| (at, it.to_owned())).collect(),
        _ => names.iter().cloned().enumerate().collect(),
    }
}

/// Pairs columns with the fields that they name. Failing an exact match, letter case, spaces, `_` and `-` do not count.
fn match_names<'f>(cells: &[String], fields: &[&'f str]) -> Vec<(usize, &'f str)> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|&it| !it.is_whitespace() && it != '_' && it != '-').flat_map(char::to_lowercase)
    }
    let unnamed: Vec<&str> = fields.iter().copied().filter(|field| !cells.iter().any(|cell| cell == field)).collect();
    let field_for = |cell: &String| {
        let exact = fields.iter().find(|&field| cell == field);
        exact.or_else(|| unnamed.iter().find(|field| !cell.is_empty() && letters(field).eq(letters(cell)))).copied()
    };
    cells.iter().enumerate().filter_map(|(column, cell)| Some((column, field_for(cell)?))).collect()
}
