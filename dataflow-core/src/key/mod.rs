//! Keys and their hashes.

mod batch;
mod parts;
mod scatter;
mod selector;
mod switched;

use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use foldhash::SharedSeed;
use foldhash::quality::SeedableRandomState;

pub use batch::Keyed;
pub use parts::{ByParts, KeyParts, KeyUser, key_parts_2, key_parts_3, key_parts_4};
pub use selector::*;
pub use switched::Switched;

/// A key as it is looked up. `str` is stored as `String`, anything else as itself.
pub trait BorrowedKey: Hash + Eq + ToOwned<Owned: Hash + Eq> {}

impl<Q: Hash + Eq + ToOwned<Owned: Hash + Eq> + ?Sized> BorrowedKey for Q {}

/// A key's hash, computed once. It is the same on every thread and every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct KeyHash(u32);

impl KeyHash {
    /// The hash of `key`.
    #[inline(always)]
    #[allow(clippy::manual_hash_one, reason = "that is not always inlined, and a key's parts then take virtual calls")]
    pub fn of(key: &(impl Hash + ?Sized)) -> Self {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        key.hash(&mut hasher);
        Self(hasher.finish() as u32)
    }

    /// Another hash of `key`, whose seeds are drawn anew in each process, so that nobody can choose keys that collide.
    /// It is for placing keys in a table, and never for routing.
    #[inline]
    pub fn seeded(key: &(impl Hash + ?Sized)) -> Self {
        static SEEDS: LazyLock<(u64, SharedSeed)> = LazyLock::new(|| {
            let random = RandomState::new();
            (random.hash_one(0), SharedSeed::from_u64(random.hash_one(1)))
        });
        let (seed, shared) = &*SEEDS;
        Self(SeedableRandomState::with_seed(*seed, shared).hash_one(key) as u32)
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

/// The hashes of three later records of a batch, whose state can be fetched from memory while this one is handled.
#[derive(Clone, Copy, Debug)]
pub struct Ahead {
    /// Of a record whose state has been fetched, and whose state's strings are to be fetched.
    pub sooner: KeyHash,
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
