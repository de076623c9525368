//! Scratch files, deadlines, and jobs that only read or only write.

use std::fmt::Debug;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use dataflow::prelude::*;
use dataflow::{Collected, Handle, Job, Options, Sink, Source, SourceOf, Text};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

const DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub id: String,
    pub timestamp: i64,
    pub temperature: f64,
}

pub fn reading(id: &str, timestamp: i64, temperature: f64) -> Reading {
    Reading { id: id.to_owned(), timestamp, temperature }
}

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn root(&self) -> PathBuf {
        self.0.path().to_owned()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Puts a whole file in place at once, as a sync tool does.
    pub fn deliver(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::rename(self.file(".staging", contents), &path).unwrap();
        path
    }
}

pub fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    fs::File::options().append(true).create(true).open(path).unwrap().write_all(bytes.as_ref()).unwrap();
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn numbered(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    numbers.into_iter().map(|n| format!("line {n}")).collect()
}

pub fn text_of(lines: &[String]) -> String {
    lines.iter().flat_map(|line| [line, "\n"]).collect()
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < DEADLINE, "the deadline passed");
        thread::sleep(Duration::from_millis(1));
    }
}

/// Waits for as many records as are expected, and compares them.
#[track_caller]
pub fn expect<T: Debug + PartialEq<E>, E: Debug>(collected: &Collected<T>, expected: &[E]) {
    let mut got = Vec::new();
    wait_until(|| {
        got.extend(collected.take());
        got.len() >= expected.len()
    });
    assert_eq!(got, expected);
}

pub fn start<Out: Send + 'static>(job: Job<'static, Out>, parallelism: usize) -> Handle<Out> {
    job.spawn_with(Options::default().parallelism(parallelism))
}

#[track_caller]
pub fn finish<Out: Send + 'static>(handle: Handle<Out>) -> dataflow::Result<Out> {
    wait_until(|| handle.is_finished());
    handle.join()
}

#[track_caller]
pub fn run<Out: Send + 'static>(job: Job<'static, Out>, parallelism: usize) -> dataflow::Result<Out> {
    finish(start(job, parallelism))
}

pub fn watch_lines(
    lines: impl Source<Batch = Text> + 'static,
    parallelism: usize,
) -> (Handle<dataflow::Report>, Collected<String>) {
    let collected = Collected::<String>::new();
    let out = collected.clone();
    (start(dataflow! { lines -> out; }, parallelism), collected)
}

pub fn watch<T: Send + 'static>(
    records: impl SourceOf<T> + 'static,
    parallelism: usize,
) -> (Handle<dataflow::Report>, Collected<T>) {
    let collected = Collected::<T>::new();
    let out = collected.clone();
    (start(dataflow! { records -> out; }, parallelism), collected)
}

#[track_caller]
pub fn lines_of(lines: impl Source<Batch = Text> + 'static, parallelism: usize) -> dataflow::Result<Vec<String>> {
    let (handle, collected) = watch_lines(lines, parallelism);
    finish(handle).map(|_| collected.take())
}

#[track_caller]
pub fn records_of<T: Send + 'static>(
    records: impl SourceOf<T> + 'static,
    parallelism: usize,
) -> dataflow::Result<Vec<T>> {
    let (handle, collected) = watch(records, parallelism);
    finish(handle).map(|_| collected.take())
}

#[track_caller]
pub fn write_all<T: Send + 'static>(records: Vec<T>, out: impl Sink<T> + 'static) -> dataflow::Result<()> {
    run(dataflow! { elements(records) -> out; }, 2).map(drop)
}

#[track_caller]
pub fn assert_fails<T>(outcome: dataflow::Result<T>, phrases: &[&str]) {
    let Err(error) = outcome else { panic!("the job should have failed with {phrases:?}") };
    let told = error.to_string();
    assert!(phrases.iter().all(|phrase| told.contains(phrase)), "expected {phrases:?} in: {told}");
}

const CHILD: &str = "DATAFLOW_TEST_CHILD";

/// For a job that needs a process of its own. In the test's process this gives a command that runs the same test again,
/// after the shell has run `setup`. In that process it runs `job`, and exits as a `main` would.
pub fn in_child(setup: &str, job: impl FnOnce() -> dataflow::Result<()>) -> Command {
    if env::var_os(CHILD).is_some() {
        println!("\n{CHILD}");
        let outcome = job().inspect_err(|error| eprintln!("{error}"));
        std::process::exit(outcome.is_err().into());
    }
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{setup}\nexec \"$@\""), "sh"]).arg(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(CHILD, "1");
    command
}

/// Whether this is the line that a child prints before its job's own.
pub fn starts_job(line: &str) -> bool {
    line == CHILD
}

/// Runs a child to its end. Gives whether it succeeded, what its job printed, and its error.
pub fn outcome_of(command: &mut Command) -> (bool, Vec<String>, String) {
    let scratch = Scratch::new();
    let (out, err) = (scratch.path("out"), scratch.path("err"));
    let mut child =
        command.stdout(fs::File::create(&out).unwrap()).stderr(fs::File::create(&err).unwrap()).spawn().unwrap();
    wait_until(|| child.try_wait().unwrap().is_some());
    let printed = fs::read_to_string(out).unwrap();
    let lines = printed.lines().skip_while(|line| !starts_job(line)).skip(1).map(str::to_owned).collect();
    (child.wait().unwrap().success(), lines, fs::read_to_string(err).unwrap())
}
