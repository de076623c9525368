//! Tags numbers as even or odd, and reads each tag alone and both at once.
//!
//! `cargo run --example even_odd`

use dataflow::prelude::*;

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(1)]

        let numbers = range(0..=10) -> split {
            n if n % 2 == 0 => even,
            _ => odd,
        };
        numbers.even -> print("even=");
        numbers.odd -> print("odd=");
        numbers.select(even, odd) -> print("even,odd=");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
