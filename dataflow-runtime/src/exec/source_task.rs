//! The task of a source: polls its splits, ships each batch, and starts the signals that follow the records.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::launch::Site;
use super::pace::Pace;
use super::task::{Task, TaskContext, Turn};
use crate::checkpoint::{Restored, Sheet};
use crate::cluster::Walk;
use crate::edge::{Duty, Signal};
use crate::error::{Flow, Halt};
use crate::time::{Runner, Splits};
use crate::{Cause, Ending, Polled};

/// A reader and its output, with the record type hidden so that the task is compiled once.
pub(super) trait Reading {
    /// Polls `split` into the output's buffer.
    fn poll(&mut self, split: usize, wanted: usize, walk: Option<&Walk>) -> Result<Read, Cause>;
    fn splits(&mut self) -> Result<(usize, Option<Duration>), Cause>;
    fn split_name(&self, split: usize) -> Option<String>;
    fn barrier(&mut self, number: u64) -> Result<(), Cause>;
    fn pause(&mut self) -> Result<(), Cause>;
    fn unread_split(&self) -> Option<usize>;
    /// Says how many last records it put in the buffer.
    fn stop(&mut self) -> usize;
    fn ends_on_drain(&self) -> bool;
    fn is_caught_up(&self) -> bool;
    fn settle(&mut self, duty: Duty, turn: &Turn<'_>) -> Flow;
}

pub(super) struct Read {
    pub polled: Polled,
    pub records: usize,
    pub block: Option<u64>,
    pub watermark: Option<i64>,
}

pub(super) struct SourceTask<'b> {
    reading: Box<dyn Reading + 'b>,
    /// Shared with the stages on this thread that take timestamps.
    splits: Rc<RefCell<Splits>>,
    /// Keeps a timed source from running far ahead of the others.
    runner: Option<Runner<'b>>,
    in_blocks: bool,
    /// Set if processes share the source's blocks.
    walk: Option<&'b Walk>,
    pace: Pace,
    barrier: u64,
    caught_up: bool,
    /// Whether an earlier run read the source to its end, so that it has no position.
    had_ended: bool,
    /// Whether a drain has ended it, in this run or an earlier one.
    is_drained: bool,
}

impl<'b> SourceTask<'b> {
    pub fn new(reading: Box<dyn Reading + 'b>, context: &TaskContext, site: &'b Site) -> Self {
        let splits = context.splits.clone().unwrap_or_default();
        let runner = site.alignment.runner(context.chain, context.subtask.index);
        let in_blocks = site.layout.chains[context.chain].in_blocks;
        let walk = site.walked.contains(&context.chain).then(|| &site.job.walks()[context.chain]);
        Self {
            reading,
            splits,
            runner,
            in_blocks,
            walk,
            pace: Pace::new(),
            barrier: 0,
            caught_up: false,
            had_ended: false,
            is_drained: false,
        }
    }

    fn signal(&mut self, signal: Signal, turn: &Turn<'_>) -> Result<bool, Halt> {
        self.reading.settle(Duty::signal(signal), turn)?;
        turn.passed(signal, true);
        Ok(true)
    }

    fn end(&mut self, ending: Ending, turn: &Turn<'_>) -> Result<bool, Halt> {
        self.runner.iter_mut().for_each(|runner| runner.report(None, &turn.subtask.job));
        if ending == Ending::Stopped {
            turn.subtask.job.cut_short.store(true, SeqCst);
        }
        if self.in_blocks {
            turn.subtask.job.exhaust(turn.chain);
            self.signal(Signal::BlocksEnded, turn)?;
        }
        self.signal(Signal::End(ending), turn)
    }

