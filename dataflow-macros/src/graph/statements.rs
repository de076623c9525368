//! The statements of a job: that each ends as its having a name, or none, requires.

use proc_macro2::{Ident, TokenStream, TokenTree};
use quote::quote_spanned;

use super::names::{Names, Tag};
use super::{Graph, Input, NodeId};
use crate::errors::{Errors, Result, bail};
use crate::syntax::{Annotations, Head, Pipeline, Stage, StageBody, Statement, tokens};
use crate::table::Kind;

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

pub(super) struct Builder<'e> {
    pub graph: Graph,
    pub errors: &'e mut Errors,
    /// The name of the statement at hand.
    pub statement: Option<Ident>,
    pub names: Names,
    /// What each `key_by` gave.
    pub keyed: Vec<Input>,
    /// The head of the `iterate` whose braces are at hand.
    pub looping: Option<NodeId>,
}

impl<'e> Builder<'e> {
    pub fn new(graph: Graph, errors: &'e mut Errors) -> Self {
        Self { graph, errors, statement: None, names: Names::default(), keyed: Vec::new(), looping: None }
    }

    pub fn statements(mut self, statements: Vec<Statement>) -> Graph {
        if statements.is_empty() && self.errors.is_empty() {
            self.errors.add(TokenStream::new(), "a job needs a pipeline, such as `range(0..10) -> print();`");
        }
        let mut statements = statements.into_iter();
        while let Some(statement) = statements.next() {
            match plain_variable(&statement, statements.as_slice()) {
                Some((name, value)) => {
                    let message = "a `let` in a job names a stream; declare this variable above `dataflow!`";
                    self.errors.add(name, message);
                    self.graph.hoisted.push((name.clone(), value.clone()));
                }
                None => self.statement(statement),
            }
        }
        self.check_reads();
        self.keep_unread_keys();
        self.type_silent_outputs();
        self.graph
    }

    fn statement(&mut self, Statement { name, record_type, pipeline, tokens }: Statement) {
        self.statement.clone_from(&name);
        let first_stream = self.graph.streams.len();
        let value = pipeline.and_then(|pipeline| self.pipeline(pipeline, false));
        let streams = self.graph.streams.iter().enumerate().skip(first_stream);
        let streams = streams.filter(|&(id, _)| !self.graph.leads_back(id));
        let tags: Vec<Tag> = streams.filter_map(|(id, stream)| Some(Tag::new(stream.tag.clone()?, id))).collect();
        let value = value.and_then(|(value, _)| self.conclude(&value, &tags, &tokens).map(|()| value));
        match &value {
            Ok(value) => self.declare_type(value, record_type),
            Err(_) => self.names.excuse_all_in(&tokens),
        }
        if let Some(name) = name {
            self.names.declare(name, value, tags);
        }
    }

    fn conclude(&mut self, value: &Value, tags: &[Tag], statement: &TokenStream) -> Result<()> {
        let is_repeat = |&(at, tag): &(usize, &Tag)| tags[..at].iter().any(|earlier| earlier.name == tag.name);
        if let Some((_, Tag { name, .. })) = tags.iter().enumerate().find(is_repeat) {
            bail!(self, name, "this statement has two outputs named `{name}`; rename one");
        }
        let statement = tokens::open(statement.clone());
        let last = tokens::stream(tokens::split_arrows(&statement).last().map_or(&[], |(last, _)| last));
        let collects = matches!(value, Value::Sunk(sink) if self.graph.nodes[*sink].kind == Kind::Collect);
        let collected_as = |name: &Ident| {
            let named = self.graph.nodes.iter().filter(|node| node.statement.as_ref() == Some(name));
            named.filter(|node| node.kind == Kind::Collect).count()
        };
        match (&self.statement, value, tags.first()) {
            (None, Value::Connected(word, ..), _) => self.lone_connect(word),
            (None, Value::Stream(_), _) => bail!(
                self,
                last,
                "this pipeline has no sink, so its records go nowhere; end it with one such as `-> print()`, name it \
                 with `let`, or drop its records with `-> discard()`"
            ),
            (None, _, Some(Tag { name, .. })) => bail!(
                self,
                name,
                "nothing can read `{name}`; start this statement with `let NAME =` and read `NAME.{name}`, if only \
                 with `-> discard()`"
            ),
            (None, _, None) if collects => {
                bail!(self, last, "`collect()` needs a name for its result: write `let NAME = .. -> collect();`")
            }
            (Some(name), Value::Sunk(_), None) if !collects => bail!(
                self,
                last,
                "`let {name}` names a stream, but this sink gives none; remove the `let`, or end in `collect()`"
            ),
            (Some(name), ..) if collects && collected_as(name) > 1 => {
                bail!(self, name, "two `collect()`s are named `{name}`; rename one")
            }
            _ => Ok(()),
        }
    }

