//! Failing a job with a reason and a remedy just before the system would kill it for lack of memory.

use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use dataflow_core::error::Flow;
use dataflow_core::sync::lock;

use super::JobState;

/// How often a busy worker looks at the process's memory.
pub(crate) const LOOK_AT_MEMORY: Duration = Duration::from_millis(20);

/// From this percentage of the limit on, operators report their keys.
const TIGHT: u64 = 75;
/// At this one the job fails.
const FULL: u64 = 95;

/// An operator with fewer keys than this is not blamed.
const MANY_KEYS: usize = 10_000;

/// The bytes that the process uses, and the most that it may.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct MemoryUse {
    pub used: u64,
    pub limit: u64,
}

#[derive(Default)]
pub(crate) struct MemoryWatch {
    is_tight: AtomicBool,
    /// By node and subtask.
    keys: Mutex<HashMap<(usize, usize), usize>>,
}

impl MemoryWatch {
    #[inline]
    pub fn is_tight(&self) -> bool {
        self.is_tight.load(Relaxed)
    }

    pub fn note_keys(&self, node: usize, subtask: usize, keys: usize) {
        if self.is_tight() {
            lock(&self.keys).insert((node, subtask), keys);
        }
    }

    /// The node with the most keys, and their number.
    fn largest(&self) -> Option<(usize, usize)> {
        let mut by_node = HashMap::new();
        lock(&self.keys).iter().for_each(|(&(node, _), keys)| *by_node.entry(node).or_insert(0) += keys);
        by_node.into_iter().max_by_key(|&(_, keys)| keys).filter(|&(_, keys)| keys >= MANY_KEYS)
    }
}

impl JobState {
    /// Fails the job if the process has nearly used up its memory.
    pub fn check_memory(&self) -> Flow {
        let Some(MemoryUse { used, limit }) = (self.config.memory_use)() else { return Ok(()) };
        let was_tight = self.memory.is_tight.swap(used >= limit / 100 * TIGHT, Relaxed);
        // The operators get one more step in which to report.
        if used < limit / 100 * FULL || !was_tight {
            return Ok(());
        }
        let full = format!("the process has used {} MiB of its {} MiB of memory", used >> 20, limit >> 20);
        let (node, cause) = match self.memory.largest() {
            Some((node, keys)) => {
                let remedy = match self.budget {
                    Some(_) => "lower `--state-memory`",
                    None => "make the job `#![checkpointed]`, so that state goes to disk",
                };
                let others = "or let keys expire with a `#[ttl]` or a window, or give the process more memory";
                (Some(node), format!("{full}, and this operator has the most keys, {keys}; {remedy}, {others}"))
            }
            None => {
                let suspects = "a `collect()`, a sort or one key's value may be growing without end";
                (None, format!("{full}; {suspects}, and if not, give the process more memory"))
            }
        };
        Err(self.lifecycle.fail(match node {
            Some(node) => self.plan.error(node, None, cause.into()),
            None => cause.into(),
        }))
    }
}
