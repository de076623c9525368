//! What the scanner remembers of one followed file from scan to scan.

use std::path::PathBuf;
use std::{io, mem};

use super::Scan;
use super::file::{FollowedFile, Look, State};
use super::rotation::{Horizon, Sought};
use crate::fingerprint::Fingerprint;
use crate::identity::{Identity, Stamp};
use crate::read::listing::Listed;
use crate::read::position::{ReadPosition, Status};
use crate::read::table::FileId;

/// A generation, or a pipe.
pub(super) struct Entry {
    /// The name that the source last knew it by.
    pub path: PathBuf,
    /// The file by which a listing shows it. None if no file on the disk has its bytes as they are.
    pub identity: Option<Identity>,
    /// None for a pipe.
    pub file: Option<FollowedFile>,
    /// What the last scan's listing showed of the file.
    pub listed: Option<Stamp>,
    /// Whether its signature was weak at the last scan, so that a rotation since may not show in it.
    pub was_weak: bool,
    pub horizon: Horizon,
    /// How many scans in a row have not listed it.
    pub misses: u8,
}

/// What a scan found of a known file.
pub(super) enum Change {
    None,
    /// It has changed, and its signature is too weak to rule out a rotation.
    MayHaveRotated,
    Displaced(Sought),
}

impl Entry {
    /// Step 1 of a scan: compares the entry with the listing, and checks its file if that has changed.
    pub fn look(&mut self, id: FileId, takes_checkpoints: bool, scan: &mut Scan<'_>) -> io::Result<Change> {
        let listed = self.identity.as_ref().and_then(|identity| scan.listed.get(identity)).copied();
        self.misses = if listed.is_some() { 0 } else { self.misses.saturating_add(1) };
        if let Some(listed) = listed.filter(|listed| listed.path != self.path) {
            self.path.clone_from(&listed.path);
            scan.table.update(id, |saved| saved.name = scan.pattern.name_of(&listed.path));
        }
        let Some(file) = &self.file else { return Ok(Change::None) };
        let (generation, is_finished) = (&mut *file.lock(), scan.table.is_finished(id));
        let last_listed = mem::replace(&mut self.listed, listed.map(Listed::stamp));
        match listed {
            _ if generation.state == State::Closed => return Ok(Change::None),
            Some(listed) => {
                generation.handle.path.clone_from(&listed.path);
                generation.state = State::Listed;
                // Within one tick of the file system's clock, a file can be written anew and keep its stamp.
                if last_listed == self.listed && !generation.is_suspect {
                    return Ok(Change::None);
                }
            }
            None if generation.state == State::Listed || self.misses == 1 => {
                return Ok(Change::Displaced(Sought::Gone));
            }
            None if is_finished => return Ok(Change::None),
            None => {}
        }
        let look = generation.look()?;
        if is_finished {
            generation.handle.release();
        }
        match look {
            Look::Intact(_) => {}
            Look::Truncated => {
                self.identity = None;
                return Ok(Change::Displaced(Sought::Truncated));
            }
            Look::Missing if listed.is_none() => return Ok(Change::Displaced(Sought::Gone)),
            // It has been renamed since the listing.
            Look::Missing => {
                self.listed = None;
                return Ok(Change::None);
            }
        }
        let was_weak = mem::replace(&mut self.was_weak, generation.signature.is_weak());
        if was_weak
            && takes_checkpoints
            && scan.table.get(id).is_some_and(|saved| !saved.progress.is_begun())
            && !is_finished
        {
            let progress = generation.progress(Status::Reading, ReadPosition::Start, &self.path)?;
            scan.table.set_progress(id, progress.unwrap_or_default());
        }
        if was_weak && listed.is_some() && !is_finished && self.horizon.is_before(generation.stamp.modified) {
            return Ok(Change::MayHaveRotated);
        }
        self.horizon.pass(generation.stamp.modified);
        scan.table.update(id, |saved| self.horizon.save(saved));
        Ok(Change::None)
    }

    pub fn fingerprint(&self) -> io::Result<Option<Fingerprint>> {
        self.file.as_ref().map_or(Ok(None), |file| file.lock().fingerprint())
    }
}
