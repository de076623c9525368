//! Where a job's loops are. `task/iteration/` has their protocols.

use super::{EdgeSpec, Partitioner, Plan, Width};

/// The chains at the two ends of an `iterate`.
#[derive(Clone, Copy)]
pub(crate) struct LoopEnds {
    pub head: usize,
    pub tail: usize,
}

impl Plan {
    pub(crate) fn loops(&self) -> impl Iterator<Item = LoopEnds> {
        let nodes = self.spec().nodes;
        let ends =
            move |tail: usize| Some(LoopEnds { head: nodes[self.head_for(tail)?].chain, tail: nodes[tail].chain });
        (0..nodes.len()).filter_map(ends)
    }

    /// If `node` is the tail of a loop, the node of its head.
    pub(super) fn head_for(&self, node: usize) -> Option<usize> {
        let node = &self.spec().nodes[node];
        let is_tail = node.inputs.iter().any(|input| input.partitioner == Partitioner::Feedback);
        match node.width {
            Width::Loop(head) if is_tail => Some(head),
            _ => None,
        }
    }

    /// The edges by which streams from outside join a loop, other than at its head.
    fn edges_into(&self, ends: LoopEnds) -> impl Iterator<Item = &EdgeSpec> {
        let (edges, mut is_inside) = (self.spec().edges, vec![false; self.spec().chains.len()]);
        is_inside[ends.head] = true;
        edges.iter().filter(|edge| edge.in_loop).for_each(|edge| is_inside[edge.to] |= is_inside[edge.from]);
        edges.iter().filter(move |edge| !edge.in_loop && is_inside[edge.to] && edge.to != ends.head)
    }

    /// The chains in a loop that also read a stream from outside it.
    pub(crate) fn entrances(&self, ends: LoopEnds) -> Vec<usize> {
        let mut chains: Vec<usize> = self.edges_into(ends).map(|edge| edge.to).collect();
        chains.dedup();
        chains
    }

    /// For each chain, its place in a topological order in which all that feeds a loop comes before the loop's head. That
    /// is the chains' own order, unless a stream from outside is written within the loop's braces.
    pub(super) fn ranks(&self) -> Vec<usize> {
        fn place(chain: usize, before: &[Vec<usize>], ranks: &mut [Option<usize>], placed: &mut usize) {
            if ranks[chain].is_none() {
                before[chain].iter().for_each(|&earlier| place(earlier, before, ranks, placed));
                ranks[chain] = Some(*placed);
                *placed += 1;
            }
        }
        let chains = self.spec().chains.len();
        let (mut before, mut ranks, mut placed) = (vec![Vec::new(); chains], vec![None; chains], 0);
        self.spec().edges.iter().for_each(|edge| before[edge.to].push(edge.from));
        self.loops().for_each(|ends| before[ends.head].extend(self.edges_into(ends).map(|edge| edge.from)));
        (0..chains).for_each(|chain| place(chain, &before, &mut ranks, &mut placed));
        ranks.into_iter().flatten().collect()
    }

    /// The loops that the records of `chain` can reach.
    pub(crate) fn loops_after(&self, chain: usize) -> impl Iterator<Item = LoopEnds> {
        let is_reached = self.reached_from(chain);
        self.loops().filter(move |ends| is_reached[ends.tail])
    }

    /// Whether the records of `chain` can reach an input that is `#[first]`.
    pub(crate) fn leads_to_first(&self, chain: usize) -> bool {
        let (spec, is_reached) = (self.spec(), self.reached_from(chain));
        let mut edges = spec.edges.iter().filter(|edge| is_reached[edge.from]);
        edges.any(|edge| spec.chains[edge.to].first.is_some_and(|(side, _)| side == edge.side))
    }

    /// For each chain, whether it is `chain` or comes after it.
    fn reached_from(&self, chain: usize) -> Vec<bool> {
        let mut is_reached = vec![false; self.spec().chains.len()];
        is_reached[chain] = true;
        // Edges are in the order of the chains that they enter.
        self.spec().edges.iter().for_each(|edge| is_reached[edge.to] |= is_reached[edge.from]);
        is_reached
    }
}
