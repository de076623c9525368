//! The records of one subtask that wait for the next checkpoint.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Draft, Subtask};
use serde_bytes::Bytes;

use super::chunk::{CHUNK_BYTES, Chunk, pack};
use super::committer::Committer;
use super::encode::Outgoing;

/// Every checkpoint writes the marker anew. Brokers delete a marker after a week, or whatever `offsets.retention.minutes`
/// says. So the sink asks for a checkpoint if there has been none for this long.
const RENEWAL: Duration = Duration::from_secs(60 * 60);

pub(super) struct PendingRecords {
    committer: Arc<Committer>,
    subtask: Subtask,
    full_chunks: Vec<Vec<u8>>,
    last_chunk: Vec<u8>,
    /// The bytes in `full_chunks`.
    full_bytes: usize,
    /// The bytes at which a checkpoint is due.
    share: usize,
    pub next_renewal: Instant,
}

impl PendingRecords {
    pub fn new(committer: &Arc<Committer>, subtask: &Subtask) -> Self {
        committer.register(subtask);
        Self {
            committer: Arc::clone(committer),
            subtask: subtask.clone(),
            full_chunks: Vec::new(),
            last_chunk: committer.buffers.take(),
            full_bytes: 0,
            share: committer.request.checkpoint_bytes / subtask.parallelism(),
            next_renewal: Instant::now() + RENEWAL,
        }
    }

    pub fn push(&mut self, message: &Outgoing<'_>) -> Result<(), Cause> {
        self.committer.limits.check(message, &self.committer.request.settings)?;
        if self.last_chunk.len() >= CHUNK_BYTES {
            self.full_bytes += self.last_chunk.len();
            self.full_chunks.push(mem::replace(&mut self.last_chunk, self.committer.buffers.take()));
        }
        pack(message, &mut self.last_chunk)?;
        if self.full_bytes + self.last_chunk.len() >= self.share {
            // A checkpoint begins only when the last has been committed, so this is where slow brokers hold the job
            // back. Once it has begun, only the records that are already under way can come.
            self.subtask.await_checkpoint()?;
        }
        Ok(())
    }

    pub fn renew_marker_if_due(&mut self) {
        if Instant::now() >= self.next_renewal {
            self.subtask.request_checkpoint();
            self.next_renewal = Instant::now() + RENEWAL;
        }
    }

    pub fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        let (committer, subtask, number) = (Arc::clone(&self.committer), self.subtask.index(), draft.number());
        let mut chunks = if subtask == 0 { committer.take_carried() } else { Vec::new() };
        chunks.append(&mut self.full_chunks);
        chunks.push(mem::replace(&mut self.last_chunk, committer.buffers.take()));
        for records in &chunks {
            let (topic, transactional_id) =
                (committer.request.settings.topic().to_owned(), committer.own_id().to_owned());
            draft.put(&Chunk { topic, transactional_id, subtask, records: Bytes::new(records) })?;
        }
        (self.full_bytes, self.next_renewal) = (0, Instant::now() + RENEWAL);
        committer.stage(subtask, chunks);
        draft.before_publishing(move || committer.precommit(number));
        Ok(())
    }
}
