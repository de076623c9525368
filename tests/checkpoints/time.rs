//! Watermarks and wall timers across a restart.

use std::fs;

use dataflow::TestClock;
use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use serde_json::Value;
use tempfile::tempdir;

use crate::common::{eventually, sorted, within_deadline};
use crate::events::plain;
use crate::folder::latest;
use crate::ordeal::{Fuse, saving_to, stop_after};

type Counts = Collected<(char, i64, i64, u64)>;

fn sliding_counts(events: Scripted<(char, i64)>, counts: Counts, late: Collected<(char, i64)>) -> Job<'static> {
    dataflow! {
        #![checkpointed]
        let windows = events -> event_time(|e| e.1, millis(0)) -> key_by(|e| e.0)
            -> #[side(late)] window(sliding(millis(20), millis(10))) -> count();
        windows -> map(plain) -> counts;
        windows.late -> late;
    }
}

#[test]
fn a_record_behind_the_saved_watermark_is_late_at_any_parallelism() {
    for parallelism in 1..=3 {
        let (folder, counts, late) = (tempdir().unwrap(), Counts::new(), Collected::new());
        let job = |events| sliding_counts(events, counts.clone(), late.clone());
        stop_after([('a', 1), ('a', 35)], saving_to(folder.path(), 2), job).unwrap();
        assert_eq!(sorted(counts.take()), [('a', -10, 10, 1), ('a', 0, 20, 1)]);
        stop_after([('a', 2), ('a', 3), ('a', 41)], saving_to(folder.path(), parallelism), job).unwrap();
        assert_eq!((counts.take(), sorted(late.take())), (vec![('a', 20, 40, 1)], vec![('a', 2), ('a', 3)]));
    }
}

#[test]
fn a_subtask_with_no_split_does_not_set_back_the_watermarks_of_the_others() {
    let (folder, counts) = (tempdir().unwrap(), Counts::new());
    let run = |records: &[(usize, i64)]| {
        let script = Script::with_splits(2);
        records.iter().for_each(|&(split, time)| _ = script.on(split).record(('a', time)));
        let job = sliding_counts(script.left_open(), counts.clone(), Collected::new());
        let running = job.spawn_with(saving_to(folder.path(), 3));
        within_deadline(move || {
            script.settle();
            running.stop();
            running.join().unwrap();
        });
        sorted(counts.take())
    };
    assert_eq!(run(&[(0, 1), (1, 2)]), []);
    assert_eq!(run(&[(0, 1000)]), []);
    assert_eq!(run(&[(1, 500)]), [('a', -10, 10, 2), ('a', 0, 20, 2)], "the silent split is past these");
}

/// Idle inputs leave subtasks at different watermarks only by a race, so this joins the checkpoints of two runs, going
/// by the manual's account of the format.
#[test]
fn keys_that_were_saved_at_different_watermarks_fire_each_window_once() {
    let ([behind, ahead], counts) = ([(); 2].map(|()| tempdir().unwrap()), Counts::new());
    let job = |events| sliding_counts(events, counts.clone(), Collected::new());
    stop_after([('a', 5), ('a', 12)], saving_to(behind.path(), 1), job).unwrap();
    stop_after([('b', 15), ('b', 25)], saving_to(ahead.path(), 1), job).unwrap();

    let [into, from] = [&behind, &ahead].map(|folder| latest(folder.path()));
    let [mut manifest, mut other] = [&into, &from].map(|checkpoint| {
        let text = fs::read_to_string(checkpoint.join("manifest")).unwrap();
        serde_json::from_str::<Value>(text.split_once('\n').unwrap().1).unwrap()
    });
    let mut shares = other["shares"].as_array_mut().unwrap().drain(..);
    let mut window = shares.find(|share| share["operator"] == "windows.window").unwrap();
    (window["subtask"], window["parts"][0]["file"]) = (1.into(), 1.into());
    manifest["shares"].as_array_mut().unwrap().push(window);
    let json = manifest.to_string();
    let text = format!("dataflow checkpoint 1 {:08x}\n{json}", crc32fast::hash(json.as_bytes()));
    fs::write(into.join("manifest"), text).unwrap();
    fs::copy(from.join("state-0"), into.join("state-1")).unwrap();

    stop_after([('c', 100)], saving_to(behind.path(), 1), job).unwrap();
    let expected = [('a', -10, 1), ('a', 0, 2), ('a', 10, 1), ('b', 0, 1), ('b', 10, 2), ('b', 20, 1)];
    assert_eq!(sorted(counts.take()), expected.map(|(key, start, count)| (key, start, start + 20, count)));
}

