//! Joins two keyed streams on the difference between their records' times.

use std::borrow::Borrow;
use std::ops::{Bound, RangeBounds};

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{Carried, Key, KeyHash, KeySelector};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Span, Subtask};
use dataflow_state::snapshot::{Checkpointed, Loading, SavedKey};
use dataflow_state::{Table, TimerWheel};

use super::few::Few;
use super::{KeyedRecord, Late, out_of_range};

/// The least and the most by which a right record may come after a left one.
#[derive(Clone, Copy)]
pub struct Interval(i64, i64);

impl Interval {
    /// Checks the range of an `interval_join`.
    pub fn new<S: Copy + Into<Span>>(range: impl RangeBounds<S>) -> Result<Self, String> {
        let inclusive = |bound: Bound<&S>, inwards: i64| match bound.map(|&span| span.into().as_millis()) {
            Bound::Included(millis) => Ok(millis),
            Bound::Excluded(millis) => Ok(millis.saturating_add(inwards)),
            Bound::Unbounded => Err("the interval needs both its ends, or no record could ever be dropped"),
        };
        match (inclusive(range.start_bound(), 1)?, inclusive(range.end_bound(), -1)?) {
            (lower, upper) if lower <= upper => Ok(Self(lower, upper)),
            (lower, upper) => Err(format!("the interval from {lower} ms to {upper} ms is empty")),
        }
    }

    /// The same from the right record's side.
    fn mirrored(self) -> Self {
        Self(self.1.saturating_neg(), self.0.saturating_neg())
    }

    /// The watermark at which a record of this time can find no more partners.
    fn expiry(self, time: i64) -> i64 {
        time.saturating_add(self.1.max(0))
    }
}

/// One subtask of an `interval_join`.
pub struct IntervalJoin<K, L, R> {
    interval: Interval,
    subtask: Subtask,
    watermark: i64,
    keys: Table<K, Waiting<L, R>>,
    /// For each side, a reminder to drop each of its records. A side's times mostly rise, so these seldom need sorting.
    due: [TimerWheel<()>; 2],
}

/// Records with their times, in the order of those.
type Side<T> = Few<(i64, T)>;

/// One key's records.
struct Waiting<L, R> {
    left: Side<L>,
    right: Side<R>,
    /// Reminders have no key. Where two keys have one hash, each reminder drops an expired record of either.
    hash: KeyHash,
}

impl<K: Clone + Eq, L, R> IntervalJoin<K, L, R> {
    /// No records yet.
    pub fn new(_: Kind<K>, interval: Interval, subtask: Subtask) -> Self {
        Self { interval, subtask, watermark: i64::MIN, keys: Table::default(), due: Default::default() }
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.keys.len()
    }

