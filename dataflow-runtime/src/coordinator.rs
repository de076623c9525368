//! Takes a job's checkpoints, on the thread that runs the job.
//!
//! 1. The coordinator requests a barrier. Each source sends the barrier and pauses. Each other task does the same once
//!    the barrier has come through all its inputs. No record is then under way, so none has to be saved.
//! 2. A worker whose tasks have all paused encodes their small tables, and notes which rows of the large ones have
//!    changed. The coordinator adds the position of each source.
//! 3. The coordinator releases the job, which goes on during all the steps that follow.
//! 4. It reads every saved value back, and waits until the workers have written those rows between their steps. It then
//!    runs the work that was put off, such as syncing a sink's file, while it writes the state. When both are done, it
//!    publishes the checkpoint.
//! 5. The sinks commit, and then the sources are told that their positions are safe.
//!
//! A crash before the end of step 4 resumes from the checkpoint before. A crash after it resumes from this one. The
//! `restored` module has the steps of resuming.
//!
//! In a cluster, every process takes each step for its own subtasks, and waits for the others between the steps.
//! Process 0 decides when a checkpoint is due, locks the folder, and publishes the manifest.

use std::panic::resume_unwind;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use dataflow_core::codec::Encoder;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::random::random_id;
use dataflow_core::subtask::JobContext;
use dataflow_core::sync::lock;
use dataflow_core::{Cause, Result, panics};
use dataflow_state::snapshot::{
    Folder, Manifest, Origin, POSITION, StateError, SubtaskState, WorkerSnapshot, complete_tables, is_owed_rows, verify,
};

use crate::job::{BlockCursor, CheckpointCost, CheckpointState, Committed, JobState, Notice};
use crate::plan::Role;
use crate::restored::{Restored, checkpoint_of};
use crate::starting;
use crate::task::{Factories, TaskFactory};

/// How often the coordinator looks whether the workers have written the rows that they owe.
const LOOK_FOR_ROWS: Duration = Duration::from_millis(1);

pub(crate) struct Coordinator {
    job: Arc<JobState>,
    folder: Folder,
    job_id: String,
    /// The savepoint that the job began from.
    origin: Option<Origin>,
    /// The latest published checkpoint, which another run would start from.
    latest: Option<u64>,
    /// The number of the next checkpoint.
    next: u64,
    /// Whether an earlier run finished the job.
    pub had_finished: bool,
}

