//! All records in one file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_runtime::{Cause, Ending, Sink, Span, Subtask, Writer};

use super::RollingSink;
use super::output::Output;
use super::partial::{Leftovers, Partial, unwritable};
use crate::compression::Compression;
use crate::format::Encode;
use crate::lock;

/// Writes one file in format `E`, in the input's order.
///
/// It is written as `PATH.partial` and renamed when the job has succeeded, so a job that fails or is stopped leaves what
/// was at `PATH` as it was. A name that ends in `.gz` or `.zst` is compressed. A pipe or a device is written directly.
#[derive(Debug)]
pub struct FileSink<E> {
    path: PathBuf,
    encoder: E,
    /// From `open` until the writer takes it.
    opened: Mutex<Option<(Option<Partial>, File)>>,
    whole: Whole,
    is_direct: bool,
    leftovers: Leftovers,
}

/// A complete file that waits for the rest of the job, held open to keep its lock.
type Whole = Arc<Mutex<Option<(Partial, File)>>>;

impl<E> FileSink<E> {
    pub(crate) fn new(path: &Path, encoder: E) -> Self {
        Self {
            path: path.to_owned(),
            encoder,
            opened: Mutex::default(),
            whole: Whole::default(),
            is_direct: false,
            leftovers: Leftovers::default(),
        }
    }

    pub(crate) fn encoder_mut(&mut self) -> &mut E {
        &mut self.encoder
    }

    /// Makes the path a folder of finished parts, for a stream that does not end. Each subtask publishes a part
    /// `interval` after the part's first record.
    pub fn rolling(self, interval: impl Into<Span>) -> RollingSink<E> {
        RollingSink::new(self.path, self.encoder, interval.into())
    }

    fn create(&self) -> io::Result<(Option<Partial>, File)> {
        // The names of a process's descriptors lead to whatever the shell opened, which is not ours to replace.
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| self.path.starts_with(name));
        if is_descriptor || fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file()) {
            return Ok((None, File::options().append(true).open(&self.path)?));
        }
        let destination = if self.path.is_symlink() { self.path.canonicalize()? } else { self.path.clone() };
        let (partial, file) = Partial::create(destination, &self.leftovers)?;
        Ok((Some(partial), file))
    }
}

impl<T, E: Encode<T>> Sink<T> for FileSink<E> {
    type Writer = FileWriter<E>;
    const PARALLEL: bool = false;

    fn open(&mut self) -> Result<(), Cause> {
        let opened = self.create().map_err(|error| unwritable(&self.path, error))?;
        self.is_direct = opened.0.is_none();
        self.opened = Mutex::new(Some(opened));
        Ok(())
    }

    fn writer(&self, _: &Subtask) -> Result<FileWriter<E>, Cause> {
        let (partial, file) = lock(&self.opened).take().ok_or("the file was not opened")?;
        let path = partial.as_ref().map_or(self.path.as_path(), Partial::path);
        let output = Output::new(self.encoder.clone(), file, Compression::of(&self.path), path)?;
        Ok(FileWriter { output: Some(output), partial, whole: Arc::clone(&self.whole), unpublished: 0 })
    }

    fn publish(&self) -> Result<(), Cause> {
        lock(&self.whole).take().map_or(Ok(()), |(partial, _locked)| partial.publish())
    }

    fn needs_whole_input(&self) -> bool {
        !self.is_direct
    }

    fn leftovers(&self) -> Option<String> {
        self.leftovers.describe()
    }
}

pub struct FileWriter<E> {
    /// None once finished.
    output: Option<Output<E>>,
    /// None for a pipe or a device.
    partial: Option<Partial>,
    whole: Whole,
    /// What the partial file holds, once finished.
    unpublished: u64,
}

impl<T, E: Encode<T>> Writer<T> for FileWriter<E> {
    const ONLY_LOOKS: bool = true;

    fn write(&mut self, record: T) -> Result<(), Cause> {
        self.look(&record)
    }

    #[inline]
    fn look(&mut self, record: &T) -> Result<(), Cause> {
        self.output.as_mut().ok_or("the file is finished")?.write(record)
    }

    fn flush(&mut self) -> Result<(), Cause> {
        self.output.as_mut().map_or(Ok(()), Output::flush)
    }

    fn unpublished(&self) -> u64 {
        self.output.as_ref().map_or(self.unpublished, Output::records)
    }

    fn finish(&mut self, ending: Ending) -> Result<(), Cause> {
        let Some(output) = self.output.take() else { return Ok(()) };
        self.unpublished = output.records();
        let file = output.close()?;
        match (self.partial.take(), ending) {
            (Some(_), Ending::Stopped) => {}
            (Some(partial), Ending::Finished) => *lock(&self.whole) = Some((partial, file)),
            (None, _) => self.unpublished = 0,
        }
        Ok(())
    }
}
