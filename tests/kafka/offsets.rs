//! A crash may repeat records, and never skips one.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use dataflow::operator::{Context, Operator, Record};
use dataflow::prelude::*;
use dataflow::{Cause, Subtask, Writer};
use krafka::error::ErrorCode;
use krafka::testing::{ApiKey, Control};

use crate::broker::{Broker, fresh_name};
use crate::support::*;

/// Many commit intervals: time for a commit that must not happen.
const A_WHILE: Duration = Duration::from_millis(400);

/// A sink that has published as many records as the test says.
#[derive(Clone, Default)]
struct Holding {
    written: Arc<AtomicU64>,
    published: Arc<AtomicU64>,
    subtask: Arc<OnceLock<Subtask>>,
}

impl Holding {
    /// Has a barrier follow what has been written, so that the source knows its offsets at this point.
    fn mark(&self) {
        let job = self.subtask.wait();
        let barrier = job.request_barrier();
        eventually("the barrier has passed", || job.passed_barrier() >= barrier);
    }
}

impl Sink<i64> for Holding {
    type Writer = Self;
    const PARALLEL: bool = false;

    fn writer(&self, subtask: &Subtask) -> Result<Self, Cause> {
        self.subtask.get_or_init(|| subtask.clone());
        Ok(self.clone())
    }
}

impl Writer<i64> for Holding {
    fn write(&mut self, _: i64) -> Result<(), Cause> {
        self.written.fetch_add(1, Ordering::SeqCst);
        Ok(())
    }

    fn next_flush(&self) -> Option<Instant> {
        (self.unpublished() > 0).then(|| Instant::now() + Duration::from_millis(5))
    }

    fn unpublished(&self) -> u64 {
        self.written.load(Ordering::SeqCst) - self.published.load(Ordering::SeqCst)
    }
}

#[test]
fn offsets_wait_for_the_slowest_sink_to_publish() {
    let broker = Broker::real();
    let (topic, group, holding) = (broker.topic(1), fresh_name(), Holding::default());
    let (source, sink) = (topic.source().json::<i64>().group(&group), holding.clone());
    let job = dataflow! {
        let numbers = source;
        numbers -> discard();
        numbers -> sink;
    };
    let job = Running::start(job, 2);
    for (numbers, written) in [(0..10, 10), (10..25, 25)] {
        topic.write(0, numbers);
        eventually("the sink has them", || holding.written.load(Ordering::SeqCst) == written);
        holding.mark();
        thread::sleep(A_WHILE);
        assert_eq!(topic.committed(&group), [0]);
    }
    holding.published.store(10, Ordering::SeqCst);
    eventually("the first ten are committed", || topic.committed(&group) == [10]);
    thread::sleep(A_WHILE);
    assert_eq!(topic.committed(&group), [10]);
    holding.published.store(25, Ordering::SeqCst);
    eventually("all are committed", || topic.committed(&group) == [25]);
    job.stop();
}

#[test]
fn offsets_wait_for_the_broker_to_acknowledge_the_output() {
    let broker = Broker::stand_in();
    let (input, output, group) = (broker.topic(1), broker.topic(1), fresh_name());
    input.write(0, 0..100);
    broker.control().clear_requests();
    broker.control().on(ApiKey::Produce, |_| Control::Error(ErrorCode::NotEnoughReplicas));
    let (source, sink) = (input.source().text().group(&group), output.sink());
    let job = Running::start(dataflow! { source -> sink; }, 2);
    eventually("the sink has tried", || broker.control().request_count(ApiKey::Produce) > 0);
    thread::sleep(A_WHILE);
    assert_eq!(input.committed(&group), [0]);
    broker.control().clear_hooks();
    eventually("all are committed", || input.committed(&group) == [100]);
    assert!(output.numbers().into_iter().eq(0..100));
    job.stop();
}

