//! Timers that are named by their key and time, as users set them.

use std::cell::RefCell;
use std::hash::Hash;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder};
use dataflow_core::key::{Ahead, KeyHash};
use dataflow_core::time::TIME_IS_UP;

use crate::key::{HashedKey, Key, KeyRef};
use crate::keyed::KeyedState;
use crate::snapshot::{KeyedStore, SavedEntries, keys_collide};
use crate::wheel::{TimerId, TimerWheel};

/// At the end of the input every timer is due, those set by timers too. This many may be set then, and a hundred more
/// for each that was waiting.
const SET_AT_END: u64 = 1_000_000;

/// One subtask's timers of one kind, event-time or wall. A key has at most one timer for each time.
pub struct Timers<K> {
    /// Each timer's key and time. The rows never change their hashes, so the wheel needs no copy of a key.
    ids: KeyedState<(K, i64), TimerId>,
    /// An entry's hash leads to its row in `ids`, and its payload is the hash of its key alone.
    wheel: TimerWheel<KeyHash>,
    requests: TimerRequests,
    /// Once the input has ended, the count of timers past which they are taken to be setting one another for ever.
    last_allowed: Option<u64>,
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
        Self { ids: KeyedState::seeded(), wheel, requests, last_allowed: None }
    }
}

impl<K: Hash> Timers<K> {
    /// Sets a timer, and says whether it is new.
    #[inline]
    pub fn set(&mut self, key: impl KeyRef<K>, time: i64) -> bool {
        let hash = KeyHash::seeded(&(key.borrowed(), time));
        let is_new = self.ids.search(hash, |known, _| known.1 == time && key.is(&known.0)).is_none();
        if is_new {
            self.ids.insert_placed(hash, (key.to_key(), time), self.wheel.set(time, hash, key.key_hash()));
        }
        is_new
    }

    /// Deletes a timer, if there is one.
    #[inline]
    pub fn delete(&mut self, key: impl KeyRef<K>, time: i64) {
        let hash = KeyHash::seeded(&(key.borrowed(), time));
        if let Some(row) = self.ids.search(hash, |known, _| known.1 == time && key.is(&known.0)) {
            self.wheel.cancel(self.ids.remove_row(row).1);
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
        let Some(timer) = self.wheel.pop(now) else { return Ok(None) };
        if now >= TIME_IS_UP {
            self.check_end()?;
        }
        if let Some(ahead) = self.wheel.ahead() {
            self.ids.prefetch_to_remove(ahead);
        }
        let row = self.ids.search(timer.hash, |_, &id| id == timer.id).expect("a timer that waits has a row");
        Ok(Some((timer.time, timer.payload, self.ids.remove_row(row).0.0)))
    }

    #[cold]
    fn check_end(&mut self) -> Result<(), Cause> {
        let count = self.wheel.count();
        if count <= *self.last_allowed.get_or_insert(count + SET_AT_END + 100 * self.ids.len() as u64) {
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
        self.wheel.next_time()
    }
}

impl<K: Key + Data> KeyedStore for Timers<K> {
    type Key = K;
    /// The time, and a number that orders the timers of one time.
    type Saved = (i64, u64);

    fn save(&self, out: &mut Encoder) -> Result<(), Cause> {
        let order = self.wheel.order_of_setting();
        self.ids.in_memory().try_for_each(|((key, time), id)| out.put_pair(key, &(time, order[id.index()])))
    }

    fn load(&mut self, entries: SavedEntries<'_, K, (i64, u64)>) -> Result<(), Cause> {
        let mut timers = Vec::new();
        entries.for_each(|hash, key, order| {
            timers.push((order, hash, key));
            Ok(())
        })?;
        timers.sort_unstable_by_key(|&(order, ..)| order);
        let are_new = timers.into_iter().all(|((time, _), hash, key)| self.set(HashedKey(&key, hash, None), time));
        if are_new { Ok(()) } else { Err(keys_collide()) }
    }
}
