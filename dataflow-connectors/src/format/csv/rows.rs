//! Splits rows into fields. A row is split where it lies in its block, unless a field has to be unescaped.

use std::ops::Range;

use memchr::{memchr, memchr3};

use crate::text::{Framing, Marks};

/// The most fields that a row may have. Any more are only counted, so that a row of bare separators does not take many
/// times its size in memory.
pub(super) const MAX_FIELDS: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Whether spaces at the start of a field belong to the separator, as in `a, "b"`.
    pub padded: bool,
    /// Whether a field may be in quotes. If not, `"` is a character like any other.
    pub has_quotes: bool,
}

impl Dialect {
    pub fn framing(self) -> Framing {
        if self.has_quotes { Framing::Rows { delimiter: self.delimiter, padded: self.padded } } else { Framing::Lines }
    }
}

/// Where a field lies in the text of its row. A block's fields take half the cache that they would as `Range`s.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    start: u32,
    end: u32,
}

impl Extent {
    /// A row is limited to a gigabyte.
    #[inline(always)]
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The fields of the rows that have been split, and the text of those that had to be unescaped.
#[derive(Default)]
pub(super) struct Parts {
    pub fields: Vec<Extent>,
    pub unescaped: Vec<u8>,
}

impl Parts {
    pub fn clear(&mut self) {
        self.fields.clear();
        self.unescaped.clear();
    }

    #[inline(always)]
    pub fn row(&self, row: &StoredRow) -> Row<'_, '_> {
        Row {
            raw: row.raw.clone(),
            unescaped: row.unescaped.map(|text| &self.unescaped[text.range()]),
            fields: &self.fields[row.fields.range()],
            flaw: row.flaw,
            spans_lines: row.spans_lines,
        }
    }
}

/// A [`Row`], with extents of its [`Parts`] in place of slices.
pub(super) struct StoredRow {
    raw: Range<usize>,
    unescaped: Option<Extent>,
    fields: Extent,
    flaw: Option<Flaw>,
    spans_lines: bool,
}

pub(super) struct Splitter<'b> {
    block: &'b [u8],
    dialect: Dialect,
    /// The delimiters, quotes and line ends.
    marks: Marks<'b, 4>,
    pub parts: Parts,
}

pub(super) struct Row<'t, 'f> {
    /// Where the row lies in its block, without the line end.
    pub raw: Range<usize>,
    /// The fields one after another, if the row had to be unescaped.
    pub unescaped: Option<&'t [u8]>,
    /// Where each field lies in `unescaped`, or else in the row's own bytes.
    pub fields: &'f [Extent],
    /// If there is a flaw, `fields` cannot be trusted.
    pub flaw: Option<Flaw>,
    /// Whether a quoted field holds a line end.
    pub spans_lines: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flaw {
    /// The block ended inside quotes.
    UnclosedQuote,
    /// As in `"Weird Al" Yankovic`. The column is counted from 0.
    TextAfterQuote { column: usize },
    /// The row has this many fields, which is over [`MAX_FIELDS`].
    TooManyFields(usize),
}

impl<'b> Splitter<'b> {
    pub fn new(block: &'b [u8], dialect: Dialect) -> Self {
        let quote = if dialect.has_quotes { b'"' } else { dialect.delimiter };
        let marks = Marks::new(block, [dialect.delimiter, quote, b'\r', b'\n']);
        Self { block, dialect, marks, parts: Parts::default() }
    }

    /// The first row at or after `start` that is not empty. A row of spaces and separators is empty; `""` is not.
    pub fn next_row(&mut self, start: usize) -> Option<Row<'_, '_>> {
        self.parts.clear();
        self.store_row(start).map(|row| self.parts.row(&row))
    }

    /// As [`next_row`](Self::next_row), but keeps the parts of earlier rows.
    #[inline(always)]
    pub fn store_row(&mut self, mut start: usize) -> Option<StoredRow> {
        loop {
            while let b'\r' | b'\n' = self.block.get(start)? {
                start += 1;
            }
            let is_filler = |byte: &&u8| **byte == self.dialect.delimiter || matches!(byte, b' ' | b'\t');
            if !is_filler(&&self.block[start]) {
                break;
            }
            let after_filler = start + self.block[start..].iter().take_while(is_filler).count();
            if !matches!(self.block.get(after_filler)?, b'\r' | b'\n') {
                break;
            }
            start = after_filler;
        }
        let first = self.parts.fields.len();
        let Some((end, spans_lines)) = self.split_in_place(start) else {
            return Some(self.split_escaped(start, first));
        };
        let fields = Extent::new(first..self.parts.fields.len());
        Some(StoredRow { raw: start..end, unescaped: None, fields, flaw: None, spans_lines })
    }

