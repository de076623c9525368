//! A source of which each subtask makes its own share.

use dataflow_core::connector::RecordHasher;
use dataflow_core::{BoxSource, Cause, Intake, Opening, Polled, Reader, Replay, Source, Subtask};

use super::cursor::{Checks, Cursor, IteratorPosition};
use super::thread;

/// Each subtask reads the iterator that `make(subtask, parallelism)` gives it. If the iterator waits, add
/// [`blocking`](Generate::blocking).
///
/// With checkpoints, the iterators must give the same items in every run, as for [`elements`](crate::elements). The
/// shares stay those of the first run, and are dealt to whatever subtasks there are later.
pub fn generate<F, I>(make: F) -> Generate<F, I>
where
    F: Fn(usize, usize) -> I + Send + Sync,
    I: IntoIterator,
{
    Generate { make, shares: Vec::new(), checks: Checks::default() }
}

/// The source that [`generate`] makes.
pub struct Generate<F, I: IntoIterator> {
    make: F,
    shares: Vec<Cursor>,
    checks: Checks<I::Item>,
}

impl<F, I: IntoIterator> Generate<F, I> {
    /// As [`Elements::unchecked`](crate::Elements::unchecked).
    pub fn unchecked(mut self) -> Self {
        self.checks.is_waived = true;
        self
    }

    /// Runs each iterator on a thread of its own, where it may wait without stalling the job.
    pub fn blocking(self) -> GenerateBlocking<F, I> {
        GenerateBlocking(self)
    }

    /// The reader of a subtask, with a split for each of its shares.
    fn deal<'a, T: 'a>(
        &'a self,
        subtask: &Subtask,
        read: impl Fn(usize, &'a Cursor) -> Result<Reader<'a, Vec<T>>, Cause>,
    ) -> Result<Reader<'a, Vec<T>>, Cause> {
        let own = self.shares.iter().enumerate().skip(subtask.index()).step_by(subtask.parallelism());
        let splits = own.map(|(share, cursor)| Ok((format!("share {share}"), read(share, cursor)?)));
        Ok(Reader::of_splits(splits.collect::<Result<Vec<_>, Cause>>()?))
    }
}

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator> Source for Generate<F, I> {
    type Batch = Vec<I::Item>;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        if self.shares.is_empty() {
            self.shares.resize_with(opening.parallelism(), Cursor::default);
        }
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        self.deal(subtask, |share, cursor| {
            let mut items = (self.make)(share, self.shares.len()).into_iter();
            let mut rest = cursor.skip(&mut items, &self.checks, subtask)?.then_some(items);
            let mut record = cursor.recorder(&self.checks, subtask);
            Ok(Reader::polled(move |intake: &mut Intake<'_, Self::Batch>| {
                // The iterator moves to the stack, where its state can stay in registers. There is none if the job
                // stopped while it skipped.
                let Some(mut items) = rest.take() else { return Ok(Polled::Pending) };
                let (wanted, batch) = (intake.wanted(), intake.batch());
                batch.extend(items.by_ref().take(wanted));
                rest = Some(items);
                record(batch);
                Ok(if batch.len() < wanted { Polled::End } else { Polled::Records })
            }))
        })
    }

    fn boxed(self) -> BoxSource<I::Item>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator> Replay for Generate<F, I> {
    /// One for each share.
    type Position = Vec<IteratorPosition>;

    fn resume(&mut self, positions: Vec<Vec<IteratorPosition>>) -> Result<(), Cause> {
        let shares = positions.iter().map(Vec::len).max().unwrap_or(0);
        let resume = |share| Cursor::resume(positions.iter().filter_map(|position| position.get(share)));
        self.shares = (0..shares).map(resume).collect();
        Ok(())
    }

    fn position(&self) -> Result<Vec<IteratorPosition>, Cause> {
        Ok(self.shares.iter().map(Cursor::position).collect())
    }

    fn record_hasher(&self) -> RecordHasher<I::Item> {
        self.checks.hasher.clone()
    }
}

/// The source that [`Generate::blocking`] makes.
pub struct GenerateBlocking<F, I: IntoIterator>(Generate<F, I>);

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator<Item: Send>> Source for GenerateBlocking<F, I> {
    type Batch = Vec<I::Item>;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.0.open(opening)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let Generate { make, shares, checks } = &self.0;
        self.0.deal(subtask, |share, cursor| {
            Ok(thread::reader(move || make(share, shares.len()), cursor, checks, subtask))
        })
    }

    fn boxed(self) -> BoxSource<I::Item>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator<Item: Send>> Replay for GenerateBlocking<F, I> {
    type Position = Vec<IteratorPosition>;

    fn resume(&mut self, positions: Vec<Vec<IteratorPosition>>) -> Result<(), Cause> {
        self.0.resume(positions)
    }

    fn position(&self) -> Result<Vec<IteratorPosition>, Cause> {
        self.0.position()
    }

    fn record_hasher(&self) -> RecordHasher<I::Item> {
        self.0.record_hasher()
    }
}
