//! Resuming with other `#[state]` variables, and with a `#[ttl]` added or removed.

use std::path::Path;
use std::sync::{Arc, Mutex};

use dataflow::TestClock;
use dataflow::prelude::*;
use dataflow::testing::{Script, Scripted};
use serde::{Deserialize, Serialize};
use tempfile::tempdir;

use crate::common::{sorted, within_deadline};
use crate::ordeal::{saving_to, stop_after};

type Sale = (char, u64);

/// One run over sales that are keyed by their letter, with these annotations on a `map` to `$result`.
macro_rules! sell {
    ($options:expr, $sales:expr, $(#[$($annotation:tt)*])* |$sale:pat_param| $result:expr) => {{
        let out = Collected::new();
        let sink = out.clone();
        let job = |sales: Scripted<Sale>| dataflow! {
            #![checkpointed]
            sales -> key_by(|sale| sale.0) -> #[name("shop")] $(#[$($annotation)*])* map(|$sale| $result) -> sink;
        };
        stop_after($sales, $options, job).map(|_| out.take())
    }};
}

/// Leaves `visits` and `cents`: 2 and 350 for `a`, and 1 and 5 for `b`.
fn first_version(folder: &Path) {
    let sales = [('a', 100), ('b', 5), ('a', 250)];
    sell!(
        saving_to(folder, 2),
        sales,
        #[state(visits: u32 = 0, cents: u64 = 0)]
        |sale| {
            (*visits, *cents) = (*visits + 1, *cents + sale.1);
        }
    )
    .unwrap();
}

#[test]
fn a_new_variable_starts_at_its_initial_value_and_the_others_may_move() {
    let (folder, bonus) = (tempdir().unwrap(), 7_u64);
    first_version(folder.path());
    for (parallelism, points) in [(3, 8), (1, 9)] {
        let out = sell!(
            saving_to(folder.path(), parallelism),
            [('a', 1), ('b', 1)],
            #[state(cents: u64 = 0, points: u64 = bonus, tags = Vec::new(), visits: u32 = 0)]
            |sale| {
                *points += sale.1;
                tags.push(sale.0);
                (sale.0, *visits, *cents, *points, tags.len() as u64)
            }
        );
        assert_eq!(sorted(out.unwrap()), [('a', 2, 350, points, points - 7), ('b', 1, 5, points, points - 7)]);
    }
}

#[test]
fn a_conversion_is_made_once_however_often_the_job_resumes() {
    let folder = tempdir().unwrap();
    first_version(folder.path());
    for euros in [4.5, 5.5] {
        let out = sell!(
            saving_to(folder.path(), 3),
            [('a', 1), ('c', 0)],
            #[state(visits: u32 = 0, euros: f64 = 0.0)]
            #[migrate(euros = |cents: u64| cents as f64 / 100.0)]
            |sale| {
                *euros += sale.1 as f64;
                (sale.0, *visits, *euros)
            }
        );
        let out = out.unwrap();
        assert!(out.contains(&('a', 2, euros)) && out.contains(&('c', 0, 0.0)), "{out:?}");
    }
}

#[test]
fn one_binary_converts_from_either_of_two_earlier_versions() {
    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    struct Account {
        balance: String,
    }
    let folders = [(); 2].map(|()| tempdir().unwrap());
    first_version(folders[0].path());
    sell!(
        saving_to(folders[1].path(), 1),
        [('a', 0)],
        #[state(euros: f64 = 1.25)]
        |_| *euros
    )
    .unwrap();
    for (folder, balance) in folders.iter().zip(["350 cents", "1.25 euros"]) {
        let out = sell!(
            saving_to(folder.path(), 2),
            [('a', 0)],
            #[state(account: Account = Account::default())]
            #[migrate(account = |cents: u64| Account { balance: format!("{cents} cents") }, drop(visits))]
            #[migrate(account = |euros: f64| Account { balance: format!("{euros} euros") })]
            |_| account.balance.clone()
        );
        assert_eq!(out.unwrap(), [balance]);
    }
}

