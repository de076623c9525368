//! What a source gives.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use krafka::error::ErrorCode;
use krafka::testing::{ApiKey, Control};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, Producer};

use crate::broker::{Broker, fresh_name};
use crate::support::*;

#[test]
fn every_record_comes_once_and_in_its_partitions_order_at_any_parallelism() {
    let broker = Broker::real();
    let topic = broker.topic(4);
    let written = [0..3000, 3000..3001, 0..0, 4000..9000];
    (0..).zip(written.clone()).for_each(|(partition, numbers)| topic.write(partition, numbers));
    for parallelism in [1, 2, 3, 7] {
        let read = read_all(topic.source().json::<i64>().until_end(), parallelism).unwrap();
        assert_eq!(read.len(), 8001);
        for numbers in written.clone() {
            assert!(read.iter().copied().filter(|n| numbers.contains(n)).eq(numbers.clone()), "at {parallelism}");
        }
    }
}

#[test]
fn a_message_has_all_its_parts_and_a_tombstone_is_not_an_empty_value() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write_with(|producer| {
        let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some("7") });
        let headers = headers.insert(Header { key: "trace", value: None::<&str> });
        producer.send(topic.record(1).key(&b"k"[..]).payload(&b"\xff"[..]).timestamp(5).headers(headers)).unwrap();
        producer.send(topic.record(1).payload(&b""[..]).timestamp(6)).unwrap();
        producer.send(topic.record(1).key(&b"k"[..]).timestamp(7)).unwrap();
    });
    let at = |offset, message| kafka::Message {
        topic: topic.name.clone(),
        partition: 1,
        offset,
        timestamp: 5 + offset,
        ..message
    };
    let headers = vec![("trace".to_owned(), Some(b"7".to_vec())), ("trace".to_owned(), None)];
    let expected = [
        at(0, kafka::Message { headers, ..kafka::Message::new([0xff]).with_key("k") }),
        at(1, kafka::Message::new("")),
        at(2, kafka::Message::default().with_key("k")),
    ];
    assert_eq!(read_all(topic.source().until_end(), 2).unwrap(), expected);
}

#[test]
fn bad_records_fail_the_job_with_their_place_or_are_kept() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    topic.write_with(|producer| {
        for value in [&b"1"[..], b"2x", b"\xff"] {
            producer.send(topic.record(0).payload(value)).unwrap();
        }
        producer.send(topic.record(0).key(&b"gone"[..])).unwrap();
        topic.send(producer, 0, [3]);
    });
    let source = || topic.source().until_end();

    let error = read_all(source().json::<i64>(), 1).unwrap_err().to_string();
    assert_says(&error, &[&topic.name, "partition 0, offset 1", "trailing characters"]);
    let text = source().text();
    assert_says(&failure(dataflow! { text -> discard(); }), &["offset 2", "utf-8"]);

    let kept = read_all(source().json::<i64>().keep_bad(), 1).unwrap();
    let outcomes: Vec<_> = kept.iter().map(|record| record.as_ref().map_err(|bad| &bad.raw[..])).collect();
    assert_eq!(outcomes, [Ok(&1), Err(&b"2x"[..]), Err(b"\xff"), Err(b""), Ok(&3)]);
    assert_says(&kept[3].as_ref().unwrap_err().to_string(), &["offset 3", "tombstone"]);

    let optional = read_all(source().json::<Option<i64>>().keep_bad(), 1).unwrap();
    assert!(matches!(optional[3], Ok(None)));
    let texts = read_all(source().text().keep_bad(), 1).unwrap();
    let texts: Vec<_> = texts.iter().map(|text| text.as_deref().ok()).collect();
    assert_eq!(texts, [Some("1"), Some("2x"), None, None, Some("3")]);
}

