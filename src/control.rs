//! What a handle or a signal has asked of a job. A request outlasts the attempt that it was made in.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use dataflow_core::sync::lock;
use dataflow_runtime::{Execution, SavepointPath};

use crate::{Report, Result};

#[derive(Default)]
pub(crate) struct Control {
    state: Mutex<State>,
    changed: Condvar,
    /// Set under the lock of `state`. A process that waits for its cluster reads it without.
    pub is_stopped: Arc<AtomicBool>,
}

#[derive(Default)]
struct State {
    /// The latest attempt that has begun.
    attempt: Option<Arc<Execution>>,
    is_drained: bool,
    is_interrupted: bool,
    awaits_interrupt: bool,
}

impl Control {
    /// Makes `attempt` the one that requests go to, and passes on those that were made before it.
    pub fn adopt(&self, attempt: &Arc<Execution>) {
        self.change(|state| state.attempt = Some(Arc::clone(attempt)));
    }

    pub fn stop(&self) {
        self.change(|_| self.is_stopped.store(true, SeqCst));
    }

    pub fn drain(&self) {
        self.change(|state| state.is_drained = true);
    }

    /// Stops the job on behalf of a signal.
    pub fn interrupt(&self) {
        self.change(|state| {
            (state.is_interrupted, state.awaits_interrupt) = (true, false);
            self.is_stopped.store(true, SeqCst);
        });
    }

    /// Notes whether the next Ctrl-C will go to this job.
    pub fn set_awaits_interrupt(&self, awaits: bool) {
        self.change(|state| state.awaits_interrupt = awaits);
    }

    /// Whether the job has been drained, from here or by another process of the latest attempt.
    pub fn is_drained(&self) -> bool {
        let state = lock(&self.state);
        state.is_drained || state.attempt.as_ref().is_some_and(|attempt| attempt.was_drained())
    }

    /// The name of an input that the latest attempt has begun to read, and that cannot be read again.
    pub fn spent_input(&self) -> Option<String> {
        lock(&self.state).attempt.as_ref()?.spent_input().map(str::to_owned)
    }

    /// Sleeps for `time`, unless the job is stopped or drained first.
    pub fn sleep(&self, time: Duration) {
        let goes_on = |state: &mut State| !state.is_drained && !self.is_stopped.load(SeqCst);
        drop(self.changed.wait_timeout_while(lock(&self.state), time, goes_on));
    }

    /// Asks the latest attempt for a savepoint. `reply` is given its folder once that is written, on any thread.
    pub fn savepoint(&self, path: SavepointPath, reply: impl FnOnce(Result<PathBuf>) + Send + 'static) {
        let attempt = lock(&self.state).attempt.clone();
        match attempt {
            Some(attempt) => attempt.savepoint(path, reply),
            None => reply(Err("cannot write a savepoint: the job has not started yet".into())),
        }
    }

    /// The counts of the latest attempt.
    pub fn report(&self) -> Report {
        let attempt = lock(&self.state).attempt.clone();
        attempt.map(|attempt| attempt.report()).unwrap_or_default()
    }

    /// Tells the attempt all that has been asked so far. Telling it twice does no harm.
    fn change(&self, change: impl FnOnce(&mut State)) {
        let state = &mut *lock(&self.state);
        change(state);
        self.changed.notify_all();
        let Some(attempt) = &state.attempt else { return };
        attempt.set_awaits_interrupt(state.awaits_interrupt);
        if state.is_drained {
            attempt.drain();
        }
        if state.is_interrupted {
            attempt.interrupt();
        } else if self.is_stopped.load(SeqCst) {
            attempt.stop();
        }
    }
}
