//! All subtasks work through the files together, each claiming the next block.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{mem, vec};

use dataflow_core::bucket::ReadAhead;
use dataflow_core::{Batch, Cause, Intake, Meter, Poll, Polled, Subtask};

use super::input::{Access, Input};
use super::listing::Listed;
use super::metadata::Metadata;
use super::pattern::Pattern;
use super::pipe::BACKSTOP;
use super::position::{FileProgress, ReadPosition, SavedFile, Status};
use super::recognize::Recognized;
use super::{BlockFormat, FileSource, Settings, Sizer, Turns};
use crate::failure::unreadable;
use crate::identity::Birth;
use crate::lock;
use crate::text::{Cut, shrank};

/// The part of the input that no subtask has claimed. Blocks are claimed in order, so this is the source's position.
pub(super) struct Sequence<C> {
    pattern: Pattern,
    /// Kept only for checkpoints.
    finished: Vec<SavedFile>,
    current: Option<Current<C>>,
    later: vec::IntoIter<Listed>,
    /// The later files that an earlier run had begun.
    begun: HashMap<PathBuf, SavedFile>,
    handed_out: usize,
    next_block: u64,
    /// Whether a cut has failed. No cut may follow it, or a second error could be reported in place of the first.
    is_broken: bool,
}

struct Current<C> {
    cutter: C,
    path: PathBuf,
    /// Open if the job takes checkpoints. By the time of a fingerprint, the path may lead to another file.
    file: Option<File>,
    birth: Option<Birth>,
    version: Option<String>,
}

impl<C> Current<C> {
    fn saved(&self, status: Status, position: ReadPosition, pattern: &Pattern) -> Result<SavedFile, Cause> {
        let progress = FileProgress::of(status, position, &self.path, self.file.as_ref());
        let progress = progress.map_err(|error| unreadable(self.path.display(), error))?;
        if progress.content.is_none() && self.version.is_none() {
            return Err(unreadable(self.path.display(), shrank()));
        }
        let (name, version) = (pattern.name_of(&self.path), self.version.clone());
        Ok(SavedFile { name, birth: self.birth, version, progress, ..SavedFile::default() })
    }
}

impl<C> Sequence<C> {
    /// Takes over the files of an earlier run. [`start`](Self::start) must follow.
    pub fn new(recognized: Vec<Recognized>, pattern: Pattern) -> Self {
        let (mut finished, mut begun) = (Vec::new(), HashMap::new());
        for Recognized { mut saved, file, .. } in recognized.into_iter().filter(|it| it.saved.progress.is_begun()) {
            match file {
                Some(file) => {
                    saved.move_to(&file, &pattern);
                    begun.insert(file.path, saved);
                }
                None => finished.push(saved),
            }
        }
        let later = Vec::new().into_iter();
        Self { pattern, finished, current: None, later, begun, handed_out: 0, next_block: 0, is_broken: false }
    }

    /// Queues the `files` that no earlier run has finished.
    pub fn start(&mut self, mut files: Vec<Listed>, meter: &Meter) {
        let Self { finished, begun, .. } = self;
        files.retain(|file| {
            let is_finished = begun.get(&file.path).is_some_and(|saved| saved.progress.status == Status::Finished);
            if is_finished {
                meter.add_bytes(file.metadata.len());
                finished.extend(begun.remove(&file.path));
            }
            !is_finished
        });
        self.later = files.into_iter();
    }

    pub fn saved(&self, format: &impl BlockFormat<Cutter = C>) -> Result<Vec<SavedFile>, Cause> {
        let mut files = self.finished.clone();
        if let Some(current) = &self.current {
            files.push(current.saved(Status::Reading, format.position(&current.cutter), &self.pattern)?);
        }
        files.extend(self.begun.values().cloned());
        Ok(files)
    }

    fn open_next(
        &mut self,
        format: &impl BlockFormat<Cutter = C>,
        settings: &Settings,
        size: usize,
    ) -> Result<Option<Current<C>>, Cause> {
        let Some(listed) = self.later.next() else { return Ok(None) };
        let birth = listed.identity().birth().filter(|_| settings.shared.is_none());
        let Listed { path, metadata } = listed;
        let version = metadata.version();
        let access = match metadata {
            Metadata::Object(object) => Access::Object(object, ReadAhead::FAR),
            Metadata::File(metadata) if metadata.is_file() => Access::Alone,
            Metadata::File(_) => Access::Pipe,
        };
        let position = self.begun.remove(&path).map(|saved| saved.progress.position).unwrap_or_default();
        let file = (settings.takes_checkpoints && version.is_none()).then(|| File::open(&path)).transpose();
        let file = file.map_err(|error| unreadable(path.display(), error))?;
        let turns = settings.turns.map(|turns| Turns { first_block: self.next_block, size, ..turns });
        Ok(Some(Current {
            cutter: format.open(Input::new(path.clone(), access, position, settings).in_turns(turns))?,
            path,
            file,
            birth,
            version,
        }))
    }
}

