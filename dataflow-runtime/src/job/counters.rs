//! What each task has done so far.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::plan::Plan;

/// For each chain of the plan, for each subtask.
pub(crate) struct Counters(pub Vec<Vec<Arc<TaskCounters>>>);

/// Only their task writes these, or for a task in another process the control plane.
pub(crate) struct TaskCounters {
    /// Counts of records. The plan says what each counts.
    records: Vec<AtomicU64>,
    /// The number of the latest barrier that it has passed on, or `u64::MAX` once its input is complete.
    pub passed: AtomicU64,
    /// The number of the latest barrier before which all that it wrote is published.
    pub published: AtomicU64,
    /// For the head or an entrance of a loop, the latest checkpoint whose barrier has reached it from outside the loop, or
    /// `u64::MAX` once that input has ended.
    pub reached: AtomicU64,
}

impl Counters {
    pub fn new(plan: &Plan) -> Self {
        let chains = plan.spec().chains.iter();
        Self(
            chains.map(|it| (0..plan.parallelism(it.head)).map(|_| TaskCounters::new(it.counters)).collect()).collect(),
        )
    }

    /// The sum of some counters of a chain, over all its subtasks.
    pub fn total(&self, chain: usize, counters: &[usize]) -> u64 {
        self.0[chain].iter().map(|task| task.total(counters)).sum()
    }

    /// The least [`TaskCounters::reached`] among the subtasks of a chain.
    pub fn reached_by_all(&self, chain: usize) -> u64 {
        self.0[chain].iter().map(|task| task.reached.load(SeqCst)).fold(u64::MAX, u64::min)
    }

    pub fn passed_barrier(&self) -> u64 {
        self.0.iter().flatten().map(|task| task.passed.load(SeqCst)).fold(u64::MAX, u64::min)
    }

    pub fn published_barrier(&self) -> u64 {
        self.0.iter().flatten().map(|task| task.published.load(SeqCst)).fold(u64::MAX, u64::min)
    }
}

impl TaskCounters {
    pub fn new(counters: usize) -> Arc<Self> {
        Arc::new(Self {
            records: (0..counters).map(|_| 0.into()).collect(),
            passed: 0.into(),
            published: 0.into(),
            reached: 0.into(),
        })
    }

    pub fn add(&self, counter: usize, count: u64) {
        let counter = &self.records[counter];
        counter.store(counter.load(Relaxed).wrapping_add(count), Relaxed);
    }

    pub fn total(&self, counters: &[usize]) -> u64 {
        counters.iter().map(|&counter| self.records[counter].load(Relaxed)).sum()
    }

    /// Every number in it, for another process to mirror.
    pub fn all(&self) -> impl Iterator<Item = &AtomicU64> {
        [&self.passed, &self.published, &self.reached].into_iter().chain(&self.records)
    }

    /// Whether the task has had all its input.
    pub fn is_complete(&self) -> bool {
        self.passed.load(SeqCst) == u64::MAX
    }
}
