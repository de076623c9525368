//! Keeps the precedence of an expression that `macro_rules!` has passed on.
//!
//! Such a fragment comes in an invisible group, which rustc ignores in what a procedural macro gives back. Left so,
//! `n * $factor` would mean `n * a + b` for the factor `a + b`.

use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use syn::Expr;

use super::tokens::is_punct;

pub fn parenthesize(input: TokenStream) -> TokenStream {
    rewritten(input.clone()).unwrap_or(input)
}

/// `None` if nothing needs to change, as a group that is built anew loses the spans of its two delimiters.
fn rewritten(input: TokenStream) -> Option<TokenStream> {
    let (mut tokens, mut is_changed) = (Vec::from_iter(input), false);
    for index in 0..tokens.len() {
        let TokenTree::Group(group) = &tokens[index] else { continue };
        let is_loose = tokens.len() > 1 && is_loose(group, tokens.get(index + 1));
        let Some(inside) = rewritten(group.stream()).or_else(|| is_loose.then(|| group.stream())) else { continue };
        let mut new = Group::new(if is_loose { Delimiter::Parenthesis } else { group.delimiter() }, inside);
        // As the macro's own, parentheses that prove needless raise no warning.
        new.set_span(if is_loose { group.span().resolved_at(Span::mixed_site()) } else { group.span() });
        (tokens[index], is_changed) = (new.into(), true);
    }
    is_changed.then(|| tokens.into_iter().collect())
}

/// Whether `group` is a fragment that the tokens around it could pull apart.
fn is_loose(group: &Group, next: Option<&TokenTree>) -> bool {
    let binds_tightly =
        |next: &TokenTree| is_punct(next, '.') || is_punct(next, '?') || matches!(next, TokenTree::Group(_));
    group.delimiter() == Delimiter::None
        && match syn::parse2(group.stream()) {
            Ok(Expr::Binary(_) | Expr::Cast(_) | Expr::Range(_)) => true,
            Ok(Expr::Unary(_) | Expr::Reference(_)) => next.is_some_and(binds_tightly),
            _ => false,
        }
}
