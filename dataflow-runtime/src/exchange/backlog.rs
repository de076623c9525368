//! Limits the records under way on a wide edge as a whole.
//!
//! A *wide* edge routes records one by one to many receivers. It has so many channels that their queues together could
//! hold gigabytes. Short queues are no cure, since a sender would then wait for each of its receivers in turn. So the
//! edge counts its records, and the sources that feed it pause while the count is over `ExecutionEdge::backlog_limit`.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::job::Notifier;

/// The records that have been sent on an edge within this process, and that no receiver has taken up yet.
pub(crate) struct Backlog {
    records: AtomicUsize,
    limit: usize,
    is_awaited: AtomicBool,
}

impl Backlog {
    pub fn new(limit: usize) -> Self {
        Self { records: AtomicUsize::new(0), limit, is_awaited: false.into() }
    }

    pub fn add(&self, records: usize) {
        self.records.fetch_add(records, SeqCst);
    }

    /// Wakes the paused sources once half of the limit is free.
    pub fn remove(&self, records: usize, notifier: &Notifier) {
        let left = self.records.fetch_sub(records, SeqCst) - records;
        if left <= self.limit / 2 && self.is_awaited.load(SeqCst) && self.is_awaited.swap(false, SeqCst) {
            notifier.wake_workers();
        }
    }

    /// The number of records, if it is over the limit. The caller's worker will then be woken.
    pub fn excess(&self) -> Option<usize> {
        let look = || Some(self.records.load(SeqCst)).filter(|&records| records > self.limit);
        look()?;
        self.is_awaited.store(true, SeqCst);
        look()
    }
}
