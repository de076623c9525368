//! Writes an object of any size. Nobody sees any of it before it is finished.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem;

use serde::{Deserialize, Serialize};

use super::{Condition, Location, Pending, if_found, unmet_condition};

/// An object is sent in parts of this size, if it is larger.
const PART_BYTES: usize = 8 << 20;

/// An object can have 10,000 parts, so their size doubles after every so many.
const PARTS_OF_ONE_SIZE: usize = 1100;

/// The last index that a part can have. It is kept free for [`SentParts::are_at`].
const PROBE_INDEX: usize = 9999;

const PARTS_UNDER_WAY: usize = 3;

/// The first parts of a multipart upload. They cannot be read back. This is part of the checkpoint format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SentParts {
    id: String,
    tags: Vec<String>,
    /// How many bytes they have.
    pub len: u64,
}

impl SentParts {
    /// Whether their upload has been neither completed nor aborted. The client cannot list an upload's parts, so this
    /// sends a part that no object will have.
    pub fn are_at(&self, location: &Location) -> io::Result<bool> {
        match if_found(location.store.put_part(&location.key, &self.id, PROBE_INDEX, vec![0])()) {
            // A check may have only the right to read. A run that lacks the right to write finds that out as it opens.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(true),
            found => Ok(found?.is_some()),
        }
    }
}

/// An object that is being written. Dropping it discards what has been sent, unless that is [kept](Self::keep).
pub struct Upload {
    location: Location,
    buffer: Vec<u8>,
    /// None while everything fits in one request. It counts the bytes of the parts that are under way, and lacks their tags.
    sent: Option<SentParts>,
    under_way: VecDeque<Pending<String>>,
    is_kept: bool,
}

impl Upload {
    /// Sends nothing yet.
    pub fn new(location: Location) -> Self {
        Self::after(location, None)
    }

    /// Goes on after parts that have been [kept](Self::keep). It replaces any later parts of their upload.
    pub fn after(location: Location, sent: Option<SentParts>) -> Self {
        Self { location, buffer: Vec::new(), is_kept: sent.is_some(), sent, under_way: VecDeque::new() }
    }

    /// How many bytes the object has so far.
    pub fn written(&self) -> u64 {
        self.sent.as_ref().map_or(0, |sent| sent.len) + self.buffer.len() as u64
    }

    /// Waits for the parts that are under way. Gives all the parts, which now outlive this value, and the bytes that
    /// follow them. At least one byte follows any parts.
    pub fn keep(&mut self) -> io::Result<(Option<SentParts>, &[u8])> {
        self.wait_for_all_but(0)?;
        self.is_kept = self.sent.is_some();
        Ok((self.sent.clone(), &self.buffer))
    }

    fn parts(&self) -> usize {
        self.sent.as_ref().map_or(0, |sent| sent.tags.len()) + self.under_way.len()
    }

    fn part_size(&self) -> usize {
        PART_BYTES << (self.parts() / PARTS_OF_ONE_SIZE).min(8)
    }

    fn send_part(&mut self, next: Vec<u8>) -> io::Result<()> {
        let (index, Location { store, key, .. }) = (self.parts(), &self.location);
        if index == PROBE_INDEX {
            return Err(io::Error::other("it is too large for one object"));
        }
        let sent = match &mut self.sent {
            Some(sent) => sent,
            none => none.insert(SentParts { id: store.begin_upload(key)?, tags: Vec::new(), len: 0 }),
        };
        sent.len += self.buffer.len() as u64;
        self.under_way.push_back(store.put_part(key, &sent.id, index, mem::replace(&mut self.buffer, next)));
        self.wait_for_all_but(PARTS_UNDER_WAY)
    }

    fn wait_for_all_but(&mut self, parts: usize) -> io::Result<()> {
        let Some(sent) = &mut self.sent else { return Ok(()) };
        let mut awaited = self.under_way.drain(..self.under_way.len().saturating_sub(parts));
        awaited.try_for_each(|part| part().map(|tag| sent.tags.push(tag)))
    }

    /// Makes the object appear, whole. With an object of several parts, only S3 checks the condition in the same request.
    /// So it is also checked just before.
    pub fn finish(mut self, condition: &Condition) -> io::Result<()> {
        if self.sent.is_some() {
            self.send_part(Vec::new())?;
            self.wait_for_all_but(0)?;
        }
        let location = &self.location;
        let Some(sent) = &self.sent else { return location.put(mem::take(&mut self.buffer), condition).map(drop) };
        let is_met = match condition {
            Condition::None => true,
            Condition::Absent => location.head()?.is_none(),
            Condition::Is(version) => location.head()?.is_some_and(|found| found.version.tag() == version.tag()),
        };
        if !is_met {
            return Err(unmet_condition());
        }
        if let Err(error) = location.store.complete_upload(&location.key, &sent.id, sent.tags.clone(), condition) {
            // A request whose answer was lost is sent again, and then meets its own object.
            let is_own = matches!(sent.are_at(location), Ok(false))
                && location.head().is_ok_and(|found| found.is_some_and(|found| found.len == sent.len));
            if !is_own {
                return Err(error);
            }
        }
        self.sent = None;
        Ok(())
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == self.part_size() && !bytes.is_empty() {
            self.send_part(Vec::with_capacity(PART_BYTES))?;
        }
        let taken = bytes.len().min(self.part_size() - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        // A part that arrived later would be kept after an abort, or replace a part that the next run sends.
        self.under_way.drain(..).for_each(|part| _ = part());
        if let Some(sent) = self.sent.as_ref().filter(|_| !self.is_kept) {
            self.location.store.abort_upload(&self.location.key, &sent.id);
        }
    }
}
