//! A list, whose items are named by their places.

use std::{fmt, iter};

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Exact};
use dataflow_core::key::KeyHash;
use dataflow_core::kind::never;

use super::{ByEntry, Drain, HAS_ENTRY, Named, Places, RowsOf};
use crate::key::Key;
use crate::keyed::KeyedState;
use crate::snapshot::{KeyedStore, SavedEntries, Tables};

/// A `#[state]` variable like a `VecDeque`, for a key whose list may not fit in memory.
///
/// Declare it as `#[state(name: ListState<T>)]`, with no initial value. It starts empty. Its items go to disk one by one,
/// and a checkpoint writes only those that have been used. Even reading takes `&mut self`, as it may fetch an item.
pub struct ListState<'s, T> {
    places: &'s mut Places,
    items: &'s mut dyn Named<u64, T>,
}

impl<T> ListState<'_, T> {
    /// How many items it has.
    pub fn len(&self) -> usize {
        self.places.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds an item at the end.
    pub fn push(&mut self, item: T) {
        self.items.insert_new(self.places.push(), item);
    }

    /// Takes out the last item.
    pub fn pop(&mut self) -> Option<T> {
        Some(self.items.remove(self.places.pop_back()?).expect(HAS_ENTRY))
    }

    /// Takes out the first item. The next one then has the index 0.
    pub fn pop_front(&mut self) -> Option<T> {
        Some(self.items.remove(self.places.pop_front()?).expect(HAS_ENTRY))
    }

    /// The item at `index`, if the list is so long.
    pub fn get(&mut self, index: usize) -> Option<&T> {
        self.get_mut(index).map(|item| &*item)
    }

    /// The item at `index`, if the list is so long, to change.
    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        (index < self.len()).then(|| self.items.get(self.places.first + index as u64).expect(HAS_ENTRY))
    }

    /// A copy of each item, from the first to the last. References could not outlast the fetching of the next item.
    pub fn iter(&mut self) -> impl DoubleEndedIterator<Item = T>
    where
        T: Clone,
    {
        (self.places.first..self.places.end).map(|place| self.items.get(place).expect(HAS_ENTRY).clone())
    }

    /// Takes out all items, from the first to the last.
    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        Drain(iter::from_fn(|| self.pop_front()))
    }

    /// Drops all items, one by one.
    pub fn clear(&mut self) {
        self.drain().for_each(drop);
    }
}

impl<T> Extend<T> for ListState<'_, T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.push(item));
    }
}

impl<T> fmt::Debug for ListState<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListState").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl<T> ByEntry for ListState<'_, T> {
    type Store<K> = Lists<K, T>;
}

/// The items of all keys.
pub struct Lists<K, T>(KeyedState<(K, u64), T>);

/// The items of one key.
pub struct ListOf<'s, K, T>(RowsOf<'s, K, u64, T>);

impl<K, T> Default for Lists<K, T> {
    fn default() -> Self {
        Self(KeyedState::new())
    }
}

impl<K: Key, T> Lists<K, T> {
    pub fn of<'s>(&'s mut self, key: &'s K) -> ListOf<'s, K, T> {
        ListOf(RowsOf::new(&mut self.0, key))
    }

    /// For the type checker, what a checkpoint must be able to save.
    pub fn entry(&self) -> T {
        never()
    }
}

impl<K: Key, T> ListOf<'_, K, T> {
    pub fn at<'s>(&'s mut self, places: &'s mut Places) -> ListState<'s, T> {
        ListState { places, items: &mut self.0 }
    }
}

impl<K: Key + Data, T: Data> KeyedStore for Lists<K, T> {
    type Key = K;
    /// An item with its place.
    type Saved = (u64, Exact<T>);

    fn settings(&self) -> String {
        " of a list".to_owned()
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add_entries(&mut self.0)
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|_, key, (place, Exact(item))| {
            let named = (key, place);
            self.0.load_new(KeyHash::of(&named), named, item).map(drop)
        })
    }
}
