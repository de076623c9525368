//! Channels into and out of a job: Crossbeam's here, and Tokio's in `tokio_channel`.

use std::fmt;
use std::time::Duration;

use crossbeam_channel::{Receiver, Select, SendTimeoutError, Sender, TryRecvError};
use dataflow_core::{Cause, Feed, Reader, Sink, Source, Stopping, Subtask, Writer};

use crate::AtMostOnce;
use crate::kept::KeptAs;
#[cfg(feature = "tokio")]
use crate::tokio_channel::{self, TokioInlet};

/// The longest wait before a look at whether the job still runs.
pub(crate) const PATIENCE: Duration = Duration::from_millis(50);

/// The most records to move in one go, during which the worker cannot take any.
const RUN: usize = 256;

pub(crate) const DROPPED: &str = "the channel's receiver was dropped";

/// What arrives on a channel, until all its senders are dropped. A stop or a drain does not wait for that.
///
/// A job that is stopped or drained processes every record that it has taken, and leaves the rest in the channel. A
/// receiver of Tokio's that the job owns would take the rest with it, so the job closes that channel and takes them too.
pub fn from_channel<T: Send>(receiver: impl ChannelReceiver<T>) -> FromChannel<T> {
    receiver.into_source()
}

/// What [`from_channel`] takes: Crossbeam's `Receiver`, and with the feature `tokio`, either receiver of
/// `tokio::sync::mpsc`. Put that in an `Arc<std::sync::Mutex<_>>` for it to outlast the job.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a receiver that `from_channel` takes",
    note = "it takes those of `crossbeam_channel`, and with the feature `tokio` those of `tokio::sync::mpsc`",
    note = "a receiver of `std::sync::mpsc` goes in `elements(..)`, and a `Stream` in `from_stream(..)`"
)]
pub trait ChannelReceiver<T> {
    #[doc(hidden)]
    fn into_source(self) -> FromChannel<T>;
}

impl<T> ChannelReceiver<T> for Receiver<T> {
    fn into_source(self) -> FromChannel<T> {
        FromChannel(Inlet::Crossbeam(self))
    }
}

/// The source that [`from_channel`] makes.
pub struct FromChannel<T>(pub(crate) Inlet<T>);

pub(crate) enum Inlet<T> {
    Crossbeam(Receiver<T>),
    #[cfg(feature = "tokio")]
    Tokio(TokioInlet<T>),
}

impl<T> FromChannel<T> {
    /// Lets it into a `#![checkpointed]` job. See [`AtMostOnce`].
    pub fn at_most_once(self) -> AtMostOnce<Self> {
        AtMostOnce::new(self)
    }
}

impl<T: Send> Source for FromChannel<T> {
    type Batch = Vec<T>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        Ok(match &self.0 {
            Inlet::Crossbeam(receiver) => Reader::blocking(subtask, |feed| forward(receiver, feed)),
            #[cfg(feature = "tokio")]
            Inlet::Tokio(inlet) => Reader::polled(inlet.reader(subtask)),
        })
    }
}

impl<T> fmt::Debug for FromChannel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromChannel").finish_non_exhaustive()
    }
}

fn forward<T>(receiver: &Receiver<T>, feed: &Feed<Vec<T>>) -> Result<(), Cause> {
    let mut arrival = Select::new();
    arrival.recv(receiver);
    loop {
        // Records leave the channel only inside `emit_with`, where the job is bound to take them.
        match feed.emit_with(|batch| (0..RUN).try_for_each(|_| receiver.try_recv().map(|record| batch.push(record))))? {
            Ok(()) => {}
            Err(TryRecvError::Empty) => while arrival.ready_timeout(PATIENCE).is_err() && !feed.is_stopping() {},
            Err(TryRecvError::Disconnected) => return Ok(()),
        }
    }
}

/// Sends each record to a channel, waiting while it is full. The job fails if every receiver is dropped.
pub fn to_channel<T: Send>(sender: impl ChannelSender<T>) -> ToChannel<T> {
    sender.into_sink()
}

/// What [`to_channel`] takes: Crossbeam's `Sender`, and with the feature `tokio`, either sender of `tokio::sync::mpsc`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sender that `to_channel` takes",
    note = "it takes those of `crossbeam_channel`, and with the feature `tokio` those of `tokio::sync::mpsc`",
    note = "for any other, write `try_for_each(|record| sender.send(record))`"
)]
pub trait ChannelSender<T> {
    #[doc(hidden)]
    fn into_sink(self) -> ToChannel<T>;
}

impl<T> ChannelSender<T> for Sender<T> {
    fn into_sink(self) -> ToChannel<T> {
        ToChannel(Outlet::Crossbeam(self))
    }
}

/// The sink that [`to_channel`] makes. A `&str` arrives as a `String`.
#[derive(Debug)]
pub struct ToChannel<T>(pub(crate) Outlet<T>);

#[derive(Debug)]
pub(crate) enum Outlet<T> {
    Crossbeam(Sender<T>),
    #[cfg(feature = "tokio")]
    Tokio(tokio::sync::mpsc::Sender<T>),
    #[cfg(feature = "tokio")]
    TokioUnbounded(tokio::sync::mpsc::UnboundedSender<T>),
}

impl<R: KeptAs<T>, T: Send> Sink<R> for ToChannel<T> {
    type Writer = ChannelWriter<T>;

    const KEEPS_ORDER: bool = true;

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        let outlet = match &self.0 {
            Outlet::Crossbeam(sender) => Outlet::Crossbeam(sender.clone()),
            #[cfg(feature = "tokio")]
            Outlet::Tokio(sender) => Outlet::Tokio(sender.clone()),
            #[cfg(feature = "tokio")]
            Outlet::TokioUnbounded(sender) => Outlet::TokioUnbounded(sender.clone()),
        };
        Ok(ChannelWriter { outlet, subtask: subtask.clone() })
    }
}

pub struct ChannelWriter<T> {
    outlet: Outlet<T>,
    subtask: Subtask,
}

impl<R: KeptAs<T>, T> Writer<R> for ChannelWriter<T> {
    fn write(&mut self, record: R) -> Result<(), Cause> {
        match &self.outlet {
            Outlet::Crossbeam(sender) => send(sender, record.keep(), &self.subtask),
            #[cfg(feature = "tokio")]
            Outlet::Tokio(sender) => tokio_channel::send(sender, record.keep(), &self.subtask),
            #[cfg(feature = "tokio")]
            Outlet::TokioUnbounded(sender) => sender.send(record.keep()).map_err(|_| DROPPED.into()),
        }
    }
}

fn send<T>(sender: &Sender<T>, record: T, subtask: &Subtask) -> Result<(), Cause> {
    // A send with a deadline reads the clock, which costs more than a send.
    let Err(refused) = sender.try_send(record) else { return Ok(()) };
    let mut record = refused.into_inner();
    while !subtask.is_cancelled() {
        match sender.send_timeout(record, PATIENCE) {
            Ok(()) => return Ok(()),
            Err(SendTimeoutError::Timeout(unsent)) => record = unsent,
            Err(SendTimeoutError::Disconnected(_)) => return Err(DROPPED.into()),
        }
    }
    Err(Stopping.into())
}
