//! Logging in with OAUTHBEARER tokens that the user's function fetches.
//!
//! Each client has a thread that keeps its token fresh. The job's own threads could not do that: the function may wait
//! for a network, and a job that is idle or held back does not poll its clients.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant, SystemTime};
use std::{fmt, io, thread};

use crossbeam_channel::{RecvTimeoutError, bounded};
use dataflow_core::Cause;

use super::events::{Connection, Events};
use super::native;
use crate::lock;

/// How long to wait before calling the user's function again after it has failed.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A longer lifetime is cut to this, which keeps the arithmetic on times in range.
const LONGEST_LIFETIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// An OAUTHBEARER token: see [`TopicSource::oauth_token`](super::TopicSource::oauth_token).
#[derive(Clone)]
pub struct Token {
    value: String,
    expires: SystemTime,
    renew_at: Instant,
    extensions: Vec<(String, String)>,
}

impl Token {
    /// A token that is valid for `lifetime` from now. The next is fetched when half of that has passed.
    pub fn new(value: impl Into<String>, lifetime: Duration) -> Self {
        let lifetime = lifetime.min(LONGEST_LIFETIME);
        let (expires, renew_at) = (SystemTime::now() + lifetime, Instant::now() + lifetime / 2);
        Self { value: value.into(), expires, renew_at, extensions: Vec::new() }
    }

    /// Adds a SASL extension, such as the `logicalCluster` that some hosted services ask for.
    #[must_use]
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), value.into()));
        self
    }
}

/// Does not show the token, which is a secret.
impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").field("expires", &self.expires).finish_non_exhaustive()
    }
}

/// The user's function and its latest token, which all clients of one source or sink share.
pub(super) struct TokenProvider {
    fetch: Box<dyn Fn() -> Result<Token, Cause> + Send + Sync>,
    latest: Mutex<Option<Token>>,
}

impl TokenProvider {
    pub fn new(fetch: impl Fn() -> Result<Token, Cause> + Send + Sync + 'static) -> Self {
        Self { fetch: Box::new(fetch), latest: Mutex::new(None) }
    }

    /// Supplies `client` with tokens until it is dropped.
    pub fn supply(self: Arc<Self>, client: &Arc<impl Connection>) -> io::Result<()> {
        let (alive, dropped) = bounded(0);
        let Events { token_thread, .. } = client.events();
        token_thread.get_or_init(|| alive);
        let client = Arc::downgrade(client);
        let renew = move || while dropped.recv_timeout(self.renew(&client)) == Err(RecvTimeoutError::Timeout) {};
        thread::Builder::new().name("kafka-token".into()).spawn(renew).map(drop)
    }

    /// Gives `client` a fresh token, and returns how long to wait before the next.
    fn renew(&self, client: &Weak<impl Connection>) -> Duration {
        let token = self.fresh_token();
        let Some(client) = client.upgrade() else { return RETRY_PAUSE };
        let wait = token.and_then(|Token { value, expires, renew_at, extensions }| {
            let expires = expires.duration_since(SystemTime::UNIX_EPOCH)?.as_millis().try_into()?;
            native::set_token(client.native(), &value, expires, &extensions)?;
            Ok(renew_at.saturating_duration_since(Instant::now()).max(RETRY_PAUSE / 10))
        });
        wait.unwrap_or_else(|cause| {
            native::set_token_failure(client.native(), &cause.to_string());
            RETRY_PAUSE
        })
    }

    fn fresh_token(&self) -> Result<Token, Cause> {
        let mut latest = lock(&self.latest);
        if let Some(token) = latest.as_ref().filter(|token| Instant::now() < token.renew_at) {
            return Ok(token.clone());
        }
        let fetched = panic::catch_unwind(AssertUnwindSafe(&self.fetch));
        Ok(latest.insert(fetched.map_err(|_| "the function given to `.oauth_token(..)` panicked")??).clone())
    }
}
