//! The settings of one run. The `dataflow` library fills them in from its `Options`, which documents each.

use std::path::PathBuf;
use std::time::Duration;

use dataflow_core::TestClock;
use dataflow_core::bucket::is_url;
use dataflow_core::time::system_time;

use crate::job::MemoryUse;
use crate::network::Bootstrap;

/// How to run a job.
#[derive(Clone)]
#[allow(missing_docs)]
pub struct Config {
    pub parallelism: Option<usize>,
    pub batch_size: usize,
    pub queue_size: usize,
    pub clock: Option<TestClock>,

    pub checkpoint_dir: Option<PathBuf>,
    pub checkpoint_interval: Duration,
    pub drop_state: Vec<String>,
    pub keep_checkpoints: usize,
    pub must_resume: bool,
    pub from: Option<PathBuf>,
    /// Whether the run only finds out if the job would resume.
    pub is_trial: bool,
    pub state_memory: u64,
    pub state_dir: Option<PathBuf>,
    /// Gives `None` on a system that does not say.
    pub memory_use: fn() -> Option<MemoryUse>,

    pub hosts: Vec<String>,
    pub process: Option<usize>,
    pub join_timeout: Duration,
    /// Missing in a program that was built without a network.
    pub bootstrap: Option<Bootstrap>,

    /// Whether the job may write news to the standard error.
    pub owns_terminal: bool,
    /// Writes such news, clear of any progress display.
    pub tell: fn(&str),
}

impl Config {
    /// Where state goes that does not fit in memory. In the checkpoints' folder, its files need only be linked to be saved.
    pub(crate) fn state_folder(&self) -> PathBuf {
        let beside_checkpoints = self.checkpoint_dir.clone().filter(|folder| !self.is_trial && !is_url(folder));
        self.state_dir.clone().or(beside_checkpoints).unwrap_or_else(std::env::temp_dir)
    }

    /// Milliseconds since the epoch, by the job's clock.
    pub(crate) fn wall_time(&self) -> i64 {
        self.clock.as_ref().map_or_else(system_time, TestClock::now)
    }
}
