//! Seeing a job: its plan, its snapshots, its progress on a terminal and, with the feature `web`, its dashboard.
//!
//! The tests that need Chromium or Prometheus run only with `--include-ignored`.

#[path = "../common/mod.rs"]
mod common;

#[cfg(all(feature = "web", unix))]
mod browser;
#[cfg(all(feature = "web", unix))]
mod chromium;
#[cfg(feature = "web")]
mod findings;
mod jobs;
mod logging;
#[cfg(all(feature = "web", unix))]
mod own_metrics;
mod plan;
#[cfg(all(feature = "web", feature = "cluster", target_os = "linux"))]
#[path = "../common/processes.rs"]
mod processes;
#[path = "../common/program.rs"]
mod program;
mod progress;
#[cfg(feature = "web")]
mod prometheus;
#[cfg(feature = "web")]
mod server;
mod snapshot;
#[cfg(target_os = "linux")]
mod terminal;
#[cfg(all(feature = "web", unix))]
mod usability;
