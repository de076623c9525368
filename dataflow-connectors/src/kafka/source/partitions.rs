//! The partitions of a source, and which subtask reads each.
//!
//! Each partition has a *slot*, and subtask `slot % parallelism` reads it. A topic's slots are consecutive. The topics
//! that the job starts with follow one another from slot 0, which spreads them evenly. Processes find later topics at
//! different times, so the first slot of such a topic depends on its name alone.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use dataflow_core::Subtask;
use serde::{Deserialize, Serialize};

use crate::kafka::topics::Topics;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct PartitionId {
    pub topic: String,
    pub number: i32,
}

impl PartitionId {
    pub fn new(topic: &str, number: i32) -> Self {
        Self { topic: topic.to_owned(), number }
    }

    /// Whether this partition must be newer than the `stored` offsets if they lack it, so that all of it is unread.
    /// Otherwise they say nothing about it: it is in a topic that the user has just named, or there are no offsets.
    pub fn is_covered_by<T>(&self, stored: &BTreeMap<Self, T>, topics: &Topics) -> bool {
        match topics {
            Topics::Named(_) => stored.range(Self::new(&self.topic, 0)..=Self::new(&self.topic, i32::MAX)).next(),
            Topics::Matching(..) => stored.iter().next(),
        }
        .is_some()
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of `{}`", self.number, self.topic)
    }
}

/// For each partition, the offset of the next record to read: what a group stores, and a checkpoint too.
pub(super) type Offsets = BTreeMap<PartitionId, i64>;

/// For each partition, a range of offsets: those that it holds, or those that are left to read.
pub(super) type Ranges = BTreeMap<PartitionId, Range<i64>>;

/// A partition as it was when this run found it.
#[derive(Clone)]
pub(super) struct Found {
    pub id: PartitionId,
    pub slot: usize,
    /// From where the job starts to the high watermark.
    pub unread: Range<i64>,
}

impl Found {
    /// The partitions that a job starts with, which are the same in every process.
    pub fn at_start(unread: Ranges) -> Vec<Self> {
        unread.into_iter().enumerate().map(|(slot, (id, unread))| Self { id, slot, unread }).collect()
    }

    /// A partition that has appeared since the `known` ones.
    pub fn later(id: PartitionId, unread: Range<i64>, known: &[Self]) -> Self {
        let first_slot = match known.iter().find(|known| known.id.topic == id.topic) {
            Some(sibling) => sibling.slot - sibling.id.number as usize,
            None => usize::from(zlib_rs::crc32::crc32(0, id.topic.as_bytes()) as u16),
        };
        Self { slot: first_slot + id.number as usize, id, unread }
    }

    pub fn is_read_by(&self, subtask: &Subtask) -> bool {
        self.slot % subtask.parallelism() == subtask.index()
    }
}
