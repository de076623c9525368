//! Takes a job's checkpoints, on the thread that runs the job.
//!
//! In a cluster, every process takes each step for its own subtasks, and waits for the others in a [`Control::gather`].
//! Process 0 keeps the time and the folder, and publishes the manifest.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::folder::Folder;
use super::manifest::Manifest;
use super::{Encoder, Event, Figures, POSITION, Part, Restored, Share, Sheet, Switches};
use crate::cluster::{Note, Walk};
use crate::error::{Flow, Halt};
use crate::exec::{Blueprint, Control, lock, panics};
use crate::plan::Role;
use crate::{Cause, Checkpoint, Result};

/// The chains of a job, each with its number.
type Blueprints<'b> = [(usize, Box<dyn Blueprint + 'b>)];

pub(crate) struct Coordinator {
    job: Arc<Control>,
    folder: Folder,
    job_id: String,
    /// The latest published checkpoint, or 0.
    number: u64,
    /// Whether an earlier run finished the job.
    had_finished: bool,
    /// How many workers have said each: in this process, and in all.
    ready: usize,
    finished: usize,
    sheets: Vec<Sheet>,
}

impl Coordinator {
    /// Takes over the folder, and reads the checkpoint to start from.
    pub fn open(job: &Arc<Control>, path: &Path) -> Result<(Self, Restored)> {
        let leads = job.member.process == 0;
        let folder = if leads { Folder::lock(path)? } else { Folder::shared(path) };
        let claim = |manifest| Restored::claim(manifest, &job.plan, &job.options, path);
        let (mut restored, had_finished) = match leads.then(|| folder.read()).transpose()?.flatten() {
            Some(found) => (claim(found.manifest)?, found.is_final),
            None => (Restored::nothing(&job.plan), false),
        };
        let found = job.gather((restored.number, restored.job_id.clone(), had_finished));
        let (number, job_id, had_finished) = found.map_err(|halt| job.explain(halt))?.swap_remove(0);
        if !leads && number > 0 {
            restored = claim(folder.read_shared(number)?)?;
        }
        restored.job_id = job_id;
        restored.is_superseded = number > 0 && folder.has_gone_back();
        // Tasks begin as if they had just passed the signal of this checkpoint, or else of the first.
        let paused_at = restored.number.max(1);
        job.checkpoints.requested.store(paused_at, SeqCst);
        job.checkpoints.released.store(paused_at - 1, SeqCst);
        let (job, job_id, number) = (Arc::clone(job), restored.job_id.clone(), restored.number);
        Ok((Self { job, folder, job_id, number, had_finished, ready: 0, finished: 0, sheets: Vec::new() }, restored))
    }

