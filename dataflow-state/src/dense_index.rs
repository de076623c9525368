//! Keys that are small numbers, such as most ids and any plain `enum`, can lead to their rows without being hashed.

use std::hash::{Hash, Hasher};

/// The most numbers there may be for each key, which bounds the memory that they take.
const SPREAD: usize = 16;

/// The rows of a table by the numbers of their keys, while those lie close enough to zero.
#[derive(Default)]
pub(crate) struct DenseIndex {
    /// These are only guesses, so nothing changes here when a row moves or goes. Empty while the keys are too far apart.
    rows: Vec<u32>,
    largest: usize,
}

impl DenseIndex {
    /// The last known row of the key with this number.
    #[inline(always)]
    pub fn guess(&self, number: usize) -> Option<usize> {
        self.rows.get(number).map(|&row| row as usize)
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.rows[..])
    }

    /// Takes note of a row that is new or was guessed wrong, in a table of so many `keys`. The index switches off once
    /// a number reaches `most`.
    ///
    /// Either every key has a guess or none has. Otherwise the processor could not foresee which way a lookup goes.
    #[inline(always)]
    pub fn learn(&mut self, number: usize, row: usize, keys: usize, most: usize) {
        self.largest = if keys == 1 { number } else { self.largest.max(number) };
        if self.largest < most { self.note(number, row, keys) } else { self.rows.clear() }
    }

    #[inline(never)]
    fn note(&mut self, number: usize, row: usize, keys: usize) {
        // The index starts at a higher density than it stops at. Otherwise keys at the limit would switch it on and off.
        let spread = if self.rows.is_empty() { SPREAD / 2 } else { SPREAD };
        self.rows.resize(if self.largest / spread < keys { self.largest + 1 } else { 0 }, 0);
        if let Some(guess) = self.rows.get_mut(number) {
            *guess = row as u32;
        }
    }
}

/// The integer that `key` hashes as, if it is no more than that. `K` is how it is stored.
#[inline(always)]
pub(crate) fn number_of<K>(key: &(impl Hash + ?Sized)) -> Option<usize> {
    if const { size_of::<K>() > size_of::<u64>() || std::mem::needs_drop::<K>() } {
        return None;
    }
    let mut reader = Reader { number: 0, parts: 0 };
    key.hash(&mut reader);
    usize::try_from(reader.number).ok().filter(|_| reader.parts <= 1)
}

struct Reader {
    number: u64,
    parts: usize,
}

impl Hasher for Reader {
    #[inline(always)]
    fn write(&mut self, bytes: &[u8]) {
        self.parts += 1;
        match *bytes {
            [a] => self.number = a.into(),
            [a, b] => self.number = u16::from_ne_bytes([a, b]).into(),
            [a, b, c, d] => self.number = u32::from_ne_bytes([a, b, c, d]).into(),
            _ => self.number = bytes.try_into().map_or(u64::MAX, u64::from_ne_bytes),
        }
    }

    fn finish(&self) -> u64 {
        self.number
    }
}
