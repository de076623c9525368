//! A file under its temporary name.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_core::Cause;

use crate::lock;
use crate::read::folder_of;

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
    locked: File,
}

/// A program that another thread is starting would otherwise keep the lock for a moment after the file is closed.
impl Drop for Partial {
    fn drop(&mut self) {
        let _ = self.locked.unlock();
    }
}

impl Partial {
    pub fn path_for(destination: &Path) -> PathBuf {
        destination.with_added_extension(PARTIAL)
    }

    /// Starts an empty file, in place of any that an earlier run left.
    pub fn create(destination: PathBuf, leftovers: &Leftovers) -> io::Result<(Self, File)> {
        let (partial, file) = Self::open(destination, File::options().write(true), leftovers)?;
        file.set_len(0)?;
        partial.copy_permissions(&file)?;
        Ok((partial, file))
    }

    /// For a job that takes checkpoints: keeps what an earlier run left.
    pub fn keep(destination: PathBuf, leftovers: &Leftovers) -> io::Result<(Self, File)> {
        // If it is cut while we append, it is short ever after, where a plain write would fill the gap with zeros.
        // Windows cannot shorten a file that is open for appending.
        let mut options = File::options();
        let (partial, file) = Self::open(destination, options.read(true).write(true).append(cfg!(unix)), leftovers)?;
        // A later run must be able to open it, even if it replaces a read-only file.
        #[cfg(unix)]
        if let Ok(replaced) = fs::metadata(&partial.destination) {
            use std::os::unix::fs::PermissionsExt;
            file.set_permissions(fs::Permissions::from_mode(replaced.permissions().mode() | 0o600))?;
        }
        Ok((partial, file))
    }

    fn open(destination: PathBuf, options: &mut OpenOptions, leftovers: &Leftovers) -> io::Result<(Self, File)> {
        let path = Self::path_for(&destination);
        if path.is_symlink() {
            fs::remove_file(&path)?;
        }
        let file = options.create(true).truncate(false).open(&path)?;
        // A file system without locks can still be written to.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::new(ErrorKind::ResourceBusy, "another sink is writing it"));
        }
        lock(&leftovers.0).insert(path.clone());
        Ok((Self { path, destination, leftovers: leftovers.clone(), locked: file.try_clone()? }, file))
    }

    /// Gives it those of the file that it replaces.
    pub fn copy_permissions(&self, file: &File) -> io::Result<()> {
        fs::metadata(&self.destination).map_or(Ok(()), |replaced| file.set_permissions(replaced.permissions()))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn publish(self) -> Result<(), Cause> {
        rename_into_place(&self.destination, &self.leftovers)?;
        // The file is whole even if a power cut takes its new name.
        sync_folder_of(&self.destination).ok();
        Ok(())
    }
}

pub(super) fn rename_into_place(destination: &Path, leftovers: &Leftovers) -> Result<(), Cause> {
    let path = Partial::path_for(destination);
    fs::rename(&path, destination)
        .map_err(|error| format!("cannot rename {} to {}: {error}", path.display(), destination.display()))?;
    lock(&leftovers.0).remove(&path);
    Ok(())
}

/// Makes a file's name last through a power cut, on the systems that can.
pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    let cannot = [ErrorKind::InvalidInput, ErrorKind::PermissionDenied, ErrorKind::Unsupported];
    match File::open(folder_of(path)).and_then(|folder| folder.sync_all()) {
        Err(error) if cannot.contains(&error.kind()) => Ok(()),
        synced => synced,
    }
}

pub(super) fn unwritable(path: &Path, error: io::Error) -> Cause {
    format!("cannot write {}: {error}", path.display()).into()
}
