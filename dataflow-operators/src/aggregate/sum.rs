//! `sum`, which knows when an integer overflows.

use std::ops;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use dataflow_core::error::{Flow, Halt};
use dataflow_core::kind::Kind;
use dataflow_core::{Lend, Subtask};

use super::{Add, Aggregate, Merge, Typed, typed};

/// A part of a sum.
pub trait Summand: Sized {
    /// The number in it.
    type Value;
    /// Nothing yet.
    const ZERO: Self;

    /// Adds `other`, and says whether the sum fits.
    fn accumulate(&mut self, other: Self) -> bool;

    /// The sum, unless there was nothing to add and the type has no zero.
    fn value(self) -> Option<Self::Value>;
}

macro_rules! summands {
    ($zero:expr, |$a:ident, $b:ident| $sum:expr, $($type:ty),*) => {$(
        impl Summand for $type {
            type Value = Self;
            const ZERO: Self = $zero;

            #[inline]
            fn accumulate(&mut self, other: Self) -> bool {
                let ($a, $b) = (*self, other);
                $sum.map(|sum| *self = sum).is_some()
            }

            #[inline]
            fn value(self) -> Option<Self> {
                Some(self)
            }
        }
    )*};
}
summands!(0, |a, b| a.checked_add(b), u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
summands!(0.0, |a, b| Some(a + b), f32, f64);
summands!(Duration::ZERO, |a, b| a.checked_add(b), Duration);

/// A number that knows its own overflow. The wrapper gives an unsettled `{integer}` one impl to go by.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checked<V>(pub V);

impl<V: Summand<Value = V>> Summand for Checked<V> {
    type Value = V;
    const ZERO: Self = Self(V::ZERO);

    #[inline]
    fn accumulate(&mut self, other: Self) -> bool {
        self.0.accumulate(other.0)
    }

    #[inline]
    fn value(self) -> Option<V> {
        Some(self.0)
    }
}

/// Any other type that has `+`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Plus<V>(pub Option<V>);

impl<V: ops::Add<Output = V>> Summand for Plus<V> {
    type Value = V;
    const ZERO: Self = Self(None);

    fn accumulate(&mut self, other: Self) -> bool {
        self.0 = self.0.take().into_iter().chain(other.0).reduce(V::add);
        true
    }

    fn value(self) -> Option<V> {
        self.0
    }
}

aggregate_type! {
    /// `sum(f)`.
    Sum<S> {}
}

/// Makes a [`Sum`].
pub fn sum<B: Lend, S, F: FnMut(&B::Record<'_>, &Subtask) -> S>(_: Kind<B>, function: F) -> Sum<S, F> {
    Sum { function: typed(function) }
}

impl<S: Summand, F> Aggregate for Sum<S, F> {
    type Acc = S;
    type Value = S::Value;

    #[inline]
    fn start(&mut self) -> S {
        S::ZERO
    }

    #[inline]
    fn finish(sum: S) -> Option<S::Value> {
        sum.value()
    }
}

impl<B: Lend, S: Summand, F: FnMut(&B::Record<'_>, &Subtask) -> S> Add<B> for Sum<S, F> {
    #[inline]
    fn add(&mut self, sum: &mut S, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        let part = (self.function.0)(&record, subtask);
        self.merge(sum, part, subtask)
    }
}

impl<S: Summand, F> Merge for Sum<S, F> {
    const ANY_ORDER: bool = true;

    #[inline]
    fn merge(&mut self, sum: &mut S, later: S, subtask: &Subtask) -> Flow {
        if sum.accumulate(later) { Ok(()) } else { Err(overflow(std::any::type_name::<S::Value>(), subtask)) }
    }
}

#[cold]
fn overflow(number: &str, subtask: &Subtask) -> Halt {
    subtask.fail(format!("the sum overflows `{number}`; convert the values to a wider type"))
}
