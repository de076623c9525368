//! Joins two keyed streams on the difference between their records' times.

use std::ops::{Bound, RangeBounds};

use dataflow_core::batch::Either;
use dataflow_core::codec::{Data, Encoder};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Span};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, SavedEntries, Stores};
use dataflow_state::{HashedKey, Key, KeyRef, KeyedState, TimerId, TimerWheel};

use crate::operator::{Context, Operator, Pair, Record, out_of_range};
use crate::time_map::TimeMap;

/// The least and the most by which a right record may come after a left one.
#[derive(Clone, Copy)]
struct Interval(i64, i64);

impl Interval {
    fn new<S: Copy + Into<Span>>(range: impl RangeBounds<S>) -> Result<Self, String> {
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

    /// Whether the times of the partners of a record at `time` fit in an `i64`.
    #[inline]
    fn fits(self, time: i64) -> bool {
        time.checked_add(self.0).and(time.checked_add(self.1)).is_some()
    }

    /// The watermark at which a record of this time can find no more partners.
    #[inline]
    fn expiry(self, time: i64) -> i64 {
        time.saturating_add(self.1.max(0))
    }
}

/// One subtask of an `interval_join`.
pub struct IntervalJoin<K, L: Lend, R: Lend> {
    /// From the side of a left record, and of a right one.
    intervals: [Interval; 2],
    keys: KeyedState<K, Waiting<L::Owned, R::Owned>>,
    timers: TimerWheel<K>,
}

/// One key's records.
struct Waiting<L, R> {
    left: TimeMap<L>,
    right: TimeMap<R>,
    /// When the first of them expires, and the timer that is set for then.
    expiry: i64,
    timer: TimerId,
}

/// Checks the range, and makes the subtasks.
pub fn interval_join<K, L: Lend, R: Lend, S: Copy + Into<Span>, Range: RangeBounds<S>>(
    _: Kind<Pair<L, R>>,
    range: Range,
) -> Result<impl Fn() -> IntervalJoin<K, L, R> + Copy, String> {
    let interval = Interval::new(range)?;
    let intervals = [interval, interval.mirrored()];
    Ok(move || IntervalJoin { intervals, keys: KeyedState::new(), timers: TimerWheel::default() })
}

impl<K, L: Lend, R: Lend> IntervalJoin<K, L, R> {
    #[inline(always)]
    fn interval_of<A, B>(&self, record: &Either<A, B>) -> Interval {
        self.intervals[usize::from(matches!(record, Either::Right(_)))]
    }
}

impl<'r, K: Key, L: Lend<Owned: Clone>, R: Lend<Owned: Clone>> Operator<K, Either<L::Record<'r>, R::Record<'r>>>
    for IntervalJoin<K, L, R>
{
    type Out = (L::Owned, R::Owned);

    /// Joins a record with those of the other side so far, and keeps it for those to come.
    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, Either<L::Record<'r>, R::Record<'r>>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let (time, interval) = (record.time(), self.interval_of(record.value()));
        if !interval.fits(time) {
            return Err(out_of_range(time));
        }
        let (hash, expiry) = (record.key().key_hash(), interval.expiry(time));
        let (_, key, waiting) = self.keys.entry(record.key(), || {
            let timer = self.timers.set(expiry, hash, record.key().to_key());
            Waiting { left: TimeMap::default(), right: TimeMap::default(), expiry, timer }
        });
        if expiry < waiting.expiry {
            self.timers.cancel(waiting.timer);
            (waiting.expiry, waiting.timer) = (expiry, self.timers.set(expiry, hash, key.clone()));
        }
        let (first, last) = (time + interval.0, time + interval.1);
        match Pair::<L, R>::keep(record.into_value()) {
            Either::Left(left) => {
                let pair = |other: i64, right: &R::Owned| ctx.emit_at((left.clone(), right.clone()), time.max(other));
                waiting.right.try_for_each(first, last, pair)?;
                waiting.left.insert(time, left);
            }
            Either::Right(right) => {
                let pair = |other: i64, left: &L::Owned| ctx.emit_at((left.clone(), right.clone()), time.max(other));
                waiting.left.try_for_each(first, last, pair)?;
                waiting.right.insert(time, right);
            }
        }
        Ok(())
    }

    /// Drops the records that can find no more partners.
    #[inline]
    fn on_watermark(&mut self, watermark: i64, _: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        while let Some(timer) = self.timers.pop(watermark) {
            let Some(row) = self.keys.find(HashedKey(&timer.payload, timer.hash, self.timers.ahead())) else {
                continue;
            };
            let (waiting, [of_left, of_right]) = (self.keys.at(row).1, self.intervals);
            waiting.left.drop_while(|time| of_left.expiry(time) <= watermark);
            waiting.right.drop_while(|time| of_right.expiry(time) <= watermark);
            match first_expiry(&waiting.left, &waiting.right, self.intervals) {
                Some(expiry) => {
                    (waiting.expiry, waiting.timer) = (expiry, self.timers.set(expiry, timer.hash, timer.payload))
                }
                None => _ = self.keys.remove_row(row),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn is_late(&mut self, record: &impl Record<K, Either<L::Record<'r>, R::Record<'r>>>, watermark: i64) -> bool {
        record.time() < watermark && self.interval_of(record.value()).fits(record.time())
    }

    fn keys(&self) -> usize {
        self.keys.len()
    }
}

#[inline]
fn first_expiry<L, R>(left: &TimeMap<L>, right: &TimeMap<R>, [of_left, of_right]: [Interval; 2]) -> Option<i64> {
    match (left.first_time().map(|time| of_left.expiry(time)), right.first_time().map(|time| of_right.expiry(time))) {
        (Some(left), Some(right)) => Some(left.min(right)),
        (left, right) => left.or(right),
    }
}

impl<K: Key + Data, L: Lend<Owned: Data>, R: Lend<Owned: Data>> Checkpointed for IntervalJoin<K, L, R> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

impl<K: Key + Data, L: Lend<Owned: Data>, R: Lend<Owned: Data>> KeyedStore for IntervalJoin<K, L, R> {
    type Key = K;
    type Saved = (TimeMap<L::Owned>, TimeMap<R::Owned>);

    fn settings(&self) -> String {
        let Interval(lower, upper) = self.intervals[0];
        format!(" from {lower} ms to {upper} ms")
    }

    fn save(&self, out: &mut Encoder) -> Result<(), Cause> {
        self.keys.iter().try_for_each(|(key, waiting)| out.put_pair(key, &(&waiting.left, &waiting.right)))
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (left, right)| {
            let Some(expiry) = first_expiry(&left, &right, self.intervals) else { return Ok(()) };
            let timer = self.timers.set(expiry, hash, key.clone());
            self.keys.load_new(hash, key, Waiting { left, right, expiry, timer }).map(drop)
        })
    }
}
