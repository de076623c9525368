//! Timers that are named by their key and time, as users set them.
//!
//! They have two forms. While they fit in memory they are *small*: a wheel, and a table of the ids in that wheel. Neither
//! can lie on disk, since the wheel has no keys. When they outgrow their memory, they all move to the [`large`] form.
//!
//! A checkpoint saves the table of either form as it does any other, so it writes many timers while the job goes on.

mod large;

use std::cell::RefCell;
use std::hash::Hash;
use std::time::Instant;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder, Exact};
use dataflow_core::key::{Ahead, KeyHash};
use dataflow_core::time::TIME_IS_UP;
use serde::{Deserialize, Serialize};

use self::large::LargeTimers;
use crate::key::{HashedKey, Key, KeyRef};
use crate::keyed::KeyedState;
use crate::snapshot::{
    AnyTable, AsItIs, Destination, KeyedStore, SavedEntries, TableCut, Tables, by_entry, keys_collide,
};
use crate::wheel::{TimerEntry, TimerId, TimerWheel};

/// At the end of the input every timer is due, those set by timers too. This many may be set then, and a hundred more
/// for each that was waiting.
const SET_AT_END: u64 = 1_000_000;

/// So few timers stay small under any budget.
const FEW: usize = 16;

/// One subtask's timers of one kind, event-time or wall. A key has at most one timer for each time.
pub struct Timers<K> {
    /// Each timer's key and time. The rows never change their hashes, so the wheel needs no copy of a key.
    ids: KeyedState<(K, i64), Waiting>,
    /// An entry's hash leads to its row in `ids`, and its payload is the hash of its key alone.
    wheel: TimerWheel<KeyHash>,
    /// How many timers there may be in the small form. It is zero while they are large.
    most: usize,
    /// `Some` once a checkpointed job has listed them. It is empty while they are small.
    large: Option<Box<Large<K>>>,
    requests: TimerRequests,
    /// Once the input has ended, the count of timers past which they are taken to be setting one another for ever.
    last_allowed: Option<u64>,
}

/// The row of a small timer.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Waiting {
    /// Orders the timers of one time.
    number: u64,
    #[serde(skip, default = "unknown")]
    id: TimerId,
}

fn unknown() -> TimerId {
    TimerId::UNKNOWN
}

struct Large<K> {
    timers: LargeTimers<K>,
    /// What [`Timers::most`] is while they are small.
    most_if_small: usize,
    /// How many timers would surely fit in the memory that nobody has asked for.
    room: usize,
}

impl<K> Default for Large<K> {
    fn default() -> Self {
        Self { timers: LargeTimers::default(), most_if_small: usize::MAX, room: 0 }
    }
}

/// What a user's function has asked for, until it returns: times, each with whether to set or to delete its timer.
#[derive(Default)]
pub struct TimerRequests(RefCell<Vec<(i64, bool)>>);

impl TimerRequests {
    /// Notes a request.
    #[inline]
    pub fn push(&self, time: i64, set: bool) {
        self.0.borrow_mut().push((time, set));
    }
}

impl<K: Hash> Default for Timers<K> {
    fn default() -> Self {
        let (wheel, requests) = Default::default();
        Self { ids: KeyedState::seeded(), wheel, most: usize::MAX, large: None, requests, last_allowed: None }
    }
}

impl<K: Key> Timers<K> {
    /// Sets a timer, and says whether it is new.
    #[inline]
    pub fn set(&mut self, key: impl KeyRef<K>, time: i64) -> bool {
        self.set_numbered(key, time, None)
    }

    /// A timer from a checkpoint has its `number` already.
    #[inline(always)]
    fn set_numbered(&mut self, key: impl KeyRef<K>, time: i64, number: Option<u64>) -> bool {
        if self.ids.len() >= self.most {
            return self.enlarged().set(key.to_key(), time, number);
        }
        self.set_small(key, time, number)
    }

