//! From chains to code.
//!
//! Code comes out in the order of the job's text, and a function's parameters are bound before its body, so types are
//! always inferred and results may borrow. It is only glue: what an operator does is in the runtime, which the code
//! knows as `__df`.

/// Quotes code that errors will point into the user's text for, though its names cannot meet the user's.
macro_rules! code {
    ($span:expr=> $($tokens:tt)*) => {
        quote::quote_spanned!($crate::expand::hidden($span)=> $($tokens)*)
    };
}

mod aggregate;
mod batches;
mod bounds;
mod call;
mod chain;
mod gate;
mod loops;
mod narrow;
mod operator;
mod passes;
mod process;
mod query;
mod saving;
mod scope;
mod sink;
mod spec;
mod split;
mod stage;
mod step;
mod switch;
mod travel;
mod upgrade;
mod window;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};

use crate::chains::{ChainId, Chains};
use crate::errors::Errors;
use crate::graph::{Graph, NodeId};
use crate::syntax::Extent;
use crate::table::Kind;
use bounds::Claim;

fn hidden(span: Span) -> Span {
    span.resolved_at(Span::mixed_site())
}

/// A variable of the generated code, such as `state_3`.
fn var(span: Span, name: &str, number: usize) -> Ident {
    format_ident!("{name}_{number}", span = hidden(span))
}

/// Code for the type checker alone, which the borrow checker never sees.
fn for_types(span: Span, statements: TokenStream) -> TokenStream {
    code!(span=> #[allow(unreachable_code)] if false { __df::never(); #statements })
}

/// Writes one job.
struct Expander<'g> {
    graph: &'g Graph,
    chains: &'g Chains,
    tallies: spec::Tallies,
}

