//! Requests for savepoints, on their way to the checkpoint coordinator.
//!
//! 1. A request makes a checkpoint due. Every process hears that the checkpoint is for a savepoint, so that sinks can
//!    let out all that they hold.
//! 2. Once the sinks have committed, the coordinator of the process that was asked copies the checkpoint. The job goes
//!    on meanwhile, but takes no other checkpoint, so none of the files can be pruned.
//! 3. A request that comes too late for the last checkpoint of a run gets a copy of that one, since nothing has changed.

use std::mem;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use dataflow_core::Result;
use dataflow_core::random::random_id;
use dataflow_core::sync::lock;
use dataflow_state::snapshot::write_savepoint;

use super::Notifier;

/// Where a savepoint is to go.
pub enum SavepointPath {
    /// To this folder.
    At(PathBuf),
    /// To a folder inside this one, named after the job's id and the checkpoint's number.
    Within(PathBuf),
}

pub(crate) struct SavepointRequest {
    pub path: SavepointPath,
    /// Is given the savepoint's folder once that is durable.
    pub reply: Box<dyn FnOnce(Result<PathBuf>) + Send>,
}

/// A checkpoint that the sinks have committed.
#[derive(Clone)]
pub(crate) struct Committed {
    pub folder: PathBuf,
    pub job_id: String,
    pub number: u64,
}

pub(crate) struct Savepoints {
    state: Mutex<State>,
    /// Whether the checkpoint that is being taken is for a savepoint, in any process.
    pub is_being_taken: AtomicBool,
    notifier: Arc<Notifier>,
}

enum State {
    Waiting(Vec<SavepointRequest>),
    /// The run takes no more checkpoints. It has its last one, or the reason that there is none.
    Over(Result<Committed, &'static str>),
}

impl SavepointRequest {
    pub fn answer(self, checkpoint: Result<&Committed, &str>) {
        let write = |Committed { folder, job_id, number }: &Committed| {
            let path = match &self.path {
                SavepointPath::At(path) => path.clone(),
                SavepointPath::Within(parent) => parent.join(format!("savepoint-{job_id}-{number}")),
            };
            write_savepoint(folder, &path, &random_id())?;
            Ok(path)
        };
        let outcome = checkpoint.map_err(|reason| format!("cannot write a savepoint: {reason}").into()).and_then(write);
        (self.reply)(outcome);
    }
}

impl Savepoints {
    pub fn new(takes_checkpoints: bool, notifier: Arc<Notifier>) -> Self {
        let state = match takes_checkpoints {
            true => State::Waiting(Vec::new()),
            false => {
                State::Over(Err("the job takes no checkpoints; it needs `#![checkpointed]` and a folder for them"))
            }
        };
        Self { state: Mutex::new(state), is_being_taken: false.into(), notifier }
    }

    pub fn request(&self, request: SavepointRequest) {
        let last = match &mut *lock(&self.state) {
            State::Waiting(requests) => {
                requests.push(request);
                return self.notifier.coordinator.unpark();
            }
            State::Over(last) => last.clone(),
        };
        request.answer(last.as_ref().map_err(|reason| *reason));
    }

    /// How many requests wait.
    pub fn waiting(&self) -> usize {
        if let State::Waiting(requests) = &*lock(&self.state) { requests.len() } else { 0 }
    }

    /// Answers the first `count` requests, which came before `checkpoint` was begun.
    pub fn answer(&self, count: usize, checkpoint: &Committed) {
        let requests: Vec<SavepointRequest> = match &mut *lock(&self.state) {
            State::Waiting(requests) => requests.drain(..count).collect(),
            State::Over(_) => Vec::new(),
        };
        requests.into_iter().for_each(|request| request.answer(Ok(checkpoint)));
    }

    /// Answers all requests from now on with `last`. Only the first call does anything.
    pub fn close(&self, last: Result<Committed, &'static str>) {
        let mut state = lock(&self.state);
        let State::Waiting(requests) = &mut *state else { return };
        let requests = mem::take(requests);
        *state = State::Over(last.clone());
        drop(state);
        requests.into_iter().for_each(|request| request.answer(last.as_ref().map_err(|reason| *reason)));
    }
}
