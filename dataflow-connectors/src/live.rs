//! Lines as they come, read on a thread of their own: the standard input, and what a socket shares with it.

use std::io;

use dataflow_core::{Batch, Cause, Feed, Opening, Reader, Source, Stopping, Subtask, Text};

use crate::AtMostOnce;
use crate::format::lines::Lines;
use crate::text::{BLOCK_BYTES, Cut, Decoding, Framing, Line, MAX_RECORD_BYTES, Stream};

/// The lines of the standard input, as `&str`. They end at `\n`, `\r\n` or `\r`, as in a file.
pub fn stdin_lines() -> StdinLines {
    StdinLines { decoding: Decoding::default(), max_record: MAX_RECORD_BYTES }
}

/// The source that [`stdin_lines`] makes.
#[derive(Debug)]
pub struct StdinLines {
    decoding: Decoding,
    max_record: usize,
}

impl StdinLines {
    /// The text's encoding, in place of UTF-8. It takes the same labels as [`FileSource::encoding`](crate::FileSource::encoding).
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.decoding.label = Some(label.into());
        self
    }

    /// Replaces bytes that cannot be decoded with `�`, where they would fail the job.
    pub fn lossy(mut self) -> Self {
        self.decoding.lossy = true;
        self
    }

    /// The longest line to accept, 64 MiB by default. A longer one fails the job.
    pub fn max_record_size(self, bytes: usize) -> Self {
        Self { max_record: bytes, ..self }
    }

    /// Lets it into a `#![checkpointed]` job. See [`AtMostOnce`].
    pub fn at_most_once(self) -> AtMostOnce<Self> {
        AtMostOnce::new(self)
    }
}

impl Source for StdinLines {
    type Batch = Text;

    fn open(&mut self, _: &mut Opening) -> Result<(), Cause> {
        self.decoding.encoding().map(drop)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Text>, Cause> {
        let (name, lossy) = ("the standard input", self.decoding.lossy);
        subtask.note_spent_input(name);
        let stream = Stream::new(Box::new(io::stdin()), name.into(), Framing::Lines, &self.decoding, self.max_record)?;
        Ok(Reader::detached(subtask, move |feed| {
            for_each_block(stream, feed, |bytes, start| add_lines(bytes, &start, Framing::Lines, lossy, feed))
        }))
    }
}

/// Hands `take` each block of lines, and the line that it starts on, until the input ends or the job is stopping.
pub(crate) fn for_each_block<B: Batch>(
    mut stream: Stream,
    feed: &Feed<B>,
    mut take: impl FnMut(&mut Vec<u8>, Line) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let mut bytes = Vec::new();
    while !feed.is_stopping() {
        match stream.cut(BLOCK_BYTES, &mut bytes)? {
            Cut::Block { block: start, .. } => take(&mut bytes, start)?,
            Cut::Busy | Cut::Pending => {}
            Cut::End => return Ok(()),
        }
    }
    Err(Stopping.into())
}

/// Sends a block's lines, and leaves a spare buffer in `bytes`.
pub(crate) fn add_lines(
    bytes: &mut Vec<u8>,
    start: &Line,
    framing: Framing,
    lossy: bool,
    feed: &Feed<Text>,
) -> Result<(), Cause> {
    let lines = if lossy { Lines::LOSSY } else { Lines::default() };
    let text = lines.to_text(bytes, framing, |lines| Ok(start.below(lines)))?;
    *bytes = feed.emit_with(|batch| Lines::add(text, framing, batch))?;
    Ok(())
}
