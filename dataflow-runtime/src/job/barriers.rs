//! Barriers, which mark one cut through all the streams of a job.
//!
//! 1. A connector asks for a barrier by raising the requested `number`. The coordinator asks for one by raising the
//!    requested `checkpoint`.
//! 2. Each source sends the latest request behind the records that it has read. Two requests may thus share a barrier.
//! 3. A task passes a barrier on once it has come through every input channel that is still open, after it has flushed
//!    what it buffers. It keeps reading the channels that were early, as not reading one could deadlock the job.
//! 4. A task that has passed on a new `checkpoint` pauses until the coordinator releases that. The sources have paused
//!    first, so no record is under way once every task has.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use serde::{Deserialize, Serialize};

use super::Notifier;

/// The latest requests that a barrier answers. Both numbers only rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Barrier {
    pub number: u64,
    /// It stays 0 in a job that takes no checkpoints.
    pub checkpoint: u64,
}

impl Barrier {
    /// Whether this answers a request that `other` does not.
    pub fn is_past(self, other: Self) -> bool {
        self.number > other.number || self.checkpoint > other.checkpoint
    }

    /// The requests that both answer.
    pub fn shared_with(self, other: Self) -> Self {
        Self { number: self.number.min(other.number), checkpoint: self.checkpoint.min(other.checkpoint) }
    }
}

pub(crate) struct Barriers {
    number: AtomicU64,
    checkpoint: AtomicU64,
    /// The latest checkpoint that tasks may go on from.
    released: AtomicU64,
    /// Whether the checkpoint that the tasks began at has been released.
    has_started: AtomicBool,
    notifier: Arc<Notifier>,
}

impl Barriers {
    pub fn new(notifier: Arc<Notifier>) -> Self {
        Self { number: 0.into(), checkpoint: 0.into(), released: 0.into(), has_started: false.into(), notifier }
    }

    pub fn requested(&self) -> Barrier {
        Barrier { number: self.number.load(SeqCst), checkpoint: self.checkpoint.load(SeqCst) }
    }

    /// Asks for a barrier, and gives its number.
    pub fn request(&self) -> u64 {
        let number = self.number.fetch_add(1, SeqCst) + 1;
        self.notifier.announce();
        number
    }

    /// Takes in the latest number that another process has asked for.
    pub fn merge(&self, number: u64) {
        if self.number.fetch_max(number, SeqCst) < number {
            self.notifier.wake_workers();
        }
    }

    pub fn request_checkpoint(&self, checkpoint: u64) {
        self.checkpoint.store(checkpoint, SeqCst);
        self.notifier.wake_workers();
    }

    pub fn released(&self) -> u64 {
        self.released.load(SeqCst)
    }

    pub fn has_started(&self) -> bool {
        self.has_started.load(SeqCst)
    }

    pub fn release(&self, checkpoint: u64) {
        self.has_started.fetch_or(checkpoint >= self.checkpoint.load(SeqCst), SeqCst);
        self.released.store(checkpoint, SeqCst);
        self.notifier.wake_workers();
    }
}
