//! The receiving end of all the edges into one task: which message is next, and what the messages add up to. The cost of
//! a message does not grow with the number of channels.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use dataflow_core::Ending;
use dataflow_core::batch::Stamps;
use dataflow_core::error::Halt;
use dataflow_core::splits::SplitUpdate;
use dataflow_core::time::Idleness;

use super::channels::{Channels, Envelope, Exchanges, Mailbox};
use super::input_splits::InputSplits;
use super::input_watermark::InputWatermark;
use super::message::{Block, Header, Probe, Provenance, Signal};
use super::sequencer::{Route, Tickets};
use crate::context::{TaskContext, TaskState};
use crate::job::Barrier;
use crate::plan::{Delivery, ExecutionGraph, Side};

pub(crate) struct Inbox<'g> {
    mailbox: &'g Mailbox,
    channels: Vec<InputChannel<'g>>,
    edges: Vec<InputEdge<'g>>,
    /// The channels whose first message may be read. They take turns, so that none starves.
    ready: VecDeque<usize>,
    /// If any edge is sequenced, the order in which its records are read.
    tickets: Option<Tickets<'g>>,

    /// The times of the latest message's records, and the task's watermarks between them.
    pub stamps: Stamps,
    watermark: Option<InputWatermark<'g>>,
    splits: Option<InputSplits<'g>>,

    /// The latest barrier that has come through every open channel, and how many of those have brought no later one.
    barrier: Barrier,
    behind_barrier: usize,
    open_channels: usize,
    is_stopped: bool,
    /// How many channels of each side have yet to catch up, and how many have yet to end their blocks.
    catching_up: [usize; 2],
    in_blocks: usize,
    has_passed_caught_up: bool,
    has_passed_blocks_ended: bool,
    /// In a loop, the probes that have begun to arrive and have not been passed on.
    probes: VecDeque<Probe>,
    /// In a loop, whether records from outside it are left in their channels for now.
    pub holds_outside: bool,
}

struct InputEdge<'g> {
    sending: &'g Channels,
    first_sender: usize,
    /// Its places in [`Inbox::channels`].
    channels: Range<usize>,
    /// How many of those have yet to finish.
    unfinished: usize,
    /// If it orders blocks: the block to read, and the channels whose first message is of a later block, by its number.
    next_block: Option<u64>,
    later_blocks: BTreeMap<u64, usize>,
    /// The channels whose first message has what an `end` arm emitted, which comes after the blocks of all subtasks.
    after_blocks: Vec<usize>,
}

/// The place in [`Inbox::channels`] of the channel from `sender` on `edge`.
fn channel_of(edges: &[InputEdge<'_>], edge: usize, sender: usize) -> usize {
    let input = edges.iter().find(|input| input.sending.edge.index == edge).expect("only its own edges lead to a task");
    input.channels.start + sender - input.first_sender
}

struct InputChannel<'g> {
    edge: &'g Channels,
    /// The place of that edge in [`Inbox::edges`].
    input: usize,
    sender: usize,
    /// Its number in [`InputSplits`].
    split_input: usize,
    /// The messages that have been taken from the mailbox and not read. They still count as in flight.
    queue: VecDeque<Envelope>,
    barrier: Barrier,
    is_caught_up: bool,
    blocks_ended: bool,
    /// How many of [`Inbox::probes`] it has brought.
    probes: usize,
    is_open: bool,
}

impl InputChannel<'_> {
    /// Whether its first message may be read only with a ticket.
    fn needs_ticket(&self) -> bool {
        self.edge.edge.is_sequenced && self.queue.front().is_some_and(|first| first.header.has_records)
    }

    /// Takes its first message without the signal, which stays as a message of its own.
    fn take_before_signal(&mut self) -> Envelope {
        let first = &mut self.queue[0];
        let header = Header { has_records: false, block: None, splits: SplitUpdate::default(), ..first.header };
        let mut taken = std::mem::replace(first, Envelope { header, frame: None, ..*first });
        taken.header.signal = None;
        taken
    }
}

