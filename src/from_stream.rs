//! A `Stream` as a source.

use std::fmt;
use std::sync::Mutex;
use std::task::{self, Context};
use std::time::Duration;

use dataflow_core::sync::lock;
use futures_core::Stream;

use crate::async_runtime::start_runtime;
use crate::{AtMostOnce, Cause, Intake, Polled, Reader, Source, Subtask};

/// The items of a [`Stream`], until it ends. A job that is stopped or drained drops the stream.
///
/// A worker polls it, so it must not block. Tokio's timers and sockets work inside it, as they do in `map_async`.
pub fn from_stream<S: Stream + Send>(stream: S) -> FromStream<S> {
    FromStream(Mutex::new(Some(stream)))
}

/// The source that [`from_stream`] makes.
pub struct FromStream<S>(Mutex<Option<S>>);

impl<S> FromStream<S> {
    /// Lets it into a `#![checkpointed]` job. See [`AtMostOnce`].
    pub fn at_most_once(self) -> AtMostOnce<Self> {
        AtMostOnce::new(self)
    }
}

impl<S: Stream + Send> Source for FromStream<S> {
    type Batch = Vec<S::Item>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Self::Batch>, Cause> {
        let mut stream = Box::pin(lock(&self.0).take().ok_or("this source can be read only once")?);
        let (enter, waker, mut has_ended) = (start_runtime()?, subtask.waker(), false);
        Ok(Reader::polled(move |intake: &mut Intake<'_, Self::Batch>| {
            let (wanted, mut is_pending) = (intake.wanted(), false);
            let batch = intake.batch();
            enter(&mut || {
                // A stream may panic if it is polled after its end.
                while !has_ended && !is_pending && batch.len() < wanted {
                    match stream.as_mut().poll_next(&mut Context::from_waker(&waker)) {
                        task::Poll::Ready(Some(item)) => batch.push(item),
                        task::Poll::Ready(None) => has_ended = true,
                        task::Poll::Pending => is_pending = true,
                    }
                }
            });
            Ok(if has_ended {
                Polled::End
            } else if batch.is_empty() {
                Polled::Wait(Duration::MAX)
            } else {
                Polled::Records
            })
        }))
    }
}

impl<S> fmt::Debug for FromStream<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromStream").finish_non_exhaustive()
    }
}
