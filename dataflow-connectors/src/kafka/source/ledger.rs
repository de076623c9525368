//! What the readers and the steward of one source tell each other.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use dataflow_core::{Cause, Subtask};

use super::lag::Lag;
use crate::kafka::waiting::Watch;
use crate::lock;

/// For each partition, the offset of the next record to read: what a group stores, and a checkpoint too.
pub(super) type Offsets = BTreeMap<i32, i64>;

/// How many barriers a reader's positions are kept for. In a job with windows, none is ever published.
const MAX_NOTES: usize = 64;

/// This depends on nothing but the numbers, so processes agree on it without a word.
pub(super) fn is_read_by(partition: usize, subtask: &Subtask) -> bool {
    partition % subtask.parallelism() == subtask.index()
}

pub(super) struct Ledger {
    pub lag: Lag,
    pub watch: Watch,
    /// For each partition, from where to read it to where it ended when it was found.
    partitions: Mutex<Vec<Range<i64>>>,
    /// The length of `partitions`, for readers to look at before every poll.
    count: AtomicUsize,
    /// Those of this process.
    readers: Mutex<BTreeMap<usize, Account>>,
    /// The offsets of the latest complete checkpoint, until the steward takes them.
    acknowledged: Mutex<Offsets>,
    /// Whether a reader has moved since the steward last looked.
    moved: AtomicBool,
    failure: OnceLock<String>,
}

struct Account {
    subtask: Subtask,
    /// Its positions at barriers that are not yet published, oldest first.
    notes: VecDeque<(u64, Offsets)>,
    /// Its positions when it last paused for a checkpoint, or read no more.
    last: Offsets,
}

impl Ledger {
    pub fn new(partitions: Vec<Range<i64>>, lag: Lag) -> Self {
        let (watch, readers, acknowledged, moved, failure) = Default::default();
        Self {
            lag,
            watch,
            count: partitions.len().into(),
            partitions: partitions.into(),
            readers,
            acknowledged,
            moved,
            failure,
        }
    }

    pub fn enrol(&self, subtask: &Subtask) {
        let account = Account { subtask: subtask.clone(), notes: VecDeque::new(), last: Offsets::new() };
        lock(&self.readers).insert(subtask.index(), account);
        self.lag.enrol(subtask);
        self.watch.follow(subtask);
    }

    pub fn partition_count(&self) -> usize {
        self.count.load(Ordering::Acquire)
    }

    pub fn partition(&self, partition: usize) -> Range<i64> {
        lock(&self.partitions)[partition].clone()
    }

    /// Adds those of the topic's partitions that are new, to be read from their start.
    pub fn discover(&self, held: Vec<Range<i64>>) {
        self.lag.note_ends(&held);
        let mut partitions = lock(&self.partitions);
        let known = partitions.len();
        if held.len() > known {
            partitions.extend(held.into_iter().skip(known));
            self.count.store(partitions.len(), Ordering::Release);
            self.wake_readers();
        }
    }

    pub fn mark_moved(&self) {
        self.moved.store(true, Ordering::Relaxed);
    }

    pub fn take_moved(&self) -> bool {
        self.moved.swap(false, Ordering::Relaxed)
    }

    pub fn note(&self, reader: usize, barrier: u64, positions: Offsets) {
        if let Some(Account { notes, .. }) = lock(&self.readers).get_mut(&reader) {
            if notes.len() == MAX_NOTES {
                // The oldest stays, so that commits go on however far the sinks lag.
                notes.remove(1);
            }
            notes.push_back((barrier, positions));
        }
    }

    pub fn note_last(&self, reader: usize, positions: Offsets) {
        if let Some(account) = lock(&self.readers).get_mut(&reader) {
            account.last = positions;
        }
    }

    /// Takes the latest positions that were noted at or before `barrier`.
    pub fn take_up_to(&self, barrier: u64) -> Offsets {
        let mut offsets = Offsets::new();
        for Account { notes, .. } in lock(&self.readers).values_mut() {
            while let Some((_, positions)) = notes.pop_front_if(|(number, _)| *number <= barrier) {
                offsets.extend(positions);
            }
        }
        offsets
    }

    pub fn last_positions(&self) -> Offsets {
        lock(&self.readers).values().flat_map(|account| account.last.clone()).collect()
    }

    /// What is left of each partition of this process's readers, which are paused. A reader may not yet have seen a
    /// partition, which is then where it was found.
    pub fn unread_here(&self) -> Vec<(i32, Range<i64>)> {
        let (partitions, readers) = (lock(&self.partitions), lock(&self.readers));
        let unread = readers.values().flat_map(|Account { subtask, last, .. }| {
            let own = (0..).zip(partitions.iter()).filter(|&(id, _)| is_read_by(id as usize, subtask));
            own.map(|(id, found)| (id, last.get(&id).copied().unwrap_or(found.start)..found.end))
        });
        unread.collect()
    }

    pub fn acknowledge(&self, offsets: Offsets) {
        *lock(&self.acknowledged) = offsets;
    }

    pub fn take_acknowledged(&self) -> Offsets {
        std::mem::take(&mut lock(&self.acknowledged))
    }

    /// Has the readers fail the job.
    pub fn fail(&self, cause: &Cause) {
        self.failure.get_or_init(|| cause.to_string());
        self.wake_readers();
    }

    pub fn check(&self) -> Result<(), Cause> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.as_str().into()))
    }

    fn wake_readers(&self) {
        lock(&self.readers).values().for_each(|account| account.subtask.wake());
    }
}
