//! Time windows, joins and event timers need a timed stream.

use dataflow::prelude::*;

fn window() {
    let _ = dataflow! {
        range(0..10) -> key_by(|n| n % 2) -> #[drop_late] window(tumbling(secs(10))) -> count() -> print();
    };
}

fn window_all() {
    let _ = dataflow! {
        range(0..10) -> #[drop_late] window_all(session(secs(10))) -> count() -> print();
    };
}

fn join_with_one_timed_input() {
    let _ = dataflow! {
        let timed = range(0..10_i64) -> event_time(|n| *n, secs(0)) -> key_by(|n| n % 2);
        let plain = range(0..10_i64) -> key_by(|n| n % 2);
        connect(timed, plain) -> #[drop_late] interval_join(secs(0)..=secs(1)) -> print();
    };
}

fn timer() {
    let _ = dataflow! {
        range(0..10) -> key_by(|n| n % 2) -> process {
            record(_, ctx) => ctx.set_timer(5),
            timer(time, ctx) => ctx.emit(time),
        } -> print();
    };
}

fn main() {}
