//! An aggregate that takes only some of the records, as in `count().where(|r| ..)`.

use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};

use super::{Add, Aggregator, Look, Merge};

/// `aggregate.where(condition)`. The aggregate must have a value even if no record meets the condition.
#[derive(Clone, Copy)]
pub struct Conditional<A, F> {
    aggregate: A,
    condition: F,
}

/// Makes a [`Conditional`].
pub fn conditional<B: Lend, A, F>(_: Kind<B>, aggregate: A, condition: F) -> Conditional<A, F>
where
    F: FnMut(&B::Record<'_>, &Subtask) -> bool,
{
    Conditional { aggregate, condition }
}

impl<A: Aggregator, F> Aggregator for Conditional<A, F> {
    type Acc = A::Acc;
    type Value = A::Value;

    const RESUMES: bool = A::RESUMES;

    #[inline]
    fn start(&mut self) -> A::Acc {
        self.aggregate.start()
    }

    #[inline]
    fn finish(&self, acc: A::Acc) -> Result<Option<A::Value>, Cause> {
        self.aggregate.finish(acc)
    }

    fn settings(&self) -> String {
        self.aggregate.settings()
    }

    fn resume(&mut self, acc: &A::Acc) {
        self.aggregate.resume(acc);
    }

    fn compact(&self, acc: &mut A::Acc) {
        self.aggregate.compact(acc);
    }

    #[inline]
    fn current(&self, acc: &mut A::Acc) -> Result<Option<A::Value>, Cause>
    where
        A::Acc: Clone,
    {
        self.aggregate.current(acc)
    }
}

impl<B: Lend, A: Look<B>, F: FnMut(&B::Record<'_>, &Subtask) -> bool> Look<B> for Conditional<A, F> {
    #[inline(always)]
    fn look(&mut self, acc: &mut A::Acc, record: &B::Record<'_>, subtask: &Subtask) -> Result<(), Cause> {
        if (self.condition)(record, subtask) { self.aggregate.look(acc, record, subtask) } else { Ok(()) }
    }
}

adds_by_looking!([A, F] Conditional<A, F>);

impl<A: Merge, F> Merge for Conditional<A, F> {
    #[inline]
    fn merge(&mut self, acc: &mut A::Acc, later: A::Acc, subtask: &Subtask) -> Result<(), Cause> {
        self.aggregate.merge(acc, later, subtask)
    }

    fn adopt(&mut self, acc: &mut A::Acc) {
        self.aggregate.adopt(acc);
    }
}
