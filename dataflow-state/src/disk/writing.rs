//! A run that another thread is writing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use dataflow_core::Cause;
use dataflow_core::error::describe;
use dataflow_core::panics::catch_cause;

use super::{Run, View};

/// A run that is or will be written, or else the reason that it could not be.
#[derive(Clone, Default)]
pub(super) struct Promise(Arc<OnceLock<Result<View, String>>>);

impl Promise {
    pub fn kept(view: View) -> Self {
        Self(Arc::new(Ok(view).into()))
    }

    pub fn is_ready(&self) -> bool {
        self.0.get().is_some()
    }

    pub fn wait(&self) -> Result<View, Cause> {
        Ok(self.0.wait().clone()?)
    }
}

/// Dropping it asks the thread to stop, and waits for that. So no thread outlives its job.
pub(super) struct Writing {
    pub run: Promise,
    is_cancelled: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Writing {
    pub fn start(write: impl FnOnce(&AtomicBool) -> Result<Run, Cause> + Send + 'static) -> Result<Self, Cause> {
        let (run, is_cancelled) = (Promise::default(), Arc::new(AtomicBool::new(false)));
        let (promise, flag) = (run.clone(), Arc::clone(&is_cancelled));
        let thread = thread::Builder::new().name("dataflow-state".into()).spawn(move || {
            let written = catch_cause(|| write(&flag));
            promise.0.get_or_init(|| written.map(|run| View::whole(run.into())).map_err(|cause| cause.to_string()));
        });
        let thread =
            thread.map_err(|error| describe(format_args!("cannot start a thread to write its state"), error))?;
        Ok(Self { run, is_cancelled, thread: Some(thread) })
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.is_cancelled.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
