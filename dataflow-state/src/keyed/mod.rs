//! The store of all keyed state.
//!
//! It is a hash table of our own, for one thing that no library's offers: a key's entry can be fetched from memory
//! while earlier records are still being handled, which nearly doubles the speed of large state. Entries lie side by
//! side in *rows*, so they take no more memory than they must. The [`slots`] lead to them.
//!
//! Rows are placed by the [`KeyHash`] that routed their keys. That hash is the same in every run, so keys can be chosen
//! to collide. A table that meets a very long probe therefore places all its rows anew, by [`KeyHash::seeded`]. Its
//! first guess is then always wrong, and only the slow path after a wrong guess knows of the change.
//!
//! In a checkpointed job a large table also has a [`tier`] on disk.

mod cut;
mod footprint;
mod marks;
mod tier;

use std::collections::VecDeque;
use std::hash::Hash;
use std::{fmt, iter, mem};

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Exact};
use dataflow_core::key::{Ahead, KeyHash};
use dataflow_core::prefetch::{prefetch, prefetch_list, prefetch_owned};

use self::marks::{Marks, Turn};
use self::tier::{Standby, Tier};
use crate::dense_index::{DenseIndex, number_of};
use crate::footprint::Footprint;
use crate::key::{HashedKey, Key, KeyRef};
use crate::slots::{self, EMPTY, LONGEST_PROBE, NEAR};
use crate::snapshot::{AsItIs, KeyedStore, SavedEntries, Tables, keys_collide};
use crate::windowed::TimeRange;

/// A table of fewer bytes than this stays in the processor's cache by itself.
const WORTH_PREFETCHING: usize = 384 * 1024;

/// A key that comes with its hash is found by its number only below this, because the dense index is not prefetched.
const MOST_IF_HASHED: usize = 1 << 16;

/// A value for each key of one subtask.
///
/// It is like a `HashMap` that checkpoints can save and share out again by key. Look a key up by the
/// [`KeyRef`] of a record or a timer, or by a plain reference. Even reading takes `&mut self`, since a lookup may
/// rearrange the table. In a `#![checkpointed]` job, the entries that do not fit in memory lie on disk.
pub struct KeyedState<K, V> {
    rows: Vec<(K, V)>,
    /// For each row, the hash that placed it.
    hashes: Vec<KeyHash>,
    slots: Vec<u32>,
    /// The bits of a hash that choose its slot.
    mask: u32,
    is_seeded: bool,
    dense_index: DenseIndex,
    /// Empty unless there is a `tier`.
    marks: Vec<Marks>,
    turn: Turn,
    tier: Option<Box<Tier<K, V>>>,
    standby: Option<Box<Standby<K, V>>>,
    /// The number of rows at which the `standby` is used.
    look_again_at: usize,
    footprint: Footprint,
    /// About the most rows that there have been since memory was last given back.
    most_rows_held: usize,
}

/// Where an entry lies in a [`KeyedState`], until the next lookup, insertion or removal.
#[derive(Clone, Copy)]
pub struct Row(usize);

/// A search has passed more slots than it may.
struct LongProbe;

impl<K, V> Default for KeyedState<K, V> {
    fn default() -> Self {
        let (rows, hashes, slots, mask, is_seeded, dense_index) = Default::default();
        let (marks, turn, tier, standby, footprint, most_rows_held) = Default::default();
        Self {
            rows,
            hashes,
            slots,
            mask,
            is_seeded,
            dense_index,
            marks,
            turn,
            tier,
            standby,
            look_again_at: usize::MAX,
            footprint,
            most_rows_held,
        }
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for KeyedState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut map = f.debug_map();
        map.entries(self.in_memory());
        if self.absent() == 0 { map.finish() } else { map.finish_non_exhaustive() }
    }
}

