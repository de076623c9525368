//! Watermarks over splits and edges, idleness, readers that run ahead, and `wall_time`.

use std::fmt::Write;
use std::sync::Once;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;

use dataflow::Handle;
use dataflow::prelude::*;
use dataflow::testing::{Script, TestClock};
use fastrand::Rng;

use crate::common::{at, eventually, sorted, within_deadline};
use crate::model;

/// Counts the times of a script in windows of 10 ms.
struct Counting {
    script: Script<i64>,
    clock: TestClock,
    counts: Collected<(i64, u64)>,
    running: Handle,
}

impl Counting {
    fn start(splits: usize, idle_after: Span, options: Options) -> Self {
        let (script, clock, counts) = (Script::<i64>::with_splits(splits), TestClock::new(), Collected::new());
        let (times, out) = (script.left_open(), counts.clone());
        let job = dataflow! {
            times -> #[idle_after(idle_after)] event_time(|t| *t, millis(0)) -> key_by(|_| 0)
                -> #[drop_late] window(tumbling(millis(10))) -> count() -> map(|w| (w.start, w.value)) -> out;
        };
        Self { running: job.spawn_with(options.clock(&clock)), script, clock, counts }
    }

    fn fired(&self) -> Vec<(i64, u64)> {
        self.script.settle();
        self.counts.take()
    }

    /// Ends the input, and gives the windows that were left and the count of late records.
    fn finish(self) -> (Vec<(i64, u64)>, u64) {
        self.script.end();
        let late = self.running.join().unwrap().late();
        (self.counts.take(), late)
    }
}

#[test]
fn both_edges_of_a_self_union_move_the_watermark() {
    within_deadline(|| {
        for parallelism in [1, 3] {
            let (script, counts) = (Script::<i64>::new(), Collected::new());
            let (times, out) = (script.records([1, 2, 3, 100]).left_open(), counts.clone());
            let job = dataflow! {
                let timed = times -> event_time(|t| *t, millis(0));
                union(timed, timed) -> #[drop_late] window_all(tumbling(millis(10))) -> count()
                    -> map(|w| (w.start, w.end, w.value)) -> out;
            };
            let running = job.spawn_with(at(parallelism));
            script.settle();
            assert_eq!(counts.take(), [(0, 10, 6)]);
            script.end();
            assert_eq!(running.join().unwrap().late(), 0);
        }
    });
}

#[test]
fn subtasks_without_a_split_hold_nothing_back_and_an_empty_split_only_until_it_is_idle() {
    within_deadline(|| {
        for parallelism in [1, 2, 4] {
            let job = Counting::start(2, secs(5), at(parallelism));
            job.script.records(1..=100).advance(&job.clock, millis(4999));
            assert_eq!(job.fired(), []);
            job.script.advance(&job.clock, millis(1));
            let expected: Vec<_> = (0..10).map(|n| (n * 10, if n == 0 { 9 } else { 10 })).collect();
            assert_eq!(job.fired(), expected);
            assert_eq!(job.finish(), (vec![(100, 1)], 0));
        }
    });
}

#[test]
fn the_watermark_stays_while_all_splits_are_idle_and_one_that_returns_holds_it_again() {
    within_deadline(|| {
        for parallelism in [1, 2] {
            let job = Counting::start(2, secs(5), at(parallelism));
            job.script.on(0).records([1, 15]).on(1).records([2, 15]).advance(&job.clock, days(1));
            assert_eq!(job.fired(), [(0, 2)]);
            job.script.on(0).record(25);
            assert_eq!(job.fired(), [(10, 2)]);
            job.script.on(1).records([16, 26]).on(0).record(45);
            assert_eq!(job.fired(), []);
            job.script.on(1).end_split();
            assert_eq!(job.fired(), [(20, 2)]);
            assert_eq!(job.finish(), (vec![(40, 1)], 1));
        }
    });
}

#[test]
fn a_record_in_order_within_its_split_is_never_late_however_splits_are_shared_out() {
    within_deadline(|| {
        for seed in 0..8 {
            let mut random = Rng::with_seed(seed);
            let job = Counting::start(5, days(1), model::options(&mut random, 1 + seed as usize % 4));
            let (mut latest, mut times) = ([0, 10, 500, 20, 90], Vec::new());
            for split in (0..25).map(|turn| turn * 3 % 5) {
                for _ in 0..random.usize(..8) {
                    latest[split] += random.i64(0..7);
                    times.push(latest[split]);
                    job.script.on(split).record(latest[split]);
                }
            }
            let windows =
                sorted(times).chunk_by(|a, b| a / 10 == b / 10).map(|w| (w[0] / 10 * 10, w.len() as u64)).collect();
            assert_eq!(job.finish(), (windows, 0), "seed {seed}");
        }
    });
}