#[test]
fn a_job_with_windows_commits_only_at_the_end_of_its_input() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(1), fresh_name());
    topic.write(0, 0..25);
    let start = || {
        let counts = Seen::new();
        let (source, out) = (topic.source().json::<i64>().group(&group), counts.clone());
        let job = dataflow! { source -> window_all(tumbling_count(10)) -> count() -> for_each(|n| out.push(n)); };
        let job = Running::start(job, 2);
        counts.wait_for(2);
        thread::sleep(A_WHILE);
        (job, counts)
    };
    start().0.stop();
    assert_eq!(topic.committed(&group), [0]);
    let (job, counts) = start();
    job.drain();
    assert_eq!(sorted(counts.take()), [5, 10, 10]);
    assert_eq!(topic.committed(&group), [25]);
}

#[test]
fn a_job_that_keeps_crashing_skips_nothing() {
    let broker = Broker::real();
    let (input, output, group) = (broker.topic(3), broker.topic(2), fresh_name());
    (0..3).for_each(|partition| input.write(partition, (i64::from(partition)..6000).step_by(3)));
    let mut random = fastrand::Rng::with_seed(8);
    let mut crashes = 0;
    loop {
        let (source, sink) = (input.source().json::<i64>().group(&group).until_end(), output.sink().json());
        let (left, stays_up) = (AtomicU64::new(random.u64(1000..2500)), crashes == 5);
        let job = dataflow! {
            source -> try_map(|n| {
                thread::sleep(Duration::from_micros(200));
                if left.fetch_sub(1, Ordering::SeqCst) == 0 && !stays_up { Err("crash") } else { Ok(n) }
            }) -> #[rebalance] sink;
        };
        let Err(error) = run(job, random.usize(1..=4)) else { break };
        assert_says(&error.to_string(), &["crash"]);
        crashes += 1;
        let written = output.numbers();
        for (partition, committed) in (0..).zip(input.committed(&group)) {
            assert!((0..committed).all(|offset| written.binary_search(&(offset * 3 + partition)).is_ok()));
        }
    }
    let mut written = output.numbers();
    written.dedup();
    assert!(crashes >= 2 && written.into_iter().eq(0..6000));
    assert_eq!(input.committed(&group), [2000; 3]);
}

#[test]
fn a_job_that_is_stopped_under_load_resumes_with_no_gap_and_no_repeat() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(2), fresh_name());
    topic.write(0, 0..40_000);
    topic.write(1, 40_000..80_000);
    let (job, seen) = Running::numbers(topic.source().group(&group), 2);
    seen.wait_for(1);
    job.stop();
    let rest = read_all(topic.source().json::<i64>().group(&group).until_end(), 3).unwrap();
    assert!(sorted(seen.take().into_iter().chain(rest)).into_iter().eq(0..80_000));
}

#[test]
fn a_silent_partition_is_not_resumed_at_the_latest() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(3), fresh_name());
    (0..3).for_each(|partition| topic.write(partition, [-1]));
    let source = || topic.source().group(&group).start(kafka::Start::Latest);
    let (job, seen) = Running::numbers(source(), 2);
    eventually("the start is committed", || topic.committed(&group) == [1, 1, 1]);
    (0..2).for_each(|partition| topic.write(partition, [partition]));
    seen.wait_for(2);
    job.stop();
    (0..3).for_each(|partition| topic.write(partition, [2 + partition]));
    let rest = read_all(source().json::<i64>().until_end(), 2).unwrap();
    assert_eq!(sorted(seen.take().into_iter().chain(rest)), [0, 1, 2, 3, 4]);
}

#[test]
fn a_crash_before_any_commit_does_not_move_a_start_at_the_latest() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(1), fresh_name());
    topic.write(0, [-1]);
    let source = || topic.source().json::<i64>().group(&group).start(kafka::Start::Latest);
    let first = source().commit_interval(Duration::MAX);
    let job = Running::start(dataflow! { first -> try_for_each(|_| Err("crash")); }, 1);
    eventually("the start is committed", || topic.committed(&group) == [1]);
    topic.write(0, [0, 1]);
    job.join().unwrap_err();
    assert_eq!(read_all(source().until_end(), 1).unwrap(), [0, 1]);
}

#[test]
fn a_partition_added_while_stopped_is_read_from_its_start() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(2), fresh_name());
    topic.write(0, [-1]);
    let source = || topic.source().json::<i64>().group(&group).start(kafka::Start::Latest).until_end();
    assert!(read_all(source(), 2).unwrap().is_empty());
    topic.grow_to(3);
    topic.write(2, [0, 1, 2]);
    assert_eq!(read_all(source(), 3).unwrap(), [0, 1, 2]);
}

