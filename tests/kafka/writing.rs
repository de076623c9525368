//! What a sink writes.

use dataflow::prelude::*;
use rdkafka::Message as _;
use rdkafka::message::Headers;

use crate::broker::{Broker, Topic};
use crate::support::*;

#[test]
fn every_record_is_written_once_though_the_queue_fills() {
    let broker = Broker::real();
    let topic = broker.topic(3);
    let sink = topic.sink().set("queue.buffering.max.messages", "500");
    run(dataflow! { range(0..20_000_i64) -> map(|n| n.to_string()) -> sink; }, 3).unwrap();
    assert!(topic.numbers().into_iter().eq(0..20_000));
}

#[test]
fn a_partition_gets_its_records_in_the_order_of_the_input() {
    let broker = Broker::real();
    let (listed, ranged) = (broker.topic(1), broker.topic(1));
    let (first, second) = (listed.sink().json(), ranged.sink().json());
    run(dataflow! { elements(0..20_000) -> first; range(0..20_000) -> map(|n| n) -> second; }, 3).unwrap();
    for topic in [listed, ranged] {
        let values: Vec<Vec<u8>> = topic.read().iter().map(|message| message.payload().unwrap().to_vec()).collect();
        assert!(values.into_iter().eq((0..20_000).map(|n| n.to_string().into_bytes())));
    }
}

#[test]
fn a_message_keeps_its_key_timestamp_headers_and_tombstone() {
    let broker = Broker::real();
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
fn a_number_that_json_cannot_hold_is_refused() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    for number in [f64::NAN, f64::INFINITY] {
        let sink = topic.sink().json();
        assert_says(&failure(dataflow! { elements([number]) -> sink; }), &["JSON", &number.to_string()]);
    }
    assert!(topic.read().is_empty());
}

#[test]
fn a_pair_gives_a_key_and_a_value() {
    let broker = Broker::real();
    let (counts, words) = (broker.topic(1), broker.topic(1));
    let (as_json, as_text) = (counts.sink().json().keyed(), words.sink().keyed());
    let job = dataflow! {
        let words = elements([String::from("to be to")]) -> flat_map(|line| line.split(' '));
        words -> key_by(|word| word) -> count() -> as_json;
        words -> map(|word| (vec![b'0' + word.len() as u8], word.to_uppercase())) -> as_text;
    };
    run(job, 1).unwrap();
    assert_eq!(pairs(&counts), ["to=1", "be=1", "to=2"]);
    assert_eq!(pairs(&words), ["2=TO", "2=BE", "2=TO"]);
}

#[test]
fn a_key_function_inside_a_job_needs_no_type() {
    #[derive(Clone, serde::Serialize)]
    struct Reading {
        id: String,
    }
    let broker = Broker::real();
    let (readings, words) = (broker.topic(1), broker.topic(1));
    let (as_json, as_text) = (readings.sink(), words.sink());
    let job = dataflow! {
        let words = elements([String::from("to be")]) -> flat_map(|line| line.split(' '));
        words -> map(|word| Reading { id: word.to_owned() }) -> as_json.json().key(|r| r.id.clone());
        words -> Some(as_text.key(|word| word.to_uppercase()).timeout(DEADLINE));
    };
    run(job, 1).unwrap();
    assert_eq!(pairs(&readings), [r#"to={"id":"to"}"#, r#"be={"id":"be"}"#]);
    assert_eq!(pairs(&words), ["TO=to", "BE=be"]);
}

/// Every message as `key=value`.
fn pairs(topic: &Topic<'_>) -> Vec<String> {
    let text = |part: Option<&[u8]>| String::from_utf8(part.unwrap().to_vec()).unwrap();
    topic.read().iter().map(|it| text(it.key()) + "=" + &text(it.payload())).collect()
}
