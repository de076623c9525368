//! One generation of a followed log: the bytes that a file holds between two rotations.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::signature::Signature;
use crate::fingerprint::Fingerprint;
use crate::identity::Stamp;
use crate::lock;
use crate::positioned::read_at;
use crate::read::handle::{Descriptors, Handle, removed};
use crate::read::listing::Listed;
use crate::read::position::{Content, FileProgress, ReadPosition, SavedFile, Status};
use crate::text::Truncated;

/// How long a file that was rotated away must be quiet before it is let go. Its writer may not have heard yet.
pub(super) const ROTATION_GRACE: Duration = Duration::from_secs(5);

/// A generation and an offset in it, shared by its reader and the scanner. At the end of what there is so far, a read
/// fails with `WouldBlock`.
#[derive(Clone)]
pub(in crate::read) struct FollowedFile(Arc<Mutex<Generation>>);

pub(super) struct Generation {
    /// The file that has the bytes. The scanner may put a copy in its place.
    pub handle: Handle,
    pub signature: Signature,
    /// The file when it was last found intact.
    pub stamp: Stamp,
    pub state: State,
    /// Whether a truncation ended the generation, so that it cannot grow.
    pub was_truncated: bool,
    /// How much of a compressed file an earlier run read. Unless the file has more, it need not be decompressed again.
    pub read_before: u64,
    /// After a drain, the length at which reading ends.
    pub limit: Option<u64>,
    /// Whether the last look found the file truncated.
    pub is_suspect: bool,
    /// How many bytes a line end has.
    unit: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// The source's path names the file.
    Listed,
    /// The file was renamed away or deleted.
    RotatedAway { quiet_since: Instant },
    /// No file has any more of the generation's bytes.
    Closed,
}

/// What a look at a generation's file found.
pub(super) enum Look {
    Intact(Arc<File>),
    /// It no longer has the bytes that were seen in it.
    Truncated,
    /// It is not held open, and is no longer where it was.
    Missing,
}

impl Generation {
    /// Takes the first bytes of `file`, or of its `text` if that has been opened. None if the file is no longer there.
    pub fn new(file: &Listed, text: Option<File>, unit: u64, descriptors: &Descriptors) -> io::Result<Option<Self>> {
        let mut generation = Self {
            handle: Handle::new(file, descriptors),
            signature: Signature::default(),
            stamp: Stamp { len: 0, ..file.stamp() },
            state: State::Listed,
            was_truncated: false,
            read_before: 0,
            limit: None,
            is_suspect: false,
            unit,
        };
        generation.handle.replace(file, text);
        Ok(matches!(generation.look()?, Look::Intact(_)).then_some(generation))
    }

    /// Checks that the file still has what was seen in it, and notes how it has grown.
    pub fn look(&mut self) -> io::Result<Look> {
        if self.state == State::Closed {
            return Ok(Look::Missing);
        }
        let Some(file) = self.handle.open()? else { return Ok(Look::Missing) };
        // The stamp comes first, so that one from after a truncation is never kept.
        let stamp = Stamp::of(&file.metadata()?);
        self.is_suspect = stamp.len < self.known_len() || !self.signature.update(&file, self.unit)?;
        if self.is_suspect {
            return Ok(Look::Truncated);
        }
        if let State::RotatedAway { quiet_since } = &mut self.state
            && stamp.len > self.stamp.len
        {
            *quiet_since = Instant::now();
        }
        self.stamp = stamp;
        Ok(Look::Intact(file))
    }

    /// How far the generation's bytes are known to go. A file of nothing but zeros has none.
    pub fn known_len(&self) -> u64 {
        if self.signature.is_empty() { 0 } else { self.stamp.len }
    }

    /// How much of the file has been read, in this run or an earlier one.
    pub fn read_len(&self) -> u64 {
        self.signature.offset.max(self.read_before)
    }

    /// Moves to `offset` without reading up to there.
    pub fn go_to(&mut self, offset: u64) -> io::Result<()> {
        match self.handle.open()? {
            Some(file) => self.signature.go_to(&file, offset),
            None => Err(removed()),
        }
    }

    /// Goes on in a copy of its file, whose text has `len` bytes. If the copy is compressed, `unpacked` has that text.
    pub fn go_on_in(&mut self, copy: &Listed, len: u64, unpacked: Option<File>) -> io::Result<()> {
        self.handle.replace(copy, unpacked);
        self.stamp = Stamp { len, ..copy.stamp() };
        self.look().map(drop)
    }

    /// The fingerprint of all its bytes, if they can still be read.
    pub fn fingerprint(&mut self) -> io::Result<Option<Fingerprint>> {
        let was_held = self.handle.is_held();
        let Look::Intact(file) = self.look()? else { return Ok(None) };
        if !was_held {
            self.handle.release();
        }
        Fingerprint::of(&file, self.stamp.len)
    }

    /// Notes which file has its bytes, and whether a truncation ended it.
    pub fn save(&self, saved: &mut SavedFile) {
        (saved.birth, saved.was_truncated) = (self.handle.identity.birth(), self.was_truncated);
    }

    pub fn rotate_away(&mut self) {
        if self.state == State::Listed {
            self.state = State::RotatedAway { quiet_since: Instant::now() };
        }
    }

