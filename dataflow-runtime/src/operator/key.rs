//! Keys: how one is taken from a record, and how it travels to the subtask that owns it.

use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::mem;

use crate::Subtask;
use crate::batch::{Batch, Lend};
use crate::edge::{Header, Packet, Router, Spread};
use crate::error::Flow;
use crate::exec::Turn;
use crate::glue::Kind;

/// How many records before its turn a key's state is fetched. The way to it is fetched as many earlier again.
const LOOKAHEAD: usize = 32;

/// A key as it is looked up. `str` is stored as `String`, anything else as itself.
pub trait Key: std::hash::Hash + Eq + ToOwned<Owned: Eq> {}

impl<Q: std::hash::Hash + Eq + ToOwned<Owned: Eq> + ?Sized> Key for Q {}

/// A key's hash, computed once. It is the same on every thread and every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hash(u32);

impl Hash {
    #[inline]
    pub(crate) fn of(key: &(impl std::hash::Hash + ?Sized)) -> Self {
        let hash = foldhash::quality::FixedState::default().hash_one(key);
        Self((hash >> 32) as u32)
    }

    #[inline]
    pub(crate) fn get(self) -> u32 {
        self.0
    }

    /// The subtask that owns the key.
    #[inline]
    pub(crate) fn owner(self, subtasks: usize) -> u32 {
        ((u64::from(self.get()) * subtasks as u64) >> 32) as u32
    }
}

/// The hashes of two keys that are to come.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub(super) soon: Hash,
    pub(super) later: Hash,
}

/// What travels with a keyed record.
#[derive(Clone)]
pub struct Carried<K> {
    /// Of its key.
    pub hash: Hash,
    /// For prefetching.
    pub ahead: Ahead,
    /// The key if it was computed, and `()` if it is a part of the record.
    pub key: K,
}

/// A batch of records with their hashes, and a column of their keys.
#[derive(Default)]
pub struct Keyed<B, C> {
    records: B,
    hashes: Vec<Hash>,
    keys: C,
}

impl<B, C> Keyed<B, C> {
    pub(crate) fn list_owners(&self, subtasks: usize, owners: &mut Vec<u32>) {
        if subtasks > 1 {
            owners.extend(self.hashes.iter().map(|hash| hash.owner(subtasks)));
        }
    }
}

impl<B: Lend, C: Lend> Lend for Keyed<B, C> {
    type Record<'a> = (B::Record<'a>, Carried<C::Record<'a>>);
    type Owned = B::Owned;

    fn keep((record, _): Self::Record<'_>) -> B::Owned {
        B::keep(record)
    }
}

impl<B: Batch, C: Batch> Batch for Keyed<B, C> {
    const WIDTH: usize = B::WIDTH + size_of::<Hash>() + C::WIDTH;

    #[inline]
    fn len(&self) -> usize {
        self.hashes.len()
    }

    #[inline]
    fn text_len(&self) -> usize {
        self.records.text_len() + self.keys.text_len()
    }

    #[inline]
    fn push(&mut self, (record, carried): Self::Record<'_>) {
        self.records.push(record);
        self.hashes.push(carried.hash);
        self.keys.push(carried.key);
    }

    #[inline]
    fn records(&mut self) -> impl Iterator<Item = Self::Record<'_>> {
        // With room to look past the last record, the loop need not ask how near the end it is.
        self.hashes.resize(self.records.len() + 2 * LOOKAHEAD, Hash(0));
        let windows = self.hashes.array_windows::<{ 2 * LOOKAHEAD + 1 }>();
        let carried = windows.zip(self.keys.records()).map(|(hashes, key)| Carried {
            hash: hashes[0],
            ahead: Ahead { soon: hashes[LOOKAHEAD], later: hashes[2 * LOOKAHEAD] },
            key,
        });
        self.records.records().zip(carried)
    }

    fn scatter(&mut self, targets: &[u32], parts: &mut [&mut Self]) {
        self.records.scatter(targets, &mut parts.iter_mut().map(|part| &mut part.records).collect::<Vec<_>>());
        self.hashes.scatter(targets, &mut parts.iter_mut().map(|part| &mut part.hashes).collect::<Vec<_>>());
        self.keys.scatter(targets, &mut parts.iter_mut().map(|part| &mut part.keys).collect::<Vec<_>>());
    }

    fn clear(&mut self) {
        self.records.clear();
        self.hashes.clear();
        self.keys.clear();
    }
}

/// The function of a `key_by` over the records of `B`. It is a bundle of closures that only borrow.
pub trait Keyer<B: Lend>: Copy + Send + Sync {
    /// The key as it is looked up.
    type Key: Key + ?Sized;
    /// Where keys travel that are not a part of their record.
    type Column: Batch + Send;

