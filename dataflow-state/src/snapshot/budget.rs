//! Sharing `--state-memory` among the tasks of a process, and among the tables of a task.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use dataflow_core::sync::lock;

use crate::disk::WorkingFolder;

/// The memory that the state of one job may take in this process, and the folder for the rest.
pub struct Budget {
    bytes: usize,
    pub(super) folder: Arc<WorkingFolder>,
    is_hurried: AtomicBool,
    /// What each account has last asked for.
    requests: Mutex<Vec<usize>>,
}

impl Budget {
    /// A budget of so many `bytes`.
    pub fn new(bytes: usize, folder: WorkingFolder) -> Self {
        Self { bytes, folder: folder.into(), is_hurried: false.into(), requests: Mutex::default() }
    }

    /// See [`WorkingFolder::sweep`].
    pub fn sweep(&self) {
        self.folder.sweep();
    }

    /// Says whether tasks are to write all the rows that they owe to a checkpoint before they take another step.
    pub fn hurry(&self, is_hurried: bool) {
        self.is_hurried.store(is_hurried, Relaxed);
    }

    pub(super) fn is_hurried(&self) -> bool {
        self.is_hurried.load(Relaxed)
    }

    pub(super) fn open_account(&self) -> usize {
        let mut requests = lock(&self.requests);
        requests.push(0);
        requests.len() - 1
    }

    /// Says how many bytes the account may take. The other accounts learn of the change when they next ask.
    pub(super) fn request(&self, account: usize, bytes: usize) -> usize {
        let mut requests = lock(&self.requests);
        requests[account] = bytes;
        let all: Vec<usize> = requests.iter().copied().filter(|&bytes| bytes > 0).collect();
        drop(requests);
        // An account that has nothing yet gets room for what its next step brings.
        if bytes == 0 { self.bytes / (all.len() + 1) } else { Shares::new(self.bytes, all).of(bytes) }
    }
}

/// A max-min fair division: small requests are met in full, and the large ones get equal shares of what is left.
pub(super) struct Shares {
    most: usize,
    /// If all requests are met, each one's share of what nobody has asked for.
    spare: usize,
}

impl Shares {
    pub fn new(mut left: usize, mut requests: Vec<usize>) -> Self {
        requests.sort_unstable();
        for (met, &request) in requests.iter().enumerate() {
            let most = left / (requests.len() - met);
            if request > most {
                return Self { most, spare: 0 };
            }
            left -= request;
        }
        Self { most: usize::MAX, spare: left / requests.len().max(1) }
    }

    pub fn of(&self, request: usize) -> usize {
        request.min(self.most) + self.spare
    }
}
