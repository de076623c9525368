//! The aggregates that compare: `min`, `max`, `min_by_key`, `max_by_key` and `top`.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use dataflow_core::error::Flow;
use dataflow_core::kind::Kind;
use dataflow_core::{Lend, Subtask};

use super::{Add, Aggregate, Kept, Merge, Typed, typed};

/// Whether `new` is further towards `wanted` than `old`. A NaN loses to any number.
#[inline]
fn beats<V: PartialOrd>(new: &V, old: &V, wanted: Ordering) -> bool {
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

impl<D: Direction, V, F> Aggregate for Extreme<D, V, F> {
    type Acc = Kept<V>;
    type Value = V;

    #[inline]
    fn start(&mut self) -> Kept<V> {
        Kept(None)
    }

    #[inline]
    fn finish(best: Kept<V>) -> Option<V> {
        best.0
    }
}

impl<D: Direction, B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Extreme<D, V, F> {
    #[inline]
    fn add(&mut self, best: &mut Kept<V>, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        let value = (self.function.0)(&record, subtask);
        self.merge(best, Kept(Some(value)), subtask)
    }
}

impl<D: Direction, V: PartialOrd, F> Merge for Extreme<D, V, F> {
    const ANY_ORDER: bool = true;

    #[inline]
    fn merge(&mut self, Kept(best): &mut Kept<V>, Kept(later): Kept<V>, _: &Subtask) -> Flow {
        if later.as_ref().is_some_and(|new| best.as_ref().is_none_or(|old| beats(new, old, D::WANTED))) {
            *best = later;
        }
        Ok(())
    }
}

/// A record that is kept for its value.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ranked<V, T> {
    value: V,
    /// When it came, which settles ties between parts.
    arrival: u64,
    record: T,
}

impl<V: PartialOrd, T> Ranked<V, T> {
    fn is_ahead_of(&self, other: &Self, wanted: Ordering) -> bool {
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

impl<D: Direction, V, T, F> Aggregate for Best<D, V, T, F> {
    type Acc = Option<Ranked<V, T>>;
    type Value = T;

    #[inline]
    fn start(&mut self) -> Self::Acc {
        None
    }

    #[inline]
    fn finish(best: Self::Acc) -> Option<T> {
        best.map(|best| best.record)
    }

    fn resume(&mut self, best: &Self::Acc) {
        self.arrivals = best.iter().map(|ranked| ranked.arrival).fold(self.arrivals, u64::max);
    }
}

impl<D: Direction, B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Best<D, V, B::Owned, F> {
    #[inline]
    fn add(&mut self, best: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        let value = (self.function.0)(&record, subtask);
        if best.as_ref().is_none_or(|old| beats(&value, &old.value, D::WANTED)) {
            self.arrivals += 1;
            *best = Some(Ranked { value, arrival: self.arrivals, record: B::keep(record) });
        }
        Ok(())
    }
}

impl<D: Direction, V: PartialOrd, T, F> Merge for Best<D, V, T, F> {
    fn merge(&mut self, best: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Flow {
        if later.as_ref().is_some_and(|new| best.as_ref().is_none_or(|old| new.is_ahead_of(old, D::WANTED))) {
            *best = later;
        }
        Ok(())
    }

    fn adopt(&mut self, part: &mut Self::Acc) {
        self.arrivals += 1;
        part.iter_mut().for_each(|ranked| ranked.arrival = self.arrivals);
    }
}

aggregate_type! {
    /// `top(n, f)`.
    Top<V, T> { count: usize, arrivals: u64 }
}

/// Makes a [`Top`].
pub fn top<B: Lend, V, F>(_: Kind<B>, count: usize, function: F) -> Top<V, B::Owned, F>
where
    F: FnMut(&B::Record<'_>, &Subtask) -> V,
{
    Top { function: typed(function), count, arrivals: 0 }
}

impl<V, T, F> Top<V, T, F> {
    fn insert(&self, ranking: &mut Vec<Ranked<V, T>>, place: usize, ranked: impl FnOnce() -> Ranked<V, T>) {
        if place < self.count {
            ranking.truncate(self.count - 1);
            ranking.insert(place, ranked());
        }
    }
}

impl<V, T, F> Aggregate for Top<V, T, F> {
    /// Highest first.
    type Acc = Vec<Ranked<V, T>>;
    type Value = Vec<T>;

    fn start(&mut self) -> Self::Acc {
        Vec::new()
    }

    fn finish(ranking: Self::Acc) -> Option<Vec<T>> {
        Some(ranking.into_iter().map(|ranked| ranked.record).collect())
    }

    fn settings(&self) -> String {
        format!(" {}", self.count)
    }

    fn resume(&mut self, ranking: &Self::Acc) {
        self.arrivals = ranking.iter().map(|ranked| ranked.arrival).fold(self.arrivals, u64::max);
    }
}

impl<B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Top<V, B::Owned, F> {
    #[inline]
    fn add(&mut self, ranking: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        let value = (self.function.0)(&record, subtask);
        let stays_ahead = |old: &Ranked<V, B::Owned>| !beats(&value, &old.value, Ordering::Greater);
        // Most records lose to the last of a full ranking, and need no search.
        if ranking.len() != self.count || !ranking.last().is_none_or(stays_ahead) {
            std::hint::cold_path();
            // A running `top` may have been saved at a greater length.
            ranking.truncate(self.count);
            let place = ranking.partition_point(stays_ahead);
            self.arrivals += 1;
            self.insert(ranking, place, || Ranked { value, arrival: self.arrivals, record: B::keep(record) });
        }
        Ok(())
    }
}

impl<V: PartialOrd, T, F> Merge for Top<V, T, F> {
    fn merge(&mut self, ranking: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Flow {
        for new in later {
            let place = ranking.partition_point(|old| !new.is_ahead_of(old, Ordering::Greater));
            self.insert(ranking, place, || new);
        }
        Ok(())
    }

    fn adopt(&mut self, part: &mut Self::Acc) {
        self.arrivals += 1;
        part.iter_mut().for_each(|ranked| ranked.arrival = self.arrivals);
    }
}
