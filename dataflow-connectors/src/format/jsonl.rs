//! JSON Lines: one value on each line.

use std::marker::PhantomData;
use std::path::Path;

use dataflow_core::Cause;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::json::write_json;
use super::on_bad::{FailOnBad, KeepBad, OnBad};
use super::{Alone, Decode, Encode, Readable};
use crate::read::{Input, Place};
use crate::text::{Cut, Framing, Line, Locator, Stream, Utf8, invalid_utf8};
use crate::{BadRecord, FileSink, FileSource};

/// A `T` for each line of a file, a folder, a glob or a pipe, through serde. Blank lines are skipped.
///
/// A bad record fails the job with its file, line and cause, unless `.keep_bad()`.
pub fn read_jsonl<T>(path: impl AsRef<Path>) -> FileSource<ReadJsonl<T>> {
    FileSource::new(path.as_ref(), ReadJsonl(PhantomData))
}

/// Writes each record as a line of JSON, through serde. JSON has no NaN or infinity, so those fail the job.
pub fn write_jsonl(path: impl AsRef<Path>) -> FileSink<WriteJsonl> {
    FileSink::new(path.as_ref(), WriteJsonl)
}

/// The format of [`read_jsonl`].
pub struct ReadJsonl<T, B = FailOnBad>(PhantomData<fn() -> (T, B)>);

impl<T> FileSource<ReadJsonl<T>> {
    /// Gives `Result<T, BadRecord>`, where a bad record would fail the job.
    pub fn keep_bad(self) -> FileSource<ReadJsonl<T, KeepBad>> {
        self.map_format(|_| ReadJsonl(PhantomData))
    }
}

impl<T, B> Readable for ReadJsonl<T, B> {
    type Cutter = Stream;
}

impl<T: DeserializeOwned, B: OnBad<T>> Decode for ReadJsonl<T, B> {
    type Batch = Vec<B::Record>;
    type Block = Line;

    fn open(&self, input: Input) -> Result<Stream, Cause> {
        input.lines()
    }

    fn place(&self, stream: &Stream) -> Place {
        stream.place().map_or(Place::Start, Place::Text)
    }

    fn cut(&self, stream: &mut Stream, size: usize, buffer: &mut Vec<u8>) -> Result<Cut<Line>, Cause> {
        stream.cut(size, buffer)
    }

    fn decode(&self, first: Line, buffer: &mut Vec<u8>, batch: &mut Self::Batch) -> Result<u64, Cause> {
        let (text, mut locator) = (Utf8::new(buffer), Locator::new(buffer, first));
        let (mut failure, mut bad_records) = (None, 0);
        Framing::Lines.for_each_line(buffer, |range| {
            let raw = &buffer[range.clone()];
            if failure.is_some() || raw.trim_ascii_start().is_empty() {
                return;
            }
            let cause = match text.get(range.clone()).map(|line| (serde_json::from_str(line), line)) {
                Ok((Ok(record), _)) => return batch.push(B::good(record)),
                Ok((Err(error), line)) => explain(&error, line),
                Err(invalid) => invalid_utf8(invalid),
            };
            bad_records += 1;
            match B::bad(BadRecord { raw: raw.to_vec(), place: locator.line_at(range.start).to_string(), cause }) {
                Ok(record) => batch.push(record),
                Err(bad) => failure = Some(bad),
            }
        });
        failure.map_or(Ok(bad_records), |bad| Err(bad.into()))
    }
}

#[cold]
fn explain(error: &serde_json::Error, line: &str) -> String {
    // serde_json saw only this line, so the line number in its message is always 1.
    let told = error.to_string();
    let what = told.strip_suffix(&format!(" at line 1 column {}", error.column())).unwrap_or(&told);
    let is_document = matches!(line.trim(), "{" | "[") || line.starts_with("[{");
    let remark =
        if is_document { "; each line must hold one whole record, so this may be JSON, not JSON Lines" } else { "" };
    format!("column {}: {what}{remark}", error.column().max(1))
}

/// The format of [`write_jsonl`].
#[derive(Clone, Copy, Debug)]
pub struct WriteJsonl;

impl<T: Serialize> Encode<T> for WriteJsonl {
    const EXTENSION: &'static str = "jsonl";
    const ALONE: Option<Alone<T>> = Some(add_json);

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
