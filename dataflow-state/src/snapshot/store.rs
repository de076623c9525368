//! The kinds of store that a checkpoint saves. What a store writes is a released format, and must not depend on the
//! parallelism.

use std::marker::PhantomData;
use std::ops::Range;

use dataflow_core::codec::{Data, Encoder, Exact, ExactRef, pair_keys, restore, restore_some};
use dataflow_core::key::KeyHash;
use dataflow_core::{Cause, Subtask};

use super::saved_table::StoreTypes;
use super::tables::{Tables, VisitTable};
use super::{StatePart, SubtaskState};
use crate::key::Key;
use crate::windowed::TimeRange;

/// With no decoding between them, the insertions of so many keys wait for memory side by side.
const KEYS_AT_ONCE: usize = 1024;

/// State that is saved as `(key, value)` pairs, and shared out by key when the job resumes.
pub trait KeyedStore {
    /// The key of each pair.
    type Key: Key + Data;
    /// The value of each pair, as it is read.
    type Saved: Data;

    /// What else the saved values depend on, in words that follow the name of what they are.
    fn settings(&self) -> String {
        String::new()
    }

    /// Lists its tables, which are then saved for it, and kept on disk if need be. It is called often between steps.
    fn tables(&mut self, _: &mut Tables<'_, Self::Key, Self::Saved>) -> Result<(), Cause> {
        Ok(())
    }

    /// Writes the pairs that are in none of its [`tables`](Self::tables), with [`Encoder::put_pair`].
    fn save(&self, _: &mut Encoder) -> Result<(), Cause> {
        Ok(())
    }

    /// Whether the table of this range can take over saved files unread, as [`load`](Self::load) would only insert
    /// their pairs. If so, it must list that table from now on.
    fn adopts(&mut self, _: TimeRange) -> bool {
        false
    }

    /// Takes its pairs from one subtask of an earlier run. It is called once or more for each such subtask in turn, after
    /// its operator has been told of the watermark that the subtask had.
    fn load(&mut self, entries: SavedEntries<'_, Self::Key, Self::Saved>) -> Result<(), Cause>;
}

/// State that has no keys. When the job resumes, every subtask is given the values of all.
pub trait ListState {
    /// Each value, as it is read.
    type Saved: Data;

    /// Writes all its values.
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause>;

    /// Takes one value.
    fn load(&mut self, value: Self::Saved);
}

/// The error for a store that is given one key twice.
#[cold]
pub fn keys_collide() -> Cause {
    "two saved keys are now equal, so the state of one would be lost; a key's type must still tell them apart".into()
}

/// The error for a value that cannot be written, or would not read back.
#[cold]
pub(crate) fn cannot_save(cause: Cause) -> Cause {
    format!("cannot save its state: {cause}").into()
}

/// A saved part on its way into a subtask.
#[derive(Clone, Copy)]
pub(super) struct Loading<'a> {
    pub state: &'a SubtaskState,
    /// The part as the checkpoint has it.
    pub saved: &'a StatePart,
    /// What is being offered: that part, a piece of its tables, or either of them upgraded.
    pub part: &'a StatePart,
    pub subtask: &'a Subtask,
}

/// The pairs of one saved part whose keys belong to this subtask.
pub struct SavedEntries<'a, K, V>(Loading<'a>, PhantomData<fn(K, V)>);

impl<K: Key + Data, V: Data> SavedEntries<'_, K, V> {
    /// Hands each over, with its key's hash.
    pub fn for_each(self, mut take: impl FnMut(KeyHash, K, V) -> Result<(), Cause>) -> Result<(), Cause> {
        let Loading { saved, part, subtask, .. } = self.0;
        let whole = [Range { start: 0, end: part.bytes.len() }];
        let own = match subtask.parallelism() {
            1 => &whole[..],
            subtasks => {
                let index = || index_by_owner::<K>(&part.bytes, subtasks).map_err(|cause| cause.to_string());
                &part.by_owner.get_or_init(index).as_ref().map_err(String::as_str)?[subtask.index()]
            }
        };
        let mut take_all =
            |pairs: &mut Vec<(K, V)>| pairs.drain(..).try_for_each(|(key, value)| take(KeyHash::of(&key), key, value));
        let mut pairs = Vec::new();
        restore_some(&|name| saved.has_name(name), own.iter().map(|range| &part.bytes[range.clone()]), |pair| {
            pairs.push(pair);
            if pairs.len() == KEYS_AT_ONCE { take_all(&mut pairs) } else { Ok(()) }
        })?;
        take_all(&mut pairs)
    }
}

