//! Makes stores from the [`Kind`]s of their keys and values, whose types generated code cannot write.

use std::hash::Hash;

pub use dataflow_state::Places;
use dataflow_state::{ByEntry, ExpiringState, KeyCopy, KeyedState, Timers};

use super::Kind;
use crate::Queryable;

/// For a `#[state]` or a running aggregate.
pub fn keyed_state<K, V>(_: Kind<K>, _: Kind<V>) -> KeyedState<K, V> {
    KeyedState::new()
}

/// For the same under a `#[ttl]`.
pub fn expiring_state<K: Hash, V>(_: Kind<K>, _: Kind<V>, ttl: i64) -> ExpiringState<K, V> {
    ExpiringState::new(ttl)
}

/// For a `ListState` or a `MapState`.
pub fn entries<K, V: ByEntry>(_: Kind<K>, _: Kind<V>) -> V::Store<K> {
    Default::default()
}

/// The job's own copy of what a `#[queryable]` names.
pub fn queryable<K, V>(given: &Queryable<K, V>) -> Queryable<K, V> {
    given.clone()
}

/// For a `timer` or a `wall_timer` arm.
pub fn timers<K: Hash>(_: Kind<K>) -> Timers<K> {
    Timers::default()
}

/// For the `ctx.key()` of a function that has no state to find its key in.
pub fn key_copy<K>(_: Kind<K>) -> KeyCopy<K> {
    KeyCopy::default()
}
