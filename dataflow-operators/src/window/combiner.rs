//! Aggregates before the exchange, so that one partial result for each key and pane crosses it in place of every record.
//!
//! Only panes that the sender's watermark has not reached are summed, and each is sent before the watermark that
//! closes it. Other records go as they are. All records do so for a while if keys turn out to repeat seldom.

use std::borrow::Borrow;
use std::hash::Hash;
use std::mem;

use dataflow_core::batch::Stamp;
use dataflow_core::combine::{Combine, CombineEdge, CombineOutput};
use dataflow_core::error::{Flow, Halt};
use dataflow_core::key::{BorrowedKey, KeyHash, KeySelector, KeyUser, OwnedKey};
use dataflow_core::{Batch, Cause, Lend, Subtask};
use dataflow_state::{Key, KeyedState, TimeRange, WindowedState};

use super::assigner::Sliding;
use super::firing::Windowed;
use crate::aggregate::{Add, Aggregator, Merge};
use crate::operator::{Context, Driver, Operator};

/// The most keys and panes to hold, which bounds memory and keeps the tables in the processor's cache.
const MAX_ENTRIES: usize = 1 << 17;

/// After this many partial results, the combiner judges whether summing pays.
const SAMPLE: u64 = 2048;

/// Summing pays if a partial result stands for so many records, since it costs several times what a record does.
const WORTH: u64 = 3;

/// In a job with one worker no record crosses to another thread, and the window fetches its keys ahead, which a combiner
/// cannot. With this many keys on the heap, a partial result must then stand for this many records.
const MANY_KEYS: u64 = 1 << 15;
const WORTH_WITH_ONE_WORKER: u64 = 32;

/// If summing does not pay, this many records for each sampled one go as they are before it is tried again.
const REST: u64 = 64;

/// The aggregate of some records of one key and pane. It is timed at the pane's start.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct PartialResult<K, Acc> {
    pub(super) hash: KeyHash,
    pub(super) key: K,
    pub(super) acc: Acc,
    /// How many records it stands for.
    pub records: u64,
}

/// A window that a [`Combiner`] can send to.
pub trait TakesPartials<K, A: Aggregator> {
    /// Merges a partial result into the pane that starts at `time`, and says whether it did. It does not if the
    /// records are late.
    fn on_partial(
        &mut self,
        partial: PartialResult<K, A::Acc>,
        time: i64,
        ctx: &mut impl Context<K, Windowed<K, A::Value>>,
    ) -> Result<bool, Cause>;
}

impl<K: Key, I: Lend, O: Operator<K, I::Record<'static>>> Driver<K, I, O> {
    /// Gives the window a partial result, and says how many records were late.
    #[inline]
    pub fn partial<A: Aggregator>(
        &mut self,
        partial: PartialResult<K, A::Acc>,
        time: i64,
        emit: impl FnMut(Windowed<K, A::Value>, i64) -> Flow,
    ) -> Result<u64, Halt>
    where
        O: TakesPartials<K, A>,
    {
        let records = partial.records;
        Ok(if self.call(Some(time), emit, |window, ctx| window.on_partial(partial, time, ctx))? { 0 } else { records })
    }
}

/// A key's aggregate, and the count of records in that, which may be none.
type Counted<A> = (<A as Aggregator>::Acc, u64);

type PartialOf<B, F, A> = PartialResult<OwnedKey<B, F>, <A as Aggregator>::Acc>;

/// Aggregates the records of one sending subtask, as part of its loop.
pub struct Combiner<B: Lend, F: KeySelector<B>, A: Aggregator> {
    selector: F,
    aggregate: A,
    subtask: Subtask,
    /// The windows whose panes it sums in, unless there is one window over the whole input.
    windows: Option<Sliding>,
    sees_late_records: bool,
    /// The highest watermark that the window is known to have had. The sender's may be behind it.
    reached: i64,
    panes: WindowedState<OwnedKey<B, F>, Counted<A>>,
    /// Until this watermark no pane closes and no table is too large, so records need only be summed.
    flushes_at: i64,
    /// How many more records go as they are.
    resting: u64,
    sample: Sample,
}

/// Finds a key's value in a table, or else inserts what the function gives.
struct GetOrInsert<'t, K, V, F>(&'t mut KeyedState<K, V>, F);

