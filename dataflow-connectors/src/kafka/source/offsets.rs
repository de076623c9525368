//! What the readers and the enumerator of one source tell each other.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

use dataflow_core::{Cause, Subtask};

use super::lag::Lag;
use super::partitions::{Found, Offsets, PartitionId, Ranges};
use crate::kafka::waiting::Watch;
use crate::lock;

/// How many barriers a reader's positions are kept for. In a job with state, no barrier is ever published.
const MAX_NOTES: usize = 64;

pub(super) struct OffsetTracker {
    pub lag: Lag,
    pub watch: Watch,
    /// Those of all processes, in the order in which this process found them.
    partitions: Mutex<Vec<Found>>,
    /// The length of `partitions`, for readers to look at before every poll.
    count: AtomicUsize,
    /// How many times the enumerator has surveyed the topics.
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
    pub fn new(partitions: Vec<Found>, lag: Lag) -> Self {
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

    /// Adds a reader. `earlier` says how many records the runs before this one have read from a partition.
    pub fn register(&self, subtask: &Subtask, earlier: impl Fn(&PartitionId) -> u64) {
        let partitions = lock(&self.partitions);
        let reader = ReaderState { subtask: subtask.clone(), notes: VecDeque::new(), last: Offsets::new() };
        lock(&self.readers).insert(subtask.index(), reader);
        for (index, found) in partitions.iter().enumerate().filter(|(_, found)| found.is_read_by(subtask)) {
            self.lag.add(index, found, earlier(&found.id));
        }
        self.watch.follow(subtask);
    }

    pub fn partition_count(&self) -> usize {
        self.count.load(Ordering::Acquire)
    }

    pub fn partition(&self, index: usize) -> Found {
        lock(&self.partitions)[index].clone()
    }

    pub fn topics(&self) -> BTreeSet<String> {
        lock(&self.partitions).iter().map(|found| found.id.topic.clone()).collect()
    }

    /// Takes in the offsets that each partition holds. A new partition will be read from its start.
    pub fn discover(&self, mut held: Ranges) {
        let mut partitions = lock(&self.partitions);
        for (index, known) in partitions.iter().enumerate() {
            if let Some(held) = held.remove(&known.id) {
                self.lag.note_end(index, held.end);
            }
        }
        for (id, held) in held {
            let new = Found::later(id, held, &partitions);
            if lock(&self.readers).values().any(|reader| new.is_read_by(&reader.subtask)) {
                self.lag.add(partitions.len(), &new, 0);
            }
            partitions.push(new);
        }
        self.count.store(partitions.len(), Ordering::Release);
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

    /// This process's partitions while its readers are paused, each with its index and the offset of its next record. A
    /// partition that its reader has not adopted yet is still at its start.
    pub fn here(&self) -> Vec<(usize, Found, i64)> {
        let (partitions, readers) = (lock(&self.partitions), lock(&self.readers));
        let here = readers.values().flat_map(|ReaderState { subtask, last, .. }| {
            let own = partitions.iter().enumerate().filter(|(_, found)| found.is_read_by(subtask));
            own.map(|(index, found)| (index, found.clone(), last.get(&found.id).copied().unwrap_or(found.unread.start)))
        });
        here.collect()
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
