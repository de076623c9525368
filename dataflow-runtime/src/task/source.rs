//! The task of a source. It polls the reader's splits, sends each batch, and starts the signals that follow the records.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use dataflow_core::connector::Polling;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::splits::{
    AfterBatch, NewSplit, Progress, SplitBatch, SplitEvent, SplitFeedback, SplitId, SplitKind, SplitUpdate,
};
use dataflow_core::{Cause, Ending, Polled};
use dataflow_state::snapshot::WorkerSnapshot;

use super::iteration::Throttle;
use super::pace::Pace;
use super::split_queue::SplitQueue;
use super::{Environment, SilenceReports, Task, note_passed};
use crate::context::{TaskContext, TaskState};
use crate::exchange::{Backlog, FlushReason, Signal};
use crate::job::{AlignedReader, Barrier, BlockCursor};
use crate::restored::Restored;

/// How many silent splits are polled in a turn, while another split has records.
const SILENT_PER_TURN: usize = 16;
/// Nobody is woken when a barrier has passed, so a source that waits for one looks this often.
const LOOK_AGAIN: Duration = Duration::from_millis(1);

/// A reader and its output, with the record type hidden so that the task is compiled once. Most methods are those of
/// [`Poll`](dataflow_core::Poll).
pub(super) trait ErasedReader {
    /// Polls into the output's buffer, and says how many records that then has.
    fn poll(&mut self, request: &mut PollRequest<'_>) -> Result<(Polled, usize), Cause>;
    fn start(&mut self) -> Result<(), Cause>;
    fn splits(&mut self) -> Result<usize, Cause>;
    fn expects_splits(&self) -> Option<Duration>;
    fn split_name(&self, split: usize) -> Option<String>;
    fn barrier(&mut self, number: u64) -> Result<(), Cause>;
    fn pause(&mut self) -> Result<(), Cause>;
    fn unread_split(&self) -> Option<usize>;
    /// Says how many last records it put in the buffer.
    fn stop(&mut self) -> usize;
    fn ends_on_drain(&self) -> bool;
    fn is_caught_up(&self) -> bool;
    fn flush(&mut self, reason: FlushReason, task: &TaskContext<'_>) -> Flow;
}

/// What one poll is asked for, and what it says besides its records.
pub(super) struct PollRequest<'c> {
    pub wanted: usize,
    split: usize,
    cursor: Option<&'c BlockCursor>,
    block: Option<u64>,
    watermark: Option<i64>,
}

impl PollRequest<'_> {
    pub fn is_for_another_process(&self) -> bool {
        self.cursor.zip(self.block).is_some_and(|(cursor, block)| !cursor.owns(block))
    }
}

impl Polling for PollRequest<'_> {
    fn wanted(&self) -> usize {
        self.wanted
    }

    fn split(&self) -> usize {
        self.split
    }

    fn set_block(&mut self, number: u64) {
        self.block = Some(number);
    }

    fn skips_block(&self) -> bool {
        self.is_for_another_process()
    }

    fn set_watermark(&mut self, time: i64) {
        self.watermark = Some(time);
    }
}

/// What came of polling a split.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Progress,
    /// It has records that cannot be had yet.
    Pending,
    Silent,
}

pub(super) struct SourceTask<'b> {
    reader: Box<dyn ErasedReader + 'b>,
    splits: SplitQueue,
    /// How many splits the reader has found, or `None` before it is first asked.
    found: Option<usize>,
    expects_splits: bool,
    /// New splits that may be read once this barrier has been through the job.
    gated: VecDeque<(u64, Range<usize>)>,
    /// Set if an `event_time` follows, to keep this reader from running far ahead of the others.
    aligned: Option<AlignedReader<'b>>,
    /// Set if an `event_time` follows.
    silences: Option<&'b SilenceReports>,
    /// See [`ExecutionEdge::reports_batches`](crate::plan::ExecutionEdge::reports_batches).
    reports_batches: bool,
    in_blocks: bool,
    /// Set if processes share the source's blocks.
    cursor: Option<&'b BlockCursor>,
    pace: Pace,
    /// Those of the wide edges that it feeds.
    backlogs: Vec<&'b Backlog>,
    /// The size of the backlog that keeps it from reading, and until when it waits for that to change.
    held_at: Option<(usize, Instant)>,
    /// One for each loop that it feeds.
    throttles: Vec<Throttle>,
    /// The latest barrier that it has sent.
    barrier: Barrier,
    is_caught_up: bool,
    /// Whether an earlier run read the source to its end, so that it has no position.
    had_ended: bool,
    /// Whether a drain has ended it, in this run or an earlier one.
    is_drained: bool,
}

