//! An object that is being written. Nobody sees it before it is published.

use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location, SentParts, Upload};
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
    /// `Some` if the job takes checkpoints.
    staging: Option<Arc<Staging>>,
    written: Arc<Mutex<Written>>,
}

#[derive(Default)]
struct Written {
    /// If there is one, it takes the next bytes. Otherwise the `current` piece does.
    direct: Option<Upload>,
    current: Option<(String, Upload)>,
    /// The object's first bytes, if they are in no piece.
    sent: Option<SentParts>,
    pieces: Vec<Piece>,
    /// The pieces that have ended, and that the next checkpoint must store.
    unfinished: Vec<Upload>,
}

impl PartialObject {
    /// Goes on after `pieces`.
    pub fn new(destination: Location, condition: Condition, staging: Option<Staging>, pieces: Vec<Piece>) -> Self {
        let direct = staging.is_none().then(|| Upload::new(destination.clone()));
        let written = Arc::new(Mutex::new(Written { direct, pieces, ..Written::default() }));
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

    /// Puts the parts that an earlier run has `sent` before the pieces.
    pub fn after(self, sent: Option<SentParts>) -> Self {
        lock(&self.written).sent = sent;
        self
    }

    /// Has an empty object sent straight to its destination, though the job takes checkpoints.
    pub fn sent_directly(self) -> Self {
        lock(&self.written).direct = Some(Upload::new(self.destination.clone()));
        self
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn staging(&self) -> Result<&Staging, Cause> {
        Ok(self.staging.as_deref().ok_or("the job takes no checkpoints")?)
    }

    /// Ends the current piece. Gives the parts that have been sent to the destination, and the pieces that follow them.
    pub fn end_piece(&self) -> Result<(Option<SentParts>, Vec<Piece>), Cause> {
        let written = &mut *lock(&self.written);
        written.copy_tail(self.staging()?).map_err(|error| unwritable(&self.destination, error))?;
        if let Some((name, upload)) = written.current.take() {
            written.pieces.push(Piece { name, len: upload.written() });
            written.unfinished.push(upload);
        }
        Ok((written.sent.clone(), written.pieces.clone()))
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
        let Written { direct, sent, pieces, .. } = mem::take(&mut *lock(&self.written));
        match direct {
            Some(upload) => upload.finish(&self.condition).map_err(|error| unwritable(&self.destination, error)),
            None => self.staging()?.publish(sent, &pieces, &self.destination, &self.condition),
        }
    }
}

impl Written {
    /// Begins a piece with those bytes of the `direct` upload that are neither in a part nor in a piece.
    fn copy_tail(&mut self, staging: &Staging) -> io::Result<()> {
        let Some(direct) = &mut self.direct else { return Ok(()) };
        let (sent, tail) = direct.keep()?;
        if sent.as_ref().map(|sent| sent.len) != self.sent.as_ref().map(|sent| sent.len) {
            // A part now has their bytes. They stay in the bucket for older checkpoints.
            self.pieces.clear();
        }
        self.sent = sent;
        match &tail[self.pieces.iter().map(|piece| piece.len as usize).sum()..] {
            [] => Ok(()),
            new => self.current.insert(staging.begin_piece()).1.write_all(new),
        }
    }
}

impl Write for PartialObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = &mut *lock(&self.written);
        match (&mut written.direct, &self.staging) {
            (Some(upload), _) => upload.write(bytes),
            (None, Some(staging)) => written.current.get_or_insert_with(|| staging.begin_piece()).1.write(bytes),
            (None, None) => Err(io::Error::other("it has been published")),
        }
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
