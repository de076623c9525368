//! Checks that records are UTF-8.

use std::ops::Range;

/// A block whose UTF-8 is checked all at once, or record by record if that fails.
pub(crate) struct Utf8<'a> {
    bytes: &'a [u8],
    text: Option<&'a str>,
}

impl<'a> Utf8<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, text: str::from_utf8(bytes).ok() }
    }

    /// The text of a record, or its bytes from the first that is not UTF-8.
    #[inline(always)]
    pub fn get(&self, record: Range<usize>) -> Result<&'a str, &'a [u8]> {
        match self.text {
            Some(text) => Ok(&text[record]),
            None => check(&self.bytes[record]),
        }
    }
}

fn check(bytes: &[u8]) -> Result<&str, &[u8]> {
    str::from_utf8(bytes).map_err(|error| &bytes[error.valid_up_to()..])
}

/// Says what is wrong with `bytes`, of which the first is not UTF-8.
pub(crate) fn invalid_utf8(bytes: &[u8]) -> String {
    format!("invalid UTF-8 (byte 0x{:02X}); name the text's encoding, as in `.encoding(\"windows-1252\")`", bytes[0])
}