#[test]
fn a_variable_that_is_gone_and_a_conversion_that_fails_are_refused_and_lose_nothing() {
    let folder = tempdir().unwrap();
    first_version(folder.path());
    let options = || saving_to(folder.path(), 2);
    let refusals = [
        (
            sell!(
                options(),
                [],
                #[state(visits: u32 = 0, total: u64 = 0)]
                |_| ()
            ),
            "its variable `cents` is gone, so those values would be lost",
        ),
        (
            sell!(
                options(),
                [],
                #[state(visits: u32 = 0, len: usize = 0)]
                #[migrate(len = |cents: String| cents.len())]
                |_| ()
            ),
            "its `#[migrate]` cannot read `cents`",
        ),
        (
            sell!(
                options(),
                [],
                #[state(visits: u32 = 0, few: u8 = 0)]
                #[migrate(few = |cents: u64| cents.try_into()?)]
                |_| ()
            ),
            "out of range",
        ),
        (
            sell!(
                options(),
                [],
                #[state(visits: String = String::new(), cents: u64 = 0, new: u8 = 0)]
                |_| ()
            ),
            "does not fit its type",
        ),
    ];
    for (outcome, reason) in refusals {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(reason) && error.contains("saved as `shop`"), "{error}");
    }
    let out = sell!(
        options(),
        [('a', 0)],
        #[state(visits: u32 = 0, cents: u64 = 0)]
        |_| (*visits, *cents)
    );
    assert_eq!(out.unwrap(), [(2, 350)]);
}

#[test]
fn state_that_lies_on_disk_is_upgraded_too() {
    const KEYS: u64 = 20_000;
    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let options = |parallelism| saving_to(folder.path(), parallelism).state_memory(64 << 10);
    let before = |keys: Scripted<u64>| {
        dataflow! {
            #![checkpointed]
            keys -> key_by(|key| *key) -> #[name("table")] #[state(number: u64 = 0)] for_each(|key| *number = 3 * key);
        }
    };
    stop_after(0..KEYS, options(2), before).unwrap();
    let files = std::fs::read_dir(folder.path().join("checkpoint-2")).unwrap();
    assert!(files.map(|file| file.unwrap().path()).any(|path| path.extension().is_some_and(|it| it == "run")));
    let sink = out.clone();
    let after = |keys: Scripted<u64>| {
        dataflow! {
            #![checkpointed]
            keys -> key_by(|key| *key) -> #[name("table")] #[state(one: u8 = 1, text: String = String::new())]
                #[migrate(text = |number: u64| number.to_string())] #[ttl(hours(1))] map(|key| (key, *one, text.clone()))
                -> sink;
        }
    };
    stop_after(0..KEYS, options(3), after).unwrap();
    assert!(sorted(out.take()) == Vec::from_iter((0..KEYS).map(|key| (key, 1, (3 * key).to_string()))));
}

