//! The hash table under all keyed state.
//!
//! It exists for one thing that no library table offers: a key's entry can be fetched from memory while earlier records
//! are still being handled, which nearly doubles the speed of large state. Entries lie side by side in *rows*, in the
//! order in which they came, so they take no more memory than they must. Small *slots*, found by linear probing, lead
//! to them.

use std::borrow::Borrow;

use dataflow_core::key::{Ahead, Key, KeyHash};

use crate::dense_index::{DenseIndex, number_of};

const EMPTY: u32 = u32::MAX;

/// So many slots are looked at in one go. A key's home is the first of such a group, so they lie in one cache line.
const NEAR: usize = 4;

/// A table of fewer bytes than this stays in the processor's cache by itself.
const WORTH_PREFETCHING: usize = 384 * 1024;

/// Keys that come with their hashes are found by number only below this. Past it, only slots are fetched in time.
const MOST_IF_HASHED: usize = 1 << 16;

/// Up to so many rows, a table is small.
const SMALL: usize = 4096;

#[allow(missing_docs)]
pub struct Table<K, V> {
    rows: Vec<(K, V)>,
    /// One for each row.
    hashes: Vec<KeyHash>,
    /// None or a power of two of them, at most half in use. The low bits of a hash choose a slot, and so the slot has
    /// room for the hash's other bits above the number of its row.
    slots: Vec<u32>,
    /// The low bits.
    mask: u32,
    numbered: DenseIndex,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: Vec::new(), hashes: Vec::new(), slots: Vec::new(), mask: 0, numbered: DenseIndex::default() }
    }
}

#[allow(missing_docs, clippy::len_without_is_empty)]
impl<K, V> Table<K, V> {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    fn home(&self, hash: KeyHash) -> usize {
        home(hash, self.mask as usize)
    }

    /// The row in a slot. It is past the last row if the slot is empty, or its key cannot have this hash.
    #[inline]
    fn row_in(&self, slot: u32, hash: KeyHash) -> usize {
        (slot ^ (hash.get() & !self.mask)) as usize
    }

    /// Nearly always the row of a key that is in the table, found without a branch for the processor to guess.
    #[inline]
    fn likely_row(&self, hash: KeyHash) -> usize {
        // With no iterator and no closure, each of which would be calls in a debug build.
        #[inline(always)]
        fn min(a: u32, b: u32) -> u32 {
            if a < b { a } else { b }
        }
        let (home, tag) = (self.home(hash), hash.get() & !self.mask);
        let Some(&[a, b, c, d]) = self.slots.get(home..home + NEAR) else { return EMPTY as usize };
        min(min(a ^ tag, b ^ tag), min(c ^ tag, d ^ tag)) as usize
    }

    /// Starts fetching the slot of one key that is to come, and the row of one whose slot was fetched earlier.
    #[inline]
    pub fn prefetch(&self, ahead: Ahead) {
        // A row has a hash and about three slots.
        if self.rows.len() >= WORTH_PREFETCHING / (size_of::<(K, V)>() + 16) {
            prefetch(self.slots.as_ptr().wrapping_add(self.home(ahead.later)).cast());
            let row = self.rows.as_ptr().wrapping_add(self.likely_row(ahead.soon).min(self.rows.len())).cast::<u8>();
            prefetch(row);
            if 64 % size_of::<(K, V)>().max(1) != 0 {
                prefetch(row.wrapping_add(size_of::<(K, V)>().min(64) - 1));
            }
        }
    }

    /// As [`prefetch`](Self::prefetch), for entries that may then be removed.
    #[inline]
    pub fn prefetch_to_remove(&self, ahead: Ahead) {
        self.prefetch(ahead);
        prefetch(self.hashes.as_ptr().wrapping_add(self.likely_row(ahead.soon).min(self.rows.len())).cast());
    }

