//! How a job is run.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches, ValueEnum};
use dataflow_runtime::Config;
use dataflow_runtime::metrics::{Monitor, Observer};
use dataflow_state::snapshot::KEPT;
use jiff::SpanRelativeTo;

use crate::memory::{default_state_memory, memory_use, parse_bytes};
use crate::{Cause, Span, TestClock};

/// How to run a job. The whole can be flattened into a clap command line.
///
/// Each flag has a builder method, but for `--check-resume` and `--inspect`, which are
/// [`Job::check_resume`](crate::Job::check_resume) and [`Saved`](crate::Saved).
#[derive(Clone, Debug, Args)]
#[command(about = None, long_about = None)]
#[group(id = "dataflow")]
pub struct Options {
    /// How many subtasks each stage runs as, unless it says itself [default: the job's, else one for each core]
    #[arg(long, value_name = "N", value_parser = |text: &str| text.parse().map(NonZeroUsize::get))]
    pub(crate) parallelism: Option<usize>,

    /// Print the plan and exit, without opening any source or sink
    #[arg(long, value_name = "FORMAT", num_args = 0..=1, default_missing_value = "text")]
    pub(crate) plan: Option<PlanFormat>,

    /// Serve the dashboard and /metrics at PORT on this machine alone, or at HOST:PORT
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) web: Option<String>,

    /// How often in a row a supervised job is run again after a failure [default: 10]
    #[arg(long, value_name = "N")]
    pub(crate) restarts: Option<u32>,

    /// Show no progress and no summary on the terminal
    #[arg(long)]
    pub(crate) no_progress: bool,

    /// Keep the checkpoints of a `#![checkpointed]` job in this folder, and resume from the latest one there
    #[arg(long, value_name = "DIR")]
    pub(crate) checkpoint_dir: Option<PathBuf>,

    /// How often to take a checkpoint, as in 500ms, 30s or 5m
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = parse_duration)]
    pub(crate) checkpoint_interval: Duration,

    /// Run a `#![checkpointed]` job from its start, and save nothing
    #[arg(long, conflicts_with = "checkpoint_dir")]
    pub(crate) no_checkpoints: bool,

    /// Resume without the saved state of an operator that the job no longer has; may be repeated
    #[arg(long, value_name = "NAME")]
    pub(crate) drop_state: Vec<String>,

    /// How many checkpoints to keep in the folder
    #[arg(long, value_name = "N", default_value_t = KEPT, value_parser = |text: &str| text.parse().map(NonZeroUsize::get))]
    pub(crate) keep_checkpoints: usize,

    /// Fail, and do not start from the beginning, if there is no checkpoint to resume from
    #[arg(long, conflicts_with = "no_checkpoints")]
    pub(crate) must_resume: bool,

    /// Start a new job from this savepoint or kept checkpoint, with an empty --checkpoint-dir
    #[arg(long, value_name = "PATH", conflicts_with = "no_checkpoints")]
    pub(crate) from: Option<PathBuf>,

    /// Where SIGUSR1 writes savepoints [default: the checkpoint folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) savepoint_dir: Option<PathBuf>,

    /// End the sources as soon as the job has started, as if their input had ended; SIGUSR2 does so later
    #[arg(long)]
    pub(crate) drain: bool,

    /// Say whether the job would resume and exit, without changing anything
    #[arg(long, conflicts_with = "no_checkpoints")]
    pub(crate) check_resume: bool,

    /// List what the latest checkpoint or the --from holds and exit; with a name, print that state as JSON Lines
    #[arg(long, value_name = "NAME", conflicts_with = "check_resume")]
    pub(crate) inspect: Option<Option<String>>,

    /// The memory that a `#![checkpointed]` job's keyed state may take, such as 2GiB; the rest lies on disk [default: 40% of the machine's or the container's]
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    pub(crate) state_memory: Option<u64>,

    /// A folder on a local disk for the state that does not fit [default: the checkpoint folder]
    #[arg(long, value_name = "DIR")]
    pub(crate) state_dir: Option<PathBuf>,

    /// Run a `#![distributed]` job as one process at each of these addresses
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', value_parser = trimmed)]
    pub(crate) hosts: Vec<String>,

    /// This process's place in --hosts, counted from 0
    #[arg(long, value_name = "N")]
    pub(crate) process: Option<usize>,

    /// How long to wait for the other processes to start
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    pub(crate) join_timeout: Duration,

    #[arg(skip)]
    pub(crate) observers: Vec<Observer>,

    #[arg(skip = BATCH_SIZE)]
    pub(crate) batch_size: usize,

    #[arg(skip = QUEUE_SIZE)]
    pub(crate) queue_size: usize,

    #[arg(skip)]
    pub(crate) clock: Option<TestClock>,

    /// A program that takes its options from its command line owns its terminal and its signals.
    #[arg(skip = true)]
    pub(crate) from_command_line: bool,
}

