//! Runs one query of Nexmark on `dbsp`. It prints the digest, the seconds, and `updates` if it took any row back.
//!
//! `nexmark-dbsp QUERY EVENTS WORKERS STEP`, where a step is so many events. With no arguments it lists its queries.

mod ends;
mod queries;

use std::sync::atomic::Ordering;
use std::time::Instant;

use dbsp::Runtime;

use crate::ends::{DIGEST, GAVE_UPDATES, Input};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, events, workers, step] = arguments.as_slice() else {
        queries::ALL.iter().for_each(|(name, _)| println!("{name}"));
        return Ok(());
    };
    let &(_, query) = queries::ALL.iter().find(|(known, _)| known == name).ok_or("there is no such query")?;
    let (events, step): (i64, i64) = (events.parse()?, step.parse()?);
    let (mut circuit, ()) = Runtime::init_circuit(workers.parse::<usize>()?, move |circuit| {
        query(Input { circuit: circuit.clone(), events, step });
        Ok(())
    })?;

    let began = Instant::now();
    for _ in (0..events).step_by(step as usize) {
        circuit.transaction()?;
    }
    let seconds = began.elapsed().as_secs_f64();
    let note = if GAVE_UPDATES.load(Ordering::Relaxed) { " updates" } else { "" };
    println!("{} {seconds}{note}", DIGEST.lock().unwrap());
    Ok(())
}
