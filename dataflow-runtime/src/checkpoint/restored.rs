//! The checkpoint that a job starts from, with each share given to the node that claims it.

use std::path::Path;

use super::manifest::{Manifest, Share};
use crate::{Checkpoint, Options, Plan, Result, Subtask};

pub(crate) struct Restored {
    /// 0 on a first run.
    pub number: u64,
    pub job_id: String,
    /// See [`Checkpoint::is_superseded`].
    pub is_superseded: bool,
    /// For each node, in the order of the subtasks that saved them.
    shares: Vec<Vec<Share>>,
}

impl Restored {
    /// For a first run.
    pub(super) fn nothing(plan: &Plan) -> Self {
        let shares = plan.spec().nodes.iter().map(|_| Vec::new()).collect();
        Self { number: 0, job_id: format!("{:016x}", random_id()), is_superseded: false, shares }
    }

    /// Refuses a checkpoint of another job, or one with state that would be lost.
    pub(super) fn claim(manifest: Manifest, plan: &Plan, options: &Options, folder: &Path) -> Result<Self> {
        let Manifest { number, job_id, job_name, mut shares } = manifest;
        let folder = folder.display();
        if let Some((then, now)) = job_name.as_deref().zip(plan.given_name()).filter(|(then, now)| then != now) {
            let remedy = "give each job a folder of its own";
            return Err(
                format!("`{folder}` has the checkpoints of the job `{then}`, and this is `{now}`; {remedy}").into()
            );
        }
        let mut restored = Self { number, job_id, ..Self::nothing(plan) };
        let names: Vec<Option<&str>> = (0..restored.shares.len()).map(|node| plan.state_name(node)).collect();
        let mut unclaimed = Vec::new();
        shares.sort_by_key(|share| share.subtask);
        for share in shares {
            match names.iter().position(|&name| name == Some(&share.operator)) {
                Some(node) => restored.shares[node].push(share),
                None if options.drop_state.contains(&share.operator) => {}
                None if share.ended || share.watermark.is_some() || !share.parts.is_empty() => {
                    unclaimed.push(share.operator)
                }
                None => {}
            }
        }
        unclaimed.sort();
        unclaimed.dedup();
        let Some(first) = unclaimed.first() else { return Ok(restored) };
        Err(format!(
            "checkpoint {number} in `{folder}` has state that no operator of this job claims: `{}`. To keep it, give \
             the operator its old name, as `#[name({first:?})]`; to drop it, run with `--drop-state {first:?}`",
            unclaimed.join("`, `")
        )
        .into())
    }

    pub fn shares(&self, node: usize) -> &[Share] {
        &self.shares[node]
    }

    /// All that a source or a sink saved.
    pub fn checkpoint(&self, node: usize) -> Checkpoint<'_> {
        let mut checkpoint = Checkpoint::new(self.number, &self.job_id, self.shares[node].iter());
        checkpoint.is_superseded = self.is_superseded;
        checkpoint
    }

    /// Whether the input of every subtask of `node` was complete.
    pub fn has_ended(&self, node: usize) -> bool {
        !self.shares[node].is_empty() && self.shares[node].iter().all(|share| share.ended)
    }

    /// Whether one subtask of `node` has already done what it does at its end.
    pub fn has_ended_in(&self, node: usize, subtask: &Subtask) -> bool {
        let is_own = |share: &Share| (share.subtask, share.parallelism) == (subtask.index, subtask.parallelism);
        self.has_ended(node) || self.shares[node].iter().any(|share| share.ended && is_own(share))
    }

    /// The watermark that `node` starts with.
    pub fn watermark(&self, node: usize) -> i64 {
        self.shares[node].iter().filter_map(|share| share.watermark).fold(i64::MIN, i64::max)
    }
}

/// From the operating system's randomness, which the standard library seeds its hashers with.
fn random_id() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}
