//! Recognises the items of an iterator. Everything here is a part of the checkpoint format, and must keep its results.

use std::fmt::{self, Debug, Write as _};
use std::hash::{Hash, Hasher};
use std::io;

use serde::{Deserialize, Serialize};

/// The first `THINNING` items are all in a fingerprint. After `n` items, one in `n / THINNING` is, so that an endless
/// iterator loses little speed, and a range can still be skipped in large steps.
const THINNING: u64 = 1 << 20;

/// A hash of a sequence of items, in their order.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SequenceHash {
    /// The index of the next item to be added.
    pub next: u64,
    hash: u64,
    /// What `hash` was after 1, 2, 4, 8 and so on items. These show a difference without reading all the items again.
    milestones: Vec<u64>,
}

impl SequenceHash {
    /// Adds the hash of the item with the index `next`.
    #[inline]
    pub fn add(&mut self, item: u64) {
        self.hash = mix(self.hash ^ item);
        self.next += 1 + self.next / THINNING;
        if self.next >> self.milestones.len() > 0 {
            self.milestones.push(self.hash);
        }
    }

    /// Whether more items could turn this into `whole`.
    #[inline]
    pub fn may_become(&self, whole: &Self) -> bool {
        self.milestones.last().is_none_or(|last| whole.milestones.get(self.milestones.len() - 1) == Some(last))
    }
}

/// The finalizer of SplitMix64, after its increment.
#[inline]
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

#[inline]
fn hash_bytes(seed: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let hash = words.iter().fold(seed, |hash, word| mix(hash ^ u64::from_le_bytes(*word)));
    mix(hash ^ rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)))
}

/// Hashes what an item writes to it, with no random seed.
///
/// As a writer of text it sums the hashes of the pieces that it is given. Their order must not show, because an item
/// may hold a `HashMap`, which writes its entries in another order in each run. No such item is `Hash`.
struct ItemHasher(u64);

impl Hasher for ItemHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 = hash_bytes(self.0, bytes);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

impl io::Write for ItemHasher {
    #[inline]
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0 = self.0.wrapping_add(hash_bytes(0, piece));
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Write for ItemHasher {
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        io::Write::write_all(self, piece.as_bytes()).or(Err(fmt::Error))
    }
}

/// Hashes an item by its `Hash`.
pub fn hash_by_hash<T: Hash>(item: &T) -> u64 {
    let mut hasher = ItemHasher(0);
    item.hash(&mut hasher);
    hasher.0
}

/// Hashes an item by its `Serialize`. All items that JSON cannot hold have one hash.
pub fn hash_by_serialize<T: Serialize>(item: &T) -> u64 {
    let mut hasher = ItemHasher(0);
    serde_json::to_writer(&mut hasher, item).map_or(0, |()| hasher.0)
}

/// Hashes an item by its `Debug`.
pub fn hash_by_debug<T: Debug>(item: &T) -> u64 {
    let mut hasher = ItemHasher(0);
    write!(hasher, "{item:?}").map_or(0, |()| hasher.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A change here, even one that a new compiler brings, would refuse every position that users have saved.
    #[test]
    fn fingerprints_stay_as_they_were_saved() {
        let (item, mut fingerprint) =
            ((7_u64, "a rather long text", Some(-1_i8), vec![1_u32, 2]), SequenceHash::default());
        for hash in [hash_by_hash, hash_by_serialize, hash_by_debug] {
            fingerprint.add(hash(&item));
        }
        assert_eq!(fingerprint.hash, 18_409_356_861_589_659_046);
    }
}
