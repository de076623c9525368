//! What a job did.

use std::fmt;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use dataflow_core::Place;

use super::UserMetrics;
use crate::job::JobState;
use crate::plan::Role;

/// The counts of a job's sources, operators and sinks. It prints as a table.
#[derive(Clone, Debug, Default)]
pub struct Report {
    operators: Vec<OperatorReport>,
    elapsed: Duration,
    had_finished: bool,
    restarts: u32,
    metrics: UserMetrics,
    network_bytes: u64,
}

/// The counts of one source, operator or sink, over all its subtasks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OperatorReport {
    /// Its `#[name]`, or else its word, such as `map`.
    pub name: String,
    /// Where it is written.
    pub place: Place,
    /// How many subtasks it ran as.
    pub parallelism: usize,
    /// The records that it was given.
    pub records_in: u64,
    /// The records that it gave, on all its outputs.
    pub records_out: u64,
    /// The records that came too late for it, whether dropped or sent to a side output.
    pub late: u64,
    /// For `event_time`, the records whose times were so far ahead of the others that they did not move the watermark.
    pub outliers: u64,
}

impl Report {
    pub(crate) fn of(job: &JobState, had_finished: bool) -> Self {
        let nodes = job.plan.spec().nodes.iter().enumerate();
        let nodes = nodes.filter(|&(index, node)| node.role != Role::Hidden && !job.plan.is_off(index));
        let operators = nodes.map(|(index, node)| {
            let total = |counters: &[usize]| job.counters.total(node.chain, counters);
            OperatorReport {
                name: job.plan.name(index).to_owned(),
                place: node.place,
                parallelism: job.plan.parallelism(index),
                records_in: total(node.received),
                records_out: total(node.sent),
                late: total(node.late),
                outliers: total(node.outliers),
            }
        });
        let network_bytes = job.peers.total_bytes_sent();
        let restarts = job.lifecycle.restarts.load(SeqCst);
        Self {
            restarts,
            metrics: UserMetrics::of(job),
            network_bytes,
            operators: operators.collect(),
            elapsed: job.started.elapsed(),
            had_finished,
        }
    }

    /// Every source, operator and sink, in the order of the job's text.
    pub fn operators(&self) -> &[OperatorReport] {
        &self.operators
    }

    /// The first one with this name.
    pub fn operator(&self, name: &str) -> Option<&OperatorReport> {
        self.operators.iter().find(|operator| operator.name == name)
    }

    /// The late records of all operators.
    pub fn late(&self) -> u64 {
        self.operators.iter().map(|operator| operator.late).sum()
    }

    /// The records whose times were absurdly far ahead, at all `event_time` stages.
    pub fn outliers(&self) -> u64 {
        self.operators.iter().map(|operator| operator.outliers).sum()
    }

    /// How many bytes the processes of a cluster have sent each other, before TCP's own headers.
    pub fn network_bytes(&self) -> u64 {
        self.network_bytes
    }

    /// The user's own counters, gauges and histograms.
    pub fn metrics(&self) -> &UserMetrics {
        &self.metrics
    }

    /// How many attempts of a supervised job failed before the one that this reports on.
    pub fn restarts(&self) -> u32 {
        self.restarts
    }

    /// How long the job ran.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Whether the job did nothing, because its checkpoint folder says that an earlier run finished it.
    pub fn had_finished(&self) -> bool {
        self.had_finished
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.had_finished {
            return f.write_str("the job had already finished");
        }
        let width = self.operators.iter().map(|operator| operator.name.chars().count()).fold(8, usize::max);
        writeln!(f, "{:width$} {:>8} {:>14} {:>14} {:>10}", "operator", "subtasks", "in", "out", "late")?;
        for OperatorReport { name, parallelism, records_in, records_out, late, .. } in &self.operators {
            writeln!(f, "{name:width$} {parallelism:>8} {records_in:>14} {records_out:>14} {late:>10}")?;
        }
        for OperatorReport { name, outliers, .. } in self.operators.iter().filter(|operator| operator.outliers > 0) {
            writeln!(
                f,
                "`{name}` had {outliers} with a time far ahead of the others, which did not move the watermark"
            )?;
        }
        write!(f, "{}ran for {:.2?}", self.metrics, self.elapsed)?;
        if self.network_bytes > 0 {
            write!(f, ", and sent {:.2} MB between its processes", self.network_bytes as f64 / 1e6)?;
        }
        Ok(())
    }
}
