//! The part of a queue that lies on disk. This is an external merge sort which can be added to while it is being read.
//!
//! 1. A [`Queue`] that has too many items in memory writes them all, in order, as one *run* of its [`Backlog`].
//! 2. One chunk of each run is in memory. The backlog's first item is the least of those that begin these chunks.
//! 3. Of equal items the one that came first leaves first. So an older run wins a tie, and any run wins one with memory.
//! 4. When there are many runs of one size, they are merged into one.
//! 5. A run's file never changes, so a checkpoint links it, and notes how far it has been read.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::iter;
use std::sync::Arc;

use dataflow_core::codec::{Data, Encoder, values};
use dataflow_core::{Cause, panics};

use crate::disk::{Chunks, View, WorkingFolder};
use crate::footprint::Footprint;
use crate::snapshot::{Destination, cannot_save};

/// So many runs are merged at once.
const FAN_IN: usize = 32;

/// The least and the most memory that the items of a chunk take.
const CHUNK_BYTES: (usize, usize) = (512, 256 << 10);

/// Items of so few bytes stay in memory under any budget.
const FEW_BYTES: usize = 1 << 10;

/// Items that leave in an order, and can wait on disk. A store lists it in its [`Tables`](crate::snapshot::Tables).
pub trait Queue {
    /// What waits.
    type Item;
    /// An item as it is read.
    type Read: Data;

    /// Writes what is read as one [`Read`](Self::Read).
    fn put(item: &Self::Item, out: &mut Encoder) -> Result<(), Cause>;

    /// Makes an item again.
    fn take(read: Self::Read) -> Self::Item;

    /// The item that is less leaves first.
    fn order(one: &Self::Item, other: &Self::Item) -> Ordering;

    /// Its items on disk.
    fn backlog(&self) -> &Backlog<Self::Item>;

    /// The same, to change.
    fn backlog_mut(&mut self) -> &mut Backlog<Self::Item>;

    /// How many items it has in memory.
    fn in_memory(&self) -> usize;

    /// Writes one of those items, to be measured. `index` is below their number.
    fn put_sample(&self, index: usize, out: &mut Encoder) -> Result<(), Cause>;

    /// Moves all of them to its backlog, with [`Backlog::add`].
    fn spill(&mut self) -> Result<(), Cause>;
}

/// The items of a [`Queue`] that lie on disk. A failure of the disk unwinds to the worker, by [`panics::fail`].
pub struct Backlog<T> {
    len: usize,
    most_in_memory: usize,
    /// `Some` once a store has listed the queue.
    disk: Option<Box<Disk<T>>>,
    pub(crate) footprint: Footprint,
}

struct Disk<T> {
    folder: Arc<WorkingFolder>,
    node: usize,
    format: Format<T>,
    items_in_a_chunk: usize,
    /// By their first items, with the least at the end.
    runs: Vec<SortedRun<T>>,
    runs_written: u64,
}

/// What a backlog needs of a [`Queue`], so that a queue which no store lists can have items of any type.
struct Format<T> {
    put: fn(&T, &mut Encoder) -> Result<(), Cause>,
    /// Tells an encoder the type that its values must read back as, if a checkpoint will hold them.
    expect: fn(&Encoder),
    read: fn(&[u8]) -> Result<VecDeque<T>, Cause>,
    order: fn(&T, &T) -> Ordering,
}

struct SortedRun<T> {
    /// What is left of the first chunk. It is never empty.
    head: VecDeque<T>,
    /// How many items of that chunk have left.
    taken: usize,
    chunks: Chunks,
    len: usize,
    /// It is higher for a run whose items came later.
    number: u64,
    /// How many times its items have been merged.
    level: u32,
}

const IS_LISTED: &str = "only a queue that a store lists is ever full";

impl<T> Default for Backlog<T> {
    fn default() -> Self {
        Self { len: 0, most_in_memory: usize::MAX, disk: None, footprint: Footprint::default() }
    }
}

impl<T> Backlog<T> {
    /// How many items it has.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether a queue with so many items in memory must spill them. One that can grow much within a step asks this.
    #[inline(always)]
    pub fn is_due(&self, in_memory: usize) -> bool {
        in_memory > self.most_in_memory
    }

    /// Its first item.
    #[inline]
    pub fn first(&self) -> Option<&T> {
        self.disk.as_ref()?.runs.last()?.head.front()
    }

    /// Takes out its first item.
    #[inline(never)]
    pub fn pop(&mut self) -> Option<T> {
        let Disk { runs, format, node, .. } = self.disk.as_deref_mut()?;
        let first = format.pop(runs).unwrap_or_else(|cause| panics::fail(*node, &cause))?;
        self.len -= 1;
        Some(first)
    }

