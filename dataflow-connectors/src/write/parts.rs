//! What a checkpoint holds of a rolling sink, and the second phase, which publishes its parts.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::path::PathBuf;
use std::sync::Mutex;

use dataflow_core::random::unique_id;
use dataflow_core::{Cause, Checkpoint, Subtask};
use serde::{Deserialize, Serialize};

use super::folder::PartFolder;
use super::staged::SavedOutput;
use crate::lock;

/// What one subtask saves. It is part of the checkpoint format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedParts {
    pub tag: String,
    /// See [`RestoredParts::earlier_tags`].
    #[serde(default)]
    pub earlier_tags: BTreeSet<String>,
    pub last_stamp: u64,
    /// The parts that are not published yet.
    pub parts: Vec<SavedPart>,
    /// The folders that wait for the watermark, each with its end.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unmarked: BTreeMap<String, i64>,
    /// The folders that this checkpoint marks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub complete_folders: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedPart {
    /// The part's final name, with its folders below the sink's own.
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
    /// Whether the checkpoint is another job's. That job may still be running, so its files are only read. The
    /// exception is a multipart upload, which cannot be copied and is taken over.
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

pub(super) fn new_tag() -> String {
    unique_id()[..8].to_owned()
}

impl RestoredParts {
    pub fn of(checkpoint: &Checkpoint<'_>) -> Result<Self, Cause> {
        let subtasks: Vec<SavedParts> = checkpoint.values().collect::<Result<_, _>>()?;
        let is_inherited = checkpoint.is_inherited();
        let own = if is_inherited { &[] } else { &subtasks[..] };
        let tag = own.first().map_or_else(new_tag, |first| first.tag.clone());
        let (number, is_superseded) = (checkpoint.number(), checkpoint.is_superseded());
        let earlier_tags = own.iter().flat_map(|it| it.earlier_tags.iter().chain([&it.tag])).cloned().collect();
        Ok(Self { number, is_superseded, is_inherited, tag, earlier_tags, subtasks, strays: Mutex::default() })
    }

    pub fn last_stamp(&self) -> u64 {
        self.subtasks.iter().map(|subtask| subtask.last_stamp).max().unwrap_or(0)
    }

    /// Compares the checkpoint with the folder. Refuses a part that has lost records, and lists the strays.
    pub fn open(&mut self, folder: &dyn PartFolder) -> Result<(), Cause> {
        self.forget_published(folder)?;
        self.strays = Mutex::new(folder.strays(&self.earlier_tags, &Vec::from_iter(self.parts()))?);
        Ok(())
    }

    /// The saved parts, without those that [`forget_published`](Self::forget_published) has found to be published.
    pub fn parts(&self) -> impl Iterator<Item = &SavedPart> {
        self.subtasks.iter().flat_map(|subtask| &subtask.parts)
    }

    /// Keeps only the parts that are still to be published, and refuses one that has lost records.
    pub fn forget_published(&mut self, folder: &dyn PartFolder) -> Result<(), Cause> {
        for subtask in &mut self.subtasks {
            for part in mem::take(&mut subtask.parts) {
                if !folder.is_published(&part, self.is_superseded)? {
                    subtask.parts.push(part);
                }
            }
        }
        Ok(())
    }

    pub fn has_strays(&self) -> bool {
        !lock(&self.strays).is_empty()
    }

    /// The earlier subtasks whose parts and folders `subtask` takes over.
    pub fn share_of(&self, subtask: &Subtask) -> impl Iterator<Item = &SavedParts> {
        self.subtasks.iter().skip(subtask.index()).step_by(subtask.parallelism())
    }

    /// Gives the checkpoint's complete parts their final names, and then marks its complete folders.
    pub fn commit(&self, checkpoint: &Checkpoint<'_>, folder: &dyn PartFolder) -> Result<(), Cause> {
        if checkpoint.is_inherited() {
            return Ok(());
        }
        let is_restored = checkpoint.number() == self.number;
        let (mut parts, mut complete_folders) = (Vec::new(), Vec::new());
        for subtask in checkpoint.values::<SavedParts>() {
            let subtask = subtask?;
            parts.extend(subtask.parts.into_iter().filter(|part| part.output.is_complete));
            complete_folders.extend(subtask.complete_folders);
        }
        folder.publish(&parts, is_restored)?;
        complete_folders.iter().try_for_each(|complete| folder.mark(complete))?;
        // Strays wait for a checkpoint of this run, which proves that no later run had begun when they were listed.
        // A process that froze while it was starting would otherwise delete the parts of the run that replaced it.
        if is_restored { Ok(()) } else { folder.remove(&mem::take(&mut *lock(&self.strays))) }
    }
}
