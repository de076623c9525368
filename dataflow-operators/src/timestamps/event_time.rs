//! `event_time`, which keeps a watermark for each split and gives the lowest. [`dataflow_core::splits`] says how it
//! learns of them.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use dataflow_core::codec::Encoder;
use dataflow_core::splits::{AfterBatch, NewSplit, Progress, SplitBatch, SplitEvent, SplitId, SplitKind, SplitUpdate};
use dataflow_core::time::{Idleness, StreamClock, TIME_IS_UP, resting_watermark, system_time};
use dataflow_core::{Cause, Span};
use dataflow_state::snapshot::ListState;

use super::advance::Advance;
use super::latest::{Judge, LatestTime, Leap, SLACK};
use super::shuffled::Shuffled;

/// The name under which a checkpoint keeps [`Splits::highest`]. No split has an empty name.
const HIGHEST: &str = "";

/// One subtask of `event_time`.
///
/// The fields that each record needs are apart from the rest, so that the chain's loop can keep them in registers.
#[derive(Clone)]
pub struct EventTime {
    step: StepState,
    splits: Box<Splits>,
}

/// What the records of one step, which are all of one split, are compared with.
#[derive(Clone, Copy)]
struct StepState {
    /// A record at or before this time changes nothing.
    latest: i64,
    /// A record after this time must be judged before it moves the watermark.
    plausible: i64,
    /// How far the watermark trails the latest time.
    lag: i64,
    /// The watermark may rise to this: the lowest of the other splits, and what is settled of this one.
    ceiling: i64,
}

/// The stage's `#[idle_after]` and `#[advance_after]`, in milliseconds.
#[derive(Clone, Copy)]
struct Patience {
    idle_after: Option<i64>,
    advance_after: Option<i64>,
}

#[derive(Clone)]
struct Splits {
    patience: Patience,
    judge: Judge,
    live: BTreeMap<SplitId, Split>,
    /// The watermarks of the splits that hold the stage's back, and of those that are idle. During a step the current
    /// split is in neither.
    holding: BTreeSet<(i64, SplitId)>,
    idle: BTreeSet<(i64, SplitId)>,
    /// The batch that the step's records are from.
    current: Option<SplitBatch>,
    /// The splits whose silence no source reports.
    results: Vec<SplitId>,
    /// Whether the first splits have all been announced. Until then the stage knows nothing of its input.
    is_listed: bool,
    /// While it has no split: the wall time since when, and whether that has lasted for `idle_after`.
    empty_since: Option<i64>,
    has_timed_out: bool,
    /// Under `#[advance_after]`, the highest watermark so far, and the silence that moves it on while no split has one.
    highest: i64,
    advance: Advance,
    /// The latest times that an earlier run saved, by the names of their splits.
    resumed: BTreeMap<Option<Arc<str>>, i64>,
    /// The outliers of this step.
    outliers: u64,
    has_warned: bool,
}

#[derive(Clone)]
struct Split {
    kind: SplitKind,
    latest: LatestTime,
    /// Set if its records do not come in their order.
    shuffled: Option<Shuffled>,
    /// The watermark that the source itself has promised, or that the clock has moved it to.
    declared: i64,
    advance: Advance,
    /// The wall time since which the split is known to have given this stage no record.
    quiet_since: Option<i64>,
    is_idle: bool,
}

impl EventTime {
    /// Checks the settings.
    pub fn new(max_delay: Span, idle_after: Option<Span>, advance_after: Option<Span>) -> Result<Self, String> {
        let max_delay = max_delay.not_negative("the delay")?;
        let splits = Splits {
            patience: Patience {
                idle_after: idle_after.map(|span| span.positive("`idle_after`")).transpose()?,
                advance_after: advance_after.map(|span| span.positive("`advance_after`")).transpose()?,
            },
            judge: Judge { future: i64::MAX, max_delay, latest_of_all: i64::MIN },
            live: BTreeMap::new(),
            holding: BTreeSet::new(),
            idle: BTreeSet::new(),
            current: None,
            results: Vec::new(),
            is_listed: false,
            empty_since: None,
            has_timed_out: false,
            highest: i64::MIN,
            advance: Advance::default(),
            resumed: BTreeMap::new(),
            outliers: 0,
            has_warned: false,
        };
        let step = StepState { latest: i64::MAX, plausible: i64::MAX, lag: splits.lag(), ceiling: i64::MIN };
        Ok(Self { step, splits: Box::new(splits) })
    }

