//! One key's values in the order of their times: its sessions, its closed panes, or its records that wait in a join.

use std::collections::{BTreeMap, VecDeque};
use std::mem;

use dataflow_core::codec::{Data, ExactRef};
use serde::ser::SerializeSeq;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A queue in which a change would move more values than this becomes a tree.
const MOST_MOVED: usize = 1024;

/// Values by time. Those of one time stay in the order in which they were inserted.
pub enum TimeMap<V> {
    /// Most keys have one value, which needs no allocation.
    One(i64, V),
    /// Times mostly rise, so most changes are at an end.
    Queue(VecDeque<(i64, V)>),
    /// An unsorted input can leave one key with millions of values.
    Tree(Box<Tree<V>>),
}

pub struct Tree<V> {
    /// By time, and then by the count of insertions.
    values: BTreeMap<(i64, u64), V>,
    insertions: u64,
}

impl<V> Tree<V> {
    #[cold]
    fn last_until(&mut self, time: i64) -> Option<(i64, &mut V)> {
        self.values.range_mut(..=(time, u64::MAX)).next_back().map(|(key, value)| (key.0, value))
    }
}

impl<V> Default for TimeMap<V> {
    #[inline]
    fn default() -> Self {
        Self::Queue(VecDeque::new())
    }
}

impl<V> TimeMap<V> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::One(..) => 1,
            Self::Queue(queue) => queue.len(),
            Self::Tree(tree) => tree.values.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn first_time(&self) -> Option<i64> {
        match self {
            Self::One(time, _) => Some(*time),
            Self::Queue(queue) => queue.front().map(|(time, _)| *time),
            Self::Tree(tree) => tree.values.keys().next().map(|(time, _)| *time),
        }
    }

    /// The last value at or before `time`, with its own time.
    #[inline(always)]
    pub fn last_until(&mut self, time: i64) -> Option<(i64, &mut V)> {
        match self {
            Self::One(own, value) => (*own <= time).then_some((*own, value)),
            Self::Queue(queue) => {
                let (own, value) = queue.get_mut(count_until(queue, time).checked_sub(1)?)?;
                Some((*own, value))
            }
            Self::Tree(tree) => tree.last_until(time),
        }
    }

    /// Visits the values from the time `first` to the time `last`, in order.
    #[inline]
    pub fn try_for_each<E>(
        &self,
        first: i64,
        last: i64,
        mut visit: impl FnMut(i64, &V) -> Result<(), E>,
    ) -> Result<(), E> {
        match self {
            Self::One(time, value) if (first..=last).contains(time) => visit(*time, value),
            Self::One(..) => Ok(()),
            Self::Queue(queue) => {
                let from_first = queue.range(queue.partition_point(|(time, _)| *time < first)..);
                from_first.take_while(|(time, _)| *time <= last).try_for_each(|(time, value)| visit(*time, value))
            }
            Self::Tree(tree) => {
                let from_first = tree.values.range((first, 0)..);
                from_first.take_while(|(key, _)| key.0 <= last).try_for_each(|(key, value)| visit(key.0, value))
            }
        }
    }

    /// Visits all values, in order.
    #[inline]
    pub fn try_for_all<E>(&self, visit: impl FnMut(i64, &V) -> Result<(), E>) -> Result<(), E> {
        self.try_for_each(i64::MIN, i64::MAX, visit)
    }

    #[inline]
    pub fn insert(&mut self, time: i64, value: V) {
        match self {
            Self::Queue(queue) if queue.is_empty() => *self = Self::One(time, value),
            Self::Queue(queue) => match count_until(queue, time) {
                index if index == queue.len() => queue.push_back((time, value)),
                index if is_near_an_end(queue, index) => queue.insert(index, (time, value)),
                _ => self.as_tree().insert(time, value),
            },
            Self::Tree(tree) => {
                tree.insertions += 1;
                tree.values.insert((time, tree.insertions), value);
            }
            Self::One(..) => {
                let Self::One(known_time, known) = mem::take(self) else { return };
                let (known, new, mut queue) = ((known_time, known), (time, value), Vec::with_capacity(4));
                queue.extend(if time < known_time { [new, known] } else { [known, new] });
                *self = Self::Queue(queue.into());
            }
        }
    }

    /// Takes out the value that [`last_until`](Self::last_until) would give.
    #[inline]
    pub fn remove_last_until(&mut self, time: i64) -> Option<V> {
        match self {
            Self::One(own, _) if *own > time => None,
            Self::One(..) => self.pop_first(),
            Self::Queue(queue) => match count_until(queue, time).checked_sub(1)? {
                index if is_near_an_end(queue, index) => queue.remove(index).map(|(_, value)| value),
                _ => self.as_tree().remove_last_until(time),
            },
            Self::Tree(tree) => {
                let key = *tree.values.range(..=(time, u64::MAX)).next_back()?.0;
                tree.values.remove(&key)
            }
        }
    }

    /// Drops values from the start for as long as their time `is_over`.
    #[inline]
    pub fn drop_while(&mut self, is_over: impl Fn(i64) -> bool) {
        while self.pop_first_if(&is_over).is_some() {}
    }

    /// Takes out the first value, if its time `is_over`.
    #[inline]
    pub fn pop_first_if(&mut self, is_over: impl FnOnce(i64) -> bool) -> Option<V> {
        if is_over(self.first_time()?) { self.pop_first() } else { None }
    }

    #[inline]
    fn pop_first(&mut self) -> Option<V> {
        match self {
            Self::One(..) => {
                if let Self::One(_, value) = mem::take(self) {
                    Some(value)
                } else {
                    None
                }
            }
            Self::Queue(queue) => queue.pop_front().map(|(_, value)| value),
            Self::Tree(tree) => tree.values.pop_first().map(|(_, value)| value),
        }
    }

    #[cold]
    fn as_tree(&mut self) -> &mut Self {
        if let Self::Queue(queue) = self {
            let insertions = queue.len() as u64;
            let values = queue.drain(..).zip(0..).map(|((time, value), number)| ((time, number), value)).collect();
            *self = Self::Tree(Box::new(Tree { values, insertions }));
        }
        self
    }
}

