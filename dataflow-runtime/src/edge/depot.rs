//! The typed half of an edge: where packets wait while their headers cross the wires.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::{Header, Packet, Port, Wires};
use crate::Batch;
use crate::error::Flow;
use crate::exec::{Route, Turn, lock};
use crate::glue::Kind;

/// How many emptied packets a worker keeps for each edge.
const SPARES: usize = 8;

pub(crate) struct Depot<B> {
    pub wires: Arc<Wires>,
    /// One for each wire.
    queues: Vec<Mutex<VecDeque<Packet<B>>>>,
    /// One for each worker. A packet that a worker has just read is in its cache, so it is the best one to fill.
    spares: Vec<Mutex<Vec<Packet<B>>>>,
}

impl<B: Batch> Depot<B> {
    pub fn new(wires: Arc<Wires>) -> Self {
        let queues = (0..wires.len()).map(|_| Mutex::default()).collect();
        let spares = (0..wires.route.senders).map(|_| Mutex::default()).collect();
        Self { wires, queues, spares }
    }
}

/// A [`Depot`] seen from its receivers. As a trait object it is `Send` whatever the record, so the one error for a
/// record that is not comes from the one place that makes a depot.
pub(crate) trait Collect<B>: Send + Sync {
    /// The next packet from `port`.
    fn take(&self, port: &Port) -> Packet<B>;

    /// Leaves a packet for the first of these workers that has room for it.
    fn recycle(&self, packet: Packet<B>, workers: &[usize]);
}

impl<B: Batch + Send> Collect<B> for Depot<B> {
    fn take(&self, port: &Port) -> Packet<B> {
        lock(&self.queues[port.wire]).pop_front().expect("a packet is queued before its header is sent")
    }

    fn recycle(&self, packet: Packet<B>, workers: &[usize]) {
        let pools = workers.iter().filter_map(|&worker| self.spares.get(worker));
        if let Some(mut pool) = pools.map(lock).find(|pool| pool.len() < SPARES) {
            pool.push(packet);
        }
    }
}

/// The edges into one side of a chain, which all carry batches of type `B`.
pub struct Gate<'a, B>(Vec<(usize, Arc<dyn Collect<B> + 'a>)>);

impl<'a, B> Gate<'a, B> {
    pub(crate) fn new(depot: Arc<Depot<B>>) -> Self
    where
        B: Batch + Send + 'a,
    {
        Self(vec![(depot.wires.route.index, depot)])
    }

    /// The type of its batches.
    pub fn kind(&self) -> Kind<B> {
        Kind::new()
    }

    /// The edges of both.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub(crate) fn depot(&self, port: &Port) -> &dyn Collect<B> {
        &*self.0.iter().find(|(route, _)| *route == port.route).expect("every edge has a gate").1
    }
}

impl Gate<'_, Vec<()>> {
    /// The right side of a chain that has one input.
    pub fn none() -> Self {
        Self(Vec::new())
    }
}

/// One subtask's sending end of an edge. Its targets are counted from 0, whichever subtasks they are.
pub(crate) struct Outbox<B> {
    depot: Arc<Depot<B>>,
    post: Post,
}

impl<B: Batch> Outbox<B> {
    pub fn new(depot: Arc<Depot<B>>, sender: usize) -> Self {
        Self { post: Post::new(Arc::clone(&depot.wires), sender), depot }
    }

    pub fn route(&self) -> &Route {
        &self.post.wires.route
    }

    pub fn targets(&self) -> usize {
        self.post.targets.len()
    }

    /// Sends `packet` and leaves an empty one in its place.
    pub fn send(&mut self, target: usize, packet: &mut Packet<B>, header: Header, turn: &Turn<'_>) -> Flow {
        let has_records = !packet.records.is_empty();
        if has_records {
            let mut spare = lock(&self.depot.spares[self.post.sender]).pop().unwrap_or_default();
            // It may have come home with its records, to be dropped here.
            spare.clear();
            lock(&self.depot.queues[self.post.first_wire + target]).push_back(mem::replace(packet, spare));
        }
        self.post.send(target, Header { has_records, ..header }, turn)
    }

    /// Sends `header` alone to every target for which it is news.
    pub fn announce(&mut self, header: Header, turn: &Turn<'_>) -> Flow {
        (0..self.targets()).try_for_each(|target| self.post.send(target, header, turn))
    }
}

/// The part of an [`Outbox`] that is the same for every record type.
struct Post {
    wires: Arc<Wires>,
    sender: usize,
    targets: Range<usize>,
    first_wire: usize,
    /// The watermark and idleness that each target last heard of.
    told: Vec<(i64, bool)>,
}

impl Post {
    fn new(wires: Arc<Wires>, sender: usize) -> Self {
        let targets = wires.route.targets(sender);
        let told = vec![(i64::MIN, false); targets.len()];
        Self { first_wire: wires.first_of(sender), wires, sender, targets, told }
    }

    fn send(&mut self, target: usize, header: Header, turn: &Turn<'_>) -> Flow {
        let route = &self.wires.route;
        let state = (header.watermark, header.idle);
        // The watermark of one sequence is taken from its blocks alone.
        let time_moved =
            if route.timed_in_order { self.told[target].1 != header.idle } else { self.told[target] != state };
        let block_ends = header.block.is_some_and(|block| block.ends);
        if !(header.has_records || header.signal.is_some() || block_ends || time_moved || route.direct) {
            return Ok(());
        }
        self.told[target] = state;
        self.wires.send(self.first_wire + target, self.targets.start + target, header, turn)
    }
}
