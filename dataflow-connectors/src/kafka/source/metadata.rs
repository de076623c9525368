//! The questions that a source puts to the brokers, and its commits. Every call may wait, up to the timeout.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::Cause;
use rdkafka::consumer::{CommitMode, Consumer as _};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::offsets::Offsets;
use super::{Request, Start};
use crate::kafka::client::{Phase, Requests, offsets_in};
use crate::kafka::events::{Consumer, Events};
use crate::kafka::start_anew;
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
    pub unread: Vec<Range<i64>>,
    /// The offsets that the group has, which must not expire.
    pub stored: Offsets,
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

    /// Where to start without a checkpoint.
    pub fn starting_points(&self) -> Result<StartingPoints, Cause> {
        let held = self.survey(Phase::Starting)?;
        let committed = self.committed(held.len())?;
        let mut stored: Offsets = (0..).zip(&committed).filter_map(|(id, &offset)| Some((id, offset?))).collect();
        let starts = if !stored.is_empty() {
            // A partition that the group has not seen is newer than its last commit, so all of it is unread.
            let resume = |(partition, (held, offset)): (usize, (&Range<i64>, Option<i64>))| {
                offset.map_or(Ok(held.start), |offset| self.check_held(partition, offset, held))
            };
            held.iter().zip(committed).enumerate().map(resume).collect::<Result<_, _>>()?
        } else {
            self.first_starts(&held, &mut stored)?
        };
        let unread = starts.into_iter().zip(held).map(|(start, held)| start..held.end.max(start)).collect();
        Ok(StartingPoints { unread, stored })
    }

    /// The offsets that each partition holds. This needs an answer from every partition's leader.
    pub fn survey(&self, phase: Phase) -> Result<Vec<Range<i64>>, Cause> {
        let settings = &self.request.settings;
        self.consumer.ask(settings, phase, "reach", |timeout| {
            let count = self.consumer.partition_count(&settings.topic, timeout)?;
            let firsts = self.look_up(count, Offset::Beginning, timeout)?;
            let ends = self.look_up(count, Offset::End, timeout)?;
            let held = firsts.into_iter().zip(ends).map(|(first, end)| Some(first?..end?));
            held.collect::<Option<_>>().ok_or(KafkaError::OffsetFetch(Code::OffsetNotAvailable))
        })
    }

    /// Stores the offsets as the group's, if there is a group.
    pub fn commit(&self, offsets: &Offsets, phase: Phase) -> Result<(), Cause> {
        let Some(group) = self.request.group.as_ref().filter(|_| !offsets.is_empty()) else { return Ok(()) };
        let list = self.list(offsets.iter().map(|(&partition, &offset)| (partition, Offset::Offset(offset))))?;
        let aim = format!("commit the offsets of group `{group}` for");
        let (settings, began) = (&self.request.settings, Instant::now());
        // If the broker goes down at this step, librdkafka 2.16 may wait for good, whatever its timeouts.
        self.consumer.ask(settings, phase, &aim, |_| {
            let (list, left) = (list.clone(), phase.timeout(settings).saturating_sub(began.elapsed()));
            Watch::default().request(&self.consumer, left, move |consumer| consumer.commit(&list, CommitMode::Sync))
        })
    }

    /// Where to start if the group has no offsets. What this commits, it adds to `stored`.
    fn first_starts(&self, held: &[Range<i64>], stored: &mut Offsets) -> Result<Vec<i64>, Cause> {
        let starts: Vec<i64> = match self.request.start {
            Start::Earliest | Start::At(..=0) => return Ok(held.iter().map(|held| held.start).collect()),
            Start::Latest => held.iter().map(|held| held.end).collect(),
            Start::At(time) => {
                let look_up = |timeout| self.look_up(held.len(), Offset::Offset(time), timeout);
                let found = self.consumer.ask(&self.request.settings, Phase::Starting, "search", look_up)?;
                found.into_iter().zip(held).map(|(found, held)| found.unwrap_or(held.end)).collect()
            }
        };
        // After a crash the end would be somewhere else, and what was written in between would be skipped. A job with
        // checkpoints takes one before it reads.
        if !self.request.takes_checkpoints {
            stored.extend((0..).zip(starts.iter().copied()));
            self.commit(stored, Phase::Starting)?;
        }
        Ok(starts)
    }

    fn check_held(&self, partition: usize, offset: i64, held: &Range<i64>) -> Result<i64, Cause> {
        let Request { settings, group, .. } = &self.request;
        if (held.start..=held.end).contains(&offset) {
            return Ok(offset);
        }
        let group = group.as_deref().unwrap_or_default();
        Err(format!(
            "offset {offset} of group `{group}` is out of range: partition {partition} of {settings} holds {held:?}; {}",
            out_of_range(false)
        )
        .into())
    }

    fn committed(&self, count: usize) -> Result<Vec<Option<i64>>, Cause> {
        let Some(group) = &self.request.group else { return Ok(Vec::new()) };
        let aim = format!("read the offsets of group `{group}` for");
        self.consumer.ask(&self.request.settings, Phase::Starting, &aim, |timeout| {
            offsets_in(&self.consumer.committed_offsets(self.all(count, Offset::Invalid)?, timeout)?)
        })
    }

    /// Finds a time, the beginning or the end in every partition, with one request to each leader.
    fn look_up(&self, count: usize, target: Offset, timeout: Duration) -> KafkaResult<Vec<Option<i64>>> {
        offsets_in(&self.consumer.offsets_for_times(self.all(count, target)?, timeout)?)
    }

    fn all(&self, count: usize, offset: Offset) -> KafkaResult<TopicPartitionList> {
        self.list((0..).take(count).map(|partition| (partition, offset)))
    }

    fn list(&self, offsets: impl Iterator<Item = (i32, Offset)>) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            list.add_partition(&self.request.settings.topic, partition).set_offset(offset)?;
        }
        Ok(list)
    }
}
