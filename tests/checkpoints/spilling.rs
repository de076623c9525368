//! Timers, queues, sorts, patterns and overlapping windows that do not fit in memory, against plain loops.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;

use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use tempfile::tempdir;

use crate::common::{at, sorted, within_deadline};
use crate::disk::{TINY, latest_in, scramble};
use crate::ordeal::{saving_to, stop_after};

const RECORDS: u64 = 4500;

/// No record is further behind the latest than this.
const DISORDER: i64 = 150;

/// About ten records share each time.
fn time_of(n: u64) -> i64 {
    (n / 10 + scramble(n) % DISORDER as u64) as i64
}

fn key_of(n: u64) -> String {
    format!("key {}", scramble(n + 7) / 16 % 700)
}

/// The records of each key, by time and then as they came.
fn by_key_in_time_order() -> Vec<Vec<u64>> {
    let mut keys = HashMap::<String, Vec<u64>>::new();
    for (_, n) in sorted((0..RECORDS).map(|n| (time_of(n), n)).collect()) {
        keys.entry(key_of(n)).or_default().push(n);
    }
    keys.into_values().collect()
}

/// What the parts of the latest checkpoint hold, if they have files of state that was on disk.
fn on_disk(folder: &Path) -> BTreeSet<String> {
    let manifest = fs::read_to_string(latest_in(folder).join("manifest")).unwrap();
    let manifest: serde_json::Value = serde_json::from_str(manifest.split_once('\n').unwrap().1).unwrap();
    let parts = manifest["shares"].as_array().unwrap().iter().flat_map(|share| share["parts"].as_array().unwrap());
    parts.filter(|part| part.get("tables").is_some()).map(|part| part["holds"].as_str().unwrap().to_owned()).collect()
}

/// What `job` gives for all the records in three runs, each with a third of them and at another parallelism. Both stops
/// must leave the stores on disk whose descriptions begin with one of `spilled`.
pub fn in_three_runs<T: Clone + Send + 'static>(
    records: u64,
    spilled: &[&str],
    job: impl Fn(Scripted<u64>, Collected<T>) -> Job<'static>,
) -> Vec<T> {
    let (folder, out, third) = (tempdir().unwrap(), Collected::new(), records / 3);
    let options = |parallelism| saving_to(folder.path(), parallelism).state_memory(TINY).batch_size(50);
    for (records, parallelism) in [(0..third, 2), (third..2 * third, 3)] {
        stop_after(records, options(parallelism), |source| job(source, out.clone())).unwrap();
        let on_disk = on_disk(folder.path());
        assert!(spilled.iter().all(|start| on_disk.iter().any(|holds| holds.starts_with(start))), "{on_disk:?}");
    }
    let (last, options) = (job(Script::new().records(2 * third..records).end().source(), out.clone()), options(1));
    within_deadline(move || last.run_with(options)).unwrap();
    out.take()
}

#[test]
fn records_wait_for_the_watermark_on_disk() {
    let mut expected = Vec::new();
    for records in by_key_in_time_order() {
        expected.extend(records.iter().zip(1..).map(|(&n, place)| ("place", n, Some(place))));
        let version = |n| records.iter().rfind(|&&right| right % 2 == 1 && time_of(right) <= time_of(n)).copied();
        expected.extend(records.iter().filter(|&n| n % 2 == 0).map(|&n| ("version", n, version(n))));
    }
    let given = in_three_runs(RECORDS, &["in_time_order", "as_of_join(left)", "as_of_join(right)"], |numbers, out| {
        dataflow! {
            #![checkpointed]
            let timed = numbers -> event_time(|n| time_of(*n), millis(DISORDER));
            let places = timed -> key_by(|n| key_of(*n)) -> #[drop_late] in_time_order() -> #[state(place: u64 = 0)] map(|n| {
                *place += 1;
                ("place", n, Some(*place))
            });
            let left = timed -> filter(|n| n % 2 == 0) -> key_by(|n| key_of(*n));
            let right = timed -> filter(|n| n % 2 == 1) -> key_by(|n| key_of(*n));
            union(places, connect(left, right) -> #[drop_late] as_of_join() -> map(|(n, right)| ("version", n, right))) -> out;
        }
    });
    assert!(sorted(given) == sorted(expected));
}

