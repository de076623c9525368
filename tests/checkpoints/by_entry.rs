//! `ListState` and `MapState`, against the standard collections.

use std::collections::{BTreeMap, HashMap, VecDeque};

use dataflow::Saved;
use dataflow::prelude::*;
use dataflow::testing::Scripted;
use tempfile::tempdir;

use crate::common::{at, sorted};
use crate::disk::{TINY, scramble};
use crate::ordeal::{Fuse, ordeal, saving_to, stop_after};
use crate::spilling::in_three_runs;

const RECORDS: u64 = 4500;

/// Half of the records have the first key.
fn key_of(n: u64) -> String {
    format!("key {}", (scramble(n) % 12).saturating_sub(5))
}

fn word_of(n: u64) -> String {
    format!("word {}", scramble(n + 3) / 32 % 900)
}

/// What a record does to the list and the map of its key, and what it sees. `$sum` adds up both.
macro_rules! step {
    ($n:ident, $list:ident.$push:ident / $pop:ident, $map:ident, $count:expr, $sum:expr) => {{
        let seen = match scramble($n + 1) / 8 % 16 {
            _ if $n % 700 == 699 => {
                $map.retain(|word, count| word.ends_with('7') || *count > 1);
                Some($sum)
            }
            0 => $list.$pop(),
            1 => $list.pop_front(),
            2 => $list.get($n as usize % 300).copied(),
            3 => $list.get_mut($n as usize % 50).map(|item| std::mem::replace(item, $n)),
            4 => $map.remove(word_of($n).as_str()),
            5 => $map.insert(word_of($n), $n),
            6 => $map.get(&word_of($n)).copied(),
            _ => {
                $list.$push($n);
                *$count += 1;
                None
            }
        };
        ($n, seen, $list.len() + 10_000 * $map.len())
    }};
}

fn sum(items: impl Iterator<Item = u64>, entries: impl Iterator<Item = (String, u64)>) -> u64 {
    let items: u64 = items.zip(1..).map(|(item, place)| item * place).sum();
    items + entries.map(|(word, count)| word.len() as u64 * count).sum::<u64>()
}

fn step(n: u64, list: &mut ListState<u64>, map: &mut MapState<String, u64>) -> (u64, Option<u64>, usize) {
    step!(n, list.push / pop, map, map.get_or_insert_with(word_of(n), || 0), sum(list.iter(), map.iter()))
}

#[test]
fn lists_and_maps_agree_with_the_standard_ones() {
    let (mut keys, mut expected) = (HashMap::<String, (VecDeque<u64>, HashMap<String, u64>)>::new(), Vec::new());
    for n in 0..RECORDS {
        let (list, map) = keys.entry(key_of(n)).or_default();
        expected.push(step!(
            n,
            list.push_back / pop_back,
            map,
            map.entry(word_of(n)).or_default(),
            sum(list.iter().copied(), map.clone().into_iter())
        ));
        if n % 400 == 0 && key_of(n) != "key 0" {
            keys.remove(&key_of(n));
        }
    }
    expected.extend(keys.into_values().map(|(list, map)| (u64::MAX, Some(sum(list.into_iter(), map.into_iter())), 0)));
    let expected = sorted(expected);

    stages! {
        fn steps(self) {
            self -> key_by(|n| key_of(*n)) -> #[state(list: ListState<u64>, map: MapState<String, u64>)] process {
                record(n, ctx) => {
                    ctx.emit(step(n, list, map));
                    if n % 400 == 0 && key_of(n) != "key 0" {
                        ctx.clear_state();
                    }
                }
                end(ctx) => ctx.emit((u64::MAX, Some(sum(list.drain(), map.drain())), list.len() + map.len())),
            }
        }
    }
    let given = in_three_runs(RECORDS, &["entries(list)", "entries(map)"], |numbers, out| {
        dataflow! { #![checkpointed] numbers -> use steps() -> out; }
    });
    assert!(sorted(given) == expected);
    let job = |fuse: Fuse| {
        dataflow! { #![checkpointed] let given = range(0..RECORDS) -> try_map(|n| fuse.pass(n)) -> use steps() -> collect(); }
    };
    assert!(sorted(ordeal(1, RECORDS as i64, job).given) == expected);
}

/// How many values the latest checkpoint has of the entries of the operator `kept`.
fn saved_entries(folder: &std::path::Path) -> usize {
    let mut lines = Vec::new();
    Saved::open(folder).unwrap().write_json_lines("kept", &mut lines).unwrap();
    String::from_utf8(lines).unwrap().lines().filter(|line| line.starts_with(r#"{"holds":"entries("#)).count()
}

#[test]
fn a_ttl_drops_a_keys_entries_with_its_other_state() {
    const TTL: u64 = 300;
    // Each key has bursts of records. The watermark ends some of its silences, and its next record ends the others.
    let key_of = |n: u64| scramble(n / 60) / 4 % 7;
    let (mut keys, mut expected) = (BTreeMap::<u64, (u64, usize)>::new(), Vec::new());
    for n in 0..3000 {
        let (last, len) = keys.entry(key_of(n)).or_default();
        (*last, *len) = (n, if *last + TTL <= n { 1 } else { *len + 1 });
        expected.push((n, *len, *len, *len));
    }

    let (folder, out) = (tempdir().unwrap(), Collected::new());
    let job = |numbers: Scripted<u64>| {
        let out = out.clone();
        dataflow! {
            #![checkpointed]
            numbers -> event_time(|n| *n as i64, millis(100)) -> key_by(|n| key_of(*n)) -> #[name("kept")] #[ttl(millis(300))]
                #[state(list: ListState<u64>, count: usize = 0, set: MapState<u64, ()>)] map(|n| {
                    *count += 1;
                    list.push(n);
                    set.insert(*count as u64, ());
                    (n, *count, list.len(), set.len())
                }) -> out;
        }
    };
    for (records, parallelism) in [(0..1500, 3), (1500..3000, 2)] {
        stop_after(records, saving_to(folder.path(), parallelism).state_memory(TINY).batch_size(50), job).unwrap();
    }
    assert!(sorted(out.take()) == expected);
    assert!(saved_entries(folder.path()) >= 2 * keys[&key_of(2999)].1);
    stop_after([10_000], saving_to(folder.path(), 1).state_memory(TINY), job).unwrap();
    assert_eq!(saved_entries(folder.path()), 2);
}

/// No expiry can be later than this time, so each record finds its key's state expired.
#[test]
fn a_ttl_drops_the_entries_at_the_last_time_too() {
    let job = dataflow! {
        let seen = elements([i64::MAX; 3]) -> event_time(|time| *time, secs(1)) -> key_by(|_| 0_u8)
            -> #[ttl(secs(1))] #[state(set: MapState<i64, ()>, count: usize = 0)] map(|time| {
                *count += 1;
                (*count, set.insert(time, ()), set.len())
            }) -> collect();
    };
    assert_eq!(job.run_with(at(1)).unwrap().seen, [(1, None, 1); 3]);
}

