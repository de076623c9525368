//! The sources and sinks that `benches/io` and `benches/kafka` do not have.

use std::hint::black_box;

use dataflow::prelude::*;

use super::{Case, mix};
use crate::digest::Digest;

#[rustfmt::skip]
pub const CASES: &[Case] = &[
    case!("elements of a Vec", |n| { elements(Vec::from_iter(0..n)) -> map(mix) },
        black_box(Vec::from_iter(0..n)).into_iter().map(mix).collect()),
    case!("elements of an iterator", |n| { elements((0..n).map(mix)) -> map(mix) },
        (0..n).map(mix).map(mix).collect()),
    case!("generate", |n| { generate(|subtask, of| (subtask as u64..n).step_by(of).map(mix)) -> map(mix) },
        (0..n).map(mix).map(mix).collect()),
    case!("source function", |n| { source(|out| { for i in 0..n { out.emit(mix(i))?; } Ok(()) }) -> map(mix) },
        (0..n).map(mix).map(mix).collect()),
    case!("source function, 100 at a time", |n| { source(|out| {
            for at in (0..n).step_by(100) { out.emit_with(|batch: &mut Vec<u64>| batch.extend((at..n.min(at + 100)).map(mix)))?; }
            Ok(())
        }) -> map(mix) },
        (0..n).map(mix).map(mix).collect()),
    Case::new("collect", collected, |n| black_box(Vec::from_iter(kept(n))).into_iter().collect()),
];

fn kept(n: u64) -> impl Iterator<Item = u64> {
    (0..n).map(mix).filter(|x| x % 64 != 0)
}

fn collected(n: u64, options: Options) -> Digest {
    let job = dataflow! { let all = range(0..n) -> map(mix) -> filter(|x| x % 64 != 0) -> collect(); };
    job.run_with(options).expect("the job runs").all.into_iter().collect()
}
