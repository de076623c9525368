//! Running a job again after a failure.
//!
//! 1. The supervisor starts what outlasts an attempt: the dashboard's server, and the listening for signals.
//! 2. It makes the job, meets the other processes of a cluster, and runs the attempt on a thread of its own. So a
//!    source that never returns cannot keep the next attempt from starting.
//! 3. When the attempt ends, the supervisor decides whether another follows, and only then tells the observers.
//! 4. It pauses, and goes back to step 2. A stop ends the pause, and the wait for other processes.
//!
//! A drain ends the restarts too. The next attempt would be drained before it had read anything, and would then finish
//! without the records that the failed attempt had read.
//!
//! The processes of a cluster do not agree on restarts. A failure in one ends the attempt in all, and they find each
//! other again as they do at the first start.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, mpsc};
use std::thread::{self, Scope};
use std::time::Duration;
use std::{iter, panic};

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
/// A `source` function may borrow from the caller. So if a failed attempt has left one blocked, this says so on the
/// standard error, and gives its result only when that function returns. [`spawn_supervised`] does not wait.
///
/// # Errors
/// The last attempt's error, once the restarts are used up or the job has been stopped or drained, or at once if that
/// error [is permanent](Error::is_permanent).
pub fn supervise<'a, Out: Send>(options: Options, mut make: impl FnMut() -> Job<'a, Out>) -> Result<Out> {
    let (first, supervisor) = Supervisor::start(make(), options)?;
    let owns_process = supervisor.run.owns_process();
    thread::scope(|scope| {
        let Outcome { result, stuck } = supervisor.run(scope, first, make);
        if let (Err(error), false) = (&result, stuck.is_empty()) {
            report_stuck(error, owns_process);
        }
        // The process must not exit after a success, as the caller has yet to use the result.
        for StuckAttempt { number, error, .. } in stuck {
            observers::tell(&format!(
                "the job has ended, but `supervise` waits for a source's function that attempt {number} left blocked; have \
                 the function return once `out.is_stopping()`, or use `spawn_supervised`, which does not wait. That \
                 attempt's error was: {error}"
            ));
        }
        result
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
    stuck: Vec<StuckAttempt>,
}

/// An attempt that has failed, and has left a source running.
struct StuckAttempt {
    /// Counted from 1.
    number: u32,
    error: Error,
    /// It disconnects when the source has returned.
    ended: mpsc::Receiver<()>,
}

struct Outcome<Out> {
    result: Result<Out>,
    /// The attempts whose source has still not returned.
    stuck: Vec<StuckAttempt>,
}

/// What follows an attempt.
enum Next<Out> {
    Restart(Error),
    Return(Result<Out>),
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
        let mut next = self.attempt(scope, first, None);
        let result = loop {
            next = match next {
                Next::Return(result) => break result,
                Next::Restart(error) => {
                    self.pause_after(&error);
                    match self.unless_ending(error) {
                        Next::Restart(error) => self.attempt(scope, make(), Some(error)),
                        last => last,
                    }
                }
            };
        };
        self.stuck.retain(|attempt| attempt.ended.try_recv() == Err(mpsc::TryRecvError::Empty));
        Outcome { result, stuck: self.stuck }
    }

    /// Runs one attempt. `earlier` is the error of the attempt before it.
    fn attempt<'s, 'a: 's, Out: Send + 's>(
        &mut self,
        scope: &'s Scope<'s, '_>,
        mut job: Job<'a, Out>,
        earlier: Option<Error>,
    ) -> Next<Out> {
        let execution = match self.run.prepare(&mut job, self.restarts) {
            Ok(execution) => execution,
            Err(error) => return self.after(error),
        };
        let result = match earlier {
            // The drain came while the job was being made, or was waiting for its cluster.
            Some(error) if self.run.control.is_drained() => Err(error),
            _ => self.launch(scope, &execution, job.launch),
        };
        if execution.has_checkpointed() && execution.report().elapsed() >= HEALTHY {
            self.in_a_row = 0;
        }
        let next = result.map_or_else(|error| self.after(error), |out| Next::Return(Ok(out)));
        match &next {
            Next::Restart(error) => execution.end(Some(error), true),
            Next::Return(result) => execution.end(result.as_ref().err(), false),
        }
        next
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
                self.stuck.push(StuckAttempt { number: self.restarts.saturating_add(1), error: error.clone(), ended });
                Err(error)
            }
            Err(mpsc::RecvError) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
        }
    }

    /// Decides what follows an attempt that has ended with `error`.
    fn after<Out>(&self, error: Error) -> Next<Out> {
        if error.is_stopped() || error.is_permanent() || self.in_a_row >= self.limit {
            return Next::Return(Err(error));
        }
        match self.run.control.spent_input() {
            Some(input) => not_restarted(error.permanent(), &format!("it cannot read {input} again")),
            None => self.unless_ending(error),
        }
    }

    /// A restart after `error`, unless the job has been asked to end.
    fn unless_ending<Out>(&self, error: Error) -> Next<Out> {
        if self.run.control.is_stopped.load(SeqCst) {
            Next::Return(Err(error))
        } else if self.run.control.is_drained() {
            not_restarted(error, "it has been drained")
        } else {
            Next::Restart(error)
        }
    }

    /// Tells of the restart that follows `error`, and waits for its time.
    fn pause_after(&mut self, error: &Error) {
        let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(self.in_a_row)).min(LONGEST_PAUSE);
        (self.in_a_row, self.restarts) = (self.in_a_row + 1, self.restarts.saturating_add(1));
        let (restart, limit) = (self.in_a_row, self.limit);
        tracing::warn!(target: "dataflow", %error, restart, limit, ?pause, "job restarting");
        if self.run.owns_process() {
            observers::tell(&format!("Error: {error}\nrestart {restart} of {limit} in {pause:?}"));
        }
        self.run.control.sleep(pause);
    }
}

fn not_restarted<Out>(error: Error, reason: &str) -> Next<Out> {
    Next::Return(Err(error.with_leftovers(iter::once(format!("the job is not restarted, since {reason}")))))
}
