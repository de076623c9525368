//! How a pipeline starts: at a source, a name, a tag, a `select`, a `union` or a `connect`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote_spanned;

use super::names::NameId;
use super::statements::{Builder, Value};
use super::{Edge, Facts, Input, Node, Stream, StreamId};
use crate::errors::{Result, bail, list};
use crate::syntax::{Annotations, Extent, Head, Pipeline};
use crate::table::{self, Kind};

/// Unions of unions multiply, and each edge is code to compile.
const MAX_UNION_INPUTS: usize = 1024;

impl Builder<'_> {
    /// The value of a pipeline, and for an input of `union` or `connect`, its `#[first]`.
    pub(super) fn pipeline(&mut self, pipeline: Pipeline, is_input: bool) -> Result<(Value, Option<Ident>)> {
        let Pipeline { mut annotations, head, head_tokens, stages, .. } = pipeline;
        let (partitioner, first) = (annotations.partitioner.take(), annotations.find("first").cloned());
        annotations.words.retain(|word| word != "first" || !is_input);
        if let Some(word) = partitioner.as_ref().filter(|_| !is_input).map(|partitioner| &partitioner.word) {
            bail!(self, word, "`#[{word}]` goes before the stage that the records are to reach, after a `->`");
        }
        let value = self.head(head, head_tokens, annotations)?;
        let mut value = self.stages(value, stages, is_input)?;
        if let (Value::Stream(input), Some(partitioner)) = (&mut value, partitioner) {
            self.partition(input, &partitioner)?;
        }
        Ok((value, first))
    }

    fn head(&mut self, head: Head, tokens: TokenStream, annotations: Annotations) -> Result<Value> {
        let named = head.word().and_then(|word| self.names.find(word));
        let looping = if let Head::Name(name) = &head { self.looping_records(name) } else { None };
        let is_source = named.is_none() && looping.is_none() && !matches!(head, Head::Union(..) | Head::Connect(..));
        match annotations.words.first().filter(|_| !is_source) {
            Some(word) if word == "first" => bail!(self, word, "`#[first]` goes before an input of `connect`"),
            Some(word) => bail!(self, word, "`#[{word}]` goes before the source, operator or sink that it is for"),
            None => {}
        }
        if let Some(input) = looping {
            return Ok(Value::Stream(input));
        }
        let place = Extent::of(&tokens);
        match (head, named) {
            (Head::Name(name), Some(named)) => self.read(named, &name),
            (Head::Tag(_, tag), Some(named)) => self.select(named, &[tag], place),
            (Head::Select(_, tags), Some(named)) => self.select(named, &tags, place),
            (Head::Union(word, inputs), _) => self.union(&word, inputs, place),
            (Head::Connect(word, inputs), _) => self.connect(word, inputs),
            (head, _) => self.source(&head, tokens, annotations),
        }
    }

    fn source(&mut self, head: &Head, expression: TokenStream, annotations: Annotations) -> Result<Value> {
        self.refuse_false_source(&expression)?;
        let (place, id) = (Extent::of(&expression), self.graph.nodes.len());
        let input = self.add_stream(Node::of_expression(Kind::Source, expression, annotations))?;
        // A variable of the user's may hold a source. If none does, rustc suggests this one.
        if let Some(near) = head.word().and_then(|word| self.names.suspect(word, id)) {
            let node = &mut self.graph.nodes[id];
            let (expression, span) = (&node.expression, node.span);
            node.expression = quote_spanned!(span=> {
                #[allow(unused_variables, non_snake_case)]
                let #near = __df::Stream;
                #expression
            });
        }
        Ok(Value::Stream(Input { place, ..input }))
    }

    fn select(&mut self, named: NameId, tags: &[Ident], place: Extent) -> Result<Value> {
        let mut selects: Vec<(StreamId, Span)> = Vec::new();
        for tag in tags {
            let stream = self.read_tag(named, tag)?;
            if selects.iter().any(|&(known, _)| known == stream) {
                bail!(
                    self,
                    tag,
                    "`{tag}` is selected twice, but `select` gives each record once; `union` gives copies"
                );
            }
            selects.push((stream, tag.span()));
        }
        let first = match selects[..] {
            [] => bail!(self, place, "`select` needs at least one tag"),
            [(only, _)] => return Ok(Value::Stream(self.input(only, place))),
            [(first, _), ..] => first,
        };
        let Stream { node, facts, .. } = self.graph.streams[first];
        let is_split =
            self.graph.nodes[node].kind == Kind::Split && self.graph.nodes[node].annotations.sides.is_empty();
        if !is_split || selects.iter().any(|&(stream, _)| self.graph.streams[stream].node != node) {
            bail!(self, place, "`select` is for the tags of a `split`; merge side outputs with `union`");
        }
        let selection = self.graph.streams.len();
        self.graph.nodes[node].tagged.push(selection);
        self.graph.streams.push(Stream { selects, ..Stream::new(node, None, facts) });
        Ok(Value::Stream(self.input(selection, place)))
    }

    /// The inputs of a `union` or a `connect`, each with its `#[first]`. All are checked, even after a mistake in one.
    fn inputs(&mut self, word: &Ident, pipelines: Vec<Pipeline>) -> Result<Vec<(Input, Option<Ident>)>> {
        self.graph.words.push(word.clone());
        let inputs: Vec<_> = pipelines.into_iter().map(|pipeline| self.listed_input(word, pipeline)).collect();
        inputs.into_iter().collect()
    }

    fn listed_input(&mut self, word: &Ident, pipeline: Pipeline) -> Result<(Input, Option<Ident>)> {
        let place = pipeline.place;
        match self.pipeline(pipeline, true)? {
            (Value::Stream(input), first) => Ok((Input { place, ..input }, first)),
            (Value::Connected(word, ..), _) => self.lone_connect(&word),
            (Value::Split(node) | Value::Sunk(node), _) => {
                let Node { label, span, .. } = &self.graph.nodes[node];
                bail!(
                    self,
                    Extent::from(*span),
                    "an input of `{word}` must be one stream, and `{label}` gives none; give it a statement of its own"
                )
            }
        }
    }

    fn union(&mut self, word: &Ident, pipelines: Vec<Pipeline>, place: Extent) -> Result<Value> {
        let facts = Facts { timed: true, punctual: true, drops_late: true, gathered: true };
        let mut union = Input { edges: Vec::new(), key: None, facts, place };
        for (input, first) in self.inputs(word, pipelines)? {
            if let Some(first) = first {
                bail!(self, first, "`#[first]` goes before an input of `connect`; a `union` has no order");
            }
            let listed = Some(input.place);
            let Input { edges, facts, .. } = self.without_key(input, &Annotations::default())?;
            union.edges.extend(edges.into_iter().map(|edge| Edge { listed: edge.listed.or(listed), ..edge }));
            union.facts.timed &= facts.timed;
            union.facts.punctual &= facts.punctual;
            union.facts.drops_late &= facts.drops_late;
            union.facts.gathered &= facts.gathered;
        }
        match union.edges.len() {
            0 => bail!(self, word, "`union` needs at least one stream"),
            1..=MAX_UNION_INPUTS => Ok(Value::Stream(union)),
            count => bail!(self, word, "this `union` has {count} inputs in all, and may have {MAX_UNION_INPUTS}"),
        }
    }

    fn connect(&mut self, word: Ident, pipelines: Vec<Pipeline>) -> Result<Value> {
        let (inputs, firsts): (Vec<Input>, Vec<Option<Ident>>) = self.inputs(&word, pipelines)?.into_iter().unzip();
        let count = inputs.len();
        let first = match <[_; 2]>::try_from(firsts) {
            Ok([None, right]) => right.map(|word| (1, word)),
            Ok([Some(left), None]) => Some((0, left)),
            Ok([_, Some(right)]) => {
                bail!(self, right, "each input would wait for the other; only one can be `#[first]`")
            }
            Err(_) => {
                bail!(self, word, "`connect` takes two streams, not {count}; `union` takes any number of one type")
            }
        };
        Ok(Value::Connected(word, inputs, first))
    }

    /// Refuses a `connect` whose streams nothing takes.
    pub(super) fn lone_connect<T>(&mut self, word: &Ident) -> Result<T> {
        let stages = table::OPERATORS.iter().filter(|operator| operator.needs_two_inputs());
        let stages = list(stages.map(|operator| operator.word));
        bail!(self, word, "`connect` needs a stage that takes two inputs, as {stages} do; `union` merges one type")
    }
}
