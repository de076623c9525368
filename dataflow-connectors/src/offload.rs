//! Threads that take work off a worker.

use std::sync::Mutex;
use std::thread::{self, JoinHandle};
use std::{io, panic};

use crossbeam_channel::{Receiver, Sender};

use crate::lock;

const THREAD_NAME: &str = "dataflow-sink";

/// How many threads share work that mostly waits for a disk or a network.
pub(crate) const WAITING_THREADS: usize = 16;

/// Does the `work` for each item, on at most so many `threads`, of which this is one. The results are in order.
pub(crate) fn in_parallel<T, R: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    threads: usize,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let (threads, items) = (threads.min(items.len()), Mutex::new(items.enumerate()));
    let take_part = || {
        let taken = std::iter::from_fn(|| lock(&items).next());
        taken.map(|(index, item)| (index, work(item))).collect::<Vec<_>>()
    };
    let mut results = thread::scope(|scope| {
        // If a thread cannot be started, the others do its share.
        let start = |_| thread::Builder::new().name(THREAD_NAME.into()).spawn_scoped(scope, take_part).ok();
        let helpers: Vec<_> = (1..threads).filter_map(start).collect();
        let mut results = take_part();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        results
    });
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A thread that is sent `T`s until it fails or is finished, and then gives an `R`.
pub(crate) struct Offload<T, R> {
    /// None once the thread has ended.
    running: Option<(Sender<T>, JoinHandle<io::Result<R>>)>,
}

impl<T: Send + 'static, R: Send + 'static> Offload<T, R> {
    /// Starts the thread. At most `queued` items wait for `work`, which must go on receiving until it fails.
    pub fn new(queued: usize, work: impl FnOnce(Receiver<T>) -> io::Result<R> + Send + 'static) -> io::Result<Self> {
        let (sender, receiver) = crossbeam_channel::bounded(queued);
        let thread = thread::Builder::new().name(THREAD_NAME.into()).spawn(move || work(receiver))?;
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
