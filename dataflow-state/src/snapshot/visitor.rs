//! How the stores of a chain are saved and loaded.

use std::hash;

use dataflow_core::codec::{Data, Encoder, values, verify};
use dataflow_core::key::KeyHash;
use dataflow_core::panics::Blame;
use dataflow_core::{Cause, Subtask};

use super::{SpareBuffers, StatePart, SubtaskState, WorkerSnapshot};

/// With no decoding between them, the insertions of so many keys wait for memory side by side.
const KEYS_AT_ONCE: usize = 1024;

/// A stored key that can be saved.
pub trait SavedKey: Data + hash::Hash + Eq + Clone {}

impl<K: Data + hash::Hash + Eq + Clone> SavedKey for K {}

/// Something that a subtask keeps. What it writes is a released format, and must not depend on the parallelism.
pub trait Checkpointed {
    /// What else the saved values depend on, in words that follow the name of what they are.
    fn settings(&self) -> String {
        String::new()
    }

    /// Writes all of it.
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause>;

    /// Takes what is its own from the part of one earlier subtask. It is given each such part in turn, and by then has
    /// been told of the watermark that the part was saved at.
    ///
    /// What it has just saved also comes here, so that its types are tried out. That part gives no values, and must
    /// change nothing.
    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause>;
}

/// A part on its way into a subtask.
pub struct Loading<'a> {
    /// None for a part that is only tried out.
    state: Option<&'a SubtaskState>,
    bytes: &'a [u8],
    subtask: &'a Subtask,
}

impl Loading<'_> {
    /// Its values, in the order in which they were saved.
    pub fn values<T: Data>(&self) -> impl Iterator<Item = Result<T, Cause>> {
        let (loaded, tried) = if self.state.is_some() { (self.bytes, &[][..]) } else { (&[][..], self.bytes) };
        verify::<T>(tried).err().map(Err).into_iter().chain(values(loaded))
    }

    /// Hands over those of its `(key, value)` pairs whose key belongs to this subtask. Keys are routed afresh, so
    /// neither the parallelism nor the hash function need be that of the run which saved them.
    pub fn own_keys<K: SavedKey, V: Data>(&self, mut take: impl FnMut(KeyHash, K, V)) -> Result<(), Cause> {
        let (subtask, mut own) = (self.subtask, Vec::new());
        for pair in self.values::<(K, V)>() {
            let (key, value) = pair?;
            let hash = KeyHash::of(&key);
            if hash.owner(subtask.parallelism()) == subtask.index() {
                own.push((hash, key, value));
            }
            if own.len() == KEYS_AT_ONCE {
                own.drain(..).for_each(|(hash, key, value)| take(hash, key, value));
            }
        }
        own.into_iter().for_each(|(hash, key, value)| take(hash, key, value));
        Ok(())
    }
}

/// Why a node's state could not be saved or loaded.
pub struct StateError {
    /// The node.
    pub node: usize,
    /// What went wrong.
    pub cause: Cause,
}

/// A visit to each store of a chain. The macro writes one closure that leads it, for saving and for loading alike.
pub struct StateVisitor<'v> {
    subtask: &'v Subtask,
    purpose: Purpose<'v>,
}

type Tour<'t> = &'t mut dyn FnMut(&mut StateVisitor<'_>) -> Result<(), StateError>;

enum Purpose<'v> {
    Save(&'v mut WorkerSnapshot, &'v SpareBuffers),
    Load {
        node: usize,
        holds: &'v str,
        loading: Loading<'v>,
        /// What the node's stores hold that have turned the part down, or `None` once one has taken it.
        declined: Option<Vec<String>>,
    },
}

impl StateVisitor<'_> {
    /// Adds every store to `snapshot`.
    pub fn save(
        snapshot: &mut WorkerSnapshot,
        spares: &SpareBuffers,
        subtask: &Subtask,
        tour: Tour<'_>,
    ) -> Result<(), StateError> {
        tour(&mut StateVisitor { subtask, purpose: Purpose::Save(snapshot, spares) })
    }

    /// Offers a part to the stores of `node`, and fails if none takes it.
    pub fn load(
        node: usize,
        state: &SubtaskState,
        part: &StatePart,
        subtask: &Subtask,
        tour: Tour<'_>,
    ) -> Result<(), StateError> {
        let loading = Loading { state: Some(state), bytes: &part.bytes, subtask };
        let purpose = Purpose::Load { node, holds: &part.holds, loading, declined: Some(Vec::new()) };
        let mut visitor = StateVisitor { subtask, purpose };
        tour(&mut visitor)?;
        let Purpose::Load { declined: Some(declined), .. } = visitor.purpose else { return Ok(()) };
        let now = if declined.is_empty() { "nothing".to_owned() } else { format!("`{}`", declined.join("` and `")) };
        Err(StateError { node, cause: format!("it was `{}`, and is now {now}", part.holds).into() })
    }

    /// Saves or loads one store of `node`, which holds `what`.
    pub fn store(&mut self, node: usize, what: &str, store: &mut dyn Checkpointed) -> Result<(), StateError> {
        let holds = format!("{what}{}", store.settings());
        let blame = Blame(node);
        match &mut self.purpose {
            Purpose::Save(snapshot, spares) => {
                let mut out = spares.take(node, self.subtask.index(), &holds);
                let saved = store.save(&mut out);
                let saved =
                    saved.and_then(|()| store.load(&Loading { state: None, bytes: &out.0, subtask: self.subtask }));
                saved.map_err(|cause| StateError { node, cause })?;
                snapshot.add(node, holds, out);
            }
            Purpose::Load { node: wanted, .. } if *wanted != node => {}
            Purpose::Load { holds: offered, loading, declined, .. } if *offered == holds => {
                *declined = None;
                store.load(loading).map_err(|cause| StateError { node, cause })?;
            }
            Purpose::Load { declined: Some(declined), .. } => declined.push(holds),
            Purpose::Load { declined: None, .. } => {}
        }
        blame.lift();
        Ok(())
    }

    /// As [`store`](Self::store), for a variable of `#[broadcast_state]`.
    pub fn broadcast<T: Data>(&mut self, node: usize, what: &str, value: &mut T) -> Result<(), StateError> {
        self.store(node, what, &mut Copied(value))
    }
}

/// A value that every subtask has a copy of. Further subtasks take the earlier ones' copies in turn.
struct Copied<'a, T>(&'a mut T);

impl<T: Data> Checkpointed for Copied<'_, T> {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        out.put(self.0)
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        let index = part.subtask.index();
        if part.state.is_some_and(|state| index.checked_rem(state.parallelism) != Some(state.subtask)) {
            return Ok(());
        }
        part.values().try_for_each(|value| value.map(|value| *self.0 = value))
    }
}
