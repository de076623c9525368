//! The buffer between a source that may block, on a thread of its own, and the worker that takes its records.
//!
//! 1. The source adds records to the buffer under its lock. It wakes the worker for the first record, and when the
//!    buffer is full. It waits while the buffer stays full.
//! 2. The worker swaps the buffer for an empty batch. During a burst it first lets records gather for a moment.
//! 3. For a checkpoint the worker pauses the buffer, and for a stop it closes the buffer. Either happens under the lock,
//!    so each record is either in the buffer by then, or is not accepted until later, if at all.

use std::mem;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::{Intake, Poll, Polled};
use crate::batch::{Batch, BatchLimit};
use crate::error::{Cause, Stopping};
use crate::subtask::Subtask;
use crate::sync::lock;

/// How long a burst may gather after the worker last took records from a source's thread. A record that follows a
/// silence leaves at once.
pub const GATHER: Duration = Duration::from_micros(200);

/// The fewest records in a batch however slow the job is, so that a source can run a little ahead.
const LEAST_BATCH: usize = 32;

/// Where a source that runs on a thread of its own puts its records.
pub struct Feed<B> {
    shared: Arc<Shared<B>>,
    subtask: Subtask,
}

struct Shared<B> {
    buffer: CachePadded<Mutex<Buffer<B>>>,
    /// Signals that the buffer has been emptied, unpaused or closed.
    changed: Condvar,
    /// Whether the buffer is full, or the source has ended. The worker looks here, since locking would slow the source.
    is_ready: AtomicBool,
}

struct Buffer<B> {
    records: B,
    /// It follows the job's speed, so that one batch of a slow job does not keep other sources or a stop waiting.
    limit: BatchLimit,
    /// The source's function has reached the end of its input.
    has_ended: bool,
    /// The worker will take no more.
    is_closed: bool,
    /// Nothing may be added until a checkpoint has been taken.
    is_paused: bool,
    /// The source has a record, and waits to add it.
    has_waiter: bool,
}

impl<B: Batch> Buffer<B> {
    fn is_full(&self) -> bool {
        self.limit.is_reached(&self.records)
    }
}

impl<B: Batch> Feed<B> {
    pub(super) fn new(subtask: &Subtask) -> (Self, FeedReader<B>) {
        let limit = BatchLimit::of::<B>(subtask.job.batch_size().min(LEAST_BATCH));
        let (records, is_paused) = (B::default(), subtask.takes_checkpoints());
        let buffer = Buffer { records, limit, has_ended: false, is_closed: false, is_paused, has_waiter: false };
        let shared = Shared { buffer: Mutex::new(buffer).into(), changed: Condvar::new(), is_ready: false.into() };
        let feed = Self { shared: Arc::new(shared), subtask: subtask.clone() };
        let reader = FeedReader { shared: Arc::clone(&feed.shared), least: limit.records, last_taken: None };
        (feed, reader)
    }

    /// Sends a record, waiting while the job is behind. Fails once the job is stopping: pass that on with `?`.
    #[inline]
    pub fn emit(&self, record: B::Record<'_>) -> Result<(), Stopping> {
        self.emit_with(|batch| batch.push(record))
    }

    /// Waits for room as [`emit`](Self::emit) does, and then lets `fill` add any number of records under one lock. That
    /// is faster than an `emit` for each. `fill` must not block.
    ///
    /// `fill` is not called once the job is stopping, and otherwise what it adds is sure to be read. It never runs
    /// during a checkpoint, so it is where a [`Replay`](super::Replay) source notes its position.
    #[inline]
    pub fn emit_with<R>(&self, fill: impl FnOnce(&mut B) -> R) -> Result<R, Stopping> {
        let mut buffer = lock(&self.shared.buffer);
        while !buffer.is_closed && (buffer.is_paused || buffer.is_full()) {
            buffer.has_waiter = true;
            buffer = self.shared.changed.wait(buffer).unwrap_or_else(PoisonError::into_inner);
        }
        if buffer.is_closed || self.is_stopping() {
            return Err(Stopping);
        }
        let was_empty = buffer.records.is_empty();
        let filled = fill(&mut buffer.records);
        if was_empty || buffer.is_full() {
            self.shared.is_ready.store(buffer.is_full(), SeqCst);
            drop(buffer);
            self.subtask.wake();
        }
        Ok(filled)
    }

    /// Whether the job has been stopped or drained, or has failed.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.subtask.is_stopping()
    }

    /// Runs the source's function, and then marks the end of its input.
    pub(super) fn fill_with(self, read: impl FnOnce(&Self) -> Result<(), Cause>) -> Result<(), Cause> {
        read(&self)?;
        let mut buffer = lock(&self.shared.buffer);
        // A function that returns because the job is stopping has not reached the end of its input.
        buffer.has_ended = !self.is_stopping();
        self.shared.is_ready.store(true, SeqCst);
        Ok(())
    }
}

/// The worker's end of a [`Feed`].
pub(super) struct FeedReader<B> {
    shared: Arc<Shared<B>>,
    /// The lowest that the buffer's limit goes.
    least: usize,
    /// When it last took records. A pause clears this, so that nothing gathers before a checkpoint.
    last_taken: Option<Instant>,
}

impl<B: Batch> Poll<B> for FeedReader<B> {
    fn poll(&mut self, intake: &mut Intake<'_, B>) -> Result<Polled, Cause> {
        let gathering = self.last_taken.and_then(|taken| GATHER.checked_sub(taken.elapsed()));
        if let Some(left) = gathering.filter(|_| !self.shared.is_ready.load(SeqCst)) {
            return Ok(Polled::Wait(left));
        }
        let mut buffer = lock(&self.shared.buffer);
        let had_waiter = mem::take(&mut buffer.has_waiter);
        let polled = if !buffer.records.is_empty() {
            mem::swap(&mut buffer.records, intake.batch());
            buffer.limit.records = intake.wanted().max(self.least);
            self.shared.is_ready.store(buffer.has_ended, SeqCst);
            self.last_taken = (!buffer.is_paused).then(Instant::now);
            Polled::Records
        } else if buffer.has_ended {
            Polled::End
        } else {
            // The job polls an empty buffer only once the checkpoint has been taken.
            buffer.is_paused = false;
            // A source that was only kept waiting has not been silent.
            if had_waiter { Polled::Pending } else { Polled::Wait(Duration::MAX) }
        };
        drop(buffer);
        if had_waiter {
            self.shared.changed.notify_all();
        }
        Ok(polled)
    }

    fn pause(&mut self) -> Result<(), Cause> {
        lock(&self.shared.buffer).is_paused = true;
        self.last_taken = None;
        Ok(())
    }

    fn unread_split(&self) -> Option<usize> {
        (!lock(&self.shared.buffer).records.is_empty()).then_some(0)
    }

    fn stop(&mut self, batch: &mut B) {
        let mut buffer = lock(&self.shared.buffer);
        buffer.is_closed = true;
        mem::swap(&mut buffer.records, batch);
    }
}

impl<B> Drop for FeedReader<B> {
    fn drop(&mut self) {
        lock(&self.shared.buffer).is_closed = true;
        self.shared.changed.notify_all();
    }
}
