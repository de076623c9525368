//! Functions that do nothing but give generated closures and variables their types.

use dataflow_runtime::Launch;
use dataflow_state::snapshot::{StateError, StateVisitor};

use super::{Flow, Kind, never};
use crate::{Cause, Lend, Result};

/// Stands for a stream's name while a word much like it is looked up, so that rustc suggests it.
pub struct Stream;

/// Stands for a source or a value in whose place there was a mistake, which has been reported.
pub fn unknown<T>() -> T {
    never()
}

/// The job's one closure, which owns its captures. It is cast to `Send` where it is written, so that an error about a
/// capture quotes no signature of ours.
pub fn launcher<Out, F: FnOnce(Launch) -> Result<Out>>(launch: F) -> Box<F> {
    Box::new(launch)
}

/// The code that takes a step's records, in passes or not. `Emitters` lead to the regions after it.
#[inline(always)]
pub fn head<Emitters, F: FnOnce(bool, Emitters) -> Flow>(region: F) -> F {
    region
}

/// The code downstream of a port.
#[inline(always)]
pub fn region<B: Lend, Emitters, F: FnMut(B::Record<'_>, i64, Emitters) -> Flow>(_: Kind<B>, region: F) -> F {
    region
}

/// The stores of a chain in a job that is not checkpointed.
pub fn no_stores<S, V>(_: &mut S, _: &mut V, _: &mut StateVisitor<'_>) -> Result<(), StateError> {
    Ok(())
}

/// A user's function, which takes the type of its arguments and gives the type of the `Kind`.
#[inline(always)]
pub fn function<A, R, F: FnOnce(A) -> R>(_: &A, _: Kind<R>, function: F) -> F {
    function
}

/// The result of a function in which `?` takes any error.
pub type Fallible<T = ()> = Result<T, Cause>;

/// Holds a closure. An access to its field can be given the span of the user's whole closure, as a variable cannot.
pub struct Held<F> {
    /// A reference to it.
    pub closure: F,
}
