//! Keeps new records out of a loop while many wait in it, so that it holds only what its algorithm needs.
//!
//! The loop's head asks before it reads its input, and so does each source that feeds the loop. All go by the records that
//! wait in all the subtasks, since a `key_by` may pile them up in any one.

use std::time::{Duration, Instant};

use crate::context::TaskState;
use crate::job::JobState;
use crate::plan::LoopEnds;

/// The counter of the records that a head or a tail has taken, and that of the records that a head has sent round.
pub(super) const ADMITTED: usize = 0;
pub(super) const SENT: usize = 2;

/// How many batches' worth may wait for each subtask, and the fewest records that count as a batch.
const WAITING_BATCHES: usize = 2;
const LEAST_BATCH: usize = 256;
/// Nobody is woken when a loop has room, so whoever waits looks this often.
const LOOK_AGAIN: Duration = Duration::from_millis(1);
/// A loop that has not shrunk for so long is given one more batch, as its records may be waiting for just that.
const PATIENCE: Duration = Duration::from_millis(250);

pub(crate) struct Throttle {
    ends: LoopEnds,
    limit: u64,
    /// While it holds records back: the fewest that have waited in the loop, and since when.
    fewest: Option<(u64, Instant)>,
}

impl Throttle {
    pub fn new(job: &JobState, ends: LoopEnds) -> Self {
        let batches = WAITING_BATCHES * job.plan.chain_parallelism(ends.head);
        Self { ends, limit: job.config.batch_size.max(LEAST_BATCH).saturating_mul(batches) as u64, fewest: None }
    }

    /// Whether `task` must wait before it gives the loop another batch. If so, it will get another turn.
    pub fn holds_back(&mut self, task: &TaskState) -> bool {
        let (counters, LoopEnds { head, tail }) = (&task.job.counters, self.ends);
        let sent = counters.total(head, &[SENT]);
        let waiting = (counters.total(head, &[ADMITTED]) + counters.total(tail, &[ADMITTED])).saturating_sub(sent);
        let fewest = (waiting > self.limit)
            .then(|| self.fewest.filter(|&(fewest, _)| fewest <= waiting).unwrap_or_else(|| (waiting, Instant::now())));
        self.fewest = fewest.filter(|(_, since)| since.elapsed() < PATIENCE);
        self.fewest.inspect(|_| task.retry_in(LOOK_AGAIN)).is_some()
    }
}
