//! A table of keys for each stretch of time. Finding what is due then never visits a key that has nothing due.

use std::collections::BTreeMap;
use std::mem;

use dataflow_state::Table;

/// A stretch of time that has a table.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub start: i64,
    pub end: i64,
    /// Odd and even by turns, among neighbours.
    pub number: i64,
}

pub(super) struct Panes<K, V> {
    /// An even and an odd stretch that are much used. Records cluster around the present, so nearly all fall in one.
    recent: [Recent<K, V>; 2],
    /// The place in `recent` of the even stretch. It changes so that a stretch which is there alone is the first.
    even: usize,
    /// The length of that stretch, or else zero.
    alone: u64,
    /// The rest, by start.
    others: BTreeMap<i64, Table<K, V>>,
    /// The start of the last stretch that was asked for and was not recent.
    last_missed: Option<i64>,
    /// The earliest start, which is asked for at every watermark.
    first: Option<i64>,
    /// The table that was last removed, whose memory the next new stretch gets.
    spare: Table<K, V>,
}

struct Recent<K, V> {
    start: i64,
    /// Zero if there is no stretch here.
    length: u64,
    table: Table<K, V>,
}

impl<K, V> Recent<K, V> {
    #[inline]
    fn holds(&self, time: i64) -> bool {
        (time.wrapping_sub(self.start) as u64) < self.length
    }

    fn start(&self) -> Option<i64> {
        (self.length > 0).then_some(self.start)
    }
}

impl<K, V> Default for Panes<K, V> {
    fn default() -> Self {
        let recent = [(); 2].map(|()| Recent { start: 0, length: 0, table: Table::default() });
        Self {
            recent,
            even: 0,
            alone: 0,
            others: BTreeMap::new(),
            last_missed: None,
            first: None,
            spare: Table::default(),
        }
    }
}

impl<K, V> Panes<K, V> {
    /// The table of a recent stretch that holds `time`: with no division, and no branch on which of the two it is.
    #[inline]
    pub fn recent(&mut self, time: i64) -> Option<&mut Table<K, V>> {
        if (time.wrapping_sub(self.recent[0].start) as u64) < self.alone {
            return Some(&mut self.recent[0].table);
        }
        let recent = &mut self.recent[usize::from(self.recent[1].holds(time))];
        if recent.holds(time) { Some(&mut recent.table) } else { None }
    }

    /// The table of `stretch`, which is made if need be.
    pub fn table(&mut self, Stretch { start, end, number }: Stretch) -> &mut Table<K, V> {
        let parity = (number & 1) as usize;
        let present = self.recent[parity ^ self.even].start();
        if present != Some(start) {
            self.first = Some(self.first.map_or(start, |first| first.min(start)));
            // A straggler, or a walk over many windows, is not worth a change of places.
            if self.last_missed.replace(start) != Some(start) && present.is_some() {
                return self.others.entry(start).or_insert_with(|| mem::take(&mut self.spare));
            }
            let table = self.others.remove(&start).unwrap_or_else(|| mem::take(&mut self.spare));
            let recent = Recent { start, length: end.abs_diff(start), table };
            let before = mem::replace(&mut self.recent[parity ^ self.even], recent);
            self.others.extend(before.start().zip(Some(before.table)));
            self.arrange();
        }
        &mut self.recent[parity ^ self.even].table
    }

    /// After a change to `recent`.
    fn arrange(&mut self) {
        if self.recent[0].length == 0 {
            self.recent.swap(0, 1);
            self.even ^= 1;
        }
        self.alone = if self.recent[1].length == 0 { self.recent[0].length } else { 0 };
    }

    #[inline]
    pub fn first_start(&self) -> Option<i64> {
        self.first
    }

    /// Removes the earliest stretch if its start `is_due`. The caller must leave its table empty.
    #[inline]
    pub fn pop(&mut self, is_due: impl FnOnce(i64) -> bool) -> Option<(i64, &mut Table<K, V>)> {
        let start = self.first?;
        is_due(start).then(|| (start, self.remove(start)))
    }

    /// Lets the next new stretch have the memory of `table`.
    pub fn offer(&mut self, mut table: Table<K, V>) {
        table.drain().for_each(drop);
        self.spare = table;
    }

    fn remove(&mut self, start: i64) -> &mut Table<K, V> {
        self.spare = match self.recent.iter_mut().find(|recent| recent.start() == Some(start)) {
            Some(recent) => {
                recent.length = 0;
                mem::take(&mut recent.table)
            }
            None => self.others.remove(&start).unwrap_or_default(),
        };
        self.arrange();
        self.first = self.recent.iter().filter_map(Recent::start).chain(self.others.keys().next().copied()).min();
        &mut self.spare
    }

    /// Each table with the start of its stretch, in no order.
    fn tables(&self) -> impl Iterator<Item = (i64, &Table<K, V>)> {
        let recent = self.recent.iter().filter_map(|recent| Some((recent.start()?, &recent.table)));
        recent.chain(self.others.iter().map(|(&start, table)| (start, table)))
    }

    pub fn tables_mut(&mut self) -> impl Iterator<Item = (i64, &mut Table<K, V>)> {
        let recent = self.recent.iter_mut().filter_map(|recent| Some((recent.start()?, &mut recent.table)));
        recent.chain(self.others.iter_mut().map(|(&start, table)| (start, table)))
    }

    /// Each key, with the start of a stretch and its value there.
    pub fn iter(&self) -> impl Iterator<Item = (&K, (i64, &V))> {
        self.tables().flat_map(|(start, table)| table.iter().map(move |(key, value)| (key, (start, value))))
    }

    /// How many entries all the tables have.
    pub fn entries(&self) -> usize {
        self.tables().map(|(_, table)| table.len()).sum()
    }
}
