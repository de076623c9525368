//! The planner. Once the sources are open it decides how each edge works and where each chain runs, and everything else
//! reads its answer, the [`ExecutionGraph`].
//!
//! # Keeping the input's order
//!
//! 1. An input is cut into numbered *blocks*: by a source that reads in blocks, or by an edge that deals out the records
//!    of one subtask.
//! 2. A message carries the number of its block for as long as the records stay in their subtask.
//! 3. At the next exchange, each receiver takes the blocks in the order of their numbers. A sender ends each block with
//!    a message to every receiver, so none waits for a block that had no record for it.
//! 4. Several senders cannot number one sequence. So where blocks must be dealt out again, a hidden *relay* task first
//!    puts them in order.
//! 5. A keyed or serial task with several edges, as at a `connect`, puts the blocks of each edge in order by themselves.
//! 6. Any other task with several edges passes blocks on. Its edges are *sequenced*: `exchange/sequencer.rs` numbers the
//!    blocks of them all as one sequence.
//! 7. The records in a loop have no blocks. A stream from outside that joins a loop before a `key_by` goes to one subtask.
//!
//! The planner does this only for edges whose order a result could show.

use std::ops::Range;

use dataflow_core::Batch;
use dataflow_core::batch::BatchLimit;

use super::origins::{self, Origins};
use super::spec::{OrderShows, Partitioner, Side};
use super::{CORES, Member, Plan};
use crate::config::Config;

/// A sender gathers a batch's worth of records for every so many receivers of a wide edge.
const RECEIVERS_PER_BATCH: usize = 8;

/// The most batches' worth that a sender gathers. More would not fit in a core's cache.
const MAX_BATCHES_PER_FLUSH: usize = 8;

/// However many targets a sender has, its packets together hold no more than a few batches' worth for each flush. It
/// takes more if the targets are many, or their packets would be too small to be worth a message.
const BUFFERED_BATCHES: usize = 4;
const BUFFERED_BATCHES_FOR_MANY: usize = 16;

/// How many steps' worth of records may wait on a wide edge, besides two for each core.
const BACKLOG_STEPS: usize = 12;

/// The most records dealt at once to a subtask of a `map_async`. The results of a longer run would fill the queue behind
/// it while they wait for their turn, and only one subtask would have futures in flight.
const DEALT_ASYNC_BATCH: usize = 8;
/// A stop or a checkpoint waits for all that is queued before a `map_async`, whose service may turn slow at any moment.
/// So the edges before one have short queues, and batches of only so many records for each future in flight.
const BATCH_PER_FUTURE: usize = 4;
const QUEUE_BEFORE_ASYNC: usize = 2;

/// How the messages of an edge reach their receiver.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// The receiver is on the sender's thread and has no other input, so each send runs it at once.
    Direct,
    /// The same, and messages carry the number of the sender's block.
    DirectInBlocks,
    /// Through a queue for each pair of subtasks, in any order between the queues.
    Queued,
    /// Through a queue to the subtask of the same number, with the number of the sender's block for a sequencer.
    QueuedInBlocks,
    /// The one sender deals runs of records in turn, and numbers them as blocks.
    DealtAsBlocks,
    /// Each receiver puts the senders' blocks back in order. They are one sequence, with one watermark.
    Merged,
    /// The same, but each sender stamps its blocks by the wall clock, so a later block may have earlier times.
    MergedByWallClock,
    /// Each receiver puts the senders' blocks back in order, but each sender has a watermark and splits of its own.
    Ordered,
}

impl Delivery {
    pub fn is_direct(self) -> bool {
        matches!(self, Self::Direct | Self::DirectInBlocks)
    }

    pub fn is_merged(self) -> bool {
        matches!(self, Self::Merged | Self::MergedByWallClock)
    }

    /// Whether each receiver takes the blocks in the order of their numbers.
    pub fn orders_blocks(self) -> bool {
        self.is_merged() || self == Self::Ordered
    }

