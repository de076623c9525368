//! The job's end of a script: a source whose readers take turns at one list of steps.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use dataflow_core::sync::lock;

use crate::{BoxSource, Cause, Intake, Opening, Poll, Polled, Reader, Replay, Source, Span, Subtask, TestClock};

/// Nobody is woken when a barrier has passed, so whoever waits for one looks this often.
pub(super) const LOOK_AGAIN: Duration = Duration::from_micros(200);

/// The number in a step is its split's.
pub(super) enum Step<T> {
    Record(usize, T),
    Watermark(usize, i64),
    End(usize),
    Advance(TestClock, Span),
    /// Waits until all before it has been through the job.
    Settle,
}

pub(super) struct Playback<T> {
    steps: VecDeque<Step<T>>,
    /// How many of `steps` were written before the job began.
    initial: usize,
    /// For each split, whether its end has been played.
    ended: Vec<bool>,
    /// 0 until the source is opened.
    parallelism: usize,
    is_timed: bool,
    subtasks: Vec<Subtask>,
    finished_readers: usize,
    /// The subtask that may play without waiting for the job: nothing that another has played is under way.
    player: Option<usize>,
    /// The barrier that the first step waits for.
    barrier: Option<u64>,
    job_is_over: bool,
}

impl<T> Playback<T> {
    pub fn new(splits: usize) -> Self {
        Self {
            steps: VecDeque::new(),
            initial: 0,
            ended: vec![false; splits],
            parallelism: 0,
            is_timed: false,
            subtasks: Vec::new(),
            finished_readers: 0,
            player: None,
            barrier: None,
            job_is_over: false,
        }
    }

    pub fn extend(&mut self, steps: Vec<Step<T>>) {
        self.steps.extend(steps);
        self.wake();
    }

    pub fn has_started(&self) -> bool {
        self.parallelism > 0
    }

    /// Whether there is nothing left to wait for. The caller helps, as there may be no reader left.
    pub fn has_settled(&mut self) -> bool {
        self.next_split();
        self.steps.is_empty() || self.job_is_over
    }

    fn wake(&self) {
        self.subtasks.iter().for_each(Subtask::wake);
    }

    fn pop(&mut self) -> Option<Step<T>> {
        self.initial = self.initial.saturating_sub(1);
        self.steps.pop_front()
    }

    /// Plays the steps that belong to no split, and gives the split whose step may be played now.
    fn next_split(&mut self) -> Option<usize> {
        if !self.has_started() || self.subtasks.len() < self.parallelism {
            return None;
        }
        loop {
            match self.steps.front()? {
                Step::Advance(clock, by) => clock.advance(*by),
                Step::Settle => self.await_job()?,
                &(Step::Record(split, _) | Step::Watermark(split, _) | Step::End(split)) => {
                    // Nothing else orders one subtask's records against another's.
                    if self.player != Some(split % self.parallelism) {
                        self.await_job()?;
                        self.player = Some(split % self.parallelism);
                    }
                    return Some(split);
                }
            }
            self.pop();
            self.wake();
        }
    }

    /// Succeeds once all that has been played has been through the job.
    fn await_job(&mut self) -> Option<()> {
        // A reader with no split left holds the watermark until it has finished, so the barrier must follow that.
        let is_spent = |reader: &usize| self.ended.iter().skip(*reader).step_by(self.parallelism).all(|&ended| ended);
        if self.finished_readers < (0..self.parallelism).filter(is_spent).count() {
            return None;
        }
        let job = self.subtasks.first()?;
        let barrier = *self.barrier.get_or_insert_with(|| job.request_barrier());
        (job.passed_barrier() >= barrier).then(|| self.barrier = None)
    }

    fn play(&mut self, split: usize, intake: &mut Intake<'_, Vec<T>>) -> Result<Polled, Cause> {
        if self.next_split() != Some(split) {
            return Ok(Polled::Wait(if self.steps.is_empty() { Duration::MAX } else { LOOK_AGAIN }));
        }
        self.wake();
        loop {
            match self.pop() {
                Some(Step::Record(_, record)) => intake.batch().push(record),
                Some(Step::Watermark(_, time)) if self.is_timed => {
                    intake.set_watermark(time);
                    return Ok(Polled::Records);
                }
                Some(Step::Watermark(..)) => {
                    return Err("the script has a watermark, which needs an `event_time` after it".into());
                }
                _ => {
                    // The reader may now be spent, and the next step must wait for it to finish.
                    (self.ended[split], self.player) = (true, None);
                    return Ok(Polled::End);
                }
            }
            let goes_on = matches!(self.steps.front(), Some(Step::Record(next, _)) if *next == split);
            if !goes_on || intake.batch().len() >= intake.wanted() {
                return Ok(Polled::Records);
            }
        }
    }
}

/// The source that plays a [`Script`](super::Script). To `#[first]`, it holds at the start the steps that were written
/// before its job began.
pub struct Scripted<T>(Arc<Mutex<Playback<T>>>);

impl<T> Scripted<T> {
    pub(super) fn new(playback: Arc<Mutex<Playback<T>>>) -> Self {
        Self(playback)
    }
}

impl<T: Send> Source for Scripted<T> {
    type Batch = Vec<T>;
    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        let mut playback = lock(&self.0);
        if opening.processes() > 1 {
            return Err("a script cannot be played by several processes; give it `#[parallelism(1)]`".into());
        }
        (playback.parallelism, playback.is_timed) = (opening.parallelism(), opening.is_timed());
        playback.initial = playback.steps.len();
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        let mut playback = lock(&self.0);
        playback.subtasks.push(subtask.clone());
        let splits = (subtask.index()..playback.ended.len()).step_by(subtask.parallelism()).collect();
        Ok(Reader::polled(Player { playback: &self.0, splits }))
    }

    fn boxed(self) -> BoxSource<T>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

/// A script has no position: a run that resumes plays the one that it is given from its start, as what came next.
impl<T: Send> Replay for Scripted<T> {
    type Position = ();

    fn resume(&mut self, _: Vec<()>) -> Result<(), Cause> {
        Ok(())
    }

    fn position(&self) -> Result<(), Cause> {
        Ok(())
    }
}

impl<T> Drop for Scripted<T> {
    fn drop(&mut self) {
        lock(&self.0).job_is_over = true;
    }
}

impl<T> fmt::Debug for Scripted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scripted").finish_non_exhaustive()
    }
}

/// One subtask's reader.
struct Player<'a, T> {
    playback: &'a Mutex<Playback<T>>,
    /// The script's number for each of its splits.
    splits: Vec<usize>,
}

impl<T> Poll<Vec<T>> for Player<'_, T> {
    fn poll(&mut self, intake: &mut Intake<'_, Vec<T>>) -> Result<Polled, Cause> {
        lock(self.playback).play(self.splits[intake.split()], intake)
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        // The job ends a reader as soon as it finds no split left, but may drop it much later.
        let playback = &mut *lock(self.playback);
        playback.finished_readers += usize::from(self.splits.iter().all(|&split| playback.ended[split]));
        Ok(self.splits.len())
    }

    fn split_name(&self, split: usize) -> Option<String> {
        Some(format!("split {}", self.splits.get(split)?))
    }

    fn is_caught_up(&self) -> bool {
        lock(self.playback).initial == 0
    }
}
