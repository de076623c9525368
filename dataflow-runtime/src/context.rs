//! What a task, its operators and its outputs see of their subtask and their worker.

use std::cell::{Cell, Ref, RefCell};
use std::ops::Deref;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use dataflow_core::error::{Flow, Halt};
use dataflow_core::panics::Blame;
use dataflow_core::splits::SplitUpdate;
use dataflow_core::subtask::{JobContext, SubtaskId};
use dataflow_core::sync::lock;
use dataflow_core::time::StreamClock;
use dataflow_core::{Cause, Subtask};
use dataflow_state::snapshot::Tender;

use crate::job::{JobState, Readings, TaskCounters};

/// Counting a window's keys visits each of its open panes, which is too much for every step.
const COUNT_KEYS_EVERY: Duration = Duration::from_millis(50);
/// How often `wall_time` moves its watermark while no records come, in milliseconds.
const WALL_TICK: i64 = 25;

/// Writes a message for another process.
pub(crate) type WriteFrame<'w> = &'w mut dyn FnMut(&mut Vec<u8>) -> Result<(), Cause>;

/// What a task may ask of its worker.
pub(crate) trait Scheduler {
    /// Runs the tasks above `level` until `has_room` says that a full channel has room again.
    fn work_until(&self, level: usize, has_room: &mut dyn FnMut() -> bool) -> Flow;

    /// Gives each task above `level` a turn, and flushes it.
    fn make_way(&self, level: usize) -> Flow;

    /// Runs this worker's task of `chain`, which has just been sent a message.
    fn run_now(&self, chain: usize) -> Flow;

    /// Wakes another worker once this one has nothing to do, or within a few milliseconds.
    fn wake_soon(&self, worker: usize);

    /// Sends a message to a worker in another process.
    fn send_remote(&self, worker: usize, write: WriteFrame<'_>) -> Result<(), Cause>;
}

/// The part of a task that its operators, its outputs and its worker all use.
pub struct TaskState {
    pub(crate) job: Arc<JobState>,
    pub(crate) subtask: Subtask,
    pub(crate) chain: usize,
    pub(crate) level: usize,
    pub(crate) counters: Arc<TaskCounters>,
    clocks: Vec<StreamClock>,
    /// The number of the block that it is working on.
    pub(crate) block: Cell<Option<u64>>,
    /// The split that it is working on, and news of splits to pass on after this step.
    pub(crate) splits: RefCell<SplitUpdate>,
    /// How many batches of its own results it has numbered for an `event_time`.
    pub(crate) result_batches: Cell<u64>,
    /// The wall time at which an operator wants a step.
    alarm: Cell<Option<i64>>,
    /// The moment at which a connector wants a turn. Unlike `alarm`, it does not go by a test's clock.
    retry: Cell<Option<Instant>>,
    pub(crate) is_finished: Cell<bool>,
    /// The latest checkpoint whose barrier it has passed on.
    pub(crate) checkpoint: Cell<u64>,
    /// `Some` in a `#![checkpointed]` job.
    pub(crate) tender: Option<Tender>,
}

/// A task's state while its worker runs it.
pub struct TaskContext<'t> {
    pub(crate) state: &'t TaskState,
    pub(crate) worker: &'t dyn Scheduler,
}

impl Deref for TaskContext<'_> {
    type Target = TaskState;

    #[inline]
    fn deref(&self) -> &TaskState {
        self.state
    }
}

/// What generated code calls.
impl TaskState {
    /// The subtask, on behalf of the chain's head.
    #[inline]
    pub fn subtask(&self) -> &Subtask {
        &self.subtask
    }

    /// The subtask, on behalf of `node`.
    pub fn subtask_of(&self, node: usize) -> Subtask {
        self.subtask.of_node(node)
    }

    /// One of the chain's watermarks: 0 is that of its input.
    #[inline]
    pub fn clock(&self, index: usize) -> &StreamClock {
        &self.clocks[index]
    }

