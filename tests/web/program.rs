//! Runs a job as a program with a command line, by starting the calling test again in a process of its own.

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
    command
}
