//! A source of one subtask feeds a `map` of two. With no partitioner named, records are dealt out in turn.
//!
//! `cargo run --example default_rebalance`, and with `-- --plan` or `-- --plan json` to see the `REBALANCE` edge.

use dataflow::prelude::*;

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(2)]

        elements(["lilei", "lili", "lucy", "hanmeimei"]) -> map(|name, ctx| (name, ctx.subtask())) -> print();
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
