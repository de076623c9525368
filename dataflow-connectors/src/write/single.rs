//! All records in one file.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use dataflow_core::bucket::Location;
use dataflow_core::connector::{AddToChunk, Chunk};
use dataflow_core::{Cause, Checkpoint, Draft, Ending, Sink, Span, Subtask, Writer, mins};

use super::RollingSink;
use super::format::{EncodeFn, WriteFormat};
use super::output::Output;
use super::partial::{Leftovers, PartialFile, sync_folder_of};
use super::single_object::SingleObject;
use super::staged::{SavedOutput, Staged};
use super::staging::{Fence, Staging};
use super::unpublished::Unpublished;
use crate::closed_pipe::StopOnClose;
use crate::compression::{Compression, Extent};
use crate::failure::{cannot, unwritable};
use crate::lock;
use crate::paths::{folder_of, is_descriptor};

/// Writes one file in format `F`, in the input's order.
///
/// It is written as `PATH.partial` and renamed when the job has succeeded, so a job that fails or is stopped leaves what
/// was at `PATH` as it was. A name that ends in `.gz` or `.zst` is compressed. A pipe or a device is written directly,
/// and the job stops quietly if the pipe is closed.
///
/// A job that resumes from a checkpoint goes on with the partial file, which then has each record exactly once.
#[derive(Debug)]
pub struct FileSink<F> {
    path: PathBuf,
    format: F,
    /// `Some` whenever the job takes checkpoints.
    job_id: Option<String>,
    /// `Some` once it is open, if it writes to a bucket and the job takes checkpoints.
    staging: Option<Staging>,
    /// Where to go on from, if an earlier run of the job had this sink.
    saved: Option<SavedOutput>,
    /// Whether the job has gone back from a later checkpoint, after which the file may have been published.
    is_superseded: bool,
    /// Whether `saved` is another job's.
    is_inherited: bool,
    /// What `open` has opened, until the writer takes it.
    opened: Mutex<Option<Destination>>,
    complete: CompleteFile,
    is_direct: bool,
    leftovers: Leftovers,
}

#[derive(Debug)]
enum Destination {
    /// A pipe or a device.
    Direct(File),
    Partial(Unpublished),
    /// An earlier run gave the file its final name, and was cut short just after.
    Published,
}

/// Where the writer leaves its file once that is complete. The sink publishes it when the whole job has succeeded.
type CompleteFile = Arc<Mutex<Option<Unpublished>>>;

/// Writes the records to a file, in any [`WriteFormat`].
pub fn write_file<F>(path: impl AsRef<Path>, format: F) -> FileSink<F> {
    FileSink {
        path: path.as_ref().to_owned(),
        format,
        job_id: None,
        staging: None,
        saved: None,
        is_superseded: false,
        is_inherited: false,
        opened: Mutex::default(),
        complete: CompleteFile::default(),
        is_direct: false,
        leftovers: Leftovers::default(),
    }
}

impl<F> FileSink<F> {
    pub(crate) fn format_mut(&mut self) -> &mut F {
        &mut self.format
    }

    /// Makes the path a folder of finished parts, for a stream that does not end. Each subtask publishes a part
    /// `interval` after the part's first record.
    pub fn rolling(self, interval: impl Into<Span>) -> RollingSink<F> {
        RollingSink::new(self.path, self.format, interval.into())
    }

    /// Makes the path a folder of folders, such as `date=2024-05-01/shop=7`. See [`RollingSink::partition_by`]. Parts
    /// are published every 15 minutes and at the end, unless [`rolling`](RollingSink::rolling) says otherwise.
    pub fn partition_by<P>(self, partition: P) -> RollingSink<F, P> {
        self.rolling(mins(15)).partition_by(partition)
    }

    /// The file to replace. None for a pipe or a device.
    fn destination(&self) -> io::Result<Option<PathBuf>> {
        if is_descriptor(&self.path) || fs::metadata(&self.path).is_ok_and(|metadata| !metadata.is_file()) {
            return Ok(None);
        }
        Ok(Some(if self.path.is_symlink() { self.path.canonicalize()? } else { self.path.clone() }))
    }

