//! Aggregates before the exchange, so that one part for each key and pane crosses it in place of every record.
//!
//! Only panes that the sender's watermark has not reached are summed, and each is sent before the watermark that
//! closes it. Other records go as they are, and so do all of them for a while when keys turn out seldom to repeat.

use std::slice;

use super::{Grid, KeyedRecord};
use super::panes::{Panes, Stretch};
use crate::batch::{Either, Mixed};
use crate::edge::{Gate, Header, Outlet, Packet, Router, Spread, Stamps};
use crate::error::{Flow, Halt};
use crate::exec::{Launch, Turn};
use crate::glue::Portable;
use crate::operator::{Add, Aggregate, Hash, Keyed, Keyer, Merge, OwnedKey, Table};
use crate::{Batch, Subtask};

/// The most keys and panes to hold, which bounds memory and keeps the tables in the processor's cache.
const MAX_PARTS: usize = 1 << 17;

/// After this many parts, it is judged whether summing pays.
const SAMPLE: u64 = 2048;

/// If it does not, this many records go as they are before it is tried again.
const REST: u64 = 1 << 22;

/// The aggregate of some records of one key and pane. It is timed at the pane's start.
pub struct Part<K, Acc> {
    pub(super) hash: Hash,
    pub(super) key: K,
    pub(super) acc: Acc,
    /// How many records it stands for.
    pub records: u64,
}

/// What crosses the edge.
type Combined<B, F, A> = Mixed<Keyed<B, <F as Keyer<B>>::Column>, Vec<Part<OwnedKey<B, F>, <A as Aggregate>::Acc>>>;

impl<'a> Launch<'a> {
    /// A `key_by` edge into the window `node`, whose panes are those of `grid`, or else the whole input.
    /// `sees_late_records` says that the window needs each late record by itself, which a part cannot give back.
    pub fn combine<B, F, A>(
        &mut self,
        edge: usize,
        outlet: &Outlet<'a, B>,
        keyer: F,
        aggregate: A,
        (node, grid, sees_late_records): (usize, Option<Grid>, bool),
    ) -> Gate<'a, Combined<B, F, A>>
    where
        B: Portable + 'a,
        F: Keyer<B, Key: ToOwned<Owned: Send>> + 'a,
        A: Add<B> + Merge<Acc: Send> + Copy + Send + Sync + 'a,
    {
        self.link(edge, outlet, move |outbox, route, subtask| {
            let parts = Parts {
                grid: grid.map(|grid| (grid, grid.cut())),
                panes: Panes::default(),
                out: Packet::default(),
                spread: Spread::new(outbox),
                timed: route.clock.is_some(),
                watermark: i64::MIN,
                sample: (0, 0),
            };
            // In a kept order the watermark comes of blocks that other subtasks read, so no pane is surely open.
            let resting = if sees_late_records && route.ordered { u64::MAX } else { 0 };
            let subtask = Subtask { node, ..subtask.clone() };
            Box::new(Combiner { keyer, aggregate, subtask, sees_late_records, resting, keyed: Keyed::default(), parts })
        })
    }
}

struct Combiner<B: Batch, F: Keyer<B>, A: Aggregate> {
    keyer: F,
    aggregate: A,
    subtask: Subtask,
    sees_late_records: bool,
    /// How many more records go as they are.
    resting: u64,
    keyed: Keyed<B, F::Column>,
    parts: PartsOf<B, F, A>,
}

type PartsOf<B, F, A> = Parts<Keyed<B, <F as Keyer<B>>::Column>, OwnedKey<B, F>, <A as Aggregate>::Acc>;

/// The parts being made, and the packet that they leave in.
struct Parts<R, K, Acc> {
    grid: Option<(Grid, i64)>,
    panes: Panes<K, (Acc, u64)>,
    out: Packet<Mixed<R, Vec<Part<K, Acc>>>>,
    spread: Spread<Mixed<R, Vec<Part<K, Acc>>>>,
    timed: bool,
    watermark: i64,
    /// The parts sent since summing was last judged, and the records in them.
    sample: (u64, u64),
}

impl<R: Batch, K, Acc> Parts<R, K, Acc> {
    /// The table of the pane that a record of this time may be summed in.
    #[cold]
    fn open_pane(&mut self, time: i64) -> Option<&mut Table<K, (Acc, u64)>> {
        let Some((grid, cut)) = &self.grid else {
            return Some(self.panes.table(Stretch { start: i64::MIN, end: i64::MAX, number: 0 }));
        };
        let pane = grid.is_usable(time).then(|| grid.pane(time, *cut))??.stretch;
        (pane.end - 1 > self.watermark).then(|| self.panes.table(pane))
    }

    fn pass(&mut self, record: R::Record<'_>, hash: Hash, time: i64) {
        self.spread.targets.push(hash.owner(self.spread.width()));
        self.out.records.push(Either::Left(record));
        if self.timed {
            self.out.stamps.push(time, self.watermark);
        }
    }