/// A record that joins two sessions cancels a timer. The times are even and the gap is odd, so no two sessions just touch.
#[test]
fn sessions_that_merge_while_their_timers_spill_do_not_close_early() {
    const GAP: i64 = 121;
    let mut expected = Vec::new();
    for records in by_key_in_time_order() {
        let sessions = records.chunk_by(|&earlier, &later| 2 * (time_of(later) - time_of(earlier)) < GAP);
        expected.extend(sessions.map(|session| (key_of(session[0]), 2 * time_of(session[0]), session.len() as u64)));
    }
    let given = in_three_runs(RECORDS, &[], |numbers, out| {
        dataflow! {
            #![checkpointed]
            numbers -> event_time(|n| 2 * time_of(*n), millis(2 * DISORDER)) -> key_by(|n| key_of(*n))
                -> #[drop_late] window(session(millis(GAP))) -> count() -> map(|it| (it.key, it.start, it.value)) -> out;
        }
    });
    assert!(sorted(given) == sorted(expected));
}

#[test]
fn a_sort_on_disk_is_stable_and_puts_nans_last() {
    let value_of = |n: u64| if n.is_multiple_of(50) { f64::NAN } else { (scramble(n) % 300) as f64 };
    // Enough for its runs to be merged before the end.
    let mut expected: Vec<u64> = (0..30_000).collect();
    expected.sort_by(|&one, &other| value_of(one).total_cmp(&value_of(other)));
    let given = in_three_runs(30_000, &["sort_by_key"], |numbers, out| {
        dataflow! { #![checkpointed] numbers -> sort_by_key(|n| value_of(*n)) -> out; }
    });
    assert!(given == expected);

    // A pair with a NaN goes last too, though its first part alone would put it first.
    let given = in_three_runs(30_000, &["sort_by_key"], |numbers, out| {
        dataflow! { #![checkpointed] numbers -> sort_by_key(|n| (!n.is_multiple_of(50), value_of(*n))) -> out; }
    });
    assert!(given == expected);
}

#[test]
fn a_sort_refuses_values_that_have_no_order_though_they_never_met_in_memory() {
    /// Only values of one family compare.
    #[derive(PartialEq, serde::Serialize, serde::Deserialize)]
    struct Member(bool, u64);

    impl PartialOrd for Member {
        fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
            (self.0 == other.0).then(|| self.1.cmp(&other.1))
        }
    }

    let folder = tempdir().unwrap();
    let options = saving_to(folder.path(), 1).state_memory(1);
    let job = |numbers: Scripted<u64>| {
        dataflow! { #![checkpointed] numbers -> sort_by_key(|n| Member(*n < 1000, *n)) -> discard(); }
    };
    stop_after(0..1000, options.clone(), job).unwrap();
    let last = job(Script::new().records(1000..2000).end().source());
    let error = within_deadline(move || last.run_with(options)).unwrap_err().to_string();
    assert!(error.contains("the records have no order"), "{error}");
}

/// The time of the timer that a record sets or deletes. The watermark has not reached it.
fn due_of(n: u64) -> i64 {
    time_of(n) / 100 * 100 + 300
}

#[test]
fn timers_on_disk_fire_once_unless_they_are_deleted() {
    let mut expected = BTreeSet::new();
    for n in 0..RECORDS {
        let timer = (key_of(n), due_of(n));
        _ = if n % 4 == 3 { expected.remove(&timer) } else { expected.insert(timer) };
    }
    let given = in_three_runs(RECORDS, &["timers"], |numbers, out| {
        dataflow! {
            #![checkpointed]
            numbers -> event_time(|n| time_of(*n), millis(DISORDER)) -> key_by(|n| key_of(*n)) -> process {
                record(n, ctx) => if n % 4 == 3 { ctx.delete_timer(due_of(n)) } else { ctx.set_timer(due_of(n)) },
                timer(time, ctx) => ctx.emit((ctx.key().to_string(), time)),
            } -> out;
        }
    });
    assert!(sorted(given).into_iter().eq(expected));
}

#[test]
fn timers_of_one_time_keep_their_order_on_disk_and_back_in_memory() {
    // Each record sets its key's timer again, so most of the timers that were ever set are deleted.
    let timer_of = |n: u64| (scramble(n) % 600, (n % 2) as i64 + 1);
    let turns: HashMap<(u64, i64), u64> = (0..12_000).map(|n| (timer_of(n), n)).collect();
    let expected = sorted(turns.into_iter().map(|((key, time), turn)| (time, turn, key)).collect());

    for memory in [TINY, 1 << 30] {
        let (folder, out) = (tempdir().unwrap(), Collected::new());
        let job = |numbers: Scripted<u64>| {
            let out = out.clone();
            dataflow! {
                #![checkpointed]
                numbers -> event_time(|_| 0, millis(0)) -> key_by(|n| timer_of(*n).0) -> process {
                    record(n, ctx) => {
                        ctx.delete_timer(timer_of(n).1);
                        ctx.set_timer(timer_of(n).1);
                    }
                    timer(time, ctx) => ctx.emit((time, *ctx.key())),
                } -> out;
            }
        };
        stop_after(0..11_500, saving_to(folder.path(), 1).state_memory(TINY).batch_size(50), job).unwrap();
        assert!(on_disk(folder.path()).contains("timers"));
        let last = job(Script::new().records(11_500..12_000).end().source());
        within_deadline(move || last.run_with(saving_to(folder.path(), 1).state_memory(memory))).unwrap();
        assert!(out.take().into_iter().eq(expected.iter().map(|&(time, _, key)| (time, key))));
    }
}

#[test]
fn windows_that_all_end_at_one_time_leave_the_disk_once_each() {
    let job = dataflow! {
        #![checkpointed]
        let sessions = range(0..8000_u64) -> event_time(|n| (n / 4000 * 10) as i64, millis(0)) -> key_by(|n| n % 2000)
            -> #[drop_late] window(session(millis(5))) -> count() -> map(|it| (it.start, it.key, it.value)) -> collect();
    };
    let sessions = within_deadline(move || job.run_with(at(1).state_memory(TINY).batch_size(50))).unwrap().sessions;
    assert!(sorted(sessions).into_iter().eq((0..4000).map(|n| (n as i64 / 2000 * 10, n % 2000, 2))));
}

#[test]
fn partial_matches_wait_on_disk() {
    const SPAN: i64 = 120;
    let mut expected = Vec::new();
    for records in by_key_in_time_order() {
        for (index, &first) in records.iter().enumerate().filter(|(_, n)| *n % 2 == 0) {
            let mut in_span = records[index + 1..].iter().take_while(|&&n| time_of(n) < time_of(first) + SPAN);
            expected.push((first, in_span.find(|&n| n % 5 == 0).copied()));
        }
    }
    let given = in_three_runs(RECORDS, &["pattern", "waiting records"], |numbers, out| {
        dataflow! {
            #![checkpointed]
            let found = numbers -> event_time(|n| time_of(*n), millis(DISORDER)) -> key_by(|n| key_of(*n))
                -> #[drop_late] pattern(millis(SPAN)) {
                    first: n if n % 2 == 0,
                    second: n if n % 5 == 0,
                    found => (*first, Some(*second)),
                    timeout => (first[0], None),
                };
            union(found, found.timeout) -> out;
        }
    });
    assert!(sorted(given) == sorted(expected));
}

/// The last count of each key in each window, which is also the highest.
fn last_counts(results: Vec<Windowed<String, u64>>) -> BTreeMap<(String, i64, i64), u64> {
    let results = results.into_iter().map(|it| ((it.key, it.start, it.end), it.value));
    sorted(results.collect()).into_iter().collect()
}

#[test]
fn the_totals_and_the_ended_steps_of_every_lie_on_disk() {
    let mut expected = BTreeMap::new();
    for n in 0..RECORDS {
        let start = time_of(n) / 200 * 200;
        for end in (start + 50..=start + 200).step_by(50).filter(|&end| end > time_of(n)) {
            *expected.entry((key_of(n), start, end)).or_default() += 1;
        }
    }
    let given = in_three_runs(RECORDS, &["count"], |numbers, out| {
        dataflow! {
            #![checkpointed]
            numbers -> event_time(|n| time_of(*n), millis(100)) -> key_by(|n| key_of(*n))
                -> #[drop_late] #[allowed_lateness(millis(DISORDER))] window(tumbling(millis(200)).every(millis(50))) -> count() -> out;
        }
    });
    assert!(last_counts(given) == expected);
}

#[test]
fn the_ended_panes_of_a_sliding_window_lie_on_disk() {
    // A window of so many panes gives its late results from blocks of them.
    let (size, slide, mut expected) = (360, 20, BTreeMap::new());
    for n in 0..RECORDS / 3 {
        for start in (0..size / slide).map(|back| (time_of(n) / slide - back) * slide) {
            *expected.entry((key_of(n), start, start + size)).or_default() += 1;
        }
    }
    let given = in_three_runs(RECORDS / 3, &["count"], |numbers, out| {
        dataflow! {
            #![checkpointed]
            numbers -> event_time(|n| time_of(*n), millis(100)) -> key_by(|n| key_of(*n))
                -> #[drop_late] #[allowed_lateness(millis(DISORDER))] window(sliding(millis(size), millis(slide)))
                -> count() -> out;
        }
    });
    assert!(last_counts(given) == expected);
}
