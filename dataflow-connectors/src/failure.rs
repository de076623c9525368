//! Errors that name a file and keep the error beneath them.

use std::{fmt, io};

use dataflow_core::error::describe;
use dataflow_core::{Cause, Stopping};

use crate::closed_pipe::is_stopping;

pub(crate) fn cannot(action: String, cause: impl Into<Cause>) -> Cause {
    describe(format_args!("cannot {action}"), cause)
}

pub(crate) fn unreadable(input: impl fmt::Display, cause: impl Into<Cause>) -> Cause {
    cannot(format!("read {input}"), cause)
}

/// The error for a failed write. A pipe that was closed is no failure, and gives [`Stopping`].
pub(crate) fn unwritable(output: impl fmt::Display, error: io::Error) -> Cause {
    if is_stopping(&error) { Stopping.into() } else { cannot(format!("write {output}"), error) }
}
