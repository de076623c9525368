//! Giving a subtask its share of the tables that a checkpoint holds as runs.

use dataflow_core::Subtask;

use super::saved_table::SavedTable;
use super::store::{AnyStore, Loading};
use super::tender::Tender;
use super::visitor::Tour;
use super::{StateError, StatePart, StateVisitor, SubtaskState};
use crate::disk::HashRange;

impl Tender {
    /// Loads all that is this subtask's in a part of `node`, and keeps within the budget as it does.
    pub fn load(
        &self,
        node: usize,
        state: &SubtaskState,
        part: &StatePart,
        subtask: &Subtask,
        tour: Tour<'_>,
    ) -> Result<(), StateError> {
        // The stores learn of their shares, and so can spill while they load.
        self.tend(tour)?;
        // What a queue had on disk came before what it had in memory.
        let (queues, others): (Vec<_>, Vec<_>) = part.tables.iter().partition(|table| table.is_queue());
        let loading = Loading { state, saved: part, part, subtask };
        queues.into_iter().try_for_each(|table| self.load_table(node, loading, table, tour))?;
        StateVisitor::load(node, loading, tour)?;
        others.into_iter().try_for_each(|table| self.load_table(node, loading, table, tour))?;
        self.tend(tour)
    }

    fn load_table(
        &self,
        node: usize,
        loading: Loading<'_>,
        table: &SavedTable,
        tour: Tour<'_>,
    ) -> Result<(), StateError> {
        let Loading { part, subtask, .. } = loading;
        let (hashes, failed) = (HashRange::owned_by(subtask), |cause| StateError { node, cause });
        let (mut types, mut same_entry, mut is_adopted) = (None, None, false);
        StateVisitor::each(tour, &mut |own, holds, store| {
            // A store whose description has changed still has the keys of its node.
            if own == node && (holds == part.holds || types.is_none()) {
                types = store.types();
            }
            if own == node && holds == part.holds {
                // A trial reads every table, so that it finds any damage.
                is_adopted = !subtask.is_trial() && self.adopt(node, table, hashes, store)?;
                store.tables(&mut |table| {
                    same_entry = same_entry.or(table.same_entry());
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        if is_adopted {
            return Ok(());
        }
        let types = types.ok_or_else(|| failed("it was keyed, and is not now".into()))?;
        let mut pieces = table.reload(hashes, types, same_entry).map_err(failed)?;
        while let Some(bytes) = pieces.next().map_err(failed)? {
            let piece = StatePart { holds: part.holds.clone(), bytes, ..StatePart::default() };
            StateVisitor::load(node, Loading { part: &piece, ..loading }, tour)?;
            self.tend(tour)?;
        }
        Ok(())
    }

    fn adopt(
        &self,
        node: usize,
        saved: &SavedTable,
        hashes: HashRange,
        store: &mut dyn AnyStore,
    ) -> Result<bool, dataflow_core::Cause> {
        let Some(types) = store.types().filter(|_| store.adopts(saved.range())) else { return Ok(false) };
        let Some(runs) = saved.to_adopt(hashes, types)? else { return Ok(false) };
        // The runs of another subtask's keys may have nothing for this one.
        let mut runs = Some(runs).filter(|(_, counts)| counts.total() > 0);
        store.tables(&mut |table| {
            table.adopt(saved.range(), &mut runs, &self.destination(node));
            Ok(())
        })?;
        Ok(runs.is_none())
    }
}
