//! The wall clock, real or a test's.

use std::fmt;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use super::Span;
use crate::sync::lock;

/// Milliseconds since the epoch, by the system's clock.
pub fn system_time() -> i64 {
    Span::from(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()).as_millis()
}

/// A wall clock that moves only when a test moves it. Give it to a job with `Options::clock`; it then drives
/// `wall_time`, wall timers, `#[idle_after]`, and `#[ttl]` on streams that are not timed.
#[derive(Clone, Default)]
pub struct TestClock(Arc<Shared>);

#[derive(Default)]
struct Shared {
    now: AtomicI64,
    /// Each wakes one job, and says whether that job still exists.
    listeners: Mutex<Vec<Box<dyn Fn() -> bool + Send>>>,
}

impl TestClock {
    /// A clock that stands at time 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its time, in milliseconds since the epoch.
    pub fn now(&self) -> i64 {
        self.0.now.load(SeqCst)
    }

    /// Moves it forwards, and wakes the jobs that use it.
    pub fn advance(&self, by: impl Into<Span>) {
        let by = by.into().max(Span::ZERO);
        self.0.now.update(SeqCst, SeqCst, |now| now + by);
        lock(&self.0.listeners).retain(|wake| wake());
    }

    /// Has `wake` called whenever the clock moves, until it returns false.
    #[doc(hidden)]
    pub fn on_advance(&self, wake: impl Fn() -> bool + Send + 'static) {
        lock(&self.0.listeners).push(Box::new(wake));
    }
}

impl fmt::Debug for TestClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestClock").field(&self.now()).finish()
    }
}
