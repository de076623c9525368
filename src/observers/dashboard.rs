//! `--web`.

use crate::Options;

#[cfg(not(feature = "web"))]
pub fn add(options: Options, _address: &str) -> Options {
    options.observe(|_| -> Result<fn(), crate::Cause> {
        Err("`--web` needs the feature `web`, which this program was built without: add `features = [\"web\"]` to \
             `dataflow-dsl` in Cargo.toml"
            .into())
    })
}

/// Starts the server at once, so that it answers health checks while the job waits for its cluster. The server shows
/// each attempt in turn. It ends with the last, or with the options if that never began.
#[cfg(feature = "web")]
pub fn add(options: Options, address: &str) -> Options {
    use std::sync::{Arc, Mutex};

    use dataflow_core::sync::lock;

    use crate::metrics::{Dashboard, Status};

    // The rest of a cluster cannot go on without this process.
    let (owns_terminal, may_stay) = (options.from_command_line, options.process_number().is_none());
    // A port that is in use fails the job only once the other processes can be told.
    let listening = Dashboard::listen(address).map_err(|cause| cause.to_string());
    let listening = listening.map(|dashboard| (dashboard.url(), Arc::new(Mutex::new(Some(dashboard)))));
    let announce = std::sync::Once::new();
    options.observe(move |job| {
        let (url, server) = listening.clone()?;
        if let Some(dashboard) = &*lock(&server) {
            dashboard.show(job.clone());
        }
        if owns_terminal {
            announce.call_once(|| super::say(&format!("The dashboard is at {url}")));
        }
        Ok(move || {
            if matches!(job.status(), Status::Restarting(_)) {
                return;
            }
            if may_stay {
                stay(&job, &url);
            }
            lock(&server).take();
        })
    })
}

/// Waits for Ctrl-C, if the job would get that.
#[cfg(feature = "web")]
fn stay(job: &crate::metrics::Monitor, url: &str) {
    use std::io::{self, IsTerminal};
    use std::thread;
    use std::time::Duration;

    use super::say;
    use crate::metrics::Status;

    if !job.awaits_interrupt() {
        return;
    }
    let status = job.status();
    if let Status::Failed(failure) = &status {
        // A supervisor restarts only a process that has ended, so a failed job stays only for a person to look at.
        if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
            return;
        }
        say(&failure.message);
    }
    say(&format!("The job has {}. Its dashboard stays at {url} until Ctrl-C.", status.word()));
    while job.awaits_interrupt() {
        thread::sleep(Duration::from_millis(50));
    }
}