impl<'t, K: Hash + Eq, V, F: FnOnce() -> V> KeyUser<K> for GetOrInsert<'t, K, V, F> {
    type Output = &'t mut V;

    #[inline(always)]
    fn take<Q: BorrowedKey<Owned = K> + ?Sized>(self, key: &Q) -> &'t mut V {
        self.0.get_or_insert_with(key, self.1)
    }
}

/// The partial results sent since summing was last judged, and the records in them.
#[derive(Default)]
struct Sample {
    partials: u64,
    records: u64,
}

impl<B: Batch, F: KeySelector<B>, A: Aggregator + Copy> Combiner<B, F, A> {
    /// Makes the combiners for the panes of `windows`, or else for the whole input. `sees_late_records` says that the
    /// window needs each late record by itself, which a partial result cannot give back.
    pub fn factory(
        selector: F,
        aggregate: A,
        windows: Option<Sliding>,
        sees_late_records: bool,
    ) -> impl Fn(Subtask, CombineEdge) -> Self {
        move |subtask, edge| Self {
            selector,
            aggregate,
            subtask,
            windows,
            sees_late_records,
            reached: edge.resumed_watermark,
            panes: WindowedState::default(),
            flushes_at: i64::MAX,
            // When the input's order is kept, blocks that other subtasks read move the watermark. No pane is then surely open.
            resting: if sees_late_records && edge.is_ordered { u64::MAX } else { 0 },
            sample: Sample::default(),
        }
    }
}

impl<B: Batch, F: KeySelector<B>, A: Add<B> + Merge> Combine<B> for Combiner<B, F, A> {
    type Partial = PartialOf<B, F, A>;

    /// Small records that all go into one aggregate are summed in a loop of their own, which needs no table. The
    /// sender's loop can then use vector instructions.
    const TAKES_BATCHES: bool = B::IS_NUMERIC && size_of::<OwnedKey<B, F>>() == 0;

    #[inline(always)]
    fn add(&mut self, record: B::Record<'_>, stamp: Stamp, out: impl CombineOutput<B, Self::Partial>) -> Flow {
        let (time, watermark) = stamp.unwrap_or((0, i64::MIN));
        let table = if watermark < self.flushes_at
            && let Some((_, table)) = self.panes.recent(time)
        {
            table
        } else if self.resting > 0 && watermark < self.flushes_at {
            self.resting -= 1;
            let mut out = out;
            return if out.pass(record, stamp) { self.flush_and_send(&mut { out }) } else { Ok(()) };
        } else {
            std::hint::cold_path();
            let out = &mut { out };
            let Some(pane) = self.open_pane(time, watermark, out)? else {
                return if out.pass(record, stamp) { self.flush_and_send(out) } else { Ok(()) };
            };
            self.panes.table(pane)
        };
        let len = table.len();
        let start = || {
            if len >= MAX_ENTRIES {
                self.flushes_at = i64::MIN;
            }
            (self.aggregate.start(), 0)
        };
        let (acc, count) = self.selector.show(&record, &self.subtask, GetOrInsert(table, start));
        *count += 1;
        self.aggregate.add(acc, record, &self.subtask).map_err(|cause| self.subtask.fail(cause))
    }

    #[inline(never)]
    fn add_batch(&mut self, batch: &mut B) -> Flow {
        let Self { selector, aggregate, subtask, panes, .. } = self;
        let (len, mut records) = (batch.len() as u64, batch.records());
        let Some(first) = records.next() else { return Ok(()) };
        let (acc, count) = {
            let carried = selector.carry(&first, subtask);
            panes.table(TimeRange::ALL).get_or_insert_with(selector.view(&first, &carried), || (aggregate.start(), 0))
        };
        *count += len;
        aggregate.add(acc, first, subtask).map_err(|cause| subtask.fail(cause))?;
        let added = records.try_for_each(|record| {
            selector.carry(&record, subtask);
            aggregate.add(acc, record, subtask)
        });
        added.map_err(|cause| subtask.fail(cause))?;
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
            self.flushes_at = self.panes.first().map_or(i64::MAX, closes_at);
        }
        if self.sample.partials >= SAMPLE {
            let Sample { partials, records } = mem::take(&mut self.sample);
            let has_one_worker = self.subtask.parallelism() == 1 && self.subtask.busy_cores() == 1;
            let misses_cache = mem::needs_drop::<OwnedKey<B, F>>() && partials >= MANY_KEYS;
            let worth = if has_one_worker && misses_cache { WORTH_WITH_ONE_WORKER } else { WORTH };
            self.resting = self.resting.max(if records < worth * partials { REST * records } else { 0 });
        }
        // While the sender is idle the watermark goes on without it, so from then on no pane is surely open.
        if progress.is_idle && self.sees_late_records {
            self.resting = u64::MAX;
        }
        if progress.is_idle || progress.sends_all || self.resting > 0 || self.panes.entries() > MAX_ENTRIES {
            self.send_panes(i64::MAX, out)
        } else if progress.block_ends {
            self.end_block(out)
        } else {
            Ok(())
        }
    }

    fn is_empty(&self) -> bool {
        self.panes.first().is_none()
    }
}

