//! The language and the runtime without time, through the public interface and against sequential models.

mod aggregates;
mod borrowing;
mod bursts;
#[path = "../common/mod.rs"]
mod common;
mod dedup;
mod failures;
mod functions;
mod hosts;
mod keys;
mod lists;
mod loops;
mod narrowing;
mod operators;
mod order;
mod passes;
mod pitfalls;
#[path = "../common/processes.rs"]
mod processes;
#[path = "../common/program.rs"]
mod program;
#[cfg(unix)]
mod programs;
mod ranking;
mod reuse;
mod running;
mod staging;
mod state;
mod summaries;
mod switches;
mod workers;

use dataflow::{Job, Options};

use common::{at, tightest, within_deadline};

/// One subtask, a few with the smallest batches, and more than some inputs have records.
fn settings() -> [Options; 3] {
    [at(1), tightest(3), at(8)]
}

fn try_run<Out: Send + 'static>(job: Job<'static, Out>, options: Options) -> dataflow::Result<Out> {
    within_deadline(|| job.run_with(options))
}

fn run<Out: Send + 'static>(job: Job<'static, Out>, options: Options) -> Out {
    try_run(job, options).unwrap()
}

/// Runs a `#![distributed]` job, which the test below spreads over several processes.
fn run_anywhere<Out: Send + 'static>(job: Job<'static, Out>, options: Options) -> Out {
    processes::spread(options, |options| run(job, options))
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn two_and_three_processes_give_the_results_of_one_machine() {
    let modules = [
        "lists::",
        "loops::",
        "switches::",
        "aggregates::",
        "borrowing::",
        "keys::",
        "operators::",
        "order::",
        "state::",
        "pitfalls::a_fan_out",
    ];
    for count in [2, 3] {
        let spread = processes::spread_tests(count, |name| modules.iter().any(|module| name.starts_with(module)));
        assert!(spread >= 35, "only {spread} tests had a job to spread");
    }
}

/// `(key, value)` pairs with each key's in their order, which is all the order that a keyed stream has.
fn by_key<K: Ord, V>(mut pairs: Vec<(K, V)>) -> Vec<(K, V)> {
    pairs.sort_by(|a, b| a.0.cmp(&b.0));
    pairs
}
