//! The typed half of a source's task: the factories that give each subtask a reader, and that reader with its output.

use std::thread;

use dataflow_core::codec::{Encoder, Exact};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::{Batch, Cause, Checkpoint, Intake, Poll, Polled, Reader, Replay, Source};

use super::source::{ErasedReader, PollRequest, SourceTask};
use super::{Environment, Task, TaskFactory};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{ByBatch, FlushReason, Outlet, Outlets, Output, Outputs};
use crate::plan::Partitioner;

pub(crate) struct SourceFactory<'a, S: Source> {
    pub source: S,
    pub outlet: Outlet<'a, S::Batch>,
}

impl<S: Source> TaskFactory for SourceFactory<'_, S> {
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        start(task.check_own(self.source.reader(&task.subtask))?, &self.outlet, task, environment)
    }

    fn close(&self) -> Result<(), Cause> {
        self.source.close()
    }
}

/// That of a source in a checkpointed job.
pub(crate) struct ReplayFactory<'a, S: Replay>(pub SourceFactory<'a, S>);

impl<S: Replay> TaskFactory for ReplayFactory<'_, S> {
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        self.0.build(task, environment)
    }

    fn save_position(&self, out: &mut Encoder) -> Result<(), Cause> {
        out.put(&Exact(self.0.source.position()?))?;
        out.expect::<Exact<S::Position>>();
        Ok(())
    }

    fn acknowledge(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        checkpoint.values().try_for_each(|position| self.0.source.acknowledge(position?))
    }

    fn close(&self) -> Result<(), Cause> {
        self.0.close()
    }
}

/// That of a source which an earlier run read to its end.
pub(crate) struct EndedSourceFactory<'a, B>(pub Outlet<'a, B>);

impl<B: Batch> TaskFactory for EndedSourceFactory<'_, B> {
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        start(Reader::polled(|_: &mut Intake<'_, B>| Ok(Polled::End)), &self.0, task, environment)
    }
}

fn start<'b, B: Batch>(
    reader: Reader<'b, B>,
    outlet: &'b Outlet<'_, B>,
    task: &TaskState,
    environment: &Environment<'b>,
) -> Result<Box<dyn Task + 'b>, Halt> {
    let (reader, threads) = reader.into_parts();
    let owner = || task.job.gauges.owner(&task.subtask);
    for fill in threads.detached {
        let owner = owner();
        task.check_own(thread::Builder::new().name("dataflow-source".into()).spawn(move || owner.of(fill)))?;
    }
    for fill in threads.joined {
        let owner = owner();
        task.check_own((environment.spawn)(Box::new(move || owner.of(fill))))?;
    }
    // A `partition_custom` decodes the records to look at them. If the first were bad, no batch would bring on the error.
    let mut edges = task.job.graph().edges.iter().filter(|edge| edge.from == task.chain);
    let is_direct = edges.any(|edge| edge.delivery.is_direct() && edge.partitioner != Partitioner::Custom);
    let mut reader = TypedReader { reader, output: outlet.open(&task.subtask), is_direct };
    task.check_own(reader.start())?;
    Ok(Box::new(SourceTask::new(Box::new(reader), task, environment)))
}

struct TypedReader<'b, 'a, B> {
    reader: Box<dyn Poll<B> + 'b>,
    output: Output<B, ByBatch<'a, B>>,
    /// Whether the next task takes each batch whole and on this thread, and so may be left to decode its records.
    is_direct: bool,
}

impl<B: Batch> ErasedReader for TypedReader<'_, '_, B> {
    dataflow_core::forward_to_reader!(reader);

    fn poll(&mut self, request: &mut PollRequest<'_>) -> Result<(Polled, usize), Cause> {
        let (batch, limit) = (&mut self.output.staged.records, self.output.limit.records);
        request.wanted = request.wanted.min(limit);
        batch.clear();
        // It has its full size from the start. Growing with the blocks would leave a page of each size with the allocator.
        batch.reserve(limit);
        let polled = self.reader.poll(&mut Intake::new(batch, request))?;
        if request.is_for_another_process() {
            batch.clear();
        }
        let records = batch.len();
        if records > 0 && (!self.is_direct || Output::<B, ByBatch<'_, B>>::OWNS_MEMORY) {
            self.output.encode_staged();
        }
        let staged = &mut self.output.staged;
        if !self.is_direct || staged.records.len() < records {
            staged.records.complete().map_err(|failure| failure.cause)?;
        }
        Ok((polled, records))
    }

    fn stop(&mut self) -> usize {
        self.output.staged.records.clear();
        self.reader.stop(&mut self.output.staged.records);
        self.output.staged.records.len()
    }

    fn flush(&mut self, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        self.output.flush(reason, task)?;
        // Even a small batch leaves at once, as the next poll needs the buffer.
        if self.output.staged.len() == 0 { Ok(()) } else { self.output.flush(FlushReason::Overdue, task) }
    }
}
