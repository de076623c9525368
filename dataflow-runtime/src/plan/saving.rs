//! What a plan says of checkpoints: which nodes have state, and under what names.

use std::fmt::Display;
use std::time::Duration;

use dataflow_core::bucket::is_url;
use dataflow_core::{Error, Result};

use super::{Partitioner, Plan, Timing};
use crate::config::Config;

impl Plan {
    /// Whether the job has `#![checkpointed]`.
    #[doc(hidden)]
    pub fn is_checkpointed(&self) -> bool {
        self.spec().checkpointed
    }

    /// The name that a node's state is saved under, if it has any.
    pub(crate) fn state_name(&self, node: usize) -> Option<&str> {
        let default = self.spec().nodes[node].saved_as.filter(|_| !self.is_off(node))?;
        Some(self.description.stages[node].name.as_deref().unwrap_or(default))
    }

    /// The nodes of a chain that have state, with their names.
    pub(crate) fn saving_nodes(&self, chain: usize) -> impl Iterator<Item = (usize, &str)> {
        let nodes = self.spec().nodes.iter().enumerate().filter(move |(_, node)| node.chain == chain);
        nodes.filter_map(|(node, _)| Some((node, self.state_name(node)?)))
    }

    /// Whether a node's watermark is saved with it. After a `key_by` all subtasks hear of the same ones, so that any of
    /// theirs is right for whoever gets their keys.
    pub(crate) fn resumes_watermark(&self, node: usize) -> bool {
        let node = &self.spec().nodes[node];
        matches!(node.timing, Timing::Follows(0))
            && node.inputs.iter().any(|input| matches!(input.partitioner, Partitioner::Hash | Partitioner::Keyed))
    }

    /// The error for a node that cannot take what it saved in an earlier run.
    pub(crate) fn refusal(&self, node: usize, reason: &dyn Display) -> Error {
        let name = self.state_name(node).unwrap_or_default();
        let remedy = format!("to start it afresh, give it another `#[name]` and run with `--drop-state {name:?}`");
        self.error(node, None, format!("cannot resume the state saved as `{name}`: {reason}; {remedy}").into())
            .permanent()
    }

    /// Refuses options that do not suit the job, and names that only their values show to clash.
    pub(crate) fn check_checkpoints(&self, config: &Config) -> Result<()> {
        if config.state_dir.as_deref().is_some_and(is_url) {
            return Err("`--state-dir` is a URL, and must be a folder on a local disk".into());
        }
        if !self.spec().checkpointed && config.checkpoint_dir.is_some() {
            return Err("this job was given a checkpoint folder, but has no `#![checkpointed]` at its top".into());
        }
        let needs_folder =
            [("--from", config.from.is_some() && !config.is_trial), ("--must-resume", config.must_resume)];
        let needs_either = ("--check-resume", config.is_trial);
        if let Some((flag, _)) = needs_folder.into_iter().chain([needs_either]).find(|&(_, is_given)| is_given) {
            if !self.spec().checkpointed {
                return Err(format!("this job was given `{flag}`, but has no `#![checkpointed]` at its top").into());
            }
            if config.checkpoint_dir.is_none() && !(config.is_trial && config.from.is_some()) {
                return Err(format!("`{flag}` needs `--checkpoint-dir DIR`").into());
            }
        }
        if config.keep_checkpoints == 0 {
            return Err("a job must keep at least 1 checkpoint, to resume from".into());
        }
        if config.checkpoint_interval < Duration::from_millis(1) {
            return Err("the checkpoint interval must be at least 1 ms".into());
        }
        for node in 0..self.spec().nodes.len() {
            let Some(name) = self.state_name(node) else { continue };
            let reason = if let Some(twin) = (0..node).find(|&earlier| self.state_name(earlier) == Some(name)) {
                let place = self.spec().nodes[twin].place;
                format!("its state and that of the stage at {place} would both be saved as `{name}`; rename one")
            } else if config.drop_state.iter().any(|dropped| dropped == name) {
                // Left in a service's command line, the flag would otherwise wipe the state at every restart.
                format!("only the state of an operator that is gone can be dropped, and this is `{name}`; rename it")
            } else {
                continue;
            };
            return Err(self.error(node, None, reason.into()));
        }
        Ok(())
    }
}
