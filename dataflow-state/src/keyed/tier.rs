//! Moving a table's rows to its [`Tree`] on disk, and back.
//!
//! A table gets this second tier when it is over its share of the memory, or when it is large at a checkpoint, which
//! [`cut`](super::cut) describes. Each lookup then marks its row as dirty and as used. Eviction goes round the rows like a
//! clock's hand, and takes those that have not been used since its last round. A lookup that misses in memory fetches the
//! row again.
//!
//! Lookups cannot return errors, so a failure of the disk unwinds to the worker, by [`panics::fail`].

use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;
use std::{thread, vec};

use dataflow_core::codec::{Data, Encoder, key_of_pair, values};
use dataflow_core::key::KeyHash;
use dataflow_core::{Cause, panics};

use super::marks::{Marks, ROWS, bit};
use super::{KeyedState, Row};
use crate::dense_index::DenseIndex;
use crate::disk::{Change, KeyCounts, Scan, Tree, View, WorkingFolder};
use crate::key::Key;
use crate::slots;
use crate::snapshot::{RowFormat, cannot_save, same_key};
use crate::windowed::TimeRange;

pub(super) struct Tier<K, V> {
    pub tree: Tree,
    hooks: Hooks<K, V>,
    /// The node that answers for failures.
    node: usize,
    range: TimeRange,
    /// How many keys lie only on disk.
    pub absent: usize,
    /// Rows are evicted when there are so many.
    most_rows: usize,
    /// The row that eviction looks at next.
    hand: usize,
    /// No row is owed after so many [`Marks`]. Rows move only towards the front, so they are written from the back.
    pub owing: usize,
}

/// What a table needs to give itself a tier in the middle of a step, in which it may take in all the keys of another.
pub(super) struct Standby<K, V> {
    folder: Arc<WorkingFolder>,
    node: usize,
    range: TimeRange,
    allowance: usize,
    spill_if_full: fn(&mut KeyedState<K, V>, Self) -> Result<(), Cause>,
}

impl<K, V> Clone for Standby<K, V> {
    fn clone(&self) -> Self {
        Self { folder: Arc::clone(&self.folder), ..*self }
    }
}

/// The work that needs a [`RowFormat`]. Tables that no checkpoint saves have no format, and never compile it.
#[allow(clippy::type_complexity, reason = "these are the types of the methods")]
struct Hooks<K, V> {
    write: fn(&mut KeyedState<K, V>, usize) -> Result<(), Cause>,
    fetch: fn(&mut KeyedState<K, V>, KeyHash, &K) -> Result<Option<usize>, Cause>,
    evict: fn(&mut KeyedState<K, V>, usize) -> Result<(), Cause>,
    bury: fn(&mut KeyedState<K, V>, usize) -> Result<(), Cause>,
    pay: fn(&mut KeyedState<K, V>, Option<Instant>) -> Result<(), Cause>,
    detach: fn(&mut KeyedState<K, V>) -> Result<Option<Spilled<K, V>>, Cause>,
}

const HAS_TIER: &str = "the table has a tier";

/// What the table's own methods call.
impl<K, V> KeyedState<K, V> {
    /// How many keys lie only on disk.
    #[inline(always)]
    pub(super) fn absent(&self) -> usize {
        match &self.tier {
            Some(tier) => tier.absent,
            None => 0,
        }
    }

    /// Notes that a row is about to be handed out.
    #[inline(always)]
    pub(super) fn touch(&mut self, row: usize) {
        if let Some(marks) = self.marks.get_mut(row / ROWS) {
            marks.unwritten[self.turn.dirty()] |= bit(row);
            marks.used |= bit(row);
            if marks.unwritten[self.turn.owed()] & bit(row) != 0 {
                self.write_before_change(row);
            }
        }
    }

    #[cold]
    #[inline(never)]
    fn write_before_change(&mut self, row: usize) {
        self.call(|hooks| hooks.write, |write, table| write(table, row));
        self.marks[row / ROWS].unwritten[self.turn.dirty()] |= bit(row);
    }

    /// Brings a key's row from the disk, if it has one. It takes a copy of the key, so that records stay in registers.
    #[cold]
    #[inline(never)]
    pub(super) fn fetch(&mut self, hash: KeyHash, key: K) -> Option<usize> {
        self.call(|hooks| hooks.fetch, |fetch, table| fetch(table, hash, &key))
    }

