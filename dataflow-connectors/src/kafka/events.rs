//! What librdkafka reports about a client: its troubles, and which of its records have been delivered.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use crossbeam_channel::Sender;
use rdkafka::client::{Client, ClientContext, DefaultClientContext};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{DeliveryResult, Message as _};
use rdkafka::producer::{BaseProducer, Producer as _, ProducerContext};

use crate::lock;

pub(super) type Consumer = BaseConsumer<Events>;
pub(super) type Producer = BaseProducer<Events>;

/// A consumer or a producer.
pub(super) trait Connection: Send + Sync + 'static {
    fn native(&self) -> &Client<Events>;

    /// Handles at most one event, without waiting.
    fn serve_one(&self);

    fn events(&self) -> &Events {
        self.native().context()
    }

    /// Handles the events that are waiting.
    fn serve(&self) {
        loop {
            let before = self.events().count.load(Ordering::Relaxed);
            self.serve_one();
            if self.events().count.load(Ordering::Relaxed) == before {
                return;
            }
        }
    }
}

impl Connection for Consumer {
    fn native(&self) -> &Client<Events> {
        self.client()
    }

    fn serve_one(&self) {
        // Records go to their partitions' own queues, and `Events` has seen any error that this returns.
        _ = self.poll(Duration::ZERO);
    }
}

impl Connection for Producer {
    fn native(&self) -> &Client<Events> {
        self.client()
    }

    fn serve_one(&self) {
        self.poll(Duration::ZERO);
    }
}

/// What a client has reported. The callbacks run inside [`Connection::serve`].
#[derive(Default)]
pub(super) struct Events {
    /// How many events there have been. A poll handles one event, and does not say whether it found any.
    count: AtomicU64,
    /// The latest error, in librdkafka's words. librdkafka retries by itself, so only this says why a wait timed out.
    pub trouble: Mutex<Option<(Code, String)>>,
    pub deliveries: Mutex<Deliveries>,
    /// Set when nobody waits for answers any more, so that a failed request is not repeated.
    pub is_abandoned: AtomicBool,
    /// Dropping this ends the thread that renews the client's token.
    pub token_thread: OnceLock<Sender<()>>,
}

/// Which of a producer's records have been delivered. They are numbered from 0, and partitions answer in any order.
#[derive(Default)]
pub(super) struct Deliveries {
    /// Every record before this one has been delivered.
    pub complete: usize,
    /// For each record from `complete` on, whether it has been delivered.
    later: VecDeque<bool>,
    /// How many records from `complete` on count towards `has_progressed`.
    pub watched: usize,
    /// Set when a watched record is delivered.
    pub has_progressed: bool,
    /// The first failure, and its partition.
    pub failure: Option<(KafkaError, i32)>,
}

impl Deliveries {
    fn confirm(&mut self, record: usize) {
        let index = record.wrapping_sub(self.complete);
        if self.later.len() <= index {
            self.later.resize(index + 1, false);
        }
        self.later[index] = true;
        self.has_progressed |= index < self.watched;
        while self.later.pop_front_if(|delivered| *delivered).is_some() {
            self.complete = self.complete.wrapping_add(1);
            self.watched = self.watched.saturating_sub(1);
        }
    }
}

fn is_purge(error: &KafkaError) -> bool {
    matches!(error.rdkafka_error_code(), Some(Code::PurgeQueue | Code::PurgeInflight))
}

impl ClientContext for Events {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.count.fetch_add(1, Ordering::Relaxed);
        // librdkafka reports a request that has timed out only in its log.
        if facility == "REQTMOUT" && message.contains("in-flight") {
            let reason = message.split_once("]: ").map_or(message, |(_thread, reason)| reason);
            *lock(&self.trouble) = Some((Code::OperationTimedOut, reason.to_owned()));
        }
        DefaultClientContext.log(level, facility, message);
    }

    fn stats_raw(&self, statistics: &[u8]) {
        self.count.fetch_add(1, Ordering::Relaxed);
        DefaultClientContext.stats_raw(statistics);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.count.fetch_add(1, Ordering::Relaxed);
        // "All brokers are down" follows the error that says why, and must not replace it.
        if let Some(code) = error.rdkafka_error_code().filter(|&code| code != Code::AllBrokersDown) {
            *lock(&self.trouble) = Some((code, reason.to_owned()));
        }
    }
}

impl ConsumerContext for Events {}

impl ProducerContext for Events {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, record: usize) {
        let mut deliveries = lock(&self.deliveries);
        match result {
            Ok(_) => deliveries.confirm(record),
            // When a record fails in a transaction, librdkafka purges the others, and may report those first.
            Err((error, message)) if deliveries.failure.as_ref().is_none_or(|(first, _)| is_purge(first)) => {
                deliveries.failure = Some((error.clone(), message.partition()));
            }
            Err(_) => {}
        }
        // Only the polling thread counts. An atomic addition would cost more for each record.
        self.count.store(self.count.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
    }
}
