//! Every stream and tag is read, and every pipeline ends in a sink.

use dataflow::prelude::*;

fn stream() {
    let _ = dataflow! {
        let numbers = range(0..10);
        let doubled = numbers -> map(|n| n * 2);
        numbers -> print();
    };
}

fn tag() {
    let _ = dataflow! {
        let numbers = range(0..10) -> split { n if n % 2 == 0 => even, _ => odd };
        numbers.even -> print();
    };
}

fn side_output() {
    let _ = dataflow! {
        let numbers = range(0..10) -> #[side(large)] inspect(|n| large.emit(*n));
        numbers -> print();
    };
}

fn no_sink() {
    let _ = dataflow! {
        range(0..10) -> map(|n| n * 2);
    };
}

fn stage_after_a_sink() {
    let _ = dataflow! {
        range(0..10) -> print() -> map(|n| n * 2) -> print();
    };
}

fn stage_after_a_file_sink() {
    let _ = dataflow! {
        range(0..10) -> write_lines("numbers.txt") -> print();
    };
}

fn collect_without_a_name() {
    let _ = dataflow! {
        range(0..10) -> collect();
    };
}

fn name_for_a_sink() {
    let _ = dataflow! {
        let printed = range(0..10) -> print();
    };
}

fn name_for_a_file_sink() {
    let _ = dataflow! {
        let written = range(0..10) -> write_lines("numbers.txt");
    };
}

fn no_pipeline() {
    let _ = dataflow! {
        // Nothing yet.
    };
}

fn main() {}
