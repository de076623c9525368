//! Each kind of state at two sizes. Record `n` has the time `n` and a random key, so the watermark moves after every one.
//!
//! The plain loops rely on that order. They look at a key only when its next record comes, so they give no result on
//! time and free no key: they are a floor, not a rival.

use std::collections::VecDeque;

use dataflow::prelude::*;
use foldhash::HashMap;

use crate::digest::{Digest, Total, digested};

#[derive(Clone, Copy)]
pub struct Input {
    pub records: u64,
    keys: u64,
    /// The length of a window, a gap, a timeout or an interval.
    span: i64,
}

type Build = for<'a> fn(&'a Input, &'a Total) -> Job<'a>;
type Plain = fn(&Input) -> Digest;

const SLIDE: i64 = 5_000;

pub fn all() -> Vec<(String, Input, Build, Plain)> {
    let mut all: Vec<(String, Input, Build, Plain)> = Vec::new();
    for overlap in [6, 600] {
        let input = Input { records: 20_000_000, keys: 100, span: overlap * SLIDE };
        all.push((format!("sliding, size/slide {overlap}"), input, sliding_counts, plain_sliding_counts));
    }
    // No window ends before the input does, so every watermark finds nothing due.
    for keys in [1_000, 5_000_000] {
        let input = Input { records: 10_000_000, keys, span: 20_000_000 };
        all.push((format!("nothing due, {keys} keys"), input, tumbling_counts, plain_tumbling_counts));
    }
    let kinds: [(&str, Build, Plain); 5] = [
        ("sessions", sessions, |input| sessions_of(input.all(), input.span)),
        ("timers", timeouts, plain_timeouts),
        ("interval join", interval_pairs, plain_interval_pairs),
        ("window join", window_pairs, plain_window_pairs),
        ("ttl", expiring_counts, plain_expiring_counts),
    ];
    for (name, job, plain) in kinds {
        // A key's records are one span apart on average, so the live state grows with the keys.
        for keys in [10_000, 100_000] {
            let input = Input { records: 30 * keys, keys, span: keys as i64 };
            all.push((format!("{name}, {keys} keys"), input, job, plain));
        }
    }
    all
}

