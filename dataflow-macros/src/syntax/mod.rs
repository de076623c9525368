//! From tokens to a syntax tree.
//!
//! The user's Rust stays as raw tokens with their own spans. It need not even parse: half-typed code must reach the
//! editor as it is.

mod annotation;
mod arms;
mod body;
mod control_flow;
mod extent;
mod fragments;
mod function;
mod migration;
pub mod pattern;
mod several;
mod stage;
pub mod tokens;

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};

pub use annotation::{Annotations, Partitioner, Variable};
pub use arms::Route;
pub use body::Projection;
pub use extent::Extent;
pub use function::Function;
pub use migration::{Conversion, Migration};
pub use stage::{Call, Shared, Stage, StageBody};

use crate::errors::{Errors, Reported, Result, bail};
use tokens::{Tokens, group, is_punct, is_word, split_commas, stream};

pub struct Job {
    pub annotations: Annotations,
    pub statements: Vec<Statement>,
    /// What is to be evaluated once under these names: each [`Shared`], and functions that are neither closures nor paths.
    pub hoisted: Vec<(Ident, TokenStream)>,
}

pub struct Statement {
    pub name: Option<Ident>,
    pub record_type: Option<TokenStream>,
    pub pipeline: Result<Pipeline>,
    pub tokens: TokenStream,
}

pub struct Pipeline {
    /// Those before the head.
    pub annotations: Annotations,
    pub head: Head,
    /// The head as it was written. A name that is no stream's is a Rust expression after all.
    pub head_tokens: TokenStream,
    /// Those before a mistake are kept.
    pub stages: Vec<Result<Stage>>,
    /// All of it but the annotations before its head.
    pub place: Extent,
}

pub enum Head {
    Expression,
    Name(Ident),
    Tag(Ident, Ident),
    Select(Ident, Vec<Ident>),
    Union(Ident, Vec<Pipeline>),
    Connect(Ident, Vec<Pipeline>),
}

impl Head {
    /// The word that is a stream's name, if it is any's.
    pub fn word(&self) -> Option<&Ident> {
        match self {
            Self::Name(word) | Self::Tag(word, _) | Self::Select(word, _) => Some(word),
            _ => None,
        }
    }
}

struct Parser<'e> {
    errors: &'e mut Errors,
    hoisted: Vec<(Ident, TokenStream)>,
}

pub fn parse(input: TokenStream, errors: &mut Errors) -> Job {
    let input = tokens::open(fragments::parenthesize(input));
    let mut parser = Parser { errors, hoisted: Vec::new() };
    let (annotations, rest) = parser.job_annotations(&input);
    let statements = rest.split(|token| is_punct(token, ';')).flat_map(|tokens| parser.statements(tokens)).collect();
    Job { annotations, statements, hoisted: parser.hoisted }
}

