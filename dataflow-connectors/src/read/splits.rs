//! Each file is a split of one subtask, with a watermark of its own.

use std::mem;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use dataflow_core::{Batch, Cause, Intake, Poll, Polled, Subtask};

use super::input::{Access, Input};
use super::position::{Place, Progress, Stage};
use super::watch::{Dealt, LOOK_EVERY, Watch};
use super::{FileSource, Sizer};
use crate::format::Decode;
use crate::lock;
use crate::text::{Cut, unreadable};

pub(super) struct SplitReader<'a, F: Decode> {
    source: &'a FileSource<F>,
    watch: &'a Mutex<Watch>,
    subtask: usize,
    /// None once a split has ended.
    splits: Vec<Option<Box<Split<F::Cutter>>>>,
    /// How many splits there were at the start, once that is known.
    initial: Option<usize>,
    sizer: Sizer,
    buffer: Vec<u8>,
}

struct Split<C> {
    dealt: Dealt,
    /// None until it is first polled.
    cutter: Option<C>,
    /// When it was last read to its end, if it has been since it began or got a successor.
    caught_up: Option<Instant>,
    /// Whether its last cut found nothing.
    is_at_end: bool,
    /// Whether it has moved on since its progress was last noted.
    has_moved: bool,
}

impl<C> Split<C> {
    fn progress(&self, stage: Stage, place: Place) -> Result<Progress, Cause> {
        let Dealt { path, file, .. } = &self.dealt;
        let file = file.as_ref().ok_or("a pipe has no position")?;
        file.progress(stage, place, path).map_err(|error| unreadable(path.display(), error))
    }
}

impl<'a, F: Decode> SplitReader<'a, F> {
    pub fn new(source: &'a FileSource<F>, watch: &'a Mutex<Watch>, sizer: Sizer, subtask: &Subtask) -> Self {
        Self { source, watch, subtask: subtask.index(), splits: Vec::new(), initial: None, sizer, buffer: Vec::new() }
    }

    fn has_caught_up(&self, split: usize) -> bool {
        self.splits[split].as_ref().is_none_or(|split| split.caught_up.is_some())
    }
}

impl<F: Decode> Poll<F::Batch> for SplitReader<'_, F> {
    fn poll(&mut self, intake: &mut Intake<'_, F::Batch>) -> Result<Polled, Cause> {
        let predecessor = self.splits[intake.split()].as_ref().and_then(|split| split.dealt.successor_of);
        if predecessor.is_some_and(|predecessor| !self.has_caught_up(predecessor)) {
            return Ok(Polled::Wait(LOOK_EVERY));
        }
        let FileSource { format, settings, .. } = self.source;
        let Some(split) = &mut self.splits[intake.split()] else { return Ok(Polled::End) };
        // The job polls every idle split before each block of a busy one.
        if split.caught_up.is_some_and(|when| when.elapsed() < LOOK_EVERY / 2) {
            return Ok(Polled::Wait(LOOK_EVERY));
        }
        let cutter = match &mut split.cutter {
            Some(cutter) => cutter,
            None => {
                let Dealt { path, file, place, exhausted_at, .. } = &mut split.dealt;
                match exhausted_at.zip(file.as_ref()).map(|(len, file)| file.listed_len().map(|now| now == len)) {
                    Some(Some(true)) => {
                        split.caught_up = Some(Instant::now());
                        return Ok(Polled::Wait(LOOK_EVERY));
                    }
                    Some(None) => {
                        self.splits[intake.split()] = None;
                        return Ok(Polled::End);
                    }
                    _ => *exhausted_at = None,
                }
                let access = file.clone().map_or(Access::Pipe, Access::Resumable);
                split.cutter.insert(format.open(Input::new(path.clone(), access, mem::take(place), settings))?)
            }
        };
        let cut = format.cut(cutter, self.sizer.size(intake.wanted()), &mut self.buffer)?;
        let was_at_end = mem::replace(&mut split.is_at_end, matches!(cut, Cut::Pending));
        split.has_moved |= !(was_at_end && split.is_at_end);
        match cut {
            Cut::Block { block, size } => {
                settings.meter.add_bad_records(format.decode(block, &mut self.buffer, intake.batch())?);
                self.sizer.learn(size, intake.batch().len());
            }
            Cut::Busy => {}
            Cut::Pending => {
                // An empty pipe does not show that its writer has no more.
                split.caught_up = split.dealt.file.is_some().then(Instant::now);
                return Ok(Polled::Wait(LOOK_EVERY));
            }
            Cut::End if split.dealt.file.as_ref().is_some_and(|file| file.restart()) => split.cutter = None,
            Cut::End => {
                if settings.takes_checkpoints {
                    let progress = split.progress(Stage::Finished, Place::Start)?;
                    lock(self.watch).note(split.dealt.number, progress);
                }
                self.splits[intake.split()] = None;
                return Ok(Polled::End);
            }
        }
        Ok(Polled::Records)
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        if self.initial.is_none() || self.source.settings.follow {
            for dealt in lock(self.watch).take(self.subtask)? {
                if let Some(predecessor) = dealt.successor_of.and_then(|split| self.splits[split].as_mut()) {
                    predecessor.caught_up = None;
                }
                let split = Split { dealt, cutter: None, caught_up: None, is_at_end: false, has_moved: false };
                self.splits.push(Some(Box::new(split)));
            }
            self.initial.get_or_insert(self.splits.len());
        }
        Ok(self.splits.len())
    }

    fn expects_splits(&self) -> Option<Duration> {
        self.source.settings.follow.then_some(LOOK_EVERY)
    }

    fn split_name(&self, split: usize) -> Option<String> {
        Some(self.splits.get(split)?.as_ref()?.dealt.name.clone())
    }

    fn pause(&mut self) -> Result<(), Cause> {
        for split in self.splits.iter_mut().flatten().filter(|split| split.has_moved) {
            let stage = if split.is_at_end { Stage::CaughtUp } else { Stage::Reading };
            let place = split.cutter.as_ref().map(|cutter| self.source.format.place(cutter)).unwrap_or_default();
            let progress = split.progress(stage, place)?;
            lock(self.watch).note(split.dealt.number, progress);
            split.has_moved = false;
        }
        Ok(())
    }

    fn is_caught_up(&self) -> bool {
        self.initial.is_some_and(|initial| (0..initial).all(|split| self.has_caught_up(split)))
    }
}
