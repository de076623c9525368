//! Reminders to look at a key's state at some time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::Hash;

/// Reminders cannot be withdrawn. Their owner checks each against the state, and sets a later one if need be, which
/// costs less than moving a timer for every record.
pub(crate) struct Due<K> {
    heap: BinaryHeap<Reminder<K>>,
    count: u64,
}

pub(crate) struct Reminder<K> {
    pub time: i64,
    /// Orders reminders of one time.
    number: u64,
    pub hash: Hash,
    pub key: K,
}

impl<K> Default for Due<K> {
    fn default() -> Self {
        Self { heap: BinaryHeap::new(), count: 0 }
    }
}

impl<K> Due<K> {
    pub fn push(&mut self, time: i64, hash: Hash, key: K) {
        self.count += 1;
        self.heap.push(Reminder { time, number: self.count, hash, key });
    }

    #[inline]
    pub fn next_time(&self) -> Option<i64> {
        self.heap.peek().map(|reminder| reminder.time)
    }

    /// The earliest reminder, if it is due at `now`.
    #[inline]
    pub fn pop(&mut self, now: i64) -> Option<Reminder<K>> {
        if self.next_time()? <= now { self.heap.pop() } else { None }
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
