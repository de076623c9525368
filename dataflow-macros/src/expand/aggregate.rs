//! Building an aggregate, and the arguments of any word that the library defines, from the user's values and functions.

mod several;

use proc_macro2::{Ident, TokenStream};

pub(super) use self::several::kept_values;
use super::bounds::Claim;
use super::call::{Surroundings, call, call_giving};
use super::gate::peel;
use super::hidden;
use super::narrow::narrowed;
use super::scope::span_of;
use crate::graph::{Graph, NodeId};
use crate::syntax::{Call, Extent, Function, Projection, Shared};
use crate::table::Argument;

/// An expression for the aggregate of `node`, over batches of the type that `kind` has. It calls the library's function
/// of the aggregate's word.
pub(super) fn aggregate(graph: &Graph, node: NodeId, kind: &TokenStream, surroundings: &Surroundings) -> TokenStream {
    let stage = graph.nodes[node].aggregate.as_deref().unwrap_or_else(|| graph.nodes[node].call());
    let members = stage.each_member().iter().map(|member| {
        let (span, arguments) = (member.word.span(), arguments(graph, node, member, kind, surroundings));
        let word = Ident::new(member.operator.word, hidden(span));
        let built = code!(span=> __df::#word(#kind, #(#arguments),*));
        let Some(condition) = &member.condition else { return built };
        let condition = condition.returning(code!(span=> ::core::primitive::bool));
        let is_met = call(node, &condition, &[code!(span=> record)], surroundings);
        code!(span=> __df::conditional(#kind, #built, |record, subtask| #is_met))
    });
    several::together(stage, kind, members.collect())
}

/// A reference to a user's aggregate, assigner or trigger, which must meet `bound` for the type of `record`.
pub(super) fn shared(Shared { name, written }: &Shared, bound: &'static str, record: TokenStream) -> TokenStream {
    let span = written.start;
    let checked = Claim::new(bound, *written, code!(span=> *shared)).against(record).guard(&code!(span=> shared));
    code!(span=> { let shared = &#name; #checked shared })
}

/// The arguments of `stage`, as the library's function of its word takes them after `kind`.
pub(super) fn arguments(
    graph: &Graph,
    node: NodeId,
    stage: &Call,
    kind: &TokenStream,
    surroundings: &Surroundings,
) -> Vec<TokenStream> {
    let is_in_window = graph.nodes[node].aggregate.is_some();
    let span = stage.word.span();
    let (mut values, mut functions) = (stage.values.iter(), stage.functions.iter());
    let narrowed = narrowed(graph, node);
    let measure = |function: &Function, bound| {
        let at_hand = narrowed.as_ref().and_then(|narrowed| narrowed.value(function, function.start));
        at_hand.unwrap_or_else(|| measure(node, function, surroundings, bound))
    };
    let arguments = stage.operator.arguments.into_iter().flatten().filter_map(|argument| {
        Some(match *argument {
            Argument::Value | Argument::Label | Argument::Ranks => values.next()?.clone(),
            Argument::Length => span_of(values.next()?),
            Argument::Custom => shared(stage.custom.as_ref()?, "AggregateOf", code!(span=> __df::kept_record(#kind))),
            Argument::Initial => {
                let init = values.next()?;
                code!(span=> || __df::call(#node, (), |()| #init))
            }
            Argument::Measure(bound) => {
                let value = measure(functions.next()?, bound);
                code!(span=> |record, subtask| #value)
            }
            Argument::Seen(bound) => shown(node, functions.next()?, surroundings, bound),
            Argument::Summand => {
                let function = functions.next()?;
                let value = measure(function, "Summable");
                code!(function.start=> |record, subtask| {
                    let value = #value;
                    (&(&value).__probe()).summand::<#is_in_window>(value)
                })
            }
            Argument::Function(_) => {
                let function = functions.next()?;
                let arguments = [code!(function.start=> first), code!(function.start=> second)];
                let call = call_giving(node, function, &arguments, surroundings, Some(&arguments[0]));
                code!(function.start=> |first, second, subtask| #call)
            }
        })
    });
    arguments.collect()
}

/// A closure that shows what `function` finds in a record to an accumulator, with no copy. It must meet `bound`.
fn shown(node: NodeId, function: &Function, surroundings: &Surroundings, bound: &'static str) -> TokenStream {
    let (span, body) = (function.start, &function.body);
    let (peel, checked) =
        (peel(span), Claim::new(bound, Extent::of(body), code!(span=> *key)).guard(&code!(span=> key)));
    let function = match function.projection() {
        Projection::Field(field) => &function.with_body(code!(span=> { let key = &#field; #peel key })),
        Projection::Element => &function.with_body(code!(span=> &#body)),
        Projection::None => function,
    };
    let value = call(node, function, &[code!(span=> record)], surroundings);
    code!(span=> |record, subtask, seen| {
        let key = &#value;
        #peel
        #checked
        let carried = (&key.__probe()).placed().carry(key, __df::Kind::new());
        seen.see((&key.__probe()).placed().view(key, &carried));
    })
}

/// The value that `function` finds in `record`, as one that borrows nothing and meets `bound`.
pub(super) fn measure(
    node: NodeId,
    function: &Function,
    surroundings: &Surroundings,
    bound: &'static str,
) -> TokenStream {
    let (span, body) = (function.start, &function.body);
    let (peel, checked) = (peel(span), Claim::new(bound, Extent::of(body), code!(span=> value)).require());
    let function = match function.projection() {
        Projection::Field(field) => {
            &function.with_body(code!(span=> { let key = &#field; #peel ::std::borrow::ToOwned::to_owned(key) }))
        }
        Projection::Element => &function.with_body(code!(span=> &#body)),
        Projection::None => function,
    };
    let value = call(node, function, &[code!(span=> record)], surroundings);
    code!(span=> {
        let value = #value;
        let value = (&(&value).__probe()).detach(value);
        let value = (&(&value).__probe()).own(value);
        #checked
        value
    })
}
