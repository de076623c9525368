//! How a table with a [`tier`](super::tier) takes part in a checkpoint.
//!
//! At the barrier its dirty rows become *owed*, and the job goes on at once. They are written a slice at a time between
//! steps. A lookup writes an owed row before anything can change it, so no value has to be `Clone`.
//!
//! Marking rows makes lookups about a tenth slower, and gains nothing once most rows have changed. The table then *rests*:
//! it gives up its tier, and owes all its rows to the next checkpoint. Writing the few clean rows again also costs less
//! than merging away the old versions of the others.

use std::time::Instant;

use dataflow_core::Cause;
use dataflow_core::codec::Data;

use super::KeyedState;
use super::marks::ROWS;
use crate::disk::Cut;
use crate::key::Key;
use crate::snapshot::RowFormat;

/// How many [`Marks`](super::marks::Marks) are looked at, to see whether most rows have changed.
const SAMPLES: usize = 32;

/// The clock is looked at once in so many marks that owe nothing.
const CLEAN_AT_ONCE: usize = 4096;

impl<K: Key + Data, V> KeyedState<K, V> {
    /// Begins a checkpoint of a table that has a tier.
    pub(crate) fn open_cut(&mut self) -> Cut {
        debug_assert!(self.marks.iter().all(|marks| marks.unwritten[self.turn.owed()] == 0));
        self.turn.swap();
        self.tier().owing = self.marks.len();
        self.tier().tree.open_cut()
    }

    pub(crate) fn owes_rows(&self) -> bool {
        self.tier.as_ref().is_some_and(|tier| tier.tree.has_open_cut())
    }

    /// Writes owed rows until the `deadline`, or until the disk falls behind. Without a deadline it writes them all.
    pub(crate) fn pay<F: RowFormat<K, V>>(&mut self, deadline: Option<Instant>) -> Result<(), Cause> {
        if !self.owes_rows() {
            return Ok(());
        }
        self.tier().tree.tend()?;
        while let Some(index) = self.tier().owing.min(self.marks.len()).checked_sub(1) {
            let may_stop =
                self.marks[index].unwritten[self.turn.owed()] != 0 || (index + 1).is_multiple_of(CLEAN_AT_ONCE);
            if may_stop && deadline.is_some_and(|deadline| self.tier().tree.is_behind() || Instant::now() >= deadline) {
                return Ok(());
            }
            while self.marks[index].unwritten[self.turn.owed()] != 0 {
                self.write_row::<F>(
                    index * ROWS + self.marks[index].unwritten[self.turn.owed()].trailing_zeros() as usize,
                )?;
            }
            self.tier().owing = index;
        }
        self.tier().tree.close_cut()
    }

    /// Gives up the tier if all rows are in memory and most have changed. The table must be within its allowance.
    pub(crate) fn rest_if_due(&mut self) {
        if self.tier.as_ref().is_some_and(|tier| tier.absent == 0 && tier.tree.is_idle()) {
            let samples = self.marks.iter().step_by(self.marks.len() / SAMPLES + 1);
            let rows = samples.len() * ROWS;
            if samples.map(|marks| marks.unwritten[self.turn.dirty()].count_ones() as usize).sum::<usize>() > rows / 2 {
                self.detach();
            }
        }
    }
}