/// What a message brought, besides [`Inbox::stamps`].
pub(crate) struct Received {
    /// How many records were loaded.
    pub len: usize,
    /// Its block, unless this task puts blocks back in order, after which their numbers mean nothing.
    pub block: Option<Block>,
    pub splits: SplitUpdate,
    /// The task's watermark, if that goes back before these records.
    pub watermark_goes_back: Option<i64>,
    /// Set if the task's watermark is idle after them.
    pub idle: Option<Idleness>,
    pub has_signal: bool,
}

/// Fetches the packet of a message, puts its times in the stamps, and says how many records it has.
pub(crate) type Load<'l> = &'l mut dyn FnMut(Provenance, &mut Stamps) -> Result<usize, Halt>;

impl<'g> Inbox<'g> {
    pub fn new(graph: &'g ExecutionGraph, exchanges: &'g Exchanges, task: &TaskState) -> Self {
        let index = task.subtask.index();
        let inputs = || exchanges.edges.iter().filter(|channels| channels.edge.to == task.chain);
        let (mut channels, mut edges, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        let (mut splits, mut catching_up) = (InputSplits::default(), [0; 2]);
        for input in inputs() {
            let (edge, senders) = (&input.edge, input.senders_to(index));
            edges.push(InputEdge {
                sending: input,
                first_sender: senders.start,
                channels: channels.len()..channels.len() + senders.len(),
                unfinished: senders.len(),
                next_block: edge.delivery.orders_blocks().then_some(0),
                later_blocks: BTreeMap::new(),
                after_blocks: Vec::new(),
            });
            catching_up[edge.side as usize] += senders.len();
            for (sender, split_input) in senders.clone().zip(splits.add_edge(edge, senders)) {
                origins.push(edge.clock.map(|_| &graph.origins[edge.index][sender]));
                channels.push(InputChannel {
                    edge: input,
                    input: edges.len() - 1,
                    sender,
                    split_input,
                    queue: VecDeque::new(),
                    barrier: Barrier::default(),
                    is_caught_up: false,
                    blocks_ended: false,
                    probes: 0,
                    is_open: true,
                });
            }
        }
        let mut splits = graph.chains[task.chain].tracks_splits.then_some(splits);
        if let Some(splits) = &mut splits {
            splits.list_results();
        }
        let sequences = edges.iter().filter(|input| input.sending.edge.delivery == Delivery::Merged);
        let sequences = sequences.map(|input| input.channels.clone());
        let is_keyed = inputs().any(|input| input.edge.is_keyed);
        let watermark = InputWatermark::new(origins, sequences, is_keyed, graph.chains[task.chain].awaits_watermarks);
        Self {
            mailbox: &exchanges.mailboxes[task.chain][index],
            edges,
            ready: VecDeque::new(),
            tickets: exchanges.sequencers[task.chain].as_deref().map(|sequencer| Tickets::new(sequencer, index)),
            stamps: Stamps::default(),
            watermark,
            splits,
            barrier: Barrier::default(),
            behind_barrier: channels.len(),
            open_channels: channels.len(),
            is_stopped: false,
            catching_up,
            in_blocks: channels.len(),
            has_passed_caught_up: false,
            has_passed_blocks_ended: false,
            probes: VecDeque::new(),
            holds_outside: false,
            channels,
        }
    }

    /// How many channels it has.
    pub fn len(&self) -> usize {
        self.channels.len()
    }

    /// Reads the next message that may be read, if there is one.
    pub fn receive(&mut self, task: &TaskContext<'_>, load: Load<'_>) -> Result<Option<Received>, Halt> {
        self.stamps.clear();
        self.sort_mail();
        if let Some(splits) = self.take_split_events(task) {
            return Ok(Some(Received { splits, ..self.without_records(false) }));
        }
        // The closing ticket may let the task end. In a pause, its `end` arms would send records while state is saved.
        let is_paused = || self.barrier.checkpoint > task.job.barriers.released();
        if self.tickets.as_mut().is_some_and(|tickets| !is_paused() && tickets.take_closing()) {
            return Ok(Some(self.without_records(true)));
        }
        let early_end = self.early_end();
        if let Some(index) = early_end.filter(|&index| !self.channels[index].queue[0].header.has_records) {
            let barrier = if is_paused() { None } else { self.missed_barrier(index, task) };
            return Ok(barrier.map(|barrier| {
                self.note_signal(index, Signal::Barrier(barrier));
                self.without_records(true)
            }));
        }
        let Some(index) = self.take_ready() else { return Ok(None) };
        let ticketed = self.tickets.as_mut().filter(|_| self.channels[index].needs_ticket()).map(Tickets::spend);
        let InputChannel { edge: channels, input, sender, split_input, .. } = self.channels[index];
        let Envelope { edge, mut header, frame, .. } = if early_end.is_some() {
            self.channels[index].take_before_signal()
        } else {
            channels.make_room(sender, task);
            self.channels[index].queue.pop_front().expect("a ready channel has a message")
        };

        let (side, mut len) = (channels.edge.side, 0);
        if header.has_records {
            let (channel, sender_worker) =
                (channels.between(sender, task.subtask.index()), channels.sender_worker(sender));
            len = load(Provenance { edge, side, channel, sender_worker, frame }, &mut self.stamps)?;
            task.counters.add(side as usize, len as u64);
        }
        if let Some(signal) = header.signal {
            self.note_signal(index, signal);
        }
        if header.block.is_some_and(|block| block.ends) {
            self.end_block(input, task);
        }
        self.schedule(index);

        let InputEdge { next_block, unfinished, .. } = self.edges[input];
        let completes = self.ending() == Some(Ending::Finished);
        let (mut watermark_goes_back, mut splits) = (None, SplitUpdate::default());
        if let Some(watermark) = &mut self.watermark {
            if !watermark.is_timed(index) {
                // The records of a broadcast input without time are stamped so that what comes of them is not late.
                self.stamps.times.resize(len, task.clock(0).present());
            }
            watermark_goes_back = watermark.note(index, &header, len, &mut self.stamps, completes);
        }
        if let Some(own) = &mut self.splits {
            splits.current = own.note(split_input, &mut header, next_block.unwrap_or(0));
            // The end of the whole input says enough. Before that, a task with no live split would pass for idle.
            let is_whole_input = !channels.edge.delivery.is_merged() || unfinished == 0;
            if header.signal == Some(Signal::End(Ending::Finished)) && is_whole_input && !completes {
                own.finish(split_input);
            }
            if header.signal.is_some() || !own.gathers_events() {
                splits.events = own.take_events();
            }
        }
        let block = if self.tickets.is_some() { ticketed } else { header.block.filter(|_| next_block.is_none()) };
        let idle = self.idleness();
        Ok(Some(Received { len, block, splits, watermark_goes_back, idle, has_signal: header.signal.is_some() }))
    }

    fn without_records(&self, has_signal: bool) -> Received {
        let (splits, idle) = (SplitUpdate::default(), self.idleness());
        Received { len: 0, block: None, splits, watermark_goes_back: None, idle, has_signal }
    }

    /// The last open channel, if its next message would end the input before the closing ticket has come.
    fn early_end(&self) -> Option<usize> {
        let is_early = self.open_channels == 1 && !self.tickets.as_ref()?.has_taken_closing();
        let ends = |index: &usize| matches!(self.channels[*index].queue[0].header.signal, Some(Signal::End(_)));
        self.ready.front().copied().filter(|_| is_early).filter(ends)
    }

    /// A barrier that has been asked for, and that the sender of a channel can no longer send because it has ended.
    fn missed_barrier(&self, index: usize, task: &TaskState) -> Option<Barrier> {
        let (brought, requested) = (self.channels[index].barrier, task.job.barriers.requested());
        // No barrier is sent for the checkpoint that the run began at.
        let checkpoint = brought.checkpoint.max(task.checkpoint.get());
        requested.is_past(Barrier { checkpoint, ..brought }).then_some(requested)
    }

    /// The channel whose turn it is.
    fn take_ready(&mut self) -> Option<usize> {
        if !self.holds_outside {
            return self.ready.pop_front();
        }
        let may_be_read =
            |channel: &InputChannel<'_>| channel.edge.edge.in_loop || !channel.queue[0].header.has_records;
        self.ready.remove(self.ready.iter().position(|&index| may_be_read(&self.channels[index]))?)
    }

    /// In a loop, the latest checkpoint whose barrier has come through every open channel from outside it. It is
    /// `u64::MAX` once all those channels have closed.
    pub fn checkpoint_from_outside(&self) -> u64 {
        let outside = self.channels.iter().filter(|channel| channel.is_open && !channel.edge.edge.in_loop);
        outside.map(|channel| channel.barrier.checkpoint).fold(u64::MAX, u64::min)
    }

    fn idleness(&self) -> Option<Idleness> {
        self.watermark.as_ref()?.idleness()
    }

    /// The news of splits that has gathered, if it is time to pass that on. A task does not leave a pause for it.
    fn take_split_events(&mut self, task: &TaskContext<'_>) -> Option<SplitUpdate> {
        let splits = self.splits.as_mut()?;
        let is_due = match self.ready.front() {
            Some(&index) => splits.must_precede(&self.channels[index].queue[0].header),
            None => !task.is_paused(),
        };
        let events = is_due.then(|| splits.take_events()).filter(|events| !events.is_empty())?;
        Some(SplitUpdate { current: None, events })
    }

    /// Sorts the mailbox's messages into their channels.
    fn sort_mail(&mut self) {
        while let Ok(envelope) = self.mailbox.receiver.try_recv() {
            let index = channel_of(&self.edges, envelope.edge, envelope.sender);
            self.channels[index].queue.push_back(envelope);
            if self.channels[index].queue.len() == 1 {
                self.schedule(index);
            }
        }
        if let Some(tickets) = &mut self.tickets {
            self.ready.extend(tickets.call(|Route { edge, sender, .. }| {
                Some(channel_of(&self.edges, edge, sender)).filter(|&index| self.channels[index].needs_ticket())
            }));
        }
        for edge in self.edges.iter_mut().filter(|edge| !edge.after_blocks.is_empty()) {
            let is_ready = self.ready.iter().any(|index| edge.channels.contains(index));
            let open = self.channels[edge.channels.clone()].iter().filter(|channel| channel.is_open);
            if !is_ready && !expects_blocks(open.map(|channel| (channel.blocks_ended, channel.barrier))) {
                self.ready.extend(edge.after_blocks.drain(..));
            }
        }
    }

    /// Notes when the first message of a channel may be read, if it has any.
    fn schedule(&mut self, index: usize) {
        let channel = &self.channels[index];
        let Some(Envelope { header, .. }) = channel.queue.front() else { return };
        let edge = &mut self.edges[channel.input];
        match (edge.next_block, header.block) {
            _ if channel.needs_ticket() => {}
            (Some(next), Some(block)) if block.number != next => _ = edge.later_blocks.insert(block.number, index),
            (Some(_), None) if channel.blocks_ended && header.has_records => edge.after_blocks.push(index),
            _ => self.ready.push_back(index),
        }
    }

    fn end_block(&mut self, input: usize, task: &TaskState) {
        let edge = &mut self.edges[input];
        let Some(next) = &mut edge.next_block else { return };
        *next += 1;
        edge.sending.awaited_blocks[task.subtask.index()].store(*next, SeqCst);
        self.ready.extend(edge.later_blocks.remove(next));
    }

    fn note_signal(&mut self, index: usize, signal: Signal) {
        let channel = &mut self.channels[index];
        let was_behind = !channel.barrier.is_past(self.barrier);
        match signal {
            Signal::Barrier(barrier) => channel.barrier = barrier,
            Signal::BlocksEnded => self.in_blocks -= usize::from(!std::mem::replace(&mut channel.blocks_ended, true)),
            Signal::End(ending) => {
                channel.is_open = false;
                self.open_channels -= 1;
                self.edges[channel.input].unfinished -= usize::from(ending == Ending::Finished);
                self.is_stopped |= ending == Ending::Stopped;
            }
            Signal::Probe(probe) => {
                self.probes.resize(self.probes.len().max(channel.probes + 1), probe);
                self.probes[channel.probes].is_busy |= probe.is_busy;
                self.probes[channel.probes].is_open |= probe.is_open;
                channel.probes += 1;
            }
            Signal::CaughtUp => {}
        }
        if matches!(signal, Signal::CaughtUp | Signal::End(_)) && !std::mem::replace(&mut channel.is_caught_up, true) {
            self.catching_up[channel.edge.edge.side as usize] -= 1;
        }
        self.behind_barrier -= usize::from(was_behind && (!channel.is_open || channel.barrier.is_past(self.barrier)));
    }

    /// Takes up the watermark of an earlier run, and puts it in the stamps if it is news.
    pub fn resume_at(&mut self, watermark: i64) -> bool {
        self.stamps.clear();
        self.watermark.as_mut().is_some_and(|own| own.resume_at(watermark, &mut self.stamps))
    }

    /// How the input ended, once all of it has.
    pub fn ending(&self) -> Option<Ending> {
        (self.open_channels == 0).then_some(if self.is_stopped { Ending::Stopped } else { Ending::Finished })
    }

    /// Whether everything that `side`'s sources held at the start has been read.
    pub fn is_caught_up(&self, side: Side) -> bool {
        self.catching_up[side as usize] == 0
    }

    /// The first probe, if no channel holds it up any longer.
    fn take_probe(&mut self) -> Option<Probe> {
        // After a stop, a channel may have closed with records still to go round, so no probe may find the loop empty.
        let mut probe = *self.probes.front().filter(|_| !self.is_stopped)?;
        for channel in self.channels.iter().filter(|channel| channel.is_open && channel.probes == 0) {
            if probe.awaits_end || channel.edge.edge.in_loop || !channel.is_caught_up {
                return None;
            }
            probe.is_open = true;
        }
        self.channels.iter_mut().for_each(|channel| channel.probes = channel.probes.saturating_sub(1));
        self.probes.pop_front();
        Some(probe)
    }

    /// A signal that has now come through every channel, and has not been passed on.
    pub fn take_signal(&mut self) -> Option<Signal> {
        if let Some(ending) = self.ending() {
            return Some(Signal::End(ending));
        }
        if let Some(probe) = self.take_probe() {
            return Some(Signal::Probe(probe));
        }
        if self.behind_barrier == 0 {
            let open = self.channels.iter().filter(|channel| channel.is_open).map(|channel| channel.barrier);
            let shared = open.clone().reduce(Barrier::shared_with)?;
            if shared.is_past(self.barrier) {
                self.behind_barrier = open.filter(|barrier| !barrier.is_past(shared)).count();
                self.barrier = shared;
                return Some(Signal::Barrier(shared));
            }
        }
        let blocks_ended = match &self.tickets {
            Some(tickets) => tickets.has_taken_closing(),
            None => self.in_blocks == 0 && self.edges.iter().all(|edge| edge.next_block.is_none()),
        };
        if blocks_ended && !self.has_passed_blocks_ended {
            self.has_passed_blocks_ended = true;
            return Some(Signal::BlocksEnded);
        }
        let is_news = self.catching_up == [0, 0] && !self.has_passed_caught_up;
        self.has_passed_caught_up |= is_news;
        is_news.then_some(Signal::CaughtUp)
    }
}

/// Whether a channel of a merged edge may still bring a block. A channel that has brought a barrier which another has not
/// is not waited for, so that the barrier can pass. `open` has, for each open channel, whether its blocks have
/// ended and its latest barrier.
pub(super) fn expects_blocks(mut open: impl Iterator<Item = (bool, Barrier)> + Clone) -> bool {
    let shared = open.clone().map(|(_, barrier)| barrier).reduce(Barrier::shared_with);
    shared.is_some_and(|shared| open.any(|(blocks_ended, barrier)| !blocks_ended && !barrier.is_past(shared)))
}
