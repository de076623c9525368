//! A job at one moment. Ids are those of the plan: counted from 1, in the order of their lists.

use std::time::Duration;

use dataflow_core::{Place, Progress, SourceSnapshot, Span};

use crate::job::Times;

/// A job at one moment: its graph, counts, times and watermarks. It holds no record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The job's `#![name]`, or else `job`.
    pub name: String,
    /// Whether it runs, or how it ended.
    pub status: Status,
    /// The user's own counters, gauges and histograms.
    pub metrics: super::UserMetrics,
    /// How many attempts of a supervised job came before this one.
    pub restarts: u32,
    /// How long it has run.
    pub elapsed: Duration,
    /// The sources, operators and sinks, each after those that it reads, but for the way back in a loop.
    pub operators: Vec<OperatorSnapshot>,
    /// The streams between them.
    pub edges: Vec<EdgeSnapshot>,
    /// The runs of operators that share one loop, and so one account of time.
    pub chains: Vec<ChainSnapshot>,
    /// The latest checkpoint that this run has completed.
    pub checkpoint: Option<CheckpointSnapshot>,
    /// The number of the checkpoint that this run started from.
    pub resumed_from: Option<u64>,
}

impl Snapshot {
    /// The first operator with this name.
    pub fn operator(&self, name: &str) -> Option<&OperatorSnapshot> {
        self.operators.iter().find(|operator| operator.name == name)
    }

    /// The records that all sources have read.
    pub fn records_read(&self) -> u64 {
        self.with_role(OperatorRole::Source).map(OperatorSnapshot::records_out).sum()
    }

    /// The records that all sinks have been given.
    pub fn records_written(&self) -> u64 {
        self.with_role(OperatorRole::Sink).map(OperatorSnapshot::records_in).sum()
    }

    /// The late records of all operators.
    pub fn late(&self) -> u64 {
        self.operators.iter().map(OperatorSnapshot::late).sum()
    }

    /// The records whose times were absurdly far ahead, at all `event_time` stages.
    pub fn outliers(&self) -> u64 {
        self.operators.iter().flat_map(|operator| &operator.subtasks).map(|subtask| subtask.outliers).sum()
    }

    /// The bad records of all sources.
    pub fn bad_records(&self) -> u64 {
        self.operators.iter().flat_map(|operator| &operator.source).map(|source| source.bad_records).sum()
    }

    /// How much of its input the job has read, from 0 to 1, if every source that is still reading knows its total.
    /// Sources weigh as much as their totals, where those are in one unit, and otherwise the same.
    pub fn progress(&self) -> Option<f64> {
        let mut known: Vec<Progress> = Vec::new();
        for operator in self.with_role(OperatorRole::Source) {
            match operator.source.as_ref()?.progress {
                Some(progress) => known.push(progress),
                None if operator.has_ended() => {}
                None => return None,
            }
        }
        let unit = known.first()?.unit;
        let weight = |progress: &Progress| match known.iter().all(|progress| progress.unit == unit) {
            true => progress.total.max(1) as f64,
            false => 1.0,
        };
        let done: f64 = known.iter().map(|progress| progress.fraction() * weight(progress)).sum();
        Some(done / known.iter().map(weight).sum::<f64>())
    }

    fn with_role(&self, role: OperatorRole) -> impl Iterator<Item = &OperatorSnapshot> {
        self.operators.iter().filter(move |operator| operator.role == role)
    }
}

/// Whether a job runs, or how it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Status {
    /// Its sources are open, or opening.
    Running,
    /// It has been stopped or drained, or has failed, and its tasks are ending.
    Stopping,
    /// It reached the end of its input, or was drained.
    Finished,
    /// It was stopped before that.
    Stopped,
    /// It ended with an error.
    Failed(Failure),
    /// This attempt ended with an error, and another is to follow, with a monitor of its own.
    Restarting(Failure),
}

impl Status {
    /// Its name in lower case.
    pub fn word(&self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Finished => "finished",
            Self::Stopped => "stopped",
            Self::Failed(_) => "failed",
            Self::Restarting(_) => "restarting",
        }
    }

    /// Whether the job is over, so that every later snapshot is the same.
    pub fn has_ended(&self) -> bool {
        !matches!(self, Self::Running | Self::Stopping)
    }
}

/// The error that a job ended with.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Failure {
    /// The id of the operator that failed.
    pub operator: Option<usize>,
    /// If a `split` failed that is shown as edges, the places of those in [`Snapshot::edges`].
    pub edges: Vec<usize>,
    /// Its subtask.
    pub subtask: Option<usize>,
    /// The error as it prints. This may quote the record that caused it.
    pub message: String,
}

/// A complete checkpoint.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CheckpointSnapshot {
    /// Checkpoints count from 1, over all the runs of a job.
    pub number: u64,
    /// The size of all that it saved.
    pub bytes: u64,
    /// How long it took, from when it was asked for until the sinks had committed it.
    pub duration: Duration,
    /// The part of that for which the sources read nothing.
    pub pause: Duration,
    /// The time from when it was asked for until now, or until the job ended: about the work that a crash would undo.
    pub age: Duration,
}

