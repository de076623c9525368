//! The thread that runs at most one subtask of each chain, and its rule for what to run next.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use dataflow_core::error::{Flow, Halt};
use dataflow_core::panics::{self, Blame, Panic};
use dataflow_core::subtask::JobContext;
use dataflow_core::{Cause, Error};
use dataflow_state::snapshot::{StateError, SubtaskState, Tender, WorkerSnapshot};

use crate::context::{Scheduler, TaskContext, TaskState, WriteFrame};
use crate::exchange::Exchanges;
use crate::job::{JobState, LOOK_AT_MEMORY, Notice};
use crate::network::worker_endpoint;
use crate::plan::CORES;
use crate::restored::Restored;
use crate::task::{Environment, Factories, Task};

/// How long a busy task may keep a part-filled batch.
const OVERDUE: Duration = Duration::from_millis(5);
/// How often an idle worker looks for work before it parks, as waking costs more than a batch does. It parks at once if
/// other threads need its core: those of a network, or workers that outnumber the cores.
const LOOKS_BEFORE_PARKING: u32 = 64;

struct Worker<'w> {
    index: usize,
    job: &'w JobState,
    exchanges: &'w Exchanges,
    /// The buffer in which it writes each message for another process.
    message: RefCell<Vec<u8>>,
    /// By level, then by chain.
    slots: Vec<TaskSlot<'w>>,
    /// For each chain, its place in `slots`.
    slot_of: Vec<usize>,
    /// The workers that this one has yet to wake, and the time when it put off the first of those wake-ups.
    owed_wake_ups: RefCell<Option<(Instant, Vec<usize>)>>,
    looked_at_memory: Cell<Instant>,
}

struct TaskSlot<'w> {
    state: TaskState,
    /// The chain of the plan that its time counts for.
    account: usize,
    /// Dropped as soon as it has finished, unless later checkpoints need it.
    task: RefCell<Option<Box<dyn Task + 'w>>>,
    /// When it first did work that it has not flushed.
    unflushed_since: Cell<Option<Instant>>,
}

impl TaskSlot<'_> {
    fn check(&self, outcome: Result<(), StateError>) -> Flow {
        outcome.map_err(|StateError { node, cause }| self.state.subtask_of(node).fail(cause))
    }
}

/// Runs worker `index` until its tasks have ended or the job has failed. `restored` is `Some` whenever checkpoints are
/// on. On a first run it is empty.
pub(crate) fn run<'w>(
    index: usize,
    job: &'w Arc<JobState>,
    environment: &Environment<'w>,
    factories: &'w Factories<'_>,
    restored: Option<Arc<Restored>>,
) {
    let (exchanges, slot_of) = (environment.exchanges, vec![0; job.graph().chains.len()]);
    let mut worker = Worker {
        index,
        job,
        exchanges,
        message: RefCell::default(),
        slots: Vec::new(),
        slot_of,
        owed_wake_ups: RefCell::default(),
        looked_at_memory: Instant::now().into(),
    };
    let report = |panic: Panic| match panic.node {
        // A stage of one subtask may run on any worker. Subtask `i` of a wider stage runs on worker `i`.
        Some(node) => job.fail(node, Some(if job.plan.parallelism(node) == 1 { 0 } else { index }), panic.into()),
        None => job.lifecycle.fail(Error::new(None, panic.into())),
    };
    let work = || {
        worker.build(job, environment, factories)?;
        match restored {
            Some(restored) => worker.work_with_checkpoints(restored),
            None => worker.work_while(0, &mut || !worker.has_finished() || (index == 0 && exchanges.expects_notices())),
        }
    };
    // A failure is reported before the tasks are dropped, which may take long or panic again.
    let _ = panics::catch(work).map_err(report);
    for slot in worker.slots {
        let _ = panics::catch(|| panics::call(slot.state.subtask.node(), slot, drop)).map_err(report);
    }
}

impl<'w> Worker<'w> {
    fn build(&mut self, job: &Arc<JobState>, environment: &Environment<'w>, factories: &'w Factories<'_>) -> Flow {
        for (chain, factory) in factories {
            let Some(subtask) = job.graph().chains[*chain].subtask_on(self.index) else { continue };
            let state = TaskState::new(job, *chain, subtask);
            let build = |()| job.gauges.owner(&state.subtask).of(|| factory.build(&state, environment));
            let task = panics::call(state.subtask.node(), (), build)?;
            let account = job.graph().accounted_to(*chain);
            self.slot_of[*chain] = self.slots.len();
            self.slots.push(TaskSlot {
                state,
                account,
                task: RefCell::new(Some(task)),
                unflushed_since: Cell::default(),
            });
        }
        job.release_sources(0..job.plan.spec().chains.len());
        Ok(())
    }

    fn has_finished(&self) -> bool {
        self.slots.iter().all(|slot| slot.state.is_finished.get())
    }

