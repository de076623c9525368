//! What a sink writes.

use dataflow::prelude::*;
use rdkafka::Message as _;
use rdkafka::message::Headers;

use crate::broker::Broker;
use crate::support::*;

#[test]
fn every_record_is_written_once_though_the_queue_fills() {
    let broker = Broker::any();
    let topic = broker.topic(3);
    let sink = topic.sink().set("queue.buffering.max.messages", "500");
    run(dataflow! { range(0..20_000_i64) -> map(|n| n.to_string()) -> sink; }, 3).unwrap();
    assert!(topic.numbers().into_iter().eq(0..20_000));
}

#[test]
fn a_message_keeps_its_key_timestamp_headers_and_tombstone() {
    let broker = Broker::any();
    let topic = broker.topic(1);
    let headers = vec![("a".to_owned(), Some(b"1".to_vec())), ("b".to_owned(), None)];
    let full = kafka::Message { timestamp: 42, partition: 9, headers, ..kafka::Message::new("v").with_key("k") };
    let (messages, sink) = ([full, kafka::Message::new(""), kafka::Message::default().with_key("k")], topic.sink());
    run(dataflow! { elements(messages) -> sink; }, 1).unwrap();

    let read = topic.read();
    let parts: Vec<_> = read.iter().map(|message| (message.key(), message.payload())).collect();
    assert_eq!(parts, [(Some(&b"k"[..]), Some(&b"v"[..])), (None, Some(b"")), (Some(b"k"), None)]);
    let headers: Vec<_> = read[0].headers().unwrap().iter().map(|header| (header.key, header.value)).collect();
    assert_eq!(headers, [("a", Some(&b"1"[..])), ("b", None)]);
    assert_eq!(read[0].timestamp().to_millis(), Some(42));
    assert!(read[1].timestamp().to_millis() > Some(1_600_000_000_000));
}

#[test]
fn json_records_go_to_the_partitions_that_java_clients_choose() {
    #[derive(serde::Serialize)]
    struct Reading {
        id: &'static str,
    }

    let broker = Broker::any();
    let topic = broker.topic(7);
    let ids = ["a", "bc", "def", "sensor_1", "sensor_10", "größe", "0123456789"];
    let sink = topic.sink().json().key(|reading: &Reading| reading.id);
    run(dataflow! { elements(ids) -> map(|id| Reading { id }) -> sink; }, 2).unwrap();

    let read = topic.read();
    assert_eq!(read.len(), ids.len());
    for message in read {
        let id = message.key_view::<str>().unwrap().unwrap();
        assert_eq!(message.payload(), Some(format!(r#"{{"id":"{id}"}}"#).as_bytes()));
        // krafka's murmur2 is independent of librdkafka's.
        assert_eq!(message.partition(), (krafka::producer::murmur2(id.as_bytes()) & 0x7fff_ffff) as i32 % 7);
    }
}

#[test]
fn the_embedded_broker_keeps_what_is_written() {
    let broker = kafka::EmbeddedBroker::start().unwrap();
    broker.create_topic("numbers", 2).unwrap();
    let sink = kafka::sink(broker.address(), "numbers").json();
    run(dataflow! { range(0..1000_i64) -> sink; }, 2).unwrap();
    let read = read_all(kafka::source(broker.address(), "numbers").json::<i64>().until_end(), 2).unwrap();
    assert!(sorted(read).into_iter().eq(0..1000));
}
