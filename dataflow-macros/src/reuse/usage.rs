//! `use name(arguments)` in a job.

use proc_macro2::{Delimiter, Group, Ident, Literal, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};

use super::definition::{Definition, Parameter};
use super::{group, paste};
use crate::errors::list;
use crate::syntax::tokens::{self, Tokens, is_punct, is_word, stream};
use crate::table::PARTITIONERS;

pub struct Use<'t> {
    /// All that comes before the keyword, in the job or in its `union` or `connect`.
    before: &'t Tokens,
    pub path: &'t Tokens,
    pub arguments: &'t Group,
}

/// `job` with what `replace` gives in place of its first `use`, if it has one.
pub fn replace_first(job: &Tokens, replace: &mut dyn FnMut(Use<'_>) -> TokenStream) -> Option<TokenStream> {
    (0..job.len()).find_map(|index| {
        let (before, [word, rest @ ..]) = job.split_at(index) else { return None };
        let is_of_path = |token: &&TokenTree| {
            matches!(token, TokenTree::Ident(_))
                || is_punct(token, ':')
                || tokens::group(token, Delimiter::None).is_some()
        };
        let path_len = if is_word(word, "use") { rest.iter().take_while(is_of_path).count() } else { 0 };
        let (path, [TokenTree::Group(arguments), after @ ..]) = rest.split_at(path_len) else { return None };
        let new = match (arguments.delimiter(), path) {
            (Delimiter::Parenthesis, [_, ..]) => replace(Use { before, path, arguments }),
            (Delimiter::Parenthesis, []) if is_word(word, "union") || is_word(word, "connect") => {
                let inputs = replace_first(&tokens::open(arguments.stream()), replace)?;
                stream(&[word.clone(), group(Delimiter::Parenthesis, inputs, arguments.span())])
            }
            (Delimiter::Brace, []) if is_word(word, "iterate") => {
                let body = replace_first(&tokens::open(arguments.stream()), replace)?;
                stream(&[word.clone(), group(Delimiter::Brace, body, arguments.span())])
            }
            _ => return None,
        };
        Some([stream(before), new, stream(after)].into_iter().collect())
    })
}

impl Use<'_> {
    /// The stages of `definition`, for this place in `job`. Adds a `let` to `values` for each argument that is one.
    pub fn inline(&self, definition: &Definition, job: &Tokens, values: &mut TokenStream) -> TokenStream {
        let given = tokens::open(self.arguments.stream());
        let given = paste::split_arguments(&given);
        if let Some(mistake) = self.mistake(definition, given.len()) {
            return self.refused(Some(mistake));
        }
        let mut pasted = Vec::new();
        for (Parameter { name, ty }, argument) in definition.parameters.iter().zip(given) {
            let argument = stream(argument);
            let Some(ty) = ty else {
                pasted.push((name, argument));
                continue;
            };
            values.extend(quote!(let #name: #ty = #argument;));
            // Streams go by their names alone, so the job's must not be taken for the run's own source or sink.
            if job.windows(2).any(|pair| is_word(&pair[0], "let") && is_word(&pair[1], &name.to_string())) {
                pasted.push((name, quote!((#name))));
            }
        }
        let record = definition.input.iter().flat_map(|input| &input.ty);
        let stages = paste::paste(&definition.body, &pasted);
        quote!(#(#[use(#record)])* #stages)
    }

    fn mistake(&self, Definition { name, input, parameters, .. }: &Definition, given: usize) -> Option<(Span, String)> {
        let mut before = self.before;
        while let [earlier @ .., hash, brackets] = before
            && is_punct(hash, '#')
        {
            if let Some(word) = tokens::annotation_word(brackets).filter(|word| !is_about_the_edge(word)) {
                let remedy = "put it in the run's definition, with its value as a parameter";
                return Some((word.span(), format!("`#[{word}]` is for one stage, and `{name}` is a run; {remedy}")));
            }
            before = earlier;
        }
        let follows = before.len() >= 2 && tokens::is_pair(before, before.len() - 2, ['-', '>']);
        let message = match (input.is_some(), follows) {
            (true, false) => format!("`{name}` needs records to work on; put a source or a stream and `->` before it"),
            (false, true) => format!("`{name}` takes no `self`, so it starts a pipeline and cannot follow a `->`"),
            _ if given == parameters.len() => return None,
            _ if parameters.is_empty() => format!("`{name}` takes no arguments"),
            _ => {
                let names = list(parameters.iter().map(|parameter| parameter.name.to_string()));
                format!("`{name}` takes {names}, but is given {given} argument{}", if given == 1 { "" } else { "s" })
            }
        };
        Some((self.path[self.path.len() - 1].span(), message))
    }

    /// What the parser takes for a broken stage, and reports if there is a message. The streams in the arguments are
    /// then excused from being read.
    pub fn refused(&self, mistake: Option<(Span, String)>) -> TokenStream {
        let message = mistake.map(|(span, message)| {
            let mut literal = Literal::string(&message);
            literal.set_span(span);
            literal
        });
        let arguments = self.arguments;
        quote_spanned!(arguments.span()=> use @ #message #arguments)
    }
}

/// Whether an annotation means as much before a run as before its first stage.
fn is_about_the_edge(word: &Ident) -> bool {
    let others = ["partition_custom", "first", "use", "doc"];
    PARTITIONERS.iter().map(|(name, _)| name).chain(&others).any(|name| word == name)
}