    /// Loads the tasks' state, then works, and saves it whenever they have all paused, until the last checkpoint.
    fn work_with_checkpoints(&self, restored: Arc<Restored>) -> Flow {
        let JobState { barriers, checkpoints, peers, .. } = self.job;
        // The last task goes first, as a task may give records while it catches up with its watermark.
        for slot in self.slots.iter().rev() {
            self.enter(slot, |task, context| task.restore(&restored, context))?;
        }
        if restored.number > 0 {
            self.job.gauges.resumed_from.get_or_init(|| restored.number);
        }
        let (mut saved, mut has_said_finished) = (restored.number, false);
        drop(restored);
        checkpoints.note_ready_worker();
        while !checkpoints.is_over.load(SeqCst) {
            let can_save = || {
                let is_still =
                    |slot: &TaskSlot<'_>| slot.state.is_finished.get() || slot.state.checkpoint.get() > saved;
                barriers.requested().checkpoint > saved && self.slots.iter().all(is_still)
            };
            let has_news = || self.has_finished() != has_said_finished;
            self.work_while(0, &mut || !(can_save() || has_news() || checkpoints.is_over.load(SeqCst)))?;
            if has_news() {
                has_said_finished = true;
                checkpoints.note_finished_worker();
                peers.send(|| Notice::WorkerFinished);
            } else if can_save() {
                saved = barriers.requested().checkpoint;
                checkpoints.add_snapshot(self.save(saved)?);
            }
        }
        Ok(())
    }

    fn save(&self, number: u64) -> Result<WorkerSnapshot, Halt> {
        let (plan, mut snapshot) = (&self.job.plan, WorkerSnapshot::new(number));
        for slot @ TaskSlot { state, .. } in &self.slots {
            for (node, name) in plan.saving_nodes(state.chain) {
                let watermark = plan.resumes_watermark(node).then(|| state.clock(0).last_real_watermark());
                let empty = SubtaskState {
                    operator: name.to_owned(),
                    subtask: state.subtask.index(),
                    parallelism: state.subtask.parallelism(),
                    ended: state.counters.is_complete(),
                    drained: false,
                    input_size: self.job.gauges.meters[node].size().filter(|_| state.counters.is_complete()),
                    watermark: watermark.filter(|&watermark| watermark > i64::MIN),
                    parts: Vec::new(),
                };
                snapshot.states.push((node, empty));
            }
            self.enter(slot, |task, context| task.save(&mut snapshot, context))?;
        }
        Ok(snapshot)
    }

    /// Runs the tasks above `level` for as long as `go_on` says, and parks whenever they have nothing to do.
    fn work_while(&self, level: usize, go_on: &mut dyn FnMut() -> bool) -> Flow {
        let has_core = self.job.peers.network.is_none() && self.job.notifier.workers.len() <= *CORES;
        let mut looks = 0;
        while go_on() {
            self.job.lifecycle.check()?;
            self.tend()?;
            if self.receive() | self.sweep(level, go_on)? || self.flush(level)? {
                looks = 0;
                self.wake_others(OVERDUE);
                continue;
            }
            self.wake_others(Duration::ZERO);
            if has_core && looks < LOOKS_BEFORE_PARKING {
                looks += 1;
                thread::yield_now();
            } else {
                let of_tenders = self.tenders().filter_map(|(_, tender)| tender.deadline());
                let deadline = self.above(level).filter_map(|slot| slot.state.deadline()).chain(of_tenders).min();
                self.job.notifier.workers[self.index].park(deadline);
            }
        }
        self.wake_others(Duration::ZERO);
        Ok(())
    }

    /// The tenders of the tasks that are not in the middle of a turn. A task keeps its state after it has finished.
    fn tenders(&self) -> impl Iterator<Item = (&TaskSlot<'w>, &Tender)> {
        let tenders = self.slots.iter().filter_map(|slot| Some((slot, slot.state.tender.as_ref()?)));
        tenders.filter(|(slot, _)| slot.task.try_borrow_mut().is_ok_and(|task| task.is_some()))
    }

    /// Keeps the tasks' state within its memory, and writes some of what a checkpoint is owed.
    fn tend(&self) -> Flow {
        let Some(now) = self.job.budget.as_ref().map(|_| Instant::now()) else { return Ok(()) };
        self.tenders().filter(|(_, tender)| tender.is_due(now)).try_for_each(|(slot, tender)| {
            self.enter(slot, |task, _| slot.check(tender.tend(&mut |visitor| task.visit_stores(visitor))))
        })
    }

    /// Sends the wake-ups that were put off, if the oldest of them has waited for `at_least`.
    fn wake_others(&self, at_least: Duration) {
        if let Some((_, workers)) = self.owed_wake_ups.borrow_mut().take_if(|(since, _)| since.elapsed() >= at_least) {
            workers.into_iter().for_each(|worker| self.job.wake(worker));
        }
    }

    /// Takes in what other processes have sent, and says whether there was anything.
    fn receive(&self) -> bool {
        let Some(network) = &self.job.peers.network else { return false };
        let mut any = false;
        network.receive(worker_endpoint(self.job.member().rank_of(self.index)), &mut |frame| {
            self.exchanges.deliver(frame, self.job, self);
            any = true;
        });
        any
    }