    /// The row with this hash that `is_match` accepts.
    #[inline]
    pub fn search(&self, hash: KeyHash, is_match: impl Fn(&K, &V) -> bool) -> Option<usize> {
        let accepts = |row: usize| self.rows.get(row).is_some_and(|(key, value)| is_match(key, value));
        let likely = self.likely_row(hash);
        if accepts(likely) {
            return Some(likely);
        }
        std::hint::cold_path();
        self.walk(hash, accepts)
    }

    /// Tries each row from the home of `hash` up to the first empty slot.
    #[inline(always)]
    fn walk(&self, hash: KeyHash, accepts: impl Fn(usize) -> bool) -> Option<usize> {
        let mut slot = self.home(hash);
        // Most new keys are known as such by this one branch, which the processor can guess.
        if (self.likely_row(hash) >= self.rows.len()) & (*self.slots.get(slot + NEAR - 1)? == EMPTY) {
            return None;
        }
        loop {
            let row = self.row_in(self.slots.get(slot).copied().filter(|&slot| slot != EMPTY)?, hash);
            if accepts(row) {
                return Some(row);
            }
            slot = (slot + 1) & self.mask as usize;
        }
    }

    #[inline]
    pub fn find<Q: Eq + ?Sized>(&self, hash: KeyHash, key: &Q) -> Option<usize>
    where
        K: Borrow<Q>,
    {
        self.search(hash, |known, _| known.borrow() == key)
    }

    /// The row of `key`, which gets the value `init()` if it is new.
    #[inline(always)]
    pub fn slot<Q: Key<Owned = K> + ?Sized>(&mut self, hash: KeyHash, key: &Q, init: impl FnOnce() -> V) -> usize
    where
        K: Borrow<Q>,
    {
        let guess = self.guess(key, || hash);
        if self.has_at(guess, key) { guess } else { self.unlikely_row(hash, key, MOST_IF_HASHED, init) }
    }

    /// The value of `key`, which is `init()` if the key is new.
    #[inline(always)]
    pub fn value<Q: Key<Owned = K> + ?Sized>(&mut self, hash: KeyHash, key: &Q, init: impl FnOnce() -> V) -> &mut V
    where
        K: Borrow<Q>,
    {
        self.value_by(key, || hash, MOST_IF_HASHED, init)
    }

    /// As [`value`](Self::value), for a key that has not been hashed, and may not need to be.
    #[inline(always)]
    pub fn value_of<Q: Key<Owned = K> + ?Sized>(&mut self, key: &Q, init: impl FnOnce() -> V) -> &mut V
    where
        K: Borrow<Q>,
    {
        if number_of::<K>(key).is_none() {
            return self.value(KeyHash::of(key), key, init);
        }
        self.value_by(key, || KeyHash::of(key), usize::MAX, init)
    }

    #[inline(always)]
    fn value_by<Q: Key<Owned = K> + ?Sized>(
        &mut self,
        key: &Q,
        hash: impl Fn() -> KeyHash,
        most: usize,
        init: impl FnOnce() -> V,
    ) -> &mut V
    where
        K: Borrow<Q>,
    {
        // Returning from here spares the usual case a second bounds check.
        let guess = self.guess(key, &hash);
        if self.has_at(guess, key) {
            return &mut self.rows[guess].1;
        }
        let row = self.unlikely_row(hash(), key, most, init);
        &mut self.rows[row].1
    }

    /// Nearly always the row of a key that is in the table.
    #[inline(always)]
    fn guess<Q: Key + ?Sized>(&self, key: &Q, hash: impl FnOnce() -> KeyHash) -> usize {
        match number_of::<K>(key) {
            // There is only one such key, as under `window_all`.
            _ if size_of::<K>() == 0 => 0,
            Some(number) if let Some(row) = self.numbered.guess(number) => row,
            _ => self.likely_row(hash()),
        }
    }

    #[inline(always)]
    fn has_at<Q: Eq + ?Sized>(&self, row: usize, key: &Q) -> bool
    where
        K: Borrow<Q>,
    {
        self.rows.get(row).is_some_and(|(known, _)| known.borrow() == key)
    }

