//! Flink's spellings are pointed to ours.

use dataflow::prelude::*;

fn camel_case() {
    let _ = dataflow! {
        elements(["a b"]) -> flatMap(|line| line.split(' ')) -> print();
    };
}

fn camel_case_at_the_end_of_a_let() {
    let _ = dataflow! {
        let keyed = range(0..10) -> keyBy(|n| n % 2);
        keyed -> count() -> print();
    };
}

fn another_word() {
    let _ = dataflow! {
        range(0..10_i64) -> assignTimestampsAndWatermarks(|n| *n) -> print();
    };
}

fn a_partitioner_as_a_stage() {
    let _ = dataflow! {
        range(0..10) -> rebalance() -> print();
    };
}

fn parallelism_as_a_stage() {
    let _ = dataflow! {
        range(0..10) -> map(|n| n + 1) -> setParallelism(2) -> print();
    };
}

fn select_as_a_stage() {
    let _ = dataflow! {
        let numbers = range(0..10) -> split { n if n % 2 == 0 => even, _ => [] };
        numbers.select("even") -> print();
    };
}

fn dots_between_stages() {
    let _ = dataflow! {
        range(0..10) -> map(|n| n + 1).print();
    };
}

fn a_dot_after_a_stream() {
    let _ = dataflow! {
        let numbers = range(0..10);
        numbers.map(|n| n + 1) -> print();
    };
}

fn union_as_a_stage() {
    let _ = dataflow! {
        let numbers = range(0..10);
        range(0..5) -> union(numbers) -> print();
    };
}

fn main() {}