    /// Whether messages carry the number of the block that the sender is working on.
    pub fn carries_blocks(self) -> bool {
        !matches!(self, Self::Direct | Self::Queued | Self::DealtAsBlocks)
    }
}

/// An edge as it runs.
#[derive(Clone, Copy)]
pub(crate) struct ExecutionEdge {
    pub index: usize,
    /// The sending and the receiving chain.
    pub from: usize,
    pub to: usize,
    pub side: Side,
    /// Resolved for the parallelisms at its ends.
    pub partitioner: Partitioner,
    /// Whether the job's text has it lead into a keyed stage, at any parallelism.
    pub is_keyed: bool,
    pub senders: usize,
    pub receivers: usize,
    /// If it carries timestamps, the sender's watermark that goes with them.
    pub clock: Option<usize>,
    pub batch_size: usize,
    /// For a *wide* edge, how many times more records than usual a sender gathers for all its receivers. Otherwise 1.
    pub batches_per_flush: usize,
    /// If its sender makes the blocks that lead to a wide edge, that edge's `batches_per_flush`. Otherwise 1.
    pub batches_per_block: usize,
    /// How many messages may wait between two subtasks.
    pub queue_size: usize,
    pub delivery: Delivery,
    /// Whether its receivers read its records in the order that their sequencer gives.
    pub is_sequenced: bool,
    pub carries_splits: bool,
    /// What the receiver adds to the numbers of its readers, to tell them from those of its other edges.
    pub first_reader: u64,
    /// Whether it puts the blocks of several readers in order, which makes them one reader.
    pub joins_readers: bool,
    /// Whether the paths of a split meet on it or after it, so that readers must say when each batch is complete.
    pub reports_batches: bool,
    /// If it leads into a relay, the edge on which that deals the records out again.
    pub relayed_by: Option<usize>,
    /// See [`EdgeSpec::in_loop`](super::EdgeSpec::in_loop).
    pub in_loop: bool,
    /// See [`EdgeSpec::fills_table`](super::EdgeSpec::fills_table).
    pub fills_table: bool,
}

impl ExecutionEdge {
    /// Whether it cuts each step's records into a message for each of many receivers.
    pub fn is_wide(&self) -> bool {
        self.batches_per_flush > 1
    }

    /// For a wide edge, the most records that should be under way on it.
    pub fn backlog_limit(&self) -> Option<usize> {
        let steps = BACKLOG_STEPS + 2 * self.senders.min(*CORES);
        self.is_wide().then(|| self.batch_size.saturating_mul(self.batches_per_flush * steps))
    }

    /// When a sender's batch is full.
    pub fn batch_limit<B: Batch>(&self) -> BatchLimit {
        BatchLimit::of::<B>(self.batch_size).times(self.batches_per_block)
    }

    /// When the packet for one target is full, if records are routed one by one.
    pub fn packet_limit<B: Batch>(&self) -> BatchLimit {
        let targets = self.targets(0).len();
        let batches = if targets > RECEIVERS_PER_BATCH { BUFFERED_BATCHES_FOR_MANY } else { BUFFERED_BATCHES };
        self.batch_limit::<B>().times(self.batches_per_flush).shared_by(targets.div_ceil(batches))
    }

    /// The receivers that `sender` has a channel to.
    pub fn targets(&self, sender: usize) -> Range<usize> {
        let (senders, receivers) = (self.senders, self.receivers);
        match self.partitioner {
            Partitioner::Forward => sender..sender + 1,
            Partitioner::Rescale if senders <= receivers => {
                (sender * receivers).div_ceil(senders)..((sender + 1) * receivers).div_ceil(senders)
            }
            Partitioner::Rescale => {
                let target = ((sender + 1) * receivers - 1) / senders;
                target..target + 1
            }
            _ => 0..receivers,
        }
    }
}

