//! What the sink of a job with checkpoints writes, whatever goes wrong.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::{Cause, Checkpoint, Reader, Subtask, Writer};
use krafka::error::ErrorCode;
use krafka::testing::{ApiKey, Control};
use rdkafka::Message as _;

use crate::broker::{Broker, Topic};
use crate::support::*;

/// Two topics and a folder, for jobs that copy one topic to the other.
struct Copying<'a> {
    broker: &'a Broker,
    input: Topic<'a>,
    output: Topic<'a>,
    folder: Folder,
}

impl<'a> Copying<'a> {
    fn on(broker: &'a Broker) -> Self {
        Self { broker, input: broker.topic(1), output: broker.topic(2), folder: Folder::new() }
    }

    fn start(&self, sink: kafka::TopicSink, options: Options) -> Running {
        let source = self.input.source().text();
        Running::with(dataflow! { #![checkpointed] #[name("in")] source -> #[rebalance] #[name("out")] sink; }, options)
    }

    /// Adds `numbers` to the input, and waits until the output has all up to their end, once each.
    fn pass(&self, numbers: Range<i64>) {
        self.input.write(0, numbers.clone());
        self.await_output(numbers.end);
    }

    fn await_output(&self, end: i64) {
        eventually("the records are committed", || self.output.read().len() as i64 >= end);
        assert_eq!(self.output.numbers(), (0..end).collect::<Vec<_>>());
    }

    /// One whole run.
    fn copy(&self, numbers: Range<i64>, parallelism: usize) {
        let job = self.start(self.output.sink(), self.folder.often(parallelism));
        self.pass(numbers.clone());
        job.stop();
        self.await_output(numbers.end);
    }

    /// Starts a run whose one commit of records, which are `numbers`, meets `trouble` at the request `api`. Gives
    /// its error if it fails before that.
    fn stop_into(
        &self,
        sink: kafka::TopicSink,
        numbers: Range<i64>,
        api: ApiKey,
        trouble: Control,
    ) -> Result<Running, String> {
        let (source, seen) = (self.input.source().text(), Seen::new());
        let out = seen.clone();
        let job =
            dataflow! { #![checkpointed] #[name("in")] source -> inspect(|_| out.push(())) -> #[name("out")] sink; };
        let job = Running::with(job, self.folder.seldom(2));
        self.input.write(0, numbers.clone());
        let count = numbers.count();
        let job = job.until("the records have come", || seen.count() >= count)?;
        let control = self.broker.control();
        control.clear_requests();
        control.on(api, move |_| trouble.clone());
        job.ask_to_stop();
        job.until("the commit has got that far", || control.request_count(api) > 0)
    }

    /// A sink whose transactional id can be told from those of other tests.
    fn prefixed_sink(&self) -> kafka::TopicSink {
        self.output.sink().transaction_prefix(&self.output.name)
    }

    /// The id of the prefixed sink, which must be its only one.
    fn transactional_id(&self) -> String {
        let by_broker = self.broker.admin(async |admin| admin.list_transactions(Default::default()).await);
        let ids = by_broker.into_values().flat_map(Result::unwrap).map(|listing| listing.transactional_id);
        let ids: Vec<_> = ids.filter(|id| id.starts_with(&format!("{}-", self.output.name))).collect();
        assert_eq!(ids.len(), 1, "{ids:?}");
        ids[0].clone()
    }
}

#[test]
fn records_show_only_after_their_checkpoint_and_whole() {
    let broker = Broker::real();
    let (topic, plain, folder, seen) = (broker.topic(1), broker.topic(1), Folder::new(), Seen::new());
    let headers = vec![("a".to_owned(), Some(vec![0xFF])), ("b".to_owned(), None)];
    let full = kafka::Message { headers, ..kafka::Message::new([0xC1; 300]).with_key("k") };
    let messages = [full, kafka::Message::new(""), kafka::Message::default().with_key("k")];
    let (messages, sink) = (messages.map(|message| kafka::Message { timestamp: 42, ..message }), plain.sink());
    run(dataflow! { elements(messages) -> sink; }, 1).unwrap();

    let (source, sink, out) = (plain.source(), topic.sink(), seen.clone());
    let job = dataflow! { #![checkpointed] #[name("in")] source -> inspect(|_| out.push(())) -> #[name("out")] sink; };
    let job = Running::with(job, folder.seldom(2));
    seen.wait_for(3);
    assert_eq!(topic.read().len(), 0);
    job.stop();
    let content = |topic: &Topic| {
        let messages = read_all(topic.source().until_end(), 1).unwrap().into_iter();
        messages.map(|message| (message.key, message.value, message.timestamp, message.headers)).collect::<Vec<_>>()
    };
    assert_eq!((content(&topic).len(), content(&topic)), (3, content(&plain)));
}

#[test]
fn each_key_keeps_its_order_over_many_checkpoints_and_two_sinks_share_a_topic() {
    let broker = Broker::real();
    let (topic, folder) = (broker.topic(3), Folder::new());
    let sink = |name: &'static str| {
        topic.sink().checkpoint_bytes(50_000).json().key(move |n: &i64| format!("{name}{}", n % 5))
    };
    let (a, b) = (sink("a"), sink("b"));
    let job = dataflow! {
        #![checkpointed]
        let numbers = range(0..30_000_i64) -> key_by(|n| n % 5) -> map(|n| n);
        numbers -> #[name("a")] a;
        numbers -> #[name("b")] b;
    };
    Running::with(job, folder.often(3)).join().unwrap();
    let read = topic.read();
    for (name, rest) in ["a", "b"].into_iter().flat_map(|name| (0..5).map(move |rest| (name, rest))) {
        let of_key = read.iter().filter(|message| message.key() == Some(format!("{name}{rest}").as_bytes()));
        let numbers = of_key.map(|message| message.payload_view::<str>().unwrap().unwrap().parse::<i64>().unwrap());
        assert!(numbers.eq((rest..30_000).step_by(5)), "key {name}{rest}");
    }
}

#[test]
fn a_commit_that_fails_at_any_step_is_made_good_once_by_the_next_run() {
    let refusal = || Control::Error(ErrorCode::TransactionalIdAuthorizationFailed);
    let troubles = [
        (ApiKey::AddPartitionsToTxn, refusal()),
        (ApiKey::Produce, Control::Error(ErrorCode::InvalidRecord)),
        (ApiKey::AddOffsetsToTxn, refusal()),
        (ApiKey::TxnOffsetCommit, Control::Error(ErrorCode::GroupAuthorizationFailed)),
        (ApiKey::EndTxn, refusal()),
        // It has been committed, and the job cannot know.
        (ApiKey::EndTxn, Control::ApplyThen(Control::Silence.into())),
    ];
    thread::scope(|scope| {
        for (api, trouble) in troubles {
            let attempt = move |timeout| {
                let broker = Broker::stand_in();
                let copying = Copying::on(&broker);
                let job = copying.stop_into(copying.output.sink().timeout(timeout), 0..100, api, trouble.clone())?;
                assert_says(&job.failure(), &["cannot", &copying.output.name]);
                broker.control().clear_hooks();
                copying.copy(100..110, 3);
                Ok(())
            };
            scope.spawn(|| with_enough_time(SHORT * 2, attempt));
        }
    });
}

#[test]
fn a_batch_that_is_refused_as_out_of_order_is_written_by_a_new_producer() {
    let broker = Broker::stand_in();
    let copying = Copying::on(&broker);
    let refusal = Control::Error(ErrorCode::OutOfOrderSequenceNumber);
    let job = copying.stop_into(copying.output.sink(), 0..100, ApiKey::Produce, refusal).unwrap();
    let job =
        job.until("a new producer has tried", || broker.control().request_count(ApiKey::InitProducerId) > 0).unwrap();
    broker.control().clear_hooks();
    job.join().unwrap();
    copying.await_output(100);
}

#[test]
fn a_broker_that_goes_down_during_a_commit_loses_and_repeats_nothing() {
    let steps = [ApiKey::Produce, ApiKey::AddOffsetsToTxn, ApiKey::TxnOffsetCommit, ApiKey::EndTxn];
    thread::scope(|scope| {
        for (api, is_back_in_time) in steps.into_iter().flat_map(|api| [(api, true), (api, false)]) {
            let attempt = move |timeout| {
                let broker = Broker::stand_in();
                let (copying, control) = (Copying::on(&broker), broker.control());
                let sink = copying.output.sink().timeout(if is_back_in_time { DEADLINE } else { timeout });
                let job = copying.stop_into(sink, 0..100, api, Control::ApplyThen(Control::Silence.into()))?;
                control.crash(0);
                control.clear_hooks();
                if is_back_in_time {
                    thread::sleep(Duration::from_secs(1));
                    control.restart(0);
                    job.join().unwrap();
                    copying.await_output(100);
                } else {
                    assert_says(&job.failure(), &["cannot", &copying.output.name]);
                    control.restart(0);
                }
                copying.copy(100..110, 1);
                Ok(())
            };
            scope.spawn(move || with_enough_time(SHORT * 2, attempt));
        }
    });
}

/// The sink would wait ten times as long as the test does.
#[test]
fn a_job_that_fails_does_not_wait_for_a_sink_whose_broker_is_silent_or_down() {
    let steps = [ApiKey::InitProducerId, ApiKey::OffsetFetch, ApiKey::TxnOffsetCommit, ApiKey::EndTxn];
    thread::scope(|scope| {
        for (api, is_down) in steps.into_iter().flat_map(|api| [(api, false), (api, true)]) {
            scope.spawn(move || {
                let broker = Broker::stand_in();
                let (topic, folder, control) = (broker.topic(1), Folder::new(), broker.control());
                control.on(api, |_| Control::Silence);
                let (source, sink) = (Doomed(Seen::new()), topic.sink().timeout(DEADLINE * 10).json());
                let doom = source.0.clone();
                let job = Running::with(dataflow! { #![checkpointed] source -> sink; }, folder.often(1));
                eventually("the sink has got that far", || control.request_count(api) > 0);
                if is_down {
                    control.crash(0);
                }
                doom.push(());
                assert_says(&job.failure(), &["doomed"]);
            });
        }
    });
}

/// Its request for a producer id, if granted later, would fence the next run in the same process.
#[test]
fn a_job_that_has_failed_asks_for_no_producer_id() {
    let broker = Broker::stand_in();
    let (topic, folder, control) = (broker.topic(1), Folder::new(), broker.control());
    control.on(ApiKey::InitProducerId, |_| Control::Error(ErrorCode::CoordinatorLoadInProgress));
    let (source, sink) = (Doomed(Seen::new()), topic.sink().timeout(DEADLINE * 10).json());
    let (doom, asked) = (source.0.clone(), || control.request_count(ApiKey::InitProducerId));
    let job = Running::with(dataflow! { #![checkpointed] source -> sink; }, folder.often(1));
    eventually("the sink has been asking for a while", || asked() > 10);
    doom.push(());
    assert_says(&job.failure(), &["doomed"]);
    let at_the_end = asked();
    eventually("its clients have hung up", || control.open_connections() == 0);
    // One may have been on its way.
    assert!(asked() <= at_the_end + 1, "{} more requests", asked() - at_the_end);
}

/// A source that fails once it is told to, even while the job is paused for a checkpoint, as another process may.
struct Doomed(Seen<()>);

impl Source for Doomed {
    type Batch = Vec<i64>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<i64>>, Cause> {
        Ok(Reader::blocking(subtask, |_| {
            self.0.wait_for(1);
            Err("doomed".into())
        }))
    }
}

impl Replay for Doomed {
    type Position = ();

    fn resume(&mut self, _: Vec<()>) -> Result<(), Cause> {
        Ok(())
    }

    fn position(&self) -> Result<(), Cause> {
        Ok(())
    }
}

#[test]
fn an_idle_sink_renews_its_marker_under_one_id() {
    let broker = Broker::real();
    let copying = Copying::on(&broker);
    let job = copying.start(copying.prefixed_sink(), copying.folder.often(2));
    copying.pass(0..5);
    let id = copying.transactional_id();
    let marker = copying.output.committed(&id)[0];
    eventually("the marker moves on", || copying.output.committed(&id)[0] > marker + 1);
    job.stop();
    copying.copy(5..10, 3);
    assert_eq!(copying.transactional_id(), id);
}

#[test]
fn a_marker_that_is_behind_or_missing_fails_the_job_until_the_user_says_to_go_on() {
    let broker = Broker::real();
    let copying = Copying::on(&broker);
    let job = copying.start(copying.prefixed_sink(), copying.folder.often(2));
    copying.pass(0..5);
    job.stop();
    let id = copying.transactional_id();
    copying.output.commit(&id, 0, 0);
    assert_says(&copying.start(copying.output.sink(), copying.folder.often(2)).failure(), &["leave a gap", &id]);
    broker.delete_group(&id);
    copying.input.write(0, 5..10);
    let error = copying.start(copying.output.sink(), copying.folder.often(2)).failure();
    assert_says(&error, &["cannot tell whether", &id, "expired", "--drop-state"]);
    copying.await_output(5);

    let (source, sink) = (copying.input.source().until_end().text(), copying.output.sink());
    let renamed = dataflow! { #![checkpointed] #[name("in")] source -> #[name("out anew")] sink; };
    Running::with(renamed, copying.folder.often(2).drop_state("out")).join().unwrap();
    copying.await_output(10);
}

#[test]
fn an_old_copy_of_the_folder_is_refused() {
    let broker = Broker::real();
    let copying = Copying::on(&broker);
    copying.copy(0..5, 2);
    let old = Folder::copy_of(copying.folder.path());
    copying.copy(5..10, 1);
    assert_says(&copying.start(copying.output.sink(), old.often(2)).failure(), &["already has", "old copy"]);
    copying.copy(10..15, 3);
}

#[test]
fn a_run_that_another_has_taken_over_from_writes_nothing_more() {
    let broker = Broker::real();
    let copying = Copying::on(&broker);
    copying.copy(0..5, 2);
    let (twin, seen) = (Folder::copy_of(copying.folder.path()), Seen::new());
    let (source, sink, out) = (copying.input.source().text(), copying.output.sink(), seen.clone());
    let job = dataflow! { #![checkpointed] #[name("in")] source -> inspect(|_| out.push(())) -> #[name("out")] sink; };
    let zombie = Running::with(job, twin.seldom(1));
    copying.input.write(0, 5..10);
    seen.wait_for(5);
    copying.copy(10..15, 2);
    zombie.ask_to_stop();
    assert_says(&zombie.failure(), &["another run of the job has taken over"]);
    copying.await_output(15);
}

#[test]
fn another_topic_is_refused() {
    let broker = Broker::real();
    let (copying, other) = (Copying::on(&broker), broker.topic(1));
    copying.copy(0..5, 2);
    let error = copying.start(other.sink(), copying.folder.often(2)).failure();
    assert_says(&error, &[&copying.output.name, &other.name, "--drop-state"]);
}

/// A sink whose commit of the second checkpoint is slow. It comes before the Kafka sink's, whose transaction is open.
struct SlowOnce(Duration);

impl Sink<i64> for SlowOnce {
    type Writer = Self;
    const PARALLEL: bool = false;

    fn writer(&self, _: &Subtask) -> Result<Self, Cause> {
        Ok(Self(self.0))
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        thread::sleep(if checkpoint.number() == 2 { self.0 } else { Duration::ZERO });
        Ok(())
    }
}

impl Writer<i64> for SlowOnce {
    fn write(&mut self, _: i64) -> Result<(), Cause> {
        Ok(())
    }
}

#[test]
fn a_checkpoint_may_take_longer_than_its_transaction_may_last() {
    let broker = Broker::real();
    let (topic, folder) = (broker.topic(1), Folder::new());
    let (slow, sink) = (SlowOnce(Duration::from_secs(8)), topic.sink().set("transaction.timeout.ms", "5000").json());
    let job = dataflow! {
        #![checkpointed]
        let numbers = range(0..100_i64);
        numbers -> #[name("slow")] slow;
        numbers -> #[name("out")] sink;
    };
    Running::with(job, folder.seldom(1)).join().unwrap();
    assert!(topic.numbers().into_iter().eq(0..100));
    assert!(topic.held(0).end > 200, "the first transaction was not aborted");
}

#[test]
fn a_full_sink_asks_for_a_checkpoint_and_holds_the_job_back_while_the_commit_lags() {
    const RECORDS: u64 = 20_000;
    let broker = Broker::stand_in();
    let (topic, folder, made) = (broker.topic(2), Folder::new(), Arc::new(AtomicU64::new(0)));
    broker.control().on(ApiKey::Produce, |_| Control::Error(ErrorCode::NotEnoughReplicas));
    let (sink, count) = (topic.sink().checkpoint_bytes(100_000), Arc::clone(&made));
    let job = dataflow! {
        #![checkpointed]
        range(0..RECORDS) -> inspect(|_| _ = count.fetch_add(1, Ordering::SeqCst)) -> map(|n| format!("{n:0100}"))
            -> #[name("out")] sink;
    };
    let job = Running::with(job, folder.seldom(2).batch_size(100));
    eventually("the commit is stuck", || broker.control().request_count(ApiKey::Produce) > 2);
    // A thousand records fill the sink: once for the commit, once more meanwhile, and some are in the queues.
    assert!(made.load(Ordering::SeqCst) < 5000, "{made:?} records were made");
    broker.control().clear_hooks();
    job.join().unwrap();
    assert!(topic.numbers().into_iter().eq(0..RECORDS as i64));
}

#[test]
fn far_more_than_fits_may_come_of_one_record_or_of_the_end_of_the_input() {
    let broker = Broker::real();
    let (topic, folder) = (broker.topic(2), Folder::new());
    let sink = topic.sink().checkpoint_bytes(1000).json();
    let job = dataflow! {
        #![checkpointed]
        let early = range(0..1_i64) -> flat_map(|_| 0..20_000_i64);
        let late = #[name("late")] range(20_000..40_000_i64) -> key_by(|n| *n) -> window(until_end()) -> count() -> map(|(n, _)| n);
        union(early, late) -> #[rebalance] #[name("out")] sink;
    };
    Running::with(job, folder.seldom(2)).join().unwrap();
    assert!(topic.numbers().into_iter().eq(0..40_000));
}
