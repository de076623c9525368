//! The traits of a source.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::multi_split::MultiSplit;
use super::{BoxSource, Feed, Meter, NamedSource};
use crate::batch::{Batch, Lend};
use crate::error::{Cause, Stopping};
use crate::panics;
use crate::subtask::Subtask;

/// Where records come from. An expression of such a type can start a pipeline.
///
/// The job calls [`open`](Self::open) once, then [`reader`](Self::reader) on the thread of each subtask, and
/// [`close`](Self::close) when it has ended well.
pub trait Source: Send + Sync {
    /// `Vec<T>` for records of type `T`, or [`Text`](crate::Text) for `&str`.
    type Batch: Batch;

    /// Whether it can run as more than one subtask. In a cluster, each process that runs one has a source of its own,
    /// so they must divide the input by [`Subtask::index`], or else [read in blocks](Opening::read_in_blocks).
    const PARALLEL: bool = false;

    /// Finds the input, so that a mistake such as a missing file fails the job before any record flows.
    fn open(&mut self, _opening: &mut Opening) -> Result<(), Cause> {
        Ok(())
    }

    /// Makes the reader of one subtask.
    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause>;

    /// Called when the job has ended without a failure and its sinks have published every record that was read. A job
    /// that is stopped at a checkpoint calls [`Replay::acknowledge`](super::Replay::acknowledge) alone.
    fn close(&self) -> Result<(), Cause> {
        Ok(())
    }

    /// What it reads, such as a path or a topic. In a [list](super::SourceList), a checkpoint keeps its position under
    /// this name, so a job with checkpoints refuses a list in which two have the same name, or two have none.
    fn input_name(&self) -> Option<String> {
        None
    }

    /// Gives it another [`input_name`](Self::input_name), as for topics of one name on two clusters.
    fn named(self, name: impl Into<String>) -> NamedSource<Self>
    where
        Self: Sized,
    {
        NamedSource { source: self, name: name.into() }
    }

    /// Whether its position says what has ended, so that the job is to resume it even after its end.
    #[doc(hidden)]
    fn remembers_its_end(&self) -> bool {
        false
    }

    /// Hides its type, so that a program can choose among sources of several kinds at run time. A source that is
    /// [`Replay`](super::Replay) overrides this with [`BoxSource::replaying`].
    fn boxed(self) -> BoxSource<<Self::Batch as Lend>::Owned>
    where
        Self: Sized + 'static,
    {
        BoxSource::new(self)
    }
}

/// A source of owned records of type `T`: the bound for a job that is generic over its source.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source of owned records of type `{T}`",
    note = "`read_csv` and the other sources that go through serde need records that are `Deserialize`",
    note = "a source that lends its lines, as `read_lines` does, is an `impl Source<Batch = dataflow::Text>`"
)]
pub trait SourceOf<T>: Source<Batch = Vec<T>> {}

#[diagnostic::do_not_recommend]
impl<T, S: Source<Batch = Vec<T>>> SourceOf<T> for S {}

/// What a source learns about its job, and tells it, in [`Source::open`].
#[derive(Debug)]
pub struct Opening {
    /// The first subtask of this process.
    subtask: Subtask,
    processes: usize,
    is_timed: bool,
    blocks: Option<BlockOrder>,
    meter: Meter,
}

/// Whether the blocks of a source that reads in blocks keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
pub enum BlockOrder {
    /// Later stages get them in the input's order.
    Kept,
    /// Later stages get them in any order.
    Waived,
}

impl Opening {
    #[doc(hidden)]
    pub fn new(subtask: Subtask, processes: usize, is_timed: bool, meter: Meter) -> Self {
        Self { subtask, processes, is_timed, blocks: None, meter }
    }

    /// For a source within this one, which is to run as one subtask in this process. One of several has a `name`.
    pub(super) fn alone(&self, name: Option<&str>) -> Self {
        Self::new(self.subtask.alone(), 1, self.is_timed, self.meter.add_part(name))
    }

    /// Whether the job only checks that it could resume.
    #[doc(hidden)]
    pub fn is_trial(&self) -> bool {
        self.subtask.job.is_trial()
    }

    /// Whether `--drop-state` has this name.
    #[doc(hidden)]
    pub fn drops_state(&self, name: &str) -> bool {
        self.subtask.job.drops_state(name)
    }

