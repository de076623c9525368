//! Which edges carry the splits of the sources to an `event_time`. [`dataflow_core::splits`] has the protocol.

use super::Plan;

impl Plan {
    /// Whether a chain needs to know the splits of its input: for an `event_time` of its own, or to pass them on.
    pub(crate) fn tracks_splits(&self, chain: usize) -> bool {
        self.tracks_splits[chain]
    }

    /// Whether the messages on an edge name their splits. The results of a window belong to no split, so each channel
    /// that leaves one counts as a split by itself.
    pub(super) fn carries_splits(&self, edge: usize) -> bool {
        let edge = &self.spec().edges[edge];
        self.tracks_splits[edge.to] && !self.spec().chains[edge.from].makes_new_records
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
