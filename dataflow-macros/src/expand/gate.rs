//! The edges into a chain, with their keys and partitioners.

use proc_macro2::{Ident, Span, TokenStream};

use super::batches::{batch_with_key, is_recycled, may_lend};
use super::bounds::Claim;
use super::call::{Surroundings, call};
use super::narrow::narrowed;
use super::{Expander, var};
use crate::chains::{ChainId, Link};
use crate::graph::{Graph, KeyHome, Keying, Node, NodeId};
use crate::syntax::{Extent, Function, Projection};

/// The variable that holds the key function of an input.
pub(super) fn selector(span: Span, (node, side): KeyHome) -> Ident {
    var(span, "selector", 2 * node + side)
}

/// Takes up to three references off `key`, leaving one.
pub(super) fn peel(span: Span) -> TokenStream {
    let once = code!(span=> let key = (&key.__probe()).peel(key););
    code!(span=> #once #once #once)
}

impl Expander<'_> {
    /// Defines the key functions of the node that heads a chain. They come after the chains that send to it, which
    /// settle their record types.
    pub(super) fn selectors(&self, id: NodeId) -> TokenStream {
        let (node, mut statements) = (&self.graph.nodes[id], TokenStream::new());
        for (side, input) in node.inputs.iter().enumerate() {
            let Some(Keying::New(function)) = &input.key else { continue };
            let link = self.chains.links.iter().position(|link| link.reader == Some((id, 0)) && link.side == side);
            let (span, link) = (function.start, link.expect("a key is on a link"));
            let (name, outlet) = (selector(span, (id, side)), var(span, "outlet", link));
            let narrowed = narrowed(self.graph, id);
            if let Some(narrowed) = &narrowed {
                let (onward, closure) = (keyed_outlet(id, node), narrowed.closure(self.graph, id));
                statements.extend(code!(span=>
                    let narrow = __df::NarrowingFunction::new(#outlet.kind(), #closure).typed();
                    let #outlet = launch.narrow(#link, &#outlet, #onward, narrow);
                ));
            }
            let function = &narrowed.map_or_else(|| function.clone(), |narrowed| narrowed.key());
            let (carry, view) = key_closures(self.graph, (id, side), function);
            statements.extend(code!(span=> let #name = __df::KeyFunction::new(#outlet.kind(), #carry).viewed(#view);));
            // Keys are computed only for a stage that is on, unless later stages get them too.
            if node.stands_apart() && node.main.is_none_or(|main| self.graph.streams[main].key.is_none()) {
                let when = super::switch::condition(id, node);
                statements.extend(code!(span=> let #name = #name.only_if(#when);));
            }
            if super::window::combining(id, node).is_some() {
                let (looks_up, by_parts) = (var(span, "look_up", id), by_parts(id, function, &name));
                statements.extend(code!(span=> let #looks_up = #by_parts;));
            }
        }
        if let (Some(left), Some(right)) = (self.graph.key_home(id, 0), self.graph.key_home(id, 1)) {
            let guilty = match &node.inputs[1].key {
                Some(Keying::New(function)) => Extent::of(&function.body),
                _ => node.inputs[1].place,
            };
            let span = guilty.start;
            let (left, right) = (selector(span, left), selector(span, right));
            let same = Claim::new("SameKeyAs", guilty, code!(span=> #right.owned().value()));
            statements.extend(same.against(code!(span=> #left.owned().value())).guard(&code!(span=> #right)));
        }
        statements
    }

    /// An expression for the sending end of a link, whose types are settled later.
    pub(super) fn outlet(&self, link: &Link) -> TokenStream {
        let span = self.graph.nodes[self.chains.chains[link.to].head].span;
        match link.reader.map(|(id, _)| (id, &self.graph.nodes[id])) {
            Some((id, _)) if narrowed(self.graph, id).is_some() => code!(span=> __df::Outlet::narrowing()),
            Some((id, node)) if node.inputs[link.side].is_newly_keyed() => keyed_outlet(id, node),
            _ => code!(span=> __df::Outlet::plain()),
        }
    }

    /// An expression that makes the edges into one side of a chain.
    pub(super) fn gate(&self, chain: ChainId, side: usize) -> TokenStream {
        let links = self.chains.links.iter().enumerate().filter(|(_, link)| link.to == chain && link.side == side);
        let gates = links.clone().map(|(index, link)| {
            let span = self.graph.nodes[self.chains.chains[chain].head].span;
            let Some((id, edge)) = link.reader else {
                let outlet = var(span, "outlet", index);
                return code!(span=> launch.connect(#index, &#outlet));
            };
            let input = &self.graph.nodes[id].inputs[side];
            let partitioner = input.edges[edge].partitioner.as_ref();
            let span = partitioner.map_or(span, |partitioner| partitioner.word.span());
            let (outlet, selector) = (var(span, "outlet", index), selector(span, (id, side)));
            match (&input.key, partitioner.and_then(|partitioner| partitioner.function.as_ref())) {
                (Some(Keying::New(_)), _) => match super::window::combining(id, &self.graph.nodes[id]) {
                    Some(combining) => code!(span=> launch.combine(#index, &#outlet, #combining)),
                    None => code!(span=> launch.key_by(#index, &#outlet, #selector)),
                },
                (Some(Keying::Kept(_)), _) => code!(span=> launch.keep_keys(#index, &#outlet)),
                (None, Some(function)) => {
                    let function = &function.returning(code!(span=> ::core::primitive::usize));
                    let call =
                        call(id, function, &[code!(span=> record), code!(span=> subtasks)], &Surroundings::plain(span));
                    code!(span=> launch.partition(#index, &#outlet, #id, |record, subtasks, subtask| #call))
                }
                _ if input.edges[edge].variant() == "Broadcast" => code!(span=> launch.broadcast(#index, &#outlet)),
                _ => code!(span=> launch.connect(#index, &#outlet)),
            }
        });
        let mut gates = links.zip(gates).map(|((index, _), gate)| self.travelling(index, gate));
        let first = gates.next().unwrap_or_else(|| code!(Span::call_site()=> __df::Gate::none()));
        code!(Span::call_site()=> #first #(.and(#gates))*)
    }
}

fn keyed_outlet(id: NodeId, node: &Node) -> TokenStream {
    match super::window::combining(id, node) {
        Some(_) => code!(node.span=> __df::Outlet::combining()),
        None => code!(node.span=> __df::Outlet::keyed()),
    }
}

/// The closures for the sending and the receiving side of a `key_by`.
///
/// A key that is a part of its record is looked at on both sides. Any other is computed once, and travels.
fn key_closures(graph: &Graph, (id, side): KeyHome, function: &Function) -> (TokenStream, TokenStream) {
    let span = function.start;
    if let Projection::Field(field) = function.projection() {
        let key = field_key(id, function, &field);
        return (
            code!(span=> |record, column, _| { #key (&key.__probe()).placed().carry(key, column) }),
            code!(span=> |record, carried| { #key (&key.__probe()).placed().view(key, carried) }),
        );
    }
    let key = computed_key(graph, id, function);
    let batch = batch_with_key(is_recycled(graph, id, side), span, code!(span=> key), code!(span=> key));
    let carry = code!(span=> |record, column, subtask| {
        #key
        column.equals(&#batch);
        key
    });
    (carry, code!(span=> |_, key| (&key.__probe()).peel(key)))
}

/// Statements that bind `key` to a reference to the `field` of `record`.
pub(super) fn field_key(id: NodeId, function: &Function, field: &TokenStream) -> TokenStream {
    let (span, peel) = (function.start, peel(function.start));
    let looking = Function { ctx: None, ..function.with_body(code!(span=> { let key = &#field; #peel key })) };
    let key = call(id, &looking, &[code!(span=> record)], &Surroundings::default());
    let valid = valid_key(function, code!(span=> *key));
    code!(span=> let key = #key; #valid)
}

/// Statements that bind `key` to what `function` makes of `record`.
pub(super) fn computed_key(graph: &Graph, id: NodeId, function: &Function) -> TokenStream {
    let (span, element) = (function.start, &function.body);
    let body = match function.projection() {
        Projection::Element => &function.with_body(code!(span=> &#element)),
        _ => function,
    };
    let mut key = call(id, body, &[code!(span=> record)], &Surroundings::plain(span));
    if let Some(parts) = function.parts().filter(|_| may_lend(graph)) {
        let parts: Vec<Ident> = (0..parts.len()).map(|index| var(span, "part", index)).collect();
        key = code!(span=> {
            let (#(#parts,)*) = #key;
            (#((&__df::probe_part(lending, &#parts)).kept_part(#parts),)*)
        });
    }
    let valid = valid_key(function, code!(span=> key));
    code!(span=> let key = #key; let key = (&(&key).__probe()).detach(key); #valid)
}

/// The key function `selector` as a combiner takes it. A tuple of fields is then looked up without a copy of them.
fn by_parts(id: NodeId, function: &Function, selector: &Ident) -> TokenStream {
    let span = function.start;
    let Some(fields) = function.fields() else { return code!(span=> #selector) };
    let (make, peel) = (var(span, "key_parts", fields.len()), peel(span));
    let looking =
        function.with_body(code!(span=> (#({ let key = &#fields; #peel (&key.__probe()).looked_up(key) },)*)));
    let parts = call(id, &looking, &[code!(span=> record)], &Surroundings::default());
    code!(span=> {
        let selectors = (#selector.kind(), #selector, __df::#make(#selector.kind(), #[inline(always)] |record| #parts));
        (&(&selectors).__probe()).by_parts(selectors)
    })
}

fn valid_key(function: &Function, key: TokenStream) -> TokenStream {
    Claim::new("ValidKey", Extent::of(&function.body), key).guard(&code!(function.start=> key))
}