/// A source, operator or sink.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorSnapshot {
    /// Its id.
    pub id: usize,
    /// Its `#[name]`, or else its kind.
    pub name: String,
    /// Its word, such as `map` or `read_csv`.
    pub kind: &'static str,
    /// Whether it is a source or a sink.
    pub role: OperatorRole,
    /// Where it is written.
    pub place: Place,
    /// The id of the chain that runs it.
    pub chain: usize,
    /// As many as its parallelism.
    pub subtasks: Vec<SubtaskSnapshot>,
    /// On a timed stream whose input is not yet complete.
    pub watermark: Option<Watermark>,
    /// Whether it makes a watermark or may act on one, and does not only pass one on.
    pub minds_time: bool,
    /// If it is a source, what its [`Meter`](dataflow_core::Meter) says.
    pub source: Option<SourceSnapshot>,
}

impl OperatorSnapshot {
    /// The records that all its subtasks were given.
    pub fn records_in(&self) -> u64 {
        self.subtasks.iter().map(|subtask| subtask.records_in).sum()
    }

    /// The records that all its subtasks gave.
    pub fn records_out(&self) -> u64 {
        self.subtasks.iter().map(|subtask| subtask.records_out).sum()
    }

    /// The late records of all its subtasks.
    pub fn late(&self) -> u64 {
        self.subtasks.iter().map(|subtask| subtask.late).sum()
    }

    /// The keys of all its subtasks, if it has keyed state.
    pub fn keys(&self) -> Option<u64> {
        self.subtasks.iter().filter_map(|subtask| subtask.keys).reduce(|a, b| a + b)
    }

    /// Whether all its subtasks have ended.
    pub fn has_ended(&self) -> bool {
        self.subtasks.iter().all(|subtask| subtask.has_ended)
    }
}

/// Where in a pipeline an operator stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperatorRole {
    /// At the start.
    Source,
    /// In the middle.
    Operator,
    /// At the end.
    Sink,
}

/// One subtask of an operator.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct SubtaskSnapshot {
    /// The records that it was given.
    pub records_in: u64,
    /// The records that it gave, on all its outputs.
    pub records_out: u64,
    /// The records that came too late for it.
    pub late: u64,
    /// For `event_time`, the records whose times were so far ahead of the others that they did not move the watermark.
    pub outliers: u64,
    /// The keys that it has state for. In a tumbling or sliding window, a key counts once for each open pane.
    pub keys: Option<u64>,
    /// Its watermark, from the first until its input is complete.
    pub watermark: Option<i64>,
    /// Whether it has passed on the end of its input.
    pub has_ended: bool,
}

/// The lowest watermark of an operator's subtasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Watermark {
    /// In milliseconds since the epoch. There is none until every input has given a record or is idle.
    pub time: Option<i64>,
    /// How far that is behind the wall clock.
    pub lag: Option<Span>,
    /// How long it has not moved.
    pub still_for: Duration,
    /// The input that is furthest behind. There is none if all are idle or complete.
    pub held_by: Option<Holder>,
}

/// The input that holds a watermark back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Holder {
    /// The id of the `event_time` or `wall_time` that makes its watermark.
    pub operator: usize,
    /// The subtask of that.
    pub subtask: usize,
    /// The id of the source that feeds it, if only one does.
    pub source: Option<usize>,
    /// The file or partition, as [`Poll::split_name`](dataflow_core::Poll::split_name) has it.
    pub split: Option<String>,
    /// Its watermark. While that is ahead of the operator's, records are on their way between the two.
    pub time: Option<i64>,
    /// How long its watermark has not moved.
    pub still_for: Duration,
    /// How long it has been known to be silent. A source reports a silence after a second, and never under backpressure.
    pub silent_for: Option<Duration>,
    /// The longest that its watermark has recently stood still, once it has moved for long enough to tell.
    pub usual_pause: Option<Duration>,
}

/// A stream from one operator to another.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct EdgeSnapshot {
    /// The id of the operator that gives it.
    pub from: usize,
    /// The id of the operator that reads it.
    pub to: usize,
    /// As Flink names it, such as `HASH`.
    pub partitioner: String,
    /// The tag or side output that it is.
    pub tag: Option<String>,
    /// The type of its records, without paths.
    pub record_type: String,
    /// The records sent, a broadcast one counted once. Unknown where several edges merge on the way to one `split`.
    pub records: Option<u64>,
}

/// A run of operators that are compiled into one loop. Time belongs to the loop, as no clock could tell them apart.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChainSnapshot {
    /// Its id.
    pub id: usize,
    /// The ids of its operators.
    pub operators: Vec<usize>,
    /// The thread that runs its first subtask. Each further subtask runs on the next thread.
    pub first_thread: usize,
    /// One for each subtask.
    pub subtasks: Vec<Times>,
}
