//! How a job is run.

use std::num::NonZeroUsize;

use clap::{Args, Command, FromArgMatches, ValueEnum};

use crate::TestClock;

/// How to run a job. Each flag has a builder method, and the whole can be flattened into a clap command line.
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

/// A way to print a [`Plan`](crate::Plan).
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum PlanFormat {
    /// For reading
    Text,
    /// The layout of Flink's execution plan
    Json,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            parallelism: None,
            plan: None,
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
    /// A job run with these options takes Ctrl-C and SIGTERM as a [`stop`](crate::Handle::stop).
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
}
