//! Building an aggregate from the user's functions.

use proc_macro2::TokenStream;

use super::bounds::Claim;
use super::call::{Surroundings, call, call_giving};
use super::gate::peel;
use crate::graph::NodeId;
use crate::syntax::{Call, Extent, Function, Part};
use crate::table::{Aggregate, Kind};

/// An expression for the aggregate of `node`, over batches of the type that `kind` has.
pub(super) fn aggregate(node: NodeId, stage: &Call, kind: &TokenStream, surroundings: &Surroundings) -> TokenStream {
    let Kind::Aggregate(which) = stage.operator.kind else { unreachable!("only aggregates come here") };
    let span = stage.word.span();
    let bound = if which == Aggregate::Sum { "Summable" } else { "Comparable" };
    let measure = || measure(node, &stage.functions[0], surroundings, bound);
    let of_two = |index: usize| {
        let function: &Function = &stage.functions[index];
        let arguments = [code!(function.start=> first), code!(function.start=> second)];
        let call = call_giving(node, function, &arguments, surroundings, Some(&arguments[0]));
        code!(function.start=> |first, second, subtask| #call)
    };
    let fold = || {
        let (init, add) = (&stage.values[0], of_two(0));
        code!(span=> __df::fold(#kind, || __df::call(#node, (), |()| #init), #add))
    };
    let wanted =
        if matches!(which, Aggregate::Min | Aggregate::MinByKey) { code!(span=> Less) } else { code!(span=> Greater) };
    match which {
        Aggregate::Count => code!(span=> __df::Count),
        Aggregate::ToVec => code!(span=> __df::to_vec(#kind)),
        Aggregate::Sum => {
            let (value, span) = (measure(), stage.functions[0].start);
            code!(span=> __df::sum(#kind, |record, subtask| {
                let value = #value;
                (&(&value).__probe()).summand(value)
            }))
        }
        Aggregate::Min | Aggregate::Max => {
            let value = measure();
            code!(span=> __df::extreme(#kind, ::core::cmp::Ordering::#wanted, |record, subtask| #value))
        }
        Aggregate::MinByKey | Aggregate::MaxByKey => {
            let value = measure();
            code!(span=> __df::best(#kind, ::core::cmp::Ordering::#wanted, |record, subtask| #value))
        }
        Aggregate::Top => {
            let (count, value) = (&stage.values[0], measure());
            code!(span=> __df::top(#kind, #count, |record, subtask| #value))
        }
        Aggregate::Reduce => {
            let function = of_two(0);
            code!(span=> __df::reduce(#kind, #function))
        }
        Aggregate::Fold => fold(),
        Aggregate::Custom => {
            let (fold, merge) = (fold(), of_two(1));
            code!(span=> #fold.merged(#merge))
        }
    }
}

/// The value that `function` finds in `record`, as one that borrows nothing and meets `bound`.
fn measure(node: NodeId, function: &Function, surroundings: &Surroundings, bound: &'static str) -> TokenStream {
    let (span, body) = (function.start, &function.body);
    let (peel, checked) = (peel(span), Claim::new(bound, Extent::of(body), code!(span=> value)).require());
    let function = match function.part() {
        Part::Field(field) => {
            &function.with_body(code!(span=> { let key = &#field; #peel ::std::borrow::ToOwned::to_owned(key) }))
        }
        Part::Element => &function.with_body(code!(span=> &#body)),
        Part::None => function,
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
