//! The tables of a store: the parts of it that can lie on disk.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Instant;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder, Exact, ExactRef, key_bytes_of_pair, key_of_pair};

use super::saved_table::{Layout, TableCut};
use crate::backlog::Queue;
use crate::disk::{Cut, KeyCounts, SameKey, View, WorkingFolder};
use crate::key::Key;
use crate::keyed::KeyedState;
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
        (self.0)(&mut Table::<K, V, F> { table, range, saving: Saving::ByKey, _format: PhantomData })
    }

    /// Lists a table that follows from the store's other tables. It is never saved, but can lie on disk.
    pub fn add_unsaved<Own: Key + Data, V, F: RowFormat<Own, V>>(
        &mut self,
        _format: F,
        range: TimeRange,
        table: &mut KeyedState<Own, V>,
    ) -> Result<(), Cause> {
        (self.0)(&mut Table::<Own, V, F> { table, range, saving: Saving::Never, _format: PhantomData })
    }

    /// Lists a queue whose items are the store's pairs. The store itself [saves](super::KeyedStore::save) those in memory.
    pub fn add_queue(&mut self, queue: &mut impl Queue<Read = (K, S)>) -> Result<(), Cause>
    where
        S: Data,
    {
        (self.0)(&mut ListedQueue { queue, expect: Some(Encoder::expect_pairs::<K, S>) })
    }

    /// Lists timers that follow from the store's rows. They are never saved, but can wait on disk.
    pub fn add_timers(&mut self, queue: &mut impl Queue) -> Result<(), Cause> {
        (self.0)(&mut ListedQueue { queue, expect: None })
    }

    pub(crate) fn add_any(&mut self, table: &mut dyn AnyTable) -> Result<(), Cause> {
        (self.0)(table)
    }
}

impl<K: Key + Data, Name: Key + Data, V: Data> Tables<'_, K, (Name, Exact<V>)> {
    /// Lists a table in which a key has many rows, each with a name. A store has at most one such table.
    pub(crate) fn add_entries(&mut self, table: &mut KeyedState<(K, Name), V>) -> Result<(), Cause> {
        (self.0)(&mut by_entry(table))
    }
}

/// A table that is saved with [`Layout::Entries`].
pub(crate) fn by_entry<K: Key + Data, Name: Key + Data, V: Data>(
    table: &mut KeyedState<(K, Name), V>,
) -> impl AnyTable {
    let saving = Saving::ByEntry(|(key, name), value, out| out.put_pair(key, &(name, ExactRef(value))));
    Table::<_, _, AsItIs> { table, range: TimeRange::ALL, saving, _format: PhantomData }
}

/// Where a node's tables write.
pub(crate) struct Destination<'d> {
    pub folder: &'d Arc<WorkingFolder>,
    pub node: usize,
    /// The share of the memory that all the tables of its task have.
    pub task_allowance: usize,
}

impl Destination<'_> {
    /// The bytes to which something that is within its `allowance` may grow before it is next looked at.
    pub fn bytes_within_a_step(&self, allowance: usize) -> usize {
        allowance.max(self.task_allowance / 3 * 2)
    }
}

/// A table or a queue, without its types.
pub(crate) trait AnyTable {
    /// Brings [`demand`](Self::demand) up to date.
    fn measure(&mut self) {}

    /// The bytes of memory that it would take with nothing on disk.
    fn demand(&self) -> usize;

    /// Keeps it within `allowance` bytes of memory.
    fn fit(&mut self, allowance: usize, to: &Destination<'_>) -> Result<(), Cause>;

    /// Writes its pairs to `out`, or else begins cuts.
    fn save(&mut self, _out: &mut Encoder, _: &Destination<'_>) -> Result<Vec<TableCut>, Cause> {
        Ok(Vec::new())
    }

    /// If it is saved by entry, how to tell its entries apart.
    fn same_entry(&self) -> Option<SameKey> {
        None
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
    saving: Saving<K, V>,
    _format: PhantomData<F>,
}

enum Saving<K, V> {
    ByKey,
    /// With the function that writes a row as a pair of the store. See [`Layout::Entries`].
    ByEntry(fn(&K, &V, &mut Encoder) -> Result<(), Cause>),
    Never,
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
        } else {
            self.table.stand_down();
        }
        if self.demand() > allowance {
            self.table.attach::<F>(to.folder, to.node, self.range);
        } else {
            self.table.rest_if_due();
        }
        if self.table.has_tier() { self.table.fit::<F>(allowance) } else { Ok(()) }
    }

