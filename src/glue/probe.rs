//! Choices that depend on a record's type, made without asking any trait of it.
//!
//! Generated code calls `(&record.__probe()).choice()`. A method of [`Probe`] wins where its impl fits, an unsettled
//! `{integer}` included; where none does, autoref reaches [`Otherwise`]. In a generic job only the bounds are seen.

use std::cell::Cell;
use std::collections::VecDeque;
use std::fmt::{self, Debug, Display};
use std::io;
use std::marker::PhantomData;

use dataflow_core::batch::{Borrowed, Flat, Recycled, Text, TextPairs};
use dataflow_core::key::{ByParts, InPlace, KeyParts, KeySelector, OwnedKey, OwnedPair};
use dataflow_runtime::glue::Subtasks;

use super::{Addend, Aggregator, Checked, KeyAsGiven, KeyAsString, Kind, Lend, Merge, Merging, Plus, TakenOnce, Yes};
use crate::{Cause, Sink, Source, SourceList};

/// A type, to choose by.
pub struct Probe<T: ?Sized>(PhantomData<fn(&T)>);

impl<T: ?Sized> Default for Probe<T> {
    #[inline(always)]
    fn default() -> Self {
        Self(PhantomData)
    }
}

/// Gives every value a [`Probe`]. As a method, it makes a type that is still unknown an error, and not a wrong guess.
pub trait Probed {
    /// The probe of this value's type. The name is one that no user's type has.
    #[inline(always)]
    fn __probe(&self) -> Probe<Self> {
        Probe::default()
    }
}

impl<T: ?Sized> Probed for T {}

/// The probe of a part of a tuple key, in a job that `Lends` or not.
#[inline(always)]
pub fn probe_part<Lends, P>(_: Kind<Lends>, _part: &P) -> Probe<(Kind<Lends>, P)> {
    Probe::default()
}

/// The choices for every type that no impl of [`Probe`] claims.
pub trait Otherwise<T: ?Sized> {
    /// The batch that carries such records.
    #[inline(always)]
    fn batch(&self) -> Kind<Vec<T>>
    where
        T: Sized,
    {
        Kind::new()
    }

    /// Stands for what must be `Debug` if the record is to be printed.
    fn debugged(&self) -> &T {
        super::never()
    }

    /// Stands for the user's value in what an aggregate keeps.
    fn unwrapped(&self) -> &T {
        super::never()
    }

    /// Stands for what a source of this type reads through serde. `Deserializing` has the special cases.
    fn deserialized(&self) -> &() {
        &()
    }

    /// Stands for the key, the value and the format of a message, if this is a keyed Kafka sink with its records.
    fn message(&self) -> (String, (), ()) {
        super::never()
    }

    /// Stands for the record if it is `Borrowed`. `Borrowing` has that case.
    fn borrower(&self) -> &() {
        &()
    }

    /// The first of two choices, or for a type that is `Copy` the second.
    #[inline(always)]
    fn unless_copied<A, B>(&self, first: A, _: B) -> A {
        first
    }

    /// The batch `T`, as a `Recycled` one if its records can be cloned.
    #[inline(always)]
    fn recycled(&self, batch: T) -> T
    where
        T: Sized,
    {
        batch
    }

    /// A record that is no tuple which borrows.
    #[inline(always)]
    fn owned_tuple<R>(&self, record: R) -> R {
        record
    }

    /// A part of a tuple key as it is stored.
    #[inline(always)]
    fn kept_part<P>(&self, part: P) -> P {
        part
    }