/// A chain as it runs.
#[derive(Clone, Copy)]
pub(crate) struct ExecutionChain {
    /// Its first node.
    pub head: usize,
    pub parallelism: usize,
    /// The worker of subtask 0. Further subtasks have the workers after it.
    pub first_worker: usize,
    /// A worker that cannot send runs only tasks of a higher level, which is what keeps it from deadlock. Chains joined
    /// by direct edges share a level.
    pub level: usize,
    pub is_source: bool,
    /// Whether it is a source, or gets a source's batches by direct edges alone.
    is_beside_source: bool,
    /// Whether it works on numbered blocks.
    pub in_blocks: bool,
    /// Whether its watermark moves between its blocks too: by another input, or by the wall clock.
    moves_between_blocks: bool,
    pub tracks_splits: bool,
    /// Whether results wait in it for the watermark of its whole input, as in a window.
    pub awaits_watermarks: bool,
}

impl ExecutionChain {
    /// How an edge works that puts this chain's blocks in order.
    fn merging(&self) -> Delivery {
        if self.moves_between_blocks { Delivery::Ordered } else { Delivery::Merged }
    }

    /// The subtask that `worker` runs, if any.
    pub fn subtask_on(&self, worker: usize) -> Option<usize> {
        worker.checked_sub(self.first_worker).filter(|&subtask| subtask < self.parallelism)
    }
}

/// What the planner needs to know that only shows once the job's code runs.
#[derive(Default)]
pub(crate) struct PlannerInputs {
    /// The sources that read in blocks whose order is to be kept.
    pub ordered_sources: Vec<usize>,
    /// The sources that read in blocks which several processes share.
    pub shared_sources: Vec<usize>,
    /// Each `map_async` chain, with its limit of futures.
    pub async_limits: Vec<(usize, usize)>,
}

pub(crate) struct ExecutionGraph {
    /// The plan's chains, then the relays.
    pub chains: Vec<ExecutionChain>,
    /// The plan's edges, then those that leave relays.
    pub edges: Vec<ExecutionEdge>,
    /// For each edge, for each sender.
    pub origins: Vec<Vec<Origins>>,
    /// See [`PlannerInputs::shared_sources`].
    pub shared_sources: Vec<usize>,
}

impl ExecutionGraph {
    pub fn new(plan: &Plan, config: &Config, member: Member, planner_inputs: &PlannerInputs) -> Self {
        let (spec, ranks) = (plan.spec(), plan.ranks());
        let chains = spec.chains.iter().enumerate().map(|(index, chain)| ExecutionChain {
            head: chain.head,
            parallelism: plan.parallelism(chain.head),
            first_worker: 0,
            // Sources come first, so that a source which waits lets the readers of all other sources run. Odd levels are
            // for relays, and 0 is that of a worker which waits for nothing.
            level: 2 * if plan.is_source(index) { index } else { spec.chains.len() + ranks[index] } + 2,
            is_source: plan.is_source(index),
            is_beside_source: plan.is_source(index),
            in_blocks: planner_inputs.ordered_sources.contains(&index) && plan.parallelism(chain.head) > 1,
            moves_between_blocks: false,
            tracks_splits: plan.tracks_splits(index),
            awaits_watermarks: false,
        });
        let edges = spec.edges.iter().enumerate().map(|(index, edge)| {
            let (senders, receivers) = (plan.chain_parallelism(edge.from), plan.chain_parallelism(edge.to));
            ExecutionEdge {
                index,
                from: edge.from,
                to: edge.to,
                side: edge.side,
                partitioner: plan.partitioner_of(edge).resolve(senders, receivers),
                is_keyed: matches!(plan.partitioner_of(edge), Partitioner::Hash | Partitioner::Keyed),
                senders,
                receivers,
                clock: edge.clock,
                batch_size: config.batch_size,
                batches_per_flush: 1,
                batches_per_block: 1,
                queue_size: config.queue_size,
                delivery: Delivery::Queued,
                is_sequenced: false,
                carries_splits: plan.carries_splits(index),
                first_reader: 0,
                joins_readers: false,
                reports_batches: false,
                relayed_by: None,
                in_loop: edge.in_loop,
                fills_table: edge.fills_table,
            }
        });
        let mut graph = Self {
            chains: chains.collect(),
            edges: edges.collect(),
            origins: Vec::new(),
            shared_sources: planner_inputs.shared_sources.clone(),
        };
        for edge in graph.edges.iter().filter(|edge| edge.is_keyed || edge.receivers == 1) {
            graph.chains[edge.to].awaits_watermarks = spec.chains[edge.to].makes_new_records;
        }
        let shows_order = graph.shows_order(plan);
        // The head of a loop may put off reading, and its tail runs beside the head. So both have plain queues.
        let is_loop_end = |chain: &usize| plan.loops().any(|ends| [ends.head, ends.tail].contains(chain));
        for index in (0..spec.edges.len()).filter(|&index| !is_loop_end(&spec.edges[index].to)) {
            graph.choose_delivery(plan, index, shows_order[index] && !spec.edges[index].in_loop);
        }
        graph.trace_watermarks(plan);
        graph.trace_paths(plan);
        graph.fit_wide_edges();
        planner_inputs.async_limits.iter().for_each(|&(chain, limit)| graph.shorten_queues(plan, chain, limit));
        graph.spread_serial_chains(plan, member);
        graph
    }

