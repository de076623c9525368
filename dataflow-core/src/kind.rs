//! Types as values, for generated code that has no way to write a type's name.

use std::marker::PhantomData;

use crate::batch::Lend;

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
}

/// Starts code that only the type checker reads.
pub fn never() -> ! {
    unreachable!("this code is only here for its types")
}