    /// On the sending side: adds the record's entry to the column, and hashes its key.
    fn carry(&self, record: &B::Record<'_>, column: &mut Self::Column, subtask: &Subtask) -> Hash;

    /// On the receiving side: the record's key.
    fn view<'r>(&self, record: &'r B::Record<'_>, carried: &'r <Self::Column as Lend>::Record<'_>) -> &'r Self::Key;
}

/// The stored form of the keys of `K`.
pub type OwnedKey<B, K> = <<K as Keyer<B>>::Key as ToOwned>::Owned;

/// A [`Keyer`] made of two closures.
pub struct KeyFunction<B, C, Q: ?Sized, F, V> {
    carry: F,
    view: V,
    types: PhantomData<fn(B, C, &Q)>,
}

impl<B: Lend, C, F> KeyFunction<B, C, (), F, ()> {
    /// Types the sending side's closure, which settles the column.
    pub fn new(_: Kind<B>, carry: F) -> Self
    where
        F: Fn(&B::Record<'_>, &mut C, &Subtask) -> Hash,
    {
        Self { carry, view: (), types: PhantomData }
    }

    /// Types the receiving side's closure, which settles the key.
    pub fn viewed<Q: ?Sized, V>(self, view: V) -> KeyFunction<B, C, Q, F, V>
    where
        C: Lend,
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

    /// The type of its stored keys.
    pub fn owned(&self) -> Kind<Q::Owned> {
        Kind::new()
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

impl<B: Lend, C: Batch + Send, Q: Key + ?Sized, F, V> Keyer<B> for KeyFunction<B, C, Q, F, V>
where
    F: Fn(&B::Record<'_>, &mut C, &Subtask) -> Hash + Copy + Send + Sync,
    V: for<'r> Fn(&'r B::Record<'_>, &'r C::Record<'_>) -> &'r Q + Copy + Send + Sync,
{
    type Key = Q;
    type Column = C;

    #[inline]
    fn carry(&self, record: &B::Record<'_>, column: &mut C, subtask: &Subtask) -> Hash {
        (self.carry)(record, column, subtask)
    }

    #[inline]
    fn view<'r>(&self, record: &'r B::Record<'_>, carried: &'r C::Record<'_>) -> &'r Q {
        (self.view)(record, carried)
    }
}

/// How a key that is a part of its record travels: not at all, as both sides can look at it. So it is also their
/// column, which has a `()` for any number of records.
#[derive(Default)]
pub struct InPlace;

impl InPlace {
    /// See [`Keyer::carry`].
    #[inline]
    pub fn carry<Q: std::hash::Hash + ?Sized>(self, key: &Q, _: &mut Self) -> Hash {
        Hash::of(key)
    }

    /// See [`Keyer::view`].
    #[inline]
    pub fn view<'r, Q: ?Sized>(self, key: &'r Q, _: &()) -> &'r Q {
        key
    }
}

impl Lend for InPlace {
    type Record<'a> = ();
    type Owned = ();

    fn keep((): ()) {}
}

impl Batch for InPlace {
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

    fn scatter(&mut self, _: &[u32], _: &mut [&mut Self]) {}

    fn clear(&mut self) {}
}

/// How a part that is a `(&str, T)` travels: as a `(String, T)`, since no table can look the one up by the other.
pub struct OwnedPair;

impl OwnedPair {
    /// See [`Keyer::carry`].
    pub fn carry<T: std::hash::Hash + Clone>(self, key: &(&str, T), column: &mut Vec<(String, T)>) -> Hash {
        column.push((key.0.to_owned(), key.1.clone()));
        Hash::of(key)
    }

    /// See [`Keyer::view`].
    pub fn view<'r, P, K>(self, _: &P, carried: &'r K) -> &'r K {
        carried
    }
}

/// Puts a computed key in its column. It is evaluated once, as users salt keys with random numbers.
#[inline]
pub fn carry_computed<'k, C: Batch>(_: Kind<C>, column: &mut C, key: C::Record<'k>) -> Hash
where
    C::Record<'k>: std::hash::Hash,
{
    let hash = Hash::of(&key);
    column.push(key);
    hash
}

/// Finds the keys of a batch, and sends each record to its key's owner.
pub(crate) struct KeyRouter<B: Lend, K: Keyer<B>> {
    keyer: K,
    keyed: Packet<Keyed<B, K::Column>>,
    spread: Spread<Keyed<B, K::Column>>,
}

impl<B: Batch, K: Keyer<B>> KeyRouter<B, K> {
    pub fn new(keyer: K, spread: Spread<Keyed<B, K::Column>>) -> Self {
        Self { keyer, keyed: Packet::default(), spread }
    }
}

impl<B: Batch, C> Keyed<B, C> {
    /// Takes the records of `batch`, which gets an empty buffer in exchange, and finds their keys.
    pub(crate) fn take_from(&mut self, batch: &mut B, keyer: &impl Keyer<B, Column = C>, subtask: &Subtask) {
        mem::swap(&mut self.records, batch);
        // On the stack, the buffers' lengths can stay in registers.
        let mut hashes = mem::take(&mut self.hashes);
        hashes.reserve(self.records.len());
        self.records.inspect(|record| hashes.push_reserved(keyer.carry(record, &mut self.keys, subtask)));
        self.hashes = hashes;
    }
}

impl<B: Batch, K: Keyer<B>> Router<B> for KeyRouter<B, K> {
    fn route(&mut self, packet: &mut Packet<B>, header: Header, turn: &Turn<'_>) -> Flow {
        self.keyed.records.take_from(&mut packet.records, &self.keyer, &turn.subtask);
        mem::swap(&mut self.keyed.stamps, &mut packet.stamps);
        self.keyed.records.list_owners(self.spread.width(), &mut self.spread.targets);
        self.spread.send(&mut self.keyed, header, turn)
    }
}
