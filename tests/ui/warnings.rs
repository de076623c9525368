//! The user's own code is linted as it would be outside a job.

#![deny(unused_variables, unused_mut, unused_must_use)]

use dataflow::prelude::*;

fn main() {
    let _ = dataflow! {
        range(0..10) -> map(|n| 1) -> print();
        range(0..10) -> filter(|n| { let mut limit = 5; *n < limit }) -> print();
        range(0..10) -> for_each(|n| { u8::try_from(n); });
        range(0..10) -> key_by(|n| n % 2) -> reduce(|a, b| a) -> print();
        range(0..10) -> process(|n, ctx| println!("{n}")) -> discard();
    };
    dataflow! { range(0..10) -> print(); };
}
