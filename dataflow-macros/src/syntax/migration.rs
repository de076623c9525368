//! `#[migrate(new = |old: Type| .., drop(old))]`, which says what becomes of saved `#[state]` variables.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

use super::tokens::{self, Tokens, is_word, stream};
use super::{Function, Parser};
use crate::errors::{Result, bail};

#[derive(Clone)]
pub struct Migration {
    /// The name of the saved variable.
    pub from: Ident,
    /// `None` if that is dropped.
    pub conversion: Option<Conversion>,
}

#[derive(Clone)]
pub struct Conversion {
    /// Today's variable.
    pub to: Ident,
    /// The type of the saved one.
    pub saved_type: TokenStream,
    pub function: Function,
}

impl Parser<'_> {
    pub(super) fn migrations(&mut self, mut tokens: &Tokens, usage: &str) -> Result<Vec<Migration>> {
        let mut migrations = Vec::new();
        while !tokens.is_empty() {
            if let [word, names, rest @ ..] = tokens
                && is_word(word, "drop")
                && let Some(names) = tokens::group(names, Delimiter::Parenthesis)
            {
                for name in tokens::split_commas(&names) {
                    let from = tokens::single_word(name).ok_or_else(|| self.misuse(&tokens[..2], usage))?;
                    migrations.push(Migration { from, conversion: None });
                }
                tokens = match rest {
                    [comma, rest @ ..] if tokens::is_punct(comma, ',') => rest,
                    rest => rest,
                };
                continue;
            }
            let ([TokenTree::Ident(to)], Some(mut rest @ [_, ..])) = tokens::split_assignment(tokens) else {
                return Err(self.misuse(tokens, usage));
            };
            migrations.push(self.conversion(to, tokens::take_expression(&mut rest), usage)?);
            tokens = rest;
        }
        Ok(migrations)
    }

    fn conversion(&mut self, to: &Ident, closure: &Tokens, usage: &str) -> Result<Migration> {
        if tokens::closure_bars(&tokens::opened(closure)).is_some() {
            let function = self.function(closure, 1, usage)?;
            let parameter = tokens::open(function.parameters[0].clone());
            let (name, saved_type) = tokens::split_type(&parameter);
            let name = match name {
                [first, name @ ..] if is_word(first, "mut") => name,
                name => name,
            };
            if let (Some(from), Some(saved_type), None) = (tokens::single_word(name), saved_type, &function.ctx) {
                let conversion = Conversion { to: to.clone(), saved_type: stream(saved_type), function };
                return Ok(Migration { from, conversion: Some(conversion) });
            }
        }
        bail!(
            self,
            to,
            "a conversion is a closure whose one parameter has the name and the type of the saved variable, as in \
             `{to} = |old: u32| ..`"
        )
    }
}