/// A job that sees the source's type leaves the decoding to the next stage, which `read_all` cannot.
#[test]
fn json_that_the_next_stage_decodes_gives_the_same_records_and_errors() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write_with(|producer| {
        // The two halves of one character, in two messages.
        for value in [&b"\"a\""[..], b"2x", b"\"\xc3", b"\xa9\"", b"", "\"\u{e9}\\n\"".as_bytes()] {
            producer.send(topic.record(1).payload(value)).unwrap();
        }
        producer.send(topic.record(1).key(&b"gone"[..])).unwrap();
        topic.send(producer, 0, (0..3000).map(|n| format!("\"{n}\"")));
    });
    let source = || topic.source().until_end().json::<String>();
    let shown =
        |records: Vec<Result<String, dataflow::BadRecord>>| sorted(records.iter().map(|record| format!("{record:?}")));
    let expected = shown(read_all(source().keep_bad(), 1).unwrap());
    assert_eq!(expected.iter().filter(|record| record.starts_with("Err")).count(), 5);

    let (direct, exchanged, strict) = (source().keep_bad(), source().keep_bad(), source());
    let job = dataflow! {
        let near = direct -> map(|record| record) -> collect();
        let far = exchanged -> #[rebalance] map(|record| record) -> collect();
    };
    let read = within_deadline(move || job.run_with(at(2).batch_size(100))).unwrap();
    assert_eq!(shown(read.near), expected);
    assert_eq!(shown(read.far), expected);
    assert_says(&failure(dataflow! { strict -> discard(); }), &[&topic.name, "partition 1, offset 1"]);
}

#[test]
fn json_lends_its_text_with_any_escapes() {
    #[derive(serde::Deserialize, Borrowed)]
    struct Greeting<'a> {
        text: &'a str,
    }
    let broker = Broker::real();
    let topic = broker.topic(1);
    let producer: BaseProducer = topic.config().create().unwrap();
    topic.send(&producer, 0, [r#"{"text":"plain"}"#, r#"{"text":"a \"b\""}"#, "{\n\"text\":7}"]);
    producer.flush(DEADLINE).unwrap();
    let source = topic.source().until_end();
    let job = dataflow! {
        let texts = source.json::<Greeting>().keep_bad()
            -> map(|greeting| greeting.map_or_else(|bad| bad.cause, |greeting| greeting.text.to_owned())) -> collect();
    };
    let bad = "invalid type: integer `7`, expected a borrowed string at line 2 column 8";
    assert_eq!(job.run().unwrap().texts, ["plain", "a \"b\"", bad]);
}

#[test]
fn every_compression_reads() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    let values = ["gzip", "snappy", "lz4", "zstd"].map(|codec| {
        let value = codec.repeat(1000);
        let producer: BaseProducer = topic.config().set("compression.type", codec).create().unwrap();
        topic.send(&producer, 0, [&value]);
        producer.flush(DEADLINE).unwrap();
        kafka::Message::new(value).value
    });
    assert!(read_all(topic.source().until_end(), 1).unwrap().into_iter().map(|message| message.value).eq(values));
}

#[test]
fn a_bounded_read_leaves_out_an_aborted_transaction_and_ends_at_its_marker() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(1), fresh_name());
    topic.commit_and_abort(0..100, 100..105);

    assert!(read_all(topic.source().json::<i64>().until_end(), 2).unwrap().into_iter().eq(0..100));

    let (job, seen) = Running::numbers(topic.source().group(&group), 1);
    eventually("the group is past both markers", || topic.committed(&group) == [107]);
    job.stop();
    assert!(seen.take().into_iter().eq(0..100));
}

#[test]
fn a_bounded_read_leaves_later_records_to_the_next_run() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(1), fresh_name());
    topic.write(0, 0..5000);
    let (seen, written) = (Seen::new(), Seen::new());
    let source = || topic.source().json::<i64>().group(&group).until_end();
    let (first, out, gate) = (source(), seen.clone(), written.clone());
    let job = Running::start(dataflow! { first -> for_each(|n| { out.push(n); gate.wait_for(1) }); }, 1);
    seen.wait_for(1);
    topic.write(0, 5000..5010);
    written.push(());
    job.join().unwrap();
    assert!(seen.take().into_iter().eq(0..5000));
    assert!(read_all(source(), 1).unwrap().into_iter().eq(5000..5010));
    assert!(read_all(source(), 1).unwrap().is_empty());
}

