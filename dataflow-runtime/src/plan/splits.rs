//! Which edges carry the splits of the sources to an `event_time`. [`dataflow_core::splits`] has the protocol.

use super::{ExecutionGraph, Partitioner, Plan};

impl Plan {
    /// Whether a chain needs to know the splits of its input: for an `event_time` of its own, or to pass them on.
    pub(crate) fn tracks_splits(&self, chain: usize) -> bool {
        self.tracks_splits[chain]
    }

    /// Whether the messages on an edge name their splits. The results of a window belong to no split, so those of each
    /// subtask count as a split by itself.
    pub(super) fn carries_splits(&self, edge: usize) -> bool {
        let edge = &self.spec().edges[edge];
        self.tracks_splits[edge.to] && !edge.fills_table && !self.spec().chains[edge.from].makes_new_records
    }

    pub(super) fn trace_splits(&mut self) {
        let spec = self.spec();
        self.tracks_splits = spec.chains.iter().map(|chain| chain.has_event_time).collect();
        // Edges are in the order of the chains that they enter.
        for (index, edge) in spec.edges.iter().enumerate().rev() {
            self.tracks_splits[edge.from] |= self.carries_splits(index);
        }
    }

    /// For each chain, a number that it shares with all chains whose watermarks meet its own.
    pub(crate) fn watermark_groups(&self) -> Vec<usize> {
        self.groups(|edge| self.spec().edges[edge].clock.is_some() || self.carries_splits(edge))
    }

    /// Whether the splits of a source meet those of another in one `event_time`, where their names could clash.
    pub(crate) fn shares_event_time(&self, source: usize) -> bool {
        let groups = self.groups(|edge| self.carries_splits(edge));
        (0..groups.len()).any(|other| other != source && groups[other] == groups[source] && self.is_source(other))
    }

    /// For each chain, a number that it shares with the chains that the edges which `join` connect it to.
    fn groups(&self, joins: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut groups: Vec<usize> = (0..self.spec().chains.len()).collect();
        for (_, edge) in self.spec().edges.iter().enumerate().filter(|&(index, _)| joins(index)) {
            let (from, to) = (groups[edge.from], groups[edge.to]);
            groups.iter_mut().filter(|group| **group == from).for_each(|group| *group = to);
        }
        groups
    }
}

/// How splits reach the subtasks of a chain.
#[derive(Clone, Copy, Default)]
struct Reach {
    readers: u64,
    /// Whether one split may reach several subtasks.
    is_spread: bool,
    /// Whether each subtask has the blocks of a reader of its own.
    is_per_reader: bool,
}

impl ExecutionGraph {
    /// Numbers the readers that feed each chain, and finds where the paths of their splits meet.
    pub(super) fn trace_paths(&mut self, plan: &Plan) {
        // The plan's edges are in the order of the chains that they enter.
        let order = (0..plan.spec().edges.len()).flat_map(|edge| [Some(edge), self.edges[edge].relayed_by]).flatten();
        let order: Vec<usize> = order.filter(|&edge| self.chains[self.edges[edge].to].tracks_splits).collect();
        let mut chains = vec![Reach::default(); self.chains.len()];
        for &index in &order {
            let edge = &mut self.edges[index];
            let sender = if self.chains[edge.from].is_source || !edge.carries_splits {
                Reach { readers: edge.senders as u64, is_spread: false, is_per_reader: true }
            } else {
                chains[edge.from]
            };
            let (receiver, is_merged) = (&mut chains[edge.to], edge.delivery.is_merged());
            let is_exchange = edge.partitioner != Partitioner::Forward;
            edge.first_reader = receiver.readers;
            edge.joins_readers = is_merged && sender.is_per_reader;
            edge.reports_batches = sender.is_spread && is_exchange && !is_merged;
            receiver.readers += sender.readers;
            receiver.is_spread |= edge.receivers > 1 && (sender.is_spread || is_exchange);
            receiver.is_per_reader = sender.is_per_reader && edge.delivery.carries_blocks() && !is_merged;
        }
        let mut meet_later = vec![false; self.chains.len()];
        for &index in order.iter().rev() {
            let edge = &mut self.edges[index];
            edge.reports_batches |= meet_later[edge.to];
            meet_later[edge.from] |= edge.reports_batches && edge.carries_splits;
        }
    }
}