    #[inline(always)]
    fn set_small(&mut self, key: impl KeyRef<K>, time: i64, number: Option<u64>) -> bool {
        let hash = KeyHash::seeded(&(key.borrowed(), time));
        let is_new = self.ids.search(hash, |known, _| known.1 == time && key.is(&known.0)).is_none();
        if is_new {
            let waiting = match number {
                Some(number) => Waiting { id: self.wheel.restore(time, number, hash, key.key_hash()), number },
                None => Waiting { id: self.wheel.set(time, hash, key.key_hash()), number: self.wheel.count() },
            };
            let row = self.ids.insert_placed(hash, (key.to_key(), time), waiting);
            self.ids.mark_as_new(row);
        }
        is_new
    }

    /// Deletes a timer, if there is one.
    #[inline]
    pub fn delete(&mut self, key: impl KeyRef<K>, time: i64) {
        let hash = KeyHash::seeded(&(key.borrowed(), time));
        if let Some(row) = self.ids.search(hash, |known, _| known.1 == time && key.is(&known.0)) {
            self.wheel.cancel(self.ids.remove_row(row).1.id);
        } else if self.is_large() {
            self.enlarged().delete(key.to_key(), time);
        }
    }

    /// For the `ctx` of a user's function, which has only a shared reference.
    #[inline]
    pub fn requests(&self) -> &TimerRequests {
        &self.requests
    }

    /// Carries out what a function asked for while it ran for `key`.
    #[inline]
    pub fn commit(&mut self, key: impl KeyRef<K>) {
        // Moving a timer takes two requests, which then wait for memory side by side.
        if let [_, (time, _), ..] = self.requests.0.get_mut()[..]
            && self.ids.is_worth_prefetching()
        {
            self.ids.prefetch_slot(KeyHash::seeded(&(key.borrowed(), time)));
        }
        for index in 0..self.requests.0.get_mut().len() {
            match self.requests.0.get_mut()[index] {
                (time, true) => _ = self.set(key, time),
                (time, false) => self.delete(key, time),
            }
        }
        self.requests.0.get_mut().clear();
    }

    /// Takes the earliest timer, if it is due at `now`: its time, its key's hash, and its key.
    #[inline]
    pub fn pop(&mut self, now: i64) -> Result<Option<(i64, KeyHash, K)>, Cause> {
        if self.is_large() {
            return self.pop_large(now);
        }
        let Some(timer) = self.wheel.pop(now) else { return Ok(None) };
        if now >= TIME_IS_UP {
            self.check_end(self.wheel.count(), self.ids.len())?;
        }
        Ok(Some((timer.time, timer.payload, self.remove_small(&timer))))
    }

    /// Removes the row of a timer that has left the wheel, and gives its key.
    #[inline(always)]
    fn remove_small(&mut self, timer: &TimerEntry<KeyHash>) -> K {
        if let Some(ahead) = self.wheel.ahead() {
            self.ids.prefetch_to_remove(ahead);
        }
        let row =
            self.ids.search(timer.hash, |_, waiting| waiting.id == timer.id).expect("a timer that waits has a row");
        self.ids.remove_row(row).0.0
    }

    /// `count` timers have ever been set, and so many of them are `waiting`.
    #[cold]
    fn check_end(&mut self, count: u64, waiting: usize) -> Result<(), Cause> {
        if count <= *self.last_allowed.get_or_insert(count + SET_AT_END + 100 * waiting as u64) {
            return Ok(());
        }
        Err("its timers go on setting timers after the end of the input, when every timer is due at once; set the next \
             one only if `ctx.watermark() < i64::MAX`"
            .into())
    }

    /// Drops the timers that still wait at the end of the input. A checkpoint would otherwise keep them for a later run.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// The keys of timers that are soon to be due, to prefetch their state.
    #[inline]
    pub fn ahead(&self) -> Option<Ahead> {
        self.wheel.ahead_by(|timer| timer.payload)
    }

    /// When the next timer may be due.
    pub fn next_time(&self) -> Option<i64> {
        self.wheel.next_time().or_else(|| self.large.as_ref()?.timers.next_time())
    }
}

/// Changing between the two forms.
impl<K: Key> Timers<K> {
    #[inline(always)]
    fn is_large(&self) -> bool {
        self.most == 0
    }

