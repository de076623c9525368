//! `dedup` and `changes`, which drop the records that tell nothing new of their key.

use dataflow_core::codec::Data;
use serde::{Deserialize, Serialize};

use crate::aggregate::Kept;

/// What `dedup()` keeps for a key.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub struct Dedup {
    seen: bool,
}

/// The state of a key that has had no record.
pub fn dedup() -> Dedup {
    Dedup { seen: false }
}

impl Dedup {
    /// Whether this is the key's first record.
    #[inline]
    pub fn step<R>(&mut self, _record: &R) -> bool {
        !std::mem::replace(&mut self.seen, true)
    }
}

/// What `changes(f)` keeps for a key.
#[derive(Serialize, Deserialize)]
#[serde(transparent, bound = "V: Data")]
pub struct Changes<V> {
    last: Kept<V>,
}

/// The state of a key that has had no record.
pub fn changes<V>() -> Changes<V> {
    Changes { last: Kept(None) }
}

impl<V> Changes<V> {
    /// Whether `value` differs from that of the key's last record.
    #[inline]
    pub fn step<R>(&mut self, _record: &R, value: V) -> bool
    where
        V: PartialEq,
    {
        self.last.0.replace(value) != self.last.0
    }
}
