//! Moves bytes between an input, a subtask's buffer, and the unfinished record that a file keeps between two cuts.

use std::io::{self, Read};
use std::mem;

use super::BLOCK_BYTES;

/// How much memory a file may keep for its unfinished record beyond what that needs.
const SPARE_BYTES: usize = 1024;

/// Reads once, and adds up to `wanted` bytes to `buffer`. Returns how many there were.
pub(crate) fn read_once(input: &mut impl Read, wanted: usize, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let filled = buffer.len();
    buffer.resize(filled + wanted, 0);
    let outcome = input.read(&mut buffer[filled..]);
    buffer.truncate(filled + outcome.as_ref().map_or(0, |&read| read));
    outcome
}

/// Ends `block` at `end`, and moves the bytes after that to `rest`, which is empty.
pub(crate) fn keep_rest(block: &mut Vec<u8>, end: usize, rest: &mut Vec<u8>) {
    rest.extend_from_slice(&block[end..]);
    rest.shrink_to(2 * rest.len() + SPARE_BYTES);
    block.truncate(end);
}

/// Moves bytes from one buffer to another. A few are copied, so that the large allocation stays with the subtask and
/// not with each of its many files. The bytes of a long record are not copied, which would take quadratic time.
pub(crate) fn shift(from: &mut Vec<u8>, to: &mut Vec<u8>) {
    to.clear();
    if from.len() > BLOCK_BYTES {
        mem::swap(from, to);
    } else {
        to.append(from);
    }
}
