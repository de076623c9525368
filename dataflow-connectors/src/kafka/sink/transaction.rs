//! Writing records and their checkpoint's number at one stroke.
//!
//! The number, or marker, is stored as an offset in partition 0, for a group with the name of the transactional id.
//! Offsets are the one thing besides records that a transaction can write.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use dataflow_core::Cause;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{Producer as _, PurgeConfig};
use rdkafka::{Offset, TopicPartitionList};

use super::outbox::Outbox;
use super::parcel::{Parcel, unpack};
use crate::kafka::client::{Connection, Consumer, Phase, Producer, code, offsets_in};
use crate::kafka::settings::Settings;
use crate::kafka::waiting::Watch;

/// From librdkafka's default to the most that brokers allow by default, in milliseconds.
const TRANSACTION_TIMEOUTS: (u64, u64) = (60_000, 900_000);
/// How long to wait for the brokers to take a marker before starting over.
const MARKER_PATIENCE: Duration = Duration::from_secs(5);
/// How long a job that is failing waits for a request that it cannot leave behind.
const PARTING: Duration = Duration::from_millis(500);

/// A transaction has got stuck, and its transactor is of no more use. A new one may do better.
#[derive(Debug)]
pub(super) struct Unanswered(String);

impl fmt::Display for Unanswered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unanswered {}

pub(super) struct Transactor {
    pub id: String,
    outbox: Outbox,
    /// It reads no records, only the marker.
    group: Arc<Consumer>,
    /// Whether earlier producers with this id have been shut out, so that only we can change `marker`.
    has_fenced: bool,
    marker: Option<u64>,
}

impl Transactor {
    pub fn new(settings: &Settings, watch: &Watch, id: &str) -> Result<Self, Cause> {
        // A transaction should outlast an outage that its records do, and librdkafka demands as much.
        let outage = settings.outage_timeout().as_millis() as u64;
        let ample = (2 * outage).clamp(TRANSACTION_TIMEOUTS.0, TRANSACTION_TIMEOUTS.1);
        let timeout = settings.number("transaction.timeout.ms").unwrap_or(ample);
        let properties = [
            ("transactional.id", id),
            ("transaction.timeout.ms", &timeout.to_string()),
            ("message.timeout.ms", &outage.min(timeout).to_string()),
        ];
        let outbox = Outbox::new(settings, watch.clone(), &properties)?;
        let group = Arc::new(settings.client(&[("group.id", id), ("enable.auto.commit", "false")])?);
        Ok(Self { id: id.to_owned(), outbox, group, has_fenced: false, marker: None })
    }

    /// Waits until a broker has said that the topic exists.
    pub fn reach(&self, phase: Phase) -> Result<(), Cause> {
        self.outbox.reach(phase)
    }

    /// The first call fences earlier producers, which also settles any transaction that one has left open.
    pub fn marker(&mut self) -> Result<Option<u64>, Cause> {
        if !self.has_fenced {
            // Without a connection at hand, librdkafka would sleep for half a second.
            self.reach(Phase::Running)?;
            self.fence()?;
            let aim = format!("read the offset of group `{}` for", self.id);
            let wanted = self.as_list(Offset::Invalid)?;
            let found = self.outbox.ask(&self.group, Phase::Running, &aim, |group, timeout| {
                offsets_in(&group.committed_offsets(wanted, timeout)?)
            })?;
            (self.has_fenced, self.marker) = (true, found.into_iter().flatten().next().map(i64::unsigned_abs));
        }
        Ok(self.marker)
    }

    /// This request is never left behind: granted after the job has failed, it would fence the next run. It goes on
    /// between attempts, so short ones are enough.
    fn fence(&self) -> Result<(), Cause> {
        let Outbox { producer, settings, watch, .. } = &self.outbox;
        producer.ask(settings, Phase::Running, "start transactions for", |timeout| match watch.is_cancelled() {
            true => Err(KafkaError::Canceled),
            false => producer.init_transactions(timeout.min(PARTING)),
        })
    }

    /// Writes the records of `parcels`, in order, and sets the marker to `number`: all of that, or none.
    pub fn commit(&mut self, number: u64, parcels: impl Iterator<Item = Result<Parcel, Cause>>) -> Result<(), Cause> {
        // Nothing else empties its queue of events.
        self.group.serve();
        self.ask("begin a transaction for", |producer, _| producer.begin_transaction())?;
        self.fill_and_commit(number, parcels).inspect_err(|_| self.abort())?;
        self.marker = Some(number);
        Ok(())
    }

    fn fill_and_commit(
        &mut self,
        number: u64,
        parcels: impl Iterator<Item = Result<Parcel, Cause>>,
    ) -> Result<(), Cause> {
        for parcel in parcels {
            unpack(&parcel?.records, |message| self.outbox.send(message))?;
        }
        self.outbox.deliver_all()?;
        let aim = format!("commit the records of checkpoint {number} to");
        self.send_marker(number, &aim)?;
        self.ask(&aim, |producer, timeout| producer.commit_transaction(timeout))
    }

    /// If the connection breaks at this step, librdkafka 2.16 may wait for good: past its timeout, and after the broker
    /// is back. So the producer is then given up.
    fn send_marker(&self, number: u64, aim: &str) -> Result<(), Cause> {
        let Outbox { producer, settings, watch, .. } = &self.outbox;
        let marker = self.as_list(Offset::Offset(number.try_into()?))?;
        let group = self.group.group_metadata().ok_or("librdkafka has no metadata for a group")?;
        let timeout = settings.outage_timeout();
        let outcome = watch.request(producer, MARKER_PATIENCE.min(timeout), move |producer| {
            producer.send_offsets_to_transaction(&marker, &group, timeout)
        });
        producer.serve();
        match outcome {
            Ok(()) => Ok(()),
            Err(error) if !is_unanswered(&error) => {
                Err(format!("cannot {aim} {settings}: {}", producer.explain(settings, &error)).into())
            }
            _ => {
                Err(Unanswered(format!("cannot {aim} {settings} within {timeout:?}: its marker got no answer")).into())
            }
        }
    }

    /// An open transaction holds up the topic's consumers. If this fails too, the next run or the timeout ends it.
    fn abort(&self) {
        let producer = &self.outbox.producer;
        // An abort waits until the reports of all records have been read, and does not read them itself.
        producer.purge(PurgeConfig::default().queue().inflight());
        _ = producer.flush(PARTING).and_then(|()| producer.abort_transaction(PARTING));
    }

    fn ask(&self, aim: &str, request: fn(&Producer, Duration) -> KafkaResult<()>) -> Result<(), Cause> {
        self.outbox.ask(&self.outbox.producer, Phase::Running, aim, request)
    }

    fn as_list(&self, marker: Offset) -> KafkaResult<TopicPartitionList> {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.outbox.settings.topic, 0, marker)?;
        Ok(list)
    }
}

fn is_unanswered(error: &KafkaError) -> bool {
    code(error).is_some_and(|code| {
        matches!(
            code,
            Code::OperationTimedOut | Code::TimedOutQueue | Code::BrokerTransportFailure | Code::DestroyBroker
        )
    })
}
