//! Scratch files, and jobs that break off after a given number of records.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use dataflow::prelude::*;
use dataflow::{Cause, Checkpoint, Draft, Replay, Subtask, Text, Writer};
use tempfile::TempDir;

use crate::common::{at, within_deadline};

pub struct Scratch(TempDir);

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl Scratch {
    /// In memory where the system has that, as the tests would spend most of their time waiting for syncs.
    pub fn new() -> Self {
        TempDir::new_in("/dev/shm").map_or_else(|_| Self::on_disk(), Self)
    }

    pub fn on_disk() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Compresses as the name asks.
    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut bytes = contents.as_ref().to_vec();
        if name.ends_with(".gz") {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            encoder.write_all(&bytes).unwrap();
            bytes = encoder.finish().unwrap();
        } else if name.ends_with(".zst") {
            bytes = zstd::encode_all(&bytes[..], 1).unwrap();
        }
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Small batches and queues, so that a source cannot run far past a [`Brake`]. Checkpoints come only on request.
    pub fn options(&self, parallelism: usize) -> Options {
        let options = at(parallelism).batch_size(16).queue_size(1);
        options.checkpoint_dir(self.join("checkpoints")).checkpoint_interval(hours(1))
    }
}

pub fn append(path: &Path, text: &str) {
    File::options().append(true).create(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
}

pub fn cut(path: &Path, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

/// In the order of their names, at any depth.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect();
    files.sort();
    files
}

pub fn copy_folder(from: &Path, to: &Path) {
    for file in files_in(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
}

pub fn is_partial(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "partial")
}

/// The lines of a file, decompressed by the libraries themselves. Of gzip, only the first member is read.
#[track_caller]
pub fn lines_in(path: &Path) -> Vec<String> {
    let file = File::open(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let mut reader: Box<dyn Read> = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => Box::new(flate2::read::GzDecoder::new(file)),
        Some("zst") => Box::new(zstd::Decoder::new(file).unwrap()),
        _ => Box::new(file),
    };
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    text.lines().map(str::to_owned).collect()
}

/// The lines of a rolling sink's published parts.
pub fn published(folder: &Path) -> Vec<String> {
    files_in(folder).iter().filter(|path| !is_partial(path)).flat_map(|path| lines_in(path)).collect()
}

/// Moves the published parts to another folder, as a consumer would.
pub fn take_parts(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for part in files_in(from).into_iter().filter(|path| !is_partial(path)) {
        let taken = to.join(part.file_name().unwrap());
        assert!(!taken.exists(), "{} was published twice", part.display());
        fs::rename(part, taken).unwrap();
    }
}

pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|n| format!("line {n}")).collect()
}

pub fn text_of(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

/// Shows the first difference, and not thousands of records.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::Debug>(what: &str, got: &[T], expected: &[T]) {
    if let Some(at) = (0..got.len().max(expected.len())).find(|&at| got.get(at) != expected.get(at)) {
        let (lens, records) = ((got.len(), expected.len()), (got.get(at), expected.get(at)));
        panic!("{what}: (got, expected) has lengths {lens:?}, and at {at} is {records:?}");
    }
}

#[track_caller]
pub fn assert_fails<T>(outcome: dataflow::Result<T>, phrases: &[&str]) {
    let Err(error) = outcome else { panic!("the job should have failed with {phrases:?}") };
    let told = error.to_string();
    assert!(phrases.iter().all(|phrase| told.contains(phrase)), "expected {phrases:?} in: {told}");
}

pub fn run(job: Job<'static>, options: Options) -> dataflow::Result<()> {
    within_deadline(|| job.run_with(options).map(drop))
}

const CRASH: &str = "the brake crashed the job";

/// A sink that keeps its records, and breaks the job off after so many.
pub struct Brake<T> {
    after: usize,
    crashes: bool,
    records: Arc<Mutex<Vec<T>>>,
    is_tripped: Arc<AtomicBool>,
}

impl<T> Clone for Brake<T> {
    fn clone(&self) -> Self {
        Self { records: Arc::clone(&self.records), is_tripped: Arc::clone(&self.is_tripped), ..*self }
    }
}

impl<T> Brake<T> {
    /// Stops the job, which takes a last checkpoint.
    pub fn stop(after: usize) -> Self {
        Self { after, crashes: false, records: Arc::default(), is_tripped: Arc::default() }
    }

