//! The task that sends records into a loop: those that have come back, and new ones while those are few.

use std::mem;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use dataflow_core::error::{Flow, Halt};
use dataflow_core::{Batch, Ending};
use dataflow_state::snapshot::WorkerSnapshot;

use super::queue::Probe;
use super::throttle::{ADMITTED, SENT};
use super::{Feedback, Throttle};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{ByBatch, FlushReason, Gate, Inbox, Outlet, Outlets, Output, Outputs, Signal};
use crate::job::Barrier;
use crate::restored::Restored;
use crate::task::input::Input;
use crate::task::pace::Pace;
use crate::task::{Environment, Task, TaskFactory, chain, note_passed};

pub(crate) struct HeadFactory<'a, B: Batch> {
    pub gate: Gate<'a, B>,
    pub outlet: Outlet<'a, Vec<B::Owned>>,
    pub feedback: Feedback<B::Owned>,
}

impl<B: Batch<Owned: Send>> TaskFactory for HeadFactory<'_, B> {
    fn build<'b>(&'b self, task: &TaskState, environment: &Environment<'b>) -> Result<Box<dyn Task + 'b>, Halt> {
        let job = environment.job;
        let ends = job.plan.loops().find(|ends| ends.head == task.chain).expect("every head has a tail");
        Ok(Box::new(HeadTask {
            inbox: environment.inbox(task),
            input: Input::new(&self.gate),
            output: self.outlet.open(&task.subtask),
            feedback: &self.feedback,
            throttle: Throttle::new(job, ends),
            pace: Pace::new(job),
            barrier: Barrier { number: 0, checkpoint: task.checkpoint.get() },
            has_probed: false,
        }))
    }

    fn try_loading(&self, restored: &Restored, task: &TaskState) -> Flow {
        self.feedback.restore(restored, task)
    }
}

struct HeadTask<'b, 'a, B: Batch> {
    inbox: Inbox<'b>,
    input: Input<'b, 'a, B>,
    output: Output<Vec<B::Owned>, ByBatch<'a, Vec<B::Owned>>>,
    feedback: &'b Feedback<B::Owned>,
    throttle: Throttle,
    pace: Pace,
    /// The latest barrier that it has sent.
    barrier: Barrier,
    has_probed: bool,
}

impl<B: Batch> HeadTask<'_, '_, B> {
    fn signal(&mut self, signal: Signal, task: &TaskContext<'_>) -> Flow {
        if let Signal::Barrier(barrier) = signal {
            self.barrier = barrier;
        }
        self.output.flush(FlushReason::Signal(signal), task)?;
        note_passed(task, signal, true);
        Ok(())
    }

    /// Reads one message of the input, and says whether there was any.
    fn admit(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let received = self.inbox.receive(task, &mut |from, stamps| self.input.load(from, stamps, task))?;
        let Some(message) = received else { return Ok(false) };
        self.input.lend(None, task, &mut |batch| {
            self.feedback.queue(task.subtask.index()).push(batch.len(), batch.records().map(B::keep));
            Ok(())
        })?;
        while message.has_signal
            && let Some(signal) = self.inbox.take_signal()
        {
            match signal {
                Signal::Barrier(_) => self.signal(signal, task)?,
                Signal::End(_) => break,
                // The loop has caught up only when it has ended, and it has no blocks.
                Signal::CaughtUp | Signal::BlocksEnded | Signal::Probe { .. } => {}
            }
        }
        Ok(true)
    }

    /// Sends the first batch of the queue round, and says whether there was any.
    fn send(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let (batch, most) = (&mut self.output.staged.records, self.pace.records.min(self.output.limit.records));
        self.feedback.queue(task.subtask.index()).take(most, batch);
        let records = batch.len();
        if records == 0 {
            return Ok(false);
        }
        let began = Instant::now();
        task.counters.add(SENT, records as u64);
        self.output.flush(FlushReason::Overdue, task)?;
        self.pace.observe(records, began.elapsed());
        if task.job.member().processes > 1 {
            // The throttles of the other processes go by the counts.
            task.job.notifier.share_status();
        }
        Ok(true)
    }

    /// Once the input has ended: the signal to send next, if one is due.
    fn own_signal(&mut self, is_stopped: bool, task: &TaskContext<'_>) -> Option<Signal> {
        let (barrier, mut queue) = (task.job.barriers.requested(), self.feedback.queue(task.subtask.index()));
        if barrier.is_past(self.barrier) {
            Some(Signal::Barrier(barrier))
        } else if queue.probe == Probe::FoundEnd {
            Some(Signal::End(Ending::Finished))
        } else if is_stopped {
            task.job.lifecycle.is_cut_short.store(true, SeqCst);
            Some(Signal::End(Ending::Stopped))
        } else if queue.probe == Probe::Due && queue.is_empty() {
            queue.probe = Probe::UnderWay;
            // Before the first probe, a stream from outside may have sent records round that have yet to come back.
            let is_first = !mem::replace(&mut self.has_probed, true);
            Some(Signal::Probe { is_busy: mem::take(&mut queue.has_grown) || is_first })
        } else {
            None
        }
    }
}

impl<B: Batch> Task for HeadTask<'_, '_, B> {
    fn work(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        task.clear_wake_ups();
        if task.is_paused() {
            return Ok(false);
        }
        let is_stopped = [task.job.lifecycle.ending(), self.inbox.ending()].contains(&Some(Ending::Stopped));
        let mut worked = false;
        if self.inbox.ending().is_none() {
            // A stop or a checkpoint comes behind the input that is under way, and must not wait for the loop to empty.
            let must_read = is_stopped || task.job.barriers.requested().checkpoint > self.barrier.checkpoint;
            worked = (must_read || !self.throttle.holds_back(task)) && self.admit(task)?;
        } else if let Some(signal) = self.own_signal(is_stopped, task) {
            return self.signal(signal, task).map(|()| true);
        }
        Ok((!is_stopped && !task.is_paused() && self.send(task)?) || worked)
    }

    fn flush(&mut self, _: &TaskContext<'_>) -> Flow {
        Ok(())
    }

    fn save(&mut self, snapshot: &mut WorkerSnapshot, task: &TaskContext<'_>) -> Flow {
        let (node, index) = (task.subtask.node(), task.subtask.index());
        chain::save(snapshot, task, &mut |visitor| self.feedback.visit(node, index, visitor))
    }

    fn restore(&mut self, restored: &Restored, task: &TaskContext<'_>) -> Flow {
        self.feedback.restore(restored, task)?;
        task.counters.add(ADMITTED, self.feedback.queue(task.subtask.index()).len() as u64);
        Ok(())
    }
}
