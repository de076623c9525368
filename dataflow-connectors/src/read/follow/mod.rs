//! The scans of `.follow()`: keeps track of files that grow, appear and are rotated.
//!
//! What a log holds between two rotations is a *generation*, and each generation is one split. Its reader checks after
//! every read that the file still has the generation's `signature`, and waits if it has not. A scan then does the rest:
//!
//! 1. It looks at each known file, and notes those that were truncated or that the path no longer names.
//! 2. It takes the first bytes of each new file. The file that a truncation leaves behind is a new file too.
//! 3. It finds where the bytes of each generation from step 1 are now: in the same file under another name, in a longer
//!    copy that has replaced it, or in a copy beside it, which may be compressed. Unread bytes that are nowhere fail
//!    the job.
//! 4. It assigns the generations that came and went unseen since the last scan, as when the job was down.
//! 5. It assigns the new files. One that looks like a copy of a known file waits, as the original may be about to be
//!    truncated or deleted, after which step 3 would claim the copy.
//!
//! Step 2 comes before step 4, so a rotation during a scan shows either in a signature or among the unseen generations.

mod entry;
mod file;
mod rotation;
mod siblings;
mod signature;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::mem;
use std::path::{Path, PathBuf};
use std::time::Instant;

use dataflow_core::Cause;

use self::entry::{Change, Entry};
pub(super) use self::file::{FollowedFile, Readiness};
use self::file::{Generation, Look, ROTATION_GRACE};
use self::rotation::{Folders, Horizon, Relocation, Sought};
pub(super) use self::siblings::{is_archive_of, is_related, unpack};
pub(super) use self::signature::SAMPLE_BYTES as SIGNATURE_BYTES;
use super::Settings;
use super::handle::{Descriptors, removed};
use super::listing::Listed;
use super::pattern::Pattern;
use super::position::{FileProgress, ReadPosition, SavedFile, Status};
use super::recognize::Recognized;
use super::table::{FileId, FileTable, Order, SplitFile};
use crate::compression::Compression;
use crate::failure::unreadable;
use crate::identity::{Identity, Stamp};
use crate::text::is_utf16;

pub(super) struct FollowScanner {
    entries: BTreeMap<FileId, Entry>,
    /// The new files that wait in step 5, each with the time since which it has been unchanged.
    possible_copies: HashMap<Identity, (Stamp, Instant)>,
    /// The names whose generation a resumed job did not find. Its first scan does step 4 for them.
    lost: Vec<(PathBuf, Horizon)>,
    descriptors: Descriptors,
    /// How many bytes a line end has.
    unit: u64,
    takes_checkpoints: bool,
    is_drained: bool,
}

/// What one scan works with.
struct Scan<'a> {
    pattern: &'a Pattern,
    table: &'a mut FileTable,
    /// Every file that the path names.
    listed: HashMap<Identity, &'a Listed>,
    /// The files that belong to an entry.
    claimed: HashMap<Identity, FileId>,
    /// For each name, the latest generation that had it.
    latest: HashMap<PathBuf, FileId>,
    folders: Folders,
}

impl FollowScanner {
    /// Knows the files under the names that they had, so that the first scan sees any rotation since.
    pub fn new(
        recognized: Vec<Recognized>,
        pattern: &Pattern,
        settings: &Settings,
        table: &mut FileTable,
    ) -> Result<Self, Cause> {
        let mut scanner = Self {
            entries: BTreeMap::new(),
            possible_copies: HashMap::new(),
            lost: Vec::new(),
            descriptors: Descriptors::default(),
            unit: if settings.decoding.encoding()?.is_some_and(is_utf16) { 2 } else { 1 },
            takes_checkpoints: settings.takes_checkpoints,
            is_drained: false,
        };
        let (mut ids, mut archives) = (HashMap::new(), Vec::new());
        for Recognized { saved, file, unpacked } in recognized {
            let path = pattern.path_of(&saved.name);
            let Some(file) = file else {
                scanner.lost.extend(Horizon::saved(&saved).map(|horizon| (path, horizon)));
                continue;
            };
            if unpacked.is_some() {
                archives.push(file.clone());
            }
            let (split, after) = (saved.split.clone(), saved.successor_of.as_ref().and_then(|it| ids.get(it)).copied());
            let id = scanner.resume(path, &file, unpacked, saved, after, table);
            ids.extend(split.zip(Some(id.map_err(|error| unreadable(file.path.display(), error))?)));
        }
        for archive in archives {
            if !scanner.entries.values().any(|entry| entry.identity == Some(archive.identity())) {
                scanner.skip(&archive, pattern, table).map_err(|error| unreadable(archive.path.display(), error))?;
            }
        }
        Ok(scanner)
    }

