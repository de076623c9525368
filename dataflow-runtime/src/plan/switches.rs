//! The stages that a `#[when]` has switched on or off.

use super::{Description, EdgeSpec, Partitioner, Plan};

/// A node that has a `#[when]`.
#[derive(Clone, Copy)]
pub struct Switch {
    /// Its index.
    pub node: usize,
    /// The value of the condition.
    pub is_on: bool,
    /// Whether it heads a chain that has no use for an exchange while the node is off.
    pub stands_apart: bool,
    /// See [`ChainSpec::holds_records`](super::ChainSpec::holds_records), which leaves this node out.
    pub holds_records: bool,
    /// The same for [`ChainSpec::keeps_state`](super::ChainSpec::keeps_state).
    pub keeps_state: bool,
}

impl Description {
    /// Adds the nodes that have a `#[when]`.
    #[must_use]
    pub fn switched(self, switches: &[Switch]) -> Self {
        Self { switches: switches.to_vec(), ..self }
    }

    /// Whether `node` is off and its records stay in their subtask, whatever the job's text says.
    pub(super) fn is_bypassed(&self, node: usize) -> bool {
        self.switches.iter().any(|switch| switch.node == node && !switch.is_on && switch.stands_apart)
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
        if self.description.is_bypassed(node) { Partitioner::Default } else { written }
    }

    /// The same for an edge.
    pub(super) fn partitioner_of(&self, edge: &EdgeSpec) -> Partitioner {
        self.partitioner_into(self.spec().chains[edge.to].head, edge.partitioner)
    }
}
