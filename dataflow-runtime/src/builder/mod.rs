//! Puts a job together from what its generated code hands over: first the sources, then the edges and chains in order.
//! `running` then runs it.

mod chains;
mod edges;
mod loops;
mod running;
mod trial;

use std::sync::Arc;

use dataflow_core::subtask::JobContext;
use dataflow_core::{Cause, Error, Result, panics};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::coordinator::Coordinator;
use crate::exchange::Exchanges;
use crate::execution::Launch;
use crate::job::{Alignment, JobState};
use crate::new_ttl::latest_times;
use crate::plan::{ExecutionGraph, PlannerInputs};
use crate::restored::Restored;
use crate::task::{SilenceReports, TaskFactory};

/// A job under construction.
pub struct JobBuilder<'a> {
    job: Arc<JobState>,
    on_stuck: Option<Box<dyn FnOnce(Error)>>,
    planner_inputs: PlannerInputs,
    silences: SilenceReports,
    /// Made when the first edge needs them, by when every source is open.
    exchanges: Option<Exchanges>,
    factories: Vec<(usize, Box<dyn TaskFactory + 'a>)>,
    /// `restored` and `coordinator` are `Some` if the job takes checkpoints. `restored` is taken when the workers
    /// start. A trial has no coordinator.
    restored: Option<Arc<Restored>>,
    coordinator: Option<Coordinator>,
    /// Whether an earlier run finished the job, so that nothing is to be opened.
    had_finished: bool,
}

impl<'a> JobBuilder<'a> {
    /// Starts on a job, and reads its latest checkpoint.
    pub fn new(Launch { job, on_stuck }: Launch) -> Result<Self> {
        let (coordinator, restored, had_finished) = match &job.config.checkpoint_dir {
            _ if job.config.is_trial => {
                let (restored, had_finished) = trial::find(&job)?;
                (None, Some(Arc::new(restored)), had_finished)
            }
            Some(folder) => {
                let (coordinator, restored) = Coordinator::open(&job, folder)?;
                let had_finished = coordinator.had_finished;
                (Some(coordinator), Some(Arc::new(restored)), had_finished)
            }
            None => (None, None, false),
        };
        if let Some(restored) = &restored {
            job.checkpoints.latest_times.get_or_init(|| latest_times(&job.plan, restored));
        }
        let (planner_inputs, silences, exchanges, factories) = Default::default();
        Ok(Self {
            job,
            on_stuck: Some(on_stuck),
            planner_inputs,
            silences,
            exchanges,
            factories,
            restored,
            coordinator,
            had_finished,
        })
    }

    /// Refuses to run if one of `node`'s settings is wrong.
    pub fn check<T>(&self, node: usize, setting: Result<T, String>) -> Result<T> {
        setting.map_err(|reason| self.job.plan.error(node, None, reason.into()).permanent())
    }

    /// Has the sources say when a split has been silent for an `event_time`'s spans, in milliseconds.
    pub fn report_silence_after(&mut self, idle_after: Option<i64>, advance_after: Option<i64>) {
        self.silences.idle_spans.extend(idle_after);
        self.silences.advance_spans.extend(advance_after);
    }

    /// Tells the queryable of `node` which subtask owns each key.
    pub fn divide_keys<K, V>(&self, node: usize, queryable: &crate::Queryable<K, V>) {
        if !self.job.config.is_trial {
            queryable.divide(self.job.plan.parallelism(node), self.job.member());
        }
    }

    /// Plans the job, if that has not been done, and gives the channels of its edges.
    fn exchanges(&mut self) -> &Exchanges {
        self.exchanges.get_or_insert_with(|| {
            let JobState { plan, config, graph, alignment, notifier, .. } = &*self.job;
            let graph =
                graph.get_or_init(|| ExecutionGraph::new(plan, config, self.job.member(), &self.planner_inputs));
            alignment.get_or_init(|| Alignment::new(plan, graph, self.job.member(), Arc::clone(notifier)));
            Exchanges::new(graph, self.job.member())
        })
    }

    fn add(&mut self, chain: usize, factory: Box<dyn TaskFactory + 'a>) {
        self.factories.push((chain, factory));
    }

    fn head_of(&self, chain: usize) -> usize {
        self.job.plan.spec().chains[chain].head
    }

    /// Waits for every process to get here, and gives the value of each.
    fn gather<T: Serialize + DeserializeOwned>(&self, own: T) -> Result<Vec<T>> {
        self.job.peers.gather(own).map_err(|halt| self.job.lifecycle.explain(halt))
    }

    /// Runs the code of the source or sink of `chain`.
    fn call(&self, chain: usize, code: impl FnOnce() -> Result<(), Cause>) -> Result<()> {
        // The error goes by way of the job, since other processes must hear even of a `Stopping`, and one of them may
        // have failed first.
        panics::catch_cause(code)
            .map_err(|cause| self.job.lifecycle.explain(self.job.fail(self.head_of(chain), None, cause)))
    }
}
