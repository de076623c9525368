//! The aggregates. The same ones serve a keyed stream, where each record gives a running value, and every window.
//!
//! A built-in aggregate implements [`Aggregator`] and [`Add`], and [`Merge`] if it can be computed in parts. Unlike the
//! one trait of a user's [`Aggregate`], these take lent records, and let the compiler know what cannot be merged.

use std::marker::PhantomData;

use dataflow_core::codec::{Data, with_variant};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Makes one value of many records.
pub trait Aggregator {
    /// What it keeps for a key or a window.
    type Acc;
    /// What it gives.
    type Value;

    /// Whether it has a [`resume`](Self::resume), which must see every saved accumulator.
    const RESUMES: bool = false;

    /// The accumulator before any record.
    fn start(&mut self) -> Self::Acc;

    /// The value, unless it needs a record and has had none.
    fn finish(&self, acc: Self::Acc) -> Result<Option<Self::Value>, Cause>;

    /// See [`KeyedStore::settings`](dataflow_state::snapshot::KeyedStore::settings).
    fn settings(&self) -> String {
        String::new()
    }

    /// Counts the records in an accumulator from a checkpoint as having come before all that follow.
    fn resume(&mut self, _acc: &Self::Acc) {}

    /// Does the work that [`Add::add`] has put off, so that it is not done again for each copy of the accumulator.
    fn compact(&self, _acc: &mut Self::Acc) {}

    /// The value so far. An aggregate whose accumulator is large finds it without a copy of that.
    #[inline]
    fn current(&self, acc: &mut Self::Acc) -> Result<Option<Self::Value>, Cause>
    where
        Self::Acc: Clone,
    {
        self.compact(acc);
        self.finish(acc.clone())
    }
}

/// An aggregate that takes the records of `B`.
pub trait Add<B: Lend>: Aggregator {
    /// Takes one more record.
    fn add(&mut self, acc: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Result<(), Cause>;
}

/// An aggregate that needs only a reference to each record, and so can share it with others.
pub trait Look<B: Lend>: Aggregator {
    /// Takes one more record.
    fn look(&mut self, acc: &mut Self::Acc, record: &B::Record<'_>, subtask: &Subtask) -> Result<(), Cause>;
}

/// Implements [`Add`] by [`Look`]. One impl for all would collide with those of the other aggregates.
macro_rules! adds_by_looking {
    ([$($generics:tt)*] $aggregate:ty) => {
        impl<B: Lend, $($generics)*> Add<B> for $aggregate
        where
            Self: Look<B>,
        {
            #[inline(always)]
            fn add(&mut self, acc: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
                self.look(acc, &record, subtask)
            }
        }
    };
}

/// An aggregate that can be computed in parts.
pub trait Merge: Aggregator {
    /// Takes in the accumulator of records that come after those of `acc`.
    fn merge(&mut self, acc: &mut Self::Acc, later: Self::Acc, subtask: &Subtask) -> Result<(), Cause>;

    /// Counts the records in an accumulator from another subtask as having just arrived.
    fn adopt(&mut self, _acc: &mut Self::Acc) {}
}

/// The user's value as an operator keeps it. It is missing only before the first record, and while a function has it.
#[derive(Clone)]
pub struct Kept<T>(pub(crate) Option<T>);

/// It is saved as the value alone, which may be an `Option` itself.
impl<T: Data> Serialize for Kept<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        with_variant(self.0.as_ref().expect("a key has state only once it has had a record"), serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Kept<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(deserializer).map(|value| Self(Some(value)))
    }
}

/// Adds a record, and gives the value so far.
#[inline]
pub fn running<B: Lend, A: Add<B, Acc: Clone>>(
    _: Kind<B>,
    aggregate: &mut A,
    acc: &mut A::Acc,
    record: B::Record<'_>,
    subtask: &Subtask,
) -> Result<A::Value, Cause> {
    aggregate.add(acc, record, subtask)?;
    Ok(aggregate.current(acc)?.expect("it has had a record"))
}

/// `count()`.
#[derive(Clone, Copy)]
pub struct Count;

/// Makes a [`Count`].
pub fn count<B>(_: Kind<B>) -> Count {
    Count
}

impl Aggregator for Count {
    type Acc = u64;
    type Value = u64;

    #[inline]
    fn start(&mut self) -> u64 {
        0
    }

    #[inline]
    fn finish(&self, count: u64) -> Result<Option<u64>, Cause> {
        Ok(Some(count))
    }
}

impl<B: Lend> Look<B> for Count {
    #[inline]
    fn look(&mut self, count: &mut u64, _: &B::Record<'_>, _: &Subtask) -> Result<(), Cause> {
        *count += 1;
        Ok(())
    }
}

adds_by_looking!([] Count);

impl Merge for Count {
    #[inline]
    fn merge(&mut self, count: &mut u64, later: u64, _: &Subtask) -> Result<(), Cause> {
        *count += later;
        Ok(())
    }
}

/// A function of the user's, and the types that it decides.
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

// After the macros, which they use.
mod conditional;
mod custom;
mod distinct;
mod fold;
mod last;
mod mean;
mod quantiles;
mod rank;
mod several;
mod sum;
mod to_vec;
mod top;

pub use conditional::*;
pub use custom::*;
pub use distinct::*;
pub use fold::*;
pub use last::*;
pub use mean::*;
pub use quantiles::*;
pub use rank::*;
pub use several::*;
pub use sum::*;
pub use to_vec::*;
pub use top::*;
