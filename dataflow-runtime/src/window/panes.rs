//! A table of keys for each stretch of time. Finding what is due then never visits a key that has nothing due.

use std::collections::BTreeMap;
use std::mem;

use crate::operator::Table;

/// A stretch of time that has a table.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub start: i64,
    pub end: i64,
    /// Odd and even by turns, among neighbours.
    pub number: i64,
}

pub(super) struct Panes<K, V> {
    /// From a stretch's start to its place in `tables`.
    by_start: BTreeMap<i64, usize>,
    /// The least key of `by_start`, which is asked for at every watermark.
    first: Option<i64>,
    tables: Vec<Table<K, V>>,
    /// The places in `tables` that no stretch has. Their tables are empty, but may have memory to reuse.
    free: Vec<usize>,
    /// The even and the odd stretch that were last used. Records cluster around the present, so nearly all fall in one.
    recent: [Recent; 2],
}

#[derive(Clone, Copy, Default)]
struct Recent {
    start: i64,
    /// Zero if there is none.
    length: u64,
    place: usize,
}

impl<K, V> Default for Panes<K, V> {
    fn default() -> Self {
        Self {
            by_start: BTreeMap::new(),
            first: None,
            tables: Vec::new(),
            free: Vec::new(),
            recent: Default::default(),
        }
    }
}

impl<K, V> Panes<K, V> {
    /// The table of a recent stretch that holds `time`: with no division, and no branch on which of the two it is.
    #[inline]
    pub fn recent(&mut self, time: i64) -> Option<&mut Table<K, V>> {
        let holds = |recent: &Recent| (time.wrapping_sub(recent.start) as u64) < recent.length;
        let recent = &self.recent[usize::from(holds(&self.recent[1]))];
        self.tables.get_mut(recent.place).filter(|_| holds(recent))
    }

    /// The table of `stretch`, which is made if need be.
    #[inline]
    pub fn table(&mut self, Stretch { start, end, number }: Stretch) -> &mut Table<K, V> {
        let line = (number & 1) as usize;
        if self.recent[line].start != start || self.recent[line].length == 0 {
            self.recent[line] = Recent { start, length: end.abs_diff(start), place: self.look_up(start) };
        }
        &mut self.tables[self.recent[line].place]
    }

    fn look_up(&mut self, start: i64) -> usize {
        self.first = Some(self.first.map_or(start, |first| first.min(start)));
        *self.by_start.entry(start).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.tables.push(Table::default());
                self.tables.len() - 1
            })
        })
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
        self.recent = Default::default();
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
