//! Aggregating on the sending side of a `key_by`, so that a few partial results cross the edge in place of every record.
//!
//! An operator supplies the [`Combine`], and the runtime supplies the [`CombineOutput`].

use crate::batch::{Batch, Stamp};
use crate::error::Flow;
use crate::key::KeyHash;

/// Aggregates the records of one sending subtask.
pub trait Combine<B: Batch> {
    /// What it sends in place of some records of one key.
    type Partial;

    /// Whether records without a time are to come by [`add_batch`](Self::add_batch).
    const TAKES_BATCHES: bool;

    /// Aggregates a record, or passes it on.
    fn add(&mut self, record: B::Record<'_>, stamp: Stamp, out: impl CombineOutput<B, Self::Partial>) -> Flow;

    /// Aggregates all of `records`, and leaves the batch empty.
    fn add_batch(&mut self, records: &mut B) -> Flow;

    /// Sends the partial results that must leave before the sender announces its [`progress`](CombineOutput::progress).
    fn flush(&mut self, out: &mut impl CombineOutput<B, Self::Partial>) -> Flow;

    /// Whether it has nothing to send.
    fn is_empty(&self) -> bool;
}

/// The sending end of the edge that a [`Combine`] is on.
pub trait CombineOutput<B: Batch, Partial> {
    /// Buffers a record as it is, and says whether a buffer is now full.
    fn pass(&mut self, record: B::Record<'_>, stamp: Stamp) -> bool;

    /// Buffers a partial result timed at `time`. If that fills a buffer, the buffers leave with a watermark of at most
    /// `ceiling`, since more partial results of the same window may follow.
    fn send_partial(&mut self, hash: KeyHash, partial: Partial, time: i64, ceiling: i64) -> Flow;

    /// Sends the buffers if one is nearly full. Call [`Combine::flush`] first.
    fn send_if_large(&mut self) -> Flow;

    /// What the sender is about to announce.
    fn progress(&self) -> SenderProgress;
}

/// What a sender tells its receivers with its next message.
#[derive(Clone, Copy)]
pub struct SenderProgress {
    /// The highest watermark that it has had.
    pub watermark: i64,
    /// Whether the receivers' watermarks are to go on without it.
    pub is_idle: bool,
    /// Whether a block of the input ends here. The next block may be another sender's.
    pub block_ends: bool,
    /// Whether no record may be held back: a barrier or the end follows, or observers are due to see the counts.
    pub sends_all: bool,
}

/// What a [`Combine`] may need to know of its edge.
#[derive(Clone, Copy)]
pub struct CombineEdge {
    /// Whether the receivers read the senders' blocks in the input's order.
    pub is_ordered: bool,
    /// The watermark that the receivers resumed with, which the sender's may at first be behind.
    pub resumed_watermark: i64,
}
