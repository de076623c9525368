//! Each file, partition or input keeps its own watermark, whatever stands between its source and `event_time`.

use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dataflow::prelude::*;
use dataflow::testing::{Script, TestClock};
use dataflow::{Cause, Intake, Poll, Polled, Reader, Subtask};

use crate::common::{at, eventually, sorted, tightest, within_deadline};

const PER_FILE: i64 = 3000;

/// Sorted files, of which the first by name has the latest times.
fn write_files(folder: &Path, files: i64) {
    for file in 0..files {
        let first = (files - 1 - file) * PER_FILE;
        let lines: String = (first..first + PER_FILE).map(|time| format!("{time}\n")).collect();
        fs::write(folder.join(format!("{file}.jsonl")), lines).unwrap();
    }
}

stages! {
    fn counted(self) {
        self -> event_time(|time| *time, secs(0)) -> #[drop_late] window_all(tumbling(millis(100))) -> count()
            -> map(|window| window.value)
    }
}

/// Runs a job over three such files, and checks that its windows have counted so many records.
fn assert_none_late(records: i64, job: fn(&Path, Collected<u64>) -> Job<'_>) {
    within_deadline(move || {
        let folder = tempfile::tempdir().unwrap();
        write_files(folder.path(), 3);
        for options in [at(1), at(2), tightest(3), at(5).batch_size(16)] {
            let counts = Collected::new();
            let report = job(folder.path(), counts.clone()).run_with(options.clone()).unwrap();
            assert_eq!((report.late(), counts.take().iter().sum()), (0, records as u64), "{options:?}");
        }
    });
}

#[test]
fn through_a_union_of_sources_of_any_width() {
    assert_none_late(5 * PER_FILE + 7, |files, out| {
        dataflow! {
            union(read_jsonl::<i64>(files), range(0..PER_FILE), elements(0..PER_FILE), elements([5; 7])) -> use counted() -> out;
        }
    });
}

#[test]
fn through_a_connect() {
    assert_none_late(4 * PER_FILE, |files, out| {
        dataflow! {
            connect(read_jsonl::<i64>(files), elements(0..PER_FILE as u16)) -> co_map {
                left(time) => time,
                right(time) => i64::from(time),
            } -> use counted() -> out;
        }
    });
}

#[test]
fn through_partitioners_and_changes_of_parallelism() {
    assert_none_late(3 * PER_FILE, |files, out| {
        dataflow! {
            read_jsonl::<i64>(files) -> #[rebalance] map(|time| time) -> #[shuffle] #[parallelism(2)] map(|time| time)
                -> use counted() -> out;
        }
    });
}

#[test]
fn through_a_keyed_stage() {
    assert_none_late(3 * PER_FILE, |files, out| {
        dataflow! { read_jsonl::<i64>(files) -> key_by(|time| *time) -> dedup() -> map(|time| time) -> use counted() -> out; }
    });
}

#[test]
fn through_a_keyed_stage_that_gets_dealt_blocks_in_order() {
    assert_none_late(3 * PER_FILE, |files, out| {
        dataflow! {
            #[parallelism(1)] read_jsonl::<i64>(files) -> map(|time| time) -> key_by(|time| *time) -> dedup()
                -> map(|time| time) -> use counted() -> out;
        }
    });
}

#[cfg(feature = "tokio")]
#[test]
fn through_async_calls_in_any_order() {
    async fn now_or_later(time: i64) -> i64 {
        if time % 500 == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        time
    }
    assert_none_late(3 * PER_FILE, |files, out| {
        dataflow! { read_jsonl::<i64>(files) -> map_async(8, now_or_later) -> use counted() -> out; }
    });
    assert_none_late(3 * PER_FILE, |files, out| {
        dataflow! { read_jsonl::<i64>(files) -> map_async_unordered(300, now_or_later) -> use counted() -> out; }
    });
}

