//! A job's graph, as the macro writes it down. Nodes, chains and edges are each in a topological order, and refer to
//! one another by index.

use dataflow_core::Place;

pub use super::switches::Switch;

/// All that is known of a job before it runs.
pub struct Description {
    pub(crate) spec: &'static Spec,
    /// Its `#![name]`.
    pub name: Option<String>,
    pub(crate) parallelism: Option<usize>,
    /// One for each node.
    pub(crate) stages: Vec<NodeSettings>,
    /// The record type of each stream.
    pub(crate) types: Vec<&'static str>,
    pub(crate) switches: Vec<Switch>,
    /// The nodes whose exchange the switches have removed.
    pub(crate) bypassed: Vec<usize>,
}

/// What values and types say about a node.
pub(crate) struct NodeSettings {
    pub name: Option<String>,
    pub parallelism: Option<usize>,
    pub subtasks: Subtasks,
}

/// What the type of a source or a sink says about its subtasks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subtasks {
    /// It can only run as one.
    One,
    /// It has any number.
    Any,
    /// See [`Sink::KEEPS_ORDER`](dataflow_core::Sink::KEEPS_ORDER).
    OneIfOrdered,
}

/// The values of a `name` and a `parallelism` annotation.
type Settings = (Option<String>, Option<usize>);

impl Description {
    /// Puts together what the job's text says, what its annotations come to, and what its types say.
    pub fn new(
        spec: &'static Spec,
        job: Settings,
        nodes: &[Settings],
        subtasks: &[Subtasks],
        types: &[&'static str],
    ) -> Self {
        let stages = nodes.iter().cloned().zip(subtasks).map(|((name, parallelism), &subtasks)| NodeSettings {
            name,
            parallelism,
            subtasks,
        });
        Self {
            spec,
            name: job.0,
            parallelism: job.1,
            stages: stages.collect(),
            types: types.to_vec(),
            switches: Vec::new(),
            bypassed: Vec::new(),
        }
    }
}

/// The constant part of a [`Description`].
pub struct Spec {
    /// The stages.
    pub nodes: &'static [NodeSpec],
    /// The runs of stages that share a loop.
    pub chains: &'static [ChainSpec],
    /// The links between chains.
    pub edges: &'static [EdgeSpec],
    /// Whether it has `#![checkpointed]`.
    pub checkpointed: bool,
    /// Whether it has `#![distributed]`.
    pub distributed: bool,
}

/// A source, operator or sink.
pub struct NodeSpec {
    /// What it is called without a `#[name]`.
    pub word: &'static str,
    /// How it shows in the plan.
    pub role: Role,
    /// Where it is written.
    pub place: Place,
    /// Its parallelism without a `#[parallelism]`.
    pub width: Width,
    /// The chain that runs it.
    pub chain: usize,
    /// The streams that it reads.
    pub inputs: &'static [InputSpec],
    /// The counters of its chain that add up to the records in.
    pub received: &'static [usize],
    /// Those that add up to the records out.
    pub sent: &'static [usize],
    /// Those that add up to the late records.
    pub late: &'static [usize],
    /// Those that add up to the records whose times were too far ahead to move the watermark.
    pub outliers: &'static [usize],
    /// Its watermark.
    pub timing: Timing,
    /// Whether it makes a watermark or may act on one, and does not only pass one on.
    pub minds_time: bool,
    /// If it has state in a checkpointed job, what that is saved under without a `#[name]`.
    pub saved_as: Option<&'static str>,
}

/// Which of its chain's watermarks is a node's.
#[derive(Clone, Copy, Debug)]
pub enum Timing {
    /// None of them.
    Untimed,
    /// This one, which comes with its input.
    Follows(usize),
    /// This one, which it makes from timestamps.
    Sets(usize),
}

/// How a node shows in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// As a source.
    Source,
    /// As an operator.
    Operator,
    /// As a sink.
    Sink,
    /// A `split` without annotations: as part of an edge, unless records change subtask on their way to it.
    Split,
    /// Not at all: it only takes the keys off records whose reader has no use for them.
    Hidden,
}

