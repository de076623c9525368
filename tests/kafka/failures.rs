//! Trouble with the brokers fails the job, in time and with its cause, and a short outage does not.

use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use krafka::error::ErrorCode;
use krafka::testing::{ApiKey, Control};
use tokio::net::TcpSocket;

use crate::broker::{Broker, fresh_name};
use crate::support::*;

fn source_failure(source: kafka::TopicSource) -> String {
    read_all(source, 2).unwrap_err().to_string()
}

fn sink_failure(sink: kafka::TopicSink) -> String {
    failure(dataflow! { elements(["record"]) -> sink; })
}

#[test]
fn an_unreachable_broker_is_named_with_the_reason() {
    // The port is ours, and nothing listens on it.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    with_enough_time(SHORT, |timeout| {
        let source = source_failure(kafka::source(&address, "orders").timeout(timeout));
        [source, sink_failure(kafka::sink(&address, "orders").timeout(timeout))].into_iter().try_for_each(|error| {
            assert_says(&error, &["cannot reach", "`orders`", &address, &format!("within {timeout:?}")]);
            says(error, &["refused"])
        })
    });
}

#[test]
fn an_unknown_topic_fails_the_job_and_is_not_created() {
    let (broker, name) = (Broker::real(), fresh_name());
    with_enough_time(SHORT, |timeout| {
        says(sink_failure(kafka::sink(&broker.address, &name).timeout(timeout)), &[&name, "no such topic"])?;
        says(source_failure(kafka::source(&broker.address, &name).timeout(timeout)), &[&name, "no such topic"])
    });
}

#[test]
fn a_topic_that_the_brokers_learn_of_only_after_the_start_is_found() {
    let (broker, name) = (Broker::real(), fresh_name());
    let sink = kafka::sink(&broker.address, &name).timeout(DEADLINE).json();
    let writer = Running::start(dataflow! { range(0..3_i64) -> sink; }, 1);
    let (reader, seen) = Running::numbers(kafka::source(&broker.address, &name).timeout(DEADLINE), 1);
    thread::sleep(Duration::from_secs(1));
    broker.topic_with(&name, 1, &[]);
    writer.join().unwrap();
    reader.until("the records have come", || seen.count() == 3).unwrap().stop();
}

#[test]
fn properties_are_not_refused_over_values_that_the_connector_sets() {
    let broker = Broker::real();
    let properties = [
        ("group.protocol", "consumer"),
        ("reconnect.backoff.ms", "2000"),
        ("message.max.bytes", "50000000"),
        ("receive.message.max.bytes", "60000000"),
        ("transaction.timeout.ms", "20000"),
        ("delivery.timeout.ms", "800000"),
        ("socket.timeout.ms", "200000"),
    ];
    thread::scope(|scope| {
        for (property, value) in properties {
            let (topic, group, folder) = (broker.topic(1), fresh_name(), Folder::new());
            scope.spawn(move || {
                let sink = topic.sink().set(property, value).json();
                Running::with(dataflow! { #![checkpointed] range(0..3_i64) -> sink; }, folder.seldom(1))
                    .join()
                    .unwrap();
                assert_eq!(topic.numbers(), [0, 1, 2]);
                let source = topic.source().set(property, value).group(&group).json::<i64>().until_end();
                assert_eq!(read_all(source, 1).unwrap(), [0, 1, 2], "{property}");
                assert_eq!(topic.committed(&group), [topic.held(0).end], "{property}");
            });
        }
    });
}

#[test]
fn a_fetch_that_fails_is_repeated_until_the_timeout() {
    for code in [ErrorCode::UnknownServerError, ErrorCode::InconsistentTopicId] {
        let broker = Broker::stand_in();
        let topic = broker.topic(1);
        topic.write(0, 0..10);
        broker.control().on_times(ApiKey::Fetch, 3, move |_| Control::Error(code));
        assert!(read_all(topic.source().json::<i64>().until_end(), 1).unwrap().into_iter().eq(0..10));

        broker.control().on(ApiKey::Fetch, move |_| Control::Error(code));
        with_enough_time(SHORT, |timeout| {
            says(source_failure(topic.source().timeout(timeout)), &["offset 0 in partition 0", "it has failed for"])
        });
    }
}

#[test]
fn fetches_that_never_end_fail_the_job_though_other_requests_are_answered() {
    let broker = Broker::stand_in();
    let topic = broker.topic(1);
    topic.write(0, 0..10);
    broker.control().on(ApiKey::Fetch, |_| Control::Silence);
    with_enough_time(SHORT, |timeout| {
        says(source_failure(topic.source().timeout(timeout)), &["cannot fetch", "Timed out", "socket.timeout.ms"])
    });
}

#[test]
fn mistaken_settings_are_refused_with_the_remedy() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    assert_says(&source_failure(topic.source().set("enable.auto.commit", "true")), &["enable.auto.commit", ".group"]);
    assert_says(&source_failure(topic.source().set("auto.offset.reset", "latest")), &["auto.offset.reset", ".start"]);
    assert_says(&source_failure(topic.source().set("fetch.wiat.ms", "1")), &["fetch.wiat.ms", "No such"]);
    assert_says(&source_failure(topic.source().group("")), &["group needs a name"]);
    assert_says(&sink_failure(topic.sink().set("linger.ms", "soon")), &["linger.ms", "Invalid value"]);
    assert_says(&sink_failure(kafka::sink(&broker.address, "a,b")), &["\"a,b\" cannot be a Kafka topic"]);
    assert_says(&sink_failure(kafka::sink("", "orders")), &["no Kafka broker is named"]);
    read_all(topic.source().set("enable.auto.commit", "false").until_end(), 1).unwrap();
}

#[test]
fn a_group_past_the_end_of_a_partition_is_out_of_range() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(2), fresh_name());
    topic.write(1, 0..3);
    topic.commit(&group, 1, 10);
    let error = source_failure(topic.source().group(&group));
    assert_says(&error, &["offset 10", "out of range", "partition 1", "0..3", &group]);
}

