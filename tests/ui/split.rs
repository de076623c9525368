//! A split routes every record, and is read through its tags.

use dataflow::prelude::*;

enum Event {
    Click(u32),
    Close,
}

fn missing_case(events: Vec<Event>) {
    let _ = dataflow! {
        let events = elements(events) -> split { Event::Click(page) => clicks(page) };
        events.clicks -> print();
    };
}

fn only_guards() {
    let _ = dataflow! {
        let numbers = range(0..10_u8) -> split { n if n % 2 == 0 => even, n if n % 2 == 1 => odd };
        numbers.select(even, odd) -> print();
    };
}

fn read_without_a_tag() {
    let _ = dataflow! {
        let numbers = range(0..10) -> split { n if n % 2 == 0 => even, _ => odd };
        numbers -> print();
    };
}

fn followed_by_a_stage() {
    let _ = dataflow! {
        range(0..10) -> split { n if n % 2 == 0 => even, _ => odd } -> print();
    };
}

fn tag_selected_twice() {
    let _ = dataflow! {
        let numbers = range(0..10) -> split { n if n % 2 == 0 => even, _ => [] };
        numbers.select(even, even) -> print();
    };
}

fn tag_in_quotes() {
    let _ = dataflow! {
        let numbers = range(0..10) -> split { n if n % 2 == 0 => "even", _ => [] };
        numbers.even -> print();
    };
}

fn guard_that_is_no_condition() {
    let _ = dataflow! {
        let numbers = range(0..10_u8) -> split { n if n % 2 => odd, _ => [] };
        numbers.odd -> print();
    };
}

fn main() {}