impl<'b> SourceTask<'b> {
    pub fn new(reader: Box<dyn ErasedReader + 'b>, task: &TaskState, environment: &Environment<'b>) -> Self {
        let job = environment.job;
        let aligned = job.alignment.get().and_then(|alignment| alignment.reader(task.chain, task.subtask.index()));
        let onward = job.graph().edges_after(task.chain).into_iter();
        Self {
            backlogs: onward.filter_map(|edge| environment.exchanges.edges[edge].backlog.as_ref()).collect(),
            held_at: None,
            throttles: job.plan.loops_after(task.chain).map(|ends| Throttle::new(job, ends)).collect(),
            reader,
            splits: SplitQueue::default(),
            found: None,
            expects_splits: false,
            gated: VecDeque::new(),
            silences: aligned.is_some().then_some(environment.silences),
            aligned,
            reports_batches: job.graph().edges.iter().any(|edge| edge.from == task.chain && edge.reports_batches),
            in_blocks: job.graph().chains[task.chain].in_blocks,
            cursor: job.graph().shared_sources.contains(&task.chain).then(|| &job.peers.cursors[task.chain]),
            pace: Pace::new(job),
            barrier: Barrier { number: 0, checkpoint: task.checkpoint.get() },
            is_caught_up: false,
            had_ended: false,
            is_drained: false,
        }
    }

    /// How the job wants it to end, unless the reader is to finish by itself.
    fn ending(&self, task: &TaskContext<'_>) -> Option<Ending> {
        task.job.lifecycle.ending().filter(|&ending| ending == Ending::Stopped || !self.reader.ends_on_drain())
    }

    fn signal(&mut self, signal: Signal, task: &TaskContext<'_>) -> Flow {
        self.reader.flush(FlushReason::Signal(signal), task)?;
        note_passed(task, signal, true);
        Ok(())
    }

    fn pass_barrier(&mut self, barrier: Barrier, task: &TaskContext<'_>) -> Flow {
        let job = &task.job;
        if barrier.number > self.barrier.number && !job.gates.is_held(task.chain) && self.ending(task).is_none() {
            // Another reader may be waiting for this barrier to know that all new splits have been announced.
            if self.expects_splits {
                self.discover(task)?;
            }
            // A test moves its clock between barriers, so each must find the silence of the splits up to date.
            if job.config.clock.is_some() {
                // Barriers go first, so on a busy machine this reader may have had no other turn yet.
                if self.found.is_none() {
                    self.discover(task)?;
                }
                self.open_gates(task);
                self.read(false, task)?;
            }
        }
        if barrier.checkpoint > self.barrier.checkpoint {
            self.pause(task)?;
        }
        if barrier.number > self.barrier.number {
            task.check_own(self.reader.barrier(barrier.number))?;
        }
        self.barrier = barrier;
        self.signal(Signal::Barrier(barrier), task)
    }

    /// Brings the records that have been sent level with the reader's position.
    fn pause(&mut self, task: &TaskContext<'_>) -> Flow {
        task.check_own(self.reader.pause())?;
        while let Some(split) = self.reader.unread_split() {
            self.poll(split, task)?;
            task.is_alive()?;
        }
        Ok(())
    }

    /// Sends what the reader still holds when the job stops. These records move their split's watermark like any others,
    /// or the run that resumes would start behind it. A reader with several splits does not say whose they are.
    fn send_last_records(&mut self, task: &TaskContext<'_>) -> Flow {
        let records = self.reader.stop();
        if records == 0 {
            return Ok(());
        }
        task.counters.add(0, records as u64);
        task.splits.borrow_mut().current = self.splits.only().map(|split| self.next_batch(split, task));
        let flow = self.reader.flush(FlushReason::StepEnds, task);
        task.splits.take();
        flow
    }

