//! The buffer between a source that may block, on a thread of its own, and the worker that takes its records.

use std::mem;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;

use super::biased::{BiasedMutex, Locked};
use super::{Intake, Poll, Polled};
use crate::batch::{Batch, BatchLimit};
use crate::error::{Cause, Stopping};
use crate::panics;
use crate::subtask::Subtask;
use crate::sync::lock;

/// How long a burst may gather after the worker last took from the buffer. A record after a silence leaves at once.
const GATHER: Duration = Duration::from_micros(200);

/// The fewest records in a batch however slow the job is, so that a source can run a little ahead.
const LEAST_BATCH: usize = 32;

/// After a burst of so many records the source keeps the buffer's lock. Locking for each has by then cost more than it
/// will cost the worker to take the lock back.
const BURST: usize = 512;

/// Where a source that runs on a thread of its own puts its records.
pub struct Feed<B> {
    shared: Arc<Shared<B>>,
    subtask: Subtask,
}

struct Shared<B> {
    /// The source keeps this lock only while it may add a record without waiting and without telling the worker.
    buffer: BiasedMutex<Buffer<B>>,
    /// It is filled under the buffer's lock, and emptied without.
    shelf: CachePadded<Mutex<Shelf<B>>>,
    emptied: Condvar,
    /// What the worker would find in the buffer. It looks here, as taking the lock would slow the source.
    level: CachePadded<AtomicU8>,
}

/// Where a full batch waits for the worker, while the source fills the next.
struct Shelf<B> {
    records: B,
    /// The limit for later batches.
    wanted: usize,
}

const EMPTY: u8 = 0;
const FILLING: u8 = 1;
/// Full, or the source has ended.
const READY: u8 = 2;

struct Buffer<B> {
    records: B,
    /// It follows the job's speed, so that one batch of a slow job does not keep other sources or a stop waiting.
    limit: BatchLimit,
    /// How often the source has locked it since the worker last took a batch that was not full.
    burst: usize,
    /// The source's function has reached the end of its input.
    ended: bool,
    /// The worker will take no more.
    closed: bool,
    /// Nothing may be added until a checkpoint has been taken.
    paused: bool,
    /// Whether a record waits for the pause to end.
    awaited: bool,
}

impl<B: Batch> Buffer<B> {
    fn is_full(&self) -> bool {
        self.limit.is_reached(&self.records)
    }
}

impl<B: Batch> Shared<B> {
    /// Moves the buffer's records to the shelf if they are a full batch and it is free. Says whether there is then room.
    fn make_room(&self, buffer: &mut Buffer<B>) -> bool {
        if !buffer.is_full() {
            return true;
        }
        let mut shelf = lock(&self.shelf);
        let is_free = shelf.records.is_empty();
        if is_free {
            mem::swap(&mut shelf.records, &mut buffer.records);
            buffer.limit.records = shelf.wanted;
            drop(shelf);
            buffer.records.claim(buffer.limit.records);
        }
        self.level.store(if is_free { EMPTY } else { READY }, SeqCst);
        is_free
    }
}

impl<B: Batch> Feed<B> {
    pub(super) fn new(subtask: &Subtask) -> (Self, Drain<B>) {
        let limit = BatchLimit::of::<B>(subtask.job.batch_size().min(LEAST_BATCH));
        let (records, paused) = (B::default(), subtask.takes_checkpoints());
        let buffer = Buffer { records, limit, burst: 0, ended: false, closed: false, paused, awaited: false };
        let shared = Arc::new(Shared {
            buffer: BiasedMutex::new(buffer),
            shelf: Mutex::new(Shelf { records: B::default(), wanted: limit.records }).into(),
            emptied: Condvar::new(),
            level: AtomicU8::new(EMPTY).into(),
        });
        let drain = Drain { shared: Arc::clone(&shared), least: limit.records, last_taken: None, paused };
        (Self { shared, subtask: subtask.clone() }, drain)
    }

    /// Sends a record, waiting while the job is behind. Fails once the job is stopping: pass that on with `?`.
    #[inline]
    pub fn emit(&self, record: B::Record<'_>) -> Result<(), Stopping> {
        self.emit_with(|batch| batch.push(record))
    }

    /// Lets `fill` add any number of records, without waiting. It is not called once the job is stopping, and
    /// otherwise what it adds is sure to be read. It never runs during a checkpoint, so it is where a
    /// [`Replay`](super::Replay) source notes its position.
    #[inline]
    pub fn emit_with<R>(&self, fill: impl FnOnce(&mut B) -> R) -> Result<R, Stopping> {
        let Some(mut buffer) = self.shared.buffer.enter().filter(|_| !self.is_stopping()) else {
            return self.emit_locked(fill);
        };
        let filled = fill(&mut buffer.records);
        if buffer.is_full() {
            drop(buffer);
            self.offer_full();
        }
        Ok(filled)
    }

