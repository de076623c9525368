//! The window that holds the whole input.

use std::borrow::Borrow;

use dataflow_core::codec::{Data, Encoder};
use dataflow_core::error::Flow;
use dataflow_core::key::{Key, KeyHash, KeySelector};
use dataflow_core::kind::Kind;
use dataflow_core::{Cause, Lend, Subtask};
use dataflow_state::Table;
use dataflow_state::snapshot::{Checkpointed, Loading, SavedKey};

use super::{KeyedRecord, Part, add_to};
use crate::aggregate::{Add, Aggregate, Merge};

/// One subtask of `until_end()`.
pub struct UntilEnd<K, A: Aggregate> {
    aggregate: A,
    subtask: Subtask,
    keys: Table<K, A::Acc>,
}

impl<K: Eq, A: Aggregate> UntilEnd<K, A> {
    /// No keys yet.
    pub fn new(_: Kind<K>, (): (), aggregate: A, subtask: Subtask) -> Self {
        Self { aggregate, subtask, keys: Table::default() }
    }

    /// How many keys have state.
    pub fn keys(&self) -> usize {
        self.keys.len()
    }

    /// Adds a record. It never fires, but takes `emit` as the count windows do.
    #[inline(always)]
    pub fn add<const SIDE: usize, B: Lend, F: KeySelector<B, Key: Key<Owned = K>>>(
        &mut self,
        selector: &F,
        record: KeyedRecord<'_, B, F>,
        _emit: impl FnMut(K, A::Value) -> Flow,
    ) -> Flow
    where
        A: Add<B, SIDE>,
        K: Borrow<F::Key>,
    {
        add_to::<SIDE, B, F, _, _>(&mut self.keys, selector, record, &mut self.aggregate, &self.subtask)
    }

    /// Merges a part.
    pub fn add_part(&mut self, mut part: Part<K, A::Acc>) -> Flow
    where
        A: Merge,
    {
        self.aggregate.adopt(&mut part.acc);
        match self.keys.find(part.hash, &part.key) {
            Some(slot) => self.aggregate.merge(self.keys.at(slot).1, part.acc, &self.subtask)?,
            None => _ = self.keys.insert(part.hash, part.key, part.acc),
        }
        Ok(())
    }

    /// Fires for every key.
    pub fn end<B>(&mut self, _: Kind<B>, mut emit: impl FnMut(K, A::Value) -> Flow) -> Flow {
        self.keys.drain().try_for_each(|(_, key, acc)| A::finish(acc).map_or(Ok(()), |value| emit(key, value)))
    }
}

impl<A: Aggregate> UntilEnd<(), A> {
    /// Under `window_all` there is a window even if no record came.
    pub fn open(&mut self) {
        self.keys.slot(KeyHash::of(&()), &(), || self.aggregate.start());
    }
}

impl<K: SavedKey, A: Aggregate<Acc: Data>> Checkpointed for UntilEnd<K, A> {
    fn settings(&self) -> String {
        self.aggregate.settings() + " until the end"
    }

    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.keys.iter().try_for_each(|entry| out.put(entry))
    }

    fn load(&mut self, part: &Loading<'_>) -> Result<(), Cause> {
        part.own_keys(|hash, key, acc| {
            self.aggregate.resume(&acc);
            self.keys.insert(hash, key, acc);
        })
    }
}
