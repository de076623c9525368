//! A job's graph. The macro writes its `spec`, a [`Plan`] adds the parallelisms, and the planner in `execution` decides
//! how each edge works. `text`, `json`, `dot` and `mermaid` print its `view`.

mod dot;
mod execution;
mod json;
mod loops;
mod member;
mod mermaid;
mod origins;
mod saving;
pub(crate) mod spec;
mod splits;
mod switches;
mod text;
mod view;

use std::num::NonZeroUsize;
use std::sync::{Arc, LazyLock};
use std::{fmt, thread};

use dataflow_core::error::Origin;
use dataflow_core::{Cause, Error, Result};

pub(crate) use execution::{Delivery, ExecutionEdge, ExecutionGraph, PlannerInputs};
pub(crate) use loops::LoopEnds;
pub(crate) use member::Member;
pub(crate) use origins::Origins;
pub(crate) use spec::*;

pub(crate) use view::{Vertex, View, short_type};

use crate::config::Config;

/// Each pair of subtasks on an edge has a queue, so memory grows with the square of this.
const MAX_PARALLELISM: usize = 1024;

pub(crate) static CORES: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZeroUsize::get));

/// The graph of a job: its operators, their parallelisms, and how records pass between them. It prints as text.
#[derive(Clone)]
pub struct Plan {
    description: Arc<Description>,
    /// One for each node.
    parallelisms: Vec<usize>,
    /// One for each chain.
    tracks_splits: Vec<bool>,
}

impl Plan {
    /// The plan that `config` gives, if all its hosts have as many cores as this one.
    #[doc(hidden)]
    pub fn new(description: &Arc<Description>, config: &Config) -> Self {
        Self::for_cores(description, config, *CORES)
    }

    /// The plan that `config` gives if each host has so many cores.
    pub(crate) fn for_cores(description: &Arc<Description>, config: &Config, cores: usize) -> Self {
        let default = config.parallelism.or(description.parallelism).unwrap_or(cores * config.hosts.len().max(1));
        let mut parallelisms: Vec<usize> = Vec::new();
        for (index, (node, stage)) in description.spec.nodes.iter().zip(&description.stages).enumerate() {
            let widest_input = node.inputs.iter().map(|input| parallelisms[input.from]).max().unwrap_or(1);
            if description.is_bypassed(index) {
                parallelisms.push(widest_input);
                continue;
            }
            let unannotated = match node.width {
                _ if stage.subtasks == Subtasks::One => 1,
                Width::One => 1,
                Width::Input => widest_input,
                Width::Loop(head) => parallelisms[head],
                Width::Default => default,
            };
            parallelisms.push(stage.parallelism.unwrap_or(unannotated));
        }
        let mut plan = Self { description: Arc::clone(description), parallelisms, tracks_splits: Vec::new() };
        plan.trace_splits();
        plan
    }

    /// Refuses the mistakes that only the values of annotations show.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        for (index, node) in self.spec().nodes.iter().enumerate() {
            let parallelism = self.parallelism(index);
            let refuse = |reason: String| Err(self.error(index, None, reason.into()));
            if !(1..=MAX_PARALLELISM).contains(&parallelism) {
                return refuse(format!("its parallelism is {parallelism}, and must be from 1 to {MAX_PARALLELISM}"));
            }
            if parallelism > 1 && self.description.stages[index].subtasks == Subtasks::One {
                return refuse(format!(
                    "it can only run as one subtask, so remove its `#[parallelism({parallelism})]`"
                ));
            }
            let mut forwarded = node.inputs.iter().filter(|input| input.partitioner == Partitioner::Forward);
            if let Some(input) = forwarded.find(|input| self.parallelism(input.from) != parallelism) {
                let (name, upstream) = (self.name(input.from), self.parallelism(input.from));
                return refuse(format!(
                    "`#[forward]` needs equal parallelisms, but its own is {parallelism} and that of `{name}` is \
                     {upstream}; use `#[rebalance]` or `#[rescale]`"
                ));
            }
        }
        Ok(())
    }

    pub(crate) fn spec(&self) -> &'static Spec {
        self.description.spec
    }

    pub(crate) fn job_name(&self) -> &str {
        self.given_name().unwrap_or("job")
    }

    pub(crate) fn given_name(&self) -> Option<&str> {
        self.description.name.as_deref()
    }

    pub(crate) fn name(&self, node: usize) -> &str {
        self.description.stages[node].name.as_deref().unwrap_or(self.spec().nodes[node].word)
    }

    pub(crate) fn parallelism(&self, node: usize) -> usize {
        self.parallelisms[node]
    }

    pub(crate) fn chain_parallelism(&self, chain: usize) -> usize {
        self.parallelism(self.spec().chains[chain].head)
    }

    /// Whether a chain is a sink that takes its input in one subtask, if that input has an order.
    pub(crate) fn gathers_if_ordered(&self, chain: usize) -> bool {
        let stage = &self.description.stages[self.spec().chains[chain].head];
        stage.subtasks == Subtasks::OneIfOrdered && stage.parallelism.is_none()
    }

    /// A chain that only routes a source's records has that source as its head too, so the head does not tell.
    pub(crate) fn is_source(&self, chain: usize) -> bool {
        self.spec().edges.iter().all(|edge| edge.to != chain)
    }

    /// Whether records may come out of any stage long after they went in.
    pub(crate) fn holds_records(&self) -> bool {
        self.spec().chains.iter().any(|chain| chain.holds_records) || self.switched_on().any(|it| it.holds_records)
    }

    /// Whether any stage has state that outlasts its input.
    pub(crate) fn keeps_state(&self) -> bool {
        self.spec().chains.iter().any(|chain| chain.keeps_state) || self.switched_on().any(|it| it.keeps_state)
    }

    /// How many workers the job needs.
    pub(crate) fn slots(&self) -> usize {
        self.parallelisms.iter().copied().max().unwrap_or(0)
    }

    /// A failure of `node`.
    pub(crate) fn error(&self, node: usize, subtask: Option<usize>, cause: Cause) -> Error {
        let origin =
            Origin { node, operator: self.name(node).to_owned(), place: self.spec().nodes[node].place, subtask };
        Error::new(Some(origin), cause)
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
