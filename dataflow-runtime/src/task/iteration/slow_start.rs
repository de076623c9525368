//! Lets the first records into a loop a few at a time.
//!
//! A single record may be enough to fill a loop, as in the search of a graph. The [`Throttle`](super::Throttle) would see
//! that only after a few rounds, when whole batches of such records are multiplying side by side.

use std::time::{Duration, Instant};

use super::queue::Queue;
use super::throttle::{LOOK_AGAIN, PATIENCE};
use crate::context::TaskState;

/// How many records are let in at each step. After the last, all are.
const STEPS: [usize; 3] = [1, 16, 256];
/// How long the records of a step are given to multiply.
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct SlowStart {
    /// How many steps have been taken, and when the last was.
    steps: usize,
    stepped_at: Option<Instant>,
}

impl SlowStart {
    pub fn is_over(&self) -> bool {
        self.steps > STEPS.len()
    }

    /// Lets some of the queue's newcomers go round if that is due, and otherwise asks for another turn.
    pub fn step<T>(&mut self, queue: &mut Queue<T>, task: &TaskState) {
        if !queue.has_newcomers() {
            return;
        }
        // The records in a long queue may be waiting for a newcomer, so that too is put off only for a while.
        let pause = if queue.is_long() { PATIENCE } else { PAUSE };
        if self.stepped_at.is_none_or(|at| at.elapsed() >= pause) {
            queue.let_in(STEPS.get(self.steps).copied().unwrap_or(usize::MAX));
            (self.steps, self.stepped_at) = (self.steps + 1, Some(Instant::now()));
        }
        task.retry_in(LOOK_AGAIN);
    }
}
