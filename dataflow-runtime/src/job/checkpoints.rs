//! What the workers and the connectors leave for the checkpoint coordinator.

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use dataflow_core::sync::lock;
use dataflow_state::snapshot::{SpareBuffers, WorkerSnapshot};

use super::Notifier;

pub(crate) struct CheckpointState {
    /// How many workers of this process have made their tasks and loaded their state.
    pub ready_workers: AtomicUsize,
    /// How many workers, in all processes, have no unfinished task.
    pub finished_workers: AtomicUsize,
    /// What the workers of this process have saved for the checkpoint that is being taken.
    pub snapshots: Mutex<Vec<WorkerSnapshot>>,
    pub spares: SpareBuffers,
    /// Whether a connector wants the next checkpoint at once.
    pub is_wanted: AtomicBool,
    /// Whether a task of any process has yet to write rows for the checkpoint that is being taken.
    pub is_owed_rows: AtomicBool,
    /// The latest checkpoint that another process has begun.
    pub begun_elsewhere: AtomicU64,
    /// Whether the last checkpoint has been taken, so that the workers may leave.
    pub is_over: AtomicBool,
    /// The cost of the latest checkpoint that this run has published.
    pub cost: Mutex<Option<CheckpointCost>>,
    /// What each sink, by its node, has said that it will repeat after a start from a savepoint.
    pub repeats: Mutex<HashMap<usize, String>>,
    /// See [`latest_times`](crate::new_ttl::latest_times).
    pub latest_times: OnceLock<Vec<Option<i64>>>,
    /// What a trial has found, once it has succeeded.
    pub verdict: Mutex<String>,
    notifier: Arc<Notifier>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct CheckpointCost {
    pub number: u64,
    pub bytes: u64,
    /// How long the sources read nothing.
    pub pause: Duration,
    /// From the request until the sinks had committed.
    pub duration: Duration,
    pub taken_at: Instant,
}

impl CheckpointState {
    pub fn new(notifier: Arc<Notifier>) -> Self {
        let (ready_workers, finished_workers, snapshots, spares, is_wanted, begun_elsewhere, is_over, cost) =
            Default::default();
        let (repeats, latest_times, verdict) = Default::default();
        Self {
            ready_workers,
            finished_workers,
            snapshots,
            spares,
            is_wanted,
            is_owed_rows: false.into(),
            begun_elsewhere,
            is_over,
            cost,
            repeats,
            latest_times,
            verdict,
            notifier,
        }
    }

    pub fn note_ready_worker(&self) {
        self.ready_workers.fetch_add(1, SeqCst);
        self.notifier.coordinator.unpark();
    }

    pub fn note_finished_worker(&self) {
        self.finished_workers.fetch_add(1, SeqCst);
        self.notifier.coordinator.unpark();
    }

    pub fn add_snapshot(&self, snapshot: WorkerSnapshot) {
        lock(&self.snapshots).push(snapshot);
        self.notifier.coordinator.unpark();
    }

    pub fn want(&self) {
        self.is_wanted.store(true, SeqCst);
        self.notifier.coordinator.unpark();
    }

    pub fn note_begun_elsewhere(&self, number: u64) {
        self.begun_elsewhere.fetch_max(number, SeqCst);
        self.notifier.coordinator.unpark();
    }
}
