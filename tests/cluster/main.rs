//! Jobs in several processes, on loopback. `tests/behaviour` and `tests/random` run on real processes too.
#![cfg(all(feature = "cluster", target_os = "linux"))]

mod bootstrap;
mod checkpoints;
#[path = "../common/mod.rs"]
mod common;
mod divided;
mod encryption;
mod failures;
mod files;
mod flow;
mod joins;
mod member;
mod metrics;
mod patterns;
#[path = "../common/processes.rs"]
mod processes;
mod time;

use std::thread;

use dataflow::Options;

use common::within_deadline;

/// The options of each process of a new cluster.
fn cluster(processes: usize, options: &Options) -> Vec<Options> {
    let hosts = processes::hosts(processes);
    (0..processes).map(|process| options.clone().hosts(&hosts).process(process)).collect()
}

/// Has a thread stand for each process, so that a test can look into all of them. They share only what `run` captures.
fn together<T: Send + 'static>(all: Vec<Options>, run: impl Fn(Options) -> T + Send + Sync + 'static) -> Vec<T> {
    within_deadline(move || {
        thread::scope(|scope| {
            let threads: Vec<_> = all.into_iter().map(|options| scope.spawn(|| run(options))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    })
}

/// What process 0 gets.
fn first<T: Send + 'static>(
    all: Vec<Options>,
    run: impl Fn(Options) -> dataflow::Result<T> + Send + Sync + 'static,
) -> T {
    together(all, run).into_iter().collect::<Result<Vec<_>, _>>().unwrap().swap_remove(0)
}

fn assert_mentions(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
}
