//! The records that wait to go round a loop.

use std::collections::VecDeque;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use dataflow_core::Cause;
use dataflow_core::batch::BatchLimit;
use dataflow_core::codec::{Data, Encoder, Exact, ExactRef};
use dataflow_core::error::Flow;
use dataflow_core::sync::lock;
use dataflow_state::snapshot::{ListState, StateError, StateVisitor};

use crate::context::TaskState;
use crate::restored::Restored;
use crate::task::chain;

/// How many emptied batches a queue keeps for reuse.
const SPARES: usize = 8;

/// What a checkpoint says that a loop's part holds.
const HOLDS: &str = "iterate";

type Visit<T> = fn(&mut Queue<T>, usize, &mut StateVisitor<'_>) -> Result<(), StateError>;

/// The way from the tail of a loop back to its head: a queue for each subtask.
pub struct Feedback<T>(Arc<Shared<T>>);

struct Shared<T> {
    /// Only one worker uses each, so nobody ever waits for a lock.
    queues: Vec<Mutex<Queue<T>>>,
    /// Set in a checkpointed job.
    visit: OnceLock<Visit<T>>,
}

impl<T> Feedback<T> {
    pub(crate) fn new(parallelism: usize, batch_size: usize) -> Self {
        let queue = |_| Queue {
            batches: VecDeque::new(),
            newcomers: VecDeque::new(),
            spares: Vec::new(),
            batch_len: BatchLimit::of::<Vec<T>>(batch_size).records,
            has_grown: false,
            probing: Probing::Due,
        };
        Self(Arc::new(Shared { queues: (0..parallelism).map(queue).map(Mutex::new).collect(), visit: OnceLock::new() }))
    }

    /// Has checkpoints save the records in the queues.
    pub fn save_in_checkpoints(&self)
    where
        T: Data,
    {
        self.0.visit.get_or_init(|| |queue, node, visitor| visitor.list(node, HOLDS, Some(queue)));
    }

    pub(super) fn queue(&self, subtask: usize) -> MutexGuard<'_, Queue<T>> {
        lock(&self.0.queues[subtask])
    }

    /// Leads `visitor` to the queue of one subtask of `node`.
    pub(super) fn visit(&self, node: usize, subtask: usize, visitor: &mut StateVisitor<'_>) -> Result<(), StateError> {
        self.0.visit.get().map_or(Ok(()), |visit| visit(&mut self.queue(subtask), node, visitor))
    }

    /// Loads the records that a subtask resumes with. They have no keys here, so the saved queues are dealt out in turn.
    pub(super) fn restore(&self, restored: &Restored, task: &TaskState) -> Flow {
        let (node, index) = (task.subtask.node(), task.subtask.index());
        for state in restored.states(node).iter().filter(|state| state.subtask % task.subtask.parallelism() == index) {
            for part in &state.parts {
                chain::restore(node, state, part, task, &mut |visitor| self.visit(node, index, visitor))?;
            }
        }
        Ok(())
    }
}

impl<T> Clone for Feedback<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// First in, first out, so that a search goes breadth first.
pub(super) struct Queue<T> {
    /// None of them is empty.
    batches: VecDeque<Vec<T>>,
    /// Records of the input that a [`SlowStart`](super::slow_start::SlowStart) has yet to let in.
    newcomers: VecDeque<T>,
    spares: Vec<Vec<T>>,
    batch_len: usize,
    /// Whether records have been added since the head's last probe.
    pub has_grown: bool,
    pub probing: Probing,
}

/// Where a subtask is in finding the end of its loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Probing {
    /// The head may send a probe.
    Due,
    UnderWay,
    /// A probe has found the loop empty while an input was still open.
    FoundCaughtUp,
    /// A probe has found the loop empty after all its inputs had ended.
    FoundEnd,
}

impl<T> Queue<T> {
    pub fn is_empty(&self) -> bool {
        self.batches.is_empty() && self.newcomers.is_empty()
    }

    pub fn len(&self) -> usize {
        self.batches.iter().map(Vec::len).sum::<usize>() + self.newcomers.len()
    }

    /// Whether more than one batch waits to go round.
    pub fn is_long(&self) -> bool {
        self.batches.len() > 1
    }

    pub fn has_newcomers(&self) -> bool {
        !self.newcomers.is_empty()
    }

    /// Adds records that do not go round until they are [let in](Self::let_in).
    pub fn push_newcomers(&mut self, records: impl Iterator<Item = T>) {
        self.newcomers.extend(records);
        self.has_grown |= self.has_newcomers();
    }

    /// Moves at most so many newcomers to the end of the queue.
    pub fn let_in(&mut self, most: usize) {
        let mut newcomers = mem::take(&mut self.newcomers);
        newcomers.drain(..most.min(newcomers.len())).for_each(|record| self.push(1, [record].into_iter()));
        self.newcomers = newcomers;
    }

    /// Adds `len` records. Small batches are joined, so that they go round as a large one.
    pub fn push(&mut self, len: usize, records: impl Iterator<Item = T>) {
        if len == 0 {
            return;
        }
        self.has_grown = true;
        match self.batches.back_mut().filter(|last| last.len() + len <= self.batch_len) {
            Some(last) => last.extend(records),
            None => {
                let mut batch = self.spares.pop().unwrap_or_default();
                batch.extend(records);
                self.batches.push_back(batch);
            }
        }
    }

    /// Moves at most so many of the first records into `batch`, which is empty.
    pub fn take(&mut self, most: usize, batch: &mut Vec<T>) {
        if let Some(first) = self.batches.pop_front_if(|first| first.len() <= most) {
            let spare = mem::replace(batch, first);
            self.spares.extend((self.spares.len() < SPARES).then_some(spare));
        } else if let Some(first) = self.batches.front_mut() {
            batch.extend(first.drain(..most));
        }
    }
}

impl<T: Data> ListState for Queue<T> {
    type Saved = Exact<T>;

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.batches.iter().flatten().chain(&self.newcomers).try_for_each(|record| out.put(&ExactRef(record)))
    }

    fn load(&mut self, Exact(record): Exact<T>) {
        self.push(1, [record].into_iter());
    }
}
