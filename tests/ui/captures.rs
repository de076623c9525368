//! All subtasks share what the job captures.

use std::cell::Cell;
use std::rc::Rc;

use dataflow::prelude::*;

fn mutated() {
    let mut seen = 0;
    let _ = dataflow! {
        range(0..10) -> inspect(|_| seen += 1) -> print();
    };
}

fn mutated_by_a_method() {
    let mut seen = Vec::new();
    let _ = dataflow! {
        range(0..10) -> for_each(|n| seen.push(n));
    };
}

fn mutated_in_a_map() {
    let mut total = 0;
    let _ = dataflow! {
        range(0..10) -> map(|n| { total += n; total }) -> print();
    };
}

fn not_shareable(limit: Rc<u32>) {
    let _ = dataflow! {
        range(0..10) -> filter(|n| *n < *limit) -> print();
    };
}

fn cell(seen: Cell<u32>) {
    let _ = dataflow! {
        range(0..10) -> map(|n| seen.replace(n)) -> print();
    };
}

fn main() {}
