//! From the syntax tree to a graph of nodes and streams, refusing whatever is wired wrongly.

mod firsts;
mod heads;
mod loops;
mod names;
mod needs;
mod nodes;
mod pattern;
mod queries;
mod saving;
mod slips;
mod stages;
mod state;
mod statements;
mod switches;
mod widths;

use std::collections::BTreeSet;

use proc_macro2::{Ident, Span, TokenStream};

pub use slips::Slips;

use crate::errors::Errors;
use crate::syntax::pattern::Pattern;
use crate::syntax::{self, Annotations, Call, Extent, Function, Partitioner, Shared};
use crate::table::{Aggregate, Kind, LateRecords, Operator, Rules, Shape};

pub type NodeId = usize;
pub type StreamId = usize;

/// Nodes and streams are each in the order of the job's text, which is a topological one.
#[derive(Default)]
pub struct Graph {
    pub annotations: Annotations,
    pub hoisted: Vec<(Ident, TokenStream)>,
    pub nodes: Vec<Node>,
    pub streams: Vec<Stream>,
    /// Every word of the language that the job uses, for the editor to find its documentation.
    pub words: Vec<Ident>,
}

/// A source, operator or sink.
pub struct Node {
    pub kind: Kind,
    /// What the plan calls it.
    pub label: String,
    pub span: Span,
    pub annotations: Annotations,
    /// One, or two after `connect`.
    pub inputs: Vec<Input>,
    pub call: Option<Box<Call>>,
    /// A window's aggregate.
    pub aggregate: Option<Box<Call>>,
    /// A source or a sink that is Rust.
    pub expression: TokenStream,
    /// The name of the `let` that it is in.
    pub statement: Option<Ident>,
    /// The input that is `#[first]`.
    pub first: Option<(usize, Ident)>,
    pub main: Option<StreamId>,
    /// Its side outputs; then for a `split`, its tags and its selections, and for a `pattern`, its timeouts.
    pub tagged: Vec<StreamId>,
    pub width: Width,
    /// The head of the loop that it is in.
    pub in_loop: Option<NodeId>,
    /// If only stages with a `#[when]` need the exchange before it, those stages. It may be one of them.
    pub exchange_is_for: Vec<NodeId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    Default,
    One,
    Input,
    /// That of this head of a loop.
    Loop(NodeId),
}

pub struct Stream {
    pub node: NodeId,
    pub tag: Option<Ident>,
    /// If it is a `select`, the tags in it.
    pub selects: Vec<(StreamId, Span)>,
    /// The types that the user has said its records have.
    pub types: Vec<TokenStream>,
    pub facts: Facts,
    /// The input where its records were keyed, if they still have their keys.
    pub key: Option<KeyHome>,
}

/// A node and one of its inputs. An operator that gives keys beside its results has them where a second input would be.
pub type KeyHome = (NodeId, usize);

/// What is known of a stream's records, whatever their type.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub timed: bool,
    /// They are the results of a window, or were stamped by the wall clock. So they can be late only after their input
    /// was idle.
    pub punctual: bool,
    /// They are punctual results of windows that drop late records.
    pub drops_late: bool,
    /// They come after a `window_all`, and stay on one subtask.
    pub gathered: bool,
}

/// All that flows into one side of a node. A union is no node: it is an input of several edges.
#[derive(Clone)]
pub struct Input {
    pub edges: Vec<Edge>,
    pub key: Option<Keying>,
    pub facts: Facts,
    /// The user's words for it, for errors.
    pub place: Extent,
}

#[derive(Clone)]
pub struct Edge {
    pub stream: StreamId,
    pub partitioner: Option<Partitioner>,
    /// Where the stream is read.
    pub read: Extent,
    /// Where it is listed in a `union`.
    pub listed: Option<Extent>,
}

#[derive(Clone)]
pub enum Keying {
    /// The records are shared out by this function on their way in.
    New(Function),
    /// They already have been.
    Kept(KeyHome),
}

pub fn build(job: syntax::Job, errors: &mut Errors) -> Graph {
    let graph = Graph { annotations: job.annotations, hoisted: job.hoisted, ..Graph::default() };
    let mut graph = statements::Builder::new(graph, errors).statements(job.statements);
    switches::set_apart(&mut graph);
    widths::assign(&mut graph, errors);
    firsts::check(&graph, errors);
    saving::check(&graph, errors);
    graph
}

impl Graph {
    pub fn is_distributed(&self) -> bool {
        self.annotations.find("distributed").is_some()
    }

    /// Each edge that reads `stream`, with its node and input.
    pub fn readers(&self, stream: StreamId) -> impl Iterator<Item = (NodeId, usize, &Edge)> {
        let inputs = self.nodes.iter().enumerate().skip(self.streams[stream].node).flat_map(|(id, node)| {
            node.inputs
                .iter()
                .enumerate()
                .flat_map(move |(side, input)| input.edges.iter().map(move |edge| (id, side, edge)))
        });
        inputs.filter(move |(_, _, edge)| edge.stream == stream)
    }

