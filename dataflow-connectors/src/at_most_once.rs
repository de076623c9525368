//! A source that cannot read again, in a job that takes checkpoints.

use dataflow_core::{BoxSource, Cause, Intake, Lend, Opening, Poll, Polled, Reader, Replay, Source, Subtask};

/// A channel, a stream, a socket, the standard input or a `source(..)`, in a `#![checkpointed]` job.
///
/// The job's state survives a restart. The records that it took after its last checkpoint are lost in a crash or a
/// failure, and none is lost in a stop.
///
/// Such an input closes when a service shuts down, and is there again in the next run. So with checkpoints on, its end
/// *stops* the job, and does not finish it. To finish the job for good, drain it.
#[derive(Debug)]
pub struct AtMostOnce<S>(S);

impl<S> AtMostOnce<S> {
    /// `source` must have one subtask and one split.
    #[doc(hidden)]
    pub fn new(source: S) -> Self {
        Self(source)
    }
}

impl<S: Source> Source for AtMostOnce<S> {
    type Batch = S::Batch;

    fn open(&mut self, opening: &mut Opening) -> Result<(), Cause> {
        self.0.open(opening)
    }

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, S::Batch>, Cause> {
        let reader = self.0.reader(subtask)?;
        let wrap = |inner| StopsAtEnd { inner, subtask: subtask.clone() };
        Ok(if subtask.takes_checkpoints() { reader.wrapped(wrap) } else { reader })
    }

    fn close(&self) -> Result<(), Cause> {
        self.0.close()
    }

    fn boxed(self) -> BoxSource<<S::Batch as Lend>::Owned>
    where
        Self: 'static,
    {
        BoxSource::replaying(self)
    }
}

impl<S: Source> Replay for AtMostOnce<S> {
    type Position = ();

    fn resume(&mut self, _: Vec<()>) -> Result<(), Cause> {
        Ok(())
    }

    fn position(&self) -> Result<(), Cause> {
        Ok(())
    }
}

struct StopsAtEnd<'a, B> {
    inner: Box<dyn Poll<B> + 'a>,
    subtask: Subtask,
}

impl<B> Poll<B> for StopsAtEnd<'_, B> {
    fn poll(&mut self, intake: &mut Intake<'_, B>) -> Result<Polled, Cause> {
        let polled = self.inner.poll(intake)?;
        if polled != Polled::End {
            return Ok(polled);
        }
        // A program may drain the job and then drop its senders.
        if !self.subtask.is_draining() {
            self.subtask.stop_job();
        }
        Ok(Polled::Records)
    }

    fn pause(&mut self) -> Result<(), Cause> {
        self.inner.pause()
    }

    fn unread_split(&self) -> Option<usize> {
        self.inner.unread_split()
    }

    fn stop(&mut self, batch: &mut B) {
        self.inner.stop(batch);
    }
}