    fn save(&mut self, out: &mut Encoder, to: &Destination<'_>) -> Result<Vec<TableCut>, Cause> {
        let (range, layout) = match self.saving {
            Saving::ByKey => (self.range, Layout::Keys),
            Saving::ByEntry(_) => (self.range, Layout::Entries),
            Saving::Never => return Ok(Vec::new()),
        };
        if self.demand() > WORTH_A_TIER {
            self.table.attach::<F>(to.folder, to.node, range);
        }
        if self.table.has_tier() {
            return Ok(vec![TableCut { range, layout, cut: self.table.open_cut() }]);
        }
        self.table.in_memory().try_for_each(|(key, value)| match self.saving {
            Saving::ByEntry(put) => put(key, value, out),
            _ => F::put(key, value, range, out),
        })?;
        Ok(Vec::new())
    }

    fn same_entry(&self) -> Option<SameKey> {
        matches!(self.saving, Saving::ByEntry(_)).then_some(same_key::<K>)
    }

    fn pay(&mut self, deadline: Option<Instant>) -> Result<bool, Cause> {
        self.table.pay::<F>(deadline).map(|()| self.table.owes_rows())
    }

    fn adopt(&mut self, range: TimeRange, runs: &mut Option<(Vec<View>, KeyCounts)>, to: &Destination<'_>) {
        if let Some((views, counts)) = runs.take_if(|_| range == self.range && matches!(self.saving, Saving::ByKey)) {
            self.table.attach::<F>(to.folder, to.node, range);
            self.table.adopt(views, &counts);
        }
    }

    fn verify(&mut self) -> Result<(), Cause> {
        self.table.verify()
    }
}

struct ListedQueue<'q, Q> {
    queue: &'q mut Q,
    /// If it is saved, what tells an encoder the type that its items are read as.
    expect: Option<fn(&Encoder)>,
}

impl<Q: Queue> AnyTable for ListedQueue<'_, Q> {
    fn measure(&mut self) {
        let (in_memory, backlog) = (self.queue.in_memory(), self.queue.backlog());
        let (all, put) = (in_memory + backlog.len(), &|index, out: &mut Encoder| self.queue.put_sample(index, out));
        self.queue.backlog_mut().footprint = backlog.footprint.measure::<Q::Item>(in_memory, all, put);
    }

    fn demand(&self) -> usize {
        (self.queue.in_memory() + self.queue.backlog().len()) * self.queue.backlog().item_bytes()
    }

    fn fit(&mut self, allowance: usize, to: &Destination<'_>) -> Result<(), Cause> {
        // Sorting the items in memory takes more memory, and so does a checkpoint's copy of them.
        let fits = self.demand() + self.demand() / 2 <= allowance;
        let bytes = if fits { to.bytes_within_a_step(allowance) } else { allowance / 3 };
        self.queue.backlog_mut().fit::<Q>(bytes, self.expect.unwrap_or(|_| ()), to);
        if self.queue.backlog().is_due(self.queue.in_memory()) { self.queue.spill() } else { Ok(()) }
    }

    fn save(&mut self, _: &mut Encoder, _: &Destination<'_>) -> Result<Vec<TableCut>, Cause> {
        let cut =
            |(view, taken)| TableCut { range: TimeRange::ALL, layout: Layout::Queue { taken }, cut: Cut::of(view) };
        Ok(if self.expect.is_some() { self.queue.backlog().views().map(cut).collect() } else { Vec::new() })
    }
}

/// See [`SameKey`].
pub(crate) fn same_key<K: Key + Data>(pairs: &[u8], other: &[u8]) -> Result<bool, Cause> {
    Ok(other.get(1..).is_some_and(|other| other.starts_with(key_bytes_of_pair(pairs)))
        || key_of_pair::<K>(pairs)? == key_of_pair::<K>(other)?)
}
