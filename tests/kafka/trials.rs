//! Faults that take minutes at their real size. Other modules have quick versions of them. Run these with:
//!
//!     tests/kafka/apache/cluster run --set offsets.retention.minutes=1 --set offsets.retention.check.interval.ms=1000 \
//!         cargo test -p dataflow-kafka-tests --features kafka -- --ignored --nocapture trials::

use std::thread;
use std::time::Duration;

use dataflow::prelude::*;

use crate::bandwidth;
use crate::broker::{Broker, fresh_name};
use crate::support::*;

#[test]
#[ignore = "it takes over a minute, on a cluster whose offsets expire after one"]
fn offsets_outlast_their_retention() {
    let broker = Broker::real();
    let (topic, group, unrenewed) = (broker.topic(1), fresh_name(), fresh_name());
    topic.write(0, [-1]);
    let source = || kafka::source(&topic.address, &topic.name).group(&group).start(kafka::Start::Latest);
    let (job, _) = Running::numbers(source(), 1);
    eventually("the start is committed", || topic.committed(&group) == [1]);
    topic.commit(&unrenewed, 0, 1);
    eventually("a later commit has expired", || {
        thread::sleep(Duration::from_secs(1));
        topic.committed(&unrenewed) == [0]
    });
    assert_eq!(topic.committed(&group), [1]);
    job.stop();
    topic.write(0, [0]);
    assert_eq!(read_all(source().json::<i64>().until_end(), 1).unwrap(), [0]);
}

#[test]
#[ignore = "it takes three minutes"]
fn a_throttled_backlog_outlasts_the_default_timeouts() {
    bandwidth::outlast(Duration::from_secs(150), None).unwrap();
}