impl Input {
    /// The key and the time of record `n`.
    #[inline]
    fn record(&self, n: u64) -> (u64, i64) {
        let mixed = n.wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let mixed = (mixed ^ (mixed >> 29)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        (((mixed >> 32) * self.keys) >> 32, n as i64)
    }

    fn all(&self) -> impl Iterator<Item = (u64, i64)> {
        (0..self.records).map(|n| self.record(n))
    }
}

/// A job whose stages take the input, timed and keyed.
macro_rules! keyed {
    ($input:ident, $total:ident, $($stages:tt)*) => {
        digested! { $total,
            range(0..$input.records) -> map(|n| $input.record(n)) -> event_time(|r| r.1, millis(0)) -> key_by(|r| r.0)
                -> $($stages)*
        }
    };
}

/// A job that joins the even records with the odd ones.
macro_rules! joined {
    ($input:ident, $total:ident, $($join:tt)*) => {
        digested! { $total,
            let sides = range(0..$input.records) -> map(|n| $input.record(n)) -> event_time(|r| r.1, millis(0)) -> split {
                r if r.1 % 2 == 0 => even,
                _ => odd,
            };
            connect(sides.even -> key_by(|r| r.0), sides.odd -> key_by(|r| r.0)) -> #[drop_late] $($join)*
                -> map(|(even, odd)| (even.1, odd.1))
        }
    };
}

fn sliding_counts<'a>(input: &'a Input, total: &'a Total) -> Job<'a> {
    keyed! { input, total,
        #[drop_late] window(sliding(millis(input.span), millis(SLIDE))) -> count() -> map(|w| (w.key, w.end, w.value))
    }
}

fn plain_sliding_counts(input: &Input) -> Digest {
    let (mut digest, mut records) = (Digest::default(), input.all());
    let (mut panes, mut totals) = (VecDeque::new(), HashMap::<u64, u64>::default());
    for end in (SLIDE..input.records as i64 + input.span).step_by(SLIDE as usize) {
        let mut pane = HashMap::<u64, u64>::default();
        records.by_ref().take(SLIDE as usize).for_each(|(key, _)| *pane.entry(key).or_default() += 1);
        pane.iter().for_each(|(&key, count)| *totals.entry(key).or_default() += count);
        panes.push_back(pane);
        if panes.len() as i64 > input.span / SLIDE {
            panes.pop_front().into_iter().flatten().for_each(|(key, count)| *totals.entry(key).or_default() -= count);
        }
        totals.iter().filter(|(_, count)| **count > 0).for_each(|(&key, &count)| digest.add((key, end, count)));
    }
    digest
}

fn tumbling_counts<'a>(input: &'a Input, total: &'a Total) -> Job<'a> {
    keyed! { input, total, #[drop_late] window(tumbling(millis(input.span))) -> count() -> map(|w| (w.key, w.value)) }
}

fn plain_tumbling_counts(input: &Input) -> Digest {
    let mut counts = HashMap::<u64, u64>::default();
    input.all().for_each(|(key, _)| *counts.entry(key).or_default() += 1);
    counts.into_iter().collect()
}

fn sessions<'a>(input: &'a Input, total: &'a Total) -> Job<'a> {
    keyed! { input, total,
        #[drop_late] window(session(millis(input.span))) -> count() -> map(|w| (w.key, w.start, w.end, w.value))
    }
}

/// The key, bounds and count of each session of records that are in the order of their times.
pub fn sessions_of(records: impl Iterator<Item = (u64, i64)>, gap: i64) -> Digest {
    let (mut digest, mut open) = (Digest::default(), HashMap::<u64, (i64, i64, u64)>::default());
    for (key, time) in records {
        let (start, end, count) = open.entry(key).or_insert((time, time, 0));
        if time > *end {
            digest.add((key, *start, *end, *count));
            (*start, *count) = (time, 0);
        }
        (*end, *count) = (time + gap, *count + 1);
    }
    open.into_iter().for_each(|(key, (start, end, count))| digest.add((key, start, end, count)));
    digest
}

/// Each record deletes its key's timer and sets a later one.
fn timeouts<'a>(input: &'a Input, total: &'a Total) -> Job<'a> {
    keyed! { input, total,
        #[state(deadline: Option<i64> = None)] process {
            record((_, time), ctx) => {
                deadline.replace(time + input.span).into_iter().for_each(|earlier| ctx.delete_timer(earlier));
                ctx.set_timer(time + input.span);
            }
            timer(time, ctx) => {
                ctx.emit((*ctx.key(), time));
                ctx.clear_state();
            }
        }
    }
}

fn plain_timeouts(input: &Input) -> Digest {
    let (mut digest, mut deadlines) = (Digest::default(), HashMap::default());
    for (key, time) in input.all() {
        // The watermark before this record is that of the one before.
        let missed = deadlines.insert(key, time + input.span).filter(|&deadline| deadline <= time - 2);
        missed.into_iter().for_each(|deadline| digest.add((key, deadline)));
    }
    deadlines.into_iter().for_each(|timer| digest.add(timer));
    digest
}

fn interval_pairs<'a>(input: &'a Input, total: &'a Total) -> Job<'a> {
    joined! { input, total, interval_join(millis(-input.span)..=millis(input.span)) }
}

fn plain_interval_pairs(input: &Input) -> Digest {
    pairs_of(input, |time| time - input.span)
}

fn window_pairs<'a>(input: &'a Input, total: &'a Total) -> Job<'a> {
    joined! { input, total, window_join(tumbling(millis(2 * input.span))) }
}

fn plain_window_pairs(input: &Input) -> Digest {
    pairs_of(input, |time| time - time % (2 * input.span))
}

/// Pairs each record with those of the other parity from the `earliest` time on.
fn pairs_of(input: &Input, earliest: impl Fn(i64) -> i64) -> Digest {
    let (mut digest, mut kept) = (Digest::default(), HashMap::<u64, Vec<i64>>::default());
    for (key, time) in input.all() {
        let (times, earliest) = (kept.entry(key).or_default(), earliest(time));
        times.retain(|&other| other >= earliest);
        for &other in times.iter().filter(|&other| (time - other) % 2 == 1) {
            digest.add(if time % 2 == 0 { (time, other) } else { (other, time) });
        }
        times.push(time);
    }
    digest
}

fn expiring_counts<'a>(input: &'a Input, total: &'a Total) -> Job<'a> {
    keyed! { input, total, #[ttl(millis(input.span))] count() }
}

fn plain_expiring_counts(input: &Input) -> Digest {
    let mut counts = HashMap::<u64, (u64, i64)>::default();
    let count = |(key, time)| {
        let (count, expires) = counts.entry(key).or_default();
        (*count, *expires) = (if *expires > time { *count + 1 } else { 1 }, time + input.span);
        (key, *count)
    };
    input.all().map(count).collect()
}
