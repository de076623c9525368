//! What an operator of the job should look at first.

use std::time::Duration;

use dataflow_runtime::metrics::{OperatorSnapshot, Snapshot, Watermark};

use crate::history::{Period, Shares};

/// A thread that works this much of the time limits the job.
const SATURATED: f64 = 0.75;
/// A chain that is backpressured this much of the time is held up by what follows it.
const HELD_UP: f64 = 0.5;
/// A shorter period has too few looks at the threads to judge by.
const ENOUGH_TIME: Duration = Duration::from_millis(300);
/// A subtask is overloaded with this many times the mean records of the others, once there are enough to tell.
const SKEWED: f64 = 2.0;
const ENOUGH_RECORDS: u64 = 1000;
const STALLED: Duration = Duration::from_secs(3);

/// The subtask of a chain that sets the job's pace.
pub struct Bottleneck {
    pub chain: usize,
    pub subtask: usize,
    pub busy: f64,
}

/// The busiest subtask on a thread that has no time to spare. If every thread has some, the chain that holds up the one
/// before it and is not held up itself: it waits for something outside the job.
pub fn bottleneck(period: Period<'_>) -> Option<Bottleneck> {
    if period.length() < ENOUGH_TIME {
        return None;
    }
    let job = period.now;
    let shares: Vec<Vec<Shares>> = job.chains.iter().map(|chain| period.shares(chain)).collect();
    let load = |thread: usize| shares.iter().filter_map(|chain| chain.get(thread)).map(|it| it.busy).sum::<f64>();
    let subtasks = || {
        job.chains.iter().zip(&shares).flat_map(|(chain, shares)| {
            shares.iter().enumerate().map(|(subtask, it)| Bottleneck { chain: chain.id, subtask, busy: it.busy })
        })
    };
    let is_held_up = |chain: usize| shares[chain - 1].iter().any(|it| it.backpressured >= HELD_UP);
    let chain_of = |operator: usize| job.operators[operator - 1].chain;
    let holds_up = |chain: usize| {
        !is_held_up(chain) && job.edges.iter().any(|edge| chain_of(edge.to) == chain && is_held_up(chain_of(edge.from)))
    };
    let by_busy = |a: &Bottleneck, b: &Bottleneck| a.busy.total_cmp(&b.busy);
    let on_saturated_thread = subtasks().filter(|it| load(it.subtask) >= SATURATED).max_by(by_busy);
    on_saturated_thread.or_else(|| subtasks().filter(|it| holds_up(it.chain)).max_by(by_busy))
}

/// The subtask that its records' keys give far more work than the others, and its share of them all. Elsewhere a
/// subtask that has more records is only faster, or inherits them.
pub fn skew(job: &Snapshot, operator: &OperatorSnapshot) -> Option<(usize, f64)> {
    job.edges.iter().find(|edge| edge.to == operator.id && matches!(edge.partitioner.as_str(), "HASH" | "CUSTOM"))?;
    let (total, others) = (operator.records_in(), operator.subtasks.len() - 1);
    let records = operator.subtasks.iter().map(|subtask| subtask.records_in);
    let (subtask, most) = records.enumerate().max_by_key(|&(_, records)| records)?;
    let is_skewed = others > 0 && most as f64 >= SKEWED * (total - most) as f64 / others as f64;
    (is_skewed && total >= ENOUGH_RECORDS).then(|| (subtask, most as f64 / total as f64))
}

/// Whether a watermark stands still because of its input, and not only because records queue on their way to it.
pub fn is_stalled(watermark: &Watermark) -> bool {
    watermark.still_for >= STALLED && watermark.held_by.as_ref().is_none_or(|holder| holder.still_for >= STALLED)
}
