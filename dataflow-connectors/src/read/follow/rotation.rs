//! Searches the folder of a rotated log: for the bytes of a known generation, and for generations that were never seen.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use dataflow_core::Cause;

use super::file::{Generation, Look, State};
use super::siblings::{Siblings, is_archive_of, is_generation_of, is_related, unpack};
use super::signature::Match;
use super::{Entry, Scan};
use crate::failure::unreadable;
use crate::fingerprint::Fingerprint;
use crate::identity::{nanos_of, time_of};
use crate::paths::folder_of;
use crate::read::handle::{open_if_same, removed};
use crate::read::listing::Listed;
use crate::read::position::SavedFile;
use crate::text::{MAGIC_BYTES, refuse_compressed};

/// How often a search starts again because the rotation tool moved a file under it.
const ATTEMPTS: usize = 5;

/// Tells the generations of a log that have been dealt with from those that have not.
#[derive(Clone, Default)]
pub(super) struct Horizon {
    /// A rotated file that was last changed no later than this is not an unseen generation.
    modified: Option<SystemTime>,
    /// When the known generation's file was made. An older file may still get lines from a writer that is behind.
    born: Option<SystemTime>,
    /// The whole of the generation before. A tool that compresses it may give the result a new time of change.
    pub previous: Option<Fingerprint>,
}

impl Horizon {
    pub fn of(file: &Listed, generation: &Generation) -> Self {
        Self { modified: generation.stamp.modified, born: file.metadata.created().ok(), previous: None }
    }

    /// The horizon of the next generation.
    pub fn followed_by(&self, file: &Listed, generation: &Generation) -> Self {
        let next = Self::of(file, generation);
        Self { modified: next.modified.max(self.modified), previous: self.previous, ..next }
    }

    pub fn saved(saved: &SavedFile) -> Option<Self> {
        let born = saved.birth.map(|birth| time_of(birth.nanos));
        Some(Self { modified: Some(time_of(saved.modified?)), born, previous: saved.previous })
    }

    pub fn save(&self, saved: &mut SavedFile) {
        (saved.modified, saved.previous) = (self.modified.and_then(nanos_of), self.previous);
    }

    pub fn is_before(&self, modified: Option<SystemTime>) -> bool {
        self.modified < modified
    }

    pub fn pass(&mut self, modified: Option<SystemTime>) {
        self.modified = self.modified.max(modified);
    }
}

/// The folders that one scan has listed.
#[derive(Default)]
pub(super) struct Folders(HashMap<PathBuf, Siblings>);

impl Folders {
    /// Runs `search` on the folder of `path`, and again on a new listing if a file has vanished meanwhile.
    fn search<T>(&mut self, path: &Path, mut search: impl FnMut(&Siblings) -> io::Result<T>) -> io::Result<T> {
        let folder = folder_of(path);
        for _ in 1..ATTEMPTS {
            let siblings = self.0.entry(folder.to_owned()).or_insert_with(|| Siblings::of(folder));
            match search(siblings) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                _ if siblings.is_stale() => {}
                found => return found,
            }
            self.0.remove(folder);
        }
        search(&Siblings::of(folder))
    }
}

/// Why a generation's bytes must be looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sought {
    Truncated,
    /// Its file was renamed, replaced or deleted.
    Gone,
}

/// Where a generation is read from now.
pub(super) enum Relocation {
    InFile(Listed),
    /// From a file that has no name, or not at all. `copy` has its bytes too, and must not be read as a new file.
    Elsewhere {
        copy: Option<Listed>,
    },
}

