//! The forms in which a key is given to a store.

use std::borrow::Borrow;
use std::hash::Hash;

use dataflow_core::key::{Ahead, BorrowedKey, KeyHash};

/// A key as it is stored: any type that is `Hash + Eq + Clone`. The stored form of a `&str` key is `String`.
pub trait Key: Hash + Eq + Clone {}

impl<K: Hash + Eq + Clone> Key for K {}

/// A borrowed key, by which state and timers are found without a copy of it.
///
/// A plain reference is one: `&K`, or `&str` for `String` keys. The key of a record or a timer is a quicker one, since
/// it has been hashed already.
pub trait KeyRef<K>: Copy {
    /// A copy of the key.
    #[inline(always)]
    fn to_key(self) -> K {
        self.borrowed().to_owned()
    }

    #[doc(hidden)]
    type Borrowed: Hash + Eq + ToOwned<Owned = K> + ?Sized;

    #[doc(hidden)]
    fn borrowed(&self) -> &Self::Borrowed;

    #[doc(hidden)]
    #[inline(always)]
    fn known_hash(self) -> Option<KeyHash> {
        None
    }

    /// The hashes of keys that are soon to come, whose state can be fetched from memory meanwhile.
    #[doc(hidden)]
    #[inline(always)]
    fn ahead(self) -> Option<Ahead> {
        None
    }

    #[doc(hidden)]
    #[inline(always)]
    fn key_hash(self) -> KeyHash {
        match self.known_hash() {
            Some(hash) => hash,
            None => KeyHash::of(self.borrowed()),
        }
    }

    #[doc(hidden)]
    #[inline(always)]
    fn is(self, stored: &K) -> bool {
        #[inline(always)]
        fn is<Q: Eq + ToOwned + ?Sized>(key: &Q, stored: &Q::Owned) -> bool {
            stored.borrow() == key
        }
        is(self.borrowed(), stored)
    }
}

impl<Q: BorrowedKey + ?Sized> KeyRef<Q::Owned> for &Q {
    type Borrowed = Q;

    #[inline(always)]
    fn borrowed(&self) -> &Q {
        self
    }
}

/// A key with its hash, and perhaps the hashes of those that come after it.
pub struct HashedKey<'k, Q: ?Sized>(pub &'k Q, pub KeyHash, pub Option<Ahead>);

impl<Q: ?Sized> Clone for HashedKey<'_, Q> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Q: ?Sized> Copy for HashedKey<'_, Q> {}

impl<Q: BorrowedKey + ?Sized> KeyRef<Q::Owned> for HashedKey<'_, Q> {
    type Borrowed = Q;

    #[inline(always)]
    fn borrowed(&self) -> &Q {
        self.0
    }

    #[inline(always)]
    fn known_hash(self) -> Option<KeyHash> {
        Some(self.1)
    }

    #[inline(always)]
    fn ahead(self) -> Option<Ahead> {
        self.2
    }
}

/// Keeps a key that is a part of its record, for use after the record has moved.
pub struct KeyCopy<K>(Option<K>);

impl<K> Default for KeyCopy<K> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K> KeyCopy<K> {
    /// Copies `key` into the memory of the key before it.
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
