//! Outputs that are written from several places: those of `process`, side outputs, and merges within a chain.
//!
//! The code that writes is typed first and decides `T`. Then the code downstream is typed for any lifetime. Since both
//! types here are covariant in `T` and `send` takes `&self`, each call picks its own lifetime, and may lend a `&str`.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;

use dataflow_core::Lend;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::kind::Kind;

/// An output before the code downstream of it exists.
pub struct Port<T>(PhantomData<fn() -> T>);

impl<T> Default for Port<T> {
    #[inline(always)]
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T> Port<T> {
    /// Says that `emitter` is this port's.
    #[inline(always)]
    pub fn link<'e, F>(&self, emitter: &'e Emitter<T, F>) -> &'e Emitter<T, F> {
        emitter
    }

    /// Probes its record type.
    #[inline(always)]
    pub fn ask<Probe: Default>(&self, _: fn(&T) -> Probe) -> Probe {
        Probe::default()
    }

    /// Joins it to the code downstream.
    #[inline(always)]
    pub fn to<B: Lend, F: FnMut(B::Record<'_>, i64) -> Flow>(&self, _: Kind<B>, next: F) -> Emitter<T, F> {
        Emitter { next: RefCell::new(next), halted: Cell::new(false), record: PhantomData }
    }
}

/// Calls the code downstream of a [`Port`].
pub struct Emitter<T, F> {
    next: RefCell<F>,
    /// `emit` returns nothing, so a failure downstream waits here until the user's function returns.
    halted: Cell<bool>,
    record: PhantomData<fn() -> T>,
}

impl<T, F> Emitter<T, F> {
    /// Passes a record on.
    #[inline(always)]
    pub fn send(&self, record: T, time: i64) -> Flow
    where
        F: FnMut(T, i64) -> Flow,
    {
        self.next.borrow_mut()(record, time)
    }

    #[inline(always)]
    pub(super) fn emit(&self, record: T, time: i64)
    where
        F: FnMut(T, i64) -> Flow,
    {
        if !self.halted.get() && self.send(record, time).is_err() {
            self.halted.set(true);
        }
    }

    /// Whether all that the user's function emitted was taken.
    #[inline(always)]
    pub fn flow(&self) -> Flow {
        if self.halted.get() { Err(Halt) } else { Ok(()) }
    }
}