const BATCH_SIZE: usize = 8192;
const QUEUE_SIZE: usize = 8;

fn trimmed(text: &str) -> Result<String, Infallible> {
    Ok(text.trim().to_owned())
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let span = if text == "0" { Ok(jiff::Span::new()) } else { text.trim().parse() };
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    length.and_then(Duration::try_from).map_err(|_| "expected a time such as 500ms, 30s, 5m, 1h30m or 2d")
}

/// A negative span counts as zero.
fn duration(span: Span) -> Duration {
    Duration::from_millis(span.as_millis().try_into().unwrap_or(0))
}

/// A way to print a [`Plan`](crate::Plan).
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum PlanFormat {
    /// For reading
    Text,
    /// The layout of Flink's execution plan
    Json,
    /// A Mermaid flowchart
    Mermaid,
    /// For Graphviz
    Dot,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            parallelism: None,
            plan: None,
            web: None,
            restarts: None,
            no_progress: false,
            checkpoint_dir: None,
            checkpoint_interval: Duration::from_secs(5),
            no_checkpoints: false,
            drop_state: Vec::new(),
            keep_checkpoints: KEPT,
            must_resume: false,
            from: None,
            savepoint_dir: None,
            drain: false,
            check_resume: false,
            inspect: None,
            state_memory: None,
            state_dir: None,
            hosts: Vec::new(),
            process: None,
            join_timeout: Duration::from_secs(60),
            observers: Vec::new(),
            batch_size: BATCH_SIZE,
            queue_size: QUEUE_SIZE,
            clock: None,
            from_command_line: false,
        }
    }
}

impl Options {
    /// Reads the program's command line. After `--help` or a mistake, prints the usage and exits.
    ///
    /// A job run with these options takes Ctrl-C and SIGTERM as a [`stop`](crate::Handle::stop), and shows its
    /// progress if the standard error is a terminal.
    pub fn from_args() -> Self {
        let matches = Self::augment_args(Command::new("dataflow")).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    /// How many subtasks each stage runs as, unless it has a `#[parallelism]` of its own.
    #[must_use]
    pub fn parallelism(mut self, subtasks: usize) -> Self {
        self.parallelism = Some(subtasks);
        self
    }

    /// Makes running the job print its plan and end the process, as `--help` does.
    #[must_use]
    pub fn plan(mut self, format: PlanFormat) -> Self {
        self.plan = Some(format);
        self
    }

    /// Serves the dashboard while the job runs: at a port such as `8081` on loopback, or at `"HOST:PORT"`. Running the
    /// job fails if the feature `web` is off, or the port is in use.
    #[must_use]
    pub fn web(mut self, address: impl ToString) -> Self {
        self.web = Some(address.to_string());
        self
    }

    /// How often in a row [`supervise`](crate::supervise) runs the job again after a failure: ten times by default.
    #[must_use]
    pub fn restarts(mut self, limit: u32) -> Self {
        self.restarts = Some(limit);
        self
    }

    /// Turns off the progress display, which only options from a command line have.
    #[must_use]
    pub fn no_progress(mut self) -> Self {
        self.no_progress = true;
        self
    }

    /// Keeps the checkpoints of a `#![checkpointed]` job in `folder`, and resumes from the latest one there.
    #[must_use]
    pub fn checkpoint_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        (self.checkpoint_dir, self.no_checkpoints) = (Some(folder.into()), false);
        self
    }

    /// How often to take a checkpoint: every five seconds by default, and at most every millisecond.
    #[must_use]
    pub fn checkpoint_interval(mut self, interval: impl Into<Span>) -> Self {
        self.checkpoint_interval = duration(interval.into());
        self
    }

    /// Runs a `#![checkpointed]` job from its start and saves nothing, as options without a folder do unless they
    /// came from a command line.
    #[must_use]
    pub fn no_checkpoints(mut self) -> Self {
        (self.checkpoint_dir, self.no_checkpoints) = (None, true);
        self
    }

    /// Resumes without the saved state of an operator that the job no longer has.
    #[must_use]
    pub fn drop_state(mut self, operator: impl Into<String>) -> Self {
        self.drop_state.push(operator.into());
        self
    }

    /// How many checkpoints to keep in the folder: three by default, and at least one.
    #[must_use]
    pub fn keep_checkpoints(mut self, count: usize) -> Self {
        self.keep_checkpoints = count;
        self
    }

    /// Makes the job fail, and not start from the beginning, if it has no checkpoint or savepoint to start from.
    #[must_use]
    pub fn must_resume(mut self) -> Self {
        self.must_resume = true;
        self
    }

    /// As `--from`: starts a new job from a savepoint or a kept checkpoint. Its
    /// [`checkpoint_dir`](Self::checkpoint_dir) must be empty, or be that of a job which began from the same one.
    #[must_use]
    pub fn start_from(mut self, savepoint: impl Into<PathBuf>) -> Self {
        self.from = Some(savepoint.into());
        self
    }

