//! Reads an iterator that may block on a thread of its own, and passes its items to the worker through a ring.
//!
//! A `Feed` would take a lock for each item. An iterator needs none, because the worker counts the items that it takes,
//! and so never has to pause the thread for a checkpoint.
//!
//! 1. The thread pushes each item at once, so an iterator that then blocks hides nothing.
//! 2. The worker says how far the thread may run ahead, by the job's speed. The thread parks when it gets there.
//! 3. A worker that finds too few items says at which item the thread is to wake it. To keep a push cheap, no fence
//!    orders that request against the push, so each side may miss the other. The worker therefore also looks again
//!    after a short time, and then at intervals that double.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{Parker, Unparker};
use dataflow_core::batch::BatchLimit;
use dataflow_core::connector::GATHER;
use dataflow_core::{Cause, Intake, Poll, Polled, Reader, Subtask};
use rtrb::{Consumer, Producer, RingBuffer};

use super::cursor::{Checks, Cursor};

/// How many batches the thread may be ahead of the worker.
const BATCHES_AHEAD: usize = 3;

/// How long in all the worker waits for full batches from an iterator of known length, which is most often a collection.
/// A small job then takes its inputs in the same order in every run, however its threads are scheduled.
const PATIENCE: Duration = Duration::from_millis(50);

/// Both numbers count the items since the thread began.
struct Shared {
    /// The thread wakes the worker once it has pushed so many.
    wake_at: CachePadded<AtomicU64>,
    /// The thread parks once it has pushed so many.
    limit: AtomicU64,
    has_ended: AtomicBool,
}

/// A reader of the iterator that `make` gives, from where `cursor` is.
pub(super) fn reader<'a, I: IntoIterator<Item: Send + 'a>>(
    make: impl FnOnce() -> I + Send + 'a,
    cursor: &'a Cursor,
    checks: &'a Checks<I::Item>,
    subtask: &Subtask,
) -> Reader<'a, Vec<I::Item>> {
    let (producer, consumer) = RingBuffer::new(BATCHES_AHEAD * BatchLimit::of::<Vec<I::Item>>(usize::MAX).records);
    let (wake_at, limit) = (AtomicU64::new(u64::MAX).into(), AtomicU64::new(1));
    let (shared, parker) = (Arc::new(Shared { wake_at, limit, has_ended: false.into() }), Parker::new());
    let (start, started) = mpsc::channel();
    let reader = RingReader {
        consumer,
        record: cursor.recorder(checks, subtask),
        shared: Arc::clone(&shared),
        unparker: parker.unparker().clone(),
        subtask: subtask.clone(),
        started,
        patience: Duration::ZERO,
        taken: 0,
        last_taken: None,
        silent_since: None,
    };
    Reader::polled(reader).with_thread(subtask, move |subtask| {
        let mut items = make().into_iter();
        let (least, most) = items.size_hint();
        if cursor.skip(&mut items, checks, subtask)? {
            let _ = start.send(most == Some(least));
            shared.has_ended.store(push_all(items, producer, &shared, &parker, subtask), SeqCst);
        }
        Ok(())
    })
}

/// Says whether it has reached the end of the items. Otherwise the job is stopping.
#[inline(never)]
fn push_all<T>(
    items: impl Iterator<Item = T>,
    mut ring: Producer<T>,
    shared: &Shared,
    parker: &Parker,
    subtask: &Subtask,
) -> bool {
    let (mut pushed, mut limit) = (0, shared.limit.load(SeqCst));
    for item in items {
        assert!(ring.push(item).is_ok(), "the limit leaves room in the ring");
        pushed += 1;
        if pushed >= shared.wake_at.load(Relaxed).min(limit) {
            shared.wake_at.store(u64::MAX, Relaxed);
            subtask.wake();
            while pushed >= shared.limit.load(SeqCst) && !subtask.is_stopping() {
                parker.park();
            }
            limit = shared.limit.load(SeqCst);
        }
        if subtask.is_stopping() {
            return false;
        }
    }
    // An iterator may end because it has seen that the job is stopping.
    !subtask.is_stopping()
}

