//! Keeps the order of each input of a parallel chain that has several inputs, as the `map` of `union(a, b) -> map(f)` has.
//!
//! The next exchange can put only one sequence of blocks in order. So the messages of all the inputs are numbered anew.
//! The records take their usual way meanwhile, and need not leave their thread.
//!
//! 1. A sender posts a message as usual, and then gives the chain's [`Sequencer`] a [`Notice`] of it.
//! 2. The sequencer takes the notices of each edge in the order of their blocks. For each message with records, it gives
//!    the receiver a [`Ticket`] with the next number. What a sender gives after its blocks, as from an `end` arm, waits for
//!    the blocks of the others.
//! 3. A receiver reads such messages in the order of their tickets. Each message becomes a whole block, which has the
//!    number of its ticket.
//! 4. Once every sender has ended its blocks, each receiver gets a *closing* ticket, and passes that news on. A receiver
//!    puts off its own end until then, so what its `end` arms emit follows the ordered records of all receivers.
//! 5. No barrier can reach a receiver whose senders have all ended. While it waits for its closing ticket, it therefore
//!    sends barriers itself, as a source does.
//!
//! A message gets its ticket only after it has been posted, and the closing tickets are given out together. So a later task
//! that waits for a block, or for the end of the blocks, needs only the receivers to run, and the rule in `channels.rs`
//! still rules out a deadlock. The wait for a closing ticket blocks no worker.
//!
//! In a cluster, worker 0 takes the notices of the other processes, and their tickets go back over the network.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use dataflow_core::sync::lock;
use serde::{Deserialize, Serialize};

use super::inbox::expects_blocks;
use super::message::{Block, Header, Signal};
use crate::job::Barrier;
use crate::plan::ExecutionGraph;

/// What a sequencer needs to know of a message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Notice {
    pub route: Route,
    block: Option<Block>,
    has_records: bool,
    signal: Option<Signal>,
}

/// The channel that a message takes.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Route {
    pub edge: usize,
    pub sender: usize,
    pub receiver: usize,
}

impl Notice {
    /// None if the message is of no concern to a sequencer.
    pub fn of(route: Route, header: &Header) -> Option<Self> {
        let Header { block, has_records, signal, .. } = *header;
        let signal =
            signal.filter(|signal| matches!(signal, Signal::End(_) | Signal::BlocksEnded | Signal::Barrier(_)));
        let is_news = has_records || signal.is_some() || block.is_some_and(|block| block.ends);
        is_news.then_some(Self { route, block, has_records, signal })
    }

    /// Whether the message is the last of its channel.
    pub fn is_last(&self) -> bool {
        matches!(self.signal, Some(Signal::End(_)))
    }
}

/// Lets a receiver read the next records of one channel, or tells it that the senders have ended their blocks.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Ticket {
    pub route: Route,
    /// The number of the block that the records become. A closing ticket has none.
    block: Option<u64>,
    /// How many tickets the receiver gets before this one. Several threads send them, so they arrive in any order.
    place: u64,
}

pub(super) struct Sequencer {
    numbering: Mutex<Numbering>,
    /// For each receiver, the tickets that it has yet to take, by their places.
    tickets: Vec<Mutex<BTreeMap<u64, Ticket>>>,
}

struct Numbering {
    /// By the edge's index.
    edges: BTreeMap<usize, EdgeOrder>,
    next_block: u64,
    /// For each receiver, how many tickets it has been given.
    places: Vec<u64>,
    open_channels: usize,
    has_given_closing_tickets: bool,
}

struct EdgeOrder {
    next_block: u64,
    /// For each sender, the notices that wait for an earlier block.
    waiting: Vec<VecDeque<Notice>>,
    /// The senders whose first notice is of a later block, by the number of that block.
    later_blocks: BTreeMap<u64, usize>,
    /// For each sender that has not ended, whether its blocks have, and its latest barrier.
    signals: Vec<Option<(bool, Barrier)>>,
}

impl EdgeOrder {
    fn note_signal(&mut self, sender: usize, signal: Signal) {
        match (signal, &mut self.signals[sender]) {
            (Signal::End(_), open) => *open = None,
            (Signal::BlocksEnded, Some((blocks_ended, _))) => *blocks_ended = true,
            (Signal::Barrier(barrier), Some((_, latest))) => *latest = barrier,
            _ => {}
        }
    }

    fn have_blocks_ended(&self) -> bool {
        self.signals.iter().flatten().all(|&(blocks_ended, _)| blocks_ended)
    }

    /// Whether `sender` has ended its blocks, while another may still bring one.
    fn is_ahead(&self, sender: usize) -> bool {
        matches!(self.signals[sender], Some((true, _))) && expects_blocks(self.signals.iter().flatten().copied())
    }
}

