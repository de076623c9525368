//! All records in one file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_core::{Cause, Checkpoint, Draft, Ending, Sink, Span, Subtask, Writer};

use super::RollingSink;
use super::output::Output;
use super::partial::{Leftovers, Partial, sync_folder_of, unwritable};
use super::stage::{SavedOutput, Stage};
use crate::compression::Compression;
use crate::format::{Alone, Encode};
use crate::lock;

/// Writes one file in format `E`, in the input's order.
///
/// It is written as `PATH.partial` and renamed when the job has succeeded, so a job that fails or is stopped leaves what
/// was at `PATH` as it was. A name that ends in `.gz` or `.zst` is compressed. A pipe or a device is written directly.
///
/// A job that resumes from a checkpoint goes on with the partial file, which then has each record exactly once.
#[derive(Debug)]
pub struct FileSink<E> {
    path: PathBuf,
    encoder: E,
    /// Where to go on from, if the job takes checkpoints.
    saved: Option<SavedOutput>,
    /// From `open` until the writer takes it.
    opened: Mutex<Option<Opened>>,
    whole: Whole,
    is_direct: bool,
    leftovers: Leftovers,
}

#[derive(Debug)]
enum Opened {
    /// A pipe or a device.
    Direct(File),
    Partial(Partial, File),
    /// An earlier run gave the file its final name, and was cut short just after.
    Published,
}

/// A complete file that waits for the rest of the job, held open to keep its lock.
type Whole = Arc<Mutex<Option<(Partial, File)>>>;

impl<E> FileSink<E> {
    pub(crate) fn new(path: &Path, encoder: E) -> Self {
        Self {
            path: path.to_owned(),
            encoder,
            saved: None,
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

    /// The file to replace. None for a pipe or a device.
    fn destination(&self) -> io::Result<Option<PathBuf>> {
        // The names of a process's descriptors lead to whatever the shell opened, which is not ours to replace.
        let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| self.path.starts_with(name));
        if is_descriptor || fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(None);
        }
        Ok(Some(if self.path.is_symlink() { self.path.canonicalize()? } else { self.path.clone() }))
    }

    fn open_file(&self) -> Result<Opened, Cause> {
        let unwritable = |error| unwritable(&self.path, error);
        let Some(destination) = self.destination().map_err(unwritable)? else {
            return File::options().append(true).open(&self.path).map(Opened::Direct).map_err(unwritable);
        };
        let opened = match &self.saved {
            None => Partial::create(destination, &self.leftovers),
            Some(saved) => {
                let partial = Partial::path_for(&destination);
                if saved.is_complete && !partial.exists() && saved.is_at(&destination).unwrap_or(false) {
                    return Ok(Opened::Published);
                }
                saved.check(&partial)?;
                Partial::keep(destination, &self.leftovers)
            }
        };
        opened.map(|(partial, file)| Opened::Partial(partial, file)).map_err(unwritable)
    }
}

