//! Writing a topic.
//!
//! Without checkpoints, each subtask sends its records at once, through an [`outbox`] of its own. With them, it only
//! adds them to its [`spool`], which goes into the next checkpoint as [`parcel`]s. Once that is durable, the process's
//! [`committer`] writes them in one [`transaction`]. librdkafka cannot resume a transaction after a crash, which is why
//! the records take this way round.

mod committer;
mod encode;
mod outbox;
mod parcel;
mod spool;
mod transaction;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use dataflow_core::{Cause, Checkpoint, Draft, Ending, Sink, Subtask, Writer};

use self::committer::Committer;
use self::encode::Outgoing;
pub use self::encode::{Encode, Key, OwnKey, PairKey, ToJson};
use self::outbox::Outbox;
use self::spool::Spool;
use super::Raw;
use super::client::Phase;
use super::settings::{Settings, setters};
use super::waiting::Watch;
use crate::lock;

/// Large enough that a transaction's fixed cost is lost in it, and small enough to write well within its timeout.
const CHECKPOINT_BYTES: usize = 32 << 20;

/// Writes to `topic`, which must exist. `brokers` is `host:port`, or several with commas between them.
///
/// It takes a [`Message`](super::Message), or a `String`, `&str` or `Vec<u8>` as the value. A record that cannot be
/// delivered fails the job. In a job with checkpoints, a consumer that reads only committed records sees each exactly
/// once, after the checkpoint that follows it.
pub fn sink(brokers: impl Into<String>, topic: impl Into<String>) -> TopicSink {
    let request = Request {
        settings: Settings::new(brokers.into(), topic.into()),
        checkpoint_bytes: CHECKPOINT_BYTES,
        transaction_prefix: "dataflow".to_owned(),
    };
    TopicSink { request, key: Arc::new(OwnKey), mode: Mode::AtLeastOnce(Mutex::new(None)), format: PhantomData }
}

/// The sink that [`sink`] makes.
#[must_use = "a sink does nothing until it ends a pipeline"]
pub struct TopicSink<F = Raw, K = OwnKey> {
    request: Request,
    key: Arc<K>,
    mode: Mode,
    format: PhantomData<F>,
}

/// What the user asked for.
#[derive(Clone, Debug)]
struct Request {
    settings: Settings,
    checkpoint_bytes: usize,
    transaction_prefix: String,
}

enum Mode {
    /// With the producer that checked the topic, until a writer takes it over.
    AtLeastOnce(Mutex<Option<Outbox>>),
    ExactlyOnce(Arc<Committer>),
}

impl<K> TopicSink<Raw, K> {
    /// Takes any record that is `Serialize`, and writes it as JSON.
    pub fn json(self) -> TopicSink<ToJson, K> {
        TopicSink { request: self.request, key: self.key, mode: self.mode, format: PhantomData }
    }
}

impl<F> TopicSink<F> {
    /// Takes records `(key, value)`, as a keyed aggregate gives them, and writes each value under its key, which is text
    /// or bytes. A key goes to the partition that Java clients choose for it.
    pub fn keyed(self) -> TopicSink<F, PairKey> {
        self.key(PairKey)
    }

    /// Writes each record whole, under the owned text or bytes that `key` finds: `.key(|r: &Reading| r.id.clone())`.
    /// The closure is made before the sink meets its stream, so it needs its parameter's type, as
    /// [`keyed`](Self::keyed) does not.
    pub fn key<K>(self, key: K) -> TopicSink<F, K> {
        TopicSink { request: self.request, key: Arc::new(key), mode: self.mode, format: PhantomData }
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

    fn outbox(&self) -> Result<Outbox, Cause> {
        Outbox::new(&self.request.settings, Watch::default(), &[])
    }
}

impl<F, K> fmt::Debug for TopicSink<F, K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TopicSink").field(&self.request).finish()
    }
}

impl<T, F: Encode<K::Value>, K: Key<T>> Sink<T> for TopicSink<F, K> {
    type Writer = TopicWriter<F, K>;

    fn resume(&mut self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        self.mode = Mode::ExactlyOnce(Arc::new(Committer::resume(self.request.clone(), checkpoint)?));
        Ok(())
    }

    fn open(&mut self) -> Result<(), Cause> {
        match &self.mode {
            Mode::AtLeastOnce(connected) => lock(connected).insert(self.outbox()?).reach(Phase::Starting),
            Mode::ExactlyOnce(committer) => committer.open(),
        }
    }

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        let route = match &self.mode {
            Mode::AtLeastOnce(connected) => {
                let connected = lock(connected).take();
                let outbox = connected.map_or_else(|| self.outbox(), Ok)?;
                outbox.watch.follow(subtask);
                Route::Direct(outbox)
            }
            Mode::ExactlyOnce(committer) => Route::Spooled(Spool::new(committer, subtask)),
        };
        Ok(TopicWriter { route, key: Arc::clone(&self.key), buffer: Vec::new(), format: PhantomData })
    }

    fn commit(&self, checkpoint: &Checkpoint<'_>) -> Result<(), Cause> {
        match &self.mode {
            Mode::AtLeastOnce(_) => Ok(()),
            Mode::ExactlyOnce(committer) => committer.commit(checkpoint),
        }
    }
}

/// One subtask of a [`TopicSink`].
pub struct TopicWriter<F, K> {
    route: Route,
    key: Arc<K>,
    buffer: Vec<u8>,
    format: PhantomData<F>,
}

enum Route {
    Direct(Outbox),
    Spooled(Spool),
}

impl<T, F: Encode<K::Value>, K: Key<T>> Writer<T> for TopicWriter<F, K> {
    #[inline]
    fn write(&mut self, record: T) -> Result<(), Cause> {
        let (key, value) = self.key.split(&record);
        let message = F::encode(value, &mut self.buffer)?;
        let message = Outgoing { key: key.as_ref().map(AsRef::as_ref).or(message.key), ..message };
        match &mut self.route {
            Route::Direct(outbox) => outbox.send(&message),
            Route::Spooled(spool) => spool.push(&message),
        }
    }

    fn flush(&mut self) -> Result<(), Cause> {
        match &mut self.route {
            Route::Direct(outbox) => outbox.read_reports()?,
            Route::Spooled(spool) => spool.renew_marker_if_due(),
        }
        Ok(())
    }

    fn next_flush(&self) -> Option<Instant> {
        match &self.route {
            Route::Direct(outbox) => outbox.next_look(),
            Route::Spooled(spool) => Some(spool.next_renewal),
        }
    }

    fn unpublished(&self) -> u64 {
        match &self.route {
            Route::Direct(outbox) => outbox.owed() as u64,
            // After a crash, they are in the checkpoint or are made again.
            Route::Spooled(_) => 0,
        }
    }

    fn prepare(&mut self, draft: &mut Draft) -> Result<(), Cause> {
        match &mut self.route {
            Route::Direct(_) => Ok(()),
            Route::Spooled(spool) => spool.prepare(draft),
        }
    }

    fn finish(&mut self, _: Ending) -> Result<(), Cause> {
        match &mut self.route {
            Route::Direct(outbox) => outbox.deliver_all(),
            Route::Spooled(_) => Ok(()),
        }
    }
}
