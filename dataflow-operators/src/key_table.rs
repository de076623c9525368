//! A value for each key, for a word that may or may not have a `#[ttl]`.

use dataflow_core::Cause;
use dataflow_core::codec::Data;
use dataflow_state::snapshot::Stores;
use dataflow_state::{ExpiringState, Key, KeyRef, KeyedState};

/// Under a `#[ttl]`, a key is forgotten that long after its last record. Times matter only then.
#[allow(clippy::large_enum_variant, reason = "an operator has one, and a box would slow each lookup")]
pub enum KeyTable<K, V> {
    Lasting(KeyedState<K, V>),
    Expiring(ExpiringState<K, V>),
}

impl<K: Key, V> KeyTable<K, V> {
    pub fn new(ttl: Option<i64>) -> Self {
        ttl.map_or_else(|| Self::Lasting(KeyedState::new()), |ttl| Self::Expiring(ExpiringState::new(ttl)))
    }

    /// The value for a record at `time`, if its key has one.
    ///
    /// Each arm asks for the key itself. One that they shared would lie in memory for the call in the second, and
    /// the first would take twice as long.
    #[inline(always)]
    pub fn find<R: KeyRef<K>>(&mut self, key: impl Fn() -> R, time: i64) -> Option<&mut V> {
        match self {
            Self::Lasting(values) => values.get_mut(key()),
            Self::Expiring(values) => values.renew(key(), time),
        }
    }

    /// The key and the value for a record at `time`. The value is `init()` if the key had none.
    #[inline(always)]
    pub fn entry(&mut self, key: impl KeyRef<K>, time: i64, init: impl FnOnce() -> V) -> (&K, &mut V) {
        let (_, key, value) = match self {
            Self::Lasting(values) => values.entry(key, init),
            Self::Expiring(values) => values.entry(key, time, init),
        };
        (key, value)
    }

    /// Forgets the keys that have expired by `now`.
    #[inline]
    pub fn expire(&mut self, now: i64) {
        if let Self::Expiring(values) = self {
            values.expire(now);
        }
    }

    /// When a key may next be forgotten.
    pub fn next_expiry(&self) -> Option<i64> {
        if let Self::Expiring(values) = self { values.next_expiry() } else { None }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Lasting(values) => values.len(),
            Self::Expiring(values) => values.len(),
        }
    }

    /// Lists it as a store that holds `what`.
    pub fn list(&mut self, what: &str, stores: &mut Stores<'_>) -> Result<(), Cause>
    where
        K: Data,
        V: Data,
    {
        match self {
            Self::Lasting(values) => stores.add_as(what, values),
            Self::Expiring(values) => stores.add_as(what, values),
        }
    }
}