    /// Evicts some rows if another would be too many.
    #[inline]
    pub(super) fn make_room(&mut self) {
        if self.rows.len() >= self.look_again_at {
            self.look_again_at = usize::MAX;
            if let Some(standby) = self.standby.as_deref().filter(|_| self.tier.is_none()).cloned() {
                let (node, spill_if_full) = (standby.node, standby.spill_if_full);
                spill_if_full(self, standby).unwrap_or_else(|cause| panics::fail(node, &cause));
            }
        }
        if let Some(most) = self.tier.as_ref().map(|tier| tier.most_rows).filter(|&most| self.rows.len() >= most) {
            self.call(|hooks| hooks.evict, |evict, table| evict(table, most - (most / 8).clamp(1, ROWS)));
        }
    }

    #[inline]
    pub(crate) fn mark_as_new(&mut self, Row(row): Row) {
        if self.tier.is_some() {
            self.marks.resize(row / ROWS + 1, Marks::default());
            self.marks[row / ROWS].unwritten[self.turn.dirty()] |= bit(row);
        }
    }

    /// Sees to it that the disk forgets a row which is about to be removed.
    #[inline]
    pub(super) fn bury(&mut self, row: usize) {
        if self.tier.is_some() {
            self.call(|hooks| hooks.bury, |bury, table| bury(table, row));
        }
    }

    /// Takes the tier away. If any row was on disk, the table is left empty and all its entries are returned.
    pub(crate) fn detach(&mut self) -> Option<Spilled<K, V>> {
        self.tier.as_ref()?;
        self.call(|hooks| hooks.detach, |detach, table| detach(table))
    }

    /// Has the standby used when the rows have doubled.
    fn look_again(&mut self) {
        /// So few rows are not worth a look.
        const FEW: usize = 64;

        if self.standby.is_some() {
            self.look_again_at = FEW.max(2 * self.rows.len());
        }
    }

    /// An empty table with the same standby.
    fn emptied(&self) -> Self {
        let mut table = Self::default();
        (table.standby, table.footprint) = (self.standby.clone(), self.footprint);
        table.look_again();
        table
    }

    /// An empty table for `range` that can spill within this step, before its store has listed it. The store must list
    /// it in the format of this table. It is one of so many tables that `share` the memory.
    #[doc(hidden)]
    pub fn sibling(&self, range: TimeRange, share: usize) -> Self {
        let mut table = self.emptied();
        if let Some(standby) = &mut table.standby {
            (standby.range, standby.allowance) = (range, standby.allowance / share);
        }
        table
    }

    /// An empty table that keeps to the same limit, if this one has spilled.
    pub(super) fn successor(&self) -> Self {
        let mut table = self.emptied();
        table.tier = self.tier.as_deref().filter(|tier| tier.absent > 0).map(|tier| {
            let (tree, hooks) = (tier.tree.emptied(), Hooks { ..tier.hooks });
            Box::new(Tier { tree, hooks, absent: 0, hand: 0, owing: 0, ..*tier })
        });
        table
    }

    /// Whether its rows are being written to disk.
    #[doc(hidden)]
    #[inline]
    pub fn has_tier(&self) -> bool {
        self.tier.is_some()
    }

    fn call<H, R>(
        &mut self,
        hook: impl FnOnce(&Hooks<K, V>) -> H,
        call: impl FnOnce(H, &mut Self) -> Result<R, Cause>,
    ) -> R {
        let (hook, node) = (hook(&self.tier().hooks), self.tier().node);
        call(hook, self).unwrap_or_else(|cause| panics::fail(node, &cause))
    }

    #[inline]
    pub(super) fn tier(&mut self) -> &mut Tier<K, V> {
        self.tier.as_deref_mut().expect(HAS_TIER)
    }
}

/// A checkpoint may still be owed rows of a table that its operator drops.
impl<K, V> Drop for KeyedState<K, V> {
    fn drop(&mut self) {
        let Some(pay) = self.tier.as_ref().map(|tier| tier.hooks.pay) else { return };
        let paid = if thread::panicking() { Err("its task failed".into()) } else { pay(self, None) };
        if let Err(cause) = paid {
            self.tier().tree.abandon_cut(cause.to_string());
        }
    }
}

/// What the table's store calls between steps.
impl<K: Key + Data, V> KeyedState<K, V> {
    /// Gives the table a tier, unless it has one.
    pub(crate) fn attach<F: RowFormat<K, V>>(&mut self, folder: &Arc<WorkingFolder>, node: usize, range: TimeRange) {
        if self.tier.is_some() {
            return;
        }
        if self.rows.iter().any(|(_, value)| F::is_void(value)) {
            self.retain(|_, value| !F::is_void(value));
        }
        let hooks = Hooks {
            write: Self::write_row::<F>,
            fetch: Self::fetch_row::<F>,
            evict: Self::evict_down_to::<F>,
            bury: Self::write_tombstone::<F>,
            pay: Self::pay::<F>,
            detach: Self::give_up_tier::<F>,
        };
        let tree = Tree::new(Arc::clone(folder), same_key::<K>, Encoder::expect_pairs::<K, F::Saved>);
        self.tier =
            Some(Box::new(Tier { tree, hooks, node, range, absent: 0, most_rows: usize::MAX, hand: 0, owing: 0 }));
        self.marks.extend(Marks::all_dirty(self.rows.len(), self.turn));
    }

