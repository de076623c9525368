//! Records that wait for the watermark, of all keys together.

mod ring;

use std::cmp::Ordering;
use std::{iter, mem};

use dataflow_core::Cause;
use dataflow_core::codec::{Data, Encoder, Exact, ExactRef};
use dataflow_core::key::{Ahead, KeyHash};
use dataflow_state::snapshot::{KeyedStore, SavedEntries, Tables};
use dataflow_state::{Backlog, HashedKey, Key, KeyRef, Queue, TimerWheel};

use self::ring::Ring;

/// A queue of no more records than this is not worth the memory of a ring.
const FEW: usize = 32;

/// Records by time, and those of one time as they came. None is looked up by key.
pub struct TimeQueue<K, T> {
    /// The records that were within its reach of `start` when they came.
    near: Option<Box<Ring<K, T>>>,
    /// The others. The ring's reach only moves on, so these came before any of the same time in the ring.
    far: TimerWheel<(K, T, Whole)>,
    /// No record in the ring is before this time.
    start: i64,
    /// The records on disk. They came before all those in memory.
    backlog: Backlog<Queued<K, T>>,
}

/// A record on its way into or out of a [`TimeQueue`].
pub struct Queued<K, T> {
    pub time: i64,
    pub hash: KeyHash,
    pub key: K,
    pub record: T,
    pub whole: Whole,
}

/// Keeps a record in one piece while it is in an `Option`.
///
/// The compiler would otherwise put the tag of the `Option` in a spare value of the record's own, as in a `bool`, and copy
/// the bytes around that one by overlapping moves. Each of those stalls the processor. This byte has more spare values, and
/// so is chosen first.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Whole {
    Record,
}

impl<K, T> Queued<K, T> {
    #[inline(always)]
    pub fn new(time: i64, hash: KeyHash, key: K, record: T) -> Self {
        Self { time, hash, key, record, whole: Whole::Record }
    }
}

impl<K, T> Default for TimeQueue<K, T> {
    fn default() -> Self {
        Self { near: None, far: TimerWheel::default(), start: i64::MIN, backlog: Backlog::default() }
    }
}

impl<K, T> TimeQueue<K, T> {
    #[inline(always)]
    pub fn push(&mut self, queued: Queued<K, T>) {
        match &mut self.near {
            Some(near) if Ring::<K, T>::covers(self.start, queued.time) => near.push(queued),
            _ => self.push_far(queued),
        }
    }

    #[inline]
    fn push_far(&mut self, Queued { time, hash, key, record, whole }: Queued<K, T>) {
        self.far.set(time, hash, (key, record, whole));
        if self.near.is_none() && self.far.waiting() > FEW {
            self.near = Some(Ring::new());
        }
    }

    /// Takes out the first record, if its time is at or before `until`.
    #[inline(always)]
    pub fn pop(&mut self, until: i64) -> Option<Queued<K, T>> {
        if !self.backlog.is_empty() && self.is_next_on_disk(until) {
            // If the call wrote the result itself, every record would leave by way of the stack.
            let Queued { time, hash, key, record, .. } = self.backlog.pop()?;
            return Some(Queued::new(time, hash, key, record));
        }
        let near = self.near.as_mut().filter(|near| near.len > 0 && near.first <= until);
        if let Some(entry) = self.far.pop(near.as_ref().map_or(until, |near| near.first)) {
            let (key, record, whole) = entry.payload;
            return Some(Queued { time: entry.time, hash: entry.hash, key, record, whole });
        }
        if near.is_none() {
            self.start = self.start.max(until.saturating_add(1));
        }
        near?.pop()
    }

    /// Whether the first record lies on disk, and its time is at or before `until`.
    #[cold]
    #[inline(never)]
    fn is_next_on_disk(&self, until: i64) -> bool {
        let Some(first) = self.backlog.first().filter(|first| first.time <= until) else { return false };
        let in_memory = [self.near.as_ref().map(|near| near.first), self.far.next_time()];
        in_memory.into_iter().flatten().all(|time| first.time <= time)
    }

    /// The keys of records that are soon to leave, to prefetch their state.
    #[inline]
    pub fn ahead(&self) -> Option<Ahead> {
        self.near.as_ref().and_then(|near| near.ahead()).or_else(|| self.far.ahead())
    }

