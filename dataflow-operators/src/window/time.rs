//! The windows of a [`WindowAssigner`], with a table of keys for each window.

use std::mem;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::{Cause, Lend};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, RowFormat, SavedEntries, Stores, Tables};
use dataflow_state::{HashedKey, Key, KeyedState, Row, TimeRange, WindowedState};
use serde::{Deserialize, Serialize};

use super::assigner::{Lateness, Tumbling, WindowAssigner};
use super::combiner::{PartialResult, TakesPartials};
use super::firing::{Firing, WindowState, Windowed};
use super::trigger::{Action, DefaultTrigger, Trigger, TriggerContext, TriggerState};
use crate::aggregate::{Add, Aggregator, Merge};
use crate::operator::{Context, Operator, Record};

/// How a record gets into each of its windows but the last.
pub trait Copier<T> {
    fn copy(record: &T) -> T;
}

/// For windows that may overlap.
pub struct Cloned;

impl<T: Clone> Copier<T> for Cloned {
    #[inline(always)]
    fn copy(record: &T) -> T {
        record.clone()
    }
}

/// For windows that never overlap, whose records need not be `Clone`.
pub struct NeverCopied;

impl<T> Copier<T> for NeverCopied {
    #[inline(always)]
    fn copy(_: &T) -> T {
        unreachable!("a record has one window")
    }
}

/// One subtask of such windows. `W` is the assigner and `C` the `Copier`.
pub struct TimeWindows<K, B, A: Aggregator, T, S, W, C> {
    assigner: W,
    lateness: Lateness,
    firing: Firing<K, B, A, T, S>,
    watermark: i64,
    open: WindowedState<K, WindowState<A::Acc, S>>,
    /// The windows that have ended, and are kept for late records.
    ended: WindowedState<K, WindowState<A::Acc, S>>,
    /// The windows of the record at hand.
    assigned: Vec<TimeRange>,
    _copier: C,
}

impl<K, B, A, T, S, W, C> TimeWindows<K, B, A, T, S, W, C>
where
    K: Key,
    B: Lend,
    A: Add<B>,
    T: for<'r> Trigger<B::Record<'r>, State = S>,
    S: TriggerState,
    W: for<'r> WindowAssigner<B::Record<'r>>,
{
    /// No windows yet.
    pub fn new(firing: Firing<K, B, A, T, S>, assigner: W, lateness: Lateness, _copier: C) -> Self {
        let (open, ended, assigned) = Default::default();
        Self { assigner, lateness, firing, watermark: i64::MIN, open, ended, assigned, _copier }
    }

    /// Lists the windows of a record that still take it. This is inlined although it is rare, because a call would take
    /// the record's address, and so keep every record out of registers.
    #[inline(always)]
    fn assign(&mut self, record: &B::Record<'_>, time: i64) -> Result<(), Cause> {
        self.assigned.clear();
        self.assigner.assign(record, time, &mut self.assigned)?;
        self.keep_live_windows(time)
    }

    fn keep_live_windows(&mut self, time: i64) -> Result<(), Cause> {
        if let Some(TimeRange { start, end }) = self.assigned.iter().find(|window| !window.contains(time)) {
            return Err(format!("its assigner put a record of time {time} in the window {start}..{end}").into());
        }
        self.assigned.retain(|window| !self.lateness.is_gone(window.end, self.watermark));
        Ok(())
    }

    /// The table of a window that is not gone.
    #[inline]
    #[allow(clippy::type_complexity, reason = "these are the types of two fields")]
    fn table(&mut self, window: TimeRange) -> (&mut KeyedState<K, WindowState<A::Acc, S>>, &mut Firing<K, B, A, T, S>) {
        let windows = if window.end - 1 <= self.watermark { &mut self.ended } else { &mut self.open };
        (windows.table(window), &mut self.firing)
    }

    /// Fires the trigger's timers that are due at `now`.
    #[inline(always)]
    fn fire_timers(&mut self, now: i64, ctx: &mut impl Context<K, Windowed<K, A::Value>>) -> Result<(), Cause> {
        while let Some(timer) = self.firing.pop_timer(now) {
            let (key, window) = &timer.payload;
            let (has_ended, is_gone) =
                (window.end - 1 <= self.watermark, self.lateness.is_late(window.end, timer.time));
            let (table, firing) = self.table(*window);
            let row = table.find(HashedKey(key, timer.hash, None));
            let Some(row) = row.filter(|&row| table.at(row).1.has_timer_at(timer.time)) else { continue };
            if is_gone {
                table.at(row).1.forget_timer();
            } else {
                let action =
                    firing.on_timer(table.at(row), TriggerContext::new(*window, has_ended, Some(timer.time)))?;
                act(firing, table, row, *window, action, ctx)?;
            }
        }
        Ok(())
    }

    /// Ends the earliest open window.
    fn end_first(&mut self, ctx: &mut impl Context<K, Windowed<K, A::Value>>) -> Result<(), Cause> {
        let Some((window, table)) = self.open.pop(|_| true) else { return Ok(()) };
        if self.lateness.0 == 0 {
            for (key, mut state) in table.drain() {
                let action = self.firing.on_end((&key, &mut state), window)?;
                self.firing.close((key, state), window, action, ctx)?;
            }
            return Ok(());
        }
        let kept = self.ended.table(window);
        mem::swap(kept, table);
        let mut purged = Vec::new();
        kept.try_for_each(|key, state| {
            let action = self.firing.on_end((key, state), window)?;
            purged.extend(action.purges().then(|| key.clone()));
            if action.fires() { self.firing.fire((key, state), window, ctx) } else { Ok(()) }
        })?;
        for key in &purged {
            let Some(row) = kept.find(key) else { continue };
            self.firing.close(kept.remove_row(row), window, Action::Purge, ctx)?;
        }
        Ok(())
    }
}

