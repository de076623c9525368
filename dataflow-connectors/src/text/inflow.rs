//! The bytes of an input as UTF-8, from where this run is to start.

use std::error::Error;
use std::io::{self, ErrorKind, Read};
use std::{fmt, mem};

use dataflow_core::Cause;

use super::encoding::Transcoder;
use super::magic::{MAGIC_BYTES, refuse_compressed, refuse_unless_utf8};
use super::{BYTE_ORDER_MARK, Decoding, TextPosition, read_once};

/// The error with which an input ends if it was truncated under its writer. Its last line must then have a line end:
/// otherwise the rest of that line may have gone into another file.
#[derive(Debug)]
pub(crate) struct Truncated;

impl fmt::Display for Truncated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            "the file was truncated in the middle of this line, so the rest of the line is lost or starts the new file; \
             have its writer write whole lines, or rotate it by renaming. If the line is whole, add a line end to the \
             rotated copy",
        )
    }
}

impl Error for Truncated {}

pub(super) struct Inflow {
    bytes: Box<dyn Read + Send>,
    /// None if the input is UTF-8 already.
    transcoder: Option<Box<Transcoder>>,
    /// What to leave out if it comes next: a byte-order mark, or the `\n` of a line that was cut after its `\r`.
    unwanted: &'static [u8],
    has_ended: bool,
    /// How many bytes come before the next that `bytes` gives.
    offset: u64,
    /// Whether this run starts past the input's first bytes.
    is_resumed: bool,
    /// The input's first bytes, as far as `offset` has come.
    magic: [u8; MAGIC_BYTES],
}

impl Inflow {
    pub fn new(bytes: Box<dyn Read + Send>, decoding: &Decoding) -> Result<Self, Cause> {
        let transcoder = decoding.encoding()?.map(|encoding| Box::new(Transcoder::new(encoding, decoding)));
        let unwanted = if transcoder.is_some() { b"" } else { BYTE_ORDER_MARK };
        let magic = [0; MAGIC_BYTES];
        Ok(Self { bytes, transcoder, unwanted, has_ended: false, offset: 0, is_resumed: false, magic })
    }

    /// Before the first read, notes that the input's bytes start at `position`.
    pub fn go_on_from(&mut self, position: TextPosition) {
        (self.offset, self.is_resumed) = (position.offset, position.offset > 0);
        self.unwanted = if position.after_return { b"\n" } else { b"" };
        if let Some(transcoder) = &mut self.transcoder {
            transcoder.go_on_from(position.offset, position.marked_encoding);
        }
    }

    /// The position of `unconsumed`, which is the end of what has been read and starts on `line`.
    pub fn position(&self, unconsumed: &[u8], line: u64) -> TextPosition {
        let offset = match &self.transcoder {
            // The last line may have had no line end.
            Some(_) if self.has_ended && unconsumed.is_empty() => self.offset,
            Some(transcoder) => transcoder.offset_of(unconsumed),
            None => self.offset - unconsumed.len() as u64,
        };
        let marked_encoding = self.transcoder.as_ref().and_then(|transcoder| transcoder.marked_encoding());
        TextPosition { offset, line: Some(line), after_return: self.unwanted == b"\n", marked_encoding }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Whether the bytes so far may yet turn out to be a byte-order mark.
    pub fn is_undecided(&self) -> bool {
        !self.unwanted.is_empty() && !self.has_ended
    }

    /// Notes that `consumed` has been handed out, and only `unconsumed` is left of what has been read.
    pub fn consume(&mut self, consumed: &[u8], unconsumed: &[u8]) {
        if unconsumed.is_empty() && consumed.ends_with(b"\r") {
            self.unwanted = b"\n";
        }
        if let Some(transcoder) = &mut self.transcoder {
            transcoder.keep_only(unconsumed);
        }
    }

    /// Reads up to `wanted` bytes, and adds them to the unconsumed ones in `buffer`. Returns false if there are none
    /// for now.
    pub fn read(&mut self, wanted: usize, buffer: &mut Vec<u8>) -> io::Result<bool> {
        if self.has_ended || wanted == 0 {
            return Ok(true);
        }
        let (filled, start) = (buffer.len(), self.offset);
        match read_once(&mut self.bytes, wanted, buffer) {
            Ok(read) => (self.offset, self.has_ended) = (start + read as u64, read == 0),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.get_ref().is_some_and(|cause| cause.is::<Truncated>()) && is_whole_lines(buffer) => {
                self.has_ended = true;
            }
            Err(error) => return Err(error),
        }
        if !self.is_resumed && start < MAGIC_BYTES as u64 {
            self.check_magic(start as usize, &buffer[filled..])?;
        }
        if let Some(transcoder) = &mut self.transcoder {
            let original = buffer.split_off(filled);
            transcoder.decode(&original, start, self.has_ended, buffer)?;
        }
        if !self.unwanted.is_empty() && buffer.starts_with(self.unwanted) {
            buffer.drain(..mem::take(&mut self.unwanted).len());
        } else if !self.unwanted.starts_with(buffer) {
            self.unwanted = &[];
        }
        Ok(true)
    }

    /// `bytes` are the input's from `start` on.
    fn check_magic(&mut self, start: usize, bytes: &[u8]) -> io::Result<()> {
        let end = MAGIC_BYTES.min(start + bytes.len());
        self.magic[start..end].copy_from_slice(&bytes[..end - start]);
        let magic = &self.magic[..end];
        if self.transcoder.is_some() { refuse_compressed(magic) } else { refuse_unless_utf8(magic) }
    }
}

fn is_whole_lines(text: &[u8]) -> bool {
    matches!(text.last(), None | Some(b'\n' | b'\r'))
}
