//! Entries in memory, in the order in which they were written.

use std::iter;
use std::sync::Arc;

use dataflow_core::Cause;
use dataflow_core::codec::{Encoder, ReadBack};
use dataflow_core::prefetch::prefetch;

use super::merge::keep_newest;
use super::run::{Estimate, Run, RunWriter};
use super::{Entry, HashRange, SameKey, WorkingFolder};
use crate::snapshot::cannot_save;

/// The memory that an entry takes beside its bytes: its slot, its share of an [`Index`], and its place in a sort.
const OVERHEAD: usize = 36;

#[derive(Default)]
pub(super) struct Memtable {
    pairs: Encoder,
    /// They lie apart, so that `pairs` can be read back as values of one type.
    tombstones: Encoder,
    slots: Vec<Slot>,
    index: Index,
}

/// Where an entry's bytes lie.
#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    start: u32,
    end: u32,
    is_tombstone: bool,
}

impl Slot {
    #[inline]
    fn entry<'b>(self, pairs: &'b [u8], tombstones: &'b [u8]) -> Entry<'b> {
        let Self { hash, start, end, is_tombstone } = self;
        Entry {
            hash,
            is_tombstone,
            pairs: &(if is_tombstone { tombstones } else { pairs })[start as usize..end as usize],
        }
    }
}

impl Memtable {
    #[inline]
    pub fn add(
        &mut self,
        hash: u32,
        is_tombstone: bool,
        write: impl FnOnce(&mut Encoder) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        let out = if is_tombstone { &mut self.tombstones } else { &mut self.pairs };
        let start = out.bytes.len() as u32;
        write(out)?;
        let end = u32::try_from(out.bytes.len()).map_err(|_| "the state of one key is over the limit of 4 GB")?;
        self.slots.push(Slot { hash, start, end, is_tombstone });
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    #[inline]
    pub fn memory(&self) -> usize {
        self.pairs.bytes.len() + self.tombstones.bytes.len() + self.slots.len() * OVERHEAD
    }

    /// The entries with this hash, the newest first.
    #[inline]
    pub fn find(&mut self, hash: u32) -> impl Iterator<Item = Entry<'_>> {
        let (pairs, tombstones) = (&self.pairs.bytes, &self.tombstones.bytes);
        self.index.find(&self.slots, hash).map(move |slot| slot.entry(pairs, tombstones))
    }

    /// Ends the writing. `expect` tells an encoder the type that its pairs will be read as.
    pub fn freeze(self, expect: fn(&Encoder)) -> (Frozen, Index) {
        expect(&self.pairs);
        let read_back = self.pairs.read_back();
        (
            Frozen { pairs: self.pairs.bytes, tombstones: self.tombstones.bytes, slots: self.slots, read_back },
            self.index,
        )
    }
}

/// A memtable that is read while another thread writes it as a run.
pub(super) struct Frozen {
    pairs: Vec<u8>,
    tombstones: Vec<u8>,
    slots: Vec<Slot>,
    read_back: Option<ReadBack>,
}

impl Frozen {
    pub fn len(&self) -> usize {
        self.slots.len()
    }

    /// See [`Memtable::find`].
    #[inline]
    pub fn find<'f>(&'f self, index: &'f mut Index, hash: u32) -> impl Iterator<Item = Entry<'f>> {
        index.find(&self.slots, hash).map(|slot| slot.entry(&self.pairs, &self.tombstones))
    }

    /// Proves that each value reads back as it was.
    pub fn verify(&self) -> Result<(), Cause> {
        self.read_back.map_or(Ok(()), |check| check.run(&self.pairs)).map_err(cannot_save)
    }

    pub fn write(&self, folder: Arc<WorkingFolder>, filter_bits: usize, same_key: SameKey) -> Result<Run, Cause> {
        self.verify()?;
        // By hash, and then the newest first.
        let key_of = |(slot, index): (&Slot, u32)| u64::from(slot.hash) << 32 | u64::from(!index);
        let mut order: Vec<u64> = self.slots.iter().zip(0..).map(key_of).collect();
        order.sort_unstable();
        let (hash_of, slot_of) = (|key: &u64| (key >> 32) as u32, |key: &u64| self.slots[!(*key as u32) as usize]);
        let hashes = HashRange { first: order.first().map_or(0, hash_of), last: order.last().map_or(0, hash_of) };
        let (entries, bytes) =
            (order.len() as u64, (self.pairs.len() + self.tombstones.len() + 5 * order.len()) as u64);
        let mut writer = RunWriter::new(folder, Estimate { hashes, entries, bytes, filter_bits })?;
        let (mut rest, mut entries) = (&order[..], Vec::new());
        // The entries lie all over the memtable, so a few hundred are fetched from memory side by side.
        while let Some(last) = rest.get(255).or(rest.last()).map(hash_of) {
            let keys;
            (keys, rest) = rest.split_at(rest.iter().take_while(|key| hash_of(key) <= last).count());
            entries.clear();
            entries.extend(keys.iter().map(|key| slot_of(key).entry(&self.pairs, &self.tombstones)));
            entries.iter().for_each(|entry| prefetch(entry.pairs.as_ptr().cast()));
            keep_newest(&mut entries, same_key)?;
            writer.add(&entries)?;
        }
        writer.finish()
    }
}

/// A chained hash table of slots. It catches up only when it is asked, so state that fits in memory never builds one.
#[derive(Default)]
pub(super) struct Index {
    /// The newest slot of each chain.
    heads: Vec<u32>,
    /// For each slot, the one before it in its chain.
    links: Vec<u32>,
}

const NO_SLOT: u32 = u32::MAX;

impl Index {
    #[inline]
    fn find<'s>(&'s mut self, slots: &'s [Slot], hash: u32) -> impl Iterator<Item = Slot> {
        if self.links.len() < slots.len() {
            self.catch_up(slots);
        }
        let mut next = self.heads.get(hash as usize & self.heads.len().wrapping_sub(1)).copied().unwrap_or(NO_SLOT);
        let chain = iter::from_fn(move || {
            let slot = *slots.get(next as usize)?;
            next = self.links[next as usize];
            Some(slot)
        });
        chain.filter(move |slot| slot.hash == hash)
    }

    fn catch_up(&mut self, slots: &[Slot]) {
        if self.heads.len() < 2 * slots.len() {
            self.heads = vec![NO_SLOT; (2 * slots.len()).next_power_of_two()];
            self.links.clear();
        }
        let mask = self.heads.len() - 1;
        for (index, slot) in slots.iter().enumerate().skip(self.links.len()) {
            self.links.push(std::mem::replace(&mut self.heads[slot.hash as usize & mask], index as u32));
        }
    }
}
