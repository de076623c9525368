//! A record that crosses threads is `Send`.

use std::rc::Rc;

use dataflow::prelude::*;

fn across_a_partitioner() {
    let _ = dataflow! {
        range(0..10_u32) -> map(Rc::new) -> #[rebalance] print();
    };
}

fn across_a_key() {
    let _ = dataflow! {
        range(0..10_u32) -> map(Rc::new) -> key_by(|n| **n % 2) -> count() -> print();
    };
}

fn into_collect() {
    let _ = dataflow! {
        let shared = range(0..10_u32) -> map(Rc::new) -> collect();
    };
}

fn main() {}
