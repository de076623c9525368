//! A queue that holds a single item without allocating. Most keys have one session, one pane, or one record waiting in a join.

use std::collections::VecDeque;
use std::mem;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::rope::Rope;

/// A queue in which a change would move more items than this becomes a [`Rope`].
const MOST_MOVED: usize = 1024;

pub(super) enum Few<T> {
    One(T),
    Any(VecDeque<T>),
    Many(Box<Rope<T>>),
}

impl<T> Default for Few<T> {
    #[inline]
    fn default() -> Self {
        Self::Any(VecDeque::new())
    }
}

impl<T> Few<T> {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::Any(items) => items.len(),
            Self::Many(items) => items.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        match self {
            Self::One(item) => (index == 0).then_some(item),
            Self::Any(items) => items.get(index),
            Self::Many(items) => items.get(index),
        }
    }

    /// The item at an index that is in use.
    #[inline]
    pub fn at(&mut self, index: usize) -> &mut T {
        match self {
            Self::One(item) => item,
            Self::Any(items) => &mut items[index],
            Self::Many(items) => items.at(index),
        }
    }

    #[inline]
    pub fn iter_from(&self, first: usize) -> impl DoubleEndedIterator<Item = &T> {
        (first..self.len()).filter_map(|index| self.get(index))
    }

    #[inline]
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        match self {
            Self::One(item) => is_before(item).into(),
            Self::Any(items) => items.partition_point(is_before),
            Self::Many(items) => items.partition_point(&is_before),
        }
    }

    #[inline]
    pub fn insert(&mut self, index: usize, item: T) {
        match self {
            Self::Any(items) if items.is_empty() => *self = Self::One(item),
            Self::Any(items) if index == items.len() => items.push_back(item),
            Self::Any(items) if is_near_an_end(items, index) => items.insert(index, item),
            Self::Any(_) => self.as_rope().insert(index, item),
            Self::Many(items) => items.insert(index, item),
            Self::One(_) => {
                let (known, mut items) = (self.remove(0), Vec::with_capacity(4));
                items.extend(if index == 0 { [item, known] } else { [known, item] });
                *self = Self::Any(items.into());
            }
        }
    }

    /// Takes out the item at an index that is in use.
    #[inline]
    pub fn remove(&mut self, index: usize) -> T {
        let item = match self {
            Self::Any(items) if index == 0 => items.pop_front(),
            Self::Any(items) if is_near_an_end(items, index) => items.remove(index),
            Self::Any(_) => Some(self.as_rope().remove(index)),
            Self::Many(items) => Some(items.remove(index)),
            Self::One(_) => {
                if let Self::One(item) = mem::take(self) {
                    Some(item)
                } else {
                    None
                }
            }
        };
        item.expect("the index is in use")
    }

    #[cold]
    fn as_rope(&mut self) -> &mut Self {
        if let Self::Any(items) = self {
            *self = Self::Many(Box::new(items.drain(..).collect()));
        }
        self
    }
}

fn is_near_an_end<T>(items: &VecDeque<T>, index: usize) -> bool {
    index.min(items.len() - index) <= MOST_MOVED
}

/// A sequence, however many it holds.
impl<T: Serialize> Serialize for Few<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::One(item) => serializer.collect_seq([item]),
            Self::Any(items) => serializer.collect_seq(items),
            Self::Many(_) => serializer.collect_seq(Vec::from_iter(self.iter_from(0))),
        }
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Few<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        VecDeque::deserialize(deserializer).map(Self::Any)
    }
}
