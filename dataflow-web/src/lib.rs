//! The dashboard of a `dataflow!` job. Users reach it through `--web`, with the feature `web` of the `dataflow` library.
//!
//! The `server` has one thread, which the job never waits for. Its `front` answers the health checks, and passes other
//! requests to the job's latest attempt, whose `routes` give the embedded page, the JSON `api` that
//! the page polls, and the metrics for `prometheus`. Rates and `findings` come from a short `history` of snapshots.

mod address;
mod api;
mod findings;
mod front;
mod history;
mod prometheus;
mod routes;
mod server;
mod user_metrics;

pub use server::Dashboard;