    /// Its `#[idle_after]`, in milliseconds.
    pub fn idle_after(&self) -> Option<i64> {
        self.splits.patience.idle_after
    }

    /// Its `#[advance_after]`, in milliseconds.
    pub fn advance_after(&self) -> Option<i64> {
        self.splits.patience.advance_after
    }

    /// Before the records of a step.
    #[inline(always)]
    pub fn begin(&mut self, update: &SplitUpdate, has_records: bool, now: i64, clock: &StreamClock) {
        self.step = self.splits.begin(update, has_records, now, clock);
    }

    /// After a record has been passed on.
    #[inline(always)]
    pub fn observe(&mut self, time: i64, clock: &StreamClock) {
        if time > self.step.latest {
            if time > self.step.plausible {
                std::hint::cold_path();
                (self.step.latest, self.step.plausible) = self.splits.judge(self.step, time, clock);
            } else {
                self.step.latest = time;
                clock.raise(time.saturating_sub(self.step.lag).min(self.step.ceiling));
            }
        }
    }

    /// After the records of a step, of which `records` reached this stage. Gives the number of outliers found.
    #[inline(always)]
    pub fn finish(&mut self, update: &SplitUpdate, records: u64, now: i64, clock: &StreamClock) -> u64 {
        self.splits.finish(self.step.latest, update, records, now, clock);
        mem::take(&mut self.splits.outliers)
    }

    /// The wall time at which it needs a step, to find that an input is still silent.
    #[inline]
    pub fn next_time(&self) -> Option<i64> {
        self.splits.next_time()
    }

    /// The name of the split that holds the watermark back.
    #[inline]
    pub fn holder(&self) -> Option<&Arc<str>> {
        name_of(&self.splits.holder()?.kind)
    }

    /// Whether that split's source has found nothing in it for a while, or a filter drops all that it finds.
    #[inline]
    pub fn is_holder_silent(&self) -> bool {
        let is_read = |split: &Split| matches!(split.kind, SplitKind::Read { .. });
        self.splits.holder().is_some_and(|split| is_read(split) && split.quiet_since.is_some())
    }
}

impl Splits {
    fn lag(&self) -> i64 {
        self.judge.max_delay.saturating_add(1)
    }

    #[inline(never)]
    fn begin(&mut self, update: &SplitUpdate, has_records: bool, now: i64, clock: &StreamClock) -> StepState {
        for event in &update.events {
            if let SplitEvent::Added(id, split) = event {
                self.add(*id, split, now);
            }
        }
        // The system's clock even in a test, whose own starts in 1970.
        self.judge.future = system_time().saturating_add(SLACK);
        self.current = update.current.filter(|batch| self.unlist(batch.split));
        let ceiling = self.lowest().unwrap_or(i64::MAX);
        let mut step = StepState { latest: i64::MAX, plausible: i64::MAX, lag: self.lag(), ceiling };
        clock.lower(ceiling);
        if let Some(split) = self.current.map(|batch| &self.live[&batch.split]) {
            (step.latest, step.plausible) = split.bounds();
            if split.shuffled.is_some() {
                step.ceiling = ceiling.min(split.watermark(step.lag));
            }
            // An idle split that wakes may be behind the others.
            if has_records && split.is_idle {
                clock.lower(split.watermark(step.lag));
            }
        }
        step
    }

    /// The watermark of the splits that hold the stage's back, if any do.
    fn lowest(&self) -> Option<i64> {
        if self.is_listed { self.holding.first().map(|&(watermark, _)| watermark) } else { Some(i64::MIN) }
    }

