//! A source goes on from its checkpoint.

use std::thread;
use std::time::{Duration, SystemTime};

use dataflow::prelude::*;

use crate::broker::{Broker, fresh_name};
use crate::support::*;

/// Starts a job that shows the numbers in a topic, and fails at a negative one.
pub fn start(source: kafka::TopicSource, options: Options) -> (Running, Seen<i64>) {
    let seen = Seen::new();
    let out = seen.clone();
    let job = dataflow! {
        #![checkpointed]
        #[name("numbers")] source.json::<i64>()
            -> try_map(|n| if n < 0 { Err("a crash") } else { Ok(n) }) -> for_each(|n| out.push(n));
    };
    (Running::with(job, options), seen)
}

/// Runs until `count` numbers have come, and gives all that did.
pub fn read(source: kafka::TopicSource, options: Options, count: usize) -> Vec<i64> {
    let (job, seen) = start(source, options);
    seen.wait_for(count);
    job.stop();
    sorted(seen.take())
}

#[test]
fn a_silent_partition_keeps_the_offset_that_was_its_latest() {
    let broker = Broker::real();
    let (topic, group, folder) = (broker.topic(3), fresh_name(), Folder::new());
    (0..3).for_each(|partition| topic.write(partition, [100]));
    let (job, seen) = start(topic.source().start(kafka::Start::Latest).group(&group), folder.often(2));
    eventually("the first checkpoint is complete", || topic.committed(&group) == [1, 1, 1]);
    topic.write(0, [0]);
    topic.write(1, [1]);
    seen.wait_for(2);
    job.stop();
    assert_eq!(sorted(seen.take()), [0, 1]);

    (0..3).for_each(|partition| topic.write(partition, [2 + partition]));
    assert_eq!(read(topic.source().start(kafka::Start::Latest), folder.often(3), 3), [2, 3, 4]);
}

