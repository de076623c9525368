//! When each key is next to be looked at.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::{iter, mem};

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder};
use dataflow_core::key::{Ahead, KeyHash};
use dataflow_state::{Backlog, Queue, TimerWheel};

/// Timers that are seldom set for an earlier time than the one before.
///
/// Records are taken in the order of their times, and every span has the same length. So most timers can wait in a
/// plain queue, which costs a fraction of a wheel.
pub(super) struct Visits<K> {
    in_order: VecDeque<(i64, KeyHash, K)>,
    others: TimerWheel<K>,
    backlog: Backlog<(i64, KeyHash, K)>,
    /// No timer is due before this time. Every record asks, and few find one.
    quiet_until: i64,
}

impl<K> Default for Visits<K> {
    fn default() -> Self {
        Self {
            in_order: VecDeque::new(),
            others: TimerWheel::default(),
            backlog: Backlog::default(),
            quiet_until: i64::MIN,
        }
    }
}

impl<K> Visits<K> {
    #[inline(always)]
    pub fn set(&mut self, time: i64, hash: KeyHash, key: K) {
        self.quiet_until = self.quiet_until.min(time);
        if self.in_order.back().is_none_or(|last| last.0 <= time) {
            self.in_order.push_back((time, hash, key));
        } else {
            self.others.set(time, hash, key);
        }
        // One watermark may release all the records that wait on disk, and each may set a timer.
        if self.backlog.is_due(self.len_in_memory()) {
            self.move_to_disk();
        }
    }

    #[inline(always)]
    fn len_in_memory(&self) -> usize {
        self.in_order.len() + self.others.waiting()
    }

    #[cold]
    #[inline(never)]
    fn move_to_disk(&mut self) {
        let mut backlog = mem::take(&mut self.backlog);
        backlog.add(self.len_in_memory(), &mut iter::from_fn(|| self.pop(i64::MAX)));
        *self = Self { backlog, ..Self::default() };
    }

    /// Takes the earliest timer, if it is due at `now`.
    #[inline(always)]
    pub fn pop(&mut self, now: i64) -> Option<(i64, KeyHash, K)> {
        if now < self.quiet_until { None } else { self.pop_if_due(now) }
    }

    #[inline]
    fn pop_if_due(&mut self, now: i64) -> Option<(i64, KeyHash, K)> {
        let in_order = self.in_order.front().map_or(i64::MAX, |first| first.0);
        let on_disk = self.backlog.first().map_or(i64::MAX, |first| first.0);
        let earliest = in_order.min(on_disk);
        if let Some(timer) = self.others.pop(earliest.min(now)) {
            return Some((timer.time, timer.hash, timer.payload));
        }
        if now < earliest {
            self.quiet_until = earliest.min(self.others.next_time().unwrap_or(i64::MAX));
            return None;
        }
        if on_disk <= in_order && !self.backlog.is_empty() { self.backlog.pop() } else { self.in_order.pop_front() }
    }

    /// The keys of timers that are soon to be due, to prefetch their state.
    #[inline(always)]
    pub fn ahead(&self) -> Option<Ahead> {
        let hash_at = |distance| self.in_order.get(distance).map(|timer| timer.1);
        Some(Ahead { later: hash_at(16)?, soon: hash_at(8)?, sooner: hash_at(4)? })
    }
}

impl<K: Data> Queue for Visits<K> {
    type Item = (i64, KeyHash, K);
    type Read = Self::Item;

    fn put(timer: &Self::Item, out: &mut Encoder) -> Result<(), Cause> {
        out.put(timer)
    }

    fn take(timer: Self::Item) -> Self::Item {
        timer
    }

    fn order(one: &Self::Item, other: &Self::Item) -> Ordering {
        one.0.cmp(&other.0)
    }

    fn backlog(&self) -> &Backlog<Self::Item> {
        &self.backlog
    }

    fn backlog_mut(&mut self) -> &mut Backlog<Self::Item> {
        &mut self.backlog
    }

    fn in_memory(&self) -> usize {
        self.len_in_memory()
    }

    fn put_sample(&self, index: usize, out: &mut Encoder) -> Result<(), Cause> {
        match self.in_order.get(index) {
            Some(timer) => out.put(timer),
            None => self.others.put_sample(index - self.in_order.len(), out),
        }
    }

    fn spill(&mut self) -> Result<(), Cause> {
        self.move_to_disk();
        Ok(())
    }
}
