//! The loop of one chain.
//!
//! Straight runs of operators, with their splits and fan-outs, are nested code in which `record` is bound anew at each
//! stage. Where records come from several places, or from a user's `emit`, they go through a *port*, and the code
//! downstream of it is a closure of its own, a *region*, so that it is written once. The first region may be cut
//! into [passes](super::passes).

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;

use super::batches::{batch_of, is_recycled, own_tuple};
use super::gate::selector;
use super::spec::Tallies;
use super::{Expander, bounds, for_types, passes, var};
use crate::chains::{ChainId, Chains};
use crate::graph::{Edge, Graph, KeyHome, NodeId, StreamId};
use crate::syntax::Extent;
use crate::table::Kind;

/// The merged input of a node, or one of its outputs. In this order, a region only ever writes to later ports.
pub(super) type Port = (NodeId, Option<StreamId>);

/// What is known at a place in the loop where `record` and `time` are bound.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    /// The counter of the records that pass here.
    pub counter: usize,
    /// Whether at most one passes for each that the chain takes.
    pub single: bool,
}

/// Writes one chain. Operators add to its parts as their code is written.
pub(super) struct Loop<'e> {
    pub graph: &'e Graph,
    pub chains: &'e Chains,
    pub tallies: &'e mut Tallies,
    pub chain: ChainId,
    /// Statements that run once for the job, and the variables of theirs that subtasks take copies of.
    pub job: TokenStream,
    tools: Vec<Ident>,
    /// What each subtask keeps, with its first value: the operators' own state, and the user's locals.
    pub state: Vec<(Ident, TokenStream)>,
    pub locals: Vec<(Ident, TokenStream)>,
    /// For each node with a `#[when]`, its own variables in `state`, which are `Option`s.
    pub switched_state: Vec<(NodeId, Vec<Ident>)>,
    /// What happens in a step, in order. Only the middle four can emit.
    pub before: TokenStream,
    pub on_start: TokenStream,
    pub on_watermark: TokenStream,
    pub on_end: TokenStream,
    pub on_flush: TokenStream,
    pub after: TokenStream,
    /// The ports that the region at hand writes to.
    written: BTreeSet<Port>,
    /// The ports of switched stages that get at most one record for each that the chain takes.
    pub single_ports: BTreeSet<Port>,
    /// Where passes begin, and those of them that the pass at hand leaves records for.
    pub cuts: BTreeSet<Port>,
    pub left_at: BTreeSet<Port>,
    counts: Vec<Ident>,
}

