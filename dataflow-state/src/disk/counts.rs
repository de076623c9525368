//! How many keys a tree has in each *key group*, which is one of 256 equal ranges of hashes. A subtask that takes over
//! a part of the tree can then count its keys by reading two groups at most.

use std::collections::BTreeMap;

use dataflow_core::Cause;
use serde::{Deserialize, Serialize};

use super::{HashRange, SameKey, Scan, View};

const GROUPS: usize = 256;

/// It is saved as a map of the groups that have any keys.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "BTreeMap<u8, u64>", into = "BTreeMap<u8, u64>")]
pub(crate) struct KeyCounts(Vec<u64>);

impl Default for KeyCounts {
    fn default() -> Self {
        Self(vec![0; GROUPS])
    }
}

impl KeyCounts {
    #[inline]
    pub fn change(&mut self, hash: u32, by: i64) {
        let count = &mut self.0[HashRange::ALL.part_with(hash, GROUPS)];
        *count = count.saturating_add_signed(by);
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own += other);
    }

    /// The counts of those keys that are within `hashes`. These are the counts of the keys in `views`.
    pub fn within(&self, hashes: HashRange, views: &[View], same_key: SameKey) -> Result<Self, Cause> {
        let mut within = Self::default();
        for (index, &count) in self.0.iter().enumerate().filter(|(_, count)| **count > 0) {
            let group = HashRange::part_of_all(index, GROUPS);
            match group.intersection(hashes) {
                Some(common) if common == group => within.0[index] = count,
                Some(common) => {
                    let mut scan = Scan::new(views, common, same_key);
                    while let Some(entries) = scan.next_live()? {
                        within.0[index] += entries.len() as u64;
                    }
                }
                None => {}
            }
        }
        Ok(within)
    }
}

impl From<BTreeMap<u8, u64>> for KeyCounts {
    fn from(saved: BTreeMap<u8, u64>) -> Self {
        Self((0..=u8::MAX).map(|group| saved.get(&group).copied().unwrap_or(0)).collect())
    }
}

impl From<KeyCounts> for BTreeMap<u8, u64> {
    fn from(counts: KeyCounts) -> Self {
        (0..=u8::MAX).zip(counts.0).filter(|&(_, count)| count > 0).collect()
    }
}
