//! Each pass by itself, on text. What rustc makes of an expansion is tested in the `dataflow` library's `tests/ui/`.

mod chains;
mod expand;
mod graph;
mod mutations;
mod syntax;

use proc_macro2::TokenStream;

use crate::errors::Errors;
use crate::graph::Graph;

fn tokens(text: &str) -> TokenStream {
    text.parse().expect("a test's text has balanced brackets")
}

/// Tokens as text, without the spaces between them.
fn squeezed(tokens: &TokenStream) -> String {
    tokens.to_string().replace(' ', "")
}

fn build(text: &str) -> (Graph, Vec<String>) {
    let mut errors = Errors::default();
    let job = crate::syntax::parse(tokens(text), &mut errors);
    (crate::graph::build(job, &mut errors), errors.messages())
}

/// The graph of a job that has no mistake.
fn valid(text: &str) -> Graph {
    let (graph, errors) = build(text);
    assert_eq!(errors, [""; 0], "in {text}");
    graph
}
