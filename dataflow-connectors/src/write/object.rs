//! An object that is being written. Nobody sees it before it is published.

use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location, Upload};
use dataflow_core::connector::AsyncPhase;

use super::staging::{Piece, Staging};
use crate::failure::unwritable;
use crate::lock;

/// Clones share what has been written.
#[derive(Clone)]
pub(super) struct PartialObject {
    destination: Location,
    path: PathBuf,
    /// What may be at the destination when the object is published.
    condition: Condition,
    /// `Some` if the job takes checkpoints. Otherwise the bytes go straight into an upload to the destination.
    staging: Option<Arc<Staging>>,
    written: Arc<Mutex<Written>>,
}

#[derive(Default)]
struct Written {
    /// Where the next bytes go, with its name if it is a piece.
    current: Option<(String, Upload)>,
    pieces: Vec<Piece>,
    /// The pieces that have ended, and that the next checkpoint must store.
    unfinished: Vec<Upload>,
}

impl PartialObject {
    /// Goes on after `pieces`.
    pub fn new(destination: Location, condition: Condition, staging: Option<Staging>, pieces: Vec<Piece>) -> Self {
        let written = Arc::new(Mutex::new(Written { pieces, ..Written::default() }));
        Self { path: destination.path(), destination, condition, staging: staging.map(Arc::new), written }
    }

    /// Starts with a copy of another job's `pieces`, which that job may delete.
    pub fn copy_of(
        pieces: &[Piece],
        destination: Location,
        condition: Condition,
        staging: &Staging,
    ) -> Result<Self, Cause> {
        let mut copy = Self::new(destination, condition, Some(staging.clone()), Vec::new());
        staging.copy(pieces, &mut copy).map_err(|error| unwritable(&copy.destination, error))?;
        Ok(copy)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn staging(&self) -> Result<&Staging, Cause> {
        Ok(self.staging.as_deref().ok_or("the job takes no checkpoints")?)
    }

    /// Ends the current piece, and gives them all.
    pub fn end_piece(&self) -> Vec<Piece> {
        let written = &mut *lock(&self.written);
        if let Some((name, upload)) = written.current.take() {
            written.pieces.push(Piece { name, len: upload.written() });
            written.unfinished.push(upload);
        }
        written.pieces.clone()
    }

    /// The work that stores the pieces which have ended.
    pub fn store_pieces(&self) -> AsyncPhase {
        let (uploads, destination) = (mem::take(&mut lock(&self.written).unfinished), self.destination.clone());
        Box::new(move || {
            let stored = uploads.into_iter().try_for_each(|upload| upload.finish(&Condition::None));
            stored.map_err(|error| unwritable(destination, error))
        })
    }

    /// With checkpoints, one of them must have stored all the pieces.
    pub fn publish(self) -> Result<(), Cause> {
        let Written { current, pieces, .. } = mem::take(&mut *lock(&self.written));
        if let Some(staging) = &self.staging {
            return staging.publish(&pieces, &self.destination, &self.condition);
        }
        let upload = current.map_or_else(|| Upload::new(self.destination.clone()), |(_, upload)| upload);
        upload.finish(&self.condition).map_err(|error| unwritable(&self.destination, error))
    }
}

impl Write for PartialObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let begin = || match &self.staging {
            Some(staging) => staging.begin_piece(),
            None => (String::new(), Upload::new(self.destination.clone())),
        };
        lock(&self.written).current.get_or_insert_with(begin).1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl std::fmt::Debug for PartialObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("PartialObject").field(&self.destination).finish()
    }
}
