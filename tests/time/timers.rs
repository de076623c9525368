//! Timers, the `end` arm, `#[ttl]` and `clear_state`.

use std::collections::{BTreeMap, BTreeSet};

use dataflow::prelude::*;
use dataflow::testing::{Script, TestClock};
use fastrand::Rng;

use crate::common::{at, sorted, within_deadline};
use crate::model::{self, Event, by_key};

/// What an arm saw: its key, which arm it is, its time, and the key's count of records.
type Sighting = (u32, &'static str, i64, u32);

/// The job of the test below, one record at a time.
fn sightings(events: &[Event], delay: i64, ttl: i64) -> Vec<Sighting> {
    // For each key that has state: its count, and when that expires.
    let (mut state, mut timers) = (BTreeMap::<u32, (u32, i64)>::new(), BTreeSet::<(i64, u32)>::new());
    let (mut seen, mut watermark) = (Vec::new(), i64::MIN);
    let steps = events.iter().map(Some).zip(model::watermarks(events, delay)).chain([(None, i64::MAX)]);
    for (event, after) in steps {
        if let Some(&Event { key, time, value, .. }) = event {
            let (count, expires) = state.get(&key).copied().filter(|&(_, expires)| expires > time).unwrap_or((0, time));
            state.insert(key, (count + 1, expires.max(time + ttl)));
            seen.push((key, "record", time, count + 1));
            match value {
                -3 => _ = state.remove(&key),
                ..0 => _ = timers.remove(&(alarm(time, -value), key)),
                _ => _ = timers.insert((alarm(time, value), key)),
            }
        }
        if after > watermark {
            watermark = after;
            while let Some(&(time, key)) = timers.first().filter(|(time, _)| *time <= watermark) {
                timers.pop_first();
                state.retain(|&known, &mut (_, expires)| known != key || expires >= time);
                seen.push((key, "timer", time, state.get(&key).map_or(0, |&(count, _)| count)));
                timers.extend((time % 3 == 0).then_some((time + 4, key)));
            }
            state.retain(|_, &mut (_, expires)| expires > watermark || watermark == i64::MAX);
        }
    }
    seen.extend(state.iter().map(|(&key, &(count, _))| (key, "end", 0, count)));
    by_key(seen, |sighting| sighting.0)
}

/// Rounded, so that timers are often set twice and deletions often find one.
fn alarm(time: i64, value: i64) -> i64 {
    time / 10 * 10 + value * 10
}

#[test]
fn timers_and_expiring_state_agree_with_the_model() {
    within_deadline(|| {
        for seed in 0..60 {
            let mut random = Rng::with_seed(seed);
            let (events, delay, ttl) = (&model::events(&mut random, 200, 6, 30), random.i64(0..10), random.i64(1..60));
            let parallelism = 1 + seed as usize % 3;
            let readers = if random.bool() { parallelism } else { 1 };
            let job = dataflow! {
                let seen = #[parallelism(readers)] range(0..events.len()) -> map(|i| events[i])
                    -> event_time(|e| e.time, millis(delay)) -> key_by(|e| e.key)
                    -> #[state(count: u32 = 0)] #[ttl(millis(ttl))] process {
                        record(e, ctx) => {
                            *count += 1;
                            ctx.emit((e.key, "record", ctx.timestamp(), *count));
                            match e.value {
                                -3 => ctx.clear_state(),
                                ..0 => ctx.delete_timer(alarm(e.time, -e.value)),
                                _ => ctx.set_timer(alarm(e.time, e.value)),
                            }
                        }
                        timer(time, ctx) => {
                            ctx.emit((*ctx.key(), "timer", ctx.timestamp(), *count));
                            if time % 3 == 0 {
                                ctx.set_timer(time + 4);
                            }
                        }
                        end(ctx) => ctx.emit((*ctx.key(), "end", 0, *count)),
                    } -> collect();
            };
            let seen = job.run_with(model::options(&mut random, parallelism)).unwrap().seen;
            assert_eq!(by_key(seen, |sighting| sighting.0), sightings(events, delay, ttl), "seed {seed}");
        }
    });
}