    /// For each edge, whether a result could show the order of its records.
    fn shows_order(&self, plan: &Plan) -> Vec<bool> {
        let spec = plan.spec();
        let mut shows = vec![OrderShows::Never; spec.edges.len()];
        // Edges are in the order of the chains that they enter.
        for (index, edge) in spec.edges.iter().enumerate().rev() {
            let (chain, is_only_edge, in_loop) = (edge.to, is_only_edge(plan, index), is_in_loop(plan, edge.to));
            // Records leave a loop in no order.
            let onward =
                spec.edges.iter().zip(&shows).filter(|(out, _)| out.from == chain && (out.in_loop || !in_loop));
            let later = onward.map(|(_, &shows)| shows).max().unwrap_or(OrderShows::Never);
            let here = spec.chains[chain].order_shows;
            shows[index] = match plan.partitioner_of(edge) {
                _ if here == OrderShows::Never || plan.loops().any(|ends| ends.head == chain) => OrderShows::Never,
                Partitioner::Hash => here,
                // Of two rules, the later must count.
                Partitioner::Broadcast if !is_only_edge => here,
                Partitioner::Default if plan.gathers_if_ordered(chain) => here,
                Partitioner::Default | Partitioner::Forward if self.chains[chain].parallelism == 1 => here,
                // After a merge, each subtask has a watermark of its own whatever the order.
                Partitioner::Default | Partitioner::Forward if is_only_edge || later == OrderShows::Always => later,
                _ => OrderShows::Never,
            };
        }
        shows.into_iter().map(|shows| shows != OrderShows::Never).collect()
    }

