//! What a source shows to observers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use dataflow::Handle;
use dataflow::metrics::{Progress, SourceSnapshot, Unit};
use dataflow::prelude::*;

use crate::broker::Broker;
use crate::support::*;

/// Starts a job at parallelism 1, and gives a way to look at its source.
fn watch(job: Job<'static>) -> (Handle, impl Fn() -> SourceSnapshot) {
    watch_with(job, at(1))
}

fn watch_with(job: Job<'static>, options: Options) -> (Handle, impl Fn() -> SourceSnapshot) {
    let (sender, monitors) = mpsc::channel();
    let handle = job.spawn_with(options.observe(move |monitor| Ok(sender.send(monitor).map(|()| || ())?)));
    let monitor = monitors.recv_timeout(DEADLINE).unwrap();
    (handle, move || monitor.snapshot().operators[0].source.clone().unwrap())
}

#[test]
fn lag_grows_while_the_job_is_stuck_and_is_gone_once_it_catches_up() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write(0, 0..1);
    let (source, is_free) =
        (topic.source().discovery_interval(Duration::from_millis(50)), Arc::new(AtomicBool::new(false)));
    let (seen, free) = (Seen::new(), Arc::clone(&is_free));
    let out = seen.clone();
    let (handle, look) = watch(dataflow! {
        source.json::<i64>() -> for_each(|n| {
            out.push(n);
            eventually("it is set free", || free.load(Ordering::SeqCst));
        });
    });
    let lags = || look().lag.into_values().collect::<Vec<u64>>();
    seen.wait_for(1);
    topic.write(1, 0..40);
    eventually("the lag has grown", || lags() == [0, 40]);
    is_free.store(true, Ordering::SeqCst);
    eventually("the lag is gone", || lags() == [0, 0]);
    assert_eq!(look().progress, None);
    handle.stop();
    within_deadline(|| handle.join()).unwrap();
}

#[test]
fn each_source_of_a_list_has_a_lag_of_its_own() {
    let broker = Broker::real();
    let topics = [broker.topic(1), broker.topic(1)];
    let sources = Vec::from_iter(topics.iter().map(|topic| topic.source()));
    let (handle, look) = watch(dataflow! { sources -> discard(); });
    eventually("each topic has a lag", || {
        let lag = look().lag;
        lag.len() == 2 && topics.iter().all(|topic| lag.keys().any(|split| split.contains(&topic.name)))
    });
    handle.stop();
    within_deadline(|| handle.join()).unwrap();
}

#[test]
fn a_bounded_read_reports_its_size_and_its_bad_records() {
    let broker = Broker::real();
    let topic = broker.topic(2);
    topic.write(0, 0..300);
    topic.write(1, 0..10);
    let source = topic.source().json::<u8>().keep_bad().until_end();
    let (handle, look) = watch(dataflow! { source -> discard(); });
    within_deadline(|| handle.join()).unwrap();
    assert_eq!(
        (look().progress, look().bad_records),
        (Some(Progress { done: 310, total: 310, unit: Unit::Records }), 44)
    );
}

#[test]
fn the_progress_of_a_bounded_read_goes_on_after_each_resume() {
    let broker = Broker::real();
    let (topic, folder, seen) = (broker.topic(2), Folder::new(), Seen::new());
    // The offsets of the aborted records and the markers must not count as records read.
    topic.commit_and_abort(0..5, 0..20);
    (0..2).for_each(|partition| topic.write(partition, 0..1000));
    for parallelism in [1, 2, 1] {
        let (source, out, before) = (topic.source().until_end(), seen.clone(), seen.count());
        let job = dataflow! {
            #![checkpointed]
            source -> inspect(|_| std::thread::sleep(Duration::from_millis(5))) -> for_each(|_| out.push(()));
        };
        let (handle, look) = watch_with(job, folder.seldom(parallelism).batch_size(8));
        seen.wait_for(before + 40);
        handle.stop();
        within_deadline(|| handle.join()).unwrap();
        let Progress { done, total, .. } = look().progress.unwrap();
        assert_eq!(done, seen.count() as u64);
        assert!((2005..=2027).contains(&total), "{total}");
    }
}
