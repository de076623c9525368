//! The tables of a store: the parts of it that can lie on disk.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Instant;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder, Exact, ExactRef, key_bytes_of_pair, key_of_pair};

use crate::disk::{Cut, KeyCounts, View, WorkingFolder};
use crate::key::Key;
use crate::keyed::KeyedState;
use crate::wheel::TimerWheel;
use crate::windowed::TimeRange;

/// A table of more bytes than this would pause the job for over a millisecond or two if a checkpoint encoded it whole.
const WORTH_A_TIER: usize = 4 << 20;

/// How a row of a table is written as the pairs of its store, and read again.
pub trait RowFormat<K, V> {
    /// The value of each pair, as it is read.
    type Saved: Data;

    /// Writes one or more pairs, with [`Encoder::put_pair`]. `range` is the one that the table is listed with.
    fn put(key: &K, value: &V, range: TimeRange, out: &mut Encoder) -> Result<(), Cause>;

    /// Makes a row's value from one of its pairs, and from what the pairs before that one have made.
    fn take(so_far: Option<V>, saved: Self::Saved) -> V;

    /// Whether the value stands for no value, and so has no pair. A table that has a tier must not be given one.
    fn is_void(_: &V) -> bool {
        false
    }
}

/// The format of a user's values, which are saved as they are.
pub struct AsItIs;

impl<K: Key + Data, V: Data> RowFormat<K, V> for AsItIs {
    type Saved = Exact<V>;

    #[inline]
    fn put(key: &K, value: &V, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &ExactRef(value))
    }

    #[inline]
    fn take(_: Option<V>, Exact(value): Exact<V>) -> V {
        value
    }
}

pub(super) type VisitTable<'v> = &'v mut dyn FnMut(&mut dyn AnyTable) -> Result<(), Cause>;

/// The list of a store's tables, whose pairs are read as `(K, S)`. See [`KeyedStore::tables`](super::KeyedStore::tables).
pub struct Tables<'t, K, S>(pub(super) VisitTable<'t>, pub(super) PhantomData<fn(K, S)>);

impl<K: Key + Data, S> Tables<'_, K, S> {
    /// Lists a table. One that is not for a window or a pane has the `range` [`TimeRange::ALL`].
    pub fn add<V, F: RowFormat<K, V, Saved = S>>(
        &mut self,
        _format: F,
        range: TimeRange,
        table: &mut KeyedState<K, V>,
    ) -> Result<(), Cause> {
        (self.0)(&mut Table::<K, V, F> { table, range, _format: PhantomData })
    }

    /// Lists timers that follow from the store's rows. They are never saved, but can wait on disk.
    pub fn add_timers<T: Data>(&mut self, timers: &mut TimerWheel<T>) -> Result<(), Cause> {
        (self.0)(timers)
    }
}

/// Where a node's tables write.
pub(crate) struct Destination<'d> {
    pub folder: &'d Arc<WorkingFolder>,
    pub node: usize,
    /// The share of the memory that all the tables of its task have.
    pub task_allowance: usize,
}

/// A table or a wheel of timers, without its types.
pub(crate) trait AnyTable {
    /// Brings [`demand`](Self::demand) up to date.
    fn measure(&mut self) {}

    /// The bytes of memory that it would take with nothing on disk.
    fn demand(&self) -> usize;

    /// Keeps it within `allowance` bytes of memory.
    fn fit(&mut self, allowance: usize, to: &Destination<'_>) -> Result<(), Cause>;

    /// Writes its pairs to `out`, or else begins a cut.
    fn save(&mut self, _out: &mut Encoder, _: &Destination<'_>) -> Result<Option<(TimeRange, Cut)>, Cause> {
        Ok(None)
    }

    /// Writes what its cut is owed until the `deadline`, if there is one, and says whether more is owed.
    fn pay(&mut self, _deadline: Option<Instant>) -> Result<bool, Cause> {
        Ok(false)
    }

    /// Takes over the `runs` of a saved table, if it is the table of that `range`.
    fn adopt(&mut self, _range: TimeRange, _runs: &mut Option<(Vec<View>, KeyCounts)>, _: &Destination<'_>) {}

    /// Proves that each value which it has fetched was read as it had been written. This is its last call.
    fn verify(&mut self) -> Result<(), Cause> {
        Ok(())
    }
}

struct Table<'t, K, V, F> {
    table: &'t mut KeyedState<K, V>,
    range: TimeRange,
    _format: PhantomData<F>,
}

impl<K: Key + Data, V, F: RowFormat<K, V>> AnyTable for Table<'_, K, V, F> {
    fn measure(&mut self) {
        self.table.measure::<F>(self.range);
    }

    fn demand(&self) -> usize {
        self.table.demand()
    }

    fn fit(&mut self, allowance: usize, to: &Destination<'_>) -> Result<(), Cause> {
        // The table of a window may be used again for another range.
        if self.range == TimeRange::ALL {
            self.table.stand_by::<F>(to.folder, to.node, to.task_allowance);
        }
        if self.demand() > allowance {
            self.table.attach::<F>(to.folder, to.node, self.range);
        }
        if self.table.has_tier() { self.table.fit::<F>(allowance) } else { Ok(()) }
    }

    fn save(&mut self, out: &mut Encoder, to: &Destination<'_>) -> Result<Option<(TimeRange, Cut)>, Cause> {
        if self.demand() > WORTH_A_TIER {
            self.table.attach::<F>(to.folder, to.node, self.range);
        }
        if self.table.has_tier() {
            return Ok(Some((self.range, self.table.open_cut()?)));
        }
        self.table.in_memory().try_for_each(|(key, value)| F::put(key, value, self.range, out)).map(|()| None)
    }

    fn pay(&mut self, deadline: Option<Instant>) -> Result<bool, Cause> {
        self.table.pay::<F>(deadline).map(|()| self.table.owes_rows())
    }

    fn adopt(&mut self, range: TimeRange, runs: &mut Option<(Vec<View>, KeyCounts)>, to: &Destination<'_>) {
        if let Some((views, counts)) = runs.take_if(|_| range == self.range) {
            self.table.attach::<F>(to.folder, to.node, range);
            self.table.adopt(views, &counts);
        }
    }

    fn verify(&mut self) -> Result<(), Cause> {
        self.table.verify()
    }
}

/// See [`SameKey`](crate::disk::SameKey).
pub(crate) fn same_key<K: Key + Data>(pairs: &[u8], other: &[u8]) -> Result<bool, Cause> {
    Ok(other.get(1..).is_some_and(|other| other.starts_with(key_bytes_of_pair(pairs)))
        || key_of_pair::<K>(pairs)? == key_of_pair::<K>(other)?)
}
