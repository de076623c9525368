//! The aggregates that compare: `min`, `max`, `min_by_key` and `max_by_key`.

use std::cmp::Ordering;

use dataflow_core::codec::{Data, with_variant};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use serde::{Deserialize, Serialize};

use super::{Add, Aggregator, Kept, Look, Merge, Typed, typed};

/// Whether `new` is further towards `wanted` than `old`. A NaN loses to any number.
#[inline]
pub(crate) fn beats<V: PartialOrd>(new: &V, old: &V, wanted: Ordering) -> bool {
    let is_number = |value: &V| value.partial_cmp(value).is_some();
    new.partial_cmp(old).map_or_else(|| is_number(new) && !is_number(old), |order| order == wanted)
}

/// Which way an aggregate looks. As a type, it leaves one comparison in the loop.
pub trait Direction {
    /// How a better value compares with a worse one.
    const WANTED: Ordering;
}

/// Of `min` and `min_by_key`.
pub struct Least;

/// Of `max` and `max_by_key`.
pub struct Greatest;

impl Direction for Least {
    const WANTED: Ordering = Ordering::Less;
}

impl Direction for Greatest {
    const WANTED: Ordering = Ordering::Greater;
}

aggregate_type! {
    /// `min(f)` and `max(f)`.
    Extreme<D, V> {}
}

/// Makes an [`Extreme`].
pub fn min<B: Lend, V, F: FnMut(&B::Record<'_>, &Subtask) -> V>(_: Kind<B>, function: F) -> Extreme<Least, V, F> {
    Extreme { function: typed(function) }
}

/// Makes an [`Extreme`].
pub fn max<B: Lend, V, F: FnMut(&B::Record<'_>, &Subtask) -> V>(_: Kind<B>, function: F) -> Extreme<Greatest, V, F> {
    Extreme { function: typed(function) }
}

impl<D: Direction, V, F> Aggregator for Extreme<D, V, F> {
    type Acc = Kept<V>;
    type Value = V;

    #[inline]
    fn start(&mut self) -> Kept<V> {
        Kept(None)
    }

    #[inline]
    fn finish(&self, best: Kept<V>) -> Result<Option<V>, Cause> {
        Ok(best.0)
    }
}

impl<D: Direction, B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Look<B> for Extreme<D, V, F> {
    #[inline(always)]
    fn look(&mut self, best: &mut Kept<V>, record: &B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        let value = (self.function.0)(record, subtask);
        self.merge(best, Kept(Some(value)), subtask)
    }
}

adds_by_looking!([D, V, F] Extreme<D, V, F>);

impl<D: Direction, V: PartialOrd, F> Merge for Extreme<D, V, F> {
    #[inline(always)]
    fn merge(&mut self, Kept(best): &mut Kept<V>, Kept(later): Kept<V>, _: &Subtask) -> Result<(), Cause> {
        if later.as_ref().is_some_and(|new| best.as_ref().is_none_or(|old| beats(new, old, D::WANTED))) {
            *best = later;
        }
        Ok(())
    }
}

/// A record that is kept for its value.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "V: Data, T: Data")]
pub struct Ranked<V, T> {
    pub(super) value: V,
    /// Counts up as records come, and decides ties when accumulators are merged.
    pub(super) arrival: u64,
    #[serde(serialize_with = "with_variant")]
    pub(super) record: T,
}

impl<V: PartialOrd, T> Ranked<V, T> {
    pub(super) fn is_ahead_of(&self, other: &Self, wanted: Ordering) -> bool {
        beats(&self.value, &other.value, wanted)
            || (self.arrival < other.arrival && !beats(&other.value, &self.value, wanted))
    }
}

aggregate_type! {
    /// `min_by_key(f)` and `max_by_key(f)`.
    Best<D, V, T> { arrivals: u64 }
}

/// Makes a [`Best`].
pub fn min_by_key<B: Lend, V, F>(_: Kind<B>, function: F) -> Best<Least, V, B::Owned, F>
where
    F: FnMut(&B::Record<'_>, &Subtask) -> V,
{
    Best { function: typed(function), arrivals: 0 }
}

/// Makes a [`Best`].
pub fn max_by_key<B: Lend, V, F>(_: Kind<B>, function: F) -> Best<Greatest, V, B::Owned, F>
where
    F: FnMut(&B::Record<'_>, &Subtask) -> V,
{
    Best { function: typed(function), arrivals: 0 }
}

impl<D: Direction, V, T, F> Aggregator for Best<D, V, T, F> {
    type Acc = Option<Ranked<V, T>>;
    type Value = T;

    #[inline]
    fn start(&mut self) -> Self::Acc {
        None
    }

    #[inline]
    fn finish(&self, best: Self::Acc) -> Result<Option<T>, Cause> {
        Ok(best.map(|best| best.record))
    }

    const RESUMES: bool = true;

    fn resume(&mut self, best: &Self::Acc) {
        self.arrivals = best.iter().map(|ranked| ranked.arrival).fold(self.arrivals, u64::max);
    }
}

impl<D: Direction, B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Best<D, V, B::Owned, F> {
    #[inline]
    fn add(&mut self, best: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        let value = (self.function.0)(&record, subtask);
        if best.as_ref().is_none_or(|old| beats(&value, &old.value, D::WANTED)) {
            self.arrivals += 1;
            *best = Some(Ranked { value, arrival: self.arrivals, record: B::keep(record) });
        }
        Ok(())
    }
}

impl<D: Direction, V: PartialOrd, T, F> Merge for Best<D, V, T, F> {
    fn merge(&mut self, best: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Result<(), Cause> {
        if later.as_ref().is_some_and(|new| best.as_ref().is_none_or(|old| new.is_ahead_of(old, D::WANTED))) {
            *best = later;
        }
        Ok(())
    }

    fn adopt(&mut self, best: &mut Self::Acc) {
        self.arrivals += 1;
        if let Some(ranked) = best {
            ranked.arrival = self.arrivals;
        }
    }
}
