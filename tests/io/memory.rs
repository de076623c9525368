//! Ranges, iterators, functions and channels.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::mpsc;

use crossbeam_channel::{bounded, unbounded};
use dataflow::Collected;
use dataflow::prelude::*;

use crate::support::*;

#[test]
fn a_range_gives_its_numbers_in_order_at_any_parallelism() {
    for parallelism in [1, 2, 7] {
        assert_eq!(records_of(range(-5..50_000), parallelism).unwrap(), Vec::from_iter(-5..50_000));
        assert_eq!(records_of(range(i8::MIN..=i8::MAX), parallelism).unwrap(), Vec::from_iter(i8::MIN..=i8::MAX));
        assert_eq!(records_of(range(3..3_u64), parallelism).unwrap(), [0; 0]);
        let mut unordered = records_of(range(0..9_999).unordered(), parallelism).unwrap();
        unordered.sort_unstable();
        assert_eq!(unordered, Vec::from_iter(0..9_999));
    }
}

#[test]
fn generate_gives_each_subtask_its_own_share() {
    let job = dataflow! {
        let dealt = generate(|subtask, parallelism| {
            let not_send = Rc::new(());
            (subtask..=10).step_by(parallelism).inspect(move |_| drop(not_send.clone()))
        }) -> map(|n, ctx| (n, ctx.subtask())) -> collect();
    };
    let mut dealt = run(job, 3).unwrap().dealt;
    dealt.sort_unstable();
    // What Flink's `generateSequence(0, 10)` gives at parallelism 3.
    assert_eq!(dealt, [(0, 0), (1, 1), (2, 2), (3, 0), (4, 1), (5, 2), (6, 0), (7, 1), (8, 2), (9, 0), (10, 1)]);
}

#[test]
fn an_iterator_that_waits_and_is_not_sync_has_its_items_passed_on_at_once() {
    let (sender, receiver) = mpsc::channel();
    let (job, got) = watch(elements(receiver), 2);
    sender.send(Cell::new(1)).unwrap();
    expect(&got, &[Cell::new(1)]);
    drop(sender);
    finish(job).unwrap();
}

#[test]
fn a_blocking_generator_does_not_stall_its_worker() {
    let (sender, receiver) = unbounded();
    let (job, got) = watch(generate(move |_, _| receiver.clone()).blocking(), 2);
    sender.send(7).unwrap();
    expect(&got, &[7]);
    drop(sender);
    finish(job).unwrap();
}

#[test]
fn a_function_ends_when_the_job_is_drained_and_its_error_fails_the_job() {
    let (job, got) = watch(source(|out| Ok((0_u64..).try_for_each(|n| out.emit(n))?)), 2);
    wait_until(|| !got.take().is_empty());
    job.drain();
    finish(job).unwrap();

    let broken = source(|out| {
        out.emit(1)?;
        Err("the meter is offline".into())
    });
    assert_fails(records_of(broken, 2), &["the meter is offline"]);
}

#[test]
fn a_stopped_job_loses_no_record_of_a_channel() {
    for round in 0..20 {
        let (sender, receiver) = unbounded();
        (0..50_000).for_each(|n| sender.send(n).unwrap());
        let (job, got) = watch(from_channel(receiver.clone()), 2);
        wait_until(|| receiver.len() < 50_000);
        if round % 2 == 0 {
            job.stop()
        } else {
            job.drain()
        }
        finish(job).unwrap();
        assert!(got.take().into_iter().chain(receiver.try_iter()).eq(0..50_000));
    }
}

#[test]
fn channels_with_no_room_carry_every_record() {
    let ((input, source_end), (sink_end, output)) = (bounded(0), bounded::<String>(0));
    let job = start(
        dataflow! { from_channel(source_end) -> flat_map(|line| str::split(line, ' ')) -> to_channel(sink_end); },
        1,
    );
    input.send("a b").unwrap();
    drop(input);
    let patience = std::time::Duration::from_secs(60);
    assert_eq!([output.recv_timeout(patience).unwrap(), output.recv_timeout(patience).unwrap()], ["a", "b"]);
    finish(job).unwrap();
}

#[test]
fn a_failure_elsewhere_frees_a_sink_that_waits_on_a_full_channel() {
    let (sender, receiver) = bounded(1);
    let full = receiver.clone();
    let job = dataflow! {
        range(0..1_000_000) -> #[parallelism(1)] to_channel(sender);
        #[parallelism(2)] generate(|subtask, _| {
            wait_until(|| full.is_full());
            assert_eq!(subtask, 0, "out of paper");
            [0]
        }).blocking() -> discard();
    };
    assert_fails(run(job, 2), &["out of paper"]);
    assert_eq!(receiver.len(), 1);
}

#[test]
fn a_channel_that_nobody_reads_fails_the_job() {
    let (sender, _) = unbounded();
    assert_fails(write_all(vec![1], to_channel(sender)), &["receiver was dropped"]);
}

#[test]
fn collected_keeps_borrowed_text_as_strings() {
    let kept = Collected::<(String, usize)>::new();
    let out = kept.clone();
    run(dataflow! { elements(["a bc".to_owned()]) -> flat_map(|line| line.split(' ')) -> map(|w| (w, w.len())) -> out; }, 2).unwrap();
    assert_eq!(kept.take(), [("a".to_owned(), 1), ("bc".to_owned(), 2)]);
}
