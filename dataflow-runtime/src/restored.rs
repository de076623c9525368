//! The checkpoint that a job starts from, with each subtask's state given to the node that claims it.
//!
//! # Resuming
//!
//! 1. The coordinator locks the folder and reads the newest checkpoint. Each saved state goes to the node that has its
//!    name. If no node claims a state, the job is refused, unless `--drop-state` names that state.
//! 2. Each source and each sink is given what it saved, and is then opened. A source that had ended is not opened.
//! 3. Each worker offers the saved parts to its tasks. Keyed state is saved by key and never by hash, so a subtask can
//!    pick out its own keys at any parallelism.
//! 4. Once every worker has loaded its state, the sinks commit the checkpoint again, as a crash may have cut that
//!    short. Only then do the sources read.

use std::path::Path;

use dataflow_core::random::random_id;
use dataflow_core::{Checkpoint, Result, Subtask};
use dataflow_state::snapshot::{Manifest, Origin, SubtaskState};

use crate::config::Config;
use crate::plan::Plan;

pub(crate) struct Restored {
    /// 0 on a first run.
    pub number: u64,
    pub job_id: String,
    /// See [`Checkpoint::is_superseded`].
    pub is_superseded: bool,
    /// The savepoint that the job began from, in this run or an earlier one.
    pub origin: Option<Origin>,
    /// Whether this is that savepoint itself. See the `starting` module.
    pub is_inherited: bool,
    /// The operators whose state `--drop-state` has dropped.
    pub dropped: Vec<String>,
    /// For each node, in the order of the subtasks that saved them.
    states: Vec<Vec<SubtaskState>>,
}

impl Restored {
    /// For a first run.
    pub fn empty(plan: &Plan) -> Self {
        Self {
            number: 0,
            job_id: random_id(),
            is_superseded: false,
            origin: None,
            is_inherited: false,
            dropped: Vec::new(),
            states: plan.spec().nodes.iter().map(|_| Vec::new()).collect(),
        }
    }

    /// Refuses a checkpoint of another job, or one with state that would be lost.
    pub fn claim(manifest: Manifest, plan: &Plan, config: &Config, folder: &Path) -> Result<Self> {
        let Manifest { number, job_id, job_name, origin, mut states } = manifest;
        let folder = folder.display();
        if let Some((then, now)) = job_name.as_deref().zip(plan.given_name()).filter(|(then, now)| then != now) {
            let remedy = "give each job a folder of its own";
            return Err(
                format!("`{folder}` has the checkpoints of the job `{then}`, and this is `{now}`; {remedy}").into()
            );
        }
        let mut restored = Self { number, job_id, origin, ..Self::empty(plan) };
        let names: Vec<Option<&str>> = (0..restored.states.len()).map(|node| plan.state_name(node)).collect();
        let mut unclaimed = Vec::new();
        states.sort_by_key(|state| state.subtask);
        for state in states {
            match names.iter().position(|&name| name == Some(&state.operator)) {
                Some(node) => restored.states[node].push(state),
                None if state.ended || state.watermark.is_some() || !state.parts.is_empty() => {
                    unclaimed.push(state.operator);
                }
                None => {}
            }
        }
        unclaimed.sort();
        unclaimed.dedup();
        restored.dropped = unclaimed.extract_if(.., |name| config.drop_state.contains(name)).collect();
        let Some(first) = unclaimed.first() else { return Ok(restored) };
        Err(format!(
            "checkpoint {number} in `{folder}` has state that no operator of this job claims: `{}`. To keep it, give \
             the operator its old name, as `#[name({first:?})]`; to drop it, run with `--drop-state {first:?}`. If \
             the folder is another job's, give this job a folder of its own",
            unclaimed.join("`, `")
        )
        .into())
    }

    pub fn states(&self, node: usize) -> &[SubtaskState] {
        &self.states[node]
    }

    /// All that a source or a sink saved.
    pub fn checkpoint(&self, node: usize) -> Checkpoint<'_> {
        self.checkpoint_under(&self.job_id, node)
    }

    /// The same for a sink to commit again, which it must do under the id of the job that took the checkpoint.
    pub fn checkpoint_to_commit(&self, node: usize) -> Checkpoint<'_> {
        let job_id = self.origin.as_ref().filter(|_| self.is_inherited).map_or(&self.job_id, |origin| &origin.job_id);
        self.checkpoint_under(job_id, node)
    }

    fn checkpoint_under<'a>(&'a self, job_id: &'a str, node: usize) -> Checkpoint<'a> {
        checkpoint_of(self.number, job_id, &self.states[node], self.is_superseded).inherited(self.is_inherited)
    }

    /// Whether the input of every subtask of `node` was complete.
    pub fn has_ended(&self, node: usize) -> bool {
        !self.states[node].is_empty() && self.states[node].iter().all(|state| state.ended)
    }

    /// Whether one subtask of `node` has already done what it does at its end.
    pub fn has_ended_in(&self, node: usize, subtask: &Subtask) -> bool {
        let is_own = |it: &SubtaskState| (it.subtask, it.parallelism) == (subtask.index(), subtask.parallelism());
        self.has_ended(node) || self.states[node].iter().any(|state| state.ended && is_own(state))
    }

    /// The watermark that `node` starts with.
    pub fn watermark(&self, node: usize) -> i64 {
        self.states[node].iter().filter_map(|state| state.watermark).fold(i64::MIN, i64::max)
    }
}

/// What the subtasks of a source or a sink saved, in the form that the connector is given.
pub(crate) fn checkpoint_of<'a>(
    number: u64,
    job_id: &'a str,
    states: impl IntoIterator<Item = &'a SubtaskState>,
    is_superseded: bool,
) -> Checkpoint<'a> {
    let parts = states.into_iter().flat_map(|state| &state.parts);
    Checkpoint::new(number, job_id, parts.map(|part| part.bytes.as_slice()).collect(), is_superseded)
}
