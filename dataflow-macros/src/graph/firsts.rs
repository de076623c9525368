//! Refuses a `#[first]` that could wait for ever.

use super::{Graph, NodeId};
use crate::errors::Errors;

pub(super) fn check(graph: &Graph, errors: &mut Errors) {
    // Each pair is a source, and one that it waits for.
    let mut waits: Vec<(NodeId, NodeId)> = Vec::new();
    for node in &graph.nodes {
        let Some((side, word)) = &node.first else { continue };
        let (awaited, held) = (graph.sources_of(&node.inputs[*side]), graph.sources_of(&node.inputs[1 - side]));
        if let Some(&shared) = held.iter().find(|source| awaited.contains(source)) {
            let source = &graph.nodes[shared].label;
            let remedy = "give each input a source of its own, or remove `#[first]`";
            errors.add(word, format!("both inputs come from one `{source}`, which would wait for itself; {remedy}"));
            continue;
        }
        let mut reached = awaited.clone();
        while let Some(&(_, next)) = waits.iter().find(|(from, to)| reached.contains(from) && !reached.contains(to)) {
            reached.push(next);
        }
        if held.iter().any(|source| reached.contains(source)) {
            errors.add(word, "this `#[first]` and an earlier one make sources wait for each other; remove one");
            continue;
        }
        waits.extend(held.iter().flat_map(|&from| awaited.iter().map(move |&to| (from, to))));
    }
}
