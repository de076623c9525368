//! A table of keys for each stretch of time. Finding what is due then never visits a key that has nothing due.

use std::collections::BTreeMap;
use std::mem;

use crate::operator::{Hash, Table};

/// How many stretches are found without a search. Records cluster around the present.
const CACHED: usize = 8;

pub(super) struct Panes<K, V> {
    /// From a stretch's start to its place in `tables`.
    by_start: BTreeMap<i64, usize>,
    /// The least key of `by_start`, which is asked for at every watermark.
    first: Option<i64>,
    tables: Vec<Table<K, V>>,
    /// The places in `tables` that no stretch has. Their tables are empty, but may have memory to reuse.
    free: Vec<usize>,
    cache: [Option<(i64, usize)>; CACHED],
    latest: usize,
}

impl<K, V> Default for Panes<K, V> {
    fn default() -> Self {
        let (tables, free) = (Vec::new(), Vec::new());
        Self { by_start: BTreeMap::new(), first: None, tables, free, cache: [None; CACHED], latest: 0 }
    }
}

impl<K, V> Panes<K, V> {
    /// The table of the stretch with this start, which is made if need be. `number` tells it from its neighbours.
    #[inline]
    pub fn table(&mut self, start: i64, number: i64) -> &mut Table<K, V> {
        let line = number as usize % CACHED;
        self.latest = match self.cache[line] {
            Some((cached, place)) if cached == start => place,
            _ => self.look_up(start, line),
        };
        &mut self.tables[self.latest]
    }

    #[cold]
    fn look_up(&mut self, start: i64, line: usize) -> usize {
        let place = *self.by_start.entry(start).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.tables.push(Table::default());
                self.tables.len() - 1
            })
        });
        self.first = Some(self.first.map_or(start, |first| first.min(start)));
        self.cache[line] = Some((start, place));
        place
    }

    /// Starts fetching a key from the table that was last used.
    #[inline]
    pub fn prefetch(&self, hash: Hash) {
        self.tables.get(self.latest).into_iter().for_each(|table| table.prefetch(hash));
    }

    #[inline]
    pub fn first_start(&self) -> Option<i64> {
        self.first
    }

    /// Removes the earliest stretch if its start `is_due`. The caller must leave its table empty.
    #[inline]
    pub fn pop(&mut self, is_due: impl FnOnce(i64) -> bool) -> Option<(i64, &mut Table<K, V>)> {
        if is_due(self.first?) { self.pop_first() } else { None }
    }

    fn pop_first(&mut self) -> Option<(i64, &mut Table<K, V>)> {
        let (start, place) = self.by_start.pop_first()?;
        self.first = self.by_start.keys().next().copied();
        self.cache = [None; CACHED];
        // Only the tables that are next to be reused keep their memory.
        if let Some(&spare) = self.free.iter().rev().nth(2) {
            mem::take(&mut self.tables[spare]);
        }
        self.free.push(place);
        Some((start, &mut self.tables[place]))
    }

    /// How many entries all the tables have.
    pub fn entries(&self) -> usize {
        self.by_start.values().map(|&place| self.tables[place].len()).sum()
    }
}
