//! `#[when]` goes before a stage that records can pass by.

use dataflow::prelude::*;

fn another_type(on: bool) {
    let _ = dataflow! {
        range(0..9_u32) -> #[when(on)] map(|n| n.to_string()) -> print();
    };
}

fn emits_another_type(on: bool) {
    let _ = dataflow! {
        range(0..9_u32) -> #[when(on)] process(|n, ctx| ctx.emit(n > 3)) -> print();
    };
}

fn no_condition(limit: Option<u32>) {
    let _ = dataflow! {
        range(0..9_u32) -> #[when(limit)] filter(|n| *n > 3) -> print();
    };
}

fn source(on: bool) {
    let _ = dataflow! {
        #[when(on)] range(0..9) -> print();
    };
}

fn sink(on: bool) {
    let _ = dataflow! {
        range(0..9) -> #[when(on)] write_lines("out");
    };
}

fn keys(on: bool) {
    let _ = dataflow! {
        range(0..9) -> #[when(on)] key_by(|n| n % 2) -> dedup() -> print();
    };
}

fn aggregate(on: bool) {
    let _ = dataflow! {
        range(0..9) -> key_by(|n| n % 2) -> #[when(on)] count() -> print();
    };
}

fn broadcast(on: bool) {
    let _ = dataflow! {
        range(0..9) -> #[broadcast] #[when(on)] map(|n| n + 1) -> print();
    };
}

fn main() {}
