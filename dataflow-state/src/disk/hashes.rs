//! Ranges of the hashes that route keys.

use dataflow_core::Subtask;
use serde::{Deserialize, Serialize};

/// The hashes from `first` up to and including `last`.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HashRange {
    pub first: u32,
    pub last: u32,
}

impl HashRange {
    pub const ALL: Self = Self { first: 0, last: u32::MAX };

    /// The hashes whose [`owner`](dataflow_core::key::KeyHash::owner) is `subtask`.
    pub fn owned_by(subtask: &Subtask) -> Self {
        Self::part_of_all(subtask.index(), subtask.parallelism())
    }

    /// One of so many equal parts of all hashes.
    pub fn part_of_all(index: usize, parts: usize) -> Self {
        let start = |index: usize| ((index as u64) << 32).div_ceil(parts as u64);
        Self { first: start(index) as u32, last: (start(index + 1) - 1) as u32 }
    }

    #[inline]
    pub fn contains(self, hash: u32) -> bool {
        self.first <= hash && hash <= self.last
    }

    pub fn width(self) -> u64 {
        u64::from(self.last - self.first) + 1
    }

    pub fn intersection(self, other: Self) -> Option<Self> {
        let (first, last) = (self.first.max(other.first), self.last.min(other.last));
        (first <= last).then_some(Self { first, last })
    }

    /// The narrowest range that covers both.
    pub fn hull(self, other: Self) -> Self {
        Self { first: self.first.min(other.first), last: self.last.max(other.last) }
    }

    /// Which of so many equal parts of the range has `hash`.
    #[inline]
    pub fn part_with(self, hash: u32, parts: usize) -> usize {
        (u64::from(hash - self.first) * parts as u64 / self.width()) as usize
    }
}
