//! An object that is being written. Nobody sees it before it is published. The steps are those of `staging`.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location, Pending, Progress, Upload};
use dataflow_core::connector::AsyncPhase;
use serde::{Deserialize, Serialize};

use super::staging::{Piece, Staging};
use crate::failure::unwritable;
use crate::lock;

/// A complete file's tail is sent as its last part if it has this many bytes. A shorter tail takes fewer requests as a
/// piece.
const WORTH_A_PART: usize = 1 << 20;

const PIECES_UNDER_WAY: usize = 3;

/// Where the bytes of an unpublished object are. It is part of the checkpoint format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SavedObject {
    pub progress: Progress,
    /// The folder of its pieces, below the hidden one.
    pub folder: String,
    /// How the name of each claim begins. None until a checkpoint has the upload's id, which no other run knows before.
    claims: Option<String>,
    /// The parts that have not been sent, each with its index.
    skipped: Vec<(usize, Vec<Piece>)>,
    /// The bytes that follow the parts. If an object has any bytes at all, it has a piece here, though that may be empty.
    tail: Vec<Piece>,
}

impl SavedObject {
    /// In the order of their bytes.
    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.skipped.iter().flat_map(|(_, pieces)| pieces).chain(&self.tail)
    }
}

/// Where an object is to appear, and how it gets there.
pub(super) struct Route {
    pub destination: Location,
    /// What may be at the destination when the object is published.
    pub condition: Condition,
    /// `Some` if the job takes checkpoints.
    pub staging: Option<Staging>,
    /// As in [`WriteFormat::READS_BACK`](super::WriteFormat::READS_BACK).
    pub reads_back: bool,
}

impl Route {
    fn staging(&self) -> io::Result<&Staging> {
        self.staging.as_ref().ok_or_else(|| io::Error::other("the job takes no checkpoints"))
    }
}

/// Clones share what has been written.
#[derive(Clone)]
pub(super) struct PartialObject {
    route: Arc<Route>,
    path: PathBuf,
    written: Arc<Mutex<Written>>,
}

struct Written {
    upload: Upload,
    /// Its `progress` is that of the last checkpoint, and its `tail` may lack the latest bytes.
    saved: SavedObject,
    /// Finishes storing the pieces that the next checkpoint will list.
    unstored: VecDeque<Pending<()>>,
}

impl PartialObject {
    pub fn new(route: Route) -> Self {
        let folder = route.staging.as_ref().map(Staging::new_folder).unwrap_or_default();
        Self::with_tail(route, SavedObject { folder, ..SavedObject::default() }, Vec::new())
    }

    fn with_tail(route: Route, saved: SavedObject, tail: Vec<u8>) -> Self {
        let upload = Upload::resume(route.destination.clone(), saved.progress.clone(), tail);
        let written = Arc::new(Mutex::new(Written { upload, saved, unstored: VecDeque::new() }));
        Self { path: route.destination.path(), route: Arc::new(route), written }
    }

    /// Goes on from `saved`, whose pieces are all there.
    pub fn resume(route: Route, saved: &SavedObject) -> Result<Self, Cause> {
        let tail = route.staging().and_then(|staging| staging.read(&saved.tail));
        let tail = tail.map_err(|error| unwritable(&route.destination, error))?;
        Ok(Self::with_tail(route, saved.clone(), tail))
    }

    /// Goes on from another job's object, with its upload and a copy of its pieces, which that job may delete.
    pub fn inherit(route: Route, saved: &SavedObject) -> Result<Self, Cause> {
        let object = Self::resume(route, saved)?;
        object.change(|written, route| {
            let staging = route.staging()?;
            (written.saved.folder, written.saved.tail) = (staging.new_folder(), Vec::new());
            for (index, pieces) in mem::take(&mut written.saved.skipped) {
                written.store_part(index, staging.read(&pieces)?, staging)?;
            }
            Ok(())
        })?;
        Ok(object)
    }

