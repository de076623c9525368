//! Passes changes from the replicator's thread to the worker, each batch with the position that follows it.

use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, thread};

use crossbeam_channel::{Receiver, SendTimeoutError, Sender};
use dataflow_core::{Cause, Intake, Poll, Polled, Stopping, Subtask};
use serde::{Deserialize, Serialize};

use crate::lock;
use crate::postgres::outage::LOOK_AGAIN;

/// Enough batches that the thread goes on reading while the worker does a step's other work.
const QUEUED: usize = 4;

/// The fewest records in a full batch, however slow the job is.
const LEAST_BATCH: usize = 32;

/// How far the table has been read. It is part of the checkpoint format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Progress {
    /// Every transaction whose commit begins before this place in the server's log has been given. It is 0 at the start.
    pub lsn: u64,
    /// How many changes have been given of the transaction whose commit begins at `lsn`.
    pub changes: u64,
    /// While the snapshot is unfinished, the key of its last row so far. All that has been given concerns rows up to it.
    pub last_key: Option<Vec<String>>,
    /// Nothing else has changed the table from there up to `lsn`.
    pub landmark: Landmark,
    /// Whether the job has been drained, so that nothing is left to do but to drop the slot.
    pub has_ended: bool,
}

/// The last transaction that changed the table, or else the snapshot. It is part of the checkpoint format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Landmark {
    pub lsn: u64,
    /// By the server's clock. It is `None` for a snapshot.
    pub committed_at: Option<u64>,
}

impl Progress {
    pub fn has_whole_snapshot(&self) -> bool {
        self.lsn > 0 && self.last_key.is_none()
    }
}

/// What the source shares with the worker and the thread.
pub(super) struct Shared {
    /// What the worker has taken.
    pub read: Mutex<Progress>,
    /// The `lsn` of the latest durable checkpoint that has this source.
    pub durable: Mutex<Option<u64>>,
    wanted: AtomicUsize,
}

impl Shared {
    pub fn new(restored: Option<Progress>) -> Self {
        let durable = Mutex::new(restored.as_ref().map(|progress| progress.lsn));
        Self { read: Mutex::new(restored.unwrap_or_default()), durable, wanted: LEAST_BATCH.into() }
    }
}

pub(super) fn handover<'a, R>(
    shared: &'a Shared,
    subtask: &Subtask,
    lsn_at_start: u64,
) -> (Outbox<'a, R>, Inbox<'a, R>) {
    let ((sender, receiver), progress) = (crossbeam_channel::bounded(QUEUED), lock(&shared.read).clone());
    let outbox =
        Outbox { records: Vec::new(), sent: progress.clone(), progress, sender, shared, subtask: subtask.clone() };
    (outbox, Inbox { receiver, shared, lsn_at_start, subtask: subtask.clone() })
}

/// The thread's end.
pub(super) struct Outbox<'a, R> {
    pub records: Vec<R>,
    /// The position after `records`.
    pub progress: Progress,
    /// The position before them.
    sent: Progress,
    sender: Sender<(Vec<R>, Progress)>,
    shared: &'a Shared,
    subtask: Subtask,
}

impl<R> Outbox<'_, R> {
    pub fn is_full(&self) -> bool {
        self.records.len() >= self.shared.wanted.load(Relaxed)
    }

    /// Sends what it holds, or says after a moment that there is no room.
    pub fn offer(&mut self) -> Result<bool, Stopping> {
        if self.subtask.is_stopping() {
            return Err(Stopping);
        } else if self.records.is_empty() && self.progress == self.sent {
            return Ok(true);
        }
        let len = self.records.len();
        match self.sender.send_timeout((mem::take(&mut self.records), self.progress.clone()), LOOK_AGAIN) {
            Ok(()) => {
                self.sent.clone_from(&self.progress);
                self.records.reserve(len);
                self.subtask.wake();
                Ok(true)
            }
            Err(SendTimeoutError::Timeout((records, _))) => {
                self.records = records;
                Ok(false)
            }
            Err(SendTimeoutError::Disconnected(_)) => Err(Stopping),
        }
    }

    pub fn send(&mut self) -> Result<(), Stopping> {
        while !self.offer()? {}
        Ok(())
    }

    /// Forgets what has not been sent, so that it is read again.
    pub fn rewind(&mut self) {
        self.records.clear();
        self.progress.clone_from(&self.sent);
    }

    /// The place in the log before which no run will need anything.
    pub fn safe_lsn(&self) -> u64 {
        if self.subtask.takes_checkpoints() { lock(&self.shared.durable).unwrap_or(0) } else { self.sent.lsn }
    }

    /// Waits until a checkpoint has this source.
    pub fn await_checkpoint(&mut self) -> Result<(), Stopping> {
        if lock(&self.shared.durable).is_none() {
            self.subtask.request_checkpoint();
        }
        while lock(&self.shared.durable).is_none() {
            self.send()?;
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

/// The worker's end.
pub(super) struct Inbox<'a, R> {
    receiver: Receiver<(Vec<R>, Progress)>,
    shared: &'a Shared,
    lsn_at_start: u64,
    subtask: Subtask,
}

impl<R> Poll<Vec<R>> for Inbox<'_, R> {
    fn poll(&mut self, intake: &mut Intake<'_, Vec<R>>) -> Result<Polled, Cause> {
        if self.subtask.is_draining() {
            lock(&self.shared.read).has_ended = true;
            return Ok(Polled::End);
        }
        self.shared.wanted.store(intake.wanted().max(LEAST_BATCH), Relaxed);
        let was_caught_up = self.is_caught_up();
        for (records, progress) in self.receiver.try_iter() {
            *lock(&self.shared.read) = progress;
            if !records.is_empty() {
                *intake.batch() = records;
                return Ok(Polled::Records);
            }
        }
        Ok(match (was_caught_up, self.is_caught_up()) {
            (true, _) => Polled::Wait(Duration::MAX),
            // The job asks whether a reader has caught up before it polls again.
            (false, true) => Polled::Records,
            (false, false) => Polled::Pending,
        })
    }

    fn ends_on_drain(&self) -> bool {
        true
    }

    fn is_caught_up(&self) -> bool {
        let read = lock(&self.shared.read);
        read.has_whole_snapshot() && read.lsn >= self.lsn_at_start
    }
}
