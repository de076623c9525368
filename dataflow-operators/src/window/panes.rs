//! Sliding windows that are merged from panes. A record is added once, and a result takes a few merges however many
//! panes its window has.
//!
//! A pane is *open* until the first window that holds it fires, and *closed* from then on. Open panes have a table of
//! keys each. A closed pane moves to its key's [`History`], where [`TwoStacks`] gives each window's total. A record
//! behind the watermark may change a closed pane, which spoils those stacks. [`Blocks`] then gives the totals for a
//! while, and it also gives those of the windows that fire again within their lateness.

use std::collections::BTreeMap;
use std::mem;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, RowFormat, SavedEntries, Stores, Tables, keys_collide};
use dataflow_state::{HashedKey, Key, KeyRef, KeyedState, TimeRange, WindowedState};

use super::assigner::{Lateness, Pane, Sliding, WindowAssigner};
use super::blocks::Blocks;
use super::combiner::{PartialResult, TakesPartials};
use super::firing::{Windowed, emit};
use super::two_stacks::{Merger, Merging, TwoStacks};
use crate::aggregate::{Add, Aggregator, Merge};
use crate::operator::{Context, Operator, Record, out_of_range};
use crate::time_map::TimeMap;

/// A key with no more panes than this has them merged directly, and so allocates no stacks.
const FEW_PANES: usize = 2;

/// Rebuilding the stacks from so many panes costs about what one total from the blocks does.
const PANES_PER_TOTAL: usize = 32;

/// One subtask of such windows.
pub struct PaneWindows<K, B, A: Aggregator> {
    windows: Sliding,
    lateness: Lateness,
    aggregate: A,
    /// The end of the last window that the watermark has reached. The panes before it are closed.
    fired_until: i64,
    /// The watermark at which the next window ends.
    next_due: i64,
    /// The end of the last window that holds any closed pane.
    busy_until: i64,
    open: WindowedState<K, A::Acc>,
    /// The closed panes of windows that are still to fire. Each slide visits all these keys.
    closed: KeyedState<K, History<A::Acc>>,
    /// With lateness allowed, every closed pane that is not gone, by its start.
    retained: BTreeMap<i64, KeyedState<K, A::Acc>>,
    blocks: Blocks<K, A::Acc>,
    _input: Kind<B>,
}

/// The closed panes of one key.
struct History<Acc> {
    /// By their starts.
    panes: TimeMap<Acc>,
    stacks: TwoStacks<Acc>,
    /// How many more windows are to come from the blocks before the stacks are rebuilt.
    windows_from_blocks: usize,
}

impl<Acc> Default for History<Acc> {
    fn default() -> Self {
        Self { panes: TimeMap::default(), stacks: TwoStacks::default(), windows_from_blocks: 0 }
    }
}

impl<Acc> History<Acc> {
    /// The closed pane at `start`, to change. It is `init()` if the key had no record in it.
    fn reopen(&mut self, start: i64, init: impl FnOnce() -> Acc) -> &mut Acc {
        self.stacks.clear();
        self.windows_from_blocks = self.panes.len() / PANES_PER_TOTAL;
        if self.panes.last_until(start).is_none_or(|(pane, _)| pane != start) {
            self.panes.insert(start, init());
        }
        self.panes.last_until(start).expect("it has this pane").1
    }
}

fn merger<'m, A: Merge<Acc: Clone>>(aggregate: &'m mut A, subtask: &'m Subtask) -> Merger<'m, A> {
    Merger { aggregate, merging: &Merging::BY_TRAITS, subtask }
}

impl<K: Key, B, A: Merge<Acc: Clone>> PaneWindows<K, B, A> {
    /// No windows yet.
    pub fn new(_input: Kind<B>, aggregate: A, windows: Sliding, lateness: Lateness) -> Self {
        let ([fired_until, next_due, busy_until], blocks) = ([i64::MIN; 3], Blocks::new(&windows));
        let (open, closed, retained) = Default::default();
        Self { windows, lateness, aggregate, fired_until, next_due, busy_until, open, closed, retained, blocks, _input }
    }

