//! `connect` brings two streams to a stage that takes two.

use dataflow::prelude::*;

fn no_stage_for_two() {
    let _ = dataflow! {
        connect(range(0..10), elements(["ada"])) -> print();
    };
}

fn three_inputs() {
    let _ = dataflow! {
        connect(range(0..1), range(0..2), range(0..3)) -> co_map { left(a) => a, right(b) => b } -> print();
    };
}

fn one_input() {
    let _ = dataflow! {
        range(0..10) -> co_map { left(a) => a, right(b) => b } -> print();
    };
}

fn missing_arm() {
    let _ = dataflow! {
        connect(range(0..1), range(0..2)) -> co_map { left(a) => a } -> print();
    };
}

fn repeated_arm() {
    let _ = dataflow! {
        connect(range(0..1), range(0..2)) -> co_map { left(a) => a, left(b) => b } -> print();
    };
}

fn unknown_arm() {
    let _ = dataflow! {
        connect(range(0..1), range(0..2)) -> co_map { left(a) => a, rigth(b) => b } -> print();
    };
}

fn first_from_the_same_source() {
    let _ = dataflow! {
        let numbers = range(0..10);
        connect(#[first] numbers, numbers) -> co_map { left(a) => a, right(b) => b } -> print();
    };
}

fn firsts_in_a_circle() {
    let _ = dataflow! {
        let small = range(0..10);
        let large = range(10..20);
        connect(#[first] small, large) -> co_map { left(a) => a, right(b) => b } -> print();
        connect(small, #[first] large) -> co_map { left(a) => a, right(b) => b } -> print();
    };
}

fn main() {}
