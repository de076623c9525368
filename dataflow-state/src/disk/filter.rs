//! A Bloom filter in which each key has all its bits in one word, so that a lookup costs one cache miss.
//!
//! Words are in the order of the hashes, so a run's filter fills from front to back as the run is written.

use super::HashRange;

/// With so many bits for each key, about one absent key in forty passes the filter.
pub const MOST_BITS_PER_KEY: usize = 10;

pub struct Filter {
    pub words: Vec<u64>,
}

impl Filter {
    /// With too few bits to be of use, the filter has no words and lets every key pass.
    pub fn new(keys: u64, bits_per_key: usize) -> Self {
        Self { words: vec![0; if bits_per_key < 3 { 0 } else { (keys as usize * bits_per_key).div_ceil(64) }] }
    }

    #[inline]
    pub fn add(&mut self, hashes: HashRange, hash: u32) {
        let index = hashes.part_with(hash, self.words.len());
        if let Some(word) = self.words.get_mut(index) {
            *word |= bits_of(hash);
        }
    }

    #[inline]
    pub fn word(&self, hashes: HashRange, hash: u32) -> Option<&u64> {
        self.words.get(hashes.part_with(hash, self.words.len()))
    }

    #[inline]
    pub fn may_have(&self, hashes: HashRange, hash: u32) -> bool {
        self.word(hashes, hash).is_none_or(|word| word & bits_of(hash) == bits_of(hash))
    }
}

/// Four bits of a word. The hashes that share a word differ only in their low bits, which the product spreads.
#[inline]
fn bits_of(hash: u32) -> u64 {
    let mixed = u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    1 << (mixed >> 58) | 1 << (mixed >> 52 & 63) | 1 << (mixed >> 46 & 63) | 1 << (mixed >> 40 & 63)
}
