//! `#[..]` before a stage or an input, and `#![..]` before a job.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

use super::pattern::Skip;
use super::tokens::{self, Tokens, group, is_punct, stream};
use super::{Function, Migration, Parser};
use crate::errors::{Reported, Result, bail, suggest};
use crate::table::{ANNOTATIONS, JOB_ANNOTATIONS, PARTITIONERS};

#[derive(Clone, Default)]
pub struct Annotations {
    /// The word of each, to check that they suit what they stand before.
    pub words: Vec<Ident>,
    pub partitioner: Option<Partitioner>,
    pub parallelism: Option<Given>,
    pub name: Option<Given>,
    pub when: Option<Given>,
    pub ttl: Option<Given>,
    pub queryable: Option<Given>,
    pub idle_after: Option<Given>,
    pub advance_after: Option<Given>,
    pub allowed_lateness: Option<Given>,
    pub skip: Option<Skip>,
    pub sides: Vec<Variable>,
    pub state: Vec<Variable>,
    pub migrations: Vec<Migration>,
    pub broadcast_state: Vec<Variable>,
    pub locals: Vec<Variable>,
    /// The record types that runs of stages which start here have declared.
    pub takes: Vec<TokenStream>,
}

/// The expression in an annotation.
pub type Given = TokenStream;

#[derive(Clone)]
pub struct Partitioner {
    pub word: Ident,
    /// Its name in the runtime.
    pub variant: &'static str,
    pub function: Option<Function>,
}

/// `name: Type = init`. A side output has no `init`, and nor has a `#[state]` that is stored by entry.
#[derive(Clone)]
pub struct Variable {
    pub name: Ident,
    pub ty: Option<TokenStream>,
    pub init: TokenStream,
}

impl Variable {
    /// Of a `#[state]`, whether it is a `ListState` or a `MapState`.
    pub fn is_by_entry(&self) -> bool {
        self.init.is_empty()
    }
}

/// Goes by the spelling of the type, so that any other variable that lacks its initial value gets a plain error.
fn declares_by_entry(declaration: &Tokens) -> bool {
    let (_, Some(ty)) = tokens::split_type(declaration) else { return false };
    let is_named = |token: &TokenTree| ["ListState", "MapState"].iter().any(|name| tokens::is_word(token, name));
    tokens::split_assignment(declaration).1.is_none()
        && tokens::opened(ty).iter().take_while(|token| !is_punct(token, '<')).any(is_named)
}

impl Annotations {
    pub fn find(&self, word: &str) -> Option<&Ident> {
        self.words.iter().find(|known| *known == word)
    }

    /// The word of one of them, if there are any.
    pub fn any_word(&self) -> Option<&Ident> {
        self.words.first().or(self.partitioner.as_ref().map(|partitioner| &partitioner.word))
    }

    /// The number in `#[parallelism(4)]`, if it is a plain one.
    pub fn literal_parallelism(&self) -> Option<usize> {
        syn::parse2::<syn::LitInt>(stream(&tokens::open(self.parallelism.clone()?))).ok()?.base10_parse().ok()
    }

    /// The names that the stage's functions see.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.sides.iter().chain(&self.state).chain(&self.broadcast_state).chain(&self.locals)
    }
}

