//! Puts a job together from what its generated code hands over, runs it, and judges the outcome.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use super::layout::Layout;
use super::task::{Blueprint, TaskContext};
use super::{Control, panics, worker};
use crate::edge::{Inbox, Wires};
use crate::time::Alignment;
use crate::{Cause, Error, Report, Result, Stopping};

/// A worker that cannot send runs later tasks on top of its stack, as many deep as the job has chains.
const STACK_BYTES: usize = 32 << 20;

/// A job under construction: first its sources, then the edges and chains in order.
pub struct Launch<'a> {
    pub(super) job: Arc<Control>,
    pub(super) read_in_blocks: Vec<usize>,
    /// Made when the first edge needs it, by when every source is open.
    site: Option<Site>,
    blueprints: Vec<(usize, Box<dyn Blueprint + 'a>)>,
}

/// What the workers build their tasks on.
pub(crate) struct Site {
    pub job: Arc<Control>,
    pub layout: Layout,
    /// One for each route.
    pub wires: Vec<Arc<Wires>>,
    pub alignment: Alignment,
}

impl Site {
    fn new(job: &Arc<Control>, read_in_blocks: &[usize]) -> Self {
        let layout = Layout::new(&job.plan, job.options.batch_size, read_in_blocks);
        let wires = layout.routes.iter().map(|&route| Arc::new(Wires::new(route, job.options.queue_size))).collect();
        let timed_sources = layout.chains.iter().zip(job.plan.spec().chains).enumerate();
        let timed_sources = timed_sources.filter(|(_, (_, spec))| spec.clocks > 1);
        let alignment =
            Alignment::new(&job.plan, timed_sources.filter_map(|(at, (chain, _))| Some((at, chain.source?))));
        Self { job: Arc::clone(job), layout, wires, alignment }
    }

    pub(super) fn inbox(&self, context: &TaskContext) -> Inbox {
        let edges = self.wires.iter().filter(|wires| wires.route.to == context.chain);
        Inbox::new(edges, &self.layout.origins, context.subtask.index)
    }
}

impl<'a> Launch<'a> {
    /// Starts on the job that `job` controls.
    pub fn new(job: Arc<Control>) -> Self {
        Self { job, read_in_blocks: Vec::new(), site: None, blueprints: Vec::new() }
    }

    /// Refuses to run if one of `node`'s settings is wrong.
    pub fn check<T>(&self, node: usize, setting: Result<T, String>) -> Result<T> {
        setting.map_err(|reason| self.job.plan.error(node, None, reason.into()))
    }

    pub(super) fn set_up(&self, chain: usize, open: impl FnOnce() -> Result<(), Cause>) -> Result<()> {
        let opened = panics::catch(open).unwrap_or_else(|panic| Err(panic.into()));
        opened.map_err(|cause| self.job.plan.error(self.job.plan.spec().chains[chain].head, None, cause))
    }

    pub(super) fn site(&mut self) -> &Site {
        self.site.get_or_insert_with(|| Site::new(&self.job, &self.read_in_blocks))
    }

    pub(super) fn add(&mut self, chain: usize, blueprint: Box<dyn Blueprint + 'a>) {
        self.blueprints.push((chain, blueprint));
    }

    /// Runs the job to its end. `collects` says whether it returns records.
    pub fn run(mut self, collects: bool) -> Result<Report> {
        let site = self.site.take().unwrap_or_else(|| Site::new(&self.job, &self.read_in_blocks));
        self.blueprints.sort_by_key(|&(chain, _)| (site.layout.chains[chain].level, chain));
        thread::scope(|scope| {
            let (site, blueprints) = (&site, self.blueprints.as_slice());
            for index in 0..site.job.plan.slots() {
                let thread = thread::Builder::new().name(format!("dataflow-{index}")).stack_size(STACK_BYTES);
                if let Err(cause) = thread.spawn_scoped(scope, move || worker::run(index, site, blueprints)) {
                    site.job.cancel(format!("cannot start the thread of worker {index}: {cause}").into());
                    break;
                }
            }
        });
        let leftovers = self.blueprints.iter().filter_map(|(_, blueprint)| blueprint.leftovers());
        self.judge(collects).map_err(|error| error.with_leftovers(leftovers))?;
        Ok(Report::of(&self.job))
    }

    fn judge(&self, collects: bool) -> Result<()> {
        let job = &self.job;
        let cancelled = match job.take_failure() {
            Some(failure) if !failure.is_stopped() => return Err(failure),
            failure => failure.is_some(),
        };
        let cut_short = cancelled || job.was_cut_short();
        let needs_whole = collects || self.blueprints.iter().any(|(_, blueprint)| blueprint.needs_whole_input());
        if !(cancelled || cut_short && (needs_whole || job.holds_records())) {
            let planned = self.blueprints.iter().filter(|(chain, _)| *chain < job.stats.len());
            // Sources commit their positions on closing, so that comes last.
            planned.clone().try_for_each(|(chain, blueprint)| self.set_up(*chain, || blueprint.publish()))?;
            planned.into_iter().try_for_each(|(chain, blueprint)| self.set_up(*chain, || blueprint.close()))?;
        }
        if cut_short && (needs_whole || job.interrupted.load(SeqCst)) { Err(Error::from(Stopping)) } else { Ok(()) }
    }
}
