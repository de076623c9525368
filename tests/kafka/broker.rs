//! The brokers that tests talk to, and plain rdkafka clients with which to fill and inspect them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use krafka::admin::{AdminClient, ConfigOp, ConfigResource, NewTopic};
use krafka::testing::{ApiKey, FakeBroker};
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use tokio::runtime::Runtime;

use crate::support::{DEADLINE, eventually};
use crate::{apache, relay};

pub struct Broker {
    pub address: String,
    fake: Option<FakeBroker>,
    runtime: Runtime,
}

impl Broker {
    /// Apache Kafka, which all tests share.
    pub fn real() -> Self {
        Self { address: apache::variable("KAFKA_BROKERS"), fake: None, runtime: runtime() }
    }

    /// A stand-in of this test's own, which it can make misbehave at a chosen request.
    pub fn stand_in() -> Self {
        let runtime = runtime();
        let fake = runtime.block_on(FakeBroker::start()).unwrap();
        let address = runtime.block_on(relay::start(fake.broker_addr(0).unwrap()));
        fake.set_api_versions(ApiKey::EndTxn, 1, 1);
        // The broker reads version 5, which has the same layout and which librdkafka does not send.
        fake.set_api_versions(ApiKey::TxnOffsetCommit, 3, 3);
        fake.with_state(|state| {
            state.brokers[0].port = address.port().into();
            state.auto_create_topics = false;
        });
        Self { address: address.to_string(), fake: Some(fake), runtime }
    }

    pub fn control(&self) -> &FakeBroker {
        self.fake.as_ref().expect("only the stand-in can be controlled")
    }

    /// Makes a request of Apache Kafka, as its administrator.
    pub fn admin<T>(&self, request: impl AsyncFnOnce(&AdminClient) -> krafka::Result<T>) -> T {
        self.runtime.block_on(async {
            let kafka = krafka::Kafka::builder(&self.address).request_timeout(DEADLINE).connect().await.unwrap();
            request(&kafka.admin()).await.unwrap()
        })
    }

    pub fn topic(&self, partitions: i32) -> Topic<'_> {
        self.topic_with(&fresh_name(), partitions, &[])
    }

    /// On Apache Kafka, the topic has a replica on every broker.
    pub fn topic_with(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) -> Topic<'_> {
        let topic = Topic { broker: self, address: self.address.clone(), name: name.to_owned() };
        if let Some(fake) = &self.fake {
            assert!(fake.create_topic(name, partitions));
            return topic;
        }
        // Some tests write timestamps from 1970.
        let new = NewTopic::new(name, partitions, -1).unwrap().with_config("retention.ms", "-1");
        let new = settings.iter().fold(new, |new, &(name, value)| new.with_config(name, value));
        all_succeed(self.admin(async |admin| admin.create_topics([new], Default::default()).await));
        topic.await_partitions(partitions);
        topic
    }

    /// Deletes a group's offsets, as their expiry would.
    pub fn delete_group(&self, group: &str) {
        all_succeed(self.admin(async |admin| admin.delete_consumer_groups([group], Default::default()).await));
    }

    /// Deletes a topic if it exists, and waits until every broker knows that.
    pub fn delete_topic(&self, name: &str) {
        self.admin(async |admin| admin.delete_topics([name], Default::default()).await);
        self.await_partition_count(name, 0);
    }

    fn await_partition_count(&self, topic: &str, count: usize) {
        for address in self.address.split(',') {
            eventually("the broker knows of the change", || {
                // A new client's first request goes to the broker that it was given.
                let client: BaseConsumer = ClientConfig::new().set("bootstrap.servers", address).create().unwrap();
                client.fetch_metadata(Some(topic), DEADLINE).unwrap().topics()[0].partitions().len() == count
            });
        }
    }
}

pub fn all_succeed<K, T>(results: impl IntoIterator<Item = (K, krafka::Result<T>)>) {
    results.into_iter().for_each(|(_, result)| _ = result.unwrap());
}

fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// A name for a topic or a group that no other test or run has used.
pub fn fresh_name() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    format!("dataflow-test-{now}-{}-{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

pub struct Topic<'a> {
    broker: &'a Broker,
    pub address: String,
    pub name: String,
}

impl Topic<'_> {
    pub fn source(&self) -> dataflow::kafka::TopicSource {
        let often = Duration::from_millis(20);
        dataflow::kafka::source(&self.address, &self.name)
            .commit_interval(often)
            .discovery_interval(often * 5)
            .timeout(DEADLINE)
    }

    pub fn sink(&self) -> dataflow::kafka::TopicSink {
        dataflow::kafka::sink(&self.address, &self.name).timeout(DEADLINE)
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", &self.address);
        config
    }

    pub fn grow_to(&self, partitions: i32) {
        let counts = [(self.name.clone(), partitions)];
        all_succeed(self.broker.admin(async |admin| admin.create_partitions(counts, Default::default()).await));
        self.await_partitions(partitions);
    }

    pub fn set(&self, setting: &str, value: &str) {
        let change = [(ConfigResource::topic(&self.name), vec![ConfigOp::set(setting, value)])];
        all_succeed(self.broker.admin(async |admin| admin.incremental_alter_configs(change, Default::default()).await));
    }

    /// Deletes the records before `offset`.
    pub fn truncate(&self, partition: i32, offset: i64) {
        let before = [(krafka::consumer::TopicPartition::new(&self.name, partition), offset)];
        all_succeed(self.broker.admin(async |admin| admin.delete_records(before, Default::default()).await));
    }

    /// The offsets that a partition holds, up to its high watermark.
    pub fn held(&self, partition: i32) -> Range<i64> {
        let consumer: BaseConsumer = self.config().set("isolation.level", "read_uncommitted").create().unwrap();
        let mut held = None;
        eventually("the partition has a leader", || {
            held = consumer.fetch_watermarks(&self.name, partition, Duration::from_secs(5)).ok();
            held.is_some()
        });
        held.map(|(start, end)| start..end).unwrap()
    }

    fn await_partitions(&self, count: i32) {
        self.broker.await_partition_count(&self.name, count as usize);
        (0..count).for_each(|partition| _ = self.held(partition));
    }

    /// Writes each value, as text, to one partition.
    pub fn write(&self, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        self.write_with(|producer| self.send(producer, partition, values));
    }

    /// Writes two transactions to partition 0, and commits the first and aborts the second. Each ends in a marker.
    pub fn commit_and_abort(&self, committed: Range<i64>, aborted: Range<i64>) {
        let end = self.held(0).end + (committed.clone().count() + aborted.clone().count()) as i64 + 2;
        self.open_transaction(committed).commit_transaction(DEADLINE).unwrap();
        self.open_transaction(aborted).abort_transaction(DEADLINE).unwrap();
        eventually("the markers are written", || self.held(0).end == end);
    }

    /// Writes to partition 0 in a transaction, and leaves that open.
    pub fn open_transaction(&self, numbers: Range<i64>) -> BaseProducer {
        let mut config = self.config();
        config.set("transactional.id", fresh_name()).set("transaction.timeout.ms", "900000");
        let producer: BaseProducer = config.create().unwrap();
        producer.init_transactions(DEADLINE).unwrap();
        producer.begin_transaction().unwrap();
        for value in numbers.map(|n| n.to_string()) {
            producer.send(self.record(0).key(value.as_bytes()).payload(value.as_bytes())).unwrap();
        }
        producer.flush(DEADLINE).unwrap();
        producer
    }

    pub fn write_with(&self, send: impl FnOnce(&BaseProducer)) {
        let mut config = self.config();
        let producer: BaseProducer =
            config.set("batch.num.messages", "500").set("enable.idempotence", "true").create().unwrap();
        // Once it is connected, an idempotent producer gets its id without a pause.
        producer.client().fetch_metadata(Some(&self.name), DEADLINE).unwrap();
        send(&producer);
        eventually("the records are written", || {
            producer.poll(Duration::from_millis(1));
            producer.in_flight_count() == 0
        });
    }

    pub fn send(&self, producer: &BaseProducer, partition: i32, values: impl IntoIterator<Item = impl ToString>) {
        for value in values {
            producer.send(self.record(partition).payload(value.to_string().as_bytes())).unwrap();
        }
    }

    pub fn record(&self, partition: i32) -> BaseRecord<'_, [u8], [u8]> {
        BaseRecord::to(&self.name).partition(partition)
    }

    /// Every committed message, by partition and offset. It waits for the transactions that are open or just ending.
    pub fn read(&self) -> Vec<OwnedMessage> {
        let consumer = self.consumer(&fresh_name());
        let partitions = self.partitions(&consumer, Offset::Beginning);
        let ends: Vec<i64> = (0..partitions.count() as i32).map(|partition| self.held(partition).end).collect();
        let is_stable =
            |(partition, &end)| consumer.fetch_watermarks(&self.name, partition, DEADLINE).is_ok_and(|it| it.1 >= end);
        eventually("the transactions have ended", || (0..).zip(&ends).all(is_stable));
        consumer.assign(&partitions).unwrap();
        // A partition that is being written comes to its end more than once.
        let (mut messages, mut finished) = (Vec::new(), BTreeSet::new());
        while finished.len() < partitions.count() {
            match consumer.poll(DEADLINE) {
                Some(Ok(message)) => messages.push(message.detach()),
                Some(Err(KafkaError::PartitionEOF(partition))) => _ = finished.insert(partition),
                other => panic!("cannot read the topic: {other:?}"),
            }
        }
        messages.sort_by_key(|message| (message.partition(), message.offset()));
        messages
    }

    /// Every value, as a number, in ascending order.
    pub fn numbers(&self) -> Vec<i64> {
        let number = |message: &OwnedMessage| message.payload_view::<str>().unwrap().unwrap().parse().unwrap();
        crate::support::sorted(self.read().iter().map(number))
    }

    /// The group's offset in each partition, or 0 where it has none.
    pub fn committed(&self, group: &str) -> Vec<i64> {
        let consumer = self.consumer(group);
        let mut found = None;
        eventually("the group has a coordinator", || {
            found = consumer.committed_offsets(self.partitions(&consumer, Offset::Invalid), DEADLINE).ok();
            found.is_some()
        });
        found.unwrap().elements().iter().map(|element| element.offset().to_raw().unwrap().max(0)).collect()
    }

    pub fn commit(&self, group: &str, partition: i32, offset: i64) {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(&self.name, partition, Offset::Offset(offset)).unwrap();
        let consumer = self.consumer(group);
        eventually("the offset is committed", || consumer.commit(&offsets, CommitMode::Sync).is_ok());
    }

    /// A consumer that is a member of `group`, so that the brokers refuse commits from outside it.
    pub fn join(&self, group: &str) -> BaseConsumer {
        let member = self.consumer(group);
        member.subscribe(&[&self.name]).unwrap();
        eventually("it has joined", || {
            member.poll(Duration::from_millis(10));
            member.assignment().unwrap().count() > 0
        });
        member
    }

    fn consumer(&self, group: &str) -> BaseConsumer {
        let mut config = self.config();
        config.set("group.id", group).set("enable.auto.commit", "false");
        config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").create().unwrap()
    }

    fn partitions(&self, consumer: &BaseConsumer, offset: Offset) -> TopicPartitionList {
        let count = consumer.fetch_metadata(Some(&self.name), DEADLINE).unwrap().topics()[0].partitions().len();
        let mut list = TopicPartitionList::new();
        list.add_partition_range(&self.name, 0, count as i32 - 1);
        list.set_all_offsets(offset).unwrap();
        list
    }
}
