//! `.every(step)`: windows that all start with their *period*, such as a day, and end one step after another.
//!
//! [`CumulativeWindows`] adds a record only to its step. When a step ends, it is merged into the period's running totals.
//! So a record costs the same however many steps a period has.

use std::collections::BTreeMap;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Span};
use dataflow_state::snapshot::{Checkpointed, KeyedStore, RowFormat, SavedEntries, Stores, Tables};
use dataflow_state::{Key, KeyRef, KeyedState, TimeRange, WindowedState};
use serde::{Deserialize, Serialize};

use super::assigner::{Lateness, Tumbling, WindowAssigner};
use super::firing::{Windowed, emit};
use crate::aggregate::{Add, Aggregator, Merge};
use crate::operator::{Context, Operator, Record, out_of_range};

/// Windows that do not overlap, and can be cut into steps.
pub trait Periods: WindowAssigner<()> {
    /// Refuses a step, in milliseconds, that does not suit them.
    fn check_step(&self, step: i64) -> Result<(), String>;

    /// The step of that length which has `time`.
    fn step_at(&self, time: i64, step: i64) -> Result<Step, Cause>;
}

/// A step, and the period that it is in.
#[derive(Clone, Copy)]
pub struct Step {
    pub(super) range: TimeRange,
    pub(super) period: TimeRange,
}

impl Step {
    /// The window that ends with it.
    fn window(self) -> TimeRange {
        TimeRange::new(self.period.start, self.range.end)
    }
}

impl Periods for Tumbling {
    fn check_step(&self, step: i64) -> Result<(), String> {
        match self.0.size {
            size if size % step == 0 => Ok(()),
            size => Err(format!("the window's step is {step} ms, and must divide its size of {size} ms")),
        }
    }

    fn step_at(&self, time: i64, step: i64) -> Result<Step, Cause> {
        let period = self.0.is_usable(time).then(|| self.0.last_window(time)).ok_or_else(|| out_of_range(time))?;
        let start = time - (time - period.start) % step;
        Ok(Step { range: TimeRange::new(start, start + step), period })
    }
}

/// The assigner of such windows.
#[derive(Clone)]
pub struct Cumulative<P> {
    periods: P,
    step: i64,
}

impl<P: Periods> Cumulative<P> {
    /// Checks the step.
    pub fn new(periods: Result<P, String>, step: Span) -> Result<Self, String> {
        let (periods, step) = (periods?, step.positive("the window's step")?);
        periods.check_step(step)?;
        Ok(Self { periods, step })
    }

    fn step_at(&self, time: i64) -> Result<Step, Cause> {
        self.periods.step_at(time, self.step)
    }

    /// The next step of the same period.
    fn step_after(&self, step: Step) -> Result<Option<Step>, Cause> {
        (step.range.end < step.period.end).then(|| self.step_at(step.range.end)).transpose()
    }
}

impl<T, P: Periods> WindowAssigner<T> for Cumulative<P> {
    fn assign(&self, _: &T, time: i64, windows: &mut Vec<TimeRange>) -> Result<(), Cause> {
        let mut next = Some(self.step_at(time)?);
        while let Some(step) = next {
            windows.push(step.window());
            next = self.step_after(step)?;
        }
        Ok(())
    }

    fn settings(&self) -> String {
        format!("{}, in steps of {} ms", self.periods.settings(), self.step)
    }
}

/// One subtask of such windows, for an aggregate that can be computed in parts.
pub struct CumulativeWindows<K, B, A: Aggregator, P> {
    windows: Cumulative<P>,
    lateness: Lateness,
    aggregate: A,
    /// What each step that has not ended adds to the totals.
    open: WindowedState<K, A::Acc>,
    /// The totals of the steps that have ended in the period that has not.
    totals: KeyedState<K, Total<A::Acc>>,
    /// While there are totals, the step that gives them next.
    next: Option<Step>,
    /// The windows that have ended and are kept for late records, by their ends.
    ended: BTreeMap<TimeRange, KeyedState<K, Total<A::Acc>>>,
    /// The last step that a record behind the watermark was put in.
    present: Option<Step>,
    _input: Kind<B>,
}

/// One key's total for a window.
struct Total<Acc> {
    /// The end of that window. A row that is written to disk must say so itself.
    end: i64,
    acc: Acc,
}

impl<K: Key, B, A: Merge<Acc: Clone>, P: Periods> CumulativeWindows<K, B, A, P> {
    /// No windows yet.
    pub fn new(_input: Kind<B>, aggregate: A, windows: Cumulative<P>, lateness: Lateness) -> Self {
        let (open, totals, next, ended, present) = Default::default();
        Self { windows, lateness, aggregate, open, totals, next, ended, present, _input }
    }

