//! Knows a file through its renames, and notices when it changes.

use std::fs::Metadata;
use std::path::Path;
use std::time::{Duration, SystemTime};

use dataflow_core::bucket::Object;
use serde::{Deserialize, Serialize};

/// Tells a file from any other, whatever its name. The time of birth guards against an inode that is used again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    #[cfg(unix)]
    inode: (u64, u64),
    #[cfg(not(unix))]
    path: std::path::PathBuf,
    born: Option<SystemTime>,
    /// The URL and the version of an object in a bucket, which has none of the above.
    object: Option<Box<str>>,
}

impl Identity {
    #[cfg(unix)]
    pub fn of(_: &Path, metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self { inode: (metadata.dev(), metadata.ino()), born: metadata.created().ok(), object: None }
    }

    #[cfg(not(unix))]
    pub fn of(path: &Path, metadata: &Metadata) -> Self {
        Self { path: path.to_owned(), born: metadata.created().ok(), object: None }
    }

    pub fn of_object(object: &Object) -> Self {
        Self { object: Some(format!("{} {}", object.location, object.version.tag()).into()), ..Self::default() }
    }

    /// The part that a checkpoint can save. A reboot may give the device another number.
    #[cfg(unix)]
    pub fn birth(&self) -> Option<Birth> {
        Some(Birth { inode: self.inode.1, nanos: nanos_of(self.born?)? })
    }

    #[cfg(not(unix))]
    pub fn birth(&self) -> Option<Birth> {
        None
    }
}

/// Tells a file from others on its own file system, through renames and restarts. It is part of the checkpoint format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Birth {
    pub inode: u64,
    pub nanos: u64,
}

/// A file's length and time of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub len: u64,
    pub modified: Option<SystemTime>,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { len: metadata.len(), modified: metadata.modified().ok() }
    }
}

/// A time as checkpoints save it: in nanoseconds since the epoch.
pub(crate) fn nanos_of(time: SystemTime) -> Option<u64> {
    time.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_nanos().try_into().ok()
}

pub(crate) fn time_of(nanos: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)
}
