//! The `dataflow!` macro. Users reach it through the `dataflow` library.
//!
//! Its passes are plain functions, in this order: tokens become a `syntax` tree, that becomes a checked `graph`, the
//! graph is cut into `chains`, and `expand` writes their code. A mistake is noted in `errors` and the rest of the job
//! still expands, so that the editor keeps working.

mod chains;
mod errors;
mod expand;
mod graph;
mod syntax;
mod table;
#[cfg(test)]
mod tests;

use proc_macro2::TokenStream;

// Documented where the `dataflow` library re-exports it, so that the examples can run.
#[allow(missing_docs)]
#[proc_macro]
pub fn dataflow(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    compile(input.into()).into()
}

fn compile(input: TokenStream) -> TokenStream {
    let mut errors = errors::Errors::default();
    let job = syntax::parse(input, &mut errors);
    let graph = graph::build(job, &mut errors);
    let chains = chains::cut(&graph);
    expand::job(&graph, &chains, errors)
}
