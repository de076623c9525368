//! The channels of an edge, one for each pair of subtasks that it joins, and how a sender waits for room in one.
//!
//! # Sending under backpressure
//!
//! 1. A channel counts its messages in flight. All the channels into one task share that task's mailbox, so the
//!    receiver finds its next message without looking at each.
//! 2. A sender whose channel is full marks the channel as awaited. It does not block: its worker runs the tasks of a
//!    higher level, and parks only if those have nothing to do. It reads no new input meanwhile.
//! 3. The receiver lowers the count when it takes up a message, and wakes the sender if the channel is marked. Between
//!    processes it returns credits instead, one queue's worth at a time.
//!
//! Levels follow one topological order of the job, so a task sends through a queue only to a task of a higher level.
//! Among the tasks that wait for room, take the one of the highest level. Its receiver is higher still and so is not
//! waiting, and the receiver's worker is free to run it. So nothing deadlocks.
//!
//! This rests on one rule: no task ever stops reading a channel, except to wait for an earlier block or a ticket. That wait ends
//! too. A worker has one block at a time in all the chains of a level, so the earliest unfinished block never waits for
//! a later block. A loop also puts off reading new records, but only for a while.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam_channel::{Receiver, Sender, unbounded};
use dataflow_core::Cause;
use dataflow_core::error::{Flow, Halt};
use dataflow_core::subtask::JobContext;
use serde::{Deserialize, Serialize};

use super::backlog::Backlog;
use super::message::Header;
use super::sequencer::{Notice, Route, Sequencer, Ticket};
use crate::context::{Scheduler, TaskContext, WriteFrame};
use crate::network::Frame;
use crate::plan::{ExecutionEdge, ExecutionGraph, Member};

/// A channel between processes holds this many queues' worth, since a network is slower to answer than a thread.
const QUEUES_IN_FLIGHT: u32 = 4;
/// The bit of a channel's count which says that its sender waits for room.
const AWAITED: u32 = 1 << 31;

/// The channels of all the edges of a job.
pub(crate) struct Exchanges {
    /// One for each edge.
    pub edges: Vec<Arc<Channels>>,
    /// For each chain, for each subtask.
    pub(super) mailboxes: Vec<Arc<[Mailbox]>>,
    /// For each chain. Only a chain with a sequenced edge into it has one.
    pub(super) sequencers: Vec<Option<Arc<Sequencer>>>,
}

/// Where the messages for one task arrive.
pub(super) struct Mailbox {
    sender: Sender<Envelope>,
    pub receiver: Receiver<Envelope>,
}

pub(super) struct Envelope {
    pub edge: usize,
    pub sender: usize,
    pub header: Header,
    /// See [`Provenance::frame`](super::Provenance::frame).
    pub frame: Option<(Frame, usize)>,
}

/// What starts each frame between processes.
#[derive(Serialize, Deserialize)]
enum Label<H> {
    /// A packet follows if the header says so.
    Message(Route, H),
    /// The channel has room for another queue's worth of messages.
    Credits(Route),
    Notice(Notice),
    Ticket(Ticket),
}

/// Sends a frame that is only a label.
fn send_label(label: &Label<Header>, to_worker: usize, from: &dyn Scheduler) {
    let sent = from.send_remote(to_worker, &mut |out| Ok(rmp_serde::encode::write(out, label)?));
    sent.expect("a label is only numbers");
}

pub(crate) struct Channels {
    pub edge: ExecutionEdge,
    member: Member,
    /// The stage that the edge leads to, which answers for a record that cannot travel.
    node: usize,
    /// The workers of the first sender and of the first receiver.
    first_workers: (usize, usize),
    /// For each sender, the number of its channel to its first target. Those to its other targets follow.
    first_channels: Vec<usize>,
    /// For each channel, its messages in flight. If its sender is in another process, this counts the messages whose
    /// credits have yet to be returned.
    in_flight: Vec<AtomicU32>,
    /// One for each receiver.
    mailboxes: Arc<[Mailbox]>,
    /// For each receiver. A message of a later block cannot be read yet, and so is no reason to wake its worker.
    pub(super) awaited_blocks: Vec<AtomicU64>,
    /// Only a wide edge has one.
    pub backlog: Option<Backlog>,
    /// That of the receiving chain, if this edge is sequenced.
    sequencer: Option<Arc<Sequencer>>,
}

