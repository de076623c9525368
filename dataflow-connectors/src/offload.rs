//! A thread that takes work off a worker.

use std::io;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};

/// A thread that is sent `T`s until it fails or is finished, and then gives an `R`.
pub(crate) struct Offload<T, R> {
    /// None once the thread has ended.
    running: Option<(Sender<T>, JoinHandle<io::Result<R>>)>,
}

impl<T: Send + 'static, R: Send + 'static> Offload<T, R> {
    /// Starts the thread. At most `queued` items wait for `work`, which must go on receiving until it fails.
    pub fn new(queued: usize, work: impl FnOnce(Receiver<T>) -> io::Result<R> + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = crossbeam_channel::bounded(queued);
        let thread = thread::Builder::new().name("dataflow-sink".into()).spawn(move || work(receiver))?;
        Ok(Self { running: Some((sender, thread)) })
    }
}

impl<T, R> Offload<T, R> {
    /// Queues an item. An error comes from the work on an earlier item.
    pub fn send(&mut self, item: T) -> io::Result<()> {
        match &self.running {
            Some((sender, _)) if sender.send(item).is_ok() => Ok(()),
            _ => self.finish().map(drop),
        }
    }

    /// Returns the thread's error, if it has failed.
    pub fn check(&mut self) -> io::Result<()> {
        match &self.running {
            Some((_, thread)) if !thread.is_finished() => Ok(()),
            _ => self.finish().map(drop),
        }
    }

    /// Waits until all work is done.
    pub fn finish(&mut self) -> io::Result<R> {
        let (sender, thread) = self.running.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        drop(sender);
        thread.join().unwrap_or_else(|_| Err(io::Error::other("its thread panicked")))
    }
}

/// A failed job must not return while its partial file is still being written, and locked.
impl<T, R> Drop for Offload<T, R> {
    fn drop(&mut self) {
        self.finish().ok();
    }
}
