//! One subtask of a source. Each of its partitions is a split with a queue of its own, which librdkafka fills.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Intake, Poll, Polled, Subtask};
use rdkafka::consumer::Consumer as _;
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::{Offset, TopicPartitionList};

use super::Request;
use super::decode::Decode;
use super::metadata::{MANUAL_OFFSETS, out_of_range};
use super::offsets::OffsetTracker;
use super::partitions::{Found, Offsets, PartitionId};
use crate::kafka::client::is_refusal;
use crate::kafka::events::{Connection, Consumer};
use crate::kafka::native::{Fetched, Inbox, PartitionQueue, refill_together};
use crate::lock;

/// How much librdkafka fetches ahead for a subtask, over all its partitions. It would allow this much for each, and takes
/// several hundred bytes for every record that waits. The inboxes hold about as many records again.
const PREFETCH_KIB: usize = 32 * 1024;
/// It stops fetching for a partition once that has so many. A fetch brings far more if there is a backlog.
const PREFETCH_RECORDS: usize = 256;
/// The most that one fetch brings. A slow link must be able to carry this much within the time of one request.
const FETCH_BYTES: usize = 2 << 20;
/// A poll stops at this many bytes, since the job's count of records knows nothing of their size.
const BATCH_BYTES: usize = 1 << 20;

pub(super) struct TopicReader<'a, F> {
    request: &'a Request,
    tracker: &'a OffsetTracker,
    subtask: Subtask,
    partitions: Vec<Partition>,
    /// How many of the tracker's partitions have been looked at, and adopted if they are this subtask's.
    partitions_seen: usize,
    /// Made for the first partition that needs reading, so that a spare subtask opens no connection.
    consumer: Option<Arc<Consumer>>,
    /// The enumerator's count of surveys when the consumer's events were last handled.
    surveys_seen: usize,
    /// The requests that have timed out since anything last came from any partition.
    timeouts: Streak,
    format: &'a F,
}

struct Partition {
    id: PartitionId,
    /// Its place among the tracker's partitions.
    index: usize,
    /// `None` once the split has ended.
    inbox: Option<Inbox>,
    /// Every record before this offset has been put in a batch.
    next: i64,
    /// The partition's high watermark when it was found.
    end: i64,
    /// Whether the broker has said, since the last record, that there are no more.
    is_dry: bool,
    /// The errors since the last record.
    errors: Streak,
}

/// A run of failures with no success between them.
#[derive(Default)]
struct Streak {
    first_and_last: Option<(Instant, Instant)>,
}

impl Streak {
    /// Adds a failure, and returns how long the run has lasted. A fetch that succeeds and finds nothing is not reported,
    /// so a gap of more than `longest_gap` begins a new run.
    fn extend(&mut self, longest_gap: Duration) -> Duration {
        let now = Instant::now();
        let first = self.first_and_last.filter(|&(_, last)| now - last <= longest_gap).map_or(now, |(first, _)| first);
        self.first_and_last = Some((first, now));
        now - first
    }
}

impl Partition {
    fn is_caught_up(&self) -> bool {
        self.next >= self.end
    }

    /// Handles an entry of the queue that is not a record.
    #[cold]
    fn handle_event(&mut self, code: Code, event: &Fetched<'_>, request: &Request) -> Result<(), Cause> {
        let settings = &request.settings;
        let reason = || settings.without_secrets(&String::from_utf8_lossy(event.value().unwrap_or_default()));
        let reason = match code {
            // The event's offset is past any transaction markers and compacted records at the end. It may be short of
            // `end`, if the replica that answered lags or a transaction is still open. Then more is to come.
            Code::PartitionEOF => {
                self.next = self.next.max(event.offset());
                (self.is_dry, self.errors) = (self.is_caught_up(), Streak::default());
                return Ok(());
            }
            Code::AutoOffsetReset => format!("the offset is out of range: {}", out_of_range(request.takes_checkpoints)),
            code if !is_fetched_again(code) => reason(),
            _ if self.errors.extend(settings.request_timeout()) < settings.outage_timeout() => return Ok(()),
            _ => format!("it has failed for {:?}: {}", settings.outage_timeout(), reason()),
        };
        let topic = settings.describe(&self.id.topic);
        Err(format!("cannot read offset {} in partition {} of {topic}: {reason}", self.next, self.id.number).into())
    }
}