    fn resume(
        &mut self,
        path: PathBuf,
        file: &Listed,
        unpacked: Option<File>,
        saved: SavedFile,
        after: Option<FileId>,
        table: &mut FileTable,
    ) -> io::Result<FileId> {
        let identity = unpacked.is_none().then(|| file.identity());
        let mut generation = Generation::new(file, unpacked, self.unit, &self.descriptors)?.ok_or_else(removed)?;
        generation.was_truncated = saved.was_truncated;
        let FileProgress { status, position, content } = &saved.progress;
        let saved_len = content.map_or(0, |content| content.len);
        match position.stored_offset(&path) {
            _ if *status == Status::Finished => generation.go_to(saved_len)?,
            Some(offset) => generation.go_to(offset)?,
            None if *status == Status::CaughtUp => generation.read_before = saved_len,
            None => {}
        }
        let horizon = Horizon::saved(&saved).unwrap_or_else(|| Horizon::of(file, &generation));
        let id = self.add(path, identity, generation, saved, Order { after, before: None }, horizon, table)?;
        self.entry(id).was_weak = true;
        Ok(id)
    }

    /// Makes an entry, and assigns it unless `saved` says that it is finished.
    #[expect(clippy::too_many_arguments)]
    fn add(
        &mut self,
        path: PathBuf,
        identity: Option<Identity>,
        mut generation: Generation,
        mut saved: SavedFile,
        order: Order,
        horizon: Horizon,
        table: &mut FileTable,
    ) -> io::Result<FileId> {
        generation.save(&mut saved);
        horizon.save(&mut saved);
        if self.takes_checkpoints && !saved.progress.is_begun() {
            saved.progress = generation.progress(Status::Reading, ReadPosition::Start, &path)?.unwrap_or_default();
        }
        let (was_weak, file) = (generation.signature.is_weak(), FollowedFile::new(generation));
        let id = if saved.progress.status == Status::Finished {
            file.release();
            table.add(saved)
        } else {
            table.assign(path.clone(), SplitFile::Followed(file.clone()), saved, order)
        };
        self.entries.insert(id, Entry { path, identity, file: Some(file), listed: None, was_weak, horizon, misses: 0 });
        Ok(id)
    }

    /// Remembers a copy whose lines are read from elsewhere, so that it is not taken for a new file.
    fn skip(&mut self, copy: &Listed, pattern: &Pattern, table: &mut FileTable) -> io::Result<()> {
        let Some(mut generation) = Generation::new(copy, None, self.unit, &self.descriptors)? else { return Ok(()) };
        generation.go_to(generation.stamp.len)?;
        let progress = generation.progress(Status::Finished, ReadPosition::Start, &copy.path)?;
        let progress = progress.unwrap_or_else(FileProgress::finished);
        let saved = SavedFile { name: pattern.name_of(&copy.path), progress, ..SavedFile::default() };
        let horizon = Horizon::of(copy, &generation);
        self.add(copy.path.clone(), Some(copy.identity()), generation, saved, Order::default(), horizon, table)
            .map(drop)
    }

    fn entry(&mut self, id: FileId) -> &mut Entry {
        self.entries.get_mut(&id).expect("entries are removed only at the end of a scan")
    }

