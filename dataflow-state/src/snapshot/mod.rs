//! Saving state, and loading it again.
//!
//! Each store implements [`Checkpointed`]. A [`StateVisitor`] leads a worker's stores into a [`WorkerSnapshot`], whose
//! bytes the runtime writes to the [`Folder`] under a [`Manifest`]. On resuming, a visitor offers each saved
//! [`StatePart`] to the stores of its operator.

mod folder;
mod manifest;
mod visitor;
mod worker;

pub use folder::{Folder, Newest};
pub use manifest::{Manifest, StatePart, SubtaskState};
pub use visitor::{Checkpointed, Loading, SavedKey, StateError, StateVisitor};
pub use worker::{SpareBuffers, WorkerSnapshot};

/// What the part of a source is said to hold.
pub const POSITION: &str = "position";
/// What the part of a sink is said to hold.
pub const OUTPUT: &str = "output";
