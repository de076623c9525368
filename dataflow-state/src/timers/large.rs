//! Timers that are too many for their memory. A table says which timers there are, and a queue has their order. Both
//! can lie on disk.
//!
//! Deleting a timer only takes it out of the table. Its item in the queue is then *stale*, and is skipped when it is due.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;
use std::convert::Infallible;
use std::mem;

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder, Exact};

use crate::backlog::{Backlog, Queue};
use crate::key::Key;
use crate::keyed::KeyedState;
use crate::snapshot::Tables;

/// So many stale items are never worth making the queue anew.
const FEW: usize = 1024;

pub(super) struct LargeTimers<K> {
    /// For each timer's key and time, a number that orders the timers of one time.
    pub numbers: KeyedState<(K, i64), u64>,
    queue: Schedule<K>,
    /// The highest number so far.
    pub count: u64,
}

impl<K> Default for LargeTimers<K> {
    fn default() -> Self {
        let queue = Schedule { newest: BinaryHeap::new(), backlog: Backlog::default() };
        Self { numbers: KeyedState::new(), queue, count: 0 }
    }
}

impl<K: Key> LargeTimers<K> {
    /// Sets a timer, and says whether it is new. One from a checkpoint has its `number` already.
    pub fn set(&mut self, key: K, time: i64, number: Option<u64>) -> bool {
        let (timer, number, mut is_new) = ((key, time), number.unwrap_or(self.count + 1), false);
        self.numbers.get_or_insert_with(&timer, || {
            is_new = true;
            number
        });
        if is_new {
            self.count = self.count.max(number);
            self.queue.push(Due { time, number, key: timer.0 });
        }
        is_new
    }

    pub fn delete(&mut self, key: K, time: i64) {
        self.numbers.remove(&(key, time));
        if self.queue.len() > 4 * self.numbers.len() + FEW {
            self.queue.clear();
            let Ok(()) = self.numbers.try_for_each(|(key, time), &mut number| {
                self.queue.push(Due { time: *time, number, key: key.clone() });
                Ok::<_, Infallible>(())
            });
        }
    }

    /// Takes the earliest timer, if it is due at `now`.
    pub fn pop(&mut self, now: i64) -> Option<(K, i64)> {
        while self.next_time().is_some_and(|time| time <= now) {
            let Due { time, number, key } = self.queue.pop()?;
            // The timer may have been deleted and set again, which gave it a later turn.
            if let Some(row) = self.numbers.find(&(key, time))
                && *self.numbers.at(row).1 == number
            {
                return Some(self.numbers.remove_row(row).0);
            }
        }
        None
    }

    /// A time before which no timer is due.
    pub fn next_time(&self) -> Option<i64> {
        let in_memory = self.queue.newest.peek().map(|Reverse(first)| first);
        in_memory.into_iter().chain(self.queue.backlog.first()).map(|first| first.time).min()
    }

    pub fn tables(&mut self, tables: &mut Tables<'_, K, (i64, Exact<u64>)>) -> Result<(), Cause>
    where
        K: Data,
    {
        tables.add_entries(&mut self.numbers)?;
        tables.add_timers(&mut self.queue)
    }
}

struct Schedule<K> {
    newest: BinaryHeap<Reverse<Due<K>>>,
    backlog: Backlog<Due<K>>,
}

impl<K> Schedule<K> {
    fn len(&self) -> usize {
        self.newest.len() + self.backlog.len()
    }

    fn push(&mut self, due: Due<K>) {
        self.newest.push(Reverse(due));
        if self.backlog.is_due(self.newest.len()) {
            self.move_to_disk();
        }
    }

    fn pop(&mut self) -> Option<Due<K>> {
        match (self.newest.peek(), self.backlog.first()) {
            (Some(Reverse(in_memory)), on_disk) if on_disk.is_none_or(|on_disk| in_memory < on_disk) => {
                self.newest.pop().map(|Reverse(first)| first)
            }
            _ => self.backlog.pop(),
        }
    }

    fn clear(&mut self) {
        self.newest = BinaryHeap::new();
        self.backlog.clear();
    }

    fn move_to_disk(&mut self) {
        let mut newest = mem::take(&mut self.newest).into_vec();
        newest.sort_unstable();
        self.backlog.add(newest.len(), &mut newest.into_iter().rev().map(|Reverse(due)| due));
    }
}

impl<K: Data> Queue for Schedule<K> {
    type Item = Due<K>;
    type Read = (i64, u64, K);

    fn put(due: &Due<K>, out: &mut Encoder) -> Result<(), Cause> {
        out.put(&(due.time, due.number, &due.key))
    }

    fn take((time, number, key): Self::Read) -> Due<K> {
        Due { time, number, key }
    }

    fn order(one: &Due<K>, other: &Due<K>) -> Ordering {
        one.cmp(other)
    }

    fn backlog(&self) -> &Backlog<Due<K>> {
        &self.backlog
    }

    fn backlog_mut(&mut self) -> &mut Backlog<Due<K>> {
        &mut self.backlog
    }

    fn in_memory(&self) -> usize {
        self.newest.len()
    }

    fn put_sample(&self, index: usize, out: &mut Encoder) -> Result<(), Cause> {
        Self::put(&self.newest.as_slice()[index].0, out)
    }

    fn spill(&mut self) -> Result<(), Cause> {
        self.move_to_disk();
        Ok(())
    }
}

/// A timer in the queue. Its key has no part in its order.
struct Due<K> {
    time: i64,
    number: u64,
    key: K,
}

impl<K> Ord for Due<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.time, self.number).cmp(&(other.time, other.number))
    }
}

impl<K> PartialOrd for Due<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K> PartialEq for Due<K> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<K> Eq for Due<K> {}
