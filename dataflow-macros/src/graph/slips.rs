//! A source or a sink is any Rust expression, so a slip for one of our words looks like one. This tells them apart.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::quote_spanned;

use super::Node;
use super::statements::Builder;
use crate::errors::{Errors, Result, bail, nearest, plain};
use crate::syntax::tokens::{self, called_word, is_punct};
use crate::syntax::{Annotations, Head, Pipeline, StageBody};
use crate::table::{self, ANNOTATIONS, FLINK_WORDS, Kind, PARTITIONERS};

/// Where a stage that is no word of the language stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    /// Where a sink may.
    End,
    /// Last, but where a stream is wanted.
    Last,
    Middle,
}

/// The word `union` or `connect`, if `expression` calls one that is much like it.
pub(super) fn meant_merge(expression: &TokenStream) -> Option<&'static str> {
    nearest(&called_word(expression)?.to_string(), ["union", "connect"])
}

/// What to write for one of Flink's words, or for an annotation that was taken for a stage.
fn translation(word: &Ident) -> Option<String> {
    let word = plain(&word.to_string());
    let flink = FLINK_WORDS.iter().find(|(names, _)| names.iter().any(|name| plain(name) == word));
    let partitioner = PARTITIONERS.iter().find(|(name, _)| *name == word).map(|(name, _)| format!("#[{name}]"));
    let annotation = ANNOTATIONS.iter().find(|(name, _)| plain(name) == word).map(|&(_, usage)| usage.to_owned());
    let annotation = partitioner.or(annotation).map(|usage| format!("`{usage}` before a stage, with no `->` between"));
    flink.map(|&(_, ours)| ours.to_owned()).or(annotation)
}

/// Whether `word` is spelled as Java would, and so is hardly a function of the user's.
fn is_camel_case(word: &Ident) -> bool {
    let word = word.to_string();
    word.starts_with(char::is_lowercase) && word.contains(char::is_uppercase)
}

impl Builder<'_> {
    pub(super) fn refuse_false_source(&mut self, expression: &TokenStream) -> Result<()> {
        if let [TokenTree::Ident(name), dot, TokenTree::Ident(method), ..] = &*tokens::open(expression.clone())
            && is_punct(dot, '.')
            && self.names.find(name).is_some()
        {
            if method == "select" {
                bail!(self, method, "`select` takes the names of tags, without quotes: `{name}.select(a, b)`");
            }
            if nearest(&method.to_string(), table::words()).is_some() || translation(method).is_some() {
                bail!(self, dot, "stages are joined by `->`, not by `.`");
            }
        }
        let Some(word) = called_word(expression) else { return Ok(()) };
        if table::operator(&word.to_string()).is_some_and(|operator| !operator.is_pattern()) {
            bail!(self, &word, "`{word}` needs records to work on; put a source or a stream and `->` before it");
        }
        if let Some(ours) = translation(&word).filter(|_| is_camel_case(&word)) {
            bail!(self, &word, "there is no `{word}`; write {ours}");
        }
        if let Some(merge) = meant_merge(expression).filter(|_| self.names.any_in(expression)) {
            bail!(self, &word, "unknown word `{word}`; did you mean `{merge}`?");
        }
        Ok(())
    }
}

/// Judges the stages that are no words of the language. It needs no graph, so a run's are judged before it is used.
pub struct Slips<'e> {
    pub errors: &'e mut Errors,
}

impl Slips<'_> {
    /// Notes those in a run. `stand_in` is the word in the place of what only a `use` can fill in.
    pub fn in_run(&mut self, pipeline: &Pipeline, stand_in: &str) {
        if let Head::Union(_, inputs) | Head::Connect(_, inputs) = &pipeline.head {
            inputs.iter().for_each(|input| self.in_run(input, stand_in));
        }
        let mut follows_window = false;
        for (index, stage) in pipeline.stages.iter().enumerate() {
            let standing = match index + 1 == pipeline.stages.len() {
                true if follows_window => Standing::Last,
                true => Standing::End,
                false => Standing::Middle,
            };
            follows_window = false;
            match stage.as_ref().map(|stage| &stage.body) {
                Ok(StageBody::Call(call)) => {
                    call.body.iter().for_each(|body| self.in_run(body, stand_in));
                    follows_window = matches!(call.operator.kind, Kind::Window { .. });
                }
                Ok(StageBody::Expression(expression))
                    if called_word(expression).is_none_or(|word| word != stand_in) =>
                {
                    _ = self.sink(expression.clone(), standing);
                }
                _ => {}
            }
        }
    }

    /// The node of a stage that is no word of the language.
    pub(super) fn sink(&mut self, expression: TokenStream, standing: Standing) -> Result<Node> {
        let mut node = Node::of_expression(Kind::Sink, expression.clone(), Annotations::default());
        let braces = tokens::open(expression.clone()).get(1).and_then(|braces| tokens::group(braces, Delimiter::Brace));
        let has_arms = braces.is_some_and(|arms| (0..arms.len()).any(|at| tokens::is_pair(&arms, at, ['=', '>'])));
        if let Some(word) = called_word(&expression) {
            if word == "union" || word == "connect" {
                bail!(
                    self,
                    &word,
                    "`{word}` starts a pipeline, with all its inputs as arguments: `{word}(a, b) -> ..`"
                );
            }
            let is_no_sink = has_arms || standing != Standing::End || is_camel_case(&word);
            match (translation(&word), nearest(&word.to_string(), table::words())) {
                (Some(ours), _) if is_no_sink => bail!(self, &word, "there is no operator `{word}`; write {ours}"),
                // Only a `pattern` with no arms is spelled as an operator and is none.
                (_, Some(near))
                    if let Some(operator) = table::operator(near).filter(|_| word == near && is_no_sink) =>
                {
                    bail!(self, &word, "`{word}` is written `{}`", operator.usage)
                }
                (_, Some(near)) if word == near => {}
                (_, Some(near)) if is_no_sink => {
                    bail!(self, &word, "unknown operator `{word}`; did you mean `{near}`?")
                }
                // A function of the user's may make a sink. If there is none, rustc suggests this word.
                (_, Some(near)) => {
                    let near = Ident::new(near, node.span);
                    node.expression =
                        quote_spanned!(node.span=> { #[allow(unused_imports)] use __df::words::#near; #expression });
                }
                _ => {}
            }
        }
        if has_arms || standing == Standing::Middle {
            bail!(
                self,
                expression,
                "`{}` is none of the operators in `dataflow::words`, and a sink must come last; to give records to a \
                 sink and to a stage, name their stream with `let` and read it twice. A run from `stages!` has `use` \
                 before it",
                node.label
            );
        }
        Ok(node)
    }
}
