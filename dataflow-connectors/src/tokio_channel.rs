//! Tokio's `mpsc` channels into and out of a job. They need no runtime, and a receiver needs no thread: the channel
//! wakes the worker.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Context, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use dataflow_core::{Cause, Intake, Poll, Polled, Stopping, Subtask};
use tokio::sync::mpsc::error::{TryRecvError, TrySendError};
use tokio::sync::mpsc::{Receiver, Sender, UnboundedReceiver, UnboundedSender};

use crate::channel::{DROPPED, Inlet, Outlet, PATIENCE};
use crate::{ChannelReceiver, ChannelSender, FromChannel, ToChannel, lock};

/// How long a stop waits for a send that has been given room in the channel to put its record there. The room may
/// also be held by a permit that is never used.
const LAST_SENDS: Duration = Duration::from_millis(250);

/// What both kinds of receiver do.
trait Receive<T>: Send {
    fn poll_many(&mut self, context: &mut Context<'_>, batch: &mut Vec<T>, limit: usize) -> task::Poll<usize>;
    fn try_one(&mut self) -> Result<T, TryRecvError>;
    fn refuse_more(&mut self);
}

pub(crate) struct TokioInlet<T> {
    receiver: Arc<Mutex<dyn Receive<T>>>,
    /// Whether the receiver outlasts the job, so that what is left in the channel is not lost.
    is_shared: bool,
}

macro_rules! receivers {
    ($($receiver:ident),*) => {$(
        impl<T: Send> Receive<T> for $receiver<T> {
            fn poll_many(&mut self, context: &mut Context<'_>, batch: &mut Vec<T>, limit: usize) -> task::Poll<usize> {
                self.poll_recv_many(context, batch, limit)
            }

            fn try_one(&mut self) -> Result<T, TryRecvError> {
                self.try_recv()
            }

            fn refuse_more(&mut self) {
                self.close();
            }
        }

        impl<T: Send + 'static> ChannelReceiver<T> for $receiver<T> {
            fn into_source(self) -> FromChannel<T> {
                FromChannel(Inlet::Tokio(TokioInlet { receiver: Arc::new(Mutex::new(self)), is_shared: false }))
            }
        }

        impl<T: Send + 'static> ChannelReceiver<T> for Arc<Mutex<$receiver<T>>> {
            fn into_source(self) -> FromChannel<T> {
                FromChannel(Inlet::Tokio(TokioInlet { receiver: self, is_shared: true }))
            }
        }
    )*};
}
receivers!(Receiver, UnboundedReceiver);

impl<T> TokioInlet<T> {
    pub fn reader(&self, subtask: &Subtask) -> impl Poll<Vec<T>> + use<'_, T> {
        TokioReader { inlet: self, waker: subtask.waker() }
    }
}

struct TokioReader<'a, T> {
    inlet: &'a TokioInlet<T>,
    waker: Waker,
}

impl<T> Poll<Vec<T>> for TokioReader<'_, T> {
    fn poll(&mut self, intake: &mut Intake<'_, Vec<T>>) -> Result<Polled, Cause> {
        let (context, wanted) = (&mut Context::from_waker(&self.waker), intake.wanted());
        Ok(match lock(&self.inlet.receiver).poll_many(context, intake.batch(), wanted) {
            task::Poll::Pending => Polled::Wait(Duration::MAX),
            task::Poll::Ready(0) => Polled::End,
            task::Poll::Ready(_) => Polled::Records,
        })
    }

    /// Takes every record whose send has succeeded, as the channel is about to be dropped.
    fn stop(&mut self, batch: &mut Vec<T>) {
        if self.inlet.is_shared {
            return;
        }
        let (mut receiver, mut empty_since) = (lock(&self.inlet.receiver), None);
        receiver.refuse_more();
        loop {
            match receiver.try_one() {
                Ok(record) => batch.push(record),
                Err(TryRecvError::Empty) if empty_since.get_or_insert_with(Instant::now).elapsed() < LAST_SENDS => {
                    thread::sleep(Duration::from_millis(1));
                }
                Err(_) => return,
            }
        }
    }
}

impl<T: Send> ChannelSender<T> for Sender<T> {
    fn into_sink(self) -> ToChannel<T> {
        ToChannel(Outlet::Tokio(self))
    }
}

impl<T: Send> ChannelSender<T> for UnboundedSender<T> {
    fn into_sink(self) -> ToChannel<T> {
        ToChannel(Outlet::TokioUnbounded(self))
    }
}

/// Sends a record, and waits while the channel is full. `blocking_send` would go on waiting when the job has failed.
pub(crate) fn send<T>(sender: &Sender<T>, record: T, subtask: &Subtask) -> Result<(), Cause> {
    let record = match sender.try_send(record) {
        Ok(()) => return Ok(()),
        Err(TrySendError::Closed(_)) => return Err(DROPPED.into()),
        Err(TrySendError::Full(record)) => record,
    };
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut sending = pin!(sender.send(record));
    while !subtask.is_cancelled() {
        match sending.as_mut().poll(&mut Context::from_waker(&waker)) {
            task::Poll::Ready(sent) => return sent.map_err(|_| DROPPED.into()),
            task::Poll::Pending => thread::park_timeout(PATIENCE),
        }
    }
    Err(Stopping.into())
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