    /// A part of a tuple key, as a table can be searched by it.
    #[inline(always)]
    fn looked_up<'k>(&self, part: &'k T) -> &'k T {
        part
    }

    /// A key function as a combiner takes it. `T` also has a function for the key's parts, which are not what it stores.
    #[inline(always)]
    fn by_parts<B, S, P>(&self, (_, selector, _): (Kind<B>, S, P)) -> S {
        selector
    }

    /// The source, or for a `Vec` of sources one that reads them all.
    #[inline(always)]
    fn listed(&self, source: T) -> T
    where
        T: Sized,
    {
        source
    }

    /// The source, reading its records as borrowed ones if their type is `Borrowed`.
    #[inline(always)]
    fn lent(&self, source: T) -> T
    where
        T: Sized,
    {
        source
    }

    /// Whether the job reads `Borrowed` records, given whether the sources before this one do.
    #[inline(always)]
    fn lends<Before>(&self, before: Kind<Before>) -> Kind<Before> {
        before
    }

    /// The source, leaving each record to be decoded by the stage that takes it, if it can.
    #[inline(always)]
    fn lazy(&self, source: T) -> T
    where
        T: Sized,
    {
        source
    }

    /// Stands for what must be `Replay` if a source of this type is. `replay.rs` has the special cases.
    fn replayed(&self) -> &T {
        super::never()
    }

    /// The record as `print` shows it.
    #[inline(always)]
    fn shown<'r>(&self, record: &'r T) -> ByDebug<'r, T> {
        ByDebug(record)
    }

    /// Takes off one reference, if there is one to take.
    #[inline(always)]
    fn peel<'k>(&self, key: &'k T) -> &'k T {
        key
    }

    /// A computed key or value that no longer borrows from its record. Only a `&str` stays as it is.
    #[inline(always)]
    fn detach(&self, value: T) -> T
    where
        T: Sized,
    {
        value
    }

    /// A value that borrows nothing.
    #[inline(always)]
    fn own(&self, value: T) -> T
    where
        T: Sized,
    {
        value
    }

    /// How a key that is a part of its record travels.
    #[inline(always)]
    fn placed(&self) -> InPlace {
        InPlace
    }

    /// A key that is a part of its record, as it crosses an edge without the record.
    #[inline(always)]
    fn narrowed(&self, key: &T) -> (T::Owned, KeyAsGiven)
    where
        T: ToOwned,
    {
        (key.to_owned(), KeyAsGiven)
    }

    /// A value as it crosses an edge in place of its record.
    #[inline(always)]
    fn measured(&self, value: T) -> TakenOnce<T>
    where
        T: Sized,
    {
        TakenOnce(Cell::new(Some(value)))
    }

    /// A stored key as a running aggregate gives it.
    #[inline(always)]
    fn hand_on(&self, key: &T) -> T::Owned
    where
        T: ToOwned,
    {
        key.to_owned()
    }

    /// A value as `sum` adds it.
    fn summand<const IN_WINDOW: bool>(&self, value: T) -> Plus<T>
    where
        T: Sized,
    {
        Plus(Some(value))
    }

    /// How to merge the accumulators of this aggregate, if they can be copied.
    fn merging(&self) -> Option<Merging<T>>
    where
        T: Aggregator + Sized,
    {
        None
    }

    /// A function's result, with an error that can leave its thread. Of a `Box<dyn Error>`, only the message can.
    #[inline(always)]
    fn sendable<V, E: Display>(&self, result: Result<V, E>) -> Result<V, String> {
        result.map_err(|error| error.to_string())
    }

    /// Whether two states are known to be equal.
    fn equal(&self, _: &T, _: &T) -> bool {
        false
    }

    /// What must be `Sync` of a closure that holds a record of this type: all of it, unless the record is not.
    fn shared<F: ?Sized>(&self, _: &F) -> &() {
        &()
    }

    /// Flushes a `#[local]` that is a writer.
    fn flush_local(&self, _: &mut T) -> io::Result<()> {
        Ok(())
    }

    /// How many subtasks the source or sink may have. Another error says that this is neither.
    fn subtasks(&self) -> Subtasks {
        Subtasks::Any
    }
}

impl<T: ?Sized> Otherwise<T> for &Probe<T> {}

/// The special cases of [`Otherwise`] for a struct that derives `Borrowed`. It is a trait, since inherent methods
/// of one name may not overlap even in principle.
pub trait Borrowing<T: Borrowed> {
    /// Its batch.
    #[inline(always)]
    fn batch(&self) -> Kind<Flat<T::Static>> {
        Kind::new()
    }

    /// Stands for it.
    fn borrower(&self) -> &T {
        super::never()
    }
}

impl<T: Borrowed> Borrowing<T> for Probe<T> {}

/// The special case of [`Otherwise::flush_local`]. It is a trait, so that it gives way to the inherent methods below.
pub trait Flushing<T> {
    /// Flushes it.
    fn flush_local(&self, local: &mut T) -> io::Result<()>;
}

impl<T: io::Write> Flushing<T> for Probe<T> {
    fn flush_local(&self, local: &mut T) -> io::Result<()> {
        local.flush()
    }
}

/// Shows a record by its `Debug`.
pub struct ByDebug<'r, T: ?Sized>(&'r T);

impl<T: Debug + ?Sized> Display for ByDebug<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

// Each method below is the special case of the one of that name above.
#[allow(missing_docs)]
mod special_cases {
    use super::*;

    impl Probe<&str> {
        #[inline(always)]
        pub fn batch(&self) -> Kind<Text> {
            Kind::new()
        }

        #[inline(always)]
        pub fn own(&self, text: &str) -> String {
            text.to_owned()
        }
    }

    impl<T> Probe<(&str, T)> {
        #[inline(always)]
        pub fn batch(&self) -> Kind<TextPairs<T>> {
            Kind::new()
        }

        #[inline(always)]
        pub fn detach(&self, (text, value): (&str, T)) -> (String, T) {
            (text.to_owned(), value)
        }

        #[inline(always)]
        pub fn placed(&self) -> OwnedPair {
            OwnedPair
        }

        #[inline(always)]
        pub fn narrowed(&self, key: &(&str, T)) -> ((String, T), KeyAsGiven)
        where
            T: Clone,
        {
            (OwnedPair.carry(key, Kind::new()), KeyAsGiven)
        }
    }

    impl<T: Clone> Probe<&T> {
        #[inline(always)]
        pub fn detach(&self, value: &T) -> T {
            value.clone()
        }
    }

