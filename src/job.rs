//! What `dataflow!` gives, and the ways to run it.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::{fmt, panic, process};

use crossbeam_channel::{Receiver, Sender, bounded};
use dataflow_runtime::glue::Description;
use dataflow_runtime::{Config, Execution, Launch, SavepointPath};

use crate::signals::Listening;
use crate::{Error, Options, Plan, PlanFormat, Report, Result, observers, saved};

/// A job that has not started. `Out` is what running it returns: a [`Report`], or a value with a field for each
/// `collect()`.
#[must_use = "a job does nothing until `run` or `spawn` is called"]
pub struct Job<'a, Out = Report> {
    description: Arc<Description>,
    /// Owns the captures. Evaluates the sources and sinks, wires the chains and runs them.
    launch: Launcher<'a, Out>,
}

type Launcher<'a, Out> = Box<dyn FnOnce(Launch) -> Result<Out> + Send + 'a>;

impl<'a, Out> Job<'a, Out> {
    #[doc(hidden)]
    pub fn new(description: Description, launch: Launcher<'a, Out>) -> Self {
        Self { description: Arc::new(description), launch }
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
        let (job, run) = self.prepare(options)?;
        let owns_process = run.owns_process;
        run.finish(job.launch, move |error| {
            // The source may borrow from the caller, so this call cannot return before the source does.
            let _ = writeln!(io::stderr(), "Error: {error}");
            if owns_process {
                process::exit(1);
            }
        })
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
        let execution = Execution::prepare(&self.description, config, &[])?;
        let outcome = execution.launch(self.launch, drop);
        execution.end(outcome.as_ref().err());
        outcome.map(|_| execution.verdict())
    }

    /// Makes it ready to be launched, unless `options` only ask a question. The answer to that ends the process.
    fn prepare(self, options: Options) -> Result<(Self, Run)> {
        if let Some(operator) = &options.inspect {
            saved::print(&options, operator.as_deref())?;
        } else if options.check_resume {
            let verdict = self.check_resume(&options)?;
            // Whoever closed the pipe goes by the exit status.
            let _ = writeln!(io::stdout(), "{verdict}");
        } else {
            return Run::prepare(&self.description, options).map(|run| (self, run));
        }
        process::exit(0)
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
        Handle(self.prepare(options).and_then(|(job, run)| {
            let (execution, (results, result)) = (Arc::clone(&run.execution), bounded(2));
            let work = move || {
                let early: Sender<Result<Out>> = results.clone();
                // The handle may have been dropped.
                let _ = results.send(run.finish(job.launch, move |error| _ = early.send(Err(error))));
            };
            let thread = thread::Builder::new().name("dataflow".into()).spawn(work)?;
            Ok(Running { execution, result, thread })
        }))
    }
}

impl<Out> fmt::Debug for Job<'_, Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job").field("name", &self.description.name).finish_non_exhaustive()
    }
}

/// A job that is ready to be launched.
struct Run {
    execution: Arc<Execution>,
    signals: Option<Listening>,
    /// Whether its options came from a command line, so that it has the process to itself.
    owns_process: bool,
}

impl Run {
    fn prepare(description: &Arc<Description>, options: Options) -> Result<Self> {
        let (config, owns_process) = (options.config(), options.from_command_line);
        let plan = Plan::new(description, &config);
        plan.check()?;
        if let Some(format) = options.plan {
            let text = match format {
                PlanFormat::Text => plan.to_string(),
                PlanFormat::Json => plan.to_json(),
                PlanFormat::Mermaid => plan.to_mermaid(),
                PlanFormat::Dot => plan.to_dot(),
            };
            // Whoever closed the pipe has seen enough.
            let _ = writeln!(io::stdout(), "{text}");
            process::exit(0);
        }
        if plan.is_checkpointed() && owns_process && options.checkpoint_dir.is_none() && !options.no_checkpoints {
            return Err("this job is checkpointed: give it `--checkpoint-dir DIR`, or else `--no-checkpoints`".into());
        }
        let (drains, savepoint_dir) = (options.drain, options.savepoint_dir.clone().or(options.checkpoint_dir.clone()));
        let execution = Arc::new(Execution::prepare(description, config, &observers::add(options).observers)?);
        if drains {
            execution.drain();
        }
        let signals = owns_process.then(|| Listening::start(&execution, savepoint_dir.unwrap_or_default()));
        Ok(Self { signals, execution, owns_process })
    }

