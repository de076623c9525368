//! Handing records to a producer. One counts as published when its broker has acknowledged it and every record before it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Stopping};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _};

use super::encode::Outgoing;
use crate::kafka::client::{Connection, Phase, Producer, code};
use crate::kafka::settings::Settings;
use crate::kafka::waiting::Watch;
use crate::lock;

/// How often an idle writer looks for the delivery reports that it is owed.
const REPORT_INTERVAL: Duration = Duration::from_millis(10);
/// A busy writer looks for them after this many records, to free the delivered ones while they are still in cache.
const RECORDS_PER_LOOK: usize = 256;
/// One step of a wait for the brokers. rdkafka's poll uses all the time that it is given.
const WAIT_STEP: Duration = Duration::from_millis(1);

/// A producer, and the account of what it has yet to deliver.
pub(super) struct Outbox {
    pub producer: Arc<Producer>,
    pub settings: Settings,
    pub watch: Watch,
    sent: usize,
    /// Every record before this one has been delivered.
    delivered: usize,
    last_served: Instant,
}

impl Outbox {
    /// Makes a producer, which connects in the background. `more` are properties beyond those that every one has.
    pub fn new(settings: &Settings, watch: Watch, more: &[(&str, &str)]) -> Result<Self, Cause> {
        let timeout = settings.outage_timeout().as_millis().to_string();
        let common = [
            // A retry then neither repeats nor reorders records, and every replica in sync must acknowledge them.
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &timeout),
            // The default lets each subtask hold a gigabyte.
            ("queue.buffering.max.kbytes", "65536"),
        ];
        let producer = Arc::new(settings.client(&[&common, more].concat())?);
        Ok(Self { producer, settings: settings.clone(), watch, sent: 0, delivered: 0, last_served: Instant::now() })
    }

    /// Waits until a broker has said that the topic exists.
    pub fn reach(&self, phase: Phase) -> Result<(), Cause> {
        let topic = self.settings.topic.clone();
        self.ask(&self.producer, phase, "reach", move |producer, timeout| {
            producer.partition_count(&topic, timeout).map(drop)
        })
    }

    /// As [`Connection::ask`], until the job fails.
    pub fn ask<C: Connection + Send + Sync + 'static, T: Send + 'static>(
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

    pub fn owed(&self) -> usize {
        self.sent.wrapping_sub(self.delivered)
    }

    /// When to call [`read_reports`](Self::read_reports) even if no record is sent.
    pub fn next_look(&self) -> Option<Instant> {
        (self.owed() > 0).then(|| self.last_served + REPORT_INTERVAL)
    }

    /// Waits until every record has been delivered, which `message.timeout.ms` bounds.
    pub fn deliver_all(&mut self) -> Result<(), Cause> {
        while self.owed() > 0 {
            // Its result says nothing about lost records.
            _ = self.producer.flush(Duration::ZERO);
            self.wait()?;
        }
        Ok(())
    }

    pub fn send(&mut self, message: &Outgoing<'_>) -> Result<(), Cause> {
        loop {
            let record = BaseRecord {
                topic: &self.settings.topic,
                partition: None,
                payload: message.value,
                key: message.key,
                timestamp: message.timestamp,
                headers: (!message.headers.is_empty()).then(|| native_headers(message.headers)),
                delivery_opaque: self.sent,
            };
            let Err(error) = self.producer.send(record).map_err(|(error, _)| error) else {
                self.sent = self.sent.wrapping_add(1);
                return if self.sent.is_multiple_of(RECORDS_PER_LOOK) { self.read_reports() } else { Ok(()) };
            };
            match code(&error) {
                Some(Code::QueueFull) if self.owed() > 0 => self.wait()?,
                Some(Code::QueueFull) => return Err(too_large(message, &self.settings, "queue.buffering.max.kbytes")),
                Some(Code::MessageSizeTooLarge) => return Err(too_large(message, &self.settings, "message.max.bytes")),
                _ => return self.read_reports().and(Err(self.undelivered(&error, -1))),
            }
        }
    }

    fn wait(&mut self) -> Result<(), Cause> {
        if self.watch.is_cancelled() {
            return Err(Stopping.into());
        }
        self.producer.poll(WAIT_STEP);
        self.read_reports()
    }

    pub fn read_reports(&mut self) -> Result<(), Cause> {
        self.producer.serve();
        self.last_served = Instant::now();
        let deliveries = lock(&self.producer.events().deliveries);
        self.delivered = deliveries.complete;
        deliveries.failure.as_ref().map_or(Ok(()), |(error, partition)| Err(self.undelivered(error, *partition)))
    }

    fn undelivered(&self, error: &KafkaError, partition: i32) -> Cause {
        let partition = if partition < 0 { String::new() } else { format!("partition {partition} of ") };
        let reason = self.producer.explain(&self.settings, error);
        format!("cannot deliver a record to {partition}{}: {reason}", self.settings).into()
    }
}

pub(super) fn too_large(message: &Outgoing<'_>, settings: &Settings, limit: &str) -> Cause {
    format!("a record of {} bytes for {settings} is larger than `{limit}` allows", message.size()).into()
}

fn native_headers(headers: &[(String, Option<Vec<u8>>)]) -> OwnedHeaders {
    let native = OwnedHeaders::new_with_capacity(headers.len());
    headers.iter().fold(native, |native, (key, value)| native.insert(Header { key, value: value.as_deref() }))
}