    /// The pane of `time`, if any window still takes records of that time.
    #[inline]
    fn live_pane(&self, time: i64, watermark: i64) -> Option<Pane> {
        self.windows.pane(time).filter(|pane| !self.lateness.is_gone(pane.last_end, watermark))
    }

    /// Whether a change to the pane must be followed by [`fire_again`](Self::fire_again).
    fn is_retained(&self, pane: Pane) -> bool {
        pane.range.start < self.fired_until && self.lateness.0 > 0
    }

    /// The key's accumulator in a live pane, to change with the aggregate.
    #[inline]
    fn accumulator(&mut self, key: impl KeyRef<K>, pane: Pane) -> (&mut A::Acc, &mut A) {
        let (aggregate, start) = (&mut self.aggregate, pane.range.start);
        let table = if start >= self.fired_until {
            self.open.table(pane.range)
        } else {
            self.busy_until = self.busy_until.max(pane.last_end);
            self.blocks.invalidate(key, start);
            if self.lateness.0 == 0 {
                let history = self.closed.get_or_insert_with(key, History::default);
                return (history.reopen(start, || aggregate.start()), aggregate);
            }
            self.retained.entry(start).or_default()
        };
        (table.get_or_insert_with(key, || aggregate.start()), aggregate)
    }

    /// Copies a retained pane that has changed to the key's history. Then fires each of the pane's windows that has
    /// fired before and is not gone.
    fn fire_again(
        &mut self,
        key: &K,
        pane: Pane,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        let (key, start, watermark) = (HashedKey(key, key.key_hash(), None), pane.range.start, ctx.watermark());
        if pane.last_end > self.fired_until
            && let Some(acc) = self.retained.get_mut(&start).and_then(|table| table.get(key))
        {
            self.closed.get_or_insert_with(key, History::default).reopen(start, || acc.clone()).clone_from(acc);
        }
        let fired = self.windows.windows(start, self.fired_until);
        for window in fired.take_while(|window| !self.lateness.is_gone(window.end, watermark)) {
            let merger = &mut merger(&mut self.aggregate, ctx.subtask());
            let total = self.blocks.total(key, window, merger, &mut |range, total, merger| {
                let mut panes = self.retained.range_mut(range.start..range.end).filter_map(|(_, table)| table.get(key));
                panes.try_for_each(|acc| merger.append_copy(total, acc))
            })?;
            if let Some(total) = total {
                emit(&self.aggregate, key.to_key(), window, total, ctx)?;
            }
        }
        Ok(())
    }

    fn fire_due(&mut self, ctx: &mut impl Context<K, Windowed<K, A::Value>>) -> Result<(), Cause> {
        let watermark = i128::from(ctx.watermark());
        let reached = self.windows.end_at_or_before(watermark + 1);
        while let Some(end) = self.next_end().filter(|&end| end <= reached) {
            self.close_panes(end, ctx.subtask())?;
            self.fire(TimeRange::new(end - self.windows.size, end), ctx)?;
            self.fired_until = end;
            self.forget(ctx.watermark());
        }
        if reached > self.fired_until {
            self.fired_until = reached;
            self.forget(ctx.watermark());
        }
        self.next_due = self.windows.end_at_or_before(watermark + 1 + i128::from(self.windows.slide)) - 1;
        Ok(())
    }

    /// The end of the next window that has any record.
    fn next_end(&self) -> Option<i64> {
        if self.fired_until < self.busy_until {
            return Some(self.fired_until + self.windows.slide);
        }
        Some(self.windows.end_at_or_before(i128::from(self.open.first()?.start) + i128::from(self.windows.slide)))
    }

    fn close_panes(&mut self, until: i64, subtask: &Subtask) -> Result<(), Cause> {
        let merger = &mut merger(&mut self.aggregate, subtask);
        while let Some((TimeRange { start, .. }, table)) = self.open.pop(|pane| pane.start < until) {
            self.busy_until = self.busy_until.max(self.windows.last_window(start).end);
            let mut close = |key: &K, acc: A::Acc| {
                let history = self.closed.get_or_insert_with(key, History::default);
                if history.stacks.slide_to(until - self.windows.size) {
                    history.stacks.push(acc.clone(), merger)?;
                }
                history.panes.insert(start, acc);
                Ok::<_, Cause>(())
            };
            if self.lateness.0 == 0 {
                table.drain().try_for_each(|(key, acc)| close(&key, acc))?;
            } else {
                table.try_for_each(|key, acc| close(key, acc.clone()))?;
                self.retained.insert(start, mem::take(table));
            }
        }
        Ok(())
    }