/// A folder of files whose lines are the times of each range.
fn folder_of_times(files: &[std::ops::Range<i64>]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (number, times) in files.iter().enumerate() {
        let mut text = String::new();
        times.clone().for_each(|time| writeln!(text, "{time}").unwrap());
        std::fs::write(folder.path().join(format!("{number}.txt")), text).unwrap();
    }
    folder
}

#[test]
fn time_spent_in_slow_code_downstream_is_not_idleness() {
    within_deadline(|| {
        let folder = folder_of_times(&[0..3000, 0..3000]);
        for parallelism in [1, 2] {
            let (path, clock, once) = (folder.path(), &TestClock::new(), Once::new());
            let job = dataflow! {
                let counts = read_lines(path) -> map(|line| line.parse::<i64>().unwrap())
                    -> #[idle_after(millis(100))] event_time(|t| *t, millis(0))
                    -> inspect(|&time| if time == 1000 { once.call_once(|| clock.advance(millis(500))) })
                    -> #[drop_late] window_all(tumbling(millis(10))) -> count() -> map(|w| w.value) -> collect();
            };
            let out = job.run_with(at(parallelism).batch_size(50).clock(clock)).unwrap();
            assert_eq!((out.report().late(), out.counts, clock.now()), (0, vec![20; 300], 500));
        }
    });
}

#[test]
fn no_reader_runs_far_ahead_of_the_watermark() {
    const TIMES: i64 = 60_000;
    within_deadline(|| {
        let (one, two) = (folder_of_times(std::slice::from_ref(&(0..TIMES))), folder_of_times(&[0..TIMES, 0..TIMES]));
        for (folder, files, parallelism) in [(&one, 1, 8), (&two, 2, 1), (&two, 2, 2)] {
            let (path, lead) = (folder.path(), &AtomicI64::new(0));
            let job = dataflow! {
                let counts = read_lines(path) -> map(|line| line.parse::<i64>().unwrap())
                    // One subtask is far slower than the others.
                    -> inspect(|_, ctx| if ctx.subtask() == 0 { (0..50).for_each(|n| _ = std::hint::black_box(n)) })
                    -> event_time(|t| *t, millis(0)) -> key_by(|_| 0)
                    -> inspect(|&time, ctx| _ = lead.fetch_max(time - ctx.watermark().max(0), SeqCst))
                    -> #[drop_late] window(tumbling(millis(100))) -> count() -> map(|w| w.value) -> collect();
            };
            let out = job.run_with(at(parallelism).batch_size(100)).unwrap();
            assert_eq!((out.report().late(), out.counts), (0, vec![100 * files; 600]));
            assert!(lead.load(SeqCst) < TIMES / 5, "{files} files at {parallelism}: {lead:?} ms ahead");
        }
    });
}

#[test]
fn an_input_that_is_timed_after_an_exchange_goes_idle_too() {
    within_deadline(|| {
        let (busy, quiet, clock, counts) =
            (Script::<i64>::new(), Script::<i64>::new(), TestClock::new(), Collected::new());
        let (times, nothing, out) = (busy.left_open(), quiet.left_open(), counts.clone());
        let job = dataflow! {
            let nothing = nothing -> #[rebalance] map(|t| t) -> #[idle_after(secs(1))] event_time(|t| *t, millis(0));
            union(times -> event_time(|t| *t, millis(0)), nothing)
                -> #[drop_late] window_all(tumbling(millis(10))) -> count() -> map(|w| w.start) -> out;
        };
        let running = job.spawn_with(at(2).clock(&clock));
        busy.records([1, 20]).advance(&clock, millis(999)).settle();
        assert_eq!(counts.take(), [0_i64; 0]);
        busy.advance(&clock, millis(1)).settle();
        assert_eq!(counts.take(), [0]);
        running.drain();
        running.join().unwrap();
    });
}

#[test]
fn an_input_that_wakes_loses_nothing_after_a_second_exchange() {
    within_deadline(|| {
        for parallelism in [1, 2, 4] {
            let (script, clock, totals) = (Script::<i64>::new(), TestClock::new(), Collected::new());
            let (times, out) = (script.left_open(), totals.clone());
            let job = dataflow! {
                let keyed = times -> #[idle_after(secs(1))] event_time(|t| *t, millis(0)) -> key_by(|t| t % 10);
                let counts = keyed -> #[drop_late] window(tumbling(millis(10))) -> count() -> map(|w| w.value);
                union(counts, keyed -> map(|_| 1)) -> #[drop_late] window_all(tumbling(millis(10))) -> sum(|n| *n)
                    -> map(|w| w.value) -> out;
            };
            let running = job.spawn_with(at(parallelism).clock(&clock));
            for burst in 0..10 {
                script.records(burst * 30..(burst + 1) * 30).advance(&clock, secs(2)).settle();
            }
            script.end();
            assert_eq!((running.join().unwrap().late(), totals.take()), (0, vec![20; 30]));
        }
    });
}