    fn declare_type(&mut self, value: &Value, record_type: Option<TokenStream>) {
        let edges = match value {
            Value::Stream(input) => input.edges.clone(),
            Value::Split(node) | Value::Sunk(node) => self.graph.nodes[*node].edges().cloned().collect(),
            Value::Connected(..) => Vec::new(),
        };
        edges.iter().for_each(|edge| self.graph.streams[edge.stream].types.extend(record_type.clone()));
    }

    /// A key's function is written where it is read. One that is still being typed has no reader, so it is given one.
    fn keep_unread_keys(&mut self) {
        for input in std::mem::take(&mut self.keyed) {
            let mut readers = self.graph.readers(input.edges[0].stream);
            if !readers.any(|(node, side, _)| self.graph.nodes[node].inputs[side].is_newly_keyed()) {
                drop(readers);
                _ = self.without_key(input, &Annotations::default());
            }
        }
    }

    /// Gives the type `()` to the main output of a `process` that never emits, as nothing else would give it one.
    fn type_silent_outputs(&mut self) {
        for node in self.graph.nodes.iter().filter(|node| node.kind == Kind::Process) {
            let mut uses = node.functions().map(|function| function.context_use());
            let may_emit = uses.any(|found| found.escapes || found.methods.iter().any(|method| method == "emit"));
            if let Some(main) = node.main.filter(|&main| !may_emit && self.graph.streams[main].types.is_empty()) {
                self.graph.streams[main].types.push(quote_spanned!(node.span=> ()));
            }
        }
    }
}

/// The name and value of `let limit = 5;`: no stages, and `later` statements use the name but never read it.
fn plain_variable<'s>(statement: &'s Statement, later: &[Statement]) -> Option<(&'s Ident, &'s TokenStream)> {
    let (name, pipeline) = (statement.name.as_ref()?, statement.pipeline.as_ref().ok()?);
    let is_bare = pipeline.stages.is_empty() && matches!(pipeline.head, Head::Expression);
    let mentions = |later: &&Statement| tokens::variables(later.tokens.clone()).contains(&name.to_string());
    let mut users = later.iter().filter(|later| is_bare && mentions(later)).peekable();
    users.peek()?;
    let never_reads = |user: &Statement| user.pipeline.as_ref().is_ok_and(|pipeline| !may_read(pipeline, name));
    users.all(never_reads).then_some((name, &pipeline.head_tokens))
}

/// Whether `pipeline` has `name` where a stream would stand, even if wrongly.
fn may_read(pipeline: &Pipeline, name: &Ident) -> bool {
    let is_in = |tokens: &TokenStream| tokens::contains_word(tokens.clone(), &name.to_string());
    let is_merge = |tokens: &TokenStream| super::slips::meant_merge(tokens).is_some() && is_in(tokens);
    let in_stage = pipeline.stages.iter().any(|stage| match stage {
        Ok(Stage { body: StageBody::Expression(expression), .. }) => is_merge(expression),
        Ok(Stage { body: StageBody::Call(call), .. }) => call.body.as_ref().is_some_and(|body| may_read(body, name)),
        Err(_) => true,
    });
    let in_head = match (&pipeline.head, tokens::open(pipeline.head_tokens.clone()).first()) {
        (Head::Union(_, inputs) | Head::Connect(_, inputs), _) => inputs.iter().any(|input| may_read(input, name)),
        (_, Some(TokenTree::Ident(first))) => first == name || is_merge(&pipeline.head_tokens),
        _ => false,
    };
    in_stage || in_head
}
