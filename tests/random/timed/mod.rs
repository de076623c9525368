//! Seeded random jobs in event time must equal a sequential model, however often they are stopped and resumed.
//!
//! `jobs.rs` is generated from `shape` and `render`, as its namesake above is. A *trial* takes one of those jobs, and
//! draws the rest from its seed: `knobs` draws the input and the arguments, and `trial` the options and the interruptions.
//! `CONTRIBUTING.md` says how to make a long run, and how to repeat one trial.

#[allow(dead_code)]
#[path = "../../time/model.rs"]
mod events;
#[rustfmt::skip]
mod jobs;
mod knobs;
mod model;
mod render;
mod shape;
mod trial;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;
use std::{env, fs};

use fastrand::Rng;

use crate::common::sorted;
use events::Event;
use knobs::Knobs;
use model::Given;
use shape::{Output, Shape};
use trial::Outcome;

const JOBS: usize = 26;

/// How many trials an ordinary run makes.
const TRIALS: u64 = 104;

#[test]
fn the_generated_jobs_are_up_to_date() {
    let (path, code) = (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/random/timed/jobs.rs"), render::file(JOBS));
    if env::var_os("UPDATE_JOBS").is_some() {
        fs::write(path, &code).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap().lines().eq(code.lines()), "run this test with UPDATE_JOBS=1");
}

#[test]
fn trials_equal_the_model() {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let (only_seed, seconds, start) = (number("DATAFLOW_SEED"), number("DATAFLOW_SECONDS"), Instant::now());
    let first = if seconds.is_some() { fastrand::u64(..1 << 40) } else { 0 };
    let goes_on = |trial: &u64| match seconds {
        Some(seconds) => start.elapsed().as_secs() < seconds,
        None => *trial < if only_seed.is_some() { 1 } else { TRIALS },
    };
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in (0..).take_while(goes_on).map(|trial| only_seed.unwrap_or(first + trial)) {
        let number = (seed % JOBS as u64) as usize;
        // Jobs with a `map_async` are missing without the feature `tokio`.
        let Some(&(_, job)) = jobs::ALL.iter().find(|job| job.0 == number) else { continue };
        let mut log = Vec::new();
        if panic::catch_unwind(AssertUnwindSafe(|| check(job, &Shape::new(number), seed, &mut log, &mut tally)))
            .is_err()
        {
            println!("DATAFLOW_SEED={seed} failed in job_{number}, after these runs:\n  {}", log.join("\n  "));
            failed.push(seed);
        }
    }
    println!("{tally:?}");
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    if only_seed.is_none() {
        assert!(tally.restarts > 0 && tally.late_records > 0 && tally.outputs > 2 * tally.unknown_outputs);
    }
}

/// Shows that the trials test something.
#[derive(Debug, Default)]
struct Tally {
    trials: usize,
    restarts: usize,
    outputs: usize,
    unknown_outputs: usize,
    records: usize,
    late_records: usize,
}

fn check(job: trial::Job, shape: &Shape, seed: u64, log: &mut Vec<String>, tally: &mut Tally) {
    let mut rng = Rng::with_seed(!seed);
    let mut longest = if rng.u8(..20) == 0 { 2000 } else { [30, 150, 150, 400][rng.usize(..4)] };
    let knobs = loop {
        let knobs = Knobs::new(seed, shape, longest);
        if model::run(shape, &knobs, &[]).is_ok() {
            break knobs;
        }
        longest /= 2;
    };
    knobs.write_files(shape);
    tally.trials += 1;
    let outcome = trial::run(job, shape, &knobs, knobs.fuse.calls.load(SeqCst), &mut rng, log);
    tally.restarts += outcome.restarts;
    // The job's late records make more results known, and a join of those may be too large after all.
    let expected = model::run(shape, &knobs, &outcome.outputs).or_else(|_| model::run(shape, &knobs, &[]));
    compare(shape, outcome, &expected.ok().unwrap(), tally);
}

fn compare(shape: &Shape, outcome: Outcome, expected: &[Option<Given>], tally: &mut Tally) {
    for (&output, got) in shape.outputs.iter().zip(outcome.outputs) {
        let (wanted, is_ordered) = match output {
            Output::Main(step) => (expected[step].as_ref().map(Given::records), shape.steps[step].is_ordered),
            Output::Side(step) => (expected[step].as_ref().map(|given| given.side.clone()), false),
        };
        let Some(wanted) = wanted else {
            tally.unknown_outputs += 1;
            continue;
        };
        let (extra, missing) = (surplus(&got, &wanted), surplus(&wanted, &got));
        assert!(
            extra.is_empty() && missing.is_empty(),
            "{output:?} should have {} records\n  {} are extra, first {:?}\n  {} are missing, first {:?}",
            wanted.len(),
            extra.len(),
            &extra[..extra.len().min(3)],
            missing.len(),
            &missing[..missing.len().min(3)],
        );
        assert!(!is_ordered || got == wanted, "{output:?} is out of order");
        tally.outputs += 1;
        tally.records += wanted.len();
    }
    let late: Option<usize> = expected.iter().map(|given| given.as_ref().map(|given| given.late)).sum();
    tally.late_records += expected.iter().flatten().map(|given| given.late).sum::<usize>();
    // A report counts one run.
    if let (Some(late), 0) = (late, outcome.restarts) {
        assert_eq!(outcome.report.late(), late as u64, "the report's count of late records");
    }
}

/// What `events` has more often than `others`, in the order of time.
fn surplus(events: &[Event], others: &[Event]) -> Vec<Event> {
    let (mut events, mut others) = (sorted(events.to_vec()), sorted(others.to_vec()).into_iter().peekable());
    events.retain(|event| {
        while others.next_if(|other| other < event).is_some() {}
        others.next_if_eq(event).is_none()
    });
    events.sort_by_key(|event| event.time);
    events
}
