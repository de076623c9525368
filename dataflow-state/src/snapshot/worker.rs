//! What one worker saves for one checkpoint.

use std::collections::HashMap;
use std::sync::Mutex;

use dataflow_core::codec::Encoder;
use dataflow_core::connector::AsyncPhase;
use dataflow_core::sync::lock;

use super::{StatePart, SubtaskState};

/// The state of the subtasks that one worker runs.
pub struct WorkerSnapshot {
    /// The checkpoint's number.
    pub number: u64,
    /// Each with the node that it belongs to.
    pub states: Vec<(usize, SubtaskState)>,
    /// The work to do before the checkpoint is published, each with the node that answers for its failure.
    pub async_phases: Vec<(usize, AsyncPhase)>,
}

impl WorkerSnapshot {
    /// An empty snapshot for checkpoint `number`.
    pub fn new(number: u64) -> Self {
        Self { number, states: Vec::new(), async_phases: Vec::new() }
    }

    /// The latest state that was begun for `node`.
    pub fn state_of(&mut self, node: usize) -> Option<&mut SubtaskState> {
        self.states.iter_mut().rfind(|(own, _)| *own == node).map(|(_, state)| state)
    }

    /// Adds a part to the state of `node`, unless it has no values.
    pub fn add(&mut self, node: usize, holds: String, Encoder(bytes): Encoder) {
        if let Some(state) = self.state_of(node).filter(|_| !bytes.is_empty()) {
            state.parts.push(StatePart { holds, bytes, ..StatePart::default() });
        }
    }
}

/// The emptied buffers of the latest checkpoint, by node, subtask and what they held. Encoding into fresh memory would
/// more than double a checkpoint's pause.
#[derive(Default)]
pub struct SpareBuffers(Mutex<HashMap<(usize, usize, String), Vec<u8>>>);

impl SpareBuffers {
    /// Keeps the buffers of `states` in place of any earlier ones.
    pub fn keep(&self, states: impl Iterator<Item = (usize, SubtaskState)>) {
        let mut buffers = HashMap::new();
        for (node, SubtaskState { subtask, parts, .. }) in states {
            for StatePart { holds, mut bytes, .. } in parts {
                bytes.shrink_to(2 * bytes.len());
                bytes.clear();
                buffers.insert((node, subtask, holds), bytes);
            }
        }
        *lock(&self.0) = buffers;
    }

    pub(super) fn take(&self, node: usize, subtask: usize, holds: &str) -> Encoder {
        Encoder(lock(&self.0).remove(&(node, subtask, holds.to_owned())).unwrap_or_default())
    }
}