    /// As [`slot`](Self::slot), after a wrong guess. It is inlined although it is rare, because a call would take the
    /// key's address, and so keep every record out of registers.
    #[inline(always)]
    fn unlikely_row<Q: Key<Owned = K> + ?Sized>(
        &mut self,
        hash: KeyHash,
        key: &Q,
        most: usize,
        init: impl FnOnce() -> V,
    ) -> usize
    where
        K: Borrow<Q>,
    {
        std::hint::cold_path();
        let row = match self.walk(hash, |row| self.has_at(row, key)) {
            Some(row) => row,
            None => self.insert(hash, key.to_owned(), init()),
        };
        if let Some(number) = number_of::<K>(key) {
            self.numbered.learn(number, row, self.rows.len(), most);
        }
        row
    }

    /// The entry in a row that was found since the last removal.
    #[inline]
    pub fn at(&mut self, row: usize) -> (&K, &mut V) {
        let (key, value) = &mut self.rows[row];
        (key, value)
    }

    /// Adds an entry whose key is not in the table, and returns its row.
    #[inline(never)]
    pub fn insert(&mut self, hash: KeyHash, key: K, value: V) -> usize {
        let row = self.rows.len();
        self.rows.push((key, value));
        self.hashes.push(hash);
        if slots_needed(self.rows.len()) > self.slots.len() {
            self.mask = index(&mut self.slots, &self.hashes);
        } else {
            place(&mut self.slots, hash, row);
        }
        row
    }

    /// Takes a row out. The last row moves into its place.
    pub fn remove(&mut self, row: usize) -> (K, V) {
        unlink(&mut self.slots, &self.hashes, row);
        self.hashes.swap_remove(row);
        self.rows.swap_remove(row)
    }