impl Parser<'_> {
    /// What is between two `;`s: one statement, unless a `let` shows that a `;` is missing.
    fn statements(&mut self, tokens: &Tokens) -> Vec<Statement> {
        if let Some((refused, rest)) = self.control_flow(tokens) {
            return [refused].into_iter().chain(self.statements(rest)).collect();
        }
        let mut pieces = tokens.chunk_by(|before, next| !is_word(next, "let") || is_word(before, "if")).peekable();
        let mut statements = Vec::new();
        while let Some(piece) = pieces.next() {
            match (piece, pieces.peek()) {
                ([hash, ..], Some(_)) if is_punct(hash, '#') && piece.chunks(2).all(|pair| is_punct(&pair[0], '#')) => {
                    self.before_let(piece);
                    continue;
                }
                ([.., last], Some(_)) => _ = self.errors.add(last, "expected `;` after this, to end the pipeline"),
                _ => {}
            }
            statements.push(self.statement(piece));
        }
        statements
    }

    /// Of the annotations, only a doc comment may stand before a `let`.
    fn before_let(&mut self, tokens: &Tokens) {
        if let (Ok(annotations), _) = self.annotations(tokens)
            && let Some(word) = annotations.any_word()
        {
            self.errors.add(word, format!("`#[{word}]` goes after the `=`, before the source or stage that it is for"));
        }
    }

    fn statement(&mut self, tokens: &Tokens) -> Statement {
        let unnamed = |pipeline| Statement { name: None, record_type: None, pipeline, tokens: stream(tokens) };
        let [keyword, rest @ ..] = tokens else { return unnamed(Err(Reported)) };
        if !is_word(keyword, "let") {
            return unnamed(self.pipeline(tokens, keyword));
        }
        let (declaration, value) = tokens::split_assignment(rest);
        let (declaration, record_type) = tokens::split_type(declaration);
        match (tokens::opened(declaration).as_slice(), value) {
            ([TokenTree::Ident(name)], Some(value)) if name != "_" => Statement {
                name: Some(name.clone()),
                record_type: record_type.map(stream),
                ..unnamed(self.pipeline(value, &rest[rest.len() - value.len() - 1]))
            },
            _ => {
                let guilty = stream(&tokens[..=declaration.len()]);
                unnamed(Err(self.errors.add(guilty, "expected `let NAME = pipeline;`, which names one stream")))
            }
        }
    }

    /// `before` is what to point at if there are no tokens.
    fn pipeline(&mut self, tokens: &Tokens, before: &TokenTree) -> Result<Pipeline> {
        let mut parts = tokens::split_arrows(tokens).into_iter();
        let (first, _) = parts.next().unwrap_or_default();
        let (annotations, head_tokens) = self.annotations(first);
        if head_tokens.is_empty() {
            let guilty = tokens.get(first.len().saturating_sub(1)).unwrap_or(before);
            bail!(self, guilty, "expected a source or the name of a stream, to start the pipeline");
        }
        self.no_use(head_tokens)?;
        let head = self.head(&tokens::opened(head_tokens))?;
        if let Head::Expression = head {
            self.lone_expression(head_tokens)?;
        }
        let stages = parts.map(|(stage, arrow)| self.stage(stage, arrow)).collect();
        let place = Extent::of(&stream(&tokens[first.len() - head_tokens.len()..]));
        Ok(Pipeline { annotations: annotations?, head, head_tokens: stream(head_tokens), stages, place })
    }

    /// A `use` that is still here is malformed, or is what `reuse` leaves for one that it has refused.
    fn no_use(&mut self, tokens: &Tokens) -> Result<()> {
        match tokens {
            [keyword, mark, rest @ ..] if is_word(keyword, "use") && is_punct(mark, '@') => {
                let message = rest.get(..1).and_then(|first| syn::parse2::<syn::LitStr>(stream(first)).ok());
                Err(message.map_or(Reported, |message| self.errors.add(&message, message.value())))
            }
            [keyword, ..] if is_word(keyword, "use") => {
                bail!(self, stream(tokens), "a run from `stages!` is used as `use name(arguments)`, with parentheses")
            }
            _ => Ok(()),
        }
    }

    /// Refuses tokens after a source's or a sink's expression, which rustc would take for one more piece of it.
    fn lone_expression(&mut self, tokens: &Tokens) -> Result<()> {
        self.nothing_more(&tokens[tokens::expression_len(tokens).unwrap_or(tokens.len())..])
    }

    /// Refuses `rest`, which follows a whole stage, unless it is empty.
    fn nothing_more(&mut self, rest: &Tokens) -> Result<()> {
        match rest {
            [] => Ok(()),
            [dot, ..] if is_punct(dot, '.') => bail!(self, dot, "stages are joined by `->`, not by `.`"),
            _ if tokens::is_pair(rest, 0, ['=', '>']) => {
                bail!(self, stream(&rest[..2]), "stages are joined by `->`, not by `=>`")
            }
            [next, ..] => bail!(self, next, "expected `->` before this, or a `;` to end the pipeline before it"),
        }
    }

    fn head(&mut self, tokens: &Tokens) -> Result<Head> {
        use TokenTree::Ident as Word;
        Ok(match tokens {
            [Word(name)] => Head::Name(name.clone()),
            [Word(name), dot, Word(tag)] if is_punct(dot, '.') => Head::Tag(name.clone(), tag.clone()),
            [Word(name), dot, select, tags] if is_punct(dot, '.') && is_word(select, "select") => {
                let names = group(tags, Delimiter::Parenthesis).and_then(|tags| {
                    split_commas(&tags).into_iter().map(tokens::single_word).collect::<Option<Vec<Ident>>>()
                });
                names.map_or(Head::Expression, |names| Head::Select(name.clone(), names))
            }
            [Word(word), arguments] if word == "union" || word == "connect" => {
                let Some(inputs) = group(arguments, Delimiter::Parenthesis) else { return Ok(Head::Expression) };
                let inputs: Vec<_> =
                    split_commas(&inputs).into_iter().map(|input| self.pipeline(input, arguments)).collect();
                let inputs = inputs.into_iter().collect::<Result<_>>()?;
                if word == "union" { Head::Union(word.clone(), inputs) } else { Head::Connect(word.clone(), inputs) }
            }
            _ => Head::Expression,
        })
    }
}
