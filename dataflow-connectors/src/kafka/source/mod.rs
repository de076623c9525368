//! Reading topics.
//!
//! The source never joins the consumer group, which only stores offsets. [`partitions`] says which subtask reads what.
//!
//! Each subtask has a [`reader`], which never waits. The calls that do wait for the brokers are in [`metadata`]. They are
//! made when the job opens, and then by the thread of the [`enumerator`]. The readers and the enumerator share the
//! tracker in [`offsets`]. A checkpoint holds each process's [`position`].

mod decode;
mod enumerator;
mod json;
mod keyed;
mod lag;
mod metadata;
mod offsets;
mod partitions;
mod position;
mod reader;
mod values;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use dataflow_core::{BoxSource, Cause, Lend, Opening, Reader, Replay, Source, Subtask};

pub use self::decode::{Decode, InJob, KeepBad, Utf8};
use self::enumerator::Enumerator;
pub use self::json::{Json, LazyJson};
pub use self::keyed::{OwnedValues, WithKey};
use self::lag::Lag;
use self::metadata::{MetadataClient, StartingPoints};
use self::offsets::OffsetTracker;
use self::partitions::Found;
use self::position::RestoredState;
pub use self::position::TopicPosition;
use self::reader::TopicReader;
pub use self::values::Values;
#[cfg(any(feature = "avro", feature = "protobuf"))]
pub(super) use self::{decode::TOMBSTONE, values::DecodeValue};
use super::Raw;
use super::client::Phase;
use super::settings::{Settings, setters};
use super::topics::Topics;
use crate::require_alike;

/// Reads `topic`, which must exist. `brokers` is `host:port`, or several with commas between them.
///
/// Its records are [`Message`](super::Message)s. Each partition is read in order and has a watermark of its own, and
/// records of aborted transactions are left out.
pub fn source(brokers: impl Into<String>, topic: impl Into<String>) -> TopicSource {
    topics(brokers, [topic])
}

/// Reads several topics as one [`source`]. All must exist.
///
/// A topic that is added to the list between runs starts as on a first run. A job does not resume without a topic that its
/// checkpoint has, unless `--drop-state` names the topic.
pub fn topics(brokers: impl Into<String>, topics: impl IntoIterator<Item = impl Into<String>>) -> TopicSource {
    TopicSource::new(Settings::new(brokers.into(), Topics::named(topics)))
}

/// Reads, as one [`source`], every topic whose whole name matches the regular expression `pattern`, such as `"orders-.*"`.
/// At least one must match when the job starts. Names that begin with `__` are Kafka's own, and never match.
///
/// A topic that comes to match later is read from its start, as a new partition is.
pub fn topics_matching(brokers: impl Into<String>, pattern: impl Into<String>) -> TopicSource {
    TopicSource::new(Settings::new(brokers.into(), Topics::matching(pattern.into())))
}

/// Where a source starts if neither a checkpoint nor its group has offsets for the topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// At the oldest record that the brokers still have.
    #[default]
    Earliest,
    /// After the newest record that they have when the job starts.
    Latest,
    /// In each partition, at the first record whose timestamp is at least this, in milliseconds since the epoch.
    /// If there is none, at the end.
    At(i64),
}

/// The source that [`source`], [`topics`] and [`topics_matching`] make.
#[must_use = "a source does nothing until it starts a pipeline"]
pub struct TopicSource<F = Raw> {
    request: Request,
    restored: RestoredState,
    running: Option<Running>,
    format: F,
}

/// What the user asked for.
#[derive(Clone, Debug)]
struct Request {
    settings: Settings,
    group: Option<String>,
    start: Start,
    until_end: bool,
    /// If so, the group's offsets are only for others to look at.
    takes_checkpoints: bool,
    commit_interval: Duration,
    discovery_interval: Duration,
}

struct Running {
    tracker: Arc<OffsetTracker>,
    enumerator: Enumerator,
    /// Whether a checkpoint has decided where every partition starts.
    is_checkpointed: bool,
}

impl TopicSource {
    fn new(settings: Settings) -> Self {
        let request = Request {
            settings,
            group: None,
            start: Start::Earliest,
            until_end: false,
            takes_checkpoints: false,
            commit_interval: Duration::from_secs(1),
            discovery_interval: Duration::from_secs(5),
        };
        Self { request, restored: RestoredState::default(), running: None, format: Raw }
    }

    /// Gives each value as `&str`. Invalid UTF-8 and a tombstone are bad records.
    pub fn text(self) -> TopicSource<Utf8> {
        self.read_as()
    }

    /// Reads each value as JSON. A tombstone reads as `null`, so it is a bad record unless `T` is an `Option`.
    pub fn json<T>(self) -> TopicSource<Json<T>> {
        self.read_as()
    }
}

impl TopicSource<Utf8> {
    /// Gives `Result<String, BadRecord>`, where a bad record would otherwise fail the job.
    pub fn keep_bad(self) -> TopicSource<KeepBad<Utf8>> {
        self.read_as()
    }
}

impl<T> TopicSource<Json<T>> {
    /// Gives `Result<T, BadRecord>`, where a bad record would otherwise fail the job.
    pub fn keep_bad(self) -> TopicSource<KeepBad<Json<T>>> {
        self.read_as()
    }
}

impl<F> TopicSource<F> {
    /// Starts at this consumer group's offsets, and commits them as the job's sinks publish what came of the records.
    /// Nothing else may use the group for this topic at the same time.
    ///
    /// A job with state but no checkpoints does not move the offsets, so that its next run rebuilds the state. A job
    /// that resumes from a checkpoint starts at the checkpoint's offsets, and commits only so that others can see its lag.
    pub fn group(mut self, id: impl Into<String>) -> Self {
        self.request.group = Some(id.into());
        self
    }