#[test]
fn a_start_in_time_finds_each_partitions_first_record_from_then_on() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write_with(|producer| {
        for (partition, time) in [(0, 100), (0, 200), (0, 300), (1, 150)] {
            producer.send(topic.record(partition).payload(time.to_string().as_bytes()).timestamp(time)).unwrap();
        }
    });
    let from = |start| sorted(read_all(topic.source().json::<i64>().start(start).until_end(), 2).unwrap());
    assert_eq!(from(kafka::Start::At(200)), [200, 300]);
    assert_eq!(from(kafka::Start::At(101)), [150, 200, 300]);
    // To the protocol, -1 means the end.
    assert_eq!(from(kafka::Start::At(-1)), [100, 150, 200, 300]);
    assert!(from(kafka::Start::At(301)).is_empty());
    assert!(from(kafka::Start::Latest).is_empty());
}

#[test]
fn a_partition_added_while_running_is_read_from_its_start() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    let group = fresh_name();
    topic.write(0, [-1]);
    let (job, seen) = Running::numbers(topic.source().group(&group).start(kafka::Start::Latest), 2);
    eventually("the job has started", || topic.committed(&group) == [1]);
    topic.write(0, [0]);
    seen.wait_for(1);
    // One goes to the subtask that had none, and one to the subtask that is reading.
    topic.grow_to(3);
    topic.write(1, [1, 2]);
    topic.write(2, [3, 4]);
    seen.wait_for(5);
    job.stop();
    assert_eq!(sorted(seen.take()), [0, 1, 2, 3, 4]);
    assert_eq!(topic.committed(&group), [2, 2, 2]);
}

#[test]
fn a_record_wakes_a_job_that_has_no_timer_due() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    let never = Duration::from_secs(3600);
    let (job, seen) = Running::numbers(topic.source().discovery_interval(never).timeout(never), 1);
    for n in 1..=20 {
        topic.write(0, [n]);
        seen.wait_for(n);
    }
    job.stop();
}

#[test]
fn a_header_name_that_is_not_utf8_is_read_with_a_replacement() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    topic.write_with(|producer| {
        // SAFETY: rdkafka only passes the name's bytes and length on to librdkafka.
        #[allow(unsafe_code, reason = "no safe call writes such a name")]
        let key = unsafe { str::from_utf8_unchecked(std::hint::black_box(b"caf\xE9")) };
        let headers = OwnedHeaders::new().insert(Header { key, value: Some(&[1][..]) });
        producer.send(topic.record(0).headers(headers)).unwrap();
    });
    let read = read_all(topic.source().until_end(), 1).unwrap();
    assert_eq!(read[0].headers, [("caf\u{FFFD}".to_owned(), Some(vec![1]))]);
}

/// Counts what an input marked `#[first]` has given when the other input's one record comes.
fn count_first(source: kafka::TopicSource) -> (Running, Seen<u64>) {
    let (rules, counts) = (source.json::<i64>(), Seen::new());
    let (out, read) = (counts.clone(), AtomicU64::new(0));
    let job = dataflow! {
        connect(elements([0_i64]), #[first] rules) -> #[parallelism(1)] co_map {
            left(_) => out.push(read.load(Ordering::SeqCst)),
            right(_) => _ = read.fetch_add(1, Ordering::SeqCst),
        } -> discard();
    };
    (Running::start(job, 1), counts)
}

#[test]
fn a_replica_that_lags_does_not_end_a_read_early() {
    let broker = Broker::stand_in();
    let (topic, control) = (broker.topic(1), broker.control());
    let log = || control.with_state(|state| state.partition_mut(&topic.name, 0).unwrap().log.clone());
    let show = |log: Vec<_>, end| {
        control.with_state(|state| {
            let partition = state.partition_mut(&topic.name, 0).unwrap();
            (partition.log, partition.next_offset) = (log, end);
        });
    };
    topic.write(0, 0..600);
    let lagging = log();
    topic.write(0, 600..1000);
    let whole = log();
    // Both jobs learn of the end at 1,000, and then fetch from a replica that has only 600 records.
    control.on(ApiKey::Fetch, |_| Control::Error(ErrorCode::NotLeaderForPartition));
    let source = || topic.source().discovery_interval(DEADLINE);
    let (bounded, seen) = Running::numbers(source().group("g").until_end(), 1);
    let (first, counts) = count_first(source());
    let fetchers = || {
        let fetches = control.requests().into_iter().filter(|request| request.api_key == ApiKey::Fetch);
        fetches.map(|request| request.connection).collect::<BTreeSet<_>>().len()
    };
    eventually("both jobs fetch", || fetchers() >= 2);
    show(lagging, 600);
    control.clear_hooks();
    seen.wait_for(600);
    control.clear_requests();
    let bounded =
        bounded.until("they have come to the replica's end", || control.request_count(ApiKey::Fetch) > 10).unwrap();
    assert!(topic.committed("g")[0] <= 600);

    show(whole, 1000);
    bounded.join().unwrap();
    assert!(seen.take().into_iter().eq(0..1000));
    assert_eq!(topic.committed("g"), [1000]);
    counts.wait_for(1);
    first.stop();
    assert_eq!(counts.take(), [1000]);
}

