//! Tells an outage from a refusal, and waits for an outage to pass.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use dataflow_core::error::reword;
use dataflow_core::{Cause, Stopping, Subtask};

/// Long enough for a server to restart, or for a standby to take over.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);

/// A job that fails or stops wakes nobody, so every wait looks at the job this often.
pub(super) const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// An error that the server has sent.
#[derive(Debug, Default)]
pub(super) struct ServerError {
    /// Its SQLSTATE.
    pub code: String,
    pub message: String,
}

impl ServerError {
    pub const CARDINALITY_VIOLATION: &str = "21000";
    pub const LOCK_NOT_AVAILABLE: &str = "55P03";

    pub fn code_of(cause: &Cause) -> Option<&str> {
        cause.downcast_ref::<Self>().map(|error| error.code.as_str())
    }
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl Error for ServerError {}

/// A failure that another attempt may not meet, such as a lost connection.
#[derive(Debug)]
pub(super) struct Outage(pub String);

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Outage {}

pub(super) fn is_passing(cause: &Cause) -> bool {
    const CODES: &[&str] = &[
        "08000", // connection_exception
        "08003", // connection_does_not_exist
        "08006", // connection_failure
        "25006", // read_only_sql_transaction, from a standby that has yet to take over
        "25P03", // idle_in_transaction_session_timeout
        "40001", // serialization_failure
        "40P01", // deadlock_detected
        "53300", // too_many_connections
        "55006", // object_in_use, while the server has yet to notice that a slot's reader has gone
        "57P01", // admin_shutdown
        "57P02", // crash_shutdown
        "57P03", // cannot_connect_now
        "57P05", // idle_session_timeout
        ServerError::LOCK_NOT_AVAILABLE,
    ];
    cause.is::<Outage>() || ServerError::code_of(cause).is_some_and(|code| CODES.contains(&code))
}

/// How long to wait for the server. A wait may begin before the job has a subtask, so all clones share the first subtask
/// that one of them is given.
#[derive(Clone)]
pub(super) struct Patience {
    pub timeout: Duration,
    job: Arc<OnceLock<Subtask>>,
    gives_up: fn(&Subtask) -> bool,
}

impl Patience {
    pub fn new(timeout: Duration, gives_up: fn(&Subtask) -> bool) -> Self {
        // The server counts milliseconds in an `int`, and reads 0 as for ever.
        let timeout = timeout.clamp(2 * LOOK_AGAIN, Duration::from_millis(i32::MAX as u64));
        Self { timeout, job: Arc::default(), gives_up }
    }

    pub fn follow(&self, subtask: &Subtask) {
        self.job.get_or_init(|| subtask.clone());
    }

    /// Fails if the job no longer needs the answer.
    pub fn check(&self) -> Result<(), Stopping> {
        if self.job.get().is_some_and(self.gives_up) { Err(Stopping) } else { Ok(()) }
    }

    /// Waits before the attempt that follows `cause`, or gives up. The outage began at `since`.
    pub fn back_off(&self, cause: Cause, since: &mut Option<Instant>) -> Result<(), Cause> {
        if !is_passing(&cause) {
            return Err(cause);
        }
        if since.is_none() {
            tracing::warn!(target: "dataflow", "PostgreSQL: {cause}; trying again");
        }
        let lasted = since.get_or_insert_with(Instant::now).elapsed();
        if lasted >= self.timeout {
            return Err(reword(format!("{cause}; gave up after trying for {:?}", self.timeout), cause));
        }
        let until = Instant::now() + (lasted / 4).min(Duration::from_secs(1));
        loop {
            self.check()?;
            thread::sleep(LOOK_AGAIN);
            if Instant::now() >= until {
                return Ok(());
            }
        }
    }

    /// Repeats `attempt` during an outage.
    pub fn ride_out<T>(&self, mut attempt: impl FnMut() -> Result<T, Cause>) -> Result<T, Cause> {
        let mut since = None;
        loop {
            match attempt() {
                Ok(outcome) => return Ok(outcome),
                Err(cause) => self.back_off(cause, &mut since)?,
            }
        }
    }
}
