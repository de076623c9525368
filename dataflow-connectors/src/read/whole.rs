//! A file that is read to its end, a little at a time among many others.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::handle::{Descriptors, Handle, removed};
use super::listing::{Listed, files_in};
use super::position::{FileProgress, ReadPosition, Status};
use crate::lock;
use crate::paths::folder_of;
use crate::positioned::read_at;
use crate::text::shrank;

/// A file and an offset in it. Its format reads through one clone, and checkpoints look through another.
#[derive(Clone)]
pub(super) struct WholeFile(Arc<Mutex<OpenFile>>);

struct OpenFile {
    handle: Handle,
    offset: u64,
    listed_len: u64,
    /// Whether it was dropped into a watched folder, and so must not grow.
    is_watched: bool,
}

impl WholeFile {
    pub fn new(file: &Listed, is_watched: bool, descriptors: &Descriptors) -> Self {
        let state =
            OpenFile { handle: Handle::new(file, descriptors), offset: 0, listed_len: file.metadata.len(), is_watched };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn path(&self) -> PathBuf {
        lock(&self.0).handle.path.clone()
    }

    pub fn listed_len(&self) -> u64 {
        lock(&self.0).listed_len
    }

    pub fn rename(&self, path: &Path) {
        path.clone_into(&mut lock(&self.0).handle.path);
    }

    pub fn go_to(&self, offset: u64) {
        lock(&self.0).offset = offset;
    }

    /// Closes the file until it is next read.
    pub fn release(&self) {
        lock(&self.0).handle.release();
    }

    /// What a checkpoint saves of it. `name` tells how it is compressed.
    pub fn progress(&self, status: Status, position: ReadPosition, name: &Path) -> io::Result<FileProgress> {
        FileProgress::of(status, position, name, lock(&self.0).open()?.as_deref())
    }
}

impl OpenFile {
    /// Opens the file, even if it has been renamed within its folder.
    fn open(&mut self) -> io::Result<Option<Arc<File>>> {
        if let Some(file) = self.handle.open()? {
            return Ok(Some(file));
        }
        let renamed = files_in(folder_of(&self.handle.path)).find(|file| file.identity() == self.handle.identity);
        let Some(renamed) = renamed else { return Ok(None) };
        self.handle.path = renamed.path;
        self.handle.open()
    }
}

impl Read for WholeFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let state = &mut *lock(&self.0);
        let Some(file) = state.open()? else {
            return if state.offset >= state.listed_len { Ok(0) } else { Err(removed()) };
        };
        let read = read_at(&file, state.offset, buffer)?;
        state.offset += read as u64;
        if state.is_watched && (state.offset > state.listed_len || (read == 0 && state.offset < state.listed_len)) {
            return Err(not_whole());
        }
        if read == 0 && file.metadata()?.len() < state.offset {
            return Err(shrank());
        }
        Ok(read)
    }
}

pub(super) fn not_whole() -> io::Error {
    io::Error::other(
        "it was still being written when it was read, and `.watch()` needs whole files; write each under a name that \
         starts with `.` or `_` and then rename it, or use `.follow()` for files that grow",
    )
}
