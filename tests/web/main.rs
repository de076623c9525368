//! Seeing a job: its plan, its snapshots, its progress on a terminal and, with the feature `web`, its dashboard.
//!
//! The tests in `browser` need Chromium, and run only with `--include-ignored`.

#[path = "../common/mod.rs"]
mod common;

#[cfg(all(feature = "web", unix))]
mod browser;
#[cfg(all(feature = "web", unix))]
mod chromium;
mod jobs;
mod logging;
mod plan;
#[path = "../common/program.rs"]
mod program;
#[cfg(feature = "web")]
mod server;
mod snapshot;
#[cfg(target_os = "linux")]
mod terminal;