/// The parallelism of a node that has none of its own.
#[derive(Clone, Copy, Debug)]
pub enum Width {
    /// The options', else the job's, else the number of cores.
    Default,
    /// One subtask.
    One,
    /// That of its widest input.
    Input,
    /// That of this node, which is the head of its loop.
    Loop(usize),
}

/// A stream that a node reads.
pub struct InputSpec {
    /// The node that gives it.
    pub from: usize,
    /// Its number among the job's streams.
    pub stream: usize,
    /// The tag or side output that it is.
    pub tag: Option<&'static str>,
    /// How its records reach the reader.
    pub partitioner: Partitioner,
    /// The counter of its records, in the chain of `from`.
    pub counter: usize,
}

/// A run of nodes that share one loop. A source, and a sink that is an expression, is a chain by itself.
pub struct ChainSpec {
    /// Its first node.
    pub head: usize,
    /// How many counters it has. The first two count what each side received, or what a source read.
    pub counters: usize,
    /// How many watermarks it keeps: that of its input, then one for each stage that takes timestamps.
    pub clocks: usize,
    /// Those of them that are a `wall_time`'s.
    pub wall_clocks: &'static [usize],
    /// Whether records may come out of it long after they went in.
    pub holds_records: bool,
    /// Whether it has state that outlasts its input.
    pub keeps_state: bool,
    /// Whether its head gives records of its own making, as a window does, which belong to no split of a source.
    pub makes_new_records: bool,
    /// Whether it has an `event_time`.
    pub has_event_time: bool,
    /// When its results could show the order of its records.
    pub order_shows: OrderShows,
    /// Whether it needs a step at each barrier and at its end, to flush what a user's locals hold.
    pub flushes: bool,
    /// Whether its watermark moves with the wall clock, and so between the blocks of its input.
    pub follows_wall_clock: bool,
    /// Whether it is a `map_async`.
    pub is_async: bool,
    /// Its `#[first]` input, and the source chains that wait for it.
    pub first: Option<(Side, &'static [usize])>,
}

/// When the order of a stage's records could show in its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OrderShows {
    /// Its results are the same in any order, or are promised in no order.
    Never,
    /// Each key's results are the same in any order, as long as the same records are late.
    ByLateness,
    /// They could show it in any case.
    Always,
}

/// A link from one chain to another.
pub struct EdgeSpec {
    /// The sending chain.
    pub from: usize,
    /// The receiving chain.
    pub to: usize,
    /// The receiver's input.
    pub side: Side,
    /// How records are shared out.
    pub partitioner: Partitioner,
    /// If it carries timestamps, the sender's watermark that goes with them.
    pub clock: Option<usize>,
    /// Whether it is on the way from the head of a loop to its tail.
    pub in_loop: bool,
    /// Whether its records only fill a table. No result comes of them, so no watermark waits for them.
    pub fills_table: bool,
}

/// An input of a stage. Only `connect` has a right one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The first or only input.
    Left,
    /// The second input.
    Right,
}

/// How records are shared out among the subtasks of their reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partitioner {
    /// Forward at equal parallelism, else rebalance; either way, in the input's order.
    Default,
    /// To the subtask of the same number.
    Forward,
    /// To each in turn.
    Rebalance,
    /// To each of a few neighbours in turn.
    Rescale,
    /// To one at random.
    Shuffle,
    /// To all.
    Broadcast,
    /// To subtask 0.
    Global,
    /// Where the user's function says.
    Custom,
    /// By key.
    Hash,
    /// Already shared out by key: forward at equal parallelism, else by key again.
    Keyed,
    /// Back to the head of a loop: forward at equal parallelism, else rebalance.
    Feedback,
}

impl Partitioner {
    /// What it comes to between these parallelisms.
    pub(crate) fn resolve(self, senders: usize, receivers: usize) -> Self {
        match self {
            Self::Default | Self::Keyed if senders == receivers => Self::Forward,
            Self::Default => Self::Rebalance,
            Self::Keyed => Self::Hash,
            named => named,
        }
    }

    /// Its name in Flink's plans.
    pub(crate) fn ship_strategy(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}