#[test]
fn records_deleted_before_they_were_read_are_not_skipped() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(1), fresh_name());
    let write = |count| topic.write(0, std::iter::repeat_n("x".repeat(500_000), count));
    let source = || topic.source().group(&group).until_end();
    write(1);
    assert_eq!(read_all(source(), 1).unwrap().len(), 1);
    write(20);
    topic.truncate(0, 2);
    assert_says(&source_failure(source()), &["offset 1 ", "out of range", "deleted"]);

    let (seen, overtaken) = (Seen::new(), Seen::new());
    let (out, gate) = (seen.clone(), overtaken.clone());
    let slow = topic.source().set("queued.min.messages", "1");
    let job = Running::start(dataflow! { slow -> for_each(|_| { out.push(()); gate.wait_for(1) }); }, 1);
    seen.wait_for(1);
    topic.truncate(0, 20);
    overtaken.push(());
    assert_says(&job.failure(), &["in partition 0", &topic.name, "out of range"]);
}

#[test]
fn a_corrupt_batch_fails_the_job() {
    let broker = Broker::stand_in();
    let topic = broker.topic(1);
    topic.write(0, 0..10);
    broker.control().on(ApiKey::Fetch, |_| Control::CorruptRecords);
    assert_says(&source_failure(topic.source()), &["offset 0 in partition 0", "CRC"]);
}

#[test]
fn a_source_fails_when_its_topic_is_gone_for_good() {
    with_enough_time(SHORT, |timeout| {
        let broker = Broker::real();
        let topic = broker.topic(1);
        topic.write(0, [1]);
        let (job, seen) = Running::numbers(topic.source().timeout(timeout), 2);
        let job = job.until("the record has come", || seen.count() == 1)?;
        broker.delete_topic(&topic.name);
        says(job.failure(), &[&topic.name, "no such topic"])
    });
}

#[test]
fn a_timeout_does_not_hide_what_the_broker_said_before() {
    with_enough_time(SHORT, |timeout| {
        let broker = Broker::stand_in();
        let topic = broker.topic(1);
        topic.write(0, [1]);
        let source = topic.source().discovery_interval(Duration::from_millis(10)).timeout(timeout);
        let (job, seen) = Running::numbers(source, 1);
        let job = job.until("the record has come", || seen.count() == 1)?;
        broker.control().delete_topic(&topic.name);
        thread::sleep(timeout / 2);
        broker.control().on(ApiKey::Metadata, |_| Control::Silence);
        says(job.failure(), &[&format!("within {timeout:?}"), "no such topic"])
    });
}

