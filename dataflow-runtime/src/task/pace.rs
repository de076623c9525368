//! How many records a task takes at once.

use std::time::Duration;

use crate::job::JobState;
use crate::plan::CORES;

/// A step of this length leaves results fresh, and a stop or a failure promptly noticed.
const STEP: Duration = Duration::from_millis(10);

/// Starts at one record and follows the speed of the task's functions.
pub(super) struct Pace {
    pub records: usize,
    /// How long a step should take.
    pub step: Duration,
}

impl Pace {
    pub fn new(job: &JobState) -> Self {
        // Workers that outnumber the cores spend most of each step waiting for one, which is no sign of a slow function.
        let workers_per_core = job.notifier.workers.len() / job.member().processes / *CORES;
        Self { records: 1, step: STEP * workers_per_core.max(1) as u32 }
    }

    /// Takes note of how long a step of so many records took.
    pub fn observe(&mut self, records: usize, elapsed: Duration) {
        if records == 0 || (records < self.records && elapsed < self.step) {
            return;
        }
        let fits = records as u128 * self.step.as_nanos() / elapsed.as_nanos().max(1);
        self.records = usize::try_from(fits).unwrap_or(usize::MAX).clamp(1, records.saturating_mul(16));
    }
}
