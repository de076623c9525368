//! Records on their way into one file.

use std::fs::File;
use std::path::{Path, PathBuf};

use dataflow_runtime::Cause;

use super::partial::unwritable;
use crate::compression::Compressor;
use crate::format::Encode;

const BUFFER_BYTES: usize = 128 * 1024;

pub(super) struct Output<E> {
    encoder: E,
    buffer: Vec<u8>,
    file: Compressor,
    path: PathBuf,
    records: u64,
}

impl<E> Output<E> {
    pub fn new(encoder: E, file: Compressor, path: &Path) -> Self {
        Self { encoder, buffer: Vec::new(), file, path: path.to_owned(), records: 0 }
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    #[inline]
    pub fn write<T>(&mut self, record: T) -> Result<(), Cause>
    where
        E: Encode<T>,
    {
        self.records += 1;
        self.encoder.encode(record, &mut self.buffer).map_err(|cause| self.unencodable(cause))?;
        if self.buffer.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    #[cold]
    fn unencodable(&self, cause: Cause) -> Cause {
        format!("cannot write record {} of {}: {cause}", self.records, self.path.display()).into()
    }

    pub fn flush(&mut self) -> Result<(), Cause> {
        self.file.write_all(&self.buffer).map_err(|error| unwritable(&self.path, error))?;
        self.buffer.clear();
        Ok(())
    }

    /// Completes the file and waits until it is on the disk. It stays locked until the result is dropped.
    pub fn close<T>(mut self) -> Result<File, Cause>
    where
        E: Encode<T>,
    {
        self.encoder.finish(&mut self.buffer).map_err(|cause| self.unencodable(cause))?;
        self.flush()?;
        let synced = self.file.finish().and_then(|file| {
            if file.metadata()?.is_file() {
                file.sync_all()?;
            }
            Ok(file)
        });
        synced.map_err(|error| unwritable(&self.path, error))
    }
}
