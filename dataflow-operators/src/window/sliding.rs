//! Sliding windows put together from panes. A record is added once and a result takes a few merges, however many panes
//! a window has.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::mem;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{Key, KeyHash, KeySelector};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::Table;
use dataflow_state::snapshot::{Checkpointed, Loading, SavedKey};

use super::grid::Pane;
use super::history::{History, merge_into};
use super::panes::{Panes, Stretch};
use super::{Grid, KeyedRecord, Late, Part, Windowed, add_to, fire, merge_to, out_of_range};
use crate::aggregate::{Add, Aggregate, Merge};

/// One subtask of such a window.
pub struct Sliding<K, A: Aggregate> {
    grid: Grid,
    cut: i64,
    aggregate: A,
    subtask: Subtask,
    watermark: i64,
    /// The end of the last window that the watermark has reached. Panes before it are closed.
    fired_until: i64,
    /// The watermark at which the next window ends.
    next_due: i64,
    /// The end of the last window that holds any closed pane.
    busy_until: i64,
    open: Panes<K, A::Acc>,
    /// The closed panes of windows that are still to fire. Each slide visits all these keys.
    closed: Table<K, History<A::Acc>>,
    /// With lateness allowed, every closed pane that is not gone, by start. Only late records look here.
    retained: BTreeMap<i64, Table<K, A::Acc>>,
}

/// Where a record or a part goes.
enum Place {
    Open(usize),
    Closed(usize),
    Retained(KeyHash, usize),
}

impl<K: Clone + Eq, A: Merge<Acc: Clone>> Sliding<K, A> {
    /// No windows yet.
    pub fn new(_: Kind<K>, grid: Grid, aggregate: A, subtask: Subtask) -> Self {
        Self {
            grid,
            cut: grid.cut(),
            aggregate,
            subtask,
            watermark: i64::MIN,
            fired_until: i64::MIN,
            next_due: i64::MIN,
            busy_until: i64::MIN,
            open: Panes::default(),
            closed: Table::default(),
            retained: BTreeMap::new(),
        }
    }

    /// How many keys have state, each counted once for each open or retained pane and once for all its closed ones.
    pub fn keys(&self) -> usize {
        self.open.entries() + self.closed.len() + self.retained.values().map(Table::len).sum::<usize>()
    }