#[test]
fn a_partition_ends_at_its_high_watermark_while_another_producers_transaction_is_open() {
    let broker = Broker::real();
    let (topic, latest, resumed) = (broker.topic(1), fresh_name(), fresh_name());
    topic.write(0, 0..10);
    let transaction = topic.open_transaction(10..11);
    topic.write(0, 11..1010);
    topic.commit(&resumed, 0, 500);

    let (bounded, all) = Running::numbers(topic.source().until_end(), 1);
    let (first, counts) = count_first(topic.source());
    let (from_latest, new) = Running::numbers(topic.source().group(&latest).start(kafka::Start::Latest), 1);
    let (from_group, rest) = Running::numbers(topic.source().group(&resumed), 1);
    all.wait_for(10);
    eventually("the start is committed", || topic.committed(&latest) != [0]);
    assert_eq!(topic.committed(&latest), [1010]);
    thread::sleep(Duration::from_secs(1));
    transaction.commit_transaction(DEADLINE).unwrap();

    bounded.join().unwrap();
    assert!(all.take().into_iter().eq(0..1010));
    counts.wait_for(1);
    assert_eq!(counts.take(), [1010]);
    topic.write(0, [1010]);
    new.wait_for(1);
    let from_group = from_group.until("the rest has come", || rest.count() >= 511).unwrap();
    [first, from_latest, from_group].into_iter().for_each(Running::stop);
    assert_eq!(new.take(), [1010]);
    assert!(rest.take().into_iter().eq(500..=1010));
}

#[test]
fn a_compacted_topic_is_read_across_its_gaps_and_to_an_end_that_has_no_record() {
    let broker = Broker::real();
    let settings = [
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("max.compaction.lag.ms", "100"),
        ("delete.retention.ms", "0"),
    ];
    let (topic, group, folder) = (broker.topic_with(&fresh_name(), 1, &settings), fresh_name(), Folder::new());
    let write = |numbers: Range<i64>| {
        topic.write_with(|producer| {
            for n in numbers {
                producer.send(topic.record(0).key(&[n as u8 % 4][..]).payload(n.to_string().as_bytes())).unwrap();
            }
        });
    };
    let follow = |count| {
        let (source, seen) = (topic.source().json::<i64>(), Seen::new());
        let out = seen.clone();
        let job = Running::with(dataflow! { #![checkpointed] source -> for_each(|n| out.push(n)); }, folder.often(1));
        seen.wait_for(count);
        job.stop();
        seen.take()
    };
    write(0..4);
    assert_eq!(follow(4), [0, 1, 2, 3]);
    topic.commit(&group, 0, 50);
    write(4..100);
    topic.write_with(|producer| producer.send(topic.record(0).key(&[3][..])).unwrap());
    eventually("the topic is compacted, and its last record is gone", || {
        // The newest segment is not compacted, and only a write begins another.
        topic.open_transaction(0..1).abort_transaction(DEADLINE).unwrap();
        topic.read().len() == 3
    });

    // The offsets of the group and of the checkpoint now lie in a gap.
    assert_eq!(read_all(topic.source().json::<i64>().group(&group).until_end(), 1).unwrap(), [96, 97, 98]);
    assert_eq!(topic.committed(&group), [topic.held(0).end]);
    assert_eq!(follow(3), [96, 97, 98]);
    let (first, counts) = count_first(topic.source());
    counts.wait_for(1);
    first.stop();
    assert_eq!(counts.take(), [3]);
}