#[test]
fn a_commit_that_is_refused_or_unanswered_fails_the_job() {
    let (real, stand_in, group) = (Broker::real(), Broker::stand_in(), fresh_name());
    let (refusing, silent) = (real.topic(1), stand_in.topic(1));
    let _member = refusing.join(&group);
    stand_in.control().on(ApiKey::OffsetCommit, |_| Control::Silence);
    for (topic, phrase) in [(&refusing, "other consumers are active"), (&silent, "within ")] {
        topic.write(0, [1]);
        for is_bounded in [false, true] {
            let source = || if is_bounded { topic.source().until_end() } else { topic.source() };
            with_enough_time(SHORT, |timeout| {
                says(source_failure(source().group(&group).timeout(timeout)), &["commit", &group, phrase])
            });
        }
    }
}

#[test]
fn a_broker_that_goes_down_during_a_commit_fails_the_job() {
    thread::scope(|scope| {
        for answer in [Control::Silence, Control::Error(ErrorCode::NotCoordinator)] {
            let attempt = move |timeout| {
                let broker = Broker::stand_in();
                let (topic, control) = (broker.topic(1), broker.control());
                topic.write(0, [1]);
                let answer = answer.clone();
                control.on(ApiKey::OffsetCommit, move |_| answer.clone());
                let (job, _) = Running::numbers(topic.source().group("g").timeout(timeout), 1);
                let job = job.until("it commits", || control.request_count(ApiKey::OffsetCommit) > 0)?;
                control.crash(0);
                assert_says(&job.failure(), &[&topic.name, &format!("within {timeout:?}")]);
                Ok(())
            };
            scope.spawn(move || with_enough_time(SHORT, attempt));
        }
    });
}

#[test]
fn one_early_send_that_fails_fails_the_job() {
    let broker = Broker::stand_in();
    let topic = broker.topic(1);
    broker.control().on_once(ApiKey::Produce, |_| Control::Error(ErrorCode::InvalidRecord));
    let sink = topic.sink().json().set("batch.num.messages", "10");
    let error = failure(dataflow! { range(0..1000_i64) -> sink; });
    assert_says(&error, &["cannot deliver", "partition 0", &topic.name, "validate"]);
}

#[test]
fn a_delivery_that_times_out_fails_a_job_that_has_gone_quiet() {
    let broker = Broker::stand_in();
    let (input, output) = (broker.topic(1), broker.topic(1));
    input.write(0, [1]);
    broker.control().on(ApiKey::Produce, |_| Control::Silence);
    with_enough_time(SHORT, |timeout| {
        let (source, sink) = (input.source().group("g"), output.sink().timeout(timeout));
        says(failure(dataflow! { source -> sink; }), &["cannot deliver", &output.name, "timed out"])
    });
    assert_eq!(input.committed("g"), [0]);
}

#[test]
fn a_failure_elsewhere_does_not_wait_for_a_silent_broker() {
    let broker = Broker::stand_in();
    let (input, output) = (broker.topic(1), broker.topic(1));
    broker.control().on(ApiKey::Produce, |_| Control::Silence);
    // A job that waited for either would miss the deadline.
    let (idle, sink) = (input.source().group("g").timeout(DEADLINE * 10), output.sink().timeout(DEADLINE * 10));
    let sink = sink.json().set("queue.buffering.max.messages", "10");
    let silenced = Seen::new();
    let gate = silenced.clone();
    let job = dataflow! {
        idle -> discard();
        #[parallelism(1)] range(0..1000_i64) -> #[parallelism(1)] sink;
        // Only the second worker has a record here, while the first is stuck in the sink.
        generate(|subtask, _| 0..subtask) -> try_for_each(|_| { gate.wait_for(1); Err("the other failure") });
    };
    let job = Running::start(job, 2);
    eventually("the sink is stuck", || broker.control().request_count(ApiKey::Produce) > 0);
    broker.control().crash(0);
    thread::sleep(Duration::from_millis(300));
    silenced.push(());
    assert_says(&job.join().unwrap_err().to_string(), &["the other failure"]);
}
