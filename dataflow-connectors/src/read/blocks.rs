//! All subtasks work through the files together, each claiming the next block.

use std::sync::Mutex;
use std::{mem, vec};

use dataflow_runtime::{Batch, Cause, Intake, Poll, Polled, Subtask};

use super::input::{Access, Input};
use super::listing::Listed;
use super::pipe::BACKSTOP;
use super::{FileSource, Sizer};
use crate::format::Decode;
use crate::lock;
use crate::text::Cut;

/// What has not been claimed. The blocks begun are always a prefix of the input, so this is the source's position.
pub(super) struct Sequence<C> {
    current: Option<C>,
    later: vec::IntoIter<Listed>,
    handed_out: usize,
    next_block: u64,
    /// A cut went wrong, and the job is about to fail. Another must not follow it, and bury that error under its own.
    is_broken: bool,
}

impl<C> Sequence<C> {
    pub fn new(files: Vec<Listed>) -> Self {
        Self { current: None, later: files.into_iter(), handed_out: 0, next_block: 0, is_broken: false }
    }
}

pub(super) struct BlockReader<'a, F: Decode> {
    source: &'a FileSource<F>,
    sequence: &'a Mutex<Sequence<F::Cutter>>,
    sizer: Sizer,
    buffer: Vec<u8>,
    parallelism: usize,
}

impl<'a, F: Decode> BlockReader<'a, F> {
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
        let sequence = &mut *lock(self.sequence);
        if mem::replace(&mut sequence.is_broken, true) {
            return Ok(Cut::Pending);
        }
        let claimed = self.cut(sequence, wanted)?;
        sequence.is_broken = false;
        Ok(claimed)
    }

    fn cut(&mut self, sequence: &mut Sequence<F::Cutter>, wanted: usize) -> Result<Cut<(u64, F::Block)>, Cause> {
        let FileSource { format, settings, .. } = self.source;
        // Blocks start small, so that a short input spreads over all subtasks.
        let share = sequence.handed_out / (4 * self.parallelism);
        let size = self.sizer.size(wanted).min(share.max(self.sizer.size(1)));
        loop {
            let file = match &mut sequence.current {
                Some(file) => file,
                None => {
                    let Some(Listed { path, metadata }) = sequence.later.next() else { return Ok(Cut::End) };
                    let access = if metadata.is_file() { Access::Whole } else { Access::Pipe };
                    sequence.current.insert(format.open(Input::new(path, access, settings))?)
                }
            };
            match format.cut(file, size, &mut self.buffer)? {
                Cut::Block { block, size } => {
                    sequence.handed_out = sequence.handed_out.saturating_add(size);
                    sequence.next_block += 1;
                    return Ok(Cut::Block { block: (sequence.next_block - 1, block), size });
                }
                Cut::Busy => {}
                Cut::Pending => return Ok(Cut::Pending),
                Cut::End => sequence.current = None,
            }
        }
    }
}

impl<F: Decode> Poll<F::Batch> for BlockReader<'_, F> {
    fn poll(&mut self, intake: &mut Intake<'_, F::Batch>) -> Result<Polled, Cause> {
        let ((number, block), size) = match self.claim(intake.wanted())? {
            Cut::Block { block, size } => (block, size),
            Cut::Busy | Cut::Pending => return Ok(Polled::Wait(BACKSTOP)),
            Cut::End => return Ok(Polled::End),
        };
        let bad_records = self.source.format.decode(block, &mut self.buffer, intake.batch())?;
        self.source.settings.meter.add_bad_records(bad_records);
        self.sizer.learn(size, intake.batch().len());
        if self.source.settings.ordered {
            intake.set_block(number);
        }
        Ok(Polled::Records)
    }
}
