//! `split`: a `match`, so that rustc proves that every record has a route.
//!
//! A bare tag forwards the whole record, so its arm leaves from its guard, before the pattern has moved any of it. A
//! tag that one arm gives has its downstream code in that arm; any other is an `Option`, read after the `match`.

use proc_macro2::{Span, TokenStream};

use super::bounds::{self, Claim};
use super::chain::{Counted, Loop};
use super::scope::{Occasion, Scope};
use super::var;
use crate::graph::{Graph, NodeId, StreamId};
use crate::syntax::tokens::{self, is_word};
use crate::syntax::{Extent, Route};

/// The `select`s that read the tag `stream`: where each lists it, and the code that offers it `record`.
pub(super) fn selections(graph: &Graph, stream: StreamId) -> impl Iterator<Item = (Extent, TokenStream)> {
    graph.nodes[graph.streams[stream].node].tagged.iter().filter_map(move |&selection| {
        let &(_, span) = graph.streams[selection].selects.iter().find(|&&(tag, _)| tag == stream)?;
        let slot = var(span, "tagged", selection);
        let same = Claim::new("SelectWith", span, code!(span=> record)).against(bounds::record_of(selection, span));
        let same = same.require();
        Some((span.into(), code!(span=> #same #slot.get_or_insert(record);)))
    })
}

impl Loop<'_> {
    pub(super) fn split(&mut self, id: NodeId, site: Counted) -> TokenStream {
        let (node, span) = (&self.graph.nodes[id], self.graph.nodes[id].span);
        let Scope { open, surroundings, check, close } = self.scope(id, Occasion::Record(0), false);
        let routes = &node.call().routes;
        let streams = &node.tagged[node.annotations.sides.len()..];
        let deferred: Vec<StreamId> =
            streams.iter().copied().filter(|&stream| !self.is_given_in_place(id, stream)).collect();

        let (mut arms, mut forwards) = (TokenStream::new(), TokenStream::new());
        for (index, route) in routes.iter().enumerate() {
            let (Route { pattern, guard, .. }, mut values, mut bare) = (route, TokenStream::new(), Vec::new());
            for (tag, value) in &route.tags {
                let stream = *streams
                    .iter()
                    .find(|&&stream| self.graph.streams[stream].tag.as_ref() == Some(tag))
                    .expect("a tag has a stream");
                let slot = var(tag.span(), "tagged", stream);
                let give = if deferred.contains(&stream) {
                    let same = bounds::same_as_other_arms(stream, value.as_ref().map_or(tag.span().into(), Extent::of));
                    code!(tag.span()=> #same #slot = ::core::option::Option::Some(record);)
                } else {
                    self.tag(stream, site)
                };
                match value {
                    Some(value) => values.extend(code!(tag.span()=> { let record = #value; #give })),
                    None => bare.push((tag.span(), give)),
                }
            }
            let Some(((_, last), others)) = bare.split_last() else {
                let guard = guard.iter();
                let (panic, end) = (&route.panic, route.end);
                let body = code!(end=> { #values #panic });
                arms.extend(code!(span=> #pattern #(if #guard)* => #body));
                continue;
            };
            let copy = bare.get(1).map(|&(second, _)| bounds::copy_record(second.into()));
            let copies = others.iter().map(|(_, give)| code!(span=> { #copy #give }));
            forwards.extend(code!(span=> #index => { #(#copies)* #last }));
            arms.extend(leaving_arm(span, route, &code!(route.end=> { #values break 'forward #index })));
        }

        let names =
            surroundings.names.iter().map(|(name, value)| code!(span=> #[allow(unused_variables)] let #name = #value;));
        let matched = code!(span=> #(#names)* #[allow(clippy::diverging_sub_expression)] match record { #arms });
        let routed = if forwards.is_empty() {
            code!(span=> { #matched })
        } else {
            code!(span=> 'routed: {
                let arm = 'forward: { #matched #[allow(unreachable_code)] break 'routed; };
                match arm { #forwards _ => {} }
            })
        };
        let slots: Vec<_> = deferred.iter().map(|&stream| var(span, "tagged", stream)).collect();
        let downstream: Vec<TokenStream> = deferred.iter().map(|&stream| self.tag(stream, site)).collect();
        code!(span=>
            #open
            #(let mut #slots = ::core::option::Option::None;)*
            let blame = __df::Blame(#id);
            #routed
            blame.lift();
            #check
            #(if let ::core::option::Option::Some(record) = #slots { #downstream })*
            #close
        )
    }

    fn tag(&mut self, stream: StreamId, site: Counted) -> TokenStream {
        self.branch(self.graph.nodes[self.graph.streams[stream].node].span, stream, site)
    }

    /// Whether the code downstream of a tag can stand where the tag is given.
    fn is_given_in_place(&self, id: NodeId, stream: StreamId) -> bool {
        let node = &self.graph.nodes[id];
        let Some(tag) = &self.graph.streams[stream].tag else { return false };
        let mut givers = node.call().routes.iter().filter(|route| route.tags.iter().any(|(given, _)| given == tag));
        let (Some(route), None) = (givers.next(), givers.next()) else { return false };
        let is_bare = route.tags.iter().any(|(given, value)| given == tag && value.is_none());
        let is_in_arm = || {
            route.tags.iter().all(|(_, value)| value.is_some())
                && node.annotations.variables().next().is_none()
                && !self.would_shadow(id, &tokens::variables(route.pattern.clone()))
        };
        is_bare || is_in_arm()
    }
}

/// The arms for a route that forwards the record, where `leave` is a block that jumps out of the `match`.
fn leaving_arm(span: Span, Route { pattern, guard, tags, end, .. }: &Route, leave: &TokenStream) -> TokenStream {
    let never = code!(*end=> __df::never());
    match guard {
        // Parentheses would spoil an `if let`, which cannot have a looser operator beside it anyway.
        Some(guard) if guard.clone().into_iter().any(|token| is_word(&token, "let")) => {
            code!(span=> #pattern if #guard && #leave => #never,)
        }
        Some(guard) => code!(span=> #pattern if (#guard) && #leave => #never,),
        None if tokens::variables(pattern.clone()).is_empty() && tags.iter().all(|(_, value)| value.is_none()) => {
            code!(span=> #pattern => #leave)
        }
        // The second arm is never taken, but counts towards the `match` being exhaustive.
        None => code!(span=>
            #pattern if true && #leave => #never,
            #[allow(unused_variables, unused_mut)] #pattern => #never,
        ),
    }
}
