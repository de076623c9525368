//! The aggregate of any range of closed panes, in a logarithm of their number, even while late records change them.
//!
//! Time is cut into *blocks* of some slides, of twice that length, of four times that length, and so on. Any range is a
//! few blocks and a few panes at each end. A key's total for a block is kept once it has been asked for, until a late
//! record falls in that block. Only blocks within a window are ever asked for, so no total is larger than a window's.

use std::collections::BTreeMap;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder};
use dataflow_state::snapshot::{RowFormat, Tables};
use dataflow_state::{Key, KeyRef, KeyedState, TimeRange};

use super::assigner::Sliding;
use super::two_stacks::Merger;
use crate::aggregate::Aggregator;

/// How many slides long the shortest blocks are.
const SLIDES: i64 = 8;

/// Merges one key's panes that start in a range into a total.
pub(super) type MergePanes<'p, A> =
    &'p mut dyn FnMut(TimeRange, &mut Option<<A as Aggregator>::Acc>, &mut Merger<'_, A>) -> Result<(), Cause>;

pub(super) struct Blocks<K, Acc> {
    /// The length of the shortest blocks.
    unit: i64,
    /// That of a window, which no block exceeds.
    longest: i64,
    /// By each block's start and length.
    totals: BTreeMap<(i64, i64), KeyedState<K, Option<Acc>>>,
    /// It stays empty. The tables of the blocks are its siblings, since one window that fires may fill them.
    template: KeyedState<K, Option<Acc>>,
}

impl<K: Key, Acc> Blocks<K, Acc> {
    pub fn new(windows: &Sliding) -> Self {
        let (totals, template) = Default::default();
        Self { unit: windows.slide.saturating_mul(SLIDES), longest: windows.size, totals, template }
    }

    /// The merge of the key's panes in `window`.
    pub fn total<A: Aggregator<Acc = Acc>>(
        &mut self,
        key: impl KeyRef<K>,
        window: TimeRange,
        merger: &mut Merger<'_, A>,
        merge_panes: MergePanes<'_, A>,
    ) -> Result<Option<Acc>, Cause> {
        let (mut total, mut done) = (None, window.start);
        if self.longest / 2 > self.unit {
            let (mut next, last) =
                ((window.start + self.unit - 1).div_euclid(self.unit), window.end.div_euclid(self.unit));
            if done < next * self.unit {
                merge_panes(TimeRange::new(done, next * self.unit), &mut total, merger)?;
            }
            while next < last {
                let units = 1 << next.trailing_zeros().min((last - next).ilog2());
                self.merge_block(key, (next * self.unit, units * self.unit), &mut total, merger, merge_panes)?;
                next += units;
            }
            done = last * self.unit;
        }
        merge_panes(TimeRange::new(done, window.end), &mut total, merger)?;
        Ok(total)
    }

    fn merge_block<A: Aggregator<Acc = Acc>>(
        &mut self,
        key: impl KeyRef<K>,
        block @ (start, length): (i64, i64),
        total: &mut Option<Acc>,
        merger: &mut Merger<'_, A>,
        merge_panes: MergePanes<'_, A>,
    ) -> Result<(), Cause> {
        let mut merge_known = |known: &Option<Acc>, merger: &mut Merger<'_, A>| {
            known.as_ref().map_or(Ok(()), |acc| merger.append_copy(total, acc))
        };
        if let Some(known) = self.totals.get_mut(&block).and_then(|totals| totals.get(key)) {
            return merge_known(known, merger);
        }
        let mut own = None;
        if length == self.unit {
            merge_panes(TimeRange::new(start, start + length), &mut own, merger)?;
        } else {
            for half in [start, start + length / 2] {
                self.merge_block(key, (half, length / 2), &mut own, merger, merge_panes)?;
            }
        }
        let tables = self.totals.len() + 2;
        let totals = self.totals.entry(block).or_insert_with(|| self.template.sibling(range_of(block), tables));
        merge_known(totals.get_or_insert_with(key, || own), merger)
    }

    /// Forgets the key's totals of the blocks that hold the pane which starts at `time`.
    #[inline]
    pub fn invalidate(&mut self, key: impl KeyRef<K>, time: i64) {
        let lengths = std::iter::successors(Some(self.unit), |length| length.checked_mul(2));
        for length in lengths.take_while(|&length| length <= self.longest) {
            let totals =
                time.checked_sub(time.rem_euclid(length)).and_then(|start| self.totals.get_mut(&(start, length)));
            // A longer block is known only if both its halves are.
            if totals.and_then(|totals| totals.remove(key)).is_none() {
                return;
            }
        }
    }

    /// Drops the blocks whose start `is_over`.
    pub fn drop_while(&mut self, is_over: impl Fn(i64) -> bool) {
        while let Some(over) = self.totals.first_entry().filter(|first| is_over(first.key().0)) {
            over.remove();
        }
    }

    /// Lists its tables, which are never saved.
    pub fn list<S>(&mut self, tables: &mut Tables<'_, K, S>) -> Result<(), Cause>
    where
        K: Data,
        Acc: Data,
    {
        tables.add_unsaved(AsList, TimeRange::ALL, &mut self.template)?;
        self.totals.iter_mut().try_for_each(|(&block, table)| tables.add_unsaved(AsList, range_of(block), table))
    }
}

fn range_of((start, length): (i64, i64)) -> TimeRange {
    TimeRange::new(start, start + length)
}

/// Writes a total as a list of one accumulator or none. An `Option` could not be told from one in the accumulator.
struct AsList;

impl<K: Key + Data, Acc: Data> RowFormat<K, Option<Acc>> for AsList {
    type Saved = Vec<Acc>;

    fn put(key: &K, total: &Option<Acc>, _: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &total.as_slice())
    }

    fn take(_: Option<Option<Acc>>, mut total: Vec<Acc>) -> Option<Acc> {
        total.pop()
    }
}
