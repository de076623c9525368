//! Time windows with state of their own for each key: all tumbling ones, and sliding ones whose aggregate cannot be
//! put together from panes.

use std::borrow::Borrow;
use std::mem;

use dataflow_core::batch::Duplicate;
use dataflow_core::codec::{Data, Encoder};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{Key, KeyHash, KeySelector};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::Table;
use dataflow_state::snapshot::{Checkpointed, Loading, SavedKey};

use super::panes::{Panes, Stretch};
use super::{Grid, KeyedRecord, Late, Part, Retain, Windowed, add_to, fire, merge_to, out_of_range};
use crate::aggregate::{Add, Aggregate, Merge};

/// One subtask of such a window.
pub struct Buckets<K, A: Aggregate> {
    grid: Grid,
    aggregate: A,
    retain: Retain<A::Acc>,
    subtask: Subtask,
    watermark: i64,
    open: Panes<K, A::Acc>,
    /// Windows that have fired, and are kept for late records.
    fired: Panes<K, A::Acc>,
}

impl<K: Clone + Eq, A: Aggregate> Buckets<K, A> {
    /// No windows yet.
    pub fn new(_: Kind<K>, grid: Grid, aggregate: A, retain: Retain<A::Acc>, subtask: Subtask) -> Self {
        Self { grid, aggregate, retain, subtask, watermark: i64::MIN, open: Panes::default(), fired: Panes::default() }
    }

    /// How many keys have state, each counted once for each of its windows.
    pub fn keys(&self) -> usize {
        self.open.entries() + self.fired.entries()
    }

    /// Adds a record to its one window.
    #[inline(always)]
    pub fn add<'r, const SIDE: usize, B: Lend, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'r, B, F>,
        time: i64,
        mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
    ) -> Late<'r, B>
    where
        A: Add<B, SIDE>,
        K: Borrow<F::Key>,
    {
        if let Some(table) = self.open.recent(time) {
            return add_to::<SIDE, B, F, _, _>(table, selector, (record, carried), &mut self.aggregate, &self.subtask)
                .map(|()| None);
        }
        self.check(time)?;
        let window = self.grid.last_window(time);
        let Some(slot) = self.slot(window, carried.hash, selector.view(&record, &carried.key)) else {
            return Ok(Some(record));
        };
        self.update(window, slot, &mut emit, |aggregate, acc, subtask| aggregate.add(acc, record, subtask))?;
        Ok(None)
    }

    /// Adds a copy of a record to each of its windows.
    pub fn add_to_each<'r, const SIDE: usize, B: Duplicate, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'r, B, F>,
        time: i64,
        mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
    ) -> Late<'r, B>
    where
        A: Add<B, SIDE>,
        K: Borrow<F::Key>,
    {
        self.check(time)?;
        let mut is_late = self.grid.is_late(time, self.watermark);
        for window in self.grid.windows(time) {
            let Some(slot) = self.slot(window, carried.hash, selector.view(&record, &carried.key)) else { break };
            let copy = B::duplicate(&record);
            self.update(window, slot, &mut emit, |aggregate, acc, subtask| aggregate.add(acc, copy, subtask))?;
            is_late = false;
        }
        Ok(is_late.then_some(record))
    }

    /// Merges a part into its one window, and says how many records were late.
    #[inline]
    pub fn add_part(
        &mut self,
        mut part: Part<K, A::Acc>,
        time: i64,
        mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
    ) -> Result<u64, Halt>
    where
        A: Merge,
        K: std::hash::Hash,
    {
        self.aggregate.adopt(&mut part.acc);
        if let Some(table) = self.open.recent(time) {
            return merge_to(table, part, &mut self.aggregate, &self.subtask);
        }
        let window = self.grid.last_window(time);
        let Some(slot) = self.slot::<K>(window, part.hash, &part.key) else { return Ok(part.records) };
        self.update(window, slot, &mut emit, |aggregate, acc, subtask| aggregate.merge(acc, part.acc, subtask))?;
        Ok(0)
    }

    #[inline]
    fn check(&self, time: i64) -> Flow {
        if self.grid.is_usable(time) { Ok(()) } else { Err(out_of_range(time, &self.subtask)) }
    }

    /// The slot of `key` in a window's table, unless the window is gone.
    #[inline]
    fn slot<Q: Key<Owned = K> + ?Sized>(&mut self, window: Stretch, hash: KeyHash, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        let windows = match self.grid.has_fired(window.start, self.watermark) {
            false => &mut self.open,
            true if self.grid.is_gone(window.start, self.watermark) => return None,
            true => &mut self.fired,
        };
        Some(windows.table(window).slot(hash, key, || self.aggregate.start()))
    }

    /// Changes the state in a slot, and fires its window again if that has fired before.
    #[inline]
    fn update(
        &mut self,
        window: Stretch,
        slot: usize,
        emit: &mut impl FnMut(Windowed<K, A::Value>) -> Flow,
        change: impl FnOnce(&mut A, &mut A::Acc, &Subtask) -> Flow,
    ) -> Flow {
        let has_fired = self.grid.has_fired(window.start, self.watermark);
        let (key, acc) = if has_fired { &mut self.fired } else { &mut self.open }.table(window).at(slot);
        change(&mut self.aggregate, acc, &self.subtask)?;
        match self.retain {
            Some(copy) if has_fired => fire::<K, A>(key.clone(), (window.start, window.end), copy(acc), emit),
            _ => Ok(()),
        }
    }

    /// Fires the windows that `watermark` has reached, and drops those that can take no more records.
    #[inline]
    pub fn advance(&mut self, watermark: i64, mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow) -> Flow {
        let grid = &self.grid;
        self.watermark = watermark;
        while let Some((start, table)) = self.open.pop(|start| grid.has_fired(start, watermark)) {
            let bounds = (start, start + grid.size);
            match self.retain.filter(|_| !grid.is_gone(start, watermark)) {
                None => table.drain().try_for_each(|(_, key, acc)| fire::<K, A>(key, bounds, acc, &mut emit))?,
                Some(copy) => {
                    let kept = self.fired.table(grid.last_window(start));
                    mem::swap(kept, table);
                    kept.iter().try_for_each(|(key, acc)| fire::<K, A>(key.clone(), bounds, copy(acc), &mut emit))?;
                }
            }
        }
        while let Some((_, table)) = self.fired.pop(|start| grid.is_gone(start, watermark)) {
            *table = Table::default();
        }
        Ok(())
    }
}

impl<K: SavedKey, A: Aggregate<Acc: Data>> Checkpointed for Buckets<K, A> {
    fn settings(&self) -> String {
        self.aggregate.settings() + &self.grid.settings()
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.open.iter().chain(self.fired.iter()).try_for_each(|entry| out.put(&entry))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key, (start, acc)| {
            self.aggregate.resume(&acc);
            let windows = if self.grid.has_fired(start, self.watermark) { &mut self.fired } else { &mut self.open };
            windows.table(self.grid.last_window(start)).insert(hash, key, acc);
        })
    }
}
