//! A function's result has the type that its operator needs.

use dataflow::prelude::*;

#[derive(Clone, Debug)]
struct Reading {
    id: String,
    time: i64,
    temperature: f64,
}

fn celsius(fahrenheit: f64) -> f64 {
    (fahrenheit - 32.0) / 1.8
}

fn filter(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> filter(|r| r.temperature - 30.0) -> print();
    };
}

fn filter_map(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> filter_map(|r| r.id.parse::<u32>()) -> print();
    };
}

fn flat_map(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> flat_map(|r| r.time) -> print();
    };
}

fn try_map(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> try_map(|r| r.id.chars().next()) -> print();
    };
}

fn event_time(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> event_time(|r| r.temperature, secs(1)) -> print();
    };
}

fn for_each(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> for_each(|r| r.id.len());
    };
}

fn process(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> process(|r, ctx| {
            ctx.emit(r.time);
            r.time + 1
        }) -> print();
    };
}

fn question_mark_in_a_map(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> map(|r| r.id.parse::<u32>()? + 1) -> print();
    };
}

fn path_that_takes_another_type(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> map(celsius) -> print();
    };
}

fn no_such_field(readings: Vec<Reading>) {
    let _ = dataflow! {
        elements(readings) -> map(|r| r.temprature) -> key_by(|t| *t as i64) -> count() -> print();
    };
}

fn main() {}
