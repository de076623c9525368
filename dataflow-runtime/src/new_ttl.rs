//! The time from which a `#[ttl]` counts for state that was saved without one.
//!
//! On a timed stream that cannot be the watermark. Records may be further ahead of it than the ttl is long, and the next
//! of those would find a key expired that had only just been used.

use dataflow_state::snapshot::{StatePart, Ttl};

use crate::context::TaskState;
use crate::plan::{Plan, Timing};
use crate::restored::Restored;

/// For each node, the latest time that the stages before it had given a record.
pub(crate) fn latest_times(plan: &Plan, restored: &Restored) -> Vec<Option<i64>> {
    let mut latest: Vec<Option<i64>> = Vec::new();
    for (node, spec) in plan.spec().nodes.iter().enumerate() {
        let parts = restored.states(node).iter().flat_map(|state| &state.parts);
        latest.push(match spec.timing {
            Timing::Sets(_) => parts.filter_map(StatePart::latest_time).max(),
            _ => spec.inputs.iter().filter_map(|input| *latest.get(input.from)?).max(),
        });
    }
    latest
}

impl TaskState {
    /// What the `#[ttl]` of `node`, of so many milliseconds, means for state that was saved without one.
    pub fn new_ttl(&self, node: usize, is_timed: bool, millis: i64) -> Ttl {
        let start = match is_timed {
            false => Some(self.now()),
            true => self.job.checkpoints.latest_times.get().and_then(|latest| latest[node]),
        };
        Ttl { millis, start }
    }
}
