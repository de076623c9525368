//! Whether a chain takes its batch in passes or in one loop.
//!
//! Passes win when the processor cannot guess the chain's branches. One loop wins when it can, or when the compiler has
//! removed them. Only the data and the machine can say which, so now and then both are timed.

mod lanes;

use std::time::Instant;

pub use lanes::{Groups, Lanes};

/// A smaller step is too short to time, or to gain.
const MIN_RECORDS: usize = 64;

/// Each round of so many steps begins with [`TRIALS`] that take the two ways by turns.
const ROUND: u32 = 1024;
const TRIALS: u32 = 8;

/// One subtask's choice.
#[derive(Default)]
pub struct Passes {
    step: u32,
    /// The least seconds a record in this round's trials, in one loop and in passes.
    best: [f64; 2],
    /// The step that is being timed: its start, its records, and whether it is in passes.
    trial: Option<(Instant, usize, bool)>,
}

impl Passes {
    /// Before a step: whether to take its `records` in passes.
    pub fn choose(&mut self, records: usize) -> bool {
        if records < MIN_RECORDS {
            return false;
        }
        let step = self.step;
        self.step = (step + 1) % ROUND;
        if step == 0 {
            self.best = [f64::INFINITY; 2];
        }
        if step >= TRIALS {
            return self.best[1] < 0.95 * self.best[0];
        }
        let in_passes = step % 2 == 1;
        self.trial = Some((Instant::now(), records, in_passes));
        in_passes
    }

    /// After a step.
    pub fn observe(&mut self) {
        if let Some((began, records, in_passes)) = self.trial.take() {
            let best = &mut self.best[usize::from(in_passes)];
            *best = best.min(began.elapsed().as_secs_f64() / records as f64);
        }
    }
}
