//! All that one process mirrors of another. Each status replaces the one before it.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use dataflow_core::registry::Sample;
use serde::{Deserialize, Serialize};

use crate::job::{BlockCursor, CursorStatus, GaugesStatus, JobState, LifecycleStatus};

#[derive(Serialize, Deserialize)]
pub(super) struct Status {
    /// Whether its cursors are frozen for good, so that `cursors` is its last word on them.
    pub has_halted: bool,
    lifecycle: LifecycleStatus,
    barrier: u64,
    exhausted_sources: Vec<usize>,
    /// One for each chain.
    cursors: Vec<CursorStatus>,
    /// Those of its timed readers.
    positions: Vec<i64>,
    /// For each of its tasks.
    counters: Vec<Vec<u64>>,
    bytes_sent: u64,
    gauges: Option<GaugesStatus>,
    user_metrics: Option<Vec<Sample>>,
}

impl Status {
    pub fn of(job: &JobState, has_halted: bool, with_gauges: bool) -> Self {
        let member = job.member();
        let tasks = member.among(member.process, &job.counters.0);
        Self {
            has_halted,
            lifecycle: job.lifecycle.status(),
            barrier: job.barriers.requested().number,
            exhausted_sources: job.gates.exhausted_sources(),
            cursors: job.peers.cursors.iter().map(BlockCursor::status).collect(),
            positions: job.alignment.get().map(|alignment| alignment.positions_in(member.process)).unwrap_or_default(),
            counters: tasks.map(|task| task.all().map(|number| number.load(SeqCst)).collect()).collect(),
            bytes_sent: job.peers.own_bytes_sent(),
            gauges: with_gauges.then(|| job.gauges.status(member)).flatten(),
            user_metrics: with_gauges.then(|| job.gauges.user_metrics.own()),
        }
    }

    pub fn apply(self, job: &JobState, sender: usize) {
        let cursors = job.peers.cursors.iter().zip(self.cursors);
        if cursors.filter(|(cursor, status)| cursor.merge(sender, *status)).count() > 0 {
            job.notifier.wake_workers();
        }
        if let Some(alignment) = job.alignment.get() {
            alignment.merge(sender, &self.positions);
        }
        for (task, numbers) in job.member().among(sender, &job.counters.0).zip(self.counters) {
            task.all().zip(numbers).for_each(|(known, told)| known.store(told, SeqCst));
        }
        job.peers.bytes_sent[sender].store(self.bytes_sent, Relaxed);
        if let Some(gauges) = self.gauges {
            job.gauges.merge(job.member(), sender, gauges);
        }
        if let Some(samples) = self.user_metrics {
            job.gauges.user_metrics.hear(sender, samples);
        }
        self.exhausted_sources.into_iter().for_each(|source| job.gates.exhaust(source));
        job.barriers.merge(self.barrier);
        job.lifecycle.merge(self.lifecycle);
    }
}