impl<B: Batch, F: KeySelector<B>, A: Add<B> + Merge> Combiner<B, F, A> {
    #[inline(never)]
    fn flush_and_send(&mut self, out: &mut impl CombineOutput<B, PartialOf<B, F, A>>) -> Flow {
        self.flush(out)?;
        out.send_if_large()
    }

    /// The pane that a record of this time may be summed in, once those that `watermark` closes have left.
    #[inline(never)]
    fn open_pane(
        &mut self,
        time: i64,
        watermark: i64,
        out: &mut impl CombineOutput<B, PartialOf<B, F, A>>,
    ) -> Result<Option<TimeRange>, Halt> {
        if watermark >= self.flushes_at {
            self.flush_and_send(out)?;
        }
        if self.resting > 0 {
            self.resting -= 1;
            return Ok(None);
        }
        let Some(windows) = &self.windows else { return Ok(Some(TimeRange::ALL)) };
        let pane = windows.is_usable(time).then(|| windows.pane(time)).flatten();
        let open = pane.map(|pane| pane.range).filter(|pane| pane.end - 1 > watermark.max(self.reached));
        self.flushes_at = open.map_or(self.flushes_at, |pane| self.flushes_at.min(pane.end - 1));
        Ok(open)
    }

    /// Sends the panes that close by the watermark `until`.
    fn send_panes(&mut self, until: i64, out: &mut impl CombineOutput<B, PartialOf<B, F, A>>) -> Flow {
        while let Some((pane, table)) = self.panes.pop(|pane| closes_at(pane) <= until) {
            let filled = table.drain().filter(|(_, (_, records))| *records > 0);
            self.sample.send(filled, pane, out)?;
        }
        Ok(())
    }

    /// Sends all that has been summed. The keys stay for the next block, which then need not insert them again, unless
    /// most of them had no record in this one.
    fn end_block(&mut self, out: &mut impl CombineOutput<B, PartialOf<B, F, A>>) -> Flow {
        let sent_before = self.sample.partials;
        for (pane, table) in self.panes.tables_mut() {
            let filled = table.in_memory_mut().filter(|(_, (_, records))| *records > 0).map(|(key, sum)| {
                (Borrow::<F::Key>::borrow(key).to_owned(), mem::replace(sum, (self.aggregate.start(), 0)))
            });
            self.sample.send(filled, pane, out)?;
        }
        let sent = self.sample.partials - sent_before;
        if self.panes.entries() as u64 > 2 * sent { self.send_panes(i64::MAX, out) } else { Ok(()) }
    }
}

impl Sample {
    /// Sends the entries of a pane as partial results, and counts them.
    fn send<B: Batch, K: Hash, Acc>(
        &mut self,
        mut entries: impl Iterator<Item = (K, (Acc, u64))>,
        pane: TimeRange,
        out: &mut impl CombineOutput<B, PartialResult<K, Acc>>,
    ) -> Flow {
        entries.try_for_each(|(key, (acc, records))| {
            self.partials += 1;
            self.records += records;
            let hash = KeyHash::of(&key);
            out.send_partial(hash, PartialResult { hash, key, acc, records }, pane.start, closes_at(pane) - 1)
        })
    }
}

/// The watermark that closes a pane.
fn closes_at(pane: TimeRange) -> i64 {
    if pane == TimeRange::ALL { i64::MAX } else { pane.end - 1 }
}
