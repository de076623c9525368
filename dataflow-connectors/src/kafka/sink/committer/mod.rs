//! Writing each checkpoint's records exactly once.
//!
//! librdkafka cannot resume a transaction after a crash, so a checkpoint holds the records themselves. Each process has
//! a transactional id, and each id has a [`Marker`] on the brokers. For checkpoint `n`:
//!
//! 1. Each writer saves its pending records in the checkpoint as [`Chunk`]s, and hands them to the committer.
//! 2. The committer makes sure that the marker is at `n - 1`. It moves a marker that is lower, since numbers need not be
//!    consecutive. If the topic already has records of `n` or a later checkpoint, the folder is an old copy, and the job
//!    fails.
//! 3. The committer sends the records in a transaction, and leaves that open. If the brokers refuse a record, the job
//!    fails here, so that record never gets into a durable checkpoint.
//! 4. The job makes the checkpoint durable.
//! 5. The committer sets the marker to `n` in the same transaction, and commits. If the brokers were too slow to take all
//!    chunks in one transaction, the marker counts those that are written, and further transactions write the rest.
//!
//! A run that resumes from checkpoint `n` fences each id in it, which aborts an open transaction, and reads the marker:
//!
//! - At `n - 1`, the run writes the chunks that the marker does not count.
//! - At `n` or above, the records have been written, unless the marker has passed over `n`. In that case they are carried
//!   over into the next checkpoint. A marker above `n` means that the job has gone back or that the folder is an old
//!   copy. Step 2 tells these apart, because a job that goes back does not use a number again.
//! - If the marker is lower or missing, records may have been lost, and the job fails.
//!
//! A new job that starts from another job's checkpoint has new ids, and only reads the markers of the other job's. It
//! carries the chunks that they do not count into its first checkpoint.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Instant;
use std::{iter, mem};

use dataflow_core::random::random_id;
use dataflow_core::{Cause, Subtask};

use super::Request;
use super::chunk::{BufferPool, Chunk, ChunkLabel};
use super::limits::TopicLimits;
use super::marker::Marker;
use super::transaction::Transactor;
use crate::kafka::start_anew;
use crate::kafka::waiting::Watch;
use crate::lock;

/// What a run learns from the checkpoint that it resumes from.
pub(super) struct RestoredState {
    /// The checkpoint's number, or 0 on a first run.
    number: u64,
    /// The ids in the checkpoint, each under its process's first subtask.
    ids: BTreeMap<usize, String>,
    /// The id for a process whose first subtask is not in `ids`.
    new_id: String,
}

impl RestoredState {
    pub fn new(
        request: &Request,
        job_id: &str,
        number: u64,
        labels: impl Iterator<Item = Result<ChunkLabel, Cause>>,
    ) -> Result<Self, Cause> {
        let mut ids = BTreeMap::new();
        for label in labels {
            let ChunkLabel { topic, transactional_id, subtask, .. } = label?;
            if topic != request.settings.topic() {
                return Err(format!(
                    "the checkpoint has output for the Kafka topic `{topic}`, but the sink now writes `{}`; \
                    to change the topic, stop the job in good order, {}",
                    request.settings.topic(),
                    start_anew("sink")
                )
                .into());
            }
            if !ids.values().any(|id| *id == transactional_id) {
                ids.insert(subtask, transactional_id);
            }
        }
        // The random part tells apart the processes, and two sinks of one job.
        let new_id = format!("{}-{job_id}-{}", request.transaction_prefix, random_id());
        Ok(Self { number, ids, new_id })
    }
}

pub(super) struct Committer {
    pub request: Request,
    pub limits: TopicLimits,
    pub buffers: BufferPool,
    restored: RestoredState,
    own_id: OnceLock<String>,
    first_subtask: Mutex<Option<usize>>,
    watch: Watch,
    /// The highest checkpoint that had records in the topic, under any id, when this run resumed.
    highest: AtomicU64,
    /// Chunks of the resumed checkpoint that must go into the next one.
    carried: Mutex<Vec<Vec<u8>>>,
    /// The chunks of the checkpoint that is being taken, by subtask.
    staged: Mutex<BTreeMap<usize, Vec<Vec<u8>>>>,
    /// The transactor that was used last. Connecting is slow, and a job in one process only ever needs one.
    transactor: Mutex<Option<Transactor>>,
}

