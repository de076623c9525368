//! Cutting up runs of tokens.

use std::collections::BTreeSet;

use proc_macro2::{Delimiter, Ident, Spacing, Span, TokenStream, TokenTree};
use syn::parse::{ParseStream, Parser};

pub type Tokens = [TokenTree];

pub fn stream(tokens: &Tokens) -> TokenStream {
    tokens.iter().cloned().collect()
}

/// The tokens of `input`, looking through the invisible group that `macro_rules!` puts around a fragment.
pub fn open(input: TokenStream) -> Vec<TokenTree> {
    let tokens: Vec<TokenTree> = input.into_iter().collect();
    match tokens.as_slice() {
        [TokenTree::Group(group)] if group.delimiter() == Delimiter::None => open(group.stream()),
        _ => tokens,
    }
}

pub fn opened(tokens: &Tokens) -> Vec<TokenTree> {
    open(stream(tokens))
}

pub fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}

pub fn single_word(tokens: &Tokens) -> Option<Ident> {
    match opened(tokens).as_slice() {
        [TokenTree::Ident(word)] => Some(word.clone()),
        _ => None,
    }
}

/// What is inside `token`, if it is a group with this delimiter.
pub fn group(token: &TokenTree, delimiter: Delimiter) -> Option<Vec<TokenTree>> {
    match token {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group.stream().into_iter().collect()),
        _ => None,
    }
}

/// The word of `word(..)` or `word { .. }`.
pub fn called_word(tokens: &TokenStream) -> Option<Ident> {
    match open(tokens.clone()).as_slice() {
        [TokenTree::Ident(word), TokenTree::Group(_)] => Some(word.clone()),
        _ => None,
    }
}

pub fn first_span(tokens: &TokenStream) -> Span {
    open(tokens.clone()).first().map_or_else(Span::call_site, TokenTree::span)
}

/// Whether the two-character operator `pair` starts at `index`.
pub fn is_pair(tokens: &Tokens, index: usize, pair: [char; 2]) -> bool {
    matches!(tokens.get(index..index + 2), Some([TokenTree::Punct(first), second])
        if first.as_char() == pair[0] && first.spacing() == Spacing::Joint && is_punct(second, pair[1]))
}

/// The indexes of the tokens that are outside angle brackets. In an expression only `::<` opens them.
fn outside_angles(tokens: &Tokens, is_expression: bool) -> impl Iterator<Item = usize> {
    let mut depth = 0_usize;
    (0..tokens.len()).filter(move |&index| {
        let follows = |pair| index.checked_sub(1).is_some_and(|before| is_pair(tokens, before, pair));
        let is_turbofish = index >= 2 && is_pair(tokens, index - 2, [':', ':']);
        if is_punct(&tokens[index], '<') && (depth > 0 || is_turbofish || !is_expression) {
            depth += 1;
        } else if is_punct(&tokens[index], '>') && depth > 0 && !follows(['-', '>']) {
            depth -= 1;
            return false;
        }
        depth == 0
    })
}

fn split_at_commas(tokens: &Tokens, is_expression: bool) -> Vec<&Tokens> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for comma in outside_angles(tokens, is_expression).filter(|&index| is_punct(&tokens[index], ',')) {
        parts.push(&tokens[start..comma]);
        start = comma + 1;
    }
    parts.extend(tokens.get(start..).filter(|rest| !rest.is_empty()));
    parts
}

/// Cuts a list of pipelines or names.
pub fn split_commas(tokens: &Tokens) -> Vec<&Tokens> {
    split_at_commas(tokens, true)
}

/// Cuts a list of patterns that may have types.
pub fn split_parameters(tokens: &Tokens) -> Vec<&Tokens> {
    split_at_commas(tokens, false)
}

/// Cuts a pipeline into its parts, each with the `->` before it.
pub fn split_arrows(tokens: &Tokens) -> Vec<(&Tokens, &Tokens)> {
    let (mut parts, mut start) = (Vec::new(), 0_usize);
    let arrows = outside_angles(tokens, true).filter(|&index| is_pair(tokens, index, ['-', '>']));
    for arrow in arrows.chain([tokens.len()]) {
        parts.push((&tokens[start..arrow], &tokens[start.saturating_sub(2)..start]));
        start = arrow + 2;
    }
    parts
}

/// Cuts the `#[..]`s off the front.
pub fn split_annotations(tokens: &Tokens) -> (&Tokens, &Tokens) {
    tokens.split_at(2 * tokens.chunks_exact(2).take_while(|pair| is_punct(&pair[0], '#')).count())
}

/// The word of `[word]` or `[word(..)]`.
pub fn annotation_word(brackets: &TokenTree) -> Option<Ident> {
    single_word(opened(&group(brackets, Delimiter::Bracket)?).get(..1)?)
}

/// Cuts `declaration = value`.
pub fn split_assignment(tokens: &Tokens) -> (&Tokens, Option<&Tokens>) {
    match outside_angles(tokens, false).find(|&index| is_punct(&tokens[index], '=')) {
        Some(index) => (&tokens[..index], Some(&tokens[index + 1..])),
        None => (tokens, None),
    }
}

/// Cuts `pattern: Type`.
pub fn split_type(tokens: &Tokens) -> (&Tokens, Option<&Tokens>) {
    match (0..tokens.len()).find(|&index| is_lone_colon(tokens, index)) {
        Some(index) => (&tokens[..index], Some(&tokens[index + 1..])),
        None => (tokens, None),
    }
}

