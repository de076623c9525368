//! Statements and the heads of pipelines: what each name stands for, and that every stream is read.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};

use super::stages::expression_label;
use super::{Edge, Facts, Graph, Input, Key, Node, NodeId, Stream, StreamId};
use crate::errors::{Errors, Reported, Result, list, nearest, suggest};
use crate::syntax::tokens::{self, contains_word, first_span};
use crate::syntax::{Annotations, Head, Pipeline, Statement};
use crate::table::{self, Kind};

/// What a pipeline has come to so far.
#[derive(Clone)]
pub(super) enum Value {
    Stream(Input),
    /// The word `connect`, its inputs, and the one that is `#[first]`.
    Connected(Ident, Vec<Input>, Option<(usize, Ident)>),
    Split(NodeId),
    /// It has ended in this sink.
    Sunk(NodeId),
}

struct Named {
    name: Ident,
    value: Result<Value>,
    is_read: bool,
    /// The tags and side outputs of its statement.
    tags: Vec<Tag>,
}

struct Tag {
    name: Ident,
    stream: StreamId,
    is_read: bool,
}

pub(super) struct Builder<'e> {
    pub graph: Graph,
    pub errors: &'e mut Errors,
    /// The name of the statement at hand.
    pub statement: Option<Ident>,
    names: Vec<Named>,
    /// Sources that are a lone word close to a stream's name: the word, that name, and the source.
    suspects: Vec<(Ident, usize, NodeId)>,
}

impl<'e> Builder<'e> {
    pub fn new(graph: Graph, errors: &'e mut Errors) -> Self {
        Self { graph, errors, statement: None, names: Vec::new(), suspects: Vec::new() }
    }

    pub fn statements(mut self, statements: Vec<Statement>) -> Graph {
        if statements.is_empty() && self.errors.is_empty() {
            self.errors.add(TokenStream::new(), "a job needs a pipeline, such as `range(0..10) -> print();`");
        }
        statements.into_iter().for_each(|statement| self.statement(statement));
        self.check_reads();
        self.graph
    }

    fn statement(&mut self, Statement { name, record_type, pipeline, tokens }: Statement) {
        self.statement.clone_from(&name);
        let first_stream = self.graph.streams.len();
        let last_tokens =
            tokens::split_arrows(&tokens::open(tokens.clone())).last().map(|(last, _)| tokens::stream(last));
        let value = pipeline.and_then(|pipeline| self.pipeline(pipeline, false)).map(|(value, _)| value);
        let tags =
            self.graph.streams.iter().enumerate().skip(first_stream).filter(|(_, stream)| stream.selects.is_empty());
        let tags = tags.filter_map(|(stream, found)| Some(Tag { name: found.tag.clone()?, stream, is_read: false }));
        let tags: Vec<Tag> = tags.collect();
        let value = value.and_then(|value| self.conclude(value, &tags, record_type, last_tokens.unwrap_or_default()));
        if value.is_err() {
            // Whatever a broken statement mentions may have been read by it.
            for named in self.names.iter_mut().filter(|named| contains_word(tokens.clone(), &named.name.to_string())) {
                named.excuse();
            }
        }
        if let Some(name) = name {
            let is_read = matches!(value, Ok(Value::Split(_) | Value::Sunk(_)));
            self.names.push(Named { name, value, is_read, tags });
        }
    }

    /// Checks that a statement ends as its having a name, or none, requires.
    fn conclude(
        &mut self,
        value: Value,
        tags: &[Tag],
        record_type: Option<TokenStream>,
        last: TokenStream,
    ) -> Result<Value> {
        if let Some((tag, _)) = tags
            .iter()
            .enumerate()
            .find_map(|(at, tag)| tags[..at].iter().find(|other| other.name == tag.name).map(|other| (tag, other)))
        {
            return Err(self
                .errors
                .add(&tag.name, format!("this statement has two outputs named `{}`; rename one", tag.name)));
        }
        let sink = if let Value::Sunk(sink) = value { Some(&self.graph.nodes[sink]) } else { None };
        let collects = sink.is_some_and(|sink| sink.kind == Kind::Collect);
        let refusal = match (&self.statement, &value, tags.first()) {
            (None, Value::Connected(word, ..), _) => return Err(self.lone_connect(word)),
            (None, Value::Stream(_), _) => {
                "this pipeline has no sink, so its records go nowhere; end it with one such as `-> print()`, name it with \
                 `let`, or drop its records with `-> discard()`".to_owned()
            }
            (None, _, Some(Tag { name, .. })) => {
                let message = format!("nothing can read `{name}`; start this statement with `let NAME =` and read `NAME.{name}`, if only with `-> discard()`");
                return Err(self.errors.add(name, message));
            }
            (None, _, None) if collects => "`collect()` needs a name for its result: write `let NAME = .. -> collect();`".to_owned(),
            (Some(name), Value::Sunk(_), None) if !collects => {
                format!("`let {name}` names a stream, but this sink gives none; remove the `let`, or end in `collect()`")
            }
            (Some(name), _, _) if collects && self.graph.nodes.iter().filter(|node| node.kind == Kind::Collect && node.statement.as_ref() == Some(name)).count() > 1 => {
                return Err(self.errors.add(name, format!("two `collect()`s are named `{name}`; rename one")));
            }
            _ => {
                self.ascribe(&value, record_type);
                return Ok(value);
            }
        };
        Err(self.errors.add(last, refusal))
    }