    /// Adds a record to its pane.
    #[inline(always)]
    pub fn add<'r, const SIDE: usize, B: Lend, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        (record, carried): KeyedRecord<'r, B, F>,
        time: i64,
        emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
    ) -> Late<'r, B>
    where
        A: Add<B, SIDE>,
        K: Borrow<F::Key>,
    {
        if let Some(table) = self.open.recent(time) {
            return add_to::<SIDE, B, F, _, _>(table, selector, (record, carried), &mut self.aggregate, &self.subtask)
                .map(|()| None);
        }
        if !self.grid.is_usable(time) {
            return Err(out_of_range(time, &self.subtask));
        }
        let Some((pane, place)) = self.place(time, carried.hash, selector.view(&record, &carried.key)) else {
            return Ok(self.grid.is_late(time, self.watermark).then_some(record));
        };
        self.update(pane, place, emit, |aggregate, acc, subtask| aggregate.add(acc, record, subtask))?;
        Ok(None)
    }

    /// Merges a part into its pane, and says how many records were late.
    #[inline]
    pub fn add_part(
        &mut self,
        part: Part<K, A::Acc>,
        time: i64,
        emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
    ) -> Result<u64, Halt>
    where
        K: std::hash::Hash,
    {
        if let Some(table) = self.open.recent(time) {
            return merge_to(table, part, &mut self.aggregate, &self.subtask);
        }
        let Some((pane, place)) = self.place::<K>(time, part.hash, &part.key) else { return Ok(part.records) };
        self.update(pane, place, emit, |aggregate, acc, subtask| aggregate.merge(acc, part.acc, subtask))?;
        Ok(0)
    }

    /// Where `key` has its state for `time`, if any window still takes that.
    #[inline]
    fn place<Q: Key<Owned = K> + ?Sized>(&mut self, time: i64, hash: KeyHash, key: &Q) -> Option<(Pane, Place)>
    where
        K: Borrow<Q>,
    {
        let pane = self.grid.pane(time, self.cut)?;
        let place = if pane.stretch.start >= self.fired_until {
            Place::Open(self.open.table(pane.stretch).slot(hash, key, || self.aggregate.start()))
        } else if self.grid.is_gone(pane.last_window, self.watermark) {
            return None;
        } else if self.grid.lateness == 0 {
            Place::Closed(self.closed.slot(hash, key, History::new))
        } else {
            let table = self.retained.entry(pane.stretch.start).or_default();
            Place::Retained(hash, table.slot(hash, key, || self.aggregate.start()))
        };
        Some((pane, place))
    }

    #[inline]
    fn update(
        &mut self,
        pane: Pane,
        place: Place,
        emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
        change: impl FnOnce(&mut A, &mut A::Acc, &Subtask) -> Flow,
    ) -> Flow {
        let (aggregate, subtask, start) = (&mut self.aggregate, &self.subtask, pane.stretch.start);
        if !matches!(place, Place::Open(_)) {
            self.busy_until = self.busy_until.max(pane.last_window + self.grid.size);
        }
        match place {
            Place::Open(slot) => change(aggregate, self.open.table(pane.stretch).at(slot).1, subtask),
            Place::Closed(slot) => {
                let acc = self.closed.at(slot).1.reopen(start, aggregate);
                change(aggregate, acc, subtask)
            }
            Place::Retained(hash, slot) => {
                let (key, acc) = self.retained.entry(start).or_default().at(slot);
                change(aggregate, acc, subtask)?;
                let key = key.clone();
                if pane.last_window + self.grid.size > self.fired_until {
                    let slot = self.closed.find(hash, &key);
                    let slot = slot.unwrap_or_else(|| self.closed.insert(hash, key.clone(), History::new()));
                    self.closed.at(slot).1.reopen(start, aggregate).clone_from(acc);
                }
                self.fire_again(pane, hash, key, emit)
            }
        }
    }

    /// Fires each window of `pane` that has fired before and is still kept.
    fn fire_again(
        &mut self,
        pane: Pane,
        hash: KeyHash,
        key: K,
        mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow,
    ) -> Flow {
        let (grid, watermark) = (&self.grid, self.watermark);
        let near = pane.stretch.start.saturating_sub(grid.size)..pane.last_window + grid.size;
        let own = |(&start, table): (&i64, &'_ mut Table<K, A::Acc>)| {
            table.find(hash, &key).map(|slot| (start, table.at(slot).1.clone()))
        };
        let panes: Vec<(i64, A::Acc)> = self.retained.range_mut(near).filter_map(own).collect();
        let kept = grid.windows(pane.stretch.start).take_while(|window| !grid.is_gone(window.start, watermark));
        for Stretch { start, end, .. } in kept.filter(|window| grid.has_fired(window.start, watermark)) {
            let mut total = None;
            for (_, acc) in panes.iter().filter(|(pane, _)| (start..end).contains(pane)) {
                merge_into(&mut total, acc.clone(), &mut self.aggregate, &self.subtask)?;
            }
            total.map_or(Ok(()), |acc| fire::<K, A>(key.clone(), (start, end), acc, &mut emit))?;
        }
        Ok(())
    }

    /// Fires the windows that `watermark` has reached.
    #[inline]
    pub fn advance(&mut self, watermark: i64, emit: impl FnMut(Windowed<K, A::Value>) -> Flow) -> Flow {
        self.watermark = watermark;
        if watermark < self.next_due { Ok(()) } else { self.fire_due(emit) }
    }

    fn fire_due(&mut self, mut emit: impl FnMut(Windowed<K, A::Value>) -> Flow) -> Flow {
        let reached = self.grid.end_at_or_before(i128::from(self.watermark) + 1);
        while let Some(end) = self.next_end().filter(|&end| end <= reached) {
            self.close_panes(end)?;
            let start = end - self.grid.size;
            for (_, key, history) in self.closed.iter_mut() {
                let total = history.total(start, &mut self.aggregate, &self.subtask)?;
                total.map_or(Ok(()), |acc| fire::<K, A>(key.clone(), (start, end), acc, &mut emit))?;
            }
            self.fired_until = end;
            self.forget();
        }
        if reached > self.fired_until {
            self.fired_until = reached;
            self.forget();
        }
        self.next_due = self.grid.end_at_or_before(i128::from(self.watermark) + 1 + i128::from(self.grid.slide)) - 1;
        Ok(())
    }

    /// The end of the next window that has any record.
    fn next_end(&self) -> Option<i64> {
        if self.fired_until < self.busy_until {
            return Some(self.fired_until + self.grid.slide);
        }
        Some(self.grid.end_at_or_before(i128::from(self.open.first_start()?) + i128::from(self.grid.slide)))
    }

    fn close_panes(&mut self, until: i64) -> Flow {
        while let Some((start, table)) = self.open.pop(|start| start < until) {
            self.busy_until = self.busy_until.max(self.grid.last_window(start).end);
            let mut close = |hash, key: K, acc| {
                let slot =
                    self.closed.find(hash, &key).unwrap_or_else(|| self.closed.insert(hash, key, History::new()));
                self.closed.at(slot).1.push(start, acc, &mut self.aggregate, &self.subtask)
            };
            if self.grid.lateness == 0 {
                table.drain().try_for_each(|(hash, key, acc)| close(hash, key, acc))?;
            } else {
                table.iter_mut().try_for_each(|(hash, key, acc)| close(hash, key.clone(), acc.clone()))?;
                self.retained.insert(start, mem::take(table));
            }
        }
        Ok(())
    }

    /// Drops the closed panes whose last window has fired, and the retained ones that take no more late records.
    fn forget(&mut self) {
        let is_over_by =
            |start: i64, end: i64| i128::from(start) < i128::from(end) - i128::from(self.grid.size - self.grid.slide);
        for (_, _, history) in self.closed.iter_mut() {
            while history.panes.get(0).is_some_and(|(start, _)| is_over_by(*start, self.fired_until)) {
                history.panes.remove(0);
            }
        }
        self.closed.remove_all(|history| history.panes.is_empty());
        let late_until = i128::from(self.watermark) + 1 - i128::from(self.grid.lateness);
        let last_gone = if self.watermark == i64::MAX { i64::MAX } else { self.grid.end_at_or_before(late_until) };
        let last_gone = last_gone.min(self.fired_until);
        while let Some(gone) = self.retained.first_entry().filter(|first| is_over_by(*first.key(), last_gone)) {
            self.open.offer(gone.remove());
        }
    }
}

