//! `#[when(condition)]`: which stages may have it, and what else goes when such a stage is off.

use std::iter;

use super::{Graph, Keying, Node, NodeId, StreamId};
use crate::errors::{Errors, Result};
use crate::table::Kind;

/// The words on the `Operator` trait that give records of the type that they take.
const KEEP_THEIR_RECORDS: [&str; 4] = ["debounce", "dedup_for", "in_time_order", "transform"];

impl Node {
    pub fn is_switched(&self) -> bool {
        self.annotations.when.is_some()
    }

    /// Whether it is switched, and its records go on through a port whether it is on or off.
    pub fn has_way_past(&self) -> bool {
        self.is_switched() && !self.kind.looks()
    }

    /// Whether it has a chain of its own, into which no record changes subtask while the stages that it is for are off.
    pub fn stands_apart(&self) -> bool {
        !self.exchange_is_for.is_empty()
    }
}

/// Refuses a `#[when]` before a stage that records could not simply pass by.
pub(super) fn check(node: &Node, errors: &mut Errors) -> Result<()> {
    let (Some(word), label) = (node.annotations.find("when"), &node.label) else { return Ok(()) };
    let reason = match node.kind {
        Kind::Source => "to read a source or not, start the pipeline with a `Vec` of sources, which may be empty",
        Kind::Sink => "give the job an `Option` of this sink, as in `condition.then(|| sink)`",
        Kind::Collect => "put `filter(|_| condition) ->` before it",
        Kind::KeyBy => "put it before the stage that needs the keys, and the `key_by` goes when that stage is off",
        Kind::MapAsync { .. } => "test the condition in its future, and give the record back unchanged",
        _ if node.inputs.len() == 2 => "it has two inputs, and only one could go on without it",
        Kind::Map | Kind::Filter | Kind::FilterMap | Kind::FlatMap | Kind::Inspect | Kind::TryMap | Kind::Process => "",
        Kind::Print | Kind::ForEach | Kind::TryForEach | Kind::Discard => "",
        Kind::Operator if KEEP_THEIR_RECORDS.contains(&label.as_str()) => "",
        Kind::Operator if node.gathers() => {
            "the stages after it run as one subtask; put an `if` around `dataflow!` instead"
        }
        _ => "only a stage that gives records like those it takes can be passed by",
    };
    if !reason.is_empty() {
        return Err(errors.add(word, format!("`#[when]` cannot switch `{label}` off; {reason}")));
    }
    let mut partitioners = node.inputs[0].partitioners();
    if let Some(route) = partitioners.find(|partitioner| matches!(partitioner.variant, "Broadcast" | "Custom")) {
        let (route, remedy) = (&route.word, "put it before a stage that is always on");
        return Err(errors.add(route, format!("`#[{route}]` cannot be switched off with its stage; {remedy}")));
    }
    Ok(())
}

/// Finds the stages that get a chain of their own, so that the exchange before one can go when no stage that is on needs it.
pub(super) fn set_apart(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        let keyed = node.main.map(|main| keyed_after(graph, main)).unwrap_or_default();
        let users: Vec<NodeId> = keyed.iter().copied().filter(|&later| uses_keys(&graph.nodes[later])).collect();
        let states_parallelism = |node: &NodeId| graph.nodes[*node].annotations.parallelism.is_some();
        let is_wanted = if node.is_switched() {
            let has_own_task = |node: NodeId| graph.nodes[node].kind.has_own_task();
            let is_between_tasks = node.edges().all(|edge| has_own_task(graph.streams[edge.stream].node))
                && node.main.iter().all(|&main| graph.readers(main).all(|(reader, ..)| has_own_task(reader)));
            is_between_tasks || !node.inputs[0].is_plain() || states_parallelism(&id)
        } else {
            let has_own_needs = uses_keys(node) || node.kind.has_own_task() || states_parallelism(&id);
            !users.is_empty() && node.inputs[0].is_newly_keyed() && !has_own_needs
        };
        if !is_wanted || !users.iter().all(|&user| graph.nodes[user].is_switched()) {
            continue;
        }
        // Where the parallelism changes, only the keys keep each key's records in order.
        let keeps_keys = !users.is_empty()
            || (!keyed.is_empty() && (states_parallelism(&id) || keyed.iter().any(states_parallelism)));
        let (main, own) = (node.main, node.is_switched().then_some(id));
        graph.nodes[id].exchange_is_for = own.into_iter().chain(users).collect();
        if let Some(main) = main.filter(|_| !keeps_keys) {
            drop_keys(graph, main);
        }
    }
}

/// The readers that get the keys of `stream` with its records.
fn keyed_readers(graph: &Graph, stream: StreamId) -> Vec<NodeId> {
    let readers = graph.readers(stream);
    let keyed = readers.filter(|&(id, side, _)| matches!(graph.nodes[id].inputs[side].key, Some(Keying::Kept(_))));
    keyed.map(|(id, ..)| id).collect()
}

/// All the stages that get the keys of `stream`, however far after it.
fn keyed_after(graph: &Graph, stream: StreamId) -> Vec<NodeId> {
    let onward = |id: NodeId| graph.nodes[id].main.map(|main| keyed_after(graph, main)).unwrap_or_default();
    keyed_readers(graph, stream).into_iter().flat_map(|id| iter::once(id).chain(onward(id))).collect()
}

/// Whether a stage could tell if its records were not shared out by key.
fn uses_keys(node: &Node) -> bool {
    let asks = node.functions().map(|function| function.context_use()).any(|found| {
        let is_harmless = |method| ["emit", "timestamp", "watermark"].iter().any(|word| method == word);
        found.escapes || !found.methods.iter().all(is_harmless)
    });
    let has_memory = node.keeps_state() || node.acts_alone() || !node.annotations.locals.is_empty();
    asks || has_memory || node.inputs.len() == 2
}

fn drop_keys(graph: &mut Graph, stream: StreamId) {
    graph.streams[stream].key = None;
    for id in keyed_readers(graph, stream) {
        graph.nodes[id].inputs[0].key = None;
        if let Some(main) = graph.nodes[id].main {
            drop_keys(graph, main);
        }
    }
}
