//! What lasts for all the attempts at a job: its options and observers, the requests to it, and the signals.

use std::io::{self, Write};
use std::sync::Arc;
use std::{mem, process};

use dataflow_runtime::{Attempt, Execution};

use crate::control::Control;
use crate::signals::Listening;
use crate::{Error, Job, Options, PlanFormat, Result, observers, saved};

pub(crate) struct Run {
    options: Options,
    pub control: Arc<Control>,
    /// Dropped after the observers have been told of the end, as a dashboard that stays waits for a signal.
    _signals: Option<Listening>,
}

impl Run {
    /// Checks the job against `options`, unless these only ask a question. The answer to that ends the process.
    pub fn start<'a, Out>(mut job: Job<'a, Out>, options: Options) -> Result<(Job<'a, Out>, Self)> {
        if let Some(operator) = &options.inspect {
            saved::print(&options, operator.as_deref())?;
        } else if options.check_resume {
            let verdict = job.check_resume(&options)?;
            // Whoever closed the pipe goes by the exit status.
            let _ = writeln!(io::stdout(), "{verdict}");
        } else {
            // A question that is asked right after a spawn must wait for the job, and not be refused.
            job.queries.open()?;
            return Self::new(&job, options).map(|run| (job, run)).map_err(Error::permanent);
        }
        process::exit(0)
    }

    fn new<Out>(job: &Job<'_, Out>, options: Options) -> Result<Self> {
        let (plan, owns_process) = (job.plan_with(&options), options.from_command_line);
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
        if plan.is_checkpointed() {
            crate::open_files::raise_limit();
        }
        let control = Arc::new(Control::default());
        if options.drain {
            control.drain();
        }
        let savepoint_dir = options.savepoint_dir.clone().or(options.checkpoint_dir.clone());
        let _signals = owns_process.then(|| Listening::start(&control, savepoint_dir.unwrap_or_default()));
        Ok(Self { options: observers::add(options), control, _signals })
    }

    /// Whether its options came from a command line, so that it has the process to itself.
    pub fn owns_process(&self) -> bool {
        self.options.from_command_line
    }

    /// Makes the attempt that follows so many `restarts` ready to be launched. In a cluster, this waits for the other
    /// processes.
    pub fn prepare<Out>(&self, job: &mut Job<'_, Out>, restarts: u32) -> Result<Arc<Execution>> {
        let (config, observers) = (self.options.config(), &self.options.observers);
        job.plan_with(&self.options).check().map_err(Error::permanent)?;
        let mut queries = mem::take(&mut job.queries);
        queries.open()?;
        let attempt = Attempt { restarts, is_stopped: Arc::clone(&self.control.is_stopped), queries };
        let execution = Arc::new(Execution::prepare(&job.description, config, observers, attempt)?);
        self.control.adopt(&execution);
        Ok(execution)
    }
}

/// Tells of the failure of a job whose source has not returned. That source may borrow from the caller, so the call
/// that runs the job cannot return before it does.
pub(crate) fn report_stuck(error: &Error, owns_process: bool) {
    let _ = writeln!(io::stderr(), "Error: {error}");
    if owns_process {
        process::exit(1);
    }
}
