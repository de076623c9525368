//! What `dataflow!` gives, and the ways to run it.

use std::fmt;
use std::sync::Arc;

use dataflow_runtime::glue::{Description, Queries};
use dataflow_runtime::{Attempt, Config, Execution, Launch};

use crate::run::{Run, report_stuck};
use crate::{Error, Handle, Options, Plan, Report, Result};

/// A job that has not started. `Out` is what running it returns: a [`Report`], or a value with a field for each
/// `collect()`.
#[must_use = "a job does nothing until `run` or `spawn` is called"]
pub struct Job<'a, Out = Report> {
    pub(crate) description: Arc<Description>,
    /// Owns the captures. Evaluates the sources and sinks, wires the chains and runs them.
    pub(crate) launch: Launcher<'a, Out>,
    pub(crate) queries: Queries,
}

pub(crate) type Launcher<'a, Out> = Box<dyn FnOnce(Launch) -> Result<Out> + Send + 'a>;

impl<'a, Out> Job<'a, Out> {
    #[doc(hidden)]
    pub fn new(description: Description, launch: Launcher<'a, Out>) -> Self {
        Self { description: Arc::new(description), launch, queries: Queries::default() }
    }

    #[doc(hidden)]
    pub fn answering(self, queries: Queries) -> Self {
        Self { queries, ..self }
    }

    /// Runs it to its end with the default options.
    ///
    /// # Errors
    /// The first failure of any stage, a panic in a user's function included.
    pub fn run(self) -> Result<Out> {
        self.run_with(Options::default())
    }

    /// Runs it to its end.
    ///
    /// # Errors
    /// The first failure of any stage, a panic in a user's function included.
    pub fn run_with(self, options: Options) -> Result<Out> {
        let attempt = OnlyAttempt::prepare(self, options)?;
        let owns_process = attempt.run.owns_process();
        attempt.finish(move |error| report_stuck(&error, owns_process))
    }

    /// Finds out whether it would resume with `options`, as `--check-resume` does, and says from what.
    ///
    /// It loads all the state, and compares the job's files with the checkpoint. It opens no other source and no sink,
    /// builds no `#[local]`, and changes nothing, so another version of the job may be running there.
    ///
    /// # Errors
    /// The refusal that running it would give, or that there is no checkpoint.
    pub fn check_resume(self, options: &Options) -> Result<String> {
        let config = Config { is_trial: true, hosts: Vec::new(), process: None, ..options.config() };
        Plan::new(&self.description, &config).check()?;
        let execution = Execution::prepare(&self.description, config, &[], Attempt::default())?;
        let outcome = execution.launch(self.launch, drop);
        execution.end(outcome.as_ref().err(), false);
        outcome.map(|_| execution.verdict())
    }

    /// The graph that it would run with the default options.
    pub fn plan(&self) -> Plan {
        self.plan_with(&Options::default())
    }

    /// The graph that it would run with `options`.
    pub fn plan_with(&self, options: &Options) -> Plan {
        Plan::new(&self.description, &options.config())
    }
}

impl<Out: Send + 'static> Job<'static, Out> {
    /// Starts it on threads of its own, with the default options.
    pub fn spawn(self) -> Handle<Out> {
        self.spawn_with(Options::default())
    }

    /// Starts it on threads of its own. With [`hosts`](Options::hosts), it first waits for the other processes.
    pub fn spawn_with(self, options: Options) -> Handle<Out> {
        let spawned = OnlyAttempt::prepare(self, options).and_then(|attempt| {
            Handle::spawn(Arc::clone(&attempt.run.control), move |delivery| {
                let early = Arc::clone(&delivery);
                delivery.deliver(attempt.finish(move |error| early.deliver(Err(error))));
            })
        });
        spawned.unwrap_or_else(Handle::failed)
    }
}

impl<Out> fmt::Debug for Job<'_, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.description.name).finish_non_exhaustive()
    }
}

/// A job that is ready to be launched, and will not be restarted.
struct OnlyAttempt<'a, Out> {
    run: Run,
    execution: Arc<Execution>,
    launch: Launcher<'a, Out>,
}

impl<'a, Out> OnlyAttempt<'a, Out> {
    fn prepare(job: Job<'a, Out>, options: Options) -> Result<Self> {
        if options.restarts.is_some_and(|restarts| restarts > 0) {
            return Err("`--restarts` needs a program that runs its job with `dataflow::supervise`".into());
        }
        let (mut job, run) = Run::start(job, options)?;
        Ok(Self { execution: run.prepare(&mut job, 0)?, run, launch: job.launch })
    }

    /// Runs the job to its end. `on_stuck` is given the error of a job that has failed, if a source's function then
    /// keeps this from returning.
    fn finish(self, on_stuck: impl FnOnce(Error) + 'static) -> Result<Out> {
        let execution = Arc::clone(&self.execution);
        let result = self.execution.launch(self.launch, move |error| {
            execution.end(Some(&error), false);
            on_stuck(error);
        });
        self.execution.end(result.as_ref().err(), false);
        result
    }
}
