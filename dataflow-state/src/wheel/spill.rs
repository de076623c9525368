//! Timers that wait on disk, in the wheel's [`Backlog`]. Each keeps its id, and so can still be cancelled.

use std::cmp::Ordering;
use std::{iter, mem};

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder};
use dataflow_core::key::KeyHash;

use super::{TimerEntry, TimerId, TimerWheel};
use crate::backlog::{Backlog, Queue};

impl<T> TimerWheel<T> {
    /// How many entries are in memory, with the cancelled ones.
    #[inline]
    fn entries_in_memory(&self) -> usize {
        self.is_cancelled.len() - self.free_ids.len() - self.backlog.len()
    }

    #[inline]
    pub(super) fn spill_if_full(&mut self) {
        if self.backlog.is_due(self.entries_in_memory()) {
            self.move_to_disk();
        }
    }

    #[cold]
    #[inline(never)]
    fn move_to_disk(&mut self) {
        self.sweep();
        let (len, mut backlog) = (self.entries_in_memory(), mem::take(&mut self.backlog));
        backlog.add(len, &mut iter::from_fn(|| self.pop_from_memory()));
        (self.in_order, self.others, self.bins) = Default::default();
        (self.backlog, self.horizon) = (backlog, i64::MIN);
        self.next_time = self.next_time().unwrap_or(i64::MAX);
    }

    /// Takes the earliest entry of a wheel that has some on disk, if it is due at `now`.
    #[cold]
    #[inline(never)]
    pub(super) fn pop_with_backlog(&mut self, now: i64) -> Option<TimerEntry<T>> {
        // Timers that fire may set others, and so bring the whole backlog into memory within one step.
        self.spill_if_full();
        // Spilling drops the cancelled entries, and the entry that was due may have been one of them.
        if self.next_time > now {
            return None;
        }
        let on_disk = self.backlog.first()?.time;
        let is_in_memory = self.next_time_in_memory().is_some_and(|time| time < on_disk);
        let first = if is_in_memory { self.pop_from_memory() } else { self.backlog.pop() };
        self.next_time = self.next_time().unwrap_or(i64::MAX);
        first
    }
}

impl<T: Data> Queue for TimerWheel<T> {
    type Item = TimerEntry<T>;
    type Read = (i64, u64, u32, KeyHash, T);

    fn put(entry: &TimerEntry<T>, out: &mut Encoder) -> Result<(), Cause> {
        out.put(&(entry.time, entry.number, entry.id.0, entry.hash, &entry.payload))
    }

    fn take((time, number, id, hash, payload): Self::Read) -> TimerEntry<T> {
        TimerEntry { time, number, id: TimerId(id), hash, payload }
    }

    fn order(one: &TimerEntry<T>, other: &TimerEntry<T>) -> Ordering {
        one.time.cmp(&other.time)
    }

    fn backlog(&self) -> &Backlog<TimerEntry<T>> {
        &self.backlog
    }

    fn backlog_mut(&mut self) -> &mut Backlog<TimerEntry<T>> {
        &mut self.backlog
    }

    fn in_memory(&self) -> usize {
        self.entries_in_memory()
    }

    fn put_sample(&self, index: usize, out: &mut Encoder) -> Result<(), Cause> {
        self.entries().nth(index).map_or(Ok(()), |entry| Self::put(entry, out))
    }

    fn spill(&mut self) -> Result<(), Cause> {
        self.move_to_disk();
        Ok(())
    }
}
