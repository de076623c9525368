//! Seeded random jobs of splits, unions and partitioners must equal a sequential model, and never hang.
//!
//! A job's shape is fixed when it is compiled, so `jobs.rs` is generated: `shape` draws each graph and `render` writes
//! it. `UPDATE_JOBS=1 cargo test --test random generated` writes it anew. Parallelisms, routing and inputs are drawn
//! when a job runs, and `ROUNDS=100 cargo test --test random` draws more of them.

#[path = "../common/mod.rs"]
mod common;
#[rustfmt::skip]
mod jobs;
mod knobs;
mod model;
mod render;
mod shape;

use std::{env, fs};

use common::{at, sorted, tightest, within_deadline};
use knobs::Knobs;
use shape::Shape;

const JOBS: u64 = 48;

/// Broadcasts and unions multiply records. Inputs are shortened until a job gives no more than this.
const MOST_RECORDS: usize = 1500;

#[test]
fn the_generated_jobs_are_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/random/jobs.rs");
    let code = render::file((0..JOBS).map(Shape::new));
    if env::var_os("UPDATE_JOBS").is_some() {
        fs::write(path, &code).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap().lines().eq(code.lines()), "run this test with UPDATE_JOBS=1");
}

#[test]
fn jobs_equal_the_model_with_the_smallest_batches_and_queues() {
    check_all(1..=8, tightest);
}

#[test]
fn jobs_equal_the_model_with_larger_batches() {
    check_all([2, 5], |parallelism| at(parallelism).batch_size(3).queue_size(1));
    check_all([3], at);
}

fn check_all(parallelisms: impl IntoIterator<Item = usize> + Clone, options: fn(usize) -> dataflow::Options) {
    let rounds = env::var("ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for (round, job) in (0..rounds).flat_map(|round| (0..JOBS).map(move |job| (round, job))) {
        parallelisms.clone().into_iter().for_each(|parallelism| check(job, parallelism, round, options(parallelism)));
    }
}

fn check(job: u64, parallelism: usize, round: u64, options: dataflow::Options) {
    let (shape, seed) = (Shape::new(job), (round * JOBS + job) * 8 + parallelism as u64);
    let mut knobs = Knobs::new(seed, parallelism);
    while model::run(&shape, &knobs).iter().map(model::Stream::len).sum::<usize>() > MOST_RECORDS && knobs.shorten() {}
    let expected = model::run(&shape, &knobs);

    // Shown only if the test fails, when the last such line names the run that hung.
    println!("job_{job}, round {round}, parallelism {parallelism}");
    let outputs = within_deadline(move || jobs::ALL[job as usize](&knobs, options)).unwrap();

    assert_eq!(outputs.len(), expected.len());
    for (index, (mut got, expected)) in outputs.into_iter().zip(expected).enumerate() {
        assert_eq!(got.len(), expected.len(), "the length of out_{index}");
        let rest = got.split_off(expected.ordered.len());
        assert_eq!(got, expected.ordered, "the ordered records of out_{index}");
        assert_eq!(sorted(rest), sorted(expected.rest), "the unordered records of out_{index}");
    }
}
