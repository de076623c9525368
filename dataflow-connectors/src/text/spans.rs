//! Cuts a plain file of lines by looking only at the ends of its blocks, so that subtasks read them in parallel.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use dataflow_runtime::{Cause, Meter};
use memchr::memrchr2;

use super::{BLOCK_BYTES, BYTE_ORDER_MARK, Cut, Framing, HIGHEST_LIMIT, Line, too_long, unreadable};

/// How far back from a block's greatest end to look for a line end: first a little, then more.
const LOOKS: [u64; 2] = [512, 16 * 1024];

/// The part of a file that has not been claimed.
pub struct Spans {
    rest: Span,
    max_record: usize,
    meter: Meter,
}

/// Whole lines of a file, not yet read.
pub struct Span {
    file: Arc<Named>,
    range: Range<u64>,
}

struct Named {
    file: File,
    name: Arc<str>,
}

impl Spans {
    /// The first `len` bytes of `file`, which is longer than a byte-order mark.
    pub(crate) fn new(file: File, len: u64, name: Arc<str>, max_record: usize, meter: Meter) -> Result<Self, Cause> {
        let file = Arc::new(Named { file, name });
        let mut first = Vec::new();
        file.read(0..BYTE_ORDER_MARK.len() as u64, &mut first)?;
        let start = if first == BYTE_ORDER_MARK { first.len() as u64 } else { 0 };
        meter.add_bytes(start);
        Ok(Self { rest: Span { file, range: start..len }, max_record: max_record.min(HIGHEST_LIMIT), meter })
    }

    /// Claims about `size` bytes.
    pub(crate) fn cut(&mut self, size: usize, scratch: &mut Vec<u8>) -> Result<Cut<Span>, Cause> {
        if self.rest.range.is_empty() {
            return Ok(Cut::End);
        }
        let range = self.rest.range.start..self.block_end(size.min(self.max_record) as u64, scratch)?;
        self.rest.range.start = range.end;
        let size = (range.end - range.start) as usize;
        self.meter.add_bytes(size as u64);
        Ok(Cut::Block { block: Span { file: Arc::clone(&self.rest.file), range }, size })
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
        Err(too_long(&self.rest.first_line()?, self.max_record, ""))
    }

    fn last_line_end(&self, window: Range<u64>, scratch: &mut Vec<u8>) -> Result<Option<u64>, Cause> {
        // One byte more shows whether a `\r` at the window's end has a `\n`.
        self.rest.file.read(window.start..self.rest.range.end.min(window.end + 1), scratch)?;
        let found = memrchr2(b'\n', b'\r', &scratch[..(window.end - window.start) as usize]);
        Ok(found.map(|at| window.start + at as u64 + if scratch[at..].starts_with(b"\r\n") { 2 } else { 1 }))
    }
}

impl Span {
    /// Replaces the contents of `buffer`.
    pub(crate) fn read(&self, buffer: &mut Vec<u8>) -> Result<(), Cause> {
        self.file.read(self.range.clone(), buffer)
    }

    /// Reads the file up to here, so it is only for an error that ends the job.
    pub(crate) fn first_line(&self) -> Result<Line, Cause> {
        let (mut number, mut bytes, mut after_return) = (1, Vec::new(), false);
        for from in (0..self.range.start).step_by(BLOCK_BYTES) {
            self.file.read(from..self.range.start.min(from + BLOCK_BYTES as u64), &mut bytes)?;
            number += Framing::Lines.count_lines(&bytes) - u64::from(after_return && bytes.starts_with(b"\n"));
            after_return = bytes.ends_with(b"\r");
        }
        Ok(Line { input: Arc::clone(&self.file.name), number })
    }
}

impl Named {
    fn read(&self, range: Range<u64>, buffer: &mut Vec<u8>) -> Result<(), Cause> {
        buffer.resize((range.end - range.start) as usize, 0);
        let mut filled = 0;
        while filled < buffer.len() {
            match read_at(&self.file, &mut buffer[filled..], range.start + filled as u64) {
                Ok(0) => return Err(unreadable(&self.name, "it shrank while it was being read")),
                Ok(read) => filled += read,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(unreadable(&self.name, error)),
            }
        }
        Ok(())
    }
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset)
}

#[cfg(windows)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, buffer, offset)
}
