//! The partitioners of a `key_by`, which hash each record and put it with those of its key's owner.

use std::mem;
use std::time::{Duration, Instant};

use dataflow_core::batch::{Either, Mixed, Stamp};
use dataflow_core::combine::{Combine, CombineOutput, SenderProgress};
use dataflow_core::error::Flow;
use dataflow_core::key::{KeyHash, KeySelector, Keyed};
use dataflow_core::{Batch, Lend, Subtask};

use super::message::{FlushReason, Header, Packet};
use super::outbox::{Outbox, PartitionBuffers};
use super::output::{Outlet, RecordWriter};
use crate::context::TaskContext;

/// How long a combiner may hold its sums while the job has an observer. A window counts its records and keys only when
/// their sums reach it, which could otherwise take as long as the window lasts.
const SHOW_SUMS_AFTER: Duration = Duration::from_secs(1);

/// Sends every record to the subtask that owns its key.
pub struct KeyBy<B: Lend, F: KeySelector<B>> {
    selector: F,
    buffers: PartitionBuffers<Keyed<B, F::Column>>,
}

impl<B: Lend, F: KeySelector<B>> Outlet<'_, B, KeyBy<B, F>> {
    /// For a `key_by` edge.
    pub fn keyed() -> Self {
        Self::empty()
    }
}

impl<B: Batch, F: KeySelector<B>> KeyBy<B, F> {
    pub(crate) fn new(selector: F, outbox: Outbox<Keyed<B, F::Column>>) -> Self {
        Self { selector, buffers: PartitionBuffers::new(outbox) }
    }
}

impl<B: Batch, F: KeySelector<B>> RecordWriter<B> for KeyBy<B, F> {
    /// Small plain records are staged. Others are hashed while they are in the cache, and copied only once.
    #[inline(always)]
    fn stages(_: bool) -> bool {
        B::IS_NUMERIC
    }

    #[inline(always)]
    fn push(&mut self, record: B::Record<'_>, stamp: Stamp, task: &TaskContext<'_>) -> Flow {
        let is_full = put_with_owner(&mut self.buffers, |batch| batch, &self.selector, record, stamp, &task.subtask);
        if is_full { self.buffers.flush(FlushReason::Full, task) } else { Ok(()) }
    }

    #[inline(never)]
    fn take_staged(&mut self, staged: &mut Packet<B>, task: &TaskContext<'_>) -> Flow {
        if const { !B::IS_NUMERIC } {
            return Ok(());
        }
        let (Self { selector, buffers }, subtask) = (self, &task.subtask);
        if let [only] = buffers.packets.as_mut_slice()
            && only.records.is_empty()
        {
            only.records.take_keyed(&mut staged.records, selector, subtask);
            mem::swap(&mut only.stamps, &mut staged.stamps);
        } else if !share_out_untimed(buffers, staged, selector, subtask) {
            let mut records = staged.records.records();
            let mut put = |record, stamp| _ = put_with_owner(buffers, |batch| batch, selector, record, stamp, subtask);
            for (watermark, times) in staged.stamps.by_watermark() {
                times.iter().zip(&mut records).for_each(|(&time, record)| put(record, Some((time, watermark))));
            }
            records.for_each(|record| put(record, None));
        }
        staged.clear();
        Ok(())
    }

    fn flush(&mut self, _: &mut Packet<B>, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        self.buffers.flush(reason, task)
    }
}

/// Shares out all the records at once if they have no times, and says whether it has. That reserves some room in each packet,
/// which would be too much for the many packets of a wide edge.
#[inline(always)]
fn share_out_untimed<B: Batch, F: KeySelector<B>>(
    buffers: &mut PartitionBuffers<Keyed<B, F::Column>>,
    staged: &mut Packet<B>,
    selector: &F,
    subtask: &Subtask,
) -> bool {
    let is_suited = staged.stamps.times.is_empty() && !buffers.edge().is_wide();
    let batches = buffers.packets.iter_mut().map(|packet| &mut packet.records);
    is_suited && Keyed::share_out(batches, &mut staged.records, selector, subtask)
}

/// Adds a record to the packet of its key's owner, and says whether that is now full. `part_of` gives the part of the
/// packet's batch that takes the record.
#[inline(always)]
fn put_with_owner<B: Batch, F: KeySelector<B>, P: Batch>(
    buffers: &mut PartitionBuffers<P>,
    part_of: impl FnOnce(&mut P) -> &mut Keyed<B, F::Column>,
    selector: &F,
    record: B::Record<'_>,
    stamp: Stamp,
    subtask: &Subtask,
) -> bool {
    let key = selector.carry(&record, subtask);
    let hash = selector.hash(&record, &key, subtask);
    // Where the packet's address need not wait for the hash, the processor overlaps one record with the next.
    let (limit, targets) = (buffers.limit, buffers.packets.len());
    let packet = if targets == 1 { &mut buffers.packets[0] } else { buffers.packet(hash.owner(targets)) };
    part_of(&mut packet.records).push_key(hash, key).push(record);
    packet.stamps.add(stamp);
    limit.is_reached(&packet.records)
}

