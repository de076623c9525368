//! What a sink has written to a bucket and not yet published.
//!
//! An object cannot grow or be renamed, and nothing can be locked. So in a job that takes checkpoints:
//!
//! 1. A file is sent to its final key as one multipart upload, which outlives checkpoints and runs.
//! 2. A checkpoint lists the parts so far. The bytes that follow them are the *tail*, and what that has gained becomes a
//!    *piece*: an object `TAG/FILE/RUN-N` in a hidden folder. `RUN` is drawn anew for each run, so no run can change what
//!    another has written. The checkpoint counts only once its pieces are stored.
//! 3. A run that resumes reads the tail back, and goes on with the same upload. But the run that it replaces may still be
//!    sending, and a part replaces any other with its index. So once a checkpoint has an upload's id, a run sends a part
//!    only if it is the first to create that index's *claim*, a small object beside the pieces.
//! 4. Otherwise it *skips* the part, whose bytes become pieces. It also skips every part if the store may not keep them, or
//!    if the format may have to read them back.
//! 5. After the checkpoint that says the file is complete, the skipped parts and the tail are sent, and the upload is
//!    completed by a conditional write. The store refuses that if a late part has replaced one of these, and the pieces
//!    are then still there for another try. Whichever run does this writes the same bytes to the same key.
//! 6. The file's pieces are then deleted. Every file that is not empty has one until then. So a file that has its pieces
//!    but neither its upload nor its object may be lost, and is refused.
//! 7. Each run writes its `RUN` to `TAG/owner`, and no checkpoint counts unless that is still there. So a run that has been
//!    replaced fails before it can publish anything new, even if it has a checkpoint folder of its own.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location, Object, Pending, Version};
use dataflow_core::connector::AsyncPhase;
use dataflow_core::error::permanent;
use dataflow_core::random::unique_id;
use serde::{Deserialize, Serialize};

use super::object::SavedObject;
use super::staged::SavedOutput;
use crate::failure::unwritable;
use crate::paths::temporary_file;

const OWNER: &str = "owner";

/// How many pieces are downloaded at once.
const PIECES_AHEAD: usize = 4;

/// It is part of the checkpoint format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Piece {
    /// Below the hidden folder.
    pub name: String,
    pub len: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Staging {
    folder: Location,
    /// Tells this sink's pieces from those of other jobs.
    tag: String,
    run: String,
    names_given: Arc<AtomicU64>,
    /// The names and lengths of the objects that were there at the start.
    found: Arc<HashMap<String, u64>>,
}

impl Staging {
    /// Changes nothing.
    pub fn open(folder: Location, tag: &str) -> Result<Self, Cause> {
        let listed = folder.list().map_err(|error| unwritable(&folder, error))?;
        let found = Arc::new(listed.into_iter().map(|(name, object)| (name, object.len)).collect());
        let run = unique_id()[..12].to_owned();
        Ok(Self { folder, tag: tag.to_owned(), run, names_given: Arc::default(), found })
    }

    /// A name in `folder` that nothing has had, in any run.
    pub fn new_name(&self, folder: &str) -> String {
        format!("{folder}/{}-{}", self.run, self.names_given.fetch_add(1, Relaxed))
    }

    /// A folder for the pieces of one file.
    pub fn new_folder(&self) -> String {
        self.new_name(&self.tag)
    }

    /// A new piece in a file's `folder`, and the function that starts to store it.
    pub fn new_piece(&self, folder: &str, bytes: Vec<u8>) -> (Piece, impl FnOnce() -> Pending<()> + Send + use<>) {
        let piece = Piece { name: self.new_name(folder), len: bytes.len() as u64 };
        let location = self.folder.join(&piece.name);
        (piece, move || location.start_put(bytes))
    }

