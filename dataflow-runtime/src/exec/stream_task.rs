//! The task of every chain that has an input: reads messages, and drives a typed [`Body`] with them.

use std::time::Instant;

use super::launch::Site;
use super::pace::Pace;
use super::task::{Built, Task, TaskContext, Turn};
use crate::Ending;
use crate::edge::{Duty, Header, Inbox, Port, Runs, Signal, Stamps};
use crate::error::{Flow, Halt};
use crate::plan::Side;

/// The part of a task that knows its record types.
pub(super) trait Body {
    /// Fetches the packet that came through `port`, and says how many records it has.
    fn load(&mut self, port: &Port, stamps: &mut Stamps, turn: &Turn<'_>) -> usize;

    /// Works through the loaded records, or through the `first` few. `ends` says that the input is complete.
    fn step(&mut self, first: Option<usize>, runs: Runs<'_>, ends: bool, turn: &Turn<'_>) -> Flow;

    /// Ships what is due.
    fn settle(&mut self, duty: Duty, turn: &Turn<'_>) -> Flow;

    /// Whether all that it has been given is published.
    fn is_published(&self) -> bool {
        true
    }
}

pub(super) struct StreamTask<'b> {
    body: Box<dyn Body + 'b>,
    inbox: Inbox,
    stamps: Stamps,
    pace: Pace,
    /// The `#[first]` input and the sources that wait for it, until it has caught up.
    first: Option<(Side, &'static [usize])>,
}

impl<'b> StreamTask<'b> {
    pub fn built(body: Box<dyn Body + 'b>, context: &TaskContext, site: &Site) -> Built<'b> {
        let inbox = site.inbox(context);
        let first = site.job.plan.spec().chains.get(context.chain).and_then(|chain| chain.first);
        let task = Self { body, inbox, stamps: Stamps::default(), pace: Pace::new(), first };
        // The first step, with no records, lets operators ask for later ones.
        context.retry.set(Some(Instant::now()));
        Built { task: Box::new(task), helper: None }
    }

    fn receive(&mut self, port: Port, header: &Header, turn: &Turn<'_>) -> Flow {
        let len = if header.has_records { self.body.load(&port, &mut self.stamps, turn) } else { 0 };
        turn.add(port.side as usize, len as u64);
        self.inbox.note(port, header, len, &mut self.stamps, turn.clock(0));
        turn.clock(0).set_idle(self.inbox.is_idle());
        turn.block.set(header.block.filter(|_| !self.inbox.is_ordered()).map(|block| block.number));
        self.step(len, header.signal.is_some(), turn)?;
        let block_ends = header.block.is_some_and(|block| block.ends);
        self.body.settle(Duty { block_ends, ..Duty::default() }, turn)?;
        if block_ends {
            turn.block.set(None);
        }
        if header.signal.is_some() { self.pass_signals(turn) } else { Ok(()) }
    }

    /// Runs the body over `len` loaded records: a few at a time if its functions are slow.
    fn step(&mut self, len: usize, may_end: bool, turn: &Turn<'_>) -> Flow {
        let ends = may_end && self.inbox.ending() == Some(Ending::Finished);
        let mut start = 0;
        loop {
            let count = self.pace.records.min(len - start);
            let is_last = start + count == len;
            let began = Instant::now();
            turn.alarm.set(None);
            turn.retry.set(None);
            let runs = self.stamps.runs(start..start + count);
            self.body.step((!is_last).then_some(count), runs, ends && is_last, turn)?;
            self.pace.observe(count, began.elapsed());
            turn.show_clocks();
            if is_last {
                self.stamps.clear();
                return Ok(());
            }
            start += count;
            self.body.settle(Duty::FLUSH, turn)?;
            turn.worker.make_way(turn.level)?;
        }
    }

    fn pass_signals(&mut self, turn: &Turn<'_>) -> Flow {
        if let Some((_, sources)) = self.first.take_if(|(side, _)| self.inbox.is_caught_up(*side)) {
            turn.subtask.job.release(sources.iter().copied());
        }
        while let Some(signal) = self.inbox.take_signal() {
            self.body.settle(Duty::signal(signal), turn)?;
            turn.passed(signal, self.body.is_published());
            if matches!(signal, Signal::End(_)) {
                break;
            }
        }
        Ok(())
    }
}

impl Task for StreamTask<'_> {
    fn work(&mut self, turn: &Turn<'_>) -> Result<bool, Halt> {
        let mut worked = false;
        // A capped turn, or a busy inbox would starve the tasks before it.
        for _ in 0..2 * self.inbox.len() {
            let Some((port, header)) = self.inbox.next(&turn.subtask.job) else { break };
            self.receive(port, &header, turn)?;
            worked = true;
        }
        if !worked && turn.is_due() {
            self.step(0, false, turn)?;
            self.body.settle(Duty::FLUSH, turn)?;
            worked = true;
        }
        Ok(worked)
    }

    fn flush(&mut self, turn: &Turn<'_>) -> Flow {
        self.body.settle(Duty::FLUSH, turn)
    }
}