    pub fn had_finished(&self) -> bool {
        self.had_finished
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The checkpoint that another run would start from, if there is one.
    pub fn latest(&self) -> Option<u64> {
        (self.number > 0).then_some(self.number)
    }

    /// Notes that the sinks have published everything, so that another run does nothing.
    pub fn finish(&self) -> Result<()> {
        Ok(if self.leads() { self.folder.note_latest(self.number, true) } else { Ok(()) }?)
    }

    /// Takes checkpoints until the one that follows the end of every task, or until the job fails.
    pub fn run(&mut self, restored: Arc<Restored>, blueprints: &Blueprints<'_>) -> Flow {
        let (job, workers) = (Arc::clone(&self.job), self.job.plan.slots());
        self.wait(None, |this| this.ready == job.member.share(workers).count())?;
        job.gather(())?;
        self.tend(Folder::sweep)?;
        let mut due = match self.latest() {
            Some(_) => self.recover(&restored, blueprints)?,
            None => self.cut().and_then(|_| self.take(blueprints))?,
        };
        drop(restored);
        loop {
            let Switches { wanted, called_for, .. } = &job.checkpoints;
            let is_asked_for = |this: &Self| wanted.load(SeqCst) || called_for.load(SeqCst) > this.number;
            self.wait(due.filter(|_| self.leads()), |this| this.finished == workers || is_asked_for(this))?;
            let is_last = self.cut()?;
            due = self.take(blueprints)?;
            if is_last {
                job.checkpoints.over.store(true, SeqCst);
                job.wake_all();
                return Ok(());
            }
        }
    }

    /// Has the sinks finish what a crash may have cut short, and starts the job. Says when a checkpoint is due.
    fn recover(&self, restored: &Restored, blueprints: &Blueprints<'_>) -> Result<Option<Instant>, Halt> {
        self.tend(|folder| folder.note_latest(self.number, false))?;
        if self.leads() {
            self.each(blueprints, |node, blueprint| blueprint.commit(&restored.checkpoint(node)))?;
        }
        self.job.gather(())?;
        tracing::info!(target: "dataflow", job = self.job.plan.job_name(), checkpoint = self.number, "job resumed");
        self.release(self.number);
        Ok(Instant::now().checked_add(self.job.options.checkpoint_interval))
    }

    /// Calls the other processes to the next checkpoint, and agrees with them on the blocks that it follows. Says
    /// whether it is the last.
    fn cut(&self) -> Result<bool, Halt> {
        self.job.tell_peers(|| Note::Checkpoint(self.number + 1));
        self.job.walks().iter().for_each(Walk::freeze);
        Ok(self.job.gather(self.finished == self.job.plan.slots())?.contains(&true))
    }

    /// Takes one checkpoint, and says when the next is due.
    fn take(&mut self, blueprints: &Blueprints<'_>) -> Result<Option<Instant>, Halt> {
        let (number, began) = (self.number + 1, Instant::now());
        let Sheet { shares, chores, .. } = self.pause_and_save(number, blueprints)?;
        // No record may reach a process that has yet to save.
        self.job.gather(())?;
        self.job.walks().iter().for_each(Walk::thaw);
        let pause = began.elapsed();
        // No record flows before the first is durable, as it fixes the job's id and where its sources start.
        if number > 1 {
            self.release(number);
        }
        chores.into_iter().try_for_each(|(node, chore)| self.call(node, chore))?;
        let (nodes, shares): (Vec<usize>, _) = shares.into_iter().unzip();
        let manifest = self.publish(number, shares)?;
        self.release(number);

        let bytes = manifest.shares.iter().flat_map(|share| &share.parts).map(|part| part.len).sum();
        let own = manifest.shares.into_iter().filter(|share| self.job.member.runs(share.subtask));
        let own: Vec<(usize, Share)> = nodes.into_iter().zip(own).collect();
        let saved_by = |node: usize| {
            let shares = own.iter().filter(move |(owner, _)| *owner == node);
            Checkpoint::new(number, &self.job_id, shares.map(|(_, share)| share))
        };
        self.each(blueprints, |node, blueprint| blueprint.commit(&saved_by(node)))?;
        self.each(blueprints, |node, blueprint| blueprint.acknowledge(&saved_by(node)))?;
        let figures = Figures { number, bytes, pause, duration: began.elapsed(), taken_at: began };
        *lock(&self.job.checkpoints.figures) = Some(figures);
        tracing::debug!(target: "dataflow", number, bytes, ?pause, duration = ?figures.duration, "checkpoint taken");
        self.keep_buffers(own);
        self.tend(Folder::prune)?;
        // However short the interval, the job gets as long to work as it was paused.
        Ok(began.checked_add(self.job.options.checkpoint_interval.max(2 * pause)))
    }

    fn keep_buffers(&self, shares: Vec<(usize, Share)>) {
        let mut spares = HashMap::new();
        // The buffer of a source or a sink is its own to make.
        let is_operator = |node: usize| self.job.plan.spec().nodes[node].role == Role::Operator;
        for (node, Share { subtask, parts, .. }) in shares.into_iter().filter(|(node, _)| is_operator(*node)) {
            for Part { holds, mut bytes, .. } in parts {
                bytes.shrink_to(2 * bytes.len());
                bytes.clear();
                spares.insert((node, subtask, holds), bytes);
            }
        }
        *lock(&self.job.checkpoints.spares) = spares;
    }

    /// Pauses the job, and collects what it saves.
    fn pause_and_save(&mut self, number: u64, blueprints: &Blueprints<'_>) -> Result<Sheet, Halt> {
        self.job.checkpoints.wanted.store(false, SeqCst);
        self.job.checkpoints.requested.store(number, SeqCst);
        self.job.wake_all();
        self.wait(None, |this| this.sheets.len() == this.job.member.share(this.job.plan.slots()).count())?;
        let mut all = Sheet::new(number);
        for sheet in self.sheets.drain(..) {
            all.shares.extend(sheet.shares);
            all.chores.extend(sheet.chores);
        }
        all.shares.sort_by_key(|(node, share)| (*node, share.subtask));
        self.each(blueprints, |node, blueprint| {
            let mut position = Encoder::default();
            blueprint.save_position(&mut position).map(|()| all.add(node, POSITION.to_owned(), position))
        })?;
        Ok(all)
    }

    /// Makes the checkpoint count. Its manifest has the shares of all processes, and this one's in their order.
    fn publish(&mut self, number: u64, mut shares: Vec<Share>) -> Result<Manifest, Halt> {
        let member = self.job.member;
        self.check(self.folder.write_state(number, member.process, &mut shares))?;
        let shares = self.job.gather(shares)?.into_iter().flatten().collect();
        self.tend(|folder| member.others().try_for_each(|process| folder.check_shared(number, process)))?;
        let job_name = self.job.plan.given_name().map(str::to_owned);
        let manifest = Manifest { number, job_id: self.job_id.clone(), job_name, shares };
        self.tend(|folder| folder.publish(&manifest))?;
        self.job.gather(())?;
        self.number = number;
        Ok(manifest)
    }

    fn release(&self, number: u64) {
        self.job.checkpoints.released.store(number, SeqCst);
        self.job.wake_all();
    }

    /// Takes in events until `is_enough`, or until the deadline.
    fn wait(&mut self, deadline: Option<Instant>, is_enough: impl Fn(&Self) -> bool) -> Flow {
        loop {
            self.job.check()?;
            let events = &self.job.checkpoints.events.1;
            let event = match deadline {
                _ if is_enough(self) => events.try_recv().ok(),
                Some(deadline) => events.recv_deadline(deadline).ok(),
                None => events.recv().ok(),
            };
            match event {
                Some(Event::Ready) => self.ready += 1,
                Some(Event::Saved(sheet)) => self.sheets.push(sheet),
                Some(Event::Finished) => self.finished += 1,
                Some(Event::Look) => {}
                None => return self.job.check(),
            }
        }
    }

    /// Calls on each chain of the plan, with the node at its head.
    fn each(
        &self,
        blueprints: &Blueprints<'_>,
        mut call: impl FnMut(usize, &dyn Blueprint) -> Result<(), Cause>,
    ) -> Flow {
        let chains = self.job.plan.spec().chains;
        let mut planned =
            blueprints.iter().filter_map(|(chain, blueprint)| Some((chains.get(*chain)?.head, blueprint)));
        planned.try_for_each(|(node, blueprint)| self.call(node, || call(node, &**blueprint)))
    }

    /// Runs a connector's code, whose failure or panic is that of `node`.
    fn call(&self, node: usize, code: impl FnOnce() -> Result<(), Cause>) -> Flow {
        let outcome = panics::catch(code).unwrap_or_else(|panic| Err(panic.into()));
        outcome.map_err(|cause| self.job.fail(node, None, cause))
    }

    fn leads(&self) -> bool {
        self.job.member.process == 0
    }

    /// Does to the folder what only one process may.
    fn tend(&self, chore: impl FnOnce(&Folder) -> Result<(), Cause>) -> Flow {
        if self.leads() { self.check(chore(&self.folder)) } else { Ok(()) }
    }

    fn check(&self, outcome: Result<(), Cause>) -> Flow {
        outcome.map_err(|cause| self.job.cancel(cause.into()))
    }
}
