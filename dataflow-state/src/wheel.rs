//! Reminders to look at a key's state at some time.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};
use std::mem;

use dataflow_core::key::{Ahead, KeyHash};

/// Reminders cannot be withdrawn. Their owner checks each against the state, and sets a later one if need be, which
/// costs less than moving a timer for every record.
///
/// A heap would cost each reminder many wrong guesses. So those after `horizon` wait unsorted in *bins*, which are the
/// wider the further off they are. Once the first bin is due, it is dealt into narrower ones, or sorted if it is small.
pub struct TimerWheel<K> {
    /// Those up to `horizon`: in order, and any that came since and did not fit at the end.
    in_order: VecDeque<TimerEntry<K>>,
    others: BinaryHeap<TimerEntry<K>>,
    horizon: i64,
    /// By [`bin_of`], and so by time.
    bins: Vec<Bin<K>>,
    /// The time of the earliest, which every watermark asks for, or `i64::MAX`.
    next_time: i64,
    len: usize,
    count: u64,
}

struct Bin<K> {
    earliest: i64,
    reminders: Vec<TimerEntry<K>>,
}

/// A bin is dealt into those for the next so many bits of the time.
const DIGIT: u32 = 4;

/// A bin of no more reminders than this is sorted.
const SMALL: usize = 128;

/// That is, unless they lie so many milliseconds apart.
const NEAR: u64 = 1 << 20;

/// How many reminders before its turn a key's state is fetched.
const AHEAD: usize = 8;

/// An emptied bin keeps its memory, up to so many reminders.
const KEPT: usize = 512;

/// The bin of a time after `horizon`: by the place of the first digit in which they differ, and then by that digit.
#[inline]
fn bin_of(time: i64, horizon: i64) -> usize {
    let place = (time ^ horizon).cast_unsigned().ilog2() / DIGIT;
    let digit = ((time ^ i64::MIN).cast_unsigned() >> (place * DIGIT)) % (1 << DIGIT);
    ((place as usize) << DIGIT) + digit as usize
}

#[allow(missing_docs)]
pub struct TimerEntry<K> {
    pub time: i64,
    /// Counts from 1, and orders reminders of one time.
    pub number: u64,
    pub hash: KeyHash,
    pub key: K,
}

impl<K> Default for TimerWheel<K> {
    fn default() -> Self {
        let (in_order, others, bins) = Default::default();
        Self { in_order, others, horizon: i64::MIN, bins, next_time: i64::MAX, len: 0, count: 0 }
    }
}

