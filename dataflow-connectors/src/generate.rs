//! A source of which each subtask makes its own share.

use std::marker::PhantomData;

use dataflow_core::{Cause, Opening, Reader, Replay, Source, Subtask};

use crate::taken::Taken;

/// Each subtask reads the iterator that `make(subtask, parallelism)` gives it. If the iterator waits, add
/// [`blocking`](Generate::blocking).
///
/// With checkpoints, the iterators must give the same items on every run. The shares stay those of the first run, and
/// are dealt to whatever subtasks there are later.
pub fn generate<F, I>(make: F) -> Generate<F, I>
where
    F: Fn(usize, usize) -> I + Send + Sync,
    I: IntoIterator,
{
    Generate { make, shares: Vec::new(), iterable: PhantomData }
}

/// The source that [`generate`] makes.
pub struct Generate<F, I> {
    make: F,
    shares: Vec<Taken>,
    iterable: PhantomData<fn() -> I>,
}

impl<F, I> Generate<F, I> {
    /// Runs each iterator on a thread of its own, where it may wait without stalling the job.
    pub fn blocking(self) -> GenerateBlocking<F, I> {
        GenerateBlocking(self)
    }

    /// The reader of a subtask, with a split for each of its shares.
    fn deal<'a, T: 'a>(
        &'a self,
        subtask: &Subtask,
        read: impl Fn(usize, &'a Taken) -> Result<Reader<'a, Vec<T>>, Cause>,
    ) -> Result<Reader<'a, Vec<T>>, Cause> {
        let own = self.shares.iter().enumerate().skip(subtask.index()).step_by(subtask.parallelism());
        let splits = own.map(|(share, taken)| Ok((format!("share {share}"), read(share, taken)?)));
        Ok(Reader::of_splits(splits.collect::<Result<Vec<_>, Cause>>()?))
    }
}

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator> Source for Generate<F, I> {
    type Batch = Vec<I::Item>;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        if self.shares.is_empty() {
            self.shares.resize_with(opening.parallelism(), Taken::default);
        }
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        self.deal(subtask, |share, taken| taken.polled((self.make)(share, self.shares.len())))
    }
}

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator> Replay for Generate<F, I> {
    /// For each share, how many of its items have been read.
    type Position = Vec<u64>;

    fn resume(&mut self, positions: Vec<Vec<u64>>) -> Result<(), Cause> {
        let shares = positions.iter().map(Vec::len).max().unwrap_or(0);
        // Only the process that read a share has moved on in it.
        let furthest = |share| positions.iter().filter_map(|position| position.get(share).copied()).max();
        self.shares = (0..shares).filter_map(furthest).map(Taken::new).collect();
        Ok(())
    }

    fn position(&self) -> Result<Vec<u64>, Cause> {
        Ok(self.shares.iter().map(Taken::get).collect())
    }
}

/// The source that [`Generate::blocking`] makes.
pub struct GenerateBlocking<F, I>(Generate<F, I>);

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator<Item: Send>> Source for GenerateBlocking<F, I> {
    type Batch = Vec<I::Item>;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.0.open(opening)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let Generate { make, shares, .. } = &self.0;
        self.0.deal(subtask, |share, taken| {
            Ok(Reader::blocking(subtask, move |feed| taken.emit_all(make(share, shares.len()), feed)))
        })
    }
}

impl<F: Fn(usize, usize) -> I + Send + Sync, I: IntoIterator<Item: Send>> Replay for GenerateBlocking<F, I> {
    type Position = Vec<u64>;

    fn resume(&mut self, positions: Vec<Vec<u64>>) -> Result<(), Cause> {
        self.0.resume(positions)
    }

    fn position(&self) -> Result<Vec<u64>, Cause> {
        self.0.position()
    }
}
