//! What a job's wiring needs of its types. Compile errors name these traits; a job never has to.
//!
//! Each stands for a plain requirement, such as `Send`, and holds for every type that meets it. So where rustc
//! suggests one of these for a type parameter, add the plain requirement instead.

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Add;

use super::claim::{Broken, Claim, Passed};
use super::{Data, Encodes, Number};
use crate::operator::{Aggregate, Operator, Trigger, WindowAssigner};
use crate::{Sink, Source, Span};

/// Gives a [`Claim`] the method `$name`, which passes it where the bound holds.
macro_rules! passes {
    ($name:ident, [$($generics:tt)*] $this:ty) => {
        passes!($name, [T: $name + ?Sized] T, ());
    };
    // The types are in the header, so that looking the method up settles one that is still unknown.
    ($name:ident, [$($generics:tt)*] $this:ty, $that:ty) => {
        #[allow(missing_docs, non_snake_case)]
        impl<$($generics)*> Claim<$this, $that> {
            #[inline(always)]
            pub fn $name(&self) -> Passed {
                Passed
            }
        }

        #[allow(missing_docs, non_snake_case)]
        impl Broken {
            pub fn $name<Unknown>(&self) -> Unknown {
                super::never()
            }
        }
    };
}

/// Declares each trait, its one impl, and the method of that name by which a [`Claim`] is judged.
///
/// None has a supertrait, as rustc would report that first and in its own words.
macro_rules! bounds {
    ($(
        $(#[$attribute:meta])*
        trait $name:ident $(<$other:ident>)?;
        impl[$($generics:tt)*] for $this:ty $(, $that:ty)?;
    )*) => {$(
        $(#[$attribute])*
        pub trait $name $(<$other: ?Sized>)? {
            #[doc(hidden)]
            fn check(_: &Claim<Self $(, $other)?>) {}
        }

        #[diagnostic::do_not_recommend]
        impl<$($generics)*> $name $(<$that>)? for $this {}

        passes!($name, [$($generics)*] $this $(, $that)?);
    )*};
}

// Users write these bounds themselves, and rustc suggests for a generic type whichever trait it was held to.
#[doc(hidden)]
pub use crate::{Replay, operator::Checkpointed};
passes!(Replay, [S] S);
passes!(Checkpointed, [S] S);

bounds! {
    /// The expression at the head of a pipeline is a [`Source`].
    #[diagnostic::on_unimplemented(
        message = "a pipeline starts at a source or a stream, and `{Self}` is neither",
        label = "not a source",
        note = "the sources include `elements(iterable)`, `range(0..n)`, `read_lines(path)` and `read_csv::<T>(path)`"
    )]
    trait StartsPipeline;
    impl[S: Source] for S;

    /// A record that a source such as `read_csv` reads is `Deserialize`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` must be `Deserialize`, because this source reads them through serde",
        label = "reads `{Self}`",
        note = "add `#[derive(serde::Deserialize)]` to the type, and for one with `&str` fields also `#[derive(Borrowed)]`"
    )]
    trait CanBeRead;
    impl[T: serde::de::DeserializeOwned] for T;

    /// What a stage of a `#![checkpointed]` job keeps is `Serialize` and `Deserialize`.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` must be `Serialize` and `Deserialize`, because this stage keeps it in checkpoints",
        label = "keeps values of type `{Self}`",
        note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type",
        note = "`#![checkpointed]` saves keys, state, and the records in windows, joins and `collect()`, but no `#[local]`"
    )]
    trait CanBeSaved;
    impl[T: Data] for T;

    /// The key of a record for `kafka::sink(..).keyed()` is text or bytes.
    #[diagnostic::on_unimplemented(
        message = "a Kafka message's key must be text or bytes, but the key of these `(key, value)` records is `{Self}`",
        label = "cannot write a key of type `{Self}`",
        note = "put `map(|(key, value)| (key.to_string(), value)) ->` before the sink"
    )]
    trait IsMessageKey;
    impl[K: AsRef<[u8]>] for K;

    /// The value of such a record can be written in the sink's format.
    #[diagnostic::on_unimplemented(
        message = "this Kafka sink cannot write the value of these `(key, value)` records, which is `{Self}`",
        label = "cannot write a value of type `{Self}`",
        note = "by itself the sink takes text or bytes, and with `.json().keyed()` any value that is `Serialize`"
    )]
    trait IsMessageValue<Format>;
    impl[V, F: Encodes<V>] for V, F;

    /// The expression at the end of a pipeline is a [`Sink`] for its records.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a sink for records of type `{Record}`",
        label = "cannot take `{Record}`",
        note = "a sink of lines needs `Display`, one of CSV or JSON `Serialize`, and any other its own record type",
        note = "change the records with `map`, or end in `print()`, `for_each(..)` or `discard()`"
    )]
    trait EndsPipeline<Record>;
    impl[S: Sink<T>, T] for S, T;

    /// The expression in a `transform` is an [`Operator`] for the stream's keys and records.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not an operator for this stream, whose key and record are `{Input}`",
        label = "needs `Operator`",
        note = "implement `dataflow::operator::Operator<K, T>` for these two types; after `connect`, `T` is an `Either`"
    )]
    trait OperatorFor<Input>;
    impl[O: Operator<K, T>, K, T] for O, (K, T);

    /// The expression in `aggregate(expr)` is an [`Aggregate`] of the stream's records.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not an aggregate of records of type `{Record}`",
        label = "needs `Aggregate<{Record}>`",
        note = "implement `dataflow::operator::Aggregate`, or write `aggregate(init, |acc, record| .., |a, b| ..)`"
    )]
    trait AggregateOf<Record>;
    impl[A: Aggregate<T>, T] for A, T;

    /// The expression in `assigned_by(expr)` is a [`WindowAssigner`] for the stream's records.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a window assigner for records of type `{Record}`",
        label = "needs `WindowAssigner<{Record}>`",
        note = "implement `dataflow::operator::WindowAssigner`, or write a window such as `tumbling(size)` in its place"
    )]
    trait AssignerFor<Record>;
    impl[W: WindowAssigner<T>, T] for W, T;

    /// The expression in `.trigger(expr)` is a [`Trigger`] for the stream's records.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` is not a trigger for records of type `{Record}`",
        label = "needs `Trigger<{Record}>`",
        note = "implement `dataflow::operator::Trigger`"
    )]
    trait TriggerFor<Record>;
    impl[U: Trigger<T>, T] for U, T;

    /// The inputs of a `union` have one record type.
    #[diagnostic::on_unimplemented(
        message = "`union` needs streams of one type, but this one carries `{Self}` and the first carries `{First}`",
        label = "a stream of `{Self}`",
        note = "map both to one type first, or use `connect`, which takes two streams of different types"
    )]
    trait UnionWith<First>;
    impl[T] for T, T;

    /// The tags of a `select` have one record type.
    #[diagnostic::on_unimplemented(
        message = "`select` needs tags of one type, but this one carries `{Self}` and another carries `{Other}`",
        label = "a stream of `{Self}`",
        note = "read the tags apart, or give them values of one type in the `split`"
    )]
    trait SelectWith<Other>;
    impl[T] for T, T;

    /// The arms that write to one stream give one record type.
    #[diagnostic::on_unimplemented(
        message = "this arm gives records of type `{Self}`, but an earlier arm gives `{Earlier}` to the same stream",
        label = "gives `{Self}`",
        note = "a stream has one record type: convert one to the other, or make both variants of an enum"
    )]
    trait SameAsArm<Earlier>;
    impl[T] for T, T;

    /// A stage under `#[when]` gives the record type that it takes.
    #[diagnostic::on_unimplemented(
        message = "a stage under `#[when]` must give the type that it takes, but this one turns `{Input}` into `{Self}`",
        label = "gives `{Self}`",
        note = "while the stage is off, its input goes on unchanged; to choose between two functions, write `if` in a `map`"
    )]
    trait SameAsInput<Input>;
    impl[T] for T, T;

    /// The records tagged `again` have the type of their loop's input.
    #[diagnostic::on_unimplemented(
        message = "`again` returns its records to `self`, which carries `{Input}`, but these are `{Self}`",
        label = "a stream of `{Self}`",
        note = "give `again` a value of the loop's type, as in `again(value)`, or `map` the input to one type before the loop"
    )]
    trait ReturnsAs<Input>;
    impl[T] for T, T;

    /// A stream has the record type that its `let` states.
    #[diagnostic::on_unimplemented(
        message = "this stream is declared to carry `{Declared}`, but it carries `{Self}`",
        label = "the records are `{Self}`",
        note = "the type after a stream's name is that of each record: change it, or convert the records with `map`"
    )]
    trait DeclaredAs<Declared>;
    impl[T] for T, T;

    /// A record that crosses an edge is `Send`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` cannot go from one thread to another",
        label = "records must be `Send` to get here",
        note = "this stage may run on another thread than the one before it: use a `Send` type, as `Arc` for `Rc`"
    )]
    trait SendRecord;
    impl[T: Send] for T;

    /// A record that may go to another process of a `#![distributed]` job is `Serialize` and `Deserialize`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` must be `Serialize` and `Deserialize`, because they may go to another process",
        label = "records may change process on their way in here",
        note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type",
        note = "records stay in their process between stages that share a parallelism; after a parallel source or before a parallel sink, `#[forward]` says so"
    )]
    trait RecordCanTravel;
    impl[T: Data] for T;

    /// A key that goes to another process by itself is `Serialize` and `Deserialize`.
    #[diagnostic::on_unimplemented(
        message = "keys of type `{Self}` must be `Serialize` and `Deserialize`, because they go to other processes",
        label = "a key of type `{Self}`",
        note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type"
    )]
    trait KeyCanTravel;
    impl[T: Data] for T;

    /// What a window's aggregate keeps is `Serialize` and `Deserialize`, if it is begun in another process.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` must be `Serialize` and `Deserialize`, because parts of this aggregate go to other processes",
        label = "begun before the `key_by`, and merged after it",
        note = "add `#[derive(serde::Serialize, serde::Deserialize)]` to the type, or use `fold`, which sends only records"
    )]
    trait PartCanTravel;
    impl[T: Data] for T;

    /// A record of a stream that has several readers is `Clone`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` must be `Clone`, because they go to more than one reader",
        label = "a second reader of the same records",
        note = "each reader gets every record: add `#[derive(Clone)]` to the type, or read the stream once"
    )]
    trait CloneForReaders;
    impl[T: Clone] for T;

    /// A record that is broadcast is `Clone`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` must be `Clone`, because a broadcast sends each to every subtask",
        label = "copies each record",
        note = "add `#[derive(Clone)]` to the type, or map the records to `Arc`s"
    )]
    trait CloneForSubtasks;
    impl[T: Clone] for T;

    /// A record that can be in more than one result of an operator is `Clone`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` must be `Clone`, because one can be in several results of this stage",
        label = "keeps records, and gives copies",
        note = "add `#[derive(Clone)]` to the type, or map the records to `Arc`s"
    )]
    trait CloneForResults;
    impl[T: Clone] for T;

    /// A record that a stage keeps does not borrow its text through `#[derive(Borrowed)]`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` cannot be kept, because they borrow their text from a batch",
        label = "this stage keeps its records",
        note = "`map` each record to what the stage needs, as in `map(|r| (r.name, r.count))`, or use `String` fields"
    )]
    trait CanBeKept;
    impl[] for ();

    /// A record that more than one of several aggregates keeps is `Clone`.
    #[diagnostic::on_unimplemented(
        message = "records of type `{Self}` must be `Clone`, because more than one of these aggregates takes each",
        label = "a second aggregate that takes whole records",
        note = "add `#[derive(Clone)]` to the type, or use aggregates that only look at a record, such as `max` and `sum`"
    )]
    trait CloneForMembers;
    impl[T: Clone] for T;

    /// A key is `Hash + Eq + Clone`, or a borrowed form of such a type.
    #[diagnostic::on_unimplemented(
        message = "`{Self}` cannot be a key: a key must be `Hash + Eq + Clone`",
        label = "a key of type `{Self}`",
        note = "a key is hashed to choose its subtask, compared to find its state, and cloned to be stored",
        note = "derive `Clone, PartialEq, Eq, Hash` on your own type; round a float to an integer, or use `to_bits()`"
    )]
    trait ValidKey;
    impl[K: Hash + Eq + ToOwned + ?Sized] for K;

    /// The inputs of a `connect` have one key type.
    #[diagnostic::on_unimplemented(
        message = "`connect` needs keys of one type, but this input's key is `{Self}` and the first's is `{First}`",
        label = "a key of type `{Self}`",
        note = "records meet by key, so make both `key_by`s give the same type"
    )]
    trait SameKeyAs<First>;
    impl[K] for K, K;

    /// The function of a `flat_map` returns an `IntoIterator`.
    #[diagnostic::on_unimplemented(
        message = "this function must return something to iterate over, but it returns `{Self}`",
        label = "not an iterator, a collection or an `Option`",
        note = "each item becomes a record; for exactly one record, use `map` or `co_map`"
    )]
    trait Iterable;
    impl[T: IntoIterator] for T;

    /// The values of a `sum` have `+`.
    #[diagnostic::on_unimplemented(
        message = "`sum` cannot add values of type `{Self}`",
        label = "gives `{Self}`",
        note = "give it a number, or a type that has `Add<Output = Self>`; combine others with `fold` or `reduce`"
    )]
    trait Summable;
    impl[T: Add<Output = T>] for T;

    /// The values of a `mean` are integers or floats.
    #[diagnostic::on_unimplemented(
        message = "`mean` needs numbers, but this function gives `{Self}`",
        label = "not a number",
        note = "convert the value to an integer or a float, or combine others with `aggregate`"
    )]
    trait Averageable;
    impl[T: Number] for T;

    /// The values of `quantiles` are integers or floats.
    #[diagnostic::on_unimplemented(
        message = "`quantiles` needs numbers, but this function gives `{Self}`",
        label = "not a number",
        note = "convert the value to an integer or a float, as with `as_secs_f64()` for a `Duration`"
    )]
    trait Measurable;
    impl[T: Number] for T;

    /// The values of `count_distinct` are `Hash + Eq + Clone`, or a borrowed form of such a type.
    #[diagnostic::on_unimplemented(
        message = "`count_distinct` keeps a set of its values, so `{Self}` must be `Hash + Eq + Clone`",
        label = "gives `{Self}`",
        note = "derive `Clone, PartialEq, Eq, Hash` on your own type; round a float to an integer, or use `to_bits()`"
    )]
    trait Countable;
    impl[T: Hash + Eq + ToOwned + ?Sized] for T;

    /// The values of `approx_distinct` are `Hash`.
    #[diagnostic::on_unimplemented(
        message = "`approx_distinct` counts the hashes of its values, so `{Self}` must be `Hash`",
        label = "gives `{Self}`",
        note = "derive `Hash` on your own type; round a float to an integer, or use `to_bits()`"
    )]
    trait Hashable;
    impl[T: Hash + ?Sized] for T;

    /// The values of `changes` are `PartialEq`.
    #[diagnostic::on_unimplemented(
        message = "`changes` cannot tell whether two values of type `{Self}` are equal",
        label = "gives `{Self}`",
        note = "add `#[derive(PartialEq)]` to the type, or give the fields that matter, as in `changes(|r| r.status)`"
    )]
    trait Equatable;
    impl[T: PartialEq] for T;

    /// The values of `min`, `max`, `top` and their like are `PartialOrd`.
    #[diagnostic::on_unimplemented(
        message = "this aggregate compares values, but those of type `{Self}` have no order",
        label = "gives `{Self}`",
        note = "compare by a field, as in `max_by_key(|r| r.price)`, or derive `PartialEq, PartialOrd` on the type"
    )]
    trait Comparable;
    impl[T: PartialOrd] for T;

    /// The values of `sort_by_key` and `top_changes` are `PartialOrd`.
    #[diagnostic::on_unimplemented(
        message = "this stage puts records in order, but values of type `{Self}` have none",
        label = "gives `{Self}`",
        note = "go by a field, as in `|r| r.price`, or derive `PartialEq, PartialOrd` on the type"
    )]
    trait Sortable;
    impl[T: PartialOrd] for T;

    /// A length of time converts to a [`Span`].
    #[diagnostic::on_unimplemented(
        message = "expected a length of time, found `{Self}`",
        label = "needs a unit",
        note = "write `millis(n)`, `secs(n)`, `mins(n)`, `hours(n)` or `days(n)`, or give a `Duration`"
    )]
    trait LengthOfTime;
    impl[T: Into<Span>] for T;

    /// A record that `print` takes is `Debug`, unless it is `Display`.
    #[diagnostic::on_unimplemented(
        message = "`print` cannot show records of type `{Self}`",
        label = "needs `Display` or `Debug`",
        note = "add `#[derive(Debug)]` to the type, or map the records to text first"
    )]
    trait Printable;
    impl[T: Debug] for T;
}
