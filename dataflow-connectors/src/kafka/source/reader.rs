//! One subtask of a source. Each of its partitions is a split with a queue of its own, which librdkafka fills.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dataflow_core::{Cause, Intake, Poll, Polled, Subtask};
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Message as _, Offset, TopicPartitionList};

use super::Request;
use super::catalog::{MANUAL_OFFSETS, out_of_range};
use super::decode::Decode;
use super::ledger::{Ledger, Offsets};
use crate::kafka::client::{Connection, Consumer, code};
use crate::kafka::events::Events;

/// How much a subtask fetches ahead, over all its partitions. librdkafka would allow this much for each.
const PREFETCH_KIB: usize = 64 * 1024;
const PREFETCH_RECORDS: usize = 100_000;
/// A poll stops at this many bytes, since the job's count of records knows nothing of their size.
const BATCH_BYTES: usize = 1 << 20;

pub(super) struct TopicReader<'a, F> {
    request: &'a Request,
    ledger: &'a Ledger,
    subtask: Subtask,
    partitions: Vec<Partition>,
    /// Made for the first partition that needs reading, so that a spare subtask opens no connection.
    consumer: Option<Arc<Consumer>>,
    /// Whether the consumer has events for us other than records.
    has_events: Arc<AtomicBool>,
    format: PhantomData<F>,
}

struct Partition {
    id: i32,
    /// `None` once the split has ended.
    queue: Option<PartitionQueue<Events>>,
    /// Every record before this offset has been put in a batch.
    next: i64,
    /// Where it ended when it was found.
    end: i64,
    /// Whether it has been read up to `end`. The last offsets may hold no record, so `next` cannot always tell.
    caught_up: bool,
    /// Whether the broker has said, since the last record, that there are no more.
    is_dry: bool,
}

impl<'a, F> TopicReader<'a, F> {
    pub fn new(request: &'a Request, ledger: &'a Ledger, subtask: &Subtask) -> Self {
        ledger.enrol(subtask);
        let (subtask, has_events) = (subtask.clone(), Arc::default());
        Self { request, ledger, subtask, partitions: Vec::new(), consumer: None, has_events, format: PhantomData }
    }

    /// Starts reading the partitions of this subtask that the ledger has gained.
    fn adopt_partitions(&mut self) -> Result<(), Cause> {
        let (topic, step) = (&self.request.settings.topic, self.subtask.parallelism());
        let new = (self.subtask.index() + self.partitions.len() * step..self.ledger.partition_count()).step_by(step);
        let share = self.partitions.len() + new.len();
        let mut assignment = None;
        for number in new {
            let (id, unread) = (i32::try_from(number)?, self.ledger.partition(number));
            let mut queue = None;
            if !(self.request.until_end && unread.is_empty()) {
                // The queue is split off before the partition is assigned, or its first records could go astray.
                let split = self.consumer(share)?.split_partition_queue(topic, id);
                let queue = queue.insert(split.ok_or("librdkafka has no queue for a partition")?);
                let subtask = self.subtask.clone();
                queue.set_nonempty_callback(move || subtask.wake());
                let assignment = assignment.get_or_insert_with(TopicPartitionList::new);
                assignment.add_partition(topic, id).set_offset(Offset::Offset(unread.start))?;
            }
            let caught_up = unread.is_empty();
            self.partitions.push(Partition {
                id,
                queue,
                next: unread.start,
                end: unread.end,
                caught_up,
                is_dry: caught_up,
            });
        }
        if let Some((consumer, assignment)) = self.consumer.as_ref().zip(assignment) {
            consumer.incremental_assign(&assignment)?;
        }
        Ok(())
    }

    fn consumer(&mut self, partitions: usize) -> Result<&Arc<Consumer>, Cause> {
        match self.consumer.take() {
            Some(consumer) => Ok(self.consumer.insert(consumer)),
            None => Ok(self.consumer.insert(Arc::new(self.connect(partitions)?))),
        }
    }

    fn connect(&self, partitions: usize) -> Result<Consumer, Cause> {
        let kib = (PREFETCH_KIB / partitions).max(64).to_string();
        let records = (PREFETCH_RECORDS / partitions).max(100).to_string();
        let mut properties = vec![
            // librdkafka assigns nothing without a group, though this consumer neither joins it nor commits.
            ("group.id", self.request.group.as_deref().unwrap_or("dataflow")),
            ("enable.partition.eof", "true"),
            ("check.crcs", "true"),
            ("queued.max.messages.kbytes", &kib),
            ("queued.min.messages", &records),
            // A partition whose queue was full waits for this, and then for the fetch of the silent ones to return.
            ("fetch.queue.backoff.ms", "10"),
            ("fetch.wait.max.ms", "100"),
            // Its default shrinks with the queue, which is now for one partition.
            ("fetch.max.bytes", "16777216"),
        ];
        properties.extend(MANUAL_OFFSETS);
        let mut consumer: Consumer = self.request.settings.client(&properties)?;
        let (subtask, has_events) = (self.subtask.clone(), Arc::clone(&self.has_events));
        consumer.set_nonempty_callback(move || {
            has_events.store(true, Ordering::Release);
            subtask.wake();
        });
        // The callback tells only of a queue that was empty.
        self.has_events.store(true, Ordering::Release);
        Ok(consumer)
    }

    fn positions(&mut self) -> Result<Offsets, Cause> {
        // librdkafka's position also covers the transaction markers after the last record. Without them a group would
        // be out of range once the brokers delete what it has read.
        if let Some(consumer) = &self.consumer {
            for element in consumer.position()?.elements() {
                let partition = &mut self.partitions[element.partition() as usize / self.subtask.parallelism()];
                if let (Offset::Offset(position), Some(_)) = (element.offset(), &partition.queue) {
                    partition.next = partition.next.max(position);
                }
            }
        }
        Ok(self.partitions.iter().map(|partition| (partition.id, partition.next)).collect())
    }

