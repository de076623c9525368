//! The dashboard of a `dataflow!` job. Users reach it through `--web`, with the feature `web` of the `dataflow` library.
//!
//! The `server` has one thread, which the job never waits for. Its `routes` give the embedded page, the JSON `api` that
//! the page polls, and the metrics for `prometheus`. Rates and `findings` come from a short `history` of snapshots.

mod address;
mod api;
mod findings;
mod history;
mod prometheus;
mod routes;
mod server;

pub use server::Dashboard;
