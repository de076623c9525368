//! Records on their way into one file.

use std::fs::File;
use std::mem;
use std::path::{Path, PathBuf};

use crossbeam_channel::Receiver;
use dataflow_runtime::Cause;

use super::partial::unwritable;
use crate::compression::Compression;
use crate::format::Encode;
use crate::offload::Offload;

const BUFFER_BYTES: usize = 128 * 1024;
const BUFFERS_AHEAD: usize = 16;

pub(super) struct Output<E> {
    encoder: E,
    buffer: Vec<u8>,
    /// Compresses and writes, since a single file's one worker is what holds a job back.
    spool: Offload<Vec<u8>, File>,
    emptied: Receiver<Vec<u8>>,
    path: PathBuf,
    records: u64,
}

impl<E> Output<E> {
    pub fn new(encoder: E, file: File, compression: Compression, path: &Path) -> Result<Self, Cause> {
        let (written, emptied) = crossbeam_channel::unbounded();
        let spool = Offload::<Vec<u8>, File>::new(BUFFERS_AHEAD, move |buffers| {
            let mut file = compression.compress(file)?;
            for mut buffer in buffers {
                file.write_all(&buffer)?;
                buffer.clear();
                written.send(buffer).ok();
            }
            file.finish()
        });
        let spool = spool.map_err(|error| unwritable(path, error))?;
        Ok(Self { encoder, buffer: Vec::new(), spool, emptied, path: path.to_owned(), records: 0 })
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    #[inline]
    pub fn write<T>(&mut self, record: &T) -> Result<(), Cause>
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
        let sent = if self.buffer.is_empty() {
            self.spool.check()
        } else {
            self.spool.send(mem::replace(&mut self.buffer, self.emptied.try_recv().unwrap_or_default()))
        };
        sent.map_err(|error| unwritable(&self.path, error))
    }

    /// Completes the file and waits until it is on the disk. It stays locked until the result is dropped.
    pub fn close<T>(mut self) -> Result<File, Cause>
    where
        E: Encode<T>,
    {
        self.encoder.finish(&mut self.buffer).map_err(|cause| self.unencodable(cause))?;
        self.flush()?;
        let synced = self.spool.finish().and_then(|file| {
            if file.metadata()?.is_file() {
                file.sync_all()?;
            }
            Ok(file)
        });
        synced.map_err(|error| unwritable(&self.path, error))
    }
}
