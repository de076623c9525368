//! Runs a job as a program with a command line, by starting the calling test again in a process of its own.
#![allow(dead_code)]

use std::process::{self, Command};
use std::{env, thread};

use clap::{Args, FromArgMatches};
use dataflow::Options;

const ARGUMENTS: &str = "DATAFLOW_TEST_ARGUMENTS";

/// The command that runs `main` with `arguments`. In that command's process, this runs `main` and exits.
pub fn program(arguments: &str, main: impl FnOnce(Options) -> dataflow::Result<()>) -> Command {
    if let Ok(arguments) = env::var(ARGUMENTS) {
        let command = Options::augment_args(clap::Command::new("job").no_binary_name(true));
        let options = Options::from_arg_matches(&command.get_matches_from(arguments.split_whitespace())).unwrap();
        process::exit(main(options).map_err(|error| eprintln!("Error: {error}")).map_or(1, |()| 0));
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture", "--quiet"]).env(ARGUMENTS, arguments);
    take_ctrl_c(&mut command);
    command
}

/// Lets Ctrl-C reach a program even if these tests ignore it, as they do when a script starts them in the background.
#[allow(unsafe_code)]
pub fn take_ctrl_c(command: &mut Command) {
    // SAFETY: `signal` is async-signal-safe, so it may be called between `fork` and `exec`.
    #[cfg(unix)]
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        });
    }
}
