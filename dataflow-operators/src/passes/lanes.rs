//! Where records wait between the passes of a chain.
//!
//! A `filter` or a `split` that goes either way at random costs the processor a wrong guess for many records. So a chain
//! may take its batch in groups, with a *lane* for each record. One pass over a group only notes which lanes go on, and
//! the next visits those. Neither has a branch on the data, and both can use vector instructions.
//!
//! The same code is the chain's single loop when `in_passes` is false: each pass then stops after one record, and
//! what is here compiles to an `Option` in registers.

use std::mem::{self, MaybeUninit};
use std::slice;

use dataflow_core::kind::Kind;

/// As many as a byte can number.
const LANES: usize = 256;

/// A batch's records with their lanes, one group at a time.
pub struct Groups<I> {
    records: I,
    lane: usize,
}

impl<I> Groups<I> {
    /// At the first group.
    #[inline(always)]
    pub fn new(records: I) -> Self {
        Self { records, lane: 0 }
    }

    /// Moves on to the next group, and says whether the last had any record.
    #[inline(always)]
    pub fn advance(&mut self) -> bool {
        mem::replace(&mut self.lane, 0) > 0
    }
}

impl<I: Iterator> Iterator for Groups<I> {
    type Item = (usize, I::Item);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.lane >= LANES {
            return None;
        }
        let record = self.records.next()?;
        self.lane += 1;
        Some((self.lane - 1, record))
    }
}

/// The records of one group that reach some stream.
pub struct Lanes<T> {
    one: Option<T>,
    many: Option<Box<Many<T>>>,
}

struct Many<T> {
    records: [MaybeUninit<T>; LANES],
    /// 1 only where `records` has a value that has not been taken, and otherwise 0.
    filled: [u8; LANES],
    /// The lanes that are being taken, and room for [`list_filled`] to write past them.
    order: [u8; LANES + 8],
}

impl<T> Lanes<T> {
    /// Whether such records are worth a pass: they are quick to copy, and dropping one takes no branch.
    #[inline(always)]
    pub fn suit(_: Kind<T>) -> bool {
        const { size_of::<T>() <= 64 && !mem::needs_drop::<T>() }
    }

    /// All empty. `in_passes` is only for records that [`suit`](Self::suit).
    #[inline(always)]
    pub fn new(in_passes: bool) -> Self {
        Self { one: None, many: if in_passes { Some(Many::empty()) } else { None } }
    }

    /// Fills or empties a lane.
    #[inline(always)]
    pub fn put(&mut self, lane: usize, record: Option<T>) {
        match &mut self.many {
            None => self.one = record,
            Some(many) => {
                many.filled[lane] = u8::from(record.is_some());
                many.records[lane] = record.map_or(MaybeUninit::uninit(), MaybeUninit::new);
            }
        }
    }

    /// Takes the records out, in the order of their lanes.
    #[inline(always)]
    pub fn take(&mut self) -> Taken<'_, T> {
        let Some(many) = &mut self.many else { return Taken(Lane::One(self.one.take())) };
        let len = list_filled(&mut many.filled, &mut many.order);
        Taken(Lane::Many(&many.records, many.order[..len].iter()))
    }
}

impl<T> Many<T> {
    // Not inlined, so that a large record costs no stack in a chain that never calls it.
    #[inline(never)]
    fn empty() -> Box<Self> {
        Box::new(Self { records: [const { MaybeUninit::uninit() }; LANES], filled: [0; LANES], order: [0; LANES + 8] })
    }
}

/// What [`Lanes::take`] gives: each record, after its lane.
pub struct Taken<'l, T>(Lane<'l, T>);

enum Lane<'l, T> {
    One(Option<T>),
    Many(&'l [MaybeUninit<T>; LANES], slice::Iter<'l, u8>),
}

impl<T> Iterator for Taken<'_, T> {
    type Item = (usize, T);

    #[inline(always)]
    #[allow(unsafe_code)]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.0 {
            Lane::One(record) => Some((0, record.take()?)),
            Lane::Many(records, lanes) => {
                let lane = usize::from(*lanes.next()?);
                // SAFETY: `lanes` lists each filled lane once, and `put` marks a lane as filled only with a value. The
                // marks were cleared by the listing, so this value is never read again.
                // With an `Option` in each lane instead, the passes of a split and a filter took 1.7 times as long.
                Some((lane, unsafe { records[lane].assume_init_read() }))
            }
        }
    }
}

/// For each byte, the positions of its set bits, a byte each and the lowest first.
static POSITIONS: [u64; 256] = {
    let mut table = [0; 256];
    let mut bits = 1_usize;
    while bits < 256 {
        table[bits] = table[bits & (bits - 1)] << 8 | bits.trailing_zeros() as u64;
        bits += 1;
    }
    table
};

/// Writes the filled lanes to `order` and says how many they are, eight at a time and with no branch. Clears `filled`.
#[inline(never)]
fn list_filled(filled: &mut [u8; LANES], order: &mut [u8; LANES + 8]) -> usize {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    let mut len = 0;
    for (first, eight) in (0..).step_by(8).zip(filled.as_chunks().0) {
        // Multiplying gathers the eight flags in the top byte: as bits, and then as their sum.
        let flags = u64::from_le_bytes(*eight);
        let lanes = POSITIONS[(flags.wrapping_mul(0x0102_0408_1020_4080) >> 56) as usize] + first * EACH_BYTE;
        order[len % LANES..][..8].copy_from_slice(&lanes.to_le_bytes());
        len += (flags.wrapping_mul(EACH_BYTE) >> 56) as usize;
    }
    filled.fill(0);
    len
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_exactly_the_filled_lanes_in_order_and_once() {
        let mut lanes = Lanes::new(true);
        for pattern in 0..=255_usize {
            // Every pattern of eight comes at every place, and the first and last rounds are all empty and all full.
            let is_filled = |&lane: &usize| pattern >> (lane % 8) & 1 == 1;
            (0..LANES).rev().for_each(|lane| lanes.put(lane, is_filled(&lane).then_some(lane + pattern)));
            assert!(lanes.take().eq((0..LANES).filter(is_filled).map(|lane| (lane, lane + pattern))));
            assert_eq!(lanes.take().count(), 0);
        }
    }
}
