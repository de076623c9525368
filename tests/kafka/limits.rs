//! The sink keeps to a topic's limits, and a record that the topic will never take does not block the job.

use std::sync::Once;

use dataflow::prelude::*;

use crate::apache;
use crate::broker::{Broker, Topic, fresh_name};
use crate::support::*;

const LIMIT: usize = 256 << 10;
/// A batch's header and a large record's own fields take the rest.
const LARGEST_VALUE: usize = LIMIT - 72;

/// `alice` may write the topics whose names begin so, but may not ask for their settings.
const RESTRICTED: &str = "restricted-";

fn restricted_topic<'a>(broker: &'a Broker, settings: &[(&str, &str)]) -> Topic<'a> {
    static GRANTED: Once = Once::new();
    GRANTED.call_once(|| {
        let mut tool = apache::script();
        tool.args([
            "java",
            "org.apache.kafka.tools.AclCommand",
            "--bootstrap-server",
            &broker.address,
            "--topic",
            RESTRICTED,
        ]);
        tool.args(
            "--resource-pattern-type prefixed --add --allow-principal User:alice --operation Write --operation Read"
                .split(' '),
        );
        assert!(within_deadline(move || tool.output()).unwrap().status.success());
    });
    // Brokers learn of changes in order, so they know of the rights once they know of the topic.
    broker.topic_with(&format!("{RESTRICTED}{}", fresh_name()), 1, settings)
}

fn limited_topic(broker: &Broker) -> Topic<'_> {
    restricted_topic(broker, &[("max.message.bytes", &LIMIT.to_string())])
}

/// Makes sinks that log in as `alice`.
fn uninformed_sink(topic: &Topic) -> impl Fn() -> kafka::TopicSink + use<> {
    let name = topic.name.clone();
    move || {
        let sink = kafka::sink(apache::variable("KAFKA_TLS_BROKERS"), &name).timeout(DEADLINE);
        apache::scram_login(apache::PASSWORD)
            .into_iter()
            .fold(sink, |sink, (property, value)| sink.set(property, value))
    }
}

fn write(message: kafka::Message, count: u32, sink: kafka::TopicSink, options: Options) -> dataflow::Result<()> {
    let job = dataflow! { #![checkpointed] range(0..count) -> map(|_| message.clone()) -> #[name("out")] sink; };
    Running::with(job, options).join()
}

fn sized(bytes: usize) -> kafka::Message {
    kafka::Message::new(vec![b'x'; bytes])
}

/// Checks that `bad` fails the job, and that the job goes on from the same folder once it writes `good` instead.
fn assert_refused(
    topic: &Topic,
    sink: impl Fn() -> kafka::TopicSink,
    bad: kafka::Message,
    good: kafka::Message,
    phrases: &[&str],
) {
    let (folder, before) = (Folder::new(), topic.read().len());
    for options in [at(1).no_checkpoints(), folder.often(1)] {
        assert_says(&write(bad.clone(), 1, sink(), options).unwrap_err().to_string(), phrases);
    }
    write(good, 1, sink(), folder.often(1)).unwrap();
    assert_eq!(topic.read().len(), before + 1);
}

#[test]
fn small_records_go_in_batches_that_the_topic_takes() {
    let broker = Broker::real();
    let topic = limited_topic(&broker);
    let (uninformed, folders) = (uninformed_sink(&topic), [Folder::new(), Folder::new()]);
    let runs = [
        (topic.sink(), at(1).no_checkpoints()),
        (topic.sink(), folders[0].seldom(1)),
        (uninformed(), at(1).no_checkpoints()),
        (uninformed(), folders[1].seldom(1)),
    ];
    for (sink, options) in runs {
        // Lingering fills each batch, however slowly the records come.
        write(sized(100), 10_000, sink.set("linger.ms", "1000"), options).unwrap();
    }
    assert_eq!(topic.read().len(), 40_000);
}

#[test]
fn a_record_one_byte_above_the_topics_limit_is_refused_before_it_enters_a_checkpoint() {
    let broker = Broker::real();
    let topic = limited_topic(&broker);
    let (bad, good) = (sized(LARGEST_VALUE + 1), sized(LARGEST_VALUE));
    assert_refused(
        &topic,
        || topic.sink(),
        bad.clone(),
        good.clone(),
        &["262073 bytes", "`max.message.bytes` of 262144"],
    );
    // Here the broker refuses it, which also shows that the sink's limit is exactly the broker's.
    assert_refused(&topic, uninformed_sink(&topic), bad, good, &["cannot deliver", "max.message.bytes"]);
}

#[test]
fn the_topics_limit_counts_when_it_is_high_and_after_compression() {
    let broker = Broker::real();
    let (roomy, small) =
        (broker.topic_with(&fresh_name(), 1, &[("max.message.bytes", "5000000")]), limited_topic(&broker));
    let folder = Folder::new();
    write(sized(4_000_000), 1, roomy.sink(), folder.often(1)).unwrap();
    assert_eq!(read_all(roomy.source().until_end(), 1).unwrap()[0].value, sized(4_000_000).value);

    let mut random = fastrand::Rng::with_seed(1);
    let noise = kafka::Message::new(Vec::from_iter((0..2 * LIMIT).map(|_| random.u8(..))));
    let sink = || small.sink().set("compression.type", "lz4");
    assert_refused(&small, sink, noise, sized(2 * LIMIT), &["max.message.bytes"]);
}

#[test]
fn the_producers_own_limit_counts_too() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    let sink = || topic.sink().set("message.max.bytes", "1000");
    assert_refused(&topic, sink, sized(965), sized(964), &["965 bytes", "`message.max.bytes`"]);
}

#[test]
fn a_record_without_a_key_for_a_compacted_topic_or_from_the_far_future_is_refused_too() {
    let broker = Broker::real();
    let topic = restricted_topic(&broker, &[("cleanup.policy", "compact")]);
    let keyed = |key: &str| sized(1).with_key(key);
    assert_refused(&topic, || topic.sink(), sized(1), keyed("a"), &["is compacted", ".key(..)"]);
    assert_refused(&topic, uninformed_sink(&topic), sized(1), keyed("b"), &["needs a key"]);
    let future = kafka::Message { timestamp: i64::MAX / 2, ..keyed("c") };
    assert_refused(&topic, || topic.sink(), future, keyed("c"), &["timestamp"]);
}
