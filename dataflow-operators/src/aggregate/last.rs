//! `last`.

use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};

use super::{Add, Aggregator, Merge, Ranked, Typed, typed};

aggregate_type! {
    /// `last()`.
    Last<T> { arrivals: u64 }
}

/// Makes a [`Last`].
pub fn last<B: Lend>(_: Kind<B>) -> Last<B::Owned, ()> {
    Last { function: typed(()), arrivals: 0 }
}

impl<T> Aggregator for Last<T, ()> {
    /// Sessions and panes merge in the order of their times, so only the count of arrivals says which record came last.
    type Acc = Option<Ranked<(), T>>;
    type Value = T;

    #[inline]
    fn start(&mut self) -> Self::Acc {
        None
    }

    #[inline]
    fn finish(&self, last: Self::Acc) -> Result<Option<T>, Cause> {
        Ok(last.map(|last| last.record))
    }

    const RESUMES: bool = true;

    fn resume(&mut self, last: &Self::Acc) {
        self.arrivals = last.iter().map(|last| last.arrival).fold(self.arrivals, u64::max);
    }
}

impl<B: Lend> Add<B> for Last<B::Owned, ()> {
    #[inline]
    fn add(&mut self, last: &mut Self::Acc, record: B::Record<'_>, _: &Subtask) -> Result<(), Cause> {
        self.arrivals += 1;
        *last = Some(Ranked { value: self.function.0, arrival: self.arrivals, record: B::keep(record) });
        Ok(())
    }
}

impl<T> Merge for Last<T, ()> {
    #[inline]
    fn merge(&mut self, last: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Result<(), Cause> {
        if later.as_ref().is_some_and(|new| last.as_ref().is_none_or(|old| old.arrival <= new.arrival)) {
            *last = later;
        }
        Ok(())
    }

    fn adopt(&mut self, last: &mut Self::Acc) {
        self.arrivals += 1;
        if let Some(last) = last {
            last.arrival = self.arrivals;
        }
    }
}