/// An item for each operator, which holds its documentation.
pub fn words() -> TokenStream {
    let items = crate::table::OPERATORS.iter().map(|operator| {
        let (word, doc) = (format_ident!("{}", operator.word), format!(" `{}`{}", operator.usage, operator.doc));
        quote!(#[doc = #doc] pub fn #word() {})
    });
    items.collect()
}

pub fn job(graph: &Graph, chains: &Chains, errors: Errors) -> TokenStream {
    let span = Span::call_site();
    let mut expander = Expander { graph, chains, tallies: spec::Tallies::new(graph, chains) };
    let launch = expander.launch();
    let (settings, description) = (expander.settings(), expander.description());
    let streams = (0..graph.streams.len()).map(|stream| var(span, "stream", stream));
    let connectors =
        expander.nodes_of(|kind| matches!(kind, Kind::Source | Kind::Sink)).map(|id| var(span, "connector", id));
    let kinds = streams.chain(connectors).chain(batches::may_lend(graph).then(|| Ident::new("lending", hidden(span))));
    let (words, (queryables, answering)) = (&graph.words, query::take_queryables(graph));
    // As expressions in the job's own function, they keep rustc from reporting what merely follows from them.
    let errors: Vec<TokenStream> = errors.into_tokens().collect();
    let mistake = Ident::new("_mistake", hidden(span));
    let mut job = code!(span=> ::dataflow::Job::new(#description, launch) #answering);
    if !errors.is_empty() {
        // This gives the job an error's type, so rustc does not also miss the field of a `collect()` that failed.
        job = code!(span=> if true { #job } else { #mistake });
    }
    code!(span=> {
        use ::dataflow::__private as __df;
        #[allow(unused_imports)]
        use __df::{Borrowing as _, BorrowingPart as _, Deserializing as _, Flushing as _, OptionalPart as _, OtherParts as _, Otherwise as _, Probed as _};
        #(let #mistake = #errors;)*
        #(let _ = __df::words::#words;)*
        #(let #kinds = __df::Kind::new();)*
        #settings
        #queryables
        // A closure's body, whose braces may be needed, is here a block inside another.
        #[allow(unused_braces)]
        let launch = #launch;
        #job
    })
}

impl Expander<'_> {
    fn nodes_of(&self, is_wanted: impl Fn(Kind) -> bool) -> impl Iterator<Item = NodeId> {
        (0..self.graph.nodes.len()).filter(move |&id| is_wanted(self.graph.nodes[id].kind))
    }

    /// The job's one closure, which owns its captures. Sources and sinks are evaluated in it, so they may borrow those.
    fn launch(&mut self) -> TokenStream {
        let (graph, span) = (self.graph, Span::call_site());
        let hoisted = graph.hoisted.iter().map(|(name, expression)| code!(name.span()=> let #name = #expression;));
        let has_union =
            |&id: &NodeId| graph.nodes[id].inputs.iter().any(|input| input.edges.len() > 1) && self.chains.is_fused(id);
        let unions = (0..graph.nodes.len()).filter(has_union).map(|id| var(span, "union", id));
        // Every source is open before the first edge is made, since how they read decides how edges work.
        let sources: Vec<TokenStream> = self.nodes_of(|kind| kind == Kind::Source).map(|id| self.source(id)).collect();
        let sources = match batches::may_lend(graph) {
            true => code!(span=> let lends = __df::Kind::<__df::No>::new(); #(#sources)* lending.equals(&lends);),
            false => code!(span=> #(#sources)*),
        };
        let limits: Vec<TokenStream> =
            self.nodes_of(|kind| matches!(kind, Kind::MapAsync { .. })).map(|id| self.async_limit(id)).collect();
        let chains: Vec<TokenStream> =
            (0..self.chains.chains.len()).flat_map(|chain| [self.admit(chain), self.chain(chain)]).collect();
        let hashers = self.nodes_of(|kind| kind == Kind::Source && graph.is_checkpointed());
        let hashers = hashers.map(|id| var(span, "hasher", id));
        let outputs = self.outputs();
        code!(span=> __df::launcher(move |job| {
            #(#hoisted)*
            #(let #unions = __df::Kind::new();)*
            let mut launch = __df::JobBuilder::new(job)?;
            #(#limits)*
            #sources
            #(#chains)*
            #(#hashers.set(__df::choose_hash(&#hashers).function());)*
            #outputs
        }))
    }

    fn source(&self, id: NodeId) -> TokenStream {
        let node = &self.graph.nodes[id];
        let (span, expression, chain) = (node.span, &node.expression, self.chains.of_node[id]);
        let connector = var(span, "connector", id);
        let typed = for_types(span, code!(span=> #connector.is(&source);));
        let claim = |bound| Claim::new(bound, Extent::of(expression), code!(span=> source)).require();
        let (checked, add) = match self.graph.is_checkpointed() {
            true => {
                let (starts, hasher) = (claim("StartsPipeline"), var(span, "hasher", id));
                let replayed = code!(span=> *(&(&source).__probe()).replayed());
                let replays = Claim::new("Replay", Extent::of(expression), replayed).guard(&code!(span=> source));
                (
                    code!(span=> #starts #replays let #hasher = __df::bounds::Replay::record_hasher(&source);),
                    code!(span=> replayed),
                )
            }
            false => (claim("StartsPipeline"), code!(span=> source)),
        };
        let outlet = self.own_outlet(id, code!(span=> launch.#add(#chain, source)?));
        let read =
            Claim::new("CanBeRead", Extent::of(expression), code!(span=> *(&(&source).__probe()).deserialized()));
        let read = read.guard(&code!(span=> source));
        let lent = batches::names_its_records(expression).then(|| {
            code!(span=> let lends = (&(&source).__probe()).lends(lends); let source = (&(&source).__probe()).lent(source);)
        });
        let lazy = code!(span=> let source = (&(&source).__probe()).lazy(source););
        let listed = code!(span=> let source = (&(&source).__probe()).listed(source););
        code!(span=> let source = #expression; #listed #lent #read #lazy #typed #checked #outlet)
    }

    /// Evaluates the limit of a `map_async`, by which the planner sizes the edges before it.
    fn async_limit(&self, id: NodeId) -> TokenStream {
        let (node, chain) = (&self.graph.nodes[id], self.chains.of_node[id]);
        let (name, limit) = (var(node.span, "limit", id), &node.call().values[0]);
        code!(node.span=> let #name = launch.async_limit(#chain, #limit)?;)
    }

    /// Names the outlet of a node that has a task of its own.
    fn own_outlet(&self, id: NodeId, outlet: TokenStream) -> TokenStream {
        let (node, chain) = (&self.graph.nodes[id], self.chains.of_node[id]);
        let (span, stream) = (node.span, node.main.expect("it gives a stream"));
        let link = self.chains.links.iter().position(|link| link.from == chain).expect("its stream has a link");
        let (name, kind) = (var(span, "outlet", link), var(span, "stream", stream));
        let typed = for_types(span, code!(span=> #kind.is_record_of(#name.kind());));
        let declared = bounds::as_declared(self.graph, stream, &bounds::record_of(stream, span), &quote!(#name));
        code!(span=> let #name = #outlet; #typed #declared)
    }

    fn chain(&mut self, chain: ChainId) -> TokenStream {
        let id = self.chains.chains[chain].head;
        let node = &self.graph.nodes[id];
        let span = node.span;
        if self.chains.chains[chain].has_loop {
            return self.looped(chain);
        }
        let gate = self.gate(chain, 0);
        match node.kind {
            Kind::Sink => {
                let (expression, connector) = (&node.expression, var(span, "connector", id));
                let typed = for_types(span, code!(span=> #connector.is(&sink);));
                let (evaluated, checked) = (sink::evaluate(span, expression), sink::check(id, node));
                code!(span=>
                    let gate = #gate;
                    #evaluated
                    #typed
                    #checked
                    let sink = gate.lead_to(sink);
                    launch.sink(#chain, gate, sink)?;
                )
            }
            Kind::Collect => {
                let collected = var(span, "collected", id);
                let saved = self.graph.is_checkpointed().then(|| saving::collected(span));
                code!(span=>
                    let gate = #gate;
                    let #collected = __df::collector(gate.kind());
                    let sink = ::core::clone::Clone::clone(&#collected);
                    #saved
                    launch.sink(#chain, gate, sink)?;
                )
            }
            Kind::MapAsync { ordered } => {
                let (limit, function) = (var(span, "limit", id), call::future(node));
                let locals = node.annotations.locals.iter().map(|local| scope::first_value(id, local));
                let locals = code!(span=> |context| ::core::result::Result::Ok((#(#locals,)*)));
                self.own_outlet(
                    id,
                    code!(span=> {
                        let gate = #gate;
                        launch.map_async(#chain, gate, (#limit, #ordered), __df::start_runtime, #locals, #function)?
                    }),
                )
            }
            Kind::Iterate => self.loop_head(id, chain, &gate),
            Kind::Again => self.loop_tail(id, chain, &gate),
            _ => TokenStream::new(),
        }
    }

    /// Runs the job, and gives its report or what it collected.
    fn outputs(&self) -> TokenStream {
        let span = Span::call_site();
        let collects = self.nodes_of(|kind| kind == Kind::Collect);
        let mut collects: Vec<(NodeId, &Ident)> =
            collects.filter_map(|id| Some((id, self.graph.nodes[id].statement.as_ref()?))).collect();
        collects.sort_by_key(|(_, name)| *name);
        collects.dedup_by_key(|(_, name)| *name);
        if collects.is_empty() {
            return code!(span=> launch.run(false));
        }
        let names: Vec<&Ident> = collects.iter().map(|(_, name)| *name).collect();
        let types: Vec<Ident> = collects.iter().map(|(id, _)| format_ident!("T{id}")).collect();
        let collected = collects.iter().map(|&(id, _)| var(span, "collected", id));
        code!(span=>
            let report = launch.run(true)?;
            {
                #[derive(::core::fmt::Debug)]
                #[allow(dead_code, non_snake_case)]
                struct Outputs<#(#types),*> {
                    #(pub #names: ::std::vec::Vec<#types>,)*
                    __report: ::dataflow::Report,
                }
                #[allow(dead_code)]
                impl<#(#types),*> Outputs<#(#types),*> {
                    /// The counts of the job's operators.
                    pub fn report(&self) -> &::dataflow::Report {
                        &self.__report
                    }
                }
                ::core::result::Result::Ok(Outputs { #(#names: #collected.take(),)* __report: report })
            }
        )
    }
}
