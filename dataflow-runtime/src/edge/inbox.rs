//! The receiving end of all the edges into one task: which message is next, and what they add up to.

use std::sync::Arc;

use super::packet::Mark;
use super::{Header, Signal, Stamps, Wires};
use crate::Ending;
use crate::exec::{Origins, Turn};
use crate::plan::Side;
use crate::time::{StreamClock, TIME_IS_UP, resting_watermark};

/// Where a message came from.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    /// Its place in the inbox.
    channel: usize,
    pub route: usize,
    pub wire: usize,
    pub sender: usize,
    /// Whether the sender is in another process.
    pub is_far: bool,
    pub side: Side,
}

struct Channel {
    port: Port,
    wires: Arc<Wires>,
    /// A message that was read before its block's turn.
    early: Option<Header>,
    timed: bool,
    watermark: i64,
    origins: Origins,
    idle: bool,
    /// Whether it is idle only because the news that woke another channel has not come through it yet.
    waking: bool,
    barrier: u64,
    checkpoint: u64,
    caught_up: bool,
    blocks_ended: bool,
    ended: Option<Ending>,
}

impl Channel {
    /// Whether its watermark holds back the task's. That of a stopped input does, for ever.
    fn holds_time(&self) -> bool {
        self.timed && (!self.idle || self.waking) && self.ended != Some(Ending::Finished)
    }

    /// Whether something that feeds its watermark is still reading.
    fn is_awake(&self) -> bool {
        self.timed && !self.idle && self.ended.is_none() && self.watermark < TIME_IS_UP
    }
}

pub(crate) struct Inbox {
    channels: Vec<Channel>,
    /// Where to look first, so that no channel starves.
    cursor: usize,
    /// The block to read, if the channels are parts of one sequence.
    next_block: Option<u64>,
    timed: bool,
    /// Whether the watermark is that of the sequence, and not the lowest of the channels'.
    timed_in_order: bool,
    watermark: i64,
    idle: bool,
    barrier: u64,
    checkpoint: u64,
    caught_up: bool,
    blocks_ended: bool,
}