impl Parser<'_> {
    pub(super) fn job_annotations<'t>(&mut self, mut tokens: &'t Tokens) -> (Annotations, &'t Tokens) {
        let mut annotations = Annotations::default();
        while let [hash, bang, brackets, rest @ ..] = tokens
            && is_punct(hash, '#')
            && is_punct(bang, '!')
        {
            let _ = self.annotation(brackets, JOB_ANNOTATIONS, &[], &mut annotations);
            tokens = rest;
        }
        (annotations, tokens)
    }

    /// The annotations at the front of `tokens`, and the rest.
    pub(super) fn annotations<'t>(&mut self, mut tokens: &'t Tokens) -> (Result<Annotations>, &'t Tokens) {
        let (mut annotations, mut outcome) = (Annotations::default(), Ok(()));
        while let [hash, brackets, rest @ ..] = tokens
            && is_punct(hash, '#')
        {
            if is_punct(brackets, '!') {
                let message = "an annotation of the whole job goes at its top, before the first pipeline";
                self.errors.add(stream(&tokens[..tokens.len().min(3)]), message);
                tokens = rest.get(1..).unwrap_or_default();
                continue;
            }
            outcome = outcome.and(self.annotation(brackets, ANNOTATIONS, PARTITIONERS, &mut annotations));
            tokens = rest;
        }
        (outcome.map(|()| annotations), tokens)
    }

    fn annotation(
        &mut self,
        brackets: &TokenTree,
        known: &[(&'static str, &'static str)],
        partitioners: &[(&'static str, &'static str)],
        into: &mut Annotations,
    ) -> Result<()> {
        let inside = tokens::opened(&group(brackets, Delimiter::Bracket).unwrap_or_default());
        let Some((TokenTree::Ident(word), rest)) = inside.split_first() else {
            bail!(self, brackets, "expected an annotation, such as `#[parallelism(4)]`");
        };
        if word == "doc" {
            return Ok(());
        }
        // Only `reuse` writes this one.
        if let (true, [TokenTree::Group(record)]) = (word == "use", rest) {
            into.takes.push(record.stream());
            return Ok(());
        }
        if let Some((_, variant)) = partitioners.iter().find(|(name, _)| word == name) {
            if !rest.is_empty() {
                bail!(self, stream(rest), "`#[{word}]` takes no arguments");
            }
            return self.partitioner(Partitioner { word: word.clone(), variant, function: None }, into);
        }
        let Some(&(name, usage)) = known.iter().find(|(name, _)| word == name) else {
            if word == "skipPastLastEvent" || word == "skip_past_last_event" {
                bail!(self, word, "unknown annotation `{word}`; write `#[skip_past_match]`");
            }
            let hint =
                suggest(&word.to_string(), "annotations", partitioners.iter().chain(known).map(|(name, _)| *name));
            bail!(self, word, "unknown annotation `{word}`; {hint}");
        };
        let argument = match rest {
            [] if !usage.contains('(') => Vec::new(),
            [parentheses] if usage.contains('(') => group(parentheses, Delimiter::Parenthesis)
                .filter(|inside| !inside.is_empty())
                .ok_or_else(|| self.misuse(&inside, usage))?,
            _ => return Err(self.misuse(&inside, usage)),
        };
        if name == "partition_custom" {
            let function = Some(self.function(tokens::take_expression(&mut argument.as_slice()), 2, usage)?);
            return self.partitioner(Partitioner { word: word.clone(), variant: "Custom", function }, into);
        }
        let is_list = matches!(name, "side" | "state" | "migrate" | "broadcast_state" | "local");
        if into.find(name).is_some() && !is_list {
            bail!(self, word, "`{word}` is given twice here; keep one");
        }
        into.words.push(word.clone());
        if name == "migrate" {
            into.migrations.extend(self.migrations(&argument, usage)?);
            return Ok(());
        }
        if is_list {
            return self.variables(name, &argument, usage, into);
        }
        if name.starts_with("skip_") {
            let step = tokens::single_word(&argument);
            if step.is_none() && !argument.is_empty() {
                return Err(self.misuse(&inside, usage));
            }
            if let Some(Skip { word: earlier, .. }) = into.skip.replace(Skip { word: word.clone(), step }) {
                bail!(self, word, "`#[{earlier}]` and `#[{word}]` both say what a match skips; keep one");
            }
        }
        let slot = match name {
            "parallelism" => &mut into.parallelism,
            "name" => &mut into.name,
            "when" => &mut into.when,
            "ttl" => &mut into.ttl,
            "queryable" => &mut into.queryable,
            "idle_after" => &mut into.idle_after,
            "advance_after" => &mut into.advance_after,
            "allowed_lateness" => &mut into.allowed_lateness,
            _ => return Ok(()),
        };
        *slot = Some(stream(&argument));
        if name == "parallelism" && into.literal_parallelism() == Some(0) {
            bail!(self, stream(&argument), "a parallelism of 0 would run nothing; it must be at least 1");
        }
        Ok(())
    }

    pub(super) fn misuse(&mut self, guilty: &Tokens, usage: &str) -> Reported {
        self.errors.add(stream(guilty), format!("this annotation is written `{usage}`"))
    }

    fn partitioner(&mut self, partitioner: Partitioner, into: &mut Annotations) -> Result<()> {
        if let Some(earlier) = &into.partitioner {
            return Err(self.errors.add(&partitioner.word, partitioner.clash_with(&earlier.word)));
        }
        into.partitioner = Some(partitioner);
        Ok(())
    }

    fn variables(&mut self, list: &str, mut tokens: &Tokens, usage: &str, into: &mut Annotations) -> Result<()> {
        while !tokens.is_empty() {
            let len = tokens::split_parameters(tokens).first().map_or(0, |first| first.len());
            let (declaration, init) = if list == "side" || (list == "state" && declares_by_entry(&tokens[..len])) {
                (tokens::take(&mut tokens, len), TokenStream::new())
            } else {
                let (declaration, Some(mut rest @ [_, ..])) = tokens::split_assignment(tokens) else {
                    return Err(self.misuse(tokens, usage));
                };
                let init = stream(tokens::take_expression(&mut rest));
                tokens = rest;
                (declaration, init)
            };
            let (name, ty) = tokens::split_type(declaration);
            let name = tokens::single_word(name).ok_or_else(|| self.misuse(declaration, usage))?;
            if into.variables().any(|known| known.name == name) {
                bail!(self, &name, "`{name}` is declared twice for this stage; rename one");
            }
            let variables = match list {
                "side" => &mut into.sides,
                "state" => &mut into.state,
                "broadcast_state" => &mut into.broadcast_state,
                _ => &mut into.locals,
            };
            variables.push(Variable { name, ty: ty.map(stream), init });
        }
        Ok(())
    }
}

impl Partitioner {
    pub fn clash_with(&self, other: &Ident) -> String {
        let word = &self.word;
        format!("`#[{other}]` and `#[{word}]` are both on this edge, but records can take only one route; remove one")
    }
}
