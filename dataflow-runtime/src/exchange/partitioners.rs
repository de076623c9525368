//! The partitioners that take whole batches: all but that of a `key_by`.

use std::mem;
use std::sync::Arc;

use dataflow_core::Batch;
use dataflow_core::batch::{BatchLimit, Duplicate, Stamp};
use dataflow_core::error::Flow;
use dataflow_core::splits::SplitUpdate;

use super::encoding::SinkEncoder;
use super::message::{Block, FlushReason, Header, Packet, Signal};
use super::outbox::{Outbox, PartitionBuffers};
use super::output::RecordWriter;
use crate::context::TaskContext;
use crate::plan::{Delivery, ExecutionEdge};

/// Stages every record, and hands each batch to a [`Router`]. That is boxed, so the sender's loop is the same for all.
pub struct ByBatch<'a, B> {
    edge: ExecutionEdge,
    limit: BatchLimit,
    router: Box<dyn Router<B> + 'a>,
    encoder: Option<Arc<SinkEncoder<B>>>,
}

pub(crate) trait Router<B> {
    /// Sends all of `packet`, which it leaves empty, and tells every target what `header` says.
    fn route(&mut self, packet: &mut Packet<B>, header: Header, task: &TaskContext<'_>) -> Flow;

    /// The encoder of the sink that gets every packet whole, if records may be encoded before they are routed.
    fn encoder(&self) -> Option<Arc<SinkEncoder<B>>> {
        None
    }
}

impl<'a, B: Batch> ByBatch<'a, B> {
    pub(crate) fn new(edge: ExecutionEdge, router: Box<dyn Router<B> + 'a>) -> Self {
        Self { edge, limit: edge.batch_limit::<B>(), encoder: router.encoder(), router }
    }
}

impl<B: Batch> RecordWriter<B> for ByBatch<'_, B> {
    #[inline(always)]
    fn stages(_: bool) -> bool {
        true
    }

    fn push(&mut self, _: B::Record<'_>, _: Stamp, _: &TaskContext<'_>) -> Flow {
        unreachable!("every record is staged")
    }

    #[inline(always)]
    fn encode_staged(&self, staged: &mut Packet<B>) -> bool {
        let Some(encoder) = &self.encoder else { return false };
        encoder.encode(staged);
        staged.encoded.is_full() || staged.len() >= self.limit.records
    }

    fn take_staged(&mut self, _: &mut Packet<B>, _: &TaskContext<'_>) -> Flow {
        Ok(())
    }

    fn flush(&mut self, staged: &mut Packet<B>, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        if reason == FlushReason::Full || reason.must_send(&self.edge) || self.limit.is_near(&staged.records) {
            let mut header = reason.header(&self.edge, task);
            if staged.len() > 0 {
                header.number_results(&self.edge, task);
            }
            self.router.route(staged, header, task)?;
        }
        Ok(())
    }
}

/// Deals runs of records to its targets in turn: `rebalance` and `rescale`, and any edge with one target.
pub(crate) struct RoundRobin<B> {
    outbox: Outbox<B>,
    run: Packet<B>,
    turns: Turns,
    sender: usize,
}

/// Whose turn it is, and how many records they get.
struct Turns {
    target: usize,
    targets: usize,
    dealt: usize,
    batch_size: usize,
    /// The number of the next run, if runs are the blocks of an order that is being kept.
    block: Option<u64>,
    /// The watermark of the latest run.
    watermark: i64,
}

impl Turns {
    /// Runs are short at first, so that a few records are shared as evenly as many.
    fn run_len(&self) -> usize {
        (self.dealt / 100).clamp(1, self.batch_size)
    }

    /// The target and the header of a run of `len` records.
    fn next(&mut self, len: usize, watermark: i64, splits: SplitUpdate) -> (usize, Header) {
        let (target, block) = (self.target, self.block.map(|number| Block { number, ends: true }));
        self.target = (target + 1) % self.targets;
        self.dealt = self.dealt.saturating_add(len);
        self.block = self.block.map(|number| number + 1);
        self.watermark = watermark;
        (target, Header { has_records: false, block, watermark, idle: None, splits, signal: None })
    }
}

impl<B: Batch> RoundRobin<B> {
    pub fn new(outbox: Outbox<B>, sender: usize) -> Self {
        let ExecutionEdge { batch_size, batches_per_block, delivery, .. } = *outbox.edge();
        let batch_size = batch_size.saturating_mul(batches_per_block);
        let (targets, block) = (outbox.targets(), (delivery == Delivery::DealtAsBlocks).then_some(0));
        let turns = Turns { target: sender % targets, targets, dealt: 0, batch_size, block, watermark: i64::MIN };
        Self { outbox, run: Packet::default(), turns, sender }
    }

    fn deal_in_runs(&mut self, packet: &mut Packet<B>, split: &SplitUpdate, task: &TaskContext<'_>) -> Flow {
        let mut left = packet.records.len();
        let (mut records, mut stamps) = (packet.records.records(), packet.stamps.iter());
        while left > 0 {
            let len = self.turns.run_len().min(left);
            left -= len;
            // The room is rounded up, or the growing runs would leave a page of each size with the allocator.
            self.run.records.reserve(len.next_power_of_two());
            records.by_ref().take(len).for_each(|record| self.run.records.push_reserved(record));
            stamps.by_ref().take(len).for_each(|(time, watermark)| self.run.stamps.push(time, watermark));
            let watermark = self.run.stamps.marks.last().map_or(i64::MIN, |mark| mark.watermark);
            let (target, header) = self.turns.next(len, watermark, split.clone());
            self.outbox.send(target, &mut self.run, &header, task)?;
        }
        Ok(())
    }

