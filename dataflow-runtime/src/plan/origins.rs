//! Which `event_time` and `wall_time` stages each subtask's watermark comes from.

use std::collections::BTreeSet;

use super::ExecutionEdge;
use super::spec::Partitioner;

/// A stage that takes timestamps.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub chain: usize,
    pub clock: usize,
    /// One of its subtasks, or all of them.
    pub subtask: Option<usize>,
}

/// All the stages that feed one watermark. The watermark is idle only while each of them is.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Origins(BTreeSet<Origin>);

impl Origins {
    pub fn iter(&self) -> impl Iterator<Item = &Origin> {
        self.0.iter()
    }

    /// Whether all that feeds `other` feeds this too.
    pub fn covers(&self, other: &Self) -> bool {
        other.iter().all(|&origin| self.0.contains(&origin) || self.0.contains(&Origin { subtask: None, ..origin }))
    }
}

/// For each edge, the origins of each sender's watermark. An edge without time has none.
pub(super) fn trace(edges: &[ExecutionEdge]) -> Vec<Vec<Origins>> {
    let mut traced = vec![Vec::new(); edges.len()];
    (0..edges.len()).for_each(|edge| trace_edge(edges, edge, &mut traced));
    traced
}

fn trace_edge(edges: &[ExecutionEdge], index: usize, traced: &mut [Vec<Origins>]) {
    if !traced[index].is_empty() {
        return;
    }
    let edge = &edges[index];
    let mut senders = vec![Origins::default(); edge.senders];
    match edge.clock {
        None => {}
        // The first clock of a chain is that of its input.
        Some(0) => {
            for input in edges.iter().filter(|input| input.to == edge.from) {
                trace_edge(edges, input.index, traced);
                pass_on(input, &traced[input.index], &mut senders);
            }
        }
        Some(clock) => {
            for (subtask, origins) in senders.iter_mut().enumerate() {
                origins.0.insert(Origin { chain: edge.from, clock, subtask: (edge.senders > 1).then_some(subtask) });
            }
        }
    }
    traced[index] = senders;
}

/// Adds the origins of the `senders` of `edge` to those of its `receivers`.
fn pass_on(edge: &ExecutionEdge, senders: &[Origins], receivers: &mut [Origins]) {
    if edge.receivers > 1 && matches!(edge.partitioner, Partitioner::Forward | Partitioner::Rescale) {
        for (sender, origins) in senders.iter().enumerate() {
            receivers[edge.targets(sender)].iter_mut().for_each(|receiver| receiver.0.extend(origins.iter()));
        }
    } else {
        let all = senders.iter().flat_map(Origins::iter).map(|&origin| Origin { subtask: None, ..origin });
        let all: BTreeSet<Origin> = all.collect();
        receivers.iter_mut().for_each(|receiver| receiver.0.extend(&all));
    }
}
