//! Keeps new records out of a loop while many wait in it, so that it holds only what its algorithm needs.
//!
//! The loop's head asks before it reads its input, and so do its entrances and each source that feeds it. All go by the
//! records that wait in all the subtasks, since a `key_by` may pile them up in any one.

use std::mem;
use std::time::{Duration, Instant};

use crate::context::TaskState;
use crate::exchange::Exchanges;
use crate::job::JobState;
use crate::plan::{ExecutionEdge, LoopEnds};

/// The counter of the records that a source, a head or a tail has taken, and that of the records that a head has sent round.
pub(super) const ADMITTED: usize = 0;
pub(super) const SENT: usize = 2;

/// How many batches' worth may wait for each subtask, and the fewest records that count as a batch.
const WAITING_BATCHES: usize = 2;
const LEAST_BATCH: usize = 256;
/// Nobody is woken when a loop has room, so whoever waits looks this often.
pub(super) const LOOK_AGAIN: Duration = Duration::from_millis(1);
/// The least time for which a full loop that does not shrink is given nothing.
pub(super) const PATIENCE: Duration = Duration::from_millis(250);
/// How many more times the waiting records must go round for each further batch.
const ROUNDS_PER_GRANT: u64 = 2;

/// The records in a full loop may be waiting for one that is still outside, so a loop that does not shrink is *granted* a
/// batch now and then. Each grant takes more rounds than the one before. So records that need `r` rounds leave after
/// about the square root of `r` grants, however slow a round is. If the rounds doubled instead, a record that is forty
/// batches behind would never be reached.
pub(crate) struct Throttle {
    ends: LoopEnds,
    limit: u64,
    /// How many batches it has granted since the loop became full.
    grants: u64,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    HasRoom,
    /// The fewest records that have waited since the last grant, with the time and the count of `SENT` at that moment.
    Holding {
        fewest: u64,
        since: Instant,
        sent: u64,
    },
    /// The grant lasts until the task has read more records than these.
    Granted {
        read: u64,
    },
}

impl Throttle {
    pub fn new(job: &JobState, ends: LoopEnds) -> Self {
        let batches = WAITING_BATCHES * job.plan.chain_parallelism(ends.head);
        Self { ends, limit: batch_len(job).saturating_mul(batches) as u64, grants: 0, state: State::HasRoom }
    }

    /// How many records wait in the loop, and how many have been sent round.
    fn counts(&self, job: &JobState) -> (u64, u64) {
        let (counters, LoopEnds { head, tail }) = (&job.counters, self.ends);
        let sent = counters.total(head, &[SENT]);
        ((counters.total(head, &[ADMITTED]) + counters.total(tail, &[ADMITTED])).saturating_sub(sent), sent)
    }

    pub fn is_full(&self, job: &JobState) -> bool {
        self.counts(job).0 > self.limit
    }

    /// Whether `task`, which has `read` so many new records, must wait before it gives the loop another batch. If so, it
    /// will get another turn.
    pub fn holds_back(&mut self, read: u64, task: &TaskState) -> bool {
        let (waiting, sent) = self.counts(&task.job);
        match self.state {
            _ if waiting <= self.limit => (self.state, self.grants) = (State::HasRoom, 0),
            State::Granted { read: before } if read == before => {}
            State::Holding { fewest, since, sent: before } if fewest <= waiting => {
                let rounds = sent.saturating_sub(before) / waiting;
                if rounds >= ROUNDS_PER_GRANT * (self.grants + 1) && since.elapsed() >= PATIENCE {
                    (self.state, self.grants) = (State::Granted { read }, self.grants + 1);
                }
            }
            _ => self.state = State::Holding { fewest: waiting, since: Instant::now(), sent },
        }
        let holds = matches!(self.state, State::Holding { .. });
        if holds {
            task.retry_in(LOOK_AGAIN);
        }
        holds
    }
}

fn batch_len(job: &JobState) -> usize {
    job.config.batch_size.max(LEAST_BATCH)
}

/// What a head or an entrance may read in spite of its throttle, to reach a checkpoint's barrier or a stop: as much as the channels
/// before it hold. More than that is still being made, as by a `flat_map`, and may have no end.
pub(super) struct Bypass {
    batch_len: usize,
    capacity: usize,
    spent: usize,
}

impl Bypass {
    pub fn new(job: &JobState, exchanges: &Exchanges, reader: usize) -> Self {
        let (readers, mut leads_here) = (job.plan.chain_parallelism(reader), vec![false; job.graph().chains.len()]);
        let (mut unvisited, mut messages) = (vec![reader], 0_usize);
        while let Some(chain) = unvisited.pop() {
            let brings_new_records = |edge: &ExecutionEdge| edge.to == chain && !(chain == reader && edge.in_loop);
            for channels in exchanges.edges.iter().filter(|channels| brings_new_records(&channels.edge)) {
                // Besides those in flight, a sender has a message that it fills and a receiver has one that it reads.
                let each = channels.most_in_flight(job.member().processes > 1) as usize + 2;
                let share = channels.len().div_ceil(readers).max(channels.edge.senders);
                messages = messages.saturating_add(share.saturating_mul(each));
                if !mem::replace(&mut leads_here[channels.edge.from], true) {
                    unvisited.push(channels.edge.from);
                }
            }
        }
        Self { batch_len: batch_len(job), capacity: messages.saturating_mul(batch_len(job)), spent: 0 }
    }

    pub fn is_open(&self) -> bool {
        self.spent < self.capacity
    }

    /// Counts a message. A source's block may be longer than a batch, and still takes one place in a channel.
    pub fn spend(&mut self, records: usize) {
        self.spent += records.min(self.batch_len);
    }

    pub fn renew(&mut self) {
        self.spent = 0;
    }
}

/// Keeps live input out of a loop that must become empty to catch up. The records in the loop may be waiting for that
/// input, so a batch is let in after each pause, and each pause is longer than the one before.
pub(super) struct Settling {
    pause: Duration,
    until: Instant,
}

impl Settling {
    pub fn new() -> Self {
        Self { pause: PATIENCE, until: Instant::now() + PATIENCE }
    }

    /// As [`Throttle::holds_back`].
    pub fn holds_back(&self, task: &TaskState) -> bool {
        let until = Some(self.until).filter(|&until| until > Instant::now());
        task.retry_at(until);
        until.is_some()
    }

    pub fn note_batch(&mut self) {
        self.pause += PATIENCE;
        self.until = Instant::now() + self.pause;
    }
}