    fn deal(&mut self, packet: &mut Packet<B>, watermark: i64, splits: SplitUpdate, task: &TaskContext<'_>) -> Flow {
        let (target, header) = self.turns.next(packet.records.len(), watermark, splits);
        self.outbox.send(target, packet, &header, task)
    }
}

impl<B: Batch> Router<B> for RoundRobin<B> {
    fn encoder(&self) -> Option<Arc<SinkEncoder<B>>> {
        self.outbox.sole_encoder(self.sender)
    }

    fn route(&mut self, packet: &mut Packet<B>, mut header: Header, task: &TaskContext<'_>) -> Flow {
        if self.turns.targets == 1 {
            return self.outbox.send(0, packet, &header, task);
        }
        // The targets that get none of these records must not take them for records that a filter has dropped.
        let current = header.splits.current.take_if(|_| !packet.records.is_empty());
        let split = SplitUpdate { current, events: Vec::new() };
        if packet.records.len() > self.turns.run_len() {
            self.deal_in_runs(packet, &split, task)?;
            packet.clear();
        }
        // Where the order is kept, a watermark counts only as part of a block, if need be an empty one.
        let numbers_blocks = self.turns.block.is_some();
        if !packet.records.is_empty() || (numbers_blocks && header.watermark > self.turns.watermark) {
            self.deal(packet, header.watermark, split, task)?;
        }
        // So does news of splits, which each target gets in a block of its own.
        if numbers_blocks && !header.splits.events.is_empty() {
            let news = SplitUpdate { current: None, events: mem::take(&mut header.splits.events) };
            (0..self.turns.targets).try_for_each(|_| self.deal(packet, header.watermark, news.clone(), task))?;
        }
        // All targets must know of the last block before any can be kept waiting with what its `end` arm emits.
        if numbers_blocks && matches!(header.signal, Some(Signal::End(_))) {
            self.outbox.announce(&Header { signal: Some(Signal::BlocksEnded), ..header.clone() }, task)?;
        }
        self.outbox.announce(&header, task)
    }
}

/// Sends each record where a function says: `shuffle`, `global`, `partition_custom`, and keys that were hashed before.
pub(crate) struct Scatter<B, F> {
    buffers: PartitionBuffers<B>,
    /// Given a batch and the number of targets, lists the target of each record.
    choose: F,
    targets: Vec<u32>,
}

impl<B: Batch, F: FnMut(&mut B, usize, &mut Vec<u32>) -> Flow> Scatter<B, F> {
    pub fn new(outbox: Outbox<B>, choose: F) -> Self {
        Self { buffers: PartitionBuffers::new(outbox), choose, targets: Vec::new() }
    }
}

impl<B: Batch, F: FnMut(&mut B, usize, &mut Vec<u32>) -> Flow> Router<B> for Scatter<B, F> {
    fn route(&mut self, packet: &mut Packet<B>, header: Header, task: &TaskContext<'_>) -> Flow {
        self.targets.clear();
        (self.choose)(&mut packet.records, self.buffers.packets.len(), &mut self.targets)?;
        if let [only] = self.buffers.packets.as_mut_slice() {
            mem::swap(only, packet);
        }
        for (record, &target) in packet.records.records().zip(&self.targets) {
            self.buffers.packet(target as usize).records.push(record);
        }
        for ((time, watermark), &target) in packet.stamps.iter().zip(&self.targets) {
            self.buffers.packets[target as usize].stamps.push(time, watermark);
        }
        packet.clear();
        self.buffers.send(&header, task)
    }
}

/// Keeps every record in its subtask, and tells every target what the header says: the edge into the tail of a loop.
pub(crate) struct Returning<B>(pub Outbox<B>);

impl<B: Batch> Router<B> for Returning<B> {
    fn route(&mut self, packet: &mut Packet<B>, header: Header, task: &TaskContext<'_>) -> Flow {
        self.0.send(task.subtask.index(), packet, &Header { signal: None, ..header.clone() }, task)?;
        if header.signal.is_some() { self.0.announce(&header, task) } else { Ok(()) }
    }
}

/// Sends every record to every target.
pub(crate) struct Broadcast<B> {
    pub outbox: Outbox<B>,
    pub copy: Packet<B>,
}

impl<B: Batch + Duplicate> Router<B> for Broadcast<B> {
    fn route(&mut self, packet: &mut Packet<B>, header: Header, task: &TaskContext<'_>) -> Flow {
        for target in 1..self.outbox.targets() {
            packet.records.inspect(|record| self.copy.records.push(B::duplicate(record)));
            self.copy.stamps.clone_from(&packet.stamps);
            self.outbox.send(target, &mut self.copy, &header, task)?;
        }
        self.outbox.send(0, packet, &header, task)
    }
}