    /// The last scan that assigns files. Each file is then read as far as it goes now.
    pub fn drain(&mut self, files: Vec<Listed>, pattern: &Pattern, table: &mut FileTable) -> Result<(), Cause> {
        self.scan_with(&files, false, pattern, table)?;
        self.is_drained = true;
        for file in self.entries.values().filter_map(|entry| entry.file.as_ref()) {
            let mut generation = file.lock();
            generation.limit = Some(generation.stamp.len);
        }
        Ok(())
    }

    pub fn scan(&mut self, files: Vec<Listed>, pattern: &Pattern, table: &mut FileTable) -> Result<(), Cause> {
        self.scan_with(&files, true, pattern, table)
    }

    fn scan_with(
        &mut self,
        files: &[Listed],
        copies_wait: bool,
        pattern: &Pattern,
        table: &mut FileTable,
    ) -> Result<(), Cause> {
        let mut scan = Scan {
            pattern,
            table,
            // Of two names for one file, the first counts.
            listed: files.iter().rev().map(|file| (file.identity(), file)).collect(),
            claimed: HashMap::new(),
            latest: self.entries.iter().map(|(&id, entry)| (entry.path.clone(), id)).collect(),
            folders: Folders::default(),
        };
        let (mut displaced, mut to_search) = (Vec::new(), BTreeSet::new());
        for (&id, entry) in &mut self.entries {
            let change = entry.look(id, self.takes_checkpoints, &mut scan);
            match change.map_err(|error| unreadable(entry.path.display(), error))? {
                Change::None => {}
                Change::MayHaveRotated => _ = to_search.insert(id),
                Change::Displaced(sought) => displaced.push((id, sought)),
            }
            scan.claimed.extend(entry.identity.clone().map(|identity| (identity, id)));
        }

        let mut new = Vec::new();
        for file in files.iter().filter(|file| !scan.claimed.contains_key(&file.identity())) {
            if file.metadata.is_file() {
                let generation = Generation::new(file, None, self.unit, &self.descriptors);
                let generation = generation.map_err(|error| unreadable(file.path.display(), error))?;
                // If it has been rotated since the listing, it is an unseen generation.
                new.extend(generation.map(|generation| (file, Some(generation))));
            } else {
                new.push((file, None));
            }
        }
        let heirs: HashMap<&Path, &Listed> = new.iter().map(|&(file, _)| (&*file.path, file)).collect();

        for (id, sought) in displaced {
            let path = self.entry(id).path.clone();
            let relocated = self.relocate(id, sought, heirs.get(&*path).copied(), &mut scan);
            relocated.map_err(|error| unreadable(path.display(), error))?;
            to_search.insert(id);
        }
        if !self.is_drained {
            to_search.extend(heirs.keys().filter_map(|&path| scan.latest.get(path)));
            self.assign_unseen(to_search, &heirs, &mut scan)?;
            self.assign_new(new, copies_wait, &mut scan)?;
        }

        self.entries.retain(|&id, entry| {
            // One scan can miss a file that is being renamed.
            let is_gone = entry.misses > 1 && scan.table.is_finished(id);
            if is_gone {
                scan.table.remove(id);
            }
            !is_gone
        });
        Ok(())
    }

    /// Step 3. `heir` is the new file that has the generation's name now.
    fn relocate(&mut self, id: FileId, sought: Sought, heir: Option<&Listed>, scan: &mut Scan<'_>) -> io::Result<()> {
        let (is_finished, entry) = (scan.table.is_finished(id), self.entry(id));
        let Some(file) = entry.file.clone() else { return Ok(()) };
        let generation = &mut *file.lock();
        let heir = heir.filter(|_| !is_finished);
        let relocation = rotation::relocate(generation, entry, sought, heir, is_finished, scan)?;
        let (moved_to, redundant) = match relocation {
            Relocation::InFile(file) => (Some(file), None),
            Relocation::Elsewhere { copy } => (None, copy),
        };
        entry.identity = moved_to.as_ref().map(Listed::identity);
        scan.claimed.extend(moved_to.iter().chain(&redundant).map(|file| (file.identity(), id)));
        scan.table.update(id, |saved| generation.save(saved));
        if moved_to.is_some_and(|file| scan.listed.contains_key(&file.identity())) {
            entry.misses = 0;
        }
        if let Some(copy) = redundant {
            self.skip(&copy, scan.pattern, scan.table)?;
        }
        Ok(())
    }

