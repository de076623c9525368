//! Functions that do nothing but give generated closures and variables their types.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Control, SelectWith, UnionWith};
use crate::error::Flow;
use crate::{Cause, Lend, Result};

/// A type without a value.
///
/// Generated code ties one to a value with [`is`](Self::is), in code after [`never`]. The type checker sees that
/// code and the borrow checker does not, so the type is known outside the job's closure and its lifetimes are not.
pub struct Kind<T>(PhantomData<fn() -> T>);

impl<T> Clone for Kind<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Kind<T> {}

impl<T> Default for Kind<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Kind<T> {
    /// Of a type yet to be inferred.
    #[inline(always)]
    pub const fn new() -> Self {
        Self(PhantomData)
    }

    /// Says that this is the type of `value`.
    pub fn is(&self, _value: &T) {}

    /// Stands for a value of the type.
    pub fn value(&self) -> T {
        never()
    }

    /// Says that the two are one type.
    pub fn equals(&self, _other: &Self) {}

    /// The type's name, for the plan.
    pub fn name(&self) -> &'static str {
        std::any::type_name::<T>()
    }

    /// Says that this is the record type of a batch.
    pub fn is_record_of<B: Lend<Record<'static> = T>>(&self, _: Kind<B>) {}

    /// Lets a record into a `union` of this type.
    #[inline(always)]
    pub fn union(self, record: impl UnionWith<T>) -> T {
        record.same()
    }

    /// Lets a record into a `select` of this type.
    #[inline(always)]
    pub fn select(self, record: impl SelectWith<T>) -> T {
        record.same()
    }
}

/// Starts code that only the type checker reads.
pub fn never() -> ! {
    unreachable!("this code is only here for its types")
}

/// Stands for a stream's name while a word much like it is looked up, so that rustc suggests it.
pub struct Stream;

/// Stands for a source whose name was a mistake, which has been reported.
pub fn unknown<T>() -> T {
    never()
}

/// The job's one closure, which owns its captures.
pub fn launcher<'a, Out, F>(launch: F) -> Box<dyn FnOnce(Arc<Control>) -> Result<Out> + Send + 'a>
where
    F: FnOnce(Arc<Control>) -> Result<Out> + Send + 'a,
{
    Box::new(launch)
}

/// The code that takes a step's records. `Emitters` lead to the regions after it.
#[inline(always)]
pub fn head<Emitters, F: FnOnce(Emitters) -> Flow>(region: F) -> F {
    region
}

/// The code downstream of a port.
#[inline(always)]
pub fn region<B: Lend, Emitters, F: FnMut(B::Record<'_>, i64, Emitters) -> Flow>(_: Kind<B>, region: F) -> F {
    region
}

/// A user's function that has its record as a parameter, so it can capture only what the job does.
#[inline(always)]
pub fn function<A, R, F: FnOnce(A) -> R + Sync>(_: &A, function: F) -> F {
    function
}

/// A user's function whose record is bound outside it, so that its result may borrow from that.
#[inline(always)]
pub fn lending<A, R, F: FnOnce(A) -> R>(_: &A, function: F) -> F {
    function
}

/// The result of a function in which `?` takes any error.
pub type Fallible<T = ()> = Result<T, Cause>;
