//! Aggregates before the exchange, so that one part for each key and pane crosses it in place of every record.
//!
//! Only panes that the sender's watermark has not reached are summed, and each is sent before the watermark that
//! closes it. Other records go as they are, and so do all of them for a while when keys turn out seldom to repeat.

use std::borrow::Borrow;
use std::mem;

use dataflow_core::batch::Stamp;
use dataflow_core::combine::{Combine, CombineEdge, CombineOutput};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{KeyHash, KeySelector, OwnedKey};
use dataflow_core::{Batch, Lend, Subtask};

use super::Grid;
use super::panes::{Panes, Stretch};
use crate::aggregate::{Add, Aggregate, Merge};

/// The most keys and panes to hold, which bounds memory and keeps the tables in the processor's cache.
const MAX_PARTS: usize = 1 << 17;

/// After this many parts, it is judged whether summing pays.
const SAMPLE: u64 = 2048;

/// It does if a part stands for so many records, as it costs several times what a record does.
const WORTH: u64 = 3;

/// If it does not, this many records for each of those parts go as they are before it is tried again.
const REST: u64 = 64;

/// The one pane of a window that holds the whole input.
const WHOLE: Stretch = Stretch { start: i64::MIN, end: i64::MAX, number: 0 };

/// The aggregate of some records of one key and pane. It is timed at the pane's start.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Part<K, Acc> {
    pub(super) hash: KeyHash,
    pub(super) key: K,
    pub(super) acc: Acc,
    /// How many records it stands for.
    pub records: u64,
}

/// A key's aggregate, and the count of records in that, which may be none.
type Counted<A> = (<A as Aggregate>::Acc, u64);

type PartOf<B, F, A> = Part<OwnedKey<B, F>, <A as Aggregate>::Acc>;

/// Aggregates the records of one sending subtask, as part of its loop.
pub struct Combiner<B: Lend, F: KeySelector<B>, A: Aggregate> {
    selector: F,
    aggregate: A,
    subtask: Subtask,
    /// The window's panes and [`Grid::cut`], unless it holds the whole input.
    grid: Option<(Grid, i64)>,
    sees_late_records: bool,
    /// The highest watermark that the window is known to have had. The sender's may be behind it.
    reached: i64,
    panes: Panes<OwnedKey<B, F>, Counted<A>>,
    /// Until this watermark no pane closes and no table is too large, so records need only be summed.
    flushes_at: i64,
    /// How many more records go as they are.
    resting: u64,
    sample: Sample,
}

/// The parts sent since summing was last judged, and the records in them.
#[derive(Default)]
struct Sample {
    parts: u64,
    records: u64,
}

impl<B: Batch, F: KeySelector<B>, A: Aggregate + Copy> Combiner<B, F, A> {
    /// Makes the combiners for a window whose panes are those of `grid`, or else the whole input. `sees_late_records`
    /// says that the window needs each late record by itself, which a part cannot give back.
    pub fn factory(
        selector: F,
        aggregate: A,
        grid: Option<Grid>,
        sees_late_records: bool,
    ) -> impl Fn(Subtask, CombineEdge) -> Self {
        move |subtask, edge| Self {
            selector,
            aggregate,
            subtask,
            grid: grid.map(|grid| (grid, grid.cut())),
            sees_late_records,
            reached: edge.resumed_watermark,
            panes: Panes::default(),
            flushes_at: i64::MAX,
            // In a kept order the watermark comes of blocks that other subtasks read, so no pane is surely open.
            resting: if sees_late_records && edge.is_ordered { u64::MAX } else { 0 },
            sample: Sample::default(),
        }
    }
}

impl<B: Batch, F: KeySelector<B>, A: Add<B> + Merge> Combine<B> for Combiner<B, F, A> {
    type Partial = PartOf<B, F, A>;

    /// Small records that all go into one aggregate are summed in a loop of their own, which needs no table. The
    /// sender's loop can then use vector instructions.
    const TAKES_BATCHES: bool = B::IS_NUMERIC && size_of::<OwnedKey<B, F>>() == 0;

    #[inline(always)]
    fn add(&mut self, record: B::Record<'_>, stamp: Stamp, out: impl CombineOutput<B, Self::Partial>) -> Flow {
        let (time, watermark) = stamp.unwrap_or((0, i64::MIN));
        let table = if watermark < self.flushes_at
            && let Some(table) = self.panes.recent(time)
        {
            table
        } else {
            std::hint::cold_path();
            let out = &mut { out };
            let Some(pane) = self.open_pane(time, watermark, out)? else {
                return if out.pass(record, stamp) { self.flush_and_send(out) } else { Ok(()) };
            };
            self.panes.table(pane)
        };
        let (acc, count) = {
            let carried = self.selector.carry(&record, &self.subtask);
            let (key, len) = (self.selector.view(&record, &carried), table.len());
            table.value_of(key, || {
                if len >= MAX_PARTS {
                    self.flushes_at = i64::MIN;
                }
                (self.aggregate.start(), 0)
            })
        };
        *count += 1;
        self.aggregate.add(acc, record, &self.subtask)
    }

