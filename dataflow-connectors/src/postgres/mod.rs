//! Writing PostgreSQL's tables, and following their changes.
//!
//! In a job with checkpoints, [`sink`] and [`changes`] are exactly once.

// The connection is our own, on the messages and the logins of `postgres-protocol`. The clients that are built on that
// crate do not speak the replication protocol, and need Tokio.
mod changes;
mod connection;
mod fields;
mod outage;
mod sink;
mod socket;
mod table;
mod url;

pub use changes::{TableChanges, TablePosition, changes};
pub use sink::{Columns, Listed, OwnFields, TableSink, TableWriter, sink};

/// The remedy for a checkpoint that a `source` or a `sink` cannot go on from.
fn start_anew(connector: &str) -> String {
    format!("give the {connector} a new `#[name]`, and `--drop-state` its old one")
}
