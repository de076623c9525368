//! One run of a job, as the code that starts and ends it sees it.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use dataflow_core::sync::lock;
use dataflow_core::{Error, Result, panics};

use crate::cluster::{self, ControlPlane};
use crate::config::Config;
use crate::job::{JobState, SavepointPath, SavepointRequest};
use crate::metrics::{Observation, Observer, Report};
use crate::plan::{CORES, Description, Plan};
use crate::query::Queries;

/// A job that has been prepared. Generated code then wires and runs it, given a [`Launch`].
pub struct Execution {
    job: Arc<JobState>,
    /// What runs beside the job until it has ended.
    companions: Mutex<Option<(Option<ControlPlane>, Observation, Queries)>>,
}

/// What generated code needs to run a job.
pub struct Launch {
    pub(crate) job: Arc<JobState>,
    pub(crate) on_stuck: Box<dyn FnOnce(Error)>,
}

/// Where one run stands among the attempts at its job.
#[derive(Default)]
pub struct Attempt {
    /// How many attempts came before it.
    pub restarts: u32,
    /// Set once the job has been stopped, so that it waits no longer for other processes.
    pub is_stopped: Arc<AtomicBool>,
    /// They are open, and are closed at its end.
    pub queries: Queries,
}

impl Execution {
    /// Checks the settings, meets the other processes of a cluster, and starts the observers.
    pub fn prepare(
        description: &Arc<Description>,
        config: Config,
        observers: &[Observer],
        attempt: Attempt,
    ) -> Result<Self> {
        Plan::new(description, &config).check_checkpoints(&config).map_err(Error::permanent)?;
        let cluster = cluster::join(description, &config, !observers.is_empty(), &attempt.is_stopped)?;
        let processes = || cluster.iter().flat_map(|(_, cluster)| &cluster.processes);
        let plan = Plan::for_cores(description, &config, processes().map(|it| it.cores).fold(*CORES, usize::min));
        // Every process keeps the gauges that an observer in any of them will show.
        let is_observed = !observers.is_empty() || processes().any(|it| it.is_observed);
        let job = JobState::new(plan, config, cluster, is_observed);
        job.lifecycle.restarts.store(attempt.restarts, SeqCst);
        let control_plane = ControlPlane::start(&job)?;
        let observation = Observation::start(&job, observers).inspect_err(|it| _ = job.lifecycle.fail(it.clone()))?;
        Ok(Self { job, companions: Mutex::new(Some((control_plane, observation, attempt.queries))) })
    }

    /// Calls the generated code that puts the job together and runs it. `on_stuck` is given the job's error if the job
    /// has failed, but cannot return because a source's thread does not.
    pub fn launch<Out>(
        &self,
        run: impl FnOnce(Launch) -> Result<Out>,
        on_stuck: impl FnOnce(Error) + 'static,
    ) -> Result<Out> {
        let launch = Launch { job: Arc::clone(&self.job), on_stuck: Box::new(on_stuck) };
        // The records that a failed job leaves in its queues are dropped on this thread, and may panic then.
        panics::catch(|| run(launch)).unwrap_or_else(|panic| {
            Err(self.job.lifecycle.failure().cloned().unwrap_or_else(|| Error::new(None, panic.into())))
        })
    }

    /// Tells the other processes and the observers how the job has ended, and whether it `restarts`. Only the first
    /// call does anything.
    pub fn end(&self, error: Option<&Error>, restarts: bool) {
        let Some((control_plane, observation, queries)) = lock(&self.companions).take() else { return };
        drop(queries);
        self.job.savepoints.close(Err("the job has ended without a last checkpoint"));
        // A stop is no news to the other processes, as they have judged the outcome alike.
        if let Some(error) = error.filter(|error| !error.is_stopped()) {
            self.job.lifecycle.fail(error.clone());
        }
        drop(control_plane);
        observation.end(error, restarts);
    }

    /// Ends the sources, and fires nothing early.
    pub fn stop(&self) {
        self.job.lifecycle.stop();
    }

    /// Ends the sources as if their input had ended.
    pub fn drain(&self) {
        self.job.lifecycle.drain();
    }

    /// Asks for a savepoint. `reply` is given its folder once that is written, on any thread.
    pub fn savepoint(&self, path: SavepointPath, reply: impl FnOnce(Result<PathBuf>) + Send + 'static) {
        self.job.savepoints.request(SavepointRequest { path, reply: Box::new(reply) });
    }

    /// What a trial has found, once it has succeeded.
    pub fn verdict(&self) -> String {
        lock(&self.job.checkpoints.verdict).clone()
    }

    /// Notes whether the next Ctrl-C will go to this job.
    pub fn set_awaits_interrupt(&self, awaits: bool) {
        self.job.lifecycle.awaits_interrupt.store(awaits, SeqCst);
    }

    /// Stops the job on behalf of a signal.
    pub fn interrupt(&self) {
        self.job.lifecycle.is_interrupted.store(true, SeqCst);
        self.set_awaits_interrupt(false);
        self.stop();
    }

    /// Whether it has been drained, in any process.
    pub fn was_drained(&self) -> bool {
        self.job.lifecycle.was_drained()
    }

    /// The name of an input that it has begun to read, in any process, and that cannot be read again.
    pub fn spent_input(&self) -> Option<&str> {
        self.job.lifecycle.spent_input.get().map(String::as_str)
    }

    /// Whether it has completed a checkpoint.
    pub fn has_checkpointed(&self) -> bool {
        lock(&self.job.checkpoints.cost).is_some()
    }

    /// The counts so far.
    pub fn report(&self) -> Report {
        Report::of(&self.job, false)
    }
}