impl Sequencer {
    /// None if no edge into `chain` is sequenced.
    pub fn new(graph: &ExecutionGraph, chain: usize) -> Option<Self> {
        let (mut edges, mut open_channels) = (BTreeMap::new(), 0);
        for edge in graph.edges.iter().filter(|edge| edge.to == chain && edge.is_sequenced) {
            let waiting = vec![VecDeque::new(); edge.senders];
            let signals = vec![Some((false, Barrier::default())); edge.senders];
            edges.insert(edge.index, EdgeOrder { next_block: 0, waiting, later_blocks: BTreeMap::new(), signals });
            open_channels += (0..edge.senders).map(|sender| edge.targets(sender).len()).sum::<usize>();
        }
        let receivers = graph.chains[chain].parallelism;
        (!edges.is_empty()).then(|| Self {
            numbering: Mutex::new(Numbering {
                edges,
                next_block: 0,
                places: vec![0; receivers],
                open_channels,
                has_given_closing_tickets: false,
            }),
            tickets: (0..receivers).map(|_| Mutex::default()).collect(),
        })
    }

    /// Takes a notice, and gives the tickets that are due with it.
    pub fn note(&self, notice: Notice) -> Vec<Ticket> {
        let Numbering { edges, next_block, places, open_channels, has_given_closing_tickets } =
            &mut *lock(&self.numbering);
        *open_channels -= usize::from(notice.is_last());
        let edge = edges.get_mut(&notice.route.edge).expect("only a sequenced edge gives notices");
        edge.waiting[notice.route.sender].push_back(notice);

        let (mut tickets, mut senders) = (Vec::new(), vec![notice.route.sender]);
        while let Some(sender) = senders.pop() {
            while let Some(&Notice { route, block, has_records, signal }) = edge.waiting[sender].front() {
                if let Some(later) = block.filter(|block| block.number != edge.next_block) {
                    edge.later_blocks.insert(later.number, sender);
                    break;
                }
                if has_records && block.is_none() && edge.is_ahead(sender) {
                    break;
                }
                edge.waiting[sender].pop_front();
                if let Some(signal) = signal {
                    edge.note_signal(sender, signal);
                    senders.extend(0..edge.waiting.len());
                }
                if has_records {
                    tickets.push(Ticket { route, block: Some(*next_block), place: places[route.receiver] });
                    *next_block += 1;
                    places[route.receiver] += 1;
                }
                if block.is_some_and(|block| block.ends) {
                    edge.next_block += 1;
                    senders.extend(edge.later_blocks.remove(&edge.next_block));
                }
            }
        }
        if !*has_given_closing_tickets && edges.values().all(EdgeOrder::have_blocks_ended) {
            *has_given_closing_tickets = true;
            for (receiver, place) in places.iter_mut().enumerate() {
                tickets.push(Ticket { route: Route { receiver, ..notice.route }, block: None, place: *place });
                *place += 1;
            }
        }
        tickets
    }

    /// Whether more notices are to come.
    pub fn is_open(&self) -> bool {
        lock(&self.numbering).open_channels > 0
    }

    /// Leaves a ticket for its receiver, which is in this process.
    pub fn leave(&self, ticket: Ticket) {
        lock(&self.tickets[ticket.route.receiver]).insert(ticket.place, ticket);
    }
}

/// One receiver's way through its tickets.
pub(super) struct Tickets<'g> {
    left: &'g Mutex<BTreeMap<u64, Ticket>>,
    next_place: u64,
    /// The block of the ticket whose message is ready to be read.
    called: Option<u64>,
    has_taken_closing: bool,
}

impl<'g> Tickets<'g> {
    pub fn new(sequencer: &'g Sequencer, receiver: usize) -> Self {
        Self { left: &sequencer.tickets[receiver], next_place: 0, called: None, has_taken_closing: false }
    }

    /// The channel of the next ticket, if `find` says that its message is the first in it. Each is called only once.
    pub fn call(&mut self, find: impl FnOnce(Route) -> Option<usize>) -> Option<usize> {
        let Ticket { route, block, .. } = self.next()?;
        let (block, channel) = (block?, find(route)?);
        self.called = Some(block);
        self.advance();
        Some(channel)
    }

    /// Takes the closing ticket if it is next, and says whether it was.
    pub fn take_closing(&mut self) -> bool {
        let is_next = self.next().is_some_and(|ticket| ticket.block.is_none());
        if is_next {
            self.has_taken_closing = true;
            self.advance();
        }
        is_next
    }

    pub fn has_taken_closing(&self) -> bool {
        self.has_taken_closing
    }

    fn advance(&mut self) {
        lock(self.left).remove(&self.next_place);
        self.next_place += 1;
    }

    /// The ticket whose turn it is, if that has come and the message before it has been read.
    fn next(&self) -> Option<Ticket> {
        lock(self.left).get(&self.next_place).copied().filter(|_| self.called.is_none())
    }

    /// The block that the message which was called becomes.
    pub fn spend(&mut self) -> Block {
        Block { number: self.called.take().expect("a message waits until it is called"), ends: true }
    }
}
