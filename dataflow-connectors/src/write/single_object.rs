//! How the sink of a single file opens and resumes, if its path is a URL.

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location};
use dataflow_core::error::permanent;

use super::format::WriteFormat;
use super::object::{PartialObject, Route};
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
    /// Whether an earlier run has published the saved file, and has ended its upload or begun to delete its pieces.
    pub is_published: bool,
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
        // An upload belongs to a key, so it is not looked for under a new job's other URL.
        let staged = saved.filter(|saved| staging.as_ref().is_some_and(|staging| staging.had(saved)));
        let has_lost_upload = staged.map_or(Ok(false), |saved| saved.has_lost_upload(&destination))?;
        let unwritable = |error| unwritable(&destination, error);
        let is_published = match saved {
            Some(SavedOutput { is_complete: true, object: Some(object), .. })
                if staged.is_none() || has_lost_upload =>
            {
                object.progress.is_finished_at(&destination).map_err(unwritable)?
            }
            _ => false,
        };
        let replaced = destination.head().map_err(unwritable)?;
        let replaced_len = replaced.as_ref().map(|replaced| replaced.len);
        let condition = replaced.map_or(Condition::Absent, |replaced| Condition::Is(replaced.version));
        Ok(Self { destination, condition, replaced_len, has_lost_upload, is_published, staging })
    }

    /// Whether all of a saved file is there, unpublished.
    pub fn has(&self, saved: &SavedOutput) -> bool {
        !self.has_lost_upload && self.staging.as_ref().is_some_and(|staging| staging.had(saved))
    }

    /// For a new job that finds no pieces of `saved`: refuses to replace an object that the earlier job may have made of
    /// them.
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
        let Some(staging) = self.staging.as_ref().filter(|_| !self.is_published) else { return Ok(()) };
        self.check_whole(saved, staging)?;
        saved.restore_from_pieces(&mut format, staging, &self.destination.path())
    }

    fn check_whole(&self, saved: &SavedOutput, staging: &Staging) -> Result<(), Cause> {
        if self.has_lost_upload {
            let otherwise = "do the same if a job from its savepoint has completed it";
            return Err(saved.lost_upload(&self.destination, otherwise));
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
        if self.is_published {
            return Ok(None);
        }
        let route = Route { destination, condition, staging: self.staging.clone(), reads_back };
        let Some((saved, staging)) = saved.filter(|saved| !saved.is_empty()).zip(self.staging.as_ref()) else {
            return Ok(Some(PartialObject::new(route)));
        };
        self.check_whole(saved, staging)?;
        match &saved.object {
            None => Ok(Some(PartialObject::new(route))),
            Some(object) if is_inherited => PartialObject::inherit(route, object).map(Some),
            Some(object) => PartialObject::resume(route, object).map(Some),
        }
    }
}
