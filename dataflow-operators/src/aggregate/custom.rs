//! A user's own aggregate.

use dataflow_core::codec::Exact;
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};

use super::{Add, Aggregator, Merge, Typed, typed};

/// Makes one value of many records of type `T`. Write it in a job as `aggregate(expr)`, on a keyed stream or after any
/// window. All subtasks share the one aggregate. An `Err` from any method fails the job.
///
/// A window's value may be computed in parts, even on other subtasks, and the parts merged. So merging two accumulators
/// must give what adding all their records to one would.
pub trait Aggregate<T>: Sync {
    /// What it keeps for a key or a window. A checkpointed or a distributed job needs serde for it.
    type Acc: Clone + Send;
    /// What it gives.
    type Value;

    /// The accumulator of no records.
    fn start(&self) -> Self::Acc;

    /// Takes one more record.
    fn add(&self, acc: &mut Self::Acc, record: T) -> Result<(), Cause>;

    /// Takes in the accumulator of records that come after those of `acc`.
    fn merge(&self, acc: &mut Self::Acc, later: Self::Acc) -> Result<(), Cause>;

    /// The value of the records in `acc`.
    fn finish(&self, acc: Self::Acc) -> Result<Self::Value, Cause>;
}

aggregate_type! {
    /// `aggregate(expr)`.
    Custom<T> {}
}

/// Makes a [`Custom`].
pub fn custom_aggregate<B: Lend, A: Aggregate<B::Owned>>(_: Kind<B>, aggregate: &A) -> Custom<B::Owned, &A> {
    Custom { function: typed(aggregate) }
}

impl<T, A: Aggregate<T>> Aggregator for Custom<T, &A> {
    type Acc = Exact<A::Acc>;
    type Value = A::Value;

    #[inline]
    fn start(&mut self) -> Self::Acc {
        Exact(self.function.0.start())
    }

    #[inline]
    fn finish(&self, acc: Self::Acc) -> Result<Option<A::Value>, Cause> {
        self.function.0.finish(acc.0).map(Some)
    }
}

impl<B: Lend, A: Aggregate<B::Owned>> Add<B> for Custom<B::Owned, &A> {
    #[inline]
    fn add(&mut self, acc: &mut Self::Acc, record: B::Record<'_>, _: &Subtask) -> Result<(), Cause> {
        self.function.0.add(&mut acc.0, B::keep(record))
    }
}

impl<T, A: Aggregate<T>> Merge for Custom<T, &A> {
    #[inline]
    fn merge(&mut self, acc: &mut Self::Acc, later: Self::Acc, _: &Subtask) -> Result<(), Cause> {
        self.function.0.merge(&mut acc.0, later.0)
    }
}
