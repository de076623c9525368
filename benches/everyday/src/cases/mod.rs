//! The jobs and their loops. The loops use the standard collections, with foldhash.

use dataflow::Options;

use crate::digest::Digest;

/// A job and a loop, each of which takes a count of records and comes to the same digest.
pub struct Case {
    pub name: &'static str,
    pub job: fn(u64, Options) -> Digest,
    pub plain: fn(u64) -> Digest,
}

impl Case {
    const fn new(name: &'static str, job: fn(u64, Options) -> Digest, plain: fn(u64) -> Digest) -> Self {
        Self { name, job, plain }
    }
}

/// A case whose job is the statements given, the last of which lacks its sink.
macro_rules! case {
    ($name:literal, |$n:ident| { $($job:tt)* }, $plain:expr) => {
        $crate::cases::Case::new($name, |$n, options| $crate::digest::digested!(options, $($job)*), |$n| $plain)
    };
}

// After the macro, which they use.
mod ends;
mod keyed;
mod plain_time;
mod rules;
mod stateless;
mod time;
mod wall;

pub struct Group {
    pub name: &'static str,
    pub cases: &'static [Case],
}

pub const GROUPS: &[Group] = &[
    Group { name: "stateless", cases: stateless::CASES },
    Group { name: "sources and sinks", cases: ends::CASES },
    Group { name: "keyed", cases: keyed::CASES },
    Group { name: "event time", cases: time::CASES },
    Group { name: "rules", cases: rules::CASES },
    Group { name: "wall time", cases: wall::CASES },
];

#[inline]
fn mix(x: u64) -> u64 {
    let x = (x ^ (x >> 31)).wrapping_mul(0x7FB5_D329_728E_A185);
    (x ^ (x >> 27)).wrapping_mul(0x81DA_DEF4_BC2D_D44D) >> 8
}

/// A record that owns memory.
#[derive(Clone)]
struct Visit {
    user: String,
    pages: Vec<u32>,
}

fn visit(i: u64) -> Visit {
    std::hint::black_box(Visit { user: format!("user-{}", mix(i) % 50_000), pages: vec![i as u32; 3] })
}
