//! A checkpointed job can save all that it keeps, each under a name of its own, and can read its input again.

use dataflow::prelude::*;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Hash)]
struct Plain(u32);

fn state() {
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> key_by(|n| n % 2)
            -> #[state(seen: u32 = 0, last: Plain = Plain(0))] map(|n| (*seen, last.0) = (*seen + 1, n)) -> discard();
    };
}

fn key() {
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> key_by(|n| Plain(*n)) -> count() -> discard();
    };
}

fn accumulator() {
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> key_by(|n| n % 2) -> fold(Plain(0), |_, n| Plain(n)) -> discard();
    };
}

fn records_in_a_window() {
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> map(Plain) -> window_all(tumbling_count(3)) -> top(2, |it| it.0) -> discard();
    };
}

fn records_in_a_join() {
    let _ = dataflow! {
        #![checkpointed]
        let numbers = range(0..9_u32) -> event_time(|n| i64::from(*n), secs(0));
        connect(numbers -> key_by(|n| *n), numbers -> map(Plain) -> key_by(|it| it.0))
            -> #[drop_late] interval_join(secs(0)..=secs(1)) -> discard();
    };
}

fn broadcast_state() {
    let _ = dataflow! {
        #![checkpointed]
        let rules = elements([1_u32]);
        connect(range(0..9_u32), #[broadcast] rules) -> #[broadcast_state(rule: Plain = Plain(0))] co_map {
            left(n) => n + rule.0,
            right(n) => std::mem::replace(&mut rule.0, n),
        } -> discard();
    };
}

fn collected() {
    let _ = dataflow! {
        #![checkpointed]
        let all = range(0..9_u32) -> map(Plain) -> collect();
    };
}

fn source_without_a_past() {
    let _ = dataflow! {
        #![checkpointed]
        stdin_lines() -> key_by(|line| line.len()) -> count() -> print();
    };
}

fn generic_source<'a>(numbers: impl SourceOf<u32> + 'a) -> Job<'a> {
    dataflow! {
        #![checkpointed]
        numbers -> print();
    }
}

fn one_name_twice() {
    let _ = dataflow! {
        #![checkpointed]
        let numbers = range(0..9_u32);
        numbers -> key_by(|n| n % 2) -> count() -> print();
        numbers -> key_by(|n| n % 3) -> count() -> print();
        numbers -> key_by(|n| n % 4) -> #[name("total")] sum(|n| *n) -> print();
        numbers -> key_by(|n| n % 5) -> #[name("total")] max(|n| *n) -> print();
    };
}

// Records that are only passed on, and locals, are not saved.
fn no_mistake<'a, T: Send + Clone + serde::Serialize + serde::de::DeserializeOwned + 'a>(
    items: impl SourceOf<T> + Replay + 'a,
) -> Job<'a> {
    dataflow! {
        #![checkpointed]
        items -> key_by(|_| 0) -> reduce(|_, item| item) -> #[local(cache = Plain(0))] map(|_| cache.clone())
            -> key_by(|it| it.0) -> count() -> print();
    }
}

fn value_of_changes() {
    #[derive(PartialEq)]
    struct Level(u32);
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> key_by(|n| n % 2) -> changes(|n| Level(*n)) -> print();
    };
}

fn main() {}

fn elements_of_a_channel(receiver: std::sync::mpsc::Receiver<u32>) {
    let _ = dataflow! {
        #![checkpointed]
        elements(receiver) -> print();
    };
}

fn generate_over_a_channel(receiver: crossbeam_channel::Receiver<u32>) {
    let _ = dataflow! {
        #![checkpointed]
        generate(|_, _| receiver.iter()).blocking() -> print();
    };
}
