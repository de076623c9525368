//! A text format and a binary one, written as a user's own crate would.

use std::fs::File;
use std::io::Write;

use dataflow::{BinaryFormat, Cause, FormatState, LineFormat, WriteFormat};

/// Lines of `name = number`, with comments after `#`.
#[derive(Clone)]
pub struct Settings;

impl LineFormat for Settings {
    type Record = (String, u64);

    fn decode(&self, line: &str) -> Result<Option<(String, u64)>, Cause> {
        if line.starts_with('#') {
            return Ok(None);
        }
        let (name, number) = line.split_once(" = ").ok_or("it has no `=`")?;
        Ok(Some((name.to_owned(), number.parse()?)))
    }
}

impl WriteFormat<(String, u64)> for Settings {
    const EXTENSION: &'static str = "conf";
    const ENCODE_STATELESS: Option<fn(&(String, u64), &mut Vec<u8>) -> Result<(), Cause>> = Some(add_setting);

    fn begin(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        Ok(writeln!(out, "# settings")?)
    }

    fn encode(&mut self, setting: &(String, u64), out: &mut Vec<u8>) -> Result<(), Cause> {
        add_setting(setting, out)
    }
}

fn add_setting((name, number): &(String, u64), out: &mut Vec<u8>) -> Result<(), Cause> {
    Ok(writeln!(out, "{name} = {number}")?)
}

/// The most numbers in a frame of [`Packed`].
const FRAME_NUMBERS: usize = 5;

/// Reads packed numbers, which are big-endian.
///
/// - The header is `PACK`, and a byte that says how wide each number is.
/// - A frame has a byte that counts its numbers, the numbers, and a byte with the sum of the frame's other bytes.
/// - The last frame has a count of 0, and in place of numbers 8 bytes that say how many the file has.
pub struct Packed;

impl BinaryFormat for Packed {
    /// The width of a number.
    type Header = usize;
    type Record = u64;

    fn header(&self, bytes: &[u8]) -> Result<Option<(usize, usize)>, Cause> {
        match bytes.first_chunk() {
            None => Ok(None),
            Some(&[b'P', b'A', b'C', b'K', width @ 1..=8]) => Ok(Some((width.into(), 5))),
            Some(_) => Err("it is not a file of packed numbers".into()),
        }
    }

    fn frame_len(&self, width: &usize, bytes: &[u8]) -> Result<Option<usize>, Cause> {
        match usize::from(bytes[0]) {
            0 => Ok(Some(2 + 8)),
            count @ ..=FRAME_NUMBERS => Ok(Some(2 + count * width)),
            count => Err(format!("no frame has {count} numbers").into()),
        }
    }

    fn decode(&self, width: &usize, frame: &[u8], numbers: &mut Vec<u64>) -> Result<(), Cause> {
        let (body, sum) = frame.split_at(frame.len() - 1);
        let number = |bytes: &[u8]| bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        numbers.extend(body[1..].chunks(*width).take(body[0].into()).map(number));
        if sum == [checksum(body)] { Ok(()) } else { Err("the checksum is wrong".into()) }
    }
}

fn checksum(bytes: &[u8]) -> u8 {
    bytes.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

/// Writes what [`Packed`] reads. It holds numbers back until they fill a frame.
#[derive(Clone)]
pub struct Packer {
    width: u8,
    held: Vec<u64>,
    total: u64,
}

impl Packer {
    /// Gives each number `width` bytes.
    pub fn new(width: u8) -> Self {
        Self { width, held: Vec::new(), total: 0 }
    }

    fn add_held(&mut self, out: &mut Vec<u8>) {
        add_frame(self.held.len() as u8, &self.held, self.width, out);
        self.held.clear();
    }
}

fn add_frame(count: u8, numbers: &[u64], width: u8, out: &mut Vec<u8>) {
    let start = out.len();
    out.push(count);
    out.extend(numbers.iter().flat_map(|number| number.to_be_bytes().into_iter().skip(8 - usize::from(width))));
    out.push(checksum(&out[start..]));
}

impl WriteFormat<u64> for Packer {
    const EXTENSION: &'static str = "pack";

    fn begin(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend(b"PACK");
        out.push(self.width);
        Ok(())
    }

    fn encode(&mut self, &number: &u64, out: &mut Vec<u8>) -> Result<(), Cause> {
        if u128::from(number) >> (8 * self.width) > 0 {
            return Err(format!("{number} is too wide").into());
        }
        self.held.push(number);
        self.total += 1;
        if self.held.len() == FRAME_NUMBERS {
            self.add_held(out);
        }
        Ok(())
    }

    fn save(&mut self, _: &mut Vec<u8>) -> Result<FormatState, Cause> {
        FormatState::new(&(self.width, self.held.clone(), self.total))
    }

    fn restore(&mut self, state: &FormatState, _: &File) -> Result<(), Cause> {
        (self.width, self.held, self.total) = state.get()?;
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Cause> {
        if !self.held.is_empty() {
            self.add_held(out);
        }
        add_frame(0, &[self.total], 8, out);
        Ok(())
    }
}
