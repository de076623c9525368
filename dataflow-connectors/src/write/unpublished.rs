//! A file that is being written, in a file system or in a bucket.

use std::io::Write;
use std::path::Path;

use dataflow_core::Cause;

use super::object::PartialObject;
use super::partial::PartialFile;
use super::write_behind::WriteBehind;

#[derive(Debug)]
pub(super) enum Unpublished {
    File(PartialFile),
    Object(PartialObject),
}

impl Unpublished {
    /// What errors call it.
    pub fn path(&self) -> &Path {
        match self {
            Self::File(file) => file.path(),
            Self::Object(object) => object.path(),
        }
    }

    /// Adds to its end, from any thread.
    pub fn appender(&self) -> Box<dyn Write + Send> {
        match self {
            Self::File(file) => Box::new(WriteBehind::new(file.share())),
            Self::Object(object) => Box::new(object.clone()),
        }
    }

    /// Waits until a file is on the disk.
    pub fn sync(&self) -> Result<(), Cause> {
        if let Self::File(file) = self { file.sync() } else { Ok(()) }
    }

    pub fn publish(self) -> Result<(), Cause> {
        match self {
            Self::File(file) => file.publish(),
            Self::Object(object) => object.publish(),
        }
    }
}
