//! Keyed state under a `#[ttl]`.

use std::hash::Hash;
use std::ops::RangeBounds;

use dataflow_core::codec::{Data, Encoder, Exact, ExactRef};
use dataflow_core::time::TIME_IS_UP;
use dataflow_core::{Cause, Span};

use crate::key::{HashedKey, Key, KeyRef};
use crate::keyed::{KeyedState, Row};
use crate::snapshot::{KeyedStore, RowFormat, SavedEntries, Tables};
use crate::wheel::{TimerId, TimerWheel};
use crate::windowed::TimeRange;

/// Checks a `#[ttl]`, and gives it in milliseconds.
pub fn check_ttl(span: Span) -> Result<i64, String> {
    span.positive("`ttl`")
}

/// A [`KeyedState`] whose values are dropped some time after their key's last record.
pub struct ExpiringState<K, V> {
    values: KeyedState<K, Aged<V>>,
    ttl: i64,
    timers: TimerWheel<K>,
}

struct Aged<V> {
    value: V,
    expires: i64,
    /// It is due no later than `expires`. Setting it again when it fires costs less than moving it for every record.
    timer: TimerId,
}

impl<K: Hash, V> ExpiringState<K, V> {
    /// No keys yet.
    pub fn new(ttl: i64) -> Self {
        Self { values: KeyedState::new(), ttl, timers: TimerWheel::default() }
    }

    /// The entry of a record's key, whose value is `init()` if it has none. It now lasts until a `ttl` after `time`.
    #[inline(always)]
    pub fn entry(&mut self, key: impl KeyRef<K>, time: i64, init: impl FnOnce() -> V) -> (Row, &K, &mut V) {
        let expires = time.saturating_add(self.ttl);
        let row = match self.values.find(key) {
            Some(row) => {
                let aged = self.values.at(row).1;
                // The watermark trails the records, so it must not be the only judge of what they see.
                if aged.expires <= time {
                    aged.value = init();
                }
                aged.expires = aged.expires.max(expires);
                row
            }
            None => {
                let (value, timer) = (init(), self.timers.set(expires, key.key_hash(), key.to_key()));
                self.values.insert_new(key.key_hash(), key.to_key(), Aged { value, expires, timer })
            }
        };
        let (key, value) = self.at(row);
        (row, key, value)
    }

    /// As [`entry`](Self::entry), but it gives a key that has no value none.
    #[inline]
    pub fn renew(&mut self, key: impl KeyRef<K>, time: i64) -> Option<&mut V> {
        let row = self.find(key, time.saturating_add(1))?;
        let aged = self.values.at(row).1;
        aged.expires = aged.expires.max(time.saturating_add(self.ttl));
        Some(&mut aged.value)
    }

    /// The row of a timer's key. A timer sees the state as it was at its own `time`, however far the watermark has
    /// jumped.
    pub fn find(&mut self, key: impl KeyRef<K>, time: i64) -> Option<Row> {
        let row = self.values.find(key)?;
        if self.values.at(row).1.expires < time {
            self.remove_row(row);
            return None;
        }
        Some(row)
    }

    /// Takes out the key's entry if it expires at one of `times`, for an owner that must see each value which is dropped.
    pub fn remove_expired(&mut self, key: impl KeyRef<K>, times: impl RangeBounds<i64>) -> Option<(K, V)> {
        let row = self.values.find(key)?;
        times.contains(&self.values.at(row).1.expires).then(|| self.remove_row(row))
    }

    /// The entry in a row.
    #[inline]
    pub fn at(&mut self, row: Row) -> (&K, &mut V) {
        let (key, aged) = self.values.at(row);
        (key, &mut aged.value)
    }

    /// How many keys have a value.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Takes out the entry in a row.
    pub fn remove_row(&mut self, row: Row) -> (K, V) {
        let (key, aged) = self.values.remove_row(row);
        self.timers.cancel(aged.timer);
        (key, aged.value)
    }

    /// Takes out every key with its value.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, V)> {
        self.timers = TimerWheel::default();
        self.values.drain().map(|(key, aged)| (key, aged.value))
    }

    /// Drops the values that have expired by `now`. The end of the input is no time, and expires nothing.
    #[inline]
    pub fn expire(&mut self, now: i64)
    where
        K: Key,
    {
        while self.pop_expired(now).is_some() {}
    }

    /// Takes out one of the entries that [`expire`](Self::expire) would drop.
    #[inline(always)]
    pub fn pop_expired(&mut self, now: i64) -> Option<(K, V)>
    where
        K: Key,
    {
        if now >= TIME_IS_UP {
            return None;
        }
        while let Some(timer) = self.timers.pop(now) {
            let key = HashedKey(&timer.payload, timer.hash, self.timers.ahead());
            let Some(row) = self.values.find(key) else { continue };
            let aged = self.values.at(row).1;
            if timer.is_replaced_by(aged.timer) {
            } else if aged.expires <= now {
                let (key, aged) = self.values.remove_row(row);
                return Some((key, aged.value));
            } else {
                aged.timer = self.timers.set(aged.expires, timer.hash, timer.payload);
            }
        }
        None
    }

    /// When a value may next expire.
    pub fn next_expiry(&self) -> Option<i64> {
        self.timers.next_time()
    }
}

struct WithExpiry;

impl<K: Key + Data, V: Data> RowFormat<K, Aged<V>> for WithExpiry {
    type Saved = (Exact<V>, i64);

    fn put(key: &K, aged: &Aged<V>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &(ExactRef(&aged.value), aged.expires))
    }

    fn take(_: Option<Aged<V>>, (Exact(value), expires): Self::Saved) -> Aged<V> {
        Aged { value, expires, timer: TimerId::UNKNOWN }
    }
}

impl<K: Key + Data, V: Data> KeyedStore for ExpiringState<K, V> {
    type Key = K;
    type Saved = (Exact<V>, i64);

    fn settings(&self) -> String {
        " with a ttl".to_owned()
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add(WithExpiry, TimeRange::ALL, &mut self.values)?;
        tables.add_timers(&mut self.timers)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (Exact(value), expires)| {
            let timer = self.timers.set(expires, hash, key.clone());
            self.values.load_new(hash, key, Aged { value, expires, timer }).map(drop)
        })
    }
}
