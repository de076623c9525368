//! The records of the next few seconds, in a bucket for each millisecond.
//!
//! A timer wheel moves a record several times on its way from a wide bin to a sorted list. Here it is written once and
//! read once, and nothing is compared.

use std::collections::VecDeque;

use dataflow_core::key::{Ahead, KeyHash};

use super::Queued;

/// How many milliseconds a ring covers.
const SLOTS: usize = 1 << 14;

/// How many records before its turn a key's state is fetched.
const AHEAD: usize = 8;

/// An emptied bucket keeps its memory, up to so many records.
const KEPT: usize = 512;

pub(super) struct Ring<K, T> {
    /// For each slot that is in use, the index of its bucket. The slot of a time is its remainder by [`SLOTS`].
    slots: [u16; SLOTS],
    /// A bit for each slot.
    in_use: [u64; SLOTS / 64],
    buckets: Vec<VecDeque<Queued<K, T>>>,
    /// The buckets that no slot has. The last to be emptied is used first, as it is still in the processor's cache.
    free: Vec<u16>,
    pub len: usize,
    /// The time of the earliest record, or `i64::MAX`.
    pub first: i64,
    /// The time of the latest record, or `i64::MIN`. A search beyond it would go round the whole ring.
    last: i64,
    /// The times and keys of the next few records, but for any that came after their buckets were listed here.
    hints: VecDeque<(i64, KeyHash)>,
    /// The time of the last bucket that was listed.
    hinted: i64,
}

#[inline(always)]
fn slot_of(time: i64) -> usize {
    time as usize % SLOTS
}

impl<K, T> Ring<K, T> {
    #[cold]
    pub fn new() -> Box<Self> {
        let (buckets, free, hints) = Default::default();
        let (slots, in_use) = ([0; SLOTS], [0; SLOTS / 64]);
        Box::new(Self {
            slots,
            in_use,
            buckets,
            free,
            len: 0,
            first: i64::MAX,
            last: i64::MIN,
            hints,
            hinted: i64::MIN,
        })
    }

    /// Whether a ring whose records are all at or after `start` has a slot for `time`.
    #[inline(always)]
    pub fn covers(start: i64, time: i64) -> bool {
        start <= time && time < start.saturating_add(SLOTS as i64)
    }

    #[inline(always)]
    pub fn push(&mut self, queued: Queued<K, T>) {
        let slot = slot_of(queued.time);
        if self.in_use[slot / 64] & (1 << (slot % 64)) == 0 {
            self.in_use[slot / 64] |= 1 << (slot % 64);
            (self.first, self.last) = (self.first.min(queued.time), self.last.max(queued.time));
            self.slots[slot] = self.free.pop().unwrap_or_else(|| {
                self.buckets.push(VecDeque::new());
                self.buckets.len() as u16 - 1
            });
        }
        self.len += 1;
        self.buckets[usize::from(self.slots[slot])].push_back(queued);
    }

    /// Takes out the earliest record. The ring is not empty.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<Queued<K, T>> {
        let bucket = &mut self.buckets[usize::from(self.slots[slot_of(self.first)])];
        let queued = bucket.pop_front()?;
        self.len -= 1;
        let is_last = bucket.is_empty();
        self.hints.pop_front_if(|hint| hint.0 == queued.time);
        if is_last {
            self.close_first();
        }
        Some(queued)
    }

    /// Frees the bucket that has been emptied, finds the next, and lists more hints.
    #[inline(never)]
    fn close_first(&mut self) {
        let (time, slot) = (self.first, slot_of(self.first));
        self.in_use[slot / 64] &= !(1 << (slot % 64));
        self.free.push(self.slots[slot]);
        let bucket = &mut self.buckets[usize::from(self.slots[slot])];
        if bucket.capacity() > KEPT {
            *bucket = VecDeque::new();
        }
        if self.len == 0 {
            (self.first, self.last, self.hinted) = (i64::MAX, i64::MIN, time);
            return;
        }
        self.first = self.next_after(time);
        // The first bucket will use its hints up, so there must be enough beyond it.
        let wanted = self.len.min(self.bucket(self.first).len() + 2 * AHEAD + 1);
        self.hinted = self.hinted.max(time);
        while self.hints.len() < wanted && self.hinted < self.last {
            let next = self.next_after(self.hinted);
            let bucket = &self.buckets[usize::from(self.slots[slot_of(next)])];
            self.hints.extend(bucket.iter().map(|queued| (next, queued.hash)));
            self.hinted = next;
        }
    }

    fn bucket(&self, time: i64) -> &VecDeque<Queued<K, T>> {
        &self.buckets[usize::from(self.slots[slot_of(time)])]
    }

    /// The first time after `time` whose slot is in use. The ring is not empty.
    #[inline]
    fn next_after(&self, mut time: i64) -> i64 {
        loop {
            let slot = slot_of(time.wrapping_add(1));
            match self.in_use[slot / 64] >> (slot % 64) {
                0 => time = time.wrapping_add(64 - slot as i64 % 64),
                bits => return time.wrapping_add(1 + i64::from(bits.trailing_zeros())),
            }
        }
    }

    #[inline(always)]
    pub fn ahead(&self) -> Option<Ahead> {
        let hash_at = |distance: usize| self.hints.get(distance).map(|hint| hint.1);
        Some(Ahead { later: hash_at(2 * AHEAD)?, soon: hash_at(AHEAD)?, sooner: hash_at(AHEAD / 2)? })
    }

    /// A record to measure. Different numbers tend to give different ones.
    pub fn sample(&self, number: usize) -> Option<&Queued<K, T>> {
        let bucket = self.buckets.get(number % self.buckets.len().max(1)).filter(|bucket| !bucket.is_empty());
        let bucket = bucket.or_else(|| (self.len > 0).then(|| self.bucket(self.first)))?;
        bucket.get(number % bucket.len())
    }

    /// All its records. Those of one time are in order.
    pub fn iter(&self) -> impl Iterator<Item = &Queued<K, T>> {
        self.buckets.iter().flatten()
    }
}
