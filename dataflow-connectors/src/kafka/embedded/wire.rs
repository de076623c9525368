//! The fields of Kafka's protocol. Numbers are big-endian, and strings, bytes and arrays begin with their length.

use std::io::{self, Read};

/// Reads a length and that many bytes. Returns `None` if the input ends first.
pub(super) fn read_frame(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let (mut length, mut frame) = (Vec::new(), Vec::new());
    input.take(4).read_to_end(&mut length)?;
    let Ok(length) = length.try_into().map(u32::from_be_bytes) else { return Ok(None) };
    input.take(length.into()).read_to_end(&mut frame)?;
    Ok((frame.len() == length as usize).then_some(frame))
}

pub(super) fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Each method returns `None` if the input is malformed.
pub(super) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    pub fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    pub fn i16(&mut self) -> Option<i16> {
        Some(i16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    pub fn i32(&mut self) -> Option<i32> {
        Some(i32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    pub fn i64(&mut self) -> Option<i64> {
        Some(i64::from_be_bytes(self.take(8)?.try_into().ok()?))
    }

    /// A signed number in groups of 7 bits, with the sign in the lowest bit.
    pub fn varint(&mut self) -> Option<i64> {
        let length = self.0.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
        let bits = self.take(length)?.iter().rev().fold(0, |bits: u64, byte| bits << 7 | u64::from(byte & 0x7f));
        Some((bits >> 1).cast_signed() ^ -(bits & 1).cast_signed())
    }

    /// A null string is read as an empty one.
    pub fn string(&mut self) -> Option<&'a str> {
        let length = self.i16()?.max(0);
        str::from_utf8(self.take(length as usize)?).ok()
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.i32()?.try_into().ok()?;
        self.take(length)
    }
}

#[derive(Default)]
pub(super) struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn i16(&mut self, number: i16) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn i32(&mut self, number: i32) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn i64(&mut self, number: i64) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        self.i16(text.len() as i16).raw(text.as_bytes())
    }
}
