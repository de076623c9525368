//! A map, whose entries are named by their own keys.
//!
//! Rows on disk are in the order of their hashes, so one key's rows cannot be listed from there. Each entry therefore also
//! has a place, and a second table leads from places to names. Removing an entry moves the last one to its place.

use std::{fmt, iter};

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Exact};
use dataflow_core::key::KeyHash;
use dataflow_core::kind::never;

use super::{ByEntry, Drain, HAS_ENTRY, Named, Places, RowsOf};
use crate::key::Key;
use crate::keyed::KeyedState;
use crate::snapshot::{AsItIs, KeyedStore, SavedEntries, Tables};
use crate::windowed::TimeRange;

/// A value with its place.
type Placed<V> = (u64, Exact<V>);

/// A `#[state]` variable like a `HashMap`, for a key whose map may not fit in memory.
///
/// Declare it as `#[state(name: MapState<K, V>)]`, with no initial value. It starts empty. Its entries go to disk one by
/// one, and a checkpoint writes only those that have been used. Even reading takes `&mut self`, as it may fetch an entry.
///
/// Its entries are in the order in which they were inserted, except that removing one moves the last to its place.
pub struct MapState<'s, K, V> {
    places: &'s mut Places,
    values: &'s mut dyn Named<K, Placed<V>>,
    keys: &'s mut dyn Named<u64, K>,
}

impl<K, V> MapState<'_, K, V> {
    /// How many entries it has.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<K: Key, V> MapState<'_, K, V> {
    /// Whether `key` has a value. Here and below, a `String` key can be given as a `&str`.
    pub fn contains_key(&mut self, key: &(impl ToOwned<Owned = K> + ?Sized)) -> bool {
        self.get_mut(key).is_some()
    }

    /// The value of `key`, if it has one.
    pub fn get(&mut self, key: &(impl ToOwned<Owned = K> + ?Sized)) -> Option<&V> {
        self.get_mut(key).map(|value| &*value)
    }

    /// The value of `key`, if it has one, to change.
    pub fn get_mut(&mut self, key: &(impl ToOwned<Owned = K> + ?Sized)) -> Option<&mut V> {
        self.values.get(key.to_owned()).map(|(_, Exact(value))| value)
    }

    /// The value of `key`, which is `init()` if it had none.
    pub fn get_or_insert_with(&mut self, key: K, init: impl FnOnce() -> V) -> &mut V {
        if !self.contains_key(&key) {
            self.insert_new(key.clone(), init());
        }
        &mut self.values.get(key).expect(HAS_ENTRY).1.0
    }

    /// Gives `key` this value, and returns the one that it had.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        if let Some(known) = self.get_mut(&key) {
            return Some(std::mem::replace(known, value));
        }
        self.insert_new(key, value);
        None
    }

    fn insert_new(&mut self, key: K, value: V) {
        let place = self.places.push();
        self.keys.insert_new(place, key.clone());
        self.values.insert_new(key, (place, Exact(value)));
    }

    /// Takes out the value of `key`, if it has one.
    pub fn remove(&mut self, key: &(impl ToOwned<Owned = K> + ?Sized)) -> Option<V> {
        let (place, Exact(value)) = self.values.remove(key.to_owned())?;
        let last_place = self.places.pop_back().expect(HAS_ENTRY);
        let last = self.keys.remove(last_place).expect(HAS_ENTRY);
        if place != last_place {
            self.values.get(last.clone()).expect(HAS_ENTRY).0 = place;
            *self.keys.get(place).expect(HAS_ENTRY) = last;
        }
        Some(value)
    }

    fn at(&mut self, place: u64) -> (K, &mut V) {
        let key = self.keys.get(place).expect(HAS_ENTRY).clone();
        (key.clone(), &mut self.values.get(key).expect(HAS_ENTRY).1.0)
    }

    /// A copy of each entry. References could not outlast the fetching of the next entry.
    pub fn iter(&mut self) -> impl Iterator<Item = (K, V)>
    where
        V: Clone,
    {
        (self.places.first..self.places.end).map(|place| {
            let (key, value) = self.at(place);
            (key, value.clone())
        })
    }

    /// Keeps only the entries for which `is_wanted` is true.
    pub fn retain(&mut self, mut is_wanted: impl FnMut(&K, &mut V) -> bool) {
        for place in (self.places.first..self.places.end).rev() {
            let (key, value) = self.at(place);
            if !is_wanted(&key, value) {
                self.remove(&key);
            }
        }
    }

    /// Takes out all entries.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, V)> {
        Drain(iter::from_fn(|| {
            let key = self.keys.remove(self.places.pop_front()?).expect(HAS_ENTRY);
            let (_, Exact(value)) = self.values.remove(key.clone()).expect(HAS_ENTRY);
            Some((key, value))
        }))
    }

    /// Drops all entries, one by one.
    pub fn clear(&mut self) {
        self.drain().for_each(drop);
    }
}

impl<K: Key, V> Extend<(K, V)> for MapState<'_, K, V> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| _ = self.insert(key, value));
    }
}

impl<K, V> fmt::Debug for MapState<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MapState").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl<Name, V> ByEntry for MapState<'_, Name, V> {
    type Store<K> = Maps<K, Name, V>;
}

/// The entries of all keys.
pub struct Maps<K, Name, V> {
    values: KeyedState<(K, Name), Placed<V>>,
    /// It follows from the values, and so is not saved.
    names: KeyedState<(K, u64), Name>,
}

/// The entries of one key.
pub struct MapOf<'s, K, Name, V> {
    values: RowsOf<'s, K, Name, Placed<V>>,
    names: RowsOf<'s, K, u64, Name>,
}

impl<K, Name, V> Default for Maps<K, Name, V> {
    fn default() -> Self {
        Self { values: KeyedState::new(), names: KeyedState::new() }
    }
}

impl<K: Key, Name, V> Maps<K, Name, V> {
    pub fn of<'s>(&'s mut self, key: &'s K) -> MapOf<'s, K, Name, V> {
        MapOf { values: RowsOf::new(&mut self.values, key), names: RowsOf::new(&mut self.names, key) }
    }

    /// For the type checker, what a checkpoint must be able to save.
    pub fn entry(&self) -> (Name, V) {
        never()
    }
}

impl<K: Key, Name: Key, V> MapOf<'_, K, Name, V> {
    pub fn at<'s>(&'s mut self, places: &'s mut Places) -> MapState<'s, Name, V> {
        MapState { places, values: &mut self.values, keys: &mut self.names }
    }
}

impl<K: Key + Data, Name: Key + Data, V: Data> KeyedStore for Maps<K, Name, V> {
    type Key = K;
    type Saved = (Name, Exact<Placed<V>>);

    fn settings(&self) -> String {
        " of a map".to_owned()
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add_entries(&mut self.values)?;
        tables.add_unsaved(AsItIs, TimeRange::ALL, &mut self.names)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|_, key, (name, Exact(placed))| {
            let (by_place, by_name) = ((key.clone(), placed.0), (key, name.clone()));
            self.values.load_new(KeyHash::of(&by_name), by_name, placed)?;
            self.names.load_new(KeyHash::of(&by_place), by_place, name).map(drop)
        })
    }
}
