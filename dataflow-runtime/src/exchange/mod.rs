//! How batches pass from one task to the next.
//!
//! 1. A chain pushes records into its [`Output`] for the edge, whose partitioner shares them out among the receivers.
//! 2. An `Outbox` sends each share as a message. The records wait in the edge's typed `BatchQueues`, and the `Header`
//!    goes through `Channels` to the receiver's mailbox. So only the queues and the partitioners are compiled anew for
//!    each record type.
//! 3. The receiver's `Inbox` chooses the next message, takes its records from a [`Gate`], and works out the task's
//!    watermark and whether a barrier has come through all its channels.

mod backlog;
mod channels;
mod encoding;
mod inbox;
mod input_splits;
mod input_watermark;
mod key_by;
mod message;
mod narrowing;
mod outbox;
mod output;
mod partitioners;
mod queues;
mod sequencer;

pub use self::key_by::{Combining, KeyBy};
pub use self::narrowing::{Narrow, Narrowing, NarrowingFunction};
pub use self::output::{Outlet, Outlets, Output};
pub use self::partitioners::ByBatch;
pub use self::queues::Gate;

pub(crate) use self::backlog::Backlog;
pub(crate) use self::channels::Exchanges;
pub(crate) use self::encoding::{Encoded, SinkEncoder};
pub(crate) use self::inbox::{Inbox, Load, Received};
pub(crate) use self::key_by::Combined;
pub(crate) use self::message::{FlushReason, Packet, Probe, Provenance, Signal};
pub(crate) use self::outbox::Outbox;
pub(crate) use self::output::{Outputs, RecordWriter};
pub(crate) use self::partitioners::{Broadcast, Returning, RoundRobin, Router, Scatter};
pub(crate) use self::queues::BatchQueues;
