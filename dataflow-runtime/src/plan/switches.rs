//! The stages that a `#[when]` has switched on or off.

use super::{Description, EdgeSpec, Partitioner, Plan};

/// A node that has a `#[when]`.
#[derive(Clone, Copy)]
pub struct Switch {
    /// Its index.
    pub node: usize,
    /// The value of the condition.
    pub is_on: bool,
    /// See [`ChainSpec::holds_records`](super::ChainSpec::holds_records), which leaves this node out.
    pub holds_records: bool,
    /// The same for [`ChainSpec::keeps_state`](super::ChainSpec::keeps_state).
    pub keeps_state: bool,
}

impl Description {
    /// Adds the nodes that have a `#[when]`. Each of `optional` is a node that heads a chain, with the switched nodes that alone
    /// need the exchange before it.
    #[must_use]
    pub fn switched(self, switches: &[Switch], optional: &[(usize, &[usize])]) -> Self {
        let is_on = |node: &usize| switches.iter().any(|switch| switch.node == *node && switch.is_on);
        let bypassed = optional.iter().filter(|(_, users)| !users.iter().any(is_on)).map(|&(node, _)| node).collect();
        Self { switches: switches.to_vec(), bypassed, ..self }
    }

    /// Whether the records for `node` stay in their subtask, whatever the job's text says.
    pub(super) fn is_bypassed(&self, node: usize) -> bool {
        self.bypassed.contains(&node)
    }

    /// Whether `node` gets the keys of a `key_by` whose exchange has gone.
    fn has_unused_keys(&self, mut node: usize) -> bool {
        while let [input, ..] = self.spec.nodes[node].inputs
            && input.partitioner == Partitioner::Keyed
        {
            node = input.from;
        }
        self.is_bypassed(node)
    }
}

impl Plan {
    pub(crate) fn is_off(&self, node: usize) -> bool {
        self.description.switches.iter().any(|switch| switch.node == node && !switch.is_on)
    }

    pub(super) fn switched_on(&self) -> impl Iterator<Item = &Switch> {
        self.description.switches.iter().filter(|switch| switch.is_on)
    }

    /// How records reach `node`, where the job's text says `written`.
    pub(super) fn partitioner_into(&self, node: usize, written: Partitioner) -> Partitioner {
        let has_unused_keys = written == Partitioner::Keyed && self.description.has_unused_keys(node);
        if has_unused_keys || self.description.is_bypassed(node) { Partitioner::Default } else { written }
    }

    /// The same for an edge.
    pub(super) fn partitioner_of(&self, edge: &EdgeSpec) -> Partitioner {
        self.partitioner_into(self.spec().chains[edge.to].head, edge.partitioner)
    }
}
