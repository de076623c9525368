//! The mistakes of a loop.

use dataflow::prelude::*;

fn no_again() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { self -> split { 0 => done, n => more(n - 1) } };
        looped.done -> print();
    };
}

fn slip_for_again() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { self -> split { 0 => done, n => agian(n - 1) } };
        looped.done -> print();
    };
}

fn no_way_out() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { self -> split { n => again(n + 1) } };
        looped.done -> print();
    };
}

fn another_type() {
    let _ = dataflow! {
        let looped = range(0..9_u32) -> iterate { self -> split { 0 => done, n => again(n.to_string()) } };
        looped.done -> print();
    };
}

fn no_split() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { self -> map(|n| n + 1) };
        looped.done -> print();
    };
}

fn no_self() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { range(0..3) -> split { 0 => done, _ => again } };
        looped.done -> print();
    };
}

fn two_pipelines() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { let less = self -> map(|n| n - 1); less -> split { 0 => done, _ => again } };
        looped.done -> print();
    };
}

fn nested() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { self -> iterate { self -> split { 0 => done, _ => again } } };
        looped.done -> print();
    };
}

fn timed() {
    let _ = dataflow! {
        let looped = range(0..9) -> wall_time() -> iterate { self -> split { 0 => done, n => again(n - 1) } };
        looped.done -> print();
    };
}

fn time_inside() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { self -> wall_time() -> split { 0 => done, n => again(n - 1) } };
        looped.done -> print();
    };
}

fn waits_for_the_end() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate { self -> window_all(until_end()) -> sum(|n| *n) -> split { 0 => done, _ => again } };
        looped.done -> print();
    };
}

fn waits_for_itself() {
    let _ = dataflow! {
        let looped = range(0..9) -> iterate {
            connect(#[first] self, range(0..3)) -> co_map { left(n) => n, right(n) => n } -> split { 0 => done, _ => again }
        };
        looped.done -> print();
    };
}

struct Plain(u32);

fn cannot_be_saved() {
    let _ = dataflow! {
        #![checkpointed]
        let looped = range(0..9) -> map(Plain) -> iterate { self -> split { Plain(0) => done(0), _ => again } };
        looped.done -> print();
    };
}

fn main() {}
