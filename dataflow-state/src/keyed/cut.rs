//! How a table with a [`tier`](super::tier) takes part in a checkpoint.
//!
//! At the barrier its dirty rows become *owed*, and the job goes on at once. They are written a slice at a time between
//! steps. A lookup writes an owed row before anything can change it, so no value has to be `Clone`.
//!
//! Marking rows makes lookups about a tenth slower, and gains nothing if most rows change between any two checkpoints.
//! Such a table *rests*: it gives up its tier after a checkpoint, and owes all its rows to the next.

use std::mem;
use std::time::Instant;

use dataflow_core::Cause;
use dataflow_core::codec::Data;

use super::KeyedState;
use super::marks::{Marks, ROWS};
use crate::disk::Cut;
use crate::key::Key;
use crate::snapshot::RowFormat;

/// After resting for so many checkpoints, a table marks its rows again, to see whether most of them still change.
const LONGEST_REST: u8 = 7;

#[derive(Default)]
pub(super) struct Rest {
    /// In checkpoints. It doubles each time that marking has gained nothing.
    length: u8,
    left: u8,
}

impl<K: Key + Data, V> KeyedState<K, V> {
    /// Begins a checkpoint of a table that has a tier.
    pub(crate) fn open_cut(&mut self) -> Result<Cut, Cause> {
        let count = |bits: fn(&Marks) -> u64| self.marks.iter().map(|it| bits(it).count_ones() as usize).sum::<usize>();
        let is_most = |rows: usize| self.absent() == 0 && rows > self.rows.len() / 2;
        if self.rest.left == 0 {
            let is_in_vain = is_most(count(|marks| marks.dirty & marks.stored));
            let left = if is_in_vain { (2 * self.rest.length + 1).min(LONGEST_REST) } else { 0 };
            // A table that has only just got its tier has not seen which rows change.
            let has_seen = count(|marks| marks.stored) > 0;
            // Writing the few clean rows again costs less than merging away the old versions of the others.
            if is_most(count(|marks| marks.dirty)) {
                let tree = &mut self.tier().tree;
                tree.verify()?;
                *tree = tree.emptied();
                self.marks.iter_mut().for_each(|marks| (marks.dirty, marks.stored) = (marks.dirty | marks.stored, 0));
            }
            self.rest = Rest { length: if has_seen { left } else { self.rest.length }, left };
        }
        self.tier().is_to_rest = self.rest.left > 0;
        self.rest.left = self.rest.left.saturating_sub(1);
        self.marks.iter_mut().for_each(|marks| marks.owed = mem::take(&mut marks.dirty));
        self.tier().owing = self.marks.len();
        Ok(self.tier().tree.open_cut())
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
            let has_debt = self.marks[index].owed != 0;
            if has_debt && deadline.is_some_and(|deadline| self.tier().tree.is_behind() || Instant::now() >= deadline) {
                return Ok(());
            }
            while self.marks[index].owed != 0 {
                self.write_row::<F>(index * ROWS + self.marks[index].owed.trailing_zeros() as usize)?;
            }
            self.tier().owing = index;
        }
        self.tier().tree.close_cut()
    }

    /// Gives up the tier if the table is to rest, once its checkpoint has been written.
    pub(super) fn rest_if_due(&mut self) {
        if self.tier.as_ref().is_some_and(|tier| tier.is_to_rest && tier.absent == 0 && tier.tree.is_idle()) {
            self.detach();
        }
    }
}
