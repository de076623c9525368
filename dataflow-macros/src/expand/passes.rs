//! Cutting a chain's loop into passes, after its filters and splits. `passes/lanes.rs` in `dataflow-operators` says why.
//!
//! Every stream has the same records in the same order as in one loop. A record keeps its lane from pass to pass, so
//! the branches of a split come together again in their order.

use std::collections::BTreeSet;
use std::mem;

use proc_macro2::{Span, TokenStream};

use super::chain::{Counted, Loop, Port, port_var};
use super::var;
use crate::chains::{ChainId, Chains};
use crate::graph::{Graph, Node, NodeId, StreamId};
use crate::syntax::tokens::may_borrow;
use crate::table::Kind;

/// The places where a pass of `chain` begins.
pub(super) fn cuts(graph: &Graph, chains: &Chains, chain: ChainId) -> BTreeSet<Port> {
    let (head, spreads) = (chains.chains[chain].head, chains.chains[chain].spreads);
    let is_timed = chains.takes_times(chain);
    // Decoding takes far longer than a wrong guess does, and a lane would copy each record once more.
    let mut senders = chains.links.iter().filter(|link| link.to == chain).map(|link| chains.chains[link.from].head);
    if senders.any(|sender| super::batches::decodes_lazily(&graph.nodes[sender])) {
        return BTreeSet::new();
    }
    let mut cuts = BTreeSet::new();
    // The streams whose records may outlive their turn of the loop.
    let mut free: BTreeSet<StreamId> = spreads.into_iter().collect();
    for (id, node) in graph.nodes.iter().enumerate().filter(|&(id, _)| chains.of_node[id] == chain) {
        let is_first = id == head && spreads.is_none();
        let takes_free = node.inputs.len() == 1
            && node.inputs[0].key.is_none()
            && (is_first || node.edges().all(|edge| free.contains(&edge.stream)));
        let merges = !is_first && node.edges().count() > 1;
        // A failure must find the records before it handled, and those after it untouched.
        let may_fail = matches!(node.kind, Kind::TryMap | Kind::TryForEach | Kind::Process);
        if is_timed || may_fail || node.has_way_past() || (merges && !(takes_free && are_exclusive(graph, node))) {
            return BTreeSet::new();
        }
        if merges {
            cuts.insert((id, None));
        }
        let streams = node.main.iter().chain(&node.tagged[node.annotations.sides.len()..]);
        for &stream in streams.filter(|&&stream| takes_free && stays_free(graph, node, stream)) {
            free.insert(stream);
            if matches!(node.kind, Kind::Filter | Kind::FilterMap | Kind::Split) && needs_pass(graph, chains, stream) {
                cuts.insert((id, Some(stream)));
            }
        }
    }
    cuts
}

/// Whether `node` gives `stream` at most one record for each, which surely borrows nothing from that or from the node.
fn stays_free(graph: &Graph, node: &Node, stream: StreamId) -> bool {
    let has_variables = node.annotations.variables().next().is_some();
    match node.kind {
        Kind::Pass | Kind::Filter | Kind::Inspect => true,
        Kind::Map | Kind::FilterMap => !has_variables && !node.call().functions[0].may_lend(),
        Kind::Split => node.call().routes.iter().all(|route| {
            let is_given = |tag| graph.streams[stream].tag.as_ref() == Some(tag) || !is_tag(graph, stream);
            let mut values = route.tags.iter().filter(|(tag, _)| is_given(tag)).flat_map(|(_, value)| value);
            values.all(|value| !has_variables && !may_borrow(value) && !may_borrow(&route.pattern))
        }),
        _ => false,
    }
}

/// Whether the readers of `stream` need a pass of their own. A union has one already, and a `select` reads its tags
/// within the split.
fn needs_pass(graph: &Graph, chains: &Chains, stream: StreamId) -> bool {
    let is_selected = super::split::selections(graph, stream).next().is_some();
    let is_union = |id: NodeId| chains.is_fused(id) && graph.nodes[id].edges().count() > 1;
    !is_selected && graph.readers(stream).any(|(id, ..)| !is_union(id) && graph.nodes[id].kind != Kind::Discard)
}

fn is_tag(graph: &Graph, stream: StreamId) -> bool {
    graph.nodes[graph.streams[stream].node].kind == Kind::Split && graph.streams[stream].selects.is_empty()
}

