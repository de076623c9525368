//! Running jobs under a deadline, and watching what they give.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, thread};

use dataflow::prelude::*;

pub use crate::common::{DEADLINE, at, with_enough_time, within_deadline};

/// Waits until `holds`. Most conditions here ask a broker, so this pauses for longer than the common version.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    crate::common::eventually(what, || {
        let holds = holds();
        thread::sleep(Duration::from_millis(if holds { 0 } else { 25 }));
        holds
    });
}

/// The timeout of a source or sink that is meant to run out.
pub const SHORT: Duration = Duration::from_secs(2);

pub fn run(job: Job<'static>, parallelism: usize) -> dataflow::Result<()> {
    within_deadline(move || job.run_with(at(parallelism)).map(drop))
}

/// A folder for checkpoints.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn copy_of(original: &Path) -> Self {
        let copy = Self::new();
        copy_files(original, copy.path());
        copy
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Takes checkpoints all the time.
    pub fn often(&self, parallelism: usize) -> Options {
        at(parallelism).checkpoint_dir(self.path()).checkpoint_interval(Duration::from_millis(20))
    }

    /// Takes only the first checkpoint, the last, and those that the job asks for.
    pub fn seldom(&self, parallelism: usize) -> Options {
        self.often(parallelism).checkpoint_interval(DEADLINE * 10)
    }
}

pub fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_files(&entry.path(), &to.join(entry.file_name()));
        } else {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// The error of a job that must fail.
pub fn failure(job: Job<'static>) -> String {
    run(job, 2).unwrap_err().to_string()
}

#[track_caller]
pub fn assert_says(error: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(error.contains(phrase), "{phrase:?} is missing from: {error}");
    }
}

/// For an error that says all of `phrases` only if the job got far enough in its time: see [`with_enough_time`].
pub fn says(error: String, phrases: &[&str]) -> Result<(), String> {
    if phrases.iter().all(|phrase| error.contains(phrase)) {
        Ok(())
    } else {
        Err(format!("no {phrases:?} in: {error}"))
    }
}

pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<T> = items.into_iter().collect();
    items.sort();
    items
}

/// All that a bounded source gives.
pub fn read_all<T: Send + 'static>(source: impl SourceOf<T> + 'static, parallelism: usize) -> dataflow::Result<Vec<T>> {
    let seen = Seen::new();
    let out = seen.clone();
    run(dataflow! { source -> for_each(|record| out.push(record)); }, parallelism).map(|()| seen.take())
}

/// Records that a test can look at while their job runs.
pub struct Seen<T>(Arc<Mutex<Vec<T>>>);

impl<T> Seen<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, record: T) {
        self.0.lock().unwrap().push(record);
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    pub fn wait_for(&self, count: usize) {
        eventually(&format!("{count} records have come"), || self.count() >= count);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl Seen<i64> {
    /// Whether as many of the numbers below `end` have come as there are.
    pub fn has_all(&self, end: usize) -> bool {
        self.0.lock().unwrap().iter().filter(|&&number| number < end as i64).count() >= end
    }
}

impl<T> Clone for Seen<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// A job that is running.
pub struct Running(dataflow::Handle);

impl Running {
    pub fn start(job: Job<'static>, parallelism: usize) -> Self {
        Self::with(job, at(parallelism))
    }

    pub fn with(job: Job<'static>, options: Options) -> Self {
        Self(job.spawn_with(options))
    }

    /// Starts a job that shows the numbers in a topic.
    pub fn numbers(source: kafka::TopicSource, parallelism: usize) -> (Self, Seen<i64>) {
        let seen = Seen::new();
        let out = seen.clone();
        (Self::start(dataflow! { source.json::<i64>() -> for_each(|n| out.push(n)); }, parallelism), seen)
    }

    pub fn stop(self) {
        self.0.stop();
        self.join().unwrap();
    }

    /// Waits until `holds`, and gives the job's error if it fails first.
    pub fn until(self, what: &str, mut holds: impl FnMut() -> bool) -> Result<Self, String> {
        eventually(what, || self.0.is_finished() || holds());
        if holds() { Ok(self) } else { Err(self.failure()) }
    }

    pub fn has_ended(&self) -> bool {
        self.0.is_finished()
    }

    pub fn ask_to_stop(&self) {
        self.0.stop();
    }

    pub fn drain(self) {
        self.0.drain();
        self.join().unwrap();
    }

    /// The error of a job that must fail.
    pub fn failure(self) -> String {
        self.join().unwrap_err().to_string()
    }

    pub fn join(self) -> dataflow::Result<()> {
        within_deadline(move || self.0.join().map(drop))
    }
}
