//! The bounds that wiring puts on users' types, each with the words to say when it fails.

use crate::batch::{Batch, Text, TextPairs};

/// A record that may cross an edge.
#[diagnostic::on_unimplemented(
    message = "records of type `{Self}` cannot go from one thread to another",
    label = "the records must be `Send` to reach this stage",
    note = "this stage may run on other threads than the one before it; use a type that is `Send`, such as `Arc` for `Rc`"
)]
pub trait SendRecord: Send {}

#[diagnostic::do_not_recommend]
impl<T: Send> SendRecord for T {}

/// A batch that may cross an edge.
pub trait Portable: Batch + Send {}

impl<T: SendRecord> Portable for Vec<T> {}
impl Portable for Text {}
impl<T: SendRecord> Portable for TextPairs<T> {}

/// A record that goes to more than one place within an operator.
#[diagnostic::on_unimplemented(
    message = "records of type `{Self}` must be `Clone`, because this stage needs more than one copy of each",
    label = "copies its records",
    note = "a broadcast gives each subtask a copy, a sliding window each window, and a join each match",
    note = "add `#[derive(Clone)]` to the type, or map the records to `Arc`s"
)]
pub trait CloneForEach: Sized {
    /// A clone.
    fn copy(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> CloneForEach for T {
    #[inline]
    fn copy(&self) -> Self {
        self.clone()
    }
}

/// A record of a stream that has several readers.
#[diagnostic::on_unimplemented(
    message = "records of type `{Self}` must be `Clone`, because they go to more than one reader",
    label = "a second reader of the same records",
    note = "each reader gets every record: add `#[derive(Clone)]` to the type, or read the stream once"
)]
pub trait CloneForReaders: Sized {
    /// A clone.
    fn copy(&self) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Clone> CloneForReaders for T {
    #[inline]
    fn copy(&self) -> Self {
        self.clone()
    }
}

/// The copy of a record for one more reader.
#[inline(always)]
pub fn fan_out<T: CloneForReaders>(record: &T) -> T {
    record.copy()
}

/// A record of one input of a `union`.
#[diagnostic::on_unimplemented(
    message = "`union` needs streams of one type, but this one carries `{Self}` and another carries `{Other}`",
    label = "carries `{Self}`",
    note = "map it to `{Other}` first, or use `connect`, which takes two streams of different types"
)]
pub trait UnionWith<Other> {
    /// Itself.
    fn same(self) -> Other;
}

#[diagnostic::do_not_recommend]
impl<T> UnionWith<T> for T {
    #[inline(always)]
    fn same(self) -> T {
        self
    }
}

/// A record of one tag of a `select`.
#[diagnostic::on_unimplemented(
    message = "`select` needs tags of one type, but this one carries `{Self}` and another carries `{Other}`",
    label = "carries `{Self}`",
    note = "read the tags apart, or give them values of one type in the `split`"
)]
pub trait SelectWith<Other> {
    /// Itself.
    fn same(self) -> Other;
}

#[diagnostic::do_not_recommend]
impl<T> SelectWith<T> for T {
    #[inline(always)]
    fn same(self) -> T {
        self
    }
}

/// Implemented by nothing: asked of a key only when it lacks a trait.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a key: a key must be `Hash + Eq + Clone`",
    label = "gives a key of type `{Self}`",
    note = "a key is hashed to choose its subtask, compared to find its state, and cloned to be stored",
    note = "derive `Clone, PartialEq, Eq, Hash` on your own type; for a float, round it to an integer or use `to_bits()`"
)]
pub trait ValidKey {}

/// Implemented by nothing: asked of a key only when the other input's is of another type.
#[diagnostic::on_unimplemented(
    message = "`connect` needs keys of one type, but this input's key is `{Self}` and the other's is `{Other}`",
    label = "gives a key of type `{Self}`",
    note = "records meet by key, so make this `key_by` give a `{Other}` too"
)]
pub trait SameKeyAs<Other> {}

/// A record without `Display` that `print` can show all the same.
#[diagnostic::on_unimplemented(
    message = "`print` cannot show records of type `{Self}`",
    label = "needs `Display` or `Debug`",
    note = "add `#[derive(Debug)]` to the type, or map the records to text first"
)]
pub trait Printable: std::fmt::Debug {}

#[diagnostic::do_not_recommend]
impl<T: std::fmt::Debug> Printable for T {}