    #[inline(never)]
    fn emit_locked<R>(&self, fill: impl FnOnce(&mut B) -> R) -> Result<R, Stopping> {
        let mut buffer = self.shared.buffer.lock();
        while !buffer.closed && (buffer.paused || !self.shared.make_room(&mut buffer)) {
            buffer.awaited = buffer.paused;
            buffer = buffer.wait(&self.shared.emptied);
        }
        if buffer.closed || self.is_stopping() {
            return Err(Stopping);
        }
        let was_empty = buffer.records.is_empty();
        let filled = fill(&mut buffer.records);
        buffer.burst = buffer.burst.saturating_add(1);
        if was_empty {
            self.shared.level.store(FILLING, SeqCst);
        }
        if was_empty || buffer.is_full() {
            self.offer(buffer);
        } else if buffer.burst >= BURST {
            buffer.keep();
        }
        Ok(filled)
    }

    #[cold]
    fn offer_full(&self) {
        self.offer(self.shared.buffer.lock());
    }

    fn offer(&self, mut buffer: Locked<'_, Buffer<B>>) {
        self.shared.make_room(&mut buffer);
        drop(buffer);
        self.subtask.wake();
    }

    /// Whether the job has been stopped or drained, or has failed.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.subtask.is_stopping()
    }

    /// The whole life of the source's thread.
    pub(super) fn fill_with(self, read: impl FnOnce(&Self) -> Result<(), Cause>) {
        let outcome = panics::catch_cause(|| read(&self));
        match outcome {
            Err(cause) if cause.is::<Stopping>() && self.is_stopping() => {}
            // A function that returns because the job is stopping has not reached the end of its input.
            Ok(()) if self.is_stopping() => {}
            Ok(()) => {
                let mut buffer = self.shared.buffer.lock();
                buffer.ended = true;
                self.shared.level.store(READY, SeqCst);
            }
            // The worker may have left already, or be waiting in a sink, so a failure cannot wait for it to look.
            Err(cause) => _ = self.subtask.fail(cause),
        }
        self.subtask.wake();
    }
}

/// The worker's end of a [`Feed`].
pub(super) struct Drain<B> {
    shared: Arc<Shared<B>>,
    /// The lowest that the buffer's limit goes.
    least: usize,
    last_taken: Option<Instant>,
    /// As the buffer's.
    paused: bool,
}

impl<B: Batch> Drain<B> {
    /// Lets the source go on after a checkpoint, and says whether it has a record waiting.
    fn unpause(&mut self) -> bool {
        let mut buffer = self.shared.buffer.lock();
        (self.paused, buffer.paused) = (false, false);
        self.shared.emptied.notify_all();
        mem::take(&mut buffer.awaited)
    }

    /// Takes the shelf's batch, and says whether there was one.
    fn take_shelved(&self, intake: &mut Intake<'_, B>) -> bool {
        let mut shelf = lock(&self.shared.shelf);
        shelf.wanted = intake.wanted().max(self.least);
        if !shelf.records.is_empty() {
            mem::swap(&mut shelf.records, intake.batch());
        }
        !intake.batch().is_empty()
    }

    fn took(&mut self) -> Polled {
        self.shared.buffer.notify(&self.shared.emptied);
        self.last_taken = Some(Instant::now());
        Polled::Records
    }
}

impl<B: Batch> Poll<B> for Drain<B> {
    fn poll(&mut self, intake: &mut Intake<'_, B>) -> Result<Polled, Cause> {
        // A source that was only kept waiting has not been silent.
        if self.paused && self.unread_split().is_none() && self.unpause() {
            return Ok(Polled::Pending);
        }
        if self.take_shelved(intake) {
            return Ok(self.took());
        }
        let gathering =
            || self.last_taken.filter(|_| !self.paused).and_then(|taken| GATHER.checked_sub(taken.elapsed()));
        match self.shared.level.load(SeqCst) {
            EMPTY => return Ok(Polled::Wait(Duration::MAX)),
            FILLING if let Some(left) = gathering() => return Ok(Polled::Wait(left)),
            _ => {}
        }
        let mut buffer = self.shared.buffer.lock();
        // The source may have shelved a batch meanwhile, whose records are the older.
        if !self.take_shelved(intake) {
            if !buffer.ended {
                self.shared.level.store(EMPTY, SeqCst);
            } else if buffer.records.is_empty() {
                return Ok(Polled::End);
            }
            buffer.burst = if buffer.is_full() { buffer.burst } else { 0 };
            mem::swap(&mut buffer.records, intake.batch());
            buffer.limit.records = intake.wanted().max(self.least);
        }
        drop(buffer);
        Ok(self.took())
    }

    fn pause(&mut self) -> Result<(), Cause> {
        (self.paused, self.shared.buffer.lock().paused) = (true, true);
        Ok(())
    }

    fn unread_split(&self) -> Option<usize> {
        let buffer = self.shared.buffer.lock();
        (!buffer.records.is_empty() || !lock(&self.shared.shelf).records.is_empty()).then_some(0)
    }

    fn stop(&mut self, batch: &mut B) {
        let mut buffer = self.shared.buffer.lock();
        buffer.closed = true;
        mem::swap(&mut lock(&self.shared.shelf).records, batch);
        mem::take(&mut buffer.records).records().for_each(|record| batch.push(record));
    }
}

impl<B> Drop for Drain<B> {
    fn drop(&mut self) {
        self.shared.buffer.lock().closed = true;
        self.shared.emptied.notify_all();
    }
}