    /// Returns where the row ends, and whether it spans lines. Gives up on a row that is too wide, or that has a quote
    /// which is not one of a pair around a field.
    #[inline(always)]
    fn split_in_place(&mut self, row: usize) -> Option<(usize, bool)> {
        let (block, mut start, mut spans_lines) = (self.block, row, false);
        for _ in 0..MAX_FIELDS {
            start = self.after_padding(start);
            let mut end = self.marks.first_from(start);
            let mut after = end;
            if end == start && block.get(end) == Some(&b'"') {
                start += 1;
                end = self.marks.first_from(start);
                while *block.get(end)? != b'"' {
                    spans_lines |= block[end] != self.dialect.delimiter;
                    end = self.marks.first_from(end + 1);
                }
                after = end + 1;
            }
            self.parts.fields.push(Extent::new(start - row..end - row));
            match block.get(after) {
                Some(&byte) if byte == self.dialect.delimiter => start = after + 1,
                Some(b'\r' | b'\n') | None => return Some((after, spans_lines)),
                Some(_) => return None,
            }
        }
        None
    }

    /// Splits any row. It must end the row where [`Framing::Rows`] does: a quote opens a field only at the field's
    /// start, and after the closing quote the field goes on to the next separator. Its fields replace those from `first` on.
    #[inline(never)]
    fn split_escaped(&mut self, start: usize, first: usize) -> StoredRow {
        let (block, delimiter, text) = (self.block, self.dialect.delimiter, self.parts.unescaped.len());
        self.parts.fields.truncate(first);
        let (mut at, mut count, mut flaw) = (start, 0, None);
        let end = loop {
            at = self.after_padding(at);
            let field_start = self.parts.unescaped.len() - text;
            let is_quoted = self.dialect.has_quotes && block.get(at) == Some(&b'"');
            if is_quoted {
                let Some(after_quote) = self.unescape(at + 1) else {
                    flaw = Some(Flaw::UnclosedQuote);
                    break block.len();
                };
                at = after_quote;
            }
            let end = memchr3(delimiter, b'\r', b'\n', &block[at..]).map_or(block.len(), |len| at + len);
            if !is_quoted {
                self.parts.unescaped.extend_from_slice(&block[at..end]);
            } else if !block[at..end].trim_ascii().is_empty() {
                flaw = flaw.or(Some(Flaw::TextAfterQuote { column: count }));
            }
            count += 1;
            if count <= MAX_FIELDS {
                self.parts.fields.push(Extent::new(field_start..self.parts.unescaped.len() - text));
            }
            if block.get(end) != Some(&delimiter) {
                break end;
            }
            at = end + 1;
        };
        let flaw = flaw.or((count > MAX_FIELDS).then_some(Flaw::TooManyFields(count)));
        let spans_lines = memchr::memchr2(b'\r', b'\n', &block[start..end]).is_some();
        let unescaped = Some(Extent::new(text..self.parts.unescaped.len()));
        StoredRow { raw: start..end, unescaped, fields: Extent::new(first..self.parts.fields.len()), flaw, spans_lines }
    }

    /// Copies the quoted text that starts at `at`. Returns the offset after its closing quote, if it has one.
    fn unescape(&mut self, mut at: usize) -> Option<usize> {
        loop {
            let quote = at + memchr(b'"', &self.block[at..])?;
            self.parts.unescaped.extend_from_slice(&self.block[at..quote]);
            if self.block.get(quote + 1) != Some(&b'"') {
                return Some(quote + 1);
            }
            self.parts.unescaped.push(b'"');
            at = quote + 2;
        }
    }

    #[inline]
    fn after_padding(&self, mut at: usize) -> usize {
        while self.dialect.padded && self.block.get(at) == Some(&b' ') {
            at += 1;
        }
        at
    }
}
