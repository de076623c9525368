//! The aggregates. The same ones serve a keyed stream, where each record gives a running value, and every window.

use std::cmp::Ordering;
use std::marker::PhantomData;
use std::ops;
use std::time::Duration;

use crate::error::{Flow, Halt};
use crate::glue::Kind;
use crate::{Lend, Subtask};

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
#[derive(Clone)]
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
#[derive(Clone)]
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

/// Whether `new` is further towards `wanted` than `old`. A NaN loses to any number.
#[inline]
fn beats<V: PartialOrd>(new: &V, old: &V, wanted: Ordering) -> bool {
    let is_number = |value: &V| value.partial_cmp(value).is_some();
    new.partial_cmp(old).map_or_else(|| is_number(new) && !is_number(old), |order| order == wanted)
}

aggregate_type! {
    /// `min(f)` and `max(f)`.
    Extreme<V> { wanted: Ordering }
}

/// Makes an [`Extreme`].
pub fn extreme<B: Lend, V, F>(_: Kind<B>, wanted: Ordering, function: F) -> Extreme<V, F>
where
    F: FnMut(&B::Record<'_>, &Subtask) -> V,
{
    Extreme { function: typed(function), wanted }
}

impl<V, F> Aggregate for Extreme<V, F> {
    type Acc = Option<V>;
    type Value = V;

    #[inline]
    fn start(&mut self) -> Option<V> {
        None
    }

    #[inline]
    fn finish(best: Option<V>) -> Option<V> {
        best
    }
}

impl<B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Extreme<V, F> {
    #[inline]
    fn add(&mut self, best: &mut Option<V>, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        let value = (self.function.0)(&record, subtask);
        self.merge(best, Some(value), subtask)
    }
}

impl<V: PartialOrd, F> Merge for Extreme<V, F> {
    const ANY_ORDER: bool = true;

    #[inline]
    fn merge(&mut self, best: &mut Option<V>, later: Option<V>, _: &Subtask) -> Flow {
        if later.as_ref().is_some_and(|new| best.as_ref().is_none_or(|old| beats(new, old, self.wanted))) {
            *best = later;
        }
        Ok(())
    }
}

/// A record that is kept for its value.
#[derive(Clone)]
pub struct Ranked<V, T> {
    value: V,
    /// When it came, which settles ties between parts.
    arrival: u64,
    record: T,
}

impl<V: PartialOrd, T> Ranked<V, T> {
    fn is_ahead_of(&self, other: &Self, wanted: Ordering) -> bool {
        beats(&self.value, &other.value, wanted)
            || (self.arrival < other.arrival && !beats(&other.value, &self.value, wanted))
    }
}

aggregate_type! {
    /// `min_by_key(f)` and `max_by_key(f)`.
    Best<V, T> { wanted: Ordering, arrivals: u64 }
}

/// Makes a [`Best`].
pub fn best<B: Lend, V, F>(_: Kind<B>, wanted: Ordering, function: F) -> Best<V, B::Owned, F>
where
    F: FnMut(&B::Record<'_>, &Subtask) -> V,
{
    Best { function: typed(function), wanted, arrivals: 0 }
}

impl<V, T, F> Aggregate for Best<V, T, F> {
    type Acc = Option<Ranked<V, T>>;
    type Value = T;

    #[inline]
    fn start(&mut self) -> Self::Acc {
        None
    }

    #[inline]
    fn finish(best: Self::Acc) -> Option<T> {
        best.map(|best| best.record)
    }
}

impl<B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Best<V, B::Owned, F> {
    #[inline]
    fn add(&mut self, best: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        let value = (self.function.0)(&record, subtask);
        if best.as_ref().is_none_or(|old| beats(&value, &old.value, self.wanted)) {
            self.arrivals += 1;
            *best = Some(Ranked { value, arrival: self.arrivals, record: B::keep(record) });
        }
        Ok(())
    }
}

impl<V: PartialOrd, T, F> Merge for Best<V, T, F> {
    fn merge(&mut self, best: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Flow {
        if later.as_ref().is_some_and(|new| best.as_ref().is_none_or(|old| new.is_ahead_of(old, self.wanted))) {
            *best = later;
        }
        Ok(())
    }

    fn adopt(&mut self, part: &mut Self::Acc) {
        self.arrivals += 1;
        part.iter_mut().for_each(|ranked| ranked.arrival = self.arrivals);
    }
}

aggregate_type! {
    /// `top(n, f)`.
    Top<V, T> { count: usize, arrivals: u64 }
}

/// Makes a [`Top`].
pub fn top<B: Lend, V, F>(_: Kind<B>, count: usize, function: F) -> Top<V, B::Owned, F>
where
    F: FnMut(&B::Record<'_>, &Subtask) -> V,
{
    Top { function: typed(function), count, arrivals: 0 }
}

impl<V, T, F> Top<V, T, F> {
    fn insert(&self, ranking: &mut Vec<Ranked<V, T>>, place: usize, ranked: impl FnOnce() -> Ranked<V, T>) {
        if place < self.count {
            ranking.truncate(self.count - 1);
            ranking.insert(place, ranked());
        }
    }
}

impl<V, T, F> Aggregate for Top<V, T, F> {
    /// Highest first.
    type Acc = Vec<Ranked<V, T>>;
    type Value = Vec<T>;

    fn start(&mut self) -> Self::Acc {
        Vec::new()
    }

    fn finish(ranking: Self::Acc) -> Option<Vec<T>> {
        Some(ranking.into_iter().map(|ranked| ranked.record).collect())
    }
}

impl<B: Lend, V: PartialOrd, F: FnMut(&B::Record<'_>, &Subtask) -> V> Add<B> for Top<V, B::Owned, F> {
    #[inline]
    fn add(&mut self, ranking: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        let value = (self.function.0)(&record, subtask);
        let stays_ahead = |old: &Ranked<V, B::Owned>| !beats(&value, &old.value, Ordering::Greater);
        // Most records lose to the last of a full ranking, and need no search.
        if ranking.len() < self.count || !ranking.last().is_none_or(stays_ahead) {
            let place = ranking.partition_point(stays_ahead);
            self.arrivals += 1;
            self.insert(ranking, place, || Ranked { value, arrival: self.arrivals, record: B::keep(record) });
        }
        Ok(())
    }
}

impl<V: PartialOrd, T, F> Merge for Top<V, T, F> {
    fn merge(&mut self, ranking: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Flow {
        for new in later {
            let place = ranking.partition_point(|old| !new.is_ahead_of(old, Ordering::Greater));
            self.insert(ranking, place, || new);
        }
        Ok(())
    }

    fn adopt(&mut self, part: &mut Self::Acc) {
        self.arrivals += 1;
        part.iter_mut().for_each(|ranked| ranked.arrival = self.arrivals);
    }
}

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
    type Acc = Option<T>;
    type Value = T;

    #[inline]
    fn start(&mut self) -> Option<T> {
        None
    }

    #[inline]
    fn finish(kept: Option<T>) -> Option<T> {
        kept
    }
}

impl<B: Lend, F: FnMut(B::Owned, B::Owned, &Subtask) -> B::Owned> Add<B> for Reduce<B::Owned, F> {
    #[inline]
    fn add(&mut self, kept: &mut Self::Acc, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        self.merge(kept, Some(B::keep(record)), subtask)
    }
}

impl<T, F: FnMut(T, T, &Subtask) -> T> Merge for Reduce<T, F> {
    #[inline]
    fn merge(&mut self, kept: &mut Option<T>, later: Option<T>, subtask: &Subtask) -> Flow {
        combine(kept, later, |a, b| (self.function.0)(a, b, subtask));
        Ok(())
    }
}

#[inline]
fn combine<T>(kept: &mut Option<T>, later: Option<T>, function: impl FnOnce(T, T) -> T) {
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

impl<A, I, F> Fold<A, (I, F, ())> {
    /// Makes it an `aggregate`.
    pub fn merged<M: FnMut(A, A, &Subtask) -> A>(self, merge: M) -> Fold<A, (I, F, M)> {
        let (init, add, ()) = self.function.0;
        Fold { function: typed((init, add, merge)) }
    }
}

impl<A, I: FnMut() -> A, F, M> Aggregate for Fold<A, (I, F, M)> {
    /// Empty only while the user's function has it.
    type Acc = Option<A>;
    type Value = A;

    #[inline]
    fn start(&mut self) -> Option<A> {
        Some((self.function.0.0)())
    }

    #[inline]
    fn finish(acc: Option<A>) -> Option<A> {
        acc
    }
}

impl<B: Lend, A, I: FnMut() -> A, F: FnMut(A, B::Record<'_>, &Subtask) -> A, M> Add<B> for Fold<A, (I, F, M)> {
    #[inline]
    fn add(&mut self, acc: &mut Option<A>, record: B::Record<'_>, subtask: &Subtask) -> Flow {
        *acc = acc.take().map(|acc| (self.function.0.1)(acc, record, subtask));
        Ok(())
    }
}

impl<A, I: FnMut() -> A, F, M: FnMut(A, A, &Subtask) -> A> Merge for Fold<A, (I, F, M)> {
    #[inline]
    fn merge(&mut self, acc: &mut Option<A>, later: Option<A>, subtask: &Subtask) -> Flow {
        combine(acc, later, |a, b| (self.function.0.2)(a, b, subtask));
        Ok(())
    }
}

/// `to_vec()`.
pub type ToVec<T> = Typed<Vec<T>, ()>;

/// Makes a [`ToVec`].
pub fn to_vec<B: Lend>(_: Kind<B>) -> ToVec<B::Owned> {
    typed(())
}

impl<T> Aggregate for ToVec<T> {
    type Acc = Vec<T>;
    type Value = Vec<T>;

    fn start(&mut self) -> Vec<T> {
        Vec::new()
    }

    fn finish(records: Vec<T>) -> Option<Vec<T>> {
        Some(records)
    }
}

impl<B: Lend> Add<B> for ToVec<B::Owned> {
    #[inline]
    fn add(&mut self, records: &mut Self::Acc, record: B::Record<'_>, _: &Subtask) -> Flow {
        records.push(B::keep(record));
        Ok(())
    }
}

impl<T> Merge for ToVec<T> {
    fn merge(&mut self, records: &mut Vec<T>, later: Vec<T>, _: &Subtask) -> Flow {
        records.extend(later);
        Ok(())
    }
}

/// `to_vec()` over two inputs.
pub type ToVecs<L, R> = Typed<(Vec<L>, Vec<R>), ()>;

/// Makes a [`ToVecs`].
pub fn to_vecs<L: Lend, R: Lend>(_: Kind<L>, _: Kind<R>) -> ToVecs<L::Owned, R::Owned> {
    typed(())
}

impl<L, R> Aggregate for ToVecs<L, R> {
    type Acc = (Vec<L>, Vec<R>);
    type Value = (Vec<L>, Vec<R>);

    fn start(&mut self) -> Self::Acc {
        Default::default()
    }

    fn finish(records: Self::Acc) -> Option<Self::Value> {
        Some(records)
    }
}

impl<B: Lend, R> Add<B, 0> for ToVecs<B::Owned, R> {
    #[inline]
    fn add(&mut self, records: &mut Self::Acc, record: B::Record<'_>, _: &Subtask) -> Flow {
        records.0.push(B::keep(record));
        Ok(())
    }
}

impl<B: Lend, L> Add<B, 1> for ToVecs<L, B::Owned> {
    #[inline]
    fn add(&mut self, records: &mut Self::Acc, record: B::Record<'_>, _: &Subtask) -> Flow {
        records.1.push(B::keep(record));
        Ok(())
    }
}

impl<L, R> Merge for ToVecs<L, R> {
    fn merge(&mut self, records: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Flow {
        records.0.extend(later.0);
        records.1.extend(later.1);
        Ok(())
    }
}
