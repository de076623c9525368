//! Ends a job quietly when the reader of its output has gone, as `head` does after its last line.

use std::io::{self, ErrorKind, Write};
use std::time::{Duration, Instant};

use dataflow_core::{Stopping, Subtask};

/// How long records may keep coming after the pipe has closed. Then the job ends without waiting for the rest.
const WIND_DOWN: Duration = Duration::from_millis(500);

/// Writes to `W`. When that is a pipe whose reader has gone, it stops the job and discards what follows.
///
/// To end the job at once, a write fails with an error for which [`is_stopping`] is true.
pub(crate) struct StopOnClose<W> {
    out: W,
    subtask: Subtask,
    closed_at: Option<Instant>,
}

impl<W> StopOnClose<W> {
    pub fn new(out: W, subtask: &Subtask) -> Self {
        Self { out, subtask: subtask.clone(), closed_at: None }
    }
}

impl<W: Write> Write for StopOnClose<W> {
    /// Writes all of `bytes` in one call, so that the standard output stays locked until their last line.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.closed_at.is_none() {
            match self.out.write_all(bytes) {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => self.closed_at = Some(Instant::now()),
                written => return written.map(|()| bytes.len()),
            }
            self.subtask.stop_job();
        }
        // The checkpoint that ends a stopped job would count the discarded records as written.
        if self.subtask.takes_checkpoints() || self.closed_at.is_some_and(|closed| closed.elapsed() > WIND_DOWN) {
            return Err(io::Error::other(Stopping));
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub(crate) fn is_stopping(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Stopping>())
}
