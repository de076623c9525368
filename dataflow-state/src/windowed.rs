//! Keyed state for each range of time. Finding what is due then never visits a key that has nothing due.

use std::collections::BTreeMap;
use std::mem;

use serde::{Deserialize, Serialize};

use crate::keyed::KeyedState;

/// The times from `start` up to, but not including, `end`, in milliseconds since the epoch.
///
/// Ranges are ordered by their ends, and then by their starts. That is the order in which windows close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TimeRange {
    /// The millisecond after the last.
    pub end: i64,
    /// The first millisecond.
    pub start: i64,
}

impl TimeRange {
    /// The range of a window that has no bounds in time, such as `until_end()`.
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);

    /// From `start` up to `end`.
    #[inline]
    pub const fn new(start: i64, end: i64) -> Self {
        Self { start, end }
    }

    /// Whether `time` is in the range.
    #[inline]
    pub const fn contains(self, time: i64) -> bool {
        self.start <= time && time < self.end
    }
}

/// A [`KeyedState`] for each of some ranges of time, such as windows or their panes.
pub struct WindowedState<K, V> {
    /// Two ranges that are much used. Records cluster around the present, so nearly all fall in one of them. If only
    /// one is in use, it is the first.
    recent: [Recent<K, V>; 2],
    /// The length of the first recent range if the second is not in use, and otherwise zero.
    alone: u64,
    others: BTreeMap<TimeRange, KeyedState<K, V>>,
    /// The last range that was asked for and was not recent.
    last_missed: Option<TimeRange>,
    /// The earliest range, which every watermark asks for.
    first: Option<TimeRange>,
    /// The table that was last removed, whose memory the next new range gets.
    spare: KeyedState<K, V>,
}

struct Recent<K, V> {
    start: i64,
    /// Zero if this is not in use.
    length: u64,
    table: KeyedState<K, V>,
}

impl<K, V> Recent<K, V> {
    #[inline]
    fn holds(&self, time: i64) -> bool {
        (time.wrapping_sub(self.start) as u64) < self.length
    }

    #[inline]
    fn bounds(&self) -> TimeRange {
        TimeRange::new(self.start, self.start.wrapping_add_unsigned(self.length))
    }

    fn range(&self) -> Option<TimeRange> {
        (self.length > 0).then(|| self.bounds())
    }
}

impl<K, V> Default for WindowedState<K, V> {
    fn default() -> Self {
        let recent = [(); 2].map(|()| Recent { start: 0, length: 0, table: KeyedState::new() });
        Self { recent, alone: 0, others: BTreeMap::new(), last_missed: None, first: None, spare: KeyedState::new() }
    }
}

impl<K, V> WindowedState<K, V> {
    /// A recent range that holds `time`, with its table. It takes no division, and no branch on which of the two it is.
    #[inline]
    pub fn recent(&mut self, time: i64) -> Option<(TimeRange, &mut KeyedState<K, V>)> {
        if (time.wrapping_sub(self.recent[0].start) as u64) < self.alone {
            return Some((self.recent[0].bounds(), &mut self.recent[0].table));
        }
        let recent = &mut self.recent[usize::from(self.recent[1].holds(time))];
        if recent.holds(time) { Some((recent.bounds(), &mut recent.table)) } else { None }
    }

    /// The table of `range`, which is made if need be.
    pub fn table(&mut self, range: TimeRange) -> &mut KeyedState<K, V> {
        if let Some(index) = self.recent.iter().position(|recent| recent.range() == Some(range)) {
            return &mut self.recent[index].table;
        }
        self.first = Some(self.first.map_or(range, |first| first.min(range)));
        let distance = |recent: &Recent<K, V>| recent.range().map_or(u64::MAX, |it| it.start.abs_diff(range.start));
        let index = usize::from(distance(&self.recent[1]) > distance(&self.recent[0]));
        // A straggler, or a walk over many windows, is not worth displacing a recent range.
        if self.last_missed.replace(range) != Some(range) && self.recent[index].length > 0 {
            return self.others.entry(range).or_insert_with(|| mem::take(&mut self.spare));
        }
        let table = self.others.remove(&range).unwrap_or_else(|| mem::take(&mut self.spare));
        let recent = Recent { start: range.start, length: range.end.abs_diff(range.start), table };
        let displaced = mem::replace(&mut self.recent[index], recent);
        self.others.extend(displaced.range().zip(Some(displaced.table)));
        self.arrange();
        &mut self.recent[index].table
    }

    /// Restores the rules for `recent` and `alone` after a change.
    fn arrange(&mut self) {
        if self.recent[0].length == 0 {
            self.recent.swap(0, 1);
        }
        self.alone = if self.recent[1].length == 0 { self.recent[0].length } else { 0 };
    }

    /// The earliest range.
    #[inline]
    pub fn first(&self) -> Option<TimeRange> {
        self.first
    }

    /// Removes the earliest range if it `is_due`. The caller must leave its table empty.
    #[inline]
    pub fn pop(&mut self, is_due: impl FnOnce(TimeRange) -> bool) -> Option<(TimeRange, &mut KeyedState<K, V>)> {
        let range = self.first?;
        is_due(range).then(|| (range, self.remove(range)))
    }

    /// Lets the next new range have the memory of `table`.
    pub fn recycle(&mut self, mut table: KeyedState<K, V>) {
        table.drain().for_each(drop);
        self.spare = table;
    }

    fn remove(&mut self, range: TimeRange) -> &mut KeyedState<K, V> {
        self.spare = match self.recent.iter_mut().find(|recent| recent.range() == Some(range)) {
            Some(recent) => {
                recent.length = 0;
                mem::take(&mut recent.table)
            }
            None => self.others.remove(&range).unwrap_or_default(),
        };
        self.arrange();
        self.first = self.recent.iter().filter_map(Recent::range).chain(self.others.keys().next().copied()).min();
        &mut self.spare
    }

    fn tables(&self) -> impl Iterator<Item = (TimeRange, &KeyedState<K, V>)> {
        let recent = self.recent.iter().filter_map(|recent| Some((recent.range()?, &recent.table)));
        recent.chain(self.others.iter().map(|(&range, table)| (range, table)))
    }

    /// Each range with its table, in no order.
    pub fn tables_mut(&mut self) -> impl Iterator<Item = (TimeRange, &mut KeyedState<K, V>)> {
        let recent = self.recent.iter_mut().filter_map(|recent| Some((recent.range()?, &mut recent.table)));
        recent.chain(self.others.iter_mut().map(|(&range, table)| (range, table)))
    }

    /// How many entries all the tables have.
    pub fn entries(&self) -> usize {
        self.tables().map(|(_, table)| table.len()).sum()
    }
}
