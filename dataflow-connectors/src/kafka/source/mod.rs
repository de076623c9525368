//! Reading a topic.
//!
//! We never join the consumer group: partition `p` belongs to subtask `p % parallelism`, and the group only stores
//! offsets. Each subtask has a [`reader`], which never waits. All that does wait for the brokers is in [`catalog`],
//! called as the job opens and then from the thread of the [`steward`]. The [`ledger`] lies between the two sides.
//! A checkpoint holds each process's [`position`].

mod catalog;
mod decode;
mod lag;
mod ledger;
mod position;
mod reader;
mod steward;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use dataflow_core::{Cause, Opening, Reader, Replay, Source, Subtask};

use self::catalog::Catalog;
pub use self::decode::{Decode, Json, KeepBad, Utf8};
use self::lag::Lag;
use self::ledger::Ledger;
use self::position::Saved;
pub use self::position::TopicPosition;
use self::reader::TopicReader;
use self::steward::Steward;
use super::Raw;
use super::client::Phase;
use super::settings::{Settings, setters};
use crate::require_alike;

/// Reads `topic`, which must exist. `brokers` is `host:port`, or several with commas between them.
///
/// Its records are [`Message`](super::Message)s. Each partition is read in order and has a watermark of its own, and
/// records of aborted transactions are left out.
pub fn source(brokers: impl Into<String>, topic: impl Into<String>) -> TopicSource {
    let request = Request {
        settings: Settings::new(brokers.into(), topic.into()),
        group: None,
        start: Start::Earliest,
        until_end: false,
        takes_checkpoints: false,
        commit_interval: Duration::from_secs(1),
        discovery_interval: Duration::from_secs(5),
    };
    TopicSource { request, saved: Saved::default(), running: None, format: PhantomData }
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

/// The source that [`source`] makes.
#[must_use = "a source does nothing until it starts a pipeline"]
pub struct TopicSource<F = Raw> {
    request: Request,
    saved: Saved,
    running: Option<Running>,
    format: PhantomData<F>,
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
    ledger: Arc<Ledger>,
    steward: Steward,
}

impl TopicSource {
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
    /// Nothing else may use the group for this topic at the same time. A job that resumes from a checkpoint starts
    /// at the offsets in that, and commits them only so that others can see its lag.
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

    /// How often to look for new partitions, which also shows whether the brokers answer. The default is every 5 s.
    pub fn discovery_interval(mut self, interval: Duration) -> Self {
        self.request.discovery_interval = interval;
        self
    }

    fn read_as<G>(self) -> TopicSource<G> {
        TopicSource { request: self.request, saved: self.saved, running: self.running, format: PhantomData }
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
        require_alike(opening, "topic", self.request.settings.topic.clone())?;
        let catalog = Catalog::connect(self.request.clone())?;
        let unread = opening.agree(|| match self.saved.is_empty() {
            true => catalog.starting_points(),
            false => self.saved.unread(&self.request, &catalog.survey(Phase::Starting)?),
        })?;
        let lag = Lag::new(opening.meter(), &unread, self.request.until_end);
        let ledger = Arc::new(Ledger::new(unread, lag));
        self.running = Some(Running { steward: Steward::start(catalog, Arc::clone(&ledger))?, ledger });
        Ok(())
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, F::Batch>, Cause> {
        if self.saved.is_empty() {
            // If the source is new to a job that resumes, no checkpoint has yet fixed where it starts.
            subtask.request_checkpoint();
        }
        Ok(Reader::polled(TopicReader::<F>::new(&self.request, &self.running()?.ledger, subtask)))
    }

    fn close(&self) -> Result<(), Cause> {
        let steward = &self.running()?.steward;
        if self.request.takes_checkpoints {
            steward.show_progress();
            return Ok(());
        }
        steward.finish()
    }
}

// An error that lists the sources which can replay should read the same with every set of features.
#[diagnostic::do_not_recommend]
impl<F: Decode> Replay for TopicSource<F> {
    type Position = TopicPosition;

    fn resume(&mut self, positions: Vec<TopicPosition>) -> Result<(), Cause> {
        self.request.takes_checkpoints = true;
        self.saved = Saved::merge(positions, &self.request)?;
        Ok(())
    }

    fn position(&self) -> Result<TopicPosition, Cause> {
        Ok(TopicPosition::new(&self.request, self.running()?.ledger.unread_here()))
    }

    fn acknowledge(&self, position: TopicPosition) -> Result<(), Cause> {
        let Running { ledger, steward } = self.running()?;
        ledger.acknowledge(position.offsets());
        // A job that is stopped does not close its sources, and this checkpoint may be its last.
        if self.request.group.is_some() && ledger.watch.job().is_some_and(Subtask::is_stopping) {
            steward.show_progress();
        }
        Ok(())
    }
}
