//! A task's watermark, from those of its input channels.
//!
//! It is the lowest watermark of the channels that *hold* it. A channel stops holding it while the channel is idle,
//! and once its input is complete. The channels of a merged edge are parts of one *sequence*. They count as one channel,
//! whose watermark is that of the latest block.

use std::ops::Range;

use dataflow_core::Ending;
use dataflow_core::batch::{Mark, Stamps};
use dataflow_core::time::{Idleness, TIME_IS_UP, resting_watermark};

use super::message::{Header, Signal};
use crate::plan::Origins;

pub(super) struct InputWatermark<'g> {
    /// None for a channel without time, which is a broadcast input.
    channels: Vec<Option<ChannelTime<'g>>>,
    sequences: Vec<Sequence>,
    /// The watermarks of the channels that hold the task's. That of a sequence is in the place of its first channel.
    holding: MinTree,
    /// How many timed channels are not complete, and how many are idle.
    unfinished: usize,
    idle_channels: usize,
    /// Whether the task is keyed. If not, its watermark goes back when that of an input does.
    is_keyed: bool,
    /// See [`ExecutionChain::awaits_watermarks`](crate::plan::ExecutionChain::awaits_watermarks).
    awaits_watermarks: bool,
    watermark: i64,
}

struct Sequence {
    first_channel: usize,
    watermark: i64,
    /// How many of its channels hold the task's watermark.
    holders: usize,
}

impl Sequence {
    /// As [`ChannelTime::hold`].
    fn hold(&self) -> i64 {
        if self.holders > 0 { self.watermark } else { i64::MAX }
    }
}

struct ChannelTime<'g> {
    watermark: i64,
    /// The sequence that it is a part of.
    sequence: Option<usize>,
    origins: &'g Origins,
    idle: Option<Idleness>,
    /// Whether it is idle only because the news that woke another channel has not come through it yet.
    waking: bool,
    ended: Option<Ending>,
}

impl ChannelTime<'_> {
    /// Its watermark if that holds back the task's, and otherwise `i64::MAX`. A stopped input holds it for ever.
    fn hold(&self) -> i64 {
        if (self.idle.is_none() || self.waking) && self.ended != Some(Ending::Finished) {
            self.watermark
        } else {
            i64::MAX
        }
    }

    fn idleness(&self) -> Option<Idleness> {
        self.idle.filter(|_| self.ended != Some(Ending::Finished))
    }

    /// Whether something that feeds its watermark is still reading.
    fn is_awake(&self) -> bool {
        self.idle.is_none() && self.ended.is_none() && self.watermark < TIME_IS_UP
    }
}

impl<'g> InputWatermark<'g> {
    /// `channels` has the origins of each timed channel. `sequences` has the channels of each edge that is one sequence.
    /// None if no channel is timed.
    pub fn new(
        channels: Vec<Option<&'g Origins>>,
        sequences: impl Iterator<Item = Range<usize>>,
        is_keyed: bool,
        awaits_watermarks: bool,
    ) -> Option<Self> {
        let watermark = i64::MIN;
        let time = |origins| ChannelTime { watermark, sequence: None, origins, idle: None, waking: false, ended: None };
        let mut own = Self {
            holding: MinTree::new(channels.len()),
            unfinished: channels.iter().flatten().count(),
            channels: channels.into_iter().map(|origins| origins.map(time)).collect(),
            sequences: Vec::new(),
            idle_channels: 0,
            is_keyed,
            awaits_watermarks,
            watermark,
        };
        for (number, channels) in sequences.enumerate() {
            own.sequences.push(Sequence { first_channel: channels.start, watermark, holders: 0 });
            own.channels[channels].iter_mut().flatten().for_each(|channel| channel.sequence = Some(number));
        }
        (0..own.channels.len()).for_each(|index| own.update_hold(index, i64::MAX));
        (own.unfinished > 0).then_some(own)
    }

    pub fn is_timed(&self, channel: usize) -> bool {
        self.channels[channel].is_some()
    }

