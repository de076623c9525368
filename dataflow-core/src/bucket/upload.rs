//! Writes an object of any size. Nobody sees any of it before it is finished.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::mem;

use serde::{Deserialize, Serialize};
use zlib_rs::crc32::crc32;

use super::{Condition, Download, Location, Pending, ReadAhead, if_found, unmet_condition};

/// An object is sent in parts of this size, if it is larger.
const PART_BYTES: usize = 8 << 20;

/// An object can have 10,000 parts, so their size doubles after every so many.
const PARTS_OF_ONE_SIZE: usize = 1100;

/// The last index that a part can have. It is kept free for [`Progress::is_lost_at`].
const PROBE_INDEX: usize = 9999;

const PARTS_UNDER_WAY: usize = 3;

/// How far an [`Upload`] has got. This is part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Progress {
    /// The id of the multipart upload, once a part has been sent. A part cannot be read back.
    id: Option<String>,
    /// The store's tag for each part that has ended. None for one that has been skipped, or is under way.
    tags: Vec<Option<String>>,
    /// The length and the CRC-32 of all that has been written, the tail included.
    len: u64,
    checksum: u32,
}

impl Progress {
    /// Whether any of the bytes are in a multipart upload.
    pub fn has_sent_parts(&self) -> bool {
        self.id.is_some()
    }

    /// Whether it counts on a multipart upload that has been completed or aborted. The client cannot list an upload's
    /// parts, so this sends a part that no object will have.
    pub fn is_lost_at(&self, location: &Location) -> io::Result<bool> {
        let Some(id) = &self.id else { return Ok(false) };
        match if_found(location.store.put_part(&location.key, id, PROBE_INDEX, vec![0])()) {
            // A check may have only the right to read. A run that lacks the right to write finds that out as it opens.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(false),
            found => Ok(found?.is_none()),
        }
    }

    /// Whether the object at `location` has just the bytes that have been written. One of the right length is downloaded,
    /// since no tag of the store's says who wrote an object.
    pub fn is_finished_at(&self, location: &Location) -> io::Result<bool> {
        let Some(object) = location.head()?.filter(|object| object.len == self.len) else { return Ok(false) };
        let (mut download, mut checksum) = (Download::new(object, 0, ReadAhead::FAR), 0);
        let mut chunk = vec![0; 64 << 10];
        while let read @ 1.. = download.read(&mut chunk)? {
            checksum = crc32(checksum, &chunk[..read]);
        }
        Ok(checksum == self.checksum)
    }
}

/// An object that is being written. Dropping it discards what has been sent, unless that is [kept](Self::keep).
pub struct Upload {
    location: Location,
    progress: Progress,
    /// The bytes that follow the last part.
    tail: Vec<u8>,
    /// Each with the index of its part.
    under_way: VecDeque<(usize, Pending<String>)>,
    is_kept: bool,
}

impl Upload {
    /// Sends nothing yet.
    pub fn new(location: Location) -> Self {
        Self::resume(location, Progress::default(), Vec::new())
    }

    /// Goes on with an upload that was [kept](Self::keep), and that then had this `tail`.
    pub fn resume(location: Location, progress: Progress, tail: Vec<u8>) -> Self {
        Self { location, is_kept: progress.has_sent_parts(), progress, tail, under_way: VecDeque::new() }
    }

    /// Waits for the parts that are under way. All that have been sent now outlive this value.
    pub fn keep(&mut self) -> io::Result<Progress> {
        self.wait_for_all_but(0)?;
        self.is_kept = self.progress.has_sent_parts();
        Ok(self.progress.clone())
    }

    /// The bytes that are in no part yet.
    pub fn tail(&self) -> &[u8] {
        &self.tail
    }

    /// The index of the part that the tail will be.
    pub fn next_part(&self) -> usize {
        self.progress.tags.len()
    }

    /// Whether the next write would first send the tail.
    pub fn is_tail_full(&self) -> bool {
        self.tail.len() == self.part_size()
    }

    fn part_size(&self) -> usize {
        PART_BYTES << (self.next_part() / PARTS_OF_ONE_SIZE).min(8)
    }

    /// Sends the tail as a part. Unless the tail is full, nothing more may be written.
    pub fn send_tail(&mut self) -> io::Result<()> {
        let (index, bytes) = (self.next_part(), self.skip_tail()?);
        self.send_part(index, bytes)
    }

    /// Makes the tail a part that is not sent, and gives its bytes. They must come back by [`send_part`](Self::send_part).
    pub fn skip_tail(&mut self) -> io::Result<Vec<u8>> {
        if self.next_part() == PROBE_INDEX {
            return Err(io::Error::other("it is too large for one object"));
        }
        self.progress.tags.push(None);
        Ok(mem::take(&mut self.tail))
    }

    /// Sends a part that has been skipped. It replaces any part that another run has sent under that `index`.
    pub fn send_part(&mut self, index: usize, bytes: Vec<u8>) -> io::Result<()> {
        let Location { store, key, .. } = &self.location;
        let id = match &mut self.progress.id {
            Some(id) => id,
            none => none.insert(store.begin_upload(key)?),
        };
        self.under_way.push_back((index, store.put_part(key, id, index, bytes)));
        self.wait_for_all_but(PARTS_UNDER_WAY)
    }

    fn wait_for_all_but(&mut self, parts: usize) -> io::Result<()> {
        while self.under_way.len() > parts
            && let Some((index, part)) = self.under_way.pop_front()
        {
            self.progress.tags[index] = Some(part()?);
        }
        Ok(())
    }

    /// Makes the object appear, whole. With an object of several parts, only S3 checks the condition in the same request.
    /// So it is also checked just before.
    pub fn finish(mut self, condition: &Condition) -> io::Result<()> {
        if self.next_part() == 0 {
            return self.location.put(mem::take(&mut self.tail), condition).map(drop);
        }
        match self.complete(condition) {
            Ok(()) => self.progress.id = None,
            // A request whose answer was lost is sent again, and then meets its own object.
            Err(_) if self.progress.is_finished_at(&self.location).unwrap_or(false) => self.is_kept = false,
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn complete(&mut self, condition: &Condition) -> io::Result<()> {
        if !self.tail.is_empty() {
            self.send_tail()?;
        }
        self.wait_for_all_but(0)?;
        let Self { location, progress, .. } = self;
        let (Some(id), Some(tags)) = (&progress.id, progress.tags.iter().cloned().collect()) else {
            return Err(io::Error::other("a part of it has not been sent"));
        };
        let is_met = match condition {
            Condition::None => true,
            Condition::Absent => location.head()?.is_none(),
            Condition::Is(version) => location.head()?.is_some_and(|found| found.version.tag() == version.tag()),
        };
        if is_met { location.store.complete_upload(&location.key, id, tags, condition) } else { Err(unmet_condition()) }
    }
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_tail_full() && !bytes.is_empty() {
            self.send_tail()?;
        }
        if self.tail.is_empty() && self.next_part() > 0 {
            self.tail.reserve_exact(PART_BYTES);
        }
        let taken = &bytes[..bytes.len().min(self.part_size() - self.tail.len())];
        self.tail.extend_from_slice(taken);
        self.progress.checksum = crc32(self.progress.checksum, taken);
        self.progress.len += taken.len() as u64;
        Ok(taken.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        // A part that arrived later would be kept after an abort, or replace a part that the next run sends.
        self.under_way.drain(..).for_each(|(_, part)| _ = part());
        if let Some(id) = self.progress.id.as_ref().filter(|_| !self.is_kept) {
            self.location.store.abort_upload(&self.location.key, id);
        }
    }
}