/// Whether librdkafka repeats the fetch after this error, and may then succeed. It does after a broker's errors, whose
/// codes are above its own. After one of its own, such as a wrong checksum, it may skip records.
fn is_fetched_again(code: Code) -> bool {
    matches!(code, Code::UnknownTopic | Code::UnknownPartition)
        || (code as i32 >= Code::Unknown as i32 && !is_refusal(code))
}

impl<'a, F: Decode> TopicReader<'a, F> {
    pub fn new(request: &'a Request, format: &'a F, tracker: &'a OffsetTracker, subtask: &Subtask) -> Self {
        let (partitions, partitions_seen, consumer, surveys_seen, timeouts) = Default::default();
        let subtask = subtask.clone();
        Self { request, tracker, subtask, partitions, partitions_seen, consumer, surveys_seen, timeouts, format }
    }

    /// Starts reading the partitions of this subtask that the tracker has gained.
    fn adopt_partitions(&mut self) -> Result<(), Cause> {
        let unseen = self.partitions_seen..self.tracker.partition_count();
        self.partitions_seen = unseen.end;
        let new = unseen.map(|index| (index, self.tracker.partition(index)));
        let new: Vec<_> = new.filter(|(_, found)| found.is_read_by(&self.subtask)).collect();
        let share = self.partitions.len() + new.len();
        let mut assignment = None;
        for (index, Found { id, unread, .. }) in new {
            let mut inbox = None;
            if !(self.request.until_end && unread.is_empty()) {
                let queue = PartitionQueue::new(&self.consumer(share)?, &id.topic, id.number, &self.subtask);
                let queue = queue.ok_or("librdkafka has no queue for a partition")?;
                inbox = Some(Inbox::new(queue, id.number, F::READS_HEADERS));
                let assignment = assignment.get_or_insert_with(TopicPartitionList::new);
                assignment.add_partition(&id.topic, id.number).set_offset(Offset::Offset(unread.start))?;
            }
            let (next, end, is_dry) = (unread.start, unread.end, unread.is_empty());
            self.partitions.push(Partition { id, index, inbox, next, end, is_dry, errors: Streak::default() });
        }
        if let Some((consumer, assignment)) = self.consumer.as_ref().zip(assignment) {
            consumer.incremental_assign(&assignment)?;
        }
        Ok(())
    }

    fn consumer(&mut self, partitions: usize) -> Result<Arc<Consumer>, Cause> {
        let consumer = self.consumer.take().map_or_else(|| self.connect(partitions), Ok)?;
        Ok(Arc::clone(self.consumer.insert(consumer)))
    }

    fn connect(&self, partitions: usize) -> Result<Arc<Consumer>, Cause> {
        let kib = (PREFETCH_KIB / partitions).max(64).to_string();
        let (records, fetch) = (PREFETCH_RECORDS.to_string(), FETCH_BYTES.to_string());
        // A broker cuts a partition's share off within a batch and sends that batch again, so a small share is wasteful.
        let share = (FETCH_BYTES / partitions.clamp(2, 4)).to_string();
        let mut properties = vec![
            // librdkafka assigns nothing without a group, though this consumer neither joins it nor commits.
            ("group.id", self.request.group.as_deref().unwrap_or("dataflow")),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            ("queued.max.messages.kbytes", &kib),
            ("queued.min.messages", &records),
            // A partition whose queue was full waits for the first of these. It then waits until the fetch for the silent
            // partitions returns, which takes up to the second.
            ("fetch.queue.backoff.ms", "2"),
            ("fetch.wait.max.ms", "20"),
            ("fetch.max.bytes", &fetch),
            ("fetch.message.max.bytes", &share),
        ];
        properties.extend(MANUAL_OFFSETS);
        self.request.settings.client(&properties)
    }

    /// Handles the consumer's events. Fails if the brokers answer the enumerator but fetches keep timing out, as they do
    /// on a link that is too slow for them.
    fn check_consumer(&mut self) -> Result<(), Cause> {
        let Some(consumer) = &self.consumer else { return Ok(()) };
        consumer.serve();
        let Some((Code::OperationTimedOut, reason)) = lock(&consumer.events().trouble).take() else { return Ok(()) };
        let (settings, timeout) = (&self.request.settings, self.request.settings.outage_timeout());
        let is_behind = self.partitions.iter().any(|partition| self.tracker.lag.of(partition.index) > 0);
        if is_behind && self.timeouts.extend(timeout + 2 * settings.request_timeout()) >= timeout {
            let (reason, remedy) = (settings.without_secrets(&reason), "on a slow link, raise `socket.timeout.ms`");
            return Err(format!("cannot fetch from {settings} within {timeout:?}: {reason}; {remedy}").into());
        }
        Ok(())
    }