impl<K, V> KeyedState<K, V> {
    /// No keys yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// How many keys have a value.
    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len() + self.absent()
    }

    /// Whether no key has a value.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries that are in memory. Those are all, unless a store lists the table in its [`Tables`].
    #[doc(hidden)]
    pub fn in_memory(&self) -> impl Iterator<Item = (&K, &V)> {
        self.rows.iter().map(|(key, value)| (key, value))
    }

    /// The entries of a table that no store lists, with values that can be changed.
    #[doc(hidden)]
    pub fn in_memory_mut(&mut self) -> impl Iterator<Item = (&K, &mut V)> {
        assert!(self.tier.is_none(), "the disk would not learn of the changes");
        self.rows.iter_mut().map(|(key, value)| (&*key, value))
    }

    /// Takes out every key with its value.
    pub fn drain(&mut self) -> impl Iterator<Item = (K, V)> {
        let mut spilled = self.detach();
        // The table keeps its memory, but no more slots than these entries needed.
        self.slots.truncate(slots::slots_for(self.rows.len()));
        self.slots.fill(EMPTY);
        self.mask = self.slots.len().saturating_sub(1) as u32;
        self.hashes.clear();
        let mut rows = self.rows.drain(..);
        iter::from_fn(move || rows.next().or_else(|| spilled.as_mut()?.next()))
    }
}

impl<K: Hash, V> KeyedState<K, V> {
    /// The value of `key`, if it has one.
    #[inline(always)]
    pub fn get(&mut self, key: impl KeyRef<K>) -> Option<&V> {
        self.get_mut(key).map(|value| &*value)
    }

    /// The value of `key`, if it has one, to change.
    #[inline(always)]
    pub fn get_mut(&mut self, key: impl KeyRef<K>) -> Option<&mut V> {
        let Row(row) = self.find(key)?;
        Some(&mut self.rows[row].1)
    }

    /// The value of `key`, which is `init()` if it had none.
    #[inline(always)]
    pub fn get_or_insert_with(&mut self, key: impl KeyRef<K>, init: impl FnOnce() -> V) -> &mut V {
        self.entry(key, init).2
    }

    /// Gives `key` this value, and returns the one that it had.
    #[inline]
    pub fn insert(&mut self, key: impl KeyRef<K>, value: V) -> Option<V> {
        let mut value = Some(value);
        let stored = self.get_or_insert_with(key, || value.take().expect("it is taken once"));
        value.map(|value| mem::replace(stored, value))
    }

    /// Takes out the value of `key`, if it has one.
    #[inline]
    pub fn remove(&mut self, key: impl KeyRef<K>) -> Option<V> {
        let row = self.find(key)?;
        Some(self.remove_row(row).1)
    }

    /// Calls `visit` with each entry, in no particular order, until it fails.
    pub fn try_for_each<E>(&mut self, mut visit: impl FnMut(&K, &mut V) -> Result<(), E>) -> Result<(), E> {
        if self.absent() == 0 {
            self.detach();
            return self.in_memory_mut().try_for_each(|(key, value)| visit(key, value));
        }
        let mut outcome = Ok(());
        self.rewrite(&mut |key, value| {
            if outcome.is_ok() {
                outcome = visit(key, value);
            }
            true
        });
        outcome
    }

    /// Takes the entries of a table that has spilled through memory, a few at a time.
    #[cold]
    fn rewrite(&mut self, is_wanted: &mut dyn FnMut(&K, &mut V) -> bool) {
        for (key, mut value) in mem::replace(self, self.successor()).drain() {
            if is_wanted(&key, &mut value) {
                self.insert_new(KeyHash::of(&key), key, value);
            }
        }
    }

    /// Keeps only the entries for which `is_wanted` is true.
    pub fn retain(&mut self, mut is_wanted: impl FnMut(&K, &mut V) -> bool) {
        if self.absent() > 0 {
            return self.rewrite(&mut is_wanted);
        }
        // Any value may change, so what has been written is of no more use.
        self.detach();
        // Once fewer rows than this are left, it is quicker to make the slots anew than to unlink each row.
        let few = self.rows.len() - self.rows.len() / 16;
        for row in (0..self.rows.len()).rev() {
            let (key, value) = &mut self.rows[row];
            if is_wanted(key, value) {
            } else if self.rows.len() > few {
                self.remove_row(Row(row));
            } else {
                self.hashes.swap_remove(row);
                self.rows.swap_remove(row);
            }
        }
        if self.rows.len() < few {
            self.reindex();
        }
    }
}

/// For the built-in operators, which come back to a row without a second lookup.
#[doc(hidden)]
impl<K: Hash, V> KeyedState<K, V> {
    #[inline(always)]
    pub fn find(&mut self, key: impl KeyRef<K>) -> Option<Row> {
        let (guess, hash) = self.guess(key);
        let row = if self.has_at(guess, key) { guess } else { self.find_unlikely(key, hash)? };
        self.touch(row);
        Some(Row(row))
    }

