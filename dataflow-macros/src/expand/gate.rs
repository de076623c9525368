//! The edges into a chain, with their keys and partitioners.

use proc_macro2::{Ident, Span, TokenStream};

use super::bounds::Claim;
use super::call::{Surroundings, call};
use super::{Expander, var};
use crate::chains::{ChainId, Link};
use crate::graph::{KeyHome, Keying, NodeId};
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
            let span = function.start;
            let (name, outlet) = (selector(span, (id, side)), var(span, "outlet", link.expect("a key is on a link")));
            let (carry, view) = key_closures(id, function);
            statements.extend(code!(span=> let #name = __df::KeyFunction::new(#outlet.kind(), #carry).viewed(#view);));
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
            Some((id, node)) if super::window::combining(id, node).is_some() => code!(span=> __df::Outlet::combining()),
            Some((_, node)) if node.inputs[link.side].is_newly_keyed() => code!(span=> __df::Outlet::keyed()),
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

/// The closures for the sending and the receiving side of a `key_by`.
///
/// A key that is a part of its record is looked at on both sides. Any other is computed once, and travels.
fn key_closures(id: NodeId, function: &Function) -> (TokenStream, TokenStream) {
    let span = function.start;
    let (record, peel) = ([code!(span=> record)], peel(span));
    let valid = |key| Claim::new("ValidKey", Extent::of(&function.body), key).guard(&code!(span=> key));
    let body = match function.projection() {
        Projection::Field(field) => {
            let function = Function { ctx: None, ..function.with_body(code!(span=> { let key = &#field; #peel key })) };
            let key = call(id, &function, &record, &Surroundings::default());
            let valid = valid(code!(span=> *key));
            let key = code!(span=> let key = #key; #valid);
            return (
                code!(span=> |record, column, _| { #key (&key.__probe()).placed().carry(key, column) }),
                code!(span=> |record, carried| { #key (&key.__probe()).placed().view(key, carried) }),
            );
        }
        Projection::Element => {
            let element = &function.body;
            &function.with_body(code!(span=> &#element))
        }
        Projection::None => function,
    };
    let key = call(id, body, &record, &Surroundings::plain(span));
    let valid = valid(code!(span=> key));
    let carry = code!(span=> |record, column, subtask| {
        let key = #key;
        let key = (&(&key).__probe()).detach(key);
        #valid
        column.equals(&(&(&key).__probe()).batch());
        key
    });
    (carry, code!(span=> |_, key| (&key.__probe()).peel(key)))
}