    /// Step 4, for the names that these generations were the last to have.
    fn assign_unseen(
        &mut self,
        ids: BTreeSet<FileId>,
        heirs: &HashMap<&Path, &Listed>,
        scan: &mut Scan<'_>,
    ) -> Result<(), Cause> {
        for (path, horizon) in mem::take(&mut self.lost) {
            // If the name has a later generation, the earlier run looked for those in between.
            if !scan.latest.contains_key(&path) {
                let unseen = rotation::unseen(&path, &horizon, None, heirs.get(&*path).copied(), scan)?;
                self.assign_in_order(&path, unseen, Order::default(), false, &horizon, scan)?;
            }
        }
        for id in ids {
            let entry = self.entry(id);
            let (path, horizon) = (entry.path.clone(), entry.horizon.clone());
            let Some(file) = entry.file.clone().filter(|_| scan.latest.get(&path) == Some(&id)) else { continue };
            let mut generation = file.lock();
            let current =
                entry.identity.as_ref().and_then(|it| scan.listed.get(it)).filter(|file| file.path == path).copied();
            let holder = current.or(heirs.get(&*path).copied());
            let unseen = rotation::unseen(&path, &horizon, Some(&mut generation), holder, scan)?;
            if current.is_some() && !unseen.is_empty() {
                // The file's own copy passes for an unseen generation if the file has been truncated during this scan.
                let look = generation.look().map_err(|error| unreadable(path.display(), error))?;
                if !matches!(look, Look::Intact(_)) {
                    (entry.listed, entry.was_weak) = (None, true);
                    continue;
                }
            }
            entry.horizon.pass(generation.stamp.modified);
            let horizon = entry.horizon.clone();
            if current.is_some() {
                unseen.iter().for_each(|(file, _)| entry.horizon.pass(file.stamp().modified));
            }
            scan.table.update(id, |saved| entry.horizon.save(saved));
            let was_truncated = generation.was_truncated || current.is_some();
            drop(generation);
            let order = match current {
                Some(_) => Order { after: None, before: Some(id) },
                None => Order { after: Some(id), before: None },
            };
            self.assign_in_order(&path, unseen, order, was_truncated, &horizon, scan)?;
        }
        Ok(())
    }

    /// Assigns unseen generations of `path`, the earliest first.
    fn assign_in_order(
        &mut self,
        path: &Path,
        unseen: Vec<(Listed, File)>,
        mut order: Order,
        were_truncated: bool,
        horizon: &Horizon,
        scan: &mut Scan<'_>,
    ) -> Result<(), Cause> {
        for (file, text) in unseen {
            let unreadable = |error| unreadable(file.path.display(), error);
            let (is_archive, is_listed) = (is_archive_of(path, &file.path), scan.listed.contains_key(&file.identity()));
            let generation = Generation::new(&file, Some(text), self.unit, &self.descriptors);
            let mut generation = generation.and_then(|found| found.ok_or_else(removed)).map_err(unreadable)?;
            if !is_archive {
                generation.handle.release();
            }
            // A listed file beside one that was never seen to be truncated may simply be a new file.
            generation.was_truncated = were_truncated && !(is_listed && order.before.is_some());
            let saved = SavedFile { name: scan.pattern.name_of(path), ..SavedFile::default() };
            let (identity, horizon) = ((!is_archive).then(|| file.identity()), horizon.followed_by(&file, &generation));
            let id = self
                .add(path.to_owned(), identity, generation, saved, order, horizon, scan.table)
                .map_err(unreadable)?;
            if is_archive {
                self.skip(&file, scan.pattern, scan.table).map_err(unreadable)?;
            }
            scan.claimed.insert(file.identity(), id);
            if order.before.is_none() {
                scan.latest.insert(path.to_owned(), id);
            }
            order.after = Some(id);
        }
        Ok(())
    }

