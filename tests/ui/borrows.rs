//! A borrow from a record ends with its chain.

use dataflow::prelude::*;

#[derive(Clone, Debug)]
struct Reading {
    id: String,
    time: i64,
    temperature: f64,
}

fn across_an_edge(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> map(|r| r.id.as_bytes()) -> #[rebalance] print();
    };
}

fn into_collect() {
    let _ = dataflow! {
        let fields = read_lines("in.txt") -> map(|line| line.split(',').collect::<Vec<_>>()) -> collect();
    };
}

fn from_a_local_variable() {
    let _ = dataflow! {
        range(0..10) -> map(|n| { let text = n.to_string(); text.trim() }) -> print();
    };
}

fn kept_in_state() {
    let _ = dataflow! {
        read_lines("in.txt") -> key_by(|line| line.len()) -> #[state(last: &str = "")] map(|line| *last = line) -> print();
    };
}

fn name_used_later_for_something_else(readings: Vec<Reading>, r: usize) {
    let _ = dataflow! {
        elements(readings) -> map(|r| r.id.trim()) -> filter(|id| id.len() > r) -> print();
    };
}

fn main() {}
