//! A sink that is an expression: checking that it takes the records, and giving its closures the type of the records.
//!
//! A sink's builder runs before the sink meets its stream, so Rust cannot infer that type. The macro knows the stream, and
//! puts a call of `__fed_by` before each method that takes such a closure. A sink of ours answers it with a builder that
//! knows the type (`fed.rs` in `dataflow-connectors`). Any other value answers with itself, so a user's method of the same
//! name is left as it was.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};

use super::bounds::{Claim, record_of, verdict};
use super::var;
use crate::graph::{Node, NodeId};
use crate::syntax::Extent;
use crate::syntax::tokens::{self, closure_bars, is_punct, is_word};

/// The methods that take a function of a record.
const METHODS: [&str; 3] = ["key", "partition_by", "success_at"];

/// Statements that bind `sink` to the `expression`, where there is a `gate`.
pub(super) fn evaluate(span: Span, expression: &TokenStream) -> TokenStream {
    let Some(typed) = with_types(span, expression.clone()) else { return code!(span=> let sink = #expression;) };
    code!(span=> let records = gate.kind(); let sink = { #[allow(unused_imports)] use __df::NotFed as _; #typed };)
}

/// Statements that hold `sink` to the records of `node`. A keyed Kafka sink has an error for each half of a record.
pub(super) fn check(id: NodeId, node: &Node) -> TokenStream {
    let (span, guilty, stream) = (node.span, Extent::of(&node.expression), node.inputs[0].edges[0].stream);
    let (connector, records) = (var(span, "connector", id), var(span, "stream", stream));
    let message = code!(span=> (&(&(#connector, #records)).__probe()).message());
    let halves = [
        Claim::new("IsMessageKey", guilty, code!(span=> #message.0)),
        Claim::new("IsMessageValue", guilty, code!(span=> #message.1)).against(code!(span=> #message.2)),
    ];
    // The type of any other sink may not be known yet, and asking for its message would make it Kafka's.
    let is_keyed =
        tokens::open(node.expression.clone()).windows(2).any(|it| is_punct(&it[0], '.') && is_word(&it[1], "keyed"));
    let whole = Claim::new("EndsPipeline", guilty, code!(span=> sink)).against(record_of(stream, span));
    let verdict = verdict(halves.into_iter().filter(|_| is_keyed).chain([whole]));
    code!(guilty.start=> #verdict let sink = verdict.pass(sink);)
}

/// Gives `None` if no closure needs a type.
fn with_types(span: Span, expression: TokenStream) -> Option<TokenStream> {
    let written: Vec<TokenTree> = expression.into_iter().collect();
    let (mut typed, mut has_changed) = (TokenStream::new(), false);
    for (index, token) in written.iter().enumerate() {
        let changed = match (&written[..index], token, &written[index + 1..]) {
            (_, dot, [method, arguments, ..])
                if is_punct(dot, '.') && METHODS.iter().any(|name| is_word(method, name)) && is_untyped(arguments) =>
            {
                Some(code!(span=> .__fed_by(records) #dot))
            }
            ([.., function], TokenTree::Group(arguments), _)
                if is_word(function, "transactional") && is_untyped(token) =>
            {
                let closure = arguments.stream();
                Some(regrouped(arguments, code!(span=> __df::over_batches(records, #closure))))
            }
            (_, TokenTree::Group(group), _) if parameters(token).is_none_or(|parameters| parameters.is_empty()) => {
                with_types(span, group.stream()).map(|inside| regrouped(group, inside))
            }
            _ => None,
        };
        has_changed |= changed.is_some();
        typed.extend(changed.unwrap_or_else(|| token.clone().into()));
    }
    has_changed.then_some(typed)
}

/// The parameters of the closure in these parentheses.
fn parameters(arguments: &TokenTree) -> Option<Vec<TokenTree>> {
    let inside = tokens::opened(&tokens::group(arguments, Delimiter::Parenthesis)?);
    closure_bars(&inside).map(|(open, close)| inside[open + 1..close].to_vec())
}

/// Whether these parentheses hold a closure whose last parameter has no type.
fn is_untyped(arguments: &TokenTree) -> bool {
    parameters(arguments).is_some_and(|parameters| {
        let last = tokens::split_commas(&parameters).into_iter().rfind(|parameter| !parameter.is_empty());
        last.is_some_and(|last| !(0..last.len()).any(|index| tokens::is_lone_colon(last, index)))
    })
}

fn regrouped(original: &Group, inside: TokenStream) -> TokenStream {
    let mut group = Group::new(original.delimiter(), inside);
    group.set_span(original.span());
    TokenTree::Group(group).into()
}
