//! Cuts an input that can only be read from its start.

use std::io::{ErrorKind, Read};
use std::mem;
use std::sync::Arc;

use dataflow_core::Cause;

use super::framing::Scanner;
use super::{BLOCK_BYTES, BYTE_ORDER_MARK, Cut, Framing, HIGHEST_LIMIT, Line, TextPlace, shrank, too_long, unreadable};

/// Cuts bytes into blocks of whole records as they come. An input with nothing for now says so with `WouldBlock`.
pub struct Stream {
    input: Inflow,
    /// Read, but not yet in a block. It starts with a record.
    rest: Vec<u8>,
    /// The line that `rest` starts on.
    line: Line,
    framing: Framing,
    scanner: Scanner,
    /// While reading ahead, how much of `rest` is whole lines.
    whole: usize,
    max_record: usize,
}

/// When an input will have more bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum More {
    AtOnce,
    Later,
    Never,
}

/// The bytes of an input that belong to this run's records.
struct Inflow {
    bytes: Box<dyn Read + Send>,
    /// What to leave out if it comes next: a byte-order mark, or the `\n` of a line that was cut after its `\r`.
    unwanted: &'static [u8],
    ended: bool,
    /// How many bytes come before the next that `bytes` gives.
    offset: u64,
    /// The bytes before this offset were handed out by an earlier run.
    resumes_at: u64,
}

impl Stream {
    pub(crate) fn new(bytes: Box<dyn Read + Send>, name: Arc<str>, framing: Framing, max_record: usize) -> Self {
        Self {
            input: Inflow { bytes, unwanted: BYTE_ORDER_MARK, ended: false, offset: 0, resumes_at: 0 },
            rest: Vec::new(),
            line: Line { input: name, number: 1 },
            framing,
            scanner: Scanner::default(),
            whole: 0,
            max_record: max_record.clamp(BYTE_ORDER_MARK.len(), HIGHEST_LIMIT),
        }
    }

    /// Before the first cut, moves to where a checkpoint left off. Its bytes start at `offset`, which is no later.
    pub(crate) fn go_on_from(&mut self, place: TextPlace, offset: u64) {
        (self.input.offset, self.input.resumes_at) = (offset, place.offset);
        self.input.unwanted = if place.after_return { b"\n" } else { b"" };
        self.line.number = place.line.unwrap_or(1);
    }

    /// Where the next block will start. None at the very start.
    pub(crate) fn place(&self) -> Option<TextPlace> {
        let offset = self.input.offset.max(self.input.resumes_at) - self.rest.len() as u64;
        let after_return = self.input.unwanted == b"\n";
        (offset > 0).then_some(TextPlace { offset, line: Some(self.line.number), after_return })
    }

    pub(crate) fn framing(&self) -> Framing {
        self.framing
    }

    /// Reads once, about `size` bytes, and leaves in `block` the whole records that there now are.
    pub(crate) fn cut(&mut self, size: usize, block: &mut Vec<u8>) -> Result<Cut<Line>, Cause> {
        shift(&mut self.rest, block);
        // Holding at most one byte over the limit, a record that is too long shows as one that does not end.
        let room = (self.max_record + 1).saturating_sub(block.len());
        let wanted = size.max(block.len().min(BLOCK_BYTES)).min(room);
        let flowing = self.input.read(wanted, block).map_err(|error| unreadable(&self.line.input, error))?;
        let undecided = !self.input.unwanted.is_empty() && !self.input.ended;
        let end = match if undecided { None } else { self.scanner.last_end(self.framing, block) } {
            Some(end) => end,
            None if block.len() > self.max_record => {
                let remark = if self.scanner.is_in_quotes() { "; a quote in it is not closed" } else { "" };
                return Err(too_long(&self.line, self.max_record, remark));
            }
            None if self.input.ended && block.is_empty() => return Ok(Cut::End),
            None if self.input.ended => block.len(),
            None => {
                shift(block, &mut self.rest);
                return Ok(if flowing { Cut::Busy } else { Cut::Pending });
            }
        };
        self.rest.extend_from_slice(&block[end..]);
        block.truncate(end);
        Ok(Cut::Block { block: self.pass(block), size: end })
    }

    /// Reads once, about `size` bytes, and hands out nothing: for a format that must see how a file starts.
    pub(crate) fn read_ahead(&mut self, size: usize) -> Result<More, Cause> {
        let wanted = size.max(self.rest.len().min(BLOCK_BYTES));
        let flowing = self.input.read(wanted, &mut self.rest).map_err(|error| unreadable(&self.line.input, error))?;
        if self.input.ended {
            self.whole = self.rest.len();
            return Ok(More::Never);
        }
        if self.input.unwanted.is_empty() {
            self.whole = self.scanner.last_end(Framing::Lines, &self.rest).unwrap_or(self.whole);
        }
        if self.rest.len() - self.whole > self.max_record {
            let line = self.line.below(Framing::Lines.count_lines(&self.rest[..self.whole]));
            return Err(too_long(&line, self.max_record, ""));
        }
        Ok(if flowing { More::AtOnce } else { More::Later })
    }

    /// The whole lines that have been read ahead, and the first one's place.
    pub(crate) fn ahead(&self) -> (&[u8], &Line) {
        (&self.rest[..self.whole], &self.line)
    }

    /// Drops the first `len` bytes that were read ahead, which are whole lines, and cuts the rest by `framing`.
    pub(crate) fn skip(&mut self, len: usize, framing: Framing) {
        let skipped: Vec<u8> = self.rest.drain(..len).collect();
        self.whole -= len;
        self.pass(&skipped);
        self.framing = framing;
    }

    /// Moves on past bytes that have left `rest`, and returns the line that they started on.
    fn pass(&mut self, bytes: &[u8]) -> Line {
        if self.rest.is_empty() && bytes.ends_with(b"\r") {
            self.input.unwanted = b"\n";
        }
        self.scanner = Scanner::default();
        let next = self.line.below(self.framing.count_lines(bytes));
        mem::replace(&mut self.line, next)
    }
}

impl Inflow {
    /// Adds up to `wanted` bytes to `buffer`. Returns false if there are none for now.
    fn read(&mut self, wanted: usize, buffer: &mut Vec<u8>) -> std::io::Result<bool> {
        if self.ended || wanted == 0 {
            return Ok(true);
        }
        let (filled, to_drop) = (buffer.len(), self.resumes_at.saturating_sub(self.offset));
        let wanted = if to_drop > 0 { to_drop.min(BLOCK_BYTES as u64) as usize } else { wanted };
        buffer.resize(filled + wanted, 0);
        let outcome = self.bytes.read(&mut buffer[filled..]);
        let read = outcome.as_ref().map_or(0, |&read| read);
        self.offset += read as u64;
        buffer.truncate(if to_drop > 0 { filled } else { filled + read });
        match outcome {
            Ok(0) if to_drop > 0 => return Err(shrank()),
            Ok(read) => self.ended = read == 0,
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        if !self.unwanted.is_empty() && buffer.starts_with(self.unwanted) {
            buffer.drain(..mem::take(&mut self.unwanted).len());
        } else if !self.unwanted.starts_with(buffer) {
            self.unwanted = &[];
        }
        Ok(true)
    }
}

/// Moves bytes from one buffer to another. A few are copied, so that the large allocation stays with the subtask and
/// not with each of its many files. A long record's are not, which would take quadratic time.
fn shift(from: &mut Vec<u8>, to: &mut Vec<u8>) {
    to.clear();
    if from.len() > BLOCK_BYTES {
        mem::swap(from, to);
    } else {
        to.append(from);
    }
}
