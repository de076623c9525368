//! What the threads of a running job share. Each part has one job, and [`JobState`] only holds them together.

mod alignment;
mod barriers;
mod block_cursor;
mod checkpoints;
mod counters;
mod gates;
mod gauges;
mod lifecycle;
mod memory;
mod parking;
mod peers;
mod savepoints;

use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use dataflow_core::error::Halt;
use dataflow_core::subtask::{JobContext, SubtaskId};
use dataflow_core::sync::lock;
use dataflow_core::{Cause, Subtask};
use dataflow_state::WorkingFolder;
use dataflow_state::snapshot::Budget;

pub(crate) use self::alignment::{AlignedReader, Alignment};
pub(crate) use self::barriers::{Barrier, Barriers};
pub(crate) use self::block_cursor::{BlockCursor, CursorStatus};
pub(crate) use self::checkpoints::{CheckpointCost, CheckpointState};
pub(crate) use self::counters::{Counters, TaskCounters};
pub(crate) use self::gates::SourceGates;
pub use self::gauges::Times;
pub(crate) use self::gauges::{ClockReading, Gauges, GaugesStatus, Readings};
pub(crate) use self::lifecycle::{Lifecycle, LifecycleStatus};
pub use self::memory::MemoryUse;
pub(crate) use self::memory::{LOOK_AT_MEMORY, MemoryWatch};
pub(crate) use self::parking::Notifier;
pub(crate) use self::peers::{Notice, Peers, Topic};
pub use self::savepoints::SavepointPath;
pub(crate) use self::savepoints::{Committed, SavepointRequest, Savepoints};
use crate::config::Config;
use crate::network::Cluster;
use crate::plan::{ExecutionGraph, Member, Plan};

/// How often a writer that waits for a checkpoint looks for it. This is short beside a commit.
const LOOK_AGAIN: Duration = Duration::from_millis(1);

pub(crate) struct JobState {
    pub plan: Plan,
    pub config: Config,
    pub started: Instant,
    /// Both are set once the sources are open.
    pub graph: OnceLock<ExecutionGraph>,
    pub alignment: OnceLock<Alignment>,
    /// What the job's sinks write, in every process, and its checkpoints.
    pub output_paths: Mutex<Vec<PathBuf>>,

    pub notifier: Arc<Notifier>,
    pub lifecycle: Arc<Lifecycle>,
    pub gates: SourceGates,
    pub barriers: Barriers,
    pub checkpoints: CheckpointState,
    pub savepoints: Savepoints,
    /// `Some` in a `#![checkpointed]` job, even in a run without checkpoints.
    pub budget: Option<Arc<Budget>>,
    pub memory: MemoryWatch,
    pub counters: Counters,
    pub gauges: Gauges,
    pub peers: Peers,
}

impl JobState {
    pub fn new(plan: Plan, config: Config, cluster: Option<(Member, Cluster)>, is_observed: bool) -> Arc<Self> {
        let notifier = Arc::new(Notifier::new(plan.slots()));
        let lifecycle = Arc::new(Lifecycle::new(Arc::clone(&notifier)));
        if let Some(clock) = &config.clock {
            let notifier = Arc::downgrade(&notifier);
            clock.on_advance(move || notifier.upgrade().inspect(|notifier| notifier.wake_workers()).is_some());
        }
        let budget = plan.is_checkpointed().then(|| {
            let (bytes, folder) =
                (config.state_memory.try_into().unwrap_or(usize::MAX), WorkingFolder::new(config.state_folder()));
            Arc::new(Budget::new(bytes, folder))
        });
        Arc::new(Self {
            budget,
            memory: MemoryWatch::default(),
            started: Instant::now(),
            graph: OnceLock::new(),
            alignment: OnceLock::new(),
            output_paths: Mutex::new(config.checkpoint_dir.iter().map(|folder| folder.join("*")).collect()),
            gates: SourceGates::new(&plan, Arc::clone(&notifier)),
            barriers: Barriers::new(Arc::clone(&notifier)),
            checkpoints: CheckpointState::new(Arc::clone(&notifier)),
            savepoints: Savepoints::new(config.checkpoint_dir.is_some(), Arc::clone(&notifier)),
            counters: Counters::new(&plan),
            gauges: Gauges::new(&plan, is_observed),
            peers: Peers::new(cluster, &plan, Arc::clone(&notifier), Arc::clone(&lifecycle)),
            notifier,
            lifecycle,
            plan,
            config,
        })
    }

