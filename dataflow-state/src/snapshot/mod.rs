//! Saving state, and loading it again.
//!
//! Each store is a [`KeyedStore`] or a [`ListState`]. A [`StateVisitor`] leads a worker's stores into a
//! [`WorkerSnapshot`]. The runtime has [`verify`] read its bytes back, and then writes them to the [`Folder`] under a
//! [`Manifest`]. On resuming, a visitor offers each saved [`StatePart`] to the stores of its operator.
//!
//! A store lists those of its [`Tables`] that can lie on disk. A task's [`Tender`] keeps them within the [`Budget`]. A table
//! that has a tier on disk is not encoded into its part, which lists the table's runs instead.

mod bucket;
mod budget;
mod folder;
mod holds;
mod inspect;
mod local;
mod manifest;
mod reload;
mod saved_table;
mod savepoint;
mod store;
mod tables;
mod tender;
mod transfer;
mod upgrade;
mod visitor;
mod worker;

pub use budget::Budget;
pub use folder::{Folder, Newest};
pub use inspect::SavedOperator;
pub use local::KEPT;
pub use manifest::{Manifest, Origin, StatePart, SubtaskState};
pub(crate) use saved_table::TableCut;
pub use savepoint::{read_origin, read_savepoint, write_savepoint};
pub(crate) use store::cannot_save;
pub use store::{KeyedStore, ListState, SavedEntries, keys_collide};
pub(crate) use tables::{AnyTable, Destination, by_entry, same_key};
pub use tables::{AsItIs, RowFormat, Tables};
pub use tender::Tender;
pub use upgrade::{Migration, OldValues, Ttl, Upgradable};
pub use visitor::{Checkpointed, StateError, StateVisitor, Stores};
pub use worker::{SpareBuffers, WorkerSnapshot, complete_tables, is_owed_rows, verify};

/// What the part of a source is said to hold.
pub const POSITION: &str = "position";
/// What the part of a sink is said to hold.
pub const OUTPUT: &str = "output";
