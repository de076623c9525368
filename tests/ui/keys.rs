//! A key is `Hash + Eq + Clone`, and connected streams have keys of one type.

use dataflow::prelude::*;

#[derive(Clone, Debug)]
struct Reading {
    id: String,
    time: i64,
    temperature: f64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Sensor(String);

fn float_field(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> key_by(|r| r.temperature) -> count() -> print();
    };
}

fn computed_float(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> key_by(|r| r.temperature.round()) -> window(until_end()) -> count() -> print();
    };
}

fn own_type_without_hash(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> key_by(|r| Sensor(r.id.clone())) -> #[state(seen: u32 = 0)] map(|r| r.time) -> print();
    };
}

fn different_types(readings: Vec<Reading>) {
    let _ = dataflow! {
        connect(elements(readings) -> key_by(|r| r.id), range(0..10_u32) -> key_by(|n| n % 2))
            -> co_map { left(r) => r.time, right(n) => i64::from(n) }
            -> print();
    };
}

fn no_such_field(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> key_by(|r| r.name) -> count() -> print();
    };
}

fn field_moved_into_a_tuple(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> key_by(|r| (r.id, r.time)) -> count() -> print();
    };
}

fn main() {}
