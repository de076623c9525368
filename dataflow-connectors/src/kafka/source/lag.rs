//! How far the readers are behind the ends of their partitions, for the dashboard.
//!
//! The enumerator reports the ends, so that the lag grows even while the readers are backpressured and never poll.
//! Partitions are numbered here as in the [`OffsetTracker`](super::offsets::OffsetTracker).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use dataflow_core::Meter;

use super::Request;
use super::partitions::Found;
use crate::lock;

pub(super) struct Lag {
    meter: Meter,
    /// Whether the partitions' ends are fixed, so that the source has a size.
    is_bounded: bool,
    names_topics: bool,
    backlog: Mutex<Backlog>,
}

#[derive(Default)]
struct Backlog {
    /// Only the partitions of this process, which does not see the others move.
    partitions: BTreeMap<usize, Partition>,
    /// The records that earlier runs read from them.
    earlier: u64,
    /// The records read, plus the offsets left. It shrinks by each offset that turns out to hold no record.
    expected: u64,
}

struct Partition {
    label: String,
    unread: Range<i64>,
    /// The records read, by this run and earlier ones.
    read: u64,
}

impl Lag {
    pub fn new(meter: Meter, request: &Request) -> Self {
        let names_topics = request.settings.topics.only().is_none();
        Self { meter, is_bounded: request.until_end, names_topics, backlog: Mutex::default() }
    }

    /// Begins to report on a partition of this process, from which earlier runs have read so many records.
    pub fn add(&self, index: usize, found: &Found, earlier: u64) {
        let label = if self.names_topics { found.id.to_string() } else { format!("partition {}", found.id.number) };
        let mut backlog = lock(&self.backlog);
        backlog.partitions.insert(index, Partition { label, unread: 0..0, read: 0 });
        backlog.earlier += earlier;
        self.meter.set_earlier_records(backlog.earlier);
        self.update(&mut backlog, index, earlier, |unread| *unread = found.unread.clone());
    }

    /// Takes in a partition's high watermark.
    pub fn note_end(&self, index: usize, end: i64) {
        self.update(&mut lock(&self.backlog), index, 0, |unread| unread.end = unread.end.max(end));
    }

    /// A batch has brought a partition's reader to offset `next`.
    pub fn note_batch(&self, index: usize, next: i64, records: u64, bad_records: u64) {
        self.meter.add_bad_records(bad_records);
        self.update(&mut lock(&self.backlog), index, records, |unread| unread.start = next);
    }

    /// How many offsets of a partition are known to be unread.
    pub fn of(&self, index: usize) -> u64 {
        lock(&self.backlog).partitions.get(&index).map_or(0, |partition| len(&partition.unread))
    }

    /// How many records this run and earlier ones have read from a partition.
    pub fn records_read(&self, index: usize) -> u64 {
        lock(&self.backlog).partitions.get(&index).map_or(0, |partition| partition.read)
    }

    fn update(&self, backlog: &mut Backlog, index: usize, read: u64, change: impl FnOnce(&mut Range<i64>)) {
        let Some(partition) = backlog.partitions.get_mut(&index) else { return };
        let before = len(&partition.unread);
        change(&mut partition.unread);
        partition.read += read;
        backlog.expected = backlog.expected + read + len(&partition.unread) - before;
        self.meter.set_lag(&partition.label, len(&partition.unread));
        if self.is_bounded {
            self.meter.expect_records(backlog.expected);
        }
    }
}

fn len(unread: &Range<i64>) -> u64 {
    u64::try_from(unread.end - unread.start).unwrap_or(0)
}
