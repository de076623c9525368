//! Saving state, and loading it again.
//!
//! Each store is a [`KeyedStore`] or a [`ListState`]. A [`StateVisitor`] leads a worker's stores into a
//! [`WorkerSnapshot`]. The runtime has [`verify`] read its bytes back, and then writes them to the [`Folder`] under a
//! [`Manifest`]. On resuming, a visitor offers each saved [`StatePart`] to the stores of its operator.

mod folder;
mod holds;
mod inspect;
mod manifest;
mod savepoint;
mod store;
mod visitor;
mod worker;

pub use folder::{Folder, KEPT, Newest};
pub use inspect::SavedOperator;
pub use manifest::{Manifest, Origin, StatePart, SubtaskState};
pub use savepoint::{read_origin, read_savepoint, write_savepoint};
pub use store::{KeyedStore, ListState, SavedEntries, keys_collide};
pub use visitor::{Checkpointed, StateError, StateVisitor, Stores};
pub use worker::{SpareBuffers, WorkerSnapshot, verify};

/// What the part of a source is said to hold.
pub const POSITION: &str = "position";
/// What the part of a sink is said to hold.
pub const OUTPUT: &str = "output";