impl Exchanges {
    pub fn new(graph: &ExecutionGraph, member: Member) -> Self {
        let mailbox = |_| {
            let (sender, receiver) = unbounded();
            Mailbox { sender, receiver }
        };
        let mailboxes: Vec<Arc<[Mailbox]>> =
            graph.chains.iter().map(|chain| (0..chain.parallelism).map(mailbox).collect()).collect();
        let sequencers: Vec<_> =
            (0..graph.chains.len()).map(|chain| Sequencer::new(graph, chain).map(Arc::new)).collect();
        let edges = graph.edges.iter().map(|&edge| {
            let (mut first_channels, mut in_flight) = (Vec::new(), Vec::new());
            for sender in 0..edge.senders {
                first_channels.push(in_flight.len());
                in_flight.extend(edge.targets(sender).map(|_| AtomicU32::new(0)));
            }
            let (from, to) = (graph.chains[edge.from], graph.chains[edge.to]);
            let (first_workers, mailboxes) = ((from.first_worker, to.first_worker), Arc::clone(&mailboxes[edge.to]));
            let backlog = edge.backlog_limit().map(Backlog::new);
            let first_block = if edge.delivery.orders_blocks() { 0 } else { u64::MAX };
            Arc::new(Channels {
                edge,
                member,
                node: to.head,
                first_workers,
                first_channels,
                in_flight,
                mailboxes,
                awaited_blocks: (0..edge.receivers).map(|_| first_block.into()).collect(),
                backlog,
                sequencer: sequencers[edge.to].clone().filter(|_| edge.is_sequenced),
            })
        });
        Self { edges: edges.collect(), mailboxes, sequencers }
    }

    /// Takes in a frame from another process, on the worker that it is for.
    pub fn deliver(&self, frame: Frame, job: &dyn JobContext, worker: &dyn Scheduler) {
        let mut rest: &[u8] = &frame;
        match rmp_serde::from_read(&mut rest).expect("a peer runs this code") {
            Label::Message(Route { edge, sender, receiver }, header) => {
                let start = frame.len() - rest.len();
                self.edges[edge].post(receiver, Envelope { edge, sender, header, frame: Some((frame, start)) });
            }
            Label::Credits(Route { edge, sender, receiver }) => {
                let channels = &self.edges[edge];
                channels.count(sender, receiver).fetch_sub(channels.edge.queue_size as u32, SeqCst);
            }
            Label::Notice(notice) => self.edges[notice.route.edge].give_notice(Some(notice), job, worker),
            Label::Ticket(ticket) => {
                self.edges[ticket.route.edge]
                    .sequencer
                    .as_ref()
                    .expect("a ticket is for a sequenced edge")
                    .leave(ticket);
            }
        }
    }

    /// Whether a sequencer is still to get notices, which worker 0 must stay for.
    pub fn expects_notices(&self) -> bool {
        self.sequencers.iter().flatten().any(|sequencer| sequencer.is_open())
    }
}

impl Channels {
    pub fn len(&self) -> usize {
        self.in_flight.len()
    }

    /// The number of the channel between two subtasks that the edge joins.
    pub fn between(&self, sender: usize, receiver: usize) -> usize {
        self.first_channels[sender] + receiver - self.edge.targets(sender).start
    }

    fn count(&self, sender: usize, receiver: usize) -> &AtomicU32 {
        &self.in_flight[self.between(sender, receiver)]
    }

    /// The senders that have a channel to `receiver`.
    pub fn senders_to(&self, receiver: usize) -> Range<usize> {
        let mut senders = (0..self.edge.senders).filter(|&sender| self.edge.targets(sender).contains(&receiver));
        let first = senders.next().expect("every subtask has an input");
        first..senders.next_back().unwrap_or(first) + 1
    }

    pub fn sender_worker(&self, sender: usize) -> usize {
        self.first_workers.0 + sender
    }

    pub fn is_remote(&self, sender: usize, receiver: usize) -> bool {
        self.member.process_of(sender) != self.member.process_of(receiver)
    }

