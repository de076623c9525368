//! A file under its temporary name.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_core::Cause;

use crate::failure::{cannot, unwritable};
use crate::identity::Identity;
use crate::lock;
use crate::paths::{PARTIAL, folder_of};

/// How many partial files a message names.
const NAMED: usize = 8;

/// The partial files that a sink has on the disk.
#[derive(Clone, Debug, Default)]
pub(super) struct Leftovers(Arc<Mutex<BTreeSet<PathBuf>>>);

impl Leftovers {
    pub fn describe(&self) -> Option<String> {
        let all = lock(&self.0);
        let mut paths: Vec<String> = all.iter().take(NAMED).map(|path| path.display().to_string()).collect();
        paths.extend((all.len() > NAMED).then(|| format!("{} more", all.len() - NAMED)));
        (!paths.is_empty()).then(|| format!("the partial output is in {}", paths.join(" and ")))
    }
}

/// A file that is being written as `DESTINATION.partial`. It is locked until this is dropped.
#[derive(Debug)]
pub(super) struct PartialFile {
    file: Arc<File>,
    path: PathBuf,
    destination: PathBuf,
    leftovers: Leftovers,
}

/// Closing the file is not enough. A program that another thread is starting would keep the lock for a moment.
impl Drop for PartialFile {
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}

impl PartialFile {
    pub fn path_for(destination: &Path) -> PathBuf {
        destination.with_added_extension(PARTIAL)
    }

    /// Starts an empty file, in place of any that an earlier run left.
    pub fn create(destination: PathBuf, leftovers: &Leftovers) -> io::Result<Self> {
        let path = Self::path_for(&destination);
        let file = open(&path, true)?;
        // A file system without locks can still be written to.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            return Err(io::Error::new(ErrorKind::ResourceBusy, "another sink is writing it"));
        }
        let partial = Self::new(file, destination, leftovers)?;
        partial.file.set_len(0)?;
        Ok(partial)
    }

    /// Goes on with the file that another job left, unless that job is still writing it.
    pub fn take_over(destination: PathBuf, leftovers: &Leftovers) -> io::Result<Self> {
        let file = open(&Self::path_for(&destination), false)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let remedy = "the earlier job is still writing it; stop that job, or give this one another path";
            return Err(io::Error::new(ErrorKind::ResourceBusy, remedy));
        }
        Self::new(file, destination, leftovers)
    }

    /// Goes on with the file that an earlier run of this job left, of which the first `len` bytes count.
    pub fn reopen(destination: PathBuf, len: u64, leftovers: &Leftovers) -> io::Result<Self> {
        let file = open(&Self::path_for(&destination), len == 0)?;
        match file.try_lock() {
            Ok(()) => Self::new(file, destination, leftovers),
            // The earlier run's process is still alive, or the file system cannot tell.
            Err(_) => Self::copy_of(file, len, destination, leftovers),
        }
    }

    /// Starts a new file with the first `len` bytes of `original`, in place of any that has the temporary name.
    pub fn copy_of(original: File, len: u64, destination: PathBuf, leftovers: &Leftovers) -> io::Result<Self> {
        let copy_path = Self::path_for(&destination.with_added_extension("copy"));
        remove_if_present(&copy_path)?;
        let mut copy = File::create_new(&copy_path)?;
        copy.set_permissions(writable(original.metadata()?.permissions()))?;
        io::copy(&mut original.take(len), &mut copy)?;
        copy.sync_all()?;
        let file = open(&copy_path, false)?;
        // Nobody else has the copy open, so this fails only on a file system without locks.
        let _ = file.try_lock();
        fs::rename(&copy_path, Self::path_for(&destination))?;
        sync_folder_of(&destination)?;
        Self::new(file, destination, leftovers)
    }

    fn new(file: File, destination: PathBuf, leftovers: &Leftovers) -> io::Result<Self> {
        let partial = Self {
            file: Arc::new(file),
            path: Self::path_for(&destination),
            destination,
            leftovers: leftovers.clone(),
        };
        // Between the opening and the locking, another run may have published this very file.
        check_name(&partial.file, &partial.path)?;
        lock(&leftovers.0).insert(partial.path.clone());
        // It is as private as the file that it will replace, but a later run must be able to write to it.
        if let Ok(replaced) = fs::metadata(&partial.destination) {
            partial.file.set_permissions(writable(replaced.permissions()))?;
        }
        Ok(partial)
    }

    /// Has it published under another name in the same folder.
    pub fn bound_for(mut self, destination: PathBuf) -> Self {
        self.destination = destination;
        self
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// The file, for another thread.
    pub fn share(&self) -> Arc<File> {
        Arc::clone(&self.file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn unwritable(&self, error: io::Error) -> Cause {
        unwritable(self.path.display(), error)
    }

    /// Waits until the file is on the disk.
    pub fn sync(&self) -> Result<(), Cause> {
        self.file.sync_all().map_err(|error| self.unwritable(error))
    }

    /// Gives the file its final name, and the permissions of the file that had that name. It must be on the disk.
    pub fn publish(self) -> Result<(), Cause> {
        check_name(&self.file, &self.path).map_err(|error| self.unwritable(error))?;
        if let Ok(replaced) = fs::metadata(&self.destination) {
            self.file.set_permissions(replaced.permissions()).map_err(|error| self.unwritable(error))?;
        }
        rename_into_place(&self.path, &self.destination, &self.leftovers)?;
        // The file is whole even if a power cut takes its new name.
        sync_folder_of(&self.destination).ok();
        Ok(())
    }
}

fn open(path: &Path, may_create: bool) -> io::Result<File> {
    if path.is_symlink() {
        fs::remove_file(path)?;
    }
    // If something cuts a file that we append to, it stays short and we notice. A plain write would fill the gap with
    // zeros. Windows cannot shorten a file that is open for appending.
    OpenOptions::new().read(true).write(true).append(cfg!(unix)).create(may_create).truncate(false).open(path)
}

/// Adds the owner's right to read and write.
fn writable(mut permissions: fs::Permissions) -> fs::Permissions {
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        permissions.set_mode(permissions.mode() | 0o600);
    }
    #[cfg(not(unix))]
    permissions.set_readonly(false);
    permissions
}

/// Fails unless `path` still leads to `file`. A deleted or replaced file can be written to, but nobody would see it.
pub(super) fn check_name(file: &File, path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(named) if Identity::of(path, &named) == Identity::of(path, &file.metadata()?) => Ok(()),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => Err(tampered()),
    }
}

pub(super) fn tampered() -> io::Error {
    io::Error::other("something else has deleted, cut or changed it")
}

pub(super) fn open_if_present(path: &Path) -> Result<Option<File>, Cause> {
    match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some).map_err(|error| unwritable(path.display(), error)),
    }
}

pub(super) fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

pub(super) fn rename_into_place(path: &Path, destination: &Path, leftovers: &Leftovers) -> Result<(), Cause> {
    fs::rename(path, destination)
        .map_err(|error| cannot(format!("rename {} to {}", path.display(), destination.display()), error))?;
    lock(&leftovers.0).remove(path);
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
