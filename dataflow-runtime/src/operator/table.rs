//! The hash table under all keyed state.
//!
//! It exists for one thing that no library table offers: a key's slot can be fetched from memory while earlier records
//! are still being handled, which nearly doubles the speed of large state. Entries sit in the slots themselves, found
//! by linear probing, so one fetch is nearly always enough.

use std::borrow::Borrow;
use std::cell::Cell;
use std::mem;

use super::{Hash, Key};

thread_local! {
    static SEED: Cell<u64> = const { Cell::new(0) };
}

/// Makes this worker's tables unlike those of the others, and alike on every run.
pub(crate) fn seed_tables(worker: usize) {
    SEED.set((worker as u64) << 48);
}

struct Entry<K, V> {
    hash: Hash,
    key: K,
    value: V,
}

pub(crate) struct Table<K, V> {
    /// None or a power of two of them, at most five eighths full.
    slots: Vec<Option<Entry<K, V>>>,
    len: usize,
    /// Each table has its own. Copying one table into another in slot order would otherwise fill its front first.
    multiplier: u64,
    shift: u32,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        let multiplier = fastrand::Rng::with_seed(SEED.replace(SEED.get() + 1)).u64(..) | 1;
        Self { slots: Vec::new(), len: 0, multiplier, shift: 63 }
    }
}

impl<K, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn home(&self, hash: Hash) -> usize {
        (u64::from(hash.get()).wrapping_mul(self.multiplier) >> self.shift) as usize
    }

    /// Starts fetching the slots where a key with this hash is likely to be.
    #[inline]
    pub fn prefetch(&self, hash: Hash) {
        let slot = self.slots.as_ptr().wrapping_add(self.home(hash)).cast::<u8>();
        prefetch(slot);
        prefetch(slot.wrapping_add(size_of::<Entry<K, V>>().min(64) * 2 - 1));
    }

    /// The slot of the entry with this hash that `is_match` accepts.
    #[inline]
    pub fn search(&self, hash: Hash, mut is_match: impl FnMut(&K, &V) -> bool) -> Option<usize> {
        let mut slot = self.home(hash);
        loop {
            let entry = self.slots.get(slot)?.as_ref()?;
            if entry.hash == hash && is_match(&entry.key, &entry.value) {
                return Some(slot);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    #[inline]
    pub fn find<Q: Eq + ?Sized>(&self, hash: Hash, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.search(hash, |known, _| known.borrow() == key)
    }

    /// The slot of `key`, which gets the value `init()` if it is new.
    #[inline]
    pub fn slot<Q: Key<Owned = K> + ?Sized>(&mut self, hash: Hash, key: &Q, init: impl FnOnce() -> V) -> usize
    where
        K: Borrow<Q>,
    {
        self.find(hash, key).unwrap_or_else(|| self.insert(hash, key.to_owned(), init()))
    }

    /// The entry in a slot that was found since the last insertion or removal.
    #[inline]
    pub fn at(&mut self, slot: usize) -> (&K, &mut V) {
        let entry = self.slots[slot].as_mut().expect("the slot is in use");
        (&entry.key, &mut entry.value)
    }

    /// Adds an entry whose key is not in the table, and returns its slot.
    #[inline(never)]
    pub fn insert(&mut self, hash: Hash, key: K, value: V) -> usize {
        if self.len * 8 >= self.slots.len() * 5 {
            self.grow();
        }
        self.len += 1;
        self.place(Entry { hash, key, value })
    }

    #[inline]
    fn place(&mut self, entry: Entry<K, V>) -> usize {
        let mut slot = self.home(entry.hash);
        while self.slots[slot].is_some() {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        self.slots[slot] = Some(entry);
        slot
    }

    /// Homes keep their order as the table doubles, so this reads and writes memory in sequence.
    #[cold]
    fn grow(&mut self) {
        let slots = (self.slots.len() * 2).max(8);
        let old = mem::replace(&mut self.slots, std::iter::repeat_with(|| None).take(slots).collect());
        self.shift = 64 - slots.trailing_zeros();
        for entry in old.into_iter().flatten() {
            self.place(entry);
        }
    }

    pub fn remove(&mut self, mut slot: usize) -> (K, V) {
        let removed = self.slots[slot].take().expect("the slot is in use");
        self.len -= 1;
        // Moves back each later entry of the cluster that the gap would cut off from its home.
        let mask = self.slots.len() - 1;
        let mut next = (slot + 1) & mask;
        while let Some(entry) = &self.slots[next] {
            if next.wrapping_sub(self.home(entry.hash)) & mask >= next.wrapping_sub(slot) & mask {
                self.slots.swap(slot, next);
                slot = next;
            }
            next = (next + 1) & mask;
        }
        (removed.key, removed.value)
    }

    /// Removes the entries whose value is `spent`, which may be asked twice.
    pub fn remove_all(&mut self, spent: impl Fn(&V) -> bool) {
        for slot in 0..self.slots.len() {
            while self.slots[slot].as_ref().is_some_and(|entry| spent(&entry.value)) {
                self.remove(slot);
            }
        }
        // Whoever visits every entry must not go on paying for a crowd that has left.
        if self.len * 16 < self.slots.len() {
            for entry in mem::take(self).slots.into_iter().flatten() {
                self.insert(entry.hash, entry.key, entry.value);
            }
        }
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Hash, &K, &mut V)> {
        self.slots.iter_mut().flatten().map(|entry| (entry.hash, &entry.key, &mut entry.value))
    }

    /// Takes every entry, and must be run to its end. The table keeps its memory if that was well used.
    pub fn drain(&mut self) -> impl Iterator<Item = (Hash, K, V)> {
        let sparse = if mem::take(&mut self.len) * 8 < self.slots.len() { mem::take(self).slots } else { Vec::new() };
        let entries = self.slots.iter_mut().filter_map(Option::take).chain(sparse.into_iter().flatten());
        entries.map(|entry| (entry.hash, entry.key, entry.value))
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code)]
fn prefetch(address: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: SSE is part of x86-64, and a prefetch is a hint: it reads nothing and never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn prefetch(_: *const u8) {}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn agrees_with_the_standard_map_when_hashes_collide() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut model) = (Table::<u32, u32>::default(), HashMap::new());
        for _ in 0..50_000 {
            let key = random.u32(..500);
            let hash = Hash::of(&(key / 3));
            if random.bool() {
                let slot = table.slot(hash, &key, || 0);
                *table.at(slot).1 += 1;
                *model.entry(key).or_insert(0) += 1;
            } else {
                assert_eq!(table.find(hash, &key).map(|slot| table.remove(slot).1), model.remove(&key));
            }
            assert_eq!(table.len(), model.len());
        }
        assert_eq!(table.drain().map(|(_, key, value)| (key, value)).collect::<HashMap<_, _>>(), model);
    }
}
