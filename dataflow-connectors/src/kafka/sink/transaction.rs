//! A transactional producer, which writes records and a [`Marker`] together or not at all.

use std::fmt;
use std::iter::Peekable;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::Cause;
use rdkafka::TopicPartitionList;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};

use super::chunk::BufferPool;
use super::limits::TopicLimits;
use super::marker::Marker;
use super::producer::RecordSender;
use crate::kafka::client::{Phase, Requests, code, is_unanswered, offsets_in};
use crate::kafka::events::{Connection, Consumer};
use crate::kafka::settings::Settings;
use crate::kafka::waiting::Watch;
use crate::lock;

/// From librdkafka's default to the most that brokers allow by default, in milliseconds.
const TRANSACTION_TIMEOUTS: (u64, u64) = (60_000, 900_000);
/// A transaction takes more records only during this part of its timeout. The rest is for delivering them.
const FILLING_SHARE: u32 = 8;
/// How many chunks may be on their way at first. Each chunk that is delivered allows one more, so that delivering
/// the rest never takes much longer than the transaction has taken so far.
const FIRST_WINDOW: usize = 8;
/// How long to wait for the brokers to take a marker before starting over.
const MARKER_WAIT: Duration = Duration::from_secs(5);
/// How long a job that is failing waits for a request that it cannot leave behind.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(500);

/// The error of a producer that waits for good.
#[derive(Debug)]
struct Stuck(String);

impl fmt::Display for Stuck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Stuck {}

pub(super) struct Transactor {
    pub id: String,
    sender: RecordSender,
    /// This consumer reads only the marker.
    group: Arc<Consumer>,
    timeout: Duration,
    /// Whether earlier producers with this id have been shut out, so that only we can change `marker`.
    has_fenced: bool,
    pub marker: Option<Marker>,
    pub open: Option<Transaction>,
}

/// A transaction that has begun, and all of whose records have been delivered.
#[derive(Clone, Copy)]
pub(super) struct Transaction {
    began: Instant,
    pub chunks: usize,
    /// Whether it has the last chunk of its checkpoint.
    pub is_complete: bool,
}

impl Transactor {
    pub fn new(settings: &Settings, limits: TopicLimits, watch: &Watch, id: &str) -> Result<Self, Cause> {
        // A transaction should outlast an outage, and librdkafka demands that it outlasts its records and requests.
        let ample =
            (2 * settings.outage_timeout().as_millis() as u64).clamp(TRANSACTION_TIMEOUTS.0, TRANSACTION_TIMEOUTS.1);
        let others = ["message.timeout.ms", "socket.timeout.ms"].into_iter().filter_map(|name| settings.number(name));
        let timeout = settings.number("transaction.timeout.ms").unwrap_or(others.fold(ample, u64::max));
        let millis = timeout.to_string();
        let properties = [
            ("transactional.id", id),
            ("transaction.timeout.ms", &millis),
            ("message.timeout.ms", &millis),
            // The chunks are a queue already, so a long one in librdkafka would only take memory.
            ("queue.buffering.max.messages", "20000"),
            // A partition has one batch on its way at a time. Once the next has lingered for this long, librdkafka's thread
            // spins until the broker answers. No record waits this long at the end, as the sender hurries those.
            ("linger.ms", "50"),
            // Records come in bursts here. Those without a key would otherwise fill the queue for one partition.
            ("sticky.partitioning.linger.ms", "2"),
        ];
        Ok(Self {
            id: id.to_owned(),
            sender: RecordSender::new(settings, limits, watch.clone(), &properties)?,
            group: settings.client(&[("group.id", id), ("enable.auto.commit", "false")])?,
            timeout: Duration::from_millis(timeout),
            has_fenced: false,
            marker: None,
            open: None,
        })
    }

    /// The first call fences earlier producers, which also ends any transaction that one of them has left open.
    pub fn marker(&mut self) -> Result<Option<Marker>, Cause> {
        if !self.has_fenced {
            self.sender.connect(Phase::Running)?;
            self.fence()?;
            self.marker = self.read_marker()?;
            self.has_fenced = true;
        }
        Ok(self.marker.clone())
    }

    /// Fences nobody, so the id's own producer may move the marker on at any time.
    pub fn read_marker(&self) -> Result<Option<Marker>, Cause> {
        let mut wanted = TopicPartitionList::new();
        wanted.add_partition(self.sender.settings.topic(), 0);
        let aim = format!("read the offset of group `{}` for", self.id);
        self.sender.ask(&self.group, Phase::Running, &aim, |group, timeout| {
            let found = group.committed_offsets(wanted, timeout)?;
            offsets_in(&found).map(|_| Marker::from_offsets(&found))
        })
    }

