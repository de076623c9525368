//! Operators, aggregates, assigners and triggers from another crate, through stops, failures and changes of
//! parallelism, against plain loops.

use std::collections::{BTreeMap, BTreeSet};

use dataflow::Cause;
use dataflow::operator::{Checkpointed, Context, KeyedState, Operator, Record, Stores, TimeRange, WindowAssigner};
use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use dataflow_test_library::extensions::{Distinct, Early, Full, Growing, Squares, sorted_by_time, zip};

use crate::common::{at, sorted, within_deadline};
use crate::events::{Event, event, plain};
use crate::ordeal::{Fuse, ordeal, saving_to, stop_after};

const RECORDS: i64 = 2000;

stages! {
    /// No event is late.
    fn keyed(fuse: Fuse) {
        range(0..RECORDS) -> map(event) -> event_time(|e| e.time, millis(60)) -> try_map(|e| fuse.pass(e))
            -> key_by(|e| e.key)
    }
}

/// The events of each key and window, as they came.
fn grouped<W: IntoIterator<Item = (i64, i64)>>(windows: impl Fn(i64) -> W) -> BTreeMap<(u32, i64, i64), Vec<Event>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for e in (0..RECORDS).map(event) {
        windows(e.time).into_iter().for_each(|(start, end)| groups.entry((e.key, start, end)).or_default().push(e));
    }
    groups
}

fn tumbling(size: i64) -> impl Fn(i64) -> [(i64, i64); 1] {
    move |time| [(time - time.rem_euclid(size), time - time.rem_euclid(size) + size)]
}

fn by_key<T>(mut items: Vec<T>, key: impl Fn(&T) -> u32) -> Vec<T> {
    items.sort_by_key(key);
    items
}

#[test]
fn an_operator_keeps_its_state_and_its_timers_and_sets_late_records_aside() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let in_order = elements((0..RECORDS).map(event).collect::<Vec<_>>()) -> event_time(|e| e.time, millis(20))
                -> try_map(|e| fuse.pass(e)) -> key_by(|e| e.key) -> #[side(late)] transform(sorted_by_time());
            let given = in_order -> map(|e, ctx| (e, ctx.timestamp())) -> collect();
            let late = in_order.late -> collect();
        }
    };
    let (mut latest, mut punctual, mut late) = (i64::MIN + 21, Vec::new(), Vec::new());
    for e in (0..RECORDS).map(event) {
        if e.time <= latest - 21 {
            late.push(e)
        } else {
            punctual.push((e, e.time))
        }
        latest = latest.max(e.time);
    }
    punctual.sort_by_key(|(e, _)| (e.key, e.time));
    let out = ordeal(1, RECORDS, job);
    assert_eq!(by_key(out.given, |(e, _)| e.key), punctual);
    assert!(!late.is_empty() && sorted(out.late) == late);
}

#[test]
fn an_operator_takes_two_inputs_and_acts_at_the_end() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let left = range(0..RECORDS) -> try_map(|n| fuse.pass(n)) -> key_by(|n| n % 7);
            let right = elements((0..RECORDS - 9).map(|n| n.to_string()).collect::<Vec<_>>())
                -> #[parallelism(1)] map(|text| text.as_str()) -> key_by(|text| text.parse::<i64>().unwrap() % 7);
            let pairs = connect(left -> filter(|_| true), right) -> transform(zip()) -> collect();
        }
    };
    let pairs = ordeal(2, RECORDS, job).pairs;
    let (lefts, rights): (Vec<i64>, Vec<i64>) = (
        pairs.iter().filter_map(|pair| pair.0).collect(),
        pairs.iter().filter_map(|pair| Some(pair.1.as_ref()?.parse().unwrap())).collect(),
    );
    assert!(sorted(lefts).into_iter().eq(0..RECORDS) && sorted(rights).into_iter().eq(0..RECORDS - 9));
    assert_eq!(pairs.len() as i64, RECORDS);
}

#[test]
fn an_aggregate_runs_on_a_keyed_stream_and_in_every_window() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let keyed = use keyed(fuse);
            let running = keyed -> aggregate(Distinct(|e: &Event| e.time / 16)) -> collect();
            let whole = keyed -> window(until_end()) -> aggregate(Distinct(|e: &Event| e.time / 16)) -> collect();
            let counted = keyed -> window(sliding_count(20, 2)) -> aggregate(Distinct(|e: &Event| e.time / 16)) -> collect();
            let slid = keyed -> #[drop_late] window(sliding(millis(200), millis(50)))
                -> aggregate(Distinct(|e: &Event| e.time / 16)) -> map(plain) -> collect();
            let sessions = keyed -> #[drop_late] window(session(days(1))) -> aggregate(Distinct(|e: &Event| e.time / 16))
                -> map(|w| (w.key, w.value)) -> collect();
        }
    };
    let distinct = |events: &[Event]| events.iter().map(|e| e.time / 16).collect::<BTreeSet<_>>().len();
    let (mut running, mut whole, mut counted) = (Vec::new(), Vec::new(), Vec::new());
    for ((key, ..), all) in grouped(|_| [(0, 0)]) {
        running.extend((1..=all.len()).map(|len| (key, distinct(&all[..len]))));
        let ends = (1..=all.len()).filter(|&end| end % 2 == 0 || end == all.len());
        counted.extend(ends.map(|end| (key, distinct(&all[end.saturating_sub(20)..end]))));
        whole.push((key, distinct(&all)));
    }
    let slid = grouped(|time| (0..4).map(move |back| time - time.rem_euclid(50) - 50 * back).map(|it| (it, it + 200)));
    let slid = slid.into_iter().map(|((key, start, end), all)| (key, start, end, distinct(&all)));

    let out = ordeal(3, RECORDS, job);
    assert_eq!((by_key(out.running, |it| it.0), by_key(out.counted, |it| it.0)), (running, counted));
    assert_eq!((sorted(out.whole), sorted(out.sessions)), (whole.clone(), whole));
    assert_eq!(sorted(out.slid), slid.collect::<Vec<_>>());
}