/// How many values are at or before `time`.
#[inline]
fn count_until<V>(queue: &VecDeque<(i64, V)>, time: i64) -> usize {
    match queue.back() {
        Some((last, _)) if *last <= time => queue.len(),
        Some(_) => queue.partition_point(|(own, _)| *own <= time),
        None => 0,
    }
}

fn is_near_an_end<T>(queue: &VecDeque<T>, index: usize) -> bool {
    index.min(queue.len() - index) <= MOST_MOVED
}

/// It is saved as a sequence of `(time, value)`.
impl<V: Data> Serialize for TimeMap<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut sequence = serializer.serialize_seq(Some(self.len()))?;
        self.try_for_all(|time, value| sequence.serialize_element(&(time, ExactRef(value))))?;
        sequence.end()
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for TimeMap<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        VecDeque::deserialize(deserializer).map(Self::Queue)
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;

    #[test]
    fn agrees_with_a_sorted_vector_in_each_of_its_forms() {
        let mut random = fastrand::Rng::with_seed(1);
        for (steps, is_tree) in [(1, false), (6, false), (300, false), (12_000, true)] {
            let (mut map, mut model) = (TimeMap::default(), Vec::<(i64, u32)>::new());
            for step in 0..steps {
                let time = random.i64(0..=i64::from(steps) / 4);
                let until = model.partition_point(|(own, _)| *own <= time);
                assert_eq!(map.last_until(time).map(|(own, value)| (own, *value)), model[..until].last().copied());
                if step % 4 < 3 {
                    map.insert(time, step);
                    model.insert(until, (time, step));
                } else {
                    assert_eq!(map.remove_last_until(time), until.checked_sub(1).map(|last| model.remove(last).1));
                }
            }
            map.drop_while(|time| time < 1);
            model.retain(|(time, _)| (1..=50).contains(time));
            let mut found = Vec::new();
            let Ok(()) = map.try_for_each(i64::MIN, 50, |time, &value| {
                found.push((time, value));
                Ok::<_, Infallible>(())
            });
            assert_eq!((found, matches!(map, TimeMap::Tree(_))), (model, is_tree));
        }
    }
}
