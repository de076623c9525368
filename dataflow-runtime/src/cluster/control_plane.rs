//! The thread that keeps a process in step with the others. No user's code runs on it, so it is never late.

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use dataflow_core::error::permanent;
use dataflow_core::subtask::JobContext;
use dataflow_core::sync::lock;
use dataflow_core::{Cause, Result, Stopping};
use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::job::{BlockCursor, JobState, Notice};
use crate::network::{CONTROL_ENDPOINT, Frame, Network, Waker};

/// The least time between two statuses, for each process that they go to.
const STATUS_GAP: Duration = Duration::from_millis(2);
/// How often counts and gauges are sent when there is no other news. This is also the process's heartbeat.
const REFRESH: Duration = Duration::from_millis(200);
/// How long the others get to read this process's last messages, without which they would take it for lost. Only a
/// process that is silent makes it wait so long.
const PARTING: Duration = Duration::from_secs(6);

#[derive(Serialize, Deserialize)]
enum ControlMessage {
    Status(Status),
    Notice(Notice),
    Failure(RemoteFailure),
}

/// The first error of a job, on its way from the process that found it.
#[derive(Clone, Serialize, Deserialize)]
struct RemoteFailure {
    node: Option<usize>,
    subtask: Option<usize>,
    /// None if a sink ended the job as a stopped one.
    cause: Option<String>,
    is_permanent: bool,
}

/// Dropping it ends the thread and closes the connections.
pub(crate) struct ControlPlane {
    job: Arc<JobState>,
    thread: Option<JoinHandle<()>>,
    is_done: Arc<AtomicBool>,
}

impl ControlPlane {
    /// None on one machine.
    pub fn start(job: &Arc<JobState>) -> Result<Option<Self>> {
        let Some(network) = &job.peers.network else { return Ok(None) };
        // In the order of their endpoints.
        let notifier = Arc::clone(&job.notifier);
        let mut wakers: Vec<Waker> = vec![Box::new(move || notifier.control_plane.unpark())];
        for worker in job.member().share(job.plan.slots()) {
            let notifier = Arc::clone(&job.notifier);
            wakers.push(Box::new(move || notifier.workers[worker].unpark()));
        }
        network.open(wakers)?;
        let (shared, is_done) = (Arc::clone(job), Arc::new(AtomicBool::new(false)));
        let until = Arc::clone(&is_done);
        let thread = thread::Builder::new().name("dataflow-control".into()).spawn(move || {
            let network = shared.peers.network.as_deref().expect("it has just been opened");
            let halted = vec![false; shared.member().processes];
            ControlLoop { job: &shared, network, halted, adopted: None }.run(&until);
            network.close(PARTING);
        })?;
        Ok(Some(Self { job: Arc::clone(job), thread: Some(thread), is_done }))
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        if thread::panicking() {
            self.job.lifecycle.fail("the thread that ran the job panicked".into());
        }
        self.is_done.store(true, SeqCst);
        self.job.notifier.control_plane.unpark();
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

struct ControlLoop<'j> {
    job: &'j JobState,
    network: &'j dyn Network,
    /// For each process, whether it has frozen its cursors for good.
    halted: Vec<bool>,
    /// The job's failure, if another process found it.
    adopted: Option<RemoteFailure>,
}

impl ControlLoop<'_> {
    /// Runs until the job has failed, or `is_done`.
    fn run(mut self, is_done: &AtomicBool) {
        let (job, notifier) = (self.job, &self.job.notifier);
        let gap = STATUS_GAP * (job.member().processes as u32 - 1);
        let (mut told_at, mut refreshed_at) = (Instant::now(), Instant::now());
        loop {
            // Each of these is read before what it could overtake: the last notices, and a peer's last messages.
            let is_done = is_done.load(SeqCst);
            let loss = self.network.lost_process();
            self.listen();
            if let Some((process, how)) = loss.filter(|_| !is_done) {
                let cause = format!("{} is lost: {how}", self.name(process));
                self.adopt(RemoteFailure { node: None, subtask: None, cause: Some(cause), is_permanent: false });
            }

            // A status goes before a failure, since it tells the others whether the job may be restarted.
            let failure = self.adopted.take().or_else(|| self.own_failure());
            let notices = mem::take(&mut *lock(&job.peers.outgoing));
            let refreshes = refreshed_at.elapsed() >= REFRESH;
            let has_news = notifier.has_news.load(SeqCst) && told_at.elapsed() >= gap;
            if self.halt_if_ending() || refreshes || has_news || !notices.is_empty() || failure.is_some() {
                notifier.has_news.store(false, SeqCst);
                let has_mail = notices.iter().any(|notice| matches!(notice, Notice::Mail(..)));
                let status = Status::of(job, self.halted[job.member().process], refreshes || has_mail);
                self.send(&ControlMessage::Status(status));
                notices.into_iter().for_each(|notice| self.send(&ControlMessage::Notice(notice)));
                told_at = Instant::now();
                refreshed_at = if refreshes { told_at } else { refreshed_at };
            }
            // It is passed on even if another process sent it, as a third may have no link left to that one.
            if let Some(failure) = failure {
                return self.send(&ControlMessage::Failure(failure));
            }
            if is_done {
                return;
            }
            let next = if notifier.has_news.load(SeqCst) { told_at + gap } else { refreshed_at + REFRESH };
            notifier.control_plane.park(Some(next));
        }
    }

