//! Watermarks for each partition, and `#[first]`.

use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use krafka::testing::{ApiKey, Control};

use crate::broker::Broker;
use crate::support::*;

/// Counts a topic of times in windows of 10. Gives each window's start and count, and the late records.
fn windows(source: kafka::TopicSource, idle: Span, slow_at: i64) -> (Job<'static>, Seen<(i64, u64)>, Seen<i64>) {
    let (counts, lates) = (Seen::new(), Seen::new());
    let (count_out, late_out) = (counts.clone(), lates.clone());
    let job = dataflow! {
        let counted = source.json::<i64>() -> #[idle_after(idle)] event_time(|&time| time, millis(0))
            -> inspect(|&time| if time == slow_at { thread::sleep(Duration::from_millis(500)) })
            -> #[side(late)] window_all(tumbling(millis(10))) -> count();
        counted -> for_each(|w| count_out.push((w.start, w.value)));
        counted.late -> for_each(|time| late_out.push(time));
    };
    (job, counts, lates)
}

#[test]
fn no_record_is_late_however_far_apart_the_partitions_are() {
    let broker = Broker::real();
    let topic = broker.topic(3);
    topic.write(0, 0..20_000);
    topic.write(1, (0..20_000).step_by(100));
    topic.write(2, 19_990..20_000);
    for parallelism in [1, 2, 5] {
        let (job, counts, lates) = windows(topic.source().until_end(), hours(1), -1);
        run(job, parallelism).unwrap();
        let expected = |start| 10 + u64::from(start % 100 == 0) + if start == 19_990 { 10 } else { 0 };
        assert!(sorted(counts.take()).into_iter().eq((0..20_000).step_by(10).map(|start| (start, expected(start)))));
        assert_eq!(lates.count(), 0);
    }
}

#[test]
fn each_partition_keeps_its_watermark_across_an_exchange() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write(0, 0..20_000);
    topic.write(1, 19_000..20_000);
    for parallelism in [1, 3] {
        let (source, counts) = (topic.source().json::<i64>().until_end(), Seen::new());
        let out = counts.clone();
        let job = dataflow! {
            source -> #[rebalance] map(|time| time) -> event_time(|&time| time, millis(0))
                -> #[drop_late] window_all(tumbling(millis(1000))) -> count() -> for_each(|w| out.push(w.value));
        };
        run(job, parallelism).unwrap();
        assert_eq!(counts.take().iter().sum::<u64>(), 21_000);
    }
}

#[test]
fn subtasks_without_a_partition_hold_no_window_back() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    topic.write(0, 1..=100);
    let (job, counts, lates) = windows(topic.source(), hours(1), -1);
    let job = Running::start(job, 4);
    counts.wait_for(10);
    job.stop();
    assert_eq!(counts.take().iter().map(|(_, count)| count).sum::<u64>(), 99);
    assert_eq!(lates.count(), 0);
}

#[test]
fn an_empty_partition_holds_windows_back_until_it_is_idle() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write(0, 1..=100);
    for parallelism in [1, 4] {
        let (patient, held, _) = windows(topic.source(), hours(1), -1);
        let (impatient, fired, lates) = windows(topic.source(), millis(500), -1);
        let jobs = [patient, impatient].map(|job| Running::start(job, parallelism));
        // While both partitions are idle the watermark stays where it is, so the first must not fall silent too.
        eventually("the windows have fired", || {
            topic.write(0, [100]);
            fired.count() >= 10
        });
        jobs.into_iter().for_each(Running::stop);
        assert_eq!((held.count(), fired.count(), lates.count()), (0, 10, 0));
    }
}

#[test]
fn slow_code_downstream_makes_no_partition_idle() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write(0, (0..40_000).step_by(2));
    topic.write(1, (1..40_000).step_by(2));
    for parallelism in [1, 2] {
        let (job, counts, lates) = windows(topic.source().until_end(), millis(100), 1000);
        run(job, parallelism).unwrap();
        assert_eq!((counts.count(), lates.count()), (4000, 0));
    }
}

#[test]
fn a_slow_fetch_makes_no_partition_idle() {
    let broker = Broker::stand_in();
    let topic = broker.topic(2);
    topic.write(0, (0..2000).step_by(2));
    topic.write(1, (1..2000).step_by(2));
    broker.control().on_once(ApiKey::Fetch, |_| Control::Delay(Duration::from_secs(1)));
    let (job, counts, lates) = windows(topic.source().until_end(), millis(100), -1);
    run(job, 2).unwrap();
    assert_eq!((counts.count(), lates.count()), (200, 0));
}

#[test]
fn an_input_marked_first_is_read_to_its_present_end_before_the_other() {
    let broker = Broker::real();
    let topic = broker.topic(3);
    topic.write(0, 1..=3000);
    topic.write(2, 3001..=4000);
    let seen = Seen::new();
    let (rules, out) = (topic.source().json::<i64>(), seen.clone());
    let job = dataflow! {
        connect(elements([0_i64]), #[first] rules) -> #[parallelism(1)] co_map {
            left(event) => event,
            right(rule) => rule,
        } -> #[parallelism(1)] for_each(|n| out.push(n));
    };
    let job = Running::start(job, 4);
    seen.wait_for(4001);
    job.stop();
    assert_eq!(seen.take().last(), Some(&0));
}
