//! `sort_by_key`, which gives all records in order at the end of the input.
//!
//! Records that outgrow the memory are sorted and written as runs of a [`Backlog`], which merges them at the end.

use std::cmp::Ordering;
use std::mem;

use dataflow_core::codec::{Data, Encoder, Exact, ExactRef};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, SavedEntries, Stores, Tables};
use dataflow_state::{Backlog, Queue};

use crate::operator::{Context, Operator, Record};

/// The one subtask of `sort_by_key(f)`. All its records have the key `()`.
pub struct SortByKey<V, B: Lend, F> {
    function: F,
    /// As they came, each with its value.
    records: Vec<(V, B::Owned)>,
    /// The records on disk. They came before all those in memory.
    backlog: Backlog<(V, B::Owned)>,
}

/// Makes the subtask.
pub fn sort_by_key<B: Lend, V, F: Fn(&B::Record<'_>, &Subtask) -> V + Copy>(
    _: Kind<B>,
    function: F,
) -> Result<impl Fn() -> SortByKey<V, B, F> + Copy, String> {
    Ok(move || SortByKey { function, records: Vec::new(), backlog: Backlog::default() })
}

const NO_ORDER: &str = "two of its values are neither less, equal nor greater, so the records have no order";

/// Whether a value has no order with itself, as a NaN has none.
fn is_nan(value: &impl PartialOrd) -> bool {
    value.partial_cmp(value).is_none()
}

/// Puts NaNs last. The other values must all compare.
fn compare<V: PartialOrd>(one: &V, other: &V) -> Option<Ordering> {
    match (is_nan(one), is_nan(other)) {
        (false, false) => one.partial_cmp(other),
        (one, other) => Some(one.cmp(&other)),
    }
}

impl<V: PartialOrd, B: Lend, F> SortByKey<V, B, F> {
    /// Takes out the records that are in memory, in the order of [`compare`].
    fn take_sorted(&mut self) -> Result<Vec<(V, B::Owned)>, Cause> {
        let mut records = mem::take(&mut self.records);
        let nans: Vec<_> = records.extract_if(.., |(value, _)| is_nan(value)).collect();
        let mut have_order = true;
        records.sort_by(|(a, _), (b, _)| {
            a.partial_cmp(b).unwrap_or_else(|| {
                have_order = false;
                Ordering::Equal
            })
        });
        records.extend(nans);
        if have_order { Ok(records) } else { Err(NO_ORDER.into()) }
    }
}

impl<'r, V: PartialOrd, B: Lend, F: Fn(&B::Record<'_>, &Subtask) -> V> Operator<(), B::Record<'r>>
    for SortByKey<V, B, F>
{
    type Out = B::Owned;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<(), B::Record<'r>>,
        ctx: &mut impl Context<(), B::Owned>,
    ) -> Result<(), Cause> {
        let value = (self.function)(record.value(), ctx.subtask());
        self.records.push((value, B::keep(record.into_value())));
        Ok(())
    }

    fn on_end(&mut self, ctx: &mut impl Context<(), B::Owned>) -> Result<(), Cause> {
        let records = self.take_sorted()?;
        if self.backlog.is_empty() {
            return records.into_iter().try_for_each(|(_, record)| ctx.emit(record));
        }
        self.backlog.add(records.len(), &mut records.into_iter());
        while let Some((value, record)) = self.backlog.pop() {
            if self.backlog.first().is_some_and(|(next, _)| !compare(&value, next).is_some_and(Ordering::is_le)) {
                return Err(NO_ORDER.into());
            }
            ctx.emit(record)?;
        }
        Ok(())
    }

    /// Each waiting record has a key of its own to sort by.
    fn keys(&self) -> usize {
        self.records.len() + self.backlog.len()
    }
}

impl<V: PartialOrd + Data, B: Lend<Owned: Data>, F> Checkpointed for SortByKey<V, B, F> {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

impl<V: PartialOrd + Data, B: Lend<Owned: Data>, F> Queue for SortByKey<V, B, F> {
    type Item = (V, B::Owned);
    type Read = ((), (Exact<V>, Exact<B::Owned>));

    fn put((value, record): &Self::Item, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(&(), &(ExactRef(value), ExactRef(record)))
    }

    fn take(((), (Exact(value), Exact(record))): Self::Read) -> Self::Item {
        (value, record)
    }

    /// Values that have no order are reported at the end.
    fn order((one, _): &Self::Item, (other, _): &Self::Item) -> Ordering {
        compare(one, other).unwrap_or(Ordering::Equal)
    }

    fn backlog(&self) -> &Backlog<Self::Item> {
        &self.backlog
    }

    fn backlog_mut(&mut self) -> &mut Backlog<Self::Item> {
        &mut self.backlog
    }

    fn in_memory(&self) -> usize {
        self.records.len()
    }

    fn put_sample(&self, index: usize, out: &mut Encoder) -> Result<(), Cause> {
        Self::put(&self.records[index], out)
    }

    fn spill(&mut self) -> Result<(), Cause> {
        let records = self.take_sorted()?;
        self.backlog.add(records.len(), &mut records.into_iter());
        Ok(())
    }
}

impl<V: PartialOrd + Data, B: Lend<Owned: Data>, F> KeyedStore for SortByKey<V, B, F> {
    type Key = ();
    type Saved = (Exact<V>, Exact<B::Owned>);

    fn tables(&mut self, tables: &mut Tables<'_, (), Self::Saved>) -> Result<(), Cause> {
        tables.add_queue(self)
    }

    fn save(&self, out: &mut Encoder) -> Result<(), Cause> {
        self.records.iter().try_for_each(|item| Self::put(item, out))
    }

    fn load(&mut self, entries: SavedEntries<'_, (), Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|_, (), (Exact(value), Exact(record))| {
            self.records.push((value, record));
            Ok(())
        })
    }
}
