//! Running a job again after a failure.
//!
//! 1. The supervisor starts what outlasts an attempt: the dashboard's server, and the listening for signals.
//! 2. It makes the job, meets the other processes of a cluster, and runs the attempt on a thread of its own. So a
//!    source that never returns cannot keep the next attempt from starting.
//! 3. When the attempt ends, the supervisor decides whether another follows, and only then tells the observers.
//! 4. It pauses, and goes back to step 2. A stop ends the pause, and the wait for other processes.
//!
//! The processes of a cluster do not agree on restarts. A failure in one ends the attempt in all, and they find each
//! other again as they do at the first start.

use std::panic;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread::{self, Scope};
use std::time::Duration;

use dataflow_runtime::Execution;

use crate::job::Launcher;
use crate::run::{Run, report_stuck};
use crate::{Error, Handle, Job, Options, Result, observers};

const DEFAULT_RESTARTS: u32 = 10;
/// The pause doubles with each restart in a row.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// An attempt that has run this long and taken a checkpoint ends a row of failures. A service would otherwise use up
/// its restarts on failures that are weeks apart.
const HEALTHY: Duration = Duration::from_secs(600);

/// Runs the job that `make` gives, and after a failure makes and runs it again, up to [`Options::restarts`] times in a
/// row.
///
/// A checkpointed job resumes from its last checkpoint, and any other starts over. The dashboard and the handling of
/// signals last across attempts. [`manual::service`](crate::manual::service) has the rules.
///
/// ```
/// use dataflow::prelude::*;
///
/// let numbers = dataflow::supervise(Options::default().restarts(3), || dataflow! {
///     let all = range(1..=3) -> collect();
/// })?;
/// assert_eq!(numbers.all, [1, 2, 3]);
/// # Ok::<(), dataflow::Error>(())
/// ```
///
/// # Errors
/// The last attempt's error, once the restarts are used up or the job has been stopped, or at once if that error
/// [is permanent](Error::is_permanent).
pub fn supervise<'a, Out: Send>(options: Options, mut make: impl FnMut() -> Job<'a, Out>) -> Result<Out> {
    let (first, supervisor) = Supervisor::start(make(), options)?;
    let owns_process = supervisor.run.owns_process();
    thread::scope(|scope| {
        let Outcome { result, has_stuck_source } = supervisor.run(scope, first, make);
        result.inspect_err(|error| {
            if has_stuck_source {
                report_stuck(error, owns_process);
            }
        })
    })
}

/// As [`supervise`], on threads of its own. It returns at once, even in a cluster.
pub fn spawn_supervised<Out: Send + 'static>(
    options: Options,
    mut make: impl FnMut() -> Job<'static, Out> + Send + 'static,
) -> Handle<Out> {
    let spawned = Supervisor::start(make(), options).and_then(|(first, supervisor)| {
        Handle::spawn(Arc::clone(&supervisor.run.control), move |delivery| {
            thread::scope(|scope| delivery.deliver(supervisor.run(scope, first, make).result));
        })
    });
    spawned.unwrap_or_else(Handle::failed)
}

struct Supervisor {
    run: Run,
    /// The most restarts in a row.
    limit: u32,
    in_a_row: u32,
    restarts: u32,
    /// For each attempt that left a source running, a channel that disconnects when the source has returned.
    stuck: Vec<mpsc::Receiver<()>>,
}

struct Outcome<Out> {
    result: Result<Out>,
    /// Whether the source of some attempt has still not returned.
    has_stuck_source: bool,
}

impl Supervisor {
    fn start<'a, Out>(first: Job<'a, Out>, options: Options) -> Result<(Job<'a, Out>, Self)> {
        let limit = options.restarts.unwrap_or(DEFAULT_RESTARTS);
        let (first, run) = Run::start(first, options)?;
        Ok((first, Self { run, limit, in_a_row: 0, restarts: 0, stuck: Vec::new() }))
    }

    fn run<'s, 'a: 's, Out: Send + 's>(
        mut self,
        scope: &'s Scope<'s, '_>,
        first: Job<'a, Out>,
        mut make: impl FnMut() -> Job<'a, Out>,
    ) -> Outcome<Out> {
        let mut job = first;
        let result = loop {
            match self.attempt(scope, job) {
                (Err(error), true) if !self.is_stopped_in_pause(&error) => job = make(),
                (result, _) => break result,
            }
        };
        let has_stuck_source = self.stuck.iter().any(|source| source.try_recv() == Err(mpsc::TryRecvError::Empty));
        Outcome { result, has_stuck_source }
    }

    /// Runs one attempt, and says whether another is to follow.
    fn attempt<'s, 'a: 's, Out: Send + 's>(
        &mut self,
        scope: &'s Scope<'s, '_>,
        mut job: Job<'a, Out>,
    ) -> (Result<Out>, bool) {
        let execution = match self.run.prepare(&mut job, self.restarts) {
            Ok(execution) => execution,
            Err(error) => {
                let restarts = self.may_restart_after(&error);
                return (Err(error), restarts);
            }
        };
        let result = self.launch(scope, &execution, job.launch);
        if execution.has_checkpointed() && execution.report().elapsed() >= HEALTHY {
            self.in_a_row = 0;
        }
        let restarts = result.as_ref().is_err_and(|error| self.may_restart_after(error));
        execution.end(result.as_ref().err(), restarts);
        (result, restarts)
    }

    /// Runs an attempt until it has returned, or has failed and waits for nothing but a source.
    fn launch<'s, 'a: 's, Out: Send + 's>(
        &mut self,
        scope: &'s Scope<'s, '_>,
        execution: &Arc<Execution>,
        launch: Launcher<'a, Out>,
    ) -> Result<Out> {
        let (execution, (stuck, early_error), (alive, ended)) =
            (Arc::clone(execution), mpsc::channel(), mpsc::channel());
        let thread = thread::Builder::new().name("dataflow".into()).spawn_scoped(scope, move || {
            let _alive = alive;
            execution.launch(launch, move |error| _ = stuck.send(error))
        })?;
        match early_error.recv() {
            Ok(error) => {
                self.stuck.push(ended);
                Err(error)
            }
            Err(mpsc::RecvError) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
        }
    }

    fn may_restart_after(&self, error: &Error) -> bool {
        let is_stopped = error.is_stopped() || self.run.control.is_stopped.load(SeqCst);
        !is_stopped && !error.is_permanent() && self.in_a_row < self.limit
    }

    /// Tells of the restart that follows `error`, and waits for its time.
    fn is_stopped_in_pause(&mut self, error: &Error) -> bool {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.in_a_row)).min(LONGEST_PAUSE);
        (self.in_a_row, self.restarts) = (self.in_a_row + 1, self.restarts.saturating_add(1));
        let (restart, limit) = (self.in_a_row, self.limit);
        tracing::warn!(target: "dataflow", %error, restart, limit, ?pause, "job restarting");
        if self.run.owns_process() {
            observers::tell(&format!("Error: {error}\nrestart {restart} of {limit} in {pause:?}"));
        }
        self.run.control.is_stopped_within(pause)
    }
}
