//! The stages of a pipeline, each of which becomes a node, a part of one, or a property of an edge.

use proc_macro2::{Delimiter, Ident, TokenStream, TokenTree};
use quote::{ToTokens, quote};

use super::names::{Builder, Value};
use super::{Facts, Input, Key, Node, Stream, needs};
use crate::errors::{Reported, Result, nearest};
use crate::syntax::tokens::{self, first_span, is_punct};
use crate::syntax::{Annotations, Call, Function, Partitioner, Stage, StageBody};
use crate::table::{self, Kind};

impl Builder<'_> {
    pub(super) fn stages(&mut self, mut value: Value, stages: Vec<Result<Stage>>, is_input: bool) -> Result<Value> {
        let mut stages = stages.into_iter().peekable();
        let mut has_sides = false;
        while let Some(stage) = stages.next() {
            let Stage { mut annotations, body } = stage?;
            has_sides |= !annotations.sides.is_empty();
            let is_last = stages.peek().is_none();
            let may_be_sink = is_last && !is_input && (self.statement.is_none() || has_sides);
            let mut node = match body {
                StageBody::Call(call) => {
                    self.graph.words.push(call.word.clone());
                    self.graph.words.extend(call.shape.iter().map(|shape| shape.word.clone()));
                    let node = Node::new(
                        call.operator.kind,
                        call.word.to_string(),
                        call.word.span(),
                        Annotations::default(),
                        Vec::new(),
                    );
                    Node { call: Some(call), ..node }
                }
                StageBody::Expression(expression) => self.sink(expression, may_be_sink, is_last)?,
            };
            self.take_inputs(value, &mut node)?;
            if let Some(partitioner) = annotations.partitioner.take() {
                node.inputs.iter_mut().try_for_each(|input| self.partition(input, &partitioner))?;
            }
            node.annotations = annotations;
            if matches!(node.kind, Kind::Window { .. }) {
                self.take_aggregate(stages.next(), &mut node)?;
            }
            value = if node.kind == Kind::KeyBy { self.key_by(node)? } else { self.add(node)? };
        }
        Ok(value)
    }

    /// A stage that is no word of the language.
    fn sink(&mut self, mut expression: TokenStream, may_be_sink: bool, is_last: bool) -> Result<Node> {
        let (label, span) = (expression_label(&expression), first_span(&expression));
        let opened = tokens::open(expression.clone());
        let word =
            if let [TokenTree::Ident(word), TokenTree::Group(_)] = opened.as_slice() { Some(word) } else { None };
        let near = word.and_then(|word| nearest(&word.to_string(), table::words()));
        let arms = opened.get(1).and_then(|braces| tokens::group(braces, Delimiter::Brace)).unwrap_or_default();
        let has_arms = (0..arms.len()).any(|index| tokens::is_pair(&arms, index, ['=', '>']));
        match (word, near) {
            (Some(word), _) if word == "union" || word == "connect" => {
                return Err(self.errors.add(
                    word,
                    format!("`{word}` starts a pipeline, with all its inputs as arguments: `{word}(a, b) -> ..`"),
                ));
            }
            (Some(word), Some(near)) if has_arms || !may_be_sink => {
                return Err(self.errors.add(word, format!("unknown operator `{word}`; did you mean `{near}`?")));
            }
            _ if has_arms || !is_last => {
                let message = format!(
                    "`{label}` is not an operator; if it is a sink, nothing can follow it: name the stream before it with `let`, and read that twice"
                );
                return Err(self.errors.add(expression, message));
            }
            // A function of the user's may make a sink. If there is none, rustc suggests this word.
            (Some(word), Some(near)) => {
                let near = Ident::new(near, word.span());
                expression = quote!({ #[allow(unused_imports)] use __df::words::#near; #expression });
            }
            _ => {}
        }
        Ok(Node { expression, ..Node::new(Kind::Sink, label, span, Annotations::default(), Vec::new()) })
    }

    fn take_inputs(&mut self, value: Value, node: &mut Node) -> Result<()> {
        let (word, label) = (Ident::new("stage", node.span), &node.label);
        let needs_two = node.call.as_ref().is_some_and(|call| call.operator.needs_two_inputs());
        match value {
            Value::Stream(_) if needs_two => {
                return Err(self
                    .errors
                    .add(word, format!("`{label}` takes two inputs; put `connect(a, b) ->` before it")));
            }
            Value::Stream(input) => node.inputs.push(input),
            Value::Connected(_, inputs, first) if needs_two || node.kind == (Kind::Window { all: false }) => {
                (node.inputs, node.first) = (inputs, first);
            }
            Value::Connected(connect, ..) => return Err(self.lone_connect(&connect)),
            Value::Split(_) => {
                let message = format!(
                    "a split is read only through its tags: end the statement as `let NAME = .. split {{ .. }};`, then write `NAME.tag -> {label}`"
                );
                return Err(self.errors.add(word, message));
            }
            Value::Sunk(sink) => {
                let sink = &self.graph.nodes[sink].label;
                let message = format!(
                    "`{sink}` is a sink, like `discard()`, so it gives `{label}` no records; name the stream before it with `let` and read that twice, or use `inspect`"
                );
                return Err(self.errors.add(word, message));
            }
        }
        Ok(())
    }

    pub(super) fn partition(&mut self, input: &mut Input, partitioner: &Partitioner) -> Result<()> {
        let word = &partitioner.word;
        if input.key.is_some() {
            return Err(self.errors.add(word, format!("`#[{word}]` clashes with the `key_by` before it, which already says where each record goes; remove one")));
        }
        if let Some(earlier) = input.edges.iter().find_map(|edge| edge.partitioner.as_ref()) {
            return Err(self.errors.add(word, partitioner.clash_with(&earlier.word)));
        }
        input.edges.iter_mut().for_each(|edge| edge.partitioner = Some(partitioner.clone()));
        input.facts.gathered = false;
        Ok(())
    }

    /// Makes `input` go by `key`, which `word` asks for.
    fn key(&mut self, input: &mut Input, key: Function, word: &str) -> Result<()> {
        if let Some(Partitioner { word: earlier, .. }) = input.edges.iter().find_map(|edge| edge.partitioner.as_ref()) {
            return Err(self.errors.add(earlier, format!("`#[{earlier}]` clashes with the `{word}` after it, which says itself where each record goes; remove one")));
        }
        (input.key, input.facts.gathered) = (Some(Key::New(key)), false);
        Ok(())
    }

    fn key_by(&mut self, mut node: Node) -> Result<Value> {
        needs::check(&node, self.errors)?;
        let key = node.call().functions[0].clone();
        // An annotated `key_by` runs as a stage of its own, before its edge.
        let mut input = if node.annotations.words.is_empty() {
            node.inputs.remove(0)
        } else {
            self.pass(Node { kind: Kind::Pass, ..node })?
        };
        self.key(&mut input, key, "key_by")?;
        Ok(Value::Stream(input))
    }

    /// `input` for a reader that takes no keys. If it has yet to be shared out by key, a stage is put in to do that.
    pub(super) fn without_key(&mut self, input: Input, reader: &Annotations) -> Result<Input> {
        let Some(Key::New(key)) = &input.key else { return Ok(Input { key: None, ..input }) };
        let annotations = Annotations { parallelism: reader.parallelism.clone(), ..Annotations::default() };
        self.pass(Node::new(Kind::Pass, "key_by".to_owned(), key.start, annotations, vec![input]))
    }

    fn pass(&mut self, node: Node) -> Result<Input> {
        if let Value::Stream(input) = self.add(node)? { Ok(input) } else { Err(Reported) }
    }

    fn take_aggregate(&mut self, next: Option<Result<Stage>>, node: &mut Node) -> Result<()> {
        let window = node.call().word.clone();
        let (annotations, call) = match next.transpose()? {
            Some(Stage { annotations, body: StageBody::Call(call) })
                if matches!(call.operator.kind, Kind::Aggregate(_)) =>
            {
                (annotations, call)
            }
            other => {
                if let Some(Stage { body: StageBody::Expression(expression), .. }) = other {
                    self.sink(expression, false, true)?;
                }
                return Err(self.errors.add(&window, format!("`{window}` must be followed by an aggregate, such as `count()`, `sum(..)` or `reduce(..)`, or by `to_vec()`")));
            }
        };
        if let Some(word) =
            annotations.words.first().or(annotations.partitioner.as_ref().map(|partitioner| &partitioner.word))
        {
            return Err(self
                .errors
                .add(word, format!("a window and its aggregate are one operator; put `#[{word}]` before `{window}`")));
        }
        self.graph.words.push(call.word.clone());
        node.aggregate = Some(call);
        Ok(())
    }

    /// Checks a node, and adds it with its streams.
    pub(super) fn add(&mut self, mut node: Node) -> Result<Value> {
        needs::check(&node, self.errors)?;
        if node.kind == (Kind::Window { all: true }) {
            self.key(&mut node.inputs[0], Function::unit(node.span), "window_all")?;
        }
        if let Some(input) = node.inputs.pop_if(|_| node.kind.has_own_task()) {
            node.inputs.push(self.without_key(input, &node.annotations)?);
        }
        node.statement.clone_from(&self.statement);
        let (id, span, facts) = (self.graph.nodes.len(), node.span, output_facts(&node));
        self.graph.nodes.push(node);
        let node = &self.graph.nodes[id];
        let stream = |tag: Option<&Ident>, types, facts, key| Stream {
            node: id,
            tag: tag.cloned(),
            selects: Vec::new(),
            types,
            facts,
            key,
        };
        let mut streams = Vec::new();
        let has_main = !node.kind.is_sink() && node.kind != Kind::Split;
        if has_main {
            let key = self.graph.key_home(id, 0).filter(|_| matches!(node.kind, Kind::Filter | Kind::Inspect));
            streams.push(stream(None, Vec::new(), facts, key));
        }
        let is_late = node.kind.is_window_or_join();
        let side_facts = Facts { timed: node.is_timed(), punctual: facts.punctual && !is_late, ..facts };
        streams.extend(
            node.annotations
                .sides
                .iter()
                .map(|side| stream(Some(&side.name), side.ty.iter().cloned().collect(), side_facts, None)),
        );
        for (tag, _) in node.call.iter().flat_map(|call| &call.routes).flat_map(|route| &route.tags) {
            if streams.iter().skip(node.annotations.sides.len()).all(|known| known.tag.as_ref() != Some(tag)) {
                streams.push(stream(Some(tag), Vec::new(), facts, None));
            }
        }
        let mut ids = self.graph.streams.len()..self.graph.streams.len() + streams.len();
        self.graph.streams.extend(streams);
        let node = &mut self.graph.nodes[id];
        node.main = has_main.then(|| ids.next()).flatten();
        node.tagged = ids.collect();
        Ok(match node.main {
            Some(main) => Value::Stream(self.input(main, span, Ident::new("stage", span).into_token_stream())),
            None if node.kind == Kind::Split => Value::Split(id),
            None => Value::Sunk(id),
        })
    }
}

fn output_facts(node: &Node) -> Facts {
    let all = |fact: fn(&Facts) -> bool| !node.inputs.is_empty() && node.inputs.iter().all(|input| fact(&input.facts));
    let has_shape = |call: &Call| call.shape.as_ref().is_none_or(|shape| shape.shape.is_timed());
    let punctual = match node.kind {
        Kind::EventTime | Kind::WallTime => false,
        kind if kind.is_window_or_join() && has_shape(node.call()) => node.annotations.allowed_lateness.is_none(),
        // A timer may be set in the past.
        _ => all(|facts| facts.punctual) && node.hook("timer").is_none(),
    };
    Facts {
        timed: node.is_timed() || matches!(node.kind, Kind::EventTime | Kind::WallTime),
        punctual,
        gathered: node.kind == (Kind::Window { all: true })
            || (all(|facts| facts.gathered) && node.annotations.parallelism.is_none()),
    }
}

/// What to call a source or a sink: `read_csv` for `read_csv::<T>(path).keep_bad()`, `kafka::source`, or a variable's name.
pub(super) fn expression_label(expression: &TokenStream) -> String {
    let opened = tokens::open(expression.clone());
    let path = opened.iter().take_while(|token| matches!(token, TokenTree::Ident(_)) || is_punct(token, ':'));
    let words = path.filter(|token| !is_punct(token, ':')).map(ToString::to_string);
    let words: Vec<String> =
        words.filter(|word| !matches!(word.as_str(), "dataflow" | "prelude" | "crate" | "self" | "super")).collect();
    if words.is_empty() { "expression".to_owned() } else { words.join("::") }
}
