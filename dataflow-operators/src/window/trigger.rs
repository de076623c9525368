//! When a window fires.

use std::convert::Infallible;

use dataflow_core::codec::{Data, with_variant};
use dataflow_state::{TimeRange, TimerId};
use serde::{Deserialize, Serialize};

/// Says when a window over records of type `T` gives its value. Write it in a job after the window, as in
/// `window(tumbling(mins(1)).trigger(expr))`. All subtasks share the one trigger.
///
/// The methods that it leaves out do what a window does without a trigger.
pub trait Trigger<T>: Sync {
    /// What it keeps for each key and window. A checkpointed job needs serde for it.
    type State: Default;

    /// Is called for each record that joins a window. The record is in the value that its answer fires.
    ///
    /// By default, a window that has ended fires again, which happens only within its `#[allowed_lateness]`.
    #[inline(always)]
    fn on_record(&self, _record: &T, _state: &mut Self::State, ctx: &mut TriggerContext) -> Action {
        if ctx.has_ended() { Action::Fire } else { Action::Continue }
    }

    /// Is called when the watermark reaches the window's [timer](TriggerContext::set_timer). By default it fires.
    fn on_timer(&self, _state: &mut Self::State, _ctx: &mut TriggerContext) -> Action {
        Action::Fire
    }

    /// Is called when the watermark reaches the window's last millisecond, or for `until_end()`, when the input is
    /// complete. By default it fires. The window is dropped after that and its `#[allowed_lateness]`, whatever the answer.
    #[inline(always)]
    fn on_end(&self, _state: &mut Self::State, _ctx: &mut TriggerContext) -> Action {
        Action::Fire
    }

    /// Is called when a record joins two sessions. By default the state of the earlier one stays as it is.
    fn merge(&self, _state: &mut Self::State, _later: Self::State) {}
}

/// What a [`Trigger`] does with one key's window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Nothing.
    Continue,
    /// Gives the value of its records so far, and keeps them.
    Fire,
    /// Drops the window, with the trigger's state and timer. The key's next record starts it afresh.
    Purge,
    /// Gives the value, and then purges.
    FireAndPurge,
}

impl Action {
    #[inline(always)]
    pub(super) fn fires(self) -> bool {
        matches!(self, Self::Fire | Self::FireAndPurge)
    }

    #[inline(always)]
    pub(super) fn purges(self) -> bool {
        matches!(self, Self::Purge | Self::FireAndPurge)
    }
}

/// The window that a [`Trigger`] is asked about.
#[derive(Debug)]
pub struct TriggerContext {
    pub(super) window: TimeRange,
    pub(super) has_ended: bool,
    pub(super) time: Option<i64>,
    pub(super) timer: Option<i64>,
}

impl TriggerContext {
    #[inline(always)]
    pub(super) fn new(window: TimeRange, has_ended: bool, time: Option<i64>) -> Self {
        Self { window, has_ended, time, timer: None }
    }

    /// The window's bounds. Those of `until_end()` are [`TimeRange::ALL`].
    #[inline]
    pub fn window(&self) -> TimeRange {
        self.window
    }

    /// Whether the watermark has reached the window's last millisecond.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The time of the record or the timer at hand, or the window's last millisecond. On a stream that is not timed,
    /// this fails the job.
    #[inline]
    #[track_caller]
    pub fn time(&self) -> i64 {
        self.time.expect(crate::operator::NOT_TIMED)
    }

    /// The time that the window's timer is set for, if it is set.
    pub fn timer(&self) -> Option<i64> {
        self.timer
    }

    /// Has [`Trigger::on_timer`] called when the watermark reaches `time`, unless the window is gone by then. A window
    /// has one timer for each key, so this replaces any other. A timer that sets the next must set a later one.
    pub fn set_timer(&mut self, time: i64) {
        self.timer = Some(time);
    }

    /// Deletes the window's timer.
    pub fn delete_timer(&mut self) {
        self.timer = None;
    }
}

/// The state of a trigger, which has room for a timer only if the trigger is a user's.
pub trait TriggerState: Default {
    /// What is left of a global window that has been purged. For a trigger that never purges one, it has no values.
    type Purged;
    const PURGED: Option<Self::Purged>;
    const HAS_TIMER: bool = false;

    #[inline(always)]
    fn timer(&mut self) -> Option<&mut TriggerTimer> {
        None
    }
}

impl TriggerState for () {
    type Purged = Infallible;
    const PURGED: Option<Infallible> = None;
}

impl TriggerState for usize {
    type Purged = ();
    const PURGED: Option<()> = Some(());
}

/// The timer of one key's window.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TriggerTimer {
    pub(super) time: Option<i64>,
    #[serde(skip)]
    pub(super) id: Option<TimerId>,
}

/// The state of a [`CustomTrigger`].
#[derive(Default, Serialize, Deserialize)]
#[serde(bound = "S: Data")]
pub struct WithTimer<S>(#[serde(serialize_with = "with_variant")] pub S, TriggerTimer);

impl<S: Default> TriggerState for WithTimer<S> {
    type Purged = ();
    const PURGED: Option<()> = Some(());
    const HAS_TIMER: bool = true;

    fn timer(&mut self) -> Option<&mut TriggerTimer> {
        Some(&mut self.1)
    }
}

/// Fires when the window ends, and again for each record that comes after that.
#[derive(Clone, Copy)]
pub struct DefaultTrigger;

impl<T> Trigger<T> for DefaultTrigger {
    type State = ();
}

/// Fires and purges a window once it has so many records. On a global window, that is `tumbling_count(n)`.
#[derive(Clone, Copy)]
pub struct CountTrigger(usize);

impl CountTrigger {
    /// Checks the count.
    pub fn new(size: usize) -> Result<Self, String> {
        at_least_one(size, "size").map(Self)
    }

    /// What a checkpoint says of its windows.
    pub fn settings(self) -> String {
        format!(" in windows of {} records", self.0)
    }
}

pub(super) fn at_least_one(records: usize, what: &str) -> Result<usize, String> {
    if records > 0 { Ok(records) } else { Err(format!("the window's {what} is 0, and must be at least 1 record")) }
}

impl<T> Trigger<T> for CountTrigger {
    type State = usize;

    #[inline(always)]
    fn on_record(&self, _: &T, count: &mut usize, _: &mut TriggerContext) -> Action {
        *count += 1;
        if *count >= self.0 { Action::FireAndPurge } else { Action::Continue }
    }
}

/// A user's trigger.
pub struct CustomTrigger<'t, U>(pub &'t U);

impl<T, U: Trigger<T>> Trigger<T> for CustomTrigger<'_, U> {
    type State = WithTimer<U::State>;

    #[inline]
    fn on_record(&self, record: &T, state: &mut Self::State, ctx: &mut TriggerContext) -> Action {
        self.0.on_record(record, &mut state.0, ctx)
    }

    fn on_timer(&self, state: &mut Self::State, ctx: &mut TriggerContext) -> Action {
        self.0.on_timer(&mut state.0, ctx)
    }

    fn on_end(&self, state: &mut Self::State, ctx: &mut TriggerContext) -> Action {
        self.0.on_end(&mut state.0, ctx)
    }

    fn merge(&self, state: &mut Self::State, later: Self::State) {
        self.0.merge(&mut state.0, later.0);
    }
}
