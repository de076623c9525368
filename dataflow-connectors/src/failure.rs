//! Errors that name a file and keep the error beneath them.

use std::error::Error;
use std::{fmt, io};

use dataflow_runtime::{Cause, Stopping};

use crate::closed_pipe::is_stopping;

#[derive(Debug)]
struct Failure {
    /// What was tried, such as `read in.csv`.
    action: String,
    cause: Cause,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: {}", self.action, self.cause)
    }
}

impl Error for Failure {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&*self.cause)
    }
}

pub(crate) fn cannot(action: String, cause: impl Into<Cause>) -> Cause {
    Box::new(Failure { action, cause: cause.into() })
}

pub(crate) fn unreadable(input: impl fmt::Display, cause: impl Into<Cause>) -> Cause {
    cannot(format!("read {input}"), cause)
}

/// The error for a failed write. A pipe that was closed is no failure, and gives [`Stopping`].
pub(crate) fn unwritable(output: impl fmt::Display, error: io::Error) -> Cause {
    if is_stopping(&error) { Stopping.into() } else { cannot(format!("write {output}"), error) }
}
