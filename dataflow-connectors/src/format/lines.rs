//! Lines of text.

use std::fmt::Display;
use std::io::Write;
use std::mem;
use std::path::Path;

use dataflow_core::{Cause, Text};

use crate::read::{BlockFormat, FileSource, Input, PathArgument, Paths, ReadPosition, Readable, TextFormat};
use crate::text::{Cut, Framing, Line, LineRange, RangeCutter, Stream, invalid_utf8};
use crate::write::{EncodeFn, FileSink, WriteFormat, write_file};

/// The lines of a file, a folder, a glob or a pipe, as `&str` without their line ends: `\n`, `\r\n` or `\r`.
///
/// Invalid UTF-8 fails the job, naming the file and the line, unless [`lossy`](FileSource::lossy).
pub fn read_lines(paths: impl PathArgument<Value: Paths<impl Sized>>) -> FileSource<Lines> {
    FileSource::new(paths.value().to_paths(), Lines::default())
}

/// Writes each record as a line, by its `Display`.
pub fn write_lines(path: impl AsRef<Path>) -> FileSink<Lines> {
    write_file(path, Lines::default())
}

/// The format of [`read_lines`] and [`write_lines`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Lines {
    lossy: bool,
}

impl FileSource<Lines> {
    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(mut self) -> Self {
        self.decoding_mut().lossy = true;
        self.format_mut().lossy = true;
        self
    }
}

impl Lines {
    pub(crate) const LOSSY: Self = Self { lossy: true };

    /// Takes `bytes` as text. For an error, `locate(n)` must give the line that is `n` lines below their first.
    pub(crate) fn to_text(
        self,
        bytes: &mut Vec<u8>,
        framing: Framing,
        locate: impl FnOnce(u64) -> Result<Line, Cause>,
    ) -> Result<String, Cause> {
        String::from_utf8(mem::take(bytes)).or_else(|error| {
            if self.lossy {
                return Ok(String::from_utf8_lossy(error.as_bytes()).into_owned());
            }
            let (valid, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
            let line = locate(framing.count_lines(valid))?;
            Err(format!("{line}: {}, or add `.lossy()` to replace such bytes", invalid_utf8(rest)).into())
        })
    }

    /// Adds the lines of `text` to a batch, which takes over the text's memory if it is empty. Returns a spare buffer.
    pub(crate) fn add(mut text: String, framing: Framing, batch: &mut Text) -> Vec<u8> {
        let base = batch.buffer().len();
        framing.for_each_line(text.as_bytes(), |line| batch.push_range(base + line.start..base + line.end));
        if base == 0 {
            mem::swap(batch.buffer(), &mut text);
        } else {
            batch.buffer().push_str(&text);
        }
        text.into_bytes()
    }
}

pub enum LineCutter {
    Ranges(RangeCutter),
    Stream(Stream),
}

pub enum LineBlock {
    Unread(LineRange),
    InBuffer(Line),
}

impl LineBlock {
    /// For a block that was not in the buffer, this reads the file up to there.
    pub(crate) fn first_line(&self) -> Result<Line, Cause> {
        match self {
            Self::Unread(range) => range.first_line(),
            Self::InBuffer(first) => Ok(first.clone()),
        }
    }
}

impl TextFormat for Lines {}

impl Readable for Lines {
    type Cutter = LineCutter;
}

impl BlockFormat for Lines {
    type Batch = Text;
    type Block = LineBlock;

    fn open(&self, input: Input) -> Result<LineCutter, Cause> {
        Ok(match input.ranges()? {
            Some(ranges) => LineCutter::Ranges(ranges),
            None => LineCutter::Stream(input.lines()?),
        })
    }

    fn position(&self, file: &LineCutter) -> ReadPosition {
        let position = match file {
            LineCutter::Ranges(ranges) => ranges.position(),
            LineCutter::Stream(stream) => stream.position(),
        };
        position.map_or(ReadPosition::Start, ReadPosition::Text)
    }

    fn cut(&self, file: &mut LineCutter, size: usize, buffer: &mut Vec<u8>) -> Result<Cut<LineBlock>, Cause> {
        Ok(match file {
            LineCutter::Ranges(ranges) => ranges.cut(size, buffer)?.map(LineBlock::Unread),
            LineCutter::Stream(stream) => stream.cut(size, buffer)?.map(LineBlock::InBuffer),
        })
    }

    fn decode(&self, block: LineBlock, buffer: &mut Vec<u8>, batch: &mut Text) -> Result<u64, Cause> {
        if let LineBlock::Unread(range) = &block {
            range.read(buffer)?;
        }
        let text = self.to_text(buffer, Framing::Lines, |lines| Ok(block.first_line()?.below(lines)))?;
        *buffer = Self::add(text, Framing::Lines, batch);
        Ok(0)
    }
}

impl<T: Display> WriteFormat<T> for Lines {
    const EXTENSION: &'static str = "txt";
    const ENCODE_STATELESS: Option<EncodeFn<T>> = Some(add_line);

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        add_line(record, out)
    }
}

#[inline]
fn add_line<T: Display>(record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
    write!(out, "{record}")?;
    out.push(b'\n');
    Ok(())
}
