//! Writing a topic.
//!
//! Without checkpoints, each subtask sends its records at once, through a [`producer`] of its own. With checkpoints, it
//! keeps them as [`pending`] records until the next one, and the process's [`committer`] writes them in a transaction.

mod chunk;
mod committer;
mod encode;
mod limits;
mod marker;
mod pending;
mod producer;
mod transaction;

use std::sync::Arc;
use std::time::Instant;
use std::{fmt, mem};

use dataflow_core::{Cause, Checkpoint, Draft, Ending, Sink, Subtask, Writer};

use self::committer::{Committer, RestoredState};
pub(super) use self::encode::Outgoing;
pub use self::encode::{Encode, Key, OwnKey, PairKey, ToJson};
use self::limits::TopicLimits;
use self::pending::PendingRecords;
use self::producer::RecordSender;
use super::Raw;
use super::client::Phase;
use super::settings::{Settings, setters};
use super::topics::Topics;
use super::waiting::Watch;

/// Large enough that a transaction's fixed cost does not matter.
const CHECKPOINT_BYTES: usize = 32 << 20;

/// Writes to `topic`, which must exist. `brokers` is `host:port`, or several with commas between them.
///
/// It takes a [`Message`](super::Message), or a `String`, `&str` or `Vec<u8>` as the value. A record that cannot be
/// delivered fails the job. In a job with checkpoints, a consumer that reads only committed records sees each exactly
/// once, after the checkpoint that follows it.
pub fn sink(brokers: impl Into<String>, topic: impl Into<String>) -> TopicSink {
    let request = Request {
        settings: Settings::new(brokers.into(), Topics::named([topic])),
        checkpoint_bytes: CHECKPOINT_BYTES,
        transaction_prefix: "dataflow".to_owned(),
    };
    TopicSink { request, key: Arc::new(OwnKey), mode: Mode::Unopened(None), format: Arc::new(Raw) }
}

/// The sink that [`sink`] makes.
#[must_use = "a sink does nothing until it ends a pipeline"]
pub struct TopicSink<F = Raw, K = OwnKey> {
    request: Request,
    key: Arc<K>,
    mode: Mode,
    format: Arc<F>,
}

/// What the user asked for.
#[derive(Clone, Debug)]
struct Request {
    settings: Settings,
    checkpoint_bytes: usize,
    transaction_prefix: String,
}

enum Mode {
    /// The state is `Some` if the job takes checkpoints.
    Unopened(Option<RestoredState>),
    AtLeastOnce(TopicLimits),
    ExactlyOnce(Arc<Committer>),
}

impl<K> TopicSink<Raw, K> {
    /// Takes any record that is `Serialize`, and writes it as JSON.
    pub fn json(self) -> TopicSink<ToJson, K> {
        self.with_format(ToJson)
    }

    pub(super) fn with_format<F>(self, format: F) -> TopicSink<F, K> {
        TopicSink { request: self.request, key: self.key, mode: self.mode, format: Arc::new(format) }
    }
}

impl<F> TopicSink<F> {
    /// Takes records `(key, value)`, as a keyed aggregate gives them, and writes each value under its key, which is text
    /// or bytes. A key goes to the partition that Java clients choose for it.
    pub fn keyed(self) -> TopicSink<F, PairKey> {
        self.key(PairKey)
    }

    /// Writes each record whole, under the owned text or bytes that `key` finds: `.key(|r| r.id.clone())`. Outside a
    /// `dataflow!` block, the closure needs its parameter's type, as in `|r: &Reading|`.
    pub fn key<K>(self, key: K) -> TopicSink<F, K> {
        TopicSink { request: self.request, key: Arc::new(key), mode: self.mode, format: self.format }
    }
}

impl<F, K> TopicSink<F, K> {
    setters!();

    /// In a job with checkpoints, how many bytes of records may wait for the next one. When they are reached, it is
    /// taken early. The default is 32 MiB, of which each subtask has an equal share.
    pub fn checkpoint_bytes(mut self, bytes: usize) -> Self {
        self.request.checkpoint_bytes = bytes;
        self
    }

    /// In a job with checkpoints, how the names of the sink's transactional ids and groups begin, for a cluster that
    /// grants rights by prefix. The default is `dataflow`. A job that resumes keeps the names that it has.
    pub fn transaction_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.request.transaction_prefix = prefix.into();
        self
    }
}