    /// Step 5.
    fn assign_new(
        &mut self,
        mut new: Vec<(&Listed, Option<Generation>)>,
        copies_wait: bool,
        scan: &mut Scan<'_>,
    ) -> Result<(), Cause> {
        let waiting = mem::take(&mut self.possible_copies);
        if new.is_empty() {
            return Ok(());
        }
        // The files that may have copies: the known ones, and the new ones that succeed those.
        let known =
            scan.claimed.iter().filter_map(|(identity, &id)| Some((&*scan.listed.get(identity).copied()?.path, id)));
        let mut originals: HashMap<&Path, FileId> = known.collect();
        new.sort_by_key(|(file, _)| !scan.latest.contains_key(&file.path));
        for (file, mut generation) in new {
            let (identity, unreadable) = (file.identity(), |error| unreadable(file.path.display(), error));
            // If the file has been truncated since step 2, step 4 of this scan or the next finds its copy.
            let look = generation.as_mut().map(Generation::look).transpose().map_err(unreadable)?;
            if scan.claimed.contains_key(&identity) || matches!(look, Some(Look::Truncated | Look::Missing)) {
                continue;
            }
            if copies_wait && generation.is_some() && self.may_be_copy(file, &originals).map_err(unreadable)? {
                let unchanged = waiting.get(&identity).filter(|(stamp, _)| *stamp == file.stamp());
                let since = unchanged.map_or_else(Instant::now, |&(_, since)| since);
                if since.elapsed() < ROTATION_GRACE {
                    self.possible_copies.insert(identity, (file.stamp(), since));
                    continue;
                }
            }
            let order = Order { after: scan.latest.get(&file.path).copied(), before: None };
            let saved = SavedFile { name: scan.pattern.name_of(&file.path), ..SavedFile::default() };
            let id = match generation {
                Some(generation) => {
                    let mut horizon = Horizon::of(file, &generation);
                    if let Some(predecessor) = order.after.and_then(|id| self.entries.get(&id)) {
                        horizon = predecessor.horizon.followed_by(file, &generation);
                        horizon.previous = predecessor.fingerprint().map_err(unreadable)?;
                    }
                    let (path, identity) = (file.path.clone(), Some(identity.clone()));
                    self.add(path, identity, generation, saved, order, horizon, scan.table).map_err(unreadable)?
                }
                None => self.add_pipe(file, saved, order, scan.table)?,
            };
            scan.claimed.insert(identity, id);
            originals.extend(order.after.map(|_| (&*file.path, id)));
        }
        Ok(())
    }

    fn add_pipe(
        &mut self,
        pipe: &Listed,
        saved: SavedFile,
        order: Order,
        table: &mut FileTable,
    ) -> Result<FileId, Cause> {
        if self.takes_checkpoints {
            pipe.check_replayable()?;
        }
        let (path, identity, horizon) = (pipe.path.clone(), Some(pipe.identity()), Horizon::default());
        let id = table.assign(path.clone(), SplitFile::Pipe, saved, order);
        self.entries
            .insert(id, Entry { path, identity, file: None, listed: None, was_weak: false, horizon, misses: 0 });
        Ok(id)
    }

    /// Whether a new file has, so far, nothing but the first bytes of a known file with a related name.
    fn may_be_copy(&self, new: &Listed, originals: &HashMap<&Path, FileId>) -> io::Result<bool> {
        for path in siblings::originals_of(&new.path) {
            let entry = originals.get(&*path).and_then(|id| self.entries.get(id));
            let Some(original) = entry.and_then(|entry| entry.file.as_ref()) else { continue };
            let generation = &mut *original.lock();
            let is_copy = match Compression::of(&new.path) {
                compression if compression == Compression::of(&path) => rotation::may_be_copy(generation, new)?,
                _ => !generation.signature.is_empty() && generation.signature.may_start(&new.path),
            };
            if is_copy {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
