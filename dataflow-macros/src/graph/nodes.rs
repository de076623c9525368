//! Adding a node, with the streams that it gives and what is known of them.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};

use super::statements::{Builder, Value};
use super::{Edge, Facts, Input, Keying, Node, NodeId, Stream, StreamId, Width, needs};
use crate::errors::{Reported, Result};
use crate::syntax::tokens::{self, is_punct};
use crate::syntax::{Annotations, Extent, Function};
use crate::table::{Kind, LateRecords, ResultTimes, Shape};

impl Node {
    /// As yet without inputs or outputs.
    pub(super) fn new(kind: Kind, label: String, span: Span) -> Self {
        Self {
            kind,
            label,
            span,
            annotations: Annotations::default(),
            inputs: Vec::new(),
            call: None,
            aggregate: None,
            expression: TokenStream::new(),
            statement: None,
            first: None,
            main: None,
            tagged: Vec::new(),
            width: Width::Default,
            in_loop: None,
            exchange_is_for: Vec::new(),
        }
    }

    /// A source or a sink that is Rust.
    pub(super) fn of_expression(kind: Kind, expression: TokenStream, annotations: Annotations) -> Self {
        let node = Self::new(kind, label(&expression), tokens::first_span(&expression));
        Self { expression, annotations, ..node }
    }
}

impl Stream {
    pub(super) fn new(node: NodeId, tag: Option<&Ident>, facts: Facts) -> Self {
        Self { node, tag: tag.cloned(), selects: Vec::new(), types: Vec::new(), facts, key: None }
    }
}

impl Builder<'_> {
    /// Checks a node, and adds it with its streams.
    pub(super) fn add(&mut self, mut node: Node) -> Result<Value> {
        self.place_in_loop(&mut node)?;
        needs::check(&node, self.errors)?;
        if node.gathers() {
            self.key(&mut node.inputs[0], Function::unit(node.span), &node.label)?;
        }
        if let Some(input) = node.inputs.pop_if(|_| node.kind.has_own_task()) {
            node.inputs.push(self.without_key(input, &node.annotations)?);
        }
        node.statement.clone_from(&self.statement);
        let (id, kind, span, facts) = (self.graph.nodes.len(), node.kind, node.span, output_facts(&node));
        let tagged = tagged_streams(id, &node, facts);
        self.graph.nodes.push(node);

        let main = (!kind.is_sink() && kind != Kind::Split).then(|| {
            let key = self.graph.key_home(id, 0).filter(|_| matches!(kind, Kind::Filter | Kind::Inspect));
            let key = key.or(self.graph.nodes[id].gives_keys().then_some((id, 1)));
            self.push_stream(Stream { key, ..Stream::new(id, None, facts) })
        });
        self.graph.nodes[id].main = main;
        self.graph.nodes[id].tagged = tagged.into_iter().map(|stream| self.push_stream(stream)).collect();
        Ok(match main {
            Some(main) => Value::Stream(self.input(main, span.into())),
            None if kind == Kind::Split => Value::Split(id),
            None => Value::Sunk(id),
        })
    }

    /// Adds a node that is sure to give a stream.
    pub(super) fn add_stream(&mut self, node: Node) -> Result<Input> {
        if let Value::Stream(input) = self.add(node)? { Ok(input) } else { Err(Reported) }
    }

    fn push_stream(&mut self, stream: Stream) -> StreamId {
        self.graph.streams.push(stream);
        self.graph.streams.len() - 1
    }

    /// The input that reads one stream.
    pub(super) fn input(&self, stream: StreamId, place: Extent) -> Input {
        let Stream { facts, key, .. } = self.graph.streams[stream];
        let edge = Edge { stream, partitioner: None, read: place, listed: None };
        Input { edges: vec![edge], key: key.map(Keying::Kept), facts, place }
    }
}

/// The side outputs of a node, and then the tags of a `split` or the timeouts of a `pattern`.
fn tagged_streams(id: NodeId, node: &Node, facts: Facts) -> Vec<Stream> {
    let is_late = node.kind.is_on_trait();
    let (punctual, drops_late) = (facts.punctual && !is_late, facts.drops_late && !is_late);
    let side_facts = Facts { timed: node.is_timed(), punctual, drops_late, ..facts };
    let sides = node.annotations.sides.iter().map(|side| {
        let types = side.ty.iter().cloned().collect();
        Stream { types, ..Stream::new(id, Some(&side.name), side_facts) }
    });
    let mut tags: Vec<&Ident> = Vec::new();
    for (tag, _) in node.call.iter().flat_map(|call| &call.routes).flat_map(|route| &route.tags) {
        if !tags.contains(&tag) {
            tags.push(tag);
        }
    }
    tags.extend(node.pattern().and_then(|pattern| pattern.timeout.as_ref()).map(|(word, _)| word));
    sides.chain(tags.into_iter().map(|tag| Stream::new(id, Some(tag), facts))).collect()
}

fn output_facts(node: &Node) -> Facts {
    let all = |fact: fn(&Facts) -> bool| !node.inputs.is_empty() && node.inputs.iter().all(|input| fact(&input.facts));
    let stamps = matches!(node.kind, Kind::EventTime | Kind::WallTime);
    let punctual = if node.shape().is_some_and(Shape::is_timed) {
        node.annotations.allowed_lateness.is_none()
    } else if node.rules().is_some_and(|rules| rules.timing != ResultTimes::AsInput) {
        true
    } else if stamps {
        node.kind == Kind::WallTime
    } else {
        // A user's timer may be set in the past. An `interval_join` takes a record at the watermark, as a window may not.
        all(|facts| facts.punctual) && node.hook("timer").is_none() && !node.is_transform()
    };
    // A stage that is off gives its input.
    let if_off = |fact: fn(&Facts) -> bool| !node.is_switched() || all(fact);
    let punctual = punctual && if_off(|facts| facts.punctual);
    let drops_late = match node.late_records() {
        LateRecords::MustBePlaced => node.drops_late(),
        _ => !stamps && all(|facts| facts.drops_late),
    };
    let drops_late = drops_late && if_off(|facts| facts.drops_late);
    let stays_gathered =
        all(|facts| facts.gathered) && node.annotations.parallelism.is_none() && node.kind != Kind::Iterate;
    let gathered = node.gathers() || stays_gathered;
    Facts { timed: node.is_timed() || stamps, punctual, drops_late: punctual && drops_late, gathered }
}

/// What to call a source or a sink: `read_csv` for `read_csv::<T>(path).keep_bad()`, `kafka::source`, or a variable's
/// name.
fn label(expression: &TokenStream) -> String {
    let opened = tokens::open(expression.clone());
    let path = opened.iter().take_while(|token| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':'));
    let words = path.filter(|token| !is_punct(token, ':')).map(ToString::to_string);
    let words: Vec<String> = words
        .filter(|word| !matches!(word.as_str(), "dataflow" | "prelude" | "crate" | "$crate" | "self" | "super"))
        .collect();
    if words.is_empty() { "expression".to_owned() } else { words.join("::") }
}
