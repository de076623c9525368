//! Reminders to look at a key's state at some time.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use super::{Ahead, Hash};

/// Reminders cannot be withdrawn. Their owner checks each against the state, and sets a later one if need be, which
/// costs less than moving a timer for every record.
pub(crate) struct Due<K> {
    /// Most reminders are for later than all before them, and need no sorting.
    in_order: VecDeque<Reminder<K>>,
    others: BinaryHeap<Reminder<K>>,
    /// The time of the earliest, which every watermark asks for, or `i64::MAX`.
    next_time: i64,
    count: u64,
}

pub(crate) struct Reminder<K> {
    pub time: i64,
    /// Counts from 1, and orders reminders of one time.
    pub number: u64,
    pub hash: Hash,
    pub key: K,
}

impl<K> Default for Due<K> {
    fn default() -> Self {
        Self { in_order: VecDeque::new(), others: BinaryHeap::new(), next_time: i64::MAX, count: 0 }
    }
}

impl<K> Due<K> {
    pub fn len(&self) -> usize {
        self.in_order.len() + self.others.len()
    }

    /// The number of the latest reminder to be set.
    pub fn count(&self) -> u64 {
        self.count
    }

    #[inline]
    pub fn push(&mut self, time: i64, hash: Hash, key: K) {
        self.count += 1;
        self.next_time = self.next_time.min(time);
        let reminder = Reminder { time, number: self.count, hash, key };
        if self.in_order.back().is_none_or(|last| last.time <= time) {
            self.in_order.push_back(reminder);
        } else {
            self.others.push(reminder);
        }
    }

    pub fn next_time(&self) -> Option<i64> {
        self.in_order.front().max(self.others.peek()).map(|reminder| reminder.time)
    }

    /// The earliest reminder, if it is due at `now`.
    #[inline]
    pub fn pop(&mut self, now: i64) -> Option<Reminder<K>> {
        if self.next_time > now {
            return None;
        }
        let first =
            if self.in_order.front() > self.others.peek() { self.in_order.pop_front() } else { self.others.pop() };
        self.next_time = self.next_time().unwrap_or(i64::MAX);
        first
    }

    /// The hashes of reminders that are soon to be due, to prefetch their state.
    #[inline]
    pub fn ahead(&self) -> Option<Ahead> {
        Some(Ahead { later: self.in_order.get(16)?.hash, soon: self.in_order.get(8)?.hash })
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&Reminder<K>) -> bool) {
        self.in_order.retain(&is_wanted);
        self.others.retain(&is_wanted);
        self.next_time = self.next_time().unwrap_or(i64::MAX);
    }
}

/// The earliest is the greatest, as the heap gives that first.
impl<K> Ord for Reminder<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.time, other.number).cmp(&(self.time, self.number))
    }
}

impl<K> PartialOrd for Reminder<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K> PartialEq for Reminder<K> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<K> Eq for Reminder<K> {}
