//! A pipeline starts at a source and ends in a sink that takes its records.

use dataflow::prelude::*;

struct Order(u32);

fn vector_as_a_source() {
    let _ = dataflow! {
        vec![1, 2, 3] -> map(|n| n + 1) -> print();
    };
}

fn range_as_a_source() {
    let _ = dataflow! {
        0..10 -> print();
    };
}

fn variable_that_is_no_source(path: String) {
    let _ = dataflow! {
        path -> key_by(|line| line.len()) -> count() -> print();
    };
}

fn text_as_a_sink() {
    let _ = dataflow! {
        range(0..10) -> "out.txt";
    };
}

fn sink_for_another_type(kept: Collected<String>) {
    let _ = dataflow! {
        range(0..10_u32) -> map(|n| n + 1) -> kept;
    };
}

fn lines_of_what_has_no_text() {
    let _ = dataflow! {
        elements([Order(1)]) -> write_lines("out.txt");
    };
}

fn rows_of_what_has_no_serde() {
    let _ = dataflow! {
        elements([Order(1)]) -> write_csv("out.csv");
    };
}

fn print_of_what_cannot_be_shown() {
    let _ = dataflow! {
        elements([Order(1)]) -> print();
    };
}

fn rows_into_what_has_no_serde() {
    let _ = dataflow! {
        read_csv::<Order>("in.csv") -> key_by(|order| order.0) -> count() -> print();
    };
}

fn the_same_with_settings_in_a_checkpointed_job() {
    let orders = read_jsonl::<Order>("in.jsonl").keep_bad().follow();
    let _ = dataflow! {
        #![checkpointed]
        orders -> filter_map(Result::ok) -> map(|order| order.0) -> print();
    };
}

fn lent_lines_as_owned_records() {
    fn job<'a>(_: impl SourceOf<&'a str>) {}
    job(read_lines("in.txt"));
}

fn an_iterator_in_place_of_paths() {
    let _ = dataflow! {
        read_lines(std::env::args()) -> print();
    };
}

fn main() {}
