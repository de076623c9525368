//! Telling observers that a job starts, and that it has ended.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::{fmt, thread};

use dataflow_core::{Cause, Error, Result};

use super::{Failure, Monitor, Status, monitor, sampler};
use crate::job::JobState;

type OnEnd = Box<dyn FnOnce() + Send>;

/// A function that is given the job's monitor when it starts, and returns one to call when it has ended.
#[derive(Clone)]
pub struct Observer(pub Arc<dyn Fn(Monitor) -> Result<OnEnd, Cause> + Send + Sync>);

impl fmt::Debug for Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}

/// The observers of one run.
pub(crate) struct Observation {
    monitor: Monitor,
    on_end: Vec<OnEnd>,
    /// Dropping this ends the sampler.
    sampling: mpsc::Sender<()>,
}

impl Observation {
    pub fn start(job: &Arc<JobState>, observers: &[Observer]) -> Result<Self> {
        let (sampling, until) = mpsc::channel();
        let mut observation =
            Self { monitor: Monitor { job: Arc::clone(job), last: Arc::default() }, on_end: Vec::new(), sampling };
        match observation.start_observers(observers, until) {
            Ok(()) => {
                tracing::info!(target: "dataflow", job = job.plan.job_name(), slots = job.plan.slots(), "job started");
                Ok(observation)
            }
            Err(error) => {
                // The observers that have started are told that this end is the last.
                let error = error.permanent();
                observation.end(Some(&error), false);
                Err(error)
            }
        }
    }

    fn start_observers(&mut self, observers: &[Observer], until: mpsc::Receiver<()>) -> Result<()> {
        for Observer(start) in observers {
            self.on_end.push(start(self.monitor.clone())?);
        }
        if self.monitor.job.gauges.is_observed() {
            let job = Arc::clone(&self.monitor.job);
            thread::Builder::new().name("dataflow-sampler".into()).spawn(move || sampler::sample(&job, &until))?;
        }
        Ok(())
    }

    /// Fixes the job's last snapshot, then tells the observers, the last to start first.
    pub fn end(self, error: Option<&Error>, restarts: bool) {
        let Self { monitor: Monitor { job, last }, on_end, sampling } = self;
        drop(sampling);
        let (name, elapsed) = (job.plan.job_name(), job.started.elapsed());
        let status = match error.filter(|error| !error.is_stopped()) {
            Some(error) if restarts => Status::Restarting(failure(&job, error)),
            Some(error) => Status::Failed(failure(&job, error)),
            None if error.is_some() || job.lifecycle.is_cut_short.load(SeqCst) => Status::Stopped,
            None => Status::Finished,
        };
        match &status {
            Status::Failed(failure) | Status::Restarting(failure) => {
                tracing::error!(target: "dataflow", job = name, ?elapsed, error = failure.message, "job failed");
            }
            status => tracing::info!(target: "dataflow", job = name, ?elapsed, "job {}", status.word()),
        }
        if !on_end.is_empty() {
            last.get_or_init(|| monitor::snapshot(&job, status));
        }
        on_end.into_iter().rev().for_each(|on_end| on_end());
    }
}

fn failure(job: &JobState, error: &Error) -> Failure {
    let vertices = job.plan.view().vertices;
    let operator = vertices.iter().find(|vertex| Some(vertex.node) == error.node()).map(|vertex| vertex.id);
    let arrows = vertices.iter().flat_map(|vertex| &vertex.inputs).enumerate();
    let edges = arrows.filter(|(_, arrow)| error.node().is_some_and(|node| arrow.through.contains(&node)));
    let edges = edges.map(|(index, _)| index).collect();
    Failure { operator, edges, subtask: error.subtask(), message: error.to_string() }
}
