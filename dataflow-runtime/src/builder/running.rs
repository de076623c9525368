//! Runs a job that has been put together, and judges the outcome.

use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Scope};
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded};
use dataflow_core::subtask::JobContext;
use dataflow_core::{Error, Result, Stopping};

use super::JobBuilder;
use crate::coordinator::Coordinator;
use crate::metrics::Report;
use crate::task::{Environment, Factories};
use crate::worker;

/// A worker that cannot send runs later tasks on top of its stack, as many deep as the job has chains.
const STACK_BYTES: usize = 32 << 20;
/// How long a failed job waits for the threads of its sources before it reports the failure without them.
const PATIENCE: Duration = Duration::from_secs(1);

impl JobBuilder<'_> {
    /// Runs the job to its end. `collects` says whether it returns records.
    pub fn run(mut self, collects: bool) -> Result<Report> {
        if let Some(restored) = self.restored.take_if(|_| self.job.config.is_trial) {
            self.try_resuming(&restored)?;
            return Ok(Report::of(&self.job, self.had_finished));
        }
        if let Some(coordinator) = self.coordinator.as_ref().filter(|_| self.had_finished) {
            let folder = coordinator.folder().display();
            self.job.announce(&format!("the job has already finished; to run it again, delete `{folder}`"));
            self.gather(())?;
            return Ok(Report::of(&self.job, true));
        }
        self.run_workers();
        self.judge(collects).map_err(|error| with_leftovers(error, &self.factories, self.coordinator.as_ref()))?;
        Ok(Report::of(&self.job, false))
    }

    fn run_workers(&mut self) {
        self.exchanges();
        let Self { job, exchanges, factories, coordinator, restored, silences, on_stuck, .. } = self;
        factories.sort_by_key(|&(chain, _)| (job.graph().chains[chain].level, chain));
        let (job, factories, exchanges) =
            (&*job, factories.as_slice(), exchanges.as_ref().expect("the job is planned"));
        // No worker starts until every process has opened its sources and sinks. A failure is stored in the job.
        let _ = job.peers.gather(());
        // Each thread of a source has a sender, so the channel closes when the last has ended.
        let (alive, sources_alive) = bounded::<()>(0);
        thread::scope(|scope: &Scope<'_, '_>| {
            let mut workers = Vec::new();
            for index in job.member().share(job.plan.slots()).take_while(|_| job.lifecycle.check().is_ok()) {
                let (restored, alive, silences) = (restored.clone(), alive.clone(), &*silences);
                let work = move || {
                    let spawn = Box::new(move |read: Box<dyn FnOnce() + Send>| {
                        let (thread, alive) = (thread::Builder::new().name("dataflow-source".into()), alive.clone());
                        thread.spawn_scoped(scope, move || drop((read(), alive))).map(drop)
                    });
                    let environment = Environment { job, exchanges, silences, spawn };
                    worker::run(index, job, &environment, factories, restored);
                };
                let thread = thread::Builder::new().name(format!("dataflow-{index}")).stack_size(STACK_BYTES);
                match thread.spawn_scoped(scope, work) {
                    Ok(worker) => workers.push(worker),
                    Err(cause) => {
                        _ = job.lifecycle.fail(format!("cannot start the thread of worker {index}: {cause}").into())
                    }
                }
            }
            drop(alive);
            if let Some((coordinator, restored)) = coordinator.as_mut().zip(restored.take()) {
                // Its failure is stored in the job, like a task's.
                let _ = coordinator.run(restored, factories);
            }
            workers
                .into_iter()
                .for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));

            // A source's function may borrow from the caller, so the job cannot return before it does.
            if let Some(failure) = job.lifecycle.failure().filter(|failure| !failure.is_stopped())
                && sources_alive.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)
                && let Some(on_stuck) = on_stuck.take()
            {
                // Dropping the coordinator unlocks the folder, for a run that is to follow this one.
                let error = with_leftovers(failure.clone(), factories, coordinator.take().as_ref());
                on_stuck(error);
            }
        });
    }

    fn judge(&self, collects: bool) -> Result<()> {
        let job = &self.job;
        let needs_whole = collects || self.factories.iter().any(|(_, factory)| factory.needs_whole_input());
        // After this, every process knows all counts and flags, and so judges alike.
        let gathered = job.lifecycle.check().and_then(|()| job.peers.gather(needs_whole));
        let needs_whole = gathered.map_or(needs_whole, |all| all.contains(&true));
        let is_cancelled = match job.lifecycle.failure() {
            Some(failure) if !failure.is_stopped() => return Err(failure.clone()),
            failure => failure.is_some(),
        };
        let is_cut_short = is_cancelled || job.lifecycle.is_cut_short.load(SeqCst);
        let is_saved = job.takes_checkpoints() && !is_cancelled;
        // With checkpoints, the sinks have committed all that is theirs to publish before the end.
        if !(is_cancelled || is_cut_short && (is_saved || needs_whole || job.plan.holds_records())) {
            let planned = self.factories.iter().filter(|(chain, _)| *chain < job.plan.spec().chains.len());
            // Sources commit their positions on closing, so that comes last.
            planned.clone().try_for_each(|(chain, factory)| self.call(*chain, || factory.publish()))?;
            self.gather(())?;
            planned.into_iter().try_for_each(|(chain, factory)| self.call(*chain, || factory.close()))?;
            self.gather(())?;
            self.coordinator.iter().try_for_each(Coordinator::finish).map_err(|halt| job.lifecycle.explain(halt))?;
            self.gather(())?;
        }
        let is_lost = job.lifecycle.is_interrupted.load(SeqCst) && !is_saved;
        if is_cut_short && (needs_whole || is_lost) { Err(Error::from(Stopping)) } else { Ok(()) }
    }
}

/// Adds to a job's error what its sinks and its checkpoints have kept.
fn with_leftovers(error: Error, factories: &Factories<'_>, coordinator: Option<&Coordinator>) -> Error {
    let progress = coordinator.and_then(|coordinator| {
        let (number, folder) = (coordinator.latest()?, coordinator.folder().display());
        Some(format!("checkpoint {number} in `{folder}` holds the job's progress, so the next run goes on from there"))
    });
    error.with_leftovers(factories.iter().filter_map(|(_, factory)| factory.leftovers()).chain(progress))
}
