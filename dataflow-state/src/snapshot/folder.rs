//! The folder that `--checkpoint-dir` names. `local` and `bucket` each have the steps by which a checkpoint is published.

use std::path::{Path, PathBuf};

use dataflow_core::Cause;
use dataflow_core::bucket::Location;

use super::bucket::BucketFolder;
use super::local::LocalFolder;
use super::manifest::{Manifest, SubtaskState};

/// A job's checkpoints.
pub struct Folder(Kind);

enum Kind {
    Local(LocalFolder),
    Bucket(Box<BucketFolder>),
}

/// The checkpoint to start from.
pub struct Newest {
    /// With the bytes of all its parts.
    pub manifest: Manifest,
    /// Whether the job ended with it, and its sinks have published everything.
    pub is_final: bool,
}

/// Calls the method of the same name on either kind.
macro_rules! on_either {
    ($folder:ident.$method:ident($($argument:expr),*)) => {
        match &$folder.0 {
            Kind::Local(folder) => folder.$method($($argument),*),
            Kind::Bucket(folder) => folder.$method($($argument),*),
        }
    };
}

impl Folder {
    /// Makes the folder if need be, and keeps other runs from publishing in it.
    pub fn lock(path: &Path, run_id: String) -> Result<Self, Cause> {
        Ok(Self(match Location::parse(path)? {
            Some(url) => Kind::Bucket(BucketFolder::take_over(url, run_id)?.into()),
            None => Kind::Local(LocalFolder::lock(path, run_id)?),
        }))
    }

    /// The folder that process 0 has locked.
    pub fn shared(path: &Path, run_id: String) -> Result<Self, Cause> {
        Ok(Self(match Location::parse(path)? {
            Some(url) => Kind::Bucket(BucketFolder::shared(url, run_id).into()),
            None => Kind::Local(LocalFolder::shared(path, run_id)),
        }))
    }

    /// A folder that is only to be read. It need not exist, and a job may be using it.
    pub fn unlocked(path: &Path) -> Result<Self, Cause> {
        Self::shared(path, String::new())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        on_either!(self.path())
    }

    /// Where a published checkpoint is.
    pub fn published(&self, number: u64) -> PathBuf {
        on_either!(self.published(number))
    }

    /// Whether no checkpoint has been published here.
    pub fn is_unused(&self) -> Result<bool, Cause> {
        on_either!(self.is_unused())
    }

    /// Reads and verifies the newest checkpoint, if there is any.
    pub fn read(&self) -> Result<Option<Newest>, Cause> {
        on_either!(self.read())
    }

    /// Reads the checkpoint that process 0 has found.
    pub fn read_shared(&self, number: u64) -> Result<Manifest, Cause> {
        on_either!(self.read_shared(number))
    }

    /// Writes the parts of one process durably, and notes in each where it lies. `earlier` is the checkpoint before.
    pub fn write_state(
        &self,
        number: u64,
        earlier: Option<u64>,
        process: usize,
        states: &mut [SubtaskState],
    ) -> Result<(), Cause> {
        match &self.0 {
            Kind::Local(folder) => folder.write_state(number, earlier, process, states),
            Kind::Bucket(folder) => folder.write_state(number, process, states),
        }
    }

    /// Makes sure that what another process has written is here for all to resume from.
    pub fn check_shared(&self, number: u64, process: usize) -> Result<(), Cause> {
        on_either!(self.check_shared(number, process))
    }

    /// Makes a checkpoint count, once all its state is written.
    pub fn publish(&self, manifest: &Manifest) -> Result<(), Cause> {
        on_either!(self.publish(manifest))
    }

    /// Notes that checkpoint `number` is the one to resume from. This must come before any sink commits it.
    pub fn note_latest(&self, number: u64, is_final: bool) -> Result<(), Cause> {
        match &self.0 {
            Kind::Local(folder) => folder.note_latest(number, is_final),
            Kind::Bucket(folder) => folder.note_finished(is_final),
        }
    }

    /// Deletes all but the newest `kept`.
    pub fn prune(&self, kept: usize) -> Result<(), Cause> {
        on_either!(self.prune(kept))
    }

    /// In a bucket, a job cannot go back to an older checkpoint, and pruning also sweeps.
    fn local(&self) -> Option<&LocalFolder> {
        if let Kind::Local(folder) = &self.0 { Some(folder) } else { None }
    }

    /// Removes what a killed run left unpublished.
    pub fn sweep(&self) -> Result<(), Cause> {
        self.local().map_or(Ok(()), LocalFolder::sweep)
    }

    /// Whether the user has deleted `latest`, which is how a job goes back to an older checkpoint.
    pub fn has_gone_back(&self) -> bool {
        self.local().is_some_and(LocalFolder::has_gone_back)
    }

    /// Notes that no checkpoint may have this number again, or a lower one.
    pub fn note_highest(&self, number: u64) -> Result<(), Cause> {
        self.local().map_or(Ok(()), |folder| folder.note_highest(number))
    }

    /// The number for the checkpoint that follows checkpoint `resumed`, which is above any that was ever published
    /// here.
    pub fn next_number(&self, resumed: u64) -> Result<u64, Cause> {
        self.local().map_or(Ok(resumed + 1), |folder| folder.next_number(resumed))
    }
}
