//! Keeps the odd numbers. A tag is any Rust identifier: here 偶数 (even) and 奇数 (odd).
//!
//! `cargo run --example odd_only`

use dataflow::prelude::*;

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(1)]

        let numbers = range(1..=10) -> split {
            n if n % 2 == 0 => 偶数,
            _ => 奇数,
        };
        numbers.奇数 -> print();
        // Without this line the job does not compile: no record is dropped by accident.
        numbers.偶数 -> discard();
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
