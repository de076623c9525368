//! The timer service. Every timer of every operator waits in a [`TimerWheel`].

mod spill;

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

use dataflow_core::key::{Ahead, KeyHash};

use crate::backlog::Backlog;

/// Timers, each with a payload `T`. They fire by time, and those of one time in the order in which they were set.
///
/// A heap would cost each timer many mispredicted branches. So the timers after `horizon` wait unsorted in *bins*,
/// which are wider the further off they are. When the first bin is due it is sorted, or if it is large, dealt into
/// narrower bins.
///
/// Cancelling a timer only marks it. Its entry is dropped when it is due, or sooner if most entries are cancelled ones.
pub struct TimerWheel<T> {
    /// The entries up to `horizon`, in order.
    in_order: VecDeque<TimerEntry<T>>,
    /// The entries up to `horizon` that were set later and did not fit at the end of `in_order`.
    others: BinaryHeap<TimerEntry<T>>,
    horizon: i64,
    /// By [`bin_of`], and so by time.
    bins: Vec<Bin<T>>,
    /// The time of the earliest entry, or `i64::MAX`. Every watermark asks for it.
    next_time: i64,
    /// By [`TimerId`].
    is_cancelled: Vec<bool>,
    /// The ids that no entry has.
    free_ids: Vec<TimerId>,
    cancelled: usize,
    /// How many of the cancelled entries the latest sweep could not reach, since they were on disk.
    unswept: usize,
    /// The entries on disk. They were set before all those in memory.
    backlog: Backlog<TimerEntry<T>>,
    /// How many timers have ever been set.
    count: u64,
    /// Whether the entries of a bin may be out of the order of their numbers.
    is_shuffled: bool,
}

/// Names a timer until it fires or is cancelled. After that, another timer may get the same id.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TimerId(u32);

impl TimerId {
    /// What a row has for its timer once it has been on disk. Such a timer cannot be cancelled, so the row's owner must
    /// ignore one that [`is_replaced_by`](TimerEntry::is_replaced_by) another, or whose row is gone.
    pub const UNKNOWN: Self = Self(u32::MAX);

    fn index(self) -> usize {
        self.0 as usize
    }
}

/// A timer in a [`TimerWheel`].
pub struct TimerEntry<T> {
    /// When it is due.
    pub time: i64,
    /// Counts from 1, and orders the timers of one time.
    pub(crate) number: u64,
    pub(crate) id: TimerId,
    /// The hash by which its owner finds its state.
    pub hash: KeyHash,
    /// What its owner gave it, which is usually its key.
    pub payload: T,
}

impl<T> TimerEntry<T> {
    /// Whether its row, whose timer is now `current`, has set another in its place.
    #[inline]
    pub fn is_replaced_by(&self, current: TimerId) -> bool {
        current != self.id && current != TimerId::UNKNOWN
    }
}

struct Bin<T> {
    earliest: i64,
    entries: Vec<TimerEntry<T>>,
}

/// A bin is dealt into those for the next so many bits of the time.
const DIGIT: u32 = 4;

/// A bin of no more entries than this is sorted.
const SMALL: usize = 128;

/// It is not sorted if they lie so many milliseconds apart.
const NEAR: u64 = 1 << 20;

/// How many entries before its turn a key's state is fetched.
const AHEAD: usize = 8;

/// An emptied bin keeps its memory, up to so many entries.
const KEPT: usize = 512;

/// The bin of a time after `horizon`. It goes by the position of the first digit in which the two differ, and then by
/// that digit.
#[inline]
fn bin_of(time: i64, horizon: i64) -> usize {
    let place = (time ^ horizon).cast_unsigned().ilog2() / DIGIT;
    let digit = ((time ^ i64::MIN).cast_unsigned() >> (place * DIGIT)) % (1 << DIGIT);
    ((place as usize) << DIGIT) + digit as usize
}

/// So many cancelled entries are never worth a sweep.
const FEW: usize = 128;

impl<T> Default for TimerWheel<T> {
    fn default() -> Self {
        let (in_order, others, bins, is_cancelled, free_ids, cancelled, count) = Default::default();
        Self {
            in_order,
            others,
            horizon: i64::MIN,
            bins,
            next_time: i64::MAX,
            is_cancelled,
            free_ids,
            cancelled,
            unswept: 0,
            backlog: Backlog::default(),
            count,
            is_shuffled: false,
        }
    }
}

impl<T> TimerWheel<T> {
    /// Sets a timer.
    #[inline]
    pub fn set(&mut self, time: i64, hash: KeyHash, payload: T) -> TimerId {
        let id = self.new_id();
        self.count += 1;
        self.next_time = self.next_time.min(time);
        self.place(TimerEntry { time, number: self.count, id, hash, payload });
        id
    }

