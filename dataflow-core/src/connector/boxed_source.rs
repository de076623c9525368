//! A source whose kind is chosen at run time.

use std::fmt;
use std::mem;

use serde::{Deserialize, Serialize};

use super::{Intake, Opening, Poll, Polled, Reader, RecordHasher, Replay, Source};
use crate::batch::{Batch, Lend};
use crate::codec::{Encoder, Exact, restore};
use crate::error::Cause;
use crate::subtask::Subtask;

/// Any source of records of type `T`, as [`Source::boxed`] gives it. A source of `&str` becomes a `BoxSource<String>`.
///
/// It has the job's parallelism. If the source in it cannot run in parallel, subtask 0 reads all the records.
pub struct BoxSource<T> {
    source: Box<dyn AnySource<T>>,
    is_parallel: bool,
    is_open: bool,
    /// Takes the place of the source's own name.
    name: Option<String>,
}

/// The encoded position of the source in a [`BoxSource`], if the process has opened that source.
#[derive(Serialize, Deserialize)]
pub struct BoxPosition {
    boxed: Option<Vec<u8>>,
}

impl<T: 'static> BoxSource<T> {
    pub(super) fn new<S: Source<Batch: Lend<Owned = T>> + 'static>(source: S) -> Self {
        Self::erasing(source, None)
    }

    /// Boxes a source together with its [`Replay`], which a job with checkpoints needs. The library's sources do this in
    /// their [`boxed`](Source::boxed), and a source of your own can do the same.
    pub fn replaying<S: Replay<Batch: Lend<Owned = T>> + 'static>(source: S) -> Self {
        let replay = Replaying {
            resume: |source: &mut S, saved| {
                let mut positions = Vec::new();
                saved.iter().try_for_each(|bytes| decode::<S>(bytes, &mut positions))?;
                source.resume(positions)
            },
            position: |source| {
                let mut out = Encoder::default();
                out.put(&Exact(source.position()?))?;
                out.expect::<Exact<S::Position>>();
                out.verify().map(|()| out.bytes)
            },
            acknowledge: |source, bytes| {
                let mut positions = Vec::new();
                decode::<S>(bytes, &mut positions)?;
                positions.into_iter().try_for_each(|position| source.acknowledge(position))
            },
            opens_to_check: S::opens_to_check,
            record_hasher: S::record_hasher,
        };
        Self::erasing(source, Some(replay))
    }

    fn erasing<S: Source<Batch: Lend<Owned = T>> + 'static>(source: S, replay: Option<Replaying<S>>) -> Self {
        Self { source: Box::new(Erased { source, replay }), is_parallel: S::PARALLEL, is_open: false, name: None }
    }

    pub(super) fn with_name(self, name: String) -> Self {
        Self { name: Some(name), ..self }
    }
}

fn decode<S: Replay>(bytes: &[u8], positions: &mut Vec<S::Position>) -> Result<(), Cause> {
    let decoded = restore(bytes, [bytes], |position| {
        positions.push(position);
        Ok(())
    });
    decoded.map_err(|cause| format!("the checkpoint has the position of another kind of source: {cause}").into())
}

impl<T> fmt::Debug for BoxSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BoxSource").finish_non_exhaustive()
    }
}

impl<T> Source for BoxSource<T> {
    type Batch = Vec<T>;

    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        if !self.is_parallel && opening.process() > 0 {
            return Ok(());
        }
        self.is_open = true;
        if self.is_parallel { self.source.open(opening) } else { self.source.open(&mut opening.alone(None)) }
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        match (self.is_parallel, subtask.index()) {
            (true, _) => self.source.reader(subtask),
            (false, 0) => self.source.reader(&subtask.alone()),
            (false, _) => Ok(Reader::of_splits([])),
        }
    }

    fn close(&self) -> Result<(), Cause> {
        if self.is_open { self.source.close() } else { Ok(()) }
    }

    fn input_name(&self) -> Option<String> {
        self.name.clone().or_else(|| self.source.input_name())
    }

    fn remembers_its_end(&self) -> bool {
        self.source.remembers_its_end()
    }

    fn boxed(self) -> Self {
        self
    }
}

#[diagnostic::do_not_recommend]
impl<T> Replay for BoxSource<T> {
    type Position = BoxPosition;

    fn resume(&mut self, positions: Vec<BoxPosition>) -> Result<(), Cause> {
        self.source.resume(positions.into_iter().filter_map(|position| position.boxed).collect())
    }

    fn opens_to_check(&self) -> bool {
        self.source.opens_to_check()
    }

