//! Each file is a split of one subtask, with a watermark of its own.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use dataflow_core::bucket::ReadAhead;
use dataflow_core::{Batch, Cause, Intake, Poll, Polled, Subtask};

use super::enumerator::{Enumerator, LOOK_EVERY};
use super::follow::Readiness;
use super::input::{Access, Input};
use super::position::{FileProgress, ReadPosition, Status};
use super::table::{Assignment, FileId, SplitFile};
use super::{BlockFormat, FileSource, Mode, Sizer};
use crate::failure::unreadable;
use crate::lock;
use crate::text::Cut;

/// The size of a read that may well find nothing, and of a *probe*.
///
/// A timed stream needs a record of every file before its watermark can move, and most files then wait long for their
/// turn. So a subtask with many files reads only this much of each at first, and closes it again. A waiting file then
/// costs a position, and not a decompressor and buffers.
const SMALL_READ: usize = 1024;

/// A subtask with more files than this probes them.
const MANY_SPLITS: usize = 64;

/// How many cuts it takes to get through a small file: two for a header, then the records, the last line, and the end.
const CUTS_OF_SMALL_FILE: usize = 5;

/// How many scans a checkpoint waits for a file that is being rotated.
const SCANS_PER_CHECKPOINT: usize = 100;

pub(super) struct SplitReader<'a, F: BlockFormat> {
    source: &'a FileSource<F>,
    enumerator: &'a Mutex<Enumerator>,
    subtask: Subtask,
    /// The splits that have not ended, by number.
    splits: HashMap<usize, Box<Split<F::Cutter>>>,
    numbers: HashMap<FileId, usize>,
    /// How many splits it has reported.
    count: usize,
    /// How many splits there were at the start, once that is known.
    initial: Option<usize>,
    /// How many of those have yet to be read to their end.
    behind: usize,
    /// Whether the enumerator may have more files for this subtask.
    expects_more: bool,
    is_draining: bool,
    /// The splits that must end before a checkpoint can be taken: their last records are in memory and in no file.
    must_end: Vec<usize>,
    sizer: Sizer,
    buffer: Vec<u8>,
}

struct Split<C> {
    assignment: Assignment,
    /// None until it is first polled, and after a probe.
    cutter: Option<C>,
    is_probe: bool,
    /// When it was last read to its end, if it has been since it began or got a successor.
    caught_up: Option<Instant>,
    /// Whether it was there at the start, and has not been read to its end since.
    is_behind: bool,
    /// Whether its last cut found nothing.
    is_at_end: bool,
    /// Whether it has moved on since its progress was last noted.
    has_moved: bool,
    has_ended: bool,
}

impl<C> Split<C> {
    /// None if a followed file has been truncated or is missing.
    fn progress(&self, status: Status, position: ReadPosition) -> Result<Option<FileProgress>, Cause> {
        let Assignment { path, file, .. } = &self.assignment;
        let progress = match file {
            SplitFile::Whole(file) => file.progress(status, position, path).map(Some),
            SplitFile::Followed(file) => file.progress(status, position, path),
            SplitFile::Object(_) => FileProgress::of(status, position, path, None).map(Some),
            SplitFile::Pipe => return Err("a pipe has no position".into()),
        };
        progress.map_err(|error| unreadable(path.display(), error))
    }
}

impl<'a, F: BlockFormat> SplitReader<'a, F> {
    pub fn new(source: &'a FileSource<F>, enumerator: &'a Mutex<Enumerator>, sizer: Sizer, subtask: &Subtask) -> Self {
        Self {
            source,
            enumerator,
            subtask: subtask.clone(),
            splits: HashMap::new(),
            numbers: HashMap::new(),
            count: 0,
            initial: None,
            behind: 0,
            expects_more: true,
            is_draining: false,
            must_end: Vec::new(),
            sizer,
            buffer: Vec::new(),
        }
    }

    fn add(&mut self, assignment: Assignment) {
        if let Some(predecessor) = assignment.order.after.and_then(|id| self.split_of(id)) {
            predecessor.caught_up = None;
        }
        if let Some(successor) = assignment.order.before.and_then(|id| self.split_of(id)) {
            successor.assignment.order.after = Some(assignment.id);
        }
        self.numbers.insert(assignment.id, self.count);
        let split = Split {
            assignment,
            cutter: None,
            is_probe: false,
            caught_up: None,
            is_behind: self.initial.is_some_and(|initial| self.count < initial),
            is_at_end: false,
            has_moved: false,
            has_ended: false,
        };
        self.splits.insert(self.count, Box::new(split));
        self.count += 1;
    }

    fn split_of(&mut self, id: FileId) -> Option<&mut Split<F::Cutter>> {
        self.splits.get_mut(self.numbers.get(&id)?).map(|split| &mut **split)
    }

