//! A user's own operator, aggregate, assigner or trigger must suit the stream, and the job must suit it.

use dataflow::Cause;
use dataflow::operator::{Aggregate, Context, Operator, Record, Trigger};
use dataflow::prelude::*;

#[derive(Clone, Default)]
struct Plain;

struct Doubling;

impl Operator<u32, u32> for Doubling {
    type Out = u32;

    fn on_record(&mut self, record: impl Record<u32, u32>, ctx: &mut impl Context<u32, u32>) -> Result<(), Cause> {
        ctx.emit(2 * record.into_value())
    }
}

impl Aggregate<u32> for Plain {
    type Acc = Plain;
    type Value = ();

    fn start(&self) -> Plain {
        Plain
    }

    fn add(&self, _: &mut Plain, _: u32) -> Result<(), Cause> {
        Ok(())
    }

    fn merge(&self, _: &mut Plain, _: Plain) -> Result<(), Cause> {
        Ok(())
    }

    fn finish(&self, _: Plain) -> Result<(), Cause> {
        Ok(())
    }
}

struct Stateful;

impl Trigger<u32> for Stateful {
    type State = Plain;
}

fn no_operator() {
    let _ = dataflow! {
        range(0..9_u32) -> key_by(|n| *n) -> transform(Plain) -> map(|n| n + 1) -> print();
    };
}

fn operator_for_other_records() {
    let _ = dataflow! {
        range(0..9_u32) -> map(|n| n.to_string()) -> key_by(|_| 0_u32) -> transform(Doubling) -> print();
    };
}

fn operator_without_keys() {
    let _ = dataflow! {
        range(0..9_u32) -> transform(Doubling) -> print();
    };
}

fn operator_that_cannot_be_saved() {
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> key_by(|n| *n) -> transform(Doubling) -> print();
    };
}

fn no_aggregate() {
    let _ = dataflow! {
        range(0..9_u32) -> window_all(until_end()) -> aggregate(Doubling) -> print();
    };
}

fn no_running_aggregate() {
    let _ = dataflow! {
        range(0..9_u64) -> key_by(|n| *n) -> aggregate(Plain) -> print();
    };
}

fn accumulator_that_cannot_be_saved() {
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> window_all(until_end()) -> aggregate(Plain) -> print();
    };
}

fn no_assigner() {
    let _ = dataflow! {
        range(0..9_u32) -> wall_time() -> window_all(assigned_by(secs(1))) -> count() -> print();
    };
}

fn assigner_without_time() {
    let _ = dataflow! {
        range(0..9_u32) -> window_all(assigned_by(Plain)) -> count() -> print();
    };
}

fn no_trigger() {
    let _ = dataflow! {
        range(0..9_u32) -> window_all(until_end().trigger(Plain)) -> count() -> print();
    };
}

fn trigger_on_a_count_window() {
    let _ = dataflow! {
        range(0..9_u32) -> window_all(tumbling_count(3).trigger(Stateful)) -> count() -> print();
    };
}

fn trigger_state_that_cannot_be_saved() {
    let _ = dataflow! {
        #![checkpointed]
        range(0..9_u32) -> window_all(until_end().trigger(Stateful)) -> count() -> print();
    };
}

// Without checkpoints, none of them needs serde.
fn no_mistake() {
    let _ = dataflow! {
        range(0..9_u32) -> key_by(|n| *n) -> transform(Doubling) -> window_all(until_end().trigger(Stateful))
            -> aggregate(Plain) -> print();
    };
}

fn main() {}
