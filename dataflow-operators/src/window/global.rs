//! One window for each key, with no bounds in time: `until_end()`, and with a count for its trigger, `tumbling_count(n)`.

use std::mem;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::{Cause, Lend};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, RowFormat, SavedEntries, Stores, Tables};
use dataflow_state::{HashedKey, Key, KeyedState, Row, TimeRange};

use super::combiner::{PartialResult, TakesPartials};
use super::firing::{Firing, WindowState, Windowed};
use super::trigger::{Action, DefaultTrigger, Trigger, TriggerContext, TriggerState};
use crate::aggregate::{Add, Aggregator, Merge};
use crate::operator::{Context, Operator, Record};

/// One subtask of such windows.
pub struct GlobalWindows<K, B, A: Aggregator, T, S: TriggerState> {
    firing: Firing<K, B, A, T, S>,
    /// What a checkpoint says of the windows.
    settings: String,
    /// A key whose window has been purged stays, since its next record would only bring it back. Such keys are dropped
    /// once they are the majority, and at once from a table that is on disk.
    keys: KeyedState<K, Window<A::Acc, S>>,
    purged: usize,
}

type Window<Acc, S> = Result<WindowState<Acc, S>, <S as TriggerState>::Purged>;

impl<K: Key, B: Lend, A: Add<B>, T: for<'r> Trigger<B::Record<'r>, State = S>, S: TriggerState>
    GlobalWindows<K, B, A, T, S>
{
    /// No windows yet.
    pub fn new(firing: Firing<K, B, A, T, S>, settings: &str) -> Self {
        Self { firing, settings: settings.to_owned(), keys: KeyedState::new(), purged: 0 }
    }

    /// Does what the trigger has said of the window in `row`. A result is timed as one of the range `so_far`.
    #[inline(always)]
    fn act(
        &mut self,
        row: Row,
        so_far: TimeRange,
        action: Action,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        if action == Action::Continue {
            return Ok(());
        }
        let (key, window) = self.keys.at(row);
        if let Some(purged) = S::PURGED.filter(|_| action.purges())
            && let Ok(state) = mem::replace(window, Err(purged))
        {
            let key = key.clone();
            self.purged += 1;
            if self.keys.has_tier() {
                _ = self.keys.remove_row(row);
                self.purged = 0;
            } else if self.purged > self.keys.len() / 2 {
                self.keys.retain(|_, window| window.is_ok());
                self.purged = 0;
            }
            self.firing.close((key, state), so_far, action, ctx)
        } else {
            window.as_mut().map_or(Ok(()), |state| self.firing.fire((key, state), so_far, ctx))
        }
    }
}

impl<B: Lend, A: Add<B>> GlobalWindows<(), B, A, DefaultTrigger, ()> {
    /// Under `window_all(until_end())` there is a window even if no record came.
    pub fn open(&mut self) {
        self.keys.get_or_insert_with(&(), || Ok(self.firing.start()));
    }
}

impl<'r, K: Key, B: Lend, A: Add<B>, T: for<'any> Trigger<B::Record<'any>, State = S>, S: TriggerState>
    Operator<K, B::Record<'r>> for GlobalWindows<K, B, A, T, S>
{
    type Out = Windowed<K, A::Value>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let (row, key, window) = self.keys.entry(record.key(), || Ok(self.firing.start()));
        if window.is_err() {
            *window = Ok(self.firing.start());
            self.purged -= 1;
        }
        let Ok(state) = window else { return Ok(()) };
        let at = TriggerContext::new(TimeRange::ALL, false, record.timestamp());
        let action = self.firing.on_record((key, state), record.into_value(), at, ctx.subtask())?;
        self.act(row, TimeRange::ALL, action, ctx)
    }

    #[inline(always)]
    fn on_watermark(&mut self, watermark: i64, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        while let Some(timer) = self.firing.pop_timer(watermark) {
            let row = self.keys.find(HashedKey(&timer.payload.0, timer.hash, None));
            let Some((row, (key, Ok(state)))) = row.map(|row| (row, self.keys.at(row))) else { continue };
            if !state.has_timer_at(timer.time) {
                continue;
            }
            let action =
                self.firing.on_timer((key, state), TriggerContext::new(TimeRange::ALL, false, Some(timer.time)))?;
            // At the end of the input every timer is due, so timers that set the next would never stop.
            if watermark == i64::MAX {
                self.firing.delete_timer((key, state), TimeRange::ALL);
            }
            self.act(row, TimeRange::new(i64::MIN, timer.time.saturating_add(1)), action, ctx)?;
        }
        Ok(())
    }

    fn on_end(&mut self, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        self.purged = 0;
        for (key, window) in self.keys.drain() {
            let Ok(mut state) = window else { continue };
            let action = self.firing.on_end((&key, &mut state), TimeRange::ALL)?;
            self.firing.close((key, state), TimeRange::ALL, action, ctx)?;
        }
        Ok(())
    }

    fn keys(&self) -> usize {
        self.keys.len() - if self.keys.has_tier() { 0 } else { self.purged }
    }
}

impl<K: Key, B: Lend, A: Add<B> + Merge> TakesPartials<K, A> for GlobalWindows<K, B, A, DefaultTrigger, ()> {
    fn on_partial(
        &mut self,
        PartialResult { hash, key, mut acc, .. }: PartialResult<K, A::Acc>,
        _: i64,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<bool, Cause> {
        self.firing.aggregate.adopt(&mut acc);
        match self.keys.get_mut(HashedKey(&key, hash, None)) {
            Some(Ok(state)) => self.firing.aggregate.merge(&mut state.acc, acc, ctx.subtask())?,
            _ => _ = self.keys.insert_new(hash, key, Ok(WindowState::of(acc))),
        }
        Ok(true)
    }
}

impl<K, B, A: Aggregator, T, S: TriggerState> Checkpointed for GlobalWindows<K, B, A, T, S>
where
    Self: KeyedStore,
{
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

struct UnlessPurged;

impl<K: Key + Data, State: Data, Purged> RowFormat<K, Result<State, Purged>> for UnlessPurged {
    type Saved = State;

    fn put(key: &K, window: &Result<State, Purged>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        window.as_ref().map_or(Ok(()), |state| out.put_pair(key, state))
    }

    fn take(_: Option<Result<State, Purged>>, state: State) -> Result<State, Purged> {
        Ok(state)
    }

    fn is_void(window: &Result<State, Purged>) -> bool {
        window.is_err()
    }
}

impl<K: Key + Data, B, A: Aggregator<Acc: Data>, T, S: TriggerState + Data> KeyedStore
    for GlobalWindows<K, B, A, T, S>
{
    type Key = K;
    type Saved = WindowState<A::Acc, S>;

    fn settings(&self) -> String {
        self.firing.settings(&self.settings)
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add(UnlessPurged, TimeRange::ALL, &mut self.keys)?;
        if self.keys.has_tier() {
            self.purged = 0;
        }
        self.firing.list_timers(tables)
    }

    fn adopts(&mut self, _: TimeRange) -> bool {
        !Firing::<K, B, A, T, S>::RESUMES
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, mut state| {
            self.firing.resume(&key, TimeRange::ALL, &mut state);
            self.keys.load_new(hash, key, Ok(state)).map(drop)
        })
    }
}
