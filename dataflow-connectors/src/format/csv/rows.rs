//! Splits rows into fields. A row with quotes goes through `csv_core`; one without is split where it lies.

use std::ops::Range;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Whether spaces at the start of a field belong to the separator, as in `a, "b"`.
    pub padded: bool,
}

pub(super) struct Splitter {
    dialect: Dialect,
    /// The bytes that end a plain field.
    special: [bool; 256],
    /// Built for the first quote, since that takes as long as splitting hundreds of rows.
    unquoter: Option<Box<Reader>>,
    unquoted: Vec<u8>,
    fields: Vec<Range<usize>>,
}

pub(super) struct Row<'a> {
    /// Where it lies in its block, without the line end.
    pub raw: Range<usize>,
    /// If it has quotes, its fields without them.
    pub unquoted: Option<&'a [u8]>,
    /// Where each field lies in `unquoted`, or else in the row's own bytes.
    pub fields: &'a [Range<usize>],
    /// False if the block ended inside quotes.
    pub is_closed: bool,
}

impl Splitter {
    pub fn new(dialect: Dialect) -> Self {
        let mut special = [false; 256];
        for byte in [dialect.delimiter, b'"', b'\r', b'\n'] {
            special[usize::from(byte)] = true;
        }
        Self { dialect, special, unquoter: None, unquoted: Vec::new(), fields: Vec::new() }
    }

    /// The first row at or after `start` that is not empty. A row of spaces and separators is empty; `""` is not.
    #[inline]
    pub fn next_row(&mut self, block: &[u8], mut start: usize) -> Option<Row<'_>> {
        loop {
            while let b'\r' | b'\n' = block.get(start)? {
                start += 1;
            }
            let Some(len) = self.split_plain(&block[start..]) else { return Some(self.split_quoted(block, start)) };
            let raw = start..start + len;
            if block[raw.clone()].iter().any(|&byte| byte != self.dialect.delimiter && !matches!(byte, b' ' | b'\t')) {
                return Some(Row { raw, unquoted: None, fields: &self.fields, is_closed: true });
            }
            start = raw.end;
        }
    }

    /// The length of the row that `bytes` starts with, unless it has a quote.
    #[inline]
    fn split_plain(&mut self, bytes: &[u8]) -> Option<usize> {
        self.fields.clear();
        let mut start = 0;
        loop {
            start = self.after_padding(bytes, start);
            let len = bytes[start..].iter().position(|&byte| self.special[usize::from(byte)]);
            let end = len.map_or(bytes.len(), |len| start + len);
            self.fields.push(start..end);
            match bytes.get(end) {
                Some(&byte) if byte == self.dialect.delimiter => start = end + 1,
                Some(b'"') => return None,
                _ => return Some(end),
            }
        }
    }

    fn split_quoted(&mut self, block: &[u8], start: usize) -> Row<'_> {
        let mut unquoter = self.unquoter.take().unwrap_or_else(|| {
            let mut unquoter = ReaderBuilder::new().delimiter(self.dialect.delimiter).build();
            // It drops a byte-order mark from the first bytes that it sees, and this may be the middle of a file.
            unquoter.read_field(b"\n", &mut [0]);
            Box::new(unquoter)
        });
        self.fields.clear();
        let (mut at, mut field_start, mut filled) = (self.after_padding(block, start), 0, 0);
        let (end, is_closed) = loop {
            if filled == self.unquoted.len() {
                self.unquoted.resize(2 * filled + 256, 0);
            }
            // A line end closes the last row, unless its quotes are open.
            let input = if at < block.len() { &block[at..] } else { b"\n" };
            let (outcome, read, written) = unquoter.read_field(input, &mut self.unquoted[filled..]);
            at += read;
            filled += written;
            if let ReadFieldResult::Field { record_end } = outcome {
                self.fields.push(field_start..filled);
                if record_end {
                    self.unquoter = Some(unquoter);
                    break (at - 1, true);
                }
                (at, field_start) = (self.after_padding(block, at), filled);
            } else if at > block.len() {
                break (block.len(), false);
            }
        };
        Row { raw: start..end, unquoted: Some(&self.unquoted[..filled]), fields: &self.fields, is_closed }
    }

    #[inline]
    fn after_padding(&self, bytes: &[u8], mut at: usize) -> usize {
        while self.dialect.padded && bytes.get(at) == Some(&b' ') {
            at += 1;
        }
        at
    }
}
