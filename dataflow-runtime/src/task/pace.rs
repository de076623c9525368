//! How many records a task takes at once.

use std::time::Duration;

/// A step of this length leaves results fresh, and a stop or a failure promptly noticed.
const STEP: Duration = Duration::from_millis(10);

/// Starts at one record and follows the speed of the task's functions.
pub(super) struct Pace {
    pub records: usize,
}

impl Pace {
    pub fn new() -> Self {
        Self { records: 1 }
    }

    /// Takes note of how long a step of so many records took.
    pub fn observe(&mut self, records: usize, elapsed: Duration) {
        if records == 0 || (records < self.records && elapsed < STEP) {
            return;
        }
        let fits = records as u128 * STEP.as_nanos() / elapsed.as_nanos().max(1);
        self.records = usize::try_from(fits).unwrap_or(usize::MAX).clamp(1, records.saturating_mul(16));
    }
}