    /// What the source has promised about blocks, if it reads in blocks.
    #[doc(hidden)]
    pub fn blocks(&self) -> Option<BlockOrder> {
        self.blocks
    }

    /// The source's place among the job's nodes.
    #[doc(hidden)]
    pub fn node(&self) -> usize {
        self.subtask.node()
    }

    /// How many subtasks will read.
    pub fn parallelism(&self) -> usize {
        self.subtask.parallelism()
    }

    /// How many processes those subtasks are in. Each opens a source of its own.
    pub fn processes(&self) -> usize {
        self.processes.min(self.parallelism())
    }

    /// Which of those processes this is. It runs the subtasks whose index leaves this remainder, divided by
    /// [`processes`](Self::processes).
    pub fn process(&self) -> usize {
        self.subtask.index()
    }

    /// Gives every process what `find` gives in process 0, such as where to start in an input that is changing. All
    /// must call this alike.
    pub fn agree<T: Serialize + DeserializeOwned>(&self, find: impl FnOnce() -> Result<T, Cause>) -> Result<T, Cause> {
        let (job, node) = (&self.subtask.job, self.subtask.node());
        if self.process() > 0 {
            return Ok(rmp_serde::from_slice(&job.receive_from_first_process(node).or(Err(Stopping))?)?);
        }
        let found = find()?;
        if self.processes() > 1 {
            job.send_to_other_processes(node, rmp_serde::to_vec_named(&found)?);
        }
        Ok(found)
    }

    /// Whether an `event_time` stage takes its times from these records, so that each split has a watermark.
    pub fn is_timed(&self) -> bool {
        self.is_timed
    }

    /// Where to report the input's size, and later its bad records and lag.
    pub fn meter(&self) -> Meter {
        self.meter.clone()
    }

    /// Promises that the input is one sequence, cut into blocks that subtasks claim in order. Each poll that returns
    /// [`Polled::Records`] then reads one whole block and names it with [`Intake::set_block`], and the job keeps the
    /// input's order. Only a [`Reader::polled`] with one split can keep this promise.
    ///
    /// In a cluster every process must cut the same blocks, for which [`Intake::wanted`] is then always the same. Each
    /// keeps its own, and the job drops the others.
    pub fn read_in_blocks(&mut self) {
        self.blocks = Some(BlockOrder::Kept);
    }

    /// As [`read_in_blocks`](Self::read_in_blocks), but lets later stages take the blocks in any order.
    pub fn read_in_unordered_blocks(&mut self) {
        self.blocks = Some(BlockOrder::Waived);
    }
}

/// How one subtask of a source gets its records.
pub struct Reader<'a, B> {
    poll: Box<dyn Poll<B> + 'a>,
    threads: ReaderThreads<'a>,
}

/// The work of the threads that fill a reader's buffers. The runtime starts them.
#[derive(Default)]
pub struct ReaderThreads<'a> {
    /// The job's end waits for these.
    pub joined: Vec<Box<dyn FnOnce() + Send + 'a>>,
    /// The job's end leaves these behind.
    pub detached: Vec<Box<dyn FnOnce() + Send>>,
}

impl ReaderThreads<'_> {
    pub(super) fn extend(&mut self, other: Self) {
        self.joined.extend(other.joined);
        self.detached.extend(other.detached);
    }
}

impl<'a, B: Batch> Reader<'a, B> {
    pub(super) fn from_parts(poll: Box<dyn Poll<B> + 'a>, threads: ReaderThreads<'a>) -> Self {
        Self { poll, threads }
    }

    #[doc(hidden)]
    pub fn into_parts(self) -> (Box<dyn Poll<B> + 'a>, ReaderThreads<'a>) {
        (self.poll, self.threads)
    }

    /// A reader that never waits, and so runs on the worker's own thread: the fastest kind.
    pub fn polled(poll: impl Poll<B> + 'a) -> Self {
        Self { poll: Box::new(poll), threads: ReaderThreads::default() }
    }