/// What crosses an edge with a combiner: records as they are, and partial results.
pub(crate) type Combined<B, F, Partial> = Mixed<Keyed<B, <F as KeySelector<B>>::Column>, Vec<Partial>>;

/// Lets a combiner aggregate the records, and sends what that gives to the subtasks that own the keys.
pub struct Combining<B: Batch, F: KeySelector<B>, C: Combine<B>> {
    combiner: C,
    edge: CombiningEdge<B, F, C::Partial>,
    /// When the combiner must send all that it holds, for observers to see.
    shows_at: Option<Instant>,
}

struct CombiningEdge<B: Batch, F: KeySelector<B>, Partial> {
    selector: F,
    /// On behalf of the stage that the edge leads to.
    subtask: Subtask,
    buffers: PartitionBuffers<Combined<B, F, Partial>>,
}

impl<B: Batch, F: KeySelector<B>, C: Combine<B>> Outlet<'_, B, Combining<B, F, C>> {
    /// For a `key_by` edge that aggregates.
    pub fn combining() -> Self {
        Self::empty()
    }
}

impl<B: Batch, F: KeySelector<B>, C: Combine<B>> Combining<B, F, C> {
    pub(crate) fn new(combiner: C, selector: F, subtask: Subtask, outbox: Outbox<Combined<B, F, C::Partial>>) -> Self {
        let edge = CombiningEdge { selector, subtask, buffers: PartitionBuffers::new(outbox) };
        Self { combiner, edge, shows_at: None }
    }
}

impl<B: Batch, F: KeySelector<B>, C: Combine<B>> RecordWriter<B> for Combining<B, F, C> {
    #[inline(always)]
    fn stages(is_timed: bool) -> bool {
        C::TAKES_BATCHES && !is_timed
    }

    #[inline(always)]
    fn push(&mut self, record: B::Record<'_>, stamp: Stamp, task: &TaskContext<'_>) -> Flow {
        let out = CombinerOutput { edge: &mut self.edge, reason: FlushReason::Full, shows_sums: false, task };
        self.combiner.add(record, stamp, out)
    }

    fn take_staged(&mut self, staged: &mut Packet<B>, _: &TaskContext<'_>) -> Flow {
        if C::TAKES_BATCHES { self.combiner.add_batch(&mut staged.records) } else { Ok(()) }
    }

    fn flush(&mut self, _: &mut Packet<B>, reason: FlushReason, task: &TaskContext<'_>) -> Flow {
        let shows_sums = self.shows_at.take_if(|at| *at <= Instant::now()).is_some();
        self.combiner.flush(&mut CombinerOutput { edge: &mut self.edge, reason, shows_sums, task })?;
        // On a merged edge the sums leave at the end of each block.
        if task.job.gauges.is_observed() && !self.edge.buffers.edge().delivery.is_merged() {
            let due = self.shows_at.unwrap_or_else(|| Instant::now() + SHOW_SUMS_AFTER);
            self.shows_at = (!self.combiner.is_empty()).then_some(due);
            task.retry_at(self.shows_at);
        }
        self.edge.buffers.flush(reason, task)
    }
}

struct CombinerOutput<'o, B: Batch, F: KeySelector<B>, Partial> {
    edge: &'o mut CombiningEdge<B, F, Partial>,
    reason: FlushReason,
    shows_sums: bool,
    task: &'o TaskContext<'o>,
}

impl<B: Batch, F: KeySelector<B>, Partial> CombineOutput<B, Partial> for CombinerOutput<'_, B, F, Partial> {
    #[inline(always)]
    fn pass(&mut self, record: B::Record<'_>, stamp: Stamp) -> bool {
        let CombiningEdge { selector, subtask, buffers } = self.edge;
        put_with_owner(buffers, Mixed::next_left, selector, record, stamp, subtask)
    }

    #[inline]
    fn send_partial(&mut self, hash: KeyHash, partial: Partial, time: i64, ceiling: i64) -> Flow {
        let buffers = &mut self.edge.buffers;
        let (is_timed, owner) = (buffers.edge().clock.is_some(), hash.owner(buffers.packets.len()));
        let (limit, packet) = (buffers.limit, buffers.packet(owner));
        packet.records.push(Either::Right(partial));
        packet.stamps.add(is_timed.then_some((time, i64::MIN)));
        if !limit.is_reached(&packet.records) {
            return Ok(());
        }
        let header = FlushReason::Full.header(buffers.edge(), self.task);
        buffers.send(&Header { watermark: header.watermark.min(ceiling), idle: None, ..header }, self.task)
    }

    fn send_if_large(&mut self) -> Flow {
        self.edge.buffers.flush(FlushReason::Full, self.task)
    }

    fn progress(&self) -> SenderProgress {
        let edge = self.edge.buffers.edge();
        let header = self.reason.header(edge, self.task);
        SenderProgress {
            watermark: edge.clock.map_or(i64::MIN, |clock| self.task.clock(clock).highest()),
            is_idle: header.idle.is_some(),
            block_ends: header.block.is_some_and(|block| block.ends),
            sends_all: header.signal.is_some() || self.shows_sums,
        }
    }
}
