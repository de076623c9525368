//! Where a checkpoint left off in a text.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::encoding::MarkedEncoding;
use super::{BLOCK_BYTES, Framing};
use crate::positioned::read_range;

/// The start of a record. It is part of the checkpoint format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TextPosition {
    /// How many bytes come before it: after decompression, and in the input's own encoding.
    pub(crate) offset: u64,
    /// None if the reader counted no lines, as when subtasks read one plain file at offsets.
    pub(super) line: Option<u64>,
    /// Whether a `\n` here would be the rest of the last line's end.
    pub(super) after_return: bool,
    /// A run that starts here does not see the byte-order mark.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) marked_encoding: Option<MarkedEncoding>,
}

impl TextPosition {
    /// The first line of a text that starts at `offset`.
    pub(crate) fn first_line_at(offset: u64) -> Self {
        Self { offset, line: Some(1), after_return: false, marked_encoding: None }
    }

    /// Counts the lines before it if the earlier run did not, as when a job has since been changed to follow its file.
    pub(crate) fn with_line(self, path: &Path) -> io::Result<Self> {
        if self.line.is_some() {
            return Ok(self);
        }
        let (line, after_return) = line_at(&File::open(path)?, self.offset)?;
        Ok(Self { line: Some(line), after_return, ..self })
    }
}

/// Reads a file up to `offset`. Gives the number of the line there, and whether the last byte was `\r`.
pub(super) fn line_at(file: &File, offset: u64) -> io::Result<(u64, bool)> {
    count_lines(file, 0..offset).map(|(count, after_return)| (count + 1, after_return))
}

/// How many line ends a range of a file has, and whether its last byte is `\r`.
pub(super) fn count_lines(file: &File, range: Range<u64>) -> io::Result<(u64, bool)> {
    let (mut number, mut bytes, mut after_return) = (0, Vec::new(), false);
    for from in range.clone().step_by(BLOCK_BYTES) {
        if !read_range(file, from..range.end.min(from + BLOCK_BYTES as u64), &mut bytes)? {
            return Err(shrank());
        }
        number += Framing::Lines.count_lines(&bytes) - u64::from(after_return && bytes.starts_with(b"\n"));
        after_return = bytes.ends_with(b"\r");
    }
    Ok((number, after_return))
}

pub(crate) fn shrank() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "it shrank while it was being read")
}