    /// The folder in which SIGUSR1 writes savepoints, in place of the checkpoint folder. Only a job with options from a
    /// command line takes signals.
    #[must_use]
    pub fn savepoint_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.savepoint_dir = Some(folder.into());
        self
    }

    /// [Drains](crate::Handle::drain) the job as soon as it has started.
    #[must_use]
    pub fn drain(mut self) -> Self {
        self.drain = true;
        self
    }

    /// How many bytes of memory the keyed state of a `#![checkpointed]` job may take in this process. The rest lies on
    /// disk. The default is 40% of the machine's memory, or of its control group's limit.
    #[must_use]
    pub fn state_memory(mut self, bytes: u64) -> Self {
        self.state_memory = Some(bytes);
        self
    }

    /// The folder for the state that does not fit in memory. The default is the checkpoint folder, or the system's
    /// temporary folder if the checkpoints are in a bucket or there are none.
    #[must_use]
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.state_dir = Some(folder.into());
        self
    }

    /// Runs a `#![distributed]` job as one process at each of these `HOST:PORT` addresses, which needs the feature
    /// `cluster`. Every process is given the same list, and its own [`process`](Self::process).
    #[must_use]
    pub fn hosts(mut self, hosts: impl IntoIterator<Item: ToString>) -> Self {
        self.hosts = hosts.into_iter().map(|host| host.to_string()).collect();
        self
    }

    /// This process's place in [`hosts`](Self::hosts), counted from 0.
    #[must_use]
    pub fn process(mut self, number: usize) -> Self {
        self.process = Some(number);
        self
    }

    /// How long to wait for the other processes to start: a minute by default.
    #[must_use]
    pub fn join_timeout(mut self, timeout: impl Into<Span>) -> Self {
        self.join_timeout = duration(timeout.into());
        self
    }

    /// What [`process`](Self::process) or `--process` was given. Only process 0 gets what a job collects.
    pub fn process_number(&self) -> Option<usize> {
        self.process
    }

    /// Adds an observer. `start` is given the job's [`Monitor`] before any source is opened, and its error fails the
    /// job. What it returns is called when the job has ended, and running the job waits for that call.
    #[must_use]
    pub fn observe<F: FnOnce() + Send + 'static>(
        mut self,
        start: impl Fn(Monitor) -> Result<F, Cause> + Send + Sync + 'static,
    ) -> Self {
        self.observers.push(Observer(Arc::new(move |job| Ok(Box::new(start(job)?)))));
        self
    }

    /// The most records in a batch, at least 1. Results never depend on it.
    #[must_use]
    pub fn batch_size(mut self, records: usize) -> Self {
        self.batch_size = records.max(1);
        self
    }

    /// How many batches may wait between two subtasks, from 1 to 1024. Results never depend on it.
    #[must_use]
    pub fn queue_size(mut self, batches: usize) -> Self {
        self.queue_size = batches.clamp(1, 1024);
        self
    }

    /// Takes wall time from a clock that a test moves.
    #[must_use]
    pub fn clock(mut self, clock: &TestClock) -> Self {
        self.clock = Some(clock.clone());
        self
    }

    /// The settings that the runtime needs.
    pub(crate) fn config(&self) -> Config {
        #[cfg(feature = "cluster")]
        let bootstrap: Option<dataflow_runtime::network::Bootstrap> = Some(dataflow_cluster::bootstrap);
        #[cfg(not(feature = "cluster"))]
        let bootstrap = None;
        Config {
            parallelism: self.parallelism,
            batch_size: self.batch_size,
            queue_size: self.queue_size,
            clock: self.clock.clone(),
            checkpoint_dir: self.checkpoint_dir.clone(),
            checkpoint_interval: self.checkpoint_interval,
            drop_state: self.drop_state.clone(),
            keep_checkpoints: self.keep_checkpoints,
            must_resume: self.must_resume,
            from: self.from.clone(),
            is_trial: false,
            state_memory: self.state_memory.unwrap_or_else(default_state_memory),
            state_dir: self.state_dir.clone(),
            memory_use,
            hosts: self.hosts.clone(),
            process: self.process,
            join_timeout: self.join_timeout,
            bootstrap,
            owns_terminal: self.from_command_line,
            tell: crate::observers::tell,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_on_the_command_line_has_the_usual_spellings() {
        let spellings = [
            ("0", 0),
            ("500ms", 500),
            ("2000us", 2),
            ("250 msec", 250),
            ("1.5s", 1500),
            ("90sec", 90_000),
            ("5m", 300_000),
            ("5min", 300_000),
            ("2 minutes", 120_000),
            ("1h30m", 5_400_000),
            ("1h 30m", 5_400_000),
            ("2d", 172_800_000),
            ("1week", 604_800_000),
        ];
        for (text, millis) in spellings {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "5", "-5s", "soon", "99999999999999999999s"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
