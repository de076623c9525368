//! `wall_time`.

use dataflow_core::Cause;
use dataflow_core::codec::Encoder;
use dataflow_core::time::StreamClock;
use dataflow_state::snapshot::ListState;

/// One subtask of `wall_time`.
#[derive(Default)]
pub struct WallTime {
    now: i64,
}

impl WallTime {
    /// Takes the time for the records of a step. It never goes back, though the wall clock may.
    pub fn begin(&mut self, wall_time: i64, clock: &StreamClock) {
        self.now = self.now.max(wall_time);
        clock.raise(self.now - 1);
    }

    /// The timestamp of this step's records.
    #[inline]
    pub fn time(&self) -> i64 {
        self.now
    }
}

impl ListState for WallTime {
    type Saved = i64;

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        out.put(&self.now)
    }

    fn load(&mut self, now: i64) {
        self.now = self.now.max(now);
    }
}
