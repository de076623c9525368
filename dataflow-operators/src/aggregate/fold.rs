//! The aggregates that are all the user's own: `reduce`, `fold` and `aggregate`.

use dataflow_core::error::Flow;
use dataflow_core::kind::Kind;
use dataflow_core::{Lend, Subtask};

use super::{Add, Aggregate, Kept, Merge, Typed, typed};

aggregate_type! {
    /// `reduce(f)`.
    Reduce<T> {}
}

/// Makes a [`Reduce`].
pub fn reduce<B: Lend, F>(_: Kind<B>, function: F) -> Reduce<B::Owned, F>
where
    F: FnMut(B::Owned, B::Owned, &Subtask) -> B::Owned,
{
    Reduce { function: typed(function) }
}

impl<T, F> Aggregate for Reduce<T, F> {
    type Acc = Kept<T>;
    type Value = T;

    #[inline]
    fn start(&mut self) -> Kept<T> {
        Kept(None)
    }

    #[inline]
    fn finish(kept: Kept<T>) -> Option<T> {
        kept.0
    }
}

impl<B: Lend, F: FnMut(B::Owned, B::Owned, &Subtask) -> B::Owned> Add<B> for Reduce<B::Owned, F> {
    #[inline]
    fn add(&mut self, kept: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        self.merge(kept, Kept(Some(B::keep(record))), subtask)
    }
}

impl<T, F: FnMut(T, T, &Subtask) -> T> Merge for Reduce<T, F> {
    #[inline]
    fn merge(&mut self, kept: &mut Kept<T>, later: Kept<T>, subtask: &Subtask) -> Flow {
        combine(kept, later, |a, b| (self.function.0)(a, b, subtask));
        Ok(())
    }
}

#[inline]
fn combine<T>(Kept(kept): &mut Kept<T>, Kept(later): Kept<T>, function: impl FnOnce(T, T) -> T) {
    *kept = match (kept.take(), later) {
        (Some(a), Some(b)) => Some(function(a, b)),
        (a, b) => a.or(b),
    };
}

aggregate_type! {
    /// `fold(init, f)`, and with a third function `aggregate(init, add, merge)`.
    Fold<A> {}
}

/// Makes a [`Fold`].
pub fn fold<B: Lend, A, I, F>(_: Kind<B>, init: I, add: F) -> Fold<A, (I, F, ())>
where
    I: FnMut() -> A,
    F: FnMut(A, B::Record<'_>, &Subtask) -> A,
{
    Fold { function: typed((init, add, ())) }
}

/// Makes a [`Fold`] that can be merged.
pub fn aggregate<B: Lend, A, I, F, M>(_: Kind<B>, init: I, add: F, merge: M) -> Fold<A, (I, F, M)>
where
    I: FnMut() -> A,
    F: FnMut(A, B::Record<'_>, &Subtask) -> A,
    M: FnMut(A, A, &Subtask) -> A,
{
    Fold { function: typed((init, add, merge)) }
}

impl<A, I: FnMut() -> A, F, M> Aggregate for Fold<A, (I, F, M)> {
    type Acc = Kept<A>;
    type Value = A;

    #[inline]
    fn start(&mut self) -> Kept<A> {
        Kept(Some((self.function.0.0)()))
    }

    #[inline]
    fn finish(acc: Kept<A>) -> Option<A> {
        acc.0
    }
}

impl<B: Lend, A, I: FnMut() -> A, F: FnMut(A, B::Record<'_>, &Subtask) -> A, M> Add<B> for Fold<A, (I, F, M)> {
    #[inline]
    fn add(&mut self, Kept(acc): &mut Kept<A>, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        *acc = acc.take().map(|acc| (self.function.0.1)(acc, record, subtask));
        Ok(())
    }
}

impl<A, I: FnMut() -> A, F, M: FnMut(A, A, &Subtask) -> A> Merge for Fold<A, (I, F, M)> {
    #[inline]
    fn merge(&mut self, acc: &mut Kept<A>, later: Kept<A>, subtask: &Subtask) -> Flow {
        combine(acc, later, |a, b| (self.function.0.2)(a, b, subtask));
        Ok(())
    }
}
