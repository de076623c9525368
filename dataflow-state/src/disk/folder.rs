//! The folder in which one run of a job writes its state.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use dataflow_core::Cause;
use dataflow_core::error::describe;
use dataflow_core::random::random_id;

const PREFIX: &str = "dataflow-state-";
const LOCK: &str = "lock";

/// It is made when the first file is, and deleted when it is dropped. Its lock tells it from one that a killed run left.
pub struct WorkingFolder {
    parent: PathBuf,
    /// Drawn at random. It is in each file's name too, so that the files of several runs can share a checkpoint.
    id: String,
    files: AtomicU64,
    /// The locked file, or the reason that the folder could not be made.
    lock: OnceLock<Result<File, String>>,
}

impl WorkingFolder {
    /// A folder in `parent`.
    pub fn new(parent: PathBuf) -> Self {
        Self { parent, id: random_id(), files: AtomicU64::new(0), lock: OnceLock::new() }
    }

    fn path(&self) -> PathBuf {
        self.parent.join(format!("{PREFIX}{}", self.id))
    }

    /// Makes a file with a new name.
    pub(super) fn create(self: &Arc<Self>, extension: &str) -> Result<(File, OwnedFile), Cause> {
        let path = self.new_path(extension)?;
        let file = File::options().create_new(true).read(true).write(true).open(&path);
        Ok((file.map_err(cannot("write", &path))?, OwnedFile { path, _folder: Arc::clone(self) }))
    }

    /// Makes a folder with a new name, which goes when this does.
    pub(crate) fn create_folder(&self) -> Result<PathBuf, Cause> {
        let path = self.new_path("copy")?;
        fs::create_dir(&path).map_err(cannot("make", &path))?;
        Ok(path)
    }

    fn new_path(&self, extension: &str) -> Result<PathBuf, Cause> {
        let made = self.lock.get_or_init(|| {
            self.sweep();
            self.make().map_err(|error| cannot("make", &self.path())(error).to_string())
        });
        made.as_ref().map_err(String::as_str)?;
        Ok(self.path().join(format!("{}-{}.{extension}", self.id, self.files.fetch_add(1, Relaxed))))
    }

    fn make(&self) -> io::Result<File> {
        fs::create_dir_all(&self.parent)?;
        let mut builder = fs::DirBuilder::new();
        // The parent may be the system's temporary folder, which other users can list.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.create(self.path())?;
        let mut file = File::create(self.path().join(LOCK))?;
        file.lock()?;
        // A sweep leaves an empty lock file alone, since its owner may be about to lock it.
        file.write_all(b"locked\n")?;
        Ok(file)
    }

    /// Deletes the folders beside this one whose runs were killed. One that cannot be deleted only wastes space.
    pub fn sweep(&self) {
        let entries = fs::read_dir(&self.parent).into_iter().flatten().flatten();
        let others = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
        for path in others.map(|entry| entry.path()).filter(|path| *path != self.path()) {
            let Ok(file) = File::options().write(true).open(path.join(LOCK)) else { continue };
            if file.metadata().is_ok_and(|metadata| metadata.len() > 0) && file.try_lock().is_ok() {
                let _ = fs::remove_dir_all(&path);
            }
        }
    }
}

impl Drop for WorkingFolder {
    fn drop(&mut self) {
        if self.lock.get().is_some() {
            let _ = fs::remove_dir_all(self.path());
        }
    }
}

/// A file in a working folder, which is deleted when this is dropped.
pub(super) struct OwnedFile {
    pub path: PathBuf,
    _folder: Arc<WorkingFolder>,
}

impl Drop for OwnedFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

#[cold]
pub(super) fn damaged(path: &Path) -> Cause {
    format!("`{}`, a file of its state, is damaged: its checksum is wrong", path.display()).into()
}

pub(super) fn cannot(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Cause {
    move |error| describe(format_args!("cannot {verb} `{}` for its state on disk", path.display()), error)
}