    /// Polls the splits, the one furthest behind first, until one has something.
    fn read(&mut self, paused: bool, turn: &Turn<'_>) -> Result<bool, Halt> {
        let order = self.splits.borrow().polling_order(paused);
        for split in order {
            if self.read_split(split, turn)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// None if it must wait for other processes, which wake it.
    fn poll(&mut self, split: usize, turn: &Turn<'_>) -> Result<Option<Read>, Halt> {
        if self.walk.is_some_and(|walk| !walk.step()) {
            return Ok(None);
        }
        let wanted = self.walk.map_or(self.pace.records, |_| usize::MAX);
        let read = turn.check(turn.subtask.node, self.reading.poll(split, wanted, self.walk))?;
        match (self.walk, read.block) {
            (Some(walk), None) => walk.step_back(),
            (Some(_), Some(_)) => turn.subtask.job.share_status(),
            (None, _) => {}
        }
        Ok(Some(read))
    }

    fn read_split(&mut self, split: usize, turn: &Turn<'_>) -> Result<bool, Halt> {
        let began = Instant::now();
        let Some(read) = self.poll(split, turn)? else { return Ok(false) };
        if self.walk.zip(read.block).is_some_and(|(walk, block)| !walk.owns(block)) {
            return Ok(true);
        }
        if read.polled == Polled::Pending && read.records == 0 {
            self.splits.borrow_mut().note_pending(split);
            return Ok(false);
        }
        if let Polled::Wait(delay) = read.polled {
            turn.retry_in(delay);
            if read.records == 0 && read.watermark.is_none() {
                if self.runner.is_some() && self.splits.borrow_mut().note_silence(split, turn.now()) {
                    self.reading.settle(Duty::FLUSH, turn)?;
                }
                return Ok(false);
            }
        }
        self.splits.borrow_mut().begin_batch(split);
        turn.add(0, read.records as u64);
        turn.block.set(read.block);
        // The split's end or watermark comes after its records, in an empty batch of its own.
        let has_news = read.polled == Polled::End || read.watermark.is_some();
        self.reading.settle(Duty { block_ends: !has_news, ..Duty::FLUSH }, turn)?;
        if has_news {
            self.splits.borrow_mut().end_batch(read.polled == Polled::End, read.watermark);
            self.reading.settle(Duty { block_ends: true, ..Duty::FLUSH }, turn)?;
        }
        turn.block.set(None);
        self.pace.observe(read.records, began.elapsed());
        Ok(true)
    }

    /// Brings the records that have been sent level with the reader's position.
    fn pause(&mut self, turn: &Turn<'_>) -> Flow {
        turn.check(turn.subtask.node, self.reading.pause())?;
        while let Some(split) = self.reading.unread_split() {
            self.read_split(split, turn)?;
            turn.is_alive()?;
        }
        Ok(())
    }
}

impl Task for SourceTask<'_> {
    fn work(&mut self, turn: &Turn<'_>) -> Result<bool, Halt> {
        let (job, node) = (&turn.subtask.job, turn.subtask.node);
        turn.retry.set(None);
        if turn.is_paused() {
            return Ok(false);
        }
        let checkpoint = job.checkpoints.requested();
        let all_halted = || job.peers.as_ref().is_some_and(|peers| peers.have_all_halted());
        let ending = job.ending().filter(|_| self.walk.is_none() || all_halted());
        // Looked at after both, which come once the furthest block is known.
        let is_level = !self.walk.is_some_and(Walk::owes_blocks);
        if checkpoint > turn.checkpoint.get() && is_level {
            self.pause(turn)?;
            return self.signal(Signal::Checkpoint(checkpoint), turn);
        }
        let requested = job.requested_barrier();
        if requested > self.barrier {
            // A test moves its clock between barriers, so each must find the silence of the splits up to date.
            if job.options.clock.is_some() && !job.is_held(turn.chain) && job.ending().is_none() {
                self.read(false, turn)?;
            }
            self.barrier = requested;
            turn.check(node, self.reading.barrier(requested))?;
            return self.signal(Signal::Barrier(requested), turn);
        }
        let is_ending_itself = ending == Some(Ending::Finished) && self.reading.ends_on_drain();
        self.is_drained |= is_ending_itself;
        if let Some(ending) = ending.filter(|_| is_level && !is_ending_itself) {
            if turn.subtask.takes_checkpoints() {
                self.pause(turn)?;
            }
            turn.add(0, self.reading.stop() as u64);
            self.is_drained |= ending == Ending::Finished;
            return self.end(ending, turn);
        }
        if job.is_held(turn.chain) {
            return Ok(false);
        }
        let (found, look_again) = turn.check(node, self.reading.splits())?;
        look_again.into_iter().for_each(|delay| turn.retry_in(delay));
        self.splits.borrow_mut().expects_more = look_again.is_some();
        let needs_names = turn.is_observed() || turn.subtask.takes_checkpoints();
        let name = |split| needs_names.then(|| self.reading.split_name(split)).flatten();
        if self.splits.borrow_mut().discover(found, name) {
            self.reading.settle(Duty::FLUSH, turn)?;
        }
        if look_again.is_none() && self.splits.borrow().all_ended() {
            self.is_drained |= turn.subtask.is_draining();
            return self.end(Ending::Finished, turn);
        }
        if !self.caught_up && self.reading.is_caught_up() {
            self.caught_up = true;
            return self.signal(Signal::CaughtUp, turn);
        }
        let paused = self.runner.as_ref().is_some_and(|runner| runner.must_pause(job)) && !job.is_awaited(turn.chain);
        let worked = self.read(paused, turn)?;
        if let Some(runner) = &mut self.runner {
            runner.advance(self.splits.borrow().position(), worked, job);
        }
        Ok(worked)
    }

    fn flush(&mut self, _: &Turn<'_>) -> Flow {
        Ok(())
    }

    fn save(&mut self, sheet: &mut Sheet, turn: &Turn<'_>) -> Flow {
        if self.had_ended {
            sheet.keep_ended(turn.subtask.node);
        }
        if self.is_drained {
            sheet.note_drained(turn.subtask.node);
        }
        // A reader that has not begun, or has ended, was not paused for this checkpoint.
        turn.check(turn.subtask.node, self.reading.pause())
    }

    fn restore(&mut self, restored: &Restored, turn: &Turn<'_>) -> Flow {
        self.had_ended = restored.has_ended(turn.subtask.node);
        self.is_drained = restored.shares(turn.subtask.node).iter().any(|share| share.drained);
        // Windows have fired as if this input were complete, so the rest of the job cannot go on as before.
        if self.is_drained {
            turn.subtask.job.drain();
        }
        Ok(())
    }
}
