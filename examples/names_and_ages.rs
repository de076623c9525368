//! Connects two streams of different types, and maps both to one.
//!
//! `cargo run --example names_and_ages`

use dataflow::prelude::*;

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(1)]

        let names = elements([(1, "a"), (2, "b")]);
        let ages = elements([(1, 10), (2, 20)]);

        connect(names, ages) -> co_map {
            left((id, _name)) => format!("name:{id}"),
            right((id, _age)) => format!("age:{id}"),
        } -> print();
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
