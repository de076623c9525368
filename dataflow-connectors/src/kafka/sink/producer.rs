//! Handing records to a producer, and waiting for the brokers to acknowledge them.
//!
//! A record has no deadline of its own, because a slow broker should only slow the job down. Instead, the sender watches
//! the records that were waiting at some moment. It fails if none of those is delivered for the whole timeout. When all
//! of them have been delivered, it watches the records that are waiting then. Newer records do not count, so the
//! partitions that work cannot hide one that does not.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::prefetch::prefetch;
use dataflow_core::{Cause, Stopping};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_bytes::Bytes;

use super::chunk::{Record, pack, unpack};
use super::encode::Outgoing;
use super::limits::{TopicLimits, too_large};
use crate::kafka::client::{Phase, Requests, code};
use crate::kafka::events::{Connection, Producer};
use crate::kafka::native::{self, KeyValue};
use crate::kafka::settings::Settings;
use crate::kafka::waiting::Watch;
use crate::lock;

/// How often an idle writer reads the delivery reports.
const REPORT_INTERVAL: Duration = Duration::from_millis(10);
/// A busy writer reads them after this many records, to free the delivered records while they are still in cache.
const RECORDS_PER_READ: usize = 256;
/// It hands records over once it has gathered that many, or this many bytes.
const GATHERED_BYTES: usize = 64 << 10;
/// One step of a wait for the brokers. rdkafka's poll uses all the time that it is given.
const WAIT_STEP: Duration = Duration::from_millis(1);
/// How often a wait spends a step on sending what lingers. librdkafka's threads spin during that step.
const HURRY_INTERVAL: Duration = Duration::from_millis(4);

/// A producer, and the count of what it has yet to deliver.
pub(super) struct RecordSender {
    pub producer: Arc<Producer>,
    pub settings: Settings,
    pub watch: Watch,
    /// Records that the producer does not have yet, packed as in a chunk, and their count.
    gathered: Vec<u8>,
    gathered_records: usize,
    pub sent: usize,
    /// Every record before this one has been delivered.
    delivered: usize,
    last_read: Instant,
    last_progress: Instant,
    next_hurry: Instant,
}

impl RecordSender {
    /// Makes a producer, which connects in the background. `more` are properties beyond those that every producer has.
    pub fn new(settings: &Settings, limits: TopicLimits, watch: Watch, more: &[(&str, &str)]) -> Result<Self, Cause> {
        let limits = limits.properties();
        let mut properties = vec![
            // A retry then neither repeats nor reorders records, and every replica in sync must acknowledge them.
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", "0"),
            // The default lets each subtask hold a gigabyte.
            ("queue.buffering.max.kbytes", "65536"),
        ];
        properties.extend(limits.iter().map(|(property, value)| (*property, value.as_str())));
        properties.extend(more);
        let (producer, settings, now) = (settings.client(&properties)?, settings.clone(), Instant::now());
        Ok(Self {
            producer,
            settings,
            watch,
            gathered: Vec::new(),
            gathered_records: 0,
            sent: 0,
            delivered: 0,
            last_read: now,
            last_progress: now,
            next_hurry: now,
        })
    }

    /// Waits until the producer has a connection. Without one at hand, librdkafka sleeps for half a second before it asks
    /// for a producer id.
    pub fn connect(&self, phase: Phase) -> Result<(), Cause> {
        let topic = self.settings.topic().to_owned();
        self.ask(&self.producer, phase, "reach", move |producer, timeout| {
            producer.partition_count(&topic, timeout).map(drop)
        })
    }