    pub fn graph(&self) -> &ExecutionGraph {
        self.graph.get().expect("the job is planned before its first edge is made")
    }

    /// The worker of a chain's first subtask, or 0 until the job is planned.
    pub fn first_worker(&self, chain: usize) -> usize {
        self.graph.get().map_or(0, |graph| graph.chains[chain].first_worker)
    }

    pub fn member(&self) -> Member {
        self.peers.member
    }

    pub fn subtask(self: &Arc<Self>, id: SubtaskId) -> Subtask {
        Subtask::new(id, Arc::clone(self) as _, Arc::clone(&self.lifecycle.flags))
    }

    /// Logs news of the whole job, and tells a user who ran it from a command line.
    pub fn announce(&self, news: &str) {
        tracing::info!(target: "dataflow", job = self.plan.job_name(), "{news}");
        if self.config.owns_terminal {
            (self.config.tell)(news);
        }
    }

    /// Whether other subtasks may be waiting for blocks that this source has yet to read, so that nothing may delay it.
    pub fn is_awaited(&self, source: usize) -> bool {
        self.gates.is_exhausted(source) || self.peers.cursors.get(source).is_some_and(BlockCursor::owes_blocks)
    }

    /// Notes that one of the events has happened that each of these sources waits for, here and in every other process.
    pub fn release_sources(&self, sources: impl Iterator<Item = usize> + Clone) {
        self.peers.send(|| Notice::Release(sources.clone().collect()));
        self.gates.release(sources);
    }
}

impl JobContext for JobState {
    fn wake(&self, worker: usize) {
        self.notifier.workers[worker].unpark();
    }

    fn stop_job(&self) {
        self.lifecycle.stop();
    }

    fn note_spent_input(&self, name: &str) {
        self.lifecycle.spent_input.get_or_init(|| name.to_owned());
        self.notifier.share_status();
    }

    fn fail(&self, node: usize, subtask: Option<usize>, cause: Cause) -> Halt {
        self.lifecycle.fail(self.plan.error(node, subtask, cause))
    }

    fn wall_time(&self) -> i64 {
        self.config.wall_time()
    }

    fn batch_size(&self) -> usize {
        self.config.batch_size
    }

    fn busy_cores(&self) -> usize {
        self.plan.slots().div_ceil(self.member().processes).clamp(1, *crate::plan::CORES)
    }

    fn output_paths(&self) -> Vec<PathBuf> {
        lock(&self.output_paths).clone()
    }

    fn request_barrier(&self) -> u64 {
        self.barriers.request()
    }

    fn passed_barrier(&self) -> u64 {
        self.barriers.requested().number.min(self.counters.passed_barrier())
    }

    fn published_barrier(&self) -> u64 {
        if self.plan.holds_records() || self.keeps_state() {
            0
        } else {
            self.barriers.requested().number.min(self.counters.published_barrier())
        }
    }

    fn keeps_state(&self) -> bool {
        self.plan.keeps_state()
    }

    fn is_trial(&self) -> bool {
        self.config.is_trial
    }

    fn drops_state(&self, name: &str) -> bool {
        self.config.drop_state.iter().any(|dropped| dropped == name)
    }

    fn takes_checkpoints(&self) -> bool {
        self.config.checkpoint_dir.is_some() || self.config.is_trial
    }

    fn request_checkpoint(&self) {
        self.checkpoints.want();
    }

    fn await_checkpoint(&self) -> Result<(), Halt> {
        // No checkpoint can be released without the worker that waits here, so none is missed between two looks.
        while self.takes_checkpoints() && self.barriers.requested().checkpoint == self.barriers.released() {
            self.lifecycle.check()?;
            self.request_checkpoint();
            // The last checkpoint may need this very worker, or one that waits for it.
            if let Some(budget) = self.budget.as_ref().filter(|_| self.checkpoints.is_owed_rows.load(SeqCst)) {
                budget.hurry(true);
                break;
            }
            thread::sleep(LOOK_AGAIN);
        }
        Ok(())
    }

    fn send_to_other_processes(&self, node: usize, message: Vec<u8>) {
        self.peers.send(|| Notice::Mail(Topic::Opening(node), message));
    }

    fn receive_from_first_process(&self, node: usize) -> Result<Vec<u8>, Halt> {
        self.peers.receive(Topic::Opening(node), 0)
    }
}
