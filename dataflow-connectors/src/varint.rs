//! Signed numbers in the zigzag form of Avro and of Confluent's wire format.

/// Takes a number off `bytes`. `Ok(None)` if they end within it.
pub(crate) fn take_varint(bytes: &mut &[u8]) -> Result<Option<i64>, &'static str> {
    let mut zigzag = 0_u64;
    for shift in (0..64).step_by(7) {
        let Some(&byte) = bytes.split_off_first() else { return Ok(None) };
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(Some((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed()));
        }
    }
    Err("a number has too many bytes")
}

pub(crate) fn put_varint(number: usize, out: &mut Vec<u8>) {
    let mut zigzag = (number as u64) << 1;
    while zigzag >= 0x80 {
        out.push(zigzag as u8 | 0x80);
        zigzag >>= 7;
    }
    out.push(zigzag as u8);
}
