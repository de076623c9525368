//! The stages of a pipeline, each of which becomes a node, a part of one, or a property of an edge.

use super::slips::{Slips, Standing};
use super::statements::{Builder, Value};
use super::{Input, Keying, Node, needs};
use crate::errors::{Result, bail, list};
use crate::syntax::tokens::called_word;
use crate::syntax::{Annotations, Call, Extent, Function, Partitioner, Stage, StageBody};
use crate::table::{self, Kind};

impl Builder<'_> {
    pub(super) fn stages(&mut self, mut value: Value, stages: Vec<Result<Stage>>, is_input: bool) -> Result<Value> {
        let mut stages = stages.into_iter();
        let mut has_sides = false;
        while let Some(stage) = stages.next() {
            let Stage { mut annotations, body } = stage?;
            has_sides |= !annotations.sides.is_empty();
            let standing = match stages.len() {
                0 if !is_input && (self.statement.is_none() || has_sides) => Standing::End,
                0 => Standing::Last,
                _ => Standing::Middle,
            };
            let mut node = match body {
                StageBody::Call(call) => self.operator(call),
                StageBody::Expression(expression) => Slips { errors: self.errors }.sink(expression, standing)?,
            };
            has_sides |= node.pattern().is_some_and(|pattern| pattern.timeout.is_some());
            self.take_inputs(value, &mut node)?;
            node.edges().for_each(|edge| self.graph.streams[edge.stream].types.extend(annotations.takes.clone()));
            if let Some(partitioner) = annotations.partitioner.take() {
                node.inputs.iter_mut().try_for_each(|input| self.partition(input, &partitioner))?;
            }
            annotations.state.extend(node.call.as_ref().and_then(|call| call.step_state()));
            node.annotations = annotations;
            if matches!(node.kind, Kind::Window { .. }) {
                self.take_aggregate(stages.next().transpose()?, &mut node)?;
            }
            value = match node.kind {
                Kind::KeyBy => self.key_by(node)?,
                Kind::Iterate => self.iterate(node)?,
                _ => self.add(node)?,
            };
        }
        Ok(value)
    }

    fn operator(&mut self, call: Box<Call>) -> Node {
        self.graph.words.extend(call.each_member().iter().map(|member| member.word.clone()));
        self.graph.words.extend(call.shape.iter().map(|shape| shape.word.clone()));
        let node = Node::new(call.operator.kind, call.label(), call.word.span());
        Node { call: Some(call), ..node }
    }

    fn take_inputs(&mut self, value: Value, node: &mut Node) -> Result<()> {
        let (word, label) = (Extent::from(node.span), &node.label);
        let needs_two = node.call.as_ref().is_some_and(|call| call.operator.needs_two_inputs());
        let takes_two = node.call.as_ref().is_some_and(|call| call.operator.takes_two_inputs());
        match value {
            Value::Stream(_) if needs_two => {
                bail!(self, word, "`{label}` takes two inputs; put `connect(a, b) ->` before it")
            }
            Value::Stream(input) => node.inputs.push(input),
            Value::Connected(_, inputs, first) if takes_two => {
                (node.inputs, node.first) = (inputs, first);
            }
            Value::Connected(connect, ..) => return self.lone_connect(&connect),
            Value::Split(_) => bail!(
                self,
                word,
                "a split is read only through its tags: end the statement as `let NAME = .. split {{ .. }};`, then \
                 write `NAME.tag -> {label}(..)`"
            ),
            Value::Sunk(sink) => bail!(
                self,
                word,
                "`{label}` would get no records, as `{}` ends a pipeline just as `discard()` does; name the stream \
                 before that with `let` and read it twice, or use `inspect`",
                self.graph.nodes[sink].label
            ),
        }
        Ok(())
    }

    fn take_aggregate(&mut self, next: Option<Stage>, node: &mut Node) -> Result<()> {
        let window = &node.call().word;
        let (annotations, call) = match next {
            Some(Stage { annotations, body: StageBody::Call(call) })
                if matches!(call.operator.kind, Kind::Aggregate(_)) =>
            {
                (annotations, call)
            }
            other => {
                if let Some(Stage { body: StageBody::Expression(expression), .. }) = other {
                    let word = called_word(&expression);
                    Slips { errors: self.errors }.sink(expression, Standing::Last)?;
                    if let Some(word) = word {
                        let known = list(table::aggregates());
                        bail!(self, &word, "`{window}` needs an aggregate after it, not `{word}`; they are {known}");
                    }
                }
                let examples = "`count()`, `sum(..)`, `reduce(..)` or `to_vec()`";
                bail!(self, window, "`{window}` must be followed by an aggregate, such as {examples}");
            }
        };
        if let Some(word) = annotations.any_word() {
            bail!(self, word, "a window and its aggregate are one operator; put `#[{word}]` before `{window}`");
        }
        self.graph.words.extend(call.each_member().iter().map(|member| member.word.clone()));
        node.aggregate = Some(call);
        Ok(())
    }

    pub(super) fn partition(&mut self, input: &mut Input, partitioner: &Partitioner) -> Result<()> {
        let word = &partitioner.word;
        if input.key.is_some() {
            bail!(self, word, "`#[{word}]` and the `key_by` before it both say where each record goes; remove one");
        }
        if let Some(earlier) = input.partitioners().next() {
            return Err(self.errors.add(word, partitioner.clash_with(&earlier.word)));
        }
        input.edges.iter_mut().for_each(|edge| edge.partitioner = Some(partitioner.clone()));
        input.facts.gathered = false;
        Ok(())
    }

    /// Makes `input` go by `key`, which `stage` asks for.
    pub(super) fn key(&mut self, input: &mut Input, key: Function, stage: &str) -> Result<()> {
        if let Some(Partitioner { word, .. }) = input.partitioners().next() {
            bail!(self, word, "`#[{word}]` and the `{stage}` after it both say where each record goes; remove one");
        }
        (input.key, input.facts.gathered) = (Some(Keying::New(key)), false);
        Ok(())
    }

    fn key_by(&mut self, mut node: Node) -> Result<Value> {
        needs::check(&node, self.errors)?;
        let key = node.call().functions[0].clone();
        // An annotated `key_by` runs as a stage of its own, before its edge.
        let mut input = if node.annotations.words.is_empty() {
            node.inputs.remove(0)
        } else {
            self.add_stream(Node { kind: Kind::Pass, ..node })?
        };
        self.key(&mut input, key, "key_by")?;
        self.keyed.push(input.clone());
        Ok(Value::Stream(input))
    }

    /// `input` for a reader that takes no keys. If it has yet to be shared out by key, a stage is put in to do that.
    pub(super) fn without_key(&mut self, input: Input, reader: &Annotations) -> Result<Input> {
        let Some(Keying::New(key)) = &input.key else { return Ok(Input { key: None, ..input }) };
        let annotations = Annotations { parallelism: reader.parallelism.clone(), ..Annotations::default() };
        let pass = Node::new(Kind::Pass, "key_by".to_owned(), key.start);
        self.add_stream(Node { annotations, inputs: vec![input], ..pass })
    }
}