#[test]
fn timers_that_set_timers_for_ever_fail_at_the_end_of_the_input() {
    let job = dataflow! {
        elements([0_i64]) -> event_time(|t| *t, millis(0)) -> key_by(|t| *t) -> process {
            record(time, ctx) => ctx.set_timer(time + secs(1)),
            timer(time, ctx) => { ctx.emit(time); ctx.set_timer(time + secs(1)); }
        } -> discard();
    };
    let error = within_deadline(|| job.run_with(at(1)).unwrap_err());
    assert!(error.to_string().contains("ctx.watermark() < i64::MAX"), "{error}");
}

#[test]
fn wall_timers_fire_as_the_clock_moves_and_see_the_state_of_their_own_time() {
    within_deadline(|| {
        let (script, clock, fired) = (Script::<(char, i64)>::new(), TestClock::new(), Collected::new());
        let (requests, out) = (script.left_open(), fired.clone());
        let job = dataflow! {
            requests -> key_by(|r| r.0) -> #[state(last: Option<i64> = None)] #[ttl(secs(10))] process {
                record((_, delay), ctx) => match delay {
                    0 => last.iter().for_each(|&time| ctx.delete_wall_timer(time)),
                    _ => *last = Some(ctx.set_wall_timer(secs(delay))),
                },
                wall_timer(time, ctx) => ctx.emit((*ctx.key(), time, last.is_some())),
            } -> out;
        };
        let running = job.spawn_with(at(2).clock(&clock));
        script.records([('a', 1), ('b', 2), ('c', 2), ('c', 0), ('d', 5), ('e', 15), ('f', 99)]);
        script.advance(&clock, millis(999)).settle();
        assert_eq!(fired.take(), []);
        script.advance(&clock, millis(1001)).settle();
        assert_eq!(sorted(fired.take()), [('a', 1000, true), ('b', 2000, true)]);
        script.advance(&clock, secs(20)).end();
        running.join().unwrap();
        assert_eq!(sorted(fired.take()), [('d', 5000, true), ('e', 15_000, false)]);
    });
}

#[test]
fn a_wall_timer_fires_by_the_real_clock_while_the_source_is_silent() {
    within_deadline(|| {
        let (script, (sender, receiver)) = (Script::new(), crossbeam_channel::unbounded());
        let keys = script.record(7).left_open();
        let job = dataflow! {
            keys -> key_by(|key| *key) -> process {
                record(_, ctx) => _ = ctx.set_wall_timer(millis(20)),
                wall_timer(_, ctx) => ctx.emit(*ctx.key()),
            } -> to_channel(sender);
        };
        let running = job.spawn_with(at(2));
        assert_eq!(receiver.recv(), Ok(7));
        script.end();
        running.join().unwrap();
    });
}

#[test]
fn a_running_aggregate_without_time_expires_by_the_wall_clock() {
    let (script, clock) = (Script::new(), TestClock::new());
    script.records(['a', 'b']).advance(&clock, secs(9)).record('a').advance(&clock, secs(1)).records(['a', 'b']);
    let letters = script.advance(&clock, secs(10)).record('a').source();
    let job = dataflow! { let counts = letters -> key_by(|c| *c) -> #[ttl(secs(10))] count() -> collect(); };
    let counts = within_deadline(move || job.run_with(at(2).clock(&clock)).unwrap().counts);
    assert_eq!(by_key(counts, |count| count.0), [('a', 1), ('a', 2), ('a', 3), ('a', 1), ('b', 1), ('b', 1)]);
}

#[test]
fn a_few_timers_outlast_thousands_that_are_deleted_around_them() {
    let job = dataflow! {
        let fired = range(0..9000_i64) -> event_time(|n| *n, days(1)) -> key_by(|_| 0) -> process {
            record(n, ctx) => {
                // Half come in the order of their times, and half against it.
                let time = if n % 2 == 0 { n } else { -n };
                ctx.set_timer(time);
                if n % 1001 != 0 {
                    ctx.delete_timer(time);
                }
            }
            timer(time, ctx) => ctx.emit(time),
        } -> collect();
    };
    let fired = within_deadline(|| job.run_with(at(1)).unwrap().fired);
    assert_eq!(fired, [-7007, -5005, -3003, -1001, 0, 2002, 4004, 6006, 8008]);
}