    fn add(&mut self, id: SplitId, NewSplit { kind, is_in_order, .. }: &NewSplit, now: i64) {
        let lag = self.lag();
        if let Some(split) = self.live.get_mut(&id) {
            split.kind = kind.clone();
            return split.report(lag);
        }
        let resumed = self.resumed.get(&name_of(kind).cloned()).copied().unwrap_or(i64::MIN);
        let is_results = matches!(kind, SplitKind::Results);
        let split = Split {
            kind: kind.clone(),
            latest: LatestTime::new(resumed),
            shuffled: (!is_in_order).then(|| Shuffled::new(resumed)),
            declared: i64::MIN,
            advance: Advance::default(),
            quiet_since: is_results.then_some(now),
            is_idle: false,
        };
        self.live.insert(id, split);
        self.list(id);
        self.results.extend(is_results.then_some(id));
    }

    /// Judges a time that may be a leap, and gives the current split's new [`bounds`](Split::bounds).
    #[inline(never)]
    fn judge(&mut self, step: StepState, time: i64, clock: &StreamClock) -> (i64, i64) {
        let batch = self.current.expect("only a split's records are judged");
        let split = self.live.get_mut(&batch.split).expect("a split ends only after its records");
        split.latest.trusted = split.latest.trusted.max(step.latest);
        self.judge.latest_of_all = self.judge.latest_of_all.max(split.latest.trusted);
        let outliers = split.latest.observe(time, &self.judge);
        clock.raise(split.latest.trusted.saturating_sub(step.lag).min(step.ceiling));
        let bounds = split.bounds();
        match (&mut split.shuffled, outliers) {
            (Some(shuffled), Some(leap)) => shuffled.suspect(batch.number, leap),
            (None, Some(leap)) => self.report(leap),
            (_, None) => {}
        }
        bounds
    }

    fn report(&mut self, Leap { time, records }: Leap) {
        self.outliers += records;
        if !mem::replace(&mut self.has_warned, true) {
            tracing::warn!(target: "dataflow", time, "a record's time is far ahead of the others, and does not move the watermark");
        }
    }

    #[inline(never)]
    fn finish(&mut self, latest: i64, update: &SplitUpdate, records: u64, now: i64, clock: &StreamClock) {
        let (patience, lag) = (self.patience, self.lag());
        if let Some(batch) = self.current.take() {
            let split = self.live.get_mut(&batch.split).expect("a split ends only after its records");
            split.latest.trusted = split.latest.trusted.max(latest);
            if records > 0 {
                split.note_records(batch.number, now);
            } else if let Some(shuffled) = &mut split.shuffled {
                shuffled.has_dropped = true;
            } else {
                // A filter has dropped all that the source read, which is silence to this stage.
                split.note_silence(None, now, patience, lag);
            }
            self.list(batch.split);
        }
        for event in &update.events {
            match *event {
                SplitEvent::Added(..) => {}
                SplitEvent::Listed => self.is_listed = true,
                SplitEvent::Reached(id, progress) => self.note_progress(id, progress, now),
            }
        }
        if patience.idle_after.or(patience.advance_after).is_some() {
            for id in self.results.clone() {
                self.unlist(id);
                self.live.get_mut(&id).expect("it has not ended").note_silence(None, now, patience, lag);
                self.list(id);
            }
        }
        self.empty_since = (self.is_listed && self.live.is_empty()).then(|| self.empty_since.unwrap_or(now));
        self.has_timed_out = self.empty_since.is_some_and(|since| has_lasted(since, now, patience.idle_after));
        if let Some(span) = patience.advance_after {
            self.advance_without_splits(span, now);
        }
        self.announce(clock);
    }

    /// Moves the watermark on with the clock while no split has one, as when a watched folder has been read.
    fn advance_without_splits(&mut self, span: i64, now: i64) {
        if self.lowest().is_some() || self.lowest_idle().is_some() || self.highest == i64::MIN {
            self.advance = Advance::default();
            return;
        }
        self.advance.until(now);
        self.highest = moved_on(self.highest, self.advance.take(span).unwrap_or(0));
    }