    /// Sends the panes that `watermark` closes, ahead of it.
    #[inline]
    fn advance(&mut self, watermark: i64) {
        if let Some((grid, cut)) = self.grid {
            // No pane is shorter than this, which spares nearly every watermark the division.
            let shortest = if cut == 0 { grid.slide } else { cut.min(grid.slide - cut) };
            if self.panes.first_start().is_some_and(|start| start.saturating_add(shortest - 1) <= watermark) {
                self.flush(&|start| grid.pane(start, cut).is_none_or(|pane| pane.stretch.end - 1 <= watermark));
            }
        }
        self.watermark = watermark;
    }

    fn flush(&mut self, is_due: &dyn Fn(i64) -> bool) {
        while let Some((start, table)) = self.panes.pop(is_due) {
            for (hash, key, (acc, records)) in table.drain() {
                self.sample = (self.sample.0 + 1, self.sample.1 + records);
                self.spread.targets.push(hash.owner(self.spread.width()));
                self.out.records.push(Either::Right(Part { hash, key, acc, records }));
                if self.timed {
                    self.out.stamps.push(start, self.watermark);
                }
            }
        }
    }
}

impl<B: Batch, F: Keyer<B>, A: Add<B> + Merge> Combiner<B, F, A> {
    /// Sums or passes on the records in `keyed`.
    fn absorb(&mut self, stamps: &mut Stamps) -> Flow {
        let Self { keyer, aggregate, subtask, parts, keyed, resting, .. } = self;
        let (len, is_resting) = (keyed.len(), *resting > 0);
        *resting = resting.saturating_sub(len as u64);
        // Without timestamps any will do, and the one loop serves.
        stamps.times.resize(len, 0);
        let mut records = keyed.records();
        for (times, watermark) in stamps.runs(0..len) {
            let mut times = times.iter();
            while let Some((time, (record, carried))) =
                sum_recent::<B, F, A>(&mut times, &mut records, &mut parts.panes, keyer, aggregate, subtask)?
            {
                let hash = carried.hash;
                match if is_resting { None } else { parts.open_pane(time) } {
                    Some(table) => sum::<B, F, A>(table, (record, carried), keyer, aggregate, subtask)?,
                    None => parts.pass((record, carried), hash, time),
                }
            }
            watermark.into_iter().for_each(|watermark| parts.advance(watermark));
        }
        Ok(())
    }
}

/// Sums records until one is of no recent pane, and gives that back. This loop is all that most records ever see, and
/// by itself it fits in the processor's registers.
#[inline(never)]
fn sum_recent<'r, B: Batch, F: Keyer<B>, A: Add<B>>(
    times: &mut slice::Iter<'_, i64>,
    records: &mut impl Iterator<Item = KeyedRecord<'r, B, F>>,
    panes: &mut Panes<OwnedKey<B, F>, (A::Acc, u64)>,
    keyer: &F,
    aggregate: &mut A,
    subtask: &Subtask,
) -> Result<Option<(i64, KeyedRecord<'r, B, F>)>, Halt> {
    for (&time, record) in times.zip(records) {
        let Some(table) = panes.recent(time) else { return Ok(Some((time, record))) };
        sum::<B, F, A>(table, record, keyer, aggregate, subtask)?;
    }
    Ok(None)
}

#[inline(always)]
fn sum<B: Batch, F: Keyer<B>, A: Add<B>>(
    table: &mut Table<OwnedKey<B, F>, (A::Acc, u64)>,
    (record, carried): KeyedRecord<'_, B, F>,
    keyer: &F,
    aggregate: &mut A,
    subtask: &Subtask,
) -> Flow {
    table.prefetch(carried.ahead);
    let row = table.slot(carried.hash, keyer.view(&record, &carried.key), || (aggregate.start(), 0));
    let (acc, count) = table.at(row).1;
    *count += 1;
    aggregate.add(acc, record, subtask)
}

impl<B: Batch, F: Keyer<B>, A: Add<B> + Merge> Router<B> for Combiner<B, F, A> {
    fn route(&mut self, packet: &mut Packet<B>, header: Header, turn: &Turn<'_>) -> Flow {
        self.keyed.take_from(&mut packet.records, &self.keyer, &self.subtask);
        self.absorb(&mut packet.stamps)?;
        self.keyed.clear();
        packet.clear();
        let parts = &mut self.parts;
        parts.advance(header.watermark);
        if parts.sample.0 >= SAMPLE {
            let (sent, summed) = std::mem::take(&mut parts.sample);
            self.resting = self.resting.max(if summed < 2 * sent { REST } else { 0 });
        }
        // While the sender is idle the watermark goes on without it, so from then on no pane is surely open.
        if header.idle && self.sees_late_records {
            self.resting = u64::MAX;
        }
        let block_ends = header.block.is_some_and(|block| block.ends) && (parts.grid.is_some() || !A::ANY_ORDER);
        if block_ends || header.idle || header.signal.is_some() || self.resting > 0 || parts.panes.entries() > MAX_PARTS
        {
            parts.flush(&|_| true);
        }
        parts.spread.send(&mut parts.out, header, turn)
    }
}
