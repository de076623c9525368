//! What an operator of the job should look at first. A wrong finding is worse than none, so each needs clear evidence.

use std::collections::BTreeSet;
use std::time::Duration;

use dataflow_runtime::metrics::{ChainSnapshot, OperatorSnapshot, Snapshot, Status};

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

/// No watermark is stalled that has stood still for less.
const STALLED: Duration = Duration::from_secs(3);
/// A silence is unusual if it lasts this many times as long as the input's usual pause.
const UNUSUAL: u32 = 3;
/// The silence that is unusual for an input which has yet to show its usual pause.
const LONG_SILENCE: Duration = Duration::from_secs(15);

/// The subtask of a chain that sets the job's pace.
pub struct Bottleneck {
    pub chain: usize,
    pub subtask: usize,
    pub busy: f64,
}

/// The first of these that there is:
///
/// 1. The busiest subtask on a thread that has no time to spare.
/// 2. A `map_async` that holds up the chain before it and is not held up itself. It waits for its futures.
/// 3. A chain whose subtasks never lack input, and together are as busy as one such thread. They work in turn, as when
///    each must wait until the block before its own has been sent.
pub fn bottleneck(period: Period<'_>) -> Option<Bottleneck> {
    let job = period.now;
    if period.length() < ENOUGH_TIME || matches!(job.status, Status::Failed(_)) {
        return None;
    }
    let shares: Vec<Vec<Shares>> = job.chains.iter().map(|chain| period.shares(chain)).collect();
    let busiest = |is_suspect: &dyn Fn(&ChainSnapshot, usize) -> bool| {
        let suspects = job.chains.iter().zip(&shares).flat_map(|(chain, shares)| {
            let subtasks = shares.iter().enumerate().filter(move |&(subtask, _)| is_suspect(chain, subtask));
            subtasks.map(|(subtask, it)| Bottleneck { chain: chain.id, subtask, busy: it.busy })
        });
        suspects.max_by(|a, b| a.busy.total_cmp(&b.busy))
    };

    let load = |thread: usize| {
        let on_thread = job.chains.iter().zip(&shares);
        let on_thread = on_thread.filter_map(|(chain, shares)| shares.get(thread.checked_sub(chain.first_thread)?));
        on_thread.map(|it| it.busy).sum::<f64>()
    };
    let is_held_up = |chain: usize| shares[chain - 1].iter().any(|it| it.backpressured >= HELD_UP);
    let chain_of = |operator: usize| job.operators[operator - 1].chain;
    let awaits_futures = |chain: &ChainSnapshot| {
        job.operators[chain.operators[0] - 1].kind.starts_with("map_async")
            && !is_held_up(chain.id)
            && job.edges.iter().any(|edge| chain_of(edge.to) == chain.id && is_held_up(chain_of(edge.from)))
    };
    let works_in_turn = |chain: &ChainSnapshot| {
        let subtasks = &shares[chain.id - 1];
        subtasks.iter().all(|it| it.busy + it.backpressured >= SATURATED)
            && subtasks.iter().map(|it| it.busy).sum::<f64>() >= SATURATED
    };
    busiest(&|chain, subtask| load(chain.first_thread + subtask) >= SATURATED)
        .or_else(|| busiest(&|chain, _| awaits_futures(chain)))
        .or_else(|| busiest(&|chain, _| works_in_turn(chain)))
}

/// The subtask that the keys of the latest records give far more work than the others, and its share of those records.
/// Without keys, a subtask that has more records is only faster, or inherits them.
pub fn skew(period: Period<'_>, operator: &OperatorSnapshot) -> Option<(usize, f64)> {
    let mut inputs = period.now.edges.iter().filter(|edge| edge.to == operator.id);
    inputs.find(|edge| matches!(edge.partitioner.as_str(), "HASH" | "CUSTOM"))?;
    let records = period.latest_records(operator);
    let (total, others) = (records.iter().sum::<u64>(), records.len() - 1);
    let (subtask, most) = records.into_iter().enumerate().max_by_key(|&(_, records)| records)?;
    let is_skewed = others > 0 && most as f64 >= SKEWED * (total - most) as f64 / others as f64;
    (is_skewed && total >= ENOUGH_RECORDS).then(|| (subtask, most as f64 / total as f64))
}

/// Whether an operator's watermark waits for an input that has been silent for unusually long.
///
/// An input that is idle, is backpressured, or gives records whose times move in steps is not silent.
pub fn is_stalled(period: Period<'_>, operator: &OperatorSnapshot) -> bool {
    let Some(watermark) = operator.watermark.as_ref().filter(|it| it.still_for >= STALLED) else { return false };
    // An operator that is behind its input is waiting for records which are queued on their way to it.
    let Some(holder) = watermark.held_by.as_ref().filter(|it| it.time <= watermark.time) else { return false };
    let Some(silence) = holder.silent_for.filter(|_| !period.now.status.has_ended()) else { return false };
    match holder.usual_pause {
        Some(pause) => silence >= UNUSUAL * pause && silence >= STALLED / 2,
        None => {
            // The sources are asked, since the silent input's own last records may reach the operator much later.
            let has_read = |source: usize| period.rate(|job| job.operators[source - 1].records_out()) > 0.0;
            let others_go_on = silence >= period.length() && sources_of(period.now, operator).any(has_read);
            others_go_on || silence >= LONG_SILENCE
        }
    }
}

/// The ids of the sources whose records may reach `operator`.
fn sources_of(job: &Snapshot, operator: &OperatorSnapshot) -> impl Iterator<Item = usize> {
    let (mut upstream, mut unvisited) = (BTreeSet::new(), vec![operator.id]);
    while let Some(id) = unvisited.pop() {
        let senders = job.edges.iter().filter(|edge| edge.to == id).map(|edge| edge.from);
        unvisited.extend(senders.filter(|&sender| upstream.insert(sender)));
    }
    upstream.into_iter().filter(|id| job.operators[id - 1].source.is_some())
}
