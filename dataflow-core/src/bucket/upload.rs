//! Writes an object of any size. Nobody sees any of it before it is finished.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem;

use super::{Condition, Location, Multipart, Pending, unmet_condition};

/// An object is sent in parts of this size, if it is larger.
const PART_BYTES: usize = 8 << 20;

/// An object can have 10,000 parts, so their size doubles after every so many.
const PARTS_OF_ONE_SIZE: usize = 1100;

const PARTS_UNDER_WAY: usize = 3;

/// An object that is being written. Dropping it discards what has been sent.
pub struct Upload {
    location: Location,
    buffer: Vec<u8>,
    /// None while everything fits in one request.
    multipart: Option<Box<dyn Multipart>>,
    under_way: VecDeque<Pending<()>>,
    parts: usize,
    written: u64,
}

impl Upload {
    /// Sends nothing yet.
    pub fn new(location: Location) -> Self {
        Self { location, buffer: Vec::new(), multipart: None, under_way: VecDeque::new(), parts: 0, written: 0 }
    }

    /// How many bytes it has been given.
    pub fn written(&self) -> u64 {
        self.written
    }

    fn part_size(&self) -> usize {
        PART_BYTES << (self.parts / PARTS_OF_ONE_SIZE).min(8)
    }

    fn send_part(&mut self, next: Vec<u8>) -> io::Result<()> {
        let multipart = match &mut self.multipart {
            Some(multipart) => multipart,
            none => none.insert(self.location.store.begin_multipart(&self.location.key)?),
        };
        self.under_way.push_back(multipart.add(mem::replace(&mut self.buffer, next)));
        self.parts += 1;
        self.wait_for_all_but(PARTS_UNDER_WAY)
    }

    fn wait_for_all_but(&mut self, parts: usize) -> io::Result<()> {
        self.under_way.drain(..self.under_way.len().saturating_sub(parts)).try_for_each(|part| part())
    }

    /// Makes the object appear, whole. The stores take no condition with an object of several parts, so there it is
    /// checked just before.
    pub fn finish(mut self, condition: &Condition) -> io::Result<()> {
        if self.multipart.is_none() {
            return self.location.put(mem::take(&mut self.buffer), condition).map(drop);
        }
        self.send_part(Vec::new())?;
        self.wait_for_all_but(0)?;
        let is_met = match condition {
            Condition::None => true,
            Condition::Absent => self.location.head()?.is_none(),
            Condition::Is(version) => self.location.head()?.is_some_and(|found| found.version.tag() == version.tag()),
        };
        self.multipart.take_if(|_| is_met).ok_or_else(unmet_condition)?.complete()
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == self.part_size() && !bytes.is_empty() {
            self.send_part(Vec::with_capacity(PART_BYTES))?;
        }
        let taken = bytes.len().min(self.part_size() - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        self.written += taken as u64;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(multipart) = self.multipart.take() {
            // A part that arrived after the abort would be kept, and paid for.
            self.wait_for_all_but(0).ok();
            multipart.abort();
        }
    }
}
