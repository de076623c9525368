//! A source with a name of its user's choosing.

use super::{BoxSource, Opening, Reader, RecordHasher, Replay, Source};
use crate::batch::Lend;
use crate::error::Cause;
use crate::subtask::Subtask;

/// A source whose position in a list is kept under the name given to [`Source::named`].
#[derive(Clone, Debug)]
pub struct NamedSource<S> {
    pub(super) source: S,
    pub(super) name: String,
}

impl<S: Source> Source for NamedSource<S> {
    type Batch = S::Batch;

    const PARALLEL: bool = S::PARALLEL;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.source.open(opening)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, S::Batch>, Cause> {
        self.source.reader(subtask)
    }

    fn close(&self) -> Result<(), Cause> {
        self.source.close()
    }

    fn input_name(&self) -> Option<String> {
        Some(self.name.clone())
    }

    fn remembers_its_end(&self) -> bool {
        self.source.remembers_its_end()
    }

    fn boxed(self) -> BoxSource<<S::Batch as Lend>::Owned>
    where
        Self: 'static,
    {
        self.source.boxed().with_name(self.name)
    }
}

#[diagnostic::do_not_recommend]
impl<S: Replay> Replay for NamedSource<S> {
    type Position = S::Position;

    fn resume(&mut self, positions: Vec<S::Position>) -> Result<(), Cause> {
        self.source.resume(positions)
    }

    fn position(&self) -> Result<S::Position, Cause> {
        self.source.position()
    }

    fn acknowledge(&self, position: S::Position) -> Result<(), Cause> {
        self.source.acknowledge(position)
    }

    fn opens_to_check(&self) -> bool {
        self.source.opens_to_check()
    }

    fn record_hasher(&self) -> RecordHasher<<S::Batch as Lend>::Owned> {
        self.source.record_hasher()
    }
}