    /// Gives each key's result for a window whose panes have all closed.
    fn fire(&mut self, window: TimeRange, ctx: &mut impl Context<K, Windowed<K, A::Value>>) -> Result<(), Cause> {
        self.closed.try_for_each(|key, History { panes, stacks, windows_from_blocks }| {
            let merger = &mut merger(&mut self.aggregate, ctx.subtask());
            let mut total = None;
            if *windows_from_blocks > 0 {
                *windows_from_blocks -= 1;
                total = self.blocks.total(key, window, merger, &mut |range, total, merger| {
                    panes
                        .try_for_each(range.start, range.end.saturating_sub(1), |_, acc| merger.append_copy(total, acc))
                })?;
            } else if panes.len() <= FEW_PANES {
                stacks.clear();
                panes.try_for_each(window.start, i64::MAX, |_, acc| merger.append(&mut total, acc.clone()))?;
            } else {
                total = stacks.total(window.start, merger, |list, _| {
                    panes.try_for_each(window.start, i64::MAX, |start, acc| {
                        list.push((start, acc.clone()));
                        Ok(())
                    })
                })?;
            }
            total.map_or(Ok(()), |total| emit(&self.aggregate, key.clone(), window, total, ctx))
        })
    }

    /// Drops the closed panes whose last window has fired, and the retained ones that take no more late records.
    fn forget(&mut self, watermark: i64) {
        let overlap = i128::from(self.windows.size - self.windows.slide);
        let is_over_by = |start: i64, end: i64| i128::from(start) < i128::from(end) - overlap;
        self.closed.retain(|_, history| {
            history.panes.drop_while(|start| is_over_by(start, self.fired_until));
            !history.panes.is_empty()
        });
        let late_until = i128::from(watermark) + 1 - i128::from(self.lateness.0);
        let last_gone = if watermark == i64::MAX { i64::MAX } else { self.windows.end_at_or_before(late_until) };
        let last_gone = last_gone.min(self.fired_until);
        while let Some(gone) = self.retained.first_entry().filter(|first| is_over_by(*first.key(), last_gone)) {
            self.open.recycle(gone.remove());
        }
        self.blocks.drop_while(|start| is_over_by(start, last_gone));
    }
}

impl<'r, K: Key, B: Lend, A: Add<B> + Merge<Acc: Clone>> Operator<K, B::Record<'r>> for PaneWindows<K, B, A> {
    type Out = Windowed<K, A::Value>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let time = record.time();
        if let Some((_, table)) = self.open.recent(time) {
            let acc = table.get_or_insert_with(record.key(), || self.aggregate.start());
            return self.aggregate.add(acc, record.into_value(), ctx.subtask());
        }
        if !self.windows.is_usable(time) {
            return Err(out_of_range(time));
        }
        let Some(pane) = self.live_pane(time, ctx.watermark()) else { return Ok(()) };
        let key = self.is_retained(pane).then(|| record.key().to_key());
        let (acc, aggregate) = self.accumulator(record.key(), pane);
        aggregate.add(acc, record.into_value(), ctx.subtask())?;
        key.map_or(Ok(()), |key| self.fire_again(&key, pane, ctx))
    }

    #[inline(always)]
    fn on_watermark(&mut self, watermark: i64, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        if watermark < self.next_due { Ok(()) } else { self.fire_due(ctx) }
    }

    #[inline(always)]
    fn is_late(&mut self, record: &impl Record<K, B::Record<'r>>, watermark: i64) -> bool {
        let time = record.time();
        time <= watermark
            && self.lateness.is_late(time, watermark)
            && self.windows.is_usable(time)
            && self.live_pane(time, watermark).is_none()
    }

    /// A key counts once for each open or retained pane, and once for all its closed ones.
    fn keys(&self) -> usize {
        self.open.entries() + self.closed.len() + self.retained.values().map(KeyedState::len).sum::<usize>()
    }
}