    fn next_batch(&mut self, split: usize, task: &TaskState) -> SplitBatch {
        SplitBatch { split: split_id(split, task), number: self.splits.note_batch(split), is_new: true }
    }

    fn end(&mut self, ending: Ending, task: &TaskContext<'_>) -> Flow {
        if let Some(aligned) = &mut self.aligned {
            aligned.report(None, false);
        }
        self.is_drained |= ending == Ending::Finished && task.job.lifecycle.was_drained();
        if ending == Ending::Stopped {
            task.job.lifecycle.is_cut_short.store(true, SeqCst);
        }
        if self.in_blocks {
            task.job.gates.exhaust(task.chain);
            self.signal(Signal::BlocksEnded, task)?;
        }
        self.signal(Signal::End(ending), task)
    }

    /// Asks the reader for new splits, and announces them.
    fn discover(&mut self, task: &TaskContext<'_>) -> Flow {
        let (found, look_again) = (task.check_own(self.reader.splits())?, self.reader.expects_splits());
        task.retry_at(look_again.and_then(|delay| Instant::now().checked_add(delay)));
        self.expects_splits = look_again.is_some();
        let known = self.found.replace(found);
        if known == Some(found) {
            return Ok(());
        }
        let (new, mut events) = (known.unwrap_or(0)..found, Vec::new());
        let (plan, is_timed) = (&task.job.plan, self.aligned.is_some());
        let source = plan.state_name(task.subtask.node()).filter(|_| is_timed && plan.shares_event_time(task.chain));
        for split in new.clone() {
            let feedback = is_timed.then(Arc::<SplitFeedback>::default);
            self.splits.add(split, feedback.clone());
            if is_timed {
                let name = self.reader.split_name(split);
                let name =
                    name.map(|name| source.map_or_else(|| name.as_str().into(), |it| format!("{it}: {name}").into()));
                let (kind, own) = (SplitKind::Read { name, feedback }, task.subtask.index());
                let added = NewSplit { kind, subtasks: own..own + 1, is_in_order: true };
                events.push(SplitEvent::Added(split_id(split, task), added));
            }
        }
        events.extend(known.is_none().then_some(SplitEvent::Listed));
        self.announce(events, false, task)?;
        // Another subtask may have found splits of the same moment, whose records would be late if these were read
        // before every stage had heard of those.
        let is_gated = is_timed && self.expects_splits && task.subtask.parallelism() > 1 && !new.is_empty();
        self.gated.push_back((if is_gated { task.subtask.request_barrier() } else { 0 }, new));
        Ok(())
    }

    fn open_gates(&mut self, task: &TaskContext<'_>) {
        let has_passed = |(barrier, _): &mut (u64, _)| *barrier == 0 || task.subtask.passed_barrier() >= *barrier;
        while let Some((_, splits)) = self.gated.pop_front_if(has_passed) {
            splits.for_each(|split| self.splits.put_back(split, false));
        }
        if !self.gated.is_empty() {
            task.retry_in(LOOK_AGAIN);
        }
    }

    /// Whether too much is under way on a wide edge. If that does not change for a while, the receivers may be waiting
    /// for a block that this reader has yet to give, so it reads on.
    fn waits_for_backlog(&mut self, task: &TaskContext<'_>) -> bool {
        let excess = self.backlogs.iter().find_map(|backlog| backlog.excess());
        let unchanged = self.held_at.filter(|&(records, _)| Some(records) == excess);
        self.held_at = unchanged.or_else(|| Some((excess?, Instant::now() + self.pace.step)));
        let until = self.held_at.map(|(_, until)| until).filter(|&until| until > Instant::now());
        task.retry_at(until);
        until.is_some()
    }

    fn report_position(&mut self, has_read: bool) {
        if let Some(aligned) = &mut self.aligned {
            aligned.report(if self.gated.is_empty() { self.splits.position() } else { Some(i64::MIN) }, has_read);
        }
    }

