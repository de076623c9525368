//! A source made of a user's iterator.

use dataflow_core::connector::RecordHasher;
use dataflow_core::{BoxSource, Cause, Reader, Replay, Source, Subtask};

use super::cursor::{Checks, Cursor, IteratorPosition};
use super::thread;
use crate::function::TakeOnce;

/// The items of `iterable`, in order, from one subtask. The iterator may block.
///
/// With checkpoints, it must give the same items in every run. A run that resumes skips the items that were read, and
/// fails if they have changed.
pub fn elements<I: IntoIterator<Item: Send> + Send>(iterable: I) -> Elements<I> {
    Elements { iterable: TakeOnce::new(iterable), cursor: Cursor::default(), checks: Checks::default() }
}

/// The source that [`elements`] makes.
pub struct Elements<I: IntoIterator> {
    iterable: TakeOnce<I>,
    cursor: Cursor,
    checks: Checks<I::Item>,
}

impl<I: IntoIterator> Elements<I> {
    /// Promises that the items are the same in every run, so that a run which resumes skips them without comparing.
    /// This is for items that cannot be compared, or whose type has changed since the checkpoint.
    pub fn unchecked(mut self) -> Self {
        self.checks.is_waived = true;
        self
    }
}

impl<I: IntoIterator<Item: Send> + Send> Source for Elements<I> {
    type Batch = Vec<I::Item>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let iterable = self.iterable.take()?;
        Ok(thread::reader(|| iterable, &self.cursor, &self.checks, subtask))
    }

    fn boxed(self) -> BoxSource<I::Item>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

impl<I: IntoIterator<Item: Send> + Send> Replay for Elements<I> {
    type Position = IteratorPosition;

    fn resume(&mut self, positions: Vec<IteratorPosition>) -> Result<(), Cause> {
        self.cursor = Cursor::resume(positions.iter());
        Ok(())
    }

    fn position(&self) -> Result<IteratorPosition, Cause> {
        Ok(self.cursor.position())
    }

    fn record_hasher(&self) -> RecordHasher<I::Item> {
        self.checks.hasher.clone()
    }
}