    /// The sources whose records reach `input`, also by going round a loop. On that way back the loop's `#[first]` inputs do not
    /// count, or a table would wait for itself.
    pub fn sources_of(&self, input: &Input) -> Vec<NodeId> {
        let writers = |input: &Input, is_way_back: bool| -> Vec<(NodeId, bool)> {
            input.edges.iter().map(|edge| (self.streams[edge.stream].node, is_way_back)).collect()
        };
        let (mut seen, mut waiting) = (BTreeSet::new(), writers(input, false));
        while let Some((id, is_way_back)) = waiting.pop() {
            if !seen.insert((id, is_way_back)) {
                continue;
            }
            let node = &self.nodes[id];
            let skipped = node.first.as_ref().filter(|_| is_way_back && node.in_loop.is_some()).map(|(side, _)| *side);
            let inputs = node.inputs.iter().enumerate().filter(|&(side, _)| Some(side) != skipped);
            waiting.extend(inputs.flat_map(|(_, input)| writers(input, is_way_back)));
            let tail = self.nodes.iter().position(|tail| tail.kind == Kind::Again && tail.in_loop == Some(id));
            waiting.extend(tail.map(|tail| (tail, true)));
        }
        let reached: BTreeSet<NodeId> = seen.into_iter().map(|(id, _)| id).collect();
        reached.into_iter().filter(|&id| self.nodes[id].kind == Kind::Source).collect()
    }

    /// Where the keys of one of a node's inputs were made, if it has any.
    pub fn key_home(&self, id: NodeId, side: usize) -> Option<KeyHome> {
        self.nodes[id].inputs.get(side)?.key.as_ref().map(|key| match key {
            Keying::New(_) => (id, side),
            Keying::Kept(home) => *home,
        })
    }
}

impl Node {
    pub fn edges(&self) -> impl Iterator<Item = &Edge> {
        self.inputs.iter().flat_map(|input| &input.edges)
    }

    pub fn call(&self) -> &Call {
        self.call.as_ref().expect("an operator has its call")
    }