    /// Why the task is idle, if it is. For that, every input that is not complete must be.
    pub fn idleness(&self) -> Option<Idleness> {
        if self.unfinished == 0 || self.holding.min() < i64::MAX {
            return None;
        }
        let idle = || self.channels.iter().flatten().filter_map(ChannelTime::idleness);
        let has_timed_out = idle().all(|idle| idle.has_timed_out);
        // Were a later stage to go on without the results that wait here, they would be late.
        let has_results = self.awaits_watermarks && self.watermark > i64::MIN;
        (has_timed_out || !has_results)
            .then(|| Idleness { has_splits: idle().any(|idle| idle.has_splits), has_timed_out })
    }

    /// Takes up the watermark of an earlier run. If that is a rise, it notes so in `stamps` and says so.
    pub fn resume_at(&mut self, watermark: i64, stamps: &mut Stamps) -> bool {
        (0..self.sequences.len()).for_each(|sequence| self.raise_sequence(sequence, watermark));
        self.raise(watermark, 0, stamps)
    }

    fn raise_sequence(&mut self, sequence: usize, watermark: i64) {
        let sequence = &mut self.sequences[sequence];
        sequence.watermark = sequence.watermark.max(watermark);
        self.holding.set(sequence.first_channel, sequence.hold());
    }

    /// Raises the watermark after `len` records, and notes that in `stamps`. Says whether it rose.
    fn raise(&mut self, watermark: i64, len: usize, stamps: &mut Stamps) -> bool {
        let rises = watermark > self.watermark;
        if rises {
            self.watermark = watermark;
            stamps.marks.push(Mark { index: len, watermark });
        }
        rises
    }

    /// Takes note of a message with `len` records, and turns the sender's watermarks in `stamps` into the task's own.
    /// `completes` says that it ends the task's whole input. Gives the watermark if that goes back before the records.
    pub fn note(
        &mut self,
        channel: usize,
        header: &Header,
        len: usize,
        stamps: &mut Stamps,
        completes: bool,
    ) -> Option<i64> {
        let sequence = self.channels[channel].as_ref().and_then(|channel| channel.sequence);
        let place = sequence.map_or(channel, |sequence| self.sequences[sequence].first_channel);
        // No earlier record of a sequence can still be on its way.
        let is_sure = sequence.is_some() || (header.idle.is_some() && self.is_sole_rise(channel, header.watermark));
        let held = self.holding.get(place);
        self.note_channel(channel, header);

        let lowest = match sequence {
            Some(sequence) => self.sequences[sequence].watermark,
            None => stamps.marks.first().map_or(header.watermark, |mark| mark.watermark.min(header.watermark)),
        };
        let goes_back = self.holding.get(place) < held && !self.is_keyed && lowest < self.watermark;
        if goes_back {
            self.watermark = lowest;
        }
        let mut ceiling = self.holding.min_without(place);
        match (sequence, header.block) {
            (Some(sequence), Some(_)) => self.raise_sequence(sequence, header.watermark),
            // Only a block has a place in the sequence.
            (Some(_), None) => ceiling = i64::MIN,
            (None, _) => {}
        }
        stamps.marks.retain_mut(|mark| {
            mark.watermark = mark.watermark.min(ceiling);
            let rises = mark.watermark > self.watermark;
            self.watermark = self.watermark.max(mark.watermark);
            rises
        });
        // The sender's last watermark counts even if it ends or goes idle in the same message.
        let after = if completes { i64::MAX } else { self.lowest() };
        let own = header.watermark.min(ceiling);
        self.raise(if is_sure { own } else { own.min(after) }, len, stamps);
        self.raise(after, len, stamps);
        goes_back.then_some(lowest)
    }

    /// Whether `watermark` is a rise for this channel, and none of its input can be on the way through another.
    fn is_sole_rise(&self, index: usize, watermark: i64) -> bool {
        self.channels[index].as_ref().is_some_and(|channel| {
            let alike = self.channels.iter().flatten().filter(|other| other.origins.covers(channel.origins));
            watermark > channel.watermark && alike.count() == 1
        })
    }

