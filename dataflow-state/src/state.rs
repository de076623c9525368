//! `#[state]`: a value for each key, kept for ever or for a `#[ttl]`.

use std::borrow::Borrow;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::key::{Ahead, Key, KeyHash};
use dataflow_core::kind::Kind;
use dataflow_core::time::TIME_IS_UP;
use dataflow_core::{Cause, Span};

use crate::snapshot::{Checkpointed, Loading, SavedKey};
use crate::table::Table;
use crate::wheel::TimerWheel;

/// The state of one subtask's keys. [`Expiring`] has the same methods, so generated code is the same for both.
pub struct State<K, S>(Table<K, S>);

impl<K, S> State<K, S> {
    /// No keys yet.
    pub fn new(_: Kind<K>, _: Kind<S>) -> Self {
        Self(Table::default())
    }

    /// Starts fetching the state of a key that is soon to come.
    #[inline]
    pub fn prefetch(&self, ahead: Ahead) {
        self.0.prefetch(ahead);
    }

    /// The slot of a record's key, whose state is `init()` if it has none.
    #[inline(always)]
    pub fn slot<Q: Key<Owned = K> + ?Sized>(
        &mut self,
        hash: KeyHash,
        key: &Q,
        _time: i64,
        init: impl FnOnce() -> S,
    ) -> usize
    where
        K: Borrow<Q>,
    {
        self.0.slot(hash, key, init)
    }

    /// The slot of a timer's key, if it has state.
    pub fn find(&mut self, hash: KeyHash, key: &K, _time: i64) -> Option<usize>
    where
        K: Eq,
    {
        self.0.find(hash, key)
    }

    /// The key and the state in a slot.
    #[inline]
    pub fn at(&mut self, slot: usize) -> (&K, &mut S) {
        self.0.at(slot)
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.0.len()
    }

    /// Drops the state in a slot.
    pub fn clear(&mut self, slot: usize) {
        self.0.remove(slot);
    }

    /// Takes every key's state, at the end of the input.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, S)> {
        self.0.drain().map(|(_, key, state)| (key, state))
    }
}

impl<K: SavedKey, S: Data> Checkpointed for State<K, S> {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.0.iter().try_for_each(|entry| out.put(entry))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key, state| _ = self.0.insert(hash, key, state))
    }
}

/// State that is dropped some time after its key's last record.
pub struct Expiring<K, S> {
    table: Table<K, Aged<S>>,
    ttl: i64,
    due: TimerWheel<K>,
}

struct Aged<S> {
    state: S,
    expires: i64,
    /// The time of its reminder. Any other for the same key is left over from state that was cleared.
    reminder: i64,
}

impl Expiring<(), ()> {
    /// Checks a `#[ttl]`.
    pub fn ttl(span: Span) -> Result<i64, String> {
        span.positive("`ttl`")
    }
}

impl<K, S> Expiring<K, S> {
    /// No keys yet.
    pub fn new(_: Kind<K>, _: Kind<S>, ttl: i64) -> Self {
        Self { table: Table::default(), ttl, due: TimerWheel::default() }
    }

    /// See [`State::prefetch`].
    #[inline]
    pub fn prefetch(&self, ahead: Ahead) {
        self.table.prefetch(ahead);
    }

    /// See [`State::slot`]. The state now lasts until a `ttl` after `time`.
    #[inline]
    pub fn slot<Q: Key<Owned = K> + ?Sized>(
        &mut self,
        hash: KeyHash,
        key: &Q,
        time: i64,
        init: impl FnOnce() -> S,
    ) -> usize
    where
        K: Borrow<Q>,
    {
        let expires = time.saturating_add(self.ttl);
        let Some(slot) = self.table.find(hash, key) else {
            self.due.push(expires, hash, key.to_owned());
            return self.table.insert(hash, key.to_owned(), Aged { state: init(), expires, reminder: expires });
        };
        let aged = self.table.at(slot).1;
        // The watermark trails the records, so it must not be the only judge of what they see.
        if aged.expires <= time {
            aged.state = init();
        }
        aged.expires = aged.expires.max(expires);
        slot
    }

    /// See [`State::find`]. A timer sees the state as it was at its own `time`, however far the watermark has jumped.
    pub fn find(&mut self, hash: KeyHash, key: &K, time: i64) -> Option<usize>
    where
        K: Eq,
    {
        let slot = self.table.find(hash, key)?;
        if self.table.at(slot).1.expires < time {
            self.table.remove(slot);
            return None;
        }
        Some(slot)
    }

    /// See [`State::at`].
    #[inline]
    pub fn at(&mut self, slot: usize) -> (&K, &mut S) {
        let (key, aged) = self.table.at(slot);
        (key, &mut aged.state)
    }

    /// See [`State::keys`].
    pub fn keys(&self) -> usize {
        self.table.len()
    }

    /// See [`State::clear`].
    pub fn clear(&mut self, slot: usize) {
        self.table.remove(slot);
    }

    /// See [`State::drain`].
    pub fn drain(&mut self) -> impl Iterator<Item = (K, S)> {
        self.table.drain().map(|(_, key, aged)| (key, aged.state))
    }

    /// Drops the state that has expired by `now`. The end of the input is no time, and expires nothing.
    #[inline]
    pub fn expire(&mut self, now: i64)
    where
        K: Eq,
    {
        if now >= TIME_IS_UP {
            return;
        }
        while let Some(reminder) = self.due.pop(now) {
            self.due.ahead().into_iter().for_each(|ahead| self.table.prefetch(ahead));
            let Some(slot) = self.table.find(reminder.hash, &reminder.key) else { continue };
            let aged = self.table.at(slot).1;
            if aged.expires <= now {
                self.table.remove(slot);
            } else if aged.reminder == reminder.time {
                aged.reminder = aged.expires;
                self.due.push(aged.expires, reminder.hash, reminder.key);
            }
        }
    }

    /// When state may next expire.
    pub fn next_time(&self) -> Option<i64> {
        self.due.next_time()
    }
}

impl<K: SavedKey, S: Data> Checkpointed for Expiring<K, S> {
    fn settings(&self) -> String {
        " with a ttl".to_owned()
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.table.iter().try_for_each(|(key, aged)| out.put(&(key, (&aged.state, aged.expires))))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key: K, (state, expires)| {
            self.due.push(expires, hash, key.clone());
            self.table.insert(hash, key, Aged { state, expires, reminder: expires });
        })
    }
}

/// Keeps a key for `ctx.key()` after its record has moved, in an operator that has no state to keep it in.
pub struct KeyCopy<K>(Option<K>);

impl<K> KeyCopy<K> {
    /// No key yet.
    pub fn new(_: Kind<K>) -> Self {
        Self(None)
    }

    /// Copies `key` over the one before.
    #[inline]
    pub fn of<Q: ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q) -> &K {
        match &mut self.0 {
            Some(copy) => {
                key.clone_into(copy);
                copy
            }
            empty => empty.insert(key.to_owned()),
        }
    }
}
