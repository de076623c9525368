//! A long sequence that is cheap to change anywhere. An unsorted input can leave one key with millions of sessions, or
//! of records waiting in a join, and a plain queue would move half of them for each new one.

use std::mem;

/// A node with so many items or children is cut in two.
const WIDTH: usize = 32;

/// A tree whose nodes know how many items are below them. Only the root may be empty.
pub(super) struct Rope<T> {
    len: usize,
    below: Below<T>,
}

enum Below<T> {
    Items(Vec<T>),
    Ropes(Vec<Rope<T>>),
}

impl<T> Default for Rope<T> {
    fn default() -> Self {
        Self { len: 0, below: Below::Items(Vec::new()) }
    }
}

impl<T> FromIterator<T> for Rope<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut rope = Self::default();
        items.into_iter().for_each(|item| rope.insert(rope.len, item));
        rope
    }
}

/// Which of `ropes` has `index`, or else the last; and the index within that.
fn place<T>(ropes: &[Rope<T>], mut index: usize) -> (usize, usize) {
    let mut child = 0;
    while index >= ropes[child].len && child + 1 < ropes.len() {
        index -= ropes[child].len;
        child += 1;
    }
    (child, index)
}

impl<T> Rope<T> {
    fn of(below: Below<T>) -> Self {
        let len = match &below {
            Below::Items(items) => items.len(),
            Below::Ropes(ropes) => ropes.iter().map(Self::len).sum(),
        };
        Self { len, below }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        match &self.below {
            Below::Items(items) => items.get(index),
            Below::Ropes(ropes) => {
                let (child, index) = place(ropes, index);
                ropes[child].get(index)
            }
        }
    }

    pub fn at(&mut self, index: usize) -> &mut T {
        match &mut self.below {
            Below::Items(items) => &mut items[index],
            Below::Ropes(ropes) => {
                let (child, index) = place(ropes, index);
                ropes[child].at(index)
            }
        }
    }

    pub fn partition_point(&self, is_before: &impl Fn(&T) -> bool) -> usize {
        match &self.below {
            Below::Items(items) => items.partition_point(is_before),
            Below::Ropes(ropes) => {
                let child = ropes.partition_point(|rope| rope.get(0).is_some_and(is_before)).saturating_sub(1);
                ropes[..child].iter().map(Self::len).sum::<usize>() + ropes[child].partition_point(is_before)
            }
        }
    }

    pub fn insert(&mut self, index: usize, item: T) {
        if let Some(later) = self.insert_and_cut(index, item) {
            *self = Self::of(Below::Ropes(vec![mem::take(self), later]));
        }
    }

    /// Gives its later half, if it has grown too wide.
    fn insert_and_cut(&mut self, index: usize, item: T) -> Option<Self> {
        self.len += 1;
        let later = Self::of(match &mut self.below {
            Below::Items(items) => {
                items.insert(index, item);
                Below::Items(later_half(items)?)
            }
            Below::Ropes(ropes) => {
                let (child, index) = place(ropes, index);
                let later = ropes[child].insert_and_cut(index, item)?;
                ropes.insert(child + 1, later);
                Below::Ropes(later_half(ropes)?)
            }
        });
        self.len -= later.len;
        Some(later)
    }

    /// Narrow nodes are not joined, but an empty one goes, and an only child takes its parent's place.
    pub fn remove(&mut self, index: usize) -> T {
        self.len -= 1;
        match &mut self.below {
            Below::Items(items) => items.remove(index),
            Below::Ropes(ropes) => {
                let (child, index) = place(ropes, index);
                let item = ropes[child].remove(index);
                if ropes[child].len == 0 {
                    ropes.remove(child);
                }
                if let [only] = ropes.as_mut_slice() {
                    *self = mem::take(only);
                }
                item
            }
        }
    }
}

fn later_half<T>(all: &mut Vec<T>) -> Option<Vec<T>> {
    (all.len() >= WIDTH).then(|| all.split_off(WIDTH / 2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_vector_as_it_grows_and_empties() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut rope, mut model) = (Rope::default(), Vec::new());
        for step in 0..60_000 {
            if (random.u8(..5) > 0) == (step < 20_000) {
                let item = random.u32(..);
                let index = model.partition_point(|&known| known < item);
                assert_eq!(rope.partition_point(&|&known| known < item), index);
                rope.insert(index, item);
                model.insert(index, item);
                assert_eq!(*rope.at(index), item);
            } else if !model.is_empty() {
                let index = if random.bool() { 0 } else { random.usize(..model.len()) };
                assert_eq!(rope.remove(index), model.remove(index));
            }
            let index = random.usize(..=model.len());
            assert_eq!((rope.len(), rope.get(index)), (model.len(), model.get(index)));
        }
        assert!(model.len() < 100);
    }
}
