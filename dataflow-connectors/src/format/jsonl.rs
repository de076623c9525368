//! JSON Lines: one value on each line.

use std::marker::PhantomData;
use std::mem;
use std::ops::Range;
use std::path::Path;

use dataflow_core::Cause;
use dataflow_core::batch::Inlined;
use serde::{Deserialize, Serialize};

use super::json::{JsonError, Scratch, read_json, write_json};
use super::lazy::{RowFormat, split_and_decode};
use super::lines::{LineBlock, LineCutter, Lines};
use super::on_bad::{FailOnBad, KeepBad};
use super::record_type::RecordType;
use super::undecoded::{RowError, Rows};
use crate::BadRecord;
use crate::read::{BlockFormat, FileSource, Input, PathArgument, Paths, ReadPosition, Readable, TextFormat};
use crate::text::{Cut, Framing, Locator, Utf8, invalid_utf8};
use crate::write::{EncodeFn, FileSink, WriteFormat, write_file};

/// A `T` for each line of a file, a folder, a glob or a pipe, through serde. Blank lines are skipped.
///
/// A bad record fails the job with its file, line and cause, unless `.keep_bad()`.
pub fn read_jsonl<T>(paths: impl PathArgument<Value: Paths<impl Sized>>) -> FileSource<ReadJsonl<T>> {
    FileSource::new(paths.value().to_paths(), ReadJsonl(PhantomData))
}

/// Writes each record as a line of JSON, through serde. JSON has no NaN or infinity, so those fail the job.
pub fn write_jsonl(path: impl AsRef<Path>) -> FileSink<WriteJsonl> {
    write_file(path, WriteJsonl)
}

/// The format of [`read_jsonl`].
pub struct ReadJsonl<T, B = FailOnBad>(PhantomData<fn() -> (T, B)>);

impl<T> FileSource<ReadJsonl<T>> {
    /// Gives `Result<T, BadRecord>`, where a bad record would fail the job.
    pub fn keep_bad(self) -> FileSource<ReadJsonl<T, KeepBad>> {
        self.retyped()
    }
}

impl<T, B> FileSource<ReadJsonl<T, B>> {
    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(self) -> Self {
        self.decode_lossily()
    }

    #[doc(hidden)]
    pub fn retyped<U, C>(self) -> FileSource<ReadJsonl<U, C>> {
        self.map_format(|_| ReadJsonl(PhantomData))
    }
}

impl<T, B> TextFormat for ReadJsonl<T, B> {}

impl<T, B> Readable for ReadJsonl<T, B> {
    type Cutter = LineCutter;
}

impl<T, B> BlockFormat for ReadJsonl<T, B>
where
    (T, B): RecordType,
{
    type Batch = <(T, B) as RecordType>::Batch;
    type Block = LineBlock;

    fn open(&self, input: Input) -> Result<LineCutter, Cause> {
        // Only a stream knows the number of each line without reading the file again.
        if <(T, B)>::KEEPS_BAD { input.lines().map(LineCutter::Stream) } else { Lines::default().open(input) }
    }

    fn position(&self, file: &LineCutter) -> ReadPosition {
        Lines::default().position(file)
    }

    fn cut(&self, file: &mut LineCutter, size: usize, buffer: &mut Vec<u8>) -> Result<Cut<LineBlock>, Cause> {
        Lines::default().cut(file, size, buffer)
    }

    fn decode(&self, block: LineBlock, buffer: &mut Vec<u8>, batch: &mut Self::Batch) -> Result<u64, Cause> {
        split_and_decode(self, block, buffer, batch)
    }
}

impl<T, B> RowFormat for ReadJsonl<T, B>
where
    (T, B): RecordType,
{
    type Rows = JsonLines;
    type Record = (T, B);

    fn split(&self, block: LineBlock, buffer: &mut Vec<u8>, rows: &mut JsonLines) -> Result<usize, Cause> {
        rows.split(block, buffer)
    }
}

/// The lines of a block that are not blank.
#[derive(Default)]
pub struct JsonLines {
    bytes: Vec<u8>,
    lines: Vec<Range<usize>>,
    block: Option<LineBlock>,
    scratch: Vec<u8>,
}

impl JsonLines {
    fn split(&mut self, block: LineBlock, buffer: &mut Vec<u8>) -> Result<usize, Cause> {
        let Self { bytes, lines, .. } = self;
        match &block {
            LineBlock::InBuffer(_) => mem::swap(bytes, buffer),
            LineBlock::Unread(range) => range.read(bytes)?,
        }
        lines.clear();
        Framing::Lines.for_each_line(bytes, |line| {
            if !bytes[line.clone()].trim_ascii_start().is_empty() {
                lines.push(line);
            }
        });
        self.block = Some(block);
        Ok(self.lines.len())
    }
}

impl Rows for JsonLines {
    #[inline(always)]
    fn decode<'de, T: Deserialize<'de>>(
        &'de mut self,
        borrows: bool,
    ) -> impl Iterator<Item = Result<T, Box<RowError>>> {
        let text = Utf8::new(&self.bytes);
        let mut scratch = if borrows { Scratch::for_texts(&self.bytes, &mut self.scratch) } else { Scratch::default() };
        let mut bad_lines = BadLines { bytes: &self.bytes, block: self.block.take(), locator: None };
        let mut lines = self.lines.iter();
        Inlined(
            #[inline(always)]
            move || {
                let range = lines.next()?;
                Some(match text.get(range.clone()) {
                    Ok(line) => {
                        read_json(line, &mut scratch).map_err(|error| bad_lines.at(range, explain(&error, line)))
                    }
                    Err(invalid) => Err(bad_lines.at(range, invalid_utf8(invalid))),
                })
            },
        )
    }
}

/// Finds the numbers of a block's bad lines.
struct BadLines<'b> {
    bytes: &'b [u8],
    /// Until the first bad line, which turns it into the locator.
    block: Option<LineBlock>,
    locator: Option<Locator<'b>>,
}

impl BadLines<'_> {
    #[cold]
    fn at(&mut self, line: &Range<usize>, cause: String) -> Box<RowError> {
        match self.block.take().map(|block| block.first_line()).transpose() {
            Ok(first) => self.locator = first.map(|first| Locator::new(self.bytes, first)).or(self.locator.take()),
            Err(cause) => return Box::new(RowError::Fatal(cause)),
        }
        let place = self.locator.as_mut().map(|locator| locator.line_at(line.start).to_string()).unwrap_or_default();
        Box::new(RowError::Bad(BadRecord { raw: self.bytes[line.clone()].to_vec(), place, cause }))
    }
}

#[cold]
fn explain(JsonError { message, offset }: &JsonError, line: &str) -> String {
    let is_document = matches!(line.trim(), "{" | "[") || line.starts_with("[{");
    let remark =
        if is_document { "; each line must hold one whole record, so this may be JSON, not JSON Lines" } else { "" };
    format!("column {}: {message}{remark}", offset.max(&1))
}

/// The format of [`write_jsonl`].
#[derive(Clone, Copy, Debug)]
pub struct WriteJsonl;

impl<T: Serialize> WriteFormat<T> for WriteJsonl {
    const EXTENSION: &'static str = "jsonl";
    const ENCODE_STATELESS: Option<EncodeFn<T>> = Some(add_json);

    #[inline]
    fn encode(&mut self, record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
        add_json(record, out)
    }
}

#[inline]
fn add_json<T: Serialize>(record: &T, out: &mut Vec<u8>) -> Result<(), Cause> {
    write_json(record, out)?;
    out.push(b'\n');
    Ok(())
}