impl<K: SavedKey, A: Merge<Acc: Data + Clone>> Checkpointed for Sliding<K, A> {
    fn settings(&self) -> String {
        format!("{}{}, by pane", self.aggregate.settings(), self.grid.settings())
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.open.iter().try_for_each(|entry| out.put(&entry))?;
        if self.grid.lateness == 0 {
            let mut closed = self.closed.iter();
            closed.try_for_each(|(key, history)| history.panes.iter_from(0).try_for_each(|pane| out.put(&(key, pane))))
        } else {
            let mut retained = self.retained.iter();
            retained
                .try_for_each(|(start, table)| table.iter().try_for_each(|(key, acc)| out.put(&(key, (start, acc)))))
        }
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key: K, (start, acc)| {
            let Some(pane) = self.grid.pane(start, self.cut) else { return };
            self.aggregate.resume(&acc);
            if start >= self.fired_until {
                self.open.table(pane.stretch).insert(hash, key, acc);
            } else {
                self.busy_until = self.busy_until.max(pane.last_window + self.grid.size);
                if self.grid.lateness > 0 {
                    self.retained.entry(start).or_default().insert(hash, key.clone(), acc.clone());
                }
                let panes = &mut self.closed.value(hash, &key, History::new).panes;
                panes.insert(panes.len(), (start, acc));
            }
        })
    }
}