    /// Runs the job to its end. `on_stuck` is given the error of a job that has failed, if a source's function then
    /// keeps this from returning.
    fn finish<Out>(self, launch: Launcher<'_, Out>, on_stuck: impl FnOnce(Error) + 'static) -> Result<Out> {
        let execution = Arc::clone(&self.execution);
        let result = self.execution.launch(launch, move |error| {
            execution.end(Some(&error));
            on_stuck(error);
        });
        self.execution.end(result.as_ref().err());
        // The observers have been told by now. A dashboard that stays may have waited for a signal.
        drop(self.signals);
        result
    }
}

/// A running job. Dropping the handle leaves the job running.
#[must_use = "`join` gives the job's result, and its error if it failed"]
pub struct Handle<Out = Report>(Result<Running<Out>>);

struct Running<Out> {
    execution: Arc<Execution>,
    result: Receiver<Result<Out>>,
    thread: JoinHandle<()>,
}

impl<Out> Handle<Out> {
    /// Ends the sources and lets the records under way through, but fires no window or timer early and renames no
    /// single file. A job with checkpoints takes a last one, to resume from. Returns at once:
    /// [`join`](Self::join) waits.
    pub fn stop(&self) {
        if let Ok(running) = &self.0 {
            running.execution.stop();
        }
    }

    /// Ends the sources as if their input had ended. Returns at once: [`join`](Self::join) waits.
    pub fn drain(&self) {
        if let Ok(running) = &self.0 {
            running.execution.drain();
        }
    }

    /// Takes a checkpoint now, and copies it to the new folder `path` as a savepoint. No job ever changes or deletes
    /// that, and [`start_from`](Options::start_from) starts a new job from it. Returns once it is on the disk.
    ///
    /// The job goes on. If it has been stopped or has finished, the savepoint is a copy of its last checkpoint.
    ///
    /// # Errors
    /// If the job takes no checkpoints or has failed, or if `path` is in use or cannot be written. The job is not
    /// affected.
    pub fn savepoint(&self, path: impl Into<PathBuf>) -> Result<()> {
        let (running, (reply, outcome)) = (self.0.as_ref().map_err(Error::clone)?, bounded(1));
        running.execution.savepoint(SavepointPath::At(path.into()), move |written| _ = reply.send(written));
        outcome.recv().map_err(|_| "cannot write a savepoint: the job has ended")?.map(drop)
    }

    /// Whether [`join`](Self::join) would return without waiting.
    pub fn is_finished(&self) -> bool {
        self.0.iter().all(|running| !running.result.is_empty() || running.thread.is_finished())
    }

    /// The counts so far.
    pub fn report(&self) -> Report {
        self.0.as_ref().map_or_else(|_| Report::default(), |running| running.execution.report())
    }

    /// Waits for the job's end.
    ///
    /// # Errors
    /// As [`Job::run`]. Also, with [`is_stopped`](crate::Error::is_stopped), if the job was stopped and has a
    /// `collect()` or a single-file sink: part of a result must never pass for the whole.
    pub fn join(self) -> Result<Out> {
        let Running { result, thread, .. } = self.0?;
        result.recv().unwrap_or_else(|_| panic::resume_unwind(thread.join().expect_err("only a panic gives no result")))
    }
}

impl<Out> fmt::Debug for Handle<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle").field("is_finished", &self.is_finished()).finish_non_exhaustive()
    }
}
