//! Execution plans. They must have Flink's graph, parallelisms and ship strategies.

use std::path::Path;

use dataflow::prelude::*;

use crate::case::{Node, case, plan};
use crate::common::{at, sorted};
use crate::tutorials::sensors_with_split;

/// The ship strategies of the edges into the plan's last node.
pub fn strategies<Out>(job: &Job<'_, Out>, parallelism: usize) -> Vec<String> {
    let last = plan(&job.plan_with(&at(parallelism)).to_json()).pop().unwrap();
    last.inputs.into_iter().map(|(strategy, _)| strategy).collect()
}

#[test]
fn splits_and_unions_are_edges() {
    let flink = case("plan_seed000");
    let ours = sensors_with_split(Path::new("never opened")).plan_with(&at(flink.parallelism()));
    assert_eq!(sorted(plan(&ours.to_json())), sorted(flink.graph()));
}

#[test]
fn unequal_parallelisms_rebalance() {
    let flink = case("plan_seed002_no_sink");
    // Unlike Flink's, our job needs a sink.
    let job = dataflow! {
        generate(|_, _| ["1".to_owned()])
            -> #[parallelism(2)] try_map(|numeral| numeral.parse::<u32>())
            -> #[parallelism(4)] filter(|n| *n < 10)
            -> discard();
    };
    let mut ours: Vec<Node> = plan(&job.plan_with(&at(flink.parallelism())).to_json());
    assert_eq!(ours.pop().unwrap().pact, "Data Sink");
    assert_eq!(ours, flink.graph());
}

#[test]
fn the_default_strategy_depends_on_the_parallelisms() {
    for (senders, receivers, strategy) in case("ship_strategies").expected::<(usize, usize, String)>("default") {
        let job = dataflow! { #[parallelism(senders)] range(0..1) -> #[parallelism(receivers)] discard(); };
        assert_eq!(strategies(&job, 3), [strategy], "{senders} to {receivers}");
    }
}

#[test]
fn a_named_partitioner_is_the_strategy() {
    for (calls, strategy) in case("ship_strategies").expected::<(String, String)>("named") {
        let job = match calls.as_str() {
            "forward" => dataflow! { range(0..1) -> #[forward] discard(); },
            "rebalance" => dataflow! { range(0..1) -> #[rebalance] discard(); },
            "rescale" => dataflow! { range(0..1) -> #[rescale] discard(); },
            "shuffle" => dataflow! { range(0..1) -> #[shuffle] discard(); },
            "broadcast" => dataflow! { range(0..1) -> #[broadcast] discard(); },
            "global" => dataflow! { range(0..1) -> #[global] discard(); },
            "partitionCustom" => dataflow! { range(0..1) -> #[partition_custom(|_, _| 0)] discard(); },
            "keyBy" => dataflow! { range(0..1) -> key_by(|n| n) -> discard(); },
            // Two partitioners on one edge do not compile.
            two if two.contains(", ") => continue,
            unknown => panic!("no job for {unknown}"),
        };
        assert_eq!(strategies(&job, 2), [strategy], "{calls}");
    }
}