    /// The same threads, with the [`Poll`] that `wrap` puts around this reader's own.
    #[doc(hidden)]
    pub fn wrapped<P: Poll<B> + 'a>(self, wrap: impl FnOnce(Box<dyn Poll<B> + 'a>) -> P) -> Self {
        Self { poll: Box::new(wrap(self.poll)), threads: self.threads }
    }

    /// A function that may wait, and so runs on a thread of its own. The job's end waits for it to return, so it must
    /// look at [`Feed::is_stopping`] between its waits.
    pub fn blocking(subtask: &Subtask, read: impl FnOnce(&Feed<B>) -> Result<(), Cause> + Send + 'a) -> Self
    where
        B: Send + 'a,
    {
        let (feed, reader) = Feed::new(subtask);
        Self::polled(reader).with_thread(subtask, move |_| feed.fill_with(read))
    }

    /// Adds a thread that works for this reader. Its error or panic fails the job, and the job's end waits for it.
    #[doc(hidden)]
    pub fn with_thread(
        mut self,
        subtask: &Subtask,
        work: impl FnOnce(&Subtask) -> Result<(), Cause> + Send + 'a,
    ) -> Self {
        let subtask = subtask.clone();
        self.threads.joined.push(Box::new(move || run_thread(&subtask, work)));
        self
    }

    /// As [`blocking`](Self::blocking), for a wait that cannot be interrupted: the job's end leaves the thread behind.
    pub fn detached(subtask: &Subtask, read: impl FnOnce(&Feed<B>) -> Result<(), Cause> + Send + 'static) -> Self
    where
        B: Send + 'static,
    {
        let ((feed, reader), subtask) = (Feed::new(subtask), subtask.clone());
        let mut reader = Self::polled(reader);
        reader.threads.detached.push(Box::new(move || run_thread(&subtask, |_| feed.fill_with(read))));
        reader
    }

    /// One reader of several that have one split each, with the names of those splits.
    pub fn of_splits(splits: impl IntoIterator<Item = (String, Self)>) -> Self
    where
        B: 'a,
    {
        let (mut polls, mut threads) = (Vec::new(), ReaderThreads::default());
        for (name, reader) in splits {
            polls.push((name, reader.poll));
            threads.extend(reader.threads);
        }
        Self { poll: Box::new(MultiSplit(polls)), threads }
    }
}

/// The whole life of a reader's thread.
fn run_thread(subtask: &Subtask, work: impl FnOnce(&Subtask) -> Result<(), Cause>) {
    match panics::catch_cause(|| work(subtask)) {
        Err(cause) if cause.is::<Stopping>() && subtask.is_stopping() => {}
        // The worker may have left already, or be waiting in a sink, so a failure cannot wait for it to look.
        Err(cause) => _ = subtask.fail(cause),
        Ok(()) => {}
    }
    subtask.wake();
}

/// A reader that never waits. A closure with the signature of [`poll`](Self::poll) is one.
///
/// Its input is made of *splits*, such as files or partitions, numbered from 0. Each has a watermark of its own, and
/// the job polls the one that is furthest behind. The reader is finished when all its splits have ended and it
/// expects no more.
pub trait Poll<B> {
    /// Called once, after the reader's threads have started and before any source of the job is polled. It may wait.
    #[doc(hidden)]
    fn start(&mut self) -> Result<(), Cause> {
        Ok(())
    }

    /// Reads about [`Intake::wanted`] records of [`Intake::split`] into [`Intake::batch`].
    fn poll(&mut self, intake: &mut Intake<'_, B>) -> Result<Polled, Cause>;

    /// How many splits it has found so far, ended ones included. Called before every poll.
    fn splits(&mut self) -> Result<usize, Cause> {
        Ok(1)
    }

    /// If it may find more splits, the longest time to leave between calls of [`splits`](Self::splits).
    ///
    /// Before the job reads a new split of a timed stream, it calls `splits` in every subtask. So splits that appear
    /// together all hold the watermark back before any of them can move it.
    fn expects_splits(&self) -> Option<Duration> {
        None
    }

    /// What to call a split when it holds the watermark back. Checkpoints keep its watermark under this name, so in a
    /// [`Replay`](super::Replay) source it must be the split's own, and the same in every run.
    fn split_name(&self, _split: usize) -> Option<String> {
        None
    }

    /// Tells it that barrier `number` follows the records read so far. See [`Subtask::request_barrier`].
    fn barrier(&mut self, _number: u64) -> Result<(), Cause> {
        Ok(())
    }

    /// Called at every checkpoint before [`Replay::position`](super::Replay::position), even if it has not been polled
    /// yet or has ended: the moment to tell its source where it is. It may be called twice for one checkpoint.
    fn pause(&mut self) -> Result<(), Cause> {
        Ok(())
    }

    /// After a [`pause`](Self::pause), a split with records that its position already counts. The job polls each such
    /// split, and otherwise none until the checkpoint has been taken.
    fn unread_split(&self) -> Option<usize> {
        None
    }

    /// Whether it ends its splits by itself once [`Subtask::is_draining`], so that it can first read what its input
    /// holds by then. The job goes on polling such a reader after a drain, and ends any other at once.
    fn ends_on_drain(&self) -> bool {
        false
    }

    /// Called once when the job is stopping. Hands over any records that it has taken from their origin but not yet
    /// put in a batch.
    fn stop(&mut self, _batch: &mut B) {}

    /// Whether it has read all that its input held when the job began, which is what `#[first]` waits for. A reader
    /// that has finished need not say so.
    fn is_caught_up(&self) -> bool {
        false
    }
}

impl<B, F: FnMut(&mut Intake<'_, B>) -> Result<Polled, Cause>> Poll<B> for F {
    fn poll(&mut self, intake: &mut Intake<'_, B>) -> Result<Polled, Cause> {
        self(intake)
    }
}

/// What a poll found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polled {
    /// It made progress, though the batch may be empty, and there may be more at once.
    Records,
    /// Nothing for now. Poll again after this long, or sooner if [`Subtask::wake`] is called.
    Wait(Duration),
    /// The split has more records, but they are still on their way: poll again when [`Subtask::wake`] is called. The
    /// batch is empty. Unlike [`Wait`](Self::Wait), this never makes the split idle.
    Pending,
    /// The split has ended. The batch holds its last records, if any.
    End,
}

/// Where a poll puts what it reads.
pub struct Intake<'a, B> {
    batch: &'a mut B,
    polling: &'a mut dyn Polling,
}

