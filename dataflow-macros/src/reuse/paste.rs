//! Putting arguments in the place of a run's bare parameters.
//!
//! Only a name that stands alone, as a stage or an argument outside any closure, is replaced. There it can be no field
//! and no closure's own variable, and what is put in needs no parentheses.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::quote;

use super::group;
use crate::syntax::tokens::{self, Tokens, stream};

type Arguments<'a> = [(&'a Ident, TokenStream)];

pub fn paste(pipeline: &Tokens, arguments: &Arguments<'_>) -> TokenStream {
    let mut pasted = TokenStream::new();
    for (stage, arrow) in tokens::split_arrows(pipeline) {
        let (annotations, body) = tokens::split_annotations(stage);
        pasted.extend(arrow.iter().chain(annotations).map(|token| inside(token, arguments)));
        match tokens::single_word(body).and_then(|word| arguments.iter().find(|(name, _)| **name == word)) {
            Some((_, argument)) => pasted.extend(argument.clone()),
            None if let [word, TokenTree::Group(braces)] = body
                && tokens::is_word(word, "iterate") =>
            {
                let looped = paste(&tokens::open(braces.stream()), arguments);
                pasted.extend([word.clone(), group(braces.delimiter(), looped, braces.span())]);
            }
            None => pasted.extend(body.iter().map(|token| inside(token, arguments))),
        }
    }
    pasted
}

fn inside(token: &TokenTree, arguments: &Arguments<'_>) -> TokenTree {
    let TokenTree::Group(list) = token else { return token.clone() };
    let is_mentioned = |(name, _): &(&Ident, _)| tokens::contains_word(list.stream(), &name.to_string());
    if !matches!(list.delimiter(), Delimiter::Parenthesis | Delimiter::Bracket) || !arguments.iter().any(is_mentioned) {
        return token.clone();
    }
    let items = tokens::open(list.stream());
    let last_comma = items.last().filter(|last| tokens::is_punct(last, ','));
    let items = split_arguments(&items).into_iter().map(|item| match tokens::closure_bars(item) {
        Some(_) => stream(item),
        None => paste(item, arguments),
    });
    group(list.delimiter(), quote!(#(#items),* #last_comma), list.span())
}

/// Cuts a list of closures, other expressions and pipelines.
pub fn split_arguments(mut list: &Tokens) -> Vec<&Tokens> {
    let mut items = Vec::new();
    while let Some(up_to_comma) = tokens::split_commas(list).first().map(|first| first.len()) {
        let is_closure = tokens::closure_bars(list).is_some();
        items.push(if is_closure { tokens::take_expression(&mut list) } else { tokens::take(&mut list, up_to_comma) });
    }
    items
}
