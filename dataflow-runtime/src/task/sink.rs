//! The chain of a sink that is an expression.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use dataflow_core::batch::{Runs, Stamps};
use dataflow_core::codec::Encoder;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::random::random_id;
use dataflow_core::sync::lock;
use dataflow_core::time::system_time;
use dataflow_core::{Batch, Cause, Checkpoint, Draft, Sink, Writer};
use dataflow_state::snapshot::{OUTPUT, WorkerSnapshot};

use super::input::Input;
use super::stream::{Body, StepReason, StreamTask};
use super::{Environment, Task, TaskFactory};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{Encoded, FlushReason, Gate, Provenance, Signal, SinkEncoder};

pub(crate) struct SinkFactory<'a, B, S, W> {
    gate: Gate<'a, B>,
    sink: S,
    encoder: Option<Arc<SinkEncoder<B>>>,
    commits: Commits,
    writer: PhantomData<fn() -> W>,
}

/// What stands in for checkpoints in a run without them, so that a sink with two phases still gets its commits.
struct Commits {
    job_id: String,
    /// The latest number. The lock also lets only one writer commit at a time.
    number: Mutex<u64>,
}

impl<'a, B: Batch, S, W: for<'r> Writer<B::Record<'r>>> SinkFactory<'a, B, S, W> {
    pub fn new(gate: Gate<'a, B>, sink: S, node: usize) -> Self
    where
        S: for<'r> Sink<B::Record<'r>>,
    {
        let encoder = SinkEncoder::of::<W>(node).filter(|_| !Sink::<B::Record<'_>>::discards(&sink)).map(Arc::new);
        if let Some(encoder) = &encoder {
            gate.encode_with(encoder);
        }
        let commits = Commits { job_id: random_id(), number: Mutex::new(0) };
        Self { gate, sink, encoder, commits, writer: PhantomData }
    }
}

impl<B: Batch, S, W> TaskFactory for SinkFactory<'_, B, S, W>
where
    S: for<'r> Sink<B::Record<'r>, Writer = W>,
    W: for<'r> Writer<B::Record<'r>>,
{
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        let body = SinkBody {
            input: Input::new(&self.gate),
            writer: task.check_own(Sink::<B::Record<'_>>::writer(&self.sink, &task.subtask))?,
            sink: self,
            commits: &self.commits,
            encoder: self.encoder.as_deref(),
            written: 0,
            ahead: 0,
            uncommitted_since: None,
            barriers: VecDeque::new(),
        };
        Ok(StreamTask::boxed(Box::new(body), task, environment))
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        Sink::<B::Record<'_>>::commit(&self.sink, checkpoint)
    }

    fn publish(&self) -> Result<(), Cause> {
        Sink::<B::Record<'_>>::publish(&self.sink)
    }

    fn needs_whole_input(&self) -> bool {
        Sink::<B::Record<'_>>::needs_whole_input(&self.sink)
    }

    fn leftovers(&self) -> Option<String> {
        Sink::<B::Record<'_>>::leftovers(&self.sink)
    }
}

impl Commits {
    /// Takes one writer through both phases.
    fn commit(
        &self,
        sink: &dyn TaskFactory,
        task: &TaskState,
        prepare: &mut dyn FnMut(&mut Draft) -> Result<(), Cause>,
    ) -> Result<(), Cause> {
        // A sink skips a number that it has seen. So numbers follow the clock, to be above those of earlier runs, and
        // each process of a cluster has its own remainder.
        let (mut number, member) = (lock(&self.number), task.job.member());
        let least = (*number + 1).max(system_time().cast_unsigned() * 1000);
        *number = least.next_multiple_of(member.processes as u64) + member.process as u64;

        let mut draft = Draft::new(*number, Encoder::default());
        prepare(&mut draft)?;
        let (values, async_phases) = draft.into_parts();
        values.verify()?;
        async_phases.into_iter().try_for_each(|work| work())?;
        sink.commit(&Checkpoint::new(*number, &self.job_id, vec![&values.bytes], false))
    }
}

struct SinkBody<'b, 'a, B, W> {
    input: Input<'b, 'a, B>,
    writer: W,
    sink: &'b dyn TaskFactory,
    commits: &'b Commits,
    encoder: Option<&'b SinkEncoder<B>>,
    written: u64,
    /// How many encoded records were written before the steps that they belong to.
    ahead: usize,
    /// In a run without checkpoints, when the first record came that has not been committed.
    uncommitted_since: Option<Instant>,
    /// The barriers that wait for records to be published, each with the count of records before it.
    barriers: VecDeque<(u64, u64)>,
}

impl<B: Batch, W: for<'r> Writer<B::Record<'r>>> SinkBody<'_, '_, B, W> {
    fn flush_writer(&mut self, signal: Option<Signal>, task: &TaskContext<'_>) -> Result<(), Cause> {
        Writer::<B::Record<'_>>::flush(&mut self.writer)?;
        let must_commit = match signal {
            Some(Signal::End(ending)) => {
                Writer::<B::Record<'_>>::finish(&mut self.writer, ending)?;
                !task.subtask.takes_checkpoints()
            }
            Some(Signal::Barrier(barrier)) => {
                self.barriers.push_back((barrier.number, self.written));
                self.uncommitted_since.is_some()
            }
            _ => self.next_commit(task).is_some_and(|due| due <= Instant::now()),
        };
        if must_commit {
            self.uncommitted_since = None;
            self.commits
                .commit(self.sink, task, &mut |draft| Writer::<B::Record<'_>>::prepare(&mut self.writer, draft))?;
        }
        let published = self.written.saturating_sub(Writer::<B::Record<'_>>::unpublished(&self.writer));
        while let Some((number, _)) = self.barriers.pop_front_if(|(_, before)| *before <= published) {
            task.counters.published.store(number, SeqCst);
        }
        Ok(())
    }

    fn next_commit(&self, task: &TaskState) -> Option<Instant> {
        self.uncommitted_since?.checked_add(task.job.config.checkpoint_interval)
    }

    fn ask_for_next_flush(&self, task: &TaskState) {
        task.clear_wake_ups();
        task.retry_at(Writer::<B::Record<'_>>::next_flush(&self.writer));
        task.retry_at(self.next_commit(task));
    }

    fn write(&mut self, first: Option<usize>, task: &TaskContext<'_>) -> Flow {
        if !<W as Writer<B::Record<'_>>>::ONLY_LOOKS {
            return self.input.lend(first, task, &mut |batch| {
                self.written += batch.len() as u64;
                task.check_own(self.writer.write_all(batch.records()))
            });
        }
        if let Some(encoded) = self.input.encoded() {
            let (records, Encoded { bytes, chunk, .. }) = (mem::take(&mut encoded.records), encoded);
            task.check_own(match chunk {
                Some(chunk) => Writer::<B::Record<'_>>::write_chunk(&mut self.writer, &mut **chunk, records),
                None => Writer::<B::Record<'_>>::write_encoded(&mut self.writer, bytes, records),
            })?;
            (self.written, self.ahead) = (self.written + records as u64, records);
        }
        let done = first.map_or(self.ahead, |first| first.min(self.ahead));
        self.ahead -= done;
        if first == Some(done) {
            return Ok(());
        }
        self.input.show(first.map(|first| first - done), task, &mut |batch| {
            self.written += batch.len() as u64;
            let mut outcome = Ok(());
            batch.inspect(|record| {
                if outcome.is_ok() {
                    outcome = self.writer.look(record);
                }
            });
            task.check_own(outcome)
        })?;
        if let Some(encoder) = self.encoder.filter(|encoder| encoder.first_chunk.get().is_none())
            && let Some(chunk) = Writer::<B::Record<'_>>::new_chunk(&self.writer)
        {
            encoder.first_chunk.get_or_init(|| chunk);
        }
        Ok(())
    }
}

impl<B: Batch, W: for<'r> Writer<B::Record<'r>>> Body for SinkBody<'_, '_, B, W> {
    fn load(&mut self, from: Provenance, stamps: &mut Stamps, task: &TaskContext<'_>) -> Result<usize, Halt> {
        self.input.load(from, stamps, task)
    }

    fn step(&mut self, first: Option<usize>, runs: Runs<'_>, _: StepReason, task: &TaskContext<'_>) -> Flow {
        let before = self.written;
        self.write(first, task)?;
        if let Some(watermark) = runs.filter_map(|(_, watermark)| watermark).last() {
            task.check_own(Writer::<B::Record<'_>>::on_watermark(&mut self.writer, watermark))?;
        }
        if self.written > before && !task.subtask.takes_checkpoints() {
            self.uncommitted_since.get_or_insert_with(Instant::now);
        }
        Ok(())
    }

    fn flush(&mut self, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        if matches!(reason, FlushReason::Overdue | FlushReason::Signal(_)) {
            task.check_own(self.flush_writer(reason.signal(), task))?;
        }
        self.ask_for_next_flush(task);
        Ok(())
    }

    fn save(&mut self, snapshot: &mut WorkerSnapshot, task: &TaskContext<'_>) -> Flow {
        let node = task.subtask.node();
        let buffer = task.job.checkpoints.spares.take(node, task.subtask.index(), OUTPUT);
        let is_savepoint = task.job.savepoints.is_being_taken.load(SeqCst);
        let mut draft = Draft::new(snapshot.number, buffer).for_savepoint(is_savepoint);
        task.check_own(Writer::<B::Record<'_>>::prepare(&mut self.writer, &mut draft))?;
        self.ask_for_next_flush(task);
        let (values, async_phases) = draft.into_parts();
        snapshot.add(node, OUTPUT.to_owned(), values);
        snapshot.async_phases.extend(async_phases.into_iter().map(|work| (node, work)));
        Ok(())
    }

    fn is_published(&self) -> bool {
        Writer::<B::Record<'_>>::unpublished(&self.writer) == 0
    }
}