    /// Has a table without a tier look at its size each time that it has doubled, and keep within `allowance` bytes.
    pub(crate) fn stand_by<F: RowFormat<K, V>>(&mut self, folder: &Arc<WorkingFolder>, node: usize, allowance: usize) {
        let (range, spill_if_full) = (TimeRange::ALL, Self::spill_if_full::<F>);
        let new = || Box::new(Standby { folder: Arc::clone(folder), node, range, allowance, spill_if_full });
        self.standby.get_or_insert_with(new).allowance = allowance;
        self.look_again();
    }

    pub(crate) fn stand_down(&mut self) {
        self.standby = None;
    }

    fn spill_if_full<F: RowFormat<K, V>>(&mut self, standby: Standby<K, V>) -> Result<(), Cause> {
        let Standby { folder, node, range, allowance, .. } = standby;
        self.measure::<F>(range);
        if self.demand() <= allowance / 2 {
            self.look_again();
            return Ok(());
        }
        self.attach::<F>(&folder, node, range);
        self.fit::<F>(allowance)
    }

    /// Keeps a table that has a tier within `allowance` bytes.
    pub(crate) fn fit<F: RowFormat<K, V>>(&mut self, allowance: usize) -> Result<(), Cause> {
        let (keys, row_bytes, tier) = (self.len(), self.row_bytes(), self.tier());
        tier.tree.tend()?;
        let most = (tier.tree.fit(allowance, keys) / row_bytes).max(1);
        tier.most_rows = most;
        if self.rows.len() > most {
            self.evict_down_to::<F>(most)?;
        }
        // Memory that rows once took stays with the process until it is given back.
        if self.absent() > 0 && self.most_rows_held > most + most / 8 {
            self.rows.shrink_to(most);
            self.hashes.shrink_to(most);
            if self.slots.len() > slots::slots_for(most) {
                self.slots = Vec::new();
                self.reindex();
            }
            self.most_rows_held = 0;
        }
        self.most_rows_held = self.most_rows_held.max(self.rows.len());
        Ok(())
    }

    /// As [`fit`](Self::fit), for a table whose rows must all stay in memory, and which may have no tier.
    pub(crate) fn fit_without_evicting(&mut self, allowance: usize) -> Result<(), Cause> {
        if let Some(tier) = &mut self.tier {
            tier.tree.tend()?;
            tier.tree.fit(allowance, self.rows.len());
        }
        self.rest_if_due();
        Ok(())
    }

    /// Takes over the runs of a checkpoint, whose keys are new to this table.
    pub(crate) fn adopt(&mut self, views: Vec<View>, counts: &KeyCounts) {
        self.tier().absent += counts.total() as usize;
        self.tier().tree.adopt(views, counts);
        self.dense_index = DenseIndex::default();
    }

    /// See [`Tree::verify`].
    pub(crate) fn verify(&mut self) -> Result<(), Cause> {
        self.tier.as_mut().map_or(Ok(()), |tier| tier.tree.verify())
    }

    pub(super) fn write_row<F: RowFormat<K, V>>(&mut self, row: usize) -> Result<(), Cause> {
        let (tier, marks) = (self.tier.as_deref_mut().expect(HAS_TIER), &mut self.marks[row / ROWS]);
        let ((key, value), is_owed) = (&self.rows[row], marks.unwritten[self.turn.owed()] & bit(row) != 0);
        let change = if marks.stored & bit(row) == 0 { Change::Add } else { Change::Replace };
        marks.unwritten = marks.unwritten.map(|word| word & !bit(row));
        marks.stored |= bit(row);
        let put = &mut |out: &mut Encoder| F::put(key, value, tier.range, out).map_err(cannot_save);
        tier.tree.add(KeyHash::of(key).get(), change, is_owed, put)
    }

    fn write_tombstone<F: RowFormat<K, V>>(&mut self, row: usize) -> Result<(), Cause> {
        if self.marks[row / ROWS].unwritten[self.turn.owed()] & bit(row) != 0 {
            self.write_row::<F>(row)?;
        }
        if self.marks[row / ROWS].stored & bit(row) != 0 {
            let (tier, key) = (self.tier.as_deref_mut().expect(HAS_TIER), &self.rows[row].0);
            tier.tree.add(KeyHash::of(key).get(), Change::Remove, false, &mut |out| out.put_pair(key, &()))?;
        }
        Marks::swap_remove(&mut self.marks, row, self.rows.len() - 1);
        Ok(())
    }

