//! What a sliding window keeps for one key: two stacks of panes, from which any window is one merge away.

use dataflow_core::Subtask;
use dataflow_core::error::{Flow, Halt};

use super::few::Few;
use crate::aggregate::Merge;

/// The closed panes of one key. A window is the merge of one of `suffixes` with `since`.
pub(super) struct History<Acc> {
    /// By start.
    pub panes: Few<(i64, Acc)>,
    /// For each pane that there was when this was last built, newest first, its merge with all those after it.
    suffixes: Vec<(i64, Acc)>,
    /// The merge of the panes that have closed since.
    since: Option<Acc>,
}

impl<Acc: Clone> History<Acc> {
    pub fn new() -> Self {
        Self { panes: Few::default(), suffixes: Vec::new(), since: None }
    }

    pub fn push(&mut self, start: i64, acc: Acc, aggregate: &mut impl Merge<Acc = Acc>, subtask: &Subtask) -> Flow {
        if !self.suffixes.is_empty() {
            merge_into(&mut self.since, acc.clone(), aggregate, subtask)?;
        }
        self.panes.insert(self.panes.len(), (start, acc));
        Ok(())
    }

    /// The state of a closed pane, for a record that came behind the watermark.
    pub fn reopen(&mut self, start: i64, aggregate: &mut impl Merge<Acc = Acc>) -> &mut Acc {
        self.suffixes.clear();
        let index = self.panes.partition_point(|(pane, _)| *pane < start);
        if self.panes.get(index).is_none_or(|(pane, _)| *pane != start) {
            self.panes.insert(index, (start, aggregate.start()));
        }
        &mut self.panes.at(index).1
    }

    /// The merge of the panes from `start` on, if there are any.
    pub fn total(
        &mut self,
        start: i64,
        aggregate: &mut impl Merge<Acc = Acc>,
        subtask: &Subtask,
    ) -> Result<Option<Acc>, Halt> {
        while self.suffixes.pop_if(|(pane, _)| *pane < start).is_some() {}
        if self.suffixes.is_empty() {
            self.since = None;
            let latest = || self.panes.iter_from(0).rev().take_while(|(pane, _)| *pane >= start);
            // A key that is seldom seen then allocates nothing.
            if latest().nth(1).is_none() {
                return Ok(latest().next().map(|(_, acc)| acc.clone()));
            }
            for (pane, acc) in latest() {
                let mut suffix = acc.clone();
                self.suffixes
                    .last()
                    .map_or(Ok(()), |(_, later)| aggregate.merge(&mut suffix, later.clone(), subtask))?;
                self.suffixes.push((*pane, suffix));
            }
        }
        let mut total = self.suffixes.last().map(|(_, acc)| acc.clone());
        self.since.clone().map_or(Ok(()), |since| merge_into(&mut total, since, aggregate, subtask))?;
        Ok(total)
    }
}

pub(super) fn merge_into<A: Merge>(
    total: &mut Option<A::Acc>,
    later: A::Acc,
    aggregate: &mut A,
    subtask: &Subtask,
) -> Flow {
    match total {
        Some(total) => aggregate.merge(total, later, subtask)?,
        None => *total = Some(later),
    }
    Ok(())
}