    /// This request is never left behind on another thread. If it were granted after the job had failed, it would fence
    /// the next run. librdkafka goes on with it between attempts, so short attempts are enough.
    fn fence(&self) -> Result<(), Cause> {
        let RecordSender { producer, settings, watch, .. } = &self.sender;
        producer.ask(settings, Phase::Running, "start transactions for", |timeout| match watch.is_cancelled() {
            true => Err(KafkaError::Canceled),
            false => producer.init_transactions(timeout.min(SHUTDOWN_WAIT)),
        })
    }

    /// Begins a transaction, and delivers as many of `chunks` as there is time for. Their buffers go to `pool`.
    pub fn begin(
        &mut self,
        chunks: &mut Peekable<impl Iterator<Item = Result<Vec<u8>, Cause>>>,
        pool: &BufferPool,
    ) -> Result<Transaction, Cause> {
        // Nothing else empties this consumer's queue of events.
        self.group.serve();
        self.sender.ask(&self.sender.producer, Phase::Running, "begin a transaction for", |producer, _| {
            producer.begin_transaction()
        })?;
        let began = Instant::now();
        self.open = Some(Transaction { began, chunks: 0, is_complete: false });
        // How many records had been sent at the end of each chunk.
        let mut ends = Vec::new();
        while let Some(chunk) = chunks.next_if(|_| ends.is_empty() || began.elapsed() < self.timeout / FILLING_SHARE) {
            let chunk = chunk?;
            self.sender.send_chunk(&chunk)?;
            pool.put(chunk);
            ends.push(self.sender.sent);
            if let Some(beyond_first_window) = ends.len().checked_sub(FIRST_WINDOW) {
                self.sender.deliver_all_but(self.sender.sent.wrapping_sub(ends[beyond_first_window / 2]))?;
            }
        }
        self.sender.deliver_all_but(0)?;
        Ok(*self.open.insert(Transaction { began, chunks: ends.len(), is_complete: chunks.peek().is_none() }))
    }

    /// Commits the open transaction with `marker`.
    pub fn commit(&mut self, marker: Marker) -> Result<(), Cause> {
        let aim = format!("commit the records of checkpoint {} to", marker.highest());
        self.send_marker(&marker, &aim)?;
        self.sender.ask(&self.sender.producer, Phase::Running, &aim, |producer, timeout| {
            producer.commit_transaction(timeout)
        })?;
        (self.marker, self.open) = (Some(marker), None);
        Ok(())
    }

    /// Whether a new producer may succeed where this one has failed with `cause`.
    pub fn may_pass(&self, cause: &Cause) -> bool {
        // A request that timed out can still reach a throttled broker after its transaction has ended. The broker then
        // refuses the next transaction's first batch as out of order.
        let is_confused = |code| {
            matches!(code, Code::OutOfOrderSequenceNumber | Code::UnknownProducerId | Code::InvalidTransactionalState)
        };
        let refusal =
            lock(&self.sender.producer.events().deliveries).failure.as_ref().and_then(|(error, _)| code(error));
        let has_timed_out = self.open.is_some_and(|open| open.began.elapsed() >= self.timeout);
        cause.is::<Stuck>() || has_timed_out || refusal.is_some_and(is_confused)
    }

    /// If the connection breaks at this step, librdkafka 2.16 may wait for good: past its timeout, and after the broker
    /// is back. So the producer is then given up.
    fn send_marker(&self, marker: &Marker, aim: &str) -> Result<(), Cause> {
        let RecordSender { producer, settings, watch, .. } = &self.sender;
        let offsets = marker.to_offsets(settings.topic())?;
        let group = self.group.group_metadata().ok_or("librdkafka has no metadata for a group")?;
        let timeout = settings.outage_timeout();
        let outcome = watch.request(producer, MARKER_WAIT.min(timeout), move |producer| {
            producer.send_offsets_to_transaction(&offsets, &group, timeout)
        });
        producer.serve();
        match outcome {
            Ok(()) => Ok(()),
            Err(error) if !is_unanswered(&error) => {
                Err(format!("cannot {aim} {settings}: {}", producer.explain(settings, &error)).into())
            }
            _ => Err(Stuck(format!("cannot {aim} {settings} within {timeout:?}: its marker got no answer")).into()),
        }
    }
}

/// An open transaction holds up the topic's consumers. If aborting it fails, the next run or its timeout ends it.
impl Drop for Transactor {
    fn drop(&mut self) {
        if self.open.is_some() {
            let producer = &self.sender.producer;
            // An abort waits until the reports of all records have been read, and does not read them itself.
            producer.purge(PurgeConfig::default().queue().inflight());
            _ = producer.flush(SHUTDOWN_WAIT).and_then(|()| producer.abort_transaction(SHUTDOWN_WAIT));
        }
    }
}
