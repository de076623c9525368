//! Operators that the library defines by a function of each record and its key's state, such as `dedup`.
//!
//! Each is a `filter` or its like with a `#[state]`, and so has that operator's fusion, `#[ttl]` and checkpoints. The
//! library's function of its word makes a key's state from the arguments that are values. The state's `step` takes each
//! record, and what the user's function finds in the record if there is such a function.

use super::aggregate::measure;
use super::call::Surroundings;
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
