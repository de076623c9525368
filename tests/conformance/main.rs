//! Jobs without time against the results recorded from Flink in `cases/`. Those with time are in `tests/time`.

mod case;
#[path = "../common/mod.rs"]
mod common;
mod coverage;
mod cumulative;
mod joins;
mod operators;
mod partitioners;
mod patterns;
mod plans;
mod printed;
mod tutorials;
