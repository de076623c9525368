//! The aggregates. The same ones serve a keyed stream, where each record gives a running value, and every window.

use std::marker::PhantomData;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use dataflow_core::error::{Flow, Halt};
use dataflow_core::kind::Kind;
use dataflow_core::{Lend, Subtask};

/// Makes one value of many records.
pub trait Aggregate {
    /// What it keeps for a key or a window.
    type Acc;
    /// What it gives.
    type Value;

    /// The state before any record.
    fn start(&mut self) -> Self::Acc;

    /// The value, unless it needs a record and has had none.
    fn finish(acc: Self::Acc) -> Option<Self::Value>;

    /// See [`Checkpointed::settings`](dataflow_state::snapshot::Checkpointed::settings).
    fn settings(&self) -> String {
        String::new()
    }

    /// Counts the records in a state from a checkpoint as having come before all that follow.
    fn resume(&mut self, _acc: &Self::Acc) {}
}

/// The user's value as an operator keeps it: missing only before the first record, and while a function has it.
#[derive(Clone)]
pub struct Kept<T>(pub(crate) Option<T>);

/// As the value alone, which may be an `Option` itself.
impl<T: Serialize> Serialize for Kept<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_ref().expect("a key has state only once it has had a record").serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Kept<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self(Some(value)))
    }
}

/// An aggregate that takes the records of `B`, on input `SIDE` if it has two.
pub trait Add<B: Lend, const SIDE: usize = 0>: Aggregate {
    /// Takes one more record.
    fn add(&mut self, acc: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Flow;
}

/// An aggregate that can be computed in parts.
pub trait Merge: Aggregate {
    /// Whether its value is the same in whatever order parts are merged, up to the rounding of floats.
    const ANY_ORDER: bool = false;

    /// Takes in the state of records that come after those of `acc`.
    fn merge(&mut self, acc: &mut Self::Acc, later: Self::Acc, subtask: &Subtask) -> Flow;

    /// Counts the records in a part made by another subtask as having just arrived.
    fn adopt(&mut self, _part: &mut Self::Acc) {}
}

/// Adds a record, and gives the value so far.
#[inline]
pub fn running<B: Lend, A: Add<B, Acc: Clone>>(
    _: Kind<B>,
    aggregate: &mut A,
    acc: &mut A::Acc,
    record: B::Record<'_>,
    subtask: &Subtask,
) -> Result<A::Value, Halt> {
    aggregate.add(acc, record, subtask)?;
    Ok(A::finish(acc.clone()).expect("it has had a record"))
}

/// `count()`.
#[derive(Clone, Copy)]
pub struct Count;

/// Makes a [`Count`].
pub fn count<B>(_: Kind<B>) -> Count {
    Count
}

impl Aggregate for Count {
    type Acc = u64;
    type Value = u64;

    #[inline]
    fn start(&mut self) -> u64 {
        0
    }

    #[inline]
    fn finish(count: u64) -> Option<u64> {
        Some(count)
    }
}

impl<B: Lend> Add<B> for Count {
    #[inline]
    fn add(&mut self, count: &mut u64, _: B::Record<'_>, _: &Subtask) -> Flow {
        *count += 1;
        Ok(())
    }
}

impl Merge for Count {
    const ANY_ORDER: bool = true;

    #[inline]
    fn merge(&mut self, count: &mut u64, later: u64, _: &Subtask) -> Flow {
        *count += later;
        Ok(())
    }
}

/// A function of the user's, and the types that it settles.
pub struct Typed<T, F>(F, PhantomData<fn() -> T>);

impl<T, F: Copy> Clone for Typed<T, F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, F: Copy> Copy for Typed<T, F> {}

/// Declares an aggregate around a [`Typed`] function. A derived `Copy` would ask for it of the record type too.
macro_rules! aggregate_type {
    ($(#[$doc:meta])* $name:ident<$($types:ident),*> { $($field:ident: $type:ty),* }) => {
        $(#[$doc])*
        pub struct $name<$($types,)* F> {
            function: Typed<($($types,)*), F>,
            $($field: $type,)*
        }

        impl<$($types,)* F: Copy> Clone for $name<$($types,)* F> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($types,)* F: Copy> Copy for $name<$($types,)* F> {}
    };
}

fn typed<T, F>(function: F) -> Typed<T, F> {
    Typed(function, PhantomData)
}

// After the macro, which they use.
mod fold;
mod mean;
mod rank;
mod sum;
mod to_vec;

pub use fold::*;
pub use mean::*;
pub use rank::*;
pub use sum::*;
pub use to_vec::*;
