//! The user's types inside a store, so that one which cannot be saved is named as the user knows it. All of this is
//! only for the type checker.

use super::{Aggregate, Buckets, Changes, Debounce, Kept, Kind, Latest, Lend, Plus, Probe, Ranked, Sessions, Sliding};
use super::{TumblingCount, UntilEnd, never};

/// A window that keeps an accumulator for each key.
pub trait Aggregating<A: Aggregate> {
    /// Stands for one.
    fn accumulator(&self) -> A::Acc {
        never()
    }
}

impl<K, A: Aggregate> Aggregating<A> for Buckets<K, A> {}
impl<K, A: Aggregate> Aggregating<A> for Sessions<K, A> {}
impl<K, A: Aggregate> Aggregating<A> for Sliding<K, A> {}
impl<K, A: Aggregate> Aggregating<A> for TumblingCount<K, A> {}
impl<K, A: Aggregate> Aggregating<A> for UntilEnd<K, A> {}

/// Stands for what an aggregate keeps.
pub fn accumulator_of<A: Aggregate>(_: &A) -> A::Acc {
    never()
}

/// Stands for a record as whatever keeps one stores it.
pub fn kept_record<B: Lend>(_: Kind<B>) -> B::Owned {
    never()
}

/// Gives [`Probe`] a special case of `unwrapped` for each wrapper.
macro_rules! unwraps {
    ($([$($generic:ident),*] $wrapper:ty;)*) => {$(
        impl<$($generic),*> Probe<$wrapper> {
            /// Stands for the user's value in it.
            pub fn unwrapped(&self) -> &V {
                never()
            }
        }
    )*};
}

unwraps! {
    [V] Kept<V>;
    [V] Plus<V>;
    [V] Changes<V>;
    [V] Debounce<V>;
    [V] Latest<V>;
    [V, T] Option<Ranked<V, T>>;
    [V, T] Vec<Ranked<V, T>>;
}