    /// Decides how an edge works. The edges before it have been decided.
    fn choose_delivery(&mut self, plan: &Plan, index: usize, shows_order: bool) {
        let (edge, written) = (self.edges[index], plan.partitioner_of(&plan.spec().edges[index]));
        let (sender, receiver_spec) = (self.chains[edge.from], &plan.spec().chains[edge.to]);
        let is_local = edge.partitioner == Partitioner::Forward || (edge.senders, edge.receivers) == (1, 1);
        let has_blocks = sender.in_blocks && shows_order;
        let has_order = has_blocks || (shows_order && edge.senders == 1);
        let merged_if_in_blocks = if has_blocks { sender.merging() } else { Delivery::Queued };
        // Whether the receivers get shares of an order that they are to keep.
        let shares_order =
            has_order && edge.receivers > 1 && matches!(written, Partitioner::Default | Partitioner::Forward);
        let in_loop = is_in_loop(plan, edge.to);
        if shares_order && written == Partitioner::Default && (in_loop || plan.gathers_if_ordered(edge.to)) {
            self.edges[index] =
                ExecutionEdge { partitioner: Partitioner::Global, delivery: merged_if_in_blocks, ..edge };
            return;
        }

        let receiver = &mut self.chains[edge.to];
        // A `map_async` gets its blocks from a relay even by `#[forward]`. While it waited with a later block, it could
        // otherwise keep its worker from ending an earlier block at a lower level.
        let stays_local = is_local && !receiver_spec.is_async;
        self.edges[index].delivery = if stays_local && is_only_edge(plan, index) {
            receiver.level = sender.level;
            receiver.is_beside_source =
                sender.is_beside_source && matches!(written, Partitioner::Default | Partitioner::Forward);
            receiver.in_blocks = has_blocks;
            receiver.moves_between_blocks =
                sender.moves_between_blocks || (receiver_spec.follows_wall_clock && !receiver.is_beside_source);
            if has_blocks { Delivery::DirectInBlocks } else { Delivery::Direct }
        } else if in_loop && shares_order {
            Delivery::Queued
        } else if shares_order {
            let is_merge = !is_only_edge(plan, index);
            (receiver.in_blocks, receiver.moves_between_blocks) = (true, is_merge || receiver_spec.follows_wall_clock);
            self.edges[index].is_sequenced = is_merge;
            match (has_blocks, stays_local) {
                (true, true) => Delivery::QueuedInBlocks,
                (true, false) => self.add_relay(index),
                (false, _) => Delivery::DealtAsBlocks,
            }
        } else {
            merged_if_in_blocks
        };
    }

    /// Leads an edge into a new relay, and adds an edge from there to its receivers. Gives the first edge's delivery.
    fn add_relay(&mut self, index: usize) -> Delivery {
        let (edge, relay, onward) = (self.edges[index], self.chains.len(), self.edges.len());
        let receiver = self.chains[edge.to];
        self.chains.push(ExecutionChain {
            parallelism: 1,
            level: receiver.level - 1,
            in_blocks: false,
            moves_between_blocks: false,
            tracks_splits: edge.carries_splits,
            awaits_watermarks: false,
            ..receiver
        });
        let edge = ExecutionEdge { partitioner: Partitioner::Rebalance, is_keyed: false, ..edge };
        let (clock, delivery) = (edge.clock.map(|_| 0), Delivery::DealtAsBlocks);
        self.edges.push(ExecutionEdge { index: onward, from: relay, senders: 1, clock, delivery, ..edge });
        let (side, relayed_by) = (Side::Left, Some(onward));
        self.edges[index] = ExecutionEdge { to: relay, receivers: 1, side, is_sequenced: false, relayed_by, ..edge };
        self.chains[edge.from].merging()
    }

    fn trace_watermarks(&mut self, plan: &Plan) {
        self.origins = origins::trace(&self.edges);
        for (edge, senders) in self.edges.iter_mut().zip(&self.origins) {
            let mut own = senders.iter().flat_map(Origins::iter).filter(|origin| origin.subtask.is_some());
            if edge.delivery.is_merged() && own.any(|it| plan.spec().chains[it.chain].wall_clocks.contains(&it.clock)) {
                edge.delivery = Delivery::MergedByWallClock;
            }
        }
    }

    /// An edge that shares a batch out among many receivers would send tiny messages. So its senders gather several
    /// batches' worth before they send, and the blocks that lead to it are as large.
    fn fit_wide_edges(&mut self) {
        for edge in &mut self.edges {
            use Partitioner::{Broadcast, Feedback, Forward, Rebalance, Rescale};
            if !matches!(edge.partitioner, Forward | Rebalance | Rescale | Broadcast | Feedback) {
                edge.batches_per_flush = (edge.receivers / RECEIVERS_PER_BATCH).clamp(1, MAX_BATCHES_PER_FLUSH);
            }
        }
        for index in 0..self.edges.len() {
            let ExecutionEdge { from, to, delivery, is_sequenced, .. } = self.edges[index];
            if is_sequenced
                || delivery == Delivery::DealtAsBlocks
                || (delivery == Delivery::DirectInBlocks && self.chains[from].is_source)
            {
                self.edges[index].batches_per_block = self.batches_per_block(to);
            }
        }
    }