impl Committer {
    pub fn new(request: Request, limits: TopicLimits, restored: RestoredState) -> Result<Self, Cause> {
        let (own_id, first_subtask, watch, highest, carried, staged, transactor) = Default::default();
        let buffers = BufferPool::new(request.checkpoint_bytes);
        let this = Self {
            request,
            limits,
            buffers,
            restored,
            own_id,
            first_subtask,
            watch,
            highest,
            carried,
            staged,
            transactor,
        };
        // This reports a mistake in the settings before any record flows. It fences nobody yet.
        *lock(&this.transactor) = Some(this.connect(this.id_for(0))?);
        Ok(this)
    }

    pub fn register(&self, subtask: &Subtask) {
        self.watch.follow(subtask);
        let mut first = lock(&self.first_subtask);
        *first = Some(subtask.index().min(first.unwrap_or(usize::MAX)));
    }

    /// The id of this process. It must not be asked for until all the process's writers have been made.
    pub fn own_id(&self) -> &str {
        self.own_id.get_or_init(|| self.id_for(lock(&self.first_subtask).unwrap_or(0)).to_owned())
    }

    pub fn take_carried(&self) -> Vec<Vec<u8>> {
        mem::take(&mut lock(&self.carried))
    }

    /// Step 1.
    pub fn stage(&self, subtask: usize, chunks: Vec<Vec<u8>>) {
        lock(&self.staged).insert(subtask, chunks);
    }

    /// Steps 2 and 3. Every writer asks for this once all have staged their chunks, and the first call does the work.
    pub fn precommit(&self, number: u64) -> Result<(), Cause> {
        let (id, staged) = (self.own_id(), mem::take(&mut *lock(&self.staged)));
        if staged.is_empty() {
            return Ok(());
        }
        let mut staged = Some(staged);
        self.with(id, |transactor| {
            let marker = transactor.marker()?;
            let highest = self.highest.load(Ordering::Relaxed).max(marker.as_ref().map_or(0, Marker::highest));
            let moved = match marker {
                _ if highest >= number => return Err(self.old_copy(highest, number)),
                None if id == self.restored.new_id => Some(Marker::new(number - 1)),
                Some(marker) if marker.checkpoint == number - 1 => None,
                Some(marker) if marker.checkpoint >= self.restored.number => Some(marker.skipped_to(number)),
                marker => return Err(self.lost(id, marker, self.restored.number)),
            };
            if let Some(marker) = moved {
                transactor.begin(&mut iter::empty().peekable(), &self.buffers)?;
                transactor.commit(marker)?;
            }
            // Sending uses the chunks up. If the producer had to be replaced, step 5 reads them from the checkpoint.
            let Some(staged) = staged.take() else { return Ok(()) };
            transactor.begin(&mut staged.into_values().flatten().map(Ok).peekable(), &self.buffers).map(drop)
        })
    }

    /// Step 5, or the recovery if `number` is the checkpoint that this run resumes from. `chunks` reads the checkpoint.
    pub fn commit<I>(&self, number: u64, chunks: impl Fn() -> I) -> Result<(), Cause>
    where
        I: Iterator<Item = Result<Chunk, Cause>>,
    {
        let commit_under = |id: &String| {
            let is_foreign = |chunk: &Chunk| chunk.transactional_id != *id;
            let own = || chunks().filter(|chunk| !chunk.as_ref().is_ok_and(is_foreign));
            self.with(id, |transactor| {
                self.complete(transactor, number, own().map(|chunk| Ok(chunk?.records.into_vec())))
            })
        };
        if number == self.restored.number {
            // Subtask 0's id comes last, as it stays in use.
            self.restored.ids.values().rev().try_for_each(commit_under)
        } else {
            // A process may have none of the sink's subtasks.
            self.own_id.get().map_or(Ok(()), commit_under)
        }
    }

    /// Takes on the chunks of another job's checkpoint `number` that are for this topic, and not known to be in it.
    pub fn inherit(&self, number: u64, chunks: impl Iterator<Item = Result<Chunk, Cause>>) -> Result<(), Cause> {
        // For each id, how many more of its chunks have been written.
        let mut written: BTreeMap<String, usize> = BTreeMap::new();
        for chunk in chunks {
            let Chunk { topic, transactional_id, records, .. } = chunk?;
            if topic != self.request.settings.topic() {
                continue;
            }
            if !written.contains_key(&transactional_id) {
                let count = match self.connect(&transactional_id)?.read_marker()? {
                    Some(marker) if marker.has_written(number) => usize::MAX,
                    Some(marker) if marker.checkpoint + 1 == number => marker.chunks,
                    _ => 0,
                };
                written.insert(transactional_id.clone(), count);
            }
            match written.get_mut(&transactional_id) {
                Some(count @ 1..) => *count -= 1,
                _ => lock(&self.carried).push(records.into_vec()),
            }
        }
        Ok(())
    }

