//! The folder of a rolling sink, in a bucket. `staging` has the steps by which it writes exactly once.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location};

use super::folder::{PartFolder, SUCCESS};
use super::object::PartialObject;
use super::parts::SavedPart;
use super::staging::{Fence, Piece, Staging};
use super::unpublished::Unpublished;
use crate::failure::unwritable;
use crate::offload::{WAITING_THREADS, in_parallel};

/// Where the pieces are. Readers of a folder skip names that start with `_`.
const STAGING: &str = "_partial";

#[derive(Debug)]
pub(super) struct BucketFolder {
    folder: Location,
    /// `Some` whenever the job takes checkpoints.
    staging: Option<Staging>,
}

impl BucketFolder {
    /// There is a `tag` if the job takes checkpoints.
    pub fn new(folder: Location, tag: Option<&str>) -> Result<Self, Cause> {
        Ok(Self { staging: tag.map(|tag| Staging::open(folder.join(STAGING), tag)).transpose()?, folder })
    }

    fn staging(&self) -> Result<&Staging, Cause> {
        Ok(self.staging.as_ref().ok_or("the job takes no checkpoints")?)
    }

    /// The part `name`, which goes on after `pieces`.
    fn unpublished(&self, name: &str, pieces: Vec<Piece>) -> Unpublished {
        Unpublished::Object(PartialObject::new(self.folder.join(name), Condition::Absent, self.staging.clone(), pieces))
    }

    fn publish_part(&self, SavedPart { name, output }: &SavedPart, is_restored: bool) -> Result<(), Cause> {
        let (staging, destination) = (self.staging()?, self.folder.join(name));
        if is_restored && (!staging.had(output) || self.has(name)?) {
            return staging.remove(output.pieces.iter().map(|piece| &*piece.name));
        }
        staging.publish(None, &output.pieces, &destination, &Condition::Absent)
    }
}

impl PartFolder for BucketFolder {
    fn path(&self) -> PathBuf {
        self.folder.path()
    }

    fn create(&self) -> Result<(), Cause> {
        self.folder.join(STAGING).check_writable().map_err(|error| unwritable(&self.folder, error))
    }

    fn fence(&self) -> Result<Option<Fence>, Cause> {
        self.staging.as_ref().map(Staging::fence).transpose()
    }

    fn has(&self, name: &str) -> Result<bool, Cause> {
        let part = self.folder.join(name);
        part.head().map(|found| found.is_some()).map_err(|error| unwritable(&part, error))
    }

    fn begin(&self, name: &str) -> Result<Option<Unpublished>, Cause> {
        Ok(Some(self.unpublished(name, Vec::new())))
    }

    fn reopen(&self, SavedPart { name, output }: &SavedPart) -> Result<Unpublished, Cause> {
        Ok(self.unpublished(name, output.pieces.clone()))
    }

    fn copy(&self, part: &SavedPart, name: &str) -> Result<Option<Unpublished>, Cause> {
        let copy =
            PartialObject::copy_of(&part.output.pieces, self.folder.join(name), Condition::Absent, self.staging()?);
        Ok(Some(Unpublished::Object(copy?)))
    }

    fn stored(&self, SavedPart { name, output }: &SavedPart) -> Result<Option<File>, Cause> {
        self.staging()?.download(&output.pieces).map(Some).map_err(|error| unwritable(self.folder.join(name), error))
    }

    fn is_published(&self, SavedPart { name, output }: &SavedPart, is_superseded: bool) -> Result<bool, Cause> {
        let (staging, destination) = (self.staging()?, self.folder.join(name));
        // A consumer may have taken a published part away, so it need not be under its final name either.
        if !staging.had(output) && (output.is_complete || is_superseded) {
            return Ok(true);
        }
        if !output.is_complete && self.has(name)? {
            return Ok(true);
        }
        staging.check(output, &destination).map(|()| false)
    }

    fn strays(&self, tags: &BTreeSet<String>, saved: &[&SavedPart]) -> Result<Vec<PathBuf>, Cause> {
        let strays = self.staging()?.strays(tags, saved.iter().flat_map(|part| &part.output.pieces));
        Ok(strays.into_iter().map(PathBuf::from).collect())
    }

    fn remove(&self, strays: &[PathBuf]) -> Result<(), Cause> {
        self.staging()?.remove(strays.iter().filter_map(|stray| stray.to_str()))
    }

    fn publish(&self, parts: &[SavedPart], are_restored: bool) -> Result<(), Cause> {
        in_parallel(parts.iter(), WAITING_THREADS, |part| self.publish_part(part, are_restored)).into_iter().collect()
    }

    fn mark(&self, folder: &str) -> Result<(), Cause> {
        let marker = self.folder.join(folder).join(SUCCESS);
        marker.put(Vec::new(), &Condition::None).map(drop).map_err(|error| unwritable(&marker, error))
    }
}
