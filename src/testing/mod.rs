//! Testing a timed job without sleeping: a [`Script`] plays records, watermarks and moves of a [`TestClock`].
//!
//! [`manual::testing`](crate::manual::testing) shows them at work.

mod playback;
mod script;

pub use dataflow_core::TestClock;
pub use playback::Scripted;
pub use script::Script;