    /// The entry of `key`, which gets the value `init()` if it is new.
    #[inline(always)]
    pub fn entry(&mut self, key: impl KeyRef<K>, init: impl FnOnce() -> V) -> (Row, &K, &mut V) {
        let (guess, hash) = self.guess(key);
        // Returning from here spares the usual case a second bounds check.
        if self.has_at(guess, key) {
            self.touch(guess);
            let (key, value) = &mut self.rows[guess];
            return (Row(guess), key, value);
        }
        let hash = hash.unwrap_or_else(|| key.key_hash());
        let row = match self.find_unlikely(key, Some(hash)) {
            Some(row) => {
                self.touch(row);
                row
            }
            None => self.insert_new(hash, key.to_key(), init()).0,
        };
        if let Some(number) = number_of::<K>(key.borrowed())
            && self.absent() == 0
        {
            let most = if key.known_hash().is_some() { MOST_IF_HASHED } else { usize::MAX };
            self.dense_index.learn(number, row, self.rows.len(), most);
        }
        let (key, value) = &mut self.rows[row];
        (Row(row), key, value)
    }

    #[inline]
    pub fn at(&mut self, Row(row): Row) -> (&K, &mut V) {
        let (key, value) = &mut self.rows[row];
        (key, value)
    }

    /// Adds an entry whose key is not in the table. `hash` is the key's [`KeyHash::of`].
    #[inline(always)]
    pub fn insert_new(&mut self, hash: KeyHash, key: K, value: V) -> Row {
        if self.is_seeded || self.tier.is_some() || self.rows.len() >= self.look_again_at {
            self.insert_unusual(hash, key, value)
        } else {
            self.insert_placed(hash, key, value)
        }
    }

    #[inline(never)]
    fn insert_unusual(&mut self, hash: KeyHash, key: K, value: V) -> Row {
        self.make_room();
        let row = self.insert_placed(if self.is_seeded { KeyHash::seeded(&key) } else { hash }, key, value);
        self.mark_as_new(row);
        row
    }

    /// Takes a row out. The last row moves into its place.
    #[inline]
    pub fn remove_row(&mut self, Row(row): Row) -> (K, V) {
        self.bury(row);
        self.take_row(row)
    }

    fn take_row(&mut self, row: usize) -> (K, V) {
        let probes = slots::unlink(&mut self.slots, &self.hashes, row);
        self.hashes.swap_remove(row);
        let removed = self.rows.swap_remove(row);
        if probes > self.longest_probe() {
            self.reseed();
        }
        removed
    }

    /// Adds an entry from a checkpoint, unless an equal key is there already.
    pub fn load_new(&mut self, hash: KeyHash, key: K, value: V) -> Result<Row, Cause>
    where
        K: Key,
    {
        match self.find(HashedKey(&key, hash, None)) {
            Some(_) => Err(keys_collide()),
            None => Ok(self.insert_new(hash, key, value)),
        }
    }
}

/// For a table that is placed by the seeded hash from the start, and whose owner keeps those hashes.
impl<K: Hash, V> KeyedState<K, V> {
    pub(crate) fn seeded() -> Self {
        let mut table = Self::default();
        table.is_seeded = true;
        table
    }

    /// The row that was placed by `hash` and that `is_match` accepts.
    #[inline]
    pub(crate) fn search(&self, hash: KeyHash, is_match: impl Fn(&K, &V) -> bool) -> Option<Row> {
        let accepts = |row: usize| self.rows.get(row).is_some_and(|(key, value)| is_match(key, value));
        let likely = self.likely_row(hash);
        if accepts(likely) {
            return Some(Row(likely));
        }
        std::hint::cold_path();
        self.walk(hash, accepts).ok()?.map(Row)
    }

    #[inline(never)]
    pub(crate) fn insert_placed(&mut self, hash: KeyHash, key: K, value: V) -> Row {
        let row = self.rows.len();
        self.rows.push((key, value));
        self.hashes.push(hash);
        if slots::slots_needed(self.rows.len()) > self.slots.len() {
            self.reindex();
        } else if !slots::place(&mut self.slots, hash, row) && !self.is_seeded {
            self.reseed();
        }
        Row(row)
    }

