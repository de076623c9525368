//! For each source, whether it must still wait before it reads, and whether its last block has been claimed.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::Notifier;
use crate::plan::Plan;

/// Both lists have an item for each chain, of which only those of sources matter.
pub(crate) struct SourceGates {
    /// How many events the source waits for: each worker being ready, and each subtask of a `connect` having had its
    /// `#[first]` input.
    holds: Vec<AtomicUsize>,
    /// Whether it is a source in blocks whose last block has been claimed.
    exhausted: Vec<AtomicBool>,
    notifier: Arc<Notifier>,
}

impl SourceGates {
    pub fn new(plan: &Plan, notifier: Arc<Notifier>) -> Self {
        let chains = plan.spec().chains;
        let mut holds = vec![plan.slots(); chains.len()];
        for chain in chains {
            for &source in chain.first.iter().flat_map(|(_, sources)| *sources) {
                holds[source] += plan.parallelism(chain.head);
            }
        }
        let exhausted = chains.iter().map(|_| false.into()).collect();
        Self { holds: holds.into_iter().map(AtomicUsize::new).collect(), exhausted, notifier }
    }

    pub fn is_held(&self, source: usize) -> bool {
        self.holds[source].load(SeqCst) > 0
    }

    /// Whether every worker, in every process, has built its tasks. Each chain waits for that, and some for nothing else.
    pub fn are_workers_ready(&self) -> bool {
        (0..self.holds.len()).any(|chain| !self.is_held(chain))
    }

    /// Notes that one of the events has happened that each of these sources waits for.
    pub fn release(&self, sources: impl Iterator<Item = usize>) {
        if sources.filter(|&source| self.holds[source].fetch_sub(1, SeqCst) == 1).count() > 0 {
            self.notifier.wake_workers();
        }
    }

    pub fn is_exhausted(&self, source: usize) -> bool {
        self.exhausted[source].load(SeqCst)
    }

    /// Notes that one subtask of a source in blocks has ended. What follows its last block waits for the other subtasks
    /// to end too.
    pub fn exhaust(&self, source: usize) {
        if !self.exhausted[source].swap(true, SeqCst) {
            self.notifier.announce();
        }
    }

    pub fn exhausted_sources(&self) -> Vec<usize> {
        (0..self.exhausted.len()).filter(|&source| self.is_exhausted(source)).collect()
    }
}
