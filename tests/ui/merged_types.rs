//! Streams that merge must agree on one record type.

use dataflow::prelude::*;

fn union_of_two_sources() {
    let _ = dataflow! {
        let numbers = range(0..10_u32);
        let names = elements([String::from("ada")]);
        union(numbers, names) -> print();
    };
}

fn union_listed_against_the_order_of_declaration() {
    let _ = dataflow! {
        let numbers = range(0..10_u32) -> map(|n| n + 1);
        let names = elements(["ada"]) -> map(|name| name.to_uppercase());
        union(names, numbers) -> key_by(|name| name.len()) -> count() -> print();
    };
}

fn one_odd_input_among_three() {
    let _ = dataflow! {
        let numbers = range(0..10_u32);
        let doubled = numbers -> map(|n| n * 2);
        let halved = numbers -> map(|n| f64::from(n) / 2.0);
        union(numbers, halved, doubled) -> print();
    };
}

fn named_union_with_two_readers() {
    let _ = dataflow! {
        let all = union(range(0..10_u32), range(0..10_i64));
        all -> print();
        all -> map(|n| n + 1) -> print();
    };
}

fn select_of_two_types() {
    let _ = dataflow! {
        let parsed = elements(["1", "x"]) -> map(|text| text.parse::<i64>()) -> split {
            Ok(n) => good(n),
            Err(error) => bad(error.to_string()),
        };
        parsed.select(good, bad) -> print();
    };
}

fn co_map_arms() {
    let _ = dataflow! {
        connect(range(0..10_u32), elements(["ada"])) -> co_map {
            left(n) => n + 1,
            right(name) => name.to_uppercase(),
        } -> print();
    };
}

fn co_flat_map_arms() {
    let _ = dataflow! {
        connect(range(0..10_u32), elements(["ada"])) -> co_flat_map {
            left(n) => Some(n),
            right(name) => name.chars(),
        } -> print();
    };
}

fn one_tag_given_two_types() {
    let _ = dataflow! {
        let parsed = elements(["1", "x"]) -> map(|text| text.parse::<i64>()) -> split {
            Ok(n) => value(n),
            Err(error) => value(error.to_string()),
        };
        parsed.value -> print();
    };
}

fn type_on_the_let() {
    let _ = dataflow! {
        let lengths: u32 = elements(["ada"]) -> map(|name| name.len());
        lengths -> print();
    };
}

fn type_on_the_let_of_a_source() {
    let _ = dataflow! {
        let numbers: u32 = range(0..10_i64);
        numbers -> print();
    };
}

fn main() {}
