//! How far the readers are behind the ends of their partitions, for the dashboard.
//!
//! The enumerator reports the ends, so that the lag grows even while the readers are backpressured and never poll.

use std::ops::Range;
use std::sync::Mutex;

use dataflow_core::{Meter, Subtask};

use super::offsets::is_read_by;
use crate::lock;

pub(super) struct Lag {
    meter: Meter,
    /// Whether the partitions' ends are fixed, so that the source has a size.
    is_bounded: bool,
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    /// The offsets that each partition has left.
    unread: Vec<Range<i64>>,
    /// The records read, plus the offsets left. It shrinks by each offset that turns out to hold no record.
    expected: u64,
    /// The subtasks of this process. Only their partitions are reported, since this process does not see the others move.
    readers: Vec<Subtask>,
}

impl Lag {
    pub fn new(meter: Meter, unread: &[Range<i64>], is_bounded: bool) -> Self {
        Self { meter, is_bounded, backlog: Mutex::new(Backlog { unread: unread.to_vec(), ..Backlog::default() }) }
    }

    pub fn register(&self, subtask: &Subtask) {
        let backlog = &mut *lock(&self.backlog);
        backlog.readers.push(subtask.clone());
        for partition in (0..backlog.unread.len()).filter(|&partition| is_read_by(partition, subtask)) {
            backlog.expected += len(&backlog.unread[partition]);
            self.report(backlog, partition);
        }
    }

    /// Takes in the offsets that each partition holds. All of a new partition is unread.
    pub fn note_ends(&self, held: &[Range<i64>]) {
        let backlog = &mut *lock(&self.backlog);
        backlog.unread.extend(held.iter().skip(backlog.unread.len()).map(|held| held.start..held.start));
        for (partition, held) in held.iter().enumerate() {
            if backlog.readers.iter().any(|subtask| is_read_by(partition, subtask)) {
                self.update(backlog, partition, 0, |unread| unread.end = unread.end.max(held.end));
            }
        }
    }

    /// A batch has brought a partition's reader to offset `next`.
    pub fn note_batch(&self, partition: usize, next: i64, records: u64, bad_records: u64) {
        self.meter.add_bad_records(bad_records);
        self.update(&mut lock(&self.backlog), partition, records, |unread| unread.start = next);
    }

    /// How many offsets of a partition are known to be unread.
    pub fn of(&self, partition: usize) -> u64 {
        len(&lock(&self.backlog).unread[partition])
    }

    fn update(&self, backlog: &mut Backlog, partition: usize, read: u64, change: impl FnOnce(&mut Range<i64>)) {
        let unread = &mut backlog.unread[partition];
        let before = len(unread);
        change(unread);
        backlog.expected = backlog.expected + read + len(unread) - before;
        self.report(backlog, partition);
    }

    fn report(&self, backlog: &Backlog, partition: usize) {
        self.meter.set_lag(&format!("partition {partition}"), len(&backlog.unread[partition]));
        if self.is_bounded {
            self.meter.expect_records(backlog.expected);
        }
    }
}

fn len(unread: &Range<i64>) -> u64 {
    u64::try_from(unread.end - unread.start).unwrap_or(0)
}