    /// Sends news of splits, in a message without records.
    fn announce(&mut self, events: Vec<SplitEvent>, block_ends: bool, task: &TaskContext<'_>) -> Flow {
        task.splits.replace(SplitUpdate { current: None, events });
        let flow = self.reader.flush(FlushReason::after_step(block_ends), task);
        task.splits.take();
        flow
    }

    /// Polls some silent splits, and the split that is furthest behind unless the reader `is_paused`. Says whether any
    /// had something. If none had, all have been polled.
    fn read(&mut self, is_paused: bool, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let waiting = self.splits.waiting();
        let first_few = waiting.min(SILENT_PER_TURN);
        let worked = self.read_waiting(first_few, task)?;
        let worked = (!is_paused && self.read_active(task)?) || worked;
        Ok(worked || self.read_waiting(waiting - first_few, task)?)
    }

    fn read_waiting(&mut self, count: usize, task: &TaskContext<'_>) -> Result<bool, Halt> {
        for _ in 0..count {
            let Some(split) = self.splits.take_waiting() else { break };
            let outcome = self.poll(split, task)?;
            self.splits.put_back(split, outcome == Outcome::Silent);
            if outcome == Outcome::Progress {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_active(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let (mut pending, mut worked) = (Vec::new(), false);
        while !worked && let Some(split) = self.splits.take_active() {
            match self.poll(split, task)? {
                Outcome::Pending => pending.push(split),
                outcome => {
                    self.splits.put_back(split, outcome == Outcome::Silent);
                    worked = outcome == Outcome::Progress;
                }
            }
        }
        pending.into_iter().for_each(|split| self.splits.put_back(split, false));
        Ok(worked)
    }

    /// Polls one split, and sends what it gives.
    fn poll(&mut self, split: usize, task: &TaskContext<'_>) -> Result<Outcome, Halt> {
        // The other processes wake this one when it may go on.
        if self.cursor.is_some_and(|cursor| !cursor.step()) {
            return Ok(Outcome::Pending);
        }
        let (began, wanted) = (Instant::now(), self.cursor.map_or(self.pace.records, |_| usize::MAX));
        let mut request = PollRequest { wanted, split, cursor: self.cursor, block: None, watermark: None };
        let (polled, records) = task.check_own(self.reader.poll(&mut request))?;
        match (self.cursor, request.block) {
            (Some(cursor), None) => cursor.step_back(),
            (Some(_), Some(_)) => task.job.notifier.share_status(),
            (None, _) => {}
        }
        if let Polled::Wait(delay) = polled {
            task.retry_in(delay);
        }
        match polled {
            _ if request.is_for_another_process() => return Ok(Outcome::Progress),
            Polled::Pending if records == 0 => {
                // A silence that has been reported ends with an empty batch, so that the next is not taken for the same.
                let silence = self.splits.get_mut(split).and_then(|split| split.silence.take());
                if silence.is_some_and(|(_, reported)| reported > 0) {
                    self.splits.note_batch(split);
                }
                return Ok(Outcome::Pending);
            }
            Polled::Wait(_) if records == 0 && request.watermark.is_none() => {
                return self.note_silence(split, task).map(|()| Outcome::Silent);
            }
            _ => {}
        }

        let batch = self.next_batch(split, task);
        let then = request.watermark.map(AfterBatch::Watermark).or(self.reports_batches.then_some(AfterBatch::Nothing));
        let progress = then.map(|then| Progress { batch: batch.number, then });
        let mut events = Vec::from_iter(progress.map(|progress| SplitEvent::Reached(batch.split, progress)));
        if polled == Polled::End {
            self.splits.remove(split);
            // The reader's own end follows that of its last split. Between the two, the reader would pass for idle.
            if self.splits.len() > 0 || self.expects_splits {
                events.push(SplitEvent::Reached(batch.split, Progress::END));
            }
        }
        task.counters.add(0, records as u64);
        task.block.set(request.block);
        task.splits.borrow_mut().current = (records > 0).then_some(batch);
        self.reader.flush(FlushReason::after_step(events.is_empty()), task)?;
        task.splits.take();
        if !events.is_empty() {
            self.announce(events, true, task)?;
        }
        task.block.set(None);
        self.pace.observe(records, began.elapsed());
        Ok(Outcome::Progress)
    }

    /// Notes a poll that found nothing, and announces a silence that has become long enough to matter. Only such
    /// polls count: time that the worker spends in slow code does not make a split with records idle.
    fn note_silence(&mut self, number: usize, task: &TaskContext<'_>) -> Flow {
        let silences = self.silences;
        let next_report = |length| silences?.next_after(length, task.job.gauges.is_observed());
        let Some(split) = self.splits.get_mut(number).filter(|_| next_report(0).is_some()) else { return Ok(()) };
        let now = task.now();
        let (since, reported) = split.silence.get_or_insert((now, 0));
        let length = now.saturating_sub(*since);
        task.wake_at(next_report(length).map(|next| since.saturating_add(next)));
        if next_report(*reported).is_none_or(|due| length < due) {
            return Ok(());
        }
        *reported = length;
        let progress = Progress { batch: split.last_batch, then: AfterBatch::Silence(length) };
        self.announce(vec![SplitEvent::Reached(split_id(number, task), progress)], false, task)
    }
}

fn split_id(split: usize, task: &TaskState) -> SplitId {
    SplitId { reader: task.subtask.index() as u64, number: split as u64 }
}

impl Task for SourceTask<'_> {
    fn work(&mut self, task: &TaskContext<'_>) -> Result<bool, Halt> {
        let job = &task.job;
        task.clear_wake_ups();
        if task.is_paused() {
            return Ok(false);
        }
        let mut barrier = job.barriers.requested();
        let ending = self.ending(task).filter(|_| self.cursor.is_none() || job.peers.have_all_halted());
        // This is read after both of those, which come only once the furthest block is known.
        let owes_blocks = self.cursor.is_some_and(BlockCursor::owes_blocks);
        if owes_blocks {
            barrier.checkpoint = self.barrier.checkpoint;
        }
        if barrier.is_past(self.barrier) {
            return self.pass_barrier(barrier, task).map(|()| true);
        }
        if let Some(ending) = ending.filter(|_| !owes_blocks) {
            if task.subtask.takes_checkpoints() {
                self.pause(task)?;
            }
            self.send_last_records(task)?;
            return self.end(ending, task).map(|()| true);
        }
        if job.gates.is_held(task.chain) {
            return Ok(false);
        }

        self.discover(task)?;
        self.open_gates(task);
        if !self.expects_splits && self.splits.len() == 0 {
            return self.end(Ending::Finished, task).map(|()| true);
        }
        if !self.is_caught_up && self.reader.is_caught_up() {
            self.is_caught_up = true;
            return self.signal(Signal::CaughtUp, task).map(|()| true);
        }
        let read = task.counters.total(&[0]);
        let waits_for_loop =
            self.throttles.iter_mut().any(|it| it.holds_back(read, task) && !job.is_awaited(task.chain));
        if waits_for_loop || self.waits_for_backlog(task) {
            return Ok(false);
        }
        // A reader that pauses must do so at the position that the others see, or two could wait for each other.
        self.report_position(false);
        let is_paused =
            self.aligned.as_ref().is_some_and(|it| it.must_pause(&job.gates)) && !job.is_awaited(task.chain);
        let worked = self.read(is_paused, task)?;
        if worked || !is_paused {
            self.report_position(worked);
        }
        Ok(worked)
    }

    fn save(&mut self, snapshot: &mut WorkerSnapshot, task: &TaskContext<'_>) -> Flow {
        if let Some(state) = snapshot.state_of(task.subtask.node()) {
            state.ended |= self.had_ended;
            state.drained = self.is_drained || (task.subtask.is_draining() && self.reader.ends_on_drain());
        }
        // A reader that has not begun, or has ended, was not paused for this checkpoint.
        task.check_own(self.reader.pause())
    }

    fn restore(&mut self, restored: &Restored, task: &TaskContext<'_>) -> Flow {
        self.had_ended = restored.has_ended(task.subtask.node());
        self.is_drained = restored.states(task.subtask.node()).iter().any(|state| state.drained);
        // Windows have fired as if this input were complete, so the rest of the job cannot go on as before.
        if self.is_drained {
            task.job.lifecycle.drain();
        }
        Ok(())
    }
}
