//! The state of a join whose records expire: an `interval_join`, or a `join` under a `#[ttl]`.

use dataflow_core::batch::Either;
use dataflow_core::codec::{Data, Encoder};
use dataflow_core::{Cause, Lend};
use dataflow_state::snapshot::{KeyedStore, RowFormat, SavedEntries, Tables};
use dataflow_state::{HashedKey, Key, KeyRef, KeyedState, TimeRange, TimerId, TimerWheel};

use super::kind::JoinKind;
use super::sides::Sides;
use crate::operator::{Context, Pair, Record};

/// Which partners the records of one side have, in milliseconds after their own times.
#[derive(Clone, Copy)]
pub struct Reach {
    pub first: i64,
    pub last: i64,
    /// When the watermark is so far past a record, that can find no more partners.
    pub lifetime: i64,
}

impl Reach {
    #[inline]
    fn expiry(self, time: i64) -> i64 {
        time.saturating_add(self.lifetime)
    }
}

/// The waiting records of one subtask.
pub struct ExpiringJoin<K, L, R, J: JoinKind> {
    /// Of a left record, and of a right one.
    reaches: [Reach; 2],
    /// What a checkpoint says of the reaches.
    settings: String,
    keys: KeyedState<K, Waiting<L, R, J>>,
    timers: TimerWheel<K>,
}

/// One key's records.
struct Waiting<L, R, J: JoinKind> {
    sides: Sides<L, R, J>,
    /// When the first of them expires, and the timer that is set for then. The disk keeps neither.
    expiry: i64,
    timer: TimerId,
}

impl<K, L, R, J: JoinKind> ExpiringJoin<K, L, R, J> {
    pub fn new(reaches: [Reach; 2], settings: String) -> Self {
        Self { reaches, settings, keys: KeyedState::new(), timers: TimerWheel::default() }
    }

    #[inline(always)]
    pub fn reach_of<A, B>(&self, record: &Either<A, B>) -> Reach {
        self.reaches[usize::from(matches!(record, Either::Right(_)))]
    }

    pub fn next_expiry(&self) -> Option<i64> {
        self.timers.next_time()
    }

    pub fn keys(&self) -> usize {
        self.keys.len()
    }
}

impl<K: Key, L: Clone, R: Clone, J: JoinKind> ExpiringJoin<K, L, R, J> {
    /// Joins a record with those of the other side so far, and keeps it for those to come.
    #[inline(always)]
    pub fn add<'r, A: Lend<Owned = L>, B: Lend<Owned = R>>(
        &mut self,
        record: impl Record<K, Either<A::Record<'r>, B::Record<'r>>>,
        ctx: &mut impl Context<K, J::Out<L, R>>,
    ) -> Result<(), Cause> {
        let (time, reach) = (record.time(), self.reach_of(record.value()));
        let (hash, expiry) = (record.key().key_hash(), reach.expiry(time));
        let (_, key, waiting) = self.keys.entry(record.key(), || {
            let timer = self.timers.set(expiry, hash, record.key().to_key());
            Waiting { sides: Sides::default(), expiry, timer }
        });
        if waiting.timer == TimerId::UNKNOWN {
            waiting.expiry = first_expiry(&waiting.sides, self.reaches).unwrap_or(i64::MAX);
        }
        if expiry < waiting.expiry {
            self.timers.cancel(waiting.timer);
            (waiting.expiry, waiting.timer) = (expiry, self.timers.set(expiry, hash, key.clone()));
        }
        let partners = (time.saturating_add(reach.first), time.saturating_add(reach.last));
        waiting.sides.add(Pair::<A, B>::keep(record.into_value()), time, partners, |pair, time| ctx.emit_at(pair, time))
    }

    /// Drops the records that can find no more partners. One that is given alone is timed at its expiry.
    #[inline]
    pub fn expire(&mut self, watermark: i64, ctx: &mut impl Context<K, J::Out<L, R>>) -> Result<(), Cause> {
        while let Some(timer) = self.timers.pop(watermark) {
            let Some(row) = self.keys.find(HashedKey(&timer.payload, timer.hash, self.timers.ahead())) else {
                continue;
            };
            let (waiting, reaches) = (self.keys.at(row).1, self.reaches);
            if timer.is_replaced_by(waiting.timer) {
                continue;
            }
            // Results leave one timer at a time, so that their order does not depend on how the watermark jumps.
            let until = if J::IS_INNER { watermark } else { timer.time };
            let is_over = |side: usize, time| reaches[side].expiry(time) <= until;
            waiting.sides.release(is_over, |lone| ctx.emit_at(lone, until))?;
            match first_expiry(&waiting.sides, reaches) {
                Some(expiry) => {
                    (waiting.expiry, waiting.timer) = (expiry, self.timers.set(expiry, timer.hash, timer.payload))
                }
                None => _ = self.keys.remove_row(row),
            }
        }
        Ok(())
    }
}

#[inline]
fn first_expiry<L, R, J: JoinKind>(sides: &Sides<L, R, J>, [of_left, of_right]: [Reach; 2]) -> Option<i64> {
    let [left, right] = sides.first_times();
    match (left.map(|time| of_left.expiry(time)), right.map(|time| of_right.expiry(time))) {
        (Some(left), Some(right)) => Some(left.min(right)),
        (left, right) => left.or(right),
    }
}

struct SidesAlone;

impl<K: Key + Data, L: Data, R: Data, J: JoinKind> RowFormat<K, Waiting<L, R, J>> for SidesAlone {
    type Saved = Sides<L, R, J>;

    fn put(key: &K, waiting: &Waiting<L, R, J>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &waiting.sides)
    }

    fn take(_: Option<Waiting<L, R, J>>, sides: Self::Saved) -> Waiting<L, R, J> {
        Waiting { sides, expiry: i64::MAX, timer: TimerId::UNKNOWN }
    }
}

impl<K: Key + Data, L: Data, R: Data, J: JoinKind> KeyedStore for ExpiringJoin<K, L, R, J> {
    type Key = K;
    type Saved = Sides<L, R, J>;

    fn settings(&self) -> String {
        format!("{}{}", J::SETTINGS, self.settings)
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add(SidesAlone, TimeRange::ALL, &mut self.keys)?;
        tables.add_timers(&mut self.timers)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, sides| {
            let Some(expiry) = first_expiry(&sides, self.reaches) else { return Ok(()) };
            let timer = self.timers.set(expiry, hash, key.clone());
            self.keys.load_new(hash, key, Waiting { sides, expiry, timer }).map(drop)
        })
    }
}
