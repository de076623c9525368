//! `#[state]` variables that are stored by entry, so that one key can have more of them than fit in memory.
//!
//! The key's row has only the variable's [`Places`]. The entries of all keys lie in the variable's own store, as rows
//! that are found by the key and a *name*: an item's place in a list, or an entry's key in a map. They go to disk and
//! into checkpoints as any rows do.
//!
//! For each call of a user's function, generated code joins the key, its places and the store into a [`ListState`] or a
//! [`MapState`]. When it drops a key's row, it has the store forget that key's entries.

mod list;
mod map;

use std::thread;

use dataflow_core::key::KeyHash;
use serde::{Deserialize, Serialize};

pub use self::list::ListState;
pub use self::map::MapState;
use crate::key::Key;
use crate::keyed::KeyedState;

/// The type of a variable that is stored by entry.
pub trait ByEntry {
    /// Holds the variable's entries for all keys of a subtask.
    type Store<K>: Default;
}

/// The places that one key's entries have. They are neighbours, and an empty variable has the default.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "SavedPlaces", into = "SavedPlaces")]
pub struct Places {
    first: u64,
    end: u64,
}

/// With a tag, so that a variable which was a `Vec` is not misread as this.
#[derive(Serialize, Deserialize)]
enum SavedPlaces {
    Places(u64, u64),
}

impl From<SavedPlaces> for Places {
    fn from(SavedPlaces::Places(first, end): SavedPlaces) -> Self {
        Self { first, end }
    }
}

impl From<Places> for SavedPlaces {
    fn from(Places { first, end }: Places) -> Self {
        Self::Places(first, end)
    }
}

impl Places {
    fn len(self) -> usize {
        (self.end - self.first) as usize
    }

    fn push(&mut self) -> u64 {
        self.end += 1;
        self.end - 1
    }

    fn pop_front(&mut self) -> Option<u64> {
        let Self { first, end } = *self;
        *self = if first + 1 < end { Self { first: first + 1, end } } else { Self::default() };
        (first < end).then_some(first)
    }

    fn pop_back(&mut self) -> Option<u64> {
        let Self { first, end } = *self;
        *self = if first + 1 < end { Self { first, end: end - 1 } } else { Self::default() };
        (first < end).then(|| end - 1)
    }
}

const HAS_ENTRY: &str = "each of a key's places has an entry";

/// One key's rows by their names. It hides the key's type, which users would otherwise have to write.
trait Named<Name, V> {
    fn get(&mut self, name: Name) -> Option<&mut V>;
    fn insert_new(&mut self, name: Name, value: V);
    fn remove(&mut self, name: Name) -> Option<V>;
}

struct RowsOf<'s, K, Name, V> {
    table: &'s mut KeyedState<(K, Name), V>,
    key: &'s K,
    /// What was last looked up. It spares each further lookup a copy of the key.
    wanted: Option<(K, Name)>,
}

impl<'s, K: Key, Name, V> RowsOf<'s, K, Name, V> {
    fn new(table: &'s mut KeyedState<(K, Name), V>, key: &'s K) -> Self {
        Self { table, key, wanted: None }
    }

    #[allow(clippy::type_complexity, reason = "these are the types of two fields")]
    fn look_for(&mut self, name: Name) -> (&mut KeyedState<(K, Name), V>, &(K, Name)) {
        let key = self.wanted.take().map_or_else(|| self.key.clone(), |(key, _)| key);
        (self.table, self.wanted.insert((key, name)))
    }
}

impl<K: Key, Name: Key, V> Named<Name, V> for RowsOf<'_, K, Name, V> {
    fn get(&mut self, name: Name) -> Option<&mut V> {
        let (table, wanted) = self.look_for(name);
        table.get_mut(wanted)
    }

    fn insert_new(&mut self, name: Name, value: V) {
        let named = (self.key.clone(), name);
        self.table.insert_new(KeyHash::of(&named), named, value);
    }

    fn remove(&mut self, name: Name) -> Option<V> {
        let (table, wanted) = self.look_for(name);
        table.remove(wanted)
    }
}

/// An iterator that takes out the rest when it is dropped, as `Vec::drain` does.
struct Drain<I: Iterator>(I);

impl<I: Iterator> Iterator for Drain<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.0.next()
    }
}

impl<I: Iterator> Drop for Drain<I> {
    fn drop(&mut self) {
        // If the disk has failed, a second failure would abort the process.
        if !thread::panicking() {
            self.0.by_ref().for_each(drop);
        }
    }
}