    fn open_file(&self) -> Result<Destination, Cause> {
        let unwritable = |error| unwritable(self.path.display(), error);
        let Some(destination) = self.destination().map_err(unwritable)? else {
            return File::options().append(true).open(&self.path).map(Destination::Direct).map_err(unwritable);
        };
        let folder = folder_of(&destination);
        if self.saved.is_none() && folder.try_exists().is_ok_and(|exists| !exists) {
            let cause = io::Error::new(io::ErrorKind::NotFound, format!("there is no folder `{}`", folder.display()));
            return Err(cannot(format!("write {}", self.path.display()), cause));
        }
        let opened = match &self.saved {
            None => PartialFile::create(destination, &self.leftovers),
            Some(saved) if saved.is_complete && saved.is_published_at(&destination) => {
                return Ok(Destination::Published);
            }
            Some(saved) if self.is_superseded && saved.is_published_at(&destination) => File::open(&destination)
                .and_then(|published| PartialFile::copy_of(published, saved.len(), destination, &self.leftovers)),
            Some(_) if self.is_inherited => PartialFile::take_over(destination, &self.leftovers),
            Some(saved) => {
                saved.check(&PartialFile::path_for(&destination))?;
                PartialFile::reopen(destination, saved.len(), &self.leftovers)
            }
        };
        opened.map(|file| Destination::Partial(Unpublished::File(file))).map_err(unwritable)
    }

    /// None unless the path is a URL.
    fn find_object(&self) -> Result<Option<SingleObject>, Cause> {
        Location::parse(&self.path)?
            .map(|object| SingleObject::find(object, self.job_id.as_deref(), self.saved.as_ref()))
            .transpose()
    }

    /// Refuses a `saved` file that cannot be resumed. Another job's may be missing, and the answer is then false.
    fn check_saved<T>(&self, saved: &SavedOutput, destination: &Path) -> Result<bool, Cause>
    where
        F: WriteFormat<T>,
    {
        if let Some(object) = self.find_object()? {
            let is_there = object.is_published || (saved.records > 0 && object.has(saved));
            return if self.is_inherited && !is_there {
                object.check_replaceable(saved).map(|()| false)
            } else {
                object.check(saved, self.format.clone()).map(|()| true)
            };
        }
        let partial = PartialFile::path_for(destination);
        if (saved.is_complete || self.is_superseded) && saved.is_published_at(destination) {
            saved.check_format(destination, self.format.clone())?;
        } else if self.is_inherited && !(saved.records > 0 && saved.is_at(&partial).unwrap_or(false)) {
            return Ok(false);
        } else {
            saved.check(&partial)?;
            saved.check_format(&partial, self.format.clone())?;
        }
        Ok(true)
    }
}

impl<T, F: WriteFormat<T>> Sink<T> for FileSink<F> {
    type Writer = FileWriter<F>;
    const PARALLEL: bool = false;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.job_id = Some(checkpoint.job_id().to_owned());
        self.saved = checkpoint.values().next().transpose()?;
        (self.is_superseded, self.is_inherited) = (checkpoint.is_superseded(), checkpoint.is_inherited());
        Ok(())
    }

    fn check_resume(&mut self) -> Result<Option<String>, Cause> {
        let destination = self.destination().map_err(|error| unwritable(self.path.display(), error))?;
        let (Some(destination), Some(saved)) = (destination, &self.saved) else { return Ok(None) };
        let (records, path) = (saved.records, self.path.display());
        if !self.check_saved(saved, &destination)? {
            // A new job may write to a new place.
            self.saved = None;
            return Ok(Some(format!(
                "begins `{path}` anew, without the {records} records from before the savepoint, as the earlier job's file \
                 is not there; it repeats any that the earlier job went on to write"
            )));
        }
        Ok(Some(format!("keeps the first {records} records of the earlier job's `{path}`, and writes the rest anew")))
    }

    fn open(&mut self) -> Result<(), Cause> {
        let opened = match self.find_object()? {
            Some(object) => {
                self.staging.clone_from(&object.staging);
                let partial = object.open(self.saved.as_ref(), self.is_inherited, F::READS_BACK)?;
                partial.map_or(Destination::Published, |object| Destination::Partial(Unpublished::Object(object)))
            }
            None => self.open_file()?,
        };
        self.is_direct = matches!(opened, Destination::Direct(_));
        self.opened = Mutex::new(Some(opened));
        Ok(())
    }

    fn writer(&self, subtask: &Subtask) -> Result<FileWriter<F>, Cause> {
        let (mut format, threads) = (self.format.clone(), subtask.busy_cores());
        format.use_threads(threads);
        let compression = Compression::of(&self.path).on_threads(threads);
        let saved = self.saved.clone().unwrap_or_default();
        let (output, partial, state) = match lock(&self.opened).take().ok_or("the file was not opened")? {
            Destination::Direct(file) => {
                let compressor = compression.compress(StopOnClose::new(file, subtask), Extent::default());
                (Some(Output::new(format, compressor, &self.path, 0)?), None, SinkState::Unsaved)
            }
            Destination::Partial(partial) if self.job_id.is_some() => {
                let (staged, output) = Staged::open(&partial, compression, format, saved)?;
                (output, Some(partial), SinkState::Staged(staged))
            }
            Destination::Partial(partial) => {
                (Some(Output::create(format, &partial, compression)?), Some(partial), SinkState::Unsaved)
            }
            Destination::Published => (None, None, SinkState::Published(saved)),
        };
        let fence = self.staging.as_ref().map(Staging::fence).transpose()?;
        Ok(FileWriter { output, partial, state, fence, complete: Arc::clone(&self.complete), unpublished: 0 })
    }

    fn publish(&self) -> Result<(), Cause> {
        if let Some(partial) = lock(&self.complete).take() {
            partial.publish()?;
        }
        if let Some(staging) = &self.staging {
            return staging.clear();
        }
        // The job is about to be marked as finished, after which nothing would rename the file again.
        if self.job_id.is_some() {
            let synced = self.destination().and_then(|path| path.map_or(Ok(()), |path| sync_folder_of(&path)));
            synced.map_err(|error| unwritable(self.path.display(), error))?;
        }
        Ok(())
    }

    fn needs_whole_input(&self) -> bool {
        !self.is_direct
    }

    fn output_path(&self) -> Option<PathBuf> {
        Some(self.path.clone())
    }

    fn leftovers(&self) -> Option<String> {
        self.leftovers.describe()
    }
}