    /// Asks for a checkpoint, and fails the job once that counts. Records may flow past it meanwhile.
    pub fn crash(after: usize) -> Self {
        Self { crashes: true, ..Self::stop(after) }
    }

    pub fn never() -> Self {
        Self::stop(usize::MAX)
    }

    pub fn is_tripped(&self) -> bool {
        self.is_tripped.load(Ordering::SeqCst)
    }

    /// The records, unless the job failed for another reason than this brake.
    pub fn judge(self, outcome: dataflow::Result<()>) -> dataflow::Result<Vec<T>> {
        match outcome {
            Err(error) if !(self.is_tripped() && (error.is_stopped() || error.to_string().contains(CRASH))) => {
                assert!(self.records.lock().unwrap().is_empty() || !error.to_string().contains("cannot resume"));
                Err(error)
            }
            _ => Ok(std::mem::take(&mut self.records.lock().unwrap())),
        }
    }
}

impl<T: Send> Sink<T> for Brake<T> {
    type Writer = BrakeWriter<T>;
    const PARALLEL: bool = false;

    fn writer(&self, subtask: &Subtask) -> Result<BrakeWriter<T>, Cause> {
        Ok(BrakeWriter { brake: self.clone(), subtask: subtask.clone(), awaits_checkpoint: false })
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        let is_due = checkpoint.values::<bool>().any(|value| value.unwrap());
        if is_due && self.crashes && self.is_tripped() { Err(CRASH.into()) } else { Ok(()) }
    }
}

pub struct BrakeWriter<T> {
    brake: Brake<T>,
    subtask: Subtask,
    awaits_checkpoint: bool,
}

impl<T> Writer<T> for BrakeWriter<T> {
    fn write(&mut self, record: T) -> Result<(), Cause> {
        let mut records = self.brake.records.lock().unwrap();
        records.push(record);
        if records.len() == self.brake.after {
            self.brake.is_tripped.store(true, Ordering::SeqCst);
            self.awaits_checkpoint = self.brake.crashes;
            if !self.brake.crashes {
                self.subtask.stop_job();
            }
        }
        // The sources must pause before they reach their end.
        if self.awaits_checkpoint {
            self.subtask.await_checkpoint()?;
        }
        Ok(())
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        self.awaits_checkpoint = false;
        draft.put(&self.brake.is_tripped())
    }
}

/// One run, which is stopped once it has read `after` lines.
pub fn some_lines(
    lines: impl Replay<Batch = Text> + 'static,
    after: usize,
    options: Options,
) -> dataflow::Result<Vec<String>> {
    let (brake, out) = twice(Brake::stop(after));
    brake
        .judge(run(dataflow! { #![checkpointed] let lines = lines -> map(|it| it.to_owned()); lines -> out; }, options))
}

/// One run of a source that follows or watches. It is drained at once, and so reads all that there is.
pub fn drained_lines(lines: impl Replay<Batch = Text> + 'static, options: Options) -> dataflow::Result<Vec<String>> {
    let (brake, out) = twice(Brake::never());
    let job = dataflow! { #![checkpointed] let lines = lines -> map(|it| it.to_owned()); lines -> out; };
    let job = job.spawn_with(options);
    job.drain();
    brake.judge(within_deadline(|| job.join().map(drop)))
}

/// One run, which is stopped once it has read `after` records.
pub fn some_records<T: Send + 'static>(
    records: impl Replay<Batch = Vec<T>> + 'static,
    after: usize,
    options: Options,
) -> dataflow::Result<Vec<T>> {
    let (brake, out) = twice(Brake::stop(after));
    brake.judge(run(dataflow! { #![checkpointed] let records = records; records -> out; }, options))
}

pub fn twice<T: Clone>(value: T) -> (T, T) {
    (value.clone(), value)
}

/// Calls `run` at changing parallelisms until it gives fewer than `step` records, and joins them all.
#[track_caller]
pub fn in_steps<T>(step: usize, mut run: impl FnMut(usize, Options) -> dataflow::Result<Vec<T>>) -> Vec<T> {
    let (scratch, mut all) = (Scratch::new(), Vec::new());
    for (runs, parallelism) in [2, 1, 3].into_iter().cycle().enumerate() {
        let records = run(step, scratch.options(parallelism)).unwrap();
        let is_last = records.len() < step;
        all.extend(records);
        if is_last {
            assert!(runs >= 2, "the job was hardly resumed");
            break;
        }
        assert!(runs < 1000, "the job does not get on");
    }
    all
}
