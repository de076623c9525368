//! The questions that a source puts to the brokers, and its commits. Every call may wait, up to the timeout.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::Cause;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::partitions::{Offsets, PartitionId, Ranges};
use super::position::RestoredState;
use super::{Request, Start};
use crate::kafka::client::{Phase, Requests, code, offsets_in, partitions_of};
use crate::kafka::events::{Consumer, Events};
use crate::kafka::start_anew;
use crate::kafka::topics::Topics;
use crate::kafka::waiting::Watch;

/// Every consumer needs these. Otherwise librdkafka would move offsets by itself, even past unpublished records.
pub(super) const MANUAL_OFFSETS: [(&str, &str); 3] =
    [("enable.auto.commit", "false"), ("enable.auto.offset.store", "false"), ("auto.offset.reset", "error")];

/// Why an offset is out of range, and what a user can do about it.
pub(super) fn out_of_range(is_from_checkpoint: bool) -> String {
    let remedy = match is_from_checkpoint {
        true => start_anew("source"),
        false => "reset the group's offsets or use another group".to_owned(),
    };
    format!("records were deleted before they were read, or the topic was made anew; to go on without them, {remedy}")
}

/// Where a run starts.
#[derive(Serialize, Deserialize)]
pub(super) struct StartingPoints {
    /// For each partition, the offsets from where the job starts to the high watermark.
    pub unread: Ranges,
    /// The offsets that the group has, which must not expire.
    pub stored: Offsets,
    /// Whether a checkpoint has decided all the starts.
    pub is_checkpointed: bool,
}

/// A client that reads no records, so its requests never queue behind a fetch.
pub(super) struct MetadataClient {
    pub request: Request,
    consumer: Arc<Consumer>,
}

impl MetadataClient {
    pub fn connect(request: Request) -> Result<Self, Cause> {
        // A commit takes no timeout of its own. The session timeout bounds its wait for a coordinator.
        let patience = request.settings.outage_timeout().min(Duration::from_secs(45)).as_millis().to_string();
        let mut properties = vec![("session.timeout.ms", patience.as_str())];
        properties.extend(MANUAL_OFFSETS);
        match request.group.as_deref() {
            Some("") => return Err("a Kafka group needs a name that is not empty".into()),
            Some(group) => properties.push(("group.id", group)),
            None => {}
        }
        // A partition ends at its high watermark. At `read_committed`, brokers would answer with the start of the
        // oldest open transaction.
        let consumer = request.settings.with("isolation.level", "read_uncommitted").client(&properties)?;
        Ok(Self { consumer, request })
    }

    pub fn events(&self) -> Arc<Events> {
        Arc::clone(self.consumer.context())
    }

    /// Where to start in partitions that hold these offsets: where the checkpoint says, or else the group, or else the user.
    pub fn starting_points(&self, held: Ranges, restored: &RestoredState) -> Result<StartingPoints, Cause> {
        let topics = &self.request.settings.topics;
        let (resumed, held): (Ranges, Ranges) = held.into_iter().partition(|(id, _)| restored.covers(id, topics));
        let (mut unread, is_checkpointed) = (restored.unread(&self.request, resumed)?, held.is_empty());

        let mut stored = self.committed(&held)?;
        let (in_group, held): (Ranges, Ranges) =
            held.into_iter().partition(|(id, _)| id.is_covered_by(&stored, topics));
        for (id, held) in in_group {
            // A partition that the group has not seen is newer than its last commit, so all of it is unread.
            let start = stored.get(&id).map_or(Ok(held.start), |&offset| self.check_held(&id, offset, &held))?;
            unread.insert(id, start..held.end);
        }
        for (id, start) in self.first_starts(&held, &mut stored)? {
            let end = held[&id].end.max(start);
            unread.insert(id, start..end);
        }
        Ok(StartingPoints { unread, stored, is_checkpointed })
    }

    /// The offsets that each partition holds. This needs an answer from every partition's leader. The topics that are
    /// `being_read` must still exist, even if only a pattern names them.
    pub fn survey(&self, phase: Phase, being_read: &BTreeSet<String>) -> Result<Ranges, Cause> {
        let (settings, mut missing) = (&self.request.settings, None);
        let held = self.consumer.ask(settings, phase, "reach", |timeout| {
            let ids = self.list_partitions(being_read, timeout, &mut missing)?;
            let firsts = self.look_up(&ids, Offset::Beginning, timeout)?;
            let ends = self.look_up(&ids, Offset::End, timeout)?;
            let held = ids.into_iter().map(|id| Some(*firsts.get(&id)?..*ends.get(&id)?).map(|held| (id, held)));
            held.collect::<Option<Ranges>>().ok_or(KafkaError::OffsetFetch(Code::OffsetNotAvailable))
        });
        match (held, missing) {
            (Err(cause), Some(topic)) if settings.topics.only().is_none() => Err(format!("{cause}: `{topic}`").into()),
            (held, _) => held,
        }
    }