    fn note_progress(&mut self, id: SplitId, progress: Progress, now: i64) {
        let (patience, lag) = (self.patience, self.lag());
        if !self.unlist(id) {
            return;
        }
        let split = self.live.get_mut(&id).expect("it was listed");
        let (mut outliers, mut is_overtaken) = (Vec::new(), false);
        if let Some(shuffled) = &mut split.shuffled {
            outliers = shuffled.settle(progress.batch);
            outliers.retain(|leap| self.judge.is_leap(split.latest.trusted, leap.time));
            is_overtaken = shuffled.newest_batch > progress.batch;
            if !is_overtaken && mem::take(&mut shuffled.has_dropped) {
                split.note_silence(None, now, patience, lag);
            }
        }
        match progress.then {
            AfterBatch::Watermark(time) => {
                (split.declared, split.is_idle) = (split.declared.max(time.min(TIME_IS_UP)), false);
                (split.quiet_since, split.advance) = (None, Advance::default());
            }
            // Records from after a silence may come before the news of it.
            AfterBatch::Silence(length) if !is_overtaken => {
                split.note_silence((length > 0).then_some((progress.batch, length)), now, patience, lag);
            }
            AfterBatch::Silence(_) | AfterBatch::Nothing => {}
            AfterBatch::End => outliers.extend(split.latest.end(&self.judge)),
        }
        outliers.into_iter().for_each(|leap| self.report(leap));
        if progress == Progress::END {
            self.live.remove(&id);
            self.results.retain(|&other| other != id);
        } else {
            self.list(id);
        }
    }

    fn announce(&self, clock: &StreamClock) {
        let lowest = self.lowest();
        let has_splits = !self.live.is_empty();
        clock.set_idle(
            lowest.is_none().then_some(Idleness { has_splits, has_timed_out: has_splits || self.has_timed_out }),
        );
        let highest = self.judge.latest_of_all.saturating_sub(self.lag()).max(self.highest);
        clock.raise(lowest.unwrap_or_else(|| resting_watermark(self.lowest_idle().into_iter(), highest)));
    }

    /// The lowest watermark of the idle splits that have one.
    fn lowest_idle(&self) -> Option<i64> {
        self.idle.range((i64::MIN + 1, SplitId::default())..).next().map(|&(watermark, _)| watermark)
    }

    /// Puts a split among those that hold the watermark or those that are idle, and tells its source where it is.
    fn list(&mut self, id: SplitId) {
        let split = &self.live[&id];
        let watermark = split.watermark(self.lag());
        self.judge.latest_of_all = self.judge.latest_of_all.max(split.latest.trusted);
        if self.patience.advance_after.is_some() && watermark < TIME_IS_UP {
            self.highest = self.highest.max(watermark);
        }
        split.report(self.lag());
        if split.is_idle { &mut self.idle } else { &mut self.holding }.insert((watermark, id));
    }

    /// Takes a split out of its list while it changes, and says whether it is live.
    fn unlist(&mut self, id: SplitId) -> bool {
        let Some(split) = self.live.get(&id) else { return false };
        let entry = (split.watermark(self.lag()), id);
        if split.is_idle { &mut self.idle } else { &mut self.holding }.remove(&entry)
    }

    #[inline(never)]
    fn next_time(&self) -> Option<i64> {
        let results = || self.results.iter().map(|id| &self.live[id]);
        let idles_at = self.patience.idle_after.and_then(|span| {
            let quiet = results().filter(|split| !split.is_idle).filter_map(|split| split.quiet_since);
            Some(quiet.chain(self.empty_since.filter(|_| !self.has_timed_out)).min()?.saturating_add(span))
        });
        let advances_at = self.patience.advance_after.and_then(|span| {
            results().map(|split| &split.advance).chain([&self.advance]).filter_map(|it| it.next_time(span)).min()
        });
        idles_at.into_iter().chain(advances_at).min()
    }

    #[inline(never)]
    fn holder(&self) -> Option<&Split> {
        Some(&self.live[&self.holding.first().filter(|_| self.is_listed)?.1])
    }
}

impl Split {
    fn watermark(&self, lag: i64) -> i64 {
        let latest = self.shuffled.as_ref().map_or(self.latest.trusted, |shuffled| shuffled.settled);
        latest.saturating_sub(lag).max(self.declared)
    }

    /// Tells its source how far it has been read. That only steers the reading, so the time need not be settled.
    fn report(&self, lag: i64) {
        if let Some(feedback) = self.kind.feedback() {
            feedback.report(self.latest.trusted.saturating_sub(lag).max(self.declared), self.is_idle);
        }
    }