    /// Its row, if the runtime supplies its functions.
    pub fn step(&self) -> Option<&'static Operator> {
        self.call.as_ref().map(|call| call.operator).filter(|operator| operator.is_step)
    }

    /// The rules of its row, if it is a [`Kind::Operator`].
    pub fn rules(&self) -> Option<Rules> {
        self.call.as_ref().filter(|_| self.kind == Kind::Operator).map(|call| call.operator.rules)
    }

    pub fn pattern(&self) -> Option<&Pattern> {
        self.call.as_ref()?.pattern.as_ref()
    }

    /// Whether it runs a user's own `Operator`.
    pub fn is_transform(&self) -> bool {
        self.kind == Kind::Operator && self.label == "transform"
    }

    /// Whether it takes a stream that is not keyed, and runs as one subtask.
    pub fn gathers(&self) -> bool {
        self.kind == (Kind::Window { all: true }) || self.rules().is_some_and(|rules| rules.gathers)
    }

    /// Whether it is an operator on the trait that gives each result with its key beside it.
    pub fn gives_keys(&self) -> bool {
        self.rules().is_some_and(|rules| rules.stays_keyed)
    }

    /// Whether the wall clock stands in for the times that its records lack.
    pub fn goes_by_the_clock(&self) -> bool {
        !self.is_timed() && (self.annotations.ttl.is_some() || self.rules().is_some_and(|rules| rules.may_use_clock))
    }

    pub fn late_records(&self) -> LateRecords {
        match self.rules() {
            Some(rules) if rules.may_use_clock && !self.is_timed() => LateRecords::Never,
            Some(rules) => rules.late,
            None if self.shape().is_some_and(Shape::is_timed) => LateRecords::MustBePlaced,
            None => LateRecords::Never,
        }
    }

    /// Whether the job has said to drop its late records, here or at the windows whose results it takes.
    pub fn drops_late(&self) -> bool {
        let inherits = self.late_records() == LateRecords::MustBePlaced && self.annotations.sides.is_empty();
        self.annotations.find("drop_late").is_some() || (inherits && self.inputs.iter().all(|it| it.facts.drops_late))
    }

    /// How a job would give it side outputs for its late records.
    pub fn side_for_late_records(&self) -> &'static str {
        if self.inputs.len() == 2 { "#[side(late_left, late_right)]" } else { "#[side(late)]" }
    }

    pub fn trigger(&self) -> Option<&Shared> {
        self.call.as_ref()?.shape.as_ref()?.trigger.as_ref()
    }

    /// Whether it is a window that can fire more than once.
    pub fn fires_again(&self) -> bool {
        self.annotations.allowed_lateness.is_some() || self.trigger().is_some()
    }

    pub fn hook(&self, name: &str) -> Option<&Function> {
        self.call.as_ref()?.hook(name).map(|(_, function)| function)
    }

    pub fn window_aggregate(&self) -> Option<Aggregate> {
        self.aggregate
            .as_ref()
            .and_then(|call| if let Kind::Aggregate(which) = call.operator.kind { Some(which) } else { None })
    }

    pub fn shape(&self) -> Option<Shape> {
        Some(self.call.as_ref()?.shape.as_ref()?.shape)
    }

    /// Its own functions, those of its optional arms included.
    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.call.iter().flat_map(|call| call.functions.iter().chain(call.hooks.iter().map(|(_, hook)| hook)))
    }

    /// Whether one record can be in more than one of its results.
    pub fn copies_records(&self) -> bool {
        let keeps = Aggregate::keeps_records;
        match (self.kind, self.shape(), self.window_aggregate()) {
            (Kind::Aggregate(which), ..) => keeps(which),
            (Kind::WindowJoin, ..) | (_, Some(Shape::SlidingCount | Shape::Assigned), _) => true,
            (_, Some(Shape::Sliding | Shape::Cumulative), Some(which)) => {
                keeps(which) || !which.is_mergeable() || self.trigger().is_some()
            }
            (_, _, which) => self.fires_again() && which.is_some_and(keeps),
        }
    }

    /// Whether it is for that reason that the records of one input must be `Clone` as they come in.
    pub fn copies_input(&self, side: usize) -> bool {
        match self.rules() {
            Some(rules) => rules.copies.contains(&side) || self.pattern().is_some_and(Pattern::copies_records),
            None => self.kind.is_on_trait() && self.copies_records(),
        }
    }

    /// Whether its records have times. A broadcast input or a table without them does not spoil that.
    pub fn is_timed(&self) -> bool {
        let mut inputs = self.inputs.iter().enumerate();
        self.inputs.iter().any(|input| input.facts.timed)
            && inputs.all(|(side, input)| input.facts.timed || input.is_broadcast() || self.is_table(side))
    }

    /// Whether an input is a table that takes no part in time. A `#[ttl]` needs the times of the table's records.
    pub fn is_table(&self, side: usize) -> bool {
        side == 1
            && self.rules().is_some_and(|rules| rules.has_table)
            && !self.inputs[side].facts.timed
            && self.annotations.ttl.is_none()
    }

    /// The first of its inputs that is keyed.
    pub fn keyed_side(&self) -> Option<usize> {
        self.inputs.iter().position(|input| input.key.is_some())
    }

    /// When its results could show the order of its records, as a variant of the runtime's `OrderShows`.
    pub fn order_shows(&self) -> &'static str {
        let is_commutative = self.trigger().is_none()
            && self.aggregate.as_ref().is_some_and(|call| call.each_member().iter().all(|it| it.operator.only_looks()));
        let only_counts =
            self.call.as_ref().is_some_and(|call| call.members.is_empty() && call.operator.ignores_records())
                && !self.is_timed()
                && self.annotations.words.iter().all(|word| word == "name");
        match self.shape() {
            None if self.kind == (Kind::MapAsync { ordered: false }) => "Never",
            None if only_counts => "ByLateness",
            Some(Shape::UntilEnd) if is_commutative => "Never",
            Some(shape) if is_commutative && shape.is_timed() && !self.fires_again() => "ByLateness",
            _ => "Always",
        }
    }

    /// Whether what comes of a record may still be to come when a barrier has passed it.
    pub fn holds_records(&self) -> bool {
        self.kind == Kind::Iterate
            || self.holds_on_trait()
            || self.call.iter().flat_map(|call| &call.hooks).any(|(arm, _)| arm != "flush")
    }

    /// Whether its results may have other times than the record that it has just taken.
    pub fn makes_new_records(&self) -> bool {
        self.kind == Kind::Iterate || self.holds_on_trait() || self.hook("timer").is_some()
    }

    fn holds_on_trait(&self) -> bool {
        self.kind.is_on_trait() && self.rules().is_none_or(|rules| rules.holds_records)
    }

    /// Whether it gives records that no record caused, and so must head its chain.
    pub fn acts_alone(&self) -> bool {
        self.kind.is_on_trait() || self.call.as_ref().is_some_and(|call| !call.hooks.is_empty())
    }

    /// Whether it has state that outlasts its input. Windows and `debounce` have turned theirs into results by
    /// then. A user's own operator may not have.
    pub fn keeps_state(&self) -> bool {
        matches!(self.kind, Kind::Aggregate(_))
            || self.is_transform()
            || self.rules().is_some_and(|rules| rules.keeps_state)
            || !(self.annotations.state.is_empty() && self.annotations.broadcast_state.is_empty())
    }
}

impl Input {
    pub fn partitioners(&self) -> impl Iterator<Item = &Partitioner> {
        self.edges.iter().filter_map(|edge| edge.partitioner.as_ref())
    }

    pub fn is_broadcast(&self) -> bool {
        self.edges.iter().all(|edge| edge.variant() == "Broadcast")
    }

    pub fn is_newly_keyed(&self) -> bool {
        matches!(self.key, Some(Keying::New(_)))
    }

    /// Whether nothing is said of how its records are shared out.
    pub fn is_plain(&self) -> bool {
        !self.is_newly_keyed() && self.partitioners().next().is_none()
    }
}

impl Edge {
    /// Its partitioner's name in the runtime.
    pub fn variant(&self) -> &'static str {
        self.partitioner.as_ref().map_or("Default", |partitioner| partitioner.variant)
    }
}
