//! A source of several topics, or of those that match a pattern.

use std::collections::BTreeSet;
use std::time::Duration;

use dataflow::prelude::*;

use crate::broker::{Broker, Topic, fresh_name};
use crate::resuming::{read, start};
use crate::support::*;

fn eager(source: kafka::TopicSource) -> kafka::TopicSource {
    source.commit_interval(Duration::from_millis(20)).discovery_interval(Duration::from_millis(100)).timeout(DEADLINE)
}

fn list(topics: &[&Topic<'_>]) -> kafka::TopicSource {
    eager(kafka::topics(&topics[0].address, topics.iter().map(|topic| &topic.name)))
}

/// The topics whose names are the prefix, a dash and a number.
struct Family {
    broker: Broker,
    prefix: String,
}

impl Family {
    fn new() -> Self {
        Self { broker: Broker::real(), prefix: fresh_name() }
    }

    /// Makes a topic that has one of the `numbers` in each partition.
    fn add(&self, suffix: &str, numbers: &[i64]) -> Topic<'_> {
        let topic = self.broker.topic_with(&format!("{}-{suffix}", self.prefix), numbers.len() as i32, &[]);
        (0..).zip(numbers).for_each(|(partition, number)| topic.write(partition, [number]));
        topic
    }

    fn source(&self) -> kafka::TopicSource {
        eager(kafka::topics_matching(&self.broker.address, format!(r"{}-\d+", self.prefix)))
    }
}

#[test]
fn each_record_of_a_list_comes_once_with_its_topic_and_every_subtask_gets_a_partition() {
    let family = Family::new();
    let (a, b, c) = (family.add("a", &[0]), family.add("b", &[1, 2]), family.add("c", &[3]));
    let source = list(&[&c, &a, &b, &a]).until_end();
    let job = dataflow! { let all = source -> map(|message, ctx| (message, ctx.subtask())) -> collect(); };
    let all = within_deadline(move || job.run_with(at(4))).unwrap().all;
    let places = all.iter().map(|(message, _)| (message.value.clone().unwrap(), &message.topic, message.partition));
    let expected = [("0", &a.name, 0), ("1", &b.name, 0), ("2", &b.name, 1), ("3", &c.name, 0)];
    assert_eq!(sorted(places), expected.map(|(value, topic, partition)| (value.into(), topic, partition)));
    assert_eq!(BTreeSet::from_iter(all.iter().map(|(_, subtask)| subtask)).len(), 4);
}

#[test]
fn a_topic_that_comes_to_match_is_read_from_its_start_while_the_job_runs_and_between_runs() {
    let (family, group, folder) = (Family::new(), fresh_name(), Folder::new());
    let source = || family.source().start(kafka::Start::Latest).group(&group);
    let first = family.add("5", &[100]);
    family.add("5-retries", &[200]);
    let (job, seen) = start(source(), folder.often(3));
    eventually("the first checkpoint is complete", || first.committed(&group) == [1]);
    // Its name sorts before that of the topic which the job already has.
    let second = family.add("1", &[0, 1]);
    first.grow_to(2);
    first.write(1, [2]);
    seen.wait_for(3);
    eventually("the group has the new topic", || second.committed(&group) == [1, 1]);
    job.stop();
    assert_eq!(sorted(seen.take()), [0, 1, 2]);

    second.write(1, [3]);
    family.add("3", &[4, 5]);
    assert_eq!(read(source(), folder.often(2), 3), [3, 4, 5]);
}

#[test]
fn without_checkpoints_the_group_decides_for_a_whole_pattern_but_for_each_topic_of_a_list() {
    let (family, groups) = (Family::new(), [fresh_name(), fresh_name()]);
    let (old, new) = (family.add("1", &[0]), family.add("2", &[10]));
    old.write(0, [1]);
    let run = |source: kafka::TopicSource, group: &str| {
        old.commit(group, 0, 1);
        sorted(read_all(source.group(group).start(kafka::Start::Latest).until_end().json::<i64>(), 2).unwrap())
    };
    assert_eq!(run(family.source(), &groups[0]), [1, 10]);
    assert_eq!(run(list(&[&old, &new]), &groups[1]), [1]);
    for group in &groups {
        assert_eq!((old.committed(group), new.committed(group)), (vec![2], vec![1]));
    }
}

#[test]
fn a_list_may_grow_between_runs_and_shrinks_only_by_drop_state() {
    let (family, folder) = (Family::new(), Folder::new());
    let (a, b) = (family.add("a", &[0, 1]), family.add("b", &[2]));
    assert_eq!(read(a.source(), folder.often(2), 2), [0, 1]);
    a.write(0, [3]);
    assert_eq!(read(list(&[&a, &b]), folder.often(3), 2), [2, 3]);

    let remedy = format!("--drop-state {}", a.name);
    assert_says(&start(b.source(), folder.often(1)).0.failure(), &[&b.name, &remedy]);
    let source = b.source();
    let job = dataflow! { #![checkpointed] #[name("numbers")] source -> discard(); };
    assert_says(&job.check_resume(&folder.often(1)).unwrap_err().to_string(), &[&remedy]);
    b.write(0, [4]);
    assert_eq!(read(b.source(), folder.often(1).drop_state(&a.name), 1), [4]);
}

#[test]
fn a_matching_topic_that_is_deleted_fails_the_job_until_its_offsets_are_dropped() {
    let (family, group, folder) = (Family::new(), fresh_name(), Folder::new());
    let (kept, deleted) = (family.add("1", &[0]), family.add("2", &[1]));
    assert_eq!(read(family.source().group(&group), folder.often(2), 2), [0, 1]);
    let (job, seen) = Running::numbers(family.source().timeout(5 * SHORT), 2);
    seen.wait_for(2);
    family.broker.delete_topic(&deleted.name);

    let remedy = format!("--drop-state {}", deleted.name);
    assert_says(&start(family.source(), folder.often(2)).0.failure(), &["has been deleted", &remedy]);
    kept.write(0, [2]);
    assert_eq!(read(family.source(), folder.often(2).drop_state(&deleted.name), 1), [2]);
    assert_says(&job.failure(), &[&deleted.name]);
}

#[test]
fn a_missing_topic_an_empty_list_and_a_wrong_pattern_are_reported() {
    let broker = kafka::EmbeddedBroker::start().unwrap();
    ["orders", "__internal"].into_iter().for_each(|topic| broker.create_topic(topic, 1).unwrap());
    let address = &broker.address();
    let refusals = [
        (kafka::topics(address, ["orders", "refunds"]), "there is no such topic: `refunds`"),
        (kafka::topics(address, Vec::<String>::new()), "the list of Kafka topics is empty"),
        (kafka::topics_matching(address, "order|.*internal"), "there is no such topic"),
        (kafka::topics_matching(address, "orders)|(x"), "is no regular expression"),
        (kafka::source(address, "orders-.*"), "`kafka::topics_matching`"),
        (kafka::source(address, "orders,refunds"), "`kafka::topics` reads several"),
    ];
    for (source, phrase) in refusals {
        assert_says(&read_all(source.timeout(SHORT).until_end(), 1).unwrap_err().to_string(), &[phrase]);
    }
}
