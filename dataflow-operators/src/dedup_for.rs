//! `dedup_for`, which passes a key's record and then none of that key for a span.
//!
//! Records are judged as they come, so one may be earlier than a record that has passed. It is a duplicate if it is
//! less than the span from any that has, on either side.

use dataflow_core::codec::{Data, Exact};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Span};
use dataflow_state::snapshot::{AsItIs, Checkpointed, KeyedStore, SavedEntries, Stores, Tables};
use dataflow_state::{HashedKey, Key, KeyRef, KeyedState, TimeRange, TimerEntry, TimerWheel};
use serde::{Deserialize, Serialize};

use crate::operator::{Context, Operator, Record, StillKeyed, is_passed, still_keyed};
use crate::time_map::TimeMap;

/// One subtask of `dedup_for(span)`.
pub struct DedupFor<K, B> {
    span: i64,
    /// How far behind the watermark a record can still be judged. A record that is sent again has its old time, so on a
    /// timed stream this is a whole span. By the wall clock no record is behind.
    grace: Option<i64>,
    passed: KeyedState<K, Passed>,
    /// One for each key, to forget its times.
    timers: TimerWheel<K>,
    _input: Kind<B>,
}

/// The times of one key's records that have passed.
#[derive(Serialize, Deserialize)]
pub struct Passed {
    /// Nearly every record is judged by this one alone.
    latest: i64,
    earlier: TimeMap<()>,
}

impl Passed {
    /// Notes `time` unless it is less than `span` from another, and says whether it did.
    #[inline(always)]
    fn admit(&mut self, time: i64, span: i64) -> bool {
        let is_near = |other: i64| other.abs_diff(time) < span.unsigned_abs();
        if is_near(self.latest) {
            return false;
        }
        if time < self.latest && self.earlier.last_until(time.saturating_add(span - 1)).is_some_and(|it| is_near(it.0))
        {
            return false;
        }
        self.earlier.insert(time.min(self.latest), ());
        self.latest = time.max(self.latest);
        true
    }

    fn first(&self) -> i64 {
        self.earlier.first_time().unwrap_or(self.latest)
    }
}

/// Checks the span, and makes the subtasks.
pub fn dedup_for<K, B>(_: Kind<B>, span: Span, is_timed: bool) -> Result<impl Fn() -> DedupFor<K, B> + Copy, String> {
    let span = span.positive("its span")?;
    let grace = is_timed.then_some(span);
    Ok(move || DedupFor { span, grace, passed: KeyedState::new(), timers: TimerWheel::default(), _input: Kind::new() })
}

impl<K, B> DedupFor<K, B> {
    /// When a key may next be forgotten.
    pub fn next_expiry(&self) -> Option<i64> {
        self.timers.next_time()
    }

    /// How long after its time a record that has passed can matter.
    #[inline]
    fn memory(&self) -> i64 {
        self.span.saturating_add(self.grace.unwrap_or(0))
    }

    /// Forgets the times of a timer's key that can no longer matter.
    fn forget(&mut self, timer: TimerEntry<K>, watermark: i64)
    where
        K: Key,
    {
        let Some(row) = self.passed.find(HashedKey(&timer.payload, timer.hash, self.timers.ahead())) else { return };
        let (memory, passed) = (self.memory(), self.passed.at(row).1);
        let is_over = |time: i64| time.saturating_add(memory) <= watermark;
        if is_over(passed.latest) {
            self.passed.remove_row(row);
        } else {
            passed.earlier.drop_while(is_over);
            self.timers.set(passed.first().saturating_add(memory), timer.hash, timer.payload);
        }
    }
}

impl<'r, K: Key, B: Lend> Operator<K, B::Record<'r>> for DedupFor<K, B> {
    type Out = StillKeyed<K, B::Owned>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let (time, hash, memory, mut is_first) = (record.time(), record.key().key_hash(), self.memory(), false);
        let passed = self.passed.get_or_insert_with(record.key(), || {
            is_first = true;
            self.timers.set(time.saturating_add(memory), hash, record.key().to_key());
            Passed { latest: time, earlier: TimeMap::default() }
        });
        if !is_first && !passed.admit(time, self.span) {
            return Ok(());
        }
        let (key, ahead) = (record.key().to_key(), record.key().ahead());
        ctx.emit(still_keyed(B::keep(record.into_value()), key, hash, ahead))
    }

    #[inline(always)]
    fn on_watermark(&mut self, watermark: i64, _: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        while let Some(timer) = self.timers.pop(watermark) {
            self.forget(timer, watermark);
        }
        Ok(())
    }

    /// Such a record may be the duplicate of one that has been forgotten.
    #[inline(always)]
    fn is_late(&mut self, record: &impl Record<K, B::Record<'r>>, watermark: i64) -> bool {
        self.grace.is_some_and(|grace| is_passed(record.time().saturating_add(grace), watermark))
    }

    fn keys(&self) -> usize {
        self.passed.len()
    }
}

impl<K: Key + Data, B> Checkpointed for DedupFor<K, B> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

/// Only times are saved, so a job may resume with another span.
impl<K: Key + Data, B> KeyedStore for DedupFor<K, B> {
    type Key = K;
    type Saved = Exact<Passed>;

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add(AsItIs, TimeRange::ALL, &mut self.passed)?;
        tables.add_timers(&mut self.timers)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, Exact(passed)| {
            self.timers.set(passed.first().saturating_add(self.memory()), hash, key.clone());
            self.passed.load_new(hash, key, passed).map(drop)
        })
    }
}