impl<T, E: Encode<T>> Sink<T> for FileSink<E> {
    type Writer = FileWriter<E>;
    const PARALLEL: bool = false;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.saved = Some(checkpoint.values().next().transpose()?.unwrap_or_default());
        Ok(())
    }

    fn open(&mut self) -> Result<(), Cause> {
        let opened = self.open_file()?;
        self.is_direct = matches!(opened, Opened::Direct(_));
        self.opened = Mutex::new(Some(opened));
        Ok(())
    }

    fn writer(&self, _: &Subtask) -> Result<FileWriter<E>, Cause> {
        let (encoder, compression) = (self.encoder.clone(), Compression::of(&self.path));
        let (output, target) = match (lock(&self.opened).take().ok_or("the file was not opened")?, self.saved.clone()) {
            (Opened::Direct(file), _) => (Some(Output::new(encoder, file, compression, &self.path)?), Target::Direct),
            (Opened::Partial(partial, file), None) => {
                (Some(Output::new(encoder, file, compression, partial.path())?), Target::Partial(Some(partial)))
            }
            (Opened::Partial(partial, file), Some(saved)) => {
                let locked = file.try_clone().map_err(|error| unwritable(partial.path(), error))?;
                let (stage, output) = Stage::open(file, partial.path(), compression, encoder, saved)?;
                (output, Target::Staged(stage, Some((partial, locked))))
            }
            (Opened::Published, saved) => (None, Target::Published(saved.unwrap_or_default())),
        };
        Ok(FileWriter { output, target, whole: Arc::clone(&self.whole), unpublished: 0 })
    }

    fn publish(&self) -> Result<(), Cause> {
        if let Some((partial, file)) = lock(&self.whole).take() {
            if self.saved.is_some() {
                partial.copy_permissions(&file).map_err(|error| unwritable(partial.path(), error))?;
            }
            partial.publish()?;
        }
        // The job is about to be marked as finished, after which nothing would rename the file again.
        if self.saved.is_some() {
            let synced = self.destination().and_then(|path| path.map_or(Ok(()), |path| sync_folder_of(&path)));
            synced.map_err(|error| unwritable(&self.path, error))?;
        }
        Ok(())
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
    target: Target,
    whole: Whole,
    /// What the partial file holds, once finished.
    unpublished: u64,
}

/// A partial file is handed to the sink once it is whole.
enum Target {
    Direct,
    Partial(Option<Partial>),
    Staged(Stage, Option<(Partial, File)>),
    Published(SavedOutput),
}

impl<E> FileWriter<E> {
    #[inline]
    fn output(&mut self) -> Result<&mut Output<E>, &'static str> {
        self.output.as_mut().ok_or("the file was completed by an earlier run, and can take no more records")
    }
}

impl<T, E: Encode<T>> Writer<T> for FileWriter<E> {
    const ONLY_LOOKS: bool = true;
    const ENCODE: Option<Alone<T>> = E::ALONE;

    fn write(&mut self, record: T) -> Result<(), Cause> {
        self.look(&record)
    }

    #[inline]
    fn look(&mut self, record: &T) -> Result<(), Cause> {
        self.output()?.write(record)
    }

    fn write_encoded(&mut self, bytes: &[u8], records: usize) -> Result<(), Cause> {
        self.output()?.write_encoded(bytes, records)
    }

    fn flush(&mut self) -> Result<(), Cause> {
        self.output.as_mut().map_or(Ok(()), Output::flush)
    }

    fn unpublished(&self) -> u64 {
        self.output.as_ref().map_or(self.unpublished, Output::records)
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        match &mut self.target {
            // Nothing can be taken back from a pipe, but nothing may be lost on the way to it.
            Target::Direct | Target::Partial(_) => self.output.as_mut().map_or(Ok(()), |it| it.settle().map(drop)),
            Target::Staged(stage, _) => {
                self.output.as_mut().map_or(Ok(()), |output| stage.mark(output))?;
                let saved = stage.prepare(draft);
                draft.put(&saved)
            }
            Target::Published(saved) => draft.put(saved),
        }
    }

    fn finish(&mut self, ending: Ending) -> Result<(), Cause> {
        self.unpublished = self.output.as_ref().map_or(0, Output::records);
        let whole = match &mut self.target {
            // A later run goes on with the file, so it gets no ending.
            Target::Staged(..) if ending == Ending::Stopped => None,
            Target::Staged(stage, partial) => {
                self.output.take().map_or(Ok(()), |output| stage.complete(output))?;
                partial.take()
            }
            Target::Partial(partial) => partial.take().zip(self.output.take().map(Output::close).transpose()?),
            Target::Direct | Target::Published(_) => {
                self.unpublished = 0;
                self.output.take().map(Output::close).transpose().map(|_| None)?
            }
        };
        if ending == Ending::Finished {
            *lock(&self.whole) = whole;
        }
        Ok(())
    }
}
