//! A sink that may be absent.

use std::path::PathBuf;
use std::time::Instant;

use super::sink::Encoder;
use super::{AddToChunk, Checkpoint, Chunk, Draft, Ending, Sink, Writer};
use crate::error::Cause;
use crate::subtask::Subtask;

/// `Some` writes, and `None` discards.
#[diagnostic::do_not_recommend]
impl<T, S: Sink<T>> Sink<T> for Option<S> {
    type Writer = Option<S::Writer>;

    const PARALLEL: bool = S::PARALLEL;
    const KEEPS_ORDER: bool = S::KEEPS_ORDER;

    /// What a sink has saved may be output that it still holds back, which would be lost without a word.
    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        match self {
            Some(sink) => sink.resume(checkpoint),
            None if checkpoint.is_empty() => Ok(()),
            None => Err("it is `None`, but the checkpoint has the state of a sink here; give it that sink again, or \
                         give it a new `#[name]` and drop the old name's state with `--drop-state`"
                .into()),
        }
    }

    fn check_resume(&mut self) -> Result<Option<String>, Cause> {
        self.as_mut().map_or_else(|| Ok(Some("is `None`, and writes nothing".to_owned())), S::check_resume)
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.as_ref().map_or(Ok(()), |sink| sink.commit(checkpoint))
    }

    fn open(&mut self) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), S::open)
    }

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        self.as_ref().map(|sink| sink.writer(subtask)).transpose()
    }

    fn publish(&self) -> Result<(), Cause> {
        self.as_ref().map_or(Ok(()), S::publish)
    }

    fn needs_whole_input(&self) -> bool {
        self.as_ref().is_some_and(S::needs_whole_input)
    }

    fn needs_watermarks(&self) -> bool {
        self.as_ref().is_some_and(S::needs_watermarks)
    }

    fn output_path(&self) -> Option<PathBuf> {
        self.as_ref()?.output_path()
    }

    fn leftovers(&self) -> Option<String> {
        self.as_ref()?.leftovers()
    }

    fn discards(&self) -> bool {
        self.as_ref().is_none_or(S::discards)
    }
}

#[diagnostic::do_not_recommend]
impl<T, W: Writer<T>> Writer<T> for Option<W> {
    const ONLY_LOOKS: bool = W::ONLY_LOOKS;
    const ENCODE: Option<Encoder<T>> = W::ENCODE;
    const ADD_TO_CHUNK: Option<AddToChunk<T>> = W::ADD_TO_CHUNK;

    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.write(record))
    }

    #[inline]
    fn write_all(&mut self, records: impl Iterator<Item = T>) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.write_all(records))
    }

    #[inline]
    fn look(&mut self, record: &T) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.look(record))
    }

    fn write_encoded(&mut self, bytes: &[u8], records: usize) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.write_encoded(bytes, records))
    }

    fn new_chunk(&self) -> Option<Box<dyn Chunk>> {
        self.as_ref()?.new_chunk()
    }

    fn write_chunk(&mut self, chunk: &mut dyn Chunk, records: usize) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.write_chunk(chunk, records))
    }

    fn on_watermark(&mut self, watermark: i64) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.on_watermark(watermark))
    }

    fn flush(&mut self) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), W::flush)
    }

    fn next_flush(&self) -> Option<Instant> {
        self.as_ref()?.next_flush()
    }

    fn unpublished(&self) -> u64 {
        self.as_ref().map_or(0, W::unpublished)
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.prepare(draft))
    }

    fn finish(&mut self, ending: Ending) -> Result<(), Cause> {
        self.as_mut().map_or(Ok(()), |writer| writer.finish(ending))
    }
}
