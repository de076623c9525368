//! The note on the brokers that says which checkpoints' records have been written under a transactional id.
//!
//! Offsets are the only thing besides records that a transaction can write. So the marker is stored as the offset in
//! partition 0 of a group with the id's name. The offset is the checkpoint's number, and its metadata holds the rest.

use std::ops::Range;

use dataflow_core::Cause;
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

/// Keeps the metadata well below the 4 KiB that brokers allow.
const MOST_GAPS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Marker {
    /// The records of every checkpoint up to this one have been written, except for the numbers in `gaps`.
    #[serde(skip)]
    pub checkpoint: u64,
    /// How many chunks of the next checkpoint have been written.
    pub chunks: usize,
    /// The numbers that the job has passed over, in ascending order.
    gaps: Vec<Range<u64>>,
}

impl Marker {
    pub fn new(checkpoint: u64) -> Self {
        Self { checkpoint, ..Self::default() }
    }

    pub fn has_written(&self, checkpoint: u64) -> bool {
        checkpoint <= self.checkpoint && !self.gaps.iter().any(|gap| gap.contains(&checkpoint))
    }

    /// The highest checkpoint that may have records in the topic.
    pub fn highest(&self) -> u64 {
        self.checkpoint + u64::from(self.chunks > 0)
    }

    /// The marker after `count` more chunks, which may be the last of their checkpoint.
    pub fn advanced(&self, count: usize, is_complete: bool) -> Self {
        match is_complete {
            true => Self { checkpoint: self.checkpoint + 1, chunks: 0, gaps: self.gaps.clone() },
            false => Self { chunks: self.chunks + count, ..self.clone() },
        }
    }

    /// The marker that passes over the numbers before `next`.
    pub fn skipped_to(&self, next: u64) -> Self {
        let mut gaps = self.gaps.clone();
        gaps.push(self.checkpoint + 1..next);
        if gaps.len() > MOST_GAPS {
            // A gap that is too wide can only cause repeats, and only in a job that goes back that far.
            let oldest = gaps.remove(0);
            gaps[0].start = oldest.start;
        }
        Self { checkpoint: next - 1, chunks: 0, gaps }
    }

    pub fn to_offsets(&self, topic: &str) -> Result<TopicPartitionList, Cause> {
        let mut list = TopicPartitionList::new();
        let mut entry = list.add_partition(topic, 0);
        entry.set_offset(Offset::Offset(self.checkpoint.try_into()?))?;
        entry.set_metadata(serde_json::to_string(self)?);
        Ok(list)
    }

    /// Version 0.2.0 wrote no metadata, and neither does a tool that sets a group's offsets.
    pub fn from_offsets(list: &TopicPartitionList) -> Option<Self> {
        let entry = list.elements().into_iter().next()?;
        let checkpoint = entry.offset().to_raw()?.try_into().ok()?;
        Some(Self { checkpoint, ..serde_json::from_str(entry.metadata()).unwrap_or_default() })
    }
}
