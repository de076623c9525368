//! Finds bytes that lie close together, such as the separators of a row.
//!
//! `memchr` starts afresh for each find, which dominates when the next is a few bytes away. This compares a window of
//! bytes once, and then reads the finds off a bit mask.

use wide::u8x16;

const WINDOW: usize = u64::BITS as usize;

/// Finds the offsets at which `bytes` has one of `N` sought bytes. These offsets are called marks.
pub(crate) struct Marks<'a, const N: usize> {
    bytes: &'a [u8],
    sought: [u8; N],
    /// Where the window starts. Bit `i` of `mask` stands for the byte `i` after it.
    start: usize,
    mask: u64,
}

impl<'a, const N: usize> Marks<'a, N> {
    #[inline]
    pub fn new(bytes: &'a [u8], sought: [u8; N]) -> Self {
        Self { bytes, sought, start: 0, mask: mask_of(bytes, sought) }
    }

    /// The first mark at or after `from`, or else the length of the bytes.
    #[inline]
    pub fn first_from(&mut self, mut from: usize) -> usize {
        let passed = from.wrapping_sub(self.start);
        if passed < WINDOW {
            let ahead = self.mask >> passed;
            if ahead != 0 {
                return from + ahead.trailing_zeros() as usize;
            }
            from = self.start + WINDOW;
        }
        while from < self.bytes.len() {
            (self.start, self.mask) = (from, mask_of(&self.bytes[from..], self.sought));
            if self.mask != 0 {
                return from + self.mask.trailing_zeros() as usize;
            }
            from += WINDOW;
        }
        self.bytes.len()
    }
}

/// Calls `visit` with the offset of each sought byte, in order.
#[inline]
pub(crate) fn for_each_mark<const N: usize>(bytes: &[u8], sought: [u8; N], mut visit: impl FnMut(usize)) {
    for start in (0..bytes.len()).step_by(WINDOW) {
        let mut mask = mask_of(&bytes[start..], sought);
        while mask != 0 {
            visit(start + mask.trailing_zeros() as usize);
            mask &= mask - 1;
        }
    }
}

/// The marks in the first window of `bytes`.
#[inline(always)]
fn mask_of<const N: usize>(bytes: &[u8], sought: [u8; N]) -> u64 {
    let Some(window) = bytes.first_chunk::<WINDOW>() else { return mask_of_last(bytes, &sought) };
    let quarters = window.as_chunks::<16>().0.iter().map(|&quarter| u8x16::from_array(quarter));
    let found = quarters
        .map(|quarter| sought.iter().fold(u8x16::ZERO, |found, &byte| found | quarter.simd_eq(u8x16::splat(byte))));
    found.enumerate().fold(0, |mask, (index, found)| mask | u64::from(found.to_bitmask()) << (16 * index))
}

#[cold]
fn mask_of_last(bytes: &[u8], sought: &[u8]) -> u64 {
    bytes.iter().rfold(0, |mask, byte| mask << 1 | u64::from(sought.contains(byte)))
}