    /// Adds `len` items, which are in order, and which came after all that it has.
    #[cold]
    pub fn add(&mut self, len: usize, items: &mut dyn Iterator<Item = T>) {
        if len > 0 {
            let disk = self.disk.as_deref_mut().expect(IS_LISTED);
            disk.add(len, items).unwrap_or_else(|cause| panics::fail(disk.node, &cause));
            self.len += len;
        }
    }

    /// Drops all its items.
    pub(crate) fn clear(&mut self) {
        self.disk.iter_mut().for_each(|disk| disk.runs.clear());
        self.len = 0;
    }

    pub(crate) fn item_bytes(&self) -> usize {
        (size_of::<T>() + self.footprint.owned()).max(1)
    }

    /// Lets its queue have so many `bytes` of items in memory, and sizes its chunks to match.
    pub(crate) fn fit<Q: Queue<Item = T>>(&mut self, bytes: usize, expect: fn(&Encoder), to: &Destination<'_>) {
        let item_bytes = self.item_bytes();
        let disk = self.disk.get_or_insert_with(|| {
            let read = |bytes: &[u8]| values(bytes).map(|read| read.map(Q::take)).collect();
            Box::new(Disk {
                folder: Arc::clone(to.folder),
                node: to.node,
                format: Format { put: Q::put, expect, read, order: Q::order },
                items_in_a_chunk: 1,
                runs: Vec::new(),
                runs_written: 0,
            })
        });
        disk.items_in_a_chunk = (bytes / (4 * FAN_IN)).clamp(CHUNK_BYTES.0, CHUNK_BYTES.1).div_ceil(item_bytes);
        self.most_in_memory = bytes.max(FEW_BYTES) / item_bytes;
    }

    /// What is left of each run, the oldest first, with how many items of its first chunk have left.
    pub(crate) fn views(&self) -> impl Iterator<Item = (View, usize)> {
        let mut runs: Vec<&SortedRun<T>> = self.disk.iter().flat_map(|disk| &disk.runs).collect();
        runs.sort_by_key(|run| run.number);
        runs.into_iter().map(|run| (run.chunks.view(), run.taken))
    }
}

impl<T> Disk<T> {
    fn add(&mut self, len: usize, items: &mut dyn Iterator<Item = T>) -> Result<(), Cause> {
        self.write(len, 0, &mut items.map(Ok))?;
        // The runs of the lowest level are the newest, so merging them keeps the order of equal items.
        let mut level = 0;
        while self.runs.iter().filter(|run| run.level == level).count() >= FAN_IN {
            let mut merged: Vec<_> = self.runs.extract_if(.., |run| run.level == level).collect();
            let (len, format) = (merged.iter().map(|run| run.len).sum(), Format { ..self.format });
            level += 1;
            self.write(len, level, &mut iter::from_fn(|| format.pop(&mut merged).transpose()))?;
        }
        Ok(())
    }

    fn write(
        &mut self,
        len: usize,
        level: u32,
        items: &mut dyn Iterator<Item = Result<T, Cause>>,
    ) -> Result<(), Cause> {
        let chunks = Chunks::write(&self.folder, len.div_ceil(self.items_in_a_chunk), &mut || {
            let mut out = Encoder::default();
            for item in items.take(self.items_in_a_chunk) {
                (self.format.put)(&item?, &mut out).map_err(cannot_save)?;
            }
            // Items that are being merged have passed this check before.
            if level == 0 {
                (self.format.expect)(&out);
                out.verify().map_err(cannot_save)?;
            }
            Ok(out.bytes)
        })?;
        self.runs_written += 1;
        let head = (self.format.read)(chunks.first(&mut Vec::new())?)?;
        self.runs.push(SortedRun { head, taken: 0, chunks, len, number: self.runs_written, level });
        self.format.place_last(&mut self.runs);
        Ok(())
    }
}

impl<T> Format<T> {
    /// Takes the first item of some runs that are in order.
    fn pop(&self, runs: &mut Vec<SortedRun<T>>) -> Result<Option<T>, Cause> {
        let Some(run) = runs.last_mut() else { return Ok(None) };
        let first = run.head.pop_front();
        (run.len, run.taken) = (run.len - 1, run.taken + 1);
        if run.head.is_empty() {
            if !run.chunks.advance() {
                runs.pop();
                return Ok(first);
            }
            (run.head, run.taken) = ((self.read)(run.chunks.first(&mut Vec::new())?)?, 0);
        }
        self.place_last(runs);
        Ok(first)
    }

    /// Moves the last run to its place among the others, which are in order.
    fn place_last(&self, runs: &mut [SortedRun<T>]) {
        let Some((last, others)) = runs.split_last() else { return };
        let leaves_later = |other: &SortedRun<T>| {
            (self.order)(&other.head[0], &last.head[0]).then(other.number.cmp(&last.number)).is_gt()
        };
        if !others.last().is_none_or(leaves_later) {
            let place = others.partition_point(leaves_later);
            runs[place..].rotate_right(1);
        }
    }
}