impl<K: Key, B, A: Merge<Acc: Clone>> TakesPartials<K, A> for PaneWindows<K, B, A> {
    #[inline]
    fn on_partial(
        &mut self,
        partial: PartialResult<K, A::Acc>,
        time: i64,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<bool, Cause> {
        let key = HashedKey(&partial.key, partial.hash, None);
        if let Some((_, table)) = self.open.recent(time) {
            let acc = table.get_or_insert_with(key, || self.aggregate.start());
            return self.aggregate.merge(acc, partial.acc, ctx.subtask()).map(|()| true);
        }
        let Some(pane) = self.live_pane(time, ctx.watermark()) else { return Ok(false) };
        let (acc, aggregate) = self.accumulator(key, pane);
        aggregate.merge(acc, partial.acc, ctx.subtask())?;
        if self.is_retained(pane) {
            self.fire_again(&partial.key, pane, ctx)?;
        }
        Ok(true)
    }
}

impl<K, B, A: Aggregator> Checkpointed for PaneWindows<K, B, A>
where
    Self: KeyedStore,
{
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

/// Saves an accumulator with the start of its table's pane.
struct InPane;

impl<K: Key + Data, Acc: Data> RowFormat<K, Acc> for InPane {
    type Saved = (i64, Acc);

    fn put(key: &K, acc: &Acc, pane: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &(pane.start, acc))
    }

    fn take(_: Option<Acc>, (_, acc): (i64, Acc)) -> Acc {
        acc
    }
}

/// Saves a pair for each pane of a history. Its stacks are made again from those.
struct ByPane;

impl<K: Key + Data, Acc: Data> RowFormat<K, History<Acc>> for ByPane {
    type Saved = (i64, Acc);

    fn put(key: &K, history: &History<Acc>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        history.panes.try_for_all(|start, acc| out.put_pair(key, &(start, acc)))
    }

    fn take(history: Option<History<Acc>>, (start, acc): (i64, Acc)) -> History<Acc> {
        let mut history = history.unwrap_or_default();
        history.panes.insert(start, acc);
        history
    }
}

impl<K: Key + Data, B, A: Merge<Acc: Data + Clone>> KeyedStore for PaneWindows<K, B, A> {
    type Key = K;
    /// A pane's start and its accumulator.
    type Saved = (i64, A::Acc);

    fn settings(&self) -> String {
        let windows = self.lateness.describe(&WindowAssigner::<()>::settings(&self.windows));
        format!("{}{windows}, by pane", self.aggregate.settings())
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        self.open.tables_mut().try_for_each(|(pane, table)| tables.add(InPane, pane, table))?;
        self.blocks.list(tables)?;
        if self.lateness.0 == 0 {
            return tables.add(ByPane, TimeRange::ALL, &mut self.closed);
        }
        // The histories are copies of retained panes.
        tables.add_unsaved(ByPane, TimeRange::ALL, &mut self.closed)?;
        self.retained.iter_mut().try_for_each(|(&start, table)| tables.add(InPane, TimeRange::new(start, start), table))
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (start, acc)| {
            let Some(pane) = self.windows.pane(start) else { return Ok(()) };
            self.aggregate.resume(&acc);
            if start >= self.fired_until {
                return self.open.table(pane.range).load_new(hash, key, acc).map(drop);
            }
            self.busy_until = self.busy_until.max(pane.last_end);
            if self.lateness.0 > 0 {
                self.retained.entry(start).or_default().load_new(hash, key.clone(), acc.clone())?;
            }
            if pane.last_end > self.fired_until {
                let panes = &mut self.closed.get_or_insert_with(HashedKey(&key, hash, None), History::default).panes;
                if panes.last_until(start).is_some_and(|(other, _)| other == start) {
                    return Err(keys_collide());
                }
                panes.insert(start, acc);
            }
            Ok(())
        })
    }
}