    fn ascribe(&mut self, value: &Value, record_type: Option<TokenStream>) {
        let edges = match value {
            Value::Stream(input) => input.edges.clone(),
            Value::Split(node) | Value::Sunk(node) => self.graph.nodes[*node].edges().cloned().collect(),
            Value::Connected(..) => Vec::new(),
        };
        edges.iter().for_each(|edge| self.graph.streams[edge.stream].types.extend(record_type.clone()));
    }

    pub fn lone_connect(&mut self, word: &Ident) -> Reported {
        let stages =
            list(table::OPERATORS.iter().filter(|operator| operator.needs_two_inputs()).map(|operator| operator.word));
        let message = format!(
            "`connect` must be followed by a stage that takes two inputs: one of {stages}; streams of one type merge with `union`"
        );
        self.errors.add(word, message)
    }

    /// The value of a pipeline, and for an input of `union` or `connect`, its `#[first]`.
    fn pipeline(&mut self, pipeline: Pipeline, is_input: bool) -> Result<(Value, Option<Ident>)> {
        let Pipeline { mut annotations, head, head_tokens, stages } = pipeline;
        let (partitioner, first) = (annotations.partitioner.take(), annotations.find("first").cloned());
        annotations.words.retain(|word| word != "first" || !is_input);
        if let Some(partitioner) = partitioner.as_ref().filter(|_| !is_input) {
            let message =
                format!("`#[{}]` goes before the stage that the records are to reach, after a `->`", partitioner.word);
            return Err(self.errors.add(&partitioner.word, message));
        }
        let value = self.head(head, head_tokens, annotations)?;
        let mut value = self.stages(value, stages, is_input)?;
        if let (Value::Stream(input), Some(partitioner)) = (&mut value, partitioner) {
            self.partition(input, &partitioner)?;
        }
        Ok((value, first))
    }

    fn head(&mut self, head: Head, tokens: TokenStream, annotations: Annotations) -> Result<Value> {
        let named = match &head {
            Head::Name(name) | Head::Tag(name, _) | Head::Select(name, _) => {
                self.names.iter().rposition(|named| named.name == *name)
            }
            _ => None,
        };
        if let Some(word) =
            annotations.words.first().filter(|_| named.is_some() || matches!(head, Head::Union(..) | Head::Connect(..)))
        {
            let place =
                if word == "first" { "an input of `connect`" } else { "the source, operator or sink that it is for" };
            return Err(self.errors.add(word, format!("`#[{word}]` goes before {place}")));
        }
        match (head, named) {
            (Head::Name(name), Some(named)) => self.read(named, &name),
            (Head::Tag(_, tag), Some(named)) => {
                self.tag(named, &tag).map(|stream| Value::Stream(self.input(stream, tag.span(), tokens)))
            }
            (Head::Select(_, tags), Some(named)) => self.select(named, &tags, tokens),
            (Head::Union(word, inputs), _) => self.union(&word, inputs, tokens),
            (Head::Connect(word, inputs), _) => self.connect(word, inputs),
            (head, _) => self.source(&head, tokens, annotations),
        }
    }

