//! Runs one query of Nexmark, and prints its digest and its seconds. `../compare` checks and times them all.
//!
//! `nexmark QUERY EVENTS PARALLELISM FOLDER [rows]`. With `rows`, the answer is also written to the folder, where q10
//! always writes its own. The query `events` gives the input itself.

mod output;
mod queries;

use std::process::ExitCode;
use std::time::Instant;

use dataflow::Options;

use crate::output::Output;

pub fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, events, parallelism, folder, rest @ ..] = arguments.as_slice() else {
        eprintln!("usage: nexmark QUERY EVENTS PARALLELISM FOLDER [rows]");
        return Ok(ExitCode::from(2));
    };
    let query = queries::named(name).ok_or("the queries are q0 to q22")?;
    let output = Output::new(folder.into(), rest == ["rows"]);
    let began = Instant::now();
    query(events.parse()?, &output).run_with(Options::default().parallelism(parallelism.parse()?))?;
    println!("{} {}", output.digest(), began.elapsed().as_secs_f64());
    Ok(ExitCode::SUCCESS)
}
