//! A job as a part of a service: staying up, and living inside a Tokio program.

#[path = "../common/mod.rs"]
mod common;

mod at_most_once;
#[cfg(feature = "tokio")]
mod channels;
mod giving_up;
#[cfg(all(feature = "web", unix))]
mod health;
mod metrics;
#[path = "../common/processes.rs"]
mod processes;
#[path = "../common/program.rs"]
mod program;
mod queries;
mod reconnect;
mod supervise;
#[cfg(all(feature = "cluster", target_os = "linux"))]
mod survivors;

/// Runs `test` on a runtime of one thread, which anything that blocks would hang.
fn on_one_thread<T: Send + 'static>(test: impl Future<Output = T> + Send + 'static) -> T {
    common::within_deadline(|| {
        tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test)
    })
}
