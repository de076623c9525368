//! What a checkpoint holds of a source, and where a run that resumes from it starts.

use std::collections::BTreeMap;
use std::ops::Range;

use dataflow_core::Cause;
use serde::{Deserialize, Serialize};

use super::Request;
use super::metadata::out_of_range;
use super::offsets::Offsets;
use crate::kafka::start_anew;

/// How far the subtasks of one process have read their partitions: what a checkpoint holds of a
/// [`TopicSource`](super::TopicSource).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicPosition {
    topic: String,
    partitions: Vec<PartitionPosition>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PartitionPosition {
    partition: i32,
    /// The offset of the next record to read.
    next: i64,
    /// Where a bounded read ends.
    end: Option<i64>,
}

impl TopicPosition {
    pub(super) fn new(request: &Request, unread: Vec<(i32, Range<i64>)>) -> Self {
        let partitions = unread.into_iter().map(|(partition, unread)| PartitionPosition {
            partition,
            next: unread.start,
            end: request.until_end.then_some(unread.end),
        });
        Self { topic: request.settings.topic.clone(), partitions: partitions.collect() }
    }

    pub(super) fn offsets(&self) -> Offsets {
        self.partitions.iter().map(|position| (position.partition, position.next)).collect()
    }
}

/// The positions of all processes, by partition. It is empty unless the job resumes.
#[derive(Default)]
pub(super) struct RestoredState(BTreeMap<i32, PartitionPosition>);

impl RestoredState {
    pub fn merge(positions: Vec<TopicPosition>, request: &Request) -> Result<Self, Cause> {
        let topic = &request.settings.topic;
        if let Some(TopicPosition { topic: other, .. }) = positions.iter().find(|position| position.topic != *topic) {
            return Err(format!(
                "the checkpoint has offsets in the Kafka topic `{other}`, but the source now reads `{topic}`; \
                to change the topic, {}",
                start_anew("source")
            )
            .into());
        }
        let partitions = positions.into_iter().flat_map(|position| position.partitions);
        Ok(Self(partitions.map(|position| (position.partition, position)).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// For each partition, the offsets left to read, given the offsets that it now holds.
    pub fn unread(&self, request: &Request, held: &[Range<i64>]) -> Result<Vec<Range<i64>>, Cause> {
        let lost = |what: String| format!("{what}; {}", out_of_range(true)).into();
        let settings = &request.settings;
        if let Some(partition) = self.0.keys().find(|&&partition| partition as usize >= held.len()) {
            return Err(lost(format!("the checkpoint has an offset in partition {partition}, which {settings} lacks")));
        }
        let keeps_ends = request.until_end && self.0.values().any(|position| position.end.is_some());
        let unread = (0..).zip(held).map(|(partition, held)| {
            let Some(&PartitionPosition { next, end, .. }) = self.0.get(&partition) else {
                // The partition is newer than the checkpoint, so all of it is unread. A bounded read leaves it out.
                return Ok(held.start..if keeps_ends { held.start } else { held.end });
            };
            let end = end.filter(|_| keeps_ends).unwrap_or(held.end).max(next);
            let is_done = keeps_ends && next == end;
            match [next, end].into_iter().find(|offset| !is_done && !(held.start..=held.end).contains(offset)) {
                None => Ok(next..end),
                Some(offset) => Err(lost(format!(
                    "offset {offset} of the checkpoint is out of range: partition {partition} of {settings} holds {held:?}"
                ))),
            }
        });
        unread.collect()
    }
}
