//! Seeded random jobs of splits, unions, partitioners and loops must equal a sequential model, and never hang.
//!
//! A job's shape is fixed when it is compiled, so `jobs.rs` is generated: `shape` draws each graph and `render` writes
//! it. `UPDATE_JOBS=1 cargo test --test random generated` writes it anew. Parallelisms, routing and inputs are drawn
//! when a job runs, and `ROUNDS=100 cargo test --test random` draws more of them. `timed` does the same for jobs in
//! event time.

#[path = "../common/mod.rs"]
mod common;
#[rustfmt::skip]
mod jobs;
mod knobs;
mod model;
#[path = "../common/processes.rs"]
mod processes;
mod render;
mod shape;
mod timed;
mod trial;

use std::sync::Arc;
use std::{env, fs, mem};

use common::{at, sorted, tightest, within_deadline};
use dataflow::Options;
use knobs::Knobs;
use model::Stream;
use shape::{Operator, Shape};
use trial::{Cut, Trial};

const JOBS: u64 = 58;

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
    check_all(&[(&[1, 2, 3, 4, 5, 6, 7, 8], tightest, None)]);
}

#[test]
fn jobs_equal_the_model_with_larger_batches() {
    check_all(&[(&[2, 5], |parallelism| at(parallelism).batch_size(3).queue_size(1), None), (&[3], at, None)]);
}

/// Edges with 16 or more receivers work in another way.
#[test]
fn wide_jobs_equal_the_model() {
    check_all(&[(&[17], |parallelism| at(parallelism).batch_size(2).queue_size(1), None), (&[33], at, None)]);
}

#[test]
fn a_drained_job_equals_the_model_of_what_it_read() {
    check_all(&[(&[2, 4], tightest, Some(Cut::Drain))]);
}

#[test]
fn a_stop_or_a_panic_at_any_moment_ends_the_job() {
    check_all(&[(&[3], tightest, Some(Cut::Stop)), (&[4], tightest, Some(Cut::Panic))]);
}

#[cfg(all(feature = "cluster", target_os = "linux"))]
#[test]
fn all_of_that_holds_on_two_and_three_processes() {
    for count in [2, 3] {
        assert_eq!(processes::spread_tests(count, |name| name.starts_with("jobs_") || name.starts_with("a_")), 4);
    }
}

/// Parallelisms, the options for each, and what cuts the jobs short.
type Series<'a> = (&'a [usize], fn(usize) -> Options, Option<Cut>);

fn check_all(series: &[Series<'_>]) {
    processes::in_step(|join, leads| {
        for &(parallelisms, options, cut) in series {
            check_series(parallelisms, &|parallelism| join(options(parallelism)), cut, leads);
        }
    });
}

fn check_series(parallelisms: &[usize], options: &dyn Fn(usize) -> Options, cut: Option<Cut>, leads: bool) {
    let rounds = env::var("ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    for (round, job) in (0..rounds).flat_map(|round| (0..JOBS).map(move |job| (round, job))) {
        // A run on several processes takes far longer, so unless `ROUNDS` is set they make every seventh.
        let is_sampled = options(1).process_number().is_some() && env::var_os("ROUNDS").is_none();
        for &parallelism in parallelisms.iter().filter(|&&it| !is_sampled || (job as usize + it).is_multiple_of(7)) {
            // Shown only if the test fails, when the last such line names the run.
            println!("job_{job}, round {round}, parallelism {parallelism}");
            let knobs = Knobs::new((round * JOBS + job) * 8 + parallelism as u64, parallelism);
            check(job, knobs, options(parallelism), cut, leads);
        }
    }
}

fn check(job: u64, mut knobs: Knobs, options: Options, cut: Option<Cut>, leads: bool) {
    let shape = Shape::new(job);
    // What a drained `generate` or list has read is no prefix of its input.
    if cut == Some(Cut::Drain)
        && shape.steps.iter().any(|step| matches!(step.operator, Operator::Generate | Operator::List))
    {
        return;
    }
    while model::run(&shape, &knobs).iter().map(Stream::len).sum::<usize>() > MOST_RECORDS && knobs.shorten() {}
    knobs.calls = 0.into();
    model::run(&shape, &knobs);
    let calls = mem::take(knobs.calls.get_mut());
    let moment = calls * (job % 4) / 8;
    knobs.fuse = (cut == Some(Cut::Panic) && calls > 0).then_some(moment);

    let knobs = Arc::new(knobs);
    let trial = Trial { knobs: Arc::clone(&knobs), options, cut: cut.map(|cut| (cut, moment)) };
    let outcome = within_deadline(move || jobs::ALL[job as usize](&trial));
    let mut knobs = Arc::into_inner(knobs).expect("a job drops its captures");
    match outcome {
        _ if !leads => {}
        Err(error) if knobs.fuse.is_some() => assert!(error.to_string().ends_with("the fuse blew"), "{error}"),
        Err(error) => assert!(cut == Some(Cut::Stop) && error.is_stopped(), "{error}"),
        Ok((report, outputs)) => {
            assert!(knobs.fuse.take().is_none_or(|fuse| fuse >= *knobs.calls.get_mut()), "the panic was lost");
            if cut == Some(Cut::Drain) {
                let is_source = |name: &str| ["range", "read_lines", "elements"].contains(&name);
                let sources = report.operators().iter().filter(|operator| is_source(&operator.name));
                knobs.lens = sources.map(|source| source.records_out).collect();
            }
            compare(outputs, model::run(&shape, &knobs));
        }
    }
}

fn compare(outputs: Vec<Vec<u64>>, expected: Vec<Stream>) {
    assert_eq!(outputs.len(), expected.len());
    for (index, (mut got, expected)) in outputs.into_iter().zip(expected).enumerate() {
        assert_eq!(got.len(), expected.len(), "the length of out_{index}");
        let rest = got.split_off(expected.ordered.len());
        assert_eq!(got, expected.ordered, "the ordered records of out_{index}");
        assert_eq!(sorted(rest), sorted(expected.rest), "the unordered records of out_{index}");
    }
}