    fn change<R>(&self, change: impl FnOnce(&mut Written, &Route) -> io::Result<R>) -> Result<R, Cause> {
        change(&mut lock(&self.written), &self.route).map_err(|error| unwritable(&self.route.destination, error))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn staging(&self) -> Result<&Staging, Cause> {
        Ok(self.route.staging()?)
    }

    /// Gives what a checkpoint is to hold, which counts only after [`store_pieces`](Self::store_pieces). No more may be
    /// written once it `is_complete`.
    pub fn save(&self, is_complete: bool) -> Result<SavedObject, Cause> {
        self.change(|written, route| {
            let staging = route.staging()?;
            if is_complete && written.upload.tail().len() >= WORTH_A_PART {
                written.try_send_tail(route, staging)?;
            }
            let Written { upload, saved, unstored } = written;
            saved.progress = upload.keep()?;
            if saved.progress.has_sent_parts() {
                saved.claims.get_or_insert_with(|| staging.new_name(&saved.folder));
            }
            let new = &upload.tail()[length_of(&saved.tail)..];
            if !new.is_empty() || (saved.tail.is_empty() && upload.next_part() > 0) {
                let (piece, start) = staging.new_piece(&saved.folder, new.to_vec());
                saved.tail.push(piece);
                // A checkpoint may have hundreds of these, and starts only a few at a time.
                unstored.push_back(Box::new(|| start()()));
            }
            Ok(saved.clone())
        })
    }

    /// The work that stores the pieces which have been saved.
    pub fn store_pieces(&self) -> AsyncPhase {
        let (unstored, route) = (mem::take(&mut lock(&self.written).unstored), Arc::clone(&self.route));
        Box::new(move || {
            unstored.into_iter().try_for_each(|store| store()).map_err(|error| unwritable(&route.destination, error))
        })
    }

    /// With checkpoints, one of them must have stored all the pieces. They are left for the caller to delete.
    pub fn publish(self) -> Result<(), Cause> {
        self.change(|written, route| {
            let mut upload = mem::replace(&mut written.upload, Upload::new(route.destination.clone()));
            for (index, pieces) in &written.saved.skipped {
                upload.send_part(*index, route.staging()?.read(pieces)?)?;
            }
            upload.finish(&route.condition)
        })
    }
}

fn length_of(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| piece.len as usize).sum()
}

impl Written {
    /// Sends the tail as a part and says so, unless the part's bytes must be in pieces.
    fn try_send_tail(&mut self, route: &Route, staging: &Staging) -> io::Result<bool> {
        let claim = |claims| staging.claim(&format!("{claims}-claim-{}", self.upload.next_part()));
        if route.reads_back
            || !route.destination.keeps_parts()
            || !self.saved.claims.as_ref().map_or(Ok(true), claim)?
        {
            return Ok(false);
        }
        // These pieces stay in the bucket for older checkpoints.
        self.saved.tail.clear();
        self.upload.send_tail().map(|()| true)
    }

    /// Notes a part that is not sent. Its bytes are those in the pieces of the tail, and then the `rest`.
    fn store_part(&mut self, index: usize, rest: Vec<u8>, staging: &Staging) -> io::Result<()> {
        let (piece, start) = staging.new_piece(&self.saved.folder, rest);
        self.saved.tail.push(piece);
        self.saved.skipped.push((index, mem::take(&mut self.saved.tail)));
        self.unstored.push_back(start());
        let too_many = self.unstored.len().saturating_sub(PIECES_UNDER_WAY);
        self.unstored.drain(..too_many).try_for_each(|store| store())
    }
}

impl Write for PartialObject {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = &mut *lock(&self.written);
        if let Some(staging) = &self.route.staging
            && written.upload.is_tail_full()
            && !written.try_send_tail(&self.route, staging)?
        {
            let (index, mut part) = (written.upload.next_part(), written.upload.skip_tail()?);
            part.drain(..length_of(&written.saved.tail));
            written.store_part(index, part, staging)?;
        }
        written.upload.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl std::fmt::Debug for PartialObject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("PartialObject").field(&self.route.destination).finish()
    }
}