    impl<T: Clone> Probe<&[T]> {
        #[inline(always)]
        pub fn detach(&self, value: &[T]) -> Vec<T> {
            value.to_vec()
        }
    }

    impl<'r, T: ?Sized> Probe<&'r T> {
        #[inline(always)]
        pub fn peel(&self, key: &&'r T) -> &'r T {
            key
        }
    }

    impl Probe<str> {
        #[inline(always)]
        pub fn hand_on<'k>(&self, key: &'k str) -> &'k str {
            key
        }

        #[inline(always)]
        pub fn narrowed<'k>(&self, key: &'k str) -> (&'k str, KeyAsGiven) {
            (key, KeyAsGiven)
        }
    }

    impl Probe<Option<&str>> {
        /// No stored key can lend this. A `()` matches none, so the whole key is made.
        #[inline(always)]
        pub fn looked_up(&self, _: &Option<&str>) -> &'static () {
            &()
        }
    }

    impl Probe<String> {
        #[inline(always)]
        pub fn narrowed<'k>(&self, key: &'k str) -> (&'k str, KeyAsString) {
            (key, KeyAsString)
        }
    }

    impl Probe<(Kind<Yes>, &str)> {
        #[inline(always)]
        pub fn kept_part(&self, text: &str) -> String {
            text.to_owned()
        }
    }

    impl Probe<(Kind<Yes>, Option<&str>)> {
        #[inline(always)]
        pub fn kept_part(&self, text: Option<&str>) -> Option<String> {
            text.map(str::to_owned)
        }
    }

    impl<B: Lend, S: KeySelector<B>, P: KeyParts<B, OwnedKey<B, S>>> Probe<(Kind<B>, S, P)> {
        #[inline(always)]
        pub fn by_parts(&self, (_, selector, parts): (Kind<B>, S, P)) -> ByParts<S, P> {
            ByParts(selector, parts)
        }
    }

    impl<T: Clone> Probe<Kind<Vec<T>>> {
        #[inline(always)]
        pub fn recycled(&self, _: Kind<Vec<T>>) -> Kind<Recycled<T>> {
            Kind::new()
        }
    }

    impl<T: Copy> Probe<T> {
        #[inline(always)]
        pub fn unless_copied<A, B>(&self, _: A, second: B) -> B {
            second
        }

        #[inline(always)]
        pub fn measured(&self, value: T) -> Cell<T> {
            Cell::new(value)
        }
    }

    impl<T: Display> Probe<T> {
        pub fn debugged(&self) -> &() {
            &()
        }

        #[inline(always)]
        pub fn shown<'r>(&self, record: &'r T) -> &'r T {
            record
        }
    }

    impl<T: Addend<false> + Addend<true>> Probe<T> {
        #[inline(always)]
        pub fn summand<const IN_WINDOW: bool>(&self, value: T) -> Checked<T, IN_WINDOW>
        where
            T: Addend<IN_WINDOW>,
        {
            Checked(Addend::<IN_WINDOW>::widen(value))
        }
    }

    impl<A: Merge<Acc: Clone>> Probe<A> {
        pub fn merging(&self) -> Option<Merging<A>> {
            Some(Merging::BY_TRAITS)
        }
    }

    impl<V, E: Into<Cause>> Probe<Result<V, E>> {
        #[inline(always)]
        pub fn sendable(&self, result: Result<V, E>) -> Result<V, E> {
            result
        }
    }

    // These are writers if they hold bytes, which would settle the type of `{integer}` items as `u8`.
    impl<T> Probe<Vec<T>> {
        pub fn flush_local(&self, _: &mut Vec<T>) -> io::Result<()> {
            Ok(())
        }
    }

    impl<T> Probe<VecDeque<T>> {
        pub fn flush_local(&self, _: &mut VecDeque<T>) -> io::Result<()> {
            Ok(())
        }
    }

    impl<T: PartialEq> Probe<T> {
        pub fn equal(&self, a: &T, b: &T) -> bool {
            a == b
        }
    }

    impl<T: Sync> Probe<T> {
        pub fn shared<'f, F: ?Sized>(&self, function: &'f F) -> &'f F {
            function
        }
    }

    impl<S: Source> Probe<Vec<S>> {
        pub fn listed(&self, sources: Vec<S>) -> SourceList<S> {
            sources.into()
        }
    }

    impl<S: Source> Probe<Kind<S>> {
        pub fn subtasks(&self) -> Subtasks {
            if S::PARALLEL { Subtasks::Any } else { Subtasks::One }
        }
    }

    impl<S: Sink<T>, T> Probe<(Kind<S>, Kind<T>)> {
        pub fn subtasks(&self) -> Subtasks {
            match (S::PARALLEL, S::KEEPS_ORDER) {
                (false, _) => Subtasks::One,
                (true, true) => Subtasks::OneIfOrdered,
                (true, false) => Subtasks::Any,
            }
        }
    }
}