#[test]
fn an_assigner_chooses_windows_that_overlap_or_leave_gaps() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let keyed = use keyed(fuse);
            let growing = keyed -> #[drop_late] window(assigned_by(Growing { size: 300, step: 100 })) -> to_vec()
                -> map(plain) -> collect();
            let squares = keyed -> #[drop_late] window(assigned_by(Squares)) -> to_vec() -> map(plain) -> collect();
        }
    };
    let rows = |groups: BTreeMap<(u32, i64, i64), Vec<Event>>| {
        Vec::from_iter(groups.into_iter().map(|((a, b, c), d)| (a, b, c, d)))
    };
    let growing = grouped(|time| {
        let [(start, _)] = tumbling(300)(time);
        [100, 200, 300].into_iter().map(move |len| (start, start + len)).filter(move |&(_, end)| time < end)
    });
    let squares = grouped(|time| (0..99).map(|n| (n * n, (n + 1) * (n + 1))).find(|it| (it.0..it.1).contains(&time)));
    let out = ordeal(4, RECORDS, job);
    assert_eq!((sorted(out.growing), sorted(out.squares)), (rows(growing), rows(squares)));
}

#[test]
fn a_trigger_keeps_its_state_in_time_windows_sessions_and_the_whole_input() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let keyed = use keyed(fuse);
            let timed = keyed -> #[drop_late] window(tumbling(millis(500)).trigger(Full(9, |e: &Event| e.value))) -> to_vec()
                -> map(|w| w.value) -> collect();
            let whole = keyed -> window(until_end().trigger(Full(9, |e: &Event| e.value))) -> to_vec()
                -> map(|(_, all)| all) -> collect();
            let sessions = keyed -> #[drop_late] window(session(days(1)).trigger(Full(9, |e: &Event| e.value))) -> to_vec()
                -> map(|w| w.value) -> collect();
        }
    };
    let cut = |groups: BTreeMap<_, Vec<Event>>| {
        let mut runs = Vec::new();
        for all in groups.into_values() {
            let mut weight = 0;
            let is_full = |e: &Event| {
                let is_full = weight + e.value >= 9;
                weight = if is_full { 0 } else { weight + e.value };
                is_full
            };
            runs.extend(all.split_inclusive(is_full).map(<[_]>::to_vec));
        }
        sorted(runs)
    };
    let out = ordeal(5, RECORDS, job);
    assert_eq!(sorted(out.timed), cut(grouped(tumbling(500))));
    assert_eq!([sorted(out.whole), sorted(out.sessions)], [(); 2].map(|()| cut(grouped(|_| [(0, 0)]))));
}

#[test]
fn a_triggers_timers_survive_a_restart() {
    let job = |fuse: Fuse| {
        dataflow! {
            #![checkpointed]
            let early = elements(0..RECORDS) -> event_time(|n| *n, millis(0)) -> try_map(|n| fuse.pass(n))
                -> key_by(|n| (n / 10) as u32 % 3) -> #[drop_late] window(tumbling(millis(400)).trigger(Early(150))) -> count()
                -> map(plain) -> collect();
        }
    };
    // A timer at 150 fires after the record at 151, which moves the watermark to 150.
    let mut early = Vec::new();
    for (key, start) in (0..3).flat_map(|key| (0..RECORDS).step_by(400).map(move |start| (key, start))) {
        let count = |len| (start..start + len).filter(|n| (n / 10) as u32 % 3 == key).count() as u64;
        early.extend([152, 302, 400].map(|len| (key, start, start + 400, count(len))));
    }
    assert_eq!(by_key(ordeal(6, RECORDS, job).early, |it| it.0), early);
}

