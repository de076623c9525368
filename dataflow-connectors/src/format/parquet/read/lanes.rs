//! Shares the decoding of a file among the subtasks that read it, and gives its batches in order.
//!
//! The file is a sequence of *runs* of row groups, and its columns are divided among a few *lanes*. Each lane of each run
//! has a reader of its own, so one thread at a time can decode it, while other threads decode other lanes.
//!
//! 1. The next batch is whole once each lane of the first run has a slice of it ready.
//! 2. A subtask that needs that batch takes a lane which lacks its slice, and decodes the slice without any lock.
//! 3. If other subtasks have all such lanes, it decodes a slice of a later batch instead, perhaps of a later run.
//! 4. It sleeps only if the slices that are ready already take too much memory, or every lane is taken.
//!
//! Which thread decodes what has no effect on the batches. An error waits in its slice's place, so it too comes in order.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

use dataflow_core::Cause;

use super::batches::{LaneReader, Layout, RowBatch, Run, Slice};
use crate::lock;

/// How much may be decoded ahead, for each subtask that would otherwise sleep.
const BYTES_AHEAD: usize = 8 << 20;

static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, Into::into));

pub(super) struct Batches(Arc<Shared>);

struct Shared {
    layout: Layout,
    state: Mutex<State>,
    /// Told when a slice is ready, if anyone sleeps.
    progress: Condvar,
}

struct State {
    open: VecDeque<OpenRun>,
    /// The run that follows the open ones.
    later: Option<Run>,
    runs_given: usize,
    batches_given: u64,
    ready_bytes: usize,
    /// How many threads wait for a batch, and how many of those are asleep.
    waiting: usize,
    sleeping: usize,
}

struct OpenRun {
    /// How many of its rows are in no batch yet.
    rows: usize,
    lanes: Vec<Lane>,
}

struct Lane {
    /// None while a thread has it, and after its last slice or an error.
    reader: Option<LaneReader>,
    ready: VecDeque<Result<Slice, Cause>>,
}

impl Batches {
    /// This process's rows after the first `skipped`.
    pub fn new(layout: Layout, skipped: usize) -> Self {
        let (open, later) = (VecDeque::new(), layout.own_run(layout.first_run(skipped)));
        let state = State { open, later, runs_given: 0, batches_given: 0, ready_bytes: 0, waiting: 0, sleeping: 0 };
        Self(Arc::new(Shared { layout, state: Mutex::new(state), progress: Condvar::new() }))
    }

    pub fn layout(&self) -> &Layout {
        &self.0.layout
    }

    /// The work that [`next`](Self::next) would have to do first, if any. Many threads may do it together.
    pub fn preparation(&self) -> Option<impl FnOnce() + use<>> {
        let state = lock(&self.0.state);
        let (shared, batch) = (!state.has_batch()).then(|| (Arc::clone(&self.0), state.batches_given))?;
        Some(move || drop(shared.prepare(batch)))
    }

    pub fn next(&mut self) -> Result<Option<RowBatch>, Cause> {
        let batch = lock(&self.0.state).batches_given;
        let mut state = self.0.prepare(batch);
        let Some(run) = state.open.front_mut() else { return Ok(None) };
        let slices = run.lanes.iter_mut().filter_map(|lane| lane.ready.pop_front()).collect::<Result<Vec<_>, _>>();
        let slices = slices.inspect_err(|_| state.abandon())?;
        (state.open[0].rows, state.batches_given) = (state.open[0].rows - slices[0].rows, batch + 1);
        state.ready_bytes -= slices.iter().map(|slice| slice.bytes).sum::<usize>();
        if state.open.pop_front_if(|run| run.rows == 0).is_some() {
            state.runs_given += 1;
        }
        drop(state);
        self.0.layout.batch_of(slices).map(Some)
    }
}

impl Shared {
    /// Works until the batch of that number is whole, or has been given out.
    fn prepare(&self, batch: u64) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.waiting += 1;
        while state.batches_given == batch && !state.has_batch() {
            let Some((run, lane, mut reader)) = state.take_lane(&self.layout) else {
                state.sleeping += 1;
                state = self.progress.wait(state).unwrap_or_else(PoisonError::into_inner);
                state.sleeping -= 1;
                continue;
            };
            drop(state);
            let slice = reader.next(&self.layout);
            let reader = (slice.is_ok() && reader.has_rows()).then_some(reader);
            state = lock(&self.state);
            state.give_back(run, lane, reader, slice);
            if state.sleeping > 0 {
                self.progress.notify_all();
            }
        }
        state.waiting -= 1;
        state
    }
}

impl State {
    /// Whether the next batch is whole, or the file has ended.
    fn has_batch(&self) -> bool {
        self.open.front().map_or(self.later.is_none(), |run| run.lanes.iter().all(|lane| !lane.ready.is_empty()))
    }

    /// Takes the reader of the lane that is most needed, and gives the numbers of its run and of the lane.
    fn take_lane(&mut self, layout: &Layout) -> Option<(usize, usize, LaneReader)> {
        let threads = self.waiting.min(*CORES);
        // Each open run holds a page of every column, so there are no more than there are threads to decode them.
        if self.open.len() < threads
            && let Some(run) = self.later.take()
        {
            self.later = layout.own_run(layout.run_after(&run));
            let lanes = layout.readers(&run).map(|reader| Lane { reader: Some(reader), ready: VecDeque::new() });
            self.open.push_back(OpenRun { rows: layout.own_rows(&run), lanes: lanes.collect() });
        }
        let has_room = self.ready_bytes < (threads - 1) * BYTES_AHEAD;
        let lanes =
            self.open.iter_mut().enumerate().flat_map(|(run, open)| {
                open.lanes.iter_mut().enumerate().map(move |(number, lane)| (run, number, lane))
            });
        // A lane's first slices are often its slowest, since they decompress pages that many slices share.
        let (run, number, lane) =
            lanes.filter(|(.., lane)| lane.reader.is_some()).min_by_key(|(.., lane)| lane.ready.len())?;
        let is_needed = run == 0 && lane.ready.is_empty();
        Some((self.runs_given + run, number, lane.reader.take_if(|_| is_needed || has_room)?))
    }

    fn give_back(&mut self, run: usize, lane: usize, reader: Option<LaneReader>, slice: Result<Slice, Cause>) {
        let Some(run) = self.open.get_mut(run - self.runs_given) else { return };
        self.ready_bytes += slice.as_ref().map_or(0, |slice| slice.bytes);
        run.lanes[lane].reader = reader;
        run.lanes[lane].ready.push_back(slice);
    }

    /// Ends the file after an error, so that no thread waits for the lane that failed.
    fn abandon(&mut self) {
        self.open.clear();
        self.later = None;
    }
}
