//! Whether a job goes on, is ending, or has failed.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, OnceLock};

use dataflow_core::error::{Flow, Halt};
use dataflow_core::subtask::StopFlags;
use dataflow_core::{Ending, Error};
use serde::{Deserialize, Serialize};

use super::Notifier;

pub(crate) struct Lifecycle {
    pub flags: Arc<StopFlags>,
    /// The first failure, which is the one reported. It is set before the flag that cancels the job.
    failure: OnceLock<Error>,
    /// Whether a stop kept any source from reading to its end.
    pub is_cut_short: AtomicBool,
    /// Whether a signal stopped the job.
    pub is_interrupted: AtomicBool,
    /// Whether the next signal will go to the job.
    pub awaits_interrupt: AtomicBool,
    /// How many attempts came before this one.
    pub restarts: AtomicU32,
    /// The name of the first input that the job has begun to read and cannot read again.
    pub spent_input: OnceLock<String>,
    notifier: Arc<Notifier>,
}

/// What holds in every process of a cluster once it holds in any.
#[derive(Serialize, Deserialize)]
pub(crate) struct LifecycleStatus {
    flags: u8,
    is_cut_short: bool,
    is_interrupted: bool,
    spent_input: Option<String>,
}

impl Lifecycle {
    pub fn new(notifier: Arc<Notifier>) -> Self {
        let (flags, failure, is_cut_short, is_interrupted, awaits_interrupt, restarts, spent_input) =
            Default::default();
        Self { flags, failure, is_cut_short, is_interrupted, awaits_interrupt, restarts, spent_input, notifier }
    }

    pub fn stop(&self) {
        self.flags.set(StopFlags::STOPPED);
        self.notifier.announce();
    }

    pub fn drain(&self) {
        self.flags.set(StopFlags::DRAINED);
        self.notifier.announce();
    }

    /// How the sources are to end, if they are to end now.
    pub fn ending(&self) -> Option<Ending> {
        match self.flags.get() {
            flags if flags & StopFlags::STOPPED != 0 => Some(Ending::Stopped),
            flags if flags & StopFlags::DRAINED != 0 => Some(Ending::Finished),
            _ => None,
        }
    }

    /// Whether the job has been drained, even if it has been stopped as well.
    pub fn was_drained(&self) -> bool {
        self.flags.get() & StopFlags::DRAINED != 0
    }

    /// Whether tasks may go on.
    pub fn check(&self) -> Flow {
        if self.flags.get() & StopFlags::CANCELLED == 0 { Ok(()) } else { Err(Halt) }
    }

    /// Cancels every task.
    #[cold]
    pub fn fail(&self, error: Error) -> Halt {
        self.failure.get_or_init(|| error);
        self.flags.set(StopFlags::CANCELLED);
        self.notifier.wake_workers();
        self.notifier.coordinator.unpark();
        self.notifier.control_plane.unpark();
        Halt
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// The error that a [`Halt`] stands for.
    pub fn explain(&self, _: Halt) -> Error {
        self.failure().expect("a halt follows a failure").clone()
    }

    pub fn status(&self) -> LifecycleStatus {
        LifecycleStatus {
            // A failure travels by itself, with its error.
            flags: self.flags.get() & !StopFlags::CANCELLED,
            is_cut_short: self.is_cut_short.load(SeqCst),
            is_interrupted: self.is_interrupted.load(SeqCst),
            spent_input: self.spent_input.get().cloned(),
        }
    }

    /// Takes in the status of another process.
    pub fn merge(&self, status: LifecycleStatus) {
        self.is_cut_short.fetch_or(status.is_cut_short, SeqCst);
        self.is_interrupted.fetch_or(status.is_interrupted, SeqCst);
        if let Some(name) = status.spent_input {
            self.spent_input.get_or_init(|| name);
        }
        if self.flags.set(status.flags) {
            self.notifier.wake_workers();
        }
    }
}
