//! How the threads of a job sleep, and wake each other.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};
use std::time::Instant;

use crossbeam_utils::CachePadded;

/// Lets one thread sleep until another has work for it.
///
/// A user's function may park the thread too and use up a `Thread::unpark`, so each wake-up is also noted in a flag.
#[derive(Default)]
pub(crate) struct Parker {
    is_notified: AtomicBool,
    thread: OnceLock<Thread>,
}

impl Parker {
    pub fn unpark(&self) {
        if !self.is_notified.load(SeqCst)
            && !self.is_notified.swap(true, SeqCst)
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }

    /// Returns at once if it has been unparked since the last call, and may return early. Only one thread may call this.
    pub fn park(&self, deadline: Option<Instant>) {
        self.thread.get_or_init(thread::current);
        if self.is_notified.swap(false, SeqCst) {
            return;
        }
        match deadline {
            Some(deadline) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
            None => thread::park(),
        }
        self.is_notified.swap(false, SeqCst);
    }
}

/// A [`Parker`] for each thread of a job.
pub(crate) struct Notifier {
    pub workers: Vec<CachePadded<Parker>>,
    /// The thread that runs the job, and takes its checkpoints.
    pub coordinator: Parker,
    /// In a cluster, the thread that keeps this process in step with the others.
    pub control_plane: Parker,
    /// Whether this process's status has changed in a way that another process may be waiting for.
    pub has_news: AtomicBool,
}

impl Notifier {
    pub fn new(workers: usize) -> Self {
        let workers = (0..workers).map(|_| CachePadded::default()).collect();
        Self { workers, coordinator: Parker::default(), control_plane: Parker::default(), has_news: false.into() }
    }

    pub fn wake_workers(&self) {
        self.workers.iter().for_each(|worker| worker.unpark());
    }

    /// Has this process's status sent to the others within a few milliseconds. Calling it often costs little.
    pub fn share_status(&self) {
        if !self.has_news.load(SeqCst) && !self.has_news.swap(true, SeqCst) {
            self.control_plane.unpark();
        }
    }

    /// Tells every worker, in every process, to look at the job's state again.
    pub fn announce(&self) {
        self.wake_workers();
        self.share_status();
    }
}
