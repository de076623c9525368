//! The `ctx` parameter of a user's function. Its type says what the stream offers, so asking for more does not compile.

use std::cell::Cell;

use dataflow_core::error::Flow;
use dataflow_core::time::TIME_IS_UP;
use dataflow_core::{Span, Subtask};
use dataflow_state::TimerRequests;

use super::Emitter;

/// What a function may know and do beside its record. Take it as the last parameter; its type never needs writing.
pub struct Ctx<'a, Time = Absent, Key = Absent, Out = Absent, EventTimers = Absent, WallTimers = Absent> {
    subtask: &'a Subtask,
    time: Time,
    key: Key,
    out: Out,
    event_timers: EventTimers,
    wall_timers: WallTimers,
}

/// A part of a [`Ctx`] that the stream or the operator does not have.
pub struct Absent;

/// The time of a record, and the watermark before it.
pub struct Timed(pub i64, pub i64);

/// A record's key, and whether its state is to be cleared.
pub struct WithKey<'a, Q: ?Sized>(pub &'a Q, pub &'a Cell<bool>);

/// A side output. `emit` writes to it.
pub struct Output<'a, T, F>(#[doc(hidden)] pub &'a Emitter<T, F>, #[doc(hidden)] pub i64);

impl<T, F> Output<'_, T, F> {
    /// Sends a record to this side output, with the timestamp of the record or timer at hand.
    #[inline(always)]
    pub fn emit(&self, record: T)
    where
        F: FnMut(T, i64) -> Flow,
    {
        self.0.emit(record, self.1);
    }
}

#[diagnostic::on_unimplemented(
    message = "this stream is not timed, so it has no timestamps and no watermark",
    label = "needs a timed stream",
    note = "put `event_time(|r| r.time, max_delay)` or `wall_time()` before this stage"
)]
pub trait HasTime {
    fn times(&self) -> &Timed;
}

#[diagnostic::do_not_recommend]
impl HasTime for Timed {
    #[inline]
    fn times(&self) -> &Timed {
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "this function does not run on a keyed stream, so it has no key and no state",
    label = "needs a keyed stream",
    note = "put `key_by(|r| ..)` before this stage; a stream stays keyed only through `inspect`, `filter` and its like"
)]
pub trait HasKey {
    type Key;
    fn key(&self) -> Self::Key;
    fn clear(&self);
}

#[diagnostic::do_not_recommend]
impl<'a, Q: ?Sized> HasKey for WithKey<'a, Q> {
    type Key = &'a Q;

    #[inline]
    fn key(&self) -> &'a Q {
        self.0
    }

    #[inline]
    fn clear(&self) {
        self.1.set(true);
    }
}

#[diagnostic::on_unimplemented(
    message = "an event-time timer needs a `timer` arm to fire, on a stream that is keyed and timed",
    label = "no `timer` arm would hear this",
    note = "write `process {{ record(r, ctx) => .., timer(time, ctx) => .. }}`, after `event_time(..)` and `key_by(..)`"
)]
pub trait HasTimerArm {
    fn requests(&self) -> &TimerRequests;
}

#[diagnostic::do_not_recommend]
impl HasTimerArm for &TimerRequests {
    #[inline]
    fn requests(&self) -> &TimerRequests {
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "a wall timer needs a `wall_timer` arm to fire, on a stream that is keyed",
    label = "no `wall_timer` arm would hear this",
    note = "write `process {{ record(r, ctx) => .., wall_timer(time, ctx) => .. }}`, after `key_by(..)`"
)]
pub trait HasWallTimerArm {
    fn requests(&self) -> &TimerRequests;
}

#[diagnostic::do_not_recommend]
impl HasWallTimerArm for &TimerRequests {
    #[inline]
    fn requests(&self) -> &TimerRequests {
        self
    }
}

#[diagnostic::on_unimplemented(
    message = "only `process` and `co_process` have `ctx.emit`",
    label = "this operator cannot emit",
    note = "return the record from the function, or use `process` to emit any number of them"
)]
pub trait EmittedByProcess {}

impl<'a> Ctx<'a> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn plain(subtask: &'a Subtask) -> Self {
        Self::new(subtask, Absent, Absent, Absent, Absent, Absent)
    }
}

impl<'a, Time, Key, Out, EventTimers, WallTimers> Ctx<'a, Time, Key, Out, EventTimers, WallTimers> {
    #[doc(hidden)]
    #[inline(always)]
    pub fn new(subtask: &'a Subtask, time: Time, key: Key, out: Out, event: EventTimers, wall: WallTimers) -> Self {
        Self { subtask, time, key, out, event_timers: event, wall_timers: wall }
    }

    /// The number of the subtask that runs the function, counted from 0.
    #[inline]
    pub fn subtask(&self) -> usize {
        self.subtask.index()
    }

    /// How many subtasks the operator has.
    #[inline]
    pub fn parallelism(&self) -> usize {
        self.subtask.parallelism()
    }

    /// The time of the record or the timer at hand.
    #[inline]
    pub fn timestamp(&self) -> i64
    where
        Time: HasTime,
    {
        self.time.times().0
    }

    /// The stream's watermark: no record at or before this time is expected any more.
    #[inline]
    pub fn watermark(&self) -> i64
    where
        Time: HasTime,
    {
        let watermark = self.time.times().1;
        if watermark == TIME_IS_UP { i64::MAX } else { watermark }
    }

    /// A reference to the key of the record or the timer at hand.
    #[inline]
    pub fn key(&self) -> Key::Key
    where
        Key: HasKey,
    {
        self.key.key()
    }

    /// Drops this key's `#[state]` when the function returns. Its timers stay.
    #[inline]
    pub fn clear_state(&self)
    where
        Key: HasKey,
    {
        self.key.clear();
    }

    /// Has the `timer` arm run for this key when the watermark reaches `time`. A key has one timer for each time.
    #[inline]
    pub fn set_timer(&self, time: i64)
    where
        EventTimers: HasTimerArm,
    {
        self.event_timers.requests().push(time, true);
    }

    /// Deletes this key's timer at `time`, if it has one.
    #[inline]
    pub fn delete_timer(&self, time: i64)
    where
        EventTimers: HasTimerArm,
    {
        self.event_timers.requests().push(time, false);
    }

    /// Has the `wall_timer` arm run for this key after `delay`, and returns the wall time at which it will.
    pub fn set_wall_timer(&self, delay: impl Into<Span>) -> i64
    where
        WallTimers: HasWallTimerArm,
    {
        let time = self.subtask.wall_time() + delay.into();
        self.wall_timers.requests().push(time, true);
        time
    }

    /// Deletes this key's wall timer at `time`, if it has one.
    pub fn delete_wall_timer(&self, time: i64)
    where
        WallTimers: HasWallTimerArm,
    {
        self.wall_timers.requests().push(time, false);
    }
}

impl<Time, Key, T, F, EventTimers, WallTimers> Ctx<'_, Time, Key, Output<'_, T, F>, EventTimers, WallTimers> {
    /// Sends a record downstream, with the timestamp of the record or timer at hand.
    #[inline(always)]
    pub fn emit(&self, record: T)
    where
        F: FnMut(T, i64) -> Flow,
    {
        self.out.emit(record);
    }
}

impl<Time, Key> Ctx<'_, Time, Key> {
    #[doc(hidden)]
    pub fn emit(&self, _: impl EmittedByProcess) {}
}
