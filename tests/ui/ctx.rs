//! `ctx` offers only what the stream and the operator have.

use dataflow::prelude::*;

fn timestamp_without_time() {
    let _ = dataflow! {
        range(0..10) -> map(|_, ctx| ctx.timestamp()) -> print();
    };
}

fn key_without_keys() {
    let _ = dataflow! {
        range(0..10) -> map(|n, ctx| (*ctx.key(), n)) -> print();
    };
}

fn emit_in_a_map() {
    let _ = dataflow! {
        range(0..10) -> map(|n, ctx| ctx.emit(n)) -> print();
    };
}

fn timer_without_its_arm() {
    let _ = dataflow! {
        range(0..10_i64) -> wall_time() -> key_by(|n| n % 2) -> process(|n, ctx| {
            ctx.set_timer(n);
            ctx.emit(n);
        }) -> print();
    };
}

fn emits_of_two_types() {
    let _ = dataflow! {
        range(0..10_u32) -> process(|n, ctx| {
            ctx.emit(n);
            ctx.emit("done");
        }) -> print();
    };
}

fn tuple_without_parentheses() {
    let _ = dataflow! {
        elements([("a", 1_u32)]) -> map(|word, count| word.len() + count) -> print();
    };
}

fn main() {}
