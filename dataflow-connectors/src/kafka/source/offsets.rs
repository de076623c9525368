//! What the readers and the enumerator of one source tell each other.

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

/// How many barriers a reader's positions are kept for. In a job with state, no barrier is ever published.
const MAX_NOTES: usize = 64;

/// This depends only on the numbers, so all processes agree on it.
pub(super) fn is_read_by(partition: usize, subtask: &Subtask) -> bool {
    partition % subtask.parallelism() == subtask.index()
}

pub(super) struct OffsetTracker {
    pub lag: Lag,
    pub watch: Watch,
    /// For each partition, the offsets from where the job starts to its high watermark when it was found.
    partitions: Mutex<Vec<Range<i64>>>,
    /// The length of `partitions`, for readers to look at before every poll.
    count: AtomicUsize,
    /// How many times the enumerator has surveyed the topic.
    surveys: AtomicUsize,
    /// The readers of this process, by subtask.
    readers: Mutex<BTreeMap<usize, ReaderState>>,
    /// The offsets of the latest complete checkpoint, until the enumerator takes them.
    acknowledged: Mutex<Offsets>,
    /// Whether a reader has moved since the enumerator last looked.
    moved: AtomicBool,
    failure: OnceLock<String>,
}

struct ReaderState {
    subtask: Subtask,
    /// The reader's positions at barriers that are not yet published, oldest first.
    notes: VecDeque<(u64, Offsets)>,
    /// The reader's positions when it last paused for a checkpoint, or when it ended.
    last: Offsets,
}

impl OffsetTracker {
    pub fn new(partitions: Vec<Range<i64>>, lag: Lag) -> Self {
        let (watch, surveys, readers, acknowledged, moved, failure) = Default::default();
        Self {
            lag,
            watch,
            count: partitions.len().into(),
            partitions: partitions.into(),
            surveys,
            readers,
            acknowledged,
            moved,
            failure,
        }
    }

    pub fn register(&self, subtask: &Subtask) {
        let reader = ReaderState { subtask: subtask.clone(), notes: VecDeque::new(), last: Offsets::new() };
        lock(&self.readers).insert(subtask.index(), reader);
        self.lag.register(subtask);
        self.watch.follow(subtask);
    }

    pub fn partition_count(&self) -> usize {
        self.count.load(Ordering::Acquire)
    }

    pub fn partition(&self, partition: usize) -> Range<i64> {
        lock(&self.partitions)[partition].clone()
    }

    /// Takes in the offsets that each partition holds. A new partition will be read from its start.
    pub fn discover(&self, held: Vec<Range<i64>>) {
        self.lag.note_ends(&held);
        let mut partitions = lock(&self.partitions);
        let known = partitions.len();
        if held.len() > known {
            partitions.extend(held.into_iter().skip(known));
            self.count.store(partitions.len(), Ordering::Release);
        }
    }

    /// Wakes the readers, so that they adopt new partitions and check their consumers.
    pub fn note_survey(&self) {
        self.surveys.fetch_add(1, Ordering::Relaxed);
        self.wake_readers();
    }

    pub fn surveys(&self) -> usize {
        self.surveys.load(Ordering::Relaxed)
    }

    pub fn mark_moved(&self) {
        self.moved.store(true, Ordering::Relaxed);
    }

    pub fn take_moved(&self) -> bool {
        self.moved.swap(false, Ordering::Relaxed)
    }

    pub fn note(&self, reader: usize, barrier: u64, positions: Offsets) {
        if let Some(ReaderState { notes, .. }) = lock(&self.readers).get_mut(&reader) {
            if notes.len() == MAX_NOTES {
                // The oldest stays, so that commits go on however far the sinks lag.
                notes.remove(1);
            }
            notes.push_back((barrier, positions));
        }
    }

    pub fn note_last(&self, reader: usize, positions: Offsets) {
        if let Some(reader) = lock(&self.readers).get_mut(&reader) {
            reader.last = positions;
        }
    }

    /// Takes the latest positions that were noted at or before `barrier`.
    pub fn take_up_to(&self, barrier: u64) -> Offsets {
        let mut offsets = Offsets::new();
        for ReaderState { notes, .. } in lock(&self.readers).values_mut() {
            while let Some((_, positions)) = notes.pop_front_if(|(number, _)| *number <= barrier) {
                offsets.extend(positions);
            }
        }
        offsets
    }

    pub fn last_positions(&self) -> Offsets {
        lock(&self.readers).values().flat_map(|reader| reader.last.clone()).collect()
    }

    /// The unread offsets of this process's partitions, while its readers are paused. A partition that its reader has not
    /// adopted yet is still at its start.
    pub fn unread_here(&self) -> Vec<(i32, Range<i64>)> {
        let (partitions, readers) = (lock(&self.partitions), lock(&self.readers));
        let unread = readers.values().flat_map(|ReaderState { subtask, last, .. }| {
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
        lock(&self.readers).values().for_each(|reader| reader.subtask.wake());
    }
}
