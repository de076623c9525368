//! Records on their way into one file.

use std::fs::File;
use std::mem;
use std::path::{Path, PathBuf};

use crossbeam_channel::Receiver;
use dataflow_core::Cause;

use super::partial::unwritable;
use crate::compression::{Compression, Extent};
use crate::format::{Carried, Encode};
use crate::offload::Offload;

const BUFFER_BYTES: usize = 128 * 1024;
const BUFFERS_AHEAD: usize = 16;

pub(super) struct Output<E> {
    encoder: E,
    buffer: Vec<u8>,
    /// Compresses and writes, since a single file's one worker is what holds a job back.
    spool: Offload<Order, (File, Extent)>,
    emptied: Receiver<Vec<u8>>,
    settled: Receiver<Extent>,
    path: PathBuf,
    records: u64,
}

enum Order {
    Write(Vec<u8>),
    Settle,
}

impl<E> Output<E> {
    pub fn new(encoder: E, file: File, compression: Compression, path: &Path) -> Result<Self, Cause> {
        Self::after(0, Extent::default(), encoder, file, compression, path)
    }

    /// Adds to a file that has `records` in `extent`.
    pub fn after(
        records: u64,
        extent: Extent,
        encoder: E,
        file: File,
        compression: Compression,
        path: &Path,
    ) -> Result<Self, Cause> {
        let (written, emptied) = crossbeam_channel::unbounded();
        let (reply, settled) = crossbeam_channel::unbounded();
        let spool = Offload::new(BUFFERS_AHEAD, move |orders| {
            let mut file = compression.compress(file, extent);
            for order in orders {
                match order {
                    Order::Write(mut buffer) => {
                        file.write_all(&buffer)?;
                        buffer.clear();
                        written.send(buffer).ok();
                    }
                    Order::Settle => _ = reply.send(file.settle()?),
                }
            }
            file.finish()
        });
        let spool = spool.map_err(|error| unwritable(path, error))?;
        Ok(Self { encoder, buffer: Vec::new(), spool, emptied, settled, path: path.to_owned(), records })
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
        self.flush_if_full()
    }

    pub fn write_encoded(&mut self, bytes: &[u8], records: usize) -> Result<(), Cause> {
        self.records += records as u64;
        self.buffer.extend_from_slice(bytes);
        self.flush_if_full()
    }

    #[inline]
    fn flush_if_full(&mut self) -> Result<(), Cause> {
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
            self.spool.send(Order::Write(mem::replace(&mut self.buffer, self.emptied.try_recv().unwrap_or_default())))
        };
        sent.map_err(|error| unwritable(&self.path, error))
    }

    /// What its encoder would need to go on in another run. `settle` must follow.
    pub fn carry<T>(&mut self) -> Result<Carried, Cause>
    where
        E: Encode<T>,
    {
        self.encoder.carry(&mut self.buffer).map_err(|cause| self.unencodable(cause))
    }

    /// Waits until the system has every byte so far.
    pub fn settle(&mut self) -> Result<Extent, Cause> {
        self.flush()?;
        let sent = self.spool.send(Order::Settle);
        // Only a spool that has failed gives no answer.
        let settled = sent.and_then(|()| self.settled.recv().or_else(|_| self.spool.finish().map(|ended| ended.1)));
        settled.map_err(|error| unwritable(&self.path, error))
    }

    /// Completes the file. It stays locked until the result is dropped.
    pub fn end<T>(mut self) -> Result<(File, Extent), Cause>
    where
        E: Encode<T>,
    {
        self.encoder.finish(&mut self.buffer).map_err(|cause| self.unencodable(cause))?;
        self.flush()?;
        self.spool.finish().map_err(|error| unwritable(&self.path, error))
    }

    /// As `end`, and waits until the file is on the disk.
    pub fn close<T>(self) -> Result<File, Cause>
    where
        E: Encode<T>,
    {
        let path = self.path.clone();
        let (file, _) = self.end()?;
        let synced = file.metadata().and_then(|metadata| if metadata.is_file() { file.sync_all() } else { Ok(()) });
        synced.map(|()| file).map_err(|error| unwritable(&path, error))
    }
}
