//! The folder of a rolling sink, in a file system.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use dataflow_core::Cause;

use super::folder::{PartFolder, SUCCESS};
use super::partial::{Leftovers, PartialFile, open_if_present, remove_if_present, rename_into_place, sync_folder_of};
use super::parts::SavedPart;
use super::unpublished::Unpublished;
use crate::failure::unwritable;
use crate::paths::{PARTIAL, folder_of};

#[derive(Debug)]
pub(super) struct LocalFolder {
    path: PathBuf,
    leftovers: Leftovers,
}

impl LocalFolder {
    pub fn new(path: &Path, leftovers: &Leftovers) -> Self {
        Self { path: path.to_owned(), leftovers: leftovers.clone() }
    }

    /// The path of an unpublished part, but for its `.partial`. In a partition it is hidden too, since Spark and pyarrow
    /// read every other file there.
    fn draft(&self, name: &str) -> PathBuf {
        match name.rsplit_once('/') {
            Some((folder, name)) => self.path.join(folder).join(format!("_{name}")),
            None => self.path.join(name),
        }
    }

    fn partial(&self, name: &str) -> PathBuf {
        PartialFile::path_for(&self.draft(name))
    }
}

impl PartFolder for LocalFolder {
    fn create(&self) -> Result<(), Cause> {
        create_durably(&self.path).map_err(|error| unwritable(self.path.display(), error))
    }

    fn has(&self, name: &str) -> Result<bool, Cause> {
        Ok(self.path.join(name).exists())
    }

    fn path(&self) -> PathBuf {
        self.path.clone()
    }

    fn begin(&self, name: &str) -> Result<Option<Unpublished>, Cause> {
        let destination = self.path.join(name);
        let folder = folder_of(&destination).to_owned();
        if self.partial(name).exists() || destination.exists() {
            return Ok(None);
        }
        // The sink's own folder is not made again, since whoever removed it may have removed partial files too.
        let created = if name.contains('/') { create_durably(&folder) } else { Ok(()) };
        let created = created.and_then(|()| PartialFile::create(self.draft(name), &self.leftovers));
        match created.map(|file| file.bound_for(destination)) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy => Ok(None),
            created => {
                created.map(|file| Some(Unpublished::File(file))).map_err(|error| unwritable(folder.display(), error))
            }
        }
    }

    fn reopen(&self, part: &SavedPart) -> Result<Unpublished, Cause> {
        let destination = self.path.join(&part.name);
        // A part with no bytes yet need not have lasted, and so its folder may have been removed as empty.
        create_durably(folder_of(&destination))
            .and_then(|()| PartialFile::reopen(self.draft(&part.name), part.output.len(), &self.leftovers))
            .map(Unpublished::File)
            .map_err(|error| unwritable(destination.display(), error))
    }

    fn copy(&self, part: &SavedPart, name: &str) -> Result<Option<Unpublished>, Cause> {
        let copy = |original| {
            PartialFile::copy_of(original, part.output.len(), self.draft(name), &self.leftovers).map(Unpublished::File)
        };
        self.stored(part)?.map(copy).transpose().map_err(|error| unwritable(self.path.join(name).display(), error))
    }

    fn stored(&self, part: &SavedPart) -> Result<Option<File>, Cause> {
        open_if_present(&self.partial(&part.name))
    }

    fn is_published(&self, part: &SavedPart, is_superseded: bool) -> Result<bool, Cause> {
        let (output, destination) = (&part.output, self.path.join(&part.name));
        let partial = self.partial(&part.name);
        // A consumer may have taken a published part away, so it need not be under its final name either.
        let is_published = if output.is_complete || is_superseded {
            !output.is_at(&partial)?
        } else {
            !partial.exists() && output.is_published_at(&destination)
        };
        if is_published { Ok(true) } else { output.check(&partial).map(|()| false) }
    }

    fn strays(&self, tags: &BTreeSet<String>, saved: &[&SavedPart]) -> Result<Vec<PathBuf>, Cause> {
        let saved: BTreeSet<PathBuf> = saved.iter().map(|it| self.partial(&it.name)).collect();
        let has_tag = |name: &str| {
            let name = name.strip_suffix(PARTIAL)?.strip_suffix('.')?;
            Some(tags.contains(name.trim_start_matches('_').strip_prefix("part-")?.split(['-', '.']).nth(2)?))
        };
        let (mut strays, mut folders) = (Vec::new(), vec![self.path.clone()]);
        while let Some(folder) = folders.pop().filter(|_| !tags.is_empty()) {
            let entries = match fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                listed => listed.map_err(|error| unwritable(folder.display(), error))?,
            };
            for entry in entries {
                let (name, path) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
                if name.contains('=') && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                    folders.push(path);
                } else if has_tag(&name) == Some(true) && !saved.contains(&path) {
                    strays.push(path);
                }
            }
        }
        Ok(strays)
    }

    fn remove(&self, strays: &[PathBuf]) -> Result<(), Cause> {
        strays.iter().try_for_each(|stray| remove_if_present(stray).map_err(|error| unwritable(stray.display(), error)))
    }

    fn publish(&self, parts: &[SavedPart], are_restored: bool) -> Result<(), Cause> {
        let mut destinations: Vec<PathBuf> = parts.iter().map(|part| self.path.join(&part.name)).collect();
        for (part, destination) in parts.iter().zip(&destinations) {
            let partial = self.partial(&part.name);
            let is_done = are_restored && matches!(partial.try_exists(), Ok(false));
            if !is_done {
                rename_into_place(&partial, destination, &self.leftovers)?;
            } else if !destination.exists() {
                let part = destination.display();
                tracing::info!(target: "dataflow", %part, "a complete part is gone, and is taken to have been consumed");
            }
        }
        // The next checkpoint forgets these parts. If a power cut then undid a rename, the part would pass for a stray.
        destinations.sort();
        destinations.dedup_by(|a, b| a.parent() == b.parent());
        destinations.iter().try_for_each(|part| unless_consumed(sync_folder_of(part), folder_of(part)))
    }

    fn mark(&self, folder: &str) -> Result<(), Cause> {
        let marker = self.path.join(folder).join(SUCCESS);
        // A link of that name is replaced, not followed.
        let created = remove_if_present(&marker).and_then(|()| File::create_new(&marker));
        unless_consumed(created.and_then(|_| sync_folder_of(&marker)), &marker)
    }
}

/// A consumer may take a whole folder away once its parts are published.
fn unless_consumed(outcome: io::Result<()>, path: &Path) -> Result<(), Cause> {
    match outcome {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(unwritable(path.display(), error)),
        _ => Ok(()),
    }
}

/// Makes a folder and those above it, with names that last through a power cut.
fn create_durably(folder: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = folder.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.exists()).collect();
    fs::create_dir_all(folder)?;
    missing.into_iter().try_for_each(sync_folder_of)
}
