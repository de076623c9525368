//! Keys and their hashes.

mod batch;
mod selector;

use std::hash::BuildHasher;

pub use batch::Keyed;
pub use selector::*;

/// A key as it is looked up. `str` is stored as `String`, anything else as itself.
pub trait Key: std::hash::Hash + Eq + ToOwned<Owned: Eq> {}

impl<Q: std::hash::Hash + Eq + ToOwned<Owned: Eq> + ?Sized> Key for Q {}

/// A key's hash, computed once. It is the same on every thread and every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct KeyHash(u32);

impl KeyHash {
    /// The hash of `key`.
    #[inline]
    pub fn of(key: &(impl std::hash::Hash + ?Sized)) -> Self {
        Self(foldhash::fast::FixedState::default().hash_one(key) as u32)
    }

    /// Its bits.
    #[inline(always)]
    pub fn get(self) -> u32 {
        self.0
    }

    /// The subtask that owns the key.
    #[inline]
    pub fn owner(self, subtasks: usize) -> usize {
        ((u64::from(self.get()) * subtasks as u64) >> 32) as usize
    }
}

/// The hashes of two later records of a batch, whose state can be fetched from memory while this one is handled.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// Of the record whose state is to be fetched.
    pub soon: KeyHash,
    /// Of a record twice as far ahead, whose slot in the table is to be fetched.
    pub later: KeyHash,
}

/// What travels with a keyed record.
#[derive(Clone)]
pub struct Carried<K> {
    /// Of its key.
    pub hash: KeyHash,
    /// For prefetching.
    pub ahead: Ahead,
    /// The key if it was computed, and `()` if it is a part of the record.
    pub key: K,
}