/// Does what the trigger has said of the window in `row`.
#[inline(always)]
fn act<K: Key, B: Lend, A: Add<B>, T: for<'r> Trigger<B::Record<'r>, State = S>, S: TriggerState>(
    firing: &mut Firing<K, B, A, T, S>,
    table: &mut KeyedState<K, WindowState<A::Acc, S>>,
    row: Row,
    window: TimeRange,
    action: Action,
    ctx: &mut impl Context<K, Windowed<K, A::Value>>,
) -> Result<(), Cause> {
    match action {
        Action::Continue => Ok(()),
        Action::Fire => firing.fire(table.at(row), window, ctx),
        Action::Purge | Action::FireAndPurge => firing.close(table.remove_row(row), window, action, ctx),
    }
}

impl<'r, K, B, A, T, S, W, C> Operator<K, B::Record<'r>> for TimeWindows<K, B, A, T, S, W, C>
where
    K: Key,
    B: Lend,
    A: Add<B>,
    T: for<'any> Trigger<B::Record<'any>, State = S>,
    S: TriggerState,
    W: for<'any> WindowAssigner<B::Record<'any>>,
    C: Copier<B::Record<'r>>,
{
    type Out = Windowed<K, A::Value>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let time = record.time();
        let (window, has_ended, table, firing) = if <W as WindowAssigner<B::Record<'r>>>::DISJOINT
            && let Some((window, table)) = self.open.recent(time)
        {
            (window, false, table, &mut self.firing)
        } else {
            if <W as WindowAssigner<B::Record<'r>>>::DISJOINT {
                std::hint::cold_path();
            }
            self.assign(record.value(), time)?;
            let Some(last) = self.assigned.pop() else { return Ok(()) };
            for index in 0..self.assigned.len() {
                let window = self.assigned[index];
                let at = TriggerContext::new(window, window.end - 1 <= self.watermark, Some(time));
                let (table, firing) = self.table(window);
                let (row, key, state) = table.entry(record.key(), || firing.start());
                let action = firing.on_record((key, state), C::copy(record.value()), at, ctx.subtask())?;
                act(firing, table, row, window, action, ctx)?;
            }
            let has_ended = last.end - 1 <= self.watermark;
            let (table, firing) = self.table(last);
            (last, has_ended, table, firing)
        };
        let (row, key, state) = table.entry(record.key(), || firing.start());
        let at = TriggerContext::new(window, has_ended, Some(time));
        let action = firing.on_record((key, state), record.into_value(), at, ctx.subtask())?;
        act(firing, table, row, window, action, ctx)
    }

    /// Ends the windows that the watermark has reached, each after the timers before its end, and drops those that can
    /// take no more records.
    #[inline(always)]
    fn on_watermark(&mut self, watermark: i64, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        while let Some(TimeRange { end, .. }) = self.open.first().filter(|first| first.end - 1 <= watermark) {
            self.fire_timers(end - 1, ctx)?;
            while self.open.first().is_some_and(|first| first.end == end) {
                self.end_first(ctx)?;
            }
            self.watermark = end - 1;
        }
        self.watermark = watermark;
        self.fire_timers(watermark, ctx)?;
        while let Some((window, table)) = self.ended.pop(|window| self.lateness.is_gone(window.end, watermark)) {
            mem::take(table).drain().try_for_each(|entry| self.firing.close(entry, window, Action::Purge, ctx))?;
        }
        Ok(())
    }

    /// A record for which the assigner fails is not late, so that `on_record` reports the failure.
    #[inline(always)]
    fn is_late(&mut self, record: &impl Record<K, B::Record<'r>>, watermark: i64) -> bool {
        record.time() <= watermark
            && self.lateness.is_late(record.time(), watermark)
            && self.assign(record.value(), record.time()).is_ok()
            && self.assigned.is_empty()
    }

    /// A key counts once for each of its windows.
    fn keys(&self) -> usize {
        self.open.entries() + self.ended.entries()
    }
}

