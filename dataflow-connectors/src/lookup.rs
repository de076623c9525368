//! Answers from another service, with a cache, a timeout and retries.
//!
//! A request is polled by the subtasks that wait for it, which is quicker than a task of its own. But a subtask may be held
//! back by its output, and its request must not then run out of time, or keep a pool's connection from the others. So a
//! request that is still open after a moment also gets a task.

use std::fmt;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use dataflow_core::error::describe;
use dataflow_core::{Cause, Error};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use lru::LruCache;
use tokio::sync::mpsc;

use crate::lock;

const CAPACITY: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// How long a request may be without a task.
const MOMENT: Duration = Duration::from_millis(10);

/// Looks values up by key with `fetch`, which may use any async client. Use it in a `map_async`.
///
/// All subtasks share its cache, and records that want the same key at once share one request. Let `fetch` give an
/// `Option` for a key that may be unknown, so that this answer is cached too. A failure is never cached.
pub fn lookup<K, V, E, F, A>(fetch: F) -> Lookup<K, V, F>
where
    K: Hash + Eq,
    F: Fn(K) -> A,
    A: Future<Output = Result<V, E>>,
{
    Lookup {
        fetch: Arc::new(fetch),
        cache: Mutex::new(LruCache::sparse(CAPACITY)),
        recent: Mutex::new(None),
        ttl: Duration::from_secs(60),
        limits: Limits { timeout: Duration::from_secs(10), retries: 5 },
    }
}

/// What [`lookup`] makes.
pub struct Lookup<K, V, F> {
    fetch: Arc<F>,
    cache: Mutex<LruCache<K, Request<V>>>,
    /// Takes the requests of one moment, and is then closed.
    recent: Mutex<Option<mpsc::UnboundedSender<Request<V>>>>,
    ttl: Duration,
    limits: Limits,
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    timeout: Duration,
    retries: u32,
}

type Request<V> = Shared<BoxFuture<'static, Answer<V>>>;

#[derive(Clone)]
struct Answer<V> {
    outcome: Result<V, Error>,
    came: Instant,
}

impl<K: Hash + Eq, V, F> Lookup<K, V, F> {
    /// How many keys the cache holds, at least 1. The one that was used longest ago makes room. The default is 10,000.
    #[must_use]
    pub fn capacity(mut self, keys: usize) -> Self {
        self.cache = Mutex::new(LruCache::sparse(NonZeroUsize::new(keys).unwrap_or(NonZeroUsize::MIN)));
        self
    }

    /// How long an answer may be used. The default is a minute.
    #[must_use]
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// How long one attempt may take. The default is 10 s.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.limits.timeout = timeout;
        self
    }

    /// How often to try again after an error or a timeout. The pauses double from 100 ms up to 10 s. The default is 5.
    #[must_use]
    pub fn retries(mut self, retries: u32) -> Self {
        self.limits.retries = retries;
        self
    }
}

impl<K, V, E, F, A> Lookup<K, V, F>
where
    K: Hash + Eq + Clone + Send + 'static,
    V: Clone + Send + Sync + 'static,
    E: Into<Cause> + 'static,
    F: Fn(K) -> A + Send + Sync + 'static,
    A: Future<Output = Result<V, E>> + Send + 'static,
{
    /// The value of `key`, or the error of the last attempt.
    pub async fn get(&self, key: K) -> Result<V, Error> {
        self.request(key).await.outcome
    }

    /// `record` with the value of `key`.
    pub async fn attach<R>(&self, key: K, record: R) -> Result<(R, V), Error> {
        Ok((record, self.get(key).await?))
    }

    fn request(&self, key: K) -> Request<V> {
        let is_of_use = |answer: &Answer<V>| answer.outcome.is_ok() && answer.came.elapsed() < self.ttl;
        let mut cache = lock(&self.cache);
        if let Some(request) = cache.get(&key).filter(|request| request.peek().is_none_or(is_of_use)) {
            return request.clone();
        }
        let attempts = AssertUnwindSafe(Self::attempt(Arc::downgrade(&self.fetch), key.clone(), self.limits));
        let answer = attempts.catch_unwind().map(|outcome| Answer {
            outcome: outcome.unwrap_or_else(|_| Err("the lookup's function panicked".into())),
            came: Instant::now(),
        });
        let request = answer.boxed().shared();
        cache.put(key, request.clone());
        drop(cache);
        self.give_task_later(request.clone());
        request
    }

    fn give_task_later(&self, request: Request<V>) {
        let mut recent = lock(&self.recent);
        if recent.as_ref().is_some_and(|recent| recent.send(request.clone()).is_ok()) {
            return;
        }
        let (sender, mut requests) = mpsc::unbounded_channel();
        recent.insert(sender).send(request).ok();
        tokio::spawn(async move {
            tokio::time::sleep(MOMENT).await;
            requests.close();
            while let Some(request) = requests.recv().await {
                if request.peek().is_none() {
                    tokio::spawn(request);
                }
            }
        });
    }

    /// Tries until it has a value, or no retries are left, or the lookup has been dropped.
    async fn attempt(fetch: Weak<F>, key: K, limits: Limits) -> Result<V, Error> {
        let (mut attempts, mut pause) = (0_u64, FIRST_PAUSE);
        loop {
            // The function is held only for this call, or requests would keep it alive for each other.
            let answer = fetch.upgrade().ok_or("the lookup has been dropped")?(key.clone());
            attempts += 1;
            let cause = match tokio::time::timeout(limits.timeout, answer).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => error.into(),
                Err(_) => Cause::from(format!("no answer within {:?}", limits.timeout)),
            };
            if attempts > limits.retries.into() {
                return Err(describe(format_args!("attempt {attempts} of a lookup failed"), cause).into());
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }
}

impl<K, V, F> fmt::Debug for Lookup<K, V, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup").field("ttl", &self.ttl).field("limits", &self.limits).finish_non_exhaustive()
    }
}