/// Points `generation` at the file that has its bytes now. `heir` is the new file that has its name.
pub(super) fn relocate(
    generation: &mut Generation,
    entry: &Entry,
    sought: Sought,
    heir: Option<&Listed>,
    is_finished: bool,
    scan: &mut Scan<'_>,
) -> io::Result<Relocation> {
    if sought == Sought::Gone {
        let (path, identity) = (generation.handle.path.clone(), generation.handle.identity.clone());
        let renamed = scan.folders.search(&path, |siblings| Ok(siblings.find(&identity).cloned()))?;
        // After a rotation by renaming, the next generation may start with the same header as the last.
        let is_backup = |renamed: &Listed| renamed.path.to_string_lossy().ends_with('~');
        let may_go_on = renamed.as_ref().is_none_or(is_backup) || !generation.signature.is_weak();
        if let Some(heir) = heir.filter(|_| may_go_on && generation.state == State::Listed)
            && is_longer_copy(generation, heir)?
        {
            generation.go_on_in(heir, heir.metadata.len(), None)?;
            return Ok(Relocation::InFile(heir.clone()));
        }
        generation.rotate_away();
        if let Some(renamed) = renamed.filter(|_| entry.identity.is_some()) {
            generation.handle.path.clone_from(&renamed.path);
            return Ok(Relocation::InFile(renamed));
        }
    }

    // A deleted file can still be read while it is held open.
    let is_readable =
        sought == Sought::Gone && generation.handle.is_held() && matches!(generation.look()?, Look::Intact(_));
    let wanted = Wanted {
        path: &entry.path,
        horizon: &entry.horizon,
        exact_len: (is_readable || is_finished || generation.was_truncated).then_some(generation.stamp.len),
        only_archives: sought == Sought::Gone && heir.is_none(),
        any_name: sought == Sought::Truncated,
    };
    let Scan { folders, listed, claimed, .. } = scan;
    let found = folders.search(&entry.path, |siblings| {
        let is_free =
            |file: &&Listed| !claimed.contains_key(&file.identity()) && file.path.file_name() != entry.path.file_name();
        let found = wanted.find(generation, siblings, is_free, |file| listed.contains_key(&file.identity()))?;
        let Some((copy, len)) = found else { return Ok(None) };
        let is_needed = !is_readable && !is_finished && len > generation.read_len();
        let unpacked = (is_needed && is_archive_of(&entry.path, &copy.path)).then(|| unpack(&copy.path)).transpose()?;
        Ok(Some((copy, len, unpacked)))
    })?;
    if is_readable || is_finished {
        if is_finished {
            generation.close();
        }
        return Ok(Relocation::Elsewhere { copy: found.map(|(copy, ..)| copy) });
    }

    if generation.known_len() > generation.read_len().max(found.as_ref().map_or(0, |&(_, len, _)| len)) {
        return Err(match sought {
            Sought::Truncated => io::Error::other(
                "it was truncated before all of it had been read, and no copy in its folder has the rest",
            ),
            Sought::Gone => removed(),
        });
    }
    generation.was_truncated |= sought == Sought::Truncated;
    generation.rotate_away();
    match found {
        Some((copy, len, Some(unpacked))) => {
            generation.go_on_in(&copy, len, Some(unpacked))?;
            Ok(Relocation::Elsewhere { copy: Some(copy) })
        }
        Some((copy, len, None)) if len >= generation.read_len() && !is_archive_of(&entry.path, &copy.path) => {
            generation.go_on_in(&copy, len, None)?;
            Ok(Relocation::InFile(copy))
        }
        found => {
            let copy = found.map(|(copy, ..)| copy);
            generation.stamp.modified = generation.stamp.modified.max(copy.as_ref().and_then(|it| it.stamp().modified));
            generation.close();
            Ok(Relocation::Elsewhere { copy })
        }
    }
}

/// Whether `heir` starts with all that the generation has.
fn is_longer_copy(generation: &mut Generation, heir: &Listed) -> io::Result<bool> {
    let Some(file) = open_if_same(&heir.path, &heir.identity())? else { return Ok(false) };
    if generation.signature.compare_file(&file)? != Match::Full {
        return Ok(false);
    }
    match generation.fingerprint()? {
        Some(whole) => whole.fits(&file),
        None => Ok(heir.metadata.len() >= generation.known_len()),
    }
}

/// Whether `new` has nothing but the first bytes of the generation's file, or that file has just been displaced.
pub(super) fn may_be_copy(generation: &mut Generation, new: &Listed) -> io::Result<bool> {
    let Look::Intact(original) = generation.look()? else { return Ok(true) };
    let Some(copy) = open_if_same(&new.path, &new.identity())? else { return Ok(true) };
    Ok(is_start_of(&copy, &original)? || !matches!(generation.look()?, Look::Intact(_)))
}

fn is_start_of(start: &File, whole: &File) -> io::Result<bool> {
    Fingerprint::of(start, start.metadata()?.len())?.map_or(Ok(false), |start| start.fits(whole))
}

/// What a copy of a generation must be like.
struct Wanted<'a> {
    path: &'a Path,
    horizon: &'a Horizon,
    /// The generation's whole length, if that is known.
    exact_len: Option<u64>,
    /// A file that is merely deleted may have been compressed. A plain file that starts like it is a new file.
    only_archives: bool,
    /// Whether a file that has just been made may be the copy, whatever its name.
    any_name: bool,
}