    fn positions(&self) -> Offsets {
        self.partitions.iter().map(|partition| (partition.id.clone(), partition.next)).collect()
    }

    fn note_last(&self) {
        self.tracker.note_last(self.subtask.index(), self.positions());
    }

    fn end_split(&mut self, split: usize) -> Result<Polled, Cause> {
        let partition = &mut self.partitions[split];
        partition.next = partition.end;
        if let Some((consumer, _inbox)) = self.consumer.as_ref().zip(partition.inbox.take()) {
            let mut ended = TopicPartitionList::new();
            ended.add_partition(&partition.id.topic, partition.id.number);
            consumer.incremental_unassign(&ended)?;
        }
        if self.partitions.iter().all(|partition| partition.inbox.is_none()) {
            self.note_last();
        }
        Ok(Polled::End)
    }
}

impl<F: Decode> Poll<F::Batch> for TopicReader<'_, F> {
    fn poll(&mut self, intake: &mut Intake<'_, F::Batch>) -> Result<Polled, Cause> {
        let (split, wanted, request) = (intake.split(), intake.wanted(), self.request);
        if self.partitions[split].inbox.as_ref().is_some_and(|it| it.unread() == 0 && it.has_backlog()) {
            let inboxes = self.partitions.iter_mut().filter_map(|partition| partition.inbox.as_mut());
            refill_together(inboxes, PREFETCH_RECORDS);
        }
        let partition = &mut self.partitions[split];
        let Some(mut inbox) = partition.inbox.take() else { return self.end_split(split) };
        // Nothing at or past this offset is read.
        let limit = if request.until_end { partition.end } else { i64::MAX };
        let (mut records, mut bad_records, mut bytes, before) = (0, 0, 0, (partition.next, partition.is_dry));
        while records < wanted && bytes < BATCH_BYTES && partition.next < limit {
            if inbox.unread() == 0 && records == 0 {
                inbox.refill(0);
            }
            let Some(fetched) = inbox.next() else { break };
            match fetched.error() {
                Some(code) => partition.handle_event(code, &fetched, request)?,
                None if fetched.offset() >= limit => partition.next = limit,
                None => {
                    bad_records += u64::from(!self.format.decode(&fetched, &partition.id.topic, intake.batch())?);
                    records += 1;
                    bytes += fetched.key().map_or(0, <[u8]>::len) + fetched.value().map_or(0, <[u8]>::len);
                    (partition.next, partition.is_dry) = (fetched.offset() + 1, false);
                    partition.errors = Streak::default();
                }
            }
        }
        partition.inbox = Some(inbox);
        let (index, next, is_dry) = (partition.index, partition.next.min(limit), partition.is_dry);
        if (partition.next, is_dry) != before {
            self.timeouts = Streak::default();
            self.tracker.mark_moved();
            self.tracker.lag.note_batch(index, next, records as u64, bad_records);
            if records == 0 {
                // The partition may have caught up, which the job sees only on another turn.
                self.subtask.wake();
            }
        }
        match records {
            _ if next == limit => self.end_split(split),
            // This must not pass for a batch, which would restart the split's time towards idleness.
            0 if is_dry => Ok(Polled::Wait(Duration::MAX)),
            0 => Ok(Polled::Pending),
            _ => Ok(Polled::Records),
        }
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        self.tracker.check()?;
        self.adopt_partitions()?;
        if self.surveys_seen != self.tracker.surveys() {
            self.surveys_seen = self.tracker.surveys();
            self.check_consumer()?;
        }
        Ok(self.partitions.len())
    }

    fn expects_splits(&self) -> Option<Duration> {
        // The enumerator wakes the reader for a new partition, so this can be long.
        (!self.request.until_end).then_some(Duration::from_secs(60))
    }

    fn split_name(&self, split: usize) -> Option<String> {
        Some(self.partitions.get(split)?.id.to_string())
    }

    fn barrier(&mut self, number: u64) -> Result<(), Cause> {
        if self.request.group.is_some() && !self.request.takes_checkpoints {
            self.tracker.note(self.subtask.index(), number, self.positions());
        }
        Ok(())
    }

    fn pause(&mut self) -> Result<(), Cause> {
        self.note_last();
        Ok(())
    }

    fn stop(&mut self, _: &mut F::Batch) {
        self.note_last();
    }

    fn is_caught_up(&self) -> bool {
        self.partitions_seen == self.tracker.partition_count() && self.partitions.iter().all(Partition::is_caught_up)
    }
}
