//! The parallelism of the nodes that do not state one.

use super::{Graph, Node, NodeId, Width};
use crate::errors::Errors;
use crate::table::Kind;

pub(super) fn assign(graph: &mut Graph, errors: &mut Errors) {
    let upstream = |graph: &Graph, id: NodeId| -> Vec<NodeId> {
        graph.nodes[id].edges().map(|edge| graph.streams[edge.stream].node).collect()
    };
    // Whether nothing between the sources and a node says how records are shared out.
    let mut is_fresh: Vec<bool> = Vec::new();
    for id in 0..graph.nodes.len() {
        let is_plain = graph.nodes[id].inputs.iter().all(|input| input.is_plain());
        is_fresh.push(
            is_plain
                && graph.nodes[id].kind != Kind::Iterate
                && upstream(graph, id).into_iter().all(|from| is_fresh[from]),
        );
        let node = &mut graph.nodes[id];
        let is_gathered = !node.inputs.is_empty() && node.inputs.iter().all(|input| input.facts.gathered);
        if node.kind == Kind::Again {
            continue;
        }
        if is_gathered || node.gathers() {
            node.width = Width::One;
        } else if is_plain && matches!(node.kind, Kind::Split | Kind::Pass) {
            node.width = Width::Input;
        }
    }
    // Timestamps are taken before records change subtask, so that each file or partition has its own watermark.
    let mut before_time = vec![false; graph.nodes.len()];
    for id in (0..graph.nodes.len()).rev() {
        let kind = graph.nodes[id].kind;
        if kind != Kind::Source
            && (before_time[id] || (is_fresh[id] && matches!(kind, Kind::EventTime | Kind::WallTime)))
        {
            graph.nodes[id].width = Width::Input;
            upstream(graph, id).into_iter().for_each(|from| before_time[from] = true);
        }
    }
    graph.nodes.iter().for_each(|node| check_forward(graph, node, errors));
}

fn check_forward(graph: &Graph, node: &Node, errors: &mut Errors) {
    let clash = node.edges().filter(|edge| edge.variant() == "Forward").find_map(|edge| {
        let from = &graph.nodes[graph.streams[edge.stream].node];
        let (sender, receiver) = (literal(graph, from)?, literal(graph, node)?);
        (sender != receiver).then_some((&edge.partitioner.as_ref()?.word, &from.label, sender, receiver))
    });
    if let Some((word, from, sender, receiver)) = clash {
        let to = &node.label;
        let clash = format!("`{from}` has {sender} and `{to}` has {receiver}");
        errors.add(
            word,
            format!("`#[forward]` needs equal parallelisms, but {clash}; use `#[rebalance]` or `#[rescale]`"),
        );
    }
}

/// A node's parallelism, if the job's text settles it.
fn literal(graph: &Graph, node: &Node) -> Option<usize> {
    match (&node.annotations.parallelism, node.width, node.edges().collect::<Vec<_>>().as_slice()) {
        (Some(_), ..) => node.annotations.literal_parallelism(),
        (None, Width::One, _) => Some(1),
        (None, Width::Input, [only]) => literal(graph, &graph.nodes[graph.streams[only.stream].node]),
        _ => None,
    }
}