    /// How many messages one channel holds.
    pub fn most_in_flight(&self, is_remote: bool) -> u32 {
        self.edge.queue_size as u32 * if is_remote { QUEUES_IN_FLIGHT } else { 1 }
    }

    /// Sends a message, and runs later tasks while the channel is full. If the message goes to another process,
    /// `write_packet` writes the packet that goes with it.
    pub fn send(&self, receiver: usize, header: Header, write_packet: WriteFrame<'_>, task: &TaskContext<'_>) -> Flow {
        let (edge, sender, worker) = (self.edge.index, task.subtask.index(), self.first_workers.1 + receiver);
        let (count, is_remote) = (self.count(sender, receiver), self.is_remote(sender, receiver));
        let capacity = self.most_in_flight(is_remote);
        if count.load(SeqCst) >= capacity {
            count.fetch_or(AWAITED, SeqCst);
            task.worker.work_until(task.level, &mut || count.load(SeqCst) & !AWAITED < capacity)?;
            count.fetch_and(!AWAITED, SeqCst);
        }
        let (queued, route) = (count.fetch_add(1, SeqCst) + 1, Route { edge, sender, receiver });
        let notice = self.sequencer.as_ref().and_then(|_| Notice::of(route, &header));
        if is_remote {
            let sent = task.worker.send_remote(worker, &mut |out| {
                rmp_serde::encode::write(out, &Label::Message(route, &header))?;
                write_packet(out)
            });
            sent.map_err(|cause| self.fail(receiver, cause, task))?;
            self.give_notice(notice, &*task.job, task.worker);
            return task.is_alive();
        }
        let block = header.block.map_or(0, |block| block.number);
        self.post(receiver, Envelope { edge, sender, header, frame: None });
        if self.edge.delivery.is_direct() {
            return task.worker.run_now(self.edge.to);
        }
        self.give_notice(notice, &*task.job, task.worker);
        if block <= self.awaited_blocks[receiver].load(SeqCst) {
            // Waking a worker costs more than one small message of a wide edge is worth, so a few are left to gather.
            if self.edge.is_wide() && queued <= capacity / 2 {
                task.worker.wake_soon(worker)
            } else {
                task.job.wake(worker)
            }
        }
        task.is_alive()
    }

    /// Tells the sequencer of a message that has been posted, and hands out the tickets that are then due.
    fn give_notice(&self, notice: Option<Notice>, job: &dyn JobContext, worker: &dyn Scheduler) {
        let Some((sequencer, notice)) = self.sequencer.as_ref().zip(notice) else { return };
        if !self.member.runs(0) {
            return send_label(&Label::Notice(notice), 0, worker);
        }
        for ticket in sequencer.note(notice) {
            let receiver = self.first_workers.1 + ticket.route.receiver;
            if self.member.runs(receiver) {
                sequencer.leave(ticket);
                job.wake(receiver);
            } else {
                send_label(&Label::Ticket(ticket), receiver, worker);
            }
        }
        // Worker 0 may have nothing else left to wait for.
        if notice.is_last() {
            job.wake(0);
        }
    }

    fn post(&self, receiver: usize, envelope: Envelope) {
        // The mailbox has its own receiver, so this cannot fail.
        let _ = self.mailboxes[receiver].sender.send(envelope);
    }

    /// Notes that `task` has taken up a message from `sender`, which then has room for another.
    pub fn make_room(&self, sender: usize, task: &TaskContext<'_>) {
        let (receiver, worker) = (task.subtask.index(), self.sender_worker(sender));
        let count = self.count(sender, receiver);
        if !self.is_remote(sender, receiver) {
            if count.fetch_sub(1, SeqCst) & AWAITED != 0 {
                task.job.wake(worker);
            }
        } else if count.fetch_add(1, SeqCst) + 1 == self.edge.queue_size as u32 {
            count.store(0, SeqCst);
            send_label(&Label::Credits(Route { edge: self.edge.index, sender, receiver }), worker, task.worker);
        }
    }

    /// Fails the job because a packet for `receiver` could not be turned into bytes, or back.
    #[cold]
    pub fn fail(&self, receiver: usize, cause: Cause, task: &TaskContext<'_>) -> Halt {
        task.job.fail(self.node, Some(receiver), cause)
    }
}