    /// Writes what the topic lacks of checkpoint `number`.
    fn complete(
        &self,
        transactor: &mut Transactor,
        number: u64,
        chunks: impl Iterator<Item = Result<Vec<u8>, Cause>>,
    ) -> Result<(), Cause> {
        let mut marker = match transactor.marker()? {
            Some(marker) if marker.checkpoint + 1 >= number => marker,
            marker => return Err(self.lost(&transactor.id, marker, number)),
        };
        if marker.highest() > number || (marker.checkpoint == number && !marker.has_written(number)) {
            return self.go_back(&marker, number, chunks);
        }
        let mut rest = chunks.skip(marker.chunks + transactor.open.map_or(0, |open| open.chunks)).peekable();
        while marker.checkpoint < number {
            let transaction = transactor.open.map_or_else(|| transactor.begin(&mut rest, &self.buffers), Ok)?;
            marker = marker.advanced(transaction.chunks, transaction.is_complete);
            transactor.commit(marker.clone())?;
        }
        Ok(())
    }

    /// Resumes from checkpoint `number`, though the marker has gone beyond it.
    fn go_back(
        &self,
        marker: &Marker,
        number: u64,
        chunks: impl Iterator<Item = Result<Vec<u8>, Cause>>,
    ) -> Result<(), Cause> {
        if number != self.restored.number {
            // Another run has moved the marker while this one was reconnecting.
            return Err(self.old_copy(marker.highest(), number));
        }
        if !marker.has_written(number) {
            let chunks = chunks.collect::<Result<Vec<_>, _>>()?;
            lock(&self.carried).extend(chunks);
        }
        self.highest.fetch_max(marker.highest(), Ordering::Relaxed);
        if let Some(job) = self.watch.job() {
            // An old copy should be refused at once, and not after an interval.
            job.request_checkpoint();
        }
        Ok(())
    }

    fn id_for(&self, first_subtask: usize) -> &str {
        self.restored.ids.get(&first_subtask).unwrap_or(&self.restored.new_id)
    }

    fn connect(&self, id: &str) -> Result<Transactor, Cause> {
        Transactor::new(&self.request.settings, self.limits, &self.watch, id)
    }

    /// Does `work` under `id`. The work begins by reading the marker, so a new producer can repeat it if it gets stuck.
    /// That goes on until the marker has stood still for the timeout.
    fn with(&self, id: &str, mut work: impl FnMut(&mut Transactor) -> Result<(), Cause>) -> Result<(), Cause> {
        let mut kept = lock(&self.transactor);
        let (mut last_marker, mut last_progress) = (None, Instant::now());
        loop {
            let reused = kept.take().filter(|transactor| transactor.id == id);
            let mut transactor = reused.map_or_else(|| self.connect(id), Ok)?;
            let Err(cause) = work(&mut transactor) else {
                *kept = Some(transactor);
                return Ok(());
            };
            if transactor.marker != last_marker {
                (last_marker, last_progress) = (transactor.marker.clone(), Instant::now());
            }
            if !transactor.may_pass(&cause)
                || self.watch.is_cancelled()
                || last_progress.elapsed() >= self.request.settings.outage_timeout()
            {
                return Err(cause);
            }
        }
    }

    fn old_copy(&self, highest: u64, number: u64) -> Cause {
        format!(
            "{} already has the records of checkpoint {highest}, so writing checkpoint {number} would repeat some: the \
            checkpoint folder is an old copy. Use the current one, or to accept the repeats, {}",
            self.request.settings,
            start_anew("sink")
        )
        .into()
    }

    fn lost(&self, id: &str, marker: Option<Marker>, number: u64) -> Cause {
        let settings = &self.request.settings;
        let trouble = match marker {
            Some(Marker { checkpoint, .. }) => format!(
                "{settings} has records only up to checkpoint {checkpoint}, so going on from checkpoint {number} would \
                leave a gap: the brokers have lost data, or the offset of the group `{id}` was changed. To accept the gap"
            ),
            None => format!(
                "cannot tell whether {settings} has the records of checkpoint {number}: the group `{id}`, which marks \
                that, has no offset. It has expired, or the topic or the cluster is another. To go on without writing them"
            ),
        };
        format!("{trouble}, {}", start_anew("sink")).into()
    }
}

#[cfg(test)]
mod tests;
