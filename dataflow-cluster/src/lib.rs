//! The network under a `#![distributed]` job. Users reach it through the feature `cluster` of the `dataflow` library.
//!
//! - `bootstrap` connects the processes to each other, and checks that they belong to one job.
//! - `channel` encrypts and authenticates what goes over each connection.
//! - `network` carries messages over those connections, on timely's communication layer.
//! - `codec` turns the records in those messages into bytes, and back.

mod bootstrap;
mod channel;
mod codec;
mod network;

pub use bootstrap::bootstrap;
pub use codec::Column;
