//! What is drawn anew for each trial of a timed job: its input, the lengths of its windows and what its functions do.
//!
//! A stage's result is an [`Event`] whose id is a hash of all that the stage saw. An odd id marks a *straggler*: a record
//! that is more than `max_delay` behind its own split, or a result that may stem from one. No other record may be late.

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use tempfile::TempDir;

use super::events::{self, Event};
use super::shape::{Operator, Shape};
use super::trial::Fuse;

/// The job and the model call the same functions, each with the number of its step.
#[derive(Clone)]
pub struct Knobs {
    seed: usize,
    /// The `max_delay` of every `event_time`.
    pub delay: i64,
    keys: u32,
    /// For each step, the splits that it reads.
    inputs: Arc<Vec<Vec<Vec<Event>>>>,
    /// For each step, whether its results are stragglers.
    straggles: Vec<bool>,
    folder: Arc<TempDir>,
    /// These two change each time that the job is started.
    pub widths: Vec<usize>,
    pub fuse: Arc<Fuse>,
}

impl Knobs {
    /// No split is longer than `longest`.
    pub fn new(seed: u64, shape: &Shape, longest: usize) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (delay, keys) = ([0, 3, 20, 150][rng.usize(..4)], [1, 3, 8, 100][rng.usize(..4)]);
        let disorder = if rng.u8(..5) < 2 { delay + rng.i64(1..80) } else { delay };
        // The second is just before a full hour.
        let epoch = [0, 1_699_999_199_800][rng.usize(..2)];
        let split = |rng: &mut Rng| {
            let len = longest / [usize::MAX, 100, 10, 3, 2, 1, 1, 1][rng.usize(..8)];
            let (start, mut latest) = (epoch + [0, 0, 300, 2000][rng.usize(..4)], i64::MIN);
            let mut split = events::events(rng, len, keys, disorder);
            for event in &mut split {
                event.time += start;
                latest = latest.max(event.time);
                event.id = rng.usize(..) << 1 | usize::from(event.time < latest - delay);
            }
            split
        };
        let inputs = shape.steps.iter().map(|step| {
            let splits = match step.operator {
                Operator::JsonFiles | Operator::CsvFiles => [2, 2, 3, 4, 9][rng.usize(..5)],
                _ => usize::from(step.inputs.is_empty()),
            };
            (0..splits).map(|_| split(&mut rng)).collect()
        });
        let fires_again = |operator| matches!(operator, Operator::Window { has_lateness: true, .. });
        Self {
            seed: seed as usize,
            delay,
            keys,
            inputs: Arc::new(inputs.collect()),
            straggles: shape.steps.iter().map(|step| disorder > delay && fires_again(step.operator)).collect(),
            folder: Arc::new(TempDir::new().unwrap()),
            widths: Vec::new(),
            fuse: Arc::default(),
        }
    }

    pub fn write_files(&self, shape: &Shape) {
        for (index, step) in shape.steps.iter().enumerate().filter(|(_, step)| step.inputs.is_empty()) {
            fs::create_dir(self.folder(index)).unwrap();
            for (number, split) in self.splits(index).iter().enumerate() {
                let (extension, text): (_, String) = if step.operator == Operator::CsvFiles {
                    let rows = split.iter().map(|e| format!("{},{},{},{}\n", e.id, e.key, e.time, e.value));
                    ("csv", ["id,key,time,value\n".to_owned()].into_iter().chain(rows).collect())
                } else {
                    ("jsonl", split.iter().map(|event| serde_json::to_string(event).unwrap() + "\n").collect())
                };
                fs::write(self.folder(index).join(format!("{number}.{extension}")), text).unwrap();
            }
        }
    }

    fn draw(&self, step: usize, salt: usize, range: Range<i64>) -> i64 {
        Rng::with_seed(mix(mix(self.seed, step), salt) as u64).i64(range)
    }

    fn choose<T: Copy>(&self, step: usize, salt: usize, choices: &[T]) -> T {
        choices[self.draw(step, salt, 0..choices.len() as i64) as usize]
    }

    pub fn splits(&self, step: usize) -> &[Vec<Event>] {
        &self.inputs[step]
    }

    /// That of a source with one split.
    pub fn input(&self, step: usize) -> &[Event] {
        &self.inputs[step][0]
    }

    pub fn folder(&self, step: usize) -> PathBuf {
        self.folder.path().join(step.to_string())
    }

    pub fn block_size(&self, step: usize) -> usize {
        self.choose(step, 0, &[50, 300, 2000, 128 << 10])
    }

    pub fn width(&self, step: usize) -> usize {
        self.widths[step]
    }

    /// The size of a window, or the length of a gap, a silence or a ttl.
    pub fn span(&self, step: usize) -> i64 {
        self.draw(step, 1, 1..self.choose(step, 2, &[4, 20, 20, 120]))
    }

    /// It is odd, so sessions of even times never just touch. Whether those merge is a race unless the order is known.
    pub fn gap(&self, step: usize) -> i64 {
        self.span(step) | 1
    }

    /// It may be longer than the window.
    pub fn slide(&self, step: usize) -> i64 {
        self.draw(step, 3, self.span(step) / 8 + 1..self.span(step) + 4)
    }

    pub fn offset(&self, step: usize, slide: i64) -> i64 {
        self.draw(step, 4, 0..slide)
    }

    pub fn lateness(&self, step: usize) -> i64 {
        self.draw(step, 5, 0..40)
    }

    pub fn interval(&self, step: usize) -> (i64, i64) {
        let lower = self.draw(step, 6, -20..10);
        (lower, lower + self.draw(step, 7, 0..25))
    }

    pub fn map(&self, step: usize, event: Event) -> Event {
        Event { id: mix(step, event.id) << 1 | event.id & 1, ..event }
    }

    /// Some filters drop nearly every record, or all of them, so that a split gives `event_time` nothing.
    pub fn keeps(&self, step: usize, event: &Event) -> bool {
        self.draw(step, event.id, 0..100) < self.choose(step, 8, &[0, 3, 50, 70, 70, 90, 90, 100])
    }

    pub fn expand(&self, step: usize, event: Event) -> impl Iterator<Item = Event> {
        (0..self.draw(step, event.id, 0..3) as u32)
            .map(move |copy| Event { key: (event.key + copy) % self.keys, ..self.map(mix(step, copy as usize), event) })
    }

    #[cfg(feature = "tokio")]
    pub fn futures(&self, step: usize) -> usize {
        self.choose(step, 9, &[1, 3, 100])
    }

    /// As [`map`](Self::map), but some results take longer than those after them.
    #[cfg(feature = "tokio")]
    pub async fn map_later(&self, step: usize, event: Event) -> Event {
        match self.draw(step, event.id, 0..100) {
            0 => tokio::time::sleep(std::time::Duration::from_millis(1)).await,
            1..30 => tokio::task::yield_now().await,
            _ => {}
        }
        self.map(step, event)
    }

    pub fn time(&self, event: &Event) -> i64 {
        self.fuse.burn();
        event.time
    }

    /// The result of an outer join, which has at least one of the two.
    pub fn joined(&self, step: usize, left: Option<Event>, right: Option<Event>, time: i64) -> Event {
        let [a, b] = [left, right].map(|side| side.map_or(0, |event| event.id));
        self.result(step, left.or(right).unwrap().key, time, mix(a, b))
    }

    pub fn result(&self, step: usize, key: u32, time: i64, value: usize) -> Event {
        self.fuse.burn();
        let id = mix(mix(step, key as usize), mix(time as usize, value));
        Event { id: id << 1 | usize::from(self.straggles[step]), key, time, value: (id % 9) as i64 - 3 }
    }
}

