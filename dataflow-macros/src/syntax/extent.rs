//! A stretch of the user's text.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::ToTokens;

use super::tokens;

/// The spans of a first and a last token. A macro cannot join spans, but rustc does for code that has these two at its
/// ends.
#[derive(Clone, Copy)]
pub struct Extent {
    pub start: Span,
    pub end: Span,
}

impl Extent {
    pub fn of(tokens: &TokenStream) -> Self {
        let tokens = tokens::open(tokens.clone());
        let span = |token: Option<&TokenTree>| token.map_or_else(Span::call_site, TokenTree::span);
        Self { start: span(tokens.first()), end: span(tokens.last()) }
    }
}

impl From<Span> for Extent {
    fn from(span: Span) -> Self {
        Self { start: span, end: span }
    }
}

/// Two tokens for an error to point at.
impl ToTokens for Extent {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend([Ident::new("start", self.start), Ident::new("end", self.end)]);
    }
}
