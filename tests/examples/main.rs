//! Runs the binaries of `examples/` as a user would.

mod binaries;
#[path = "../conformance/case.rs"]
mod case;
mod command_line;
#[path = "../common/mod.rs"]
mod common;
mod manual;
#[cfg(all(feature = "kafka", feature = "tokio"))]
mod orders;
mod output;
#[path = "../common/processes.rs"]
mod processes;
#[path = "../common/program.rs"]
mod program;
mod shapes;
mod time;
mod web_log;
#[cfg(all(feature = "tokio", unix))]
mod web_service;
