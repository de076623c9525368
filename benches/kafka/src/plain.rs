//! The loops that one would write on rdkafka alone.
//!
//! They have the connector's safety settings, and none of librdkafka's avoidable waits: its defaults pause fetching
//! for a second when the queue is full, and its `flush` waits in steps of 100 ms.

use std::hint::black_box;
use std::time::Duration;

use prost::Message as _;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::BorrowedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use serde_avro_fast::Schema;
use serde_avro_fast::ser::SerializerConfig;

use crate::schemas::{AVRO, AVRO_PREFIX, PROTOBUF_PREFIX};
use crate::{Event, RECORD_BYTES, Result, Work};

const STEP: Duration = Duration::from_millis(1);
const PATIENCE: Duration = Duration::from_secs(10);

pub fn run(work: &Work) -> Result<u64> {
    let schema: Schema = AVRO.parse()?;
    let mut config = SerializerConfig::new(&schema);
    match work.case.as_str() {
        "read-text" => read(work, |message| Ok(_ = black_box(str::from_utf8(message.payload().unwrap_or_default())?))),
        "read-json" => read(work, |message| {
            Ok(_ = black_box(serde_json::from_slice::<Event>(message.payload().unwrap_or_default())?))
        }),
        "read-message" => read(work, |message| Ok(_ = black_box(message.detach()))),
        "read-avro" => read(work, |message| {
            Ok(_ = black_box(serde_avro_fast::from_datum_slice::<Event>(after(AVRO_PREFIX, message)?, &schema)?))
        }),
        "read-protobuf" => read(work, |message| Ok(_ = black_box(Event::decode(after(PROTOBUF_PREFIX, message)?)?))),
        "write-avro" => write(work, |number, value| {
            AVRO_PREFIX.clone_into(value);
            Ok(_ = serde_avro_fast::to_datum(&Event::numbered(number), value, &mut config)?)
        }),
        "write-protobuf" => write(work, |number, value| {
            PROTOBUF_PREFIX.clone_into(value);
            Ok(Event::numbered(number).encode(value)?)
        }),
        "write-text" => write(work, |_, value| {
            *value = "x".repeat(RECORD_BYTES as usize).into_bytes();
            Ok(())
        }),
        _ => write(work, json),
    }
}

fn after<'a>(prefix: &[u8], message: &'a BorrowedMessage<'_>) -> Result<&'a [u8]> {
    Ok(message.payload().and_then(|value| value.strip_prefix(prefix)).ok_or("a value has another schema")?)
}

fn json(number: u64, value: &mut Vec<u8>) -> Result<()> {
    value.clear();
    Ok(serde_json::to_writer(value, &Event::numbered(number))?)
}

fn read(work: &Work, handle: impl Fn(&BorrowedMessage<'_>) -> Result<()>) -> Result<u64> {
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", &work.brokers)
        .set("group.id", "plain")
        .set("enable.auto.commit", "false")
        .set("enable.auto.offset.store", "false")
        .set("check.crcs", "true")
        .set("fetch.queue.backoff.ms", "10")
        .set("fetch.wait.max.ms", "100")
        .create()?;
    let count = consumer.fetch_metadata(Some(&work.input), PATIENCE)?.topics()[0].partitions().len();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(&work.input, 0, count as i32 - 1);
    partitions.set_all_offsets(Offset::Offset(0))?;
    consumer.assign(&partitions)?;
    for _ in 0..work.records {
        handle(&consumer.poll(PATIENCE).ok_or("the topic has too few records")??)?;
    }
    Ok(work.records)
}

fn write(work: &Work, mut make: impl FnMut(u64, &mut Vec<u8>) -> Result<()>) -> Result<u64> {
    let producer: BaseProducer =
        ClientConfig::new().set("bootstrap.servers", &work.brokers).set("enable.idempotence", "true").create()?;
    producer.client().fetch_metadata(Some(&work.output), PATIENCE)?;
    let mut value = Vec::new();
    for number in 0..work.records {
        make(number, &mut value)?;
        let mut record = BaseRecord::<(), _>::to(&work.output).payload(&value);
        while let Err((error, unsent)) = producer.send(record) {
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                return Err(error.into());
            }
            producer.poll(STEP);
            record = unsent;
        }
        if number % 256 == 0 {
            producer.poll(Duration::ZERO);
        }
    }
    while producer.flush(STEP).is_err() {}
    Ok(work.records)
}
