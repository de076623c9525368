//! Tokio's channels, and streams.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use dataflow::prelude::*;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use crate::common::{at, eventually, within_deadline};
use crate::on_one_thread;

#[test]
fn records_pass_through_full_channels_in_order() {
    let (input, numbers) = mpsc::channel(1);
    let (doubles, mut output) = mpsc::channel(1);
    let job = dataflow! { from_channel(numbers) -> map(|n: u64| 2 * n) -> #[parallelism(1)] to_channel(doubles); };
    let job = job.spawn_with(at(1));
    let got = on_one_thread(async move {
        tokio::spawn(async move {
            for number in 0..2000 {
                input.send(number).await.unwrap();
            }
        });
        stream::poll_fn(|context| output.poll_recv(context)).collect::<Vec<u64>>().await
    });
    assert_eq!(got, (0..2000).map(|n| 2 * n).collect::<Vec<_>>());
    within_deadline(|| job.join()).unwrap();
}

#[test]
fn a_stop_waits_for_no_sender_and_no_permit_and_loses_nothing() {
    let (input, numbers) = mpsc::channel(100);
    let (copies, mut output) = mpsc::unbounded_channel();
    let _permit = input.clone().try_reserve_owned().unwrap();
    (0..50).for_each(|number| input.try_send(number).unwrap());
    let job = dataflow! { from_channel(numbers) -> #[parallelism(1)] to_channel(copies); }.spawn_with(at(1));
    job.stop();
    within_deadline(|| job.join()).unwrap();
    assert_eq!(std::iter::from_fn(|| output.blocking_recv()).collect::<Vec<u32>>(), (0..50).collect::<Vec<_>>());
    assert!(input.is_closed());
}

#[test]
fn a_shared_receiver_outlasts_its_job() {
    let (input, numbers) = mpsc::unbounded_channel();
    let numbers = Arc::new(Mutex::new(numbers));
    for number in [1, 2] {
        input.send(number).unwrap();
        let (numbers, got) = (Arc::clone(&numbers), Collected::<u32>::new());
        let out = got.clone();
        let job = dataflow! { from_channel(numbers) -> out; }.spawn_with(at(1));
        eventually("the record arrives", || got.take() == [number]);
        job.stop();
        within_deadline(|| job.join()).unwrap();
    }
}

#[test]
fn a_full_channel_holds_up_no_failure_and_a_closed_one_fails_the_job() {
    let (sender, _unread) = mpsc::channel(1);
    let full = sender.clone();
    let job = dataflow! {
        range(0..100_u32) -> to_channel(sender);
        source::<u32, _>(move |_| {
            eventually("the channel fills", || full.capacity() == 0);
            Err("planted".into())
        }) -> discard();
    };
    assert!(within_deadline(|| job.run_with(at(2))).unwrap_err().to_string().contains("planted"));

    let (sender, _) = mpsc::channel(1);
    let error = within_deadline(|| dataflow! { range(0..100_u32) -> to_channel(sender); }.run()).unwrap_err();
    assert!(error.to_string().contains("receiver was dropped"), "{error}");
}

#[test]
fn a_stream_may_use_timers_and_may_never_end() {
    let slow = stream::iter(0..20).then(|number| async move {
        tokio::time::sleep(Duration::from_millis(1)).await;
        number
    });
    let job = dataflow! { let got = from_stream(slow) -> collect(); };
    assert_eq!(within_deadline(|| job.run_with(at(2))).unwrap().got, (0..20).collect::<Vec<u32>>());

    for endless in [stream::repeat(1).boxed(), stream::iter([1_u8]).chain(stream::pending()).boxed()] {
        let job = dataflow! { from_stream(endless) -> discard(); }.spawn_with(at(1));
        eventually("records flow", || job.report().operators()[0].records_out > 0);
        job.stop();
        within_deadline(|| job.join()).unwrap();
    }
}
