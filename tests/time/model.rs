//! Random inputs, and what Flink makes of them: one record at a time, with a watermark after each.

use dataflow::Options;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::common::at;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Event {
    /// Its place in the input.
    pub id: usize,
    pub key: u32,
    pub time: i64,
    pub value: i64,
}

/// Events whose times drift upwards from below zero, with jumps, and stragglers up to `disorder` behind. Values repeat,
/// so that there are ties.
pub fn events(random: &mut Rng, len: usize, keys: u32, disorder: i64) -> Vec<Event> {
    let (mut now, step) = (random.i64(-100..20), random.i64(1..5));
    let event = |id| {
        now += if random.u8(..40) == 0 { random.i64(0..80) } else { random.i64(0..=step) };
        let behind = if random.bool() { random.i64(0..=disorder) } else { 0 };
        Event { id, key: random.u32(..keys), time: now - behind, value: random.i64(-3..6) }
    };
    (0..len).map(event).collect()
}

/// Options that must make no difference.
pub fn options(random: &mut Rng, parallelism: usize) -> Options {
    at(parallelism).batch_size([1, 3, 17, 8192][random.usize(..4)]).queue_size([1, 8][random.usize(..2)])
}

/// The watermark after each event.
pub fn watermarks(events: &[Event], delay: i64) -> Vec<i64> {
    let after = |watermark: &mut i64, event: &Event| {
        *watermark = (event.time - delay - 1).max(*watermark);
        Some(*watermark)
    };
    events.iter().scan(i64::MIN, after).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Sliding { size: i64, slide: i64, offset: i64 },
    Session { gap: i64 },
}

#[derive(Clone)]
pub struct Window {
    pub key: u32,
    pub start: i64,
    pub end: i64,
    /// As they came; after a merge, those of the earlier session first.
    pub events: Vec<Event>,
}

/// A window operator.
pub struct Windows {
    shape: Shape,
    lateness: i64,
    watermark: i64,
    kept: Vec<Window>,
    pub fired: Vec<Window>,
    pub late: Vec<Event>,
}

impl Windows {
    pub fn new(shape: Shape, lateness: i64) -> Self {
        Self { shape, lateness, watermark: i64::MIN, kept: Vec::new(), fired: Vec::new(), late: Vec::new() }
    }

    /// Takes a whole input.
    pub fn over(mut self, events: &[Event], delay: i64) -> Self {
        for (&event, watermark) in events.iter().zip(watermarks(events, delay)) {
            self.add(event);
            self.advance(watermark);
        }
        self.advance(i64::MAX);
        self
    }

    pub fn add(&mut self, event: Event) {
        let bounds: Vec<(i64, i64)> = match self.shape {
            Shape::Session { gap } => vec![(event.time, event.time + gap)],
            Shape::Sliding { size, slide, offset } => {
                let latest = event.time - (event.time - offset).rem_euclid(slide);
                let starts = (0..).map(|slides| latest - slides * slide);
                starts.map(|start| (start, start + size)).take_while(|&(_, end)| end > event.time).collect()
            }
        };
        let (merges, mut was_taken) = (matches!(self.shape, Shape::Session { .. }), false);
        for (start, end) in bounds {
            let meets = |kept: &mut Window| {
                kept.key == event.key
                    && if merges { kept.start <= end && start <= kept.end } else { kept.start == start }
            };
            let mut met: Vec<Window> = self.kept.extract_if(.., meets).collect();
            met.sort_by_key(|window| window.start);
            let window = Window {
                key: event.key,
                start: met.iter().map(|window| window.start).fold(start, i64::min),
                end: met.iter().map(|window| window.end).fold(end, i64::max),
                events: met.into_iter().flat_map(|window| window.events).chain([event]).collect(),
            };
            if window.end - 1 + self.lateness > self.watermark {
                was_taken = true;
                self.fired.extend((window.end - 1 <= self.watermark).then(|| window.clone()));
                self.kept.push(window);
            }
        }
        if !was_taken && event.time + self.lateness <= self.watermark {
            self.late.push(event);
        }
    }

    pub fn advance(&mut self, watermark: i64) {
        self.kept.sort_by_key(|window| window.end);
        let is_due = |window: &&Window| self.watermark < window.end - 1 && window.end - 1 <= watermark;
        self.fired.extend(self.kept.iter().filter(is_due).cloned());
        self.kept.retain(|window| window.end - 1 + self.lateness > watermark);
        self.watermark = watermark;
    }
}

/// Groups by key and keeps each key's own order, as nothing orders different keys.
pub fn by_key<T, K: Ord>(mut items: Vec<T>, key: impl Fn(&T) -> K) -> Vec<T> {
    items.sort_by_key(key);
    items
}