    fn note_channel(&mut self, index: usize, header: &Header) {
        let Some(channel) = &mut self.channels[index] else { return };
        let (was_awake, held) = (channel.is_awake(), channel.hold());
        self.idle_channels =
            self.idle_channels + usize::from(header.idle.is_some()) - usize::from(channel.idle.is_some());
        (channel.watermark, channel.idle) = (header.watermark, header.idle);
        if let Some(Signal::End(ending)) = header.signal {
            channel.ended = Some(ending);
            self.unfinished -= usize::from(ending == Ending::Finished);
        }
        let is_awake = channel.is_awake();
        self.update_hold(index, held);
        if is_awake != was_awake && self.idle_channels > 0 {
            self.find_waking();
        }
    }

    /// Brings `holding` up to date with a channel, whose [`hold`](ChannelTime::hold) was `held`.
    fn update_hold(&mut self, index: usize, held: i64) {
        let Some(channel) = &self.channels[index] else { return };
        let Some(sequence) = channel.sequence else { return self.holding.set(index, channel.hold()) };
        let sequence = &mut self.sequences[sequence];
        sequence.holders = sequence.holders + usize::from(channel.hold() < i64::MAX) - usize::from(held < i64::MAX);
        self.holding.set(sequence.first_channel, sequence.hold());
    }

    /// An input that wakes is heard of through one channel first. The other channels that it feeds must hold the
    /// watermark from then on, or the records on their way through them would be late.
    fn find_waking(&mut self) {
        let mut awake: Vec<&Origins> =
            self.channels.iter().flatten().filter(|it| it.is_awake()).map(|it| it.origins).collect();
        awake.dedup();
        for index in 0..self.channels.len() {
            let Some(channel) = &mut self.channels[index] else { continue };
            let held = channel.hold();
            channel.waking = channel.idle.is_some() && awake.iter().any(|origins| channel.origins.covers(origins));
            self.update_hold(index, held);
        }
    }

    /// The watermark that all channels together allow.
    fn lowest(&self) -> i64 {
        match self.holding.min() {
            // Only an input without time is left.
            i64::MAX if self.unfinished == 0 => TIME_IS_UP,
            i64::MAX => {
                let watermark =
                    |it: &ChannelTime<'_>| it.sequence.map_or(it.watermark, |n| self.sequences[n].watermark);
                let timed = self.channels.iter().flatten().filter(|channel| channel.watermark < TIME_IS_UP);
                let unfinished = timed.clone().filter(|channel| channel.idleness().is_some_and(|idle| idle.has_splits));
                let highest = timed.map(watermark).max().unwrap_or(i64::MIN);
                resting_watermark(unfinished.map(watermark), highest)
            }
            lowest => lowest,
        }
    }
}

/// A list of numbers that knows its minimum, at a cost for each change that grows only with the logarithm of its length.
///
/// The numbers are the second half of the vector. Each item of the first half is the lesser of those at twice its index
/// and the next.
struct MinTree(Vec<i64>);

impl MinTree {
    /// All are `i64::MAX` at first.
    fn new(len: usize) -> Self {
        Self(vec![i64::MAX; 2 * len.next_power_of_two()])
    }

    fn min(&self) -> i64 {
        self.0[1]
    }

    fn get(&self, index: usize) -> i64 {
        self.0[self.0.len() / 2 + index]
    }

    fn set(&mut self, index: usize, value: i64) {
        let mut node = self.0.len() / 2 + index;
        self.0[node] = value;
        while node > 1 {
            self.0[node / 2] = self.0[node].min(self.0[node ^ 1]);
            node /= 2;
        }
    }

    /// The minimum of all the numbers but one.
    fn min_without(&self, index: usize) -> i64 {
        let path = std::iter::successors(Some(self.0.len() / 2 + index), |node| Some(node / 2));
        path.take_while(|&node| node > 1).map(|node| self.0[node ^ 1]).fold(i64::MAX, i64::min)
    }
}