#[test]
fn readers_stay_aligned_through_a_union() {
    for parallelism in [1, 2] {
        let (read, lead) = (Arc::new([0, 0].map(AtomicI64::new)), Arc::new(AtomicI64::new(0)));
        let most = Arc::clone(&lead);
        // The second input has a hundred records for each of the first's, so left alone the first would race ahead.
        let job = dataflow! {
            let sparse = range(0..4000_i64) -> map(|n| (0, n * 100));
            let dense = range(0..400_000_i64) -> map(|n| (1, n));
            union(sparse, dense) -> event_time(|record| record.1, secs(0)) -> for_each(|(input, time)| {
                read[input].fetch_max(time, SeqCst);
                lead.fetch_max(read[0].load(SeqCst) - read[1].load(SeqCst), SeqCst);
            });
        };
        within_deadline(move || job.run_with(at(parallelism).batch_size(8)).unwrap());
        assert!(most.load(SeqCst) < 100_000, "a lead of {most:?} at {parallelism}");
    }
}

#[test]
fn a_busy_wall_time_source_does_not_pause_an_event_time_source() {
    let read = Arc::new(AtomicI64::new(0));
    let count = Arc::clone(&read);
    let job = dataflow! {
        let old = range(0..100_000_i64) -> event_time(|time| *time, secs(0)) -> inspect(|_| _ = count.fetch_add(1, SeqCst));
        union(old, range(0_i64..) -> wall_time()) -> discard();
    };
    let running = job.spawn_with(at(1).batch_size(64));
    eventually("the old records are read", || read.load(SeqCst) == 100_000);
    running.stop();
    within_deadline(|| running.join().unwrap());
}

#[test]
fn an_input_whose_records_a_filter_drops_becomes_idle() {
    for parallelism in [1, 2] {
        within_deadline(move || {
            let (busy, muted, clock, fired) =
                (Script::<i64>::new(), Script::<i64>::new(), TestClock::new(), Collected::new());
            let (busy_source, muted_source, out) = (busy.left_open(), muted.left_open(), fired.clone());
            let job = dataflow! {
                union(busy_source, muted_source -> filter(|_| false)) -> #[idle_after(secs(10))] event_time(|time| *time, secs(0))
                    -> #[drop_late] window_all(tumbling(millis(10))) -> count() -> map(|window| window.start) -> out;
            };
            let running = job.spawn_with(at(parallelism).clock(&clock));
            for time in [0_i64, 10, 20] {
                assert_eq!(fired.take(), [0; 0]);
                busy.record(time).settle();
                muted.record(time).settle();
                clock.advance(secs(6));
            }
            busy.settle();
            assert_eq!(fired.take(), [0, 10]);
            running.stop();
            running.join().unwrap();
        });
    }
}

/// Splits that a test adds while the job runs. Each has its times, and ends after them unless it is to stay open.
#[derive(Clone, Default)]
struct Arrivals(Arc<Mutex<Vec<Arrival>>>);

type Arrival = (std::vec::IntoIter<i64>, bool);

struct ArrivalsReader(Arrivals, Subtask);

impl Source for Arrivals {
    type Batch = Vec<i64>;
    const PARALLEL: bool = true;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<i64>>, Cause> {
        Ok(Reader::polled(ArrivalsReader(self.clone(), subtask.clone())))
    }
}

impl Poll<Vec<i64>> for ArrivalsReader {
    fn poll(&mut self, intake: &mut Intake<'_, Vec<i64>>) -> Result<Polled, Cause> {
        let (times, stays_open) = &mut self.0.0.lock().unwrap()[intake.split() * self.1.parallelism() + self.1.index()];
        intake.batch().extend(times.next());
        Ok(match intake.batch().is_empty() {
            false => Polled::Records,
            true if *stays_open => Polled::Wait(Duration::from_millis(1)),
            true => Polled::End,
        })
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        Ok((self.1.index()..self.0.0.lock().unwrap().len()).step_by(self.1.parallelism()).count())
    }

    /// The subtasks look at very different times, as those of a busy job do.
    fn expects_splits(&self) -> Option<Duration> {
        Some(if self.1.index() == 0 { Duration::from_millis(1) } else { Duration::from_secs(3600) })
    }
}

impl Arrivals {
    fn add(&self, splits: impl IntoIterator<Item = (Vec<i64>, bool)>) {
        self.0.lock().unwrap().extend(splits.into_iter().map(|(times, stays_open)| (times.into_iter(), stays_open)));
    }
}

