//! One run of a job, perhaps cut short.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use dataflow::{Job, Options, Report};

use crate::knobs::Knobs;

pub type Outputs = dataflow::Result<(Report, Vec<Vec<u64>>)>;

pub struct Trial {
    pub knobs: Arc<Knobs>,
    pub options: Options,
    /// What happens to the job, and after how many calls of its functions.
    pub cut: Option<(Cut, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Drain,
    Stop,
    Panic,
}

impl Trial {
    pub fn run<Out: Send + 'static>(&self, job: Job<'static, Out>) -> dataflow::Result<Out> {
        let handle = job.spawn_with(self.options.clone());
        if let Some((cut @ (Cut::Drain | Cut::Stop), calls)) = self.cut {
            while self.knobs.calls.load(Relaxed) < calls && !handle.is_finished() {
                thread::yield_now();
            }
            if cut == Cut::Drain { handle.drain() } else { handle.stop() }
        }
        handle.join()
    }
}
