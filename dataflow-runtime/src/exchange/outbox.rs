//! One subtask's sending end of an edge.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use dataflow_core::Batch;
use dataflow_core::batch::BatchLimit;
use dataflow_core::error::Flow;
use dataflow_core::time::Idleness;

use super::channels::Channels;
use super::encoding::SinkEncoder;
use super::message::{FlushReason, Header, Packet, PacketSize};
use super::queues::{BatchQueues, PacketWriter};
use crate::context::{TaskContext, WriteFrame};
use crate::plan::{Delivery, ExecutionEdge};

/// Sends one subtask's packets. Its *targets* are the receivers that it has a channel to, numbered from 0.
pub(crate) struct Outbox<B> {
    queues: Arc<BatchQueues<B>>,
    targets: Targets,
    worker: usize,
    /// Made when the first packet goes to another process.
    writer: Option<Box<dyn PacketWriter<B>>>,
}

impl<B: Batch> Outbox<B> {
    pub fn new(queues: Arc<BatchQueues<B>>, sender: usize) -> Self {
        let (channels, receivers) = (Arc::clone(&queues.channels), queues.channels.edge.targets(sender));
        let told = vec![(i64::MIN, None); receivers.len()];
        Self {
            worker: channels.sender_worker(sender),
            queues,
            targets: Targets { channels, receivers, told },
            writer: None,
        }
    }

    pub fn edge(&self) -> &ExecutionEdge {
        &self.targets.channels.edge
    }

    pub fn targets(&self) -> usize {
        self.targets.receivers.len()
    }

    /// The encoder of the sink that gets all of this sender's records, if there is one in this process.
    pub fn sole_encoder(&self, sender: usize) -> Option<Arc<SinkEncoder<B>>> {
        let is_sole = self.targets() == 1 && !self.queues.channels.is_remote(sender, self.targets.receivers.start);
        self.queues.encoder.get().filter(|_| is_sole).cloned()
    }

    /// Sends `packet` and leaves an empty one in its place.
    pub fn send(&mut self, target: usize, packet: &mut Packet<B>, header: &Header, task: &TaskContext<'_>) -> Flow {
        if packet.len() == 0 {
            return self.targets.announce(target, header, task);
        }
        let (sender, receiver) = (task.subtask.index(), self.targets.receivers.start + target);
        let header = Header { has_records: true, ..header.clone() };
        if self.queues.channels.is_remote(sender, receiver) {
            let writer = self.writer.get_or_insert_with(self.queues.serializer().writer);
            let sent = self.targets.send(target, header, &mut |out| writer.write(packet, out), task);
            packet.clear();
            return sent;
        }
        if let Some(encoder) = self.queues.encoder.get().filter(|_| !self.edge().delivery.is_direct()) {
            encoder.encode(packet);
        }
        // A wide edge's packets are many, and would grow cold while they wait for their sender's next step.
        let spare = if self.edge().is_wide() { Packet::default() } else { self.queues.spare(task.subtask.worker()) };
        self.queues.push(self.queues.channels.between(sender, receiver), mem::replace(packet, spare));
        self.targets.send(target, header, &mut |_| Ok(()), task)
    }

    /// Sends `header` alone to every target for which it is news.
    pub fn announce(&mut self, header: &Header, task: &TaskContext<'_>) -> Flow {
        (0..self.targets()).try_for_each(|target| self.targets.announce(target, header, task))
    }
}

/// The part of an [`Outbox`] that is the same for every record type.
struct Targets {
    channels: Arc<Channels>,
    receivers: Range<usize>,
    /// The watermark and idleness that each target last heard of.
    told: Vec<(i64, Option<Idleness>)>,
}

impl Targets {
    fn announce(&mut self, target: usize, header: &Header, task: &TaskContext<'_>) -> Flow {
        let (watermark, idle) = self.told[target];
        // The receiver of a merged edge takes its watermark from blocks alone.
        let watermark_is_news = watermark != header.watermark && self.channels.edge.delivery != Delivery::Merged;
        let is_news = watermark_is_news
            || idle != header.idle
            || header.signal.is_some()
            || header.block.is_some_and(|block| block.ends)
            || header.splits.is_news();
        if is_news { self.send(target, header.clone(), &mut |_| Ok(()), task) } else { Ok(()) }
    }

    fn send(&mut self, target: usize, header: Header, write_packet: WriteFrame<'_>, task: &TaskContext<'_>) -> Flow {
        self.told[target] = (header.watermark, header.idle);
        self.channels.send(self.receivers.start + target, header, write_packet, task)
    }
}

/// A packet for each target of an edge, for records that are routed one by one.
pub(crate) struct PartitionBuffers<B> {
    outbox: Outbox<B>,
    pub packets: Vec<Packet<B>>,
    /// When one packet is full, all leave, so that each receiver hears of the watermark as often as the others.
    pub limit: BatchLimit,
    /// For a wide edge, the size of the last packet that went to each target.
    sizes: Vec<PacketSize>,
}

impl<B: Batch> PartitionBuffers<B> {
    pub fn new(outbox: Outbox<B>) -> Self {
        let sizes = vec![PacketSize::default(); if outbox.edge().is_wide() { outbox.targets() } else { 0 }];
        let packets = (0..outbox.targets()).map(|_| Packet::default()).collect();
        let limit = outbox.edge().packet_limit::<B>();
        Self { outbox, packets, limit, sizes }
    }

    pub fn edge(&self) -> &ExecutionEdge {
        self.outbox.edge()
    }

    /// The packet for `target`, to add a record to.
    #[inline(always)]
    pub fn packet(&mut self, target: usize) -> &mut Packet<B> {
        if self.packets[target].records.is_empty() {
            self.refill(target);
        }
        &mut self.packets[target]
    }

    #[cold]
    fn refill(&mut self, target: usize) {
        if let Some(&size) = self.sizes.get(target) {
            self.packets[target] = self.outbox.queues.spare(self.outbox.worker);
            self.packets[target].warm(size);
        }
    }

    /// Sends the packets if `reason` or the size of one says so.
    #[inline(never)]
    pub fn flush(&mut self, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        if reason.must_send(self.edge()) || self.packets.iter().any(|packet| self.limit.is_near(&packet.records)) {
            let mut header = reason.header(self.edge(), task);
            if self.packets.iter().any(|packet| !packet.records.is_empty()) {
                header.number_results(self.edge(), task);
            }
            self.send(&header, task)?;
        }
        Ok(())
    }

    pub fn send(&mut self, header: &Header, task: &TaskContext<'_>) -> Flow {
        self.sizes.iter_mut().zip(&self.packets).for_each(|(size, packet)| *size = packet.size());
        // Each sender starts after itself, so that it feeds other workers first, and not all feed the same one.
        let start = (task.subtask.index() + 1) % self.packets.len();
        let mut order = (start..self.packets.len()).chain(0..start);
        order.try_for_each(|target| self.outbox.send(target, &mut self.packets[target], header, task))
    }
}
