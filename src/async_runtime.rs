//! The Tokio runtime that drives the timers, sockets and spawned tasks of every `map_async`.
//!
//! It is never the caller's, whose only thread may be the one that waits in `run`. It lasts as long as the process,
//! since a client's pool of connections may outlive any one job.

use std::io;
use std::sync::LazyLock;

use dataflow_runtime::glue::Enter;
use tokio::runtime::{Builder, Runtime};

use crate::Cause;

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().thread_name("dataflow-tokio").enable_all().build());

/// Starts the runtime if need be, and gives the way into it.
pub fn start_runtime() -> Result<Enter, Cause> {
    RUNTIME.as_ref().map_err(ToString::to_string)?;
    Ok(|run| {
        let _context = RUNTIME.as_ref().map(Runtime::enter);
        run();
    })
}
