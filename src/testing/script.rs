//! The test's end of a script, where its steps are written.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use dataflow_core::sync::lock;

use super::playback::{LOOK_AGAIN, Playback, Scripted, Step};
use crate::{Span, TestClock};

/// How long [`Script::settle`] waits for a job to open the source.
const START: Duration = Duration::from_secs(60);

/// A list of steps for a source to play: records, watermarks and moves of the clock. The job takes them in the order
/// in which they are written, at any parallelism.
///
/// ```
/// use dataflow::prelude::*;
/// use dataflow::testing::Script;
///
/// let times = Script::new().records([1, 2]).watermark(9).record(3).source();
/// let job = dataflow! {
///     let counts = times -> event_time(|t| *t, hours(1)) -> #[side(late)] window_all(tumbling(millis(10))) -> count();
///     counts -> discard();
///     let late = counts.late -> collect();
/// };
/// assert_eq!(job.run()?.late, [3]);
/// # Ok::<(), dataflow::Error>(())
/// ```
///
/// # Panics
/// Writing a step for a split that has been ended panics, as that step could never be played.
pub struct Script<T> {
    playback: Arc<Mutex<Playback<T>>>,
    pen: Mutex<Pen>,
}

struct Pen {
    /// The split that steps are written for.
    split: usize,
    /// For each split, whether its end has been written.
    ended: Vec<bool>,
    has_source: bool,
}

impl<T> Script<T> {
    /// An empty script of one split.
    pub fn new() -> Self {
        Self::with_splits(1)
    }

    /// An empty script whose `splits` stand in for files or partitions: each has a watermark of its own, and split `i`
    /// is read by subtask `i % parallelism`.
    ///
    /// # Panics
    /// If `splits` is 0.
    #[track_caller]
    pub fn with_splits(splits: usize) -> Self {
        assert!(splits > 0, "a script needs at least one split");
        let pen = Pen { split: 0, ended: vec![false; splits], has_source: false };
        Self { playback: Arc::new(Playback::new(splits).into()), pen: pen.into() }
    }

    /// Chooses the split for the steps that follow. It is 0 at first.
    ///
    /// # Panics
    /// If there is no such split.
    #[track_caller]
    pub fn on(&self, split: usize) -> &Self {
        let mut pen = lock(&self.pen);
        assert!(split < pen.ended.len(), "there is no split {split}: the script's are 0 to {}", pen.ended.len() - 1);
        pen.split = split;
        self
    }

    /// Adds a record.
    #[track_caller]
    pub fn record(&self, record: T) -> &Self {
        self.records([record])
    }

    /// Adds several records.
    #[track_caller]
    pub fn records(&self, records: impl IntoIterator<Item = T>) -> &Self {
        let split = self.open_split();
        self.write(records.into_iter().map(|record| Step::Record(split, record)).collect())
    }

    /// Raises the split's watermark to `time`, unless the `event_time` after the source has already taken it further.
    #[track_caller]
    pub fn watermark(&self, time: i64) -> &Self {
        self.write(vec![Step::Watermark(self.open_split(), time)])
    }

    /// Moves `clock`, which the job must have from [`Options::clock`](crate::Options::clock). The job finishes with
    /// the earlier steps first, and does all that falls due before it takes the next.
    #[track_caller]
    pub fn advance(&self, clock: &TestClock, by: impl Into<Span>) -> &Self {
        assert!(lock(&self.pen).ended.contains(&false), "the script has ended, so it can no longer move the clock");
        self.write(vec![Step::Settle, Step::Advance(clock.clone(), by.into()), Step::Settle])
    }

    /// Ends the split, which then no longer holds the watermark back.
    #[track_caller]
    pub fn end_split(&self) -> &Self {
        let split = self.open_split();
        lock(&self.pen).ended[split] = true;
        self.write(vec![Step::End(split)])
    }

    /// Ends every split that is still open, and so the input.
    pub fn end(&self) -> &Self {
        let mut pen = lock(&self.pen);
        let open = (0..pen.ended.len()).filter(|&split| !pen.ended[split]).map(Step::End).collect();
        pen.ended.fill(true);
        self.write(open)
    }

    /// A source that plays the steps so far, and ends.
    ///
    /// # Panics
    /// If the script has a source already.
    #[track_caller]
    pub fn source(&self) -> Scripted<T> {
        self.end().left_open()
    }

    /// A source that plays the steps so far and those that are added while its job runs, until [`end`](Self::end).
    ///
    /// # Panics
    /// If the script has a source already.
    #[track_caller]
    pub fn left_open(&self) -> Scripted<T> {
        let had_source = std::mem::replace(&mut lock(&self.pen).has_source, true);
        assert!(!had_source, "a script can be played only once");
        Scripted::new(Arc::clone(&self.playback))
    }

    /// Waits until every step so far has been through the whole job, and the sinks have what came of it. It also
    /// returns if the job has ended or failed.
    ///
    /// # Panics
    /// If no job opens the source within a minute.
    #[track_caller]
    pub fn settle(&self) -> &Self {
        self.write(vec![Step::Settle]);
        let began = Instant::now();
        while !lock(&self.playback).has_settled() {
            let has_started = lock(&self.playback).has_started();
            assert!(has_started || began.elapsed() < START, "no job plays this script: `spawn` it before `settle`");
            thread::sleep(LOOK_AGAIN);
        }
        self
    }

    #[track_caller]
    fn open_split(&self) -> usize {
        let pen = lock(&self.pen);
        assert!(
            !pen.ended[pen.split],
            "split {} of the script has ended; to go on writing, use `left_open`",
            pen.split
        );
        pen.split
    }

    fn write(&self, steps: Vec<Step<T>>) -> &Self {
        lock(&self.playback).extend(steps);
        self
    }
}

impl<T> Default for Script<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Script<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Script").field("splits", &lock(&self.pen).ended.len()).finish_non_exhaustive()
    }
}