    #[inline(never)]
    fn add_batch(&mut self, batch: &mut B) -> Flow {
        let Self { selector, aggregate, subtask, panes, .. } = self;
        let (len, mut records) = (batch.len() as u64, batch.records());
        let Some(first) = records.next() else { return Ok(()) };
        let (acc, count) = {
            let carried = selector.carry(&first, subtask);
            panes.table(WHOLE).value_of(selector.view(&first, &carried), || (aggregate.start(), 0))
        };
        *count += len;
        aggregate.add(acc, first, subtask)?;
        records.try_for_each(|record| {
            selector.carry(&record, subtask);
            aggregate.add(acc, record, subtask)
        })?;
        drop(records);
        batch.clear();
        Ok(())
    }

    #[inline(never)]
    fn flush(&mut self, out: &mut impl CombineOutput<B, Self::Partial>) -> Flow {
        let progress = out.progress();
        self.reached = self.reached.max(progress.watermark);
        if progress.watermark >= self.flushes_at {
            self.send_panes(progress.watermark, out)?;
            self.flushes_at = self.panes.first_start().map_or(i64::MAX, |start| closes_at(self.grid, start));
        }
        if self.sample.parts >= SAMPLE {
            let Sample { parts, records } = mem::take(&mut self.sample);
            self.resting = self.resting.max(if records < WORTH * parts { REST * parts } else { 0 });
        }
        // While the sender is idle the watermark goes on without it, so from then on no pane is surely open.
        if progress.is_idle && self.sees_late_records {
            self.resting = u64::MAX;
        }
        if progress.is_idle || progress.has_signal || self.resting > 0 || self.panes.entries() > MAX_PARTS {
            self.send_panes(i64::MAX, out)
        } else if progress.block_ends {
            self.end_block(out)
        } else {
            Ok(())
        }
    }
}

impl<B: Batch, F: KeySelector<B>, A: Add<B> + Merge> Combiner<B, F, A> {
    #[inline(never)]
    fn flush_and_send(&mut self, out: &mut impl CombineOutput<B, PartOf<B, F, A>>) -> Flow {
        self.flush(out)?;
        out.send_if_large()
    }

    /// The pane that a record of this time may be summed in, once those that `watermark` closes have left.
    #[inline(never)]
    fn open_pane(
        &mut self,
        time: i64,
        watermark: i64,
        out: &mut impl CombineOutput<B, PartOf<B, F, A>>,
    ) -> Result<Option<Stretch>, Halt> {
        if watermark >= self.flushes_at {
            self.flush_and_send(out)?;
        }
        if self.resting > 0 {
            self.resting -= 1;
            return Ok(None);
        }
        let Some((grid, cut)) = &self.grid else { return Ok(Some(WHOLE)) };
        let pane = grid.is_usable(time).then(|| grid.pane(time, *cut)).flatten();
        let open = pane.map(|pane| pane.stretch).filter(|pane| pane.end - 1 > watermark.max(self.reached));
        self.flushes_at = open.map_or(self.flushes_at, |pane| self.flushes_at.min(pane.end - 1));
        Ok(open)
    }

    /// Sends the panes that close by the watermark `until`, as parts.
    fn send_panes(&mut self, until: i64, out: &mut impl CombineOutput<B, PartOf<B, F, A>>) -> Flow {
        let grid = self.grid;
        while let Some((start, table)) = self.panes.pop(|start| closes_at(grid, start) <= until) {
            let filled = table.drain().filter(|(_, _, (_, records))| *records > 0);
            let parts = filled.map(|(hash, key, (acc, records))| Part { hash, key, acc, records });
            self.sample.send(parts, start, closes_at(grid, start), out)?;
        }
        Ok(())
    }

    /// Sends all that has been summed. The keys stay for the next block, which then need not insert them again, unless
    /// most of them had no record in this one.
    fn end_block(&mut self, out: &mut impl CombineOutput<B, PartOf<B, F, A>>) -> Flow {
        let sent_before = self.sample.parts;
        for (start, table) in self.panes.tables_mut() {
            let filled = table.iter_mut().filter(|(_, _, (_, records))| *records > 0);
            let parts = filled.map(|(hash, key, sum)| {
                let (acc, records) = mem::replace(sum, (self.aggregate.start(), 0));
                Part { hash, key: Borrow::<F::Key>::borrow(key).to_owned(), acc, records }
            });
            self.sample.send(parts, start, closes_at(self.grid, start), out)?;
        }
        let sent = self.sample.parts - sent_before;
        if self.panes.entries() as u64 > 2 * sent { self.send_panes(i64::MAX, out) } else { Ok(()) }
    }
}

impl Sample {
    /// Sends the parts of the pane that begins at `start`, and counts them.
    fn send<B: Batch, K, Acc>(
        &mut self,
        mut parts: impl Iterator<Item = Part<K, Acc>>,
        start: i64,
        closes_at: i64,
        out: &mut impl CombineOutput<B, Part<K, Acc>>,
    ) -> Flow {
        parts.try_for_each(|part| {
            self.parts += 1;
            self.records += part.records;
            out.send_partial(part.hash, part, start, closes_at.saturating_sub(1))
        })
    }
}

/// The watermark that closes the pane which begins at `start`.
fn closes_at(grid: Option<(Grid, i64)>, start: i64) -> i64 {
    grid.and_then(|(grid, cut)| grid.pane(start, cut)).map_or(i64::MAX, |pane| pane.stretch.end - 1)
}