    /// The first step that has not ended, if it is in the period of `time`, which is behind the watermark.
    fn present_step(&mut self, time: i64, watermark: i64) -> Option<Step> {
        let first_open = watermark.checked_add(1)?;
        if !self.present.is_some_and(|step| step.range.contains(first_open)) {
            self.present = self.windows.step_at(first_open).ok();
        }
        self.present.filter(|step| step.period.contains(time))
    }

    /// Merges a record's own accumulator into each of its windows that has ended and is kept, and gives those again.
    fn fire_again(
        &mut self,
        key: &K,
        own: Step,
        acc: &A::Acc,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<(), Cause> {
        let watermark = ctx.watermark();
        let first_kept = watermark.saturating_sub(self.lateness.0).saturating_add(1).max(own.range.start);
        let mut next = own.period.contains(first_kept).then(|| self.windows.step_at(first_kept)).transpose()?;
        while let Some(step) = next.filter(|step| step.range.end - 1 <= watermark) {
            let start = || Total { end: step.range.end, acc: self.aggregate.start() };
            let total = &mut self.ended.entry(step.window()).or_default().get_or_insert_with(key, start).acc;
            self.aggregate.merge(total, acc.clone(), ctx.subtask())?;
            self.aggregate.compact(total);
            emit(&self.aggregate, key.clone(), step.window(), total.clone(), ctx)?;
            next = self.windows.step_after(step)?;
        }
        Ok(())
    }

    /// The end of the next step that gives any result.
    #[inline(always)]
    fn next_end(&self) -> Option<i64> {
        self.next.map(|step| step.range).or(self.open.first()).map(|range| range.end)
    }

    /// Ends that step.
    fn fire_next(&mut self, ctx: &mut impl Context<K, Windowed<K, A::Value>>) -> Result<(), Cause> {
        let Some(end) = self.next_end() else { return Ok(()) };
        let step = self.next.map_or_else(|| self.windows.step_at(end - 1), Ok)?;
        while let Some((_, table)) = self.open.pop(|range| range.end <= end) {
            for (key, acc) in table.drain() {
                match self.totals.get_mut(&key) {
                    Some(total) => self.aggregate.merge(&mut total.acc, acc, ctx.subtask())?,
                    None => _ = self.totals.insert_new(key.key_hash(), key, Total { end, acc }),
                }
            }
        }
        self.next = self.windows.step_after(step)?;
        let (window, tables) = (step.window(), self.ended.len() + 2);
        let mut kept = (!self.lateness.is_gone(end, ctx.watermark()))
            .then(|| self.ended.entry(window).or_insert_with(|| self.totals.sibling(window, tables)));
        let mut give = |key: K, total: &mut A::Acc| {
            self.aggregate.compact(total);
            if let Some(kept) = &mut kept {
                kept.insert(&key, Total { end, acc: total.clone() });
            }
            emit(&self.aggregate, key, window, total.clone(), ctx)
        };
        match self.next {
            Some(next) => self.totals.try_for_each(|key, total| {
                total.end = next.range.end;
                give(key.clone(), &mut total.acc)
            })?,
            None => self.totals.drain().try_for_each(|(key, mut total)| give(key, &mut total.acc))?,
        }
        Ok(())
    }
}

impl<'r, K, B, A, P> Operator<K, B::Record<'r>> for CumulativeWindows<K, B, A, P>
where
    K: Key,
    B: Lend,
    A: Add<B> + Merge<Acc: Clone>,
    P: Periods,
{
    type Out = Windowed<K, A::Value>;

    #[inline(always)]
    fn on_record(
        &mut self,
        record: impl Record<K, B::Record<'r>>,
        ctx: &mut impl Context<K, Self::Out>,
    ) -> Result<(), Cause> {
        let (time, watermark) = (record.time(), ctx.watermark());
        if let Some((_, table)) = self.open.recent(time) {
            let acc = table.get_or_insert_with(record.key(), || self.aggregate.start());
            return self.aggregate.add(acc, record.into_value(), ctx.subtask());
        }
        // A record whose step has ended counts from the first step that has not.
        let step =
            if time > watermark { Some(self.windows.step_at(time)?) } else { self.present_step(time, watermark) };
        if let Some(step) = step.filter(|step| self.lateness.0 == 0 || step.range.contains(time)) {
            let acc = self.open.table(step.range).get_or_insert_with(record.key(), || self.aggregate.start());
            return self.aggregate.add(acc, record.into_value(), ctx.subtask());
        }
        let (key, mut acc) = (record.key().to_key(), self.aggregate.start());
        self.aggregate.add(&mut acc, record.into_value(), ctx.subtask())?;
        self.fire_again(&key, self.windows.step_at(time)?, &acc, ctx)?;
        let Some(step) = step else { return Ok(()) };
        let total = self.open.table(step.range).get_or_insert_with(&key, || self.aggregate.start());
        self.aggregate.merge(total, acc, ctx.subtask())
    }

    #[inline(always)]
    fn on_watermark(&mut self, watermark: i64, ctx: &mut impl Context<K, Self::Out>) -> Result<(), Cause> {
        while self.next_end().is_some_and(|end| end - 1 <= watermark) {
            self.fire_next(ctx)?;
        }
        while let Some(first) = self.ended.first_entry().filter(|it| self.lateness.is_gone(it.key().end, watermark)) {
            first.remove();
        }
        Ok(())
    }

    /// A record whose period cannot be found is not late, so that `on_record` reports why.
    #[inline(always)]
    fn is_late(&mut self, record: &impl Record<K, B::Record<'r>>, watermark: i64) -> bool {
        let time = record.time();
        time <= watermark
            && self.present_step(time, watermark).is_none()
            && self.windows.step_at(time).is_ok_and(|step| self.lateness.is_gone(step.period.end, watermark))
    }

    /// A key counts once for each open step and each kept window, and once for its total.
    fn keys(&self) -> usize {
        self.open.entries() + self.totals.len() + self.ended.values().map(KeyedState::len).sum::<usize>()
    }
}

/// What a saved accumulator is of.
#[derive(Serialize, Deserialize)]
pub enum Part {
    /// The step that ends at this time.
    Open(i64),
    /// The steps before the one that ends at this time.
    Total(i64),
    /// The window that has ended at this time.
    Ended(i64),
}

impl Part {
    fn end(&self) -> i64 {
        let (Self::Open(end) | Self::Total(end) | Self::Ended(end)) = self;
        *end
    }
}

/// Saves an accumulator of the table of an open step.
struct InStep;

impl<K: Key + Data, Acc: Data> RowFormat<K, Acc> for InStep {
    type Saved = (Part, Acc);

