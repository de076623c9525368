//! What one worker saves for one checkpoint.

use std::collections::HashMap;
use std::sync::Mutex;
use std::thread;

use dataflow_core::codec::Encoder;
use dataflow_core::connector::AsyncPhase;
use dataflow_core::panics::catch_cause;
use dataflow_core::sync::lock;

use super::saved_table::SavedTable;
use super::{StateError, StatePart, SubtaskState, cannot_save};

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
    pub fn add(&mut self, node: usize, holds: String, values: Encoder) {
        self.add_with_tables(node, holds, values, Vec::new());
    }

    pub(super) fn add_with_tables(&mut self, node: usize, holds: String, values: Encoder, tables: Vec<SavedTable>) {
        if let Some(state) = self.state_of(node).filter(|_| !values.bytes.is_empty() || !tables.is_empty()) {
            state.parts.push(StatePart {
                holds,
                tables,
                read_back: values.read_back(),
                bytes: values.bytes,
                ..StatePart::default()
            });
        }
    }
}

/// Whether any table has yet to write rows that belong to these `states`.
pub fn is_owed_rows(states: &[(usize, SubtaskState)]) -> bool {
    states.iter().flat_map(|(_, state)| &state.parts).flat_map(|part| &part.tables).any(SavedTable::is_owed_rows)
}

/// Waits until the runs of every table in `states` are written. Tables and parts that have no keys are left out.
pub fn complete_tables(states: &mut [(usize, SubtaskState)]) -> Result<(), StateError> {
    for (node, state) in states {
        for StatePart { tables, .. } in &mut state.parts {
            tables.iter_mut().try_for_each(SavedTable::complete).map_err(|cause| StateError { node: *node, cause })?;
            tables.retain(SavedTable::has_keys);
        }
        state.parts.retain(|part| !part.bytes.is_empty() || !part.tables.is_empty());
    }
    Ok(())
}

/// Proves that every value in `states` reads back as it was saved. Large parts are read side by side.
pub fn verify(states: &[(usize, SubtaskState)]) -> Result<(), StateError> {
    const WORTH_A_THREAD: usize = 1 << 20;
    let check = |&(node, part): &(usize, &StatePart)| {
        let outcome = catch_cause(|| part.read_back.map_or(Ok(()), |check| check.run(&part.bytes)));
        outcome.map_err(|cause| StateError { node, cause: cannot_save(cause) })
    };
    let parts = states.iter().flat_map(|(node, state)| state.parts.iter().map(|part| (*node, part)));
    let (large, small): (Vec<_>, Vec<_>) = parts.partition(|(_, part)| part.bytes.len() >= WORTH_A_THREAD);
    thread::scope(|scope| {
        let spawn =
            |part| thread::Builder::new().name("dataflow-verify".into()).spawn_scoped(scope, move || check(part));
        let threads: Vec<_> = large.iter().map(|part| (part, spawn(part))).collect();
        small.iter().try_for_each(check)?;
        // A part whose thread could not be started is read here.
        threads
            .into_iter()
            .try_for_each(|(part, thread)| thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| check(part)))
    })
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

    /// The buffer that was kept for this part, or a new one.
    pub fn take(&self, node: usize, subtask: usize, holds: &str) -> Encoder {
        Encoder::reusing(lock(&self.0).remove(&(node, subtask, holds.to_owned())).unwrap_or_default())
    }
}
