//! What a checkpoint holds of a rolling sink, and the second phase that publishes its parts.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use dataflow_core::{Cause, Checkpoint, Subtask};
use serde::{Deserialize, Serialize};

use super::partial::{Leftovers, PARTIAL, Partial, rename_into_place, sync_folder_of, unwritable};
use super::stage::SavedOutput;

/// One subtask's. It is part of the checkpoint format.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedParts {
    pub tag: String,
    pub last_stamp: u64,
    /// Those that are not published yet, the earliest first.
    pub parts: Vec<SavedPart>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SavedPart {
    /// Its final name.
    pub name: String,
    pub output: SavedOutput,
}

/// What earlier runs left to a sink.
#[derive(Debug)]
pub(super) struct Inheritance {
    /// The checkpoint's number.
    number: u64,
    /// In the name of every part, in every run. It tells this sink's leftovers from the files of others in the folder.
    pub tag: String,
    subtasks: Vec<SavedParts>,
}

impl Inheritance {
    pub fn of(checkpoint: &Checkpoint<'_>) -> Result<Self, Cause> {
        let subtasks: Vec<SavedParts> = checkpoint.values().collect::<Result<_, _>>()?;
        let tag = subtasks.first().map_or_else(|| format!("{:08x}", fastrand::u32(..)), |first| first.tag.clone());
        Ok(Self { number: checkpoint.number(), tag, subtasks })
    }

    pub fn last_stamp(&self) -> u64 {
        self.subtasks.iter().map(|subtask| subtask.last_stamp).max().unwrap_or(0)
    }

    fn parts(&self) -> impl Iterator<Item = &SavedPart> {
        self.subtasks.iter().flat_map(|subtask| &subtask.parts)
    }

    /// Refuses parts that have lost records. A complete one that is gone was published, and may have been taken away.
    pub fn check(&self, folder: &Path) -> Result<(), Cause> {
        self.parts().try_for_each(|SavedPart { name, output }| {
            let path = Partial::path_for(&folder.join(name));
            if output.is_complete { output.is_at(&path).map(drop) } else { output.check(&path) }
        })
    }

    /// The parts that were still open, and are now `subtask`'s to complete.
    pub fn open_parts(&self, subtask: &Subtask) -> impl Iterator<Item = &SavedPart> {
        let share = self.subtasks.iter().skip(subtask.index()).step_by(subtask.parallelism());
        share.flat_map(|subtask| &subtask.parts).filter(|part| !part.output.is_complete)
    }

    /// Deletes `subtask`'s share of the parts that were begun after the checkpoint. No other subtask's new parts are in it.
    pub fn delete_strays(&self, folder: &Path, subtask: &Subtask) -> Result<(), Cause> {
        let saved: HashSet<&str> = self.parts().map(|part| part.name.as_str()).collect();
        let is_stray = |partial: &str| {
            let name = partial.strip_suffix(PARTIAL)?.strip_suffix('.').filter(|name| !saved.contains(name))?;
            let mut fields = name.strip_prefix("part-")?.split(['-', '.']).skip(1);
            let (index, tag) = (fields.next()?.parse::<usize>().ok()?, fields.next()?);
            let is_ours = self.subtasks.iter().any(|earlier| earlier.tag == tag);
            Some(is_ours && index % subtask.parallelism() == subtask.index())
        };
        for entry in fs::read_dir(folder).map_err(|error| unwritable(folder, error))? {
            let entry = entry.map_err(|error| unwritable(folder, error))?;
            if entry.file_name().to_str().and_then(is_stray) == Some(true) {
                fs::remove_file(entry.path()).map_err(|error| unwritable(&entry.path(), error))?;
            }
        }
        Ok(())
    }

    /// Gives the checkpoint's complete parts their final names.
    pub fn commit(&self, checkpoint: &Checkpoint<'_>, folder: &Path, leftovers: &Leftovers) -> Result<(), Cause> {
        let mut last = None;
        for subtask in checkpoint.values::<SavedParts>() {
            for part in subtask?.parts.into_iter().filter(|part| part.output.is_complete) {
                let destination = last.insert(folder.join(part.name));
                let partial = Partial::path_for(destination);
                let is_done = checkpoint.number() == self.number && matches!(partial.try_exists(), Ok(false));
                if !is_done {
                    rename_into_place(destination, leftovers)?;
                } else if !destination.exists() {
                    let part = destination.display();
                    tracing::info!(target: "dataflow", %part, "a complete part is gone, and is taken to have been consumed");
                }
            }
        }
        // The next checkpoint forgets these parts. If a power cut then undid a rename, the part would pass for a stray.
        last.map_or(Ok(()), |last| sync_folder_of(&last)).map_err(|error| unwritable(folder, error))
    }
}