    /// Says where to start when the group does not.
    pub fn start(mut self, start: Start) -> Self {
        self.request.start = start;
        self
    }

    /// Ends after the records that the topic holds when the job starts. A job that resumes keeps those ends.
    pub fn until_end(mut self) -> Self {
        self.request.until_end = true;
        self
    }

    setters!();

    /// How often to commit the group's offsets. The default is every second.
    pub fn commit_interval(mut self, interval: Duration) -> Self {
        self.request.commit_interval = interval;
        self
    }

    /// How often to look for new partitions and topics, which also shows whether the brokers answer. The default is every 5 s.
    pub fn discovery_interval(mut self, interval: Duration) -> Self {
        self.request.discovery_interval = interval;
        self
    }

    #[doc(hidden)]
    pub fn read_as<G: Default>(self) -> TopicSource<G> {
        self.map_format(|_| G::default())
    }

    #[doc(hidden)]
    pub fn lazy(self) -> TopicSource<F::Lazy>
    where
        F: InJob,
    {
        self.map_format(F::lazy)
    }

    pub(super) fn map_format<G>(self, map: impl FnOnce(F) -> G) -> TopicSource<G> {
        TopicSource { request: self.request, restored: self.restored, running: self.running, format: map(self.format) }
    }

    fn running(&self) -> Result<&Running, Cause> {
        Ok(self.running.as_ref().ok_or("the Kafka source has not been opened")?)
    }
}

impl<F> fmt::Debug for TopicSource<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicSource").field(&self.request).finish()
    }
}

impl<F: Decode> Source for TopicSource<F> {
    type Batch = F::Batch;

    const PARALLEL: bool = true;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        let topics = &self.request.settings.topics;
        require_alike(opening, "topic", topics.label())?;
        topics.check()?;
        let may_drop = |topic: &str| opening.drops_state(topic);
        self.restored.keep_only(|topic| topics.contains(topic), may_drop, &format!("the source now reads {topics}"))?;
        if opening.is_trial() {
            return Ok(());
        }
        let client = MetadataClient::connect(self.request.clone())?;
        let StartingPoints { unread, mut stored, is_checkpointed } = opening.agree(|| {
            let held = client.survey(Phase::Starting, &BTreeSet::new())?;
            let existing: BTreeSet<&str> = held.keys().map(|id| id.topic.as_str()).collect();
            self.restored.keep_only(|topic| existing.contains(topic), may_drop, "that topic has been deleted")?;
            client.starting_points(held, &self.restored)
        })?;
        let partitions = Found::at_start(unread);
        self.format.join_job(opening);
        if let Some(first) = partitions.first() {
            self.format.open(&first.id.topic)?;
        }
        // Renewing another process's partition could undo that process's commits.
        for found in
            partitions.iter().filter(|it| it.slot % opening.parallelism() % opening.processes() != opening.process())
        {
            stored.remove(&found.id);
        }
        let tracker = Arc::new(OffsetTracker::new(partitions, Lag::new(opening.meter(), &self.request)));
        let enumerator = Enumerator::start(client, Arc::clone(&tracker), stored)?;
        self.running = Some(Running { tracker, enumerator, is_checkpointed });
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, F::Batch>, Cause> {
        let Running { tracker, is_checkpointed, .. } = self.running()?;
        if !is_checkpointed {
            // If the source or a topic is new to a job that resumes, no checkpoint has yet fixed where it starts.
            subtask.request_checkpoint();
        }
        let Request { group, takes_checkpoints, .. } = &self.request;
        if let Some(group) =
            group.as_ref().filter(|_| subtask.index() == 0 && subtask.keeps_state() && !takes_checkpoints)
        {
            let reason = "the job has state and no checkpoints, so its next run must read the same records again";
            tracing::warn!(target: "dataflow", "the offsets of the Kafka group `{group}` will not move: {reason}");
        }
        tracker.register(subtask, |partition| self.restored.records_read(partition));
        Ok(Reader::polled(TopicReader::new(&self.request, &self.format, tracker, subtask)))
    }

    fn close(&self) -> Result<(), Cause> {
        let enumerator = &self.running()?.enumerator;
        if self.request.takes_checkpoints {
            enumerator.commit_checkpoint();
            return Ok(());
        }
        enumerator.finish()
    }

    fn input_name(&self) -> Option<String> {
        Some(self.request.settings.topics.label())
    }

    fn boxed(self) -> BoxSource<<F::Batch as Lend>::Owned>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

// An error that lists the sources which can replay should read the same with every set of features.
#[diagnostic::do_not_recommend]
impl<F: Decode> Replay for TopicSource<F> {
    type Position = TopicPosition;

    fn resume(&mut self, positions: Vec<TopicPosition>) -> Result<(), Cause> {
        self.request.takes_checkpoints = true;
        self.restored = RestoredState::merge(positions);
        Ok(())
    }

    fn position(&self) -> Result<TopicPosition, Cause> {
        Ok(TopicPosition::new(&self.request, &self.running()?.tracker))
    }

    fn acknowledge(&self, position: TopicPosition) -> Result<(), Cause> {
        let Running { tracker, enumerator, .. } = self.running()?;
        tracker.acknowledge(position.offsets());
        // A job that is stopped does not close its sources, and this checkpoint may be its last.
        if self.request.group.is_some() && tracker.watch.job().is_some_and(Subtask::is_stopping) {
            enumerator.commit_checkpoint();
        }
        Ok(())
    }

    /// `open` finds the topics that are no longer read. In a check it then stops, before it asks the brokers.
    fn opens_to_check(&self) -> bool {
        true
    }
}
