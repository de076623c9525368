//! Several aggregates at once, as in `(count(), max(f))`, their conditions, and the ranks of `quantiles`.

use proc_macro2::{Delimiter, Ident, TokenTree};

use super::tokens::{self, Tokens, group, is_punct, is_word, split_expressions, stream};
use super::{Call, Function, Parser};
use crate::errors::{Result, bail, list, suggest};
use crate::table::{self, Aggregate, Kind};

/// The library's tuples of aggregates go up to so many, as the standard library's traits for their values do.
const MOST_MEMBERS: usize = 12;

/// The aggregates that take a `.where(..)`. Each is zero if no record meets the condition.
const CONDITIONAL: [&str; 4] = ["count", "sum", "count_distinct", "approx_distinct"];

impl Call {
    /// Its members if it is several aggregates, and otherwise itself.
    pub fn each_member(&self) -> &[Self] {
        if self.members.is_empty() { std::slice::from_ref(self) } else { &self.members }
    }

    /// What the plan and a checkpoint call it.
    pub fn label(&self) -> String {
        let words: Vec<String> = self.each_member().iter().map(|member| member.word.to_string()).collect();
        if self.members.is_empty() { words.concat() } else { format!("({})", words.join(", ")) }
    }

    /// The first of its aggregates that is of this sort.
    pub fn member_like(&self, which: Aggregate) -> Option<&Self> {
        self.each_member().iter().find(|member| member.operator.kind == Kind::Aggregate(which))
    }
}

/// What is in the parentheses, if `stage` is a tuple of two or more. No tuple is a sink.
pub(super) fn tuple(stage: &TokenTree) -> Option<Vec<TokenTree>> {
    group(stage, Delimiter::Parenthesis).filter(|inside| split_expressions(inside).len() > 1)
}

impl Parser<'_> {
    /// A call that has the word of its first member, and the values and functions of all.
    pub(super) fn several(&mut self, inside: &Tokens) -> Result<Call> {
        let members: Vec<_> = split_expressions(inside).into_iter().map(|member| self.member(member)).collect();
        let members: Vec<Call> = members.into_iter().collect::<Result<_>>()?;
        if let Some(extra) = members.get(MOST_MEMBERS) {
            bail!(
                self,
                &extra.word,
                "a tuple may have {MOST_MEMBERS} aggregates; make some of them one `aggregate(..)`"
            );
        }
        let has = |which| members.iter().any(|member| member.member_like(which).is_some());
        let mut call = Call::new(members[0].word.clone(), table::several(has));
        call.values = members.iter().flat_map(|member| member.values.clone()).collect();
        call.functions = members.iter().flat_map(|it| it.functions.iter().chain(&it.condition)).cloned().collect();
        Ok(Call { members, ..call })
    }

    fn member(&mut self, tokens: &Tokens) -> Result<Call> {
        let opened = tokens::opened(tokens);
        let [TokenTree::Ident(word), rest @ ..] = opened.as_slice() else {
            bail!(self, stream(tokens), "a tuple after `->` holds only aggregates, as in `(count(), max(|r| ..))`");
        };
        match table::operator(&word.to_string()) {
            Some(operator) if matches!(operator.kind, Kind::Aggregate(_)) => {
                let (condition, rest) = self.condition(word, rest)?;
                Ok(Call { condition, ..self.call(word, operator, rest)? })
            }
            _ => {
                let remedy = suggest(&word.to_string(), "aggregates", table::aggregates());
                bail!(self, word, "a tuple after `->` holds only aggregates, and `{word}` is none; {remedy}")
            }
        }
    }

    /// Takes any `.where(..)` off the end of what follows the `word` of a member, and gives what remains too.
    fn condition<'t>(&mut self, word: &Ident, rest: &'t Tokens) -> Result<(Option<Function>, &'t Tokens)> {
        const USAGE: &str = ".where(|record| ..)";
        let [before @ .., dot, method, argument] = rest else { return Ok((None, rest)) };
        if is_punct(dot, '.') && is_word(method, "filter") {
            bail!(self, method, "to give an aggregate only some of the records, write `{USAGE}`");
        }
        if !is_punct(dot, '.') || !is_word(method, "where") {
            return Ok((None, rest));
        }
        if !CONDITIONAL.iter().any(|name| word == name) {
            let names = list(CONDITIONAL);
            bail!(self, method, "`.where(..)` follows only {names}, which are zero if no record meets the condition");
        }
        let argument = group(argument, Delimiter::Parenthesis).unwrap_or_default();
        let [function] = split_expressions(&argument)[..] else {
            bail!(self, method, "a condition is written `{USAGE}`");
        };
        Ok((Some(self.function(function, 1, USAGE)?), before))
    }

    /// Refuses the ranks of `quantiles` where the literals show them to be wrong.
    pub(super) fn ranks(&mut self, tokens: &Tokens) -> Result<()> {
        let opened = tokens::opened(tokens);
        let ranks = match opened.as_slice() {
            [TokenTree::Literal(rank)] => {
                bail!(self, rank, "the quantiles go in brackets, even if only one: `[{rank}]`")
            }
            [only] => group(only, Delimiter::Bracket).unwrap_or_default(),
            _ => Vec::new(),
        };
        let is_wrong = |rank: &&Tokens| match syn::parse2(stream(rank)) {
            Ok(syn::Lit::Float(rank)) => rank.base10_parse().is_ok_and(|rank: f64| !(0.0..=1.0).contains(&rank)),
            Ok(_) => true,
            Err(_) => false,
        };
        match ranks.split(|token| is_punct(token, ',')).find(is_wrong) {
            Some(rank) => {
                bail!(self, stream(rank), "a quantile is from `0.0` to `1.0`, as `0.99` for the 99th percentile")
            }
            None => Ok(()),
        }
    }
}