    /// As [`Requests::ask`], but gives up when the job fails.
    pub fn ask<C: Connection, T: Send + 'static>(
        &self,
        client: &Arc<C>,
        phase: Phase,
        aim: &str,
        request: impl FnOnce(&C, Duration) -> KafkaResult<T> + Clone + Send + 'static,
    ) -> Result<T, Cause> {
        client.ask(&self.settings, phase, aim, |timeout| {
            let request = request.clone();
            self.watch.request(client, Duration::MAX, move |client| request(client, timeout))
        })
    }

    /// How many records have been sent since the oldest that is not yet delivered, including that record.
    pub fn undelivered(&self) -> usize {
        self.sent.wrapping_sub(self.delivered)
    }

    /// The same with the records that have only been gathered.
    pub fn unpublished(&self) -> usize {
        self.undelivered() + self.gathered_records
    }

    /// When to call [`flush`](Self::flush) even if no record is sent.
    pub fn next_read(&self) -> Option<Instant> {
        (self.undelivered() > 0).then(|| self.last_read + REPORT_INTERVAL)
    }

    /// Waits until all records but the latest `count` have been delivered.
    pub fn deliver_all_but(&mut self, count: usize) -> Result<(), Cause> {
        while self.undelivered() > count {
            self.wait()?;
        }
        Ok(())
    }

    /// Sends a record with those that follow it, which is quicker than alone, or else at [`flush`](Self::flush).
    #[inline]
    pub fn gather(&mut self, message: &Outgoing<'_>) -> Result<(), Cause> {
        if message.timestamp.is_some() || !message.headers.is_empty() || message.size() >= GATHERED_BYTES {
            return self.send_gathered().and_then(|()| self.send(message));
        }
        pack(message, &mut self.gathered)?;
        self.gathered_records += 1;
        let is_full = self.gathered_records == RECORDS_PER_READ || self.gathered.len() >= GATHERED_BYTES;
        if is_full { self.send_gathered() } else { Ok(()) }
    }

    /// Sends what has been gathered, and reads the delivery reports.
    pub fn flush(&mut self) -> Result<(), Cause> {
        self.send_gathered().and_then(|()| self.read_reports())
    }

    fn send_gathered(&mut self) -> Result<(), Cause> {
        if self.gathered_records > 0 {
            let mut records = mem::take(&mut self.gathered);
            self.send_chunk(&records)?;
            records.clear();
            (self.gathered, self.gathered_records) = (records, 0);
        }
        Ok(())
    }

    fn send(&mut self, message: &Outgoing<'_>) -> Result<(), Cause> {
        loop {
            let record = BaseRecord {
                topic: self.settings.topic(),
                partition: None,
                payload: message.value,
                key: message.key,
                timestamp: message.timestamp,
                headers: (!message.headers.is_empty()).then(|| native_headers(message.headers)),
                delivery_opaque: self.sent,
            };
            let Err(error) = self.producer.send(record).map_err(|(error, _)| error) else {
                self.sent = self.sent.wrapping_add(1);
                return if self.sent.is_multiple_of(RECORDS_PER_READ) { self.read_reports() } else { Ok(()) };
            };
            match code(&error) {
                Some(Code::QueueFull) if self.undelivered() > 0 => self.wait()?,
                Some(Code::QueueFull) => {
                    return Err(too_large(message, &self.settings, "`queue.buffering.max.kbytes`"));
                }
                _ => return self.read_reports().and(Err(self.failure(&error, -1))),
            }
        }
    }

    /// Sends the records of a chunk.
    pub fn send_chunk(&mut self, records: &[u8]) -> Result<(), Cause> {
        // librdkafka can take many records at once only if they have no timestamp and no headers.
        let mut plain = Vec::with_capacity(RECORDS_PER_READ);
        for record in unpack(records) {
            let Record(key, value, timestamp, headers) = record?;
            let (key, value) = (key.map(|key| &**key), value.map(|value| &**value));
            if let Some(value) = value {
                // A checkpoint's chunks have long left the cache, and each record says where the next one begins.
                (0..4).for_each(|line| prefetch(value.as_ptr().wrapping_add(2048 + 64 * line)));
            }
            if timestamp.is_none() && headers.is_empty() {
                plain.push([key, value]);
                if plain.len() == RECORDS_PER_READ {
                    self.send_plain(&mut plain)?;
                }
            } else {
                self.send_plain(&mut plain)?;
                let owned =
                    |(name, value): (&str, Option<&Bytes>)| (name.to_owned(), value.map(|value| value.to_vec()));
                self.send(&Outgoing {
                    key,
                    value,
                    timestamp,
                    headers: &Vec::from_iter(headers.into_iter().map(owned)),
                })?;
            }
        }
        self.send_plain(&mut plain)
    }

    fn send_plain(&mut self, records: &mut Vec<KeyValue<'_>>) -> Result<(), Cause> {
        while let Some(&[key, value]) = records.first() {
            let queued = native::produce(self.producer.native(), self.settings.topic(), records, self.sent);
            let mut count = queued.or_else(|error| self.read_reports().and(Err(self.failure(&error, -1))))?;
            self.sent = self.sent.wrapping_add(count);
            if count == 0 {
                // This waits for room.
                self.send(&Outgoing { key, value, ..Outgoing::default() })?;
                count = 1;
            }
            records.drain(..count);
            self.read_reports()?;
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Cause> {
        if self.watch.is_cancelled() {
            return Err(Stopping.into());
        }
        let now = Instant::now();
        if now >= self.next_hurry {
            self.next_hurry = now + HURRY_INTERVAL;
            native::hurry(self.producer.native(), WAIT_STEP);
        } else {
            self.producer.poll(WAIT_STEP);
        }
        self.read_reports()
    }

    fn read_reports(&mut self) -> Result<(), Cause> {
        self.producer.serve();
        self.last_read = Instant::now();
        let mut deliveries = lock(&self.producer.events().deliveries);
        self.delivered = deliveries.complete;
        if let Some((error, partition)) = &deliveries.failure {
            return Err(self.failure(error, *partition));
        }
        if mem::take(&mut deliveries.has_progressed) || deliveries.watched == 0 {
            self.last_progress = self.last_read;
        }
        if deliveries.watched == 0 {
            deliveries.watched = self.undelivered();
        }
        let timeout = self.settings.outage_timeout();
        if self.last_read - self.last_progress > timeout {
            let reason = self.producer.explain(&self.settings, &KafkaError::MessageProduction(Code::MessageTimedOut));
            return Err(format!("cannot deliver a record to {} within {timeout:?}: {reason}", self.settings).into());
        }
        Ok(())
    }

    fn failure(&self, error: &KafkaError, partition: i32) -> Cause {
        let partition = if partition < 0 { String::new() } else { format!("partition {partition} of ") };
        let reason = self.producer.explain(&self.settings, error);
        let advice = match code(error) {
            Some(Code::MessageSizeTooLarge) => "; a record, or `batch.size`, is above the topic's `max.message.bytes`",
            Some(Code::InvalidRecord) => "; if the topic is compacted, every record needs a key",
            _ => "",
        };
        format!("cannot deliver a record to {partition}{}: {reason}{advice}", self.settings).into()
    }
}

fn native_headers(headers: &[(String, Option<Vec<u8>>)]) -> OwnedHeaders {
    let native = OwnedHeaders::new_with_capacity(headers.len());
    headers.iter().fold(native, |native, (key, value)| native.insert(Header { key, value: value.as_deref() }))
}
