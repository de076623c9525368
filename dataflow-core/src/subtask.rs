//! One subtask's view of its job.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Wake, Waker};

use crate::error::{Cause, Halt, Stopping};

/// What a [`Subtask`] may ask of the runtime. Most methods serve the method of `Subtask` that has the same name.
#[allow(missing_docs)]
pub trait JobContext: Send + Sync {
    fn wake(&self, worker: usize);
    fn stop_job(&self);
    fn note_spent_input(&self, name: &str);
    fn fail(&self, node: usize, subtask: Option<usize>, cause: Cause) -> Halt;
    fn wall_time(&self) -> i64;
    fn batch_size(&self) -> usize;
    fn busy_cores(&self) -> usize;
    fn output_paths(&self) -> Vec<PathBuf>;

    fn request_barrier(&self) -> u64;
    fn passed_barrier(&self) -> u64;
    fn published_barrier(&self) -> u64;
    fn keeps_state(&self) -> bool;

    fn takes_checkpoints(&self) -> bool;
    fn is_trial(&self) -> bool;
    fn drops_state(&self, name: &str) -> bool;
    fn request_checkpoint(&self);
    fn await_checkpoint(&self) -> Result<(), Halt>;

    /// In process 0, sends a message to the source at `node` in every other process.
    fn send_to_other_processes(&self, node: usize, message: Vec<u8>);
    /// In any other process, waits for the next such message.
    fn receive_from_first_process(&self, node: usize) -> Result<Vec<u8>, Halt>;
}

/// The reasons that a job has to end early, as bits. A source may read them for every record, so they are in one word,
/// and not behind a call of [`JobContext`].
#[derive(Default)]
pub struct StopFlags(AtomicU8);

impl StopFlags {
    /// The job is to stop part of the way through.
    pub const STOPPED: u8 = 1;
    /// The job is to end as if its input had.
    pub const DRAINED: u8 = 2;
    /// The job has failed.
    pub const CANCELLED: u8 = 4;

    /// The flags that are set.
    #[inline]
    pub fn get(&self) -> u8 {
        self.0.load(SeqCst)
    }

    /// Sets `flags`, and says whether any of them was not set before.
    pub fn set(&self, flags: u8) -> bool {
        self.0.fetch_or(flags, SeqCst) & flags != flags
    }
}

/// Which subtask a [`Subtask`] is.
#[derive(Clone, Copy)]
pub struct SubtaskId {
    /// The plan's node that answers for its failure.
    pub node: usize,
    /// Its number among the node's subtasks.
    pub index: usize,
    /// How many subtasks the node has.
    pub parallelism: usize,
    /// The worker that runs it.
    pub worker: usize,
}

/// One of the parallel instances of a source, operator or sink, and its handle on the running job.
#[derive(Clone)]
pub struct Subtask {
    id: SubtaskId,
    pub(crate) job: Arc<dyn JobContext>,
    flags: Arc<StopFlags>,
}

impl Subtask {
    /// Its number, counted from 0.
    #[inline]
    pub fn index(&self) -> usize {
        self.id.index
    }

    /// How many there are.
    #[inline]
    pub fn parallelism(&self) -> usize {
        self.id.parallelism
    }

    /// Has its reader polled again soon. Any thread may call this.
    pub fn wake(&self) {
        self.job.wake(self.id.worker);
    }

    /// A waker that calls [`wake`](Self::wake), for a reader that polls a future or a stream.
    pub fn waker(&self) -> Waker {
        struct Waking(Subtask);

        impl Wake for Waking {
            fn wake(self: Arc<Self>) {
                self.0.wake();
            }
        }

        Arc::new(Waking(self.clone())).into()
    }

    /// Whether sources are to read no more, because the job has been stopped or drained, or has failed.
    #[inline]
    pub fn is_stopping(&self) -> bool {
        self.flags.get() != 0
    }

    /// Whether the job is ending as if its input were complete, because it has been drained and not stopped.
    pub fn is_draining(&self) -> bool {
        self.flags.get() == StopFlags::DRAINED
    }