/// By the real clock, since the barriers of a script would carry the news of idleness too.
#[test]
fn idleness_passes_through_stages_that_keep_the_order() {
    for parallelism in [1, 3] {
        let ((busy, times), (_quiet, nothing)) = (crossbeam_channel::unbounded(), crossbeam_channel::unbounded());
        let counts = Collected::new();
        let out = counts.clone();
        let job = dataflow! {
            let nothing = #[parallelism(1)] from_channel(nothing)
                -> #[idle_after(millis(20))] event_time(|t: &i64| *t, millis(0))
                -> map(|t| t) -> key_by(|t| *t) -> map(|t| t);
            union(from_channel(times) -> event_time(|t: &i64| *t, millis(0)), nothing)
                -> #[drop_late] window_all(tumbling(millis(10))) -> count() -> map(|w| (w.start, w.value)) -> out;
        };
        let running = job.spawn_with(at(parallelism));
        [1, 20].into_iter().for_each(|time| busy.send(time).unwrap());
        eventually("the first window", || counts.take() == [(0, 1)]);
        running.stop();
        within_deadline(|| running.join().unwrap());
    }
}

#[test]
fn blocks_that_are_stamped_by_the_wall_clock_keep_their_order_and_are_never_late() {
    within_deadline(|| {
        for parallelism in [2, 4] {
            let clock = &TestClock::new();
            let job = dataflow! {
                let stamped = range(0..50_000_i64) -> wall_time() -> inspect(|n| if n % 16 == 0 { clock.advance(millis(1)) });
                let counts = stamped -> key_by(|n| n % 3) -> window(tumbling(millis(1))) -> count()
                    -> map(|w| w.value) -> collect();
                let all = stamped -> window_all(until_end()) -> to_vec() -> collect();
            };
            let out = job.run_with(at(parallelism).batch_size(50).clock(clock)).unwrap();
            assert_eq!((out.report().late(), out.counts.iter().sum::<u64>()), (0, 50_000));
            assert!(out.all.concat().into_iter().eq(0..50_000));
        }
    });
}

#[test]
fn wall_time_stamps_records_by_the_clock_and_fires_windows_in_silence() {
    within_deadline(|| {
        let (script, clock, windows) = (Script::<char>::new(), TestClock::new(), Collected::new());
        let (letters, out) = (script.left_open(), windows.clone());
        let job = dataflow! {
            letters -> wall_time() -> window_all(tumbling(secs(1))) -> to_vec()
                -> map(|w| (w.start, String::from_iter(w.value))) -> out;
        };
        let running = job.spawn_with(at(2).clock(&clock));
        script.record('a').advance(&clock, millis(999)).record('b').settle();
        assert_eq!(windows.take(), []);
        script.advance(&clock, millis(1)).settle();
        assert_eq!(windows.take(), [(0, "ab".to_owned())]);
        script.advance(&clock, secs(5)).record('c').end();
        assert_eq!(running.join().unwrap().late(), 0);
        assert_eq!(windows.take(), [(6000, "c".to_owned())]);
    });
}

#[test]
fn the_real_clock_fires_wall_time_windows_and_makes_splits_idle() {
    let (script, counts) = (Script::<i64>::with_splits(2), Collected::new());
    let (times, wall, event) = (script.left_open(), counts.clone(), counts.clone());
    let job = dataflow! {
        let times = times;
        times -> wall_time() -> #[drop_late] window_all(tumbling(millis(5))) -> count() -> map(|_| 'w') -> wall;
        times -> #[idle_after(millis(200))] event_time(|t| *t, millis(0))
            -> #[drop_late] window_all(tumbling(millis(10))) -> count() -> map(|_| 'e') -> event;
    };
    let (running, mut seen, mut time) = (job.spawn_with(at(2)), Vec::new(), 0);
    eventually("a window of each kind", || {
        time += 1;
        script.record(time);
        seen.extend(counts.take());
        seen.contains(&'w') && seen.contains(&'e')
    });
    running.stop();
    within_deadline(|| running.join().unwrap());
}
