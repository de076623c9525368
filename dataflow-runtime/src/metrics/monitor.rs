//! Taking snapshots.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use dataflow_core::subtask::JobContext;
use dataflow_core::sync::lock;

use super::watermarks::Watermarks;
use super::{ChainSnapshot, CheckpointSnapshot, EdgeSnapshot, OperatorRole, OperatorSnapshot};
use super::{Snapshot, Status, SubtaskSnapshot, UserMetrics};
use crate::job::{CheckpointCost, JobState, Readings};
use crate::plan::{Role, Vertex, short_type};

/// An observer's view of a job. Any thread may use it, during the job and after it. `Options::observe` gives
/// one.
#[derive(Clone)]
pub struct Monitor {
    pub(super) job: Arc<JobState>,
    /// The job as it ended.
    pub(super) last: Arc<OnceLock<Snapshot>>,
}

impl Monitor {
    /// The job as it is now, or as it ended. Taking one does not pause the job, so the counts of different subtasks
    /// may be a batch apart.
    pub fn snapshot(&self) -> Snapshot {
        let status = self.status();
        self.last.get().cloned().unwrap_or_else(|| snapshot(&self.job, status))
    }

    /// The status alone, which costs next to nothing.
    pub fn status(&self) -> Status {
        let status = if self.job.lifecycle.flags.get() != 0 { Status::Stopping } else { Status::Running };
        self.last.get().map_or(status, |last| last.status.clone())
    }

    /// Whether the job processes records: its sources and sinks are open, its state is loaded, and it is not ending.
    pub fn is_ready(&self) -> bool {
        let has_state = !self.job.takes_checkpoints() || self.job.barriers.has_started();
        has_state && self.job.gates.are_workers_ready() && self.status() == Status::Running
    }

    /// Whether Ctrl-C or SIGTERM is still to come to the job: it was run from a command line, has had neither, and the
    /// program has no handler of its own. The job takes them until its observers have been told of its end.
    pub fn awaits_interrupt(&self) -> bool {
        self.job.lifecycle.awaits_interrupt.load(SeqCst)
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").field("job", &self.job.plan.job_name()).finish_non_exhaustive()
    }
}

pub(super) fn snapshot(job: &JobState, status: Status) -> Snapshot {
    let view = job.plan.view();
    let readings: Vec<Vec<Readings>> =
        job.gauges.tasks.iter().map(|subtasks| subtasks.iter().map(|task| lock(task).clone()).collect()).collect();
    let watermarks = Watermarks::new(job, &view, &readings);
    let operators = view.vertices.iter().map(|vertex| operator(job, vertex, &readings[vertex.spec.chain], &watermarks));
    let edges = view.vertices.iter().flat_map(|vertex| {
        vertex.inputs.iter().map(|arrow| EdgeSnapshot {
            from: arrow.from,
            to: vertex.id,
            partitioner: arrow.partitioner.ship_strategy(),
            tag: arrow.tag(),
            record_type: short_type(arrow.record_type),
            records: arrow.counter.map(|(chain, counter)| job.counters.total(chain, &[counter])),
        })
    });
    let times = lock(&job.gauges.times).clone();
    let chains = view.chains.iter().zip(times).enumerate().map(|(index, (chain, subtasks))| ChainSnapshot {
        id: index + 1,
        operators: chain.vertices.clone(),
        first_thread: job.first_worker(chain.spec),
        subtasks,
    });
    Snapshot {
        name: job.plan.job_name().to_owned(),
        status,
        metrics: UserMetrics::of(job),
        restarts: job.lifecycle.restarts.load(SeqCst),
        elapsed: job.started.elapsed(),
        operators: operators.collect(),
        edges: edges.collect(),
        chains: chains.collect(),
        checkpoint: lock(&job.checkpoints.cost).map(checkpoint),
        resumed_from: job.gauges.resumed_from.get().copied(),
    }
}

fn checkpoint(CheckpointCost { number, bytes, pause, duration, taken_at }: CheckpointCost) -> CheckpointSnapshot {
    CheckpointSnapshot { number, bytes, duration, pause, age: taken_at.elapsed() }
}

fn operator(
    job: &JobState,
    vertex: &Vertex<'_>,
    readings: &[Readings],
    watermarks: &Watermarks<'_>,
) -> OperatorSnapshot {
    let spec = vertex.spec;
    let subtasks = job.counters.0[spec.chain].iter().zip(readings).enumerate().map(|(index, (counters, readings))| {
        SubtaskSnapshot {
            records_in: counters.total(spec.received),
            records_out: counters.total(spec.sent),
            late: counters.total(spec.late),
            outliers: counters.total(spec.outliers),
            keys: readings.keys.iter().find(|count| count.node == vertex.node).map(|count| count.keys),
            watermark: watermarks.of_subtask(vertex.node, index),
            has_ended: readings.has_ended,
        }
    });
    let subtasks: Vec<SubtaskSnapshot> = subtasks.collect();
    let records_out = subtasks.iter().map(|subtask| subtask.records_out).sum();
    OperatorSnapshot {
        id: vertex.id,
        name: vertex.name.to_owned(),
        kind: spec.word,
        role: match spec.role {
            Role::Source => OperatorRole::Source,
            Role::Sink => OperatorRole::Sink,
            _ => OperatorRole::Operator,
        },
        place: spec.place,
        chain: vertex.chain,
        watermark: watermarks.of_operator(vertex.node),
        minds_time: spec.minds_time,
        source: (spec.role == Role::Source).then(|| job.gauges.meters[vertex.node].read(records_out)),
        subtasks,
    }
}
