//! Narrowing the records on a keyed edge to what its aggregate uses.
//!
//! Before `count()`, `sum(f)` and their like, the sender turns each record into `(key, (form, values..))`. The stage and
//! its combiner then see only that: their key is its first part, and each function's value is at hand. `form` says how
//! a running aggregate gives the key back, since a `String` crosses as a `&str`.

use proc_macro2::{Span, TokenStream};

use super::aggregate::measure;
use super::batches::{batch_with_key, is_recycled};
use super::call::Surroundings;
use super::gate::{computed_key, field_key};
use crate::graph::{Graph, Keying, NodeId};
use crate::syntax::{Function, Projection};
use crate::table::{Aggregate, Argument, Kind, Shape};

/// What a stage uses of its records.
pub(super) struct Narrowed<'g> {
    key: &'g Function,
    /// The functions of its aggregate, each with the trait that its value must have.
    measures: Vec<(&'g Function, &'static str)>,
}

/// None if the stage needs more than a key and some values, or might.
pub(super) fn narrowed(graph: &Graph, id: NodeId) -> Option<Narrowed<'_>> {
    let node = &graph.nodes[id];
    let [input] = node.inputs.as_slice() else { return None };
    let (Some(Keying::New(key)), [_]) = (&input.key, input.edges.as_slice()) else { return None };
    let is_combined = super::window::combining(id, node).is_some();
    let call = match (node.kind, node.shape()) {
        (Kind::Aggregate(_), _) => node.call(),
        // In these a record is aggregated once, and never kept.
        (Kind::Window { all: false }, Some(shape))
            if node.trigger().is_none() && !matches!(shape, Shape::SlidingCount | Shape::Assigned) =>
        {
            node.aggregate.as_deref()?
        }
        _ => return None,
    };
    let mut measures = Vec::new();
    for member in call.each_member() {
        let mut functions = member.functions.iter();
        for argument in member.operator.arguments? {
            match *argument {
                Argument::Measure(bound) => measures.push((functions.next()?, bound)),
                Argument::Summand => measures.push((functions.next()?, "Summable")),
                Argument::Value | Argument::Ranks => {}
                _ => return None,
            }
        }
    }
    // The sender may have fewer subtasks, so a function that could be slow moves there only if a combiner has it anyway.
    let can_move = |function: &Function| function.ctx.is_none() && (is_combined || !function.may_be_slow());
    let is_narrowed = call.operator.kind == Kind::Aggregate(Aggregate::Summary)
        && measures.iter().all(|(function, _)| can_move(function))
        && key.ctx.is_none()
        // A function must not see the records that its aggregate's condition leaves out.
        && call.members.iter().all(|member| member.condition.is_none())
        // Over a whole input the combiner has nearly every record, and it looks such a key up without making it.
        && !(is_combined && node.shape() == Some(Shape::UntilEnd) && key.fields().is_some())
        && node.annotations.variables().next().is_none()
        && node.annotations.sides.is_empty()
        // Between processes it is the records that are promised to have serde, and not the values.
        && !graph.is_distributed();
    is_narrowed.then_some(Narrowed { key, measures })
}

impl Narrowed<'_> {
    /// The closure that narrows a record.
    pub fn closure(&self, graph: &Graph, id: NodeId) -> TokenStream {
        let span = self.key.start;
        let key = match self.key.projection() {
            Projection::Field(field) => {
                let key = field_key(id, self.key, &field);
                code!(span=> #key (&key.__probe()).narrowed(key))
            }
            _ => {
                let key = computed_key(graph, id, self.key);
                code!(span=> #key (key, __df::KeyAsGiven))
            }
        };
        let values = self.measures.iter().map(|(function, bound)| {
            let value = measure(id, function, &Surroundings::plain(span), bound);
            code!(function.start=> { let value = #value; (&(&value).__probe()).measured(value) })
        });
        let batch = batch_with_key(is_recycled(graph, id, 0), span, code!(span=> narrowed), code!(span=> narrowed.0));
        code!(span=> #[inline(always)] |record, batch, subtask| {
            let (key, form) = __df::on_edge("key_by", || { #key });
            let narrowed = (key, (form, #(#values,)*));
            batch.equals(&#batch);
            narrowed
        })
    }

    /// The key function for narrowed records.
    pub fn key(&self) -> Function {
        let span = self.key.start;
        Function { parameters: vec![code!(span=> narrowed)], ..self.key.with_body(code!(span=> narrowed.0)) }
    }

    /// An expression for the value of one of the aggregate's functions, in a narrowed `record`.
    pub fn value(&self, function: &Function, span: Span) -> Option<TokenStream> {
        let index = self.measures.iter().position(|(own, _)| std::ptr::eq(*own, function))?;
        let index = syn::Index { index: index as u32 + 1, span };
        Some(code!(span=> (record.1).#index.get()))
    }
}