pub fn is_straggler(event: &Event) -> bool {
    event.id % 2 == 1
}

/// A number that depends on both, and on their order.
pub fn mix(a: usize, b: usize) -> usize {
    Rng::with_seed((a as u64).rotate_left(23).wrapping_add(b as u64)).usize(..)
}

pub fn in_order(events: &[Event]) -> usize {
    events.iter().fold(0, |seen, event| mix(seen, event.id))
}

pub fn in_any_order(events: &[Event]) -> usize {
    events.iter().fold(0, |sum, event| sum.wrapping_add(event.id))
}

/// The last millisecond of the period that has `time`.
pub fn release_time(time: i64, period: i64) -> i64 {
    (time.div_euclid(period) + 1) * period - 1
}

/// Takes out the events up to `time`, and gives their hash.
pub fn take_due(kept: &mut Vec<Event>, time: i64) -> usize {
    in_any_order(&kept.extract_if(.., |event| event.time <= time).collect::<Vec<_>>())
}

/// The timer that an event sets or deletes. It is rounded, so that timers are often set twice and deletions often find one.
pub fn alarm(event: &Event) -> i64 {
    event.time / 10 * 10 + event.value.abs() * 10
}

/// A key of either type that the jobs use.
pub trait Label {
    fn number(&self) -> u32;
}

impl Label for u32 {
    fn number(&self) -> u32 {
        *self
    }
}

impl Label for str {
    fn number(&self) -> u32 {
        self.parse().unwrap()
    }
}