    /// The unfinished tasks that may run while one at `level` waits. Sources are not among them: each wait would cost a
    /// whole turn of every later source, and the first inputs of a union would starve.
    fn above(&self, level: usize) -> impl DoubleEndedIterator<Item = &TaskSlot<'w>> {
        let first = self.slots.partition_point(|slot| slot.state.level <= level);
        let reads_input = |chain: usize| self.job.graph().chains[chain].is_source && !self.job.is_awaited(chain);
        let unfinished = self.slots[first..].iter().filter(|slot| !slot.state.is_finished.get());
        unfinished.filter(move |slot| level == 0 || !reads_input(slot.state.chain))
    }

    /// Gives each task a turn, the last first so that queues empty before they fill. Says whether any had work.
    ///
    /// A sweep during a wait ends when the wait may. Each further turn could wait too, and the tasks below would starve.
    fn sweep(&self, level: usize, go_on: &mut dyn FnMut() -> bool) -> Result<bool, Halt> {
        let mut any = false;
        for slot in self.above(level).rev() {
            any |= self.give_turn(slot)?;
            if any && level > 0 && !go_on() {
                break;
            }
        }
        Ok(any)
    }

    fn give_turn(&self, slot: &TaskSlot<'w>) -> Result<bool, Halt> {
        let worked = !slot.state.is_finished.get() && self.enter(slot, |task, context| task.work(context))?;
        match slot.unflushed_since.get() {
            Some(since) if since.elapsed() >= OVERDUE => self.flush_slot(slot)?,
            None if worked => {
                let now = Instant::now();
                slot.unflushed_since.set(Some(now));
                if now >= self.looked_at_memory.get() + LOOK_AT_MEMORY {
                    self.looked_at_memory.set(now);
                    self.job.check_memory()?;
                }
            }
            _ => {}
        }
        Ok(worked)
    }

    /// Sends on part-filled batches. Says whether any task may have had one.
    fn flush(&self, level: usize) -> Result<bool, Halt> {
        let mut unflushed = self.above(level).filter(|slot| slot.unflushed_since.get().is_some());
        unflushed.try_fold(false, |_, slot| self.flush_slot(slot).map(|()| true))
    }

    fn flush_slot(&self, slot: &TaskSlot<'w>) -> Flow {
        slot.unflushed_since.set(None);
        if slot.state.is_finished.get() { Ok(()) } else { self.enter(slot, |task, context| task.flush(context)) }
    }

    /// Calls a task. The time that the call takes, and any panic in it, are attributed to that task.
    fn enter<R: Default>(
        &self,
        slot: &TaskSlot<'w>,
        run: impl FnOnce(&mut dyn Task, &TaskContext<'_>) -> Result<R, Halt>,
    ) -> Result<R, Halt> {
        let mut held = slot.task.borrow_mut();
        let Some(task) = held.as_deref_mut() else { return Ok(R::default()) };
        let _busy = self.job.gauges.activities[self.index].run(slot.account);
        let blame = Blame(slot.state.subtask.node());
        let mut result = run(task, &TaskContext { state: &slot.state, worker: self });
        if slot.state.is_finished.get() && !self.job.takes_checkpoints() {
            if let Some(tender) = &slot.state.tender {
                result = result
                    .and_then(|it| slot.check(tender.finish(&mut |visitor| task.visit_stores(visitor))).map(|()| it));
            }
            *held = None;
        }
        blame.lift();
        result
    }
}

impl Scheduler for Worker<'_> {
    fn work_until(&self, level: usize, has_room: &mut dyn FnMut() -> bool) -> Flow {
        let _blocked = self.job.gauges.activities[self.index].wait_for_room();
        let flow = self.work_while(level, &mut || !has_room());
        // The wait may have used up a wake-up that was also meant for a task which the loop below it has passed.
        self.job.wake(self.index);
        flow
    }

    fn make_way(&self, level: usize) -> Flow {
        self.job.lifecycle.check()?;
        self.receive();
        self.sweep(level, &mut || true)?;
        self.flush(level)?;
        self.wake_others(Duration::ZERO);
        Ok(())
    }

    fn wake_soon(&self, worker: usize) {
        self.owed_wake_ups.borrow_mut().get_or_insert_with(|| (Instant::now(), Vec::new())).1.push(worker);
    }

    fn run_now(&self, chain: usize) -> Flow {
        self.job.lifecycle.check()?;
        self.give_turn(&self.slots[self.slot_of[chain]]).map(drop)
    }

    fn send_remote(&self, worker: usize, write: WriteFrame<'_>) -> Result<(), Cause> {
        let network = self.job.peers.network.as_ref().expect("only a cluster has channels to other processes");
        let (message, member) = (&mut *self.message.borrow_mut(), self.job.member());
        message.clear();
        write(message)?;
        network.send(member.process_of(worker), worker_endpoint(member.rank_of(worker)), message);
        Ok(())
    }
}
