//! Event time and wall time: windows, joins, timers, long-lived state and `map_async`.

#[path = "../common/mod.rs"]
mod common;

mod advance;
#[cfg(feature = "tokio")]
mod asynchronous;
mod broadcast;
mod calendar;
mod conformance;
mod cost;
mod ending;
mod joins;
mod late;
mod limits;
#[cfg(feature = "tokio")]
mod lookups;
mod memory;
mod model;
mod order;
mod outer_joins;
mod outliers;
mod paths;
mod patterns;
mod script;
mod splits;
mod steps;
mod summaries;
mod timers;
mod watched;
mod watermarks;
mod windows;
