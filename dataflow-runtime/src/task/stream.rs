//! The task of a generated chain, a sink or a loop's tail. It reads messages, and drives a typed [`Body`] with them.

use std::time::Instant;

use dataflow_core::Ending;
use dataflow_core::batch::{Runs, Stamps};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::splits::SplitUpdate;
use dataflow_state::snapshot::{StateError, StatePart, StateVisitor, SubtaskState, WorkerSnapshot};

use super::iteration::Entrance;
use super::pace::Pace;
use super::{Environment, Task, note_passed};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{FlushReason, Inbox, Provenance, Received, Signal};
use crate::plan::Side;
use crate::restored::Restored;

/// Why a step is taken, if not only for records or a watermark.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepReason {
    Ordinary,
    /// The input is complete after this step.
    End,
    /// A barrier, a probe or the end is about to be passed on, so a user's locals must let go of what they hold.
    Flush,
}

/// The part of a task that knows its record types.
pub(super) trait Body {
    /// Fetches the packet of a message, and says how many records it has.
    fn load(&mut self, from: Provenance, stamps: &mut Stamps, task: &TaskContext<'_>) -> Result<usize, Halt>;

    /// Works through the loaded records, or through the `first` few.
    fn step(&mut self, first: Option<usize>, runs: Runs<'_>, reason: StepReason, task: &TaskContext<'_>) -> Flow;

    /// Sends on what `reason` asks for.
    fn flush(&mut self, reason: FlushReason, task: &TaskContext<'_>) -> Flow;

    /// See [`Task::save`].
    fn save(&mut self, snapshot: &mut WorkerSnapshot, task: &TaskContext<'_>) -> Flow;

    /// Answers the questions that wait for its state. It is called between steps, and once more after the task's end.
    fn answer(&mut self, _: &TaskState) -> Flow {
        Ok(())
    }

    /// See [`Task::visit_stores`].
    fn visit_stores(&mut self, _: &mut StateVisitor<'_>) -> Result<(), StateError> {
        Ok(())
    }

    /// Takes what is its own from a part that a node of its chain saved.
    fn restore(&mut self, _node: usize, _: &SubtaskState, _: &StatePart, _: &TaskContext<'_>) -> Flow {
        Ok(())
    }

    /// Whether all that it has been given is published.
    fn is_published(&self) -> bool {
        true
    }
}

pub(super) struct StreamTask<'b> {
    body: Box<dyn Body + 'b>,
    inbox: Inbox<'b>,
    entrance: Entrance,
    pace: Pace,
    /// The `#[first]` input and the sources that wait for it, until it has caught up.
    first: Option<(Side, &'static [usize])>,
    /// See [`ChainSpec::flushes`](crate::plan::ChainSpec::flushes).
    flushes: bool,
    /// Whether an earlier run took its last step, which is not to be taken twice.
    had_ended: bool,
}

impl<'b> StreamTask<'b> {
    pub fn boxed(body: Box<dyn Body + 'b>, task: &TaskState, environment: &Environment<'b>) -> Box<dyn Task + 'b> {
        let spec = environment.job.plan.spec().chains.get(task.chain);
        let (first, flushes) = (spec.and_then(|spec| spec.first), spec.is_some_and(|spec| spec.flushes));
        // The first step, with no records, lets operators ask for later ones.
        task.retry_at(Some(Instant::now()));
        Box::new(Self {
            body,
            inbox: environment.inbox(task),
            entrance: Entrance::new(task, environment),
            pace: Pace::new(environment.job),
            first,
            flushes,
            had_ended: false,
        })
    }

    fn handle(&mut self, message: Received, task: &TaskContext<'_>) -> Flow {
        let Received { mut len, block, mut splits, watermark_goes_back, idle, has_signal } = message;
        if let Some(watermark) = watermark_goes_back {
            task.clock(0).lower(watermark);
        }
        // A batch may leave between two of these records. If it said "idle", the rest could be late.
        let idles_after_records = idle.is_some() && len > 0;
        task.clock(0).set_idle(idle.filter(|_| !idles_after_records));
        task.block.set(block.map(|block| block.number));
        // Records may take several steps, and news of splits must be seen by one only.
        if len > 0 && !splits.events.is_empty() {
            task.splits.replace(SplitUpdate { current: splits.current.take(), events: Vec::new() });
            self.step(std::mem::take(&mut len), StepReason::Ordinary, task)?;
            self.body.flush(FlushReason::StepEnds, task)?;
        }
        task.splits.replace(splits);
        let ends = has_signal && self.inbox.ending() == Some(Ending::Finished) && !self.stays_ended(task);
        self.step(len, if ends { StepReason::End } else { StepReason::Ordinary }, task)?;
        if idles_after_records {
            task.clock(0).set_idle(idle);
            task.show_clocks();
        }

        let block_ends = block.is_some_and(|block| block.ends);
        self.body.flush(FlushReason::after_step(block_ends), task)?;
        task.splits.take();
        if block_ends {
            task.block.set(None);
        }
        if has_signal { self.pass_signals(task) } else { Ok(()) }
    }

    /// Runs the body over `len` loaded records: a few at a time if its functions are slow.
    fn step(&mut self, len: usize, reason: StepReason, task: &TaskContext<'_>) -> Flow {
        let mut start = 0;
        loop {
            let count = self.pace.records.min(len - start);
            let (is_last, began) = (start + count == len, Instant::now());
            task.clear_wake_ups();
            let runs = self.inbox.stamps.runs(start..start + count);
            self.body.step(
                (!is_last).then_some(count),
                runs,
                if is_last { reason } else { StepReason::Ordinary },
                task,
            )?;
            self.pace.observe(count, began.elapsed());
            task.show_clocks();
            if is_last {
                self.inbox.stamps.clear();
                return Ok(());
            }
            start += count;
            self.body.flush(FlushReason::Overdue, task)?;
            self.body.answer(task)?;
            task.worker.make_way(task.level)?;
        }
    }

    /// Whether it ended in an earlier run and has had no record since. A source that was added to the job may bring new
    /// records, and so a new end.
    fn stays_ended(&self, task: &TaskContext<'_>) -> bool {
        self.had_ended && task.counters.total(&[0, 1]) == 0
    }

    fn pass_signals(&mut self, task: &TaskContext<'_>) -> Flow {
        if let Some((_, sources)) = self.first.take_if(|(side, _)| self.inbox.is_caught_up(*side)) {
            task.job.release_sources(sources.iter().copied());
        }
        while !task.is_finished.get()
            && let Some(signal) = self.inbox.take_signal()
        {
            if self.flushes && matches!(signal, Signal::Barrier(_) | Signal::Probe(_) | Signal::End(_)) {
                self.step(0, StepReason::Flush, task)?;
            }
            self.body.flush(FlushReason::Signal(signal), task)?;
            note_passed(task, signal, self.body.is_published());
        }
        Ok(())
    }
}

impl Task for StreamTask<'_> {
    fn work(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let mut worked = false;
        // A turn is capped, or a busy inbox would starve the tasks before it.
        for _ in 0..2 * self.inbox.len() {
            self.body.answer(task)?;
            let received =
                self.entrance.receive(&mut self.inbox, task, &mut |from, stamps| self.body.load(from, stamps, task))?;
            let Some(message) = received else { break };
            self.handle(message, task)?;
            worked = true;
        }
        if !worked && task.is_due() {
            self.step(0, StepReason::Ordinary, task)?;
            self.body.flush(FlushReason::Overdue, task)?;
            worked = true;
        }
        if worked {
            self.body.answer(task)?;
        }
        Ok(worked)
    }

    fn flush(&mut self, task: &TaskContext<'_>) -> Flow {
        self.body.flush(FlushReason::Overdue, task)
    }

    fn save(&mut self, snapshot: &mut WorkerSnapshot, task: &TaskContext<'_>) -> Flow {
        // The news of the end may not have reached it in this run.
        if let Some(state) = snapshot.state_of(task.subtask.node()) {
            state.ended |= self.stays_ended(task);
        }
        self.body.save(snapshot, task)
    }

    fn visit_stores(&mut self, visitor: &mut StateVisitor<'_>) -> Result<(), StateError> {
        self.body.visit_stores(visitor)
    }

    fn restore(&mut self, restored: &Restored, task: &TaskContext<'_>) -> Flow {
        let plan = &task.job.plan;
        let nodes = || plan.saving_nodes(task.chain).map(|(node, _)| node);
        // Only the head of a chain acts at its end.
        self.had_ended = nodes().any(|node| node == task.subtask.node() && restored.has_ended_in(node, &task.subtask));
        let states = nodes().flat_map(|node| restored.states(node).iter().map(move |state| (node, state)));
        let mut states: Vec<(usize, &SubtaskState)> = states.collect();
        // Idle inputs can leave subtasks at different watermarks. The keys of those that were behind catch up, as they
        // would have, before the others' keys join them.
        // Otherwise each subtask begins at another part, since the first to reach a part indexes it for all.
        states.sort_by_key(|(_, state)| (state.watermark, state.subtask < task.subtask.index()));
        for (node, state) in states {
            let watermark = state.watermark.filter(|_| plan.resumes_watermark(node));
            if watermark.is_some_and(|watermark| self.inbox.resume_at(watermark)) {
                self.step(0, StepReason::Ordinary, task)?;
            }
            state.parts.iter().try_for_each(|part| self.body.restore(node, state, part, task))?;
        }
        task.retry_at(Some(Instant::now()));
        Ok(())
    }
}
