//! `--web`.

use crate::Cause;
use crate::metrics::Monitor;

#[cfg(not(feature = "web"))]
pub fn start(_address: &str, _job: Monitor, _owns_terminal: bool, _may_stay: bool) -> Result<fn(), Cause> {
    Err("`--web` needs the feature `web`, which this program was built without: add `features = [\"web\"]` to \
         `dataflow-dsl` in Cargo.toml"
        .into())
}

/// Serves the dashboard until the job ends, or if the job `owns_terminal` and it `may_stay`, until Ctrl-C.
#[cfg(feature = "web")]
pub fn start(address: &str, job: Monitor, owns_terminal: bool, may_stay: bool) -> Result<impl FnOnce() + use<>, Cause> {
    use std::io::{self, IsTerminal};
    use std::thread;
    use std::time::Duration;

    use super::say;
    use crate::metrics::{Dashboard, Status};

    let dashboard = Dashboard::start(address, job.clone())?;
    if owns_terminal {
        say(&format!("The dashboard is at {}", dashboard.url()));
    }
    Ok(move || {
        if !(may_stay && job.awaits_interrupt()) {
            return;
        }
        let status = job.snapshot().status;
        if let Status::Failed(failure) = &status {
            // A supervisor restarts only a process that has ended, so a failed job stays only for a person to look at.
            if !(io::stdin().is_terminal() && io::stderr().is_terminal()) {
                return;
            }
            say(&failure.message);
        }
        say(&format!("The job has {}. Its dashboard stays at {} until Ctrl-C.", status.word(), dashboard.url()));
        while job.awaits_interrupt() {
            thread::sleep(Duration::from_millis(50));
        }
    })
}
