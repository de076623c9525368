//! How a key is taken from a record: as a part of it, or computed and sent beside it.

use std::marker::PhantomData;

use super::{BorrowedKey, KeyHash, KeyUser, Keyed, Switched};
use crate::batch::wire::{Codec, ColumnWriter, WireFormat};
use crate::batch::{Batch, Lend};
use crate::error::Cause;
use crate::kind::Kind;
use crate::panics;
use crate::subtask::Subtask;

/// The function of a `key_by` over the records of `B`. It is a bundle of closures that only borrow.
pub trait KeySelector<B: Lend>: Copy + Send + Sync {
    /// The key as it is looked up.
    type Key: BorrowedKey + ?Sized;
    /// Where keys travel that are not a part of their record.
    type Column: Batch + Send;

    /// On the sending side: what travels with the record. A computed key is evaluated here and only here, as users salt
    /// keys with random numbers.
    fn carry<'r>(&self, record: &'r B::Record<'_>, subtask: &Subtask) -> <Self::Column as Lend>::Record<'r>;

    /// On either side: the record's key.
    fn view<'r>(&self, record: &'r B::Record<'_>, carried: &'r <Self::Column as Lend>::Record<'_>) -> &'r Self::Key;

    /// On the sending side: the hash that routes the record.
    #[inline(always)]
    fn hash(&self, record: &B::Record<'_>, carried: &<Self::Column as Lend>::Record<'_>, _: &Subtask) -> KeyHash {
        KeyHash::of(self.view(record, carried))
    }

    /// On the sending side, in place of `carry` and `view`: shows `user` the key of a record that will not travel.
    #[inline(always)]
    fn show<U: KeyUser<OwnedKey<B, Self>>>(&self, record: &B::Record<'_>, subtask: &Subtask, user: U) -> U::Output {
        let carried = self.carry(record, subtask);
        user.take(self.view(record, &carried))
    }
}

/// The stored form of the keys of `K`.
pub type OwnedKey<B, K> = <<K as KeySelector<B>>::Key as ToOwned>::Owned;

/// A [`KeySelector`] made of two closures.
pub struct KeyFunction<B, C, Q: ?Sized, F, V> {
    carry: F,
    view: V,
    types: PhantomData<fn(B, C, &Q)>,
}

impl<B: Lend, C: Lend, F> KeyFunction<B, C, (), F, ()> {
    /// Types the sending side's closure, which settles the column by the [`Kind`] that it is given.
    pub fn new(_: Kind<B>, carry: F) -> Self
    where
        F: for<'r> Fn(&'r B::Record<'_>, Kind<C>, &Subtask) -> C::Record<'r>,
    {
        Self { carry, view: (), types: PhantomData }
    }

    /// Types the receiving side's closure, which settles the key.
    pub fn viewed<Q: ?Sized, V>(self, view: V) -> KeyFunction<B, C, Q, F, V>
    where
        V: for<'r> Fn(&'r B::Record<'_>, &'r C::Record<'_>) -> &'r Q,
    {
        KeyFunction { carry: self.carry, view, types: PhantomData }
    }
}

impl<B, C, Q: ToOwned + ?Sized, F, V> KeyFunction<B, C, Q, F, V> {
    /// The type of its batches.
    pub fn kind(&self) -> Kind<B> {
        Kind::new()
    }

    /// The type of its batches once they have their keys.
    pub fn keyed(&self) -> Kind<Keyed<B, C>> {
        Kind::new()
    }

    /// The type of what travels beside its records.
    pub fn column(&self) -> Kind<C> {
        Kind::new()
    }

    /// The type of its stored keys.
    pub fn owned(&self) -> Kind<Q::Owned> {
        Kind::new()
    }

    /// The same function, for a stage that may be off.
    pub fn only_if(self, is_on: bool) -> Switched<Self> {
        Switched { function: self, is_on }
    }

    /// A stored key as functions see it.
    #[inline]
    pub fn lend<'k>(&self, stored: &'k Q::Owned) -> &'k Q {
        std::borrow::Borrow::borrow(stored)
    }
}

impl<B, C, Q: ?Sized, F: Copy, V: Copy> Clone for KeyFunction<B, C, Q, F, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<B, C, Q: ?Sized, F: Copy, V: Copy> Copy for KeyFunction<B, C, Q, F, V> {}

impl<B: Lend, C: Batch + Send, Q: BorrowedKey + ?Sized, F, V> KeySelector<B> for KeyFunction<B, C, Q, F, V>
where
    F: for<'r> Fn(&'r B::Record<'_>, Kind<C>, &Subtask) -> C::Record<'r> + Copy + Send + Sync,
    V: for<'r> Fn(&'r B::Record<'_>, &'r C::Record<'_>) -> &'r Q + Copy + Send + Sync,
{
    type Key = Q;
    type Column = C;

    #[inline]
    fn carry<'r>(&self, record: &'r B::Record<'_>, subtask: &Subtask) -> C::Record<'r> {
        panics::on_edge("key_by", || (self.carry)(record, Kind::new(), subtask))
    }

    #[inline]
    fn view<'r>(&self, record: &'r B::Record<'_>, carried: &'r C::Record<'_>) -> &'r Q {
        (self.view)(record, carried)
    }
}

/// How a key that is a part of its record travels: not at all, as both sides can look at it.
pub struct InPlace;

impl InPlace {
    /// See [`KeySelector::carry`].
    #[inline]
    pub fn carry<Q: ?Sized>(self, _: &Q, _: Kind<NoKeys>) {}

    /// See [`KeySelector::view`].
    #[inline]
    pub fn view<'r, Q: ?Sized>(self, key: &'r Q, _: &()) -> &'r Q {
        key
    }
}

/// The column of keys that are [`InPlace`]. It has a `()` for any number of records, so its vector is never read.
#[derive(Default)]
pub struct NoKeys(Vec<()>);

impl Lend for NoKeys {
    type Record<'a> = ();
    type Owned = ();

    fn keep((): ()) {}
}

impl Batch for NoKeys {
    const WIDTH: usize = 0;

    fn len(&self) -> usize {
        0
    }

    #[inline]
    fn push(&mut self, (): ()) {}

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        std::iter::repeat(())
    }

    #[inline(always)]
    fn as_vector(&mut self) -> Option<&mut Vec<()>> {
        Some(&mut self.0)
    }

    #[inline(always)]
    fn into_element((): ()) {}

    fn clear(&mut self) {
        self.0.clear();
    }
}

impl WireFormat for NoKeys {
    fn pack<C: Codec>(&self, _: &mut ColumnWriter<'_, C>) -> Result<(), Cause> {
        Ok(())
    }

    fn unpack<C: Codec>(&mut self, _: &mut &[u8]) -> Result<(), Cause> {
        Ok(())
    }
}

/// How a part that is a `(&str, T)` travels: as a `(String, T)`, since no table can look the one up by the other.
pub struct OwnedPair;

impl OwnedPair {
    /// See [`KeySelector::carry`].
    pub fn carry<T: Clone>(self, key: &(&str, T), _: Kind<Vec<(String, T)>>) -> (String, T) {
        (key.0.to_owned(), key.1.clone())
    }

    /// See [`KeySelector::view`].
    pub fn view<'r, P, K>(self, _: &P, carried: &'r K) -> &'r K {
        carried
    }
}