    pub fn close(&mut self) {
        self.state = State::Closed;
        self.handle.release();
    }

    /// Whether nothing more is expected past the file's known length.
    fn is_complete(&self) -> bool {
        match self.state {
            State::Closed => true,
            _ if let Some(limit) = self.limit => self.stamp.len <= limit,
            _ if self.was_truncated => true,
            State::RotatedAway { quiet_since } => quiet_since.elapsed() > ROTATION_GRACE,
            State::Listed => false,
        }
    }

    /// What a read gives when there are no more bytes.
    fn at_end(&self) -> io::Result<usize> {
        match (self.is_complete(), self.was_truncated) {
            (false, _) => Err(ErrorKind::WouldBlock.into()),
            (true, false) => Ok(0),
            (true, true) => Err(io::Error::other(Truncated)),
        }
    }

    /// What a checkpoint saves. None if the file has been truncated or is missing. `name` tells how it is compressed.
    pub fn progress(
        &mut self,
        status: Status,
        position: ReadPosition,
        name: &Path,
    ) -> io::Result<Option<FileProgress>> {
        let Look::Intact(file) = self.look()? else { return Ok(None) };
        let mut progress = FileProgress::of(status, position, name, Some(&file))?;
        if !progress.is_begun() {
            // Its first bytes let a later run find it after a rotation.
            progress.content = Content::of(&file, Some(self.signature.head_end()))?;
        }
        match progress.content {
            _ if status == Status::Finished => {}
            Some(content) if content.len > self.signature.offset => progress.status = Status::Reading,
            // Its reader has had all of it, and need not have asked for more.
            Some(content) if progress.position.stored_offset(name) == Some(content.len) => {
                progress.status = Status::CaughtUp;
            }
            _ => {}
        }
        // The fingerprint is of this generation only if the file is still intact.
        Ok(matches!(self.look()?, Look::Intact(_)).then_some(progress))
    }
}

/// Whether a generation has anything for a format to start on.
pub(in crate::read) enum Readiness {
    Ready,
    NotYet,
    Never,
}

impl FollowedFile {
    pub(super) fn new(generation: Generation) -> Self {
        Self(Arc::new(Mutex::new(generation)))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Generation> {
        lock(&self.0)
    }

    pub fn readiness(&self) -> Readiness {
        let generation = self.lock();
        let is_complete = generation.is_complete() || generation.limit.is_some();
        match generation.state {
            State::Closed => Readiness::Never,
            _ if generation.signature.is_empty() && is_complete => Readiness::Never,
            _ if generation.signature.is_empty() => Readiness::NotYet,
            // Only decompressing the file again would show whether it ends in a line without a line end.
            _ if generation.read_before > 0 && generation.read_before == generation.stamp.len && !is_complete => {
                Readiness::NotYet
            }
            _ => Readiness::Ready,
        }
    }

    pub fn path(&self) -> PathBuf {
        self.lock().handle.path.clone()
    }

    /// Where its text starts, past any hole.
    pub fn start(&self) -> u64 {
        self.lock().signature.start
    }

    /// Before the first read. An offset past the start is the one that it was resumed at.
    pub fn go_to(&self, offset: u64) {
        self.lock().signature.offset = offset;
    }

    /// Whether all that it held at the drain has been read. A line that it has only begun by then is left out.
    pub fn is_at_limit(&self) -> bool {
        let generation = self.lock();
        generation.limit.is_some_and(|limit| generation.signature.offset >= limit && generation.stamp.len > limit)
    }

    pub fn is_closed(&self) -> bool {
        self.lock().state == State::Closed
    }

    /// See [`Generation::progress`].
    pub fn progress(&self, status: Status, position: ReadPosition, name: &Path) -> io::Result<Option<FileProgress>> {
        self.lock().progress(status, position, name)
    }

    /// Closes the file, once its reader has finished.
    pub fn release(&self) {
        self.lock().handle.release();
    }
}

impl Read for FollowedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let generation = &mut *self.lock();
        let offset = generation.signature.offset;
        // The scanner looks at every file anyway, so an idle file that is not held open costs nothing here.
        let is_idle = offset >= generation.stamp.len && !generation.handle.is_held();
        if generation.state == State::Closed || (is_idle && !generation.is_complete()) {
            return generation.at_end();
        }
        let Some(file) = generation.handle.open()? else { return Err(ErrorKind::WouldBlock.into()) };
        let room = generation.limit.map_or(u64::MAX, |limit| limit.saturating_sub(offset));
        let wanted = room.min(buffer.len() as u64) as usize;
        let read = read_at(&file, offset, &mut buffer[..wanted])?;
        // Only a look after the read proves that the bytes are of this generation. If they may not be, the scanner
        // finds the same, and looks for a copy.
        if !matches!(generation.look()?, Look::Intact(_)) {
            return Err(ErrorKind::WouldBlock.into());
        }
        generation.signature.advance(&buffer[..read]);
        match read {
            0 if wanted > 0 && generation.stamp.len > offset => Err(ErrorKind::Interrupted.into()),
            0 => generation.at_end(),
            _ => Ok(read),
        }
    }
}