#[test]
fn a_trigger_fires_between_the_ends_of_windows_however_far_the_watermark_jumps() {
    let job = dataflow! {
        let keyed = elements([0, 25, 12, 100]) -> event_time(|n| *n, days(1)) -> key_by(|_| 0);
        let timed = keyed -> #[drop_late] #[allowed_lateness(millis(5))] window(tumbling(millis(30)).trigger(Early(20)))
            -> count() -> map(|w| (w.start, w.value)) -> collect();
        let sessions = keyed -> #[drop_late] window(session(millis(15)).trigger(Early(10))) -> count()
            -> map(|w| (w.start, w.end, w.value)) -> collect();
    };
    let out = within_deadline(|| job.run_with(at(2)).unwrap());
    assert_eq!(out.timed, [(0, 3), (0, 3), (90, 1), (90, 1)]);
    // The record at 12 joins two sessions, and the earlier of their timers stays.
    assert_eq!(out.sessions, [[(0, 40, 3); 4].as_slice(), &[(100, 115, 1); 2]].concat());
}

/// Does one wrong thing, by its number.
struct Faulty(u8, KeyedState<u8, u8>);

impl Operator<u8, u8> for Faulty {
    type Out = ();

    fn on_record(&mut self, record: impl Record<u8, u8>, ctx: &mut impl Context<u8, ()>) -> Result<(), Cause> {
        match self.0 {
            0 => return Err("no such account".into()),
            1 => _ = record.time(),
            2 => ctx.set_timer(record.key(), 0),
            _ => _ = self.1.insert(record.key(), 1),
        }
        Ok(())
    }

    fn is_late(&mut self, _: &impl Record<u8, u8>, _: i64) -> bool {
        self.0 == 3
    }
}

impl Checkpointed for Faulty {
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add(if self.0 == 6 { "new" } else { "old" }, &mut self.1)?;
        if self.0 == 4 { stores.add("old", &mut self.1) } else { Ok(()) }
    }
}

#[test]
fn an_operators_mistakes_fail_the_job_by_its_name() {
    let folder = tempfile::tempdir().unwrap();
    let run = |fault| {
        let job = |numbers: Scripted<u8>| {
            dataflow! {
                #![checkpointed]
                numbers -> key_by(|n| *n) -> transform(Faulty(fault, KeyedState::new())) -> discard();
            }
        };
        stop_after([1], saving_to(folder.path(), 1), job)
    };
    let untimed = "this stream is not timed";
    for (fault, cause) in (0..).zip(["no such account", untimed, untimed, "`#[drop_late]`", "two stores as `old`"]) {
        let error = run(fault).unwrap_err();
        assert!(error.operator() == Some("transform") && error.to_string().contains(cause), "{error}");
    }
    run(5).unwrap();
    assert!(run(6).unwrap_err().to_string().contains("it was `state(old)`, and is now `state(new)`"));
}

#[test]
fn an_assigners_mistakes_and_new_settings_are_refused() {
    struct Astray;
    impl WindowAssigner<i64> for Astray {
        fn assign(&self, _: &i64, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
            windows.push(TimeRange::new(time + 1, time + 5));
            Ok(())
        }
    }
    let job = dataflow! {
        range(3..4_i64) -> event_time(|n| *n, secs(0)) -> #[drop_late] window_all(assigned_by(Astray)) -> count() -> discard();
    };
    assert!(job.run().unwrap_err().to_string().contains("a record of time 3 in the window 4..8"));

    let folder = tempfile::tempdir().unwrap();
    let run = |step| {
        let job = |times: Scripted<i64>| {
            dataflow! {
                #![checkpointed]
                times -> event_time(|n| *n, secs(0)) -> #[drop_late] window_all(assigned_by(Growing { size: 40, step }))
                    -> count() -> discard();
            }
        };
        stop_after([1], saving_to(folder.path(), 1), job)
    };
    run(10).unwrap();
    assert!(run(20).unwrap_err().to_string().contains("is now `count in windows that grow by 20 ms to 40 ms"));
}

#[test]
fn a_trigger_on_the_whole_input_fires_by_its_timer_and_may_not_go_back_in_time() {
    use dataflow::operator::{Action, Trigger, TriggerContext};
    struct Repeating(i64);
    impl Trigger<&str> for Repeating {
        type State = ();

        fn on_record(&self, _: &&str, (): &mut (), ctx: &mut TriggerContext) -> Action {
            ctx.set_timer(ctx.timer().unwrap_or(ctx.time() + 10));
            Action::Continue
        }

        fn on_timer(&self, (): &mut (), ctx: &mut TriggerContext) -> Action {
            ctx.set_timer(ctx.time() + self.0);
            Action::Fire
        }
    }
    let run = |every| {
        let script = Script::new();
        let words = script.records(["a", "b"]).watermark(25).record("c").source();
        let job = dataflow! {
            let counts = words -> event_time(|_| 0, days(1)) -> window_all(until_end().trigger(Repeating(every))) -> count()
                -> map(|count, ctx| (ctx.timestamp(), count)) -> collect();
        };
        within_deadline(|| job.run_with(at(1))).map(|out| out.counts)
    };
    // The end of the input fires the timer that waits, but not the next.
    assert_eq!(run(10).unwrap(), [(10, 2), (20, 2), (30, 3), (26, 3)]);
    assert!(run(0).unwrap_err().to_string().contains("the next must be later"));
}
