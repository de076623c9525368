//! What a checkpoint holds of a source, and where a run that resumes from it starts.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use dataflow_core::Cause;
use dataflow_core::error::permanent;
use serde::{Deserialize, Serialize};

use super::Request;
use super::metadata::out_of_range;
use super::offsets::OffsetTracker;
use super::partitions::{Offsets, PartitionId, Ranges};
use crate::kafka::topics::Topics;

/// How far the subtasks of one process have read their partitions: what a checkpoint holds of a
/// [`TopicSource`](super::TopicSource).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicPosition {
    /// The topic of the partitions that name none. It is empty if the source can have several.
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
    #[serde(default)]
    topic: Option<String>,
    /// How many records have been read, which only the progress display needs. Format 1 does not say.
    #[serde(default)]
    records: u64,
}

impl TopicPosition {
    /// The position of this process's readers, which must be paused.
    pub(super) fn new(request: &Request, tracker: &OffsetTracker) -> Self {
        let only = request.settings.topics.only();
        let partitions = tracker.here().into_iter().map(|(index, found, next)| PartitionPosition {
            partition: found.id.number,
            next,
            end: request.until_end.then_some(found.unread.end),
            topic: only.is_none().then_some(found.id.topic),
            records: tracker.lag.records_read(index),
        });
        Self { topic: only.unwrap_or_default().to_owned(), partitions: partitions.collect() }
    }

    pub(super) fn offsets(self) -> Offsets {
        self.by_partition().map(|(id, position)| (id, position.next)).collect()
    }

    fn by_partition(self) -> impl Iterator<Item = (PartitionId, PartitionPosition)> {
        self.partitions.into_iter().map(move |position| {
            (PartitionId::new(position.topic.as_deref().unwrap_or(&self.topic), position.partition), position)
        })
    }
}

/// The positions of all processes, by partition. It is empty unless the job resumes.
#[derive(Default)]
pub(super) struct RestoredState(BTreeMap<PartitionId, PartitionPosition>);

impl RestoredState {
    pub fn merge(positions: Vec<TopicPosition>) -> Self {
        Self(positions.into_iter().flat_map(TopicPosition::by_partition).collect())
    }

    /// Forgets the topics that are not `wanted`, or refuses to unless `--drop-state` names them. `why` says what has
    /// become of such a topic.
    pub fn keep_only(
        &mut self,
        wanted: impl Fn(&str) -> bool,
        may_drop: impl Fn(&str) -> bool,
        why: &str,
    ) -> Result<(), Cause> {
        let gone: BTreeSet<String> = self.0.keys().filter(|id| !wanted(&id.topic)).map(|id| id.topic.clone()).collect();
        if let Some(topic) = gone.iter().find(|topic| !may_drop(topic)) {
            return Err(permanent(format!(
                "the checkpoint has offsets in the Kafka topic `{topic}`, but {why}; to drop those offsets, run with \
                 `--drop-state {topic}`"
            )));
        }
        self.0.retain(|id, _| !gone.contains(&id.topic));
        Ok(())
    }

    /// Whether the checkpoint decides where the partition starts.
    pub fn covers(&self, id: &PartitionId, topics: &Topics) -> bool {
        id.is_covered_by(&self.0, topics)
    }

    pub fn records_read(&self, id: &PartitionId) -> u64 {
        self.0.get(id).map_or(0, |position| position.records)
    }

    /// For each partition that it [covers](Self::covers), the offsets left to read, given the offsets that it now holds.
    pub fn unread(&self, request: &Request, held: Ranges) -> Result<Ranges, Cause> {
        let lost = |what: String| format!("{what}; {}", out_of_range(true)).into();
        if let Some(PartitionId { topic, number }) = self.0.keys().find(|id| !held.contains_key(id)) {
            let topic = request.settings.describe(topic);
            return Err(lost(format!("the checkpoint has an offset in partition {number}, which {topic} lacks")));
        }
        let keeps_ends = request.until_end && self.0.values().any(|position| position.end.is_some());
        let unread = |id: &PartitionId, held: Range<i64>| -> Result<Range<i64>, Cause> {
            let Some(&PartitionPosition { next, end, .. }) = self.0.get(id) else {
                // The partition is newer than the checkpoint, so all of it is unread. A bounded read leaves it out.
                return Ok(held.start..if keeps_ends { held.start } else { held.end });
            };
            let end = end.filter(|_| keeps_ends).unwrap_or(held.end).max(next);
            let is_done = keeps_ends && next == end;
            match [next, end].into_iter().find(|offset| !is_done && !(held.start..=held.end).contains(offset)) {
                None => Ok(next..end),
                Some(offset) => Err(lost(format!(
                    "offset {offset} of the checkpoint is out of range: partition {} of {} holds {held:?}",
                    id.number,
                    request.settings.describe(&id.topic)
                ))),
            }
        };
        held.into_iter().map(|(id, held)| unread(&id, held).map(|unread| (id, unread))).collect()
    }
}
