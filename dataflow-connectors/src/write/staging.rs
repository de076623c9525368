//! What a sink has written to a bucket and not yet published.
//!
//! An object cannot grow or be renamed, and nothing can be locked. So in a job that takes checkpoints:
//!
//! 1. What a file gains between two checkpoints becomes a *piece*: an object `TAG/RUN-N` in a hidden folder. `RUN` is drawn
//!    anew for each run, so no run can change what another has written.
//! 2. A checkpoint lists the file's pieces, and counts only once they are stored.
//! 3. After the checkpoint that says the file is complete, its pieces are joined into the final object by a conditional
//!    write. They are then deleted. Whichever run does this writes the same bytes to the same key.
//! 4. A run that resumes goes on with the listed pieces. Any others with its tag are strays.
//! 5. Each run writes its `RUN` to `TAG/owner`, and no checkpoint counts unless that is still there. So a run that has been
//!    replaced fails before it can publish anything new, even if it has a checkpoint folder of its own.
//!
//! Those steps upload each byte twice and download it once. A single file in a format that never reads it back avoids that:
//!
//! 6. The run that begins the file sends it to its final key as one multipart upload. A checkpoint lists the parts so far,
//!    and only the bytes that follow them become pieces.
//! 7. A run that resumes writes pieces alone, as the run that it has replaced may still send a part under any later number.
//!    It adds its pieces to the upload only in step 3. The store refuses to complete an upload in which a part has been
//!    replaced, and the pieces are then still there for another try.
//!
//! A rolling sink cannot do this. Its consumer may take a published file away, and the next run could then not tell an
//! upload that was completed from one that has expired.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Download, Location, Object, ReadAhead, SentParts, Upload, Version};
use dataflow_core::connector::AsyncPhase;
use dataflow_core::error::permanent;
use serde::{Deserialize, Serialize};

use super::staged::SavedOutput;
use crate::failure::unwritable;
use crate::paths::temporary_file;
use crate::random::unique_id;

const OWNER: &str = "owner";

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
    pieces_begun: Arc<AtomicU64>,
    /// The names and lengths of the objects that were there at the start.
    found: Arc<HashMap<String, u64>>,
}

impl Staging {
    /// Changes nothing.
    pub fn open(folder: Location, tag: &str) -> Result<Self, Cause> {
        let listed = folder.list().map_err(|error| unwritable(&folder, error))?;
        let found = Arc::new(listed.into_iter().map(|(name, object)| (name, object.len)).collect());
        let run = unique_id()[..12].to_owned();
        Ok(Self { folder, tag: tag.to_owned(), run, pieces_begun: Arc::default(), found })
    }

    /// A new piece and its name.
    pub fn begin_piece(&self) -> (String, Upload) {
        let name = format!("{}/{}-{}", self.tag, self.run, self.pieces_begun.fetch_add(1, Relaxed));
        let upload = Upload::new(self.folder.join(&name));
        (name, upload)
    }

    /// Whether all the pieces of a saved file were here at the start.
    pub fn had(&self, saved: &SavedOutput) -> bool {
        let found = saved.pieces.iter().filter(|piece| self.found.get(&piece.name) == Some(&piece.len));
        found.map(|piece| piece.len).sum::<u64>() + saved.sent.as_ref().map_or(0, |sent| sent.len) == saved.len()
    }

    /// Refuses unless all the pieces of a saved file were here at the start.
    pub fn check(&self, saved: &SavedOutput, destination: &Location) -> Result<(), Cause> {
        if self.had(saved) {
            return Ok(());
        }
        Err(saved.lost(&destination.path(), &format!("a piece of it is gone from {}", self.folder)))
    }

    pub fn copy(&self, pieces: &[Piece], to: &mut impl Write) -> io::Result<()> {
        pieces.iter().try_for_each(|Piece { name, len }| {
            let object = Object { location: self.folder.join(name), len: *len, version: Version::default() };
            io::copy(&mut Download::new(object, 0, ReadAhead::FAR), to).map(drop)
        })
    }

    /// The pieces as one local file, for a format that must look at what it has written.
    pub fn download(&self, pieces: &[Piece]) -> io::Result<File> {
        let mut file = temporary_file()?;
        self.copy(pieces, &mut file).map(|()| file)
    }

    /// Joins the pieces into the final object, after any parts that have been `sent`. Then deletes the pieces.
    pub fn publish(
        &self,
        sent: Option<SentParts>,
        pieces: &[Piece],
        destination: &Location,
        condition: &Condition,
    ) -> Result<(), Cause> {
        let mut upload = Upload::after(destination.clone(), sent);
        let joined = self.copy(pieces, &mut upload).and_then(|()| upload.finish(condition));
        joined.map_err(|error| unwritable(destination, error))?;
        self.remove(pieces.iter().map(|piece| &*piece.name))
    }

    /// The pieces that were here at the start, have one of the `tags`, and are not `kept`.
    pub fn strays<'a>(&self, tags: &BTreeSet<String>, kept: impl Iterator<Item = &'a Piece>) -> Vec<String> {
        let kept: BTreeSet<&str> = kept.map(|piece| &*piece.name).collect();
        let is_own = |name: &str| name.split_once('/').is_some_and(|(tag, rest)| tags.contains(tag) && rest != OWNER);
        self.found.keys().filter(|name| is_own(name) && !kept.contains(name.as_str())).cloned().collect()
    }

    pub fn remove<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<(), Cause> {
        self.folder.delete(names).map_err(|error| unwritable(&self.folder, error))
    }

    /// Deletes all that has this sink's tag, once it will write no more.
    pub fn clear(&self) -> Result<(), Cause> {
        let own = self.folder.join(&self.tag);
        let cleared = own.list().and_then(|listed| own.delete(listed.iter().map(|(name, _)| &**name)));
        cleared.map_err(|error| unwritable(&own, error))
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

/// A run's claim to a sink's output.
#[derive(Clone)]
pub(super) struct Fence {
    owner: Location,
    run: Vec<u8>,
}

impl Fence {
    /// Work for a checkpoint, which fails if a later run has made its own claim.
    pub fn check(&self) -> AsyncPhase {
        let Self { owner, run } = self.clone();
        Box::new(move || match owner.get().map_err(|error| unwritable(&owner, error))? {
            Some((found, _)) if found == run => Ok(()),
            // A restart would take the output back, and the two runs would go on replacing each other.
            _ => Err(permanent(format!("a later run of this job has taken over its output, or {owner} was deleted"))),
        })
    }
}
