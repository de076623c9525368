//! Times connected components and shortest paths on each engine, and checks every answer.
//!
//! `graphs [EDGES [RUNS [ENGINE..]]]`. The graph is random, with a vertex for every ten edges.

mod on_dataflow;
mod on_renoir;
mod on_timely;
mod plain;
mod problem;

use std::time::Instant;
use std::{env, thread};

use problem::{Digest, Problem, Task};

type Engine = fn(Problem, usize) -> Digest;

const ENGINES: [(&str, Engine); 3] =
    [("dataflow", on_dataflow::run), ("timely", on_timely::run), ("renoir", on_renoir::run)];

fn main() {
    let args: Vec<String> = env::args().skip(1).collect();
    let number = |index: usize, default| args.get(index).map_or(default, |arg| arg.parse().expect("a number"));
    let (edges, runs, chosen) = (number(0, 10_000_000_u64), number(1, 3), args.get(2..).unwrap_or_default());
    let parallelism = thread::available_parallelism().expect("the number of cores").get();
    println!("{edges} edges, {parallelism} threads, the best of {runs}");
    for task in [Task::Components, Task::Paths] {
        let problem = Problem { task, edges, vertices: u32::try_from(edges / 10 + 1).expect("fewer edges") };
        let expected = plain::run(problem);
        for (name, engine) in ENGINES.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
        {
            let seconds = (0..runs).map(|_| {
                let began = Instant::now();
                assert_eq!(engine(problem, parallelism), expected, "{task:?} on {name}");
                began.elapsed().as_secs_f64()
            });
            println!("{task:?}\t{name}\t{:.2} s", seconds.fold(f64::INFINITY, f64::min));
        }
    }
}