impl Coordinator {
    /// Takes over the folder, and reads the checkpoint to start from.
    pub fn open(job: &Arc<JobState>, path: &Path) -> Result<(Self, Restored)> {
        let (is_first, run_id) = (job.member().process == 0, random_id());
        is_first.then(|| starting::check_must_resume(&job.config, path)).transpose()?;
        let locked = is_first.then(|| Folder::lock(path, run_id.clone())).transpose()?;
        let found = is_first.then(|| starting::find(job, locked.as_ref())).transpose()?;
        let (mut restored, had_finished) = found.unwrap_or_else(|| (Restored::empty(&job.plan), false));
        let inherited = restored.origin.clone().filter(|_| restored.is_inherited);
        let next = match &locked {
            Some(folder) if inherited.is_none() => folder.next_number(restored.number)?,
            _ => restored.number + 1,
        };

        let found = job.peers.gather((restored.number, next, restored.job_id.clone(), run_id, had_finished, inherited));
        let (number, next, job_id, run_id, had_finished, inherited) =
            found.map_err(|halt| job.lifecycle.explain(halt))?.swap_remove(0);
        let folder = locked.map_or_else(|| Folder::shared(path, run_id), Ok)?;
        if restored.number != number {
            restored = match &inherited {
                Some(origin) => starting::inherit_with_first_process(job, origin)?,
                None => Restored::claim(folder.read_shared(number)?, &job.plan, &job.config, path)?,
            };
        }
        restored.job_id.clone_from(&job_id);
        restored.is_superseded |= next > number + 1;
        // Tasks begin as if they had just passed on the barrier of this checkpoint, or else of the first.
        job.barriers.request_checkpoint(number.max(1));
        job.barriers.release(number.max(1) - 1);
        let (latest, origin) = ((number > 0 && inherited.is_none()).then_some(number), restored.origin.clone());
        let coordinator = Self { job: Arc::clone(job), folder, job_id, origin, latest, next, had_finished };
        if had_finished {
            job.savepoints.close(Ok(coordinator.committed(number)));
        }
        Ok((coordinator, restored))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn latest(&self) -> Option<u64> {
        self.latest
    }

    /// Notes that the sinks have published everything, so that another run does nothing.
    pub fn finish(&self) -> Flow {
        self.in_first_process(|folder| folder.note_latest(self.latest.unwrap_or(0), true))
    }

    /// Takes checkpoints until the one that follows the end of every task, or until the job fails.
    pub fn run(&mut self, restored: Arc<Restored>, factories: &Factories<'_>) -> Flow {
        let job = Arc::clone(&self.job);
        let CheckpointState { ready_workers, is_wanted, begun_elsewhere, is_over, .. } = &job.checkpoints;
        self.wait(None, || ready_workers.load(SeqCst) == self.own_workers())?;
        job.peers.gather(())?;
        self.in_first_process(Folder::sweep)?;
        if let Some(budget) = &job.budget {
            budget.sweep();
        }
        if job.member().process == 0 {
            job.announce(&starting::describe(&job, &restored));
        }
        let mut due = match self.latest {
            Some(number) => self.recover(number, &restored, factories)?,
            None => {
                if restored.is_inherited {
                    self.commit_again(&restored, factories)?;
                }
                self.agree_on_cut(false).and_then(|_| self.take(factories))?
            }
        };
        drop(restored);
        loop {
            let is_asked_for =
                || is_wanted.load(SeqCst) || begun_elsewhere.load(SeqCst) >= self.next || job.savepoints.waiting() > 0;
            self.wait(due.filter(|_| job.member().process == 0), || self.have_all_finished() || is_asked_for())?;
            let (number, savepoints) = (self.next, job.savepoints.waiting());
            let is_last = self.agree_on_cut(savepoints > 0)?;
            due = self.take(factories)?;
            job.savepoints.answer(savepoints, &self.committed(number));
            if is_last {
                job.savepoints.close(Ok(self.committed(number)));
                is_over.store(true, SeqCst);
                job.notifier.wake_workers();
                return Ok(());
            }
        }
    }

    /// Makes the sinks finish a commit that a crash may have cut short, and starts the job. Returns the time when the
    /// next checkpoint is due.
    fn recover(&self, number: u64, restored: &Restored, factories: &Factories<'_>) -> Result<Option<Instant>, Halt> {
        // A missing `latest` may be all that shows that the user has gone back, so the gap is noted first.
        self.in_first_process(|folder| {
            folder.note_highest(self.next - 1).and_then(|()| folder.note_latest(number, false))
        })?;
        self.commit_again(restored, factories)?;
        tracing::info!(target: "dataflow", job = self.job.plan.job_name(), checkpoint = number, "job resumed");
        self.job.barriers.release(number);
        Ok(Instant::now().checked_add(self.job.config.checkpoint_interval))
    }

    fn commit_again(&self, restored: &Restored, factories: &Factories<'_>) -> Flow {
        if self.job.member().process == 0 {
            self.for_each_chain(factories, |node, factory| factory.commit(&restored.checkpoint_to_commit(node)))?;
        }
        self.job.peers.gather(()).map(drop)
    }

    fn committed(&self, number: u64) -> Committed {
        Committed { folder: self.folder.published(number), job_id: self.job_id.clone(), number }
    }

    /// Calls the other processes to the next checkpoint, and agrees with them on the blocks that it follows, and on
    /// whether it is for a savepoint. Says whether it is the last.
    fn agree_on_cut(&self, wants_savepoint: bool) -> Result<bool, Halt> {
        self.job.peers.send(|| Notice::Checkpoint(self.next));
        self.job.peers.cursors.iter().for_each(BlockCursor::freeze);
        let all = self.job.peers.gather((self.have_all_finished(), wants_savepoint))?;
        self.job.savepoints.is_being_taken.store(all.iter().any(|&(_, wants_savepoint)| wants_savepoint), SeqCst);
        Ok(all.iter().any(|&(is_last, _)| is_last))
    }

    /// Takes one checkpoint, and says when the next is due.
    fn take(&mut self, factories: &Factories<'_>) -> Result<Option<Instant>, Halt> {
        let (job, number, began) = (Arc::clone(&self.job), self.next, Instant::now());
        let WorkerSnapshot { mut states, async_phases, .. } = self.pause_and_save(number, factories)?;
        // No record may reach a process that has yet to save.
        let owes_rows = job.peers.gather(is_owed_rows(&states))?.contains(&true);
        job.checkpoints.is_owed_rows.store(owes_rows, SeqCst);
        job.peers.cursors.iter().for_each(BlockCursor::thaw);
        let pause = began.elapsed();
        // No record flows before the first checkpoint is durable, as that fixes the job's id and where its sources start.
        if self.latest.is_some() {
            job.barriers.release(number);
        }
        let fail = |StateError { node, cause }| job.fail(node, None, cause);
        verify(&states).map_err(fail)?;
        let cost = if owes_rows { self.await_rows(&states).map(|()| began.elapsed())? } else { pause };
        complete_tables(&mut states).map_err(fail)?;
        let (nodes, mut states): (Vec<usize>, Vec<_>) = states.into_iter().unzip();
        // A sink's work, such as sending records, need not wait for the disk.
        thread::scope(|scope| {
            let writing =
                scope.spawn(|| self.folder.write_state(number, self.latest, job.member().process, &mut states));
            async_phases.into_iter().try_for_each(|(node, work)| self.call(node, work))?;
            self.check(writing.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })?;
        let manifest = self.publish(number, states)?;
        job.barriers.release(number);

        let bytes = manifest.states.iter().flat_map(|state| &state.parts).map(|part| part.size()).sum();
        let own = manifest.states.into_iter().filter(|state| job.member().runs(state.subtask));
        let own: Vec<(usize, SubtaskState)> = nodes.into_iter().zip(own).collect();
        let saved_by = |node: usize| {
            checkpoint_of(
                number,
                &self.job_id,
                own.iter().filter(move |(owner, _)| *owner == node).map(|(_, it)| it),
                false,
            )
        };
        self.for_each_chain(factories, |node, factory| factory.commit(&saved_by(node)))?;
        self.for_each_chain(factories, |node, factory| factory.acknowledge(&saved_by(node)))?;

        let duration = began.elapsed();
        *lock(&job.checkpoints.cost) = Some(CheckpointCost { number, bytes, pause, duration, taken_at: began });
        tracing::debug!(target: "dataflow", number, bytes, ?pause, ?duration, "checkpoint taken");
        // A source makes its own buffer.
        let is_source = |node: usize| job.plan.spec().nodes[node].role == Role::Source;
        job.checkpoints.spares.keep(own.into_iter().filter(|(node, _)| !is_source(*node)));
        self.in_first_process(|folder| folder.prune(job.config.keep_checkpoints))?;
        // However short the interval, the job gets as long to work as it was paused or slowed.
        Ok(began.checked_add(job.config.checkpoint_interval.max(2 * cost)))
    }

    /// Waits until the workers of every process have written the rows that they owe.
    fn await_rows(&self, states: &[(usize, SubtaskState)]) -> Flow {
        while is_owed_rows(states) {
            self.wait(Some(Instant::now() + LOOK_FOR_ROWS), || false)?;
        }
        self.job.peers.gather(())?;
        self.job.checkpoints.is_owed_rows.store(false, SeqCst);
        Ok(())
    }

    /// Pauses the job, and collects what it saves.
    fn pause_and_save(&self, number: u64, factories: &Factories<'_>) -> Result<WorkerSnapshot, Halt> {
        let CheckpointState { is_wanted, snapshots, .. } = &self.job.checkpoints;
        is_wanted.store(false, SeqCst);
        if let Some(budget) = &self.job.budget {
            budget.hurry(false);
        }
        self.job.barriers.request_checkpoint(number);
        if self.latest.is_none() {
            // Tasks that have loaded a savepoint still wait at its barrier, and go from there straight to this one.
            self.job.barriers.release(number - 1);
        }
        self.wait(None, || lock(snapshots).len() == self.own_workers())?;

        let mut all = WorkerSnapshot::new(number);
        for snapshot in lock(snapshots).drain(..) {
            all.states.extend(snapshot.states);
            all.async_phases.extend(snapshot.async_phases);
        }
        all.states.sort_by_key(|(node, state)| (*node, state.subtask));
        self.for_each_chain(factories, |node, factory| {
            let mut position = Encoder::default();
            factory.save_position(&mut position).map(|()| all.add(node, POSITION.to_owned(), position))
        })?;
        Ok(all)
    }

    /// Makes the checkpoint count. Its manifest has the states of all processes, with this one's in their given order.
    fn publish(&mut self, number: u64, states: Vec<SubtaskState>) -> Result<Manifest, Halt> {
        let member = self.job.member();
        let states = self.job.peers.gather(states)?.into_iter().flatten().collect();
        self.in_first_process(|folder| member.others().try_for_each(|process| folder.check_shared(number, process)))?;
        let job_name = self.job.plan.given_name().map(str::to_owned);
        let manifest = Manifest { number, job_id: self.job_id.clone(), job_name, origin: self.origin.clone(), states };
        self.in_first_process(|folder| folder.publish(&manifest))?;
        self.job.peers.gather(())?;
        (self.latest, self.next) = (Some(number), number + 1);
        Ok(manifest)
    }

    fn own_workers(&self) -> usize {
        self.job.member().share(self.job.plan.slots()).count()
    }

    fn have_all_finished(&self) -> bool {
        self.job.checkpoints.finished_workers.load(SeqCst) == self.job.plan.slots()
    }

    /// Waits until `is_done`, or until the deadline.
    fn wait(&self, deadline: Option<Instant>, is_done: impl Fn() -> bool) -> Flow {
        loop {
            self.job.lifecycle.check()?;
            if is_done() || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(());
            }
            self.job.notifier.coordinator.park(deadline);
        }
    }

    /// Calls on each chain of the plan, with the node at its head.
    fn for_each_chain(
        &self,
        factories: &Factories<'_>,
        mut call: impl FnMut(usize, &dyn TaskFactory) -> Result<(), Cause>,
    ) -> Flow {
        let chains = self.job.plan.spec().chains;
        let mut planned = factories.iter().filter_map(|(chain, factory)| Some((chains.get(*chain)?.head, factory)));
        planned.try_for_each(|(node, factory)| self.call(node, || call(node, &**factory)))
    }

    /// Runs a connector's code, whose failure or panic is that of `node`.
    fn call(&self, node: usize, code: impl FnOnce() -> Result<(), Cause>) -> Flow {
        panics::catch_cause(code).map_err(|cause| self.job.fail(node, None, cause))
    }

    /// Does to the folder what only one process may.
    fn in_first_process(&self, change: impl FnOnce(&Folder) -> Result<(), Cause>) -> Flow {
        if self.job.member().process == 0 { self.check(change(&self.folder)) } else { Ok(()) }
    }

    fn check(&self, outcome: Result<(), Cause>) -> Flow {
        outcome.map_err(|cause| self.job.lifecycle.fail(cause.into()))
    }
}