    fn end_split(&mut self, split: usize) -> Result<Polled, Cause> {
        let partition = &mut self.partitions[split];
        partition.next = partition.end;
        if let Some((consumer, _queue)) = self.consumer.as_ref().zip(partition.queue.take()) {
            let mut ended = TopicPartitionList::new();
            ended.add_partition(&self.request.settings.topic, partition.id);
            consumer.incremental_unassign(&ended)?;
        }
        if self.partitions.iter().all(|partition| partition.queue.is_none()) {
            self.note_last();
        }
        Ok(Polled::End)
    }

    fn note_last(&self) {
        let positions = self.partitions.iter().map(|partition| (partition.id, partition.next));
        self.ledger.note_last(self.subtask.index(), positions.collect());
    }

    fn unreadable(&self, split: usize, error: &KafkaError) -> Cause {
        let (Partition { id, next, .. }, settings) = (&self.partitions[split], &self.request.settings);
        let reason = match (code(error), &self.consumer) {
            (Some(Code::AutoOffsetReset), _) => {
                format!("the offset is out of range: {}", out_of_range(self.request.takes_checkpoints))
            }
            (Some(Code::BadMessage), Some(consumer)) => format!(
                "{}; `EmbeddedBroker` gives transactions no checksum, so read those with `.set(\"check.crcs\", \"false\")`",
                consumer.explain(settings, error)
            ),
            (_, Some(consumer)) => consumer.explain(settings, error),
            (_, None) => error.to_string(),
        };
        format!("cannot read offset {next} in partition {id} of {settings}: {reason}").into()
    }
}

impl<F: Decode> Poll<F::Batch> for TopicReader<'_, F> {
    fn poll(&mut self, intake: &mut Intake<'_, F::Batch>) -> Result<Polled, Cause> {
        let (split, until_end) = (intake.split(), self.request.until_end);
        let Partition { id, queue: Some(queue), next, end, caught_up, is_dry, .. } = &mut self.partitions[split] else {
            return self.end_split(split);
        };
        let (mut taken, mut bytes, mut has_moved, mut failure) = (0, 0, false, None);
        while taken < intake.wanted() && bytes < BATCH_BYTES && !(until_end && *caught_up) {
            match queue.poll(Duration::ZERO) {
                None => break,
                Some(Ok(message)) if until_end && message.offset() >= *end => *caught_up = true,
                Some(Ok(message)) => {
                    F::decode(&message, &self.request.settings.topic, intake.batch())?;
                    taken += 1;
                    bytes += message.key_len() + message.payload_len();
                    *next = message.offset() + 1;
                    (*caught_up, *is_dry) = (*caught_up || *next >= *end, false);
                }
                Some(Err(KafkaError::PartitionEOF(_))) => (*caught_up, *is_dry) = (true, true),
                // A broker that is restarting may say so. If it lasts, the steward fails the job.
                Some(Err(error)) if is_missing(&error) => {}
                Some(Err(error)) => {
                    failure = Some(error);
                    break;
                }
            }
            has_moved = true;
        }
        let (has_ended, is_dry, id, next) = (until_end && *caught_up, *is_dry, *id as usize, *next);
        if let Some(error) = failure {
            return Err(self.unreadable(split, &error));
        }
        if has_moved {
            self.ledger.mark_moved();
            self.ledger.lag.note_batch(id, next, has_ended || is_dry, taken as u64, F::count_bad(intake.batch()));
            if taken == 0 {
                // It may have caught up, which the job sees only on another turn.
                self.subtask.wake();
            }
        }
        match taken {
            _ if has_ended => self.end_split(split),
            // Word that the partition is dry must not pass for a batch, which would restart its time towards idleness.
            0 if is_dry => Ok(Polled::Wait(Duration::MAX)),
            0 => Ok(Polled::Pending),
            _ => Ok(Polled::Records),
        }
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        self.ledger.check()?;
        self.adopt_partitions()?;
        if let Some(consumer) = self.consumer.as_ref().filter(|_| self.has_events.swap(false, Ordering::AcqRel)) {
            consumer.serve();
        }
        Ok(self.partitions.len())
    }

    fn expects_splits(&self) -> Option<Duration> {
        // The steward wakes us for a new partition.
        (!self.request.until_end).then_some(Duration::from_secs(60))
    }

    fn split_name(&self, split: usize) -> Option<String> {
        Some(format!("partition {} of `{}`", self.partitions.get(split)?.id, self.request.settings.topic))
    }

    fn barrier(&mut self, number: u64) -> Result<(), Cause> {
        if self.request.group.is_some() && !self.request.takes_checkpoints {
            let positions = self.positions()?;
            self.ledger.note(self.subtask.index(), number, positions);
        }
        Ok(())
    }

    fn pause(&mut self) -> Result<(), Cause> {
        let positions = self.positions()?;
        self.ledger.note_last(self.subtask.index(), positions);
        Ok(())
    }

    fn stop(&mut self, _: &mut F::Batch) {
        // If this fails, the positions lack only transaction markers.
        _ = self.positions();
        self.note_last();
    }

    fn is_caught_up(&self) -> bool {
        let next_partition = self.subtask.index() + self.partitions.len() * self.subtask.parallelism();
        next_partition >= self.ledger.partition_count() && self.partitions.iter().all(|partition| partition.caught_up)
    }
}

fn is_missing(error: &KafkaError) -> bool {
    matches!(code(error), Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition))
}
