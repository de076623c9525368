//! The records of one subtask that wait for the next checkpoint.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Draft, Subtask};
use serde_bytes::Bytes;

use super::committer::Committer;
use super::encode::Outgoing;
use super::outbox::too_large;
use super::parcel::{Parcel, pack};

/// A commit decodes one parcel at a time, so they are kept small.
const PARCEL_BYTES: usize = 256 << 10;
/// librdkafka's default for `message.max.bytes`, and the most that it adds to a record and to each header.
const MESSAGE_MAX_BYTES: u64 = 1_000_000;
const RECORD_OVERHEAD: usize = 36;
const HEADER_OVERHEAD: usize = 10;
/// Every checkpoint writes the marker anew. Brokers forget one after a week, or whatever `offsets.retention.minutes`
/// says, so a job with a longer interval than this is asked for more.
const RENEWAL: Duration = Duration::from_secs(60 * 60);

pub(super) struct Spool {
    committer: Arc<Committer>,
    subtask: Subtask,
    records: Vec<u8>,
    /// Where in `records` each parcel but the last ends.
    cuts: Vec<usize>,
    /// The length of `records` at which a checkpoint is due.
    share: usize,
    largest_record: u64,
    pub next_renewal: Instant,
}

impl Spool {
    pub fn new(committer: &Arc<Committer>, subtask: &Subtask) -> Self {
        committer.enrol(subtask);
        let request = &committer.request;
        Self {
            committer: Arc::clone(committer),
            subtask: subtask.clone(),
            records: Vec::new(),
            cuts: Vec::new(),
            share: request.checkpoint_bytes / subtask.parallelism(),
            largest_record: request.settings.number("message.max.bytes").unwrap_or(MESSAGE_MAX_BYTES),
            next_renewal: Instant::now() + RENEWAL,
        }
    }

    pub fn push(&mut self, message: &Outgoing<'_>) -> Result<(), Cause> {
        // Once in a checkpoint, a record that cannot be sent would fail every later run too.
        if (message.size() + RECORD_OVERHEAD + HEADER_OVERHEAD * message.headers.len()) as u64 > self.largest_record {
            return Err(too_large(message, &self.committer.request.settings, "message.max.bytes"));
        }
        if self.records.len() - self.cuts.last().unwrap_or(&0) >= PARCEL_BYTES {
            self.cuts.push(self.records.len());
        }
        pack(message, &mut self.records)?;
        if self.records.len() >= self.share {
            // A checkpoint begins only when the last has been committed, so this is where slow brokers hold the job
            // back. After it, only the records that are already under way can come.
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
        let mut start = 0;
        for end in self.cuts.drain(..).chain([self.records.len()]) {
            draft.put(&Parcel {
                topic: self.committer.request.settings.topic.clone(),
                transactional_id: self.committer.own_id().to_owned(),
                subtask: self.subtask.index(),
                records: Bytes::new(&self.records[start..end]),
            })?;
            start = end;
        }
        self.records.clear();
        // One burst should not keep its memory for good.
        self.records.shrink_to(self.share.saturating_mul(2));
        self.next_renewal = Instant::now() + RENEWAL;
        let (committer, number) = (Arc::clone(&self.committer), draft.number());
        draft.before_publishing(move || committer.claim_id(number));
        Ok(())
    }
}
