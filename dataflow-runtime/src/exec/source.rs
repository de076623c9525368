//! The chain of a source: opens it, and gives each subtask a reader.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use super::launch::{Launch, Site};
use super::layout;
use super::source_task::{Read, Reading, SourceTask};
use super::task::{Blueprint, Built, TaskContext, Turn};
use crate::cluster::Walk;
use crate::edge::{Duty, Out, Outlet, Outlets, Outputs};
use crate::error::{Flow, Halt};
use crate::{Batch, Cause, Intake, Opening, Poll, Polled, Reader, Result, Source, Subtask};

impl<'a> Launch<'a> {
    /// Opens a source and adds its chain.
    pub fn source<S: Source + 'a>(&mut self, chain: usize, source: S) -> Result<Outlet<'a, S::Batch>> {
        let Some(opened) = self.open_source(chain, source)? else { return Ok(Outlet::plain()) };
        let outlet = opened.outlet.clone();
        self.add(chain, Box::new(opened));
        Ok(outlet)
    }

    /// Adds the chain of a source that an earlier run read to its end.
    pub(super) fn ended_source<B: Batch + 'a>(&mut self, chain: usize) -> Outlet<'a, B> {
        let outlet = Outlet::plain();
        self.add(chain, Box::new(Ended(outlet.clone())));
        outlet
    }

    /// None if it has no subtask in this process.
    pub(super) fn open_source<S: Source>(&mut self, chain: usize, mut source: S) -> Result<Option<SourceChain<'a, S>>> {
        let mut opening = self.opening(chain);
        if self.takes_part(chain) {
            self.set_up(chain, || source.open(&mut opening))?;
        }
        self.note_blocks(chain, &opening)?;
        Ok(self.takes_part(chain).then(|| SourceChain { source, outlet: Outlet::plain() }))
    }

    fn opening(&self, chain: usize) -> Opening {
        let (job, plan) = (Arc::clone(&self.job), &self.job.plan);
        let (node, parallelism) = (plan.spec().chains[chain].head, plan.chain_parallelism(chain));
        Opening {
            subtask: Subtask { index: job.member.process, parallelism, node, job },
            timed: layout::is_timed(plan, chain),
            blocks_in_order: None,
            meter: self.job.metrics.meters[node].clone(),
        }
    }

    /// Every process must lay the edges out alike, even one that has not opened the source.
    fn note_blocks(&mut self, chain: usize, opening: &Opening) -> Result<()> {
        let in_order = self.gather(opening.blocks_in_order)?[0];
        self.read_in_blocks.extend((in_order == Some(true)).then_some(chain));
        if in_order.is_some() && opening.processes() > 1 {
            self.walked.push(chain);
            opening.meter.repeat();
        }
        Ok(())
    }
}

pub(super) struct SourceChain<'a, S: Source> {
    pub source: S,
    pub outlet: Outlet<'a, S::Batch>,
}

impl<S: Source> Blueprint for SourceChain<'_, S> {
    fn build<'b>(&'b self, context: &TaskContext, site: &'b Site) -> Result<Built<'b>, Halt> {
        let reader = context.check(context.subtask.node, self.source.reader(&context.subtask))?;
        start(reader, &self.outlet, context, site)
    }

    fn close(&self) -> Result<(), Cause> {
        self.source.close()
    }
}

struct Ended<'a, B>(Outlet<'a, B>);

impl<B: Batch> Blueprint for Ended<'_, B> {
    fn build<'b>(&'b self, context: &TaskContext, site: &'b Site) -> Result<Built<'b>, Halt> {
        start(Reader::polled(|_: &mut Intake<'_, B>| Ok(Polled::End)), &self.0, context, site)
    }
}

fn start<'b, B: Batch>(
    Reader { poll: reader, threads, detached }: Reader<'b, B>,
    outlet: &'b Outlet<'_, B>,
    context: &TaskContext,
    site: &'b Site,
) -> Result<Built<'b>, Halt> {
    for fill in detached {
        context.check(context.subtask.node, thread::Builder::new().name("dataflow-source".into()).spawn(fill))?;
    }
    let typed = TypedReader { reader, out: outlet.open(&context.subtask) };
    Ok(Built { task: Box::new(SourceTask::new(Box::new(typed), context, site)), helpers: threads })
}

struct TypedReader<'b, 'a, B> {
    reader: Box<dyn Poll<B> + 'b>,
    out: Out<'a, B>,
}

impl<B: Batch> Reading for TypedReader<'_, '_, B> {
    fn poll(&mut self, split: usize, wanted: usize, walk: Option<&Walk>) -> Result<Read, Cause> {
        let (batch, wanted) = (&mut self.out.staged.records, wanted.min(self.out.limit.records));
        batch.clear();
        // At full size from the start: growing with the blocks would leave a page of each size with the allocator.
        batch.reserve(self.out.limit.records);
        let mut intake = Intake { batch, wanted, split, block: None, walk, watermark: None };
        let polled = self.reader.poll(&mut intake)?;
        if intake.skips_block() {
            intake.batch.clear();
        }
        Ok(Read { polled, records: intake.batch.len(), block: intake.block, watermark: intake.watermark })
    }

    fn splits(&mut self) -> Result<(usize, Option<Duration>), Cause> {
        Ok((self.reader.splits()?, self.reader.expects_splits()))
    }

    fn split_name(&self, split: usize) -> Option<String> {
        self.reader.split_name(split)
    }

    fn barrier(&mut self, number: u64) -> Result<(), Cause> {
        self.reader.barrier(number)
    }

    fn pause(&mut self) -> Result<(), Cause> {
        self.reader.pause()
    }

    fn unread_split(&self) -> Option<usize> {
        self.reader.unread_split()
    }

    fn stop(&mut self) -> usize {
        self.out.staged.records.clear();
        self.reader.stop(&mut self.out.staged.records);
        self.out.staged.records.len()
    }

    fn ends_on_drain(&self) -> bool {
        self.reader.ends_on_drain()
    }

    fn is_caught_up(&self) -> bool {
        self.reader.is_caught_up()
    }

    fn settle(&mut self, duty: Duty, turn: &Turn<'_>) -> Flow {
        self.out.settle(duty, turn)
    }
}