#[test]
fn a_wall_timer_that_came_due_while_the_job_was_down_fires_once() {
    let (folder, clock, out) = (tempdir().unwrap(), TestClock::new(), Collected::new());
    let job = |keys: Scripted<u32>| {
        let out = out.clone();
        dataflow! {
            #![checkpointed]
            keys -> key_by(|key| *key) -> process {
                record(_key, ctx) => _ = ctx.set_wall_timer(secs(10)),
                wall_timer(time, ctx) => ctx.emit((*ctx.key(), time)),
            } -> out;
        }
    };
    let options = |parallelism| saving_to(folder.path(), parallelism).clock(&clock);
    stop_after([1, 2, 3], options(2), job).unwrap();
    clock.advance(secs(60));
    stop_after([4], options(3), job).unwrap();
    stop_after([5], options(1), job).unwrap();
    assert_eq!(sorted(out.take()), [(1, 10_000), (2, 10_000), (3, 10_000)]);
}

#[test]
fn wall_timers_that_the_end_of_their_input_dropped_stay_dropped() {
    let (folder, clock, out) = (tempdir().unwrap(), TestClock::new(), Collected::new());
    for _ in 0..2 {
        let (script, sink) = (Script::<u8>::new(), out.clone());
        let open = script.left_open();
        let job = dataflow! {
            #![checkpointed]
            open -> discard();
            elements([1_u32]) -> key_by(|key| *key) -> process {
                record(_key, ctx) => _ = ctx.set_wall_timer(secs(10)),
                wall_timer(_time, ctx) => ctx.emit("timer".to_owned()),
            } -> window_all(until_end()) -> count() -> sink;
        };
        let running = job.spawn_with(saving_to(folder.path(), 1).clock(&clock));
        // Each settling gives the other source a turn.
        within_deadline(move || (0..10).for_each(|_| _ = script.record(0).settle()));
        running.stop();
        running.join().unwrap();
        clock.advance(secs(60));
    }
    assert_eq!(out.take(), [0]);
}

#[test]
fn wall_time_does_not_go_back_with_the_clock() {
    within_deadline(|| {
        let folder = tempdir().unwrap();
        let job = |numbers: Scripted<u8>, out: Collected<i64>| {
            dataflow! { #![checkpointed] numbers -> wall_time() -> map(|_, ctx| ctx.timestamp()) -> out; }
        };
        let (clock, out) = (TestClock::new(), Collected::new());
        clock.advance(secs(7));
        stop_after([1], saving_to(folder.path(), 1).clock(&clock), |numbers| job(numbers, out.clone())).unwrap();
        let options = saving_to(folder.path(), 2).clock(&TestClock::new());
        job(Script::new().record(2).source(), out.clone()).run_with(options).unwrap();
        assert_eq!(out.take(), [7000, 7000]);
    });
}

#[test]
fn the_items_that_an_iterator_has_ready_at_a_stop_move_the_watermark() {
    let (folder, seen) = (tempdir().unwrap(), Collected::new());
    let job = |fuse: Fuse| {
        let out = seen.clone();
        dataflow! {
            #![checkpointed]
            elements(0..5000_i64) -> try_map(|time| fuse.pass(time)) -> event_time(|time| *time, millis(0))
                -> key_by(|_| 0_u8) -> map(|time, ctx| (time, ctx.watermark())) -> out;
        }
    };
    let (fuse, options) = (Fuse::after(100), saving_to(folder.path(), 1).batch_size(8));
    let running = job(fuse.clone()).spawn_with(options.clone());
    eventually("the fuse is spent", || fuse.is_spent());
    running.stop();
    fuse.release();
    within_deadline(|| running.join().unwrap());
    job(Fuse::endless()).run_with(options).unwrap();
    assert!(seen.take().into_iter().skip(1).eq((1..5000).map(|time| (time, time - 2))));
}

#[test]
fn a_source_that_had_not_begun_does_not_resume_at_the_time_of_another() {
    let folder = tempdir().unwrap();
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let behind = range(0..100_i64);
            let ahead = range(1000..6000_i64) -> try_map(|time| fuse.pass(time));
            connect(behind, #[first] ahead) -> co_map { left(time) => time, right(time) => time }
                -> event_time(|time| *time, millis(0)) -> #[drop_late] window_all(tumbling(millis(10))) -> count()
                -> discard();
        }
    };
    let (fuse, options) = (Fuse::after(100), saving_to(folder.path(), 1).batch_size(8));
    let running = job(fuse.clone()).spawn_with(options.clone());
    eventually("the fuse is spent", || fuse.is_spent());
    running.stop();
    fuse.release();
    within_deadline(|| running.join().unwrap());
    assert_eq!(job(Fuse::endless()).run_with(options).unwrap().late(), 0);
}
