//! A broker's quota slows a job down, and does not fail it.

use std::thread;
use std::time::{Duration, Instant};

use dataflow::prelude::*;
use krafka::admin::ClientQuotaAlteration;

use crate::broker::{Broker, all_succeed, fresh_name};
use crate::support::*;

const BYTES_PER_SECOND: u64 = 500_000;
/// A broker measures a rate over this time, so a client can send that much at once.
const QUOTA_WINDOW: Duration = Duration::from_secs(11);
const RECORD_BYTES: usize = 1000;

/// A `client.id` that may read and write only so fast.
fn throttled_client(broker: &Broker) -> String {
    let id = fresh_name();
    let rates =
        ["producer_byte_rate", "consumer_byte_rate"].map(|rate| (rate.to_owned(), Some(BYTES_PER_SECOND as f64)));
    let quota = ClientQuotaAlteration::new([("client-id", Some(&id))].into_iter().collect(), rates.into());
    all_succeed(broker.admin(async |admin| admin.alter_client_quotas(vec![quota], Default::default()).await));
    id
}

/// Writes with and without checkpoints, and reads, as much as takes `duration` at the quota. Each job has the timeouts
/// in `limits`, or else the default ones.
pub fn outlast(duration: Duration, limits: Option<Duration>) -> Result<(), String> {
    let count = ((duration + QUOTA_WINDOW).as_secs() * BYTES_PER_SECOND) as i64 / RECORD_BYTES as i64;
    let record = |n: i64| format!("{n:0RECORD_BYTES$}");
    let write = |takes_checkpoints: bool| {
        let broker = Broker::real();
        let (id, topic, folder) = (throttled_client(&broker), broker.topic(1), Folder::new());
        let mut sink = kafka::sink(&topic.address, &topic.name).set("client.id", id);
        if let Some(limit) = limits {
            sink = sink.timeout(limit).set("transaction.timeout.ms", (2 * limit).as_millis().to_string());
        }
        // All the records come of one, so they are all in one checkpoint.
        let job = dataflow! { #![checkpointed] range(0..1) -> flat_map(|_| 0..count) -> map(record) -> sink; };
        let began = Instant::now();
        let options = if takes_checkpoints { folder.seldom(1) } else { at(1).no_checkpoints() };
        Running::with(job, options).join().map_err(|error| error.to_string())?;
        let took = began.elapsed();
        assert!(topic.numbers().into_iter().eq(0..count));
        Ok(took)
    };
    let read = || {
        let broker = Broker::real();
        let (id, topic) = (throttled_client(&broker), broker.topic(1));
        topic.write(0, (0..count).map(record));
        let source = kafka::source(&topic.address, &topic.name).set("client.id", id).until_end();
        let began = Instant::now();
        let read = read_all(limits.into_iter().fold(source, kafka::TopicSource::timeout), 1);
        assert_eq!(read.map_err(|error| error.to_string())?.len() as i64, count);
        Ok(began.elapsed())
    };
    thread::scope(|scope| {
        let jobs = [scope.spawn(|| write(false)), scope.spawn(|| write(true)), scope.spawn(read)];
        let times = jobs.into_iter().map(|job| job.join().unwrap()).collect::<Result<Vec<_>, String>>()?;
        println!("{count} records took {times:.0?}: without checkpoints, with them, and to read");
        assert!(times.iter().all(|&took| took > duration / 2), "the quota did not hold the jobs back");
        Ok(())
    })
}

#[test]
fn a_backlog_may_take_longer_than_every_timeout() {
    with_enough_time(Duration::from_secs(10), |limit| outlast(limit * 5 / 2, Some(limit)));
}
