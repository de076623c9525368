//! Connects two sources written by hand. Ctrl-C cancels them: `emit` fails once the job is stopping.
//!
//! `cargo run --example connect_sources`

use std::thread;
use std::time::Duration;

use dataflow::prelude::*;

/// Counts from 1 to 5, with a pause after each number. It has a thread of its own, so it may sleep.
fn slow_count(pause: Duration) -> impl SourceOf<u32> {
    source(move |out| {
        for n in 1..=5 {
            out.emit(n)?;
            thread::sleep(pause);
        }
        Ok(())
    })
}

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(1)]

        connect(slow_count(Duration::from_millis(200)), slow_count(Duration::from_millis(300))) -> co_map {
            left(n) => format!("function1{n}"),
            right(n) => format!("function2{n}"),
        } -> print();
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
