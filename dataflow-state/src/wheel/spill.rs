//! Timers that wait on disk. A bin is unsorted and is read only once, when it is due, so its entries are simply put in files.

use std::sync::Arc;

use dataflow_core::codec::{Data, Encoder, values};
use dataflow_core::{Cause, panics};

use super::{TimerEntry, TimerId, TimerWheel};
use crate::disk::{ScratchFile, WorkingFolder};
use crate::snapshot::{AnyTable, Destination};

/// A file has at most so many entries, so that reading it takes little memory.
const MOST_IN_A_FILE: usize = 1 << 16;

/// So few entries stay in memory under any budget.
const FEW: usize = 64;

#[allow(clippy::type_complexity, reason = "these are the types of `encode` and `decode`")]
pub(super) struct Spill<T> {
    folder: Arc<WorkingFolder>,
    node: usize,
    most_in_memory: usize,
    on_disk: usize,
    encode: fn(&[TimerEntry<T>]) -> Result<Vec<u8>, Cause>,
    decode: fn(&[u8]) -> Result<Vec<TimerEntry<T>>, Cause>,
}

impl<T> TimerWheel<T> {
    /// Places the entries that a bin had on disk.
    #[cold]
    pub(super) fn place_from(&mut self, files: Vec<ScratchFile>) {
        for file in files {
            let Some(spill) = &mut self.spill else { return };
            let read = file.read().and_then(|bytes| (spill.decode)(&bytes));
            let entries = read.unwrap_or_else(|cause| panics::fail(spill.node, &cause));
            spill.on_disk -= entries.len();
            entries.into_iter().for_each(|entry| self.place(entry));
            self.spill_if_full();
        }
    }

    /// Moves the entries of the large bins to disk, if there are too many in memory.
    pub(super) fn spill_if_full(&mut self) {
        let Some(spill) = self.spill.as_deref_mut() else { return };
        if self.bins.iter().map(|bin| bin.entries.len()).sum::<usize>() <= spill.most_in_memory {
            return;
        }
        for bin in self.bins.iter_mut().filter(|bin| bin.entries.len() > (spill.most_in_memory / FEW).max(1)) {
            // One entry stays, to show that the bin is not empty.
            let last = bin.entries.split_off(bin.entries.len() - 1);
            for entries in std::mem::replace(&mut bin.entries, last).chunks(MOST_IN_A_FILE) {
                let file = (spill.encode)(entries).and_then(|bytes| ScratchFile::write(&spill.folder, &bytes));
                bin.files.push(file.unwrap_or_else(|cause| panics::fail(spill.node, &cause)));
                spill.on_disk += entries.len();
            }
        }
    }
}

/// The memory of an entry, with a short string if its key owns anything.
const fn entry_bytes<T>() -> usize {
    size_of::<TimerEntry<T>>() + if std::mem::needs_drop::<T>() { 48 } else { 0 }
}

impl<T: Data> AnyTable for TimerWheel<T> {
    fn demand(&self) -> usize {
        (self.waiting() + self.cancelled) * entry_bytes::<T>()
    }

    fn fit(&mut self, allowance: usize, to: &Destination<'_>) -> Result<(), Cause> {
        if self.spill.is_none() && self.demand() > allowance {
            let (folder, node) = (Arc::clone(to.folder), to.node);
            self.spill = Some(Box::new(Spill { folder, node, most_in_memory: 0, on_disk: 0, encode, decode }));
        }
        if let Some(spill) = &mut self.spill {
            // Each timer keeps a byte in memory, and bins have room to grow.
            spill.most_in_memory = (allowance.saturating_sub(spill.on_disk) / entry_bytes::<T>() / 2).max(FEW);
            self.spill_if_full();
        }
        Ok(())
    }
}

fn encode<T: Data>(entries: &[TimerEntry<T>]) -> Result<Vec<u8>, Cause> {
    let mut out = Encoder::default();
    entries.iter().try_for_each(|it| out.put(&(it.time, it.number, it.id.0, it.hash, &it.payload)))?;
    Ok(out.bytes)
}

fn decode<T: Data>(bytes: &[u8]) -> Result<Vec<TimerEntry<T>>, Cause> {
    let entry = |(time, number, id, hash, payload)| TimerEntry { time, number, id: TimerId(id), hash, payload };
    values(bytes).map(|read| read.map(entry)).collect()
}