#[test]
fn a_timer_sees_the_entries_of_its_key_until_they_expire() {
    let job = dataflow! {
        let seen = elements([0, 1, 2, 500]) -> event_time(|n| *n, secs(1)) -> key_by(|n| *n < 500)
            -> #[ttl(millis(50))] #[state(list: dataflow::ListState<i64>)] process {
                record(n, ctx) => {
                    list.push(n);
                    ctx.set_timer(if n == 2 { 100 } else { n + 10 });
                }
                timer(time, ctx) => ctx.emit((time, list.iter().rev().collect::<Vec<_>>())),
            } -> collect();
    };
    let expected = [(10, vec![2, 1, 0]), (11, vec![2, 1, 0]), (100, vec![]), (510, vec![500])];
    assert_eq!(sorted(job.run_with(at(2)).unwrap().seen), expected);
}

#[test]
fn such_a_variable_can_be_added_and_dropped_but_not_lost() {
    let folder = tempdir().unwrap();
    macro_rules! run {
        ($($stage:tt)*) => {{
            let out = Collected::<usize>::new();
            let sink = out.clone();
            let outcome = stop_after(0..1000_u64, saving_to(folder.path(), 2).state_memory(TINY), |numbers| dataflow! {
                #![checkpointed]
                numbers -> key_by(|n| n % 2) -> #[name("kept")] $($stage)* -> sink;
            });
            outcome.map(|_| out.take().into_iter().max().unwrap()).map_err(|error| error.to_string())
        }};
    }
    assert_eq!(
        run!(
            #[state(old: Vec<u64> = Vec::new())]
            map(|n| {
                old.push(n);
                old.len()
            })
        ),
        Ok(500)
    );
    let moved = run!(
        #[state(old: Vec<u64> = Vec::new(), list: ListState<u64>)]
        map(|n| {
            list.extend(old.drain(..).chain([n]));
            list.len()
        })
    );
    assert_eq!((moved, saved_entries(folder.path())), (Ok(1000), 2000));
    let error = run!(
        #[state(old: Vec<u64> = Vec::new(), list: MapState<u64, u64>)]
        map(|_| list.len())
    )
    .unwrap_err();
    assert!(error.contains("it was `entries(list) of a list`"), "{error}");
    let dropped = run!(
        #[state(old: Vec<u64> = Vec::new())]
        #[migrate(drop(list))]
        map(|_| old.len())
    );
    assert_eq!((dropped, saved_entries(folder.path())), (Ok(0), 0));
}