/// For each subtask, where the pairs of its keys lie. Keys are routed afresh, so neither the parallelism nor the hash
/// function need be that of the run which saved them.
fn index_by_owner<K: Key + Data>(bytes: &[u8], subtasks: usize) -> Result<Vec<Vec<Range<usize>>>, Cause> {
    let (mut by_owner, mut start) = (vec![Vec::<Range<usize>>::new(); subtasks], 0);
    for pair in pair_keys::<K>(bytes) {
        let (key, len) = pair?;
        let ranges = &mut by_owner[KeyHash::of(&key).owner(subtasks)];
        match ranges.last_mut().filter(|last| last.end == start) {
            Some(last) => last.end += len,
            None => ranges.push(start..start + len),
        }
        start += len;
    }
    Ok(by_owner)
}

/// A store of any kind, without its types.
pub(super) trait AnyStore {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause>;
    fn load(&mut self, loading: Loading<'_>) -> Result<(), Cause>;

    /// `Some` if it is a [`KeyedStore`], as it must be to do anything in the methods that follow.
    fn types(&self) -> Option<StoreTypes> {
        None
    }

    fn tables(&mut self, _: VisitTable<'_>) -> Result<(), Cause> {
        Ok(())
    }

    fn adopts(&mut self, _: TimeRange) -> bool {
        false
    }
}

impl<S: KeyedStore> AnyStore for S {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        KeyedStore::save(self, out).map(|()| out.expect_pairs::<S::Key, S::Saved>())
    }

    fn load(&mut self, loading: Loading<'_>) -> Result<(), Cause> {
        KeyedStore::load(self, SavedEntries(loading, PhantomData))
    }

    fn types(&self) -> Option<StoreTypes> {
        Some(StoreTypes::of::<S::Key, S::Saved>())
    }

    fn tables(&mut self, visit: VisitTable<'_>) -> Result<(), Cause> {
        KeyedStore::tables(self, &mut Tables(visit, PhantomData))
    }

    fn adopts(&mut self, range: TimeRange) -> bool {
        KeyedStore::adopts(self, range)
    }
}

/// A store that a trial does not build. Its values are read as `T`, and dropped.
pub(super) struct Unbuilt<T>(pub PhantomData<T>);

impl<T: Data> ListState for Unbuilt<T> {
    type Saved = T;

    fn save(&mut self, _: &mut Encoder) -> Result<(), Cause> {
        Ok(())
    }

    fn load(&mut self, _: T) {}
}

pub(super) struct Listed<'a, S>(pub &'a mut S);

impl<S: ListState> AnyStore for Listed<'_, S> {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        self.0.save(out).map(|()| out.expect::<S::Saved>())
    }

    fn load(&mut self, Loading { part, .. }: Loading<'_>) -> Result<(), Cause> {
        restore(&part.bytes, [&part.bytes[..]], |value| {
            self.0.load(value);
            Ok(())
        })
    }
}

/// A value that every subtask has a copy of. Further subtasks take the earlier ones' copies in turn.
pub(super) struct Broadcast<'a, T>(pub &'a mut T);

impl<T: Data> AnyStore for Broadcast<'_, T> {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        out.put(&ExactRef(self.0)).map(|()| out.expect::<Exact<T>>())
    }

    fn load(&mut self, Loading { state, part, subtask, .. }: Loading<'_>) -> Result<(), Cause> {
        let is_own = subtask.index().checked_rem(state.parallelism) == Some(state.subtask);
        restore(&part.bytes, is_own.then_some(&part.bytes[..]), |value| {
            *self.0 = value;
            Ok(())
        })
    }
}

/// Adds the second value to the first.
pub type Merge<T> = fn(&mut T, T);

/// The `#[state]` of one subtask of a stream that is not keyed. The value of saved subtask `i` goes to subtask
/// `i % parallelism`, which is offered its own value before any other.
pub(super) struct Unkeyed<'a, T>(pub &'a mut T, pub Merge<T>);

impl<T: Data> AnyStore for Unkeyed<'_, T> {
    fn save(&mut self, out: &mut Encoder) -> Result<(), Cause> {
        out.put(self.0).map(|()| out.expect::<T>())
    }

    fn load(&mut self, Loading { state, part, subtask, .. }: Loading<'_>) -> Result<(), Cause> {
        let is_own = state.subtask % subtask.parallelism() == subtask.index();
        restore(&part.bytes, is_own.then_some(&part.bytes[..]), |value| {
            if state.subtask == subtask.index() {
                *self.0 = value;
            } else {
                self.1(self.0, value);
            }
            Ok(())
        })
    }
}
