//! Which line of which input a byte is on, for messages.

use std::fmt;
use std::sync::{Arc, Mutex};

use super::Framing;
use super::position::count_lines;
use super::ranges::NamedFile;
use crate::lock;

/// A line of an input.
#[derive(Clone, Debug)]
pub struct Line {
    pub(super) input: Arc<str>,
    /// Counted from 1.
    pub(super) number: u64,
    /// Set if `number` counts from this offset of a file, whose lines before that nobody has counted yet.
    after: Option<(u64, Arc<LineCounter>)>,
}

/// Counts the lines of a file that is read at offsets, as far as messages need them.
#[derive(Debug)]
pub(super) struct LineCounter {
    file: Arc<NamedFile>,
    /// The offset that was asked for last, and how many lines come before it.
    known: Mutex<(u64, u64)>,
}

impl LineCounter {
    pub fn new(file: Arc<NamedFile>) -> Self {
        Self { file, known: Mutex::default() }
    }

    /// The line that starts at `offset`. Nothing is read until it is shown.
    pub fn line_at(self: &Arc<Self>, offset: u64) -> Line {
        Line { input: Arc::clone(&self.file.name), number: 1, after: Some((offset, Arc::clone(self))) }
    }

    fn lines_before(&self, offset: u64) -> Option<u64> {
        let mut known = lock(&self.known);
        let (from, lines) = *known;
        let between = count_lines(&self.file.file, from.min(offset)..from.max(offset)).ok()?.0;
        *known = (offset, if from < offset { lines + between } else { lines.checked_sub(between)? });
        Some(known.1)
    }
}

impl Line {
    pub(super) fn new(input: Arc<str>, number: u64) -> Self {
        Self { input, number, after: None }
    }

    pub(crate) fn input(&self) -> &str {
        &self.input
    }

    pub(crate) fn number(&self) -> u64 {
        self.number
    }

    /// Another line of the same input.
    pub(crate) fn numbered(&self, number: u64) -> Self {
        Self::new(Arc::clone(&self.input), number)
    }

    pub(crate) fn is_first(&self) -> bool {
        self.number == 1 && self.after.is_none()
    }

    pub(crate) fn below(&self, lines: u64) -> Self {
        Self { number: self.number + lines, ..self.clone() }
    }
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { input, number, after } = self;
        let Some((offset, counter)) = after else { return write!(f, "{input}, line {number}") };
        match counter.lines_before(*offset) {
            Some(before) => write!(f, "{input}, line {}", before + number),
            None => write!(f, "{input}, line {number} from byte {offset}"),
        }
    }
}

/// Names the lines of rising offsets in a block, reading each byte at most once.
pub(crate) struct Locator<'a> {
    block: &'a [u8],
    offset: usize,
    line: Line,
}

impl<'a> Locator<'a> {
    pub fn new(block: &'a [u8], first: Line) -> Self {
        Self { block, offset: 0, line: first }
    }

    pub fn line_at(&mut self, offset: usize) -> &Line {
        self.line.number += Framing::Lines.count_lines(&self.block[self.offset..offset]);
        self.offset = offset;
        &self.line
    }
}
