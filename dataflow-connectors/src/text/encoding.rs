//! Turns text in another encoding into UTF-8, and keeps track of where its lines end in the original bytes.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, ErrorKind};

use dataflow_core::Cause;
use dataflow_core::error::permanent;
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use memchr::memchr2_iter;
use serde::{Deserialize, Serialize};

/// What `.encoding(label)` and `.lossy()` ask of a source.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decoding {
    /// None for UTF-8 that the format checks itself, record by record.
    pub label: Option<String>,
    pub lossy: bool,
    /// Whether the input may end between a character's bytes. These then become `�`, so the last line has no line end.
    pub may_be_cut: bool,
}

impl Decoding {
    /// The encoding that the label names.
    pub fn encoding(&self) -> Result<Option<&'static Encoding>, Cause> {
        let Some(label) = &self.label else { return Ok(None) };
        match Encoding::for_label_no_replacement(label.as_bytes()) {
            Some(encoding) if encoding.is_ascii_compatible() || is_utf16(encoding) => Ok(Some(encoding)),
            Some(encoding) => {
                let name = encoding.name();
                Err(permanent(format!("{name} cannot be read a line at a time; convert the text to UTF-8 first")))
            }
            None => Err(permanent(format!(
                "`{label}` is not the label of an encoding; `.encoding(..)` takes those of the WHATWG Encoding Standard, \
                 such as \"windows-1252\", \"gbk\", \"shift_jis\" or \"utf-16\""
            ))),
        }
    }
}

/// The encoding that a byte-order mark named in place of the label. It is part of the checkpoint format.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum MarkedEncoding {
    Utf8,
    Utf16Le,
    Utf16Be,
}

impl MarkedEncoding {
    fn encoding(self) -> &'static Encoding {
        match self {
            Self::Utf8 => UTF_8,
            Self::Utf16Le => UTF_16LE,
            Self::Utf16Be => UTF_16BE,
        }
    }
}

/// Decodes one input.
///
/// A checkpoint saves an offset in the original bytes, and is always taken just after a line end. Each `\r` or `\n` in
/// the decoded text comes from one in the original, so counting them leads from the one to the other.
pub(super) struct Transcoder {
    decoder: Decoder,
    labelled: &'static Encoding,
    lossy: bool,
    may_be_cut: bool,
    /// The offset at which the unconsumed text starts, and then the offset just past each `\r` or `\n` in that text.
    line_ends: VecDeque<u64>,
    /// The last original byte so far, which in UTF-16 may be half of a line end.
    last_byte: u8,
}

impl Transcoder {
    /// For the start of an input, where a byte-order mark overrides `labelled`.
    pub fn new(labelled: &'static Encoding, &Decoding { lossy, may_be_cut, .. }: &Decoding) -> Self {
        Self { decoder: labelled.new_decoder(), labelled, lossy, may_be_cut, line_ends: [0].into(), last_byte: 0 }
    }

    /// Before the first bytes, moves to the start of a line.
    pub fn go_on_from(&mut self, offset: u64, marked: Option<MarkedEncoding>) {
        self.decoder = marked.map_or(self.labelled, MarkedEncoding::encoding).new_decoder_without_bom_handling();
        self.line_ends = [offset].into();
    }

    pub fn marked_encoding(&self) -> Option<MarkedEncoding> {
        let all = [MarkedEncoding::Utf8, MarkedEncoding::Utf16Le, MarkedEncoding::Utf16Be];
        all.into_iter()
            .find(|marked| marked.encoding() == self.decoder.encoding() && marked.encoding() != self.labelled)
    }

    /// Appends the text of `bytes`, which start at `offset`. After an error, `text` has all that came before the fault.
    pub fn decode(&mut self, bytes: &[u8], offset: u64, is_last: bool, text: &mut Vec<u8>) -> io::Result<()> {
        let filled = text.len();
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).ok_or(ErrorKind::OutOfMemory)?;
        text.resize(filled + room, 0);
        let (is_valid, written) = if self.lossy || (is_last && self.may_be_cut) {
            (true, self.decoder.decode_to_utf8(bytes, &mut text[filled..], is_last).2)
        } else {
            let (result, _, written) =
                self.decoder.decode_to_utf8_without_replacement(bytes, &mut text[filled..], is_last);
            (result == DecoderResult::InputEmpty, written)
        };
        text.truncate(filled + written);
        self.note_line_ends(bytes, offset);
        if is_valid { Ok(()) } else { Err(io::Error::other(Undecodable(self.decoder.encoding().name()))) }
    }

    fn note_line_ends(&mut self, bytes: &[u8], offset: u64) {
        let encoding = self.decoder.encoding();
        let past = |index: usize| offset + index as u64 + 1;
        if is_utf16(encoding) {
            let is_line_end = |first: u8, second: u8| {
                let (low, high) = if encoding == UTF_16LE { (first, second) } else { (second, first) };
                high == 0 && matches!(low, b'\n' | b'\r')
            };
            // A code unit ends at each odd offset.
            for index in (usize::from(offset.is_multiple_of(2))..bytes.len()).step_by(2) {
                if is_line_end(index.checked_sub(1).map_or(self.last_byte, |before| bytes[before]), bytes[index]) {
                    self.line_ends.push_back(past(index));
                }
            }
        } else {
            self.line_ends.extend(memchr2_iter(b'\n', b'\r', bytes).map(past));
        }
        self.last_byte = bytes.last().copied().unwrap_or(self.last_byte);
    }

    /// Forgets all the text but `unconsumed`, which is its end.
    pub fn keep_only(&mut self, unconsumed: &[u8]) {
        let consumed = self.index_of(unconsumed);
        // A new queue is as small as what is left, which matters to a source that is in the middle of many files.
        self.line_ends = self.line_ends.split_off(consumed);
    }

    /// The offset in the original bytes at which `unconsumed` starts. It is the end of the text, and starts a line.
    pub fn offset_of(&self, unconsumed: &[u8]) -> u64 {
        self.line_ends[self.index_of(unconsumed)]
    }

    /// Which of `line_ends` is the start of `unconsumed`.
    fn index_of(&self, unconsumed: &[u8]) -> usize {
        self.line_ends.len().saturating_sub(1 + memchr2_iter(b'\n', b'\r', unconsumed).count())
    }
}

pub(crate) fn is_utf16(encoding: &Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}

/// The bytes are not valid in the encoding of this name.
#[derive(Debug)]
pub(super) struct Undecodable(&'static str);

impl fmt::Display for Undecodable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "invalid {}; check the label in `.encoding(..)`, or add `.lossy()` to replace such bytes", self.0)
    }
}

impl std::error::Error for Undecodable {}
