//! Records on their way into one file.

use std::io::{self, Write};
use std::mem;
use std::path::{Path, PathBuf};

use crossbeam_channel::Receiver;
use dataflow_core::Cause;
use dataflow_core::connector::Chunk;

use super::format::{FormatState, WriteFormat};
use super::unpublished::Unpublished;
use crate::compression::{Compressing, Compressor, Extent};
use crate::failure::{cannot, unwritable};
use crate::offload::Offload;

/// A buffer is handed to the writing thread once it has this many bytes. One wide record can make it far larger.
const BUFFER_BYTES: usize = 128 * 1024;

/// The worker waits while the writing thread is this far behind, in buffers or in bytes.
const BUFFERS_AHEAD: usize = 16;
const BYTES_AHEAD: usize = BUFFERS_AHEAD * BUFFER_BYTES;

pub(super) struct Output<F> {
    format: F,
    buffer: Vec<u8>,
    /// Compresses and writes. A single file has only one worker, which would otherwise hold the job back.
    thread: Offload<Command, Extent>,
    /// The buffers that the thread has written, still filled.
    written: Receiver<Vec<u8>>,
    /// The bytes in the buffers that have not come back through `written`.
    bytes_ahead: usize,
    /// The thread's answers to `Command::Flush`.
    flushed: Receiver<Extent>,
    path: PathBuf,
    records: u64,
    /// How many bytes the thread has been handed.
    handed: u64,
}

enum Command {
    Write(Vec<u8>),
    Flush,
}

impl<F> Output<F> {
    /// Begins an empty partial file, in a job that takes no checkpoints.
    pub fn create<T>(format: F, partial: &Unpublished, compression: Compressing) -> Result<Self, Cause>
    where
        F: WriteFormat<T>,
    {
        Self::new(format, compression.compress(partial.appender(), Extent::default()), partial.path(), 0)
    }

    /// Adds to a file that already has so many `records`. A file with none must be empty. Errors name `path`.
    pub fn new<T>(
        mut format: F,
        mut file: Compressor<impl Write + Send + 'static>,
        path: &Path,
        records: u64,
    ) -> Result<Self, Cause>
    where
        F: WriteFormat<T>,
    {
        let mut buffer = Vec::new();
        if records == 0 {
            format.begin(&mut buffer).map_err(|cause| cannot(format!("write {}", path.display()), cause))?;
        }
        let (give_back, written) = crossbeam_channel::unbounded();
        let (answer, flushed) = crossbeam_channel::unbounded();
        let thread = Offload::new(BUFFERS_AHEAD, move |commands| {
            for command in commands {
                match command {
                    Command::Write(buffer) => {
                        file.write_all(&buffer)?;
                        give_back.send(buffer).ok();
                    }
                    Command::Flush => _ = answer.send(file.flush()?),
                }
            }
            file.finish()
        });
        let thread = thread.map_err(|error| unwritable(path.display(), error))?;
        let path = path.to_owned();
        Ok(Self { format, buffer, thread, written, bytes_ahead: 0, flushed, path, records, handed: 0 })
    }

    pub fn records(&self) -> u64 {
        self.records
    }

    /// How many bytes this run has added, before compression.
    #[inline]
    pub fn size<T>(&mut self) -> u64
    where
        F: WriteFormat<T>,
    {
        self.format.size().unwrap_or(self.handed + self.buffer.len() as u64)
    }

    #[inline]
    pub fn write<T>(&mut self, record: &T) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        self.records += 1;
        self.format.encode(record, &mut self.buffer).map_err(|cause| self.unencodable(cause))?;
        self.flush_if_full()
    }

    pub fn write_encoded(&mut self, bytes: &[u8], records: usize) -> Result<(), Cause> {
        self.records += records as u64;
        self.buffer.extend_from_slice(bytes);
        self.flush_if_full()
    }

    pub fn format(&self) -> &F {
        &self.format
    }

    pub fn write_chunk<T>(&mut self, chunk: &mut dyn Chunk, records: usize) -> Result<(), Cause>
    where
        F: WriteFormat<T>,
    {
        self.records += records as u64;
        self.format.write_chunk(chunk, &mut self.buffer).map_err(|cause| self.unencodable(cause))?;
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

    fn unwritable(&self, error: io::Error) -> Cause {
        unwritable(self.path.display(), error)
    }

    /// Hands the buffer to the writing thread, and reports any error that the thread has met.
    pub fn flush(&mut self) -> Result<(), Cause> {
        if self.buffer.is_empty() {
            return self.thread.check().map_err(|error| self.unwritable(error));
        }
        let spare = self.spare_buffer();
        self.bytes_ahead += self.buffer.len();
        self.handed += self.buffer.len() as u64;
        let full = mem::replace(&mut self.buffer, spare);
        self.thread.send(Command::Write(full)).map_err(|error| self.unwritable(error))
    }

    /// An empty buffer. Waits for the writing thread while that is too far behind, unless it has failed.
    fn spare_buffer(&mut self) -> Vec<u8> {
        loop {
            let written =
                if self.bytes_ahead > BYTES_AHEAD { self.written.recv().ok() } else { self.written.try_recv().ok() };
            let Some(mut buffer) = written else { return Vec::new() };
            self.bytes_ahead -= buffer.len();
            if self.bytes_ahead <= BYTES_AHEAD {
                // A buffer that once held a wide record does not keep that size among narrow ones.
                buffer.shrink_to(2 * buffer.len().max(BYTES_AHEAD));
                buffer.clear();
                return buffer;
            }
        }
    }

    /// What the format would need to go on in another run. `flush_and_wait` must follow.
    pub fn save_format<T>(&mut self) -> Result<FormatState, Cause>
    where
        F: WriteFormat<T>,
    {
        self.format.save(&mut self.buffer).map_err(|cause| self.unencodable(cause))
    }

    /// Waits until the operating system has every byte so far.
    pub fn flush_and_wait(&mut self) -> Result<Extent, Cause> {
        self.flush()?;
        let sent = self.thread.send(Command::Flush);
        // Only a thread that has failed gives no answer.
        let flushed = sent.and_then(|()| self.flushed.recv().or_else(|_| self.thread.finish()));
        flushed.map_err(|error| self.unwritable(error))
    }

    /// Writes the file's ending, and waits until the operating system has it.
    pub fn finish<T>(mut self) -> Result<Extent, Cause>
    where
        F: WriteFormat<T>,
    {
        self.format.finish(&mut self.buffer).map_err(|cause| self.unencodable(cause))?;
        self.flush()?;
        self.thread.finish().map_err(|error| self.unwritable(error))
    }
}