    /// As [`prefetch`](Self::prefetch), for entries that will then be removed.
    #[inline]
    pub(crate) fn prefetch_to_remove(&self, ahead: Ahead) {
        self.prefetch(ahead);
        prefetch(self.hashes.as_ptr().wrapping_add(self.likely_row(ahead.soon).min(self.rows.len())).cast());
    }
}

impl<K: Hash, V> KeyedState<K, V> {
    /// Nearly always the row of a key that is in the table. With it comes the key's hash, if that had to be known.
    #[inline(always)]
    fn guess(&self, key: impl KeyRef<K>) -> (usize, Option<KeyHash>) {
        if let Some(ahead) = key.ahead() {
            self.prefetch(ahead);
        }
        match number_of::<K>(key.borrowed()) {
            // There is only one such key, as under `window_all`.
            _ if size_of::<K>() == 0 => (0, None),
            Some(number) if let Some(row) = self.dense_index.guess(number) => (row, None),
            Some(_) => (self.likely_row(key.key_hash()), None),
            None => {
                let hash = key.key_hash();
                (self.likely_row(hash), Some(hash))
            }
        }
    }

    /// Nearly always the row of a key with this hash, found without a branch for the processor to guess.
    #[inline]
    fn likely_row(&self, hash: KeyHash) -> usize {
        // With no iterator and no closure, each of which would be calls in a debug build.
        #[inline(always)]
        fn min(a: u32, b: u32) -> u32 {
            if a < b { a } else { b }
        }
        let (home, tag) = (slots::home(hash, self.mask as usize), hash.get() & !self.mask);
        let Some(&[a, b, c, d]) = self.slots.get(home..home + NEAR) else { return EMPTY as usize };
        min(min(a ^ tag, b ^ tag), min(c ^ tag, d ^ tag)) as usize
    }

    /// Starts fetching the slot of one key that is to come, the row of one whose slot was fetched earlier, and the
    /// strings of one whose row was fetched earlier.
    #[inline]
    fn prefetch(&self, ahead: Ahead) {
        if self.is_worth_prefetching() {
            self.prefetch_slot(ahead.later);
            let soon = self.likely_row(ahead.soon);
            let row = self.rows.as_ptr().wrapping_add(soon.min(self.rows.len())).cast::<u8>();
            prefetch(row);
            if let Some(marks) = self.marks.get(soon / marks::ROWS) {
                prefetch(std::ptr::from_ref(marks).cast());
            }
            // Allocators align the rows to 16 bytes and no further, so even a row of 32 may lie in two cache lines.
            if 16 % size_of::<(K, V)>().max(1) != 0 {
                prefetch(row.wrapping_add(size_of::<(K, V)>().min(128) - 1));
            }
            // A row that is longer than a cache line may touch three.
            if size_of::<(K, V)>() > 64 {
                prefetch(row.wrapping_add(64));
            }
            if mem::needs_drop::<(K, V)>()
                && let Some((key, value)) = self.rows.get(self.likely_row(ahead.sooner))
            {
                prefetch_owned(key);
                // A value that is no larger has at most one list.
                if size_of::<V>() <= size_of::<VecDeque<u8>>() { prefetch_list(value) } else { prefetch_owned(value) }
            }
        }
    }

    #[inline(always)]
    pub(crate) fn is_worth_prefetching(&self) -> bool {
        // A row has a hash and about three slots.
        self.rows.len() >= WORTH_PREFETCHING / (size_of::<(K, V)>() + 16)
    }

    #[inline(always)]
    pub(crate) fn prefetch_slot(&self, hash: KeyHash) {
        prefetch(self.slots.as_ptr().wrapping_add(slots::home(hash, self.mask as usize)).cast());
    }

    #[inline(always)]
    fn has_at(&self, row: usize, key: impl KeyRef<K>) -> bool {
        match self.rows.get(row) {
            Some((stored, _)) => key.is(stored),
            None => false,
        }
    }