impl Inbox {
    pub fn new<'w>(edges: impl Iterator<Item = &'w Arc<Wires>>, origins: &[Vec<Origins>], subtask: usize) -> Self {
        let (mut channels, mut ordered, mut timed, mut timed_in_order) = (Vec::new(), false, false, false);
        for wires in edges {
            let route = &wires.route;
            ordered |= route.ordered;
            timed_in_order |= route.timed_in_order;
            timed |= route.clock.is_some();
            for (sender, origins) in origins[route.index].iter().enumerate() {
                let Some(wire) = wires.between(sender, subtask) else { continue };
                channels.push(Channel {
                    port: Port {
                        channel: channels.len(),
                        route: route.index,
                        wire,
                        sender,
                        is_far: wires.far(wire).is_some(),
                        side: route.side,
                    },
                    wires: Arc::clone(wires),
                    early: None,
                    timed: route.clock.is_some(),
                    watermark: i64::MIN,
                    origins: origins.clone(),
                    idle: false,
                    waking: false,
                    barrier: 0,
                    checkpoint: 0,
                    caught_up: false,
                    blocks_ended: false,
                    ended: None,
                });
            }
        }
        let next_block = ordered.then_some(0);
        Self {
            channels,
            cursor: 0,
            next_block,
            timed,
            timed_in_order,
            watermark: i64::MIN,
            idle: false,
            barrier: 0,
            checkpoint: 0,
            caught_up: false,
            blocks_ended: false,
        }
    }

    pub fn len(&self) -> usize {
        self.channels.len()
    }

    /// Whether it puts blocks back in order, after which their numbers mean nothing.
    pub fn is_ordered(&self) -> bool {
        self.next_block.is_some()
    }

    /// The next message that may be read.
    pub fn next(&mut self, turn: &Turn<'_>) -> Option<(Port, Header)> {
        for index in (self.cursor..self.channels.len()).chain(0..self.cursor) {
            let must_wait = self.channels[index].blocks_ended && self.is_ordered() && self.expects_blocks();
            let channel = &mut self.channels[index];
            if channel.early.is_none() && channel.ended.is_none() {
                channel.early = channel.wires.take(&channel.port, turn);
            }
            let is_next = |header: &mut Header| match (self.next_block, header.block) {
                (Some(next), Some(block)) => block.number == next,
                // What an `end` emits comes after the blocks of all subtasks.
                _ => !(must_wait && header.has_records),
            };
            let Some(header) = channel.early.take_if(is_next) else { continue };
            if let (Some(next), Some(block)) = (&mut self.next_block, header.block) {
                *next += u64::from(block.ends);
            }
            let port = channel.port;
            self.cursor = (index + 1) % self.channels.len();
            return Some((port, header));
        }
        None
    }

    /// Whether a channel may still bring a block. One at a barrier or a checkpoint is not waited for, so that
    /// the signal can pass.
    fn expects_blocks(&self) -> bool {
        let is_at_signal = |channel: &Channel| channel.barrier > self.barrier || channel.checkpoint > self.checkpoint;
        self.channels.iter().any(|channel| !channel.blocks_ended && channel.ended.is_none() && !is_at_signal(channel))
    }

    /// Takes up the watermark of an earlier run, and puts it in `stamps` if it is news.
    pub fn resume_at(&mut self, watermark: i64, stamps: &mut Stamps) -> bool {
        let rises = raise(&mut self.watermark, watermark);
        stamps.marks.extend(rises.then_some(Mark { index: 0, watermark }));
        rises
    }

    /// Takes note of a message with `len` records, and turns the sender's watermarks in `stamps` into the task's own.
    pub fn note(&mut self, port: Port, header: &Header, len: usize, stamps: &mut Stamps, clock: &StreamClock) {
        let channel = &mut self.channels[port.channel];
        let was_awake = channel.is_awake();
        match header.signal {
            Some(Signal::Barrier(number)) => channel.barrier = number,
            Some(Signal::Checkpoint(number)) => channel.checkpoint = number,
            Some(Signal::CaughtUp) => channel.caught_up = true,
            Some(Signal::BlocksEnded) => channel.blocks_ended = true,
            Some(Signal::End(ending)) => channel.ended = Some(ending),
            None => {}
        }
        if !self.timed {
            return;
        }
        if !channel.timed {
            // A broadcast input without time: its records are stamped so that what comes of them is not late.
            stamps.times.resize(len, clock.present());
        }
        let rose_before_idling = header.idle && header.watermark > channel.watermark;
        (channel.watermark, channel.idle) = (header.watermark, header.idle);
        if channel.is_awake() != was_awake {
            self.find_waking();
        }
        let mut timed = self.channels.iter().filter(|channel| channel.timed);
        self.idle = !timed.clone().any(Channel::holds_time) && timed.any(|it| it.ended != Some(Ending::Finished));
        let (ceiling, after) = if self.timed_in_order {
            // One sequence has one watermark, and only its blocks are in their place in it.
            header.block.map_or((i64::MIN, i64::MIN), |_| (i64::MAX, header.watermark))
        } else {
            self.bounds(port)
        };
        stamps.marks.retain_mut(|mark| {
            mark.watermark = mark.watermark.min(ceiling);
            raise(&mut self.watermark, mark.watermark)
        });
        // The sender's last watermark counts even if its end comes in the same message.
        let after = if self.ending() == Some(Ending::Finished) { i64::MAX } else { after };
        // It also counts if the sender goes idle in the same message, unless the same input is still on its way through
        // another channel.
        let feeders = || self.channels.iter().filter(|it| it.origins.covers(&self.channels[port.channel].origins));
        let counts = rose_before_idling && feeders().count() == 1;
        let own = header.watermark.min(ceiling).min(if counts { i64::MAX } else { after });
        for watermark in [own, after] {
            if raise(&mut self.watermark, watermark) {
                stamps.marks.push(Mark { index: len, watermark });
            }
        }
    }

    /// An input that wakes is heard of through one channel first. The others that it feeds must hold the watermark from
    /// then on, or the records on their way through them would be late.
    fn find_waking(&mut self) {
        let awake: Vec<&Channel> = self.channels.iter().filter(|channel| channel.is_awake()).collect();
        let is_waking = |channel: &Channel| channel.idle && awake.iter().any(|it| channel.origins.covers(&it.origins));
        let waking: Vec<bool> = self.channels.iter().map(is_waking).collect();
        self.channels.iter_mut().zip(waking).for_each(|(channel, waking)| channel.waking = waking);
    }

    /// How far the other channels let the watermark rise during a message from `port`, and where it is afterwards.
    fn bounds(&self, port: Port) -> (i64, i64) {
        let lowest = |skipped: Option<usize>| {
            let holding =
                self.channels.iter().filter(|other| other.holds_time() && Some(other.port.channel) != skipped);
            holding.map(|other| other.watermark).min()
        };
        let (others, all) = (lowest(Some(port.channel)), lowest(None));
        // With nothing to hold it, either only an input without time is left, or all wait.
        let resting = || {
            let timed = self.channels.iter().filter(|channel| channel.watermark < TIME_IS_UP);
            let open = timed.clone().filter(|channel| channel.ended != Some(Ending::Finished));
            resting_watermark(open.map(|channel| channel.watermark), timed.map(|channel| channel.watermark))
        };
        let unheld = || if self.idle { resting() } else { TIME_IS_UP };
        (others.unwrap_or(i64::MAX), all.unwrap_or_else(unheld))
    }

    /// Whether every input that has not finished is idle.
    pub fn is_idle(&self) -> bool {
        self.idle
    }

    /// How the input ended, once all of it has.
    pub fn ending(&self) -> Option<Ending> {
        self.channels.iter().try_fold(Ending::Finished, |all, channel| match channel.ended? {
            Ending::Finished => Some(all),
            Ending::Stopped => Some(Ending::Stopped),
        })
    }

    /// Whether everything that `side`'s sources held at the start has been read.
    pub fn is_caught_up(&self, side: Side) -> bool {
        self.channels.iter().all(|channel| channel.port.side != side || channel.caught_up || channel.ended.is_some())
    }

    /// A signal that has now come from every input, and has not been passed on.
    pub fn take_signal(&mut self) -> Option<Signal> {
        if let Some(ending) = self.ending() {
            return Some(Signal::End(ending));
        }
        let open = self.channels.iter().filter(|channel| channel.ended.is_none());
        if raise(&mut self.barrier, open.clone().map(|channel| channel.barrier).min()?) {
            return Some(Signal::Barrier(self.barrier));
        }
        if raise(&mut self.checkpoint, open.map(|channel| channel.checkpoint).min()?) {
            return Some(Signal::Checkpoint(self.checkpoint));
        }
        if !self.blocks_ended && !self.is_ordered() && self.channels.iter().all(|channel| channel.blocks_ended) {
            self.blocks_ended = true;
            return Some(Signal::BlocksEnded);
        }
        let caught_up = !self.caught_up && self.is_caught_up(Side::Left) && self.is_caught_up(Side::Right);
        self.caught_up |= caught_up;
        caught_up.then_some(Signal::CaughtUp)
    }
}

fn raise<T: Copy + Ord>(level: &mut T, to: T) -> bool {
    let rises = to > *level;
    *level = to.max(*level);
    rises
}