    /// Joins a left record with the right ones so far, and keeps it for those to come.
    #[inline]
    pub fn add_left<'r, B: Lend<Owned = L>, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'r, B, F>,
        time: i64,
        mut emit: impl FnMut((L, R), i64) -> Flow,
    ) -> Late<'r, B>
    where
        K: Borrow<F::Key>,
        L: Clone,
        R: Clone,
    {
        let interval = self.interval;
        let Some(waiting) = self.admit(selector.view(&record, &carried.key), &carried, time, (0, interval))? else {
            return Ok(Some(record));
        };
        let emit = |own: &L, other: &R, time| emit((own.clone(), other.clone()), time);
        join(&mut waiting.left, &waiting.right, (time, B::keep(record)), interval, emit).map(|()| None)
    }

    /// Joins a right record with the left ones so far, and keeps it for those to come.
    #[inline]
    pub fn add_right<'r, B: Lend<Owned = R>, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'r, B, F>,
        time: i64,
        mut emit: impl FnMut((L, R), i64) -> Flow,
    ) -> Late<'r, B>
    where
        K: Borrow<F::Key>,
        L: Clone,
        R: Clone,
    {
        let interval = self.interval.mirrored();
        let Some(waiting) = self.admit(selector.view(&record, &carried.key), &carried, time, (1, interval))? else {
            return Ok(Some(record));
        };
        let emit = |own: &R, other: &L, time| emit((other.clone(), own.clone()), time);
        join(&mut waiting.right, &waiting.left, (time, B::keep(record)), interval, emit).map(|()| None)
    }

    /// The state of a record's key, with a reminder to drop the record, unless it is late.
    #[inline]
    fn admit<Q: Key<Owned = K> + ?Sized, C>(
        &mut self,
        key: &Q,
        carried: &Carried<C>,
        time: i64,
        (side, interval): (usize, Interval),
    ) -> Result<Option<&mut Waiting<L, R>>, Halt>
    where
        K: Borrow<Q>,
    {
        time.checked_add(interval.0)
            .and(time.checked_add(interval.1))
            .ok_or_else(|| out_of_range(time, &self.subtask))?;
        if time < self.watermark {
            return Ok(None);
        }
        self.keys.prefetch(carried.ahead);
        let hash = carried.hash;
        let row = self.keys.slot(hash, key, || Waiting { left: Few::default(), right: Few::default(), hash });
        self.due[side].push(interval.expiry(time), hash, ());
        Ok(Some(self.keys.at(row).1))
    }

    /// Drops the records that can find no more partners.
    #[inline]
    pub fn advance(&mut self, watermark: i64) {
        self.watermark = watermark;
        for (side, interval) in [self.interval, self.interval.mirrored()].into_iter().enumerate() {
            while let Some(reminder) = self.due[side].pop(watermark) {
                self.due[side].ahead().into_iter().for_each(|ahead| self.keys.prefetch(ahead));
                let has_expired = |_: &K, waiting: &Waiting<L, R>| {
                    let is_due = |time| interval.expiry(time) <= watermark;
                    waiting.hash == reminder.hash && waiting.earliest(side).is_some_and(is_due)
                };
                let Some(row) = self.keys.search(reminder.hash, has_expired) else { continue };
                if !self.keys.at(row).1.drop_earliest(side) {
                    self.keys.remove(row);
                }
            }
        }
    }
}

impl<K: SavedKey, L: Data, R: Data> Checkpointed for IntervalJoin<K, L, R> {
    fn settings(&self) -> String {
        format!(" from {} ms to {} ms", self.interval.0, self.interval.1)
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.keys.iter().try_for_each(|(key, waiting)| out.put(&(key, (&waiting.left, &waiting.right))))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key, (left, right): (Side<L>, Side<R>)| {
            left.iter_from(0).for_each(|(time, _)| self.due[0].push(self.interval.expiry(*time), hash, ()));
            right.iter_from(0).for_each(|(time, _)| self.due[1].push(self.interval.mirrored().expiry(*time), hash, ()));
            self.keys.insert(hash, key, Waiting { left, right, hash });
        })
    }
}

impl<L, R> Waiting<L, R> {
    #[inline]
    fn earliest(&self, side: usize) -> Option<i64> {
        if side == 0 { self.left.get(0).map(|left| left.0) } else { self.right.get(0).map(|right| right.0) }
    }

    /// Says whether any record is left.
    #[inline]
    fn drop_earliest(&mut self, side: usize) -> bool {
        if side == 0 {
            self.left.remove(0);
        } else {
            self.right.remove(0);
        }
        !(self.left.is_empty() && self.right.is_empty())
    }
}

/// Gives `record` with each of `others` within `interval` of it, timed at the later of the two, then keeps it in `own`.
#[inline]
fn join<A, B>(
    own: &mut Side<A>,
    others: &Side<B>,
    (time, record): (i64, A),
    Interval(lower, upper): Interval,
    mut emit: impl FnMut(&A, &B, i64) -> Flow,
) -> Flow {
    let first = others.partition_point(|(other, _)| *other < time + lower);
    for (other_time, other) in others.iter_from(first).take_while(|(other, _)| *other <= time + upper) {
        emit(&record, other, time.max(*other_time))?;
    }
    own.insert(own.partition_point(|(known, _)| *known <= time), (time, record));
    Ok(())
}

/// Every left record of a window with every right one: the result of a `window_join`.
pub fn pairs<L: Clone, R: Clone>((left, right): (Vec<L>, Vec<R>), mut emit: impl FnMut((L, R)) -> Flow) -> Flow {
    left.iter().try_for_each(|left| right.iter().try_for_each(|right| emit((left.clone(), right.clone()))))
}
