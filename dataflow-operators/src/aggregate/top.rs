//! `top`.

use std::cmp::Ordering::Greater;
use std::mem;

use dataflow_core::codec::Data;
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use serde::{Deserialize, Deserializer, Serialize};

use super::rank::{Ranked, beats};
use super::{Add, Aggregator, Merge, Typed, typed};

/// Up to this length, moving records aside for a new one is quicker than merging.
const SHORT: usize = 32;

/// The records that may still be among the best.
///
/// The first `sorted` of them are in order, highest first. A long ranking lets further candidates gather behind those
/// until they are as many as its length, and then sorts them in. So a record costs a logarithm of that length.
#[derive(Clone, Serialize)]
#[serde(transparent, bound = "V: Data, T: Data")]
pub struct Ranking<V, T> {
    records: Vec<Ranked<V, T>>,
    #[serde(skip)]
    sorted: usize,
}

impl<'de, V: Data + PartialOrd, T: Data> Deserialize<'de> for Ranking<V, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let records = Vec::<Ranked<V, T>>::deserialize(deserializer)?;
        let sorted = records.chunk_by(|first, next| !next.is_ahead_of(first, Greater)).next().map_or(0, <[_]>::len);
        Ok(Self { records, sorted })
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

impl<V: PartialOrd, T, F> Top<V, T, F> {
    /// Whether a record may be among the best, given whether it `is_ahead_of` another.
    #[inline(always)]
    fn is_candidate(&self, ranking: &Ranking<V, T>, is_ahead_of: impl FnOnce(&Ranked<V, T>) -> bool) -> bool {
        ranking.sorted < self.count || ranking.records.get(self.count.wrapping_sub(1)).is_some_and(is_ahead_of)
    }

    fn push(&self, ranking: &mut Ranking<V, T>, candidate: Ranked<V, T>) {
        ranking.records.push(candidate);
        if self.count <= SHORT || ranking.records.len() - ranking.sorted >= self.count {
            self.compact(ranking);
        }
    }
}

impl<V: PartialOrd, T, F> Aggregator for Top<V, T, F> {
    type Acc = Ranking<V, T>;
    type Value = Vec<T>;

    fn start(&mut self) -> Self::Acc {
        Ranking { records: Vec::new(), sorted: 0 }
    }

    fn finish(&self, mut ranking: Self::Acc) -> Result<Option<Vec<T>>, Cause> {
        self.compact(&mut ranking);
        Ok(Some(ranking.records.into_iter().map(|ranked| ranked.record).collect()))
    }

    fn settings(&self) -> String {
        format!(" {}", self.count)
    }

    const RESUMES: bool = true;

    fn resume(&mut self, ranking: &Self::Acc) {
        self.arrivals = ranking.records.iter().map(|ranked| ranked.arrival).fold(self.arrivals, u64::max);
    }

    fn compact(&self, Ranking { records, sorted }: &mut Self::Acc) {
        sort(records, *sorted);
        records.truncate(self.count);
        *sorted = records.len();
    }
}

impl<B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Top<V, B::Owned, F> {
    #[inline]
    fn add(&mut self, ranking: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        let value = (self.function.0)(&record, subtask);
        if self.is_candidate(ranking, |last| beats(&value, &last.value, Greater)) {
            std::hint::cold_path();
            self.arrivals += 1;
            self.push(ranking, Ranked { value, arrival: self.arrivals, record: B::keep(record) });
        }
        Ok(())
    }
}

impl<V: PartialOrd, T, F> Merge for Top<V, T, F> {
    fn merge(&mut self, ranking: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Result<(), Cause> {
        for new in later.records {
            if self.is_candidate(ranking, |last| new.is_ahead_of(last, Greater)) {
                self.push(ranking, new);
            }
        }
        Ok(())
    }

    /// The records all get one arrival. Their order then decides ties among them, since sorting is stable.
    fn adopt(&mut self, ranking: &mut Self::Acc) {
        self.compact(ranking);
        self.arrivals += 1;
        ranking.records.iter_mut().for_each(|ranked| ranked.arrival = self.arrivals);
    }
}

/// A stable merge sort of records whose first `sorted` are in order. The standard library's sorts may panic unless the
/// order is total, and these values are only `PartialOrd`.
fn sort<V: PartialOrd, T>(records: &mut Vec<Ranked<V, T>>, sorted: usize) {
    if records.len() - sorted <= SHORT {
        for next in sorted..records.len() {
            let place = records[..next].partition_point(|old| !records[next].is_ahead_of(old, Greater));
            records[place..=next].rotate_right(1);
        }
        return;
    }
    let mut later = records.split_off(sorted.max(records.len() / 2));
    sort(records, sorted);
    sort(&mut later, 0);
    let mut later = later.into_iter().peekable();
    for earlier in mem::replace(records, Vec::with_capacity(records.len() + later.len())) {
        records.extend(std::iter::from_fn(|| later.next_if(|new| new.is_ahead_of(&earlier, Greater))));
        records.push(earlier);
    }
    records.extend(later);
}