    /// Removes the entries whose value is `spent`.
    pub fn remove_all(&mut self, spent: impl Fn(&V) -> bool) {
        // Once fewer rows than this are left, it is quicker to make the slots anew than to unlink each.
        let few = self.rows.len() - self.rows.len() / 16;
        for row in (0..self.rows.len()).rev() {
            if spent(&self.rows[row].1) {
                if self.rows.len() > few {
                    unlink(&mut self.slots, &self.hashes, row);
                }
                self.hashes.swap_remove(row);
                self.rows.swap_remove(row);
            }
        }
        if self.rows.len() < few {
            self.mask = index(&mut self.slots, &self.hashes);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.rows.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (KeyHash, &K, &mut V)> {
        self.hashes.iter().zip(&mut self.rows).map(|(&hash, (key, value))| (hash, &*key, value))
    }

    /// Takes every entry. The table keeps its memory, but no more slots than these entries needed.
    pub fn drain(&mut self) -> impl Iterator<Item = (KeyHash, K, V)> {
        self.slots.truncate(slots_for(self.rows.len()));
        self.slots.fill(EMPTY);
        self.mask = self.slots.len().saturating_sub(1) as u32;
        self.hashes.drain(..).zip(self.rows.drain(..)).map(|(hash, (key, value))| (hash, key, value))
    }
}

// What follows is the same for every key and value, and so is compiled once.

/// The slot at which the search for a key begins.
#[inline(always)]
fn home(hash: KeyHash, mask: usize) -> usize {
    hash.get() as usize & mask & !(NEAR - 1)
}

/// A small table has more to spare: then a key is all but never far from its home, which costs a wrong guess.
#[inline]
fn slots_needed(rows: usize) -> usize {
    (4 * rows).min(4 * SMALL).max(2 * rows)
}

fn slots_for(rows: usize) -> usize {
    slots_needed(rows).next_power_of_two().max(16)
}

/// Makes the slots for rows with these hashes, and returns their mask.
#[cold]
fn index(slots: &mut Vec<u32>, hashes: &[KeyHash]) -> u32 {
    let len = slots_for(hashes.len());
    let mask = u32::try_from(len - 1).expect("a subtask has at most two billion keys");
    slots.clear();
    slots.resize(len, EMPTY);
    for (row, &hash) in hashes.iter().enumerate() {
        let later = hashes.get(row + 16).unwrap_or(&hash);
        prefetch(slots.as_ptr().wrapping_add(home(*later, mask as usize)).cast());
        place(slots, hash, row);
    }
    mask
}

#[inline]
fn place(slots: &mut [u32], hash: KeyHash, row: usize) {
    let mask = slots.len() - 1;
    let mut group = home(hash, mask);
    while slots[group + NEAR - 1] != EMPTY {
        group = (group + NEAR) & mask;
    }
    slots[group + used(slots, group)] = (hash.get() & !(mask as u32)) | row as u32;
}

/// How many slots of a group are in use. It fills from its start, so this is also its first free one, found with no branch.
#[inline(always)]
fn used(slots: &[u32], group: usize) -> usize {
    slots[group..group + NEAR].iter().filter(|&&slot| slot != EMPTY).count()
}

/// Frees the slot of `row`, and gives its number to the last row.
fn unlink(slots: &mut [u32], hashes: &[KeyHash], row: usize) {
    let mask = slots.len() - 1;
    let home = |row: usize| home(hashes[row], mask);
    let slot_of = |slots: &[u32], row: usize| {
        let mut group = home(row);
        loop {
            let matches = (0..NEAR).map(|at| u32::from(slots[group + at] as usize & mask == row) << at).sum::<u32>();
            if matches != 0 {
                return group + matches.trailing_zeros() as usize;
            }
            group = (group + NEAR) & mask;
        }
    };
    let mut gap = slot_of(slots, row);
    loop {
        // Any order will do within a group, so closing the gap needs no other row's hash.
        let group = gap & !(NEAR - 1);
        let last = group + used(slots, group) - 1;
        slots[gap] = slots[last];
        slots[last] = EMPTY;
        if last < group + NEAR - 1 {
            break;
        }
        // The group was full, so a later slot may have passed it, and would now be cut off from its home.
        let distance = |from: usize, to: usize| to.wrapping_sub(from) & mask;
        let mut cluster = (last + 1..).map(|slot| slot & mask).take_while(|&slot| slots[slot] != EMPTY);
        let has_passed = |&slot: &usize| distance(home(slots[slot] as usize & mask), slot) >= distance(group, slot);
        let Some(passed) = cluster.find(has_passed) else { break };
        slots[last] = slots[passed];
        gap = passed;
    }
    let last = hashes.len() - 1;
    if row != last {
        slots[slot_of(slots, last)] ^= (last ^ row) as u32;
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
        // Keys that are small numbers are found by those, and others by their slots.
        [(1, 3), (1 << 20, 3), (1 << 20, 7)].into_iter().for_each(|(stride, alike)| check(stride, alike));
    }

    /// So many keys in a row are `alike` in their hashes.
    fn check(stride: u32, alike: u32) {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut model) = (Table::<u32, u32>::default(), HashMap::new());
        for _ in 0..50_000 {
            let key = random.u32(..500) * stride;
            let hash = KeyHash::of(&(key / stride / alike));
            if random.bool() {
                let slot = table.slot(hash, &key, || 0);
                *table.at(slot).1 += 1;
                *model.entry(key).or_insert(0) += 1;
            } else {
                assert_eq!(table.find(hash, &key).map(|slot| table.remove(slot).1), model.remove(&key));
            }
            if random.u32(..1000) == 0 {
                // From a few entries to all.
                let most = random.u32(1..8);
                table.remove_all(|&count| count >= most);
                model.retain(|_, count| *count < most);
            }
            assert_eq!(table.len(), model.len());
        }
        assert_eq!(table.drain().map(|(_, key, value)| (key, value)).collect::<HashMap<_, _>>(), model);
    }
}
