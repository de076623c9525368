//! `--check-resume`: the steps of resuming that can refuse, without any that changes something.
//!
//! The folder is read without its lock, so the job itself may be running. Sources are resumed, and opened if they
//! allow that, but never read. Sinks are resumed and asked, but never opened. Each subtask's state is loaded and
//! dropped, one at a time.

use std::sync::Arc;

use dataflow_core::sync::lock;
use dataflow_core::{Error, Result, panics};
use dataflow_state::snapshot::Folder;

use super::JobBuilder;
use crate::context::TaskState;
use crate::job::JobState;
use crate::restored::Restored;
use crate::starting;

/// Reads what the job would start from, and says whether it has finished.
pub(super) fn find(job: &JobState) -> Result<(Restored, bool)> {
    let folder = job.config.checkpoint_dir.as_deref().map(Folder::unlocked).transpose()?;
    let (mut restored, had_finished) = starting::find(job, folder.as_ref())?;
    if let Some(folder) = folder.filter(|_| !restored.is_inherited) {
        if restored.number == 0 {
            let folder = folder.path().display();
            return Err(format!("the job would not resume, as there is no checkpoint in `{folder}`").into());
        }
        restored.is_superseded = folder.has_gone_back();
    }
    Ok((restored, had_finished))
}

impl JobBuilder<'_> {
    /// Loads the state of every subtask, and leaves the verdict with the job.
    pub(super) fn try_resuming(&mut self, restored: &Restored) -> Result<()> {
        let job = Arc::clone(&self.job);
        let mut verdict = starting::describe(&job, restored);
        if self.had_finished {
            verdict += ", and do nothing, as it has already finished";
        } else {
            self.exchanges();
            for (chain, factory) in &self.factories {
                for subtask in 0..job.graph().chains[*chain].parallelism {
                    let task = TaskState::new(&job, *chain, subtask);
                    let load = || job.gauges.owner(&task.subtask).of(|| factory.try_loading(restored, &task));
                    let loaded = panics::catch(load).map_err(|panic| match panic.node {
                        Some(node) => job.plan.error(node, Some(subtask), panic.into()),
                        None => Error::new(None, panic.into()),
                    });
                    loaded?.map_err(|halt| job.lifecycle.explain(halt))?;
                }
            }
        }
        *lock(&job.checkpoints.verdict) = verdict;
        Ok(())
    }
}
