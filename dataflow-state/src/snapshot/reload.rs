//! Giving a subtask its share of the tables that a checkpoint holds as runs.

use dataflow_core::Subtask;

use super::saved_table::SavedTable;
use super::store::AnyStore;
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
        StateVisitor::load(node, state, part, subtask, tour)?;
        let (hashes, failed) = (HashRange::owned_by(subtask), |cause| StateError { node, cause });
        for table in &part.tables {
            let (mut types, mut is_adopted) = (None, false);
            StateVisitor::each(tour, &mut |own, holds, store| {
                // A store whose description has changed still has the keys of its node.
                if own == node && (holds == part.holds || types.is_none()) {
                    types = store.types();
                }
                if own == node && holds == part.holds {
                    is_adopted = self.adopt(node, table, hashes, store)?;
                }
                Ok(())
            })?;
            if is_adopted {
                continue;
            }
            let types = types.ok_or_else(|| failed("it was keyed, and is not now".into()))?;
            let mut pieces = table.reload(hashes, types).map_err(failed)?;
            while let Some(bytes) = pieces.next().map_err(failed)? {
                let piece = StatePart { holds: part.holds.clone(), bytes, ..StatePart::default() };
                StateVisitor::load(node, state, &piece, subtask, tour)?;
                self.tend(tour)?;
            }
        }
        self.tend(tour)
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
