//! Captures what `print()` writes. It bypasses the test harness, so the test runs again as a child process.

use std::process::{self, Command};
use std::{any, env};

use dataflow::Report;

use crate::common::within_deadline;

const CHILD: &str = "DATAFLOW_TEST_PRINTS";
const BOUNDARY: &str = "-- next job --\n";

/// The lines that `job` prints. It must be a closure in the test's own body, and a test can call this only once.
pub fn printed<F: Fn() -> dataflow::Result<Report>>(job: F) -> Vec<String> {
    capture(any::type_name::<F>(), &[()], |()| job()).remove(0)
}

/// As [`printed`], for each of several runs.
pub fn printed_by_each<T, F: Fn(&T) -> dataflow::Result<Report>>(runs: &[T], job: F) -> Vec<Vec<String>> {
    capture(any::type_name::<F>(), runs, job)
}

fn capture<T>(closure: &str, runs: &[T], job: impl Fn(&T) -> dataflow::Result<Report>) -> Vec<Vec<String>> {
    if env::var_os(CHILD).is_some() {
        for run in runs {
            print!("{BOUNDARY}");
            job(run).unwrap();
        }
        process::exit(0);
    }
    let test = closure.split_once("::").unwrap().1.trim_end_matches("::{{closure}}");
    let mut child = Command::new(env::current_exe().unwrap());
    child.args([test, "--exact", "--nocapture"]).env(CHILD, "1");
    let output = within_deadline(move || child.output().unwrap());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let printed: Vec<Vec<String>> =
        text.split(BOUNDARY).skip(1).map(|run| run.lines().map(str::to_owned).collect()).collect();
    assert_eq!(printed.len(), runs.len(), "{text}");
    printed
}