    /// Whether the job has failed, so that a writer should give up waiting.
    pub fn is_cancelled(&self) -> bool {
        self.flags.get() & StopFlags::CANCELLED != 0
    }

    /// Stops the job, as `Handle::stop` does.
    pub fn stop_job(&self) {
        self.job.stop_job();
    }

    /// The wall time in milliseconds since the epoch, by a [`TestClock`](crate::TestClock) if the job has one.
    pub fn wall_time(&self) -> i64 {
        self.job.wall_time()
    }

    /// Has every source of the job put a barrier behind the records that it has read, and returns the barrier's
    /// number. Numbers count up from 1.
    pub fn request_barrier(&self) -> u64 {
        self.job.request_barrier()
    }

    /// The latest barrier such that every record before it has been through the whole job.
    pub fn passed_barrier(&self) -> u64 {
        self.job.passed_barrier()
    }

    /// The latest barrier such that the sinks have published all that came of the records before it. In a job that
    /// holds records back, as windows, joins and timers do, or that [keeps state](Self::keeps_state), it stays 0.
    pub fn published_barrier(&self) -> u64 {
        self.job.published_barrier()
    }

    /// Whether the job has state that outlasts its input, such as a running `sum`, the table of a `with_latest` or a
    /// `#[state]`. Without checkpoints, the next run can rebuild that state only by reading the same records again.
    pub fn keeps_state(&self) -> bool {
        self.job.keeps_state()
    }

    /// The [`output_path`](crate::Sink::output_path) of each sink of the job, and `FOLDER/*` for its checkpoints.
    pub fn output_paths(&self) -> Vec<PathBuf> {
        self.job.output_paths()
    }

    /// Whether this run has a checkpoint folder.
    pub fn takes_checkpoints(&self) -> bool {
        self.job.takes_checkpoints()
    }

    /// Has a checkpoint taken without waiting for the interval, if the job takes any.
    pub fn request_checkpoint(&self) {
        self.job.request_checkpoint();
    }

    /// Unless the sources are paused for a checkpoint, asks for one and waits until it has begun, which is after the sinks
    /// have committed the last. A [`Writer`](crate::Writer) that is full holds the job back by calling this for each
    /// record: until its next [`prepare`](crate::Writer::prepare), it then gets only what comes of records already read.
    pub fn await_checkpoint(&self) -> Result<(), Stopping> {
        self.job.await_checkpoint().map_err(|Halt| Stopping)
    }
}

#[doc(hidden)]
impl Subtask {
    pub fn new(id: SubtaskId, job: Arc<dyn JobContext>, flags: Arc<StopFlags>) -> Self {
        Self { id, job, flags }
    }

    /// Notes that the job has begun to read a stream of bytes that it cannot read again, such as a pipe. Another attempt
    /// could start in the middle of a record there, so a supervised job is not restarted.
    pub fn note_spent_input(&self, name: &str) {
        self.job.note_spent_input(name);
    }

    #[inline]
    pub fn node(&self) -> usize {
        self.id.node
    }

    #[inline]
    pub fn worker(&self) -> usize {
        self.id.worker
    }

    /// Whether the job only checks that it could resume.
    pub fn is_trial(&self) -> bool {
        self.job.is_trial()
    }

    /// How many cores the job's workers in this process can keep busy.
    pub fn busy_cores(&self) -> usize {
        self.job.busy_cores()
    }

    /// The same subtask, with `node` answering for its failure.
    #[must_use]
    pub fn of_node(&self, node: usize) -> Self {
        Self { id: SubtaskId { node, ..self.id }, ..self.clone() }
    }

    /// The same subtask, as the only one of a source that another source holds.
    pub(crate) fn alone(&self) -> Self {
        Self { id: SubtaskId { index: 0, parallelism: 1, ..self.id }, ..self.clone() }
    }

    /// Fails the job.
    #[cold]
    pub fn fail(&self, cause: impl Into<Cause>) -> Halt {
        self.job.fail(self.id.node, Some(self.id.index), cause.into())
    }
}

impl fmt::Debug for Subtask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "subtask {} of {}", self.index(), self.parallelism())
    }
}
