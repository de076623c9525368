//! One operator with two outputs: each word of a file goes to the main one with a 2, and to a side output with a 1.
//!
//! `cargo run --example side_output`

use dataflow::prelude::*;

const TEXT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/data/hello.txt");

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(3)]

        let words = #[parallelism(2)] read_lines(TEXT) -> flat_map(|line| line.split(' ').map(|word| (word, 1)));

        let doubled = words -> #[side(copy)] process(|(word, n), ctx| {
            copy.emit((word, n));
            ctx.emit((word, 2));
        });
        doubled.copy -> print("side");
        doubled -> print("main");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
