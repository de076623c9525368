//! `if`, `for` and their like around pipelines, which a job cannot have. An `if` that gives a source is ordinary Rust.

use proc_macro2::{Delimiter, TokenTree};

use super::tokens::{Tokens, group, is_pair, is_punct, is_word, stream};
use super::{Parser, Statement};

impl Parser<'_> {
    /// If `tokens` start with one, refuses it as a whole, and gives what follows it.
    pub(super) fn control_flow<'t>(&mut self, tokens: &'t Tokens) -> Option<(Statement, &'t Tokens)> {
        let [TokenTree::Ident(word), ..] = tokens else { return None };
        let remedy = match word.to_string().as_str() {
            "if" | "match" => {
                "switch a stage off with `#[when(condition)]` and a sink with an `Option` of it, choose a source or a sink \
                 with `.boxed()`"
            }
            "for" | "while" | "loop" => {
                "start a pipeline with a `Vec` of sources to read them all, repeat stages with `stages!`, send records \
                 round with `iterate`"
            }
            _ => return None,
        };
        let mut end = tokens.iter().position(has_pipeline)? + 1;
        while tokens.get(end).is_some_and(|next| is_word(next, "else")) {
            let block = tokens[end..].iter().position(|token| group(token, Delimiter::Brace).is_some());
            end = block.map_or(tokens.len(), |block| end + block + 1);
        }
        // Braces after a `->` are the arms of a stage, in a pipeline whose source is this expression.
        if (0..end).any(|index| is_pair(tokens, index, ['-', '>'])) {
            return None;
        }
        let message = format!(
            "a job's pipelines are fixed when it is compiled, so `{word}` cannot stand around them; {remedy}, or put the \
             `{word}` around `dataflow!`"
        );
        let pipeline = Err(self.errors.add(word, message));
        Some((Statement { name: None, record_type: None, pipeline, tokens: stream(&tokens[..end]) }, &tokens[end..]))
    }
}

/// Whether `token` is a block with a `->` that is not before the return type of a closure or a function.
fn has_pipeline(token: &TokenTree) -> bool {
    let inside = group(token, Delimiter::Brace).unwrap_or_default();
    let is_of_function = |token: &TokenTree| ["fn", "Fn", "FnMut", "FnOnce"].iter().any(|word| is_word(token, word));
    let is_arrow = |index: usize| is_pair(&inside, index, ['-', '>']) && !is_punct(&inside[index - 1], '|');
    (!inside.iter().any(is_of_function) && (1..inside.len()).any(is_arrow)) || inside.iter().any(has_pipeline)
}
