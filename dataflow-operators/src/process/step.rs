//! What the arms of an operator such as `debounce` are given, without the type of a [`Ctx`] spelled out.

use dataflow_core::error::Flow;
use dataflow_core::kind::Kind;
use dataflow_core::{Lend, Span};

use super::ctx::{HasKey, HasTime, HasTimerArm};
use super::{Ctx, Output};

/// The context of an arm that runs for a key and gives records of type `T`.
pub trait StepCtx<T> {
    /// See [`Ctx::emit`].
    fn emit(&self, record: T);

    /// See [`Ctx::clear_state`].
    fn clear_state(&self);
}

/// That of an operator with a `timer` arm.
pub trait TimerCtx<T>: StepCtx<T> {
    /// See [`Ctx::timestamp`].
    fn timestamp(&self) -> i64;

    /// See [`Ctx::set_timer`].
    fn set_timer(&self, time: i64);
}

impl<Time, Key: HasKey, T, F: FnMut(T, i64) -> Flow, Timers> StepCtx<T>
    for Ctx<'_, Time, Key, Output<'_, T, F>, Timers>
{
    #[inline(always)]
    fn emit(&self, record: T) {
        self.emit(record);
    }

    #[inline]
    fn clear_state(&self) {
        self.clear_state();
    }
}

impl<Time: HasTime, Key: HasKey, T, F: FnMut(T, i64) -> Flow, Timers: HasTimerArm> TimerCtx<T>
    for Ctx<'_, Time, Key, Output<'_, T, F>, Timers>
{
    #[inline]
    fn timestamp(&self) -> i64 {
        self.timestamp()
    }

    #[inline]
    fn set_timer(&self, time: i64) {
        self.set_timer(time);
    }
}

/// A record as an arm gets it, which may keep it.
#[inline(always)]
pub fn step_record<B: Lend>(_: Kind<B>, record: B::Record<'_>) -> B::Owned {
    B::keep(record)
}

/// Checks the operator's length of time.
pub fn step_length(length: Span) -> Result<i64, String> {
    length.positive("its span")
}