impl<K: Key, B: Lend, A: Add<B> + Merge> TakesPartials<K, A>
    for TimeWindows<K, B, A, DefaultTrigger, (), Tumbling, NeverCopied>
{
    #[inline]
    fn on_partial(
        &mut self,
        mut partial: PartialResult<K, A::Acc>,
        time: i64,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<bool, Cause> {
        self.firing.aggregate.adopt(&mut partial.acc);
        let (window, table, firing) = match self.open.recent(time) {
            Some((window, table)) => (window, table, &mut self.firing),
            None => {
                let window = self.assigner.0.last_window(time);
                if self.lateness.is_gone(window.end, self.watermark) {
                    return Ok(false);
                }
                let (table, firing) = self.table(window);
                (window, table, firing)
            }
        };
        let (_, key, state) = table.entry(HashedKey(&partial.key, partial.hash, None), || firing.start());
        firing.aggregate.merge(&mut state.acc, partial.acc, ctx.subtask())?;
        if window.end - 1 <= ctx.watermark() {
            firing.fire((key, state), window, ctx)?;
        }
        Ok(true)
    }
}

/// How a checkpoint names a window.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum SavedWindow {
    /// See [`WindowAssigner::size`].
    Start(i64),
    Bounds(i64, i64),
}

/// Saves a key's state with its window's start, or with both its `BOUNDS`.
struct InWindow<const BOUNDS: bool>;

impl<K: Key + Data, State: Data, const BOUNDS: bool> RowFormat<K, State> for InWindow<BOUNDS> {
    type Saved = (SavedWindow, State);

    fn put(key: &K, state: &State, TimeRange { start, end }: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &(if BOUNDS { SavedWindow::Bounds(start, end) } else { SavedWindow::Start(start) }, state))
    }

    fn take(_: Option<State>, (_, state): Self::Saved) -> State {
        state
    }
}

impl<K, B, A: Aggregator, T, S, W, C> Checkpointed for TimeWindows<K, B, A, T, S, W, C>
where
    Self: KeyedStore,
{
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

impl<K, B, A, T, S, W, C> KeyedStore for TimeWindows<K, B, A, T, S, W, C>
where
    K: Key + Data,
    B: Lend,
    A: Aggregator<Acc: Data>,
    S: TriggerState + Data,
    W: WindowAssigner<B::Record<'static>>,
{
    type Key = K;
    type Saved = (SavedWindow, WindowState<A::Acc, S>);

    fn settings(&self) -> String {
        self.firing.settings(&self.lateness.describe(&self.assigner.settings()))
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        for (window, table) in self.open.tables_mut().chain(self.ended.tables_mut()) {
            match self.assigner.size() {
                Some(_) => tables.add(InWindow::<false>, window, table)?,
                None => tables.add(InWindow::<true>, window, table)?,
            }
        }
        self.firing.list_timers(tables)
    }

    fn adopts(&mut self, window: TimeRange) -> bool {
        let windows = if window.end - 1 <= self.watermark { &mut self.ended } else { &mut self.open };
        windows.table(window);
        !Firing::<K, B, A, T, S>::RESUMES
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (window, mut state)| {
            let window = match (window, self.assigner.size()) {
                (SavedWindow::Start(start), Some(size)) => TimeRange::new(start, start + size),
                (SavedWindow::Bounds(start, end), _) => TimeRange::new(start, end),
                (SavedWindow::Start(_), None) => {
                    return Err("its windows were built in, and now have an assigner".into());
                }
            };
            self.firing.resume(&key, window, &mut state);
            let windows = if window.end - 1 <= self.watermark { &mut self.ended } else { &mut self.open };
            windows.table(window).load_new(hash, key, state).map(drop)
        })
    }
}
