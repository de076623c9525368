//! The seven partitioners. Two subtasks send four records each, `a0` to `a3` and `b0` to `b3`, and the number in a
//! line's prefix is the subtask that got the record, counted from 1.
//!
//! `cargo run --example partitioners | sort`

use dataflow::prelude::*;

fn main() -> dataflow::Result<()> {
    let job = dataflow! {
        #![parallelism(4)]

        let records = #[parallelism(2)] generate(|subtask, _| {
            let sender = ['a', 'b'][subtask];
            (0..4).map(move |n| format!("{sender}{n}"))
        });

        // To the subtask of the same number, so the parallelisms must be equal.
        records -> #[forward] #[parallelism(2)] print("forward");
        // To every subtask in turn.
        records -> #[rebalance] print("rebalance");
        // In turn, but each sender has subtasks of its own.
        records -> #[rescale] print("rescale");
        // To a subtask picked at random.
        records -> #[shuffle] print("shuffle");
        // A copy to every subtask.
        records -> #[broadcast] print("broadcast");
        // All to the first subtask.
        records -> #[global] print("global");
        // To the subtask that a function picks: here the last for `a`, and the first for `b`.
        records -> #[partition_custom(|r, subtasks| if r.starts_with('a') { subtasks - 1 } else { 0 })] print("custom");
    };
    job.run_with(Options::from_args())?;
    Ok(())
}