    /// Whether a split must wait for the file that had its name before.
    fn awaits_predecessor(&mut self, number: usize) -> bool {
        // On a timed stream the watermarks choose what is read next, and might never choose the predecessor.
        if self.source.settings.is_timed || self.must_end.contains(&number) {
            return false;
        }
        let predecessor = self.splits.get(&number).and_then(|split| split.assignment.order.after);
        predecessor.and_then(|id| self.split_of(id)).is_some_and(|predecessor| predecessor.caught_up.is_none())
    }

    /// Reads some of a split. `Polled::Wait` means that it has no more for now.
    fn read(&mut self, number: usize, intake: &mut Intake<'_, F::Batch>) -> Result<Polled, Cause> {
        let (FileSource { format, settings, .. }, has_many) = (self.source, self.splits.len() > MANY_SPLITS);
        let Some(split) = self.splits.get_mut(&number).filter(|split| !split.has_ended) else { return Ok(Polled::End) };
        let Assignment { path, file, position, .. } = &mut split.assignment;
        let cutter = match &mut split.cutter {
            Some(cutter) => cutter,
            None => {
                let access = match file {
                    SplitFile::Followed(file) => match file.readiness() {
                        Readiness::Ready => Access::Followed(file.clone()),
                        Readiness::NotYet => return Ok(Polled::Wait(LOOK_EVERY)),
                        Readiness::Never => return Ok(Polled::End),
                    },
                    SplitFile::Whole(file) => Access::Whole(file.clone()),
                    SplitFile::Object(object) => Access::Object(object.clone(), ReadAhead::NEAR),
                    SplitFile::Pipe => Access::Pipe,
                };
                split.is_probe = has_many && file.is_whole() && matches!(position, ReadPosition::Start);
                let input = Input::new(path.clone(), access, std::mem::take(position), settings);
                split.cutter.insert(format.open(if split.is_probe { input.unmetered() } else { input })?)
            }
        };
        let mut size = self.sizer.size(intake.wanted());
        if split.is_probe || split.is_at_end {
            size = size.min(SMALL_READ);
        }
        // A small file ends in the poll that reads it, and does not keep its cutter until its next turn.
        let (cuts, mut taken) = (if file.is_whole() { CUTS_OF_SMALL_FILE } else { 1 }, 0);
        for _ in 0..cuts {
            let cut = format.cut(cutter, size, &mut self.buffer)?;
            let was_at_end = std::mem::replace(&mut split.is_at_end, matches!(cut, Cut::Pending));
            split.has_moved |= !(was_at_end && split.is_at_end);
            match cut {
                Cut::Block { block, size: block_size } => {
                    settings.meter.add_bad_records(format.decode(block, &mut self.buffer, intake.batch())?);
                    taken += block_size;
                    self.sizer.learn(taken, intake.batch().len());
                    if taken > size / 2 {
                        break;
                    }
                }
                Cut::Busy => {}
                Cut::Pending if matches!(file, SplitFile::Followed(file) if file.is_at_limit()) => {
                    return Ok(Polled::End);
                }
                Cut::Pending => return Ok(Polled::Wait(LOOK_EVERY)),
                Cut::End => return Ok(Polled::End),
            }
        }
        if split.is_probe && !intake.batch().is_empty() {
            *position = format.position(cutter);
            (split.cutter, split.is_probe) = (None, false);
            if let SplitFile::Whole(file) = file {
                file.release();
            }
        }
        Ok(Polled::Records)
    }

    /// Notes that a split has been read to its end, and removes it if it may end now.
    fn end(&mut self, number: usize) -> Result<Polled, Cause> {
        let settings = &self.source.settings;
        let Some(split) = self.splits.get_mut(&number) else { return Ok(Polled::End) };
        let id = split.assignment.id;
        // A watched file is known by its fingerprint if it is overwritten later.
        let needs_fingerprint = settings.takes_checkpoints || settings.mode == Mode::Watch;
        let progress = if needs_fingerprint { split.progress(Status::Finished, ReadPosition::Start)? } else { None };
        (split.has_ended, split.has_moved, split.cutter) = (true, false, None);

        let table = &mut lock(self.enumerator).table;
        table.set_progress(id, progress.unwrap_or_else(FileProgress::finished));
        // A successor must hold the watermark back before this split stops doing so. It is reported before the next poll.
        let has_news = settings.mode == Mode::Follow && !table.queue(self.subtask.index()).is_empty();
        if has_news && !self.must_end.contains(&number) {
            return Ok(Polled::Records);
        }
        match &split.assignment.file {
            SplitFile::Whole(file) => {
                file.release();
                settings.meter.add_bytes(if split.is_probe { file.listed_len() } else { 0 });
            }
            SplitFile::Followed(file) => file.release(),
            SplitFile::Object(object) => settings.meter.add_bytes(if split.is_probe { object.len } else { 0 }),
            SplitFile::Pipe => {}
        }
        if settings.mode == Mode::Bounded && !settings.takes_checkpoints {
            table.remove(id);
        }
        self.behind -= usize::from(split.is_behind);
        self.splits.remove(&number);
        self.numbers.remove(&id);
        self.must_end.retain(|&other| other != number);
        Ok(Polled::End)
    }

