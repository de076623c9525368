//! Writing a topic. A record counts as published when its broker has acknowledged it and every record before it.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dataflow_runtime::{Cause, Ending, Sink, Stopping, Subtask, Writer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer as _};

use super::client::{Connection, Phase, Producer, code};
use super::format::{Encode, Key, Outgoing, OwnKey, Raw, ToJson};
use super::settings::Settings;
use crate::lock;

/// How often an idle writer looks for the delivery reports that it is owed.
const REPORT_INTERVAL: Duration = Duration::from_millis(10);
/// A busy writer looks for them after this many records, to free the delivered ones while they are still in cache.
const RECORDS_PER_LOOK: usize = 256;
/// One step of a wait for the brokers. rdkafka's poll uses all the time that it is given.
const WAIT_STEP: Duration = Duration::from_millis(1);

/// Writes to `topic`, which must exist. `brokers` is `host:port`, or several with commas between them.
///
/// It takes a [`Message`](super::Message), or a `String`, `&str` or `Vec<u8>` as the value. A record that cannot be
/// delivered fails the job.
pub fn sink(brokers: impl Into<String>, topic: impl Into<String>) -> TopicSink {
    let settings = Settings::new(brokers.into(), topic.into());
    TopicSink { settings, key: Arc::new(OwnKey), connected: Mutex::new(None), format: PhantomData }
}

/// The sink that [`sink`] makes.
#[must_use = "a sink does nothing until it ends a pipeline"]
pub struct TopicSink<F = Raw, K = OwnKey> {
    settings: Settings,
    key: Arc<K>,
    /// The producer that checked the topic, until a writer takes it over.
    connected: Mutex<Option<Producer>>,
    format: PhantomData<F>,
}

impl<K> TopicSink<Raw, K> {
    /// Takes any record that is `Serialize`, and writes it as JSON.
    pub fn json(self) -> TopicSink<ToJson, K> {
        TopicSink { settings: self.settings, key: self.key, connected: self.connected, format: PhantomData }
    }
}

impl<F> TopicSink<F> {
    /// Gives each record a key, as owned text or bytes: `.key(|r: &Reading| r.id.clone())`. A key goes to the partition
    /// that Java clients choose for it.
    pub fn key<K>(self, key: K) -> TopicSink<F, K> {
        TopicSink { settings: self.settings, key: Arc::new(key), connected: self.connected, format: PhantomData }
    }
}

impl<F, K> TopicSink<F, K> {
    /// Sets a librdkafka property, such as `security.protocol` or `compression.type`.
    pub fn set(mut self, property: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.set(property.into(), value.into());
        self
    }

    /// How long the brokers may take before the job fails. The default is 10 s at the start, and 60 s for a delivery.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.set_timeout(timeout);
        self
    }

    fn producer(&self) -> Result<Producer, Cause> {
        self.settings.client(&[
            // A retry then neither repeats nor reorders records, and every replica in sync must acknowledge them.
            ("enable.idempotence", "true"),
            ("partitioner", "murmur2_random"),
            ("message.timeout.ms", &self.settings.outage_timeout().as_millis().to_string()),
            // The default lets each subtask hold a gigabyte.
            ("queue.buffering.max.kbytes", "65536"),
        ])
    }
}

impl<F, K> fmt::Debug for TopicSink<F, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicSink").field(&self.settings).finish()
    }
}

impl<T, F: Encode<T>, K: Key<T>> Sink<T> for TopicSink<F, K> {
    type Writer = TopicWriter<F, K>;

    fn open(&mut self) -> Result<(), Cause> {
        let (producer, settings) = (self.producer()?, &self.settings);
        producer
            .ask(settings, Phase::Starting, "reach", |timeout| producer.partition_count(&settings.topic, timeout))?;
        *lock(&self.connected) = Some(producer);
        Ok(())
    }

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        let connected = lock(&self.connected).take();
        let outbox = Outbox {
            producer: connected.map_or_else(|| self.producer(), Ok)?,
            settings: self.settings.clone(),
            subtask: subtask.clone(),
            sent: 0,
            delivered: 0,
            last_served: Instant::now(),
        };
        Ok(TopicWriter { outbox, key: Arc::clone(&self.key), buffer: Vec::new(), format: PhantomData })
    }
}

/// One subtask of a [`TopicSink`].
pub struct TopicWriter<F, K> {
    outbox: Outbox,
    key: Arc<K>,
    buffer: Vec<u8>,
    format: PhantomData<F>,
}

impl<T, F: Encode<T>, K: Key<T>> Writer<T> for TopicWriter<F, K> {
    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        let key = self.key.of(&record);
        let message = F::encode(&record, &mut self.buffer)?;
        self.outbox.send(&Outgoing { key: key.as_ref().map(AsRef::as_ref).or(message.key), ..message })
    }

    fn flush(&mut self) -> Result<(), Cause> {
        self.outbox.read_reports()
    }

    fn next_flush(&self) -> Option<Instant> {
        (self.outbox.owed() > 0).then(|| self.outbox.last_served + REPORT_INTERVAL)
    }

    fn unpublished(&self) -> u64 {
        self.outbox.owed() as u64
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        // `message.timeout.ms` bounds this wait. The result of `flush` says nothing about lost records.
        while self.outbox.owed() > 0 {
            _ = self.outbox.producer.flush(Duration::ZERO);
            self.outbox.wait()?;
        }
        Ok(())
    }
}

/// A producer, and the account of what it has yet to deliver.
struct Outbox {
    producer: Producer,
    settings: Settings,
    subtask: Subtask,
    sent: usize,
    /// Every record before this one has been delivered.
    delivered: usize,
    last_served: Instant,
}

impl Outbox {
    fn owed(&self) -> usize {
        self.sent.wrapping_sub(self.delivered)
    }

    fn send(&mut self, message: &Outgoing<'_>) -> Result<(), Cause> {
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
                Some(code @ (Code::QueueFull | Code::MessageSizeTooLarge)) => {
                    let size = message.value.map_or(0, <[u8]>::len) + message.key.map_or(0, <[u8]>::len);
                    let limit =
                        if code == Code::QueueFull { "queue.buffering.max.kbytes" } else { "message.max.bytes" };
                    let settings = &self.settings;
                    return Err(
                        format!("a record of {size} bytes for {settings} is larger than `{limit}` allows").into()
                    );
                }
                _ => return self.read_reports().and(Err(self.undelivered(&error, -1))),
            }
        }
    }

    fn wait(&mut self) -> Result<(), Cause> {
        if self.subtask.is_cancelled() {
            return Err(Stopping.into());
        }
        self.producer.poll(WAIT_STEP);
        self.read_reports()
    }

    fn read_reports(&mut self) -> Result<(), Cause> {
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

fn native_headers(headers: &[(String, Option<Vec<u8>>)]) -> OwnedHeaders {
    let native = OwnedHeaders::new_with_capacity(headers.len());
    headers.iter().fold(native, |native, (key, value)| native.insert(Header { key, value: value.as_deref() }))
}
