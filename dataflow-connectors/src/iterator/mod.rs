//! The sources that are made of a user's iterators: `elements` and `generate`.
//!
//! An iterator that may block is read on a `thread` of its own. A `cursor` keeps its position for checkpoints, with a
//! `fingerprint` of its items.

mod cursor;
mod elements;
mod fingerprint;
mod generate;
mod thread;

pub use cursor::IteratorPosition;
pub use elements::{Elements, elements};
pub use fingerprint::{hash_by_debug, hash_by_hash, hash_by_serialize};
pub use generate::{Generate, GenerateBlocking, generate};
