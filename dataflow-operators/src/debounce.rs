//! `debounce`, which gives each record that its key follows with a silence.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::process::TimerCtx;

/// What `debounce(span)` keeps for a key.
///
/// The watermark may trail the records by more than the span, so any number of bursts can be open. They are more than
/// the span apart, and each has a timer no later than its silence is complete.
#[derive(Serialize, Deserialize)]
pub struct Debounce<R> {
    /// By the times of their last records.
    earlier: BTreeMap<i64, Burst<R>>,
    /// Most keys have only this one, and so allocate nothing.
    latest: Option<Burst<R>>,
}

/// Records with no silence between them: the times of the first and the last, and the last itself.
#[derive(Serialize, Deserialize)]
struct Burst<R> {
    first: i64,
    last: i64,
    record: R,
}

impl<R> Burst<R> {
    /// When the silence after it is complete.
    fn end(&self, span: i64) -> i64 {
        self.last.saturating_add(span)
    }

    /// Of two last records with one time, its own stays.
    fn join(self, other: Self) -> Self {
        let first = self.first.min(other.first);
        Self { first, ..if other.last > self.last { other } else { self } }
    }
}

/// The state of a key that has no record waiting.
pub fn debounce<R>() -> Debounce<R> {
    Debounce { earlier: BTreeMap::new(), latest: None }
}

impl<R> Debounce<R> {
    /// Makes one burst of a record and those that it touches.
    #[inline]
    pub fn record(&mut self, record: R, span: i64, ctx: &impl TimerCtx<R>) {
        let time = ctx.timestamp();
        let (mut burst, mut has_timer) = (Burst { first: time, last: time, record }, false);
        while let Some(touched) = self.take_touched(time, span) {
            (burst, has_timer) = (burst.join(touched), true);
        }
        if !has_timer {
            ctx.set_timer(burst.end(span));
        }
        let is_latest = self.latest.as_ref().is_none_or(|latest| latest.last < burst.last);
        if let Some(earlier) = if is_latest { self.latest.replace(burst) } else { Some(burst) } {
            self.earlier.insert(earlier.last, earlier);
        }
    }

    #[inline]
    fn take_touched(&mut self, time: i64, span: i64) -> Option<Burst<R>> {
        let is_touched = |burst: &Burst<R>| burst.first <= time.saturating_add(span) && time <= burst.end(span);
        match self.earlier.range(time.saturating_sub(span)..).next() {
            Some((&last, burst)) if is_touched(burst) => self.earlier.remove(&last),
            _ => self.latest.take_if(|burst| is_touched(burst)),
        }
    }

    /// Gives the bursts that are over. One that has grown gets a later timer, which costs less than moving that for
    /// every record.
    pub fn timer(&mut self, time: i64, span: i64, ctx: &impl TimerCtx<R>) {
        while let Some(over) = self.earlier.first_entry().filter(|first| first.get().end(span) <= time) {
            ctx.emit(over.remove().record);
        }
        if let Some(over) = self.latest.take_if(|latest| latest.end(span) <= time) {
            ctx.emit(over.record);
        }
        match self.earlier.values().chain(&self.latest).next() {
            Some(burst) => ctx.set_timer(burst.end(span)),
            None => ctx.clear_state(),
        }
    }
}
