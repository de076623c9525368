//! Cuts a plain CSV file by looking only at the ends of its blocks, so that each process of a cluster reads only its own.
//!
//! A line end inside quotes ends no row, and whether it is inside can depend on every byte before it. So the end of a
//! block is found in the first of these ways that works:
//!
//! 1. A quote near the end shows for certain that what follows it is outside quotes.
//! 2. The text near the end has no quote, and each of its lines is as wide as a row. Those lines are taken for rows.
//! 3. The whole block is read. It starts with a row, so this is certain too.
//!
//! The second way is a guess, which the process that reads the block checks. The first wrong guess is in a block that
//! starts with a row, so it is always found, and fails the job before a checkpoint can pass that block.

use std::sync::Arc;

use dataflow_core::Cause;
use dataflow_core::error::permanent;
use memchr::{memchr, memchr_iter, memrchr2};

use super::framing::RecordScanner;
use super::line::LineCounter;
use super::{Cut, Framing, Line, LineRange, RangeCutter, TextPosition, too_long};

/// How much of a block's end to look at, in a first and a second attempt.
const LOOKS: [u64; 2] = [4096, 32 * 1024];
/// The fewest whole lines that a guess rests on.
const LINES_FOR_GUESS: usize = 4;

/// Which lines without quotes pass for rows.
#[derive(Clone, Copy)]
pub(crate) enum Guess {
    Never,
    /// Those of so many fields.
    Width(usize),
    /// Those that all have the same number of fields.
    AnyWidth,
}

/// The rows of a file that have not been claimed.
pub struct RowCutter {
    lines: RangeCutter,
    counter: Arc<LineCounter>,
    framing: Framing,
    guess: Guess,
}

/// Whole rows of a file, not yet read.
pub struct RowRange {
    lines: LineRange,
    first: Line,
    /// Set if its end is a guess.
    check: Option<Framing>,
}

impl RowCutter {
    /// `lines` must start with a row.
    pub(crate) fn new(lines: RangeCutter, framing: Framing, guess: Guess) -> Self {
        Self { counter: Arc::new(LineCounter::new(Arc::clone(&lines.rest.file))), lines, framing, guess }
    }

    pub(crate) fn position(&self) -> Option<TextPosition> {
        self.lines.position()
    }

    /// The line that the next block starts on.
    pub(crate) fn line(&self) -> Line {
        self.counter.line_at(self.lines.rest.range.start)
    }

    /// Claims about `size` bytes.
    pub(crate) fn cut(&mut self, size: usize, scratch: &mut Vec<u8>) -> Result<Cut<RowRange>, Cause> {
        let (first, mut check) = (self.line(), None);
        let cut = match self.framing {
            Framing::Rows { delimiter, .. } if !self.lines.rest.range.is_empty() => {
                let (end, is_guess) = self.block_end(size.min(self.lines.max_record) as u64, delimiter, scratch)?;
                check = is_guess.then_some(self.framing);
                self.lines.cut_at(end)
            }
            _ => self.lines.cut(size, scratch)?,
        };
        Ok(cut.map(|lines| RowRange { lines, first, check }))
    }

    /// Where the next block ends, and whether that is a guess.
    fn block_end(&self, size: u64, delimiter: u8, scratch: &mut Vec<u8>) -> Result<(u64, bool), Cause> {
        let (rest, max_record) = (&self.lines.rest.range, self.lines.max_record);
        if rest.end - rest.start <= size {
            return Ok((rest.end, false));
        }
        let reach = rest.start + size;
        for look in LOOKS.into_iter().filter(|&look| look < size) {
            let find = |near: &[u8]| RecordScanner::certain_end(self.framing, near).map(|end| (end, false));
            let guess = |near: &[u8]| self.guess.last_end(near, delimiter).map(|end| (end, true));
            if let Some(found) = self.look(reach - look, reach, scratch, |near| find(near).or_else(|| guess(near)))? {
                return Ok(found);
            }
        }
        let (limit, mut len) = (rest.end.min(rest.start + max_record as u64 + 1), size.max(1));
        loop {
            let (to, mut scanner) = (limit.min(rest.start + len), RecordScanner::default());
            let find = |block: &[u8]| Some((scanner.last_end(self.framing, block)?, false));
            if let Some(found) = self.look(rest.start, to, scratch, find)? {
                return Ok(found);
            } else if to == rest.end && to - rest.start <= max_record as u64 {
                return Ok((to, false));
            } else if to == limit {
                return Err(too_long(self.line(), max_record, scanner.remark()));
            }
            len *= 2;
        }
    }

    /// Has `find` look for a row's end among the bytes `from..to`, and gives its offset in the file.
    fn look(
        &self,
        from: u64,
        to: u64,
        scratch: &mut Vec<u8>,
        find: impl FnOnce(&[u8]) -> Option<(usize, bool)>,
    ) -> Result<Option<(u64, bool)>, Cause> {
        // One byte more shows whether a `\r` at the end has a `\n`.
        let LineRange { file, range } = &self.lines.rest;
        file.read(from..range.end.min(to + 1), scratch)?;
        let found = find(&scratch[..(to - from) as usize]);
        Ok(found
            .map(|(end, is_guess)| (from + end as u64 + u64::from(scratch[end - 1..].starts_with(b"\r\n")), is_guess)))
    }
}

impl Guess {
    /// The end of the last line in `bytes`, if their lines pass for rows.
    fn last_end(self, bytes: &[u8], delimiter: u8) -> Option<usize> {
        let mut width = match self {
            Self::Width(width) => Some(width),
            Self::AnyWidth => None,
            Self::Never => return None,
        };
        let end = memrchr2(b'\n', b'\r', bytes).filter(|_| memchr(b'"', bytes).is_none())? + 1;
        let (mut rows, mut are_rows) = (0, true);
        Framing::Lines.for_each_line(&bytes[..end], |line| {
            // The first line may have begun before these bytes.
            if line.start > 0 && !line.is_empty() {
                let fields = memchr_iter(delimiter, &bytes[line]).count() + 1;
                are_rows &= fields > 1 && *width.get_or_insert(fields) == fields;
                rows += 1;
            }
        });
        (are_rows && rows >= LINES_FOR_GUESS).then_some(end)
    }
}

impl RowRange {
    /// Replaces the contents of `buffer`, and gives the line that they start on.
    pub(crate) fn read(self, buffer: &mut Vec<u8>) -> Result<Line, Cause> {
        self.lines.read(buffer)?;
        let Some(framing) = self.check else { return Ok(self.first) };
        let whole = RecordScanner::default().last_end(framing, buffer).unwrap_or(0);
        if whole == buffer.len() {
            return Ok(self.first);
        }
        let line = self.first.below(framing.count_lines(&buffer[..whole]));
        Err(permanent(format!(
            "{line}: a quote opens in this row, and the many lines that follow it look like rows, so the processes \
             cannot tell where to divide the file; add `.quotes()` if they are one field, or `.no_quotes()` if the file \
             does not put its fields in quotes"
        )))
    }
}
