//! What all windows do alike: add a record, ask the trigger, and give a result.

use dataflow_core::codec::Data;
use dataflow_core::key::KeyHash;
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::snapshot::Tables;
use dataflow_state::{Key, TimeRange, TimerEntry, TimerWheel};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::trigger::{Action, Trigger, TriggerContext, TriggerState};
use crate::aggregate::{Add, Aggregator, Merge};
use crate::operator::{Context, NOT_TIMED};

/// The result of a time window, which covers `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Windowed<K, V> {
    /// The key, or `()` under `window_all`.
    pub key: K,
    /// The window's first millisecond.
    pub start: i64,
    /// The millisecond after its last.
    pub end: i64,
    /// What the aggregate gave.
    pub value: V,
}

/// Gives the result of one key's window. It is timed at the window's last millisecond, if the window has one, and
/// otherwise like the record or the watermark at hand.
#[inline(always)]
pub(super) fn emit<K, A: Aggregator>(
    aggregate: &A,
    key: K,
    window: TimeRange,
    acc: A::Acc,
    ctx: &mut impl Context<K, Windowed<K, A::Value>>,
) -> Result<(), Cause> {
    let Some(value) = aggregate.finish(acc)? else { return Ok(()) };
    let result = Windowed { key, start: window.start, end: window.end, value };
    if window == TimeRange::ALL { ctx.emit(result) } else { ctx.emit_at(result, window.end - 1) }
}

/// What one key has in one window.
pub struct WindowState<Acc, S> {
    pub(super) acc: Acc,
    trigger: S,
}

impl<Acc, S: TriggerState> WindowState<Acc, S> {
    #[inline(always)]
    pub(super) fn of(acc: Acc) -> Self {
        Self { acc, trigger: S::default() }
    }

    /// Whether a timer of this time is its own. One that was deleted while the window lay on disk still fires.
    pub(super) fn has_timer_at(&mut self, time: i64) -> bool {
        self.trigger.timer().is_some_and(|timer| timer.time == Some(time))
    }

    /// Notes that its timer has been taken from the wheel, and gives the timer's time.
    pub(super) fn forget_timer(&mut self) -> Option<i64> {
        self.trigger.timer().and_then(|timer| std::mem::take(timer).time)
    }
}

/// It is saved as `(trigger, acc)`, or as the accumulator alone if the trigger keeps nothing.
impl<Acc: Serialize, S: Serialize> Serialize for WindowState<Acc, S> {
    fn serialize<Z: Serializer>(&self, serializer: Z) -> Result<Z::Ok, Z::Error> {
        if size_of::<S>() == 0 {
            self.acc.serialize(serializer)
        } else {
            (&self.trigger, &self.acc).serialize(serializer)
        }
    }
}

impl<'de, Acc: Data, S: Data + Default> Deserialize<'de> for WindowState<Acc, S> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (trigger, acc) = if size_of::<S>() == 0 {
            (S::default(), Acc::deserialize(deserializer)?)
        } else {
            Deserialize::deserialize(deserializer)?
        };
        Ok(Self { acc, trigger })
    }
}

/// Copies an accumulator, so that a window can fire and be kept. Only `#[allowed_lateness]` and a user's trigger need
/// that, so only they ask for `Clone`.
type CopyAcc<Acc> = Option<fn(&Acc) -> Acc>;

/// The aggregate `A` and the trigger `T` of one subtask's windows over the records of `B`. `S` is the trigger's state.
pub struct Firing<K, B, A: Aggregator, T, S> {
    pub(super) aggregate: A,
    trigger: T,
    copy: CopyAcc<A::Acc>,
    /// The timers that the trigger has set, each with its key and its window as it was then.
    timers: TimerWheel<(K, TimeRange)>,
    _types: Kind<(B, S)>,
}

impl<K, B, A: Aggregator, T, S: TriggerState> Firing<K, B, A, T, S> {
    /// What a checkpoint says of the aggregate and the trigger, around what it says of the `windows`.
    pub(super) fn settings(&self, windows: &str) -> String {
        let trigger = if S::HAS_TIMER { ", with a trigger" } else { "" };
        format!("{}{windows}{trigger}", self.aggregate.settings())
    }

    /// Whether [`resume`](Self::resume) does anything, so that saved windows must all be read.
    pub(super) const RESUMES: bool = A::RESUMES || S::HAS_TIMER;

    pub(super) fn list_timers<Saved>(&mut self, tables: &mut Tables<'_, K, Saved>) -> Result<(), Cause>
    where
        K: Key + Data,
    {
        if S::HAS_TIMER { tables.add_timers(&mut self.timers) } else { Ok(()) }
    }
}

impl<K: Key, B, A: Aggregator, T, S: TriggerState> Firing<K, B, A, T, S> {
    /// Takes up a window from a checkpoint.
    pub(super) fn resume(&mut self, key: &K, window: TimeRange, state: &mut WindowState<A::Acc, S>) {
        self.aggregate.resume(&state.acc);
        let time = state.forget_timer();
        self.set_timer(key, window, &mut state.trigger, time);
    }