impl Expander<'_> {
    pub(super) fn looped(&mut self, chain: ChainId) -> TokenStream {
        let head = self.chains.chains[chain].head;
        let span = self.graph.nodes[head].span;
        let selectors =
            if self.chains.chains[chain].spreads.is_none() { self.selectors(head) } else { TokenStream::new() };
        let (left, right) = (self.gate(chain, 0), self.gate(chain, 1));
        let links: Vec<usize> =
            (0..self.chains.links.len()).filter(|&link| self.chains.links[link].from == chain).collect();
        // An error about a borrow names `batch` and `next_stage`, so they are called what they are to the user.
        let named = |name: &str| links.iter().map(|&link| var(span, name, link)).collect::<Vec<Ident>>();
        let (outlets, outs) = (named("outlet"), tree(span, &named("next_stage"), &|out| code!(span=> #out)));
        let cloned = tree(span, &outlets, &|outlet| code!(span=> ::core::clone::Clone::clone(&#outlet)));

        let new_outlets: Vec<TokenStream> = links.iter().map(|&link| self.outlet(&self.chains.links[link])).collect();

        let mut writer = Loop::new(self.graph, self.chains, &mut self.tallies, chain);
        let body = writer.body(span);
        let (answers, stores) = (writer.answers(), writer.stores());
        let Loop { job, tools, state, locals, .. } = writer;
        let (state, first_state): (Vec<_>, Vec<_>) = state.into_iter().unzip();
        let (locals, first_locals): (Vec<_>, Vec<_>) = locals.into_iter().unzip();
        code!(span=>
            #selectors
            #job
            let gates = (#left, #right);
            #(let #outlets = #new_outlets;)*
            launch.chain(
                #chain,
                gates,
                #cloned,
                (#(::core::clone::Clone::clone(&#tools),)*),
                |(#(#tools,)*), context| ::core::result::Result::Ok((
                    (#(#first_state,)*),
                    if context.is_trial() {
                        ::core::option::Option::None
                    } else {
                        ::core::option::Option::Some((#(#first_locals,)*))
                    },
                )),
                #[inline(always)]
                |batch, #outs, (#(#state,)*), (#(#locals,)*), task| { #body },
                #stores,
                #answers,
            );
        )
    }
}

/// Nested pairs, no deeper than they must be.
fn tree(span: Span, leaves: &[Ident], leaf: &dyn Fn(&Ident) -> TokenStream) -> TokenStream {
    match leaves {
        [] => code!(span=> ()),
        [only] => leaf(only),
        _ => {
            let (left, right) = leaves.split_at(leaves.len() / 2);
            let (left, right) = (tree(span, left, leaf), tree(span, right, leaf));
            code!(span=> (#left, #right))
        }
    }
}

pub(super) fn port_var(span: Span, name: &str, (node, stream): Port) -> Ident {
    stream.map_or_else(|| var(span, &format!("{name}_into"), node), |stream| var(span, name, stream))
}

impl<'e> Loop<'e> {
    fn new(graph: &'e Graph, chains: &'e Chains, tallies: &'e mut Tallies, chain: ChainId) -> Self {
        let (job, before, on_start, on_watermark, on_end, on_flush, after) = Default::default();
        let (tools, state, locals, written, left_at, counts) = Default::default();
        Self {
            graph,
            chains,
            tallies,
            chain,
            job,
            tools,
            state,
            locals,
            switched_state: Vec::new(),
            before,
            on_start,
            on_watermark,
            on_end,
            on_flush,
            after,
            written,
            single_ports: BTreeSet::new(),
            cuts: passes::cuts(graph, chains, chain),
            left_at,
            counts,
        }
    }

    /// One step: the regions in order, so that each is typed after those that write to it, then their wiring backwards.
    fn body(&mut self, span: Span) -> TokenStream {
        let head = self.head(span);
        let (head_emitters, head_links, head_arguments) = self.emitters(span, &self.written.clone());
        let mut waiting = std::mem::take(&mut self.written);
        let (mut ports, mut regions, mut wiring) = (TokenStream::new(), TokenStream::new(), Vec::new());
        while let Some(port) = waiting.pop_first() {
            let span = port
                .1
                .and_then(|stream| self.graph.streams[stream].tag.as_ref())
                .map_or(self.graph.nodes[port.0].span, Ident::span);
            let [name, batch, region, emitter] =
                ["port", "batch", "region", "emitter"].map(|name| port_var(span, name, port));
            let ty = port
                .1
                .and_then(|stream| self.graph.streams[stream].types.first())
                .cloned()
                .unwrap_or_else(|| code!(span=> _));
            let ty = if self.has_keys_beside(port) { code!(span=> (#ty, _)) } else { ty };
            ports.extend(code!(span=> let #name: __df::Port<#ty> = ::core::default::Default::default();));
            let downstream = self.downstream(span, port, self.single_ports.contains(&port));
            let inline = self.inlining_after_switch(span, port);
            let written = std::mem::take(&mut self.written);
            let (emitters, links, arguments) = self.emitters(span, &written);
            waiting.extend(written);
            let probed = batch_of(self.graph, span, code!(span=> #name.ask(|record| record.__probe())));
            regions.extend(code!(span=>
                let #batch = #probed;
                let mut #region = __df::region(#batch, #inline |record, time, #emitters| {
                    #links #downstream __df::Flow::Ok(())
                });
            ));
            wiring
                .push(code!(span=> let #emitter = #name.to(#batch, #inline |record, time| #region(record, time, #arguments));));
        }
        wiring.reverse();
        let clocks = (0..self.chains.chains[self.chain].clocks).map(|clock| (var(span, "clock", clock), clock));
        let clocks = clocks.map(|(name, clock)| code!(span=> let #name = task.clock(#clock);));
        let run_head = self.run_head(span, &head_arguments);
        let flow = self.with_fast_way_past(span, code!(span=>
            let head = __df::head(#[inline(always)] |in_passes, #head_emitters| { #head_links #head __df::Flow::Ok(()) });
            #regions
            #(#wiring)*
            let flow = #run_head;
        ));
        let Self { counts, before, after, .. } = self;
        code!(span=>
            let __df::Step { left, right, runs, ends, flushes } = batch;
            let records = __df::Batch::len(left) + __df::Batch::len(right);
            #(#clocks)*
            #(let mut #counts = 0_u64;)*
            #ports
            #before
            #flow
            task.count(&[#(#counts),*]);
            flow?;
            #after
            __df::Flow::Ok(())
        )
    }

    /// Counts `record` at a port or a cut, and takes it on from there.
    pub fn downstream(&mut self, span: Span, port: Port, single: bool) -> TokenStream {
        let (site, count) = self.counted(span, single);
        let (united, onward) = match port {
            (_, Some(stream)) => (None, self.deliver(stream, site)),
            (node, None) => (Some(bounds::united(&self.graph.nodes[node].inputs[0])), self.stage(node, 0, site)),
        };
        let unpack = self.has_keys_beside(port).then(|| code!(span=> let (record, carried) = record;));
        code!(span=> #count #unpack #united #onward)
    }

    /// Whether each record of `port` comes as a pair with its key.
    pub fn has_keys_beside(&self, (node, stream): Port) -> bool {
        let node = &self.graph.nodes[node];
        node.gives_keys() && stream == node.main && stream.is_some_and(|main| self.graph.streams[main].key.is_some())
    }

    /// For a region that writes to `ports`: its parameter, the statements that type that, and the argument for it.
    fn emitters(&self, span: Span, ports: &BTreeSet<Port>) -> (TokenStream, TokenStream, TokenStream) {
        let [names, emitters] =
            ["port", "emitter"].map(|name| ports.iter().map(|&port| port_var(span, name, port)).collect::<Vec<_>>());
        (
            code!(span=> (#(#emitters,)*)),
            code!(span=> #(let #emitters = #names.link(#emitters);)*),
            code!(span=> (#(&#emitters,)*)),
        )
    }

    /// The region that takes the step's records and watermarks.
    fn head(&mut self, span: Span) -> TokenStream {
        let (graph, chain) = (self.graph, &self.chains.chains[self.chain]);
        let sides = if chain.spreads.is_some() { 1 } else { graph.nodes[chain.head].inputs.len() };
        let takes: Vec<TokenStream> = (0..sides)
            .map(|side| {
                let site = Counted { counter: side, single: true };
                chain.spreads.map(|stream| self.deliver(stream, site)).unwrap_or_else(|| {
                    let is_keyed = graph.nodes[chain.head].inputs[side].key.is_some()
                        && !graph.nodes[chain.head].kind.is_on_trait();
                    let (unpack, stage) = (
                        is_keyed.then(|| code!(span=> let (record, carried) = record;)),
                        self.stage(chain.head, side, site),
                    );
                    code!(span=> #unpack #stage)
                })
            })
            .collect();
        let batches = &[code!(span=> left), code!(span=> right)][..sides];
        let passes = (!self.cuts.is_empty()).then(|| self.passes(span, &takes[0]));
        let Self { on_start, on_watermark, on_end, on_flush, .. } = self;
        let records = if self.chains.takes_times(self.chain) {
            code!(span=>
                #(let mut #batches = __df::Batch::records(#batches);)*
                for (times, watermark) in runs {
                    #(for (&time, record) in ::core::iter::zip(times, &mut #batches) { #takes })*
                    if let ::core::option::Option::Some(watermark) = watermark {
                        #on_watermark
                        clock_0.raise(watermark);
                    }
                }
            )
        } else {
            let one_loop = || code!(span=> #(for record in __df::Batch::records(#batches) { #takes })*);
            let records = passes.unwrap_or_else(one_loop);
            code!(span=> let time = 0_i64; #records)
        };
        code!(span=> #on_start #records if ends { let time = clock_0.present(); #on_end } #on_flush)
    }

    /// Hands `record` to every reader of `stream`.
    pub fn deliver(&mut self, stream: StreamId, site: Counted) -> TokenStream {
        let graph = self.graph;
        let origin = graph.streams[stream].node;
        let span = graph.nodes[origin].span;
        let mut code = TokenStream::new();
        if self.chains.of_node[origin] == self.chain {
            self.tallies.of_stream[stream] = site.counter;
            let kind = var(span, "stream", stream);
            code.extend(bounds::as_declared(graph, stream, &code!(span=> record), &code!(span=> record)));
            code.extend(for_types(span, code!(span=> #kind.is(&record);)));
        }
        let mut readers: Vec<(Extent, TokenStream)> = Vec::new();
        readers.extend(graph.readers(stream).map(|(node, side, edge)| (edge.read, self.enter(node, side, edge, site))));
        readers.extend(super::split::selections(graph, stream));
        let Some((_, last)) = readers.last() else { return code };
        // One span for all the copies, so that a missing `Clone` is one error.
        let copy = readers.get(1).map(|&(second, _)| bounds::copy_record(second));
        for (_, reader) in &readers[..readers.len() - 1] {
            code.extend(code!(span=> { #copy #reader }));
        }
        code.extend(last.clone());
        code
    }

    /// Takes `record` along `edge`, into one side of `node`.
    fn enter(&mut self, id: NodeId, side: usize, edge: &Edge, site: Counted) -> TokenStream {
        let (node, input) = (&self.graph.nodes[id], &self.graph.nodes[id].inputs[side]);
        match (self.chains.is_fused(id), input.edges.len() > 1) {
            (true, false) => self.stage(id, side, site),
            (true, true) => {
                let (fit, port) = (bounds::fit(&var(node.span, "union", id)), (id, None));
                let send =
                    if self.cuts.contains(&port) { self.leave(node.span, port) } else { self.send(node.span, port) };
                code!(node.span=> #fit #send)
            }
            (false, _) => {
                let is_this =
                    |&(reader, index): &(NodeId, usize)| reader == id && std::ptr::eq(&input.edges[index], edge);
                let link = self
                    .chains
                    .links
                    .iter()
                    .position(|link| link.side == side && link.reader.as_ref().is_some_and(is_this));
                let owned =
                    own_tuple(self.graph, node.span).filter(|_| node.kind == Kind::Collect || node.kind.is_loop_end());
                let push = self.push(link.expect("an edge that leaves a chain is a link"), id, side, site);
                code!(node.span=> #owned #push)
            }
        }
    }

    /// Puts `record` in the buffer of a link.
    fn push(&mut self, link: usize, reader: NodeId, side: usize, site: Counted) -> TokenStream {
        let span = self.graph.nodes[reader].span;
        let out = var(span, "next_stage", link);
        let stamp = match self.chains.links[link].clock.map(|clock| var(span, "clock", clock)) {
            Some(clock) => code!(span=> ::core::option::Option::Some((time, #clock.watermark()))),
            None => code!(span=> ::core::option::Option::None),
        };
        let arguments = match self.graph.key_home(reader, side).filter(|&home| home != (reader, side)) {
            Some(home) => {
                let selector = self.selector(span, home);
                code!(span=> #selector.keyed(), (record, ::core::clone::Clone::clone(&carried)))
            }
            None => {
                let batch = batch_of(self.graph, span, code!(span=> (&record).__probe()));
                match is_recycled(self.graph, reader, side) {
                    true => code!(span=> { let batch = #batch; (&(&batch).__probe()).recycled(batch) }, record),
                    false => code!(span=> #batch, record),
                }
            }
        };
        // Reserved room takes a whole step's records, and a stop would wait for the futures of several such batches.
        if !site.single || matches!(self.graph.nodes[reader].kind, Kind::MapAsync { .. }) {
            return code!(span=> #out.push(#arguments, #stamp, task)?;);
        }
        self.before.extend(code!(span=> #out.reserve(records, task)?;));
        code!(span=> #out.push_reserved(#arguments, #stamp, task)?;)
    }

    /// The emitter of a port, for the region at hand to write to.
    pub fn emitter(&mut self, span: Span, port: Port) -> Ident {
        self.written.insert(port);
        port_var(span, "emitter", port)
    }

    pub fn send(&mut self, span: Span, port: Port) -> TokenStream {
        let emitter = self.emitter(span, port);
        code!(span=> #emitter.send(record, time)?;)
    }

    /// A new counter, and the statement that counts a record.
    pub fn counted(&mut self, span: Span, single: bool) -> (Counted, TokenStream) {
        let (counter, count) = self.counter(span);
        (Counted { counter, single }, code!(span=> #count += 1;))
    }

    pub fn counter(&mut self, span: Span) -> (usize, Ident) {
        let counter = self.tallies.counters[self.chain];
        self.tallies.counters[self.chain] += 1;
        self.counts.push(var(span, "count", counter));
        (counter, var(span, "count", counter))
    }

    /// Has each subtask keep `name`, starting as `first`. Says whether that is new.
    pub fn keep(&mut self, name: &Ident, first: TokenStream) -> bool {
        let is_new = self.state.iter().all(|(known, _)| known != name);
        self.state.extend(is_new.then(|| (name.clone(), first)));
        is_new
    }

    /// As [`keep`](Self::keep), for the keyed state of `node`, whose size observers are shown.
    pub fn keep_keyed(&mut self, id: NodeId, name: &Ident, first: TokenStream) -> bool {
        let keys = if self.graph.nodes[id].kind.is_on_trait() { quote!(keys) } else { quote!(len) };
        let is_new = self.keep(name, first);
        let show = code!(name.span()=> if task.wants_keys(#id, ends) { task.show_keys(#id, #name.#keys()); });
        self.after.extend(is_new.then_some(show));
        is_new
    }

    /// As [`keep`](Self::keep), for a value that is on the stack during a step.
    pub fn keep_local(&mut self, name: &Ident, first: TokenStream) -> bool {
        let is_new = self.locals.iter().all(|(known, _)| known != name);
        self.locals.extend(is_new.then(|| (name.clone(), first)));
        is_new
    }

    /// A subtask's copy of a variable of the job's, for the first value of something that it keeps.
    pub fn tool(&mut self, name: &Ident) -> TokenStream {
        if !self.tools.contains(name) {
            self.tools.push(name.clone());
        }
        code!(name.span()=> ::core::clone::Clone::clone(#name))
    }

    /// A setting of `node`, checked before any record flows.
    pub fn setting(&mut self, id: NodeId, name: &str, checked: TokenStream) -> TokenStream {
        let name = var(self.graph.nodes[id].span, name, id);
        let (node, span, is_new) = (&self.graph.nodes[id], name.span(), !self.tools.contains(&name));
        let (mut value, mut copy) = (code!(span=> launch.check(#id, #checked)?), self.tool(&name));
        if node.is_switched() {
            let when = super::switch::condition(id, node);
            value =
                code!(span=> if #when { ::core::option::Option::Some(#value) } else { ::core::option::Option::None });
            copy = code!(span=> __df::switched_on(#copy));
        }
        self.job.extend(is_new.then(|| code!(span=> let #name = #value;)));
        copy
    }

    /// The key function of an input, as the loop has it.
    pub fn selector(&mut self, span: Span, home: KeyHome) -> Ident {
        let name = selector(span, home);
        let first = self.tool(&name);
        self.keep(&name, first);
        name
    }

    /// The subtask, as one of its nodes fails on behalf of it.
    pub fn subtask_of(&mut self, span: Span, id: NodeId) -> Ident {
        let name = var(span, "subtask", id);
        self.keep(&name, code!(span=> context.subtask_of(#id)));
        name
    }

    /// The watermark of the records that `id` takes.
    pub fn clock(&self, span: Span, id: NodeId) -> Ident {
        let edge = self.graph.nodes[id].edges().next().filter(|_| self.chains.is_fused(id));
        var(span, "clock", edge.map_or(0, |edge| self.chains.homes[edge.stream].clock))
    }
}
