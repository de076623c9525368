//! Cuts a plain file of lines by looking only at the ends of its blocks, so that subtasks read them in parallel.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use dataflow_core::{Cause, Meter};
use memchr::memrchr2;

use super::magic::{MAGIC_BYTES, refuse_unless_utf8};
use super::position::line_at;
use super::{BLOCK_BYTES, BYTE_ORDER_MARK, Cut, HIGHEST_LIMIT, Line, TextPosition, shrank, too_long};
use crate::failure::unreadable;
use crate::positioned::read_range;

/// How far back from a block's largest possible end to look for a line end, in a first and a second attempt.
const LOOKS: [u64; 2] = [512, 16 * 1024];

/// The part of a file that has not been claimed.
pub struct RangeCutter {
    pub(super) rest: LineRange,
    pub(super) max_record: usize,
    meter: Meter,
}

/// Whole lines of a file, not yet read.
pub struct LineRange {
    pub(super) file: Arc<NamedFile>,
    pub(super) range: Range<u64>,
}

#[derive(Debug)]
pub(super) struct NamedFile {
    pub file: File,
    pub name: Arc<str>,
}

impl RangeCutter {
    /// The lines in `range` of `file`, which has at least `MAGIC_BYTES`.
    pub(crate) fn new(
        file: File,
        range: Range<u64>,
        name: Arc<str>,
        max_record: usize,
        meter: Meter,
    ) -> Result<Self, Cause> {
        let (file, Range { mut start, end }) = (Arc::new(NamedFile { file, name }), range);
        let mut near = Vec::new();
        if start == 0 {
            file.read(0..MAGIC_BYTES as u64, &mut near)?;
            refuse_unless_utf8(&near).map_err(|error| unreadable(&file.name, error))?;
            start = if near.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() as u64 } else { 0 };
        } else if start < end {
            // An earlier run may have left off inside a line's end.
            file.read(start - 1..start + 1, &mut near)?;
            start += u64::from(near == b"\r\n");
        }
        meter.add_bytes(start);
        Ok(Self { rest: LineRange { file, range: start..end }, max_record: max_record.min(HIGHEST_LIMIT), meter })
    }

    /// None at the very start.
    pub(crate) fn position(&self) -> Option<TextPosition> {
        let offset = self.rest.range.start;
        (offset > 0).then_some(TextPosition { offset, line: None, after_return: false, marked_encoding: None })
    }

    /// Claims about `size` bytes.
    pub(crate) fn cut(&mut self, size: usize, scratch: &mut Vec<u8>) -> Result<Cut<LineRange>, Cause> {
        if self.rest.range.is_empty() {
            return Ok(Cut::End);
        }
        Ok(self.cut_at(self.block_end(size.min(self.max_record) as u64, scratch)?))
    }

    /// Claims the bytes up to the offset `end`.
    pub(super) fn cut_at(&mut self, end: u64) -> Cut<LineRange> {
        let range = self.rest.range.start..end;
        self.rest.range.start = range.end;
        let size = (range.end - range.start) as usize;
        self.meter.add_bytes(size as u64);
        Cut::Block { block: LineRange { file: Arc::clone(&self.rest.file), range }, size }
    }

    fn block_end(&self, size: u64, scratch: &mut Vec<u8>) -> Result<u64, Cause> {
        let Range { start, end: len } = self.rest.range;
        if len - start <= size {
            return Ok(len);
        }
        let reach = start + size;
        for look in LOOKS {
            if let Some(end) = self.last_line_end(reach - look.min(size)..reach, scratch)? {
                return Ok(end);
            }
        }
        // The lines are long. Windows double, so that the block is at most about twice its first line.
        let limit = len.min(start + self.max_record as u64 + 1);
        let mut from = start;
        while from < limit {
            let to = limit.min(from + (from - start).max(size).clamp(1, BLOCK_BYTES as u64));
            if let Some(end) = self.last_line_end(from..to, scratch)? {
                return Ok(end);
            }
            from = to;
        }
        if len - start <= self.max_record as u64 {
            return Ok(len);
        }
        Err(too_long(self.rest.first_line()?, self.max_record, ""))
    }

    fn last_line_end(&self, window: Range<u64>, scratch: &mut Vec<u8>) -> Result<Option<u64>, Cause> {
        // One byte more shows whether a `\r` at the window's end has a `\n`.
        self.rest.file.read(window.start..self.rest.range.end.min(window.end + 1), scratch)?;
        let found = memrchr2(b'\n', b'\r', &scratch[..(window.end - window.start) as usize]);
        Ok(found.map(|at| window.start + at as u64 + if scratch[at..].starts_with(b"\r\n") { 2 } else { 1 }))
    }
}

impl LineRange {
    /// Replaces the contents of `buffer`.
    pub(crate) fn read(&self, buffer: &mut Vec<u8>) -> Result<(), Cause> {
        self.file.read(self.range.clone(), buffer)
    }

    /// The line that the range starts on. This reads the whole file up to there, so it is only for an error that ends the job.
    pub(crate) fn first_line(&self) -> Result<Line, Cause> {
        let NamedFile { file, name } = &*self.file;
        let (number, _) = line_at(file, self.range.start).map_err(|error| unreadable(name, error))?;
        Ok(Line::new(Arc::clone(name), number))
    }
}

impl NamedFile {
    pub fn read(&self, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<(), Cause> {
        let read = read_range(&self.file, range, buffer).and_then(|is_whole| is_whole.then_some(()).ok_or_else(shrank));
        read.map_err(|error| unreadable(&self.name, error))
    }
}