/// The worker's end of the ring.
struct RingReader<T, R> {
    consumer: Consumer<T>,
    /// Notes a batch in the cursor.
    record: R,
    shared: Arc<Shared>,
    unparker: Unparker,
    subtask: Subtask,
    /// Says that the thread has skipped what earlier runs read, and whether the iterator knows its length.
    started: mpsc::Receiver<bool>,
    /// What is left of [`PATIENCE`].
    patience: Duration,
    taken: u64,
    last_taken: Option<Instant>,
    /// When the worker first asked to be woken for the very next item.
    silent_since: Option<Instant>,
}

impl<T, R: FnMut(&[T])> RingReader<T, R> {
    fn take(&mut self, count: usize, batch: &mut Vec<T>) {
        let mut items = self.consumer.read_chunk(count).expect("the ring has so many items").into_iter();
        // `Vec` trusts the length of a range, and so checks its capacity only once.
        batch.extend((0..count).map(move |_| items.next().expect("the chunk has so many items")));
        (self.record)(batch);
        self.taken += count as u64;
    }

    /// Step 2.
    fn raise_limit(&self, wanted: usize) {
        let limit = self.taken + (BATCHES_AHEAD * wanted).min(self.consumer.buffer().capacity()) as u64;
        if limit > self.shared.limit.load(SeqCst) {
            self.shared.limit.store(limit, SeqCst);
            self.unparker.unpark();
        }
    }

    /// Step 3: waits for `wanted` items during a burst, and otherwise for one.
    fn wait(&mut self, wanted: usize, gathering: Option<Duration>) -> Polled {
        let awaited = if gathering.is_some() { wanted as u64 } else { 1 };
        if self.shared.wake_at.load(Relaxed) != self.taken + awaited {
            self.shared.wake_at.store(self.taken + awaited, Relaxed);
        }
        Polled::Wait(gathering.unwrap_or_else(|| self.silent_since.get_or_insert_with(Instant::now).elapsed() + GATHER))
    }
}

impl<T, R: FnMut(&[T])> Poll<Vec<T>> for RingReader<T, R> {
    fn start(&mut self) -> Result<(), Cause> {
        let mut has_length = self.started.recv_timeout(PATIENCE);
        // Only a run with checkpoints can be refused. No other waits for an iterator that is slow to make.
        while has_length.is_err() && self.subtask.takes_checkpoints() && !self.subtask.is_stopping() {
            has_length = self.started.recv_timeout(PATIENCE);
        }
        self.patience = if has_length == Ok(true) { PATIENCE } else { Duration::ZERO };
        Ok(())
    }

    fn poll(&mut self, intake: &mut Intake<'_, Vec<T>>) -> Result<Polled, Cause> {
        let (wanted, began) = (intake.wanted(), Instant::now());
        self.raise_limit(wanted);
        let (has_ended, count) = loop {
            // The end is read first, since items may be pushed between the two reads.
            let (has_ended, count) = (self.shared.has_ended.load(SeqCst), self.consumer.slots());
            if has_ended || count >= wanted || began.elapsed() >= self.patience {
                break (has_ended, count);
            }
            std::thread::yield_now();
        };
        self.patience = self.patience.saturating_sub(began.elapsed());
        let gathering = self.last_taken.and_then(|taken| GATHER.checked_sub(taken.elapsed()));
        if !has_ended && (count == 0 || count < wanted && gathering.is_some()) {
            return Ok(self.wait(wanted, gathering));
        }
        self.take(count.min(wanted), intake.batch());
        self.raise_limit(wanted);
        (self.last_taken, self.silent_since) = (Some(Instant::now()), None);
        Ok(if has_ended && count < wanted { Polled::End } else { Polled::Records })
    }

    fn stop(&mut self, batch: &mut Vec<T>) {
        // A run that resumes gets these items again. They may not be due yet, as the thread takes its first item before
        // the source has been announced, and even while the source waits for a `#[first]` input.
        if !self.subtask.takes_checkpoints() || self.subtask.is_draining() {
            self.take(self.consumer.slots(), batch);
        }
    }
}

impl<T, R> Drop for RingReader<T, R> {
    fn drop(&mut self) {
        self.unparker.unpark();
    }
}
