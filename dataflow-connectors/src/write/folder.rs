//! What a rolling sink asks of its folder. Parts are named by their paths below it, such as `shop=7/part-...csv`.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs::File;
use std::path::PathBuf;

use dataflow_core::Cause;

use super::parts::SavedPart;
use super::staging::Fence;
use super::unpublished::Unpublished;

/// The file by which Hadoop, Spark and their schedulers know that a folder is complete.
pub(super) const SUCCESS: &str = "_SUCCESS";

pub(super) trait PartFolder: Debug + Send + Sync {
    fn path(&self) -> PathBuf;

    /// Makes the folder if need be. Nothing before this changes anything.
    fn create(&self) -> Result<(), Cause>;

    /// Replaces any earlier run of the job, where no lock does that.
    fn fence(&self) -> Result<Option<Fence>, Cause> {
        Ok(None)
    }

    /// Whether a published part has this name.
    fn has(&self, name: &str) -> Result<bool, Cause>;

    /// None if the name is taken.
    fn begin(&self, name: &str) -> Result<Option<Unpublished>, Cause>;

    /// Goes on with a part that was open at a checkpoint.
    fn reopen(&self, part: &SavedPart) -> Result<Unpublished, Cause>;

    /// Begins the part `name` with what a checkpoint counts of another job's. None if that job has just published it.
    fn copy(&self, part: &SavedPart, name: &str) -> Result<Option<Unpublished>, Cause>;

    /// A file that starts with the bytes of an unpublished part, if it has any.
    fn stored(&self, part: &SavedPart) -> Result<Option<File>, Cause>;

    /// Whether a part of the restored checkpoint has been published. One that has not must have all its records.
    fn is_published(&self, part: &SavedPart, is_superseded: bool) -> Result<bool, Cause>;

    /// The unpublished files that have one of the `tags`, and belong to none of the `saved` parts.
    fn strays(&self, tags: &BTreeSet<String>, saved: &[&SavedPart]) -> Result<Vec<PathBuf>, Cause>;

    fn remove(&self, strays: &[PathBuf]) -> Result<(), Cause>;

    /// Gives complete parts their final names. If they are restored, an earlier run may have done that.
    fn publish(&self, parts: &[SavedPart], are_restored: bool) -> Result<(), Cause>;

    /// Notes that the parts in `folder` are all published.
    fn mark(&self, folder: &str) -> Result<(), Cause>;
}