    fn source(&mut self, head: &Head, mut expression: TokenStream, annotations: Annotations) -> Result<Value> {
        let (tokens, span) = (expression.clone(), first_span(&expression));
        if let [TokenTree::Ident(word), TokenTree::Group(_)] = tokens::open(expression.clone()).as_slice() {
            if table::operator(&word.to_string()).is_some() {
                return Err(self.errors.add(
                    word,
                    format!("`{word}` needs records to work on; put a source or a stream and `->` before it"),
                ));
            }
            if let Some(known) = nearest(&word.to_string(), ["union", "connect"]) {
                let known = Ident::new(known, word.span());
                expression = quote!({ #[allow(unused_imports)] use __df::words::#known; #expression });
                // Its arguments may be the streams that it was meant to read.
                self.names
                    .iter_mut()
                    .filter(|named| contains_word(tokens.clone(), &named.name.to_string()))
                    .for_each(Named::excuse);
            }
        }
        if let Head::Name(word) | Head::Tag(word, _) | Head::Select(word, _) = head {
            let near = nearest(&word.to_string(), self.names.iter().map(|named| named.name.to_string()));
            if let Some(near) = near.and_then(|near| self.names.iter().rposition(|named| named.name == near)) {
                // A variable of the user's may hold a source. If none does, rustc suggests this one.
                let name = &self.names[near].name;
                expression =
                    quote!({ #[allow(unused_variables, non_snake_case)] let #name = __df::Stream; #expression });
                self.suspects.push((word.clone(), near, self.graph.nodes.len()));
            }
        }
        let node =
            Node { expression, ..Node::new(Kind::Source, expression_label(&tokens), span, annotations, Vec::new()) };
        let Value::Stream(input) = self.add(node)? else { return Err(Reported) };
        Ok(Value::Stream(Input { tokens, ..input }))
    }

    fn read(&mut self, named: usize, name: &Ident) -> Result<Value> {
        self.names[named].is_read = true;
        let reread = |input: &Input| Input {
            edges: input.edges.iter().map(|edge| Edge { read: name.span(), ..edge.clone() }).collect(),
            tokens: name.to_token_stream(),
            ..input.clone()
        };
        match &self.names[named].value.clone()? {
            Value::Stream(input) => Ok(Value::Stream(reread(input))),
            Value::Connected(_, inputs, first) => {
                Ok(Value::Connected(name.clone(), inputs.iter().map(reread).collect(), first.clone()))
            }
            Value::Split(_) => {
                let tags = list(self.names[named].tags.iter().map(|tag| format!("{name}.{}", tag.name)));
                Err(self.errors.add(name, format!("`{name}` is a split, which is read only through its tags: {tags}")))
            }
            Value::Sunk(_) => Err(self.errors.add(
                name,
                format!("`{name}` ends in a sink, so it has no records to read; name the stream before that sink"),
            )),
        }
    }

    fn tag(&mut self, named: usize, tag: &Ident) -> Result<StreamId> {
        let Named { name, value, tags, .. } = &mut self.names[named];
        value.as_ref().map_err(|reported| *reported)?;
        if let Some(found) = tags.iter_mut().find(|known| known.name == *tag) {
            found.is_read = true;
            return Ok(found.stream);
        }
        let hint = if tags.is_empty() {
            "tags come from a `split` or a `#[side(..)]` in the statement that has the name".to_owned()
        } else {
            suggest(&tag.to_string(), "tags", tags.iter().map(|tag| tag.name.to_string()))
        };
        Err(self.errors.add(tag, format!("`{name}` has no tag `{tag}`; {hint}")))
    }

    fn select(&mut self, named: usize, tags: &[Ident], tokens: TokenStream) -> Result<Value> {
        let mut selects: Vec<(StreamId, Span)> = Vec::new();
        for tag in tags {
            let stream = self.tag(named, tag)?;
            if selects.iter().any(|&(known, _)| known == stream) {
                return Err(self.errors.add(
                    tag,
                    format!(
                        "`{tag}` is selected twice, but `select` gives each record once; for two copies use `union`"
                    ),
                ));
            }
            selects.push((stream, tag.span()));
        }
        let Some(&(first, span)) = selects.first() else {
            return Err(self.errors.add(tokens, "`select` needs at least one tag"));
        };
        if selects.len() == 1 {
            return Ok(Value::Stream(self.input(first, span, tokens)));
        }
        let node = self.graph.streams[first].node;
        let is_tag = |&(stream, _): &(StreamId, Span)| {
            self.graph.streams[stream].node == node && self.graph.nodes[node].kind == Kind::Split
        };
        if !selects.iter().all(is_tag) || !self.graph.nodes[node].annotations.sides.is_empty() {
            return Err(self
                .errors
                .add(tokens, "`select` is for the tags of a `split`; merge side outputs with `union`"));
        }
        let facts = self.graph.streams[first].facts;
        self.graph.nodes[node].tagged.push(self.graph.streams.len());
        self.graph.streams.push(Stream { node, tag: None, selects, types: Vec::new(), facts, key: None });
        Ok(Value::Stream(self.input(self.graph.streams.len() - 1, span, tokens)))
    }

    /// The inputs of a `union` or a `connect`, each with its `#[first]`.
    fn inputs(&mut self, word: &Ident, pipelines: Vec<Pipeline>) -> Result<Vec<(Input, Option<Ident>)>> {
        self.graph.words.push(word.clone());
        let inputs = pipelines.into_iter().map(|pipeline| {
            let tokens = pipeline.head_tokens.clone();
            match self.pipeline(pipeline, true)? {
                (Value::Stream(input), first) => Ok((Input { tokens, ..input }, first)),
                (Value::Connected(word, ..), _) => Err(self.lone_connect(&word)),
                (Value::Split(node) | Value::Sunk(node), _) => {
                    let Node { label, span, .. } = &self.graph.nodes[node];
                    let message = format!("an input of `{word}` must be one stream, and `{label}` does not give one; give it a statement of its own");
                    Err(self.errors.add(Ident::new("stage", *span), message))
                }
            }
        });
        inputs.collect::<Vec<_>>().into_iter().collect()
    }

    fn union(&mut self, word: &Ident, pipelines: Vec<Pipeline>, tokens: TokenStream) -> Result<Value> {
        let mut union = Input {
            edges: Vec::new(),
            key: None,
            facts: Facts { timed: true, punctual: true, gathered: true },
            tokens,
        };
        for (input, first) in self.inputs(word, pipelines)? {
            if let Some(first) = first {
                return Err(self
                    .errors
                    .add(first, "`#[first]` goes before an input of `connect`; a `union` has no order"));
            }
            let listed = first_span(&input.tokens);
            let Input { edges, facts, .. } = self.without_key(input, &Annotations::default())?;
            union.edges.extend(edges.into_iter().map(|edge| Edge { listed: edge.listed.or(Some(listed)), ..edge }));
            union.facts.timed &= facts.timed;
            union.facts.punctual &= facts.punctual;
            union.facts.gathered &= facts.gathered;
        }
        match union.edges.len() {
            0 => Err(self.errors.add(word, "`union` needs at least one stream")),
            count if count > MAX_UNION_INPUTS => Err(self
                .errors
                .add(word, format!("this `union` has {count} inputs in all, and may have {MAX_UNION_INPUTS}"))),
            _ => Ok(Value::Stream(union)),
        }
    }

    fn connect(&mut self, word: Ident, pipelines: Vec<Pipeline>) -> Result<Value> {
        let (inputs, firsts): (Vec<Input>, Vec<Option<Ident>>) = self.inputs(&word, pipelines)?.into_iter().unzip();
        match firsts.as_slice() {
            [Some(_), Some(second)] => {
                Err(self.errors.add(second, "each input would wait for the other; only one can be `#[first]`"))
            }
            [_, _] => Ok(Value::Connected(
                word,
                inputs,
                firsts.into_iter().enumerate().find_map(|(side, first)| Some((side, first?))),
            )),
            _ => Err(self.errors.add(
                &word,
                format!("`connect` takes two streams, not {}; `union` takes any number of one type", inputs.len()),
            )),
        }
    }

    /// The input that reads one stream.
    pub fn input(&self, stream: StreamId, read: Span, tokens: TokenStream) -> Input {
        let Stream { facts, key, .. } = self.graph.streams[stream];
        Input {
            edges: vec![Edge { stream, partitioner: None, read, listed: None }],
            key: key.map(Key::Kept),
            facts,
            tokens,
        }
    }

    fn check_reads(&mut self) {
        // A name that nothing reads, and a word much like it that names no stream, are one mistake.
        for (word, named, source) in std::mem::take(&mut self.suspects) {
            let named = &mut self.names[named];
            if named.unread().next().is_some() {
                self.errors.add(&word, format!("unknown stream `{word}`; did you mean `{}`?", named.name));
                self.graph.nodes[source].expression = quote!(__df::unknown());
                named.excuse();
            }
        }
        for named in &self.names {
            for (word, path) in named.unread() {
                self.errors.add(
                    word,
                    format!("nothing reads `{path}`; to drop its records on purpose, add `{path} -> discard();`"),
                );
            }
        }
    }
}

/// Unions of unions multiply, and each edge is code to compile.
const MAX_UNION_INPUTS: usize = 1024;

impl Named {
    fn excuse(&mut self) {
        self.is_read = true;
        self.tags.iter_mut().for_each(|tag| tag.is_read = true);
    }

    /// Each of its streams that nothing reads: where it is declared, and how it would be read.
    fn unread(&self) -> impl Iterator<Item = (&Ident, String)> {
        let own = (!self.is_read).then(|| (&self.name, self.name.to_string()));
        let tags =
            self.tags.iter().filter(|tag| !tag.is_read).map(|tag| (&tag.name, format!("{}.{}", self.name, tag.name)));
        own.into_iter().chain(tags).filter(|_| self.value.is_ok())
    }
}