pub struct FileWriter<F> {
    /// None once the file is complete. Declared before `partial`, so that the last write has ended when the lock is
    /// released.
    output: Option<Output<F>>,
    /// None for a pipe or a device, and once the sink has the file.
    partial: Option<Unpublished>,
    state: SinkState,
    fence: Option<Fence>,
    complete: CompleteFile,
    /// How many records the partial file holds, once it is complete.
    unpublished: u64,
}

/// What a writer puts into checkpoints.
enum SinkState {
    /// It writes to a pipe or a device, or the job takes no checkpoints.
    Unsaved,
    Staged(Staged),
    /// An earlier run published the file.
    Published(SavedOutput),
}

impl<F> FileWriter<F> {
    #[inline]
    fn output(&mut self) -> Result<&mut Output<F>, &'static str> {
        self.output.as_mut().ok_or("the file was completed by an earlier run, and can take no more records")
    }
}

impl<T, F: WriteFormat<T>> Writer<T> for FileWriter<F> {
    const ONLY_LOOKS: bool = true;
    const ENCODE: Option<EncodeFn<T>> = F::ENCODE_STATELESS;
    const ADD_TO_CHUNK: Option<AddToChunk<T>> = F::ADD_TO_CHUNK;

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

    fn new_chunk(&self) -> Option<Box<dyn Chunk>> {
        self.output.as_ref()?.format().new_chunk()
    }

    fn write_chunk(&mut self, chunk: &mut dyn Chunk, records: usize) -> Result<(), Cause> {
        self.output()?.write_chunk(chunk, records)
    }

    fn flush(&mut self) -> Result<(), Cause> {
        self.output.as_mut().map_or(Ok(()), Output::flush)
    }

    fn unpublished(&self) -> u64 {
        self.output.as_ref().map_or(self.unpublished, Output::records)
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        if let Some(fence) = &self.fence {
            draft.before_publishing(fence.check());
        }
        match &mut self.state {
            // Nothing can be taken back from a pipe, but nothing may be lost on the way to it.
            SinkState::Unsaved => self.output.as_mut().map_or(Ok(()), |output| output.flush_and_wait().map(drop)),
            SinkState::Staged(staged) => {
                self.output.as_mut().map_or(Ok(()), |output| staged.mark(output))?;
                let (saved, sync) = staged.prepare();
                draft.before_publishing(sync);
                draft.put(&saved)
            }
            SinkState::Published(saved) => draft.put(saved),
        }
    }

    fn finish(&mut self, ending: Ending) -> Result<(), Cause> {
        if self.partial.is_some() {
            self.unpublished = self.output.as_ref().map_or(0, Output::records);
        }
        match &mut self.state {
            // A later run goes on with the file, so it gets no ending.
            SinkState::Staged(_) if ending == Ending::Stopped => {}
            SinkState::Staged(staged) => self.output.take().map_or(Ok(()), |output| staged.complete(output))?,
            SinkState::Unsaved | SinkState::Published(_) => {
                self.output.take().map(Output::finish).transpose()?;
                self.partial.as_ref().map_or(Ok(()), Unpublished::sync)?;
            }
        }
        if ending == Ending::Finished {
            *lock(&self.complete) = self.partial.take();
        }
        Ok(())
    }
}
