//! Reads decimal digits eight at a time. A loop over single digits ends at a place that the processor cannot foresee, and
//! `str::parse` is also a call with a variable radix.

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// Up to eight bytes of text, the first in the lowest bits. A digit is there as its value.
#[derive(Clone, Copy)]
struct Word(u64);

impl Word {
    #[inline(always)]
    fn of(bytes: &[u8; 8]) -> Self {
        Self(u64::from_le_bytes(*bytes) ^ ZEROS)
    }

    /// How many digits it starts with.
    #[inline(always)]
    fn digits(self) -> usize {
        // Adding 0x76 sets the highest bit of a byte over 9. A carry out of a byte changes only later ones.
        let others = (self.0 | self.0.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080;
        others.trailing_zeros() as usize / 8
    }

    /// The number that its first `digits` spell. There must be from one to eight.
    #[inline(always)]
    fn value(self, digits: usize) -> u64 {
        // The shift puts zeros in front. Each step then joins neighbours: two digits, four, and eight.
        let ones = self.0 << (64 - 8 * digits);
        let twos = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
        let fours = (twos.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
        fours.wrapping_mul(10_000 << 32 | 1) >> 32
    }
}

/// How many digits `bytes` start with, and their value if they are at most 19.
#[inline(always)]
pub(crate) fn leading_digits(bytes: &[u8]) -> (usize, u64) {
    const POWERS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    let (mut count, mut value) = (0, 0_u64);
    while let Some(word) = bytes[count..].first_chunk().map(Word::of) {
        let digits = word.digits();
        if digits > 0 {
            value = value.wrapping_mul(POWERS[digits]).wrapping_add(word.value(digits));
        }
        count += digits;
        if digits < 8 {
            return (count, value);
        }
    }
    while let Some(digit @ b'0'..=b'9') = bytes.get(count) {
        (count, value) = (count + 1, value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')));
    }
    (count, value)
}

/// The number that `bytes` spell, if they are from 1 to 19 digits and nothing else.
#[inline(always)]
pub(crate) fn all_digits(bytes: &[u8]) -> Option<u64> {
    let len = bytes.len();
    if let (..=8, Some(first), Some(last)) = (len, bytes.first_chunk(), bytes.last_chunk()) {
        // The two halves overlap unless there are eight bytes.
        let (first, last) = (u64::from(u32::from_le_bytes(*first)), u64::from(u32::from_le_bytes(*last)));
        let word = Word((first | last << (8 * (len - 4))) ^ ZEROS);
        return (word.digits() == len).then(|| word.value(len));
    }
    if let (..=16, Some(first), Some(last)) = (len, bytes.first_chunk(), bytes.last_chunk()) {
        let (first, last) = (Word::of(first), Word::of(last));
        return (first.digits() + last.digits() == 16).then(|| first.value(len - 8) * 100_000_000 + last.value(8));
    }
    let digit = |number: u64, byte: &u8| byte.is_ascii_digit().then(|| number * 10 + u64::from(byte - b'0'));
    if (1..=19).contains(&len) { bytes.iter().try_fold(0, digit) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_parser() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let mut bytes: Vec<u8> = (0..random.usize(..24)).map(|_| random.u8(b'0'..=b'9')).collect();
            if let Some(spoiled) = bytes.get_mut(random.usize(..32)) {
                *spoiled = random.u8(..);
            }
            let count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let value = str::from_utf8(&bytes[..count]).unwrap().parse::<u64>().ok().filter(|_| count <= 19);
            assert_eq!(all_digits(&bytes), value.filter(|_| count == bytes.len()), "{bytes:?}");
            let (found, found_value) = leading_digits(&bytes);
            assert_eq!((found, value.and(Some(found_value))), (count, value), "{bytes:?}");
        }
    }
}
