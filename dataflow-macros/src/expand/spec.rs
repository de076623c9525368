//! The job's description, from which the runtime makes its plan.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};

use super::{Expander, var};
use crate::chains::{ChainId, Chains, Link};
use crate::graph::{Edge, Graph, Input, Keying, Node, NodeId, StreamId, Width};
use crate::syntax::Annotations;
use crate::syntax::tokens::first_span;
use crate::table::Kind;

/// Which counter of its chain holds each count. The loops fill this in as they are written.
pub(super) struct Tallies {
    /// For each chain, how many it has. The first two count what its inputs received.
    pub counters: Vec<usize>,
    pub of_stream: Vec<usize>,
    pub received: Vec<Vec<usize>>,
    pub late: Vec<Vec<usize>>,
    pub outliers: Vec<Vec<usize>>,
}

impl Tallies {
    pub fn new(graph: &Graph, chains: &Chains) -> Self {
        let (mut counters, mut of_stream) = (vec![2; chains.chains.len()], vec![0; graph.streams.len()]);
        let mut received = vec![Vec::new(); graph.nodes.len()];
        for (id, node) in
            graph.nodes.iter().enumerate().filter(|(_, node)| node.kind.has_own_task() && node.kind != Kind::Source)
        {
            received[id].push(0);
            counters[chains.of_node[id]] = 3;
            node.main.into_iter().for_each(|main| of_stream[main] = 2);
        }
        let none = vec![Vec::new(); graph.nodes.len()];
        Self { counters, of_stream, received, late: none.clone(), outliers: none }
    }
}

