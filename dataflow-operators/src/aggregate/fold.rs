//! The aggregates that are all the user's own: `reduce`, `fold` and `aggregate`.

use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};

use super::{Add, Aggregator, Kept, Merge, Typed, typed};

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

impl<T, F> Aggregator for Reduce<T, F> {
    type Acc = Kept<T>;
    type Value = T;

    #[inline]
    fn start(&mut self) -> Kept<T> {
        Kept(None)
    }

    #[inline]
    fn finish(&self, kept: Kept<T>) -> Result<Option<T>, Cause> {
        Ok(kept.0)
    }
}

impl<B: Lend, F: FnMut(B::Owned, B::Owned, &Subtask) -> B::Owned> Add<B> for Reduce<B::Owned, F> {
    #[inline]
    fn add(&mut self, kept: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        self.merge(kept, Kept(Some(B::keep(record))), subtask)
    }
}

impl<T, F: FnMut(T, T, &Subtask) -> T> Merge for Reduce<T, F> {
    #[inline]
    fn merge(&mut self, kept: &mut Kept<T>, later: Kept<T>, subtask: &Subtask) -> Result<(), Cause> {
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

impl<A, I: FnMut() -> A, F, M> Aggregator for Fold<A, (I, F, M)> {
    type Acc = Kept<A>;
    type Value = A;

    #[inline]
    fn start(&mut self) -> Kept<A> {
        Kept(Some((self.function.0.0)()))
    }

    #[inline]
    fn finish(&self, acc: Kept<A>) -> Result<Option<A>, Cause> {
        Ok(acc.0)
    }
}

impl<B: Lend, A, I: FnMut() -> A, F: FnMut(A, B::Record<'_>, &Subtask) -> A, M> Add<B> for Fold<A, (I, F, M)> {
    #[inline]
    fn add(&mut self, Kept(acc): &mut Kept<A>, record: B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        *acc = acc.take().map(|acc| (self.function.0.1)(acc, record, subtask));
        Ok(())
    }
}

impl<A, I: FnMut() -> A, F, M: FnMut(A, A, &Subtask) -> A> Merge for Fold<A, (I, F, M)> {
    #[inline]
    fn merge(&mut self, acc: &mut Kept<A>, later: Kept<A>, subtask: &Subtask) -> Result<(), Cause> {
        combine(acc, later, |a, b| (self.function.0.2)(a, b, subtask));
        Ok(())
    }
}
