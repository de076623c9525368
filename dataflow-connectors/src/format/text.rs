//! Reads any text format that has a record on each line.

use std::marker::PhantomData;

use dataflow_core::Cause;

use super::on_bad::{FailOnBad, KeepBad, OnBad};
use crate::BadRecord;
use crate::read::{BlockFormat, FileSource, Input, PathArgument, Paths, ReadPosition, Readable, TextFormat};
use crate::text::{Cut, Framing, Line, Locator, Stream, Utf8, invalid_utf8};

/// A text format with a record on each line, which [`read_text`] reads. All subtasks share one value, and each decodes
/// lines of its own.
pub trait LineFormat: Send + Sync {
    /// What a line holds.
    type Record;

    /// Decodes a line, which is not blank and comes without its line end. `Ok(None)` skips the line, as for a comment.
    /// An error makes it a [`BadRecord`].
    fn decode(&self, line: &str) -> Result<Option<Self::Record>, Cause>;
}

/// The records of a file, a folder, a glob or a pipe, in any [`LineFormat`]. Blank lines are skipped.
///
/// A bad record fails the job with its file, line and cause, unless `.keep_bad()`.
pub fn read_text<F>(paths: impl PathArgument<Value: Paths<impl Sized>>, format: F) -> FileSource<ReadText<F>> {
    FileSource::new(paths.value().to_paths(), ReadText(format, PhantomData))
}

/// The format of [`read_text`].
pub struct ReadText<F, B = FailOnBad>(F, PhantomData<fn() -> B>);

impl<F> FileSource<ReadText<F>> {
    /// Gives `Result<T, BadRecord>`, where a bad record would fail the job.
    pub fn keep_bad(self) -> FileSource<ReadText<F, KeepBad>> {
        self.map_format(|ReadText(format, _)| ReadText(format, PhantomData))
    }
}

impl<F, B> FileSource<ReadText<F, B>> {
    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(self) -> Self {
        self.decode_lossily()
    }
}

impl<F, B> TextFormat for ReadText<F, B> {}

impl<F, B> Readable for ReadText<F, B> {
    type Cutter = Stream;
}

impl<F: LineFormat, B: OnBad<F::Record>> BlockFormat for ReadText<F, B> {
    type Batch = Vec<B::Record>;
    type Block = Line;

    fn open(&self, input: Input) -> Result<Stream, Cause> {
        input.lines()
    }

    fn position(&self, stream: &Stream) -> ReadPosition {
        stream.position().map_or(ReadPosition::Start, ReadPosition::Text)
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
            let cause = match text.get(range.clone()).map(|line| self.0.decode(line)) {
                Ok(Ok(Some(record))) => return batch.push(B::good(record)),
                Ok(Ok(None)) => return,
                Ok(Err(cause)) => cause.to_string(),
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
