//! A window says what becomes of late records, and has an aggregate that suits it.

use dataflow::prelude::*;

fn late_records_with_nowhere_to_go() {
    let _ = dataflow! {
        range(0..10_i64) -> event_time(|n| *n, secs(0)) -> window_all(tumbling(secs(10))) -> count() -> print();
    };
}

fn late_records_of_a_join() {
    let _ = dataflow! {
        let keyed = range(0..10_i64) -> event_time(|n| *n, secs(0)) -> key_by(|n| n % 2);
        connect(keyed, keyed) -> window_join(tumbling(secs(10))) -> print();
    };
}

fn fold_on_sessions() {
    let _ = dataflow! {
        range(0..10_i64) -> wall_time() -> #[drop_late] window_all(session(secs(1))) -> fold(0, |a, n| a + n) -> print();
    };
}

fn no_aggregate() {
    let _ = dataflow! {
        range(0..10) -> window_all(until_end()) -> print();
    };
}

fn annotation_on_the_aggregate() {
    let _ = dataflow! {
        range(0..10_i64) -> wall_time() -> window_all(tumbling(secs(1))) -> #[drop_late] count() -> print();
    };
}

fn window_in_a_variable(size: Span) {
    let _ = dataflow! {
        range(0..10_i64) -> wall_time() -> #[drop_late] window_all(size) -> count() -> print();
    };
}

fn size_without_a_unit() {
    let _ = dataflow! {
        range(0..10_i64) -> wall_time() -> #[drop_late] window_all(tumbling(10)) -> count() -> print();
    };
}

fn delay_without_a_unit() {
    let _ = dataflow! {
        range(0..10_i64) -> event_time(|n| *n, 0) -> print();
    };
}

fn late_pairs_of_an_interval_join() {
    let _ = dataflow! {
        let keyed = range(0..10_i64) -> event_time(|n| *n, secs(0)) -> key_by(|n| n % 2);
        let pairs = connect(keyed, keyed) -> #[drop_late] interval_join(secs(0)..=secs(1));
        pairs -> window_all(tumbling(secs(10))) -> count() -> print();
    };
}

fn main() {}