    /// A key of this queue's, by which to find state.
    #[inline]
    pub fn lookup<'k>(&self, key: &'k K, hash: KeyHash) -> impl KeyRef<K> + use<'k, K, T>
    where
        K: Key,
    {
        HashedKey(key, hash, self.ahead())
    }

    pub fn len(&self) -> usize {
        self.far.waiting() + self.near.as_ref().map_or(0, |near| near.len) + self.backlog.len()
    }
}

fn put<K: Key + Data, T: Data>(time: i64, key: &K, record: &T, out: &mut Encoder) -> Result<(), Cause> {
    out.put_pair(key, &(time, ExactRef(record)))
}

impl<K: Key + Data, T: Data> Queue for TimeQueue<K, T> {
    type Item = Queued<K, T>;
    type Read = (K, (i64, Exact<T>));

    fn put(queued: &Queued<K, T>, out: &mut Encoder) -> Result<(), Cause> {
        put(queued.time, &queued.key, &queued.record, out)
    }

    fn take((key, (time, Exact(record))): Self::Read) -> Queued<K, T> {
        Queued::new(time, KeyHash::of(&key), key, record)
    }

    fn order(one: &Queued<K, T>, other: &Queued<K, T>) -> Ordering {
        one.time.cmp(&other.time)
    }

    fn backlog(&self) -> &Backlog<Queued<K, T>> {
        &self.backlog
    }

    fn backlog_mut(&mut self) -> &mut Backlog<Queued<K, T>> {
        &mut self.backlog
    }

    fn in_memory(&self) -> usize {
        self.len() - self.backlog.len()
    }

    fn put_sample(&self, index: usize, out: &mut Encoder) -> Result<(), Cause> {
        match self.far.entries().nth(index) {
            Some(entry) => put(entry.time, &entry.payload.0, &entry.payload.1, out),
            None => self.near.as_ref().and_then(|near| near.sample(index)).map_or(Ok(()), |it| Self::put(it, out)),
        }
    }

    fn spill(&mut self) -> Result<(), Cause> {
        let (start, mut backlog) = (self.start, mem::take(&mut self.backlog));
        backlog.add(self.len(), &mut iter::from_fn(|| self.pop(i64::MAX)));
        *self = Self { start, backlog, ..Self::default() };
        Ok(())
    }
}

/// It is saved as a pair for each record, those of one time in order. A key's records all lie in one part, so they come
/// back in order.
impl<K: Key + Data, T: Data> KeyedStore for TimeQueue<K, T> {
    type Key = K;
    type Saved = (i64, Exact<T>);

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        tables.add_queue(self)
    }

    fn save(&self, out: &mut Encoder) -> Result<(), Cause> {
        let far = self.far.sorted().into_iter().map(|entry| (entry.time, &entry.payload.0, &entry.payload.1));
        let near = self.near.iter().flat_map(|near| near.iter()).map(|it| (it.time, &it.key, &it.record));
        far.chain(near).try_for_each(|(time, key, record)| put(time, key, record, out))
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        entries.for_each(|hash, key, (time, Exact(record))| {
            self.push(Queued::new(time, hash, key, record));
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn records_leave_by_time_and_then_as_they_came() {
        let mut random = fastrand::Rng::with_seed(1);
        for (start, spread) in
            [(0, 3), (-9_000, 70), (5, 20_000), (1 << 40, 1 << 20), (i64::MIN, 900), (i64::MAX - 9_000, 900)]
        {
            let (mut queue, mut model, mut now) = (TimeQueue::default(), BTreeSet::new(), start);
            for step in 0..30_000 {
                // A few are at or behind what has been taken out already.
                let time = now.saturating_add(random.i64(-spread / 50..=spread));
                model.insert((time, step));
                queue.push(Queued::new(time, KeyHash::of(&0), (), step));
                if random.u16(..100) == 0 || step == 29_999 {
                    now = if step == 29_999 { i64::MAX } else { now.saturating_add(random.i64(0..=spread / 3 + 1)) };
                    while let Some(Queued { time, record, .. }) = queue.pop(now) {
                        assert!(time <= now && model.pop_first() == Some((time, record)));
                    }
                    assert!(queue.len() == model.len() && model.first().is_none_or(|first| first.0 > now));
                }
            }
            assert!(queue.near.is_some());
        }
    }
}