    fn position(&self) -> Result<BoxPosition, Cause> {
        Ok(BoxPosition { boxed: self.is_open.then(|| self.source.position()).transpose()? })
    }

    fn acknowledge(&self, position: BoxPosition) -> Result<(), Cause> {
        position.boxed.map_or(Ok(()), |bytes| self.source.acknowledge(&bytes))
    }

    fn record_hasher(&self) -> RecordHasher<T> {
        self.source.record_hasher()
    }
}

/// [`Source`] and [`Replay`], without the constant and the types that keep them from being trait objects.
trait AnySource<T>: Send + Sync {
    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause>;
    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause>;
    fn close(&self) -> Result<(), Cause>;
    fn input_name(&self) -> Option<String>;
    fn remembers_its_end(&self) -> bool;
    fn resume(&mut self, saved: Vec<Vec<u8>>) -> Result<(), Cause>;
    fn position(&self) -> Result<Vec<u8>, Cause>;
    fn acknowledge(&self, position: &[u8]) -> Result<(), Cause>;
    fn opens_to_check(&self) -> bool;
    fn record_hasher(&self) -> RecordHasher<T>;
}

struct Erased<S: Source> {
    source: S,
    replay: Option<Replaying<S>>,
}

/// The methods of [`Replay`], with encoded positions.
#[allow(clippy::type_complexity, reason = "each field is the signature of a method")]
struct Replaying<S: Source> {
    resume: fn(&mut S, Vec<Vec<u8>>) -> Result<(), Cause>,
    position: fn(&S) -> Result<Vec<u8>, Cause>,
    acknowledge: fn(&S, &[u8]) -> Result<(), Cause>,
    opens_to_check: fn(&S) -> bool,
    record_hasher: fn(&S) -> RecordHasher<<S::Batch as Lend>::Owned>,
}

impl<S: Source> Erased<S> {
    fn replay(&self) -> Result<&Replaying<S>, Cause> {
        let refusal = "the source in this box cannot read its records again, so a job with checkpoints could not resume \
                       from it; box a `Replay` source of your own with `BoxSource::replaying(source)`";
        Ok(self.replay.as_ref().ok_or(refusal)?)
    }
}

impl<T, S: Source<Batch: Lend<Owned = T>>> AnySource<T> for Erased<S> {
    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.source.open(opening)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        let (reader, threads) = self.source.reader(subtask)?.into_parts();
        Ok(Reader::from_parts(Box::new(Keeping { reader, batch: S::Batch::default() }), threads))
    }

    fn close(&self) -> Result<(), Cause> {
        self.source.close()
    }

    fn input_name(&self) -> Option<String> {
        self.source.input_name()
    }

    fn remembers_its_end(&self) -> bool {
        self.source.remembers_its_end()
    }

    fn resume(&mut self, saved: Vec<Vec<u8>>) -> Result<(), Cause> {
        (self.replay()?.resume)(&mut self.source, saved)
    }

    fn position(&self) -> Result<Vec<u8>, Cause> {
        (self.replay()?.position)(&self.source)
    }

    fn acknowledge(&self, position: &[u8]) -> Result<(), Cause> {
        (self.replay()?.acknowledge)(&self.source, position)
    }

    fn opens_to_check(&self) -> bool {
        self.replay.as_ref().is_some_and(|replay| (replay.opens_to_check)(&self.source))
    }

    fn record_hasher(&self) -> RecordHasher<T> {
        self.replay.as_ref().map_or_else(RecordHasher::default, |replay| (replay.record_hasher)(&self.source))
    }
}

/// A reader of any kind of batch, as one of owned records.
struct Keeping<'a, B> {
    reader: Box<dyn Poll<B> + 'a>,
    batch: B,
}

impl<B: Batch> Poll<Vec<B::Owned>> for Keeping<'_, B> {
    crate::forward_to_reader!(reader);

    fn poll(&mut self, intake: &mut Intake<'_, Vec<B::Owned>>) -> Result<Polled, Cause> {
        self.batch.clear();
        let polled = self.reader.poll(&mut Intake::new(&mut self.batch, intake.parts().1))?;
        self.batch.complete().map_err(|failure| failure.cause)?;
        match self.batch.as_vector().filter(|_| intake.batch().is_empty()) {
            Some(records) => mem::swap(records, intake.batch()),
            None => intake.batch().extend(self.batch.records().map(B::keep)),
        }
        Ok(polled)
    }

    fn stop(&mut self, batch: &mut Vec<B::Owned>) {
        let mut last = mem::take(&mut self.batch);
        last.clear();
        self.reader.stop(&mut last);
        batch.extend(last.records().map(B::keep));
    }
}
