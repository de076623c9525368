//! A packet for each receiver of an edge, for records that are routed one by one.

use super::{BatchLimit, Duty, Header, Outbox, Packet};
use crate::Batch;
use crate::error::Flow;
use crate::exec::Turn;

pub(crate) struct Parts<B> {
    outbox: Outbox<B>,
    pub packets: Vec<Packet<B>>,
    /// When one packet is full, all leave, so that each receiver hears of the watermark as often as the others.
    pub limit: BatchLimit,
}

impl<B: Batch> Parts<B> {
    pub fn new(outbox: Outbox<B>) -> Self {
        let packets = (0..outbox.targets()).map(|_| Packet::default()).collect();
        // Together they hold no more than a few batches, however many they are.
        let limit = BatchLimit::of::<B>(outbox.route().batch_size).shared_by(outbox.targets().div_ceil(4));
        Self { outbox, packets, limit }
    }

    pub fn header(&self, duty: Duty, turn: &Turn<'_>) -> Header {
        duty.header(self.outbox.route(), turn)
    }

    /// Sends the packets if `duty` or the size of one says so.
    pub fn settle(&mut self, duty: Duty, turn: &Turn<'_>) -> Flow {
        let is_large = self.packets.iter().any(|packet| self.limit.is_near(&packet.records));
        if is_large || duty.must_ship(self.outbox.route()) { self.send(self.header(duty, turn), turn) } else { Ok(()) }
    }

    pub fn send(&mut self, header: Header, turn: &Turn<'_>) -> Flow {
        // Starting after itself, each sender feeds other workers first, and not all the same one.
        let start = (turn.subtask.index + 1) % self.packets.len();
        let mut order = (start..self.packets.len()).chain(0..start);
        order.try_for_each(|target| self.outbox.send(target, &mut self.packets[target], header, turn))
    }
}