    /// What comes with this step's records for an `event_time`.
    pub fn splits(&self) -> Ref<'_, SplitUpdate> {
        self.splits.borrow()
    }

    /// Fails the job if `node`'s function did.
    #[inline]
    pub fn check<T>(&self, node: usize, result: Result<T, impl Into<Cause>>) -> Result<T, Halt> {
        result.map_err(|cause| self.job.fail(node, Some(self.subtask.index()), cause.into()))
    }

    /// Whether the job goes on: for a loop that might never reach an edge.
    pub fn is_alive(&self) -> Flow {
        self.job.lifecycle.check()
    }

    /// Whether the run only finds out if the job would resume.
    pub fn is_trial(&self) -> bool {
        self.job.config.is_trial
    }

    /// Builds something that `node` keeps for the life of the subtask.
    pub fn set_up<T>(&self, node: usize, build: impl FnOnce() -> Result<T, Cause>) -> Result<T, Halt> {
        let _blame = Blame(node);
        self.check(node, self.job.gauges.owner(&self.subtask_of(node)).of(build))
    }

    /// Adds a step's counts to the counters after the two of the inputs.
    pub fn count(&self, counts: &[u64]) {
        counts.iter().enumerate().for_each(|(index, &count)| self.counters.add(2 + index, count));
    }

    /// Adds to one counter.
    pub fn add_count(&self, counter: usize, count: u64) {
        self.counters.add(counter, count);
    }

    /// The wall time, in milliseconds since the epoch.
    pub fn now(&self) -> i64 {
        self.job.config.wall_time()
    }

    /// Asks for a step at this wall time, if one is given. Each step forgets earlier requests.
    pub fn wake_at(&self, time: Option<i64>) {
        self.alarm.set(self.alarm.get().into_iter().chain(time).min());
    }

    /// Asks for a step soon after the wall time `now`, so that a watermark can follow the clock.
    pub fn tick_after(&self, now: i64) {
        self.wake_at(Some(now.saturating_add(if self.job.config.clock.is_some() { 1 } else { WALL_TICK })));
    }

    /// Whether to call [`show_keys`](Self::show_keys) after this step. If it is too soon, asks for another step, so
    /// that the count is true once the records stop.
    pub fn wants_keys(&self, node: usize, ends: bool) -> bool {
        if self.job.memory.is_tight() {
            return true;
        }
        let Some(readings) = self.readings() else { return false };
        let counted_at = readings.keys.iter().find(|count| count.node == node).map(|count| count.counted_at);
        let wait = counted_at.filter(|_| !ends).and_then(|at| COUNT_KEYS_EVERY.checked_sub(at.elapsed()));
        wait.inspect(|&wait| self.retry_in(wait)).is_none()
    }

    /// Shows observers how many keys `node` has state for.
    pub fn show_keys(&self, node: usize, keys: usize) {
        self.job.memory.note_keys(node, self.subtask.index(), keys);
        if let Some(mut readings) = self.readings() {
            readings.set_keys(node, keys as u64);
        }
    }

    /// Shows observers the name of the split that holds the task's watermark back, and whether that split is silent.
    pub fn show_holder(&self, name: Option<&Arc<str>>, is_silent: bool) {
        if let Some(mut readings) = self.readings() {
            readings.holder.set(name.cloned(), is_silent);
        }
    }
}

impl TaskState {
    pub(crate) fn new(job: &Arc<JobState>, chain: usize, index: usize) -> Self {
        let planned = job.graph().chains[chain];
        let (node, parallelism, worker) = (planned.head, planned.parallelism, planned.first_worker + index);
        // A relay is in no plan. It has only the clock of its input, and nobody reads its counts.
        let clocks = job.plan.spec().chains.get(chain).map_or(1, |spec| spec.clocks);
        let counters = job.counters.0.get(chain).map_or_else(|| TaskCounters::new(2), |all| Arc::clone(&all[index]));
        Self {
            job: Arc::clone(job),
            subtask: job.subtask(SubtaskId { node, index, parallelism, worker }),
            chain,
            level: planned.level,
            counters,
            clocks: (0..clocks).map(|_| StreamClock::default()).collect(),
            block: Cell::default(),
            splits: RefCell::default(),
            result_batches: Cell::default(),
            alarm: Cell::default(),
            retry: Cell::default(),
            tender: job.budget.clone().map(Tender::new),
            is_finished: Cell::default(),
            checkpoint: Cell::new(job.barriers.requested().checkpoint),
        }
    }

    /// Fails the job if the code of the chain's head did.
    pub(crate) fn check_own<T>(&self, result: Result<T, impl Into<Cause>>) -> Result<T, Halt> {
        self.check(self.subtask.node(), result)
    }

    /// Asks for a turn after `delay`.
    pub(crate) fn retry_in(&self, delay: Duration) {
        self.retry_at(Instant::now().checked_add(delay));
    }

    pub(crate) fn retry_at(&self, moment: Option<Instant>) {
        self.retry.set(self.retry.get().into_iter().chain(moment).min());
    }

    pub(crate) fn clear_wake_ups(&self) {
        self.alarm.set(None);
        self.retry.set(None);
    }

    /// Whether it waits for a checkpoint to be taken. It must send nothing now: the receiver might save that, while the
    /// record or the timer that caused it is saved as still to come.
    pub(crate) fn is_paused(&self) -> bool {
        self.checkpoint.get() > self.job.barriers.released()
    }

    /// Whether a step or a turn that was asked for is due.
    pub(crate) fn is_due(&self) -> bool {
        let is_due = self.alarm.get().is_some_and(|time| time <= self.now())
            || self.retry.get().is_some_and(|moment| moment <= Instant::now());
        is_due && !self.is_paused()
    }

    /// When the worker must wake for this task. A test's clock wakes the workers itself.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let alarm = self.alarm.get().filter(|_| self.job.config.clock.is_none()).and_then(|time| {
            let delay = u64::try_from(time.saturating_sub(self.now())).unwrap_or(0);
            Instant::now().checked_add(Duration::from_millis(delay))
        });
        alarm.into_iter().chain(self.retry.get()).min().filter(|_| !self.is_paused())
    }

    /// None if the job has no observer, or the task is a relay.
    pub(crate) fn readings(&self) -> Option<MutexGuard<'_, Readings>> {
        self.job.gauges.tasks.get(self.chain).map(|subtasks| lock(&subtasks[self.subtask.index()]))
    }

    /// Shows observers where the task's watermarks are.
    pub(crate) fn show_clocks(&self) {
        if let Some(mut readings) = self.readings() {
            readings
                .clocks
                .iter_mut()
                .zip(&self.clocks)
                .for_each(|(shown, it)| shown.set(it.watermark(), it.is_idle()));
        }
    }
}