    /// Every partition of the source's topics. `missing` is left with a topic that the brokers do not have.
    fn list_partitions(
        &self,
        being_read: &BTreeSet<String>,
        timeout: Duration,
        missing: &mut Option<String>,
    ) -> KafkaResult<Vec<PartitionId>> {
        let (topics, mut counts) = (&self.request.settings.topics, BTreeMap::new());
        let required = match topics {
            Topics::Named(names) => names,
            Topics::Matching(..) => {
                let all = self.consumer.fetch_metadata(None, timeout)?;
                for topic in all.topics().iter().filter(|topic| topics.contains(topic.name())) {
                    counts.insert(topic.name().to_owned(), partitions_of(topic)?);
                }
                if counts.is_empty() && being_read.is_empty() {
                    return Err(KafkaError::MetadataFetch(Code::UnknownTopicOrPartition));
                }
                being_read
            }
        };
        for topic in required {
            if counts.contains_key(topic) {
                continue;
            }
            let count = self.consumer.partition_count(topic, timeout).inspect_err(|error| {
                if code(error) == Some(Code::UnknownTopicOrPartition) {
                    *missing = Some(topic.clone());
                }
            })?;
            missing.take_if(|missing| missing == topic);
            counts.insert(topic.clone(), count);
        }
        let ids =
            counts.iter().flat_map(|(topic, &count)| (0..).take(count).map(|number| PartitionId::new(topic, number)));
        Ok(ids.collect())
    }

    /// Stores the offsets as the group's, if there is a group.
    pub fn commit(&self, offsets: &Offsets, phase: Phase) -> Result<(), Cause> {
        let Some(group) = self.request.group.as_ref().filter(|_| !offsets.is_empty()) else { return Ok(()) };
        let list = list_of(offsets.iter().map(|(id, &offset)| (id, Offset::Offset(offset))))?;
        let aim = format!("commit the offsets of group `{group}` for");
        let (settings, began) = (&self.request.settings, Instant::now());
        // If the broker goes down at this step, librdkafka 2.16 may wait for good, whatever its timeouts.
        self.consumer.ask(settings, phase, &aim, |_| {
            let (list, left) = (list.clone(), phase.timeout(settings).saturating_sub(began.elapsed()));
            Watch::default().request(&self.consumer, left, move |consumer| consumer.commit(&list, CommitMode::Sync))
        })
    }

    /// Where to start in partitions of which the group knows nothing. What this commits, it adds to `stored`.
    fn first_starts(&self, held: &Ranges, stored: &mut Offsets) -> Result<Offsets, Cause> {
        let each = |start: &dyn Fn(&PartitionId, &Range<i64>) -> i64| -> Offsets {
            held.iter().map(|(id, held)| (id.clone(), start(id, held))).collect()
        };
        let starts = match self.request.start {
            _ if held.is_empty() => return Ok(Offsets::new()),
            Start::Earliest | Start::At(..=0) => return Ok(each(&|_, held| held.start)),
            Start::Latest => each(&|_, held| held.end),
            Start::At(time) => {
                let look_up = |timeout| self.look_up(held.keys(), Offset::Offset(time), timeout);
                let found = self.consumer.ask(&self.request.settings, Phase::Starting, "search", look_up)?;
                each(&|id, held| found.get(id).copied().unwrap_or(held.end))
            }
        };
        // After a crash the end would be somewhere else, and what was written in between would be skipped. A job with
        // checkpoints takes one before it reads.
        if !self.request.takes_checkpoints {
            self.commit(&starts, Phase::Starting)?;
            stored.extend(starts.clone());
        }
        Ok(starts)
    }

    fn check_held(&self, id: &PartitionId, offset: i64, held: &Range<i64>) -> Result<i64, Cause> {
        let Request { settings, group, .. } = &self.request;
        if (held.start..=held.end).contains(&offset) {
            return Ok(offset);
        }
        let (group, partition, topic) = (group.as_deref().unwrap_or_default(), id.number, settings.describe(&id.topic));
        Err(format!(
            "offset {offset} of group `{group}` is out of range: partition {partition} of {topic} holds {held:?}; {}",
            out_of_range(false)
        )
        .into())
    }

    /// The offsets that the group has for any of these partitions.
    fn committed(&self, partitions: &Ranges) -> Result<Offsets, Cause> {
        let Some(group) = self.request.group.as_ref().filter(|_| !partitions.is_empty()) else {
            return Ok(Offsets::new());
        };
        let aim = format!("read the offsets of group `{group}` for");
        self.consumer.ask(&self.request.settings, Phase::Starting, &aim, |timeout| {
            let wanted = list_of(partitions.keys().map(|id| (id, Offset::Invalid)))?;
            by_partition(&self.consumer.committed_offsets(wanted, timeout)?)
        })
    }

    /// Finds a time, the beginning or the end in each partition that has it, with one request to each leader.
    fn look_up<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a PartitionId>,
        target: Offset,
        timeout: Duration,
    ) -> KafkaResult<Offsets> {
        let wanted = list_of(partitions.into_iter().map(|id| (id, target)))?;
        by_partition(&self.consumer.offsets_for_times(wanted, timeout)?)
    }
}

fn list_of<'a>(offsets: impl Iterator<Item = (&'a PartitionId, Offset)>) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    for (id, offset) in offsets {
        list.add_partition(&id.topic, id.number).set_offset(offset)?;
    }
    Ok(list)
}

/// The offsets in an answer, which leaves out the partitions that have none.
fn by_partition(answer: &TopicPartitionList) -> KafkaResult<Offsets> {
    let ids = answer.elements().into_iter().map(|element| PartitionId::new(element.topic(), element.partition()));
    Ok(ids.zip(offsets_in(answer)?).filter_map(|(id, offset)| Some((id, offset?))).collect())
}
