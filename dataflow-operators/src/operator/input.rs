//! How the records of one input or two become those of an [`Operator`](super::Operator).

use std::marker::PhantomData;

use dataflow_core::Lend;
use dataflow_core::batch::Either;
use dataflow_core::key::{BorrowedKey, Carried};
use dataflow_core::kind::Kind;
use dataflow_state::{HashedKey, KeyRef};

use super::Record;

/// Names the records of two inputs.
pub struct Pair<L, R>(PhantomData<fn(L, R)>);

impl<L: Lend, R: Lend> Lend for Pair<L, R> {
    type Record<'a> = Either<L::Record<'a>, R::Record<'a>>;
    type Owned = Either<L::Owned, R::Owned>;

    #[inline]
    fn keep(record: Self::Record<'_>) -> Self::Owned {
        match record {
            Either::Left(record) => Either::Left(L::keep(record)),
            Either::Right(record) => Either::Right(R::keep(record)),
        }
    }
}

/// The input of an operator that takes the records of `L` and of `R`.
pub fn pair_input<L, R>(_: Kind<L>, _: Kind<R>) -> Kind<Pair<L, R>> {
    Kind::new()
}

/// The input of an operator that takes the records of `B` as owned ones.
pub fn owned_input<B: Lend>(_: Kind<B>) -> Kind<Vec<B::Owned>> {
    Kind::new()
}

/// Finds the key `Q` in a record of type `T`, or in the `C` that was carried beside it.
pub trait View<T, C, Q: ?Sized>: for<'a> Fn(&'a T, &'a C) -> &'a Q {}

impl<T, C, Q: ?Sized, V: for<'a> Fn(&'a T, &'a C) -> &'a Q> View<T, C, Q> for V {}

/// The input that a record of type `T` has come on, to an operator whose records are `In`.
pub trait Side<T, In> {
    /// The record as the operator takes it.
    fn wrap(record: T) -> In;

    /// Has `view` look at the record that was wrapped.
    fn look<'a, C, Q: ?Sized>(record: &'a In, carried: &'a C, view: &impl View<T, C, Q>) -> &'a Q;
}

/// The one input of an operator.
pub struct Only;
/// The first of two inputs.
pub struct Left;
/// The second of two inputs.
pub struct Right;

impl<T> Side<T, T> for Only {
    #[inline(always)]
    fn wrap(record: T) -> T {
        record
    }

    #[inline(always)]
    fn look<'a, C, Q: ?Sized>(record: &'a T, carried: &'a C, view: &impl View<T, C, Q>) -> &'a Q {
        view(record, carried)
    }
}

macro_rules! sides {
    ($($side:ident($type:ident))*) => {$(
        impl<L, R> Side<$type, Either<L, R>> for $side {
            #[inline(always)]
            fn wrap(record: $type) -> Either<L, R> {
                Either::$side(record)
            }

            #[inline(always)]
            fn look<'a, C, Q: ?Sized>(record: &'a Either<L, R>, carried: &'a C, view: &impl View<$type, C, Q>) -> &'a Q {
                let Either::$side(record) = record else { unreachable!("it was wrapped on this side") };
                view(record, carried)
            }
        }
    )*};
}
sides!(Left(L) Right(R));

/// The one [`Record`]: a `T` that has come on the side `S`. Its key may be a part of it, so `view` finds that anew
/// each time.
pub(super) struct Incoming<S, T, In, C, Q: ?Sized, V> {
    value: In,
    carried: Carried<C>,
    time: Option<i64>,
    view: V,
    types: PhantomData<fn(S, T, &Q)>,
}

impl<S: Side<T, In>, T, In, C, Q: ?Sized, V: for<'a> Fn(&'a T, &'a C) -> &'a Q> Incoming<S, T, In, C, Q, V> {
    #[inline(always)]
    pub fn new(_: S, record: T, carried: Carried<C>, time: Option<i64>, view: V) -> Self {
        Self { value: S::wrap(record), carried, time, view, types: PhantomData }
    }
}

impl<S: Side<T, In>, T, In, C, Q: BorrowedKey + ?Sized, V: View<T, C, Q>> Record<Q::Owned, In>
    for Incoming<S, T, In, C, Q, V>
{
    #[inline(always)]
    fn key(&self) -> impl KeyRef<Q::Owned> {
        HashedKey(S::look(&self.value, &self.carried.key, &self.view), self.carried.hash, Some(self.carried.ahead))
    }

    #[inline(always)]
    fn timestamp(&self) -> Option<i64> {
        self.time
    }

    #[inline(always)]
    fn value(&self) -> &In {
        &self.value
    }

    #[inline(always)]
    fn into_value(self) -> In {
        self.value
    }
}
