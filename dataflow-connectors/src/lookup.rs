//! Answers from another service, with a cache, a timeout and retries.

use std::fmt;
use std::hash::Hash;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dataflow_core::error::describe;
use dataflow_core::{Cause, Error};
use lru::LruCache;
use tokio::sync::watch;

use crate::lock;

const CAPACITY: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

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
        ttl: Duration::from_secs(60),
        limits: Limits { timeout: Duration::from_secs(10), retries: 5 },
    }
}

/// What [`lookup`] makes.
pub struct Lookup<K, V, F> {
    fetch: Arc<F>,
    /// An entry is `None` while its request is under way.
    cache: Mutex<LruCache<K, watch::Receiver<Option<Answer<V>>>>>,
    ttl: Duration,
    limits: Limits,
}

#[derive(Clone, Copy, Debug)]
struct Limits {
    timeout: Duration,
    retries: u32,
}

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
    E: Into<Cause>,
    F: Fn(K) -> A + Send + Sync + 'static,
    A: Future<Output = Result<V, E>> + Send,
{
    /// The value of `key`, or the error of the last attempt.
    pub async fn get(&self, key: K) -> Result<V, Error> {
        let mut entry = self.entry(key);
        match entry.wait_for(Option::is_some).await.as_deref() {
            Ok(Some(answer)) => answer.outcome.clone(),
            _ => Err("the lookup's function panicked".into()),
        }
    }

    /// `record` with the value of `key`.
    pub async fn attach<R>(&self, key: K, record: R) -> Result<(R, V), Error> {
        Ok((record, self.get(key).await?))
    }

    fn entry(&self, key: K) -> watch::Receiver<Option<Answer<V>>> {
        let is_of_use = |entry: &&watch::Receiver<Option<Answer<V>>>| match &*entry.borrow() {
            Some(answer) => answer.outcome.is_ok() && answer.came.elapsed() < self.ttl,
            // The channel is closed if its request has panicked.
            None => entry.has_changed().is_ok(),
        };
        let mut cache = lock(&self.cache);
        if let Some(entry) = cache.get(&key).filter(is_of_use) {
            return entry.clone();
        }
        let (answer, entry) = watch::channel(None);
        cache.put(key.clone(), entry.clone());
        drop(cache);
        // The request is a task of its own. The subtask that asked first may be held back by its output, and must not
        // keep the others waiting.
        let (fetch, limits) = (Arc::clone(&self.fetch), self.limits);
        tokio::spawn(async move {
            let mut pause = FIRST_PAUSE;
            for attempt in 0..=limits.retries {
                let outcome = match tokio::time::timeout(limits.timeout, fetch(key.clone())).await {
                    Ok(outcome) => outcome.map_err(Into::into),
                    Err(_) => Err(format!("no answer within {:?}", limits.timeout).into()),
                };
                if outcome.is_ok() || attempt == limits.retries || answer.is_closed() {
                    let failed =
                        |cause| describe(format_args!("attempt {} of a lookup failed", attempt + 1), cause).into();
                    answer.send_replace(Some(Answer { outcome: outcome.map_err(failed), came: Instant::now() }));
                    return;
                }
                tokio::time::sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        });
        entry
    }
}

impl<K, V, F> fmt::Debug for Lookup<K, V, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lookup").field("ttl", &self.ttl).field("limits", &self.limits).finish_non_exhaustive()
    }
}
