//! Operators that the runtime alone defines, such as `dedup`.
//!
//! Each is a `filter`, a `process` or their like with a `#[state]`, and so has their fusion, `#[ttl]` and checkpoints.
//! The runtime's function of its word makes a key's state from the arguments that are values. The state's `step` takes
//! each record, and what the user's function finds in it if there is one. That of a `process` has a method for each arm.

use proc_macro2::{Ident, TokenStream};

use super::aggregate::measure;
use super::call::Surroundings;
use super::chain::Loop;
use super::scope::{Occasion, span_of};
use super::{hidden, var};
use crate::graph::{Node, NodeId};
use crate::syntax::Function;
use crate::table::Argument;

/// The function that `node` calls for the records of one input.
pub(super) fn function(id: NodeId, node: &Node, side: usize) -> Function {
    let (call, span) = (node.call(), node.span);
    let given = &call.functions[side];
    let Some(state) = call.step_state().map(|state| state.name) else { return given.clone() };
    let bound = call.operator.arguments.into_iter().flatten().find_map(|argument| match argument {
        Argument::Measure(bound) => Some(*bound),
        _ => None,
    });
    let surroundings = Surroundings { names: Vec::new(), ctx: code!(span=> ctx), emits: false };
    let body = match bound.map(|bound| measure(id, given, &surroundings, bound)) {
        Some(value) => {
            let borrow = (!node.kind.looks()).then(|| code!(span=> let record = &record;));
            code!(span=> { let value = { #borrow #value }; #state.step(record, value) })
        }
        None => code!(span=> #state.step(record)),
    };
    let (parameters, ctx) = (vec![code!(span=> record)], given.ctx.as_ref().map(|_| code!(span=> ctx)));
    Function { parameters, ctx, ..given.with_body(body) }
}

impl Loop<'_> {
    /// If `id` is a step, the function of one of its arms, and the arguments for that.
    pub(super) fn step_arm(&mut self, id: NodeId, occasion: Occasion) -> Option<(Function, Vec<TokenStream>)> {
        let (call, span) = (self.graph.nodes[id].call(), self.graph.nodes[id].span);
        let state = call.step_state()?.name;
        let (arm, first) = match occasion {
            Occasion::Record(side) => {
                let selector = self.selector(span, self.graph.key_home(id, side)?);
                (call.operator.arms[side], code!(span=> __df::step_record(#selector.kind(), record)))
            }
            Occasion::Timer { event: true } => ("timer", code!(span=> due)),
            Occasion::Timer { event: false } | Occasion::End | Occasion::Flush => {
                unreachable!("no step has such an arm")
            }
        };
        let (mut parameters, mut arguments) = (vec![code!(span=> first)], vec![first]);
        if let Some(length) = call.length.as_ref().map(span_of) {
            let (name, checked) =
                (var(span, "length", id), self.setting(id, "length", code!(span=> __df::step_length(#length))));
            self.keep(&name, checked);
            parameters.push(code!(span=> length));
            arguments.push(code!(span=> *#name));
        }
        let arm = Ident::new(arm, hidden(span));
        let function = Function::unit(span).with_body(code!(span=> #state.#arm(#(#parameters,)* ctx)));
        Some((Function { parameters, ctx: Some(code!(span=> ctx)), ..function }, arguments))
    }
}