#[test]
fn the_first_checkpoint_fixes_the_start_before_any_record_is_read() {
    let broker = Broker::real();
    let (topic, group, folder) = (broker.topic(2), fresh_name(), Folder::new());
    topic.write(0, [100]);
    let (job, _) = start(topic.source().start(kafka::Start::Latest).group(&group), folder.seldom(2));
    eventually("the first checkpoint is complete", || topic.committed(&group) == [1, 0]);
    topic.write(0, [1, -1]);
    assert_says(&job.failure(), &["a crash"]);

    let source = topic.source().start(kafka::Start::Latest).until_end();
    let job = dataflow! { #![checkpointed] let read = #[name("numbers")] source.json::<i64>() -> collect(); };
    assert_eq!(within_deadline(move || job.run_with(folder.seldom(1))).unwrap().read, [1, -1]);
}

#[test]
fn a_partition_added_between_runs_is_read_from_its_start_at_any_parallelism() {
    let broker = Broker::real();
    let (topic, folder) = (broker.topic(2), Folder::new());
    topic.write(1, 0..10);
    assert!(read(topic.source(), folder.often(2), 10).into_iter().eq(0..10));
    for (partitions, parallelism) in [(3, 1), (4, 5), (5, 3)] {
        topic.grow_to(partitions);
        topic.write(partitions - 1, 0..5);
        topic.write(1, 5..10);
        let source = topic.source().start(kafka::Start::Latest);
        assert!(read(source, folder.often(parallelism), 10).into_iter().eq(0..10));
    }
}

#[test]
fn a_bounded_read_keeps_the_ends_of_its_first_run() {
    let broker = Broker::real();
    let (topic, folder) = (broker.topic(2), Folder::new());
    // The first partition ends in markers and aborted records.
    topic.commit_and_abort(0..100, 900..905);
    topic.write(1, 100..200);

    let job = |crash_at: i64| {
        let source = topic.source().until_end().json::<i64>();
        dataflow! {
            #![checkpointed]
            let read = #[name("numbers")] source -> inspect(|_| thread::sleep(Duration::from_millis(2)))
                -> try_map(|n| if n == crash_at { Err("a crash") } else { Ok(n) }) -> collect();
        }
    };
    let (first, options) = (job(190), folder.often(2));
    assert_says(&within_deadline(move || first.run_with(options).map(drop)).unwrap_err().to_string(), &["a crash"]);
    topic.grow_to(3);
    (0..3).for_each(|partition| topic.write(partition, [1000]));
    let second = job(-1);
    assert!(sorted(within_deadline(move || second.run_with(folder.often(3))).unwrap().read).into_iter().eq(0..200));
}

#[test]
fn records_that_retention_deleted_while_the_job_was_down_are_not_skipped_unless_the_user_says_so() {
    let broker = Broker::real();
    let (topic, folder) = (broker.topic(2), Folder::new());
    topic.write(1, 0..5);
    read(topic.source(), folder.often(2), 5);
    topic.write_with(|producer| {
        (5..8).for_each(|n| producer.send(topic.record(1).payload(n.to_string().as_bytes()).timestamp(1)).unwrap());
    });
    topic.set("retention.ms", "1");
    eventually("retention has deleted them", || topic.held(1) == (8..8));
    // These are from the future, so that retention leaves them.
    let soon = (SystemTime::UNIX_EPOCH.elapsed().unwrap() + DEADLINE * 10).as_millis() as i64;
    topic.write_with(|producer| {
        (8..10).for_each(|n| producer.send(topic.record(1).payload(n.to_string().as_bytes()).timestamp(soon)).unwrap());
    });
    let error = start(topic.source(), folder.often(1)).0.failure();
    assert_says(&error, &["offset 5 of the checkpoint", "partition 1", "8..10", "deleted", "--drop-state"]);

    let source = topic.source().until_end().json::<i64>();
    let job = dataflow! { #![checkpointed] let read = #[name("numbers anew")] source -> collect(); };
    assert_eq!(within_deadline(move || job.run_with(folder.often(1).drop_state("numbers"))).unwrap().read, [8, 9]);
}

#[test]
fn another_topic_or_one_made_anew_is_refused() {
    let broker = Broker::real();
    let (topic, other, folder) = (broker.topic(2), broker.topic(2), Folder::new());
    topic.write(0, 0..5);
    read(topic.source(), folder.often(2), 5);
    assert_says(&start(other.source(), folder.often(2)).0.failure(), &[&topic.name, &other.name, "--drop-state"]);
    for (partitions, phrase) in [(1, "partition 1, which"), (2, "offset 5 of the checkpoint")] {
        broker.delete_topic(&topic.name);
        broker.topic_with(&topic.name, partitions, &[]);
        assert_says(&start(topic.source(), folder.often(2)).0.failure(), &[phrase, "made anew"]);
    }
}

#[test]
fn the_group_follows_the_checkpoints_and_only_a_first_run_reads_it() {
    let broker = Broker::real();
    let (topic, group, folder) = (broker.topic(1), fresh_name(), Folder::new());
    topic.write(0, 0..10);
    topic.commit(&group, 0, 4);
    let (job, seen) = start(topic.source().group(&group), folder.seldom(2));
    seen.wait_for(6);
    thread::sleep(Duration::from_millis(300));
    assert_eq!(topic.committed(&group), [4], "no checkpoint has these records yet");
    job.stop();
    assert_eq!((seen.take(), topic.committed(&group)), ((4..10).collect(), vec![10]));

    topic.commit(&group, 0, 0);
    topic.write(0, 10..12);
    let (job, seen) = start(topic.source().group(&group), folder.often(1));
    eventually("the group has caught up", || topic.committed(&group) == [12]);
    job.stop();
    assert_eq!(seen.take(), [10, 11]);
}

#[test]
fn a_group_that_refuses_commits_does_not_fail_the_job() {
    let broker = Broker::real();
    let (topic, group, folder) = (broker.topic(1), fresh_name(), Folder::new());
    let _member = topic.join(&group);
    let (job, seen) = start(topic.source().group(&group), folder.often(1));
    topic.write(0, [1]);
    seen.wait_for(1);
    job.stop();
    assert_eq!(topic.committed(&group), [0]);
}

#[test]
fn a_keyed_count_outlasts_a_new_stage_and_another_parallelism_but_not_another_type_or_its_removal() {
    let broker = Broker::real();
    let (topic, folder, seen) = (broker.topic(2), Folder::new(), Seen::new());
    let (source, out) = (topic.source().json::<i64>(), seen.clone());
    topic.write(0, 0..10);
    let job = dataflow! {
        #![checkpointed]
        #[name("numbers")] source -> key_by(|n| n % 2) -> #[name("counts")] count() -> for_each(|count| out.push(count));
    };
    let job = Running::with(job, folder.often(2));
    seen.wait_for(10);
    job.stop();
    seen.take();
    topic.write(1, 0..2);

    let source = topic.source().json::<i64>();
    let retyped = dataflow! {
        #![checkpointed]
        #[name("numbers")] source -> map(|n| (n % 2, n.to_string())) -> key_by(|r| r.0) -> #[name("counts")] reduce(|a, _| a)
            -> for_each(|_| panic!("there was output"));
    };
    assert_says(&Running::with(retyped, folder.often(2)).failure(), &["counts"]);
    let (removed, output) = start(topic.source(), folder.often(2));
    assert_says(&removed.failure(), &["counts"]);
    assert_eq!(output.count(), 0);

    let (source, out) = (topic.source().json::<i64>(), seen.clone());
    let longer = dataflow! {
        #![checkpointed]
        #[name("numbers")] source -> map(|n| n + 2) -> key_by(|n| n % 2) -> #[name("counts")] count()
            -> for_each(|count| out.push(count));
    };
    let job = Running::with(longer, folder.often(3));
    seen.wait_for(2);
    job.stop();
    assert_eq!(sorted(seen.take()), [(0, 6), (1, 6)]);
}