#[test]
fn a_job_with_state_rebuilds_it_after_a_stop_a_drain_or_the_end_of_its_input() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(1), fresh_name());
    topic.write(0, [1000]);
    topic.commit(&group, 0, 1);
    let source = || topic.source().json::<i64>().group(&group);
    let endings: [fn(Running); 3] = [Running::stop, Running::drain, |job| job.join().unwrap()];
    for (round, end) in (1..).zip(endings) {
        topic.write(0, [1; 10]);
        let (source, totals) = (if round == 3 { source().until_end() } else { source() }, Seen::new());
        let out = totals.clone();
        let job = Running::start(
            dataflow! { source -> key_by(|_| 0) -> sum(|n| *n) -> for_each(|(_, sum)| out.push(sum)); },
            2,
        );
        totals.wait_for(10 * round);
        thread::sleep(A_WHILE);
        end(job);
        assert_eq!((totals.take().last(), topic.committed(&group)), (Some(&(10 * round as i64)), vec![1]));
    }
}

/// A user's operator, which could keep anything for all that the job knows.
struct Opaque;

impl Operator<i64, i64> for Opaque {
    type Out = i64;

    fn on_record(&mut self, record: impl Record<i64, i64>, ctx: &mut impl Context<i64, i64>) -> Result<(), Cause> {
        ctx.emit(record.into_value())
    }
}

#[test]
fn only_state_that_outlasts_the_input_keeps_a_finished_job_from_committing() {
    let broker = Broker::real();
    let topic = broker.topic(1);
    topic.write(0, 0..10);
    let commits = |make: fn(kafka::TopicSource<kafka::Json<i64>>) -> Job<'static>| {
        let group = fresh_name();
        run(make(topic.source().json().group(&group).until_end()), 2).unwrap();
        topic.committed(&group) == [10]
    };
    assert!(!commits(|source| dataflow! {
        let table = source -> key_by(|n| *n);
        let events = elements([1_i64]) -> key_by(|n| *n);
        connect(events, table) -> with_latest() -> discard();
    }));
    assert!(!commits(|source| dataflow! { source -> key_by(|n| *n) -> transform(Opaque) -> discard(); }));
    assert!(!commits(|source| dataflow! { source -> key_by(|n| *n) -> dedup() -> discard(); }));
    assert!(!commits(|source| dataflow! {
        source -> key_by(|n| n % 2) -> #[state(seen: u32 = 0)] map(|_| *seen += 1) -> discard();
    }));
    assert!(commits(
        |source| dataflow! { source -> key_by(|n| n % 2) -> window(until_end()) -> count() -> discard(); }
    ));
    assert!(commits(|source| dataflow! {
        source -> event_time(|n| *n, millis(0)) -> key_by(|n| n % 2) -> debounce(millis(5)) -> discard();
    }));
}

/// `trials` has the same with offsets that really expire.
#[test]
fn offsets_are_renewed_while_nothing_is_read() {
    let broker = Broker::real();
    let (topic, group) = (broker.topic(2), fresh_name());
    (0..2).for_each(|partition| topic.write(partition, [-1]));
    let source = || topic.source().group(&group).start(kafka::Start::Latest);
    let (job, _) = Running::numbers(source(), 2);
    eventually("the start is committed", || topic.committed(&group) == [1, 1]);
    topic.write(0, [0]);
    eventually("the record is committed", || topic.committed(&group) == [2, 1]);
    broker.delete_group(&group);
    eventually("the offsets are back", || topic.committed(&group) == [2, 1]);
    job.stop();

    // A job with state never commits anything new, and still renews the offsets that it started from.
    topic.write(1, [1]);
    let (source, seen) = (source().json::<i64>(), Seen::new());
    let out = seen.clone();
    let job = Running::start(dataflow! { source -> key_by(|n| *n) -> count() -> for_each(|_| out.push(())); }, 2);
    seen.wait_for(1);
    broker.delete_group(&group);
    eventually("the offsets are back", || topic.committed(&group) == [2, 1]);
    job.stop();
}
