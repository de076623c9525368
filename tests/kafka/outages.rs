//! Brokers are stopped, killed and frozen while jobs run. These tests would disturb all others, so run them alone:
//!
//!     tests/kafka/apache/cluster run cargo test -p dataflow-kafka-tests --features kafka -- --ignored outages::
//!
//! `DATAFLOW_OUTAGES` sets the number of outages, which is 3 by default.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, thread};

use dataflow::prelude::*;
use rdkafka::Message as _;
use rdkafka::consumer::{BaseConsumer, Consumer};

use crate::apache::control;
use crate::broker::{Broker, Topic, fresh_name};
use crate::support::*;

const BROKERS: usize = 3;
const KEYS: i64 = 30;
/// Each fault, and what ends it.
const FAULTS: [(&str, &str); 3] = [("freeze", "thaw"), ("kill", "start"), ("stop", "start")];

/// Held by the test that has the cluster.
static CLUSTER: Mutex<()> = Mutex::new(());

/// Waits until every replica is in sync, and gives each broker back the partitions that it led at first.
fn await_recovery(broker: &Broker, topic: &Topic) {
    let client: BaseConsumer = topic.config().create().unwrap();
    eventually("all replicas are in sync", || {
        thread::sleep(Duration::from_millis(100));
        client.fetch_metadata(None, Duration::from_secs(5)).is_ok_and(|cluster| {
            cluster
                .topics()
                .iter()
                .flat_map(|topic| topic.partitions())
                .all(|partition| partition.isr().len() == BROKERS)
        })
    });
    let preferred = krafka::admin::ElectionType::Preferred;
    broker.admin(async |admin| admin.elect_leaders(preferred, None, Default::default()).await);
}

/// Checks that the topic has the numbers from 0 once each, and in order for each key. Returns how many there are.
fn assert_complete(topic: &Topic) -> i64 {
    let (messages, mut next) = (topic.read(), Vec::from_iter(0..KEYS));
    for message in &messages {
        let number: i64 = message.payload_view::<str>().unwrap().unwrap().parse().unwrap();
        assert_eq!(number, next[(number % KEYS) as usize], "in {}", topic.name);
        next[(number % KEYS) as usize] += KEYS;
    }
    assert!(next.iter().all(|&next| next >= messages.len() as i64));
    messages.len() as i64
}

/// Numbers flow through three jobs with the default timeouts: two with checkpoints, and one with a group.
#[test]
#[ignore = "it needs a cluster to itself"]
fn jobs_ride_out_a_broker_that_is_frozen_killed_or_stopped() {
    let _alone = CLUSTER.lock();
    let broker = Broker::real();
    let (topics, folders, group) = ([(); 3].map(|()| broker.topic(6)), [Folder::new(), Folder::new()], fresh_name());
    let source = |topic: &Topic| kafka::source(&topic.address, &topic.name).json::<i64>();
    let sink = |topic: &Topic| kafka::sink(&topic.address, &topic.name).json().key(|n: &i64| (n % KEYS).to_string());
    let (made, arrived) = (Seen::new(), Seen::new());
    let (first, out) = (sink(&topics[0]), made.clone());
    let numbers = dataflow! {
        #![checkpointed]
        range(0..i64::MAX) -> inspect(|_| { out.push(()); thread::sleep(Duration::from_millis(2)) }) -> first;
    };
    let copy =
        |from: kafka::TopicSource<_>, to| dataflow! { #![checkpointed] #[name("in")] from -> #[name("out")] to; };
    let (last, out) = (source(&topics[2]), arrived.clone());
    let mut jobs = vec![
        Running::with(numbers, folders[0].often(1).batch_size(10)),
        Running::with(copy(source(&topics[0]), sink(&topics[1])), folders[1].often(2)),
        Running::with(copy(source(&topics[1]).group(&group), sink(&topics[2])), at(2).no_checkpoints()),
        Running::start(dataflow! { last -> for_each(|n: i64| out.push(n)); }, 1),
    ];
    // Waits until all numbers that have been made so far, and then some of every key, have gone through all the jobs.
    let await_flow = |jobs: &mut Vec<Running>| {
        let wanted = made.count() + 3 * KEYS as usize;
        eventually("records flow", || {
            if let Some(failed) = jobs.iter().position(Running::has_ended) {
                panic!("job {failed} has failed: {}", jobs.swap_remove(failed).failure());
            }
            arrived.has_all(wanted)
        });
    };
    await_flow(&mut jobs);

    let outages = env::var("DATAFLOW_OUTAGES").map_or(FAULTS.len(), |count| count.parse().unwrap());
    for outage in 0..outages {
        // Over nine outages, every broker has every fault.
        let ((fault, remedy), victim) = (FAULTS[outage % 3], 1 + (outage + outage / 3) % BROKERS);
        let began = Instant::now();
        control(fault, victim);
        await_flow(&mut jobs);
        println!("{fault} broker {victim}: records flowed through all jobs after {:.0?}", began.elapsed());
        control(remedy, victim);
        await_recovery(&broker, &topics[0]);
        await_flow(&mut jobs);
    }

    jobs.remove(0).stop();
    let count = assert_complete(&topics[0]);
    arrived.wait_for(count as usize);
    jobs.into_iter().for_each(Running::stop);
    assert_eq!([assert_complete(&topics[1]), assert_complete(&topics[2])], [count; 2]);
    assert!(sorted(arrived.take()).into_iter().eq(0..count));
}

#[test]
#[ignore = "it needs a cluster to itself"]
fn a_source_and_a_sink_fail_when_all_brokers_stay_silent() {
    let _alone = CLUSTER.lock();
    with_enough_time(SHORT, |timeout| {
        let broker = Broker::real();
        let topic = broker.topic(1);
        let (reader, seen) = Running::numbers(topic.source().timeout(timeout), 1);
        let sink = topic.sink().timeout(timeout).json();
        let writer = dataflow! { range(0..i64::MAX) -> inspect(|_| thread::sleep(Duration::from_millis(2))) -> sink; };
        let writer = Running::with(writer, at(1).batch_size(10));
        let reader = reader.until("records flow", || seen.count() > 0 || writer.has_ended())?;
        (1..=BROKERS).for_each(|broker| control("freeze", broker));
        let errors = [reader.failure(), writer.failure()];
        (1..=BROKERS).for_each(|broker| control("thaw", broker));
        await_recovery(&broker, &topic);
        errors.into_iter().try_for_each(|error| says(error, &[&topic.name, &format!("within {timeout:?}")]))
    });
}
