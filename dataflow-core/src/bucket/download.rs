//! Reads an object from start to end, in ranges. No connection is held between them, so a reader may pause for long.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read};

use super::{Object, Pending};

/// How much of an object is asked for before it is needed.
#[derive(Clone, Copy)]
pub struct ReadAhead {
    /// The size of the first range. Each later one is twice as large, up to `largest`.
    first: u64,
    largest: u64,
    requests: usize,
}

impl ReadAhead {
    /// For an object that is read by itself.
    pub const FAR: Self = Self { first: 2 << 20, largest: 8 << 20, requests: 3 };
    /// For one that is read a little at a time, perhaps among thousands.
    pub const NEAR: Self = Self { first: 128 << 10, largest: 2 << 20, requests: 1 };
}

/// The bytes of an object. A read fills its buffer unless the object ends, so where reads end does not depend on timing.
pub struct Download {
    object: Object,
    reach: ReadAhead,
    current: Cursor<Vec<u8>>,
    requested: VecDeque<Pending<Vec<u8>>>,
    /// Where the next request starts, and its size.
    offset: u64,
    size: u64,
}

impl Download {
    /// Starts at `offset`. Nothing is requested before the first read.
    pub fn new(object: Object, offset: u64, reach: ReadAhead) -> Self {
        Self { object, reach, current: Cursor::default(), requested: VecDeque::new(), offset, size: reach.first }
    }

    fn request(&mut self) {
        while self.requested.len() < self.reach.requests && self.offset < self.object.len {
            let end = self.object.len.min(self.offset + self.size);
            self.requested.push_back(self.object.fetch(self.offset..end));
            (self.offset, self.size) = (end, self.reach.largest.min(2 * self.size));
        }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut filled = self.current.read(buffer)?;
        while filled < buffer.len() {
            let is_first = self.size == self.reach.first;
            self.request();
            let Some(next) = self.requested.pop_front() else { break };
            // A reader may want no more than the first few bytes.
            if !is_first {
                self.request();
            }
            self.current = Cursor::new(next()?);
            filled += self.current.read(&mut buffer[filled..])?;
        }
        Ok(filled)
    }
}
