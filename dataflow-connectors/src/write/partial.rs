//! A file under its temporary name.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_runtime::Cause;

use crate::lock;

/// The extension of a file that is not whole.
pub(crate) const PARTIAL: &str = "partial";

/// The partial files that a sink has on the disk.
#[derive(Clone, Debug, Default)]
pub(super) struct Leftovers(Arc<Mutex<BTreeSet<PathBuf>>>);

impl Leftovers {
    pub fn describe(&self) -> Option<String> {
        let paths: Vec<String> = lock(&self.0).iter().map(|path| path.display().to_string()).collect();
        (!paths.is_empty()).then(|| format!("the partial output is in {}", paths.join(" and ")))
    }
}

/// The two names of a file that is being written. Publishing has two phases: `File::sync_all`, then `publish`.
#[derive(Debug)]
pub(super) struct Partial {
    path: PathBuf,
    destination: PathBuf,
    leftovers: Leftovers,
}

impl Partial {
    pub fn path_for(destination: &Path) -> PathBuf {
        destination.with_added_extension(PARTIAL)
    }

    /// Starts an empty file, in place of any that an earlier run left.
    pub fn create(destination: PathBuf, leftovers: &Leftovers) -> io::Result<(Self, File)> {
        let path = Self::path_for(&destination);
        if path.is_symlink() {
            fs::remove_file(&path)?;
        }
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        // A file system without locks can still be written to.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another sink is writing it"));
        }
        file.set_len(0)?;
        if let Ok(replaced) = fs::metadata(&destination) {
            file.set_permissions(replaced.permissions())?;
        }
        lock(&leftovers.0).insert(path.clone());
        Ok((Self { path, destination, leftovers: leftovers.clone() }, file))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn publish(self) -> Result<(), Cause> {
        let Self { path, destination, leftovers } = self;
        fs::rename(&path, &destination)
            .map_err(|error| format!("cannot rename {} to {}: {error}", path.display(), destination.display()))?;
        lock(&leftovers.0).remove(&path);
        // This makes the new name last through a power cut. Not every system can do it, and the file is whole anyway.
        File::open(destination.with_file_name(".")).and_then(|folder| folder.sync_all()).ok();
        Ok(())
    }
}

pub(super) fn unwritable(path: &Path, error: io::Error) -> Cause {
    format!("cannot write {}: {error}", path.display()).into()
}