/// The runtime's side of one poll, which is the same for every record type.
pub trait Polling: Send + Sync {
    /// See [`Intake::wanted`].
    fn wanted(&self) -> usize;
    /// See [`Intake::split`].
    fn split(&self) -> usize;
    /// See [`Intake::set_block`].
    fn set_block(&mut self, number: u64);
    /// See [`Intake::skips_block`].
    fn skips_block(&self) -> bool;
    /// See [`Intake::set_watermark`].
    fn set_watermark(&mut self, time: i64);
}

impl<'a, B> Intake<'a, B> {
    #[doc(hidden)]
    pub fn new(batch: &'a mut B, polling: &'a mut dyn Polling) -> Self {
        Self { batch, polling }
    }

    /// For a reader that hands the poll on to another.
    pub(super) fn parts(&mut self) -> (&mut B, &mut dyn Polling) {
        (self.batch, self.polling)
    }

    /// The batch to fill, which starts empty.
    pub fn batch(&mut self) -> &mut B {
        self.batch
    }

    /// About how many records to read, at least 1. It is small at first and while the job's functions are slow.
    pub fn wanted(&self) -> usize {
        self.polling.wanted()
    }

    /// The split to read from.
    pub fn split(&self) -> usize {
        self.polling.split()
    }

    /// Names the block that this poll read: blocks count from 0 over all subtasks, and none is skipped.
    pub fn set_block(&mut self, number: u64) {
        self.polling.set_block(number);
    }

    /// Whether the block that was named is for another process to read, so that it need not be decoded here.
    pub fn skips_block(&self) -> bool {
        self.polling.skips_block()
    }

    /// Raises the split's watermark, as `event_time` keeps it, once this batch has passed.
    pub fn set_watermark(&mut self, time: i64) {
        self.polling.set_watermark(time);
    }
}

impl<T> Intake<'_, Vec<T>> {
    /// Adds `records` to the batch, with the widest vector instructions that this processor has.
    pub fn extend(&mut self, records: impl Iterator<Item = T>) {
        extend(self.batch, records);
    }
}

#[multiversion::multiversion(targets(
    "x86_64+avx512f+avx512dq+avx512vl+avx512bw+bmi1+bmi2+lzcnt+popcnt",
    "x86_64+avx2+fma+bmi1+bmi2+lzcnt+popcnt"
))]
fn extend<I: Iterator>(batch: &mut Vec<I::Item>, records: I) {
    batch.extend(records);
}
