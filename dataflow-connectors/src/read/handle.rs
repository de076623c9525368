//! Opens a file that is read among many others, without holding a descriptor for each.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::listing::Listed;
use crate::identity::Identity;

/// How many files of one source stay open. The rest are opened again for each read.
const HELD_OPEN: usize = 64;

/// Counts the files that a source holds open.
#[derive(Clone, Default)]
pub(super) struct Descriptors(Arc<AtomicUsize>);

/// An open file that counts until it is dropped.
struct Held {
    file: Arc<File>,
    among: Descriptors,
}

impl Descriptors {
    fn hold(&self, file: Arc<File>) -> Held {
        self.0.fetch_add(1, Relaxed);
        Held { file, among: self.clone() }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.among.0.fetch_sub(1, Relaxed);
    }
}

/// One file, wherever it is renamed to.
pub(super) struct Handle {
    /// Where the file was last seen.
    pub path: PathBuf,
    pub identity: Identity,
    held: Option<Held>,
    descriptors: Descriptors,
}

impl Handle {
    pub fn new(file: &Listed, descriptors: &Descriptors) -> Self {
        Self { path: file.path.clone(), identity: file.identity(), held: None, descriptors: descriptors.clone() }
    }

    /// The open file. None if it is not held open, and is no longer at its path.
    pub fn open(&mut self) -> io::Result<Option<Arc<File>>> {
        if let Some(Held { file, .. }) = &self.held {
            return Ok(Some(Arc::clone(file)));
        }
        let file = open_if_same(&self.path, &self.identity)?.map(Arc::new);
        if self.descriptors.0.load(Relaxed) < HELD_OPEN {
            self.held = file.clone().map(|file| self.descriptors.hold(file));
        }
        Ok(file)
    }

    /// Goes on with another file. If its text is `opened` already, that is held open until it is released.
    pub fn replace(&mut self, file: &Listed, opened: Option<File>) {
        (self.path, self.identity) = (file.path.clone(), file.identity());
        self.held = opened.map(|file| self.descriptors.hold(Arc::new(file)));
    }

    pub fn is_held(&self) -> bool {
        self.held.is_some()
    }

    /// Closes the file until it is next opened.
    pub fn release(&mut self) {
        self.held = None;
    }
}

/// Opens `path` if it leads to the file with this identity.
pub(super) fn open_if_same(path: &Path, identity: &Identity) -> io::Result<Option<File>> {
    let is_same = |metadata: io::Result<Metadata>| metadata.is_ok_and(|it| Identity::of(path, &it) == *identity);
    // The first look keeps us from opening a pipe, and the second catches a rename in between.
    if !is_same(fs::metadata(path)) {
        return Ok(None);
    }
    match File::open(path) {
        Ok(file) => Ok(is_same(file.metadata()).then_some(file)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

pub(super) fn removed() -> io::Error {
    io::Error::other("it was removed before all of it had been read")
}