#[allow(missing_docs, clippy::len_without_is_empty)]
impl<K> TimerWheel<K> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of the latest reminder to be set.
    pub fn count(&self) -> u64 {
        self.count
    }

    #[inline]
    pub fn push(&mut self, time: i64, hash: KeyHash, key: K) {
        self.count += 1;
        self.len += 1;
        self.next_time = self.next_time.min(time);
        self.place(TimerEntry { time, number: self.count, hash, key });
    }

    #[inline(always)]
    fn place(&mut self, reminder: TimerEntry<K>) {
        if reminder.time > self.horizon {
            let index = bin_of(reminder.time, self.horizon);
            if index >= self.bins.len() {
                self.bins.resize_with(index + 1, || Bin { earliest: i64::MAX, reminders: Vec::new() });
            }
            let bin = &mut self.bins[index];
            bin.earliest = bin.earliest.min(reminder.time);
            bin.reminders.push(reminder);
        } else if self.in_order.back().is_none_or(|last| last.time <= reminder.time) {
            self.in_order.push_back(reminder);
        } else {
            self.others.push(reminder);
        }
    }

    #[inline]
    pub fn next_time(&self) -> Option<i64> {
        let near = self.in_order.front().max(self.others.peek()).map(|reminder| reminder.time);
        near.or_else(|| self.bins.iter().find(|bin| !bin.reminders.is_empty()).map(|bin| bin.earliest))
    }

    /// The earliest reminder, if it is due at `now`.
    #[inline(always)]
    pub fn pop(&mut self, now: i64) -> Option<TimerEntry<K>> {
        if self.next_time > now { None } else { self.pop_first() }
    }

    #[inline]
    fn pop_first(&mut self) -> Option<TimerEntry<K>> {
        while self.in_order.is_empty() && self.others.is_empty() {
            self.open_bin(i64::MAX)?;
        }
        if self.in_order.len() <= 2 * AHEAD {
            self.look_further();
        }
        let first =
            if self.in_order.front() > self.others.peek() { self.in_order.pop_front() } else { self.others.pop() };
        self.len -= 1;
        self.next_time = self.next_time().unwrap_or(i64::MAX);
        first
    }

    /// Puts more in order before they are needed, so that [`ahead`](Self::ahead) does not run dry. It stops at a gap
    /// wider than those in order span, as later reminders are likely to fall into that.
    #[inline(never)]
    fn look_further(&mut self) {
        while let Some(first) = self.in_order.front().filter(|_| self.in_order.len() <= 2 * AHEAD)
            && self.open_bin(self.horizon.saturating_add(self.horizon.saturating_sub(first.time))).is_some()
        {}
    }

    /// Moves the horizon into the first bin, if there is one that begins by `latest`. No other bin's number changes by that.
    #[inline(never)]
    fn open_bin(&mut self, latest: i64) -> Option<()> {
        let index = self.bins.iter().position(|bin| !bin.reminders.is_empty())?;
        if self.bins[index].earliest > latest {
            return None;
        }
        let earliest = mem::replace(&mut self.bins[index].earliest, i64::MAX);
        let mut reminders = mem::take(&mut self.bins[index].reminders);
        // With one that is far off, the horizon would leave all that follow to the heap.
        if reminders.len() <= SMALL && reminders.iter().all(|reminder| reminder.time.abs_diff(earliest) < NEAR) {
            // A bin's reminders of one time are in the order of their numbers.
            reminders.sort_by_key(|reminder| reminder.time);
            self.horizon = reminders.last()?.time;
            self.in_order.extend(reminders.drain(..));
        } else {
            self.horizon = earliest;
            reminders.drain(..).for_each(|reminder| self.place(reminder));
        }
        if reminders.capacity() <= KEPT {
            self.bins[index].reminders = reminders;
        }
        Some(())
    }

    /// The hashes of reminders that are soon to be due, to prefetch their state.
    #[inline]
    pub fn ahead(&self) -> Option<Ahead> {
        self.ahead_by(|reminder| reminder.hash)
    }

    /// The same for a table that goes by another `hash`.
    #[inline]
    pub fn ahead_by(&self, hash: impl Fn(&TimerEntry<K>) -> KeyHash) -> Option<Ahead> {
        Some(Ahead { later: hash(self.in_order.get(2 * AHEAD)?), soon: hash(self.in_order.get(AHEAD)?) })
    }

    pub fn retain(&mut self, is_wanted: impl Fn(&TimerEntry<K>) -> bool) {
        self.in_order.retain(&is_wanted);
        self.others.retain(&is_wanted);
        self.len = self.in_order.len() + self.others.len();
        for Bin { earliest, reminders } in &mut self.bins {
            reminders.retain(&is_wanted);
            *earliest = reminders.iter().map(|reminder| reminder.time).min().unwrap_or(i64::MAX);
            self.len += reminders.len();
        }
        self.next_time = self.next_time().unwrap_or(i64::MAX);
    }
}

/// The earliest is the greatest, as the heap gives that first.
impl<K> Ord for TimerEntry<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        (other.time, other.number).cmp(&(self.time, self.number))
    }
}

impl<K> PartialOrd for TimerEntry<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K> PartialEq for TimerEntry<K> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<K> Eq for TimerEntry<K> {}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn reminders_come_by_time_and_then_in_the_order_they_were_set() {
        let mut random = fastrand::Rng::with_seed(1);
        for (start, spread) in
            [(0, 3), (-20_000, 5_000), (1 << 40, 1 << 24), (i64::MIN, 100), (i64::MAX - 9_000, 5_000)]
        {
            let (mut due, mut model, mut now) = (TimerWheel::default(), BTreeSet::new(), start);
            for step in 0..30_000 {
                let ahead = if random.u8(..) == 0 { random.i64(..) } else { random.i64(-spread / 50..=spread) };
                due.push(now.saturating_add(ahead), KeyHash::of(&0), ());
                model.insert((now.saturating_add(ahead), due.count()));
                if step % 7_000 == 6_999 {
                    due.retain(|reminder| reminder.number % 3 == 0);
                    model.retain(|(_, number)| number % 3 == 0);
                }
                if random.u16(..300) == 0 {
                    now = now.saturating_add(random.i64(0..=spread / 4 + 1));
                }
                while let Some(reminder) = due.pop(if step == 29_999 { i64::MAX } else { now }) {
                    assert_eq!(Some((reminder.time, reminder.number)), model.pop_first());
                }
                assert_eq!((due.next_time(), due.len()), (model.first().map(|first| first.0), model.len()));
                assert!(due.next_time().is_none_or(|next| next > now));
            }
            assert!(model.is_empty());
        }
    }
}
