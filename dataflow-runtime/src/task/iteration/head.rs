//! The task that sends records into a loop: those that have come back, and new ones while those are few.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use dataflow_core::error::{Flow, Halt};
use dataflow_core::{Batch, Ending};
use dataflow_state::snapshot::WorkerSnapshot;

use super::queue::Probing;
use super::slow_start::SlowStart;
use super::throttle::{ADMITTED, Bypass, LOOK_AGAIN, SENT, Settling};
use super::{Feedback, Throttle, note_reached};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{ByBatch, FlushReason, Gate, Inbox, Outlet, Outlets, Output, Outputs, Probe, Signal};
use crate::job::Barrier;
use crate::plan::Side;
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
        let barrier = Barrier { number: 0, checkpoint: task.checkpoint.get() };
        Ok(Box::new(HeadTask {
            inbox: environment.inbox(task),
            input: Input::new(&self.gate),
            output: self.outlet.open(&task.subtask),
            feedback: &self.feedback,
            throttle: Throttle::new(job, ends),
            entrances: job.plan.entrances(ends),
            slow_start: SlowStart::default(),
            pace: Pace::new(job),
            bypass: Bypass::new(job, environment.exchanges, task.chain),
            barrier,
            arrived: barrier,
            owes_caught_up: job.plan.leads_to_first(task.chain),
            settling: None,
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
    /// The chains by which streams from outside join the loop.
    entrances: Vec<usize>,
    slow_start: SlowStart,
    pace: Pace,
    bypass: Bypass,
    /// The latest barrier that it has sent, and the latest that its input has brought.
    barrier: Barrier,
    arrived: Barrier,
    /// Whether a `#[first]` input waits to hear that the loop has caught up.
    owes_caught_up: bool,
    /// Set from the moment that all the loop's inputs are known to have caught up, until the loop has too.
    settling: Option<Settling>,
    has_probed: bool,
}

impl<B: Batch> HeadTask<'_, '_, B> {
    fn signal(&mut self, signal: Signal, task: &TaskContext<'_>) -> Flow {
        if let Signal::Barrier(barrier) = signal {
            if barrier.checkpoint > self.barrier.checkpoint {
                self.bypass.renew();
            }
            self.barrier = barrier;
        }
        self.output.flush(FlushReason::Signal(signal), task)?;
        note_passed(task, signal, true);
        Ok(())
    }

    /// Reads one message of the input unless that must wait, and says whether it has.
    fn admit(&mut self, is_stopped: bool, task: &TaskContext<'_>) -> Result<bool, Halt> {
        if self.inbox.ending().is_some() || self.arrived.checkpoint > self.barrier.checkpoint {
            return Ok(false);
        }
        let drops = is_stopped && !task.subtask.takes_checkpoints();
        // A stop or a checkpoint comes behind the input that is under way, and must not wait for the loop to empty.
        let is_urgent = is_stopped || task.job.barriers.requested().checkpoint > self.barrier.checkpoint;
        let is_settling = !is_urgent && self.settling.as_ref().is_some_and(|it| it.holds_back(task));
        let is_held = !drops && (is_settling || self.throttle.holds_back(task.counters.total(&[ADMITTED]), task));
        if is_held && !(is_urgent && self.bypass.is_open()) {
            return Ok(false);
        }
        let received = self.inbox.receive(task, &mut |from, stamps| self.input.load(from, stamps, task))?;
        let Some(message) = received else { return Ok(false) };
        if is_held {
            self.bypass.spend(message.len);
        }
        if let Some(settling) = self.settling.as_mut().filter(|_| message.len > 0 && !is_urgent) {
            settling.note_batch();
        }
        self.input.lend(None, task, &mut |batch| {
            let mut queue = self.feedback.queue(task.subtask.index());
            match (drops, self.slow_start.is_over()) {
                (true, _) => {}
                (false, true) => queue.push(batch.len(), batch.records().map(B::keep)),
                (false, false) => queue.push_newcomers(batch.records().map(B::keep)),
            }
            Ok(())
        })?;
        if message.has_signal {
            self.take_signals(task);
        }
        Ok(true)
    }

    /// Notes the signals of the input, and tells the other heads of a checkpoint or the end.
    fn take_signals(&mut self, task: &TaskContext<'_>) {
        while let Some(signal) = self.inbox.take_signal() {
            match signal {
                Signal::Barrier(barrier) => self.arrived = barrier,
                Signal::End(_) => break,
                // The loop catches up later than its input does, and it has no blocks.
                Signal::CaughtUp | Signal::BlocksEnded | Signal::Probe(_) => {}
            }
        }
        note_reached(if self.inbox.ending().is_some() { u64::MAX } else { self.arrived.checkpoint }, task);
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

    /// The signal to send next, if one is due.
    fn due_signal(&mut self, is_stopped: bool, task: &TaskContext<'_>) -> Option<Signal> {
        let has_input_ended = self.inbox.ending().is_some();
        // Nobody is woken when a task in another process gets there.
        let have_all_reached = |checkpoint| {
            let mut chains = self.entrances.iter().chain([&task.chain]);
            let have_all = chains.all(|&chain| task.job.counters.reached_by_all(chain) >= checkpoint);
            if !have_all {
                task.retry_in(LOOK_AGAIN);
            }
            have_all
        };
        let mut barrier = if has_input_ended { task.job.barriers.requested() } else { self.arrived };
        let awaits_heads = barrier.checkpoint > self.barrier.checkpoint && !have_all_reached(barrier.checkpoint);
        if awaits_heads {
            barrier.checkpoint = self.barrier.checkpoint;
        }
        if barrier.is_past(self.barrier) {
            Some(Signal::Barrier(barrier))
        } else if awaits_heads {
            None
        } else if self.feedback.queue(task.subtask.index()).probing == Probing::FoundEnd {
            Some(Signal::End(Ending::Finished))
        } else if !is_stopped {
            self.probe(task)
        } else if has_input_ended && (!task.subtask.takes_checkpoints() || have_all_reached(u64::MAX)) {
            task.job.lifecycle.is_cut_short.store(true, SeqCst);
            Some(Signal::End(Ending::Stopped))
        } else {
            None
        }
    }

    /// The next probe, or the news that the loop has caught up.
    fn probe(&mut self, task: &TaskContext<'_>) -> Option<Signal> {
        let mut queue = self.feedback.queue(task.subtask.index());
        if queue.probing == Probing::FoundCaughtUp {
            (queue.probing, self.owes_caught_up, self.settling) = (Probing::Due, false, None);
            return Some(Signal::CaughtUp);
        }
        let (awaits_end, is_open) = (!self.owes_caught_up, self.inbox.ending().is_none());
        if queue.probing != Probing::Due || (awaits_end && is_open) || !self.inbox.is_caught_up(Side::Left) {
            return None;
        }
        if self.owes_caught_up && self.has_probed {
            self.settling.get_or_insert_with(Settling::new);
        }
        // The first probe does not wait for an empty queue, which a live input might never leave.
        if self.has_probed && !queue.is_empty() {
            return None;
        }
        // Before the first probe, a stream from outside may have sent records round that have yet to come back.
        let is_busy = queue.has_grown || !self.has_probed;
        (queue.has_grown, queue.probing, self.has_probed) = (!queue.is_empty(), Probing::UnderWay, true);
        Some(Signal::Probe(Probe { awaits_end, is_busy, is_open }))
    }
}

impl<B: Batch> Task for HeadTask<'_, '_, B> {
    fn work(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        task.clear_wake_ups();
        if task.is_paused() {
            return Ok(false);
        }
        let is_stopped = [task.job.lifecycle.ending(), self.inbox.ending()].contains(&Some(Ending::Stopped));
        if let Some(signal) = self.due_signal(is_stopped, task) {
            return self.signal(signal, task).map(|()| true);
        }
        let has_read = self.admit(is_stopped, task)?;
        self.slow_start.step(&mut self.feedback.queue(task.subtask.index()), task);
        // After a stop, records go round only to make room for input that has yet to be saved.
        let makes_room = || task.subtask.takes_checkpoints() && self.throttle.is_full(&task.job);
        let sends = !is_stopped || (!has_read && makes_room());
        Ok((sends && self.send(task)?) || has_read)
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