    /// Sets a timer of an earlier run, with the `number` that it had. Such timers may come in any order.
    pub(crate) fn restore(&mut self, time: i64, number: u64, hash: KeyHash, payload: T) -> TimerId {
        let id = self.new_id();
        (self.count, self.next_time, self.is_shuffled) = (self.count.max(number), self.next_time.min(time), true);
        let entry = TimerEntry { time, number, id, hash, payload };
        if time > self.horizon {
            self.place(entry)
        } else {
            self.others.push(entry)
        }
        id
    }

    #[inline(always)]
    fn new_id(&mut self) -> TimerId {
        self.free_ids.pop().unwrap_or_else(|| {
            self.spill_if_full();
            self.is_cancelled.push(false);
            TimerId(u32::try_from(self.is_cancelled.len()).expect("a subtask has at most four billion timers") - 1)
        })
    }

    /// Cancels a timer that has neither fired nor been cancelled.
    #[inline]
    pub fn cancel(&mut self, id: TimerId) {
        let Some(is_cancelled) = self.is_cancelled.get_mut(id.index()) else { return };
        *is_cancelled = true;
        self.cancelled += 1;
        if self.cancelled > 3 * self.waiting() + 2 * self.unswept + FEW {
            self.sweep();
        }
    }

    /// How many timers are still to fire.
    pub fn waiting(&self) -> usize {
        self.is_cancelled.len() - self.free_ids.len() - self.cancelled
    }

    /// How many timers have ever been set.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// An empty wheel that goes on from another's [`count`](Self::count).
    pub(crate) fn counting_from(count: u64) -> Self {
        Self { count, ..Self::default() }
    }

    /// The timers in memory that are still to fire, in the order in which they will.
    pub fn sorted(&self) -> Vec<&TimerEntry<T>> {
        let mut waiting: Vec<_> = self.entries().filter(|entry| !self.is_cancelled[entry.id.index()]).collect();
        waiting.sort_unstable_by_key(|entry| (entry.time, entry.number));
        waiting
    }

    /// The entries in memory, in no order, with the cancelled ones.
    pub fn entries(&self) -> impl Iterator<Item = &TimerEntry<T>> {
        self.in_order.iter().chain(&self.others).chain(self.bins.iter().flat_map(|bin| &bin.entries))
    }

    #[inline(always)]
    fn place(&mut self, entry: TimerEntry<T>) {
        if entry.time > self.horizon {
            let index = bin_of(entry.time, self.horizon);
            if index >= self.bins.len() {
                self.bins.resize_with(index + 1, || Bin { earliest: i64::MAX, entries: Vec::new() });
            }
            let bin = &mut self.bins[index];
            bin.earliest = bin.earliest.min(entry.time);
            bin.entries.push(entry);
        } else if self.in_order.back().is_none_or(|last| last.time <= entry.time) {
            self.in_order.push_back(entry);
        } else {
            self.others.push(entry);
        }
    }

    /// A time before which no timer is due.
    #[inline]
    pub fn next_time(&self) -> Option<i64> {
        let in_memory = self.next_time_in_memory();
        self.backlog.first().map_or(in_memory, |first| Some(first.time.min(in_memory.unwrap_or(i64::MAX))))
    }

    #[inline]
    fn next_time_in_memory(&self) -> Option<i64> {
        let near = self.in_order.front().max(self.others.peek()).map(|entry| entry.time);
        near.or_else(|| self.bins.iter().find(|bin| !bin.entries.is_empty()).map(|bin| bin.earliest))
    }

    /// Takes the earliest timer, if it is due at `now`.
    #[inline(always)]
    pub fn pop(&mut self, now: i64) -> Option<TimerEntry<T>> {
        while self.next_time <= now {
            let first = if self.backlog.is_empty() { self.pop_from_memory() } else { self.pop_with_backlog(now) }?;
            self.free_ids.push(first.id);
            if !mem::take(&mut self.is_cancelled[first.id.index()]) {
                return Some(first);
            }
            self.cancelled -= 1;
        }
        None
    }

    #[inline]
    fn pop_from_memory(&mut self) -> Option<TimerEntry<T>> {
        while self.in_order.is_empty() && self.others.is_empty() {
            self.open_bin(i64::MAX)?;
        }
        if self.in_order.len() <= 2 * AHEAD {
            self.look_further();
        }
        let first =
            if self.in_order.front() > self.others.peek() { self.in_order.pop_front() } else { self.others.pop() };
        self.next_time = self.next_time_in_memory().unwrap_or(i64::MAX);
        first
    }