    /// Replaces the window's timer with one at `time`, or with none.
    #[inline(always)]
    fn set_timer(&mut self, key: &K, window: TimeRange, state: &mut S, time: Option<i64>) {
        if let Some(timer) = state.timer().filter(|timer| timer.time != time) {
            if let Some(id) = timer.id {
                self.timers.cancel(id);
            }
            timer.id = time.map(|time| self.timers.set(time, KeyHash::of(key), (key.clone(), window)));
            timer.time = time;
        }
    }
}

impl<K: Key, B: Lend, A: Add<B>, T: for<'r> Trigger<B::Record<'r>, State = S>, S: TriggerState> Firing<K, B, A, T, S> {
    /// Before any record.
    pub fn new(_: Kind<B>, aggregate: A, trigger: T, copy: CopyAcc<A::Acc>) -> Self {
        Self { aggregate, trigger, copy, timers: TimerWheel::default(), _types: Kind::new() }
    }

    /// The state of a window before its first record.
    #[inline(always)]
    pub(super) fn start(&mut self) -> WindowState<A::Acc, S> {
        WindowState::of(self.aggregate.start())
    }

    /// Adds a record, and asks the trigger.
    #[inline(always)]
    pub(super) fn on_record(
        &mut self,
        (key, state): (&K, &mut WindowState<A::Acc, S>),
        record: B::Record<'_>,
        at: TriggerContext,
        subtask: &Subtask,
    ) -> Result<Action, Cause> {
        let action = self.ask(
            key,
            state,
            at,
            #[inline(always)]
            |trigger, state, at| trigger.on_record(&record, state, at),
        )?;
        self.aggregate.add(&mut state.acc, record, subtask)?;
        Ok(action)
    }

    /// Asks the trigger about a window that has ended.
    #[inline(always)]
    pub(super) fn on_end(
        &mut self,
        (key, state): (&K, &mut WindowState<A::Acc, S>),
        window: TimeRange,
    ) -> Result<Action, Cause> {
        let at = TriggerContext::new(window, true, Some(window.end - 1));
        self.ask(key, state, at, |trigger, state, at| Trigger::<B::Record<'static>>::on_end(trigger, state, at))
    }

    /// A time before which no timer of the trigger is due.
    #[inline(always)]
    pub(super) fn next_timer(&self) -> Option<i64> {
        if S::HAS_TIMER { self.timers.next_time() } else { None }
    }

    /// Takes the earliest timer of the trigger, if it is due at `now`.
    #[inline(always)]
    pub(super) fn pop_timer(&mut self, now: i64) -> Option<TimerEntry<(K, TimeRange)>> {
        if S::HAS_TIMER { self.timers.pop(now) } else { None }
    }

    /// Asks the trigger about a window whose timer has been taken.
    pub(super) fn on_timer(
        &mut self,
        (key, state): (&K, &mut WindowState<A::Acc, S>),
        at: TriggerContext,
    ) -> Result<Action, Cause> {
        let time = state.forget_timer();
        let action =
            self.ask(key, state, at, |trigger, state, at| Trigger::<B::Record<'static>>::on_timer(trigger, state, at))?;
        match state.trigger.timer().and_then(|timer| timer.time).zip(time) {
            Some((next, time)) if next <= time && !action.purges() => {
                Err(format!("its trigger's timer at {time} set the next at {next}; the next must be later").into())
            }
            _ => Ok(action),
        }
    }

    #[inline(always)]
    fn ask(
        &mut self,
        key: &K,
        state: &mut WindowState<A::Acc, S>,
        mut at: TriggerContext,
        question: impl FnOnce(&T, &mut S, &mut TriggerContext) -> Action,
    ) -> Result<Action, Cause> {
        at.timer = state.trigger.timer().and_then(|timer| timer.time);
        let action = question(&self.trigger, &mut state.trigger, &mut at);
        if at.timer.is_some() && at.time.is_none() {
            return Err(format!("its trigger set a timer, but {NOT_TIMED}").into());
        }
        self.set_timer(key, at.window, &mut state.trigger, at.timer);
        Ok(action)
    }

    /// Takes a later window of the same key into `state`. The earlier of their timers stays.
    pub(super) fn merge(
        &mut self,
        (key, state): (&K, &mut WindowState<A::Acc, S>),
        window: TimeRange,
        mut later: WindowState<A::Acc, S>,
        subtask: &Subtask,
    ) -> Result<(), Cause>
    where
        A: Merge,
    {
        let time = [&mut state.trigger, &mut later.trigger].into_iter().filter_map(|it| it.timer()?.time).min();
        self.set_timer(key, window, &mut later.trigger, None);
        self.set_timer(key, window, &mut state.trigger, time);
        Trigger::<B::Record<'static>>::merge(&self.trigger, &mut state.trigger, later.trigger);
        self.aggregate.merge(&mut state.acc, later.acc, subtask)
    }

    /// Gives the result of a window that is kept.
    #[inline(always)]
    pub(super) fn fire(
        &mut self,
        (key, state): (&K, &mut WindowState<A::Acc, S>),
        window: TimeRange,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        let copy = self.copy.expect("a window that can fire twice can be copied");
        self.aggregate.compact(&mut state.acc);
        emit(&self.aggregate, key.clone(), window, copy(&state.acc), ctx)
    }

    /// Drops a window, and gives its result if `action` fires.
    #[inline]
    pub(super) fn close(
        &mut self,
        (key, mut state): (K, WindowState<A::Acc, S>),
        window: TimeRange,
        action: Action,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        self.set_timer(&key, window, &mut state.trigger, None);
        if action.fires() { emit(&self.aggregate, key, window, state.acc, ctx) } else { Ok(()) }
    }

    /// Deletes the timer of a window that is kept.
    pub(super) fn delete_timer(&mut self, (key, state): (&K, &mut WindowState<A::Acc, S>), window: TimeRange) {
        self.set_timer(key, window, &mut state.trigger, None);
    }
}