    /// Finds a key after a wrong guess. It is inlined although it is rare, because a call would take the key's address,
    /// and so keep every record out of registers.
    #[inline(always)]
    fn find_unlikely(&mut self, key: impl KeyRef<K>, hash: Option<KeyHash>) -> Option<usize> {
        std::hint::cold_path();
        loop {
            let hash =
                if self.is_seeded { KeyHash::seeded(key.borrowed()) } else { hash.unwrap_or_else(|| key.key_hash()) };
            match self.walk(hash, |row| self.has_at(row, key)) {
                Ok(None) if self.absent() > 0 => return self.fetch(key.key_hash(), key.to_key()),
                Ok(row) => return row,
                Err(LongProbe) => self.reseed(),
            }
        }
    }

    /// Tries each row from the home of `hash` up to the first empty slot.
    #[inline(always)]
    fn walk(&self, hash: KeyHash, accepts: impl Fn(usize) -> bool) -> Result<Option<usize>, LongProbe> {
        let home = slots::home(hash, self.mask as usize);
        let Some(&last_near) = self.slots.get(home + NEAR - 1) else { return Ok(None) };
        // Most new keys are known as such by this one branch, which the processor can guess.
        if (self.likely_row(hash) >= self.rows.len()) & (last_near == EMPTY) {
            return Ok(None);
        }
        for probe in 0..self.longest_probe() {
            let slot = self.slots[(home + probe) & self.mask as usize];
            // This is past the last row if the slot's key cannot have this hash.
            let row = (slot ^ (hash.get() & !self.mask)) as usize;
            if slot == EMPTY || accepts(row) {
                return Ok((slot != EMPTY).then_some(row));
            }
        }
        Err(LongProbe)
    }

    /// A seeded table has nothing better to change to. Its probes are long only if its keys' `Hash` is poor.
    #[inline(always)]
    fn longest_probe(&self) -> usize {
        if self.is_seeded { usize::MAX } else { LONGEST_PROBE }
    }

    #[cold]
    #[inline(never)]
    fn reindex(&mut self) {
        if !slots::index(&mut self.slots, &self.hashes, !self.is_seeded) {
            self.reseed();
        }
        self.mask = (self.slots.len() - 1) as u32;
    }

    #[cold]
    #[inline(never)]
    fn reseed(&mut self) {
        self.is_seeded = true;
        self.hashes = self.rows.iter().map(|(key, _)| KeyHash::seeded(key)).collect();
        self.reindex();
    }
}

impl<K: Key + Data, V: Data> KeyedStore for KeyedState<K, V> {
    type Key = K;
    type Saved = Exact<V>;

    fn tables(&mut self, tables: &mut Tables<'_, K, Exact<V>>) -> Result<(), Cause> {
        tables.add(AsItIs, TimeRange::ALL, self)
    }

    fn adopts(&mut self, _: TimeRange) -> bool {
        true
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Exact<V>>) -> Result<(), Cause> {
        entries.for_each(|hash, key, Exact(value)| self.load_new(hash, key, value).map(drop))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::hash::Hasher;

    use super::*;

    /// A key that has the hash of its first field alone.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Colliding(u32, u32);

    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    #[test]
    fn agrees_with_the_standard_map_when_hashes_collide() {
        // Small numbers are found by the dense index and others by their slots. Only the longest runs cause a reseed.
        for (stride, alike, is_seeded) in [(1, 1, false), (1, 3, false), (1 << 20, 7, false), (1 << 20, 799, true)] {
            let mut random = fastrand::Rng::with_seed(1);
            let (mut table, mut model) = (KeyedState::<Colliding, u32>::new(), HashMap::new());
            for _ in 0..50_000 {
                let number = random.u32(..800);
                let key = Colliding(number / alike * stride, number);
                if random.bool() {
                    *table.get_or_insert_with(&key, || 0) += 1;
                    *model.entry(number).or_insert(0) += 1;
                } else {
                    assert_eq!(table.remove(&key), model.remove(&number));
                }
                if random.u32(..1000) == 0 {
                    // This removes from a few entries to all of them.
                    let most = random.u32(1..8);
                    table.retain(|_, count| *count < most);
                    model.retain(|_, count| *count < most);
                }
                assert_eq!(table.len(), model.len());
            }
            assert_eq!(table.is_seeded, is_seeded);
            assert_eq!(table.drain().map(|(key, value)| (key.1, value)).collect::<HashMap<_, _>>(), model);
        }
    }
}