    fn write_if_changed<F: RowFormat<K, V>>(&mut self, row: usize) -> Result<(), Cause> {
        let [one, other] = self.marks[row / ROWS].unwritten;
        if (one | other) & bit(row) != 0 { self.write_row::<F>(row) } else { Ok(()) }
    }

    fn evict_down_to<F: RowFormat<K, V>>(&mut self, rows: usize) -> Result<(), Cause> {
        /// How many rows before its turn the slot of a row is fetched.
        const AHEAD: usize = 8;

        // It would take more memory than the rows that are left.
        self.dense_index = DenseIndex::default();
        while let Some(last) = self.rows.len().checked_sub(1).filter(|&last| last >= rows) {
            let row = if self.tier().hand > last { 0 } else { self.tier().hand };
            self.tier().hand = row + 1;
            let marks = &mut self.marks[row / ROWS];
            if marks.used & bit(row) != 0 {
                marks.used &= !bit(row);
                continue;
            }
            for &hash in [row + AHEAD, last.wrapping_sub(AHEAD)].iter().filter_map(|&soon| self.hashes.get(soon)) {
                self.prefetch_slot(hash);
            }
            self.write_if_changed::<F>(row)?;
            Marks::swap_remove(&mut self.marks, row, last);
            self.take_row(row);
            self.tier().absent += 1;
        }
        Ok(())
    }

    fn fetch_row<F: RowFormat<K, V>>(&mut self, hash: KeyHash, key: &K) -> Result<Option<usize>, Cause> {
        let mut found = None;
        self.tier().tree.find(hash.get(), &mut |entry| {
            let is_wanted = key_of_pair::<K>(entry.pairs)? == *key;
            if is_wanted && !entry.is_tombstone {
                found = Some(read_row::<K, V, F>(entry.pairs)?);
            }
            Ok(is_wanted)
        })?;
        let Some((key, value)) = found else { return Ok(None) };
        let row = self.insert_new(hash, key, value).0;
        self.marks[row / ROWS].stored |= bit(row);
        self.tier().absent = self.tier().absent.saturating_sub(1);
        Ok(Some(row))
    }

    fn give_up_tier<F: RowFormat<K, V>>(&mut self) -> Result<Option<Spilled<K, V>>, Cause> {
        self.pay::<F>(None)?;
        if self.absent() == 0 {
            self.tier().tree.verify()?;
            self.tier = None;
            self.marks.clear();
            self.look_again();
            return Ok(None);
        }
        (0..self.rows.len()).try_for_each(|row| self.write_if_changed::<F>(row))?;
        let Tier { tree, node, .. } = *self.tier.take().expect(HAS_TIER);
        *self = self.emptied();
        Ok(Some(Spilled { scan: tree.into_scan()?, rows: Vec::new().into_iter(), read: read_row::<K, V, F>, node }))
    }
}

fn read_row<K: Data + Hash, V, F: RowFormat<K, V>>(pairs: &[u8]) -> Result<(K, V), Cause> {
    let mut row = None;
    for pair in values::<(K, F::Saved)>(pairs) {
        let (key, saved) = pair?;
        row = Some((key, F::take(row.map(|(_, value)| value), saved)));
    }
    row.ok_or_else(|| "an entry of its state on disk is empty".into())
}

/// The entries of a table that has spilled, as they are read from disk.
pub(crate) struct Spilled<K, V> {
    scan: Scan,
    rows: vec::IntoIter<(K, V)>,
    read: ReadRow<K, V>,
    node: usize,
}

type ReadRow<K, V> = fn(&[u8]) -> Result<(K, V), Cause>;

impl<K, V> Spilled<K, V> {
    fn try_next(&mut self) -> Result<Option<(K, V)>, Cause> {
        while self.rows.len() == 0
            && let Some(entries) = self.scan.next_live()?
        {
            let rows: Result<Vec<_>, _> = entries.iter().map(|entry| (self.read)(entry.pairs)).collect();
            self.rows = rows?.into_iter();
        }
        Ok(self.rows.next())
    }
}

impl<K, V> Iterator for Spilled<K, V> {
    type Item = (K, V);

    #[cold]
    #[inline(never)]
    fn next(&mut self) -> Option<(K, V)> {
        self.try_next().unwrap_or_else(|cause| panics::fail(self.node, &cause))
    }
}
