//! The disk under a large [`KeyedState`](crate::KeyedState): a log-structured merge tree for each table. Nothing here
//! depends on the types of keys and values, so it is compiled once.
//!
//! 1. A row that leaves memory, or that a checkpoint needs, is encoded into a [`memtable`]. So is a *tombstone* for a
//!    key that is removed.
//! 2. A full memtable is frozen. A thread proves that its values read back, and writes them as a [`run`]: an immutable
//!    file that is sorted by the hash which routes the keys.
//! 3. Memtables and runs are the *layers* of a [`Tree`]. A lookup tries them from the newest to the oldest. A run's
//!    [`filter`] spares nearly every read that would not find the key.
//! 4. Another thread [`merge`]s neighbouring runs, which keeps them few and drops old versions.
//! 5. A checkpoint is a *cut* through the layers. It links the files of the runs below the cut, so only new runs cost
//!    anything. A subtask owns one range of hashes, so at any parallelism it resumes from that range of each run.
//!
//! A queue has no tree. It keeps its items in runs of [`chunks`].

mod chunks;
mod counts;
mod filter;
mod folder;
mod hashes;
mod memtable;
mod merge;
mod run;
mod tree;
mod writing;

use dataflow_core::Cause;

pub(crate) use self::chunks::Chunks;
pub(crate) use self::counts::KeyCounts;
pub use self::folder::WorkingFolder;
pub(crate) use self::hashes::HashRange;
pub(crate) use self::merge::Scan;
pub(crate) use self::run::{Run, View};
pub(crate) use self::tree::{Change, Cut, Tree};

/// One version of one key.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'b> {
    pub hash: u32,
    pub is_tombstone: bool,
    /// The `(key, value)` pairs that the key's store saves for it. A tombstone has one pair, whose value is `()`.
    pub pairs: &'b [u8],
}

/// Whether the pairs of two entries have equal keys. Equal keys need not have equal bytes.
pub(crate) type SameKey = fn(&[u8], &[u8]) -> Result<bool, Cause>;
