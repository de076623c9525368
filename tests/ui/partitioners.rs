//! An edge has one way of sharing out its records, and a stage at least one subtask.

use dataflow::prelude::*;

fn two_on_one_edge() {
    let _ = dataflow! {
        range(0..10) -> #[rebalance] #[shuffle] print();
    };
}

fn one_on_an_input_and_one_on_the_stage() {
    let _ = dataflow! {
        union(#[global] range(0..10), range(0..5)) -> #[rebalance] print();
    };
}

fn after_key_by() {
    let _ = dataflow! {
        range(0..10) -> key_by(|n| n % 2) -> #[rebalance] count() -> print();
    };
}

fn before_key_by() {
    let _ = dataflow! {
        range(0..10) -> #[shuffle] key_by(|n| n % 2) -> count() -> print();
    };
}

fn forward_between_different_parallelisms() {
    let _ = dataflow! {
        #[parallelism(2)] range(0..10) -> #[forward] #[parallelism(3)] print();
    };
}

fn no_subtasks() {
    let _ = dataflow! {
        range(0..10) -> #[parallelism(0)] print();
    };
}

fn no_subtasks_for_the_job() {
    let _ = dataflow! {
        #![parallelism(0)]
        range(0..10) -> print();
    };
}

fn parallelism_that_is_no_number() {
    let _ = dataflow! {
        range(0..10) -> #[parallelism("4")] print();
    };
}

fn custom_index_of_another_type() {
    let _ = dataflow! {
        range(0..10_u64) -> #[partition_custom(|n, _| n % 2)] print();
    };
}

fn main() {}