impl Wanted<'_> {
    /// The copy, and the length of its text.
    fn find(
        &self,
        generation: &Generation,
        siblings: &Siblings,
        is_free: impl Fn(&&Listed) -> bool,
        is_listed: impl Fn(&Listed) -> bool,
    ) -> io::Result<Option<(Listed, u64)>> {
        if generation.signature.is_empty() {
            return Ok(None);
        }
        let is_recent = |file: &Listed| file.stamp().modified >= self.horizon.modified;
        // The writer may have added a line after the copy was made, so an older file can be the copy. But it may also be
        // an earlier generation that starts with the same header.
        let is_plausible = |file: &&Listed| {
            is_recent(file) || is_listed(file) || self.exact_len.is_some() || !generation.signature.is_weak()
        };
        let mut related: Vec<&Listed> = siblings.related_to(self.path).filter(&is_free).filter(is_plausible).collect();
        related.retain(|file| !siblings.is_being_compressed(&file.path));
        related.retain(|file| !self.only_archives || is_archive_of(self.path, &file.path));
        // The first to be made since the last scan is the likeliest, and then the last to be made before it.
        related.sort_by_key(|file| match file.stamp().modified {
            modified if is_recent(file) => (false, modified, Reverse(None)),
            modified => (true, None, Reverse(modified)),
        });
        let mut partial = None;
        for file in related {
            match self.compare(generation, file)? {
                (Match::Full, len) => return Ok(Some((file.clone(), len))),
                (Match::Partial, len) => _ = partial.get_or_insert((file.clone(), len)),
                (Match::Different, _) => {}
            }
        }
        if partial.is_none() && self.any_name {
            let is_new = |file: &&Listed| {
                file.metadata.created().map_or(is_recent(file), |born| Some(born) >= self.horizon.modified)
            };
            for file in siblings.all().filter(is_new).filter(is_free).filter(|file| !is_related(self.path, &file.path))
            {
                if let (Match::Full, len) = self.compare(generation, file)? {
                    return Ok(Some((file.clone(), len)));
                }
            }
        }
        Ok(partial)
    }

    /// A file that cannot be read is no copy.
    fn compare(&self, generation: &Generation, file: &Listed) -> io::Result<(Match, u64)> {
        let compared = if is_archive_of(self.path, &file.path) {
            generation.signature.compare_compressed(&file.path)
        } else {
            File::open(&file.path)
                .and_then(|file| Ok((generation.signature.compare_file(&file)?, file.metadata()?.len())))
        };
        match compared {
            Err(error) if error.kind() == ErrorKind::NotFound => Err(error),
            Ok((found, len)) if self.exact_len.is_none_or(|exact| exact == len) => Ok((found, len)),
            _ => Ok((Match::Different, 0)),
        }
    }
}

/// The generations of `path` that came and went after `known`, the earliest first, each with its text.
/// `holder` is the file that has the name now.
pub(super) fn unseen(
    path: &Path,
    horizon: &Horizon,
    mut known: Option<&mut Generation>,
    holder: Option<&Listed>,
    scan: &mut Scan<'_>,
) -> Result<Vec<(Listed, File)>, Cause> {
    let example = known.as_ref().map(|known| known.handle.path.clone());
    let is_unseen = |file: &&Listed| {
        let is_older = file.metadata.created().is_ok_and(|born| Some(born) < horizon.born);
        horizon.is_before(file.stamp().modified)
            && (!is_older || is_archive_of(path, &file.path))
            && file.metadata.len() > 0
            && !scan.claimed.contains_key(&file.identity())
            && is_generation_of(path, &file.path, example.as_deref())
    };
    let mut current = path.to_owned();
    let found = scan.folders.search(path, |siblings| {
        let mut files: Vec<&Listed> = siblings.related_to(path).filter(is_unseen).collect();
        files.retain(|file| !siblings.is_being_compressed(&file.path));
        // Of two with one time, that with the higher number is the earlier, as `logrotate` counts.
        files.reverse();
        files.sort_by_key(|file| file.stamp().modified);
        let mut unseen = Vec::new();
        for file in files {
            current.clone_from(&file.path);
            let is_archive = is_archive_of(path, &file.path);
            let text = if is_archive { unpack(&file.path) } else { File::open(&file.path) }?;
            let whole = known.as_mut().map(|known| known.fingerprint()).transpose()?.flatten();
            if !is_archive && path.extension() != file.path.extension() {
                let mut start = Vec::new();
                (&text).take(MAGIC_BYTES as u64).read_to_end(&mut start)?;
                match refuse_compressed(&start) {
                    // It is most likely the known generation, which is still open.
                    Err(_) if whole.is_some() => continue,
                    checked => checked?,
                }
            }
            let own = Fingerprint::of(&text, text.metadata()?.len())?;
            let is_known = match &known {
                _ if !is_archive => false,
                // The known generation has been compressed during this scan, and the next scan will find it here.
                Some(known) if whole.is_none() && known.state != State::Closed => {
                    known.signature.compare_file(&text)? == Match::Full
                }
                _ => own == whole,
            };
            let is_known = is_known || (is_archive && own == horizon.previous);
            let holder = holder.map(|file| open_if_same(&file.path, &file.identity())).transpose()?.flatten();
            if !is_known && !holder.map_or(Ok(false), |holder| is_start_of(&text, &holder))? {
                unseen.push((file.clone(), text));
            }
        }
        Ok(unseen)
    });
    found.map_err(|error| unreadable(format!("{}, a rotated part of {}", current.display(), path.display()), error))
}
