//! How the sink of a single file opens and resumes, if its path is a URL.

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location};
use dataflow_core::error::permanent;

use super::format::WriteFormat;
use super::object::PartialObject;
use super::staged::SavedOutput;
use super::staging::Staging;
use crate::failure::unwritable;
use crate::paths::PARTIAL;

#[derive(Debug)]
pub(super) struct SingleObject {
    destination: Location,
    /// The object that the job is to replace. If another has taken its place by the end, the job fails.
    condition: Condition,
    replaced_len: Option<u64>,
    /// Whether the saved file counts on an upload that has since been completed or aborted.
    has_lost_upload: bool,
    /// `Some` whenever the job takes checkpoints.
    pub staging: Option<Staging>,
}

impl SingleObject {
    /// Changes no object. There is a `job_id` if the job takes checkpoints.
    pub fn find(destination: Location, job_id: Option<&str>, saved: Option<&SavedOutput>) -> Result<Self, Cause> {
        let Some((folder, name)) = destination.split() else {
            return Err(format!("cannot write {destination}: it is a whole bucket; add the name of an object").into());
        };
        let staging = job_id.map(|id| Staging::open(folder.join(&format!("_{name}.{PARTIAL}")), id)).transpose()?;
        // The parts belong to a key, so they are not looked for under a new job's other URL.
        let sent =
            saved.filter(|saved| staging.as_ref().is_some_and(|it| it.had(saved))).and_then(|it| it.sent.as_ref());
        let has_lost_upload = !sent
            .map_or(Ok(true), |sent| sent.are_at(&destination))
            .map_err(|error| unwritable(&destination, error))?;
        let replaced = destination.head().map_err(|error| unwritable(&destination, error))?;
        let replaced_len = replaced.as_ref().map(|replaced| replaced.len);
        let condition = replaced.map_or(Condition::Absent, |replaced| Condition::Is(replaced.version));
        Ok(Self { destination, condition, replaced_len, has_lost_upload, staging })
    }

    /// Whether all of a saved file is there, unpublished.
    pub fn has(&self, saved: &SavedOutput) -> bool {
        !self.has_lost_upload && self.staging.as_ref().is_some_and(|staging| staging.had(saved))
    }

    /// Whether an earlier run has published the object, and has ended its upload or begun to delete its pieces.
    pub fn is_published(&self, saved: &SavedOutput) -> bool {
        saved.is_complete && !self.has(saved) && self.replaced_len == Some(saved.len())
    }

    /// For a new job that finds no pieces of `saved`: refuses to replace an object that the earlier job may have joined
    /// them into. A checkpoint has no checksum of an object, so its first bytes cannot be verified and kept.
    pub fn check_replaceable(&self, saved: &SavedOutput) -> Result<(), Cause> {
        if saved.records == 0 || self.replaced_len.is_none_or(|len| len < saved.len()) {
            return Ok(());
        }
        Err(permanent(format!(
            "cannot write {}: the object there may be the earlier job's finished output, and this job would replace it \
             without the {} records from before the savepoint; write to another URL, or move that object away",
            self.destination, saved.records
        )))
    }

    /// Refuses unless `format` can go on from `saved`.
    pub fn check<T>(&self, saved: &SavedOutput, mut format: impl WriteFormat<T>) -> Result<(), Cause> {
        let Some(staging) = self.staging.as_ref().filter(|_| !self.is_published(saved)) else { return Ok(()) };
        self.check_whole(saved, staging)?;
        saved.restore_from_pieces(&mut format, staging, &self.destination.path())
    }

    fn check_whole(&self, saved: &SavedOutput, staging: &Staging) -> Result<(), Cause> {
        if self.has_lost_upload {
            return Err(permanent(format!(
                "cannot resume writing {}: its multipart upload is gone, and the checkpoint counts on its {} records; a \
                 lifecycle rule may have aborted it, or a job from its savepoint may have completed it, so start over with \
                 an empty checkpoint folder",
                self.destination, saved.records
            )));
        }
        staging.check(saved, &self.destination)
    }

    /// None if the object has been published. `reads_back` is as in [`WriteFormat::READS_BACK`].
    pub fn open(
        &self,
        saved: Option<&SavedOutput>,
        is_inherited: bool,
        reads_back: bool,
    ) -> Result<Option<PartialObject>, Cause> {
        let (destination, condition) = (self.destination.clone(), self.condition.clone());
        destination.check_writable().map_err(|error| unwritable(&destination, error))?;
        if saved.is_some_and(|saved| self.is_published(saved)) {
            return Ok(None);
        }
        let Some((saved, staging)) = saved.filter(|saved| !saved.is_empty()).zip(self.staging.as_ref()) else {
            let is_direct = !reads_back && destination.keeps_parts();
            let object = PartialObject::new(destination, condition, self.staging.clone(), Vec::new());
            return Ok(Some(if is_direct { object.sent_directly() } else { object }));
        };
        self.check_whole(saved, staging)?;
        let object = if is_inherited {
            PartialObject::copy_of(&saved.pieces, destination, condition, staging)?
        } else {
            PartialObject::new(destination, condition, self.staging.clone(), saved.pieces.clone())
        };
        Ok(Some(object.after(saved.sent.clone())))
    }
}