/// Whether no record can reach `union` by two of its edges, so that they can share lanes.
fn are_exclusive(graph: &Graph, union: &Node) -> bool {
    let tags_before = |stream: StreamId| {
        let before = |&stream: &StreamId| {
            let mut edges = graph.nodes[graph.streams[stream].node].edges();
            edges.next().filter(|_| edges.next().is_none()).map(|edge| edge.stream)
        };
        std::iter::successors(Some(stream), before).filter(|&stream| is_tag(graph, stream)).collect::<Vec<_>>()
    };
    let are_apart = |a: StreamId, b: StreamId| {
        let (a, b) = (&graph.streams[a], &graph.streams[b]);
        a.node == b.node
            && graph.nodes[a.node].call().routes.iter().all(|route| {
                ![a, b].iter().all(|stream| route.tags.iter().any(|(tag, _)| stream.tag.as_ref() == Some(tag)))
            })
    };
    let paths: Vec<Vec<StreamId>> = union.edges().map(|edge| tags_before(edge.stream)).collect();
    paths.iter().enumerate().all(|(index, path)| {
        paths[..index].iter().all(|other| path.iter().any(|&a| other.iter().any(|&b| are_apart(a, b))))
    })
}

impl Loop<'_> {
    /// Leaves `record` for the pass that begins at `cut`.
    pub(super) fn leave(&mut self, span: Span, cut: Port) -> TokenStream {
        self.left_at.insert(cut);
        let slot = port_var(span, "waiting", cut);
        code!(span=> #slot = ::core::option::Option::Some(record);)
    }

    /// The loop over the batch, where `first` is the code of the first pass.
    pub(super) fn passes(&mut self, span: Span, first: &TokenStream) -> TokenStream {
        let first = self.pass(span, &code!(span=> &mut groups), first);
        let mut later = TokenStream::new();
        for cut in self.cuts.clone() {
            let span = self.graph.nodes[cut.0].span;
            let (lanes, body) = (port_var(span, "lanes", cut), self.downstream(span, cut, true));
            later.extend(self.pass(span, &code!(span=> #lanes.take()), &body));
        }
        let lanes = self.cuts.iter().map(|&cut| port_var(span, "lanes", cut));
        code!(span=>
            let mut groups = __df::Groups::new(__df::Batch::records(left));
            #(let mut #lanes = __df::Lanes::new(in_passes);)*
            loop {
                #first
                if !groups.advance() {
                    break;
                }
                #later
            }
        )
    }

    /// Runs `body` for each of `records`. Lanes are written whichever way a record goes, so that takes no branch.
    fn pass(&mut self, span: Span, records: &TokenStream, body: &TokenStream) -> TokenStream {
        let cuts = mem::take(&mut self.left_at);
        let [slots, lanes] =
            ["waiting", "lanes"].map(|name| cuts.iter().map(|&cut| port_var(span, name, cut)).collect::<Vec<_>>());
        code!(span=> for (lane, record) in #records {
            #(#[allow(unused_assignments)] let mut #slots = ::core::option::Option::None;)*
            { #body }
            #(#lanes.put(lane, #slots);)*
            if !in_passes {
                break;
            }
        })
    }

    /// Calls the `head` region. It is inlined twice, so that each way of running has code of its own.
    pub(super) fn run_head(&mut self, span: Span, emitters: &TokenStream) -> TokenStream {
        if self.cuts.is_empty() {
            return code!(span=> head(false, #emitters));
        }
        let passes = var(span, "passes", self.chain);
        self.keep(&passes, code!(span=> <__df::Passes as ::core::default::Default>::default()));
        let stream_at = |&(id, stream): &Port| stream.unwrap_or_else(|| self.graph.nodes[id].inputs[0].edges[0].stream);
        let kinds = self.cuts.iter().map(|cut| var(span, "stream", stream_at(cut)));
        code!(span=> {
            let in_passes = #(__df::Lanes::suit(#kinds) &&)* #passes.choose(records);
            let flow = if in_passes { head(true, #emitters) } else { head(false, #emitters) };
            #passes.observe();
            flow
        })
    }

    /// Hands `record` to the readers of a stream that only some records reach.
    pub(super) fn branch(&mut self, span: Span, stream: StreamId, site: Counted) -> TokenStream {
        let cut = (self.graph.streams[stream].node, Some(stream));
        if self.cuts.contains(&cut) { self.leave(span, cut) } else { self.downstream(span, cut, site.single) }
    }
}