pub(super) struct BlockReader<'a, F: BlockFormat> {
    source: &'a FileSource<F>,
    sequence: &'a Mutex<Sequence<F::Cutter>>,
    sizer: Sizer,
    buffer: Vec<u8>,
    parallelism: usize,
}

impl<'a, F: BlockFormat> BlockReader<'a, F> {
    pub fn new(
        source: &'a FileSource<F>,
        sequence: &'a Mutex<Sequence<F::Cutter>>,
        sizer: Sizer,
        subtask: &Subtask,
    ) -> Self {
        Self { source, sequence, sizer, buffer: Vec::new(), parallelism: subtask.parallelism() }
    }

    /// The next block and its number.
    fn claim(&mut self, wanted: usize) -> Result<Cut<(u64, F::Block)>, Cause> {
        loop {
            let mut sequence = lock(self.sequence);
            if mem::replace(&mut sequence.is_broken, true) {
                return Ok(Cut::Pending);
            }
            let preparation = sequence.current.as_ref().and_then(|current| F::preparation(&current.cutter));
            let claimed = if preparation.is_some() { Cut::Busy } else { self.cut(&mut sequence, wanted)? };
            sequence.is_broken = false;
            drop(sequence);
            match (preparation, claimed) {
                (Some(prepare), _) => prepare(),
                (None, Cut::Busy) => {}
                (None, claimed) => return Ok(claimed),
            }
        }
    }

    /// `Cut::Busy` if it has only opened a file.
    fn cut(&mut self, sequence: &mut Sequence<F::Cutter>, wanted: usize) -> Result<Cut<(u64, F::Block)>, Cause> {
        let FileSource { format, settings, .. } = self.source;
        // Blocks start small, so that a short input spreads over all subtasks.
        let share = sequence.handed_out / (4 * self.parallelism);
        let size = self.sizer.size(wanted).min(share.max(self.sizer.size(1)));
        loop {
            let Some(current) = &mut sequence.current else {
                sequence.current = sequence.open_next(format, settings, self.sizer.size(wanted))?;
                return Ok(if sequence.current.is_some() { Cut::Busy } else { Cut::End });
            };
            match format.cut(&mut current.cutter, size, &mut self.buffer)? {
                Cut::Block { block, size } => {
                    sequence.handed_out = sequence.handed_out.saturating_add(size);
                    sequence.next_block += 1;
                    return Ok(Cut::Block { block: (sequence.next_block - 1, block), size });
                }
                Cut::Busy => {}
                Cut::Pending => return Ok(Cut::Pending),
                Cut::End => {
                    if settings.takes_checkpoints {
                        sequence.finished.push(current.saved(
                            Status::Finished,
                            ReadPosition::Start,
                            &sequence.pattern,
                        )?);
                    }
                    sequence.current = None;
                }
            }
        }
    }
}

impl<F: BlockFormat> Poll<F::Batch> for BlockReader<'_, F> {
    fn poll(&mut self, intake: &mut Intake<'_, F::Batch>) -> Result<Polled, Cause> {
        let ((number, block), size) = match self.claim(intake.wanted())? {
            Cut::Block { block, size } => (block, size),
            Cut::Busy | Cut::Pending => return Ok(Polled::Wait(BACKSTOP)),
            Cut::End => return Ok(Polled::End),
        };
        intake.set_block(number);
        if intake.skips_block() {
            return Ok(Polled::Records);
        }
        let bad_records = self.source.format.decode(block, &mut self.buffer, intake.batch())?;
        self.source.settings.meter.add_bad_records(bad_records);
        // The processes of a cluster must all cut at the same places, so they do not adapt the size to their blocks.
        if self.source.settings.shared.is_none() {
            self.sizer.learn(size, intake.batch().len());
        }
        Ok(Polled::Records)
    }
}
