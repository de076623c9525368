//! A job that runs on threads of its own.

use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, thread};

use dataflow_core::promise::{Pending, Promise, promise};
use dataflow_runtime::SavepointPath;

use crate::control::Control;
use crate::{Error, Report, Result};

/// A running job. Dropping the handle leaves the job running.
///
/// It is a future too, on any executor: `handle.await` gives what [`join`](Self::join) does. In a `select!`, await
/// `&mut handle`, so that another branch can still stop the job.
#[must_use = "`join` gives the job's result, and its error if it failed"]
pub struct Handle<Out = Report> {
    /// The error is that of a job which could not be started.
    control: Result<Arc<Control>>,
    result: Pending<thread::Result<Result<Out>>>,
}

/// Where a job's thread leaves the result for its [`Handle`]. The first result counts.
pub(crate) struct Delivery<Out>(Promise<thread::Result<Result<Out>>>);

impl<Out> Delivery<Out> {
    pub fn deliver(&self, result: Result<Out>) {
        self.0.keep(Ok(result));
    }
}

impl<Out: Send + 'static> Handle<Out> {
    /// Calls `run` on a new thread.
    pub(crate) fn spawn(control: Arc<Control>, run: impl FnOnce(Arc<Delivery<Out>>) + Send + 'static) -> Result<Self> {
        let (promise, result) = promise();
        thread::Builder::new().name("dataflow".into()).spawn(move || {
            let delivery = Arc::new(Delivery(promise));
            if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(|| run(Arc::clone(&delivery)))) {
                delivery.0.keep(Err(panic));
            }
        })?;
        Ok(Self { control: Ok(control), result })
    }
}

impl<Out> Handle<Out> {
    /// The handle of a job that could not be started.
    pub(crate) fn failed(error: Error) -> Self {
        let (promise, result) = promise();
        promise.keep(Ok(Err(error.clone())));
        Self { control: Err(error), result }
    }

    /// Ends the sources and lets the records under way through, but fires no window or timer early and renames no
    /// single file. A job with checkpoints takes a last one, to resume from. Returns at once:
    /// [`join`](Self::join) waits.
    pub fn stop(&self) {
        if let Ok(control) = &self.control {
            control.stop();
        }
    }

    /// Ends the sources as if their input had ended. Returns at once: [`join`](Self::join) waits.
    pub fn drain(&self) {
        if let Ok(control) = &self.control {
            control.drain();
        }
    }

    /// Takes a checkpoint now, and copies it to the new folder `path` as a savepoint. No job ever changes or deletes
    /// that, and [`start_from`](crate::Options::start_from) starts a new job from it. Returns once it is on the disk.
    ///
    /// The job goes on. If it has been stopped or has finished, the savepoint is a copy of its last checkpoint.
    ///
    /// # Errors
    /// If the job takes no checkpoints or has failed, or if `path` is in use or cannot be written. The job is not
    /// affected.
    pub fn savepoint(&self, path: impl Into<PathBuf>) -> Result<()> {
        let (control, (reply, outcome)) = (self.control.as_ref().map_err(Error::clone)?, promise());
        control.savepoint(SavepointPath::At(path.into()), move |written| reply.keep(written));
        outcome.wait().ok_or("cannot write a savepoint: the job has ended")?.map(drop)
    }

    /// Whether [`join`](Self::join) would return without waiting.
    pub fn is_finished(&self) -> bool {
        self.result.is_settled()
    }

    /// The counts so far. For a supervised job, they are those of the latest attempt.
    pub fn report(&self) -> Report {
        self.control.as_ref().map_or_else(|_| Report::default(), |control| control.report())
    }

    /// Waits for the job's end.
    ///
    /// # Errors
    /// As [`Job::run`](crate::Job::run). Also, with [`is_stopped`](crate::Error::is_stopped), if the job was stopped
    /// and has a `collect()` or a single-file sink: part of a result must never pass for the whole.
    pub fn join(self) -> Result<Out> {
        unpack(self.result.wait())
    }
}

impl<Out> Future for Handle<Out> {
    type Output = Result<Out>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Out>> {
        self.result.poll(context).map(unpack)
    }
}

fn unpack<Out>(delivered: Option<thread::Result<Result<Out>>>) -> Result<Out> {
    let delivered = delivered.ok_or("the job's result has already been taken from this handle")?;
    delivered.unwrap_or_else(|panic| panic::resume_unwind(panic))
}

impl<Out> fmt::Debug for Handle<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("is_finished", &self.is_finished()).finish_non_exhaustive()
    }
}
