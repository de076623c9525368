//! Estimating the memory that values take from their encoding.

use super::message_pack::{Header, take_header};

/// A `String` or a `Vec` itself, and what an allocator adds to its contents.
const OWNER: usize = 24 + 16;

/// A map with more entries is taken for a collection, and any other for a struct.
const MOST_FIELDS: usize = 12;

/// About how much memory the `(key, value)` pairs in `bytes` take once they are read.
pub fn footprint(mut bytes: &[u8]) -> usize {
    // For each array or map that is open, how many values are still to come, and whether it is a struct.
    let (mut total, mut open) = (0, Vec::<(usize, bool)>::new());
    while let (Some(&marker), before, Some(header)) = (bytes.first(), bytes.len(), take_header(&mut bytes)) {
        let is_field_name = open.last_mut().is_some_and(|(left, is_struct)| {
            *left -= 1;
            *is_struct && *left % 2 == 1
        });
        let is_text = matches!(marker, 0xa0..=0xbf | 0xc4..=0xc6 | 0xd9..=0xdb);
        total += match header {
            Header::Scalar if is_text && is_field_name => 0,
            Header::Scalar if is_text => OWNER + (before - bytes.len()).max(16),
            Header::Scalar => 8,
            Header::Array(len) => {
                open.push((len, false));
                // The outermost array is the pair. Any other may be a collection, with room to grow.
                if open.len() == 1 { 0 } else { OWNER + 4 * len }
            }
            Header::Map(len) => {
                open.push((len, len <= 2 * MOST_FIELDS));
                if len <= 2 * MOST_FIELDS { 16 } else { OWNER + 4 * len }
            }
        };
        while open.pop_if(|(left, _)| *left == 0).is_some() {}
    }
    total
}
