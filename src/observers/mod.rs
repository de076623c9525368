//! The observers that options turn on. They live here because the runtime knows no terminal and no HTTP.

mod dashboard;
mod progress;

use std::io::{self, IsTerminal};

use crate::Options;

/// Adds the observers that `options` ask for. The progress display starts last and so ends first: its summary comes
/// before the dashboard waits for Ctrl-C.
pub fn add(mut options: Options) -> Options {
    if let Some(address) = options.web.clone() {
        options = dashboard::add(options, &address);
    }
    // In a cluster, only process 0 shows the progress.
    let wants_progress = options.from_command_line && !options.no_progress && options.process.unwrap_or(0) == 0;
    if wants_progress && io::stderr().is_terminal() {
        options = options.observe(progress::start);
    }
    options
}

/// Tells the user something while the job runs, in place of any line of progress.
pub(crate) fn tell(news: &str) {
    let terminal = console::Term::stderr();
    if terminal.is_term() && !console::is_dumb() {
        let _ = terminal.clear_line();
    }
    say(news);
}

/// Tells the user something. A closed standard error is no reason to fail the job.
fn say(line: &str) {
    let _ = io::Write::write_all(&mut io::stderr(), format!("{line}\n").as_bytes());
}
