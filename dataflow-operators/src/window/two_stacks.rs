//! The aggregate of a queue of panes, in a few merges for each pane however long the queue is.

use dataflow_core::{Cause, Subtask};

use crate::aggregate::{Aggregator, Merge};

/// How to copy and merge the accumulators of `A`, for code that also serves aggregates which can do neither.
pub struct Merging<A: Aggregator> {
    copy: fn(&A::Acc) -> A::Acc,
    #[allow(clippy::type_complexity)]
    merge: fn(&mut A, &mut A::Acc, A::Acc, &Subtask) -> Result<(), Cause>,
}

impl<A: Merge<Acc: Clone>> Merging<A> {
    /// By its own `Clone` and [`Merge`].
    pub const BY_TRAITS: Self = Self { copy: Clone::clone, merge: A::merge };
}

/// An aggregate, with all that merging its accumulators takes.
pub(super) struct Merger<'m, A: Aggregator> {
    pub aggregate: &'m mut A,
    pub merging: &'m Merging<A>,
    pub subtask: &'m Subtask,
}

impl<A: Aggregator> Merger<'_, A> {
    /// Merges `later` into `total`.
    #[inline]
    pub fn append(&mut self, total: &mut Option<A::Acc>, later: A::Acc) -> Result<(), Cause> {
        match total {
            Some(total) => (self.merging.merge)(self.aggregate, total, later, self.subtask)?,
            None => *total = Some(later),
        }
        Ok(())
    }

    /// Merges a copy of `later` into `total`.
    #[inline]
    pub fn append_copy(&mut self, total: &mut Option<A::Acc>, later: &A::Acc) -> Result<(), Cause> {
        self.append(total, (self.merging.copy)(later))
    }
}

/// A cache over one key's panes. A window is the merge of the top of `front` with `back`.
pub(super) struct TwoStacks<Acc> {
    /// For each pane that there was when this was built, newest first: its start, and its merge with all after it.
    front: Vec<(i64, Acc)>,
    /// The merge of the panes that have been pushed since.
    back: Option<Acc>,
}

impl<Acc> Default for TwoStacks<Acc> {
    fn default() -> Self {
        Self { front: Vec::new(), back: None }
    }
}

impl<Acc> TwoStacks<Acc> {
    /// Drops the panes before `start`. Says whether any are left, in which case it must be told of each new pane.
    #[inline]
    pub fn slide_to(&mut self, start: i64) -> bool {
        while self.front.pop_if(|(pane, _)| *pane < start).is_some() {}
        !self.front.is_empty()
    }

    /// Forgets everything, as it must when a pane changes.
    #[inline]
    pub fn clear(&mut self) {
        self.front.clear();
        self.back = None;
    }

    /// Takes the newest pane, if [`slide_to`](Self::slide_to) has asked for it.
    pub fn push(&mut self, pane: Acc, merger: &mut Merger<'_, impl Aggregator<Acc = Acc>>) -> Result<(), Cause> {
        merger.append(&mut self.back, pane)
    }

    /// The merge of the panes from `start` on. Once it has none of those in `front`, it has `list_panes` push all of
    /// them onto a vector, oldest first and each with its start.
    pub fn total<A: Aggregator<Acc = Acc>>(
        &mut self,
        start: i64,
        merger: &mut Merger<'_, A>,
        list_panes: impl FnOnce(&mut Vec<(i64, Acc)>, &mut A) -> Result<(), Cause>,
    ) -> Result<Option<Acc>, Cause> {
        if !self.slide_to(start) {
            self.back = None;
            list_panes(&mut self.front, merger.aggregate)?;
            self.front.reverse();
            for index in 1..self.front.len() {
                let later = (merger.merging.copy)(&self.front[index - 1].1);
                (merger.merging.merge)(merger.aggregate, &mut self.front[index].1, later, merger.subtask)?;
            }
        }
        let mut total = None;
        for acc in self.front.last().map(|(_, acc)| acc).into_iter().chain(&self.back) {
            merger.append_copy(&mut total, acc)?;
        }
        Ok(total)
    }
}