    /// Notes how far a split has got. If its file is being rotated, has the enumerator find its bytes first.
    fn save(&mut self, number: usize) -> Result<(), Cause> {
        let Some(split) = self.splits.get_mut(&number) else { return Ok(()) };
        let Assignment { id, path, file, position, .. } = &split.assignment;
        let status = if split.is_at_end { Status::CaughtUp } else { Status::Reading };
        let position =
            split.cutter.as_ref().map_or_else(|| position.clone(), |cutter| self.source.format.position(cutter));
        for _ in 0..SCANS_PER_CHECKPOINT {
            if let Some(progress) = split.progress(status, position.clone())? {
                lock(self.enumerator).table.set_progress(*id, progress);
                split.has_moved = false;
                return Ok(());
            }
            if matches!(file, SplitFile::Followed(file) if file.is_closed()) {
                self.must_end.push(number);
                return Ok(());
            }
            lock(self.enumerator).scan()?;
        }
        Err(unreadable(path.display(), "it keeps changing under its name, so no checkpoint can say where it is"))
    }
}

impl<F: BlockFormat> Poll<F::Batch> for SplitReader<'_, F> {
    fn poll(&mut self, intake: &mut Intake<'_, F::Batch>) -> Result<Polled, Cause> {
        let number = intake.split();
        let Some(split) = self.splits.get(&number) else { return Ok(Polled::End) };
        let is_pipe = matches!(split.assignment.file, SplitFile::Pipe);
        // The job polls idle splits before each block of a busy one.
        let is_resting = split.caught_up.is_some_and(|when| when.elapsed() < LOOK_EVERY / 2);
        let is_urgent = self.is_draining || self.must_end.contains(&number) || split.has_ended;
        if (is_resting && !is_urgent) || self.awaits_predecessor(number) {
            return Ok(Polled::Wait(LOOK_EVERY));
        }
        // A pipe has no end to read up to.
        match if is_pipe && self.is_draining { Polled::End } else { self.read(number, intake)? } {
            Polled::End => self.end(number),
            // An empty pipe does not show that its writer has no more.
            Polled::Wait(delay) if !is_pipe => {
                if let Some(split) = self.splits.get_mut(&number) {
                    split.caught_up = Some(Instant::now());
                    self.behind -= usize::from(std::mem::take(&mut split.is_behind));
                }
                Ok(Polled::Wait(delay))
            }
            polled => Ok(polled),
        }
    }

    fn splits(&mut self) -> Result<usize, Cause> {
        let settings = &self.source.settings;
        if settings.mode == Mode::Bounded && self.initial.is_some() {
            return Ok(self.count);
        }
        let mut enumerator = lock(self.enumerator);
        if self.ends_on_drain() && self.subtask.is_draining() {
            enumerator.drain()?;
            self.is_draining = true;
        }
        enumerator.scan_if_due()?;
        let queue = enumerator.table.queue(self.subtask.index());
        if self.initial.is_none() {
            (self.initial, self.behind) = (Some(queue.len()), queue.len());
        }
        // Whole files need not be interleaved unless they have watermarks, and are read one after another.
        let one_at_a_time = settings.mode == Mode::Watch && !settings.is_timed;
        while (self.splits.is_empty() || !one_at_a_time)
            && let Some(assignment) = queue.pop_front()
        {
            self.add(assignment);
        }
        self.expects_more = !queue.is_empty() || (settings.mode != Mode::Bounded && !self.is_draining);
        if queue.is_empty() {
            queue.shrink_to_fit();
        }
        Ok(self.count)
    }

    fn expects_splits(&self) -> Option<Duration> {
        self.expects_more.then_some(LOOK_EVERY)
    }

    fn split_name(&self, split: usize) -> Option<String> {
        Some(self.splits.get(&split)?.assignment.split_name.clone())
    }

    fn pause(&mut self) -> Result<(), Cause> {
        let moved: Vec<usize> =
            self.splits.iter().filter(|(_, split)| split.has_moved).map(|(&number, _)| number).collect();
        self.must_end.clear();
        moved.into_iter().try_for_each(|number| self.save(number))
    }

    fn unread_split(&self) -> Option<usize> {
        self.must_end.first().copied()
    }

    fn ends_on_drain(&self) -> bool {
        self.source.settings.mode != Mode::Bounded
    }

    fn is_caught_up(&self) -> bool {
        self.initial.is_some() && self.behind == 0
    }
}
