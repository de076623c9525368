//! Merges two streams of one type. Nothing orders the two against each other.
//!
//! `cargo run --example union_ranges`

use dataflow::prelude::*;

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(1)]

        union(range(0..=5), range(6..=10)) -> print();
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