    /// Whether this run is the first to claim `name`.
    pub fn claim(&self, name: &str) -> io::Result<bool> {
        match self.folder.join(name).put(self.run.clone().into_bytes(), &Condition::Absent) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            put => put.map(|_| true),
        }
    }

    /// Whether all the pieces of a saved file were here at the start.
    pub fn had(&self, saved: &SavedOutput) -> bool {
        let is_found = |piece: &Piece| self.found.get(&piece.name) == Some(&piece.len);
        saved.object.as_ref().map_or(saved.is_empty(), |object| object.pieces().all(is_found))
    }

    /// Refuses unless all the pieces of a saved file were here at the start.
    pub fn check(&self, saved: &SavedOutput, destination: &Location) -> Result<(), Cause> {
        if self.had(saved) {
            return Ok(());
        }
        Err(saved.lost(&destination.path(), &format!("a piece of it is gone from {}", self.folder)))
    }

    fn copy<'a>(&self, pieces: impl IntoIterator<Item = &'a Piece>, to: &mut impl Write) -> io::Result<()> {
        let mut requests = pieces.into_iter().map(|Piece { name, len }| {
            Object { location: self.folder.join(name), len: *len, version: Version::default() }.fetch(0..*len)
        });
        let mut under_way: VecDeque<_> = requests.by_ref().take(PIECES_AHEAD).collect();
        while let Some(bytes) = under_way.pop_front() {
            to.write_all(&bytes()?)?;
            under_way.extend(requests.next());
        }
        Ok(())
    }

    /// The bytes of one part, or of a tail.
    pub fn read(&self, pieces: &[Piece]) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(pieces, &mut bytes).map(|()| bytes)
    }

    /// A local copy of an object that has sent no part, for a format that may look at what it has written. With no
    /// `object`, it is empty.
    pub fn download(&self, object: Option<&SavedObject>) -> io::Result<File> {
        let mut file = temporary_file()?;
        self.copy(object.into_iter().flat_map(SavedObject::pieces), &mut file).map(|()| file)
    }

    /// The pieces and claims that were here at the start, have one of the `tags`, and are of no file that is `kept`.
    pub fn strays<'a>(&self, tags: &BTreeSet<String>, kept: impl Iterator<Item = &'a SavedObject>) -> Vec<String> {
        let kept: BTreeSet<&str> = kept.map(|object| &*object.folder).collect();
        let is_own = |folder: &str| folder.split_once('/').is_some_and(|(tag, _)| tags.contains(tag));
        let is_stray = |name: &&String| name.rsplit_once('/').is_some_and(|(it, _)| is_own(it) && !kept.contains(it));
        self.found.keys().filter(is_stray).cloned().collect()
    }

    /// Where the pieces of a file are.
    pub fn folder_of(&self, object: &SavedObject) -> Location {
        self.folder.join(&object.folder)
    }

    pub fn remove<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<(), Cause> {
        self.folder.delete(names).map_err(|error| unwritable(&self.folder, error))
    }

    /// Deletes all that has this sink's tag, once it will write no more.
    pub fn clear(&self) -> Result<(), Cause> {
        clear(&self.folder.join(&self.tag))
    }

    fn owner(&self) -> Location {
        self.folder.join(&self.tag).join(OWNER)
    }

    /// Replaces any earlier run.
    pub fn fence(&self) -> Result<Fence, Cause> {
        let (owner, run) = (self.owner(), self.run.clone().into_bytes());
        owner.put(run.clone(), &Condition::None).map_err(|error| unwritable(&owner, error))?;
        Ok(Fence { owner, run })
    }
}

/// Deletes all that is in a `folder` of pieces.
pub(super) fn clear(folder: &Location) -> Result<(), Cause> {
    let cleared = folder.list().and_then(|listed| folder.delete(listed.iter().map(|(name, _)| &**name)));
    cleared.map_err(|error| unwritable(folder, error))
}

/// A run's hold on a sink's output.
#[derive(Clone)]
pub(super) struct Fence {
    owner: Location,
    run: Vec<u8>,
}

impl Fence {
    /// Work for a checkpoint, which fails if a later run has taken the output over.
    pub fn check(&self) -> AsyncPhase {
        let Self { owner, run } = self.clone();
        Box::new(move || match owner.get().map_err(|error| unwritable(&owner, error))? {
            Some((found, _)) if found == run => Ok(()),
            // A restart would take the output back, and the two runs would go on replacing each other.
            _ => Err(permanent(format!("a later run of this job has taken over its output, or {owner} was deleted"))),
        })
    }
}