    /// Sorts more entries before they are needed, so that [`ahead`](Self::ahead) does not run dry. It stops at a gap
    /// that is wider than the sorted entries span, because later timers are likely to fall into that gap.
    #[inline(never)]
    fn look_further(&mut self) {
        while let Some(first) = self.in_order.front().filter(|_| self.in_order.len() <= 2 * AHEAD)
            && self.open_bin(self.horizon.saturating_add(self.horizon.saturating_sub(first.time))).is_some()
        {}
    }

    /// Moves the horizon into the first bin, if there is one that begins by `latest`. No other bin's number changes by that.
    #[inline(never)]
    fn open_bin(&mut self, latest: i64) -> Option<()> {
        if mem::take(&mut self.is_shuffled) {
            self.bins.iter_mut().for_each(|bin| bin.entries.sort_unstable_by_key(|entry| entry.number));
        }
        let index = self.bins.iter().position(|bin| !bin.entries.is_empty())?;
        if self.bins[index].earliest > latest {
            return None;
        }
        let earliest = mem::replace(&mut self.bins[index].earliest, i64::MAX);
        let mut entries = mem::take(&mut self.bins[index].entries);
        // One far-off entry would move the horizon so far that all later timers would go to the heap.
        if entries.len() <= SMALL && entries.iter().all(|entry| entry.time.abs_diff(earliest) < NEAR) {
            // A bin's entries of one time are in the order of their numbers.
            entries.sort_by_key(|entry| entry.time);
            self.horizon = entries.last()?.time;
            self.in_order.extend(entries.drain(..));
        } else {
            self.horizon = earliest;
            entries.drain(..).for_each(|entry| self.place(entry));
        }
        if entries.capacity() <= KEPT {
            self.bins[index].entries = entries;
        }
        Some(())
    }

    /// The hashes of timers that are soon to be due, to prefetch their state.
    #[inline]
    pub fn ahead(&self) -> Option<Ahead> {
        self.ahead_by(|entry| entry.hash)
    }

    /// The same for a table that goes by another `hash`.
    #[inline]
    pub(crate) fn ahead_by(&self, hash: impl Fn(&TimerEntry<T>) -> KeyHash) -> Option<Ahead> {
        let hash_at = |distance: usize| self.in_order.get(distance).map(&hash);
        Some(Ahead { later: hash_at(2 * AHEAD)?, soon: hash_at(AHEAD)?, sooner: hash_at(AHEAD / 2)? })
    }

    /// Drops the cancelled entries.
    #[cold]
    fn sweep(&mut self) {
        let mut is_wanted = |entry: &TimerEntry<T>| {
            let is_cancelled = mem::take(&mut self.is_cancelled[entry.id.index()]);
            self.free_ids.extend(is_cancelled.then_some(entry.id));
            self.cancelled -= usize::from(is_cancelled);
            !is_cancelled
        };
        self.in_order.retain(&mut is_wanted);
        self.others.retain(&mut is_wanted);
        for Bin { earliest, entries } in &mut self.bins {
            entries.retain(&mut is_wanted);
            *earliest = entries.iter().map(|entry| entry.time).min().unwrap_or(i64::MAX);
        }
        self.unswept = self.cancelled;
        self.next_time = self.next_time().unwrap_or(i64::MAX);
    }
}

/// The earliest is the greatest, as the heap gives that first.
impl<T> Ord for TimerEntry<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.time, other.number).cmp(&(self.time, self.number))
    }
}

impl<T> PartialOrd for TimerEntry<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for TimerEntry<T> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<T> Eq for TimerEntry<T> {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn timers_that_are_not_cancelled_fire_by_time_and_then_in_the_order_they_were_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for (start, spread) in
            [(0, 3), (-20_000, 5_000), (1 << 40, 1 << 24), (i64::MIN, 100), (i64::MAX - 9_000, 5_000)]
        {
            let (mut wheel, mut model, mut now) = (TimerWheel::default(), BTreeMap::new(), start);
            for step in 0..30_000 {
                let ahead = if random.u8(..) == 0 { random.i64(..) } else { random.i64(-spread / 50..=spread) };
                let time = now.saturating_add(ahead);
                model.insert((time, step), wheel.set(time, KeyHash::of(&0), step));
                if step % 7_000 == 6_999 {
                    model.extract_if(.., |(_, step), _| step % 9 > 0).for_each(|(_, id)| wheel.cancel(id));
                }
                if random.u16(..300) == 0 {
                    now = now.saturating_add(random.i64(0..=spread / 4 + 1));
                }
                while let Some(timer) = wheel.pop(if step == 29_999 { i64::MAX } else { now }) {
                    assert!(Some(((timer.time, timer.payload), timer.id)) == model.pop_first());
                }
                assert_eq!(wheel.waiting(), model.len());
                assert!(model.keys().next().is_none_or(|&(first, _)| first > now && wheel.next_time() <= Some(first)));
            }
            assert!(model.is_empty());
        }
    }
}
