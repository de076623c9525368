//! What a listing tells of a file, or of an object in a bucket.

use std::fs;
use std::io::{self, ErrorKind};
use std::time::SystemTime;

use dataflow_core::bucket::Object;

#[derive(Clone)]
pub(super) enum Metadata {
    File(fs::Metadata),
    Object(Object),
}

impl Metadata {
    pub fn len(&self) -> u64 {
        match self {
            Self::File(metadata) => metadata.len(),
            Self::Object(object) => object.len,
        }
    }

    /// Whether it has an end and can be read again, unlike a pipe or a device.
    pub fn is_file(&self) -> bool {
        self.of_file().map_or(true, fs::Metadata::is_file)
    }

    pub fn created(&self) -> io::Result<SystemTime> {
        self.of_file()?.created()
    }

    pub fn modified(&self) -> io::Result<SystemTime> {
        self.of_file()?.modified()
    }

    pub fn object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    /// What a checkpoint knows an object by.
    pub fn version(&self) -> Option<String> {
        self.object().map(|object| object.version.tag().to_owned())
    }

    fn of_file(&self) -> io::Result<&fs::Metadata> {
        if let Self::File(metadata) = self { Ok(metadata) } else { Err(ErrorKind::Unsupported.into()) }
    }
}
