//! `cargo run --release -- [WORD]...` runs each benchmark whose name has one of the words, or else all of them.

mod digest;
mod queries;
mod scaling;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use dataflow::{Job, Options};

use crate::digest::{Digest, Total};

const RUNS: usize = 3;
const NEXMARK_EVENTS: usize = 1_000_000;

struct Bench {
    words: Vec<String>,
    all_agree: bool,
}

impl Bench {
    fn wants(&self, name: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| name.contains(word))
    }

    /// Prints the best times of the plain loop and of the job at parallelism 1 and 2, which take turns.
    fn compare<I: ?Sized>(
        &mut self,
        (name, records): (&str, u64),
        input: &I,
        job: for<'a> fn(&'a I, &'a Total) -> Job<'a>,
        plain: fn(&I) -> Digest,
    ) {
        if !self.wants(name) {
            return;
        }
        let run_job = |parallelism| {
            let total = Total::default();
            job(input, &total).run_with(Options::default().parallelism(parallelism)).expect("the job runs");
            total.into_digest()
        };
        let ways: [&dyn Fn() -> Digest; 3] = [&|| plain(input), &|| run_job(1), &|| run_job(2)];
        let (mut best, mut digests) = ([Duration::MAX; 3], Vec::new());
        for way in (0..RUNS).flat_map(|_| 0..ways.len()) {
            let began = Instant::now();
            digests.push(ways[way]());
            best[way] = best[way].min(began.elapsed());
        }
        let [plain, one, two] = best.map(|time| time.as_nanos() as f64 / records as f64);
        println!("{name:32} {records:>10} {:>10} {plain:>8.1} {one:>8.1} {two:>8.1}", digests[0].results);
        if digests[0].results == 0 || digests.iter().any(|digest| *digest != digests[0]) {
            eprintln!("{name}: the results differ, or there are none: {digests:?}");
            self.all_agree = false;
        }
    }
}

fn main() -> ExitCode {
    let mut bench = Bench { words: std::env::args().skip(1).collect(), all_agree: true };
    println!("{:32} {:>10} {:>10} {:>8} {:>8} {:>8}", "ns a record", "records", "results", "plain", "job 1", "job 2");
    let mut events = None;
    for (name, job, plain) in queries::ALL {
        if bench.wants(name) {
            let events = events.get_or_insert_with(|| queries::events(NEXMARK_EVENTS));
            bench.compare((name, NEXMARK_EVENTS as u64), events.as_slice(), job, plain);
        }
    }
    drop(events);
    for (name, input, job, plain) in scaling::all() {
        bench.compare((&name, input.records), &input, job, plain);
    }
    if bench.all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
