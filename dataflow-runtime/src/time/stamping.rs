//! The stages that make a stream timed, and keep its watermark.

use std::collections::BTreeMap;

use super::splits::Split;
use super::{Span, StreamClock, resting_watermark};
use crate::Cause;
use crate::checkpoint::{Encoder, Loading, Saved};
use crate::exec::TaskContext;

/// How often `wall_time` moves the watermark while no records come, in milliseconds.
const WALL_TICK: i64 = 25;

/// One subtask of `event_time`. Right after a source it keeps a watermark for each split, and gives the lowest.
#[derive(Clone)]
pub struct EventTime {
    /// How far the watermark trails the latest time.
    lag: i64,
    idle_after: Option<i64>,
    /// For each split by number, the latest time so far.
    latest: Vec<i64>,
    /// During a step: the latest time of the split being read, and the lowest watermark of the others.
    current: i64,
    ceiling: i64,
    /// Away from a source there are no splits, and this is the wall time of the latest record.
    heard: Option<i64>,
    /// How many records the chain had received by then.
    received: u64,
    /// The latest times that an earlier run saved, by the names of their splits, and how many splits have had theirs.
    resumed: BTreeMap<Option<String>, i64>,
    greeted: usize,
}

impl EventTime {
    /// Checks the settings.
    pub fn new(max_delay: Span, idle_after: Option<Span>) -> Result<Self, String> {
        Ok(Self {
            lag: max_delay.not_negative("the delay")?.saturating_add(1),
            idle_after: idle_after.map(|span| span.positive("`idle_after`")).transpose()?,
            latest: Vec::new(),
            current: i64::MIN,
            ceiling: i64::MAX,
            heard: None,
            received: 0,
            resumed: BTreeMap::new(),
            greeted: 0,
        })
    }

    /// Before the records of a step.
    pub fn begin(&mut self, context: &TaskContext) {
        let Some(splits) = context.splits.as_ref().map(|splits| splits.borrow()) else { return };
        self.latest.resize(splits.found.unwrap_or(0).max(splits.current + 1), i64::MIN);
        for (&number, split) in splits.live.range(self.greeted..) {
            let resumed = self.resumed.get(&split.name.as_deref().map(str::to_owned));
            (self.latest[number], self.greeted) = (resumed.copied().unwrap_or(i64::MIN), number + 1);
        }
        self.current = self.latest[splits.current];
        let others = splits.live.iter().filter(|&(&number, split)| number != splits.current && !self.is_idle(split));
        self.ceiling = others.map(|(&number, split)| self.watermark(number, split)).fold(i64::MAX, i64::min);
    }

    /// After a record has been passed on.
    #[inline]
    pub fn observe(&mut self, time: i64, clock: &StreamClock) {
        if time > self.current {
            self.current = time;
            clock.raise(time.saturating_sub(self.lag).min(self.ceiling));
        }
    }

    /// After the records of a step.
    pub fn finish(&mut self, clock: &StreamClock, context: &TaskContext) {
        let Some(mut splits) = context.splits.as_ref().map(|splits| splits.borrow_mut()) else {
            clock.raise(self.current.saturating_sub(self.lag));
            return self.listen(clock, context);
        };
        self.latest[splits.current] = self.current;
        let mut lowest = None;
        for (&number, split) in &mut splits.live {
            split.watermark = self.watermark(number, split);
            if !self.is_idle(split) {
                lowest = Some(split.watermark.min(lowest.unwrap_or(i64::MAX)));
                let idle_at = split.silence.zip(self.idle_after).map(|((since, _), span)| since.saturating_add(span));
                idle_at.into_iter().for_each(|time| context.wake_at(time));
            }
        }
        let holding = splits.live.values().filter(|split| !self.is_idle(split));
        context.show_holder(|| holding.min_by_key(|split| split.watermark)?.name.clone());
        // A reader with no split at all has nothing to wait for, and one whose last split has ended is about to end.
        let has_ended =
            splits.live.is_empty() && splits.found != Some(0) && !splits.expects_more && self.idle_after.is_none();
        clock.set_idle(lowest.is_none() && splits.found.is_some() && !has_ended);
        let resting = || {
            let of_records = self.latest.iter().map(|latest| latest.saturating_sub(self.lag));
            resting_watermark(splits.live.values().map(|split| split.watermark), of_records)
        };
        lowest.or_else(|| clock.is_idle().then(resting)).into_iter().for_each(|watermark| clock.raise(watermark));
    }

    /// Idleness where there is no source to ask: a step that was due, and brought no record.
    fn listen(&mut self, clock: &StreamClock, context: &TaskContext) {
        let Some(span) = self.idle_after else { return };
        let now = context.now();
        let has_records = std::mem::replace(&mut self.received, context.received()) != self.received;
        let idle_at = self.heard.insert(self.heard.filter(|_| !has_records).unwrap_or(now)).saturating_add(span);
        clock.set_idle(now >= idle_at);
        if now < idle_at {
            context.wake_at(idle_at);
        }
    }

    fn watermark(&self, number: usize, split: &Split) -> i64 {
        self.latest[number].saturating_sub(self.lag).max(split.declared)
    }

    fn is_idle(&self, split: &Split) -> bool {
        split.silence.zip(self.idle_after).is_some_and(|((since, latest), span)| latest.saturating_sub(since) >= span)
    }
}

impl Saved for EventTime {
    fn save(&mut self, out: &mut Encoder, context: &TaskContext) -> Result<(), Cause> {
        let Some(splits) = context.splits.as_ref().map(|splits| splits.borrow()) else {
            return out.put(&(None::<&str>, self.current));
        };
        // Until it knows its splits, any may be its own.
        if self.greeted == 0 && splits.found != Some(0) {
            return self.resumed.iter().try_for_each(|entry| out.put(&entry));
        }
        splits.live.range(..self.greeted).try_for_each(|(&number, split)| {
            let declared = Some(split.declared).filter(|&declared| declared > i64::MIN);
            let latest =
                declared.map_or(i64::MIN, |declared| declared.saturating_add(self.lag)).max(self.latest[number]);
            out.put(&(split.name.as_deref(), latest))
        })
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        for entry in part.values() {
            let (name, latest): (Option<String>, i64) = entry?;
            let is_named = name.is_some();
            let known = self.resumed.entry(name).or_insert(latest);
            if is_named {
                // Only the split's reader has moved on. Any other subtask saved what it had resumed with.
                *known = latest.max(*known);
            } else {
                // The records of subtasks without a name for their split may now go to any, so all start from the lowest.
                *known = latest.min(*known);
                self.current = *known;
            }
        }
        Ok(())
    }
}

/// One subtask of `wall_time`.
#[derive(Default)]
pub struct WallTime {
    now: i64,
}

impl WallTime {
    /// Before the records of a step, which all get the same time. It never goes back, though the clock may.
    pub fn begin(&mut self, clock: &StreamClock, context: &TaskContext) {
        self.now = self.now.max(context.now());
        clock.raise(self.now - 1);
        let is_test = context.subtask.job.options.clock.is_some();
        context.wake_at(self.now.saturating_add(if is_test { 1 } else { WALL_TICK }));
    }

    /// The timestamp of this step's records.
    #[inline]
    pub fn time(&self) -> i64 {
        self.now
    }
}

impl Saved for WallTime {
    fn save(&mut self, out: &mut Encoder, _: &TaskContext) -> Result<(), Cause> {
        out.put(&self.now)
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.values().try_for_each(|now| now.map(|now| self.now = self.now.max(now)))
    }
}