fn count_arrivals(arrivals: &Arrivals, options: Options) -> (dataflow::Handle, impl Fn(u64, &dataflow::Handle)) {
    let source = arrivals.clone();
    let running = dataflow! { source -> use counted() -> discard(); }.spawn_with(options);
    let await_records = |records, running: &dataflow::Handle| {
        eventually("the records arrive", || {
            running.report().operator("event_time").is_some_and(|it| it.records_in == records)
        });
    };
    (running, await_records)
}

#[test]
fn splits_that_arrive_together_all_hold_the_watermark_before_any_is_read() {
    for parallelism in [1, 2, 4] {
        let arrivals = Arrivals::default();
        let (running, await_records) = count_arrivals(&arrivals, at(parallelism));
        arrivals.add([(vec![0], false)]);
        await_records(1, &running);
        arrivals.add((0..8).map(|_| ((1000..2000).collect(), false)));
        await_records(8001, &running);
        running.drain();
        assert_eq!(within_deadline(|| running.join().unwrap().late()), 0, "at {parallelism}");
    }
}

#[test]
fn a_new_split_holds_the_watermark_even_if_its_subtask_was_ahead() {
    let arrivals = Arrivals::default();
    let (running, await_records) = count_arrivals(&arrivals, at(2));
    // Subtask 0 gets to 9000, while subtask 1 holds the job's watermark at 0.
    arrivals.add([(vec![9000], true), (vec![0], true)]);
    await_records(2, &running);
    // Subtask 0 is given earlier times, and subtask 1 moves on.
    arrivals.add([(vec![500], true), (Vec::new(), false)]);
    await_records(3, &running);
    arrivals.0.lock().unwrap()[1].0 = vec![9000].into_iter();
    await_records(4, &running);
    arrivals.0.lock().unwrap()[2].0 = vec![600].into_iter();
    await_records(5, &running);
    running.drain();
    assert_eq!(within_deadline(|| running.join().unwrap().late()), 0);
}

#[test]
fn two_sources_whose_splits_have_one_name_resume_with_their_own_watermarks() {
    let folder = tempfile::tempdir().unwrap();
    let run = |ahead: &[i64], behind: &[i64]| {
        let (first, second, seen) = (Script::new(), Script::new(), Collected::new());
        let (a, b, out) =
            (first.records(ahead.to_vec()).left_open(), second.records(behind.to_vec()).left_open(), seen.clone());
        let job = dataflow! {
            #![checkpointed]
            let times = union(a, b) -> event_time(|time| *time, secs(0)) -> key_by(|_| 0_u8)
                -> #[side(late)] window(tumbling(millis(10))) -> count();
            times -> discard();
            times.late -> out;
        };
        let running = job.spawn_with(at(2).checkpoint_dir(folder.path()));
        within_deadline(move || {
            first.settle();
            second.settle();
            running.stop();
            running.join().unwrap();
        });
        sorted(seen.take())
    };
    assert_eq!(run(&[9000], &[100]), [0; 0]);
    assert_eq!(run(&[9001], &[50, 200]), [50]);
}

#[test]
fn a_stage_whose_input_goes_idle_first_passes_on_all_its_records() {
    let (behind, ahead) = (Arrivals::default(), Arrivals::default());
    behind.add([(vec![1, 2, 3], false)]);
    ahead.add([(vec![9000], true)]);
    // The first union gets its last records and the news that its input is idle in one message.
    let job = dataflow! {
        let early = behind -> event_time(|time| *time, secs(1));
        let many = union(early, early) -> flat_map(|time| [time; 100]);
        union(many, ahead -> event_time(|time| *time, secs(0))) -> #[drop_late] window_all(tumbling(millis(10)))
            -> to_vec() -> discard();
    };
    let running = job.spawn_with(at(1).batch_size(16));
    eventually("the records arrive", || running.report().operator("flat_map").is_some_and(|it| it.records_in == 6));
    running.drain();
    assert_eq!(within_deadline(|| running.join().unwrap().late()), 0);
}