    /// The most batches' worth that an edge gathers which gets the blocks of `chain`.
    fn batches_per_block(&self, chain: usize) -> usize {
        let onward = self.edges_after(chain).into_iter().map(|index| &self.edges[index]);
        let sizes =
            onward.map(|edge| if edge.is_sequenced { self.batches_per_block(edge.to) } else { edge.batches_per_flush });
        sizes.max().unwrap_or(1)
    }

    /// Keeps few records under way before the `map_async` of `chain`, back to the sources or to the nearest window.
    fn shorten_queues(&mut self, plan: &Plan, chain: usize, limit: usize) {
        let mut receivers = vec![chain];
        let mut is_limited = vec![false; self.edges.len()];
        while let Some(receiver) = receivers.pop() {
            for edge in self.edges.iter_mut().filter(|edge| edge.to == receiver) {
                if std::mem::replace(&mut is_limited[edge.index], true) {
                    continue;
                }
                (edge.batches_per_flush, edge.batches_per_block) = (1, 1);
                edge.batch_size = edge.batch_size.min(limit.saturating_mul(BATCH_PER_FUTURE).max(DEALT_ASYNC_BATCH));
                if receiver == chain && edge.receivers > 1 && edge.partitioner != Partitioner::Forward {
                    edge.batch_size = edge.batch_size.min(DEALT_ASYNC_BATCH);
                } else {
                    edge.queue_size = edge.queue_size.min(QUEUE_BEFORE_ASYNC);
                }
                if plan.spec().chains.get(edge.from).is_none_or(|sender| !sender.makes_new_records) {
                    receivers.push(edge.from);
                }
            }
        }
    }

    /// Gives the chains of parallelism 1 to the workers of process 0 in turn. Chains joined by direct edges stay
    /// together, and so do the two ends of a loop.
    fn spread_serial_chains(&mut self, plan: &Plan, member: Member) {
        let mut workers = (0..plan.slots()).step_by(member.processes).cycle();
        for chain in 0..self.chains.len() {
            let direct = self.edges.iter().find(|edge| edge.to == chain && edge.delivery.is_direct());
            let head = plan.loops().find(|ends| ends.tail == chain).map(|ends| ends.head);
            self.chains[chain].first_worker = match direct.map(|edge| edge.from).or(head) {
                Some(partner) => self.chains[partner].first_worker,
                None if self.chains[chain].parallelism == 1 => workers.next().unwrap_or(0),
                None => 0,
            };
        }
    }

    /// The edges that leave `chain`, or a chain that it feeds by direct edges alone.
    pub fn edges_after(&self, chain: usize) -> Vec<usize> {
        let own = self.edges.iter().filter(|edge| edge.from == chain);
        own.flat_map(|edge| if edge.delivery.is_direct() { self.edges_after(edge.to) } else { vec![edge.index] })
            .collect()
    }

    /// The chain of the plan that the time of `chain` counts for: its own, or for a relay the one that feeds it.
    pub fn accounted_to(&self, chain: usize) -> usize {
        self.edges.iter().find(|edge| edge.to == chain && edge.relayed_by.is_some()).map_or(chain, |edge| edge.from)
    }
}

/// Whether no other edge leads into the chain that this one does.
fn is_only_edge(plan: &Plan, index: usize) -> bool {
    let edges = plan.spec().edges;
    edges.iter().filter(|edge| edge.to == edges[index].to).count() == 1
}

/// Whether a chain gets records that go round a loop.
fn is_in_loop(plan: &Plan, chain: usize) -> bool {
    plan.spec().edges.iter().any(|edge| edge.to == chain && edge.in_loop)
}
