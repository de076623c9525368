//! The scans of `.watch()`: finds the whole files that are dropped into a folder.
//!
//! 1. A new file is *arriving* until a later scan finds its length and time of change unchanged. An object in a bucket
//!    appears whole, and does not wait.
//! 2. It is then assigned, and read to its end.
//! 3. It is remembered for as long as it stays in the folder, under any name, so that it is not read again.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use dataflow_core::Cause;

use super::handle::{Descriptors, open_if_same};
use super::listing::Listed;
use super::pattern::Pattern;
use super::position::{SavedFile, Status};
use super::recognize::Recognized;
use super::table::{FileId, FileTable, Order, SplitFile};
use super::whole::not_whole;
use crate::failure::unreadable;
use crate::identity::{Identity, Stamp};

/// How long a new file must stay unchanged to count as whole.
pub(super) const STABLE_AFTER: Duration = Duration::from_millis(150);

/// The same for a file that has been seen to change. It is being written in place, and its writer may pause.
const STABLE_AFTER_CHANGE: Duration = Duration::from_secs(2);

/// On a timed stream, how long whole files wait for others that arrived just after them. Files that are moved in one by
/// one then hold the watermark back together.
const LONGEST_GATHERING: Duration = Duration::from_secs(1);

pub(super) struct WatchScanner {
    known: HashMap<Identity, Known>,
    arriving: HashMap<Identity, Arriving>,
    descriptors: Descriptors,
    is_timed: bool,
}

/// A file that has been assigned.
struct Known {
    id: FileId,
    path: PathBuf,
    /// None once it has been read.
    file: Option<SplitFile>,
    stamp: Stamp,
    /// How many scans in a row have not found it.
    misses: u8,
}

struct Arriving {
    stamp: Stamp,
    unchanged_since: Instant,
    has_changed: bool,
}

impl WatchScanner {
    pub fn new(
        recognized: Vec<Recognized>,
        pattern: &Pattern,
        is_timed: bool,
        table: &mut FileTable,
    ) -> Result<Self, Cause> {
        let mut scanner =
            Self { known: HashMap::new(), arriving: HashMap::new(), descriptors: Descriptors::default(), is_timed };
        for Recognized { mut saved, file, .. } in recognized {
            let Some(file) = file else { continue };
            let is_finished = saved.progress.status == Status::Finished;
            if is_finished && saved.progress.content.is_some_and(|content| content.len < file.metadata.len()) {
                return Err(unreadable(file.path.display(), not_whole()));
            }
            saved.move_to(&file, pattern);
            scanner.add(file, saved, table);
        }
        Ok(scanner)
    }

    pub fn has_arrivals(&self) -> bool {
        self.arriving.values().any(|arriving| arriving.stamp.len > 0)
    }

    /// With `is_urgent`, a file is assigned as soon as it has been unchanged for [`STABLE_AFTER`].
    pub fn scan(
        &mut self,
        files: Vec<Listed>,
        is_urgent: bool,
        pattern: &Pattern,
        table: &mut FileTable,
    ) -> Result<(), Cause> {
        let (now, mut were_arriving, mut stable) = (Instant::now(), std::mem::take(&mut self.arriving), Vec::new());
        let (mut has_fresh_arrivals, mut longest_wait) = (false, Duration::ZERO);
        self.known.values_mut().for_each(|known| known.misses = known.misses.saturating_add(1));
        for file in files {
            if !file.metadata.is_file() {
                return Err(unreadable(
                    file.path.display(),
                    "it is a pipe or a device, and `.watch()` needs whole files",
                ));
            }
            let (identity, stamp) = (file.identity(), file.stamp());
            if self.is_known(&file, pattern, table)? || self.arriving.contains_key(&identity) {
                continue;
            }
            let arriving = match were_arriving.remove(&identity) {
                Some(arriving) if arriving.stamp == stamp => arriving,
                earlier => Arriving { stamp, unchanged_since: now, has_changed: earlier.is_some() },
            };
            let waited = now - arriving.unchanged_since;
            let patience = if arriving.has_changed && !is_urgent { STABLE_AFTER_CHANGE } else { STABLE_AFTER };
            if stamp.len == 0 {
                // It has no records, or its writer has yet to begin.
            } else if waited >= patience || pattern.is_in_bucket() {
                longest_wait = longest_wait.max(waited);
                stable.push(file);
            } else {
                has_fresh_arrivals |= !arriving.has_changed;
            }
            self.arriving.insert(identity, arriving);
        }
        if is_urgent || !(self.is_timed && has_fresh_arrivals && longest_wait < LONGEST_GATHERING) {
            for file in stable {
                self.arriving.remove(&file.identity());
                let saved = SavedFile::new(&file, pattern);
                self.add(file, saved, table);
            }
        }
        self.forget_gone(table);
        Ok(())
    }

    fn add(&mut self, listed: Listed, saved: SavedFile, table: &mut FileTable) {
        let file =
            (saved.progress.status != Status::Finished).then(|| SplitFile::whole(&listed, true, &self.descriptors));
        let id = match file.clone() {
            Some(file) => table.assign(listed.path.clone(), file, saved, Order::default()),
            None => table.add(saved),
        };
        self.known.insert(listed.identity(), Known { id, file, stamp: listed.stamp(), path: listed.path, misses: 0 });
    }

    /// Whether `file` has been assigned already. One that has been overwritten since it was read is a new file.
    fn is_known(&mut self, file: &Listed, pattern: &Pattern, table: &mut FileTable) -> Result<bool, Cause> {
        let identity = file.identity();
        let Some(known) = self.known.get_mut(&identity) else { return Ok(false) };
        known.misses = 0;
        if known.path != file.path {
            known.path.clone_from(&file.path);
            if let Some(SplitFile::Whole(whole)) = &known.file {
                whole.rename(&file.path);
            }
            table.update(known.id, |saved| saved.name = pattern.name_of(&file.path));
        }
        if known.stamp == file.stamp() || !table.is_finished(known.id) {
            return Ok(true);
        }
        let unreadable = |error| unreadable(file.path.display(), error);
        let Some(opened) = open_if_same(&file.path, &identity).map_err(unreadable)? else { return Ok(true) };
        let read = table.get(known.id).and_then(|saved| saved.progress.content).map(|content| content.read);
        if !read.map_or(Ok(false), |read| read.fits(&opened)).map_err(unreadable)? {
            table.remove(known.id);
            self.known.remove(&identity);
            return Ok(false);
        }
        if file.metadata.len() != known.stamp.len {
            return Err(unreadable(not_whole()));
        }
        known.stamp = file.stamp();
        Ok(true)
    }

    fn forget_gone(&mut self, table: &mut FileTable) {
        self.known.retain(|_, known| {
            if known.file.is_some() && table.is_finished(known.id) {
                known.file = None;
            }
            // One scan can miss a file that is being renamed.
            let is_gone = known.file.is_none() && known.misses > 1;
            if is_gone {
                table.remove(known.id);
            }
            !is_gone
        });
    }
}