    /// The large form, to which the timers move if they are small.
    #[cold]
    #[inline(never)]
    fn enlarged(&mut self) -> &mut LargeTimers<K> {
        let mut large = self.large.take().unwrap_or_default();
        if !self.is_large() {
            (self.most, large.room, large.timers.count) = (0, 0, self.wheel.count());
            self.ids.detach();
            while let Some(timer) = self.wheel.pop(i64::MAX) {
                large.timers.set(self.remove_small(&timer), timer.time, Some(timer.number));
            }
            (self.ids, self.wheel) = (KeyedState::seeded(), TimerWheel::default());
        }
        &mut self.large.insert(large).timers
    }

    #[cold]
    #[inline(never)]
    fn pop_large(&mut self, now: i64) -> Result<Option<(i64, KeyHash, K)>, Cause> {
        let Some(large) = self.large.as_deref_mut() else { return Ok(None) };
        let (count, waiting) = (large.timers.count, large.timers.numbers.len());
        if waiting <= large.room {
            self.shrink();
            return self.pop(now);
        }
        let Some((key, time)) = large.timers.pop(now) else { return Ok(None) };
        if now >= TIME_IS_UP {
            self.check_end(count, waiting)?;
        }
        Ok(Some((time, KeyHash::of(&key), key)))
    }

    /// Moves large timers back to the small form, which is several times quicker.
    fn shrink(&mut self) {
        let Some(mut large) = self.large.take() else { return };
        (self.most, self.wheel) = (large.most_if_small, TimerWheel::counting_from(large.timers.count));
        while let Some((key, time)) = large.timers.pop(i64::MAX) {
            self.set_small(&key, time, None);
        }
        // This gives up the table's tier.
        large.timers.numbers.drain().for_each(drop);
        self.large = Some(large);
    }
}

/// The small form, as the budget and the checkpoints see it.
impl<K: Key + Data> AnyTable for Timers<K> {
    fn measure(&mut self) {
        self.ids.measure_by(|timer, _, out| out.put(timer));
    }

    fn demand(&self) -> usize {
        self.ids.len() * self.bytes_of_a_timer()
    }

    fn fit(&mut self, allowance: usize, to: &Destination<'_>) -> Result<(), Cause> {
        let (bytes, is_large) = (self.bytes_of_a_timer(), self.is_large());
        let large = self.large.get_or_insert_default();
        large.most_if_small = (to.bytes_within_a_step(allowance) / bytes).max(FEW);
        // Keys may be longer than those that were measured, and changing forms often would be slow.
        large.room = if is_large { allowance / bytes / 4 } else { 0 };
        if !is_large {
            self.most = large.most_if_small;
            if self.ids.len() > (allowance / bytes).max(FEW) {
                // Both forms are in memory while the timers move.
                large.timers.numbers.stand_by::<AsItIs>(to.folder, to.node, allowance / 4);
                self.enlarged();
            }
        }
        self.ids.fit_without_evicting(allowance)
    }

    fn save(&mut self, out: &mut Encoder, to: &Destination<'_>) -> Result<Vec<TableCut>, Cause> {
        by_entry(&mut self.ids).save(out, to)
    }

    fn pay(&mut self, deadline: Option<Instant>) -> Result<bool, Cause> {
        by_entry(&mut self.ids).pay(deadline)
    }
}

impl<K> Timers<K> {
    fn bytes_of_a_timer(&self) -> usize {
        // The wheel's lists have room to grow.
        self.ids.row_bytes() + 2 * size_of::<TimerEntry<KeyHash>>()
    }
}

impl<K: Key + Data> KeyedStore for Timers<K> {
    type Key = K;
    /// The time, and a number that orders the timers of one time.
    type Saved = (i64, Exact<u64>);

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add_any(self)?;
        self.large.get_or_insert_default().timers.tables(tables)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (time, Exact(number))| {
            if self.set_numbered(HashedKey(&key, hash, None), time, Some(number)) {
                Ok(())
            } else {
                Err(keys_collide())
            }
        })
    }
}