/// A job with each kind of store that takes a `#[ttl]`, over letters and their times. Its results say what each
/// remembers of a letter. `$head` are the stages before its `key_by`.
macro_rules! remembering {
    ($letters:ident, $out:ident, [$($head:tt)*], $(#[$($ttl:tt)*])?) => {
        dataflow! {
            #![checkpointed]
            let keyed = $letters $($head)* -> key_by(|letter| letter.0);
            let rows = keyed -> filter(|letter| letter.0.is_lowercase() && letter.1 % 2 == 0);
            let probes = keyed -> filter(|letter| letter.1 % 2 == 1);
            let seen = keyed -> $(#[$($ttl)*])? #[state(is_seen: bool = false)] filter(|_| std::mem::replace(is_seen, true));
            let counts = keyed -> $(#[$($ttl)*])? count();
            let firsts = keyed -> $(#[$($ttl)*])? dedup();
            let best = keyed -> $(#[$($ttl)*])? top_changes(1, |letter| letter.1);
            let pairs = connect(probes, rows) -> $(#[$($ttl)*])? join();
            let latest = connect(probes, rows) -> $(#[$($ttl)*])? with_latest();
            union(
                seen -> map(|letter| (letter.0, "state")),
                counts -> filter_map(|(letter, count)| (count > 1).then_some((letter, "count"))),
                firsts -> map(|letter| (letter.0, "new")),
                best -> filter_map(|change| change.displaced.map(|letter| (letter.0, "top_changes"))),
                pairs -> map(|(letter, _)| (letter.0, "join")),
                latest -> filter_map(|(letter, row)| row.map(|_| (letter.0, "with_latest"))),
            ) -> $out;
        }
    };
}

type Letters = Scripted<(char, i64)>;
type Memories = Collected<(char, &'static str)>;
type Remembering = fn(Letters, Memories) -> Job<'static>;

/// Runs `job` at each of the times, with the letter for that time. Gives the letters that all its stores remembered.
fn remembered(job: Remembering, folder: &Path, clock: &TestClock, steps: &[(char, i64)]) -> String {
    let (script, out, clock, steps) = (Script::new(), Collected::new(), clock.clone(), steps.to_vec());
    let running = job(script.left_open(), out.clone()).spawn_with(saving_to(folder, 1 + steps.len()).clock(&clock));
    within_deadline(move || {
        script.settle();
        let mut letters = String::new();
        for (letter, time) in steps {
            script.advance(&clock, millis(time - clock.now())).record((letter, time)).settle();
            let stores = sorted(out.take().into_iter().map(|(_, store)| store).collect());
            if stores != ["new"] {
                assert_eq!(stores, ["count", "join", "state", "top_changes", "with_latest"], "{letter} at {time}");
                letters.push(letter);
            }
        }
        running.stop();
        running.join().unwrap();
        letters
    })
}

#[test]
fn a_new_ttl_counts_from_the_resume_and_a_removed_one_keeps_everything() {
    let lasting: Remembering = |letters, out| remembering!(letters, out, [],);
    let expiring: Remembering = |letters, out| remembering!(letters, out, [], #[ttl(millis(100))]);
    let (folder, clock) = (tempdir().unwrap(), TestClock::new());
    assert_eq!(remembered(lasting, folder.path(), &clock, &[('a', 10), ('b', 20)]), "");
    clock.advance(millis(5000 - clock.now()));
    assert_eq!(remembered(expiring, folder.path(), &clock, &[('a', 5099), ('b', 5101), ('c', 5110)]), "a");
    assert_eq!(remembered(lasting, folder.path(), &clock, &[('c', 9001)]), "c");
}

#[test]
fn on_a_timed_stream_a_new_ttl_counts_from_the_latest_record_though_the_watermark_is_far_behind() {
    let lasting: Remembering = |letters, out| remembering!(letters, out, [-> event_time(|it| it.1, hours(1))],);
    let expiring: Remembering =
        |letters, out| remembering!(letters, out, [-> event_time(|it| it.1, hours(1))], #[ttl(millis(100))]);
    let (folder, clock) = (tempdir().unwrap(), TestClock::new());
    assert_eq!(remembered(lasting, folder.path(), &clock, &[('b', 1000), ('a', 1002)]), "");
    assert_eq!(remembered(expiring, folder.path(), &clock, &[('a', 1101), ('b', 1103), ('c', 1110)]), "a");
    assert_eq!(remembered(lasting, folder.path(), &clock, &[('c', 9_000_001)]), "c");
}

#[test]
fn a_new_ttl_at_the_end_of_a_timed_pipeline_goes_by_the_stream_too() {
    let (folder, seen) = (tempdir().unwrap(), Arc::new(Mutex::new(Vec::new())));
    macro_rules! run {
        ($times:expr, $(#[$($ttl:tt)*])?) => {{
            let seen = Arc::clone(&seen);
            let job = |times: Scripted<i64>| dataflow! {
                #![checkpointed]
                times -> event_time(|time| *time, secs(1)) -> key_by(|_| 0) -> #[state(count: u32 = 0)] $(#[$($ttl)*])? for_each(|_| {
                    *count += 1;
                    seen.lock().unwrap().push(*count);
                });
            };
            stop_after($times, saving_to(folder.path(), 1), job).unwrap();
        }};
    }
    run!([10, 20],);
    run!([121], #[ttl(millis(100))]);
    assert_eq!(*seen.lock().unwrap(), [1, 2, 1]);
}

#[test]
fn a_refusal_names_only_the_store_that_has_changed() {
    let folder = tempdir().unwrap();
    let windowed = |size: i64, times: Scripted<i64>| {
        dataflow! {
            #![checkpointed]
            let keyed = times -> event_time(|time| *time, secs(1)) -> key_by(|_| 0);
            keyed -> #[drop_late] window(tumbling(millis(size))) -> count() -> discard();
        }
    };
    stop_after([1], saving_to(folder.path(), 1), |times| windowed(10, times)).unwrap();
    let error = stop_after([], saving_to(folder.path(), 1), |times| windowed(20, times)).unwrap_err().to_string();
    assert!(error.contains("and is now `count in windows of 20 ms") && !error.contains("timers"), "{error}");

    let folder = tempdir().unwrap();
    let with_timers = |sales: Scripted<Sale>| {
        dataflow! {
            #![checkpointed]
            sales -> key_by(|sale| sale.0) -> #[name("shop")] #[state(visits: u32 = 0)] process {
                record(_, ctx) => _ = ctx.set_wall_timer(hours(1)),
                wall_timer(_, ctx) => ctx.emit(()),
            } -> discard();
        }
    };
    stop_after([('a', 0)], saving_to(folder.path(), 1), with_timers).unwrap();
    let error = sell!(
        saving_to(folder.path(), 1),
        [],
        #[state(visits: u32 = 0)]
        |_| ()
    )
    .unwrap_err()
    .to_string();
    assert!(error.contains("it had `wall_timers`, and no longer keeps any"), "{error}");
}
