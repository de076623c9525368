//! Crossbeam channels into and out of a job.

use std::time::Duration;

use crossbeam_channel::{Receiver, Select, SendTimeoutError, Sender, TryRecvError};
use dataflow_core::{Cause, Feed, Reader, Sink, Source, Stopping, Subtask, Writer};

use crate::kept::KeptAs;

/// The longest wait before a look at whether the job still runs.
const PATIENCE: Duration = Duration::from_millis(50);

/// The most records to move in one go, during which the worker cannot take any.
const RUN: usize = 256;

/// What arrives on a channel, until all its senders are dropped.
///
/// A job that is stopped or drained processes every record that it has taken, and leaves the rest in the channel.
pub fn from_channel<T: Send>(receiver: Receiver<T>) -> FromChannel<T> {
    FromChannel(receiver)
}

/// The source that [`from_channel`] makes.
#[derive(Debug)]
pub struct FromChannel<T>(Receiver<T>);

impl<T: Send> Source for FromChannel<T> {
    type Batch = Vec<T>;

    fn reader(&self, subtask: &Subtask) -> Result<Reader<'_, Vec<T>>, Cause> {
        Ok(Reader::blocking(subtask, |feed| forward(&self.0, feed)))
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
pub fn to_channel<T: Send>(sender: Sender<T>) -> ToChannel<T> {
    ToChannel(sender)
}

/// The sink that [`to_channel`] makes. A `&str` arrives as a `String`.
#[derive(Debug)]
pub struct ToChannel<T>(Sender<T>);

impl<R: KeptAs<T>, T: Send> Sink<R> for ToChannel<T> {
    type Writer = ChannelWriter<T>;

    fn writer(&self, subtask: &Subtask) -> Result<Self::Writer, Cause> {
        Ok(ChannelWriter { sender: self.0.clone(), subtask: subtask.clone() })
    }
}

pub struct ChannelWriter<T> {
    sender: Sender<T>,
    subtask: Subtask,
}

impl<R: KeptAs<T>, T> Writer<R> for ChannelWriter<T> {
    fn write(&mut self, record: R) -> Result<(), Cause> {
        // A send with a deadline reads the clock, which costs more than a send.
        let Err(refused) = self.sender.try_send(record.keep()) else { return Ok(()) };
        let mut record = refused.into_inner();
        while !self.subtask.is_cancelled() {
            match self.sender.send_timeout(record, PATIENCE) {
                Ok(()) => return Ok(()),
                Err(SendTimeoutError::Timeout(unsent)) => record = unsent,
                Err(SendTimeoutError::Disconnected(_)) => return Err("the channel's receiver was dropped".into()),
            }
        }
        Err(Stopping.into())
    }
}
