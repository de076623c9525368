//! Which nodes of a `#![checkpointed]` job have state, and that no two would save it under one name.

use proc_macro2::Ident;

use super::{Graph, Node};
use crate::errors::Errors;
use crate::table::Kind;

impl Graph {
    pub fn is_checkpointed(&self) -> bool {
        self.annotations.find("checkpointed").is_some()
    }

    /// What the state of `node` is saved under unless it has a `#[name]`, if any is saved. Checkpoints that users have
    /// stored go by these names.
    pub fn saved_as(&self, node: &Node) -> Option<String> {
        let label = &node.label;
        let name = || node.statement.as_ref().map_or_else(|| label.clone(), |name| format!("{name}.{label}"));
        (self.is_checkpointed() && has_state(node)).then(name)
    }
}

/// A stage that acts at the end of its input counts, as a checkpoint notes whether it has.
fn has_state(node: &Node) -> bool {
    use Kind::{Aggregate, Collect, EventTime, Sink, Source, WallTime};
    matches!(node.kind, Source | Sink | Collect | EventTime | WallTime | Aggregate(_))
        || node.kind.is_on_trait()
        || node.holds_records()
        || !(node.annotations.state.is_empty() && node.annotations.broadcast_state.is_empty())
}

pub(super) fn check(graph: &Graph, errors: &mut Errors) {
    let mut taken: Vec<String> = Vec::new();
    for node in &graph.nodes {
        let Some(default) = graph.saved_as(node) else { continue };
        let (name, remedy) = match node.annotations.name.clone().map(syn::parse2::<syn::LitStr>) {
            None => (default, "put `#[name(\"..\")]` before one of them, or give it a `let` of its own"),
            Some(Ok(given)) => (given.value(), "give each a name of its own"),
            // The runtime compares names that are computed.
            Some(Err(_)) => continue,
        };
        if taken.contains(&name) {
            let message = format!("this stage and an earlier one would both save their state as `{name}`; {remedy}");
            match &node.annotations.name {
                Some(given) => errors.add(given, message),
                None => errors.add(Ident::new("stage", node.span), message),
            };
        }
        taken.push(name);
    }
}
