//! The readers of one subtask's members, as one reader that has the splits of all.

use std::time::Duration;

use super::Member;
use crate::batch::Batch;
use crate::connector::multi_split::stop_into;
use crate::connector::{Intake, Poll, Polled, Polling};
use crate::error::Cause;
use crate::subtask::Subtask;

/// Without watermarks to keep level, a subtask reads only so many members in blocks at once. Each may hold a file open.
const OPEN_AT_ONCE: usize = 16;

pub(super) struct ListReader<'a, S, B> {
    readers: Vec<MemberReader<'a, S, B>>,
    /// For each split, its reader and its number there.
    splits: Vec<(usize, usize)>,
    subtask: Subtask,
    /// Whether it has only one member, which all subtasks read.
    is_shared: bool,
    is_timed: bool,
}

struct MemberReader<'a, S, B> {
    member: &'a Member<S>,
    reader: Box<dyn Poll<B> + 'a>,
    /// The list's number for each of its splits.
    splits: Vec<usize>,
    ended_splits: usize,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// It has not been asked for its splits.
    Waiting,
    Reading,
    /// A drain has made it hand over its last records.
    Drained,
    Ended,
}

impl<'a, S, B> ListReader<'a, S, B> {
    pub fn new(
        readers: impl IntoIterator<Item = (&'a Member<S>, Box<dyn Poll<B> + 'a>)>,
        subtask: &Subtask,
        is_shared: bool,
        is_timed: bool,
    ) -> Self {
        let readers = readers.into_iter().map(|(member, reader)| MemberReader {
            member,
            reader,
            splits: Vec::new(),
            ended_splits: 0,
            stage: Stage::Waiting,
        });
        Self { readers: readers.collect(), splits: Vec::new(), subtask: subtask.clone(), is_shared, is_timed }
    }

    /// A shared member's drain is left to the job, since its process may first have to read some more blocks.
    fn is_draining(&self) -> bool {
        !self.is_shared && self.subtask.is_draining()
    }
}

impl<S, B> MemberReader<'_, S, B> {
    /// Whether a list that `is_draining` must end it. The job does that for a reader by itself, but not while another member
    /// reads on.
    fn is_cut_off(&self, is_draining: bool) -> bool {
        is_draining && !self.reader.ends_on_drain()
    }

    fn end_if_complete(&mut self, subtask: &Subtask) {
        if self.stage == Stage::Reading
            && self.ended_splits == self.splits.len()
            && self.reader.expects_splits().is_none()
        {
            self.stage = Stage::Ended;
            // A reader that ends because the job is stopping has not reached the end of its input.
            if !subtask.is_stopping() {
                self.member.note_reader_ended();
            }
        }
    }
}

impl<S, B: Batch> Poll<B> for ListReader<'_, S, B> {
    fn start(&mut self) -> Result<(), Cause> {
        self.readers.iter_mut().try_for_each(|own| own.reader.start())
    }

    fn poll(&mut self, intake: &mut Intake<'_, B>) -> Result<Polled, Cause> {
        let (index, split) = self.splits[intake.split()];
        let (is_draining, own) = (self.is_draining(), &mut self.readers[index]);
        if own.is_cut_off(is_draining) && own.reader.unread_split().is_none() {
            if std::mem::replace(&mut own.stage, Stage::Drained) != Stage::Drained {
                own.reader.stop(intake.batch());
            }
            return Ok(Polled::End);
        }
        let (batch, polling) = intake.parts();
        let polled = own.reader.poll(&mut Intake::new(batch, &mut Renumbered { polling, split }))?;
        if polled == Polled::End {
            own.ended_splits += 1;
            own.end_if_complete(&self.subtask);
        }
        Ok(polled)
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        let (mut open, is_draining) = (0, self.is_draining());
        for (index, own) in self.readers.iter_mut().enumerate() {
            let is_limited = own.member.reads_in_blocks && !self.is_timed;
            let must_wait = own.stage == Stage::Waiting && is_limited && open >= OPEN_AT_ONCE;
            if must_wait || matches!(own.stage, Stage::Drained | Stage::Ended) || own.is_cut_off(is_draining) {
                continue;
            }
            for split in own.splits.len()..own.reader.splits()? {
                own.splits.push(self.splits.len());
                self.splits.push((index, split));
            }
            own.stage = Stage::Reading;
            own.end_if_complete(&self.subtask);
            open += usize::from(is_limited && own.stage == Stage::Reading);
        }
        Ok(self.splits.len())
    }

    fn expects_splits(&self) -> Option<Duration> {
        let going_on = self.readers.iter().filter(|own| !own.is_cut_off(self.is_draining()));
        let delays = going_on.filter_map(|own| match own.stage {
            Stage::Waiting => Some(Duration::MAX),
            Stage::Reading => own.reader.expects_splits(),
            Stage::Drained | Stage::Ended => None,
        });
        delays.min()
    }

    fn split_name(&self, split: usize) -> Option<String> {
        let &(index, split) = self.splits.get(split)?;
        let MemberReader { member, reader, .. } = &self.readers[index];
        match reader.split_name(split) {
            Some(name) => Some(format!("{}: {name}", member.name)),
            // The subtasks that share a member each have a split of it, and no two splits may have one name.
            None => (!self.is_shared).then(|| member.name.clone()),
        }
    }

    fn barrier(&mut self, number: u64) -> Result<(), Cause> {
        self.readers.iter_mut().try_for_each(|own| own.reader.barrier(number))
    }

    fn pause(&mut self) -> Result<(), Cause> {
        self.readers.iter_mut().try_for_each(|own| own.reader.pause())
    }

    fn unread_split(&self) -> Option<usize> {
        let mut reading = self.readers.iter().filter(|own| own.stage == Stage::Reading);
        reading.find_map(|own| own.splits.get(own.reader.unread_split()?).copied())
    }

    fn ends_on_drain(&self) -> bool {
        self.readers.iter().any(|own| own.reader.ends_on_drain())
    }

    fn stop(&mut self, batch: &mut B) {
        for own in self.readers.iter_mut().filter(|own| matches!(own.stage, Stage::Waiting | Stage::Reading)) {
            stop_into(&mut *own.reader, batch);
        }
    }

    fn is_caught_up(&self) -> bool {
        self.readers.iter().all(|own| own.stage == Stage::Ended || own.reader.is_caught_up())
    }
}

/// A poll as a member sees it, with the member's own number for the split.
struct Renumbered<'p> {
    polling: &'p mut dyn Polling,
    split: usize,
}

impl Polling for Renumbered<'_> {
    fn wanted(&self) -> usize {
        self.polling.wanted()
    }

    fn split(&self) -> usize {
        self.split
    }

    fn set_block(&mut self, number: u64) {
        self.polling.set_block(number);
    }

    fn skips_block(&self) -> bool {
        self.polling.skips_block()
    }

    fn set_watermark(&mut self, time: i64) {
        self.polling.set_watermark(time);
    }
}