    fn note_records(&mut self, batch: u64, now: i64) {
        (self.is_idle, self.advance) = (false, Advance::default());
        self.quiet_since = matches!(self.kind, SplitKind::Results).then_some(now);
        if let Some(shuffled) = &mut self.shuffled {
            shuffled.note_records(batch, self.latest.trusted);
        }
    }

    /// The `latest` and `plausible` of [`StepState`]. While a leap is in doubt, every record is judged.
    fn bounds(&self) -> (i64, i64) {
        let trusted = self.latest.trusted;
        if self.latest.is_in_doubt() { (i64::MIN, i64::MIN) } else { (trusted, trusted.saturating_add(SLACK)) }
    }

    /// Notes that the split has given no record until `now`. If it is the source that says so, `report` has the batch
    /// that it last read, and the time since then.
    fn note_silence(&mut self, report: Option<(u64, i64)>, now: i64, patience: Patience, lag: i64) {
        let since = now.saturating_sub(report.map_or(0, |(_, length)| length));
        let since = *self.quiet_since.insert(self.quiet_since.map_or(since, |known| known.min(since)));
        self.is_idle |= has_lasted(since, now, patience.idle_after);

        let Some(span) = patience.advance_after else { return };
        match report {
            Some((batch, length)) => self.advance.report(batch, length, now),
            None => self.advance.until(now),
        }
        match (self.advance.take(span), self.watermark(lag)) {
            (None, _) => {}
            // It has no time to move on from, and must not hold back the splits that have.
            (Some(_), i64::MIN) => self.is_idle = true,
            (Some(by), watermark) => self.declared = moved_on(watermark, by),
        }
    }
}

/// The clock alone never ends a stream's time.
fn moved_on(watermark: i64, by: i64) -> i64 {
    watermark.saturating_add(by).min(TIME_IS_UP - 1).max(watermark)
}

fn has_lasted(since: i64, now: i64, span: Option<i64>) -> bool {
    span.is_some_and(|span| now.saturating_sub(since) >= span)
}

/// A split's name, which its time is saved under. Splits without a name of their own share `None`.
#[inline]
fn name_of(kind: &SplitKind) -> Option<&Arc<str>> {
    match kind {
        SplitKind::Read { name, .. } => name.as_ref(),
        SplitKind::Results => None,
    }
}

impl ListState for EventTime {
    type Saved = (Option<Arc<str>>, i64);

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        let splits = &self.splits;
        // Until it knows its splits, any of those that it resumed with may be its own.
        if !splits.is_listed {
            splits.resumed.iter().try_for_each(|entry| out.put(&entry))?;
            // A split that is still to come may have no name, and must not begin at the time of others that have none.
            if !splits.resumed.contains_key(&None) {
                out.put(&(None::<Arc<str>>, i64::MIN))?;
            }
        }
        if splits.highest > i64::MIN {
            out.put(&(Some(HIGHEST), splits.highest))?;
        }
        // No record is under way in a checkpoint, so every time is settled.
        // A file that comes by several branches of a union has a time for each, and resumes from the lowest.
        let mut lowest = BTreeMap::new();
        for split in splits.live.values() {
            let declared =
                if split.declared > i64::MIN { split.declared.saturating_add(splits.lag()) } else { i64::MIN };
            let known = lowest.entry(name_of(&split.kind).cloned()).or_insert(i64::MAX);
            *known = split.latest.trusted.max(declared).min(*known);
        }
        lowest.iter().try_for_each(|entry| out.put(&entry))
    }

    fn load(&mut self, (name, latest): Self::Saved) {
        if name.as_deref() == Some(HIGHEST) {
            if self.splits.patience.advance_after.is_some() {
                self.splits.highest = self.splits.highest.max(latest);
            }
            return;
        }
        let is_named = name.is_some();
        let known = self.splits.resumed.entry(name).or_insert(latest);
        // A named split has come as far as any subtask saw. The records of splits without a name may now go to any
        // subtask, so all of them start from the lowest.
        *known = if is_named { latest.max(*known) } else { latest.min(*known) };
    }
}
