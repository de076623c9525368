//! Where lines and records end.

use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr, memrchr2};

use super::marks::for_each_mark;

/// How near to a block's end to look for a shortcut through its quotes.
const SHORTCUT_BYTES: usize = 2048;

/// What ends a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// `\n`, `\r\n` or a lone `\r`, as in Flink's files.
    Lines,
    /// `\n` or `\r\n`, as on Flink's sockets.
    Newlines,
    /// As `Lines`, but not inside a quoted field. If `padded`, spaces may come before a field's opening quote.
    Rows { delimiter: u8, padded: bool },
}

impl Framing {
    /// How many line ends there are in `bytes`, which must not stop between `\r` and `\n`.
    pub(crate) fn count_lines(self, bytes: &[u8]) -> u64 {
        let mut count = memchr_iter(b'\n', bytes).count();
        if self != Self::Newlines && memchr(b'\r', bytes).is_some() {
            // Sums of at most 128 fit a byte, which lets the compiler compare whole vectors.
            let pairs = bytes.chunks(128).zip(bytes[1..].chunks(128));
            let lone = |(&byte, &next): (&u8, &u8)| u8::from((byte == b'\r') & (next != b'\n'));
            count += pairs.map(|(run, next)| usize::from(run.iter().zip(next).map(lone).sum::<u8>())).sum::<usize>();
            count += usize::from(bytes.ends_with(b"\r"));
        }
        count as u64
    }

    /// Shows `visit` where each line lies, without its line end. Quotes mean nothing here.
    #[inline]
    pub(crate) fn for_each_line(self, bytes: &[u8], mut visit: impl FnMut(Range<usize>)) {
        let mut start = 0;
        for_each_mark(bytes, *b"\r\n", |end| {
            let mut next = end + 1;
            if bytes[end] == b'\r' {
                match bytes.get(next) {
                    Some(b'\n') => next += 1,
                    _ if self == Self::Newlines => return,
                    _ => {}
                }
            } else if end < start {
                return;
            }
            visit(start..end);
            start = next;
        });
        if start < bytes.len() {
            visit(start..bytes.len());
        }
    }
}

/// Looks for the end of the last whole record in bytes that start with a record, and may grow between looks.
#[derive(Debug, Default)]
pub(super) struct RecordScanner {
    /// How many bytes are known to hold no record's end.
    scanned: usize,
    in_quotes: bool,
    /// Just past the last closing quote. Another quote there makes the two a literal one.
    after_close: usize,
}

impl RecordScanner {
    /// What to add to the error for a record that is too long.
    pub fn remark(&self) -> &'static str {
        if self.in_quotes { "; a quote in it is not closed" } else { "" }
    }

    /// The offset just past the last record's end. Once there is one, the scanner is spent.
    pub fn last_end(&mut self, framing: Framing, bytes: &[u8]) -> Option<usize> {
        let from = std::mem::replace(&mut self.scanned, bytes.len());
        let found = match framing {
            Framing::Lines => memrchr2(b'\n', b'\r', &bytes[from..]).map(|at| from + at),
            Framing::Newlines => memrchr(b'\n', &bytes[from..]).map(|at| from + at),
            Framing::Rows { delimiter, padded } => {
                let near_end = from.max(bytes.len().saturating_sub(SHORTCUT_BYTES));
                let shortcut = Self::certain_end(framing, &bytes[near_end..]).map(|end| near_end + end - 1);
                shortcut.or_else(|| self.last_row_end(bytes, from, delimiter, padded))
            }
        };
        found.map(|at| at + 1)
    }

    /// The offset just past the last row's end in bytes that may start anywhere, if a quote among them shows it.
    pub fn certain_end(framing: Framing, bytes: &[u8]) -> Option<usize> {
        let Framing::Rows { delimiter, padded } = framing else { return None };
        Some(Self::default().last_row_end(bytes, known_unquoted(bytes, delimiter)?, delimiter, padded)? + 1)
    }

    /// Visits only the quotes, so a block without any costs one `memchr`. A quote opens a field only at the
    /// field's start.
    fn last_row_end(&mut self, bytes: &[u8], from: usize, delimiter: u8, padded: bool) -> Option<usize> {
        let starts_field = |quote: usize| {
            let before = bytes[..quote].iter().rfind(|&&byte| !(padded && byte == b' '));
            before.is_none_or(|&byte| byte == delimiter || byte == b'\n' || byte == b'\r')
        };
        let last_line_end = |part: Range<usize>| Some(part.start + memrchr2(b'\n', b'\r', &bytes[part])?);
        let (mut start, mut row_end) = (from, None);
        for quote in memchr_iter(b'"', &bytes[from..]).map(|at| from + at) {
            if self.in_quotes {
                (self.in_quotes, self.after_close, start) = (false, quote + 1, quote + 1);
            } else if quote == self.after_close || starts_field(quote) {
                self.in_quotes = true;
                row_end = last_line_end(start..quote).or(row_end);
            }
        }
        if self.in_quotes { row_end } else { last_line_end(start..bytes.len()).or(row_end) }
    }
}

/// An offset that is outside quotes whatever came before, which spares a visit to all earlier quotes. A lone quote after
/// ordinary text either closes a quoted field or is part of a plain one.
fn known_unquoted(bytes: &[u8], delimiter: u8) -> Option<usize> {
    let is_ordinary = |byte: &u8| *byte != delimiter && !b"\" \r\n".contains(byte);
    let is_lone = |&quote: &usize| {
        bytes[..quote].last().is_some_and(is_ordinary) && bytes.get(quote + 1).is_some_and(|&next| next != b'"')
    };
    memchr_iter(b'"', bytes).find(is_lone).map(|quote| quote + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(framing: Framing, text: &str) -> Vec<&str> {
        let mut lines = Vec::new();
        framing.for_each_line(text.as_bytes(), |line| lines.push(&text[line]));
        lines
    }

    #[test]
    fn a_lone_return_ends_a_line_except_on_a_socket() {
        let text = "a\nb\r\n\nc\rd\r\r\ne";
        assert_eq!(lines(Framing::Lines, text), ["a", "b", "", "c", "d", "", "e"]);
        assert_eq!(lines(Framing::Newlines, text), ["a", "b", "", "c\rd\r", "e"]);
        assert_eq!(Framing::Lines.count_lines(text.repeat(100).as_bytes()), 600);
        assert_eq!(Framing::Newlines.count_lines(text.repeat(100).as_bytes()), 400);
    }

    #[test]
    fn a_row_does_not_end_inside_quotes_however_its_bytes_arrive() {
        let row = b"5\" nail,\"a\"\"\n\",\"\n\"x\"\n";
        let mut scanner = RecordScanner::default();
        let framing = Framing::Rows { delimiter: b',', padded: false };
        assert_eq!((1..=row.len()).find_map(|len| scanner.last_end(framing, &row[..len])), Some(row.len()));
    }
}
