//! What a checkpoint holds of a rolling sink, and the second phase, which publishes its parts.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{fs, io, mem};

use dataflow_core::{Cause, Checkpoint, Subtask};
use serde::{Deserialize, Serialize};

use super::partial::{Leftovers, PartialFile, remove_if_present, rename_into_place, sync_folder_of};
use super::staged::SavedOutput;
use crate::failure::unwritable;
use crate::lock;
use crate::paths::PARTIAL;

/// What one subtask saves. It is part of the checkpoint format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedParts {
    pub tag: String,
    /// See [`RestoredParts::earlier_tags`].
    #[serde(default)]
    pub earlier_tags: BTreeSet<String>,
    pub last_stamp: u64,
    /// The parts that are not published yet, the earliest first.
    pub parts: Vec<SavedPart>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedPart {
    /// The part's final name.
    pub name: String,
    pub output: SavedOutput,
}

/// What a rolling sink has from the checkpoint that its run started with. On a first run it has no parts.
#[derive(Debug)]
pub(super) struct RestoredParts {
    /// The checkpoint's number.
    number: u64,
    /// Whether the job has gone back to this checkpoint from a later one, which may have published its open parts.
    is_superseded: bool,
    /// Whether the checkpoint is another job's. That job may still be running, so its files are only ever read.
    pub is_inherited: bool,
    /// In the name of every part, in every run. It tells this sink's parts from the files of others in the folder.
    pub tag: String,
    /// The tags of all earlier runs. In a cluster's first run each process has its own. They are saved again, because
    /// a crash may come before the strays that have them are deleted.
    pub earlier_tags: BTreeSet<String>,
    subtasks: Vec<SavedParts>,
    /// The partial files that were begun after the checkpoint. This run writes their records again.
    strays: Mutex<Vec<PathBuf>>,
}

impl RestoredParts {
    pub fn of(checkpoint: &Checkpoint<'_>) -> Result<Self, Cause> {
        let subtasks: Vec<SavedParts> = checkpoint.values().collect::<Result<_, _>>()?;
        let is_inherited = checkpoint.is_inherited();
        let own = if is_inherited { &[] } else { &subtasks[..] };
        let tag = own.first().map_or_else(|| format!("{:08x}", fastrand::u32(..)), |first| first.tag.clone());
        let (number, is_superseded) = (checkpoint.number(), checkpoint.is_superseded());
        let earlier_tags = own.iter().flat_map(|it| it.earlier_tags.iter().chain([&it.tag])).cloned().collect();
        Ok(Self { number, is_superseded, is_inherited, tag, earlier_tags, subtasks, strays: Mutex::default() })
    }

    pub fn last_stamp(&self) -> u64 {
        self.subtasks.iter().map(|subtask| subtask.last_stamp).max().unwrap_or(0)
    }

    /// Compares the checkpoint with the folder. Refuses a part that has lost records, and lists the strays.
    pub fn open(&mut self, folder: &Path) -> Result<(), Cause> {
        self.forget_published(folder)?;
        self.strays = Mutex::new(self.find_strays(folder).map_err(|error| unwritable(folder.display(), error))?);
        Ok(())
    }

    /// The saved parts, without those that [`forget_published`](Self::forget_published) has found to be published.
    pub fn parts(&self) -> impl Iterator<Item = &SavedPart> {
        self.subtasks.iter().flat_map(|subtask| &subtask.parts)
    }

    /// Keeps only the parts that are still to be published, and refuses one that has lost records.
    pub fn forget_published(&mut self, folder: &Path) -> Result<(), Cause> {
        for subtask in &mut self.subtasks {
            for part in mem::take(&mut subtask.parts) {
                let (output, destination) = (&part.output, folder.join(&part.name));
                let partial = PartialFile::path_for(&destination);
                // A consumer may have taken a published part away, so it need not be under its final name either.
                let is_published = if output.is_complete || self.is_superseded {
                    !output.is_at(&partial)?
                } else {
                    output.is_published_at(&destination)
                };
                if !is_published {
                    output.check(&partial)?;
                    subtask.parts.push(part);
                }
            }
        }
        Ok(())
    }

    fn find_strays(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let saved: HashSet<&str> = self.parts().map(|part| &*part.name).collect();
        let is_stray = |partial: &str| {
            let name = partial.strip_suffix(PARTIAL)?.strip_suffix('.').filter(|name| !saved.contains(name))?;
            let tag = name.strip_prefix("part-")?.split(['-', '.']).nth(2)?;
            Some(self.earlier_tags.contains(tag))
        };
        let mut strays = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            if entry.file_name().to_str().and_then(is_stray) == Some(true) {
                strays.push(entry.path());
            }
        }
        Ok(strays)
    }

    pub fn has_strays(&self) -> bool {
        !lock(&self.strays).is_empty()
    }

    /// The parts that `subtask` must see to: those that were still open, and all that another job has not published.
    pub fn share_of(&self, subtask: &Subtask) -> impl Iterator<Item = &SavedPart> {
        let share = self.subtasks.iter().skip(subtask.index()).step_by(subtask.parallelism());
        share.flat_map(|subtask| &subtask.parts).filter(|part| self.is_inherited || !part.output.is_complete)
    }

    /// Gives the checkpoint's complete parts their final names.
    pub fn commit(&self, checkpoint: &Checkpoint<'_>, folder: &Path, leftovers: &Leftovers) -> Result<(), Cause> {
        if checkpoint.is_inherited() {
            return Ok(());
        }
        let is_restored = checkpoint.number() == self.number;
        let mut last = None;
        for subtask in checkpoint.values::<SavedParts>() {
            for part in subtask?.parts.into_iter().filter(|part| part.output.is_complete) {
                let destination = last.insert(folder.join(part.name));
                let is_done = is_restored && matches!(PartialFile::path_for(destination).try_exists(), Ok(false));
                if !is_done {
                    rename_into_place(destination, leftovers)?;
                } else if !destination.exists() {
                    let part = destination.display();
                    tracing::info!(target: "dataflow", %part, "a complete part is gone, and is taken to have been consumed");
                }
            }
        }
        // The next checkpoint forgets these parts. If a power cut then undid a rename, the part would pass for a stray.
        last.map_or(Ok(()), |last| sync_folder_of(&last)).map_err(|error| unwritable(folder.display(), error))?;
        // Strays wait for a checkpoint of this run, which proves that no later run had begun when they were listed.
        // A process that froze while it was starting would otherwise delete the parts of the run that replaced it.
        if !is_restored {
            for stray in mem::take(&mut *lock(&self.strays)) {
                remove_if_present(&stray).map_err(|error| unwritable(stray.display(), error))?;
            }
        }
        Ok(())
    }
}
