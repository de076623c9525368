//! Refuses an input whose first bytes show that it is not the text that its reader expects.

use std::io;

/// How many bytes it takes to tell.
pub(crate) const MAGIC_BYTES: usize = 10;

/// Says what kind of compressed file starts with these bytes, and what to do about it.
pub(crate) fn refuse_compressed(start: &[u8]) -> io::Result<()> {
    let told = match start {
        [0x1f, 0x8b, 8, ..] => "it is compressed with gzip; give it a name that ends in `.gz`, or decompress it first",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            "it is compressed with Zstandard; give it a name that ends in `.zst`, or decompress it first"
        }
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => "it is compressed with xz; decompress it first",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', b'&', b'S', b'Y', ..] => {
            "it is compressed with bzip2; decompress it first"
        }
        [4, 0x22, 0x4d, 0x18, ..] => "it is compressed with LZ4; decompress it first",
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => "it is compressed as a 7z archive; unpack it first",
        [b'P', b'K', 3, 4, ..] => {
            "it is compressed as a zip archive, as an Excel workbook is too; unpack it, or save the sheet as CSV"
        }
        _ => return Ok(()),
    };
    Err(io::Error::new(io::ErrorKind::InvalidData, told))
}

/// As [`refuse_compressed`], for an input that is to be read as UTF-8.
pub(super) fn refuse_unless_utf8(start: &[u8]) -> io::Result<()> {
    if encoding_rs::Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != encoding_rs::UTF_8) {
        let told = "it is not UTF-8, and starts with the byte-order mark of UTF-16; add `.encoding(\"utf-16\")`";
        return Err(io::Error::new(io::ErrorKind::InvalidData, told));
    }
    refuse_compressed(start)
}