pub fn is_lone_colon(tokens: &Tokens, index: usize) -> bool {
    let is_path = is_pair(tokens, index, [':', ':']) || (index > 0 && is_pair(tokens, index - 1, [':', ':']));
    tokens.get(index).is_some_and(|token| is_punct(token, ':')) && !is_path
}

/// How many tokens at the front are one expression, if any are.
pub fn expression_len(tokens: &Tokens) -> Option<usize> {
    let left_after = |input: ParseStream<'_>| {
        input.parse::<syn::Expr>()?;
        Ok(input.parse::<TokenStream>()?.into_iter().count())
    };
    tokens.len().checked_sub(left_after.parse2(stream(tokens)).ok()?)
}

/// Takes one expression and its comma off the front. One that does not parse runs to the next comma that is not
/// between a closure's bars.
pub fn take_expression<'t>(tokens: &mut &'t Tokens) -> &'t Tokens {
    let len = expression_len(tokens).unwrap_or_else(|| {
        let body = closure_bars(tokens).map_or(0, |(_, close)| close + 1);
        body + split_commas(&tokens[body..]).first().map_or(0, |part| part.len())
    });
    take(tokens, len.max(1))
}

/// Takes `len` tokens off the front, and a comma after them.
pub fn take<'t>(tokens: &mut &'t Tokens, len: usize) -> &'t Tokens {
    let (taken, rest) = tokens.split_at(len.min(tokens.len()));
    *tokens = if rest.first().is_some_and(|token| is_punct(token, ',')) { &rest[1..] } else { rest };
    taken
}

/// Cuts a list of expressions.
pub fn split_expressions(mut tokens: &Tokens) -> Vec<&Tokens> {
    std::iter::from_fn(|| (!tokens.is_empty()).then(|| take_expression(&mut tokens))).collect()
}

/// Where the bars are, if `tokens` start as a closure does.
pub fn closure_bars(tokens: &Tokens) -> Option<(usize, usize)> {
    let open = tokens.iter().position(|token| !is_word(token, "async") && !is_word(token, "move"))?;
    let close = open + 1 + tokens.get(open + 1..)?.iter().position(|token| is_punct(token, '|'))?;
    is_punct(&tokens[open], '|').then_some((open, close))
}

/// Adds the names in `tokens` that may be variables, those in format strings too. In a pattern, these are its bindings.
pub fn add_variables(tokens: TokenStream, names: &mut BTreeSet<String>) {
    add_words(tokens, false, names);
}

/// Within a macro's arguments Rust's syntax need not hold, so there a word before `:` may be a variable too, unless it
/// is a field of a struct.
fn add_words(tokens: TokenStream, is_in_macro: bool, names: &mut BTreeSet<String>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    for (index, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => {
                let is_call =
                    index >= 2 && is_punct(&tokens[index - 1], '!') && matches!(tokens[index - 2], TokenTree::Ident(_));
                let is_struct = index >= 1
                    && group.delimiter() == Delimiter::Brace
                    && tokens[index - 1].to_string().starts_with(char::is_uppercase);
                add_words(group.stream(), (is_in_macro && !is_struct) || is_call, names);
            }
            TokenTree::Ident(word) => {
                let after = |pair| index >= 2 && is_pair(&tokens, index - 2, pair);
                let is_member = index > 0 && is_punct(&tokens[index - 1], '.') && !after(['.', '.']);
                let is_label = !is_in_macro && tokens.get(index + 1).is_some_and(|next| is_punct(next, ':'));
                let is_label_or_path = is_label || is_pair(&tokens, index + 1, [':', ':']) || after([':', ':']);
                let name = word.to_string().trim_start_matches("r#").to_owned();
                let is_no_variable = name.starts_with(char::is_uppercase) || matches!(&*name, "_" | "mut" | "ref");
                if !(is_member || is_label_or_path || is_no_variable) {
                    names.insert(name);
                }
            }
            TokenTree::Literal(literal) => {
                let text = literal.to_string();
                let holes = text.split('{').skip(1).filter_map(|rest| rest.split('}').next());
                names.extend(
                    holes.flat_map(|hole| hole.split(|c: char| !c.is_alphanumeric() && c != '_')).map(str::to_owned),
                );
            }
            TokenTree::Punct(_) => {}
        }
    }
}

pub fn variables(tokens: TokenStream) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    add_variables(tokens, &mut names);
    names
}

/// Whether `word` is anywhere in `tokens`.
pub fn contains_word(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => contains_word(group.stream(), word),
        token => is_word(&token, word),
    })
}

/// Whether `tokens` might take a reference: by `&` or `ref`, or through a method, a macro, a closure or a future.
pub fn may_borrow(tokens: &TokenStream) -> bool {
    let tokens: Vec<TokenTree> = tokens.clone().into_iter().collect();
    (0..tokens.len()).any(|index| match &tokens[index..] {
        [TokenTree::Group(group), ..] => may_borrow(&group.stream()),
        // As in `bits & 7`.
        [_, TokenTree::Literal(_), ..] => false,
        [dot, TokenTree::Ident(_), next, ..] if is_punct(dot, '.') => {
            group(next, Delimiter::Parenthesis).is_some() || is_punct(next, ':')
        }
        [bang, TokenTree::Group(_), ..] if is_punct(bang, '!') => true,
        [token, ..] => is_punct(token, '&') || is_punct(token, '|') || is_word(token, "ref") || is_word(token, "async"),
        [] => false,
    })
}
