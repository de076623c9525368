//! The folder of a rolling sink, in a bucket. `staging` has the steps by which it writes exactly once.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;

use dataflow_core::Cause;
use dataflow_core::bucket::{Condition, Location};
use dataflow_core::error::permanent;

use super::folder::{PartFolder, SUCCESS};
use super::object::{PartialObject, Route, SavedObject};
use super::parts::SavedPart;
use super::staging::{Fence, Staging, clear};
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
    /// As in [`WriteFormat::READS_BACK`](super::WriteFormat::READS_BACK).
    reads_back: bool,
}

impl BucketFolder {
    /// There is a `tag` if the job takes checkpoints.
    pub fn new(folder: Location, tag: Option<&str>, reads_back: bool) -> Result<Self, Cause> {
        Ok(Self { staging: tag.map(|tag| Staging::open(folder.join(STAGING), tag)).transpose()?, folder, reads_back })
    }

    fn staging(&self) -> Result<&Staging, Cause> {
        Ok(self.staging.as_ref().ok_or("the job takes no checkpoints")?)
    }

    fn route(&self, name: &str) -> Route {
        let (destination, staging) = (self.folder.join(name), self.staging.clone());
        Route { destination, condition: Condition::Absent, staging, reads_back: self.reads_back }
    }

    fn publish_part(&self, part: &SavedPart, is_restored: bool) -> Result<(), Cause> {
        let (staging, object) = (self.staging()?, object_of(part)?);
        if !is_restored || (staging.had(&part.output) && !self.has(&part.name)?) {
            PartialObject::resume(self.route(&part.name), object)?.publish()?;
        }
        clear(&staging.folder_of(object))
    }
}

fn object_of(SavedPart { name, output }: &SavedPart) -> Result<&SavedObject, Cause> {
    output.object.as_ref().ok_or_else(|| output.lost(name.as_ref(), "it was begun in a local folder"))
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
        Ok(Some(Unpublished::Object(PartialObject::new(self.route(name)))))
    }

    fn reopen(&self, part: &SavedPart) -> Result<Unpublished, Cause> {
        PartialObject::resume(self.route(&part.name), object_of(part)?).map(Unpublished::Object)
    }

    fn copy(&self, part: &SavedPart, name: &str) -> Result<Option<Unpublished>, Cause> {
        Ok(Some(Unpublished::Object(PartialObject::inherit(self.route(name), object_of(part)?)?)))
    }

    fn stored(&self, SavedPart { name, output }: &SavedPart) -> Result<Option<File>, Cause> {
        let file = self.staging()?.download(output.object.as_ref().filter(|_| self.reads_back));
        file.map(Some).map_err(|error| unwritable(self.folder.join(name), error))
    }

    fn is_published(&self, SavedPart { name, output }: &SavedPart, is_superseded: bool) -> Result<bool, Cause> {
        let (staging, destination) = (self.staging()?, self.folder.join(name));
        let may_be_published = output.is_complete || is_superseded;
        // A consumer may have taken a published part away, so it need not be under its final name either.
        if !staging.had(output) && may_be_published {
            return Ok(true);
        }
        // In this order, a part that another run publishes just now does not seem to be lost.
        let has_lost_upload = output.has_lost_upload(&destination)?;
        if self.has(name)? {
            // A new job that starts from an older checkpoint completes the upload with fewer records.
            if let Some(object) = output.object.as_ref().filter(|_| output.has_sent_parts() && !is_superseded)
                && !object.progress.is_finished_at(&destination).map_err(|error| unwritable(&destination, error))?
            {
                let records = output.records;
                return Err(permanent(format!(
                    "cannot resume writing {destination}: another job has published it, and may have left out some of \
                     its {records} records; go on with that job, or start over with an empty checkpoint folder"
                )));
            }
            return Ok(true);
        }
        staging.check(output, &destination)?;
        match &output.object {
            Some(object) if has_lost_upload && may_be_published => {
                let folder = staging.folder_of(object);
                let otherwise = format!("if it was published and a consumer has taken it, delete {folder}/ and resume");
                Err(output.lost_upload(&destination, &otherwise))
            }
            _ if has_lost_upload => Err(output.lost_upload(&destination, "no run of this job has published it")),
            _ => Ok(false),
        }
    }

    fn strays(&self, tags: &BTreeSet<String>, saved: &[&SavedPart]) -> Result<Vec<PathBuf>, Cause> {
        let strays = self.staging()?.strays(tags, saved.iter().filter_map(|part| part.output.object.as_ref()));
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
