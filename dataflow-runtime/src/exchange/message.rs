//! What travels on an edge, and when.

use dataflow_core::batch::Stamps;
use dataflow_core::splits::{Progress, SplitBatch, SplitEvent, SplitId, SplitUpdate};
use dataflow_core::time::Idleness;
use dataflow_core::{Batch, Ending};
use serde::{Deserialize, Serialize};

use super::encoding::Encoded;
use crate::context::TaskState;
use crate::job::Barrier;
use crate::network::Frame;
use crate::plan::{ExecutionEdge, Side};

/// A batch with its times.
#[derive(Default)]
pub struct Packet<B> {
    pub(crate) records: B,
    pub(crate) stamps: Stamps,
    pub(crate) encoded: Encoded,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct PacketSize {
    records: usize,
    times: usize,
    marks: usize,
}

impl<B: Batch> Packet<B> {
    /// Makes room in an empty packet for so many records and marks, and brings that room into this core's cache.
    pub(crate) fn warm(&mut self, size: PacketSize) {
        let room = |len: usize| len + len / 4;
        self.records.reserve(room(size.records));
        self.records.warm(size.records);
        Vec::reserve(&mut self.stamps.times, room(size.times));
        self.stamps.times.warm(size.times);
        Vec::reserve(&mut self.stamps.marks, room(size.marks));
        self.stamps.marks.warm(size.marks);
    }

    /// How many records it has, encoded or not.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.encoded.records + self.records.len()
    }

    pub(crate) fn size(&self) -> PacketSize {
        PacketSize { records: self.records.len(), times: self.stamps.times.len(), marks: self.stamps.marks.len() }
    }

    pub(crate) fn clear(&mut self) {
        self.records.clear();
        self.stamps.clear();
        self.encoded.clear();
    }
}

/// One message between two subtasks. It describes the sender as it was after the records, if any come with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    /// Whether a packet comes with it.
    pub(crate) has_records: bool,
    pub(crate) block: Option<Block>,
    pub(crate) watermark: i64,
    /// Set if the sender's watermark is to be left out of the receiver's for now.
    pub(crate) idle: Option<Idleness>,
    pub(crate) splits: SplitUpdate,
    pub(crate) signal: Option<Signal>,
}

impl Header {
    /// For a header that goes with all the records that `task` has for `edge`. If those are the results of a stage that
    /// makes new records, the task is their reader, and they are its next batch.
    pub(crate) fn number_results(&mut self, edge: &ExecutionEdge, task: &TaskState) {
        if edge.reports_batches && !edge.carries_splits {
            task.result_batches.update(|batches| batches + 1);
            let (split, number) =
                (SplitId { reader: task.subtask.index() as u64, number: 0 }, task.result_batches.get());
            let events = vec![SplitEvent::Reached(split, Progress::past(number))];
            self.splits = SplitUpdate { current: Some(SplitBatch { split, number, is_new: false }), events };
        }
    }
}

/// A numbered stretch of an input whose order is being kept.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Block {
    pub number: u64,
    /// Whether this message is the block's last.
    pub ends: bool,
}

/// News that a task passes on once it has come through every input channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Signal {
    Barrier(Barrier),
    /// All that the sources held at the start has been sent.
    CaughtUp,
    /// The input's ordered records have all been sent, though what an `end` arm emits may follow.
    /// Only an edge that carries blocks has this.
    BlocksEnded,
    /// Asks whether a loop is empty, by the steps in `task/iteration/`. Only an edge in a loop has this.
    Probe(Probe),
    End(Ending),
}

/// What a probe asks, and what it has found on its way so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Probe {
    /// Whether it waits for the streams from outside the loop to end, and not only to catch up.
    pub awaits_end: bool,
    pub is_busy: bool,
    /// Whether an input of the loop had yet to end.
    pub is_open: bool,
}

/// Where the packet of a message is to be found.
pub(crate) struct Provenance {
    pub edge: usize,
    pub side: Side,
    /// The number of its channel among those of the edge.
    pub channel: usize,
    pub sender_worker: usize,
    /// If it comes from another process: the bytes of its message, and where the packet starts in them.
    pub frame: Option<(Frame, usize)>,
}

/// Why an output is asked to send what it has buffered. A batch that is nearly full leaves for any reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushReason {
    /// A buffer has filled in the middle of a step.
    Full,
    /// A step has ended.
    StepEnds,
    /// A step has ended, and with it a block.
    BlockEnds,
    /// Nothing may wait any longer: the worker is out of work, or the records have waited long enough.
    Overdue,
    /// A signal is to follow the records.
    #[allow(private_interfaces)]
    Signal(Signal),
}

impl FlushReason {
    pub(crate) fn after_step(block_ends: bool) -> Self {
        if block_ends { Self::BlockEnds } else { Self::StepEnds }
    }

    pub(crate) fn signal(self) -> Option<Signal> {
        if let Self::Signal(signal) = self { Some(signal) } else { None }
    }

    /// Whether even a small batch must leave on `edge`.
    pub(crate) fn must_send(self, edge: &ExecutionEdge) -> bool {
        match self {
            Self::Overdue | Self::Signal(_) => true,
            Self::BlockEnds if edge.delivery.carries_blocks() => true,
            // The next step may be of another split.
            Self::StepEnds | Self::BlockEnds => edge.delivery.is_direct() || edge.carries_splits,
            Self::Full => edge.delivery.is_direct(),
        }
    }

    /// The header for what `task` now sends on `edge`.
    pub(crate) fn header(self, edge: &ExecutionEdge, task: &TaskState) -> Header {
        let clock = edge.clock.map(|clock| task.clock(clock));
        let block = task.block.get().filter(|_| edge.delivery.carries_blocks());
        let splits = match self {
            _ if !edge.carries_splits => SplitUpdate::default(),
            Self::StepEnds | Self::BlockEnds => task.splits().clone(),
            _ => SplitUpdate { current: task.splits().current, events: Vec::new() },
        };
        Header {
            has_records: false,
            block: block.map(|number| Block { number, ends: self == Self::BlockEnds }),
            watermark: clock.map_or(i64::MIN, |clock| clock.watermark()),
            idle: clock.and_then(|clock| clock.idleness()),
            splits,
            signal: self.signal().filter(|signal| match signal {
                Signal::BlocksEnded => edge.delivery.carries_blocks(),
                Signal::Probe(_) => edge.in_loop,
                _ => true,
            }),
        }
    }
}
