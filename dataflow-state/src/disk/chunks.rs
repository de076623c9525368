//! A run that is read from front to back. Its entries are *chunks* of values, and the hash of each is its number.

use std::sync::Arc;

use dataflow_core::Cause;

use super::run::{Estimate, RunWriter, take_entry};
use super::{Entry, HashRange, Run, View, WorkingFolder};

pub(crate) struct Chunks {
    run: Arc<Run>,
    /// The chunks that have not been read to their end.
    left: HashRange,
}

impl Chunks {
    /// Writes `count` chunks, which is at least one.
    pub fn write(
        folder: &Arc<WorkingFolder>,
        count: usize,
        next: &mut dyn FnMut() -> Result<Vec<u8>, Cause>,
    ) -> Result<Self, Cause> {
        let all = HashRange { first: 0, last: u32::try_from(count - 1)? };
        // With so many bytes, each chunk gets a block of its own.
        let estimate = Estimate { hashes: all, entries: count as u64, bytes: u64::MAX, filter_bits: 0 };
        let mut writer = RunWriter::new(Arc::clone(folder), estimate)?;
        for hash in all.first..=all.last {
            writer.add(&[Entry { hash, is_tombstone: false, pairs: &next()? }])?;
        }
        Ok(Self { run: writer.finish()?.into(), left: all })
    }

    /// Reads the first chunk that is left.
    pub fn first<'b>(&self, buffer: &'b mut Vec<u8>) -> Result<&'b [u8], Cause> {
        let block = self.run.block_with(self.left.first);
        self.run.read(block..block + 1, buffer)?;
        Ok(take_entry(&mut &buffer[..]).ok_or("a chunk of its state on disk is empty")?.pairs)
    }

    /// Lets go of the first chunk, and says whether there is another.
    pub fn advance(&mut self) -> bool {
        let has_more = self.left.first < self.left.last;
        self.left.first += u32::from(has_more);
        has_more
    }

    /// The chunks that are left, for a checkpoint.
    pub fn view(&self) -> View {
        View { run: Arc::clone(&self.run), hashes: self.left }
    }
}
