//! `to_vec`, over one input or two.

use dataflow_core::error::Flow;
use dataflow_core::kind::Kind;
use dataflow_core::{Lend, Subtask};

use super::{Add, Aggregate, Merge, Typed, typed};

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