    fn put(key: &K, acc: &Acc, step: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &(Part::Open(step.end), acc))
    }

    fn take(_: Option<Acc>, (_, acc): (Part, Acc)) -> Acc {
        acc
    }
}

/// Saves a running total, whose table has no range, or else a total of the table of an ended window.
struct AsTotal;

impl<K: Key + Data, Acc: Data> RowFormat<K, Total<Acc>> for AsTotal {
    type Saved = (Part, Acc);

    fn put(key: &K, Total { end, acc }: &Total<Acc>, range: TimeRange, out: &mut Encoder) -> Result<(), Cause> {
        out.put_pair(key, &(if range == TimeRange::ALL { Part::Total(*end) } else { Part::Ended(*end) }, acc))
    }

    fn take(_: Option<Total<Acc>>, (part, acc): (Part, Acc)) -> Total<Acc> {
        Total { end: part.end(), acc }
    }
}

impl<K, B, A: Aggregator, P> Checkpointed for CumulativeWindows<K, B, A, P>
where
    Self: KeyedStore,
{
    fn stores(&mut self, stores: &mut Stores<'_>) -> Result<(), Cause> {
        stores.add_by_word(self)
    }
}

impl<K: Key + Data, B, A: Merge<Acc: Data + Clone>, P: Periods> KeyedStore for CumulativeWindows<K, B, A, P> {
    type Key = K;
    type Saved = (Part, A::Acc);

    fn settings(&self) -> String {
        let windows = self.lateness.describe(&WindowAssigner::<()>::settings(&self.windows));
        format!("{}{windows}, by step", self.aggregate.settings())
    }

    fn tables(&mut self, tables: &mut Tables<'_, K, Self::Saved>) -> Result<(), Cause> {
        self.open.tables_mut().try_for_each(|(step, table)| tables.add(InStep, step, table))?;
        tables.add(AsTotal, TimeRange::ALL, &mut self.totals)?;
        self.ended.iter_mut().try_for_each(|(&window, table)| tables.add(AsTotal, window, table))
    }

    fn load(&mut self, entries: SavedEntries<'_, K, Self::Saved>) -> Result<(), Cause> {
        let mut known: Option<Step> = None;
        entries.for_each(|hash, key, (part, acc)| {
            let end = part.end();
            let step = known.filter(|step| step.range.end == end);
            let step = *known.insert(step.map_or_else(|| self.windows.step_at(end.saturating_sub(1)), Ok)?);
            self.aggregate.resume(&acc);
            let table = match part {
                Part::Open(_) => return self.open.table(step.range).load_new(hash, key, acc).map(drop),
                Part::Ended(_) => self.ended.entry(step.window()).or_default(),
                Part::Total(_) => {
                    self.next = Some(step);
                    &mut self.totals
                }
            };
            table.load_new(hash, key, Total { end, acc }).map(drop)
        })
    }
}