fn option<T: quote::ToTokens>(value: Option<T>) -> TokenStream {
    value.map_or_else(|| quote!(::core::option::Option::None), |value| quote!(::core::option::Option::Some(#value)))
}

fn side(index: usize) -> TokenStream {
    if index == 0 { quote!(__df::Side::Left) } else { quote!(__df::Side::Right) }
}

fn partitioner(input: &Input, edge: &Edge) -> TokenStream {
    let variant = match input.key {
        Some(Keying::New(_)) => "Hash",
        Some(Keying::Kept(_)) => "Keyed",
        None => edge.variant(),
    };
    let variant = format_ident!("{variant}");
    quote!(__df::Partitioner::#variant)
}

/// The values of a `#[name]` and a `#[parallelism]`.
fn name_and_parallelism(annotations: &Annotations) -> TokenStream {
    let name =
        annotations.name.as_ref().map(|name| code!(first_span(name)=> ::std::string::ToString::to_string(&(#name))));
    let parallelism = annotations
        .parallelism
        .as_ref()
        .map(|count| code!(first_span(count)=> { let subtasks: usize = #count; subtasks }));
    // A type that is left open until the end of the job slows the checking of all that comes between.
    let name =
        name.map_or_else(|| quote!(::core::option::Option::<::std::string::String>::None), |it| option(Some(it)));
    let parallelism = parallelism.map_or_else(|| quote!(::core::option::Option::<usize>::None), |it| option(Some(it)));
    quote!((#name, #parallelism))
}

impl Expander<'_> {
    /// Evaluates the names and parallelisms, before the job's closure takes the variables that they may use.
    pub(super) fn settings(&self) -> TokenStream {
        let job = name_and_parallelism(&self.graph.annotations);
        let stages = self.graph.nodes.iter().map(|node| name_and_parallelism(&node.annotations));
        let conditions = self.graph.nodes.iter().enumerate().filter_map(|(id, node)| {
            let (name, given) = (super::switch::condition(id, node), node.annotations.when.as_ref()?);
            Some(code!(first_span(given)=> let #name: ::core::primitive::bool = #given;))
        });
        code!(Span::call_site()=> #(#conditions)* let settings = (#job, [#(#stages),*]);)
    }

    /// To be written after the job's closure, which settles the types that it reads.
    pub(super) fn description(&self) -> TokenStream {
        let (graph, span) = (self.graph, Span::call_site());
        let nodes = graph.nodes.iter().enumerate().map(|(id, node)| self.node_spec(id, node));
        let chains = (0..self.chains.chains.len()).map(|chain| self.chain_spec(chain));
        let edges = self.chains.links.iter().map(|link| self.edge_spec(link));
        let subtasks = graph.nodes.iter().enumerate().map(|(id, node)| {
            let connector = var(node.span, "connector", id);
            let records = node.edges().next().map(|edge| var(node.span, "stream", edge.stream));
            match node.kind {
                Kind::Source => code!(node.span=> (&(&#connector).__probe()).subtasks()),
                Kind::Sink => code!(node.span=> (&(&(#connector, #records)).__probe()).subtasks()),
                Kind::Collect => quote!(__df::Subtasks::One),
                _ => quote!(__df::Subtasks::Any),
            }
        });
        let streams = (0..graph.streams.len()).map(|stream| var(span, "stream", stream));
        let switches = self.switches();
        let (checkpointed, distributed) = (graph.is_checkpointed(), graph.is_distributed());
        code!(span=> __df::Description::new(
            &const {
                __df::Spec {
                    nodes: &[#(#nodes),*],
                    chains: &[#(#chains),*],
                    edges: &[#(#edges),*],
                    checkpointed: #checkpointed,
                    distributed: #distributed,
                }
            },
            settings.0,
            &settings.1,
            &[#(#subtasks),*],
            &[#(#streams.name()),*],
        ) #switches)
    }

    /// The call that tells a description of the job's `#[when]`s, if it has any.
    fn switches(&self) -> Option<TokenStream> {
        let switched = self.graph.nodes.iter().enumerate().filter(|(_, node)| node.is_switched());
        let switches = switched.map(|(id, node)| {
            let is_on = super::switch::condition(id, node);
            let (holds_records, keeps_state) = (node.holds_records(), node.keeps_state());
            quote!(__df::Switch {
                node: #id,
                is_on: #is_on,
                holds_records: #holds_records,
                keeps_state: #keeps_state,
            })
        });
        let switches: Vec<TokenStream> = switches.collect();
        let apart = self.graph.nodes.iter().enumerate().filter(|(_, node)| node.stands_apart()).map(|(id, node)| {
            let users = &node.exchange_is_for;
            quote!((#id, &[#(#users),*]))
        });
        (!switches.is_empty()).then(|| quote!(.switched(&[#(#switches),*], &[#(#apart),*])))
    }

    fn node_spec(&self, id: NodeId, node: &Node) -> TokenStream {
        let word = node
            .aggregate
            .as_ref()
            .map_or_else(|| node.label.clone(), |call| format!("{} -> {}", node.label, call.label()));
        let is_bare = node.annotations.words.is_empty();
        let role = match node.kind {
            Kind::Source => quote!(Source),
            Kind::Pass if is_bare => quote!(Hidden),
            Kind::Again => quote!(Hidden),
            // The way back starts at a loop's `split`.
            Kind::Split if is_bare && node.inputs[0].is_plain() && node.in_loop.is_none() => quote!(Split),
            kind if kind.is_sink() => quote!(Sink),
            _ => quote!(Operator),
        };
        let width = match node.width {
            Width::Default => quote!(Default),
            Width::One => quote!(One),
            Width::Input => quote!(Input),
            Width::Loop(head) => quote!(Loop(#head)),
        };
        let place = quote_spanned!(node.span=> file: ::core::file!(), line: ::core::line!(), column: ::core::column!());
        let inputs =
            node.inputs.iter().flat_map(|input| input.edges.iter().map(move |edge| self.input_spec(input, edge)));
        let outputs =
            node.main.iter().chain(&node.tagged).filter(|&&stream| self.graph.streams[stream].selects.is_empty());
        let sent = outputs.map(|&stream| self.tallies.of_stream[stream]);
        let (chain, received, late) = (self.chains.of_node[id], &self.tallies.received[id], &self.tallies.late[id]);
        let (outliers, timing, saved_as) =
            (&self.tallies.outliers[id], self.timing(id, node), option(self.graph.saved_as(node)));
        let minds_time = matches!(node.kind, Kind::EventTime | Kind::WallTime)
            || node.kind.is_on_trait()
            || node.hook("timer").is_some()
            || node.annotations.ttl.is_some();
        quote!(__df::NodeSpec {
            word: #word,
            role: __df::Role::#role,
            place: ::dataflow::Place { #place },
            width: __df::Width::#width,
            chain: #chain,
            inputs: &[#(#inputs),*],
            received: &[#(#received),*],
            sent: &[#(#sent),*],
            late: &[#(#late),*],
            outliers: &[#(#outliers),*],
            timing: __df::Timing::#timing,
            minds_time: #minds_time,
            saved_as: #saved_as,
        })
    }

    fn timing(&self, id: NodeId, node: &Node) -> TokenStream {
        let clock_of = |stream: StreamId| self.chains.homes[stream].clock;
        if let (Kind::EventTime | Kind::WallTime, Some(clock)) = (node.kind, node.main.map(clock_of)) {
            return quote!(Sets(#clock));
        }
        if !node.is_timed() || node.kind.is_sink() {
            return quote!(Untimed);
        }
        let clock = node.edges().next().filter(|_| self.chains.is_fused(id)).map_or(0, |edge| clock_of(edge.stream));
        quote!(Follows(#clock))
    }

    fn input_spec(&self, input: &Input, edge: &Edge) -> TokenStream {
        let (stream, from) = (edge.stream, self.graph.streams[edge.stream].node);
        let (tag, counter) = (option(self.tag(stream)), self.tallies.of_stream[stream]);
        let partitioner = partitioner(input, edge);
        quote!(__df::InputSpec {
            from: #from,
            stream: #stream,
            tag: #tag,
            partitioner: #partitioner,
            counter: #counter,
        })
    }

    fn tag(&self, stream: StreamId) -> Option<String> {
        let stream = &self.graph.streams[stream];
        let selected: Vec<String> = stream.selects.iter().filter_map(|&(tag, _)| self.tag(tag)).collect();
        let selection = (!selected.is_empty()).then(|| format!("select({})", selected.join(", ")));
        stream.tag.as_ref().map(ToString::to_string).or(selection)
    }

    fn chain_spec(&self, chain: ChainId) -> TokenStream {
        let (head, clocks, counters) =
            (self.chains.chains[chain].head, self.chains.chains[chain].clocks, self.tallies.counters[chain]);
        let nodes = || self.chains.nodes_in(chain).map(|id| &self.graph.nodes[id]);
        let holds_records = nodes().any(|node| node.holds_records() && !node.is_switched());
        let keeps_state = nodes().any(|node| node.keeps_state() && !node.is_switched());
        let wall_clocks = nodes().filter(|node| node.kind == Kind::WallTime);
        let wall_clocks = wall_clocks.filter_map(|node| Some(self.chains.homes[node.main?].clock));
        let follows_wall_clock = nodes().any(|node| {
            node.kind == Kind::WallTime
                || node.annotations.idle_after.is_some()
                || node.annotations.advance_after.is_some()
        });
        let makes_new_records = nodes().any(Node::makes_new_records);
        let has_event_time = nodes().any(|node| node.kind == Kind::EventTime);
        let order_shows = format_ident!("{}", nodes().next().map_or("Always", Node::order_shows));
        let flushes = nodes().any(|node| !node.annotations.locals.is_empty() || node.hook("flush").is_some());
        let is_async = nodes().any(|node| matches!(node.kind, Kind::MapAsync { .. }));
        let first = option(nodes().find_map(|node| {
            let (first, _) = node.first.as_ref()?;
            let held =
                self.graph.sources_of(&node.inputs[1 - first]).into_iter().map(|source| self.chains.of_node[source]);
            let side = side(*first);
            Some(quote!((#side, &[#(#held),*])))
        }));
        quote!(__df::ChainSpec {
            head: #head,
            counters: #counters,
            clocks: #clocks,
            wall_clocks: &[#(#wall_clocks),*],
            holds_records: #holds_records,
            keeps_state: #keeps_state,
            follows_wall_clock: #follows_wall_clock,
            makes_new_records: #makes_new_records,
            has_event_time: #has_event_time,
            order_shows: __df::OrderShows::#order_shows,
            flushes: #flushes,
            is_async: #is_async,
            first: #first,
        })
    }

    fn edge_spec(&self, link: &Link) -> TokenStream {
        let partitioner = link.reader.map_or_else(
            || quote!(__df::Partitioner::Default),
            |(id, edge)| {
                let input = &self.graph.nodes[id].inputs[link.side];
                partitioner(input, &input.edges[edge])
            },
        );
        let (from, to, side, clock) = (link.from, link.to, side(link.side), option(link.clock));
        let in_loop = link.in_loop;
        let fills_table = link.reader.is_some_and(|(id, _)| self.graph.nodes[id].is_table(link.side));
        quote!(__df::EdgeSpec {
            from: #from,
            to: #to,
            side: #side,
            partitioner: #partitioner,
            clock: #clock,
            in_loop: #in_loop,
            fills_table: #fills_table,
        })
    }
}
