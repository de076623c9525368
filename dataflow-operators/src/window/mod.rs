//! Windows and joins. Each is the head of a chain: it takes keyed records and watermarks, and gives its results to a
//! closure. A method that may find a record late hands it back.

mod buckets;
mod combiner;
mod count;
mod few;
mod grid;
mod history;
mod interval_join;
mod panes;
mod rope;
mod session;
mod sliding;
mod until_end;

pub use buckets::Buckets;
pub use combiner::{Combiner, Part};
pub use count::{SlidingCount, TumblingCount, sliding_count, tumbling_count};
pub use grid::Grid;
pub use interval_join::{Interval, IntervalJoin, pairs};
pub use session::{Gap, Sessions};
pub use sliding::Sliding;
pub use until_end::UntilEnd;

use std::borrow::Borrow;

use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{Key, KeySelector, Keyed};
use dataflow_core::{Lend, Subtask};
use dataflow_state::Table;

use crate::aggregate::{Add, Aggregate, Merge};

/// A record of `B`, with what its selector `F` sent along.
type KeyedRecord<'r, B, F> = <Keyed<B, <F as KeySelector<B>>::Column> as Lend>::Record<'r>;

/// The record again if it was late.
type Late<'r, B> = Result<Option<<B as Lend>::Record<'r>>, Halt>;

/// Copies a window's state, so that it can fire again. Only `#[allowed_lateness]` needs that, and so only it asks for
/// `Clone`.
pub type Retain<Acc> = Option<fn(&Acc) -> Acc>;

/// Adds a record to its key's state in `table`.
#[inline(always)]
fn add_to<const SIDE: usize, B: Lend, F: KeySelector<B, Key: Key<Owned = K>>, K: Borrow<F::Key>, A: Add<B, SIDE>>(
    table: &mut Table<K, A::Acc>,
    selector: &F,
    (record, carried): KeyedRecord<'_, B, F>,
    aggregate: &mut A,
    subtask: &Subtask,
) -> Flow {
    table.prefetch(carried.ahead);
    let acc = table.value(carried.hash, selector.view(&record, &carried.key), || aggregate.start());
    aggregate.add(acc, record, subtask)
}

/// Merges a part into its key's state in `table`. None of its records is late.
#[inline(always)]
fn merge_to<K: Clone + Eq + std::hash::Hash, A: Merge>(
    table: &mut Table<K, A::Acc>,
    part: Part<K, A::Acc>,
    aggregate: &mut A,
    subtask: &Subtask,
) -> Result<u64, Halt> {
    let acc = table.value(part.hash, &part.key, || aggregate.start());
    aggregate.merge(acc, part.acc, subtask).map(|()| 0)
}

/// Gives the result of the window `start..end`.
#[inline]
fn fire<K, A: Aggregate>(
    key: K,
    (start, end): (i64, i64),
    acc: A::Acc,
    emit: &mut impl FnMut(Windowed<K, A::Value>) -> Flow,
) -> Flow {
    A::finish(acc).map_or(Ok(()), |value| emit(Windowed { key, start, end, value }))
}

#[cold]
fn out_of_range(time: i64, subtask: &Subtask) -> Halt {
    subtask.fail(format!(
        "a record's time is {time}, so near the end of `i64` that its window's bounds would overflow; times are \
         milliseconds since the epoch"
    ))
}

/// The result of a time window, which covers `start..end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Windowed<K, V> {
    /// The key, or `()` under `window_all`.
    pub key: K,
    /// The window's first millisecond.
    pub start: i64,
    /// The millisecond after its last.
    pub end: i64,
    /// What the aggregate gave.
    pub value: V,
}
