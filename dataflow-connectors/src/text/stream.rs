//! Cuts an input that can only be read from its start.

use std::io::{self, Read};
use std::mem;
use std::sync::Arc;

use dataflow_core::Cause;

use super::buffer::{keep_rest, shift};
use super::encoding::Undecodable;
use super::framing::RecordScanner;
use super::inflow::{Inflow, Truncated};
use super::{BLOCK_BYTES, BYTE_ORDER_MARK, Cut, Decoding, Framing, HIGHEST_LIMIT, Line, TextPosition, too_long};
use crate::failure::unreadable;

/// Cuts bytes into blocks of whole records as they come. An input with nothing for now says so with `WouldBlock`.
pub struct Stream {
    input: Inflow,
    /// Read, but not yet in a block. It starts with a record.
    rest: Vec<u8>,
    /// The line that `rest` starts on.
    line: Line,
    framing: Framing,
    scanner: RecordScanner,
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

impl Stream {
    pub(crate) fn new(
        bytes: Box<dyn Read + Send>,
        name: Arc<str>,
        framing: Framing,
        decoding: &Decoding,
        max_record: usize,
    ) -> Result<Self, Cause> {
        Ok(Self {
            input: Inflow::new(bytes, decoding)?,
            rest: Vec::new(),
            line: Line::new(name, 1),
            framing,
            scanner: RecordScanner::default(),
            whole: 0,
            max_record: max_record.clamp(BYTE_ORDER_MARK.len(), HIGHEST_LIMIT),
        })
    }

    /// Before the first cut, notes that the input's bytes start at `position`.
    pub(crate) fn go_on_from(&mut self, position: TextPosition) {
        self.input.go_on_from(position);
        self.line.number = position.line.unwrap_or(1);
    }

    /// Where the next block will start. None at the very start.
    pub(crate) fn position(&self) -> Option<TextPosition> {
        Some(self.input.position(&self.rest, self.line.number)).filter(|position| position.offset > 0)
    }

    /// Reads once, about `size` bytes, and leaves in `block` the whole records that there now are.
    pub(crate) fn cut(&mut self, size: usize, block: &mut Vec<u8>) -> Result<Cut<Line>, Cause> {
        shift(&mut self.rest, block);
        // The block holds at most one byte over the limit, so a record that is too long has no end within it.
        let room = (self.max_record + 1).saturating_sub(block.len());
        let wanted = size.max(block.len().min(BLOCK_BYTES)).min(room);
        let flowing = self.input.read(wanted, block).map_err(|error| self.explain(error, block))?;
        let end = match if self.input.is_undecided() { None } else { self.scanner.last_end(self.framing, block) } {
            Some(end) => end,
            None if block.len() > self.max_record => {
                return Err(too_long(&self.line, self.max_record, self.scanner.remark()));
            }
            None if self.input.has_ended() && block.is_empty() => return Ok(Cut::End),
            None if self.input.has_ended() => block.len(),
            None => {
                shift(block, &mut self.rest);
                return Ok(if flowing { Cut::Busy } else { Cut::Pending });
            }
        };
        keep_rest(block, end, &mut self.rest);
        Ok(Cut::Block { block: self.pass(block), size: end })
    }

    /// Reads once, about `size` bytes, and hands out nothing: for a format that must see how a file starts.
    pub(crate) fn read_ahead(&mut self, size: usize) -> Result<More, Cause> {
        let wanted = size.max(self.rest.len().min(BLOCK_BYTES));
        let flowing = self.input.read(wanted, &mut self.rest).map_err(|error| self.explain(error, &self.rest))?;
        if self.input.has_ended() {
            self.whole = self.rest.len();
            return Ok(More::Never);
        }
        if !self.input.is_undecided() {
            self.whole = self.scanner.last_end(Framing::Lines, &self.rest).unwrap_or(self.whole);
        }
        if self.rest.len() - self.whole > self.max_record {
            let line = self.line.below(Framing::Lines.count_lines(&self.rest[..self.whole]));
            return Err(too_long(&line, self.max_record, ""));
        }
        Ok(if flowing { More::AtOnce } else { More::Later })
    }

    /// The whole lines that have been read ahead, and the number of the first.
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
        self.input.consume(bytes, &self.rest);
        self.scanner = RecordScanner::default();
        let next = self.line.below(self.framing.count_lines(bytes));
        mem::replace(&mut self.line, next)
    }

    /// Names the line for a fault in the text, which comes just after `unconsumed`.
    #[cold]
    fn explain(&self, error: io::Error, unconsumed: &[u8]) -> Cause {
        if error.get_ref().is_some_and(|cause| cause.is::<Undecodable>() || cause.is::<Truncated>()) {
            return format!("{}: {error}", self.line.below(self.framing.count_lines(unconsumed))).into();
        }
        unreadable(&self.line.input, error)
    }
}
