//! Traces each operator's watermark back to the input that holds it.

use dataflow_core::{Span, millis};

use super::{Holder, Watermark};
use crate::job::{ClockReading, JobState, Readings};
use crate::plan::{Timing, View};

pub(super) struct Watermarks<'a> {
    job: &'a JobState,
    view: &'a View<'a>,
    /// For each chain, for each subtask.
    readings: &'a [Vec<Readings>],
    /// For each node, the lowest watermark that is made in it or before it.
    origins: Vec<Option<Origin>>,
}

/// A subtask of a node that takes timestamps.
#[derive(Clone, Copy)]
struct Origin {
    node: usize,
    subtask: usize,
    clock: ClockReading,
}

impl<'a> Watermarks<'a> {
    pub fn new(job: &'a JobState, view: &'a View<'a>, readings: &'a [Vec<Readings>]) -> Self {
        let mut all = Self { job, view, readings, origins: Vec::new() };
        for (node, spec) in job.plan.spec().nodes.iter().enumerate() {
            let candidates: Vec<Origin> = match spec.timing {
                Timing::Untimed => Vec::new(),
                Timing::Follows(_) => spec.inputs.iter().filter_map(|input| all.origins[input.from]).collect(),
                Timing::Sets(_) => {
                    let holding = all.unfinished(node).filter(|(_, clock)| !clock.is_idle);
                    holding.map(|(subtask, clock)| Origin { node, subtask, clock }).collect()
                }
            };
            // Among equals, one that is not silent is about to move, and the others may only be waiting for its records.
            let lowest = candidates.into_iter().min_by_key(|origin| (origin.clock.watermark, all.is_silent(origin)));
            all.origins.push(lowest);
        }
        all
    }

    pub fn of_subtask(&self, node: usize, subtask: usize) -> Option<i64> {
        self.clock(node, subtask).and_then(|clock| known(clock.watermark))
    }

    pub fn of_operator(&self, node: usize) -> Option<Watermark> {
        let clocks = self.unfinished(node).map(|(_, clock)| clock);
        let lowest = clocks.min_by_key(|clock| (clock.is_idle, clock.watermark))?;
        let time = known(lowest.watermark);
        Some(Watermark {
            time,
            lag: time.map(|time| millis(self.job.config.wall_time().saturating_sub(time)).max(Span::ZERO)),
            still_for: lowest.moved_at.elapsed(),
            held_by: self.origins[node].and_then(|origin| self.holder(origin)),
        })
    }

    /// The watermark of a subtask, unless it has none or its input is complete.
    fn clock(&self, node: usize, subtask: usize) -> Option<ClockReading> {
        let spec = &self.job.plan.spec().nodes[node];
        let (Timing::Follows(clock) | Timing::Sets(clock)) = spec.timing else { return None };
        let is_complete = self.job.counters.0[spec.chain][subtask].is_complete();
        (!is_complete).then(|| self.readings[spec.chain][subtask].clocks[clock])
    }

    /// One for each subtask of `node`.
    fn readings_of(&self, node: usize) -> &[Readings] {
        &self.readings[self.job.plan.spec().nodes[node].chain]
    }

    fn unfinished(&self, node: usize) -> impl Iterator<Item = (usize, ClockReading)> {
        let subtasks = self.readings_of(node).len();
        (0..subtasks).filter_map(move |subtask| Some((subtask, self.clock(node, subtask)?)))
    }

    fn is_silent(&self, origin: &Origin) -> bool {
        self.readings_of(origin.node)[origin.subtask].holder.silent_since.is_some()
    }

    fn holder(&self, Origin { node, subtask, clock }: Origin) -> Option<Holder> {
        let vertices = &self.view.vertices;
        let stamper = vertices.iter().find(|vertex| vertex.node == node)?;
        let mut input = stamper;
        while let [only] = input.inputs.as_slice() {
            input = &vertices[only.from - 1];
        }
        let split = &self.readings[stamper.spec.chain][subtask].holder;
        Some(Holder {
            operator: stamper.id,
            subtask,
            source: input.inputs.is_empty().then_some(input.id),
            split: split.name.as_deref().map(str::to_owned),
            time: known(clock.watermark),
            still_for: clock.moved_at.elapsed(),
            silent_for: split.silent_since.map(|since| since.elapsed()),
            usual_pause: clock.usual_pause(),
        })
    }
}

fn known(watermark: i64) -> Option<i64> {
    (watermark != i64::MIN).then_some(watermark)
}
