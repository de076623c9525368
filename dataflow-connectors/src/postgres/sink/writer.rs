//! Gathers rows in batches.
//!
//! With checkpoints, each checkpoint ends a batch. Without them, a thread commits one batch while the next gathers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

use dataflow_core::{Cause, Draft, Ending, Subtask, Writer};
use serde::Serialize;

use super::Opened;
use super::loader::Batch;
use super::row::RowEncoder;
use crate::lock;
use crate::offload::Offload;

/// Without checkpoints, the size of a batch at which the writer waits for the server.
const BATCH_BYTES: usize = 8 << 20;

/// With checkpoints, the server has nothing to do until the first batch ends. So that batch is at most this large, and
/// each may be twice the last.
const FIRST_CHECKPOINT_BYTES: usize = 2 << 20;

/// How often a writer that has uncommitted rows looks at its thread.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

/// The one subtask of a [`TableSink`](super::TableSink).
pub struct TableWriter {
    opened: Arc<Opened>,
    subtask: Subtask,
    encoder: RowEncoder,
    rows: Vec<u8>,
    /// With checkpoints, the size of `rows` at which one is due.
    limit: usize,
    /// The number of the last batch that had rows.
    previous: u64,
    /// In a run without checkpoints.
    direct: Option<Direct>,
}

/// The counts are of records.
struct Direct {
    /// It takes each batch with the count at the batch's end.
    thread: Offload<(Batch, u64), ()>,
    written: u64,
    sent: u64,
    committed: Arc<AtomicU64>,
}

impl TableWriter {
    pub(super) fn new(opened: Arc<Opened>, subtask: &Subtask) -> Result<Self, Cause> {
        lock(&opened.loader).patience.follow(subtask);
        let direct = (!subtask.takes_checkpoints()).then(|| Direct::start(Arc::clone(&opened))).transpose()?;
        let (encoder, previous) = (opened.encoder.clone(), opened.previous);
        let limit = opened.checkpoint_bytes.min(FIRST_CHECKPOINT_BYTES);
        Ok(Self { opened, subtask: subtask.clone(), encoder, rows: Vec::new(), limit, previous, direct })
    }

    fn end_batch(&mut self, number: u64) -> Batch {
        self.limit = self.limit.max(2 * self.rows.len()).min(self.opened.checkpoint_bytes);
        let mut next = mem::take(&mut *lock(&self.opened.spare));
        next.clear();
        next.shrink_to(2 * self.rows.len());
        let batch = Batch::new(number, self.previous, mem::replace(&mut self.rows, next));
        self.previous = batch.last_with_rows();
        batch
    }

    fn send(&mut self) -> Result<(), Cause> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let batch = self.end_batch(self.previous + 1);
        if let Some(direct) = &mut self.direct {
            direct.sent = direct.written;
            direct.thread.send((batch, direct.sent))?;
        }
        Ok(())
    }

    fn uncommitted(&self) -> u64 {
        self.direct.as_ref().map_or(0, |direct| direct.written - direct.committed.load(SeqCst))
    }
}

impl Direct {
    fn start(opened: Arc<Opened>) -> io::Result<Self> {
        let committed = Arc::new(AtomicU64::new(0));
        let count = Arc::clone(&committed);
        let thread = Offload::new(1, move |batches| {
            let mut loader = lock(&opened.loader);
            for (batch, end) in batches {
                loader.commit(&batch).map_err(|cause| io::Error::other(opened.explain(cause)))?;
                *lock(&opened.spare) = batch.rows;
                count.store(end, SeqCst);
            }
            loader.forget();
            Ok(())
        })?;
        Ok(Self { thread, written: 0, sent: 0, committed })
    }
}

impl fmt::Debug for TableWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableWriter").finish_non_exhaustive()
    }
}

impl<T: Serialize> Writer<T> for TableWriter {
    const ONLY_LOOKS: bool = true;

    fn write(&mut self, record: T) -> Result<(), Cause> {
        self.look(&record)
    }

    fn look(&mut self, record: &T) -> Result<(), Cause> {
        let encoded = self.encoder.encode(record, &mut self.rows);
        encoded.map_err(|error| self.opened.explain(format!("a record does not fit: {error}")))?;
        if let Some(direct) = &mut self.direct {
            direct.written += 1;
            if self.rows.len() >= BATCH_BYTES {
                self.send()?;
            }
        } else if self.rows.len() >= self.limit {
            // A checkpoint begins only when the last has been committed, so this is where a slow server holds the job
            // back.
            self.subtask.await_checkpoint()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Cause> {
        let Some(direct) = &mut self.direct else { return Ok(()) };
        direct.thread.check()?;
        if direct.committed.load(SeqCst) == direct.sent { self.send() } else { Ok(()) }
    }

    fn next_flush(&self) -> Option<Instant> {
        (self.uncommitted() > 0).then(|| Instant::now() + LOOK_AGAIN)
    }

    fn unpublished(&self) -> u64 {
        self.uncommitted()
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        if !self.subtask.takes_checkpoints() {
            return Ok(());
        }
        let (batch, opened) = (self.end_batch(draft.number()), Arc::clone(&self.opened));
        draft.put(&(&opened.target, &batch))?;
        if !batch.rows.is_empty() {
            draft.before_publishing(move || opened.prepare(batch));
        }
        Ok(())
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        if self.direct.is_some() {
            self.send()?;
        }
        Ok(self.direct.take().map_or(Ok(()), |mut direct| direct.thread.finish())?)
    }
}
