//! `#[queryable(..)]`: the closure by which a chain answers questions about its state, between two steps.

use proc_macro2::{Ident, Span, TokenStream};

use super::aggregate::aggregate;
use super::call::Surroundings;
use super::chain::Loop;
use super::scope::KeyedTable;
use super::var;
use crate::graph::{Graph, NodeId};
use crate::syntax::tokens::first_span;
use crate::table::Kind;

/// The variable that holds a node's `Queryable`, if it has one. It is placed at the user's expression, where a wrong type
/// is to be reported.
fn queryable(graph: &Graph, id: NodeId) -> Option<Ident> {
    Some(var(first_span(graph.nodes[id].annotations.queryable.as_ref()?), "queryable", id))
}

/// Statements for before the job's closure, which would otherwise move the user's variables, and the call that hands
/// the queryables to the job.
pub(super) fn take_queryables(graph: &Graph) -> (TokenStream, Option<TokenStream>) {
    let span = Span::call_site();
    let given = graph.nodes.iter().enumerate();
    let (names, given): (Vec<Ident>, Vec<&TokenStream>) =
        given.filter_map(|(id, node)| queryable(graph, id).zip(node.annotations.queryable.as_ref())).unzip();
    if names.is_empty() {
        return (TokenStream::new(), None);
    }
    let copies =
        names.iter().zip(given).map(|(name, given)| code!(name.span()=> let #name = __df::queryable(&(#given));));
    (
        code!(span=> #(#copies)* let queries = __df::Queries::default() #(.with(&#names))*;),
        Some(code!(span=> .answering(queries))),
    )
}

impl Loop<'_> {
    /// To be written after the chain's loop, and before anything else that lists what a subtask keeps.
    pub(super) fn answers(&mut self) -> TokenStream {
        let span = self.graph.nodes[self.chains.chains[self.chain].head].span;
        let nodes: Vec<NodeId> = self.chains.nodes_in(self.chain).collect();
        let answers: TokenStream = nodes.into_iter().filter_map(|id| self.answer(id)).collect();
        if answers.is_empty() {
            return code!(span=> __df::no_answers);
        }
        let state = self.state.iter().map(|(name, _)| name);
        code!(span=> |(#(#state,)*), task| { #answers __df::Flow::Ok(()) })
    }

    fn answer(&mut self, id: NodeId) -> Option<TokenStream> {
        let (node, queryable) = (&self.graph.nodes[id], queryable(self.graph, id)?);
        let (span, home) = (queryable.span(), self.graph.key_home(id, node.keyed_side()?)?);
        let (selector, answerer, copy) = (self.selector(span, home), var(span, "answerer", id), self.tool(&queryable));
        self.job.extend(code!(span=> launch.divide_keys(#id, &#queryable);));
        self.keep(&answerer, code!(span=> __df::Answerer::new(#selector.owned(), #copy, context)));

        let is_aggregate = matches!(node.kind, Kind::Aggregate(_));
        // The loop has declared the table, so this only finds it.
        let KeyedTable { name: table, time } =
            self.keyed_table(id, if is_aggregate { "totals" } else { "state" }, code!(span=> _));
        // The steps drop what has expired, and a question must change nothing.
        let time = time.map(|_| code!(span=> i64::MIN));
        let value = if is_aggregate {
            let aggregate = aggregate(self.graph, id, &code!(span=> #selector.kind()), &Surroundings::plain(span));
            let current = match node.call().members.is_empty() {
                true => code!(span=> __df::Aggregator::current),
                false => code!(span=> __df::RunningMembers::each_current),
            };
            code!(span=> let aggregate = #aggregate; task.check(#id, #current(&aggregate, kept))?)
        } else {
            let fields = (0..node.annotations.state.len()).map(syn::Index::from);
            let copies = fields.map(|field| code!(span=> ::core::clone::Clone::clone(&kept.#field.0)));
            let copies: Vec<TokenStream> = copies.collect();
            let value = if let [only] = &copies[..] { only.clone() } else { code!(span=> (#(#copies),*)) };
            code!(span=> ::core::option::Option::Some(#value))
        };
        Some(code!(span=>
            #answerer.answer(#id, task, |key| {
                let ::core::option::Option::Some(row) = #table.find(key, #time) else {
                    return ::core::result::Result::Ok(::core::option::Option::None);
                };
                let kept = #table.at(row).1;
                let state = { #value };
                ::core::result::Result::Ok(state)
            })?;
        ))
    }
}