impl<F, K> fmt::Debug for TopicSink<F, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicSink").field(&self.request).finish()
    }
}

impl<T, F: Encode<K::Value>, K: Key<T>> Sink<T> for TopicSink<F, K> {
    type Writer = TopicWriter<F, K>;

    /// Two subtasks would write one key's records in no order.
    const KEEPS_ORDER: bool = true;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        // A new job has transactional ids of its own, so that it does not fence the job whose savepoint it starts from.
        let labels = checkpoint.values().take_while(|_| !checkpoint.is_inherited());
        let restored = RestoredState::new(&self.request, checkpoint.job_id(), checkpoint.number(), labels)?;
        self.mode = Mode::Unopened(Some(restored));
        Ok(())
    }

    fn check_resume(&mut self) -> Result<Option<String>, Cause> {
        Ok(Some(format!(
            "repeats in `{}` any records that the earlier job wrote there after the savepoint. It also writes those that \
             the savepoint holds for that topic, unless the brokers still note that the earlier job has",
            self.request.settings.topic()
        )))
    }

    fn open(&mut self) -> Result<(), Cause> {
        let limits = TopicLimits::fetch(&self.request.settings)?;
        self.format.open(self.request.settings.topic())?;
        if let Mode::Unopened(Some(restored)) = mem::replace(&mut self.mode, Mode::AtLeastOnce(limits)) {
            self.mode = Mode::ExactlyOnce(Arc::new(Committer::new(self.request.clone(), limits, restored)?));
        }
        Ok(())
    }

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        let route = match &self.mode {
            Mode::Unopened(_) => return Err("the Kafka sink has not been opened".into()),
            &Mode::AtLeastOnce(limits) => {
                let sender = RecordSender::new(&self.request.settings, limits, Watch::default(), &[])?;
                sender.watch.follow(subtask);
                sender.connect(Phase::Running)?;
                Route::Direct(sender, limits)
            }
            Mode::ExactlyOnce(committer) => Route::Pending(PendingRecords::new(committer, subtask)),
        };
        Ok(TopicWriter { route, key: Arc::clone(&self.key), buffer: Vec::new(), format: Arc::clone(&self.format) })
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        match &self.mode {
            Mode::ExactlyOnce(committer) if checkpoint.is_inherited() => {
                committer.inherit(checkpoint.number(), checkpoint.values())
            }
            Mode::ExactlyOnce(committer) => committer.commit(checkpoint.number(), || checkpoint.values()),
            _ => Ok(()),
        }
    }
}

/// One subtask of a [`TopicSink`].
pub struct TopicWriter<F, K> {
    route: Route,
    key: Arc<K>,
    buffer: Vec<u8>,
    format: Arc<F>,
}

enum Route {
    Direct(RecordSender, TopicLimits),
    Pending(PendingRecords),
}

impl<T, F: Encode<K::Value>, K: Key<T>> Writer<T> for TopicWriter<F, K> {
    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        let (key, value) = self.key.split(&record);
        let message = self.format.encode(value, &mut self.buffer)?;
        let message = Outgoing { key: key.as_ref().map(AsRef::as_ref).or(message.key), ..message };
        match &mut self.route {
            Route::Direct(sender, limits) => {
                limits.check(&message, &sender.settings).and_then(|()| sender.gather(&message))
            }
            Route::Pending(pending) => pending.push(&message),
        }
    }

    fn flush(&mut self) -> Result<(), Cause> {
        match &mut self.route {
            Route::Direct(sender, _) => sender.flush()?,
            Route::Pending(pending) => pending.renew_marker_if_due(),
        }
        Ok(())
    }

    fn next_flush(&self) -> Option<Instant> {
        match &self.route {
            Route::Direct(sender, _) => sender.next_read(),
            Route::Pending(pending) => Some(pending.next_renewal),
        }
    }

    fn unpublished(&self) -> u64 {
        match &self.route {
            Route::Direct(sender, _) => sender.unpublished() as u64,
            // After a crash, these records are in the checkpoint or are made again.
            Route::Pending(_) => 0,
        }
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        match &mut self.route {
            Route::Direct(..) => Ok(()),
            Route::Pending(pending) => pending.prepare(draft),
        }
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        match &mut self.route {
            Route::Direct(sender, _) => sender.flush().and_then(|()| sender.deliver_all_but(0)),
            Route::Pending(_) => Ok(()),
        }
    }
}