    fn name(&self, process: usize) -> String {
        format!("process {process} at {}", self.job.config.hosts[process])
    }

    fn send(&self, message: &ControlMessage) {
        let member = self.job.member();
        let bytes = rmp_serde::to_vec(&(member.process, message)).expect("a message is numbers and text");
        member.others().for_each(|process| self.network.send(process, CONTROL_ENDPOINT, &bytes));
    }

    fn listen(&mut self) {
        let (job, mut messages) = (self.job, Vec::<(usize, ControlMessage)>::new());
        let mut decode = |frame: Frame| messages.push(rmp_serde::from_slice(&frame).expect("a peer runs this code"));
        self.network.receive(CONTROL_ENDPOINT, &mut decode);
        for (sender, message) in messages {
            match message {
                ControlMessage::Status(status) => {
                    let has_halted = status.has_halted;
                    status.apply(job, sender);
                    if has_halted {
                        self.note_halt(sender);
                    }
                }
                ControlMessage::Notice(Notice::Release(sources)) => job.gates.release(sources.into_iter()),
                ControlMessage::Notice(Notice::Checkpoint(number)) => job.checkpoints.note_begun_elsewhere(number),
                ControlMessage::Notice(Notice::WorkerFinished) => job.checkpoints.note_finished_worker(),
                ControlMessage::Notice(Notice::Mail(topic, letter)) => job.peers.deliver(topic, sender, letter),
                ControlMessage::Failure(failure) => self.adopt(failure),
            }
        }
    }

    /// Freezes this process's cursors if the job is ending, and says whether it has just done so.
    fn halt_if_ending(&mut self) -> bool {
        let own = self.job.member().process;
        let halts = !self.halted[own] && self.job.lifecycle.ending().is_some();
        if halts {
            self.job.peers.cursors.iter().for_each(BlockCursor::freeze);
            self.note_halt(own);
        }
        halts
    }

    fn note_halt(&mut self, process: usize) {
        if !mem::replace(&mut self.halted[process], true) {
            self.job.peers.halted.fetch_add(1, SeqCst);
            self.job.notifier.wake_workers();
        }
    }

    fn own_failure(&self) -> Option<RemoteFailure> {
        let error = self.job.lifecycle.failure()?;
        let reporter = self.name(self.job.member().process);
        let cause = (!error.is_stopped()).then(|| format!("{reporter} reports: {}", error.reason()));
        Some(RemoteFailure { node: error.node(), subtask: error.subtask(), cause, is_permanent: error.is_permanent() })
    }

    /// Fails the job for what happened elsewhere, unless it has failed already.
    fn adopt(&mut self, failure: RemoteFailure) {
        if self.job.lifecycle.failure().is_some() {
            return;
        }
        let RemoteFailure { node, subtask, cause, is_permanent } = self.adopted.insert(failure).clone();
        let cause: Cause = cause.map_or_else(|| Stopping.into(), Cause::from);
        let cause = if is_permanent { permanent(cause) } else { cause };
        match node {
            Some(node) => self.job.fail(node, subtask, cause),
            None => self.job.lifecycle.fail(cause.into()),
        };
    }
}
